//! What visdev tells the user about a result: notes, their fixes, and how certain the result is.
//!
//! A [`Note`] is one message with a stable code. A [`Change`] is a set of edits to the environment. The two types are
//! in one file because each can contain the other: a note has a change as its fix, and a change can have notes. A
//! [`Doubt`] is a note that also lowers the [`Certainty`] of a list.

use std::fmt;
use std::ops::Range;
use std::process::Command;

use super::code::Code;
use super::macros::named_enum;
use crate::text::{NulString, escaped, join};

named_enum! {
    /// How serious a [`Note`] is. A more serious level compares as greater.
    #[derive(PartialOrd, Ord)]
    Severity, "severity" {
        /// Nothing is wrong.
        Info = "info",
        /// The result is probably not what the user intended.
        Warning = "warning",
        /// The process gets no GPU, or crashes.
        Error = "error",
    }
}

/// A message about a list or a pick, such as a mistake in a mask, an assumption, or a useful fact.
///
/// `Display` writes one line, such as `warning[mask-range]: ...`.
///
/// ```rust
/// use visdev::{NodeFile, Query, Severity};
///
/// let masks = [("ROCR_VISIBLE_DEVICES", "2,3"), ("HIP_VISIBLE_DEVICES", "2,3")];
/// let gpus = Query::new().node(NodeFile::open("example:amd")?).env(masks).run()?;
/// let note = &gpus.notes()[0];
/// assert_eq!((gpus.len(), note.code(), note.severity()), (0, "double-filter", Severity::Error));
/// assert_eq!(note.fix().map(|fix| fix.to_string()), Some("unset HIP_VISIBLE_DEVICES".into()));
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub(crate) code: Code,
    pub(crate) severity: Severity,
    pub(crate) message: NulString,
    pub(crate) variable: Option<NulString>,
    pub(crate) fix: Option<Box<Change>>,
    /// The part of the variable's value that `explain` underlines.
    pub(crate) highlight: Option<Box<Highlight>>,
}

/// The faulty part of a variable's value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Highlight {
    /// The byte offsets in the value.
    pub span: Range<usize>,
    /// The text that `explain` prints beside the underline.
    pub label: String,
}

impl Note {
    /// Returns the note's code, such as `double-filter`. Codes are stable, and `docs/notes.md` lists them.
    pub fn code(&self) -> &'static str {
        self.code.as_str()
    }

    /// Returns how serious the note is.
    pub fn severity(&self) -> Severity {
        self.severity
    }

    /// Returns the message for people, which is safe to print on a terminal. The wording may change between releases.
    pub fn message(&self) -> &str {
        self.message.as_str()
    }

    /// Returns the name of the environment variable that the note is about, if there is one.
    pub fn variable(&self) -> Option<&str> {
        self.variable.as_ref().map(NulString::as_str)
    }

    /// Returns a change that gives what the user most likely intended, or `None` if visdev has no fix to suggest. The
    /// change is complete, and needs no other note's fix.
    pub fn fix(&self) -> Option<&Change> {
        self.fix.as_deref()
    }

    pub(crate) fn new(severity: Severity, code: Code, message: impl fmt::Display) -> Self {
        Self { code, severity, message: NulString::new(message), variable: None, fix: None, highlight: None }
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

    /// Names the environment variable that the note is about.
    pub(crate) fn with_variable(mut self, variable: &str) -> Self {
        self.variable = Some(NulString::new(escaped(variable)));
        self
    }

    /// Points at the faulty bytes in the variable's value. `explain` underlines them, and prints `label` beside them.
    pub(crate) fn with_span(mut self, span: Range<usize>, label: impl Into<String>) -> Self {
        self.highlight = Some(Box::new(Highlight { span, label: label.into() }));
        self
    }

    pub(crate) fn with_fix(mut self, fix: impl Into<Option<Change>>) -> Self {
        self.fix = fix.into().map(Box::new);
        self
    }

    /// Returns whether the note is a warning or an error.
    pub(crate) fn is_problem(&self) -> bool {
        self.severity != Severity::Info
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code(), self.message())
    }
}

/// A list of environment variables to set and to unset. visdev never applies a change to the calling process.
///
/// `Display` writes the change as one line of commands for a POSIX shell.
///
/// ```
/// for fix in visdev::visible()?.notes().iter().filter_map(|note| note.fix()) {
///     println!("try: {fix}");
/// }
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Each variable's name and its new value, or `None` to unset the variable. Each name occurs once.
    pub(crate) entries: Vec<(NulString, Option<NulString>)>,
    pub(crate) notes: Vec<Note>,
}

impl Change {
    /// Returns the names and values of the variables to set. No value is empty.
    pub fn set(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?.as_str())))
    }

    /// Returns the names of the variables to unset.
    pub fn unset(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.as_str())
    }

    /// Returns notes on what the change cannot achieve, such as ordering the devices of a runtime that ignores the
    /// order of its mask.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Applies the change to the environment that `command` will start with, and returns `command`.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// # let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "0")]).run()?;
    /// let mut worker = std::process::Command::new("./app");
    /// gpus.narrow(&[0])?.apply(&mut worker);
    /// # assert!(worker.get_envs().any(|(name, _)| name == "CUDA_VISIBLE_DEVICES"));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    pub fn apply<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.unset().fold(command.envs(self.set()), Command::env_remove)
    }

    /// Returns the change, extended to set the variable `name` to `value`.
    pub(crate) fn with_set(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.insert(name, Some(NulString::new(value)));
        self
    }

    /// Returns the change, extended to unset the variables in `names`.
    pub(crate) fn with_unset<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        for name in names {
            self.insert(name, None);
        }
        self
    }

    /// Returns the change, extended to set the variable `name`, or to unset the variable if `value` is `None`.
    pub(crate) fn with_set_or_unset(mut self, name: &str, value: Option<impl fmt::Display>) -> Self {
        self.insert(name, value.map(NulString::new));
        self
    }

    /// Returns the change without its entry for `name`, so that the variable keeps its current value.
    pub(crate) fn without_entry(mut self, name: &str) -> Self {
        self.entries.retain(|(other, _)| other.as_str() != name);
        self
    }

    /// Returns the change, extended to set the variable `name` to a comma-separated list, or to unset the variable if
    /// the list is empty.
    pub(crate) fn with_list<T: fmt::Display>(self, name: &str, values: impl IntoIterator<Item = T>) -> Self {
        let list = join(values, ",");
        self.with_set_or_unset(name, if list.is_empty() { None } else { Some(list) })
    }

    /// Returns a change that has the effect of applying this change and then `next`. The result has the notes of both.
    #[must_use]
    pub fn then(mut self, next: Self) -> Self {
        for (name, value) in next.entries {
            self.insert(name.as_str(), value);
        }
        self.notes.extend(next.notes);
        self
    }

    /// Adds an entry at the end, and removes any earlier entry for the same variable.
    fn insert(&mut self, name: &str, value: Option<NulString>) {
        self.entries.retain(|(other, _)| other.as_str() != name);
        self.entries.push((NulString::new(name), value));
    }
}

/// A reason why a prediction is not exact. Each doubt becomes a note on the list. A probe resolves most doubts.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    /// The highest certainty that a list with this doubt can have.
    pub certainty: Certainty,
    pub note: Note,
    /// The file that could not be read, if the doubt is caused by an I/O error. The `Reader` checks this field so that
    /// it does not report the same error again.
    pub unreadable_path: Option<String>,
    /// Whether the doubt remains after a successful probe. Doubts about SYCL do, because only Level Zero is probed.
    pub survives_probe: bool,
}

impl Doubt {
    pub(crate) fn new(certainty: Certainty, note: Note) -> Self {
        Self { certainty, note, unreadable_path: None, survives_probe: false }
    }

    /// Returns a doubt that lowers the certainty to `Assumed`, with an informational note.
    pub(crate) fn assumed(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Certainty::Assumed, Note::info(code, message))
    }

    /// Returns a doubt that lowers the certainty to `Unknown`, with a warning.
    pub(crate) fn unknown(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Certainty::Unknown, Note::warning(code, message))
    }

    pub(crate) fn with_variable(self, variable: &str) -> Self {
        Self { note: self.note.with_variable(variable), ..self }
    }

    /// Returns the lowest certainty among `doubts`, or `Exact` if there are none.
    pub(crate) fn lowest_certainty<'a>(doubts: impl IntoIterator<Item = &'a Self>) -> Certainty {
        doubts.into_iter().map(|doubt| doubt.certainty).fold(Certainty::Exact, Certainty::weakest)
    }
}

named_enum! {
    /// Where the information in a list came from.
    Source, "source" {
        /// Predicted from the kernel's files.
        Kernel = "kernel",
        /// Reported by the real runtime.
        Runtime = "runtime",
        /// Replayed from a node file or an example.
        File = "file",
    }
}

named_enum! {
    /// How far a list can be trusted.
    Certainty, "certainty" {
        /// The list follows from the runtime's documented or recorded behaviour, or the runtime itself reported it.
        Exact = "exact",
        /// The list depends on an assumption that the vendor does not guarantee. A note states the assumption.
        Assumed = "assumed",
        /// The list could not be determined. The devices are a best guess, and look-ups and picks return an error.
        Unknown = "unknown",
    }
}

named_enum! {
    /// Whether the runtime will start.
    Startup, "start-up" {
        /// The runtime starts, although it may find no device.
        Ok = "ok",
        /// The runtime crashes or fails at start-up. The list is empty, and an error note gives the reason.
        Fails = "fails",
    }
}

impl Certainty {
    /// Returns the lower of two certainties.
    pub(crate) fn weakest(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Assumed, _) | (_, Self::Assumed) => Self::Assumed,
            (Self::Exact, Self::Exact) => Self::Exact,
        }
    }
}
