//! Tests `visdev run --wait`, which queues a program until its GPUs are free. properties.rs tests random queues.

use std::process::Child;

use crate::builder::machine::Device;
use crate::support::{
    Finish, Node, PRINT_INDEX, PROGRAM, field_values, joined_output, mpich_rank, outcome_of, signal, start, wait_until,
};

#[test]
fn programs_that_wait_take_turns() {
    let node = Node::nvidia(6);
    let script = "mkdir on$VISDEV_INDEX && sleep 0.2 && rmdir on$VISDEV_INDEX && echo done";
    let queue = [(); 6].map(|()| start(node.run("--wait", script, "CUDA=2,5").current_dir(node.root())));
    assert_eq!(joined_output(queue.map(outcome_of).into()), ["done"; 6].join(" "));
}

#[test]
fn waiters_start_in_the_order_of_their_arrival() {
    let node = Node::nvidia(1);
    let (mut running, _) = node.hold("", "");
    for mut next in [(); 8].map(|()| node.enqueue("", "")) {
        drop(running);
        assert_eq!(next.line().unwrap(), "0");
        running = next;
    }
}

#[test]
fn a_large_job_is_not_passed_but_a_run_that_does_not_wait_ignores_the_queue() {
    let node = Node::nvidia(3);
    let (first, _) = node.hold("", "");
    let mut large = node.enqueue("--gpus 2", "CUDA=0,1");
    let mut small = node.enqueue("", "CUDA=0,1");
    assert_eq!(node.enqueue("", "").line().unwrap(), "2");
    assert_eq!(field_values(&node.status("")["queue"], "devices"), "2 1");
    assert_contains!(field_values(&node.status("")["queue"], "command"), "--gpus 2");
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "1\n");
    drop(first);
    assert_eq!(large.line().unwrap(), "0,1");
    drop(large);
    assert_eq!(small.line().unwrap(), "0");
}

#[test]
fn a_waiter_that_is_stopped_or_killed_holds_nobody_up() {
    let node = Node::nvidia(2);
    let _held = node.hold("", "");
    let (stopped, killed) = (node.enqueue("--gpus 2", ""), node.enqueue("--gpus 2", ""));
    let mut last = node.enqueue("", "");
    signal(&stopped.0, "STOP");
    drop(killed);
    assert_eq!(last.line().unwrap(), "1");
}

#[test]
fn a_waiter_that_cannot_move_waits_only_for_its_own_device() {
    let node = Node::nvidia(2);
    let (first, _) = node.hold("", "");
    let mut pinned = node.enqueue("--bind none", "");
    assert_eq!(node.run("--wait", PRINT_INDEX, "").finish().ok(), "1\n");
    drop(first);
    assert_eq!(pinned.line().unwrap(), "0");
}

#[test]
fn a_limit_on_sharing_makes_the_rest_wait() {
    let node = Node::nvidia(2);
    let mut programs = Vec::from([(); 8].map(|()| node.enqueue("--share=3", "")));
    assert_eq!(programs[..6].iter_mut().map(|program| program.line().unwrap()).collect::<String>(), "010101");
    assert_eq!(field_values(&node.status("")["queue"], "devices"), "1 1");
    // With no limit there is nothing to wait for.
    assert_eq!(node.run("--wait --share", PRINT_INDEX, "").finish().ok(), "0\n");
    programs.remove(1);
    assert_eq!(programs[5].line().unwrap(), "1");
}

#[test]
fn a_wait_ends_when_the_time_is_up() {
    let node = Node::nvidia(1);
    assert_eq!(node.run("--wait-timeout 0", PRINT_INDEX, "").finish().ok(), "0\n");
    let _held = node.hold("", "");
    node.run("--wait-timeout 0.2", PRINT_INDEX, "").finish().fails(1, "gave up waiting for 1 GPU");
    assert_eq!(node.status("")["queue"].as_array().unwrap().len(), 0);
    for garbled in ["-1", "soon", "inf", "1e99"] {
        node.run(&format!("--wait-timeout={garbled}"), PRINT_INDEX, "").finish().fails(2, "number of seconds");
    }
}

#[test]
fn a_request_that_waiting_cannot_meet_is_refused_at_once() {
    let node = Node::nvidia(2);
    let _held = node.hold("", "");
    node.run("--wait --meet never", PRINT_INDEX, &format!("{}|CUDA=0", mpich_rank(0, 2)))
        .finish()
        .fails(1, "has other ranks on its node");
    node.run("--wait", PRINT_INDEX, "CUDA=").finish().fails(1, "no GPU is visible");
    node.run("--wait --gpus 3", PRINT_INDEX, "").finish().fails(2, "cannot have 3 devices");
    node.knock_off_the_bus(1);
    node.run("--wait --gpus 2", PRINT_INDEX, "").finish().fails(1, "does not work");
}

#[test]
fn a_rank_that_cannot_wait_keeps_advice_that_is_not_about_waiting() {
    let node = Node::amd(1);
    node.add(Device { pci_device: "164e".into(), ..node.next_amd(1, 0, 100306) });
    node.job("--wait", PRINT_INDEX, &[""; 2]).remove(0).fails(1, "ordinal 1 is an integrated GPU");
}

/// Starts a program that claims GPU 0, and that runs `script` only once it is passed to [`resume`].
fn claim_and_pause(node: &Node, script: &str) -> Child {
    let program = start(&mut node.run("", &format!("read go; {script}"), ""));
    wait_until(|| (node.status("")["devices"][0]["state"] == "claimed").then_some(()));
    program
}

/// Lets a program from [`claim_and_pause`] run its script, and returns the script's output.
fn resume(mut program: Child) -> String {
    drop(program.stdin.take());
    joined_output(vec![outcome_of(program)])
}

#[test]
fn a_queue_inside_a_claim_is_not_held_up_by_the_queue_outside() {
    let node = Node::nvidia(1);
    let outer = claim_and_pause(&node, &format!("{PROGRAM} run --wait -- echo done"));
    let mut next = node.enqueue("", "");
    assert_eq!(resume(outer), "done");
    assert_eq!(next.line().unwrap(), "0");
}

#[test]
fn a_gpu_that_dies_during_the_wait_is_not_handed_out() {
    let node = Node::nvidia(2);
    let (whole_node, _) = node.hold("--gpus 2", "");
    let (mut pair, mut single) = (node.enqueue("--gpus 2", ""), node.enqueue("", ""));
    node.knock_off_the_bus(0);
    drop(whole_node);
    assert_eq!((pair.line(), single.line()), (None, Some("1".into())));
}

#[test]
fn a_waiter_does_not_queue_behind_one_that_waits_for_its_parent() {
    let node = Node::nvidia(2);
    let parent = claim_and_pause(
        &node,
        &format!("CUDA_VISIBLE_DEVICES=1 {PROGRAM} run --wait-timeout 20 -- printenv VISDEV_INDEX"),
    );
    let mut large = node.enqueue("--gpus 2", "");
    assert_eq!(resume(parent), "1");
    assert_eq!(large.line().unwrap(), "0,1");
}

#[test]
fn a_waiter_does_not_queue_behind_a_chain_of_waiters_that_ends_at_its_parent() {
    let node = Node::nvidia(3);
    let parent = claim_and_pause(
        &node,
        &format!("CUDA_VISIBLE_DEVICES=2 {PROGRAM} run --wait-timeout 5 -- printenv VISDEV_INDEX"),
    );
    let (mut first, _second) = (node.enqueue("--gpus 2", "CUDA=0,1"), node.enqueue("--gpus 2", "CUDA=1,2"));
    assert_eq!(resume(parent), "2");
    assert_eq!(first.line().unwrap(), "0,1");
}

#[test]
fn a_stopped_waiter_does_not_let_the_child_of_a_claim_overtake_others() {
    let node = Node::nvidia(3);
    let (_parent, claim) = node.hold_and_name_claim("");
    let _other = node.hold("", "CUDA=1");
    let (stopped, _second) = (node.enqueue("--gpus 2", "CUDA=0,1"), node.enqueue("--gpus 2", "CUDA=1,2"));
    signal(&stopped.0, "STOP");
    node.run("--wait-timeout 0.5", PRINT_INDEX, &format!("{claim}|CUDA=2")).finish().fails(1, "gave up waiting");
}

#[test]
fn a_waiter_may_take_an_idle_gpu_of_its_grandparents_claim() {
    let inner = format!("env CUDA_VISIBLE_DEVICES=1 {PROGRAM} run --wait-timeout 5 -- printenv VISDEV_INDEX");
    let outcome = Node::nvidia(2).run("--gpus 2", &format!("{PROGRAM} run -- {inner}"), "").finish();
    assert_eq!(outcome.ok(), "1\n");
}
