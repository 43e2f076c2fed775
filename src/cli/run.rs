//! `visdev run`: places this rank, binds its process, and becomes the program.

use std::ffi::OsString;
use std::path::Path;

use super::args::RunArgs;
use crate::cli::binding::Binding;
use crate::cli::placement::{self, Action};
use crate::cli::print::{self, Failure, Status};
use crate::cli::summary::binding_summary;
use crate::cli::sys;
use crate::model::{Code, Shell};
use crate::place::slurm;
use crate::query::Query;

pub fn run(args: RunArgs) -> Result<Status, Failure> {
    let options = args.rank.options()?;
    let list = Query { layer: args.layer.layer, nic_filter: args.nic_filter, ..args.query.query()? }.run()?;

    let has_count = options.devices_per_rank.is_some() || slurm::gpus_per_task(&list.env).is_some();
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
    let binding = Binding::new(&pick, options.binds_cpus, args.bind_memory)?;
    let change = change.then(binding.openmp_change()).then(claimant.variables());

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
    claimant.keep_over_exec();
    let error = sys::process::exec(&args.command, &change);
    let status = if error.kind() == std::io::ErrorKind::NotFound { Status::NotFound } else { Status::CannotRun };
    Err(Failure { status, message: format!("cannot run {}: {error}", quote(&args.command[0])) })
}

/// The name of the launcher that `command` runs, if it is a known one.
fn launcher_in(command: &[OsString]) -> Option<String> {
    const LAUNCHERS: [&str; 15] = [
        "mpirun", "mpiexec", "mpirun_rsh", "orterun", "prterun", "oshrun", "srun", "jsrun", "lrun", "aprun", "ibrun",
        "torchrun", "deepspeed", "horovodrun", "charmrun",
    ];
    let program = Path::new(&command[0]).file_name()?.to_str()?;
    let arguments: Vec<&str> = command[1..].iter().take(3).filter_map(|word| word.to_str()).collect();
    // Distributions add the implementation's name, as in `mpiexec.mpich` and `mpirun-openmpi-mp`.
    let is_variant = |stem: &str| program.strip_prefix(stem).is_some_and(|rest| rest.starts_with(['.', '-']));
    match (program, &arguments[..]) {
        _ if LAUNCHERS.contains(&program) || is_variant("mpirun") || is_variant("mpiexec") => Some(program.into()),
        ("flux", ["run", ..]) | ("accelerate", ["launch", ..]) => Some(format!("{program} {}", arguments[0])),
        (_, ["-m", module @ ("torch.distributed.run" | "torch.distributed.launch"), ..]) => {
            Some(format!("{program} -m {module}"))
        }
        _ => None,
    }
}

fn in_front_of(launcher: &str) -> Failure {
    let message = format!(
        "this would put all the ranks of {launcher} on one GPU; place each rank: {launcher} ... visdev run -- PROGRAM\n\
         or also hold N GPUs for the whole job: visdev run --gpus N -- {launcher} ... visdev run -- PROGRAM"
    );
    Failure { status: Status::Finding, message }
}
