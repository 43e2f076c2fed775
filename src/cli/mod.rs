//! The `visdev` program. It does what the library, as a guest, may not: it prints, meets other ranks, claims devices,
//! binds its process and runs a program.

mod args;
#[cfg(test)]
mod args_tests;
mod binding;
mod check;
mod claim;
mod commands;
mod gpu_use;
mod ledger;
mod meeting;
mod missing;
mod options;
mod pick_line;
mod picture;
mod placement;
mod print;
mod processes;
mod program;
mod run;
mod status;
mod summary;
mod sys;
mod verification;
mod words;

use std::ffi::OsString;
use std::io::IsTerminal;

use args::{Cli, Command};
use clap::{Parser, Subcommand};
use print::{Failure, Status};

use crate::text::quoted;
use crate::{backend, probe};

/// Runs the program with these arguments, and returns its exit status. It is no part of the API.
pub fn main(words: Vec<OsString>) -> u8 {
    probe::serve(&words, backend::probe);
    let outcome = match Cli::try_parse_from(&words) {
        Ok(cli) => dispatch(cli.command.unwrap_or(Command::List(cli.list))),
        Err(error) if error.use_stderr() => {
            print::to_stderr(&option_before_command(&words).unwrap_or(error.to_string()));
            Ok(Status::BadInput)
        }
        Err(help) => print::print(help).map(|()| Status::Success),
    };
    let status = outcome.unwrap_or_else(Failure::report);
    // `eval "$(visdev env ...)"` would succeed on no output, and the script would go on with every GPU.
    let is_for_eval = words.get(1).is_some_and(|word| word == "env") && !words.iter().any(|word| word == "--json");
    if is_for_eval && status != Status::Success && !std::io::stdout().is_terminal() {
        let _ = print::print("false;\n");
    }
    status as u8
}

/// What to say if the line starts with an option and has a command later.
fn option_before_command(words: &[OsString]) -> Option<String> {
    let mut words = words.iter().skip(1).map(|word| word.to_string_lossy()).take_while(|word| word != "--");
    let option = words.next().filter(|word| word.starts_with('-'))?;
    let command = words.find(|word| Command::has_subcommand(word))?;
    Some(format!(
        "error: options follow the command, so move {} after it: visdev {command} [OPTIONS]\n",
        quoted(&*option)
    ))
}

fn dispatch(command: Command) -> Result<Status, Failure> {
    match command {
        Command::List(args) => commands::list(args),
        Command::Explain(args) => commands::explain(args),
        Command::Status(args) => commands::status(args),
        Command::Ps(args) => commands::ps(args),
        Command::Verify(args) => commands::verify(args),
        Command::Env(args) => commands::env(args),
        Command::Capture(args) => commands::capture(args),
        Command::Topo(args) => commands::topo(args),
        Command::String(args) => commands::string(args),
        Command::Plan(args) => commands::plan(args),
        Command::Pick(args) => commands::pick(args),
        Command::Run(args) => run::run(args),
        Command::Check(args) => commands::check(args),
        Command::Claim(args) => claim::claim(args),
    }
}
