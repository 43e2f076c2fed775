//! Strings that C can borrow.

use std::fmt::{self, Display, Write};

/// A string stored with a final NUL, so that a C getter needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new(text: impl Display) -> Self {
        // `format!` would start with no room, and grow the string several times for each fact of each device.
        let mut stored = String::with_capacity(48);
        let _ = write!(stored, "{text}\0");
        Self(stored)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0[..self.0.len() - 1]
    }

    #[cfg(feature = "capi")]
    pub(crate) fn with_nul(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}
