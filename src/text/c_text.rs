//! Strings that C can borrow.

use std::fmt::{self, Display};

/// A string stored with a final NUL, so that a C getter needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new(text: impl Display) -> Self {
        Self(format!("{text}\0"))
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
