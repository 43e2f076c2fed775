//! `visdev run`: chooses this rank's devices, binds the process to them, and replaces the process with the program.
//!
//! [`run`] has the steps. `placement` chooses and claims the devices, the library writes the masks, and `binding.rs`
//! binds CPUs and memory. The rest of this file handles three kinds of program that need special care: launchers,
//! container runtimes, and workers of torchrun.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use super::args::RunArgs;
use super::binding::Binding;
use super::placement::{self, Action};
use super::print::{self, ExitStatus, Failure};
use super::summary::pick_summary;
use super::sys;
use super::sys::binding::MemoryPolicy;
use crate::backend::variables;
use crate::list::List;
use crate::model::{Change, Code, Device, Note, Shell, pattern};
use crate::output::table::cell;
use crate::place::{Bind, Launcher, Pick, PickOptions, launcher, slurm};
use crate::query::Query;
use crate::text::{is_digits, join};
use crate::topology::transport;

/// The informational notes that `--dry-run` prints, and a real run does not.
const DRY_RUN_INFO_CODES: [Code; 5] =
    [Code::NO_LAUNCHER, Code::MAY_SHARE, Code::PEERS_HIDDEN, Code::KEPT_VARIABLE, Code::FLAT_TOPOLOGY];

/// Runs the command. Returns only on failure, or under `--dry-run`.
pub fn run(args: RunArgs) -> Result<ExitStatus, Failure> {
    let options = args.rank.pick_options()?;
    check_for_detached_value(&args, &options)?;
    let nic_filter = args.nic_filter.map(pattern::validate);
    let list = Query { layer: args.layer.layer, nic_filter, ..args.query.query()? }.run()?;

    // `visdev run -- mpirun ...` is almost always a mistake, unless the user has said how many GPUs the whole job gets.
    let has_device_count = options.devices_per_rank.is_some() || slurm::gpus_per_task(&list.env, 1).is_some();
    if !has_device_count && !options.share {
        if let Some(launcher) = find_launcher(&args.command) {
            return Err(launcher_error(&launcher));
        }
    }

    // Only a signal or the timeout ends a wait in the queue.
    let sleep = |time| {
        std::thread::sleep(time);
        true
    };
    let waits = args.wait.wait_options(&sleep).is_some();
    if waits && !args.dry_run {
        check_program_before_waiting(&args.command[0])?;
    }

    // Meet the other ranks, plan with them, and claim the devices.
    let claim_action = Action::Claim { holder_pid: std::process::id(), wait: args.wait.wait_options(&sleep) };
    let action = if args.dry_run { Action::DryRun } else { claim_action };
    let (pick, claim) = placement::pick(&list, &options, args.rank.meeting_options(), action)
        .inspect_err(|_| print::warn(print::notes_with_fixes(&list), &[]))?;

    // Collect the changes to the environment, and bind the CPUs and the memory.
    let mut change = list.bind(&pick, options.bind.unwrap_or_default())?;
    if args.nic {
        change = change.then(list.bind_nic(&pick)?);
    }
    let memory_policy = args.bind_memory.or(options.hbm.then_some(MemoryPolicy::Bind));
    let mut binding = Binding::new(&pick, options.binds_cpus, memory_policy)?;
    change = change.then(binding.openmp_change()).then(claim.variables());
    if !args.rank.has_bind_option() {
        change.notes.extend(torchrun_warning(&list, &pick));
    }
    if !has_device_count && !waits {
        change.notes.extend(one_of_several_warning(&list, &options, &pick));
    }
    // The CPUs and the NUMA nodes of the node that `VISDEV_NODE` names do not exist on this machine.
    if !args.dry_run && list.node_variable.is_none() {
        binding.apply().inspect_err(|_| print::warn(pick.notes(), &[]))?;
        if list.files.is_own_node() {
            change = change.then(binding.read_back());
        }
    }
    let for_container = container_variables(&args.command, &list, &change);
    let change = change.then(for_container);

    let mut info_codes = if options.binds_cpus { vec![Code::FEW_CPUS] } else { Vec::new() };
    let notes = pick.notes().iter().chain(change.notes());
    let quote = |argument: &OsString| Shell::Sh.quote(argument.as_encoded_bytes());
    if args.dry_run {
        let command: Vec<String> = binding.numactl_prefix().into_iter().chain(args.command.iter().map(quote)).collect();
        let summary = binding_summary(&pick, &binding, &change);
        let script = change.script(Shell::Sh);
        print::print(format_args!("# {summary}\n{script}exec {}\n", command.join(" ")))?;
        info_codes.extend(DRY_RUN_INFO_CODES);
        print::warn(notes, &info_codes);
        return Ok(ExitStatus::Success);
    }
    print::warn(notes, &info_codes);
    if args.verbose {
        print::to_stderr(&format!("visdev: {}\n", binding_summary(&pick, &binding, &change)));
    }

    claim.keep_lock_across_exec();
    Err(cannot_run_error(&args.command[0], &sys::process::exec(&args.command, &change)))
}

/// Fails if `program` does not exist, so that a mistyped name is reported at once, and not after hours in the queue.
fn check_program_before_waiting(program: &OsStr) -> Result<(), Failure> {
    let exists = match std::env::var_os("PATH") {
        _ if !is_bare_name(program) => Path::new(program).try_exists().unwrap_or(true),
        Some(path) => std::env::split_paths(&path).any(|directory| directory.join(program).exists()),
        // The C library then has a search path of its own.
        None => true,
    };
    if exists {
        return Ok(());
    }
    let mut failure = cannot_run_error(program, &io::ErrorKind::NotFound.into());
    if let Some(seconds) = program.to_str().filter(|word| is_digits(word)) {
        failure.message += &format!("; to limit the wait, write --wait-timeout {seconds}");
    }
    Err(failure)
}

fn cannot_run_error(program: &OsStr, error: &io::Error) -> Failure {
    let name = Shell::Sh.quote(program.as_encoded_bytes());
    if error.kind() != io::ErrorKind::NotFound {
        return Failure { status: ExitStatus::CannotRun, message: format!("cannot run {name}: {error}") };
    }
    let mut message = format!("cannot run {name}: No such file or directory");
    if is_bare_name(program) && Path::new(program).is_file() {
        message += &format!("; the current directory is not on PATH, so write ./{name}");
    }
    Failure { status: ExitStatus::NotFound, message }
}

/// Returns whether `program` has no slash, and is therefore looked up on `PATH`.
fn is_bare_name(program: &OsStr) -> bool {
    !program.as_encoded_bytes().contains(&b'/')
}

/// Returns the line of `--verbose` and `--dry-run`: the pick, the CPUs and the memory, and the NICs that `change`
/// names.
fn binding_summary(pick: &Pick, binding: &Binding, change: &Change) -> String {
    let nics = change.set().find(|&(name, _)| name == transport::VISDEV_NIC).map(|(_, value)| value);
    let unset = join(binding.openmp_change().unset().map(|name| format!("; {name} unset")), "");
    format!("{}; {binding}; NICs {}{unset}", pick_summary(pick), cell(nics))
}

/// Catches `--bind-memory interleave` and `--share 2`. The value of these two options is optional, so it must follow
/// an `=`. Written with a space, the value becomes the program to run.
fn check_for_detached_value(args: &RunArgs, options: &PickOptions) -> Result<(), Failure> {
    let (Some(word), true) = (args.command[0].to_str(), args.command.len() > 1) else { return Ok(()) };
    let option = if args.bind_memory.is_some() && word.parse::<MemoryPolicy>().is_ok() {
        "--bind-memory"
    } else if options.share && options.share_limit.is_none() && is_digits(word) {
        "--share"
    } else {
        return Ok(());
    };
    Err(Failure::bad_input(format!(
        "`{word}` would be run as the program, because the value of {option} must follow an `=`; write {option}={word}"
    )))
}

/// Returns a warning if a single program names several GPUs with `--devices`, and gets only one of them. For
/// `visdev env` the same option selects all the GPUs that it names, so users expect that here too.
fn one_of_several_warning(list: &List, options: &PickOptions, pick: &Pick) -> Option<Note> {
    let is_single_program =
        pick.local_size().unwrap_or(1) == 1 && pick.local_rank() == 0 && pick.size().unwrap_or(1) == 1;
    if !is_single_program || options.bind != Some(Bind::Only) {
        return None;
    }
    let named = options.devices.as_ref()?.iter().flat_map(|selector| list.find_all(selector).unwrap_or_default());
    let count = BTreeSet::from_iter(named.map(Device::ordinal)).len();
    let message = format!(
        "the program gets only one of the {count} GPUs that --devices names; pass --gpus {count} to give it all of \
         them, or --gpus 1 to hide this warning"
    );
    (count > 1).then(|| Note::warning(Code::ONE_OF_SEVERAL, message))
}

/// Returns the name of the launcher that `command` runs, if it runs a known one. Behind a wrapper, as in
/// `timeout 60 mpirun ./app`, every argument is tried, since the wrapper's own options are not parsed.
fn find_launcher(command: &[OsString]) -> Option<String> {
    const WRAPPERS: [&str; 7] = ["env", "nice", "nohup", "numactl", "taskset", "time", "timeout"];
    let program = Path::new(&command[0]).file_name();
    if program.is_some_and(|name| WRAPPERS.iter().any(|wrapper| name == *wrapper)) {
        return (0..command.len()).find_map(|start| launcher_at_start(&command[start..]));
    }
    launcher_at_start(command)
}

/// Returns the launcher that `command` starts with, such as `srun`, `flux run` or `python -m torch.distributed.run`.
fn launcher_at_start(command: &[OsString]) -> Option<String> {
    const LAUNCHERS: [&str; 15] = [
        "mpirun", "mpiexec", "mpirun_rsh", "orterun", "prterun", "oshrun", "srun", "jsrun", "lrun", "aprun", "ibrun",
        "torchrun", "deepspeed", "horovodrun", "charmrun",
    ];
    let program = Path::new(&command[0]).file_name()?.to_str()?;
    let arguments: Vec<&str> = command[1..].iter().take(3).filter_map(|argument| argument.to_str()).collect();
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

/// Returns the error for a `visdev run` that comes before the launcher, instead of after it.
fn launcher_error(launcher: &str) -> Failure {
    let message = format!(
        "not started, because all ranks of {launcher} would get the same GPU; put visdev after the launcher: \
         {launcher} ... visdev run -- PROGRAM\n\
         to also reserve N GPUs for the whole job, use: visdev run --gpus N -- {launcher} ... visdev run -- PROGRAM"
    );
    Failure { status: ExitStatus::Finding, message }
}

/// Returns the extra variables that carry `change` and the masks into an Apptainer or Singularity container.
///
/// `apptainer exec --cleanenv` drops `CUDA_VISIBLE_DEVICES`, but sets it inside the container from
/// `APPTAINERENV_CUDA_VISIBLE_DEVICES`. Such a prefixed variable overrides the plain one even without `--cleanenv`, so
/// a prefixed variable that is already set must be updated, or unset, together with the plain one.
fn container_variables(command: &[OsString], list: &List, change: &Change) -> Change {
    // The variables to forward are the GPU settings that the program will have, and everything that `change` sets.
    let env = list.env.with_change(change);
    let is_gpu_setting = |name: &str| {
        variables::find_mask(name).is_some() || variables::other_variables().any(|modifier| modifier == name)
    };
    let settings = env.iter().filter(|(name, _)| is_gpu_setting(name) && !variables::loads_code(name));
    let settings = settings.filter_map(|(name, value)| Some((name, std::str::from_utf8(value).ok()?)));
    let to_forward: Vec<(&str, &str)> = settings.chain(change.set()).collect();

    let is_set = |name: &str| std::env::var_os(name).is_some();
    let mut forwarded = Change::default();
    for (runtime, prefix) in [("apptainer", "APPTAINERENV_"), ("singularity", "SINGULARITYENV_")] {
        // The runtime may come after `env` or `numactl`. If a script starts the runtime, the only sign of that is a
        // prefixed variable that is already set.
        let is_in_command = command.iter().any(|argument| Path::new(argument).file_name() == Some(runtime.as_ref()));
        for (name, value) in &to_forward {
            let prefixed = format!("{prefix}{name}");
            if is_in_command || is_set(&prefixed) {
                forwarded = forwarded.with_set(&prefixed, value);
            }
        }
        let stale: Vec<String> =
            change.unset().map(|name| format!("{prefix}{name}")).filter(|name| is_set(name)).collect();
        forwarded = forwarded.with_unset(stale.iter().map(String::as_str));
    }
    forwarded
}

/// Returns a warning for a worker of torchrun that will see only some of the GPUs. Scripts for torchrun usually call
/// `torch.cuda.set_device(LOCAL_RANK)`, which fails when the worker's only GPU is number 0.
fn torchrun_warning(list: &List, pick: &Pick) -> Option<Note> {
    let is_worker = pick.launcher() == Some(Launcher::Torchrun) && list.env.has(launcher::TORCHRUN_ID);
    let message = "this torchrun worker will see only its own GPU, as device 0; if the script calls \
                   set_device(LOCAL_RANK), pass `--bind rank`; otherwise pass `--bind only` to hide this warning";
    let hides_gpus = (1..list.len()).contains(&pick.devices().len());
    (is_worker && pick.local_size() > Some(1) && hides_gpus).then(|| Note::warning(Code::TORCHRUN_BINDING, message))
}
