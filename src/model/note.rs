//! Notes on a result, and changes to the environment. Each can hold the other: a note its fix, a change its notes.

use std::fmt;
use std::ops::Range;
use std::process::Command;

use super::certainty::Certainty;
use super::code::Code;
use super::word::named_enum;
use crate::text::{NulString, escaped, join};

named_enum! {
    /// How much a note matters.
    #[derive(PartialOrd, Ord)]
    Severity, "severity" {
        /// Nothing is wrong.
        Info = "info",
        /// The result is probably not what was meant.
        Warning = "warning",
        /// The process gets no GPU, or crashes.
        Error = "error",
    }
}

/// A remark about a list or a pick: a mistake in a mask, an assumption, or a fact worth knowing.
///
/// Its `Display` is one line, as in `warning[mask-range]: ...`.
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
        self.code.as_str()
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
        self.variable.as_ref().map(NulString::as_str)
    }

    /// A change that, applied alone, gives what the user most plainly meant.
    pub fn fix(&self) -> Option<&Change> {
        self.fix.as_deref()
    }

    pub(crate) fn new(severity: Severity, code: Code, message: impl fmt::Display) -> Self {
        Self { code, severity, message: NulString::new(message), variable: None, fix: None, mark: None }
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

    pub(crate) fn with_variable(mut self, variable: &str) -> Self {
        self.variable = Some(NulString::new(escaped(variable)));
        self
    }

    pub(crate) fn with_span(mut self, span: Range<usize>, label: impl Into<String>) -> Self {
        self.mark = Some(Box::new(Mark { span, label: label.into() }));
        self
    }

    pub(crate) fn with_fix(mut self, fix: impl Into<Option<Change>>) -> Self {
        self.fix = fix.into().map(Box::new);
        self
    }

    pub(crate) fn is_problem(&self) -> bool {
        self.severity != Severity::Info
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code(), self.message())
    }
}

/// Variables to set and to unset. visdev never applies one to the calling process.
///
/// Its `Display` is one line for a POSIX shell.
///
/// ```
/// for fix in visdev::visible()?.notes().iter().filter_map(|note| note.fix()) {
///     println!("try: {fix}");
/// }
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// Each name once, with `None` to unset it.
    pub(crate) entries: Vec<(NulString, Option<NulString>)>,
    pub(crate) notes: Vec<Note>,
}

impl Change {
    /// The variables to set, with their values. No value is empty.
    pub fn set(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_ref()?.as_str())))
    }

    /// The variables to unset.
    pub fn unset(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, value)| value.is_none()).map(|(name, _)| name.as_str())
    }

    /// What the change cannot do as asked, such as set an order where the runtime keeps none.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Makes the change in the environment that `command` will start with.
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

    pub(crate) fn with(mut self, name: &str, value: impl fmt::Display) -> Self {
        self.put(name, Some(NulString::new(value)));
        self
    }

    pub(crate) fn without<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        for name in names {
            self.put(name, None);
        }
        self
    }

    pub(crate) fn with_or_without(mut self, name: &str, value: Option<impl fmt::Display>) -> Self {
        self.put(name, value.map(NulString::new));
        self
    }

    /// This change, but for what it does to one variable.
    pub(crate) fn leaving(mut self, name: &str) -> Self {
        self.entries.retain(|(known, _)| known.as_str() != name);
        self
    }

    /// Sets the variable to the values separated by commas, or unsets it if there are none.
    pub(crate) fn with_list<T: fmt::Display>(self, name: &str, values: impl IntoIterator<Item = T>) -> Self {
        let list = join(values, ",");
        self.with_or_without(name, Some(list).filter(|list| !list.is_empty()))
    }

    /// This change, and then `next`.
    #[must_use]
    pub fn then(mut self, next: Self) -> Self {
        for (name, value) in next.entries {
            self.put(name.as_str(), value);
        }
        self.notes.extend(next.notes);
        self
    }

    fn put(&mut self, name: &str, value: Option<NulString>) {
        self.entries.retain(|(known, _)| known.as_str() != name);
        self.entries.push((NulString::new(name), value));
    }
}

/// A reason why a prediction is not exact.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    pub certainty: Certainty,
    pub note: Note,
    /// The file that it tells of, if an I/O error hid that.
    pub path: Option<String>,
    /// No probe settles it, as with SYCL, which cannot be asked.
    pub survives_probe: bool,
}

impl Doubt {
    pub(crate) fn new(certainty: Certainty, note: Note) -> Self {
        Self { certainty, note, path: None, survives_probe: false }
    }

    pub(crate) fn assumed(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Certainty::Assumed, Note::info(code, message))
    }

    pub(crate) fn unknown(code: Code, message: impl fmt::Display) -> Self {
        Self::new(Certainty::Unknown, Note::warning(code, message))
    }

    pub(crate) fn with_variable(self, variable: &str) -> Self {
        Self { note: self.note.with_variable(variable), ..self }
    }

    /// The certainty that `doubts` leave.
    pub(crate) fn certainty<'a>(doubts: impl IntoIterator<Item = &'a Self>) -> Certainty {
        doubts.into_iter().map(|doubt| doubt.certainty).fold(Certainty::Exact, Certainty::weakest)
    }
}
