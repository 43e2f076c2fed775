//! Tests the C ABI and the C examples, and that the library behaves well in a program with threads, forks or its own
//! signal handling.

use std::process::Command;

use crate::support::{Finish, Node, PROGRAM, build_program, command, has_tool, skip, standin_cuda};

fn run(source: &str, node: &Node, env: &str) -> Command {
    let mut program = command(build_program(source), env);
    program.env("VISDEV_ROOT", node.root());
    program
}

#[test]
fn the_api_does_what_the_header_says() {
    assert_eq!(run("tests/c/api.c", &Node::amd(4).with_nics(2).with_a_link(), "").finish().ok(), "ok\n");
}

#[test]
fn the_api_test_calls_every_function() {
    let test = include_str!("../../c/api.c");
    let unused: Vec<_> = include_str!("../../../packaging/exports.map")
        .split([' ', ';'])
        .filter(|word| word.starts_with("visdev_") && !test.contains(&format!("{word}(")))
        .collect();
    assert_eq!(unused, [""; 0]);
}

#[test]
fn the_c_example_lists() {
    let out = run("c_examples/list.c", &Node::intel(2, 2), "ZE=3").finish().ok();
    assert_eq!(
        out,
        "0 index=1 0000:11:00.0/1 8680d60b-2f00-0000-1100-000000000002 Intel(R) Data Center GPU Max 1550\n"
    );
}

#[test]
fn the_cxx_example_builds_both_strings() {
    if has_tool("c++") {
        let out = run("c_examples/topology.cpp", &Node::nvidia(4), "CUDA=1,0,2").finish().ok();
        assert_eq!(out, ",topo=1x1x2x2,order=1:0:2\n,topo=1122,order=102\n");
        run("c_examples/topology.cpp", &Node::nvidia(4), "CUDA=0-3").finish().fails(1, "QUDA aborts");
    }
}

#[test]
fn the_tutorials_example_compiles_and_runs() {
    let node = Node::amd(2);
    let source = include_str!("../../../docs/tutorial.md").split("```c\n").nth(1).unwrap().split("```").next().unwrap();
    let path = node.write("tutorial.c", source).path("tutorial.c");
    let out = run(path.to_str().unwrap(), &node, "HIP=1").finish().ok();
    assert_eq!(out, format!("device 0 is card 1 at {}\n", Node::pci(1)));
}

fn run_scenario(scenario: &str, node: &Node, env: &str) {
    let outcome = run("tests/c/guest.c", node, env).args([scenario, "2"]).finish();
    assert_eq!((outcome.status, outcome.err.as_str()), (0, ""), "{scenario}");
    // The program prints a line if it must skip strict seccomp, which a container that has a seccomp filter refuses.
    for line in outcome.out.lines() {
        skip(line.trim_start_matches("skipped: "));
    }
}

#[test]
fn threads_and_forks_share_the_library() {
    let node = Node::amd(2).with_nics(1);
    run_scenario("threads", &node, "");
    run_scenario("forks", &node, "");
}

#[test]
fn ten_thousand_opens_leak_no_descriptor() {
    run_scenario("many-opens", &Node::amd(2), "");
}

#[test]
fn getters_neither_allocate_nor_enter_the_kernel() {
    run_scenario("getters", &Node::nvidia(2).with_nics(1), "");
}

#[test]
fn the_probe_works_with_threads_fork_handlers_and_ignored_sigchld() {
    let node = Node::mixed_nvidia();
    // The files would give one GPU under this mask, so two show that the stand-in was heard.
    let env =
        format!("{}|CUDA=0|VISDEV_HELPER={PROGRAM}|STANDIN_GPUS=a1@0000:11:00.0 a0@0000:10:00.0", standin_cuda(false));
    for scenario in ["few-opens", "atfork", "ignored-sigchld", "closed-descriptors", "threads"] {
        run_scenario(scenario, &node, &env);
    }
}

#[test]
fn a_hung_child_leaves_no_zombie() {
    let env = format!("{}|VISDEV_HELPER={PROGRAM}|VISDEV_PROBE_TIMEOUT=0.05|STANDIN_INIT=hang", standin_cuda(false));
    run_scenario("few-opens", &Node::mixed_nvidia(), &env);
    run_scenario("ignored-sigchld", &Node::mixed_nvidia(), &env);
}
