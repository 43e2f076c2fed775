//! The one error type.

use std::fmt;

use crate::text::quoted;

/// Why a call failed. A malformed mask is no error: it gets a prediction and a [`Note`](crate::Note).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`]. Each has a `VISDEV_ERROR_` status in C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or an option's value makes no sense.
    Argument,
    /// A folder, a file or a variable is missing, broken or beyond a limit.
    Input,
    /// The list's certainty is unknown, so nothing may be built on it.
    UnknownList,
    /// No visible device matches.
    NotFound,
    /// Several visible devices match.
    Ambiguous,
    /// This rank gets no device: there is none, or ranks would share one.
    Refused,
    /// The runtime, or this build, has no way to do what was asked.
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

    pub(crate) fn unknown_word(what: &str, word: &[u8], known: &[&str]) -> Self {
        Self::argument(format!("unknown {what} {}: use one of {}", quoted(word), known.join(", ")))
    }

    /// The class of the error. Its `Display` is a sentence that names the cause.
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
