//! The `visdev` program. Each command converts its arguments, calls the library and prints.
// Rust's own entry point ignores SIGPIPE and reopens closed descriptors, and `run` must pass both on untouched.
#![cfg_attr(all(unix, not(test)), no_main)]

mod arguments;
mod capture;
mod check;
mod cli;
mod env;
mod explain;
mod list;
mod output;
mod pick;
mod run;
mod string;
mod sys;
mod topo;
mod verify;
mod words;

use std::ffi::OsString;

use output::{Failure, Status};

#[cfg(not(all(unix, not(test))))]
fn main() -> std::process::ExitCode {
    start(std::env::args_os().collect()).into()
}

fn start(words: Vec<OsString>) -> u8 {
    visdev::__serve_probe(&words);
    let outcome = match cli::command().try_get_matches_from(words) {
        Ok(matches) => dispatch(&matches),
        Err(error) if error.use_stderr() => {
            output::to_stderr(&error.to_string());
            Ok(Status::BadInput)
        }
        Err(help) => output::print(help).map(|()| Status::Success),
    };
    outcome.unwrap_or_else(Failure::report) as u8
}

fn dispatch(matches: &clap::ArgMatches) -> Result<Status, Failure> {
    match matches.subcommand() {
        Some(("explain", matches)) => explain::main(matches),
        Some(("verify", matches)) => verify::main(matches),
        Some(("env", matches)) => env::main(matches),
        Some(("capture", matches)) => capture::main(matches),
        Some(("topo", matches)) => topo::main(matches),
        Some(("string", matches)) => string::main(matches),
        Some(("pick", matches)) => pick::main(matches),
        Some(("run", matches)) => run::main(matches),
        Some(("check", matches)) => check::main(matches),
        Some((_, matches)) => list::main(matches),
        None => list::main(matches),
    }
}
