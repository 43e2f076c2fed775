//! Tests the meeting, in which a node's ranks exchange their offers over a Unix socket. The first rank to arrive is the
//! host, and the others are its guests. Ranks may be missing, late or dead, or may send garbage.

use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Child;

use crate::support::{
    Finish, Node, Outcome, PRINT_INDEX, PROGRAM, command, has_tool, is_root, joined_output, mpich_rank, outcome_of,
    signal, start, wait_until,
};

/// The ranks of one job step. Each step has its own node, so its ranks never meet those of another test.
struct Step {
    node: Node,
    size: usize,
    flags: &'static str,
}

impl Step {
    fn new(size: usize, flags: &'static str) -> Self {
        Self { node: Node::amd(4), size, flags }
    }

    fn start(&self, rank: usize, env: &str) -> Child {
        start(&mut self.node.run(self.flags, PRINT_INDEX, &format!("{}|{env}", mpich_rank(rank, self.size))))
    }
}

/// Asserts that the rank started on the device `index`, after a warning that gives `reason` for an incomplete meeting.
#[track_caller]
fn assert_warned(rank: Child, index: &str, reason: &str) {
    let outcome = outcome_of(rank);
    assert_contains!(outcome.err, "warning[no-meeting]");
    assert_contains!(outcome.err, reason);
    assert_eq!(outcome.ok().trim(), index);
}

fn outputs_of<const N: usize>(ranks: [Child; N]) -> String {
    joined_output(ranks.map(outcome_of).into())
}

/// The sockets that a process holds, as their lines in /proc/net/unix.
fn sockets_of(process: &Child) -> Vec<String> {
    let links = std::fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
    let held: Vec<String> =
        links.filter_map(|link| Some(link.ok()?.path().read_link().ok()?.to_str()?.into())).collect();
    let table = String::from_utf8_lossy(&std::fs::read("/proc/net/unix").unwrap()).into_owned();
    let is_held = |line: &&str| held.contains(&format!("socket:[{}]", line.split_whitespace().nth(6).unwrap_or("")));
    table.lines().filter(is_held).map(str::to_owned).collect()
}

/// Waits until the host listens, and returns the address of its socket.
fn address_of(host: &Child) -> SocketAddr {
    let listening = |line: &String| Some(line.split_once(" 00010000 ")?.1.split_once('@')?.1.to_owned());
    SocketAddr::from_abstract_name(wait_until(|| sockets_of(host).iter().find_map(listening))).unwrap()
}

/// Waits until the host has accepted `guests` connections.
fn await_guests(host: &Child, guests: usize) {
    wait_until(|| (sockets_of(host).len() == 1 + guests).then_some(()));
}

#[test]
fn ranks_with_different_masks_get_a_device_each() {
    let node = Node::amd(4);
    assert_eq!(joined_output(node.job("", PRINT_INDEX, &["ROCR=0,1", "ROCR=2,3", "ROCR=0,1", "ROCR=2,3"])), "0 3 1 2");
    // A second job can use the same socket name at once.
    assert_eq!(joined_output(node.job("", PRINT_INDEX, &["ROCR=0,1", "ROCR=1,2", "ROCR=2,3", "ROCR=0"])), "1 2 3 0");
}

#[test]
fn only_a_launchers_ranks_meet_by_default() {
    let node = Node::amd(4);
    let tries = |flags: &str, env: &str| {
        let outcome = node.run(&format!("--meet-timeout 0.05 {flags}"), "true", env).finish();
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        outcome.err.contains("no-meeting")
    };
    let by_flags = "--local-rank 0 --local-size 2";
    for (flags, env, expected) in [
        ("", mpich_rank(0, 2), true),
        (&format!("{by_flags} --meet always"), String::new(), true),
        ("--meet never", mpich_rank(0, 2), false),
        (by_flags, String::new(), false),
        ("", "FLUX_TASK_LOCAL_ID=1".into(), false),
    ] {
        assert_eq!(tries(flags, &env), expected, "with {flags:?} under {env:?}");
    }
    assert_contains!(node.visdev("pick --meet-timeout 0.05", &mpich_rank(0, 2)).finish().err, "no-meeting");
    let sizeless = node.run("--meet always", "true", "FLUX_TASK_LOCAL_ID=1").finish();
    assert_eq!(sizeless.status, 0, "{}", sizeless.err);
    assert_contains!(sizeless.err, "--local-size");
}

#[test]
fn the_ranks_that_arrive_are_planned_together_and_one_of_them_warns() {
    let step = Step::new(5, "--meet-timeout 2");
    let (first, second) = (step.start(1, "ROCR=0,1"), step.start(3, "ROCR=1"));
    let first = outcome_of(first);
    for words in ["local ranks 0, 2, 4 did not check in within 2 s", "--devices-per-rank 0", "--meet never"] {
        assert_contains!(first.err, words);
    }
    assert_eq!((first.ok(), outputs_of([second])), ("0\n".into(), "1".into()));
}

#[test]
fn a_rank_that_is_late_goes_by_its_number_and_writes_the_same_mask() {
    let node = Node::amd(4);
    for rank in 0..3 {
        let flags = "--meet-timeout 0.05 --bind rank --devices 3-0";
        let seen = node.run(flags, "echo $VISDEV_INDEX $ROCR_VISIBLE_DEVICES", &mpich_rank(rank, 3)).finish().ok();
        assert_eq!(seen, format!("{} 3,2,1\n", 3 - rank));
    }
}

#[test]
fn a_killed_host_leaves_nothing_behind_and_holds_nobody_up() {
    let step = Step::new(3, "--meet-timeout 2");
    let mut host = start(&mut step.node.run("--meet-timeout 600", PRINT_INDEX, &mpich_rank(0, 3)));
    let address = address_of(&host);
    let guest = step.start(1, "");
    await_guests(&host, 1);
    host.kill().and_then(|()| host.wait()).unwrap();
    assert_warned(guest, "1", "");
    UnixStream::connect_addr(&address).expect_err("the killed host's socket is still there");
    assert_eq!(joined_output(step.node.job("", PRINT_INDEX, &[""; 3])), "0 1 2");
}

#[test]
fn a_guest_that_dies_counts_as_missing() {
    let step = Step::new(3, "--meet-timeout 5");
    let host = step.start(0, "");
    address_of(&host);
    let mut guest = step.start(1, "");
    await_guests(&host, 1);
    guest.kill().and_then(|()| guest.wait()).unwrap();
    let last = step.start(2, "");
    assert_warned(host, "0", "local rank 1 did not check in");
    assert_eq!(outputs_of([last]), "2");
}

#[test]
fn a_stopped_host_or_guest_holds_nobody_up() {
    let step = Step::new(2, "--meet-timeout 1");
    let host = start(&mut step.node.run("--meet-timeout 3", PRINT_INDEX, &mpich_rank(0, 2)));
    address_of(&host);
    signal(&host, "STOP");
    assert_warned(step.start(1, ""), "1", "the first rank did not answer");
    signal(&host, "CONT");
    assert_eq!(outcome_of(host).ok(), "0\n");

    let step = Step::new(3, "--meet-timeout 5");
    let host = step.start(0, "");
    address_of(&host);
    let guest = step.start(1, "");
    await_guests(&host, 1);
    signal(&guest, "STOP");
    let others = [outcome_of(step.start(2, "")), outcome_of(host)].map(Outcome::ok);
    signal(&guest, "CONT");
    assert_eq!((others.concat(), outcome_of(guest).ok()), ("2\n0\n".into(), "1\n".into()));
}

#[test]
fn a_guest_that_sends_garbage_or_stalls_is_left_out() {
    let messages: [&[u8]; 6] = [
        b"\xff\x1b[2J\n",
        b"visdev-meeting-1 1 2 offer1\n",
        b"visdev-meeting-3 {\"rank\":7}\n",
        b"visdev-meeting-2 1 2  offer2;nonsense\n",
        &[b'x'; 2 << 20],
        b"visdev-meeting-3 {",
    ];
    for message in messages {
        let step = Step::new(2, "--meet-timeout 60");
        let host = step.start(0, "");
        let mut link = UnixStream::connect_addr(&address_of(&host)).unwrap();
        // The host stops reading at the limit of a line.
        let _ = link.write_all(message);
        assert_eq!(outputs_of([host, step.start(1, "")]), "0 1");
    }
}

#[test]
fn a_rank_of_another_job_is_turned_away() {
    let step = Step::new(2, "--meet-timeout 60");
    let host = step.start(0, "");
    address_of(&host);
    assert_warned(step.start(0, "ROCR=3"), "3", "another process has the same local rank");
    assert_eq!(outputs_of([host, step.start(1, "")]), "0 1");
}

#[test]
fn a_host_that_sends_garbage_or_nothing_fails_the_meeting() {
    let step = Step::new(2, "--meet-timeout 1");
    let mut first = start(&mut step.node.run("--meet-timeout 600", PRINT_INDEX, &mpich_rank(0, 2)));
    let address = address_of(&first);
    first.kill().and_then(|()| first.wait()).unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    for (answer, reason) in
        [(".verdict {\nb\n", "invalid message"), (".\x1b[2J\n", "\\u{1b}[2J"), ("", "did not answer for 2 s")]
    {
        let guest = step.start(1, "");
        let (mut link, _) = listener.accept().unwrap();
        BufReader::new(&link).read_line(&mut String::new()).unwrap();
        link.write_all(answer.as_bytes()).unwrap();
        assert_warned(guest, "1", reason);
    }
}

#[test]
fn a_rank_that_has_failed_still_joins_the_meeting() {
    let step = Step::new(2, "--meet-timeout 600");
    let (sound, blind) = (step.start(0, ""), step.start(1, "ROCR="));
    assert_warned(sound, "0", "local rank 1 did not check in");
    outcome_of(blind).fails(1, "no GPU is visible");
}

#[test]
fn another_user_is_turned_away() {
    if !is_root() || !has_tool("/usr/bin/python3") {
        return;
    }
    let step = Step::new(2, "--meet-timeout 600");
    let host = step.start(0, "");
    let name = String::from_utf8(address_of(&host).as_abstract_name().unwrap().to_vec()).unwrap();
    let knock = "import socket, sys\n\
                 link = socket.socket(socket.AF_UNIX)\n\
                 link.connect('\\0' + sys.argv[1])\n\
                 print(link.recv(99))";
    let mut stranger = command("/usr/bin/python3", "");
    std::os::unix::process::CommandExt::uid(&mut stranger, 65534);
    assert_eq!(stranger.args(["-c", knock, &name]).finish().ok(), "b''\n");
    assert_eq!(outputs_of([host, step.start(1, "")]), "0 1");
}

/// Two ranks that are kept apart only if they meet.
const MASKS: [&str; 2] = ["ROCR=1,0", "ROCR=1"];

#[test]
fn ranks_in_pid_namespaces_of_their_own_meet() {
    if !is_root() || !has_tool("unshare") {
        return;
    }
    let node = Node::amd(2);
    let contained = |rank: usize| {
        let env = format!("OMPI_COMM_WORLD_LOCAL_RANK={rank}|OMPI_COMM_WORLD_LOCAL_SIZE=2|PMIX_NAMESPACE=7");
        let mut unshare = command("unshare", &format!("{env}|{}", MASKS[rank]));
        unshare.args(["-Urpf", PROGRAM, "run", "--meet-timeout", "60", "printenv", "VISDEV_INDEX"]);
        start(unshare.env("VISDEV_ROOT", node.root()))
    };
    assert_eq!(outputs_of([0, 1].map(contained)), "0 1");
}

#[test]
fn the_innermost_launcher_alone_names_the_step() {
    let outer = [
        "FLUX_JOB_ID=f1|FLUX_URI=local:///none|FLUX_TASK_LOCAL_ID=0|FLUX_TASK_RANK=0|FLUX_JOB_SIZE=1|FLUX_JOB_NNODES=1",
        "PALS_APID=9|PALS_LOCAL_RANKID=0|SLURM_JOB_ID=1|SLURM_STEP_ID=0|SLURM_LOCALID=0|SLURM_GTIDS=0",
    ];
    for outer in outer {
        let node = Node::amd(2);
        let under_torchrun = |rank: usize| {
            let env = format!("{outer}|LOCAL_RANK={rank}|LOCAL_WORLD_SIZE=2|RANK={rank}|WORLD_SIZE=2|{}", MASKS[rank]);
            start(&mut node.run("--meet-timeout 60", PRINT_INDEX, &env))
        };
        assert_eq!([0, 1].map(under_torchrun).map(|rank| outcome_of(rank).ok()), ["0\n", "1\n"]);
    }
}

#[test]
fn ranks_without_a_launcher_meet_on_request_even_behind_a_wrapper() {
    let node = Node::amd(2);
    let behind_timeout = |rank: usize| {
        let mut timeout = command("timeout", MASKS[rank]);
        let line =
            format!("run --meet always --meet-timeout 60 --local-rank {rank} --local-size 2 printenv VISDEV_INDEX");
        start(timeout.args(["90", PROGRAM]).args(line.split(' ')).env("VISDEV_ROOT", node.root()))
    };
    assert_eq!(outputs_of([0, 1].map(behind_timeout)), "0 1");
}

#[test]
fn steps_are_told_apart_by_their_ids_or_by_their_launchers_process() {
    let node = Node::amd(4);
    // Each rank has a wrapper of its own between it and the launcher.
    let launcher = r#"for rank in 0 1; do
        env $RANK=$rank sh -c '"$V" run --meet-timeout 60 -- printenv VISDEV_INDEX; true' & sleep 0.1
    done; wait"#;
    let job = format!("SLURM_JOB_ID={}|RANK=SLURM_LOCALID|SLURM_GTIDS=0,1", std::process::id());
    let hydra = "RANK=MPI_LOCALRANKID|MPI_LOCALNRANKS=2";
    for steps in [[format!("{job}|SLURM_STEP_ID=0"), format!("{job}|SLURM_STEP_ID=1")], [hydra.into(), hydra.into()]] {
        let launch = |step: &str, mask: &str| {
            let mut shell = command("sh", &format!("{step}|V={PROGRAM}|ROCR={mask}"));
            start(shell.env("VISDEV_ROOT", node.root()).args(["-c", launcher]))
        };
        let (one, other) = (launch(&steps[0], "0,1"), launch(&steps[1], "2,3"));
        assert_contains!(["0 1", "1 0"], &&*outputs_of([one]));
        assert_contains!(["2 3", "3 2"], &&*outputs_of([other]));
    }
}

#[test]
fn ranks_meet_in_silence_where_launchers_variables_are_copied_inherited_or_virtual() {
    let node = Node::amd(4);
    // Each rank has a wrapper of its own, which makes the copies.
    let wrapper = format!("eval \"$COPY\"; {PROGRAM} run --meet-timeout 60 -- printenv VISDEV_INDEX; true");
    let job = |env: &dyn Fn(usize) -> String| {
        outputs_of(
            [0, 1, 2, 3]
                .map(|rank| start(command("sh", &env(rank)).env("VISDEV_ROOT", node.root()).args(["-c", &wrapper]))),
        )
    };
    let for_oneccl = "COPY=export MPI_LOCALRANKID=$PALS_LOCAL_RANKID MPI_LOCALNRANKS=$PALS_LOCAL_SIZE";
    assert_eq!(job(&|rank| format!("PALS_APID=7|PALS_LOCAL_SIZE=4|PALS_LOCAL_RANKID={rank}|{for_oneccl}")), "0 1 2 3");

    let cray_srun = "PALS_APID=1.0|PALS_LOCAL_RANKID=0|PALS_RANKID=0|PMI_LOCAL_RANK=0|PMI_LOCAL_SIZE=1|PMI_RANK=0|PMI_SIZE=2|\
                     SLURM_JOB_ID=1|SLURM_STEP_ID=0|SLURM_LOCALID=0|SLURM_PROCID=0|SLURM_GTIDS=0|SLURM_STEP_NUM_TASKS=2";
    assert_eq!(
        job(&|rank| format!("{cray_srun}|LOCAL_RANK={rank}|LOCAL_WORLD_SIZE=4|RANK={rank}|WORLD_SIZE=8")),
        "0 1 2 3"
    );

    let second_node =
        "TORCHELASTIC_RUN_ID=none|LOCAL_RANK=0|LOCAL_WORLD_SIZE=4|WORLD_SIZE=8|GROUP_RANK=1|GROUP_WORLD_SIZE=2";
    assert_eq!(job(&|rank| format!("{second_node}|RANK={}|CUDA={rank}", 4 + rank)), "0 1 2 3");
}
