//! The meeting, in which the ranks of one job step on one node exchange what they need to be placed together.
//!
//! A job step is one run of a launcher, such as `srun` or `mpirun`. The ranks meet before the program starts, so they
//! cannot use MPI. With `mpirun -n 4 visdev run -- ./app`:
//!
//! 1. Each of the four processes computes the same [`step_id`] from its launcher's variables.
//! 2. Each process tries to bind a Unix socket that is named after that id. The one that succeeds is called the *first
//!    rank*, whatever its local rank is, and becomes the server. The other three connect and send a [`CheckIn`].
//! 3. The first rank plans for all four (`placement/step.rs`), and sends each of the others a [`Reply`].
//!
//! A meeting that fails is not an error: the rank prints a warning and places itself. This file decides whether there
//! is a meeting and under which name, `messages.rs` has the messages, and `protocol.rs` has the sockets and the
//! timeouts.

mod messages;
#[cfg(target_os = "linux")]
mod protocol;

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

pub use messages::{CheckIn, Decision, MeetingResult, Reply, Response};

use super::ledger::{self, CLAIM_VARIABLE};
use super::sys::process::ancestors_of;
use crate::list::List;
use crate::model::{limits, named_enum};
use crate::place::{Launcher, Rank, launcher, slurm};

/// The default of `--meet-timeout`.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

named_enum! {
    /// The value of `--meet`, which says when ranks meet.
    MeetMode, "meeting mode" {
        /// Ranks meet if a launcher has started several on the node, and their step can be identified for certain.
        Auto = "auto",
        /// Ranks also meet if only `--local-rank` and `--local-size` number them.
        Always = "always",
        /// Each rank places itself.
        Never = "never",
    }
}

/// The values of `--meet` and `--meet-timeout`.
#[derive(Clone, Copy)]
pub struct MeetingOptions {
    pub mode: MeetMode,
    /// How long after the last arrival the first rank waits for more ranks.
    pub timeout: Duration,
}

/// A meeting that this rank is going to attend.
pub struct Meeting {
    /// The step's id. An error says why the meeting that `--meet always` asks for cannot be held.
    step_id: Result<u64, &'static str>,
    timeout: Duration,
}

impl Meeting {
    /// Returns the meeting for `rank`, or `None` if the rank should place itself without a warning.
    pub fn for_rank(options: MeetingOptions, rank: Rank, step_id: Option<u64>) -> Option<Self> {
        let step_id = step_id?;
        let step_id = match (options.mode, rank.local_size) {
            (MeetMode::Never, _) | (MeetMode::Auto, None) => return None,
            (_, Some(size)) if size as usize > limits::RANKS_PER_NODE => return None,
            (MeetMode::Always, None) => Err("the number of ranks on this node is not known; pass --local-size"),
            (_, Some(_)) => Ok(step_id),
        };
        Some(Self { step_id, timeout: options.timeout })
    }

    /// Checks in, and waits for the reply. Only the first rank calls `decide`, with the check-ins of all the ranks that
    /// have come. The first rank's own check-in is at index 0.
    pub fn attend(self, own: CheckIn, decide: impl FnOnce(&[CheckIn]) -> Decision) -> MeetingResult {
        let socket_name = format!("visdev-{}-{:016x}", crate::sys::user(), self.step_id?);
        exchange(&socket_name, own, self.timeout, decide)
    }
}

#[cfg(target_os = "linux")]
fn exchange(name: &str, own: CheckIn, timeout: Duration, decide: impl FnOnce(&[CheckIn]) -> Decision) -> MeetingResult {
    super::sys::process::with_sigpipe_ignored(|| protocol::attend(name, own, timeout, decide))
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &str, _: CheckIn, _: Duration, _: impl FnOnce(&[CheckIn]) -> Decision) -> MeetingResult {
    Err("ranks can meet only on Linux".into())
}

/// Returns a hash that is the same for all the local ranks of this job step, and different for every other step. The
/// hash names the meeting's socket, and marks the step's claims in the ledger.
///
/// Returns `None` if the rank is alone on its node, or if the step cannot be identified for certain. Under
/// `--meet always`, ranks whose step cannot be identified still get a hash, and meet any others of the same local size.
pub fn step_id(mode: MeetMode, list: &List, rank: Rank) -> Option<u64> {
    let is_forced = mode == MeetMode::Always;
    // Under `--node`, the launcher's variables may be recorded ones, whose ranks are not running on this machine.
    let root_hash = ledger::root_hash(list);
    let is_launched = rank.launcher.is_some() && root_hash.is_some();
    if rank.ranks_on_node() == Some(1) || !(is_forced || is_launched) {
        return None;
    }
    let identifiers = match env::var_os("VISDEV_MEETING") {
        Some(name) if !name.is_empty() => vec![name],
        _ => match step_identifiers(list, rank) {
            Some(identifiers) => identifiers,
            None if is_forced => Vec::new(),
            None => return None,
        },
    };
    let numbers =
        [rank.local_size.map(u64::from), root_hash].map(|number| number.map(|number| number.to_string().into()));
    // The enclosing claim is included because two launchers inside different claims may give their steps the same name.
    Some(ledger::stable_hash(identifiers.into_iter().map(Some).chain(numbers).chain([env::var_os(CLAIM_VARIABLE)])))
}

/// Returns strings that identify the job step: the innermost launcher's own name for the step, such as Slurm's job and
/// step numbers, or else the launcher's process. Returns `None` if neither can be found.
fn step_identifiers(list: &List, rank: Rank) -> Option<Vec<OsString>> {
    let Some(launcher) = real_launcher(list, rank) else {
        // Only flags number the ranks, as in a shell loop. The command line of a wrapper, such as `timeout 9 visdev run
        // ...`, ends with visdev's own arguments. The nearest ancestor that is no wrapper has started all the ranks.
        let own_arguments: Vec<Vec<u8>> = read_strings("/proc/self/cmdline")?.into_iter().skip(1).collect();
        return identify_ancestor("cmdline", |command_line| !command_line.ends_with(&own_arguments));
    };
    let step_variables: &[&str] = match launcher {
        Launcher::Slurm => &[slurm::JOB, slurm::STEP],
        Launcher::OpenMpi | Launcher::Jsrun => &["PMIX_NAMESPACE"],
        Launcher::Pals | Launcher::CrayPmi => &["PALS_APID"],
        Launcher::Flux => &["FLUX_JOB_ID", "FLUX_URI"],
        Launcher::Torchrun | Launcher::DeepSpeed | Launcher::Mvapich | Launcher::Mvapich2 | Launcher::Hydra => &[],
    };
    let values: Option<Vec<OsString>> = step_variables.iter().map(env::var_os).collect();
    if !step_variables.is_empty() && values.is_some() {
        return values;
    }
    // A wrapper of this rank has the rank's variables too. The nearest ancestor that lacks them is the launcher.
    let assignment = |name: &&str| Some([name.as_bytes(), b"=", list.env.get(name)?].concat());
    let rank_variables: Vec<Vec<u8>> = launcher::variables(launcher).iter().filter_map(assignment).collect();
    identify_ancestor("environ", |environment| !rank_variables.iter().all(|variable| environment.contains(variable)))
}

/// Returns the launcher that really started this rank.
///
/// Job scripts often copy their launcher's numbers into flags, into PyTorch's variables, or into Hydra's variables for
/// oneCCL. `rank.launcher` then describes the copy, and the real launcher is the one that gives the same numbers.
fn real_launcher(list: &List, rank: Rank) -> Option<Launcher> {
    let is_unset = |name: &str| env::var_os(name).is_none();
    let may_be_copied = match rank.launcher {
        None | Some(Launcher::Torchrun | Launcher::DeepSpeed) => is_unset(launcher::TORCHRUN_ID),
        // The real Hydra tells each rank how to reach it.
        Some(Launcher::Hydra) => is_unset("PMI_FD") && is_unset("PMI_PORT"),
        Some(_) => false,
    };
    if may_be_copied { launcher::original_launcher(rank, &list.env).or(rank.launcher) } else { rank.launcher }
}

/// Finds the nearest ancestor for which `is_launcher` accepts the strings in `/proc/PID/{file}`, and returns its PID
/// and start time as one string. Returns `None` if an ancestor cannot be read first, as from inside a container.
fn identify_ancestor(file: &str, is_launcher: impl Fn(&[Vec<u8>]) -> bool) -> Option<Vec<OsString>> {
    for ancestor in ancestors_of("self") {
        if is_launcher(&read_strings(&format!("/proc/{}/{file}", ancestor.pid))?) {
            return Some(vec![format!("{} {}", ancestor.pid, ancestor.start_time).into()]);
        }
    }
    None
}

/// Reads a file of strings that are separated by NUL bytes.
fn read_strings(path: &str) -> Option<Vec<Vec<u8>>> {
    // Files in `/proc` report a size of 0, so `fs::read` would start with a tiny buffer and need many system calls.
    let mut bytes = Vec::with_capacity(16 << 10);
    File::open(path).ok()?.read_to_end(&mut bytes).ok()?;
    Some(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect())
}
