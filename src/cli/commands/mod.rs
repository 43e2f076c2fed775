//! Each command converts its arguments, calls the library and prints.

mod capture;
mod check;
mod env;
mod explain;
mod list;
mod pick;
mod plan;
mod run;
mod string;
mod topo;
mod verify;

use super::output::{Failure, Status};

pub fn dispatch(matches: &clap::ArgMatches) -> Result<Status, Failure> {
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
