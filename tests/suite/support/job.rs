//! Starts ranks and programs that run side by side on one node.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Finish, Node, Outcome, command, each, library, outcome_of};

/// A shell script that prints the indices of the devices that `visdev run` gave it.
pub const PRINT_INDEX: &str = "echo $VISDEV_INDEX";

/// The variables of one of MPICH's ranks.
pub fn hydra(rank: usize, size: usize) -> String {
    format!("MPI_LOCALRANKID={rank}|MPI_LOCALNRANKS={size}")
}

pub fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// What the programs printed, separated by blanks. All must have started without a word from visdev.
#[track_caller]
pub fn printed(outcomes: Vec<Outcome>) -> String {
    for outcome in &outcomes {
        assert_eq!(outcome.err, "");
    }
    outcomes.into_iter().map(|outcome| outcome.ok().trim().replace('\n', " ")).collect::<Vec<_>>().join(" ")
}

/// Sends a signal, such as `STOP`.
pub fn signal(process: &Child, name: &str) {
    command("sh", "").args(["-c", &format!("kill -{name} {}", process.id())]).finish().ok();
}

pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A program under `run` that prints one line and stays. It is killed when this is dropped.
pub struct Holder(pub Child);

impl Holder {
    pub const SCRIPT: &str = "echo $VISDEV_INDEX; exec cat";

    /// Waits for the line. `None` if the program did not start.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.strip_suffix('\n').map(str::to_owned)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

impl Node {
    /// `run` with a shell's `script` for its program. `BOUND` in `env` goes to tests/c/many_cpus.c.
    pub fn run(&self, flags: &str, script: &str, env: &str) -> Command {
        let mut run = self.visdev(&format!("run {flags} -- sh -c"), env);
        // These options imply a binding, to CPUs that the real machine may lack.
        if env.contains("BOUND=") || flags.contains("--no-smt") || flags.contains("--cores-per-rank") {
            run.env("LD_PRELOAD", library("many_cpus.c", "many_cpus.so"));
        }
        run.arg(script);
        run
    }

    /// Starts a program, and returns it with the indices of its devices.
    #[track_caller]
    pub fn hold(&self, flags: &str, env: &str) -> (Holder, String) {
        let mut holder = Holder(start(&mut self.run(flags, Holder::SCRIPT, env)));
        let indices = holder.line().expect("the program is refused");
        (holder, indices)
    }

    pub fn status(&self, env: &str) -> Value {
        self.visdev("status --json", env).finish().json()
    }

    /// Starts a program with `--wait`, and returns once it is in the queue or has its devices.
    pub fn enqueue(&self, flags: &str, env: &str) -> Holder {
        let waiter = Holder(start(&mut self.run(&format!("--wait {flags}"), Holder::SCRIPT, env)));
        eventually(|| {
            let status = self.status("");
            let holders =
                status["devices"].as_array()?.iter().flat_map(|device| device["processes"].as_array().unwrap());
            holders.chain(status["queue"].as_array()?).any(|process| process["pid"] == waiter.0.id()).then_some(())
        });
        waiter
    }

    /// Runs a rank for each of `envs`, and each waits for all the others.
    pub fn job(&self, flags: &str, script: &str, envs: &[impl AsRef<str>]) -> Vec<Outcome> {
        let rank = |(rank, env): (usize, &str)| {
            let env = format!("{}|{env}", hydra(rank, envs.len()));
            start(&mut self.run(&format!("--meet-timeout 60 {flags}"), script, &env))
        };
        let ranks: Vec<Child> = envs.iter().map(AsRef::as_ref).enumerate().map(rank).collect();
        ranks.into_iter().map(outcome_of).collect()
    }
}

pub fn states(node: &Node) -> String {
    each(&node.status("")["devices"], "state")
}

pub fn open_mpi(rank: u32, size: u32) -> String {
    format!("OMPI_COMM_WORLD_LOCAL_RANK={rank}|OMPI_COMM_WORLD_LOCAL_SIZE={size}")
}
