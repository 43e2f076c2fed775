//! Tests that `visdev run` hands its process to the program with the arguments, signals, file descriptors and exit
//! status intact.

use super::LONE_RANK;
use crate::support::{Finish, Node, Outcome, PROGRAM, command};

fn shell(node: &Node, script: &str) -> Outcome {
    command("sh", LONE_RANK)
        .env("V", PROGRAM)
        .env("VISDEV_ROOT", node.root())
        .current_dir(node.root())
        .args(["-c", script])
        .finish()
}

#[test]
fn status_and_signals_pass_through() {
    let node = Node::amd(2);
    let status = |words: &[&str]| node.visdev("run --", LONE_RANK).args(words).finish().status;
    assert_eq!([status(&["sh", "-c", "exit 42"]), status(&["sh", "-c", "kill -TERM $$"])], [42, -15]);
    node.visdev("run -- no-such-program", LONE_RANK).finish().fails(127, "no-such-program");
    node.visdev("run -- /dev/null", LONE_RANK).finish().fails(126, "/dev/null");
}

#[test]
fn the_process_is_handed_over_untouched() {
    let node = Node::amd(2);
    // A warning is printed on the way, which must not disturb SIGPIPE either.
    for setting in ["", "trap '' PIPE HUP;"] {
        let state = |through: &str| {
            shell(
                &node,
                &format!("{setting} HIP_VISIBLE_DEVICES=0,1,2 {through} grep -E 'Sig(Ign|Blk)' /proc/self/status"),
            )
            .ok()
        };
        assert_eq!(state("\"$V\" run --"), state(""));
    }
    let descriptors = |through: &str| shell(&node, &format!("{through} ls /proc/self/fd 7</dev/null <&- 2>&-")).ok();
    // The only new file descriptor is 500, which holds the claim.
    assert_eq!(descriptors("\"$V\" run --").replace("500\n", ""), descriptors(""));
    let pids = shell(&node, "echo $$; exec \"$V\" run -- sh -c 'echo $$'").ok();
    assert_eq!(pids.lines().next(), pids.lines().nth(1));
}

#[test]
fn arguments_stay_whole_in_a_real_run_and_in_a_dry_one() {
    use std::os::unix::ffi::OsStrExt;
    let node = Node::amd(2);
    let words: [&[u8]; 8] = [b"printf", b"[%s]", b"a b", b"", b"--json", b"it's $(x) *", b"\x1b[2J\xff", b"line\n"];
    let run = |flags: &str| {
        node.visdev(&format!("run {flags} --"), LONE_RANK).args(words.map(std::ffi::OsStr::from_bytes)).finish().ok()
    };
    assert_eq!(run(""), "[a b][][--json][it's $(x) *][\x1b[2J\u{fffd}][line\n]");
    assert_not_contains!(run("--dry-run"), '\x1b');
    assert_eq!(shell(&node, &run("--dry-run")).ok(), run(""));
}

#[test]
fn a_refusal_starts_nothing() {
    Node::amd(1).visdev("run -- echo started", LONE_RANK).finish().fails(1, "share");
    Node::amd(2).visdev("run --devices GPU-ff -- echo started", LONE_RANK).finish().fails(2, "`GPU-ff`");
}
