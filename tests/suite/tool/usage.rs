//! Tests the tool's default output, its usage errors, and its behaviour on a closed pipe or a full disk.

use std::process::Stdio;

use crate::support::{Finish, Node, mpich_rank, visdev};

#[test]
fn the_table_is_aligned_and_warnings_go_to_standard_error() {
    let outcome = Node::amd(4).visdev("", "HIP=3,1, 0").finish();
    assert_starts_with!(outcome.err, "warning[mask-syntax]");
    assert_ends_with!(outcome.err, "  fix: export HIP_VISIBLE_DEVICES=3,1,0\n");
    insta::assert_snapshot!("table", outcome.ok());
}

#[test]
fn with_no_gpu_the_tool_points_to_the_examples() {
    assert_contains!(Node::new().visdev("", "").finish().ok(), "--node example:nvidia");
}

#[test]
fn all_runtimes_get_a_line_each() {
    let node = Node::amd(1);
    node.add_nvidia(1, "NVIDIA A100", 0x20b0);
    assert_eq!(node.visdev("list --json --runtime all", "").finish().ok().lines().count(), 2);
    assert_eq!(node.visdev("list --json", "VISDEV_RUNTIME=rocr").finish().json()["runtime"], "rocr");
}

#[test]
fn bad_usage_is_named() {
    let rows = [
        ("list --root /no/such", "", "/no/such"),
        ("list --root /dev/null", "", "not a directory"),
        ("list --runtime vulkan", "", "vulkan"),
        ("list", "VISDEV_PROBE=maybe", "VISDEV_PROBE"),
        ("list", "VISDEV_PROBE_TIMEOUT=soon", "VISDEV_PROBE_TIMEOUT"),
        ("lst", "", "list"),
        ("string --grid 1,0", "", "--grid"),
        ("run", "", "CMD"),
        ("list --runtime \x1b]0;x\x07", "", "--runtime"),
    ];
    for (arguments, env, words) in rows {
        let outcome = visdev(arguments, env).finish();
        assert_not_contains!(outcome.err, ['\x1b', '\x07']);
        outcome.fails(2, words);
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    for arguments in ["list --node example:amd", "capture --node example:amd", "--help"] {
        // `true` leaves a pipe with no reader.
        let mut reader = std::process::Command::new("true").stdin(Stdio::piped()).spawn().unwrap();
        let pipe = reader.stdin.take().unwrap();
        reader.wait().unwrap();
        let output = visdev(arguments, "").stdout(pipe).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    assert_eq!(visdev("capture --node example:amd", "").stdout(full).output().unwrap().status.code(), Some(2));
}

#[test]
fn an_option_before_the_command_is_to_be_moved() {
    for (line, words) in [
        ("--node example:amd explain", "move `--node` after it: visdev explain"),
        ("--json list", "move `--json`"),
        ("--share run -- true", "move `--share` after it: visdev run"),
        ("--bogus -- run", "--bogus"),
    ] {
        visdev(line, "").finish().fails(2, words);
    }
}

#[test]
fn the_usual_slips_get_an_error_that_says_what_to_type() {
    for name in ["nvidia", "NVIDIA", "example-nvidia", "examples:nvidia"] {
        visdev(&format!("list --node {name}"), "").finish().fails(2, "example:nvidia");
    }
    let node = Node::nvidia(2);
    node.visdev("run --bind-memory interleave -- true", "").finish().fails(2, "--bind-memory=interleave");
    node.visdev("run --share 2 true", "").finish().fails(2, "--share=2");
    Node::new().visdev("plan --ranks 8", "").finish().fails(1, "--node");
}

#[test]
fn a_program_that_gets_only_one_of_the_named_gpus_is_warned() {
    let node = Node::nvidia(4);
    let run = |flags, env: &str| node.run(flags, "echo $VISDEV_INDEX", env).finish();
    let outcome = run("--devices 2,3", "");
    assert_starts_with!(outcome.err, "warning[one-of-several]");
    assert_contains!(outcome.err, "--gpus 2");
    for (flags, indices) in [
        ("--devices 2,3 --gpus 2", "2,3\n"),
        ("--devices 2,3 --gpus 1", "2\n"),
        ("--devices 2,3 --wait", "2\n"),
        ("--devices 2,2", "2\n"),
    ] {
        let outcome = run(flags, "");
        assert_eq!((outcome.out.as_str(), outcome.err.as_str()), (indices, ""), "{flags}");
    }
    assert_not_contains!(run("--devices 2,3 --meet never", &mpich_rank(0, 2)).err, "one-of-several");
}

#[test]
fn a_selector_that_matches_nothing_says_what_is_visible_or_why_nothing_is() {
    let node = Node::nvidia(4);
    let env = |node: &Node, masks| node.visdev("env --devices 5", masks).finish();
    env(&node, "CUDA=3,1").fails(2, &Node::pci(3));
    env(&node, "CUDA=").fails(2, "CUDA_VISIBLE_DEVICES is set but empty");
    env(&Node::new(), "").fails(2, "this node has no GPU");
    node.visdev("run true", "CUDA=").finish().fails(1, "CUDA_VISIBLE_DEVICES is set but empty");
}

#[test]
fn a_range_of_indices_does_not_depend_on_the_mask() {
    let node = Node::nvidia(4);
    let env = |devices| node.visdev(&format!("env --devices {devices}"), "CUDA=3,2,1").finish();
    assert_eq!(env("index:1-3").ok(), env("index:1,index:2,index:3").ok());
    assert_eq!(env("index:3-2").ok(), env("0,1").ok());
    env("index:0-1").fails(2, "index:0");
}

#[test]
fn a_refusal_comes_with_the_fix_for_a_wrong_mask() {
    let commands = [("run --gpus 2 true", 2), ("run --wait --gpus 2 true", 2), ("pick --gpus 2", 2), ("plan -n 2", 1)];
    for (arguments, status) in commands {
        Node::nvidia(4).visdev(arguments, "CUDA=0 1").finish().fails(status, "fix: export CUDA_VISIBLE_DEVICES=0,1");
    }
}

#[test]
fn a_program_in_the_current_directory_needs_its_path() {
    let node = Node::nvidia(1);
    node.write("app", "");
    node.visdev("run app", "").current_dir(node.root()).finish().fails(127, "write ./app");
    assert_not_contains!(node.visdev("run other", "").current_dir(node.root()).finish().err, "./other");
}

#[test]
fn a_mistyped_program_does_not_wait_in_the_queue() {
    let node = Node::nvidia(1);
    let _held = node.hold("", "");
    let run = |arguments| node.visdev(&format!("run --wait-timeout 0 {arguments}"), "").finish();
    run("./no-such-program").fails(127, "cannot run ./no-such-program");
    run("no-such-program").fails(127, "cannot run no-such-program");
    run("--wait 5 -- true").fails(127, "--wait-timeout 5");
    // A program that exists gets as far as the queue.
    assert_eq!((run("true").status, run("/bin/true").status), (1, 1));
}
