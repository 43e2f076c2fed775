//! `visdev run`: places this rank, binds its process, and becomes the program.

use std::ffi::OsString;

use super::args::RunArgs;
use crate::cli::binding::Binding;
use crate::cli::placement::{self, Action};
use crate::cli::print::{self, Failure, Status};
use crate::cli::summary::binding_summary;
use crate::cli::sys;
use crate::model::{Code, Shell};
use crate::query::Query;

pub fn run(args: RunArgs) -> Result<Status, Failure> {
    let options = args.rank.options()?;
    let list = Query { layer: args.layer.layer, nic_filter: args.nic_filter, ..args.query.query()? }.run()?;

    // Meet the other ranks, plan with them, and claim the devices.
    let action = if args.dry_run { Action::DryRun } else { Action::Run { waits: args.wait } };
    let pick = placement::pick(&args.rank, &list, &options, action)?;

    let mut change = list.bind(&pick, options.bind.unwrap_or_default())?;
    if args.nic {
        change = change.then(list.bind_nic(&pick)?);
    }
    let binding = Binding::new(&pick, options.binds_cpus, args.bind_memory)?;
    let change = change.then(binding.openmp_change());

    let mut remarks = if options.binds_cpus { vec![Code::FEW_CPUS] } else { Vec::new() };
    let notes = pick.notes().iter().chain(change.notes());
    let quote = |word: &OsString| Shell::Sh.quote(word.as_encoded_bytes());
    if args.dry_run {
        let words: Vec<String> = binding.as_numactl().into_iter().chain(args.command.iter().map(quote)).collect();
        let (summary, script) = (binding_summary(&pick, &binding, &change), change.script(Shell::Sh));
        print::print(format_args!("# {summary}\n{script}exec {}\n", words.join(" ")))?;
        remarks.extend([
            Code::NO_LAUNCHER,
            Code::MAY_SHARE,
            Code::PEERS_HIDDEN,
            Code::KEPT_VARIABLE,
            Code::FLAT_TOPOLOGY,
        ]);
        print::warn(notes, &remarks);
        return Ok(Status::Success);
    }
    print::warn(notes, &remarks);
    binding.apply()?;
    if args.verbose {
        print::to_stderr(&format!("visdev: {}\n", binding_summary(&pick, &binding, &change)));
    }
    let error = sys::process::exec(&args.command, &change);
    let status = if error.kind() == std::io::ErrorKind::NotFound { Status::NotFound } else { Status::CannotRun };
    Err(Failure { status, message: format!("cannot run {}: {error}", quote(&args.command[0])) })
}
