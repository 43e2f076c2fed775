//! Writes to standard output and standard error, and defines the tool's exit statuses and its error type.
//!
//! The tool never uses `println!`, which panics on a closed pipe and may split a text into several writes.

use std::fmt::Display;
use std::io::{self, Write};

use super::sys::process::with_sigpipe_ignored;
use crate::files::NODE_VARIABLE;
use crate::list::List;
use crate::model::{Code, ErrorKind, Note};
use crate::text::escaped_keeping_letters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExitStatus {
    Success = 0,
    /// The command worked, but found a problem or refused a request. For example, two ranks would share a GPU.
    Finding = 1,
    /// The command line or an input file is wrong, or the command could not do its work.
    BadInput = 2,
    /// `visdev run` found the program, but could not execute it. Shells use the same number.
    CannotRun = 126,
    /// `visdev run` did not find the program. Shells use the same number.
    NotFound = 127,
}

impl ExitStatus {
    pub fn finding_if(has_problem: bool) -> Self {
        if has_problem { Self::Finding } else { Self::Success }
    }
}

/// An error that ends the tool: a message for standard error, and an exit status.
pub struct Failure {
    pub status: ExitStatus,
    pub message: String,
}

impl Failure {
    pub fn bad_input(message: impl Display) -> Self {
        Self { status: ExitStatus::BadInput, message: message.to_string() }
    }

    /// Prints the message, and returns the exit status.
    pub fn report(self) -> ExitStatus {
        to_stderr(&format!("visdev: {}\n", self.message));
        self.status
    }
}

impl From<crate::model::Error> for Failure {
    fn from(error: crate::model::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::UnknownList | ErrorKind::Refused => ExitStatus::Finding,
            _ => ExitStatus::BadInput,
        };
        Self { status, message: error.to_string() }
    }
}

/// Prints `text` to standard output in one write, so that the lines of different ranks do not mix. A closed pipe, as
/// under `| head`, is not an error.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let text = text.to_string();
    match with_sigpipe_ignored(|| io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::bad_input(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints `value` as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(serde_json::to_string(value).map_err(Failure::bad_input)? + "\n")
}

/// Prints `text` to standard error, and ignores any failure. A message can quote the user's arguments, so all control
/// characters except newlines are escaped.
pub fn to_stderr(text: &str) {
    let lines: Vec<String> = text.split('\n').map(escaped_keeping_letters).collect();
    let _ = with_sigpipe_ignored(|| io::stderr().write_all(lines.join("\n").as_bytes()));
}

/// Returns the list's notes that have a fix. They are printed before a refusal, because a wrong mask is a common reason
/// for having too few GPUs.
pub fn notes_with_fixes(list: &List) -> impl Iterator<Item = &Note> {
    list.notes().iter().filter(|note| note.fix().is_some())
}

/// Prints the warnings and errors among `notes` to standard error, each with its fix. A note that is only informational
/// is printed if its code is one of `info_codes`. The note that `VISDEV_NODE` is set is always printed, so that nobody
/// mistakes that node for the real machine.
pub fn warn<'a>(notes: impl IntoIterator<Item = &'a Note>, info_codes: &[Code]) {
    let mut text = String::new();
    let is_shown =
        |note: &&Note| note.is_problem() || info_codes.contains(&note.code) || note.variable() == Some(NODE_VARIABLE);
    for note in notes.into_iter().filter(is_shown) {
        text += &format!("{note}\n");
        if let Some(fix) = note.fix() {
            text += &format!("  fix: {fix}\n");
        }
    }
    if !text.is_empty() {
        to_stderr(&text);
    }
}
