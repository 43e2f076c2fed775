//! The picks of a whole job, as a launcher gathered them.

mod input;
mod judge;
mod text;

use crate::model::{Error, Result};

pub use judge::Verdict;

/// Finds the picks in a job's output, and judges them.
///
/// # Errors
/// [`Input`](crate::ErrorKind::Input) if the output cannot be read, or has a line that is too long or too new.
pub fn check(output: impl std::io::BufRead) -> Result<Verdict> {
    input::read(output).map(judge::judge).map_err(Error::input)
}
