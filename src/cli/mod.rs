//! The `visdev` program. It does what the library, as a guest, may not: it prints, meets other ranks, claims devices,
//! binds its process and runs a program.

mod arguments;
mod binding;
mod check;
mod claims;
mod commands;
mod definition;
#[cfg(test)]
mod definition_tests;
mod meeting;
mod output;
mod pick_line;
mod picture;
mod placement;
mod summary;
mod sys;
mod verification;

use std::ffi::OsString;

use crate::{probe, vendor};
use output::{Failure, Status};

/// Runs the program with these arguments, and returns its exit status. It is no part of the API.
pub fn main(words: Vec<OsString>) -> u8 {
    probe::serve(&words, vendor::probe);
    let outcome = match definition::command().try_get_matches_from(words) {
        Ok(matches) => commands::dispatch(&matches),
        Err(error) if error.use_stderr() => {
            output::to_stderr(&error.to_string());
            Ok(Status::BadInput)
        }
        Err(help) => output::print(help).map(|()| Status::Success),
    };
    outcome.unwrap_or_else(Failure::report) as u8
}
