//! The messages of a meeting. `protocol.rs` sends them, and `placement/step.rs` fills them in.
//!
//! The JSON forms of [`CheckIn`] and [`Reply`] are the wire format. A change to either needs a new version number in
//! the protocol's greeting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cli::ledger::Entry;
use crate::cli::sys::locks::FileId;
use crate::cli::warning::Warning;
use crate::place::{Assignment, JobDevices};

/// What each rank tells the first rank when it arrives.
#[derive(Serialize, Deserialize)]
pub struct CheckIn {
    #[serde(rename = "rank")]
    pub local_rank: usize,
    /// The number of the step's ranks on this node.
    #[serde(rename = "size")]
    pub local_size: usize,
    /// The rank's offer, as a line of text: the devices and CPUs that the rank can take, and its options.
    pub offer: String,
    /// Whether the rank is about to exit with an error of its own. Such a rank asks for no device.
    pub has_failed: bool,
    /// Whether the first rank should record `entry` as a claim. False for `visdev pick` and `--dry-run`.
    pub will_claim: bool,
    /// The rank's ledger entry, with no devices yet.
    pub entry: Entry,
}

/// What the first rank tells one rank when the meeting has ended.
#[derive(Clone, Serialize, Deserialize)]
pub enum Reply {
    /// The rank has a place.
    Placed {
        assignment: Assignment,
        /// The identity of the ledger in which the first rank has recorded the claims. `None` if it recorded nothing.
        ledger: Option<FileId>,
        /// The warnings that this rank should print.
        warnings: Vec<Warning>,
    },
    /// The step cannot be placed. Every rank gets the same error.
    Refused {
        message: String,
        /// True if the options were wrong (exit status 2), and false if the devices do not suffice (exit status 1).
        is_bad_input: bool,
    },
    /// The first rank has made no plan, because part of the step has been placed already. The rank places itself, in
    /// the place that was kept for it if there is one.
    #[serde(rename = "Late")]
    PlaceYourself,
}

/// The first rank's replies to all the ranks.
pub struct Decision {
    /// The replies, by local rank.
    pub replies: BTreeMap<usize, Reply>,
    /// The devices of all the ranks, if the replies are [`Reply::Placed`].
    pub job: Option<JobDevices>,
}

/// The part of a [`Decision`] that one rank receives.
pub struct Response {
    pub reply: Reply,
    pub job: Option<JobDevices>,
}

/// How a meeting ended for one rank. An error has the reason why the meeting failed, for a warning.
pub type MeetingResult = Result<Response, String>;
