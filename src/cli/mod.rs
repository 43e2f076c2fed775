//! The `visdev` command-line tool. [`main`] parses the arguments and calls one function for each command.
//!
//! The library runs inside other people's programs, so it never prints, talks to other ranks, claims devices, binds its
//! process or replaces it with a program. The tool does these things, and leaves everything else to the library.
//!
//! | Job | Modules |
//! |---|---|
//! | the command line | `args`, `options` |
//! | the commands | `commands`, and for the larger ones `run`, `status`, `ps`, `diagnosis`, `check` and `picture` |
//! | choosing and claiming a rank's devices | `placement`, which uses the `meeting` and the `ledger` |
//! | the state of the GPUs | `gpu_health`, `gpu_usage` |
//! | other processes | `process_view`, `procfs` |
//! | CPU and memory binding | `binding` |
//! | output | `print`, `summary`, `warning` |
//! | system calls | `sys` |
//!
//! To follow `visdev run`, read `run.rs`, then `placement/mod.rs`, and then `ledger/mod.rs`.

mod args;
mod binding;
mod check;
mod commands;
mod diagnosis;
mod gpu_health;
mod gpu_usage;
mod ledger;
mod meeting;
mod options;
mod picture;
mod placement;
mod print;
mod process_view;
mod procfs;
mod ps;
mod run;
mod status;
mod summary;
mod sys;
mod warning;

use std::ffi::OsString;
use std::io::IsTerminal;

use args::{Cli, Command};
use clap::{Parser, Subcommand};
use print::{ExitStatus, Failure};

use crate::text::quoted;
use crate::{backend, probe};

/// Runs the tool with these command-line arguments, and returns its exit status. This is not part of the public API.
pub fn main(arguments: Vec<OsString>) -> u8 {
    // If this process was started as the child of a probe, this call asks the runtime and never returns.
    probe::serve(&arguments, backend::probe);
    let result = match Cli::try_parse_from(&arguments) {
        Ok(cli) => dispatch(cli.command.unwrap_or(Command::List(cli.list))),
        Err(error) if error.use_stderr() => {
            print::to_stderr(&misplaced_option_error(&arguments).unwrap_or(error.to_string()));
            Ok(ExitStatus::BadInput)
        }
        // clap returns the text of `--help` and `--version` as an error.
        Err(help) => print::print(help).map(|()| ExitStatus::Success),
    };
    let status = result.unwrap_or_else(Failure::report);
    // If `visdev env` failed with no output, `eval "$(visdev env ...)"` would succeed, and the script would go on to
    // use every GPU. So print a command that makes the `eval` fail too.
    let is_env_command = arguments.get(1).is_some_and(|argument| argument == "env");
    let prints_script = is_env_command && !arguments.iter().any(|argument| argument == "--json");
    if prints_script && status != ExitStatus::Success && !std::io::stdout().is_terminal() {
        let _ = print::print("false;\n");
    }
    status as u8
}

/// Returns a clearer message than clap's if an option comes before the command, as in `visdev --json status`.
fn misplaced_option_error(arguments: &[OsString]) -> Option<String> {
    let mut arguments =
        arguments.iter().skip(1).map(|argument| argument.to_string_lossy()).take_while(|argument| argument != "--");
    let option = arguments.next().filter(|argument| argument.starts_with('-'))?;
    let command = arguments.find(|argument| Command::has_subcommand(argument))?;
    Some(format!(
        "error: options must come after the command, so move {} after it: visdev {command} [OPTIONS]\n",
        quoted(&*option)
    ))
}

fn dispatch(command: Command) -> Result<ExitStatus, Failure> {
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
        Command::Claim(args) => commands::claim(args),
    }
}
