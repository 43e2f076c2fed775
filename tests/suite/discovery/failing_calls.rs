//! Makes each file system call of a discovery fail in turn, with an error such as EMFILE or EIO. Only ENOENT, ENOTDIR,
//! EPERM and EACCES are facts about a node, so visdev must report any other error that affects the answer.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::builder::machine::Machine;
use crate::support::{Finish, Node, build_library, standin_cuda, visdev};

const ERRORS: [i32; 6] = [libc::EMFILE, libc::ENOMEM, libc::EIO, libc::EINVAL, libc::EROFS, libc::ESTALE];

/// Returns the kinds of call that were made.
fn fail_each_call(node: &Node, command: &str, env: &str) -> BTreeSet<String> {
    let ask = |turn: usize| {
        let mut program = node.visdev(&format!("{command} --json"), env);
        let failure = format!("{turn}:{}", ERRORS[turn % ERRORS.len()]);
        program.env("LD_PRELOAD", build_library("fail.c", "fail.so")).env("FAIL", failure).finish()
    };
    let right = ask(0).json();
    assert_eq!(right["certainty"], "exact");
    // The first call tests the root itself.
    ask(1).fails(2, "cannot be used");
    let mut calls = BTreeSet::new();
    for turn in 2.. {
        let outcome = ask(turn);
        let Some(failed) = outcome.err.strip_prefix("failed ").map(str::to_owned) else { break };
        let answer = outcome.json();
        let is_said = answer["notes"].to_string().contains("cannot be read");
        let is_doubted = answer["certainty"] != "exact" || answer["notes"].to_string().contains("io_links");
        assert!(answer == right || is_doubted && is_said, "after {failed}: {answer}");
        calls.insert(failed.split(' ').next().unwrap().to_owned());
    }
    calls
}

fn machine(name: &str) -> Node {
    Node::from_machine(&Machine::load(name).unwrap())
}

#[test]
fn nvidia() {
    let calls = fail_each_call(&Node::nvidia(2).with_nics(1), "topo", "CUDA=1,0");
    assert_eq!(Vec::from_iter(calls), ["access", "open", "opendir", "read", "readdir", "readlink"]);
    fail_each_call(&machine("laptop-intel-nvidia"), "list", "");
    fail_each_call(&machine("nvidia-cdi-container"), "list", "");
}

#[test]
fn amd() {
    fail_each_call(&Node::amd(2).with_nics(1), "topo", "HIP=1,0");
    fail_each_call(&Node::partitioned_amd(), "list", "ROCR=5");
    fail_each_call(&machine("server-intel-amd"), "list", "");
}

#[test]
fn intel() {
    assert_contains!(fail_each_call(&machine("intel-2x2-pmt"), "list", "ZE=1,2"), "lseek");
    assert_contains!(fail_each_call(&machine("intel-3x2-no-by-path"), "list", ""), "statx");
    fail_each_call(&machine("intel-xe-igpu-dgpu"), "list", "");
    fail_each_call(&machine("intel-a770-csc"), "list", "");
}

#[test]
fn no_gpu() {
    assert_contains!(fail_each_call(&Node::new(), "list", ""), "access");
}

#[test]
fn a_capture_after_a_failed_call_replays_as_unknown() {
    let node = Node::amd(2);
    node.write("node.json", node.visdev("capture", "REFUSE=renderD128:12").finish().ok());
    let list = visdev("list --json --node", "").arg(node.path("node.json")).finish().json();
    assert_eq!((&list["certainty"], &list["startup"]), (&"unknown".into(), &"ok".into()));
}

#[test]
fn a_probe_does_not_make_up_for_the_files_that_give_the_indices() {
    let env = format!("{}|STANDIN_GPUS=a1@0000:11:00.0|REFUSE=drivers/nvidia:24", standin_cuda(false));
    let list: Value = Node::nvidia(2).visdev("list --json", &env).finish().json();
    assert_eq!((&list["source"], &list["certainty"]), (&"runtime".into(), &"assumed".into()));
}
