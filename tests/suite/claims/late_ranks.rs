//! Tests the GPUs that are reserved for ranks which miss their meeting.

use crate::support::{Finish, Holder, Node, PRINT_INDEX, gpu_states, mpich_rank, start};

/// Starts a rank that does not wait long for the others, and returns it with what `words` give in its program.
fn rank(node: &Node, flags: &str, words: &str, env: &str) -> (Holder, String) {
    let script = format!("echo {words}; exec cat");
    let mut rank = Holder(start(&mut node.run(&format!("--meet-timeout 0.05 {flags}"), &script, env)));
    let line = rank.line().expect("the rank is refused");
    (rank, line)
}

#[test]
fn late_ranks_get_what_they_would_have_got_in_time() {
    let node = Node::intel(6, 2);
    let words = "$ZE_AFFINITY_MASK $VISDEV_CPUS";
    let in_time = node.job("", &format!("echo {words}"), &["HIERARCHY=COMPOSITE"; 12]);
    let late = (0..12).map(|number| rank(&node, "", words, &format!("{}|HIERARCHY=COMPOSITE", mpich_rank(number, 12))));
    for ((_, got), expected) in late.collect::<Vec<_>>().iter().zip(in_time) {
        assert_eq!(got, expected.ok().trim());
    }
}

#[test]
fn a_late_rank_does_not_wait_and_agrees_on_the_mask() {
    let node = Node::nvidia(4);
    let _other = node.hold("", "");
    let (_first, mask) = rank(&node, "--bind rank", "$CUDA_VISIBLE_DEVICES", &mpich_rank(1, 2));
    let late = node.run("--bind rank --meet-timeout 600", "echo $CUDA_VISIBLE_DEVICES", &mpich_rank(0, 2)).finish();
    assert_eq!((late.err.as_str(), late.out.trim()), ("", mask.as_str()));
}

#[test]
fn a_reserved_gpu_is_busy_until_its_rank_arrives_or_the_step_ends() {
    let node = Node::nvidia(4);
    let (first, _) = rank(&node, "", "", &mpich_rank(0, 3));
    assert_eq!(gpu_states(&node), "claimed busy busy free");
    let (_other, index) = node.hold("", "");
    assert_eq!(index, "3");
    let intruder = node.run("", "true", "").finish();
    assert_eq!(intruder.status, 0, "{}", intruder.err);
    assert_contains!(intruder.err, "reserved for a late rank");

    drop(rank(&node, "", "", &mpich_rank(2, 3)));
    assert_eq!(gpu_states(&node), "claimed busy free claimed");
    drop(first);
    assert_eq!(gpu_states(&node), "free free free claimed");
}

#[test]
fn a_late_rank_whose_reserved_gpu_is_taken_or_hidden_picks_another() {
    let node = Node::nvidia(5);
    let _first = rank(&node, "", "", &mpich_rank(0, 3));
    let _intruder = node.hold("", "CUDA=1");
    let (_second, index) = rank(&node, "", "$VISDEV_INDEX", &mpich_rank(1, 3));
    let left =
        [("3", "4"), ("4", "3")].into_iter().find(|(taken, _)| *taken == index).expect("a device that is not kept").1;
    assert_eq!(rank(&node, "", "$VISDEV_INDEX", &format!("{}|CUDA={left}", mpich_rank(2, 3))).1, left);
}

#[test]
fn missing_ranks_never_cause_a_refusal() {
    let node = Node::nvidia(3);
    let _other = node.hold("", "");
    let (_first, index) = rank(&node, "", "$VISDEV_INDEX", &mpich_rank(0, 8));
    assert_ne!(index, "0");
    assert_eq!(gpu_states(&node).matches("busy").count(), 1);
}

#[test]
fn gpus_are_reserved_even_if_busy_or_if_the_first_rank_has_none() {
    let node = Node::amd(2);
    let env = |number| format!("{}|VISDEV_MEETING=late", mpich_rank(number, 3));
    let mut first = Holder(start(&mut node.run("--gpus 0 --meet-timeout 3", Holder::SCRIPT, &env(2))));
    node.put_process_on_amd_card(5_000_000, 1);
    std::thread::sleep(std::time::Duration::from_millis(500));
    let mut second = Holder(start(&mut node.run("--meet-timeout 3", Holder::SCRIPT, &env(0))));
    assert_eq!((first.line().unwrap(), second.line().unwrap()), (String::new(), "0".into()));
    assert_contains!(node.visdev("status", "").finish().ok(), "reserved for a late rank");
}

#[test]
fn a_rank_with_an_invalid_request_is_not_reported_as_late() {
    let ranks = Node::nvidia(2).job("", PRINT_INDEX, &["", "CUDA="]);
    assert_contains!(ranks[0].err, "local rank 1 did not check in with a valid request");
    assert_not_contains!(ranks[0].err, "within");
}
