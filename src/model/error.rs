//! The error type of the whole library: a kind for programs to test, and a message for people to read.

use std::fmt;

use crate::text::quoted;

/// The reason why a call failed. `Display` gives a sentence that names the cause.
///
/// A malformed mask is not an error. The query succeeds, and the list has a [`Note`](crate::Note) about the mask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The category of an [`Error`]. Each category has a matching `VISDEV_ERROR_` status in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, or the value of an option, is invalid.
    Argument,
    /// A directory, a file or an environment variable is missing, malformed or over a size limit.
    Input,
    /// The list's certainty is [`Unknown`](crate::Certainty::Unknown), so look-ups and picks are refused.
    UnknownList,
    /// No visible device matches.
    NotFound,
    /// Several visible devices match.
    Ambiguous,
    /// This rank gets no device, either because there is none or because ranks would have to share one.
    Refused,
    /// The runtime, or this build of visdev, does not support the request.
    Unsupported,
}

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Argument, message)
    }

    pub(crate) fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Returns the error for a `word` that is not among the `known` values of an option. `what` names the option, as in
    /// "unknown runtime".
    pub(crate) fn unknown_word(what: &str, word: &[u8], known: &[&str]) -> Self {
        Self::argument(format!("unknown {what} {}: use one of {}", quoted(word), known.join(", ")))
    }

    /// Returns the category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
