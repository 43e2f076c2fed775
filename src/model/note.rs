//! Notes: what a user should know about a result.

use std::{fmt, ops::Range};

use super::change::Change;
use super::code::Code;
use super::text::{Text, visible};
use super::words::{Certainty, Severity};

/// A remark about a list or a pick: a mistake in a mask, an assumption, or a fact worth knowing.
///
/// Its `Display` is one line, as in `warning[mask-range]: ...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub(crate) code: Code,
    pub(crate) severity: Severity,
    pub(crate) message: Text,
    pub(crate) variable: Option<Text>,
    pub(crate) fix: Option<Change>,
    pub(crate) mark: Option<Box<Mark>>,
}

/// The bytes at fault in the note's variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub span: Range<usize>,
    pub label: String,
}

impl Note {
    /// The kind of note, such as `double-filter`. Codes are stable; `docs/notes.md` lists them.
    pub fn code(&self) -> &'static str {
        self.code.with_nul().trim_end_matches('\0')
    }

    /// How much it matters.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// A sentence for people, safe to print. Its wording may change.
    pub fn message(&self) -> &str {
        self.message.as_str()
    }

    /// The environment variable that it is about.
    pub fn variable(&self) -> Option<&str> {
        self.variable.as_ref().map(Text::as_str)
    }

    /// A change that, applied alone, gives what the user most plainly meant.
    pub fn fix(&self) -> Option<&Change> {
        self.fix.as_ref()
    }

    pub(crate) fn new(severity: Severity, code: Code, message: impl fmt::Display) -> Self {
        Self { code, severity, message: Text::new(message), variable: None, fix: None, mark: None }
    }

    pub(crate) fn info(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Severity::Info, code, message)
    }

    pub(crate) fn warning(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    pub(crate) fn error(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Severity::Error, code, message)
    }

    pub(crate) fn about(mut self, variable: &str) -> Self {
        self.variable = Some(Text::new(visible(variable)));
        self
    }

    pub(crate) fn marked(mut self, span: Range<usize>, label: impl Into<String>) -> Self {
        self.mark = Some(Box::new(Mark { span, label: label.into() }));
        self
    }

    pub(crate) fn fixed_by(mut self, fix: impl Into<Option<Change>>) -> Self {
        self.fix = fix.into();
        self
    }

    pub(crate) fn is_complaint(&self) -> bool {
        self.severity != Severity::Info
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code(), self.message())
    }
}

/// A reason why a prediction is not exact.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    pub certainty: Certainty,
    pub note: Note,
}

impl Doubt {
    pub(crate) fn assumed(code: Code, message: impl fmt::Display) -> Self {
        Self { certainty: Certainty::Assumed, note: Note::info(code, message) }
    }

    pub(crate) fn unknown(code: Code, message: impl fmt::Display) -> Self {
        Self { certainty: Certainty::Unknown, note: Note::warning(code, message) }
    }

    pub(crate) fn about(self, variable: &str) -> Self {
        Self { note: self.note.about(variable), ..self }
    }
}
