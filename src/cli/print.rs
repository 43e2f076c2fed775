//! Printing, and the exit status.

use std::fmt::Display;
use std::io::{self, Write};

use crate::cli::sys::process::surviving_closed_pipes;
use crate::model::{Code, ErrorKind, Note};
use crate::text::escaped_keeping_letters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Finding = 1,
    BadInput = 2,
    CannotRun = 126,
    NotFound = 127,
}

impl Status {
    pub fn finding_if(is_found: bool) -> Self {
        if is_found { Self::Finding } else { Self::Success }
    }
}

pub struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn bad_input(message: impl Display) -> Self {
        Self { status: Status::BadInput, message: message.to_string() }
    }

    pub fn report(self) -> Status {
        to_stderr(&format!("visdev: {}\n", self.message));
        self.status
    }
}

impl From<crate::model::Error> for Failure {
    fn from(error: crate::model::Error) -> Self {
        let is_finding = matches!(error.kind(), ErrorKind::UnknownList | ErrorKind::Refused);
        Self { status: if is_finding { Status::Finding } else { Status::BadInput }, message: error.to_string() }
    }
}

/// One write for the whole text, so that the lines of different ranks do not mix. A closed pipe is no failure.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let text = text.to_string();
    match surviving_closed_pipes(|| io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::bad_input(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(serde_json::to_string(value).map_err(Failure::bad_input)? + "\n")
}

/// Messages can quote arguments, so only line ends are let through of the characters that steer a terminal.
pub fn to_stderr(text: &str) {
    let lines: Vec<String> = text.split('\n').map(escaped_keeping_letters).collect();
    let _ = surviving_closed_pipes(|| io::stderr().write_all(lines.join("\n").as_bytes()));
}

/// Warnings and errors in brief, on standard error. Of the remarks, only those with one of `codes`.
pub fn warn<'a>(notes: impl IntoIterator<Item = &'a Note>, codes: &[Code]) {
    let mut text = String::new();
    for note in notes.into_iter().filter(|note| note.is_problem() || codes.contains(&note.code)) {
        text += &format!("{note}\n");
        if let Some(fix) = note.fix() {
            text += &format!("  fix: {fix}\n");
        }
    }
    if !text.is_empty() {
        to_stderr(&text);
    }
}
