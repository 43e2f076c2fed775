//! The node builder as a command-line program, for scripts. tests/mkroot builds and runs this program.

#[path = "mod.rs"]
mod builder;

use std::path::Path;
use std::process::ExitCode;

use builder::machine::Machine;
use builder::tree::Tree;

const USAGE: &str = "usage: mkroot MACHINE ROOT
Writes the kernel's files of MACHINE into the new folder ROOT.
MACHINE is a JSON file, or the name of one in tests/machines.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match &arguments[..] {
        [_, root] if Path::new(root).exists() => Err(format!("mkroot: {root} already exists")),
        [machine, root] => Machine::load(machine).map(|machine| builder::build(&machine, &Tree::new(root))),
        _ => Err(USAGE.into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("{message}");
            ExitCode::from(2)
        }
    }
}
