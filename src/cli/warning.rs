//! Warnings about meetings, claims and the state of the GPUs, which only the command-line tool can give.
//!
//! A [`Warning`] becomes a [`Note`] before it is printed. It is a separate type because the first rank of a meeting
//! sends warnings to the other ranks as JSON, and a `Note` cannot be deserialized.

use crate::model::{Code, Note};
use crate::text::escaped;

/// A warning with its complete message. The variants' names are part of the meeting's protocol.
#[derive(Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Warning {
    /// The meeting failed, or some ranks did not come.
    NoMeeting(String),
    /// The ledger could not be read, locked or written.
    NoClaims(String),
    /// NVML did not answer.
    ProbeFailed(String),
    /// The rank got a GPU that somebody else is using.
    Busy(String),
    /// A GPU does not work, and was skipped.
    Unusable(String),
}

impl Warning {
    pub fn no_meeting(reason: &str) -> Self {
        Self::NoMeeting(format!("the ranks could not meet, so this one decides alone: {}", escaped(reason)))
    }

    pub fn no_ledger(reason: &str) -> Self {
        Self::NoClaims(format!("devices cannot be claimed here, so another program may be on the same one: {reason}"))
    }

    pub fn claims_unreadable(reason: impl std::fmt::Display) -> Self {
        Self::NoClaims(format!("your claims cannot be read: {reason}"))
    }

    pub fn usage_unknown(reason: &str) -> Self {
        Self::ProbeFailed(format!("it is not known which GPUs are in use; {reason}"))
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
            Self::NoClaims(message) => (Code::NO_CLAIMS, message),
            Self::ProbeFailed(message) => (Code::PROBE_FAILED, message),
            Self::Busy(message) => (Code::GPU_BUSY, message),
            Self::Unusable(message) => (Code::GPU_UNUSABLE, message),
        };
        Note::warning(code, message.as_str())
    }
}
