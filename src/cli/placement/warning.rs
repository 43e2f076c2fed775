//! The warnings of placement that only the tool can give. Unlike notes, they can be sent to another rank.

use crate::cli::gpu_use::Health;
use crate::model::{Code, Note};
use crate::place::offer::Offer;
use crate::text::{escaped, quoted};

#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Warning {
    NoMeeting(String),
    NoClaims(String),
    ProbeFailed(String),
    Busy(String),
    Unusable(String),
}

impl Warning {
    pub(super) fn no_meeting(why: &str) -> Self {
        Self::NoMeeting(format!("the ranks could not meet, so this one decides alone: {}", escaped(why)))
    }

    pub(super) fn no_ledger(why: &str) -> Self {
        Self::NoClaims(format!("devices cannot be claimed here, so another program may be on the same one: {why}"))
    }

    /// Adds the warning unless it has been given already.
    pub(super) fn add_to(self, warnings: &mut Vec<Self>) {
        if !warnings.contains(&self) {
            warnings.push(self);
        }
    }

    pub fn note(&self) -> Note {
        let (code, message) = match self {
            Self::NoMeeting(message) => (Code::NO_MEETING, message),
            Self::NoClaims(message) => (Code::NO_CLAIMS, message),
            Self::ProbeFailed(message) => (Code::PROBE_FAILED, message),
            Self::Busy(message) => (Code::GPU_BUSY, message),
            Self::Unusable(message) => (Code::GPU_UNUSABLE, message),
        };
        Note::warning(code, message.as_str())
    }
}

/// The warnings on the offered GPUs that do not work, and on a failure to find that out.
pub fn health_warnings(health: &Health, offers: &[Offer]) -> Vec<Warning> {
    let offered = health
        .unusable
        .iter()
        .filter(|(key, _)| offers.iter().flat_map(Offer::offered_keys).any(|its| its.collides(key)));
    let unusable = offered
        .map(|(key, cause)| Warning::Unusable(format!("{} is passed over, since {cause}", quoted(key.public()))));
    let failure = |why| Warning::ProbeFailed(format!("the GPUs' MIG modes and NVLinks are not known; {why}"));
    unusable.chain(health.nvml_failure.as_ref().map(failure)).collect()
}
