//! Starts ranks and programs that run at the same time on one simulated node.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Finish, Node, Outcome, build_library, command, field_values, outcome_of};

/// A shell script that prints the indices of the devices that `visdev run` gave it.
pub const PRINT_INDEX: &str = "echo $VISDEV_INDEX";

/// Returns the variables that MPICH's launcher, Hydra, gives to local rank `rank` of `size`.
pub fn mpich_rank(rank: usize, size: usize) -> String {
    format!("MPI_LOCALRANKID={rank}|MPI_LOCALNRANKS={size}")
}

/// Starts `command` with pipes for its standard input, output and error.
pub fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Returns the programs' standard output, with their lines joined by spaces. Fails the test if a program failed or
/// wrote to standard error, as visdev does for a warning.
#[track_caller]
pub fn joined_output(outcomes: Vec<Outcome>) -> String {
    for outcome in &outcomes {
        assert_eq!(outcome.err, "");
    }
    outcomes.into_iter().map(|outcome| outcome.ok().trim().replace('\n', " ")).collect::<Vec<_>>().join(" ")
}

/// Sends the signal `name`, such as `STOP`, to the process.
pub fn signal(process: &Child, name: &str) {
    command("sh", "").args(["-c", &format!("kill -{name} {}", process.id())]).finish().ok();
}

/// Calls `poll` until it returns `Some`, and returns that value. Fails the test after 30 seconds.
#[track_caller]
pub fn wait_until<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "the condition was still false after 30 s");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A program under `visdev run` that prints one line, and then keeps running so that it holds its GPUs. Dropping the
/// `Holder` kills the program, which releases the GPUs.
pub struct Holder(pub Child);

impl Holder {
    pub const SCRIPT: &str = "echo $VISDEV_INDEX; exec cat";

    /// Waits for the program's line. Returns `None` if visdev exited without starting the program.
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
    /// Prepares the command `visdev run FLAGS -- sh -c SCRIPT`.
    ///
    /// `BOUND=N` in `env` simulates a launcher that has bound the rank to CPU N. The preloaded tests/c/many_cpus.c
    /// reads that variable.
    pub fn run(&self, flags: &str, script: &str, env: &str) -> Command {
        let mut run = self.visdev(&format!("run {flags} -- sh -c"), env);
        // The two options imply a binding to the simulated node's CPUs, which the real machine may not have.
        if env.contains("BOUND=") || flags.contains("--no-smt") || flags.contains("--cores-per-rank") {
            run.env("LD_PRELOAD", build_library("many_cpus.c", "many_cpus.so"));
        }
        run.arg(script);
        run
    }

    /// Starts a program that holds its GPUs, and returns the program with the indices of those GPUs.
    #[track_caller]
    pub fn hold(&self, flags: &str, env: &str) -> (Holder, String) {
        let mut holder = Holder(start(&mut self.run(flags, Holder::SCRIPT, env)));
        let indices = holder.line().expect("the program is refused");
        (holder, indices)
    }

    /// Starts a program that holds its GPUs, and returns the program with its `VISDEV_CLAIM=...`. A command with that
    /// variable runs inside the program's claim.
    pub fn hold_and_name_claim(&self, flags: &str) -> (Holder, String) {
        let mut holder = Holder(start(&mut self.run(flags, "echo VISDEV_CLAIM=$VISDEV_CLAIM; exec cat", "")));
        let claim = holder.line().expect("the program is refused");
        (holder, claim)
    }

    /// Returns the output of `visdev status --json`.
    pub fn status(&self, env: &str) -> Value {
        self.visdev("status --json", env).finish().json()
    }

    /// Starts a program with `--wait`, and returns once the program is in the queue or has its GPUs.
    pub fn enqueue(&self, flags: &str, env: &str) -> Holder {
        let waiter = Holder(start(&mut self.run(&format!("--wait {flags}"), Holder::SCRIPT, env)));
        wait_until(|| {
            let status = self.status("");
            let holders =
                status["devices"].as_array()?.iter().flat_map(|device| device["processes"].as_array().unwrap());
            holders.chain(status["queue"].as_array()?).any(|process| process["pid"] == waiter.0.id()).then_some(())
        });
        waiter
    }

    /// Runs an MPICH job with one rank for each of `envs`, and returns the ranks' outcomes in order. The meeting's
    /// timeout is long, so that no rank is late on a busy machine.
    pub fn job(&self, flags: &str, script: &str, envs: &[impl AsRef<str>]) -> Vec<Outcome> {
        let rank = |(rank, env): (usize, &str)| {
            let env = format!("{}|{env}", mpich_rank(rank, envs.len()));
            start(&mut self.run(&format!("--meet-timeout 60 {flags}"), script, &env))
        };
        let ranks: Vec<Child> = envs.iter().map(AsRef::as_ref).enumerate().map(rank).collect();
        ranks.into_iter().map(outcome_of).collect()
    }
}

/// Returns each GPU's state in `visdev status`, such as `claimed free`.
pub fn gpu_states(node: &Node) -> String {
    field_values(&node.status("")["devices"], "state")
}

/// Returns the variables that Open MPI gives to local rank `rank` of `size`.
pub fn open_mpi_rank(rank: u32, size: u32) -> String {
    format!("OMPI_COMM_WORLD_LOCAL_RANK={rank}|OMPI_COMM_WORLD_LOCAL_SIZE={size}")
}
