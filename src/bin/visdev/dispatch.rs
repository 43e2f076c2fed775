//! From the arguments to a command, and from its outcome to an exit status.

use std::ffi::OsString;

use crate::output::{self, Failure, Status};
use crate::{capture, check, cli, env, explain, list, pick, plan, run, string, topo, verify};

pub fn start(words: Vec<OsString>) -> u8 {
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
        Some(("plan", matches)) => plan::main(matches),
        Some(("run", matches)) => run::main(matches),
        Some(("check", matches)) => check::main(matches),
        Some((_, matches)) => list::main(matches),
        None => list::main(matches),
    }
}
