//! The meeting of a node's ranks, with ranks that are missing, late, dead or garbling.

use std::io::{BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Finish, Node, Outcome, PROGRAM, announce, command, outcome_of};

/// One step's ranks. Its name keeps it apart from the other tests'.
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
        let env = format!("MPI_LOCALRANKID={rank}|MPI_LOCALNRANKS={}|{env}", self.size);
        let mut rank = self.node.visdev(&format!("run {} -- printenv VISDEV_INDEX", self.flags), &env);
        rank.env("VISDEV_MEETING", self.node.root()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, envs: &[&str]) -> Vec<Outcome> {
        let ranks: Vec<Child> = envs.iter().enumerate().map(|(rank, env)| self.start(rank, env)).collect();
        ranks.into_iter().map(outcome_of).collect()
    }
}

fn indices(outcomes: Vec<Outcome>) -> String {
    assert!(outcomes.iter().all(|outcome| outcome.err.is_empty()), "{}", outcomes[0].err);
    outcomes.into_iter().map(Outcome::ok).collect::<String>().trim().replace('\n', " ")
}

#[track_caller]
fn went_alone(rank: Child, index: &str, why: &str) {
    let outcome = outcome_of(rank);
    assert!(outcome.err.contains("warning[no-meeting]") && outcome.err.contains(why), "{}", outcome.err);
    assert_eq!(outcome.ok().trim(), index);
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

fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(20), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Waits until the first rank listens.
fn address_of(host: &Child) -> SocketAddr {
    let listening = |line: &String| Some(line.split_once(" 00010000 ")?.1.split_once('@')?.1.to_owned());
    SocketAddr::from_abstract_name(eventually(|| sockets_of(host).iter().find_map(listening))).unwrap()
}

#[test]
fn ranks_with_different_masks_get_a_device_each() {
    let step = Step::new(4, "--meet always");
    assert_eq!(indices(step.run(&["ROCR=0,1", "ROCR=2,3", "ROCR=0,1", "ROCR=2,3"])), "0 3 1 2");
    // The same name serves again at once.
    assert_eq!(indices(step.run(&["ROCR=0,1", "ROCR=1,2", "ROCR=2,3", "ROCR=0"])), "1 2 3 0");
}

#[test]
fn unavoidable_sharing_is_refused_by_all_or_warned_of() {
    let masks = ["ROCR=0,1"; 4];
    for outcome in Step::new(4, "--meet always").run(&masks) {
        outcome.fails(1, "share");
    }
    assert_eq!(indices(Step::new(4, "--meet always --share").run(&masks)), "0 1 0 1");
    for outcome in Step::new(4, "--policy closest").run(&masks) {
        assert!(outcome.status == 0 && outcome.err.contains("warning[may-share]"), "{}", outcome.err);
    }
    for outcome in Step::new(5, "--policy closest").run(&[""; 5]) {
        outcome.fails(1, "5 ranks would share");
    }
}

#[test]
fn only_run_with_closest_and_no_cpus_meets_unasked() {
    for flags in ["", "--policy closest --cpus 0", "--policy closest --meet never"] {
        assert!(!outcome_of(Step::new(2, flags).start(0, "")).err.contains("no-meeting"), "{flags}");
    }
    went_alone(Step::new(2, "--policy closest --meet-timeout 0.05").start(0, "ROCR=1"), "1", "rank 1 did not come");
}

#[test]
fn a_missing_rank_and_a_late_one_cost_the_timeout() {
    let step = Step::new(3, "--meet always --meet-timeout 0.3");
    let (first, second) = (step.start(0, ""), step.start(1, ""));
    went_alone(first, "0", "within 0.3 s");
    went_alone(second, "1", "within 0.3 s");
    went_alone(step.start(2, ""), "2", "local rank 0, 1 did not come");
}

#[test]
fn with_no_local_size_there_is_no_wait() {
    let outcome = Node::amd(2).visdev("run --meet always -- true", "FLUX_TASK_LOCAL_ID=1").finish();
    assert!(outcome.status == 0 && outcome.err.contains("--local-size"), "{}", outcome.err);
}

#[test]
fn a_killed_host_leaves_nothing_behind_and_holds_nobody_up() {
    let step = Step::new(3, "--meet always --meet-timeout 600");
    let mut host = step.start(0, "");
    let address = address_of(&host);
    let guest = step.start(1, "");
    eventually(|| (sockets_of(&host).len() == 2).then_some(()));
    host.kill().and_then(|()| host.wait()).unwrap();
    went_alone(guest, "1", "went away");
    assert!(UnixStream::connect_addr(&address).is_err());
    assert_eq!(indices(step.run(&[""; 3])), "0 1 2");
}

#[test]
fn a_guest_that_dies_is_noticed() {
    let step = Step::new(3, "--meet always --meet-timeout 600");
    let host = step.start(0, "");
    address_of(&host);
    let mut guest = step.start(1, "");
    eventually(|| (sockets_of(&host).len() == 2).then_some(()));
    guest.kill().and_then(|()| guest.wait()).unwrap();
    let mut last = step.start(2, "");
    went_alone(host, "0", "went away");
    // If the host gave up before the last rank came, that one is now a host itself.
    last.kill().and_then(|()| last.wait()).unwrap();
}

#[test]
fn a_garbling_or_silent_guest_fails_the_meeting() {
    let rows: [(&[u8], &str); 6] = [
        (b"\xff\x1b[2J\n", "garbled"),
        (b"visdev-meeting-1 7 2 offer\n", "garbled"),
        (b"visdev-meeting-1 1 2 offer1;nonsense\n", "garbled"),
        (b"visdev-meeting-1 0 2 offer\n", "another step's"),
        (&[b'x'; 2 << 20], "garbled"),
        (b"visdev-meeting-1 1", "sent nothing within 2 s"),
    ];
    for (message, why) in rows {
        let step = Step::new(2, "--meet always --meet-timeout 2");
        let host = step.start(0, "");
        let mut link = UnixStream::connect_addr(&address_of(&host)).unwrap();
        // The host stops reading at the limit of a line.
        let _ = link.write_all(message);
        went_alone(host, "0", why);
    }
}

#[test]
fn a_garbling_or_silent_host_fails_the_meeting() {
    let step = Step::new(2, "--meet always --meet-timeout 2");
    let mut first = step.start(0, "");
    let address = address_of(&first);
    first.kill().and_then(|()| first.wait()).unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    for (answer, why) in [("offers\na\nb\n", "garbled"), ("failed\n\x1b[2J\n", "\\u{1b}[2J"), ("", "within 2 s")] {
        let guest = step.start(1, "");
        let (mut link, _) = listener.accept().unwrap();
        BufReader::new(&link).read_line(&mut String::new()).unwrap();
        link.write_all(answer.as_bytes()).unwrap();
        went_alone(guest, "1", why);
    }
}

#[test]
fn a_rank_with_no_device_still_comes() {
    let step = Step::new(2, "--meet always --meet-timeout 600");
    let (sound, blind) = (step.start(0, ""), step.start(1, "ROCR="));
    went_alone(sound, "0", "local rank 1 got no device");
    outcome_of(blind).fails(1, "no GPU is visible");
}

#[test]
fn another_user_is_turned_away() {
    if command("id", "").arg("-u").finish().ok() != "0\n" {
        assert!(std::env::var_os("CI").is_none(), "CI runs as root");
        return announce("skipped: a meeting with another user, which needs root\n");
    }
    let step = Step::new(2, "--meet always --meet-timeout 600");
    let host = step.start(0, "");
    let name = String::from_utf8(address_of(&host).as_abstract_name().unwrap().to_vec()).unwrap();
    let knock = "import socket, sys\n\
                 link = socket.socket(socket.AF_UNIX)\n\
                 link.connect('\\0' + sys.argv[1])\n\
                 print(link.recv(99))";
    if crate::support::has_tool("/usr/bin/python3") {
        let mut stranger = command("/usr/bin/python3", "");
        std::os::unix::process::CommandExt::uid(&mut stranger, 65534);
        assert_eq!(stranger.args(["-c", knock, &name]).finish().ok(), "b''\n");
    }
    assert_eq!(indices(vec![outcome_of(step.start(1, "")), outcome_of(host)]), "1 0");
}

#[test]
fn steps_are_told_apart_by_their_ids_or_by_their_launchers_process() {
    let node = Node::amd(4);
    // Each rank has a wrapper of its own between it and the launcher.
    let launcher = r#"for rank in 0 1; do
        env $RANK=$rank sh -c '"$V" run --meet always -- printenv VISDEV_INDEX; true' & sleep 0.1
    done; wait"#;
    let job = format!("SLURM_JOB_ID={}|RANK=SLURM_LOCALID|SLURM_GTIDS=0,1", std::process::id());
    let hydra = "RANK=MPI_LOCALRANKID|MPI_LOCALNRANKS=2";
    for steps in [[format!("{job}|SLURM_STEP_ID=0"), format!("{job}|SLURM_STEP_ID=1")], [hydra.into(), hydra.into()]] {
        let start = |step: &str, mask: &str| {
            let mut shell = command("sh", &format!("{step}|V={PROGRAM}|ROCR={mask}"));
            shell.env("VISDEV_ROOT", node.root()).args(["-c", launcher]);
            shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        let (one, other) = (start(&steps[0], "0,1"), start(&steps[1], "2,3"));
        assert!(["0 1", "1 0"].contains(&&*indices(vec![outcome_of(one)])));
        assert!(["2 3", "3 2"].contains(&&*indices(vec![outcome_of(other)])));
    }
}
