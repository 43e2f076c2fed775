//! `visdev run`: places this rank, binds its process, and becomes the program.

use std::ffi::OsString;

use super::args::RunArgs;
use crate::cli::binding::Binding;
use crate::cli::placement::{self, Action};
use crate::cli::print::{self, Failure, Status};
use crate::cli::program::{in_front_of, into_container, launcher_in, torchrun_warning};
use crate::cli::summary::binding_summary;
use crate::cli::sys;
use crate::cli::sys::binding::MemoryPolicy;
use crate::model::{Code, Shell, pattern};
use crate::place::slurm;
use crate::query::Query;

pub fn run(args: RunArgs) -> Result<Status, Failure> {
    let options = args.rank.options()?;
    let list =
        Query { layer: args.layer.layer, nic_filter: args.nic_filter.map(pattern::checked), ..args.query.query()? }
            .run()?;

    let has_count = options.devices_per_rank.is_some() || slurm::gpus_per_task(&list.env, 1).is_some();
    if let Some(launcher) = launcher_in(&args.command).filter(|_| !has_count && !options.share) {
        return Err(in_front_of(&launcher));
    }

    // Meet the other ranks, plan with them, and claim the devices.
    let pause = |time| {
        std::thread::sleep(time);
        true
    };
    let claim = Action::Claim { holder: std::process::id(), wait: args.wait.wait(&pause) };
    let action = if args.dry_run { Action::DryRun } else { claim };
    let (pick, claimant) = placement::pick(&args.rank, &list, &options, action)?;

    let mut change = list.bind(&pick, options.bind.unwrap_or_default())?;
    if args.nic {
        change = change.then(list.bind_nic(&pick)?);
    }
    let memory_policy = args.bind_memory.or(options.hbm.then_some(MemoryPolicy::Bind));
    let mut binding = Binding::new(&pick, options.binds_cpus, memory_policy)?;
    change = change.then(binding.openmp_change()).then(claimant.variables());
    change.notes.extend(torchrun_warning(&list, &pick).filter(|_| !args.rank.has_bind()));
    if !args.dry_run {
        binding.apply().inspect_err(|_| print::warn(pick.notes(), &[]))?;
        if list.files.is_own_node() {
            change = change.then(binding.read_back());
        }
    }
    let forwarded = into_container(&args.command, &list, &change);
    let change = change.then(forwarded);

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
    if args.verbose {
        print::to_stderr(&format!("visdev: {}\n", binding_summary(&pick, &binding, &change)));
    }
    claimant.keep_over_exec();
    let error = sys::process::exec(&args.command, &change);
    let status = if error.kind() == std::io::ErrorKind::NotFound { Status::NotFound } else { Status::CannotRun };
    Err(Failure { status, message: format!("cannot run {}: {error}", quote(&args.command[0])) })
}
