//! Warnings about meetings, claims and the state of the GPUs, which only the command-line tool can give.
//!
//! A [`Warning`] becomes a [`Note`] before it is printed. It is a separate type because the first rank of a meeting
//! sends warnings to the other ranks as JSON, and a `Note` cannot be deserialized.

use crate::model::{Code, Note};
use crate::text::escaped;

/// A warning with its complete message. The variants' JSON names are part of the meeting's protocol.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Warning {
    /// The meeting failed, or some ranks did not come or had an invalid request.
    NoMeeting(String),
    /// The ledger could not be read, locked or written.
    #[serde(rename = "NoClaims")]
    LedgerProblem(String),
    /// NVML did not answer.
    ProbeFailed(String),
    /// The rank got a GPU that somebody else is using.
    Busy(String),
    /// A GPU does not work, and was skipped.
    Unusable(String),
}

impl Warning {
    pub fn no_meeting(reason: &str) -> Self {
        Self::NoMeeting(format!(
            "this rank chooses its GPUs alone, because the node's ranks could not meet: {}",
            escaped(reason)
        ))
    }

    pub fn no_ledger(reason: &str) -> Self {
        Self::LedgerProblem(format!("cannot claim (reserve) GPUs, so another program may get the same GPU: {reason}"))
    }

    pub fn claims_unreadable(reason: impl std::fmt::Display) -> Self {
        Self::LedgerProblem(format!("cannot read which GPUs your programs have claimed: {reason}"))
    }

    pub fn usage_unknown(reason: &str) -> Self {
        Self::ProbeFailed(format!("cannot find out which GPUs are in use: {reason}"))
    }

    /// Adds this warning to `warnings`, unless an equal one is there already.
    pub fn add_to(self, warnings: &mut Vec<Self>) {
        if !warnings.contains(&self) {
            warnings.push(self);
        }
    }

    pub fn to_note(&self) -> Note {
        let (code, message) = match self {
            Self::NoMeeting(message) => (Code::NO_MEETING, message),
            Self::LedgerProblem(message) => (Code::NO_CLAIMS, message),
            Self::ProbeFailed(message) => (Code::PROBE_FAILED, message),
            Self::Busy(message) => (Code::GPU_BUSY, message),
            Self::Unusable(message) => (Code::GPU_UNUSABLE, message),
        };
        Note::warning(code, message.as_str())
    }
}
