//! The meeting, in which the ranks of one job step on one node send their offers to the first of them, and get their
//! places back.

mod name;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod socket;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::{Entry, StepRank};
use super::options::RankArgs;
use super::placement::Warning;
use crate::list::List;
use crate::model::{limits, named_enum};
use crate::place::{Assignment, JobDevices, Rank};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

named_enum! {
    /// When ranks meet.
    Meet, "meeting mode" {
        /// If a launcher has started several, and their step can be told for sure.
        Auto = "auto",
        /// Also if they are numbered by flags alone.
        Always = "always",
        /// Each decides alone.
        Never = "never",
    }
}

/// What a rank tells the first rank.
#[derive(Serialize, Deserialize)]
pub struct Guest {
    pub rank: usize,
    pub size: usize,
    pub offer: String,
    /// The rank is going to exit with an error of its own, and offers to take no device.
    pub has_failed: bool,
    /// The first rank is to record the rank's `entry` as a claim.
    pub will_claim: bool,
    pub entry: Entry,
}

/// What the first rank tells one rank.
#[derive(Clone, Serialize, Deserialize)]
pub enum Verdict {
    /// `ledger` is the identity of the ledger in which the rank's claim has been recorded.
    Placed {
        assignment: Assignment,
        ledger: Option<(u64, u64)>,
        warnings: Vec<Warning>,
    },
    Refused {
        message: String,
        is_bad_input: bool,
    },
    /// The step has been planned already, so the rank takes the place that was kept for it.
    Late,
}

/// What the first rank tells them all.
pub struct Decision {
    /// By local rank.
    pub verdicts: BTreeMap<usize, Verdict>,
    pub job: Option<JobDevices>,
}

/// One rank's share of the [`Decision`], or why the meeting has failed.
pub type Answer = Result<(Verdict, Option<JobDevices>), String>;

/// The name of this rank's step, if it has peers and the step can be told.
pub fn step_name(args: &RankArgs, list: &List, rank: Rank) -> Option<u64> {
    let insists = args.meet == Some(Meet::Always);
    // A node file's ranks are not running here.
    let is_launched = rank.launcher.is_some() && !list.files.is_recorded();
    if rank.ranks_on_node() == Some(1) || !(insists || is_launched) {
        return None;
    }
    name::of(list, rank, insists)
}

/// A meeting that a rank is to attend.
pub struct Invitation {
    /// The meeting's name, or why the meeting that the user has asked for cannot be held.
    name: Result<u64, &'static str>,
    timeout: Duration,
}

/// `None` if the rank is to decide alone.
pub fn invitation(args: &RankArgs, rank: Rank, step: Option<StepRank>) -> Option<Invitation> {
    let name = match (args.meet.unwrap_or(Meet::Auto), rank.local_size) {
        (Meet::Never, _) | (Meet::Auto, None) => return None,
        (_, Some(size)) if size as usize > limits::RANKS => return None,
        (Meet::Always, None) => step.map(|_| Err("no launcher gives the local size; pass --local-size"))?,
        (_, Some(_)) => Ok(step?.step),
    };
    Some(Invitation { name, timeout: args.meet_timeout.unwrap_or(DEFAULT_TIMEOUT) })
}

impl Invitation {
    /// The first rank to arrive calls `decide` with all the ranks that have come, itself first, and with the timeout.
    pub fn attend(self, own: Guest, decide: impl FnOnce(&[Guest], Duration) -> Decision) -> Answer {
        let name = format!("visdev-{}-{:016x}", crate::sys::user(), self.name?);
        exchange(&name, own, self.timeout, |guests| decide(guests, self.timeout))
    }
}

#[cfg(target_os = "linux")]
fn exchange(name: &str, own: Guest, timeout: Duration, decide: impl FnOnce(&[Guest]) -> Decision) -> Answer {
    super::sys::process::surviving_closed_pipes(|| protocol::attend(name, own, timeout, decide))
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &str, _: Guest, _: Duration, _: impl FnOnce(&[Guest]) -> Decision) -> Answer {
    Err("ranks meet on Linux only".into())
}
