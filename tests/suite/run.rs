//! `visdev run`.

use crate::support::{Finish, Node, PROGRAM, command, each};

/// With no local size, there is no meeting.
const RANK: &str = "MPI_LOCALRANKID=1";

fn shell(node: &Node, script: &str) -> crate::support::Outcome {
    command("sh", RANK)
        .env("V", PROGRAM)
        .env("VISDEV_ROOT", node.root())
        .current_dir(node.root())
        .args(["-c", script])
        .finish()
}

#[test]
fn the_program_sees_exactly_its_device() {
    let slurm = format!("{RANK}|CUDA=0,1,2|ROCR=0,1,2|ZE=0,1,2|GPU_DEVICE_ORDINAL=0,1,2");
    for node in [Node::nvidia(4), Node::amd(4), Node::intel(4, 1)] {
        let seen = |bind: &str| {
            node.visdev(&format!("run --bind {bind} --"), &slurm).args([PROGRAM, "list", "--json"]).finish().json()
        };
        assert_eq!(
            (each(&seen("only")["devices"], "index"), each(&seen("none")["devices"], "index")),
            ("1".into(), "0 1 2".into())
        );
        let ordinal =
            |bind: &str| node.visdev(&format!("run --bind {bind} -- printenv VISDEV_ORDINAL"), &slurm).finish().ok();
        assert_eq!([ordinal("only"), ordinal("none")], ["0\n", "1\n"]);
    }
}

#[test]
fn a_users_transport_setting_is_kept_and_spent_kokkos_ones_are_not() {
    let env = format!("{RANK}|UCX_NET_DEVICES=all|KOKKOS_VISIBLE_DEVICES=0,3");
    let out = Node::amd(4).with_nics(2).visdev("run --nic --policy kokkos -- env", &env).finish().ok();
    assert!(
        ["UCX_NET_DEVICES=all", "NCCL_IB_HCA==mlx5_0:1,mlx5_1:1", "ROCR_VISIBLE_DEVICES=3"]
            .iter()
            .all(|line| out.lines().any(|ours| ours == *line))
    );
    assert!(!out.contains("KOKKOS"));
}

#[test]
fn status_and_signals_pass_through() {
    let node = Node::amd(2);
    let status = |words: &[&str]| node.visdev("run --", RANK).args(words).finish().status;
    assert_eq!([status(&["sh", "-c", "exit 42"]), status(&["sh", "-c", "kill -TERM $$"])], [42, -15]);
    node.visdev("run -- no-such-program", RANK).finish().fails(127, "no-such-program");
    node.visdev("run -- /dev/null", RANK).finish().fails(126, "/dev/null");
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
    // Only the claim's is new.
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
        node.visdev(&format!("run {flags} --"), RANK).args(words.map(std::ffi::OsStr::from_bytes)).finish().ok()
    };
    assert_eq!(run(""), "[a b][][--json][it's $(x) *][\x1b[2J\u{fffd}][line\n]");
    assert!(!run("--dry-run").contains('\x1b'));
    assert_eq!(shell(&node, &run("--dry-run")).ok(), run(""));
}

#[test]
fn a_refusal_starts_nothing() {
    Node::amd(1).visdev("run -- echo started", RANK).finish().fails(1, "share");
    Node::amd(2).visdev("run --devices GPU-ff -- echo started", RANK).finish().fails(2, "`GPU-ff`");
}
