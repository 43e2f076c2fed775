//! What `run` does about the kind of program that it starts: a launcher, a container runtime, or a worker of torchrun.

use std::ffi::OsString;
use std::path::Path;

use super::print::{Failure, Status};
use crate::backend::variables;
use crate::list::List;
use crate::model::{Change, Code, Note};
use crate::place::{Launcher, Pick, launcher};

/// The name of the launcher that `command` runs, if it is a known one.
pub fn launcher_in(command: &[OsString]) -> Option<String> {
    const WRAPPERS: [&str; 7] = ["env", "nice", "nohup", "numactl", "taskset", "time", "timeout"];
    let is_wrapped =
        Path::new(&command[0]).file_name().is_some_and(|name| WRAPPERS.iter().any(|wrapper| name == *wrapper));
    (0..if is_wrapped { command.len() } else { 1 }).find_map(|start| launcher_at_start(&command[start..]))
}

fn launcher_at_start(command: &[OsString]) -> Option<String> {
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

pub fn in_front_of(launcher: &str) -> Failure {
    let message = format!(
        "this would put all the ranks of {launcher} on one GPU; place each rank: {launcher} ... visdev run -- PROGRAM\n\
         or also hold N GPUs for the whole job: visdev run --gpus N -- {launcher} ... visdev run -- PROGRAM"
    );
    Failure { status: Status::Finding, message }
}

/// The variables that carry `change` and the masks into a container. `apptainer exec --cleanenv` passes on only those
/// that start with `APPTAINERENV_`, and such a variable overrides the plain one even without that option.
pub fn into_container(command: &[OsString], list: &List, change: &Change) -> Change {
    let mut forwarded = Change::default();
    let env = list.env.changed(change);
    let is_gpu_setting = |name: &str| variables::mask(name).is_some() || variables::modifiers().any(|its| its == name);
    let settings = env.iter().filter(|(name, _)| is_gpu_setting(name) && !variables::loads_code(name));
    let settings = settings.filter_map(|(name, value)| Some((name, std::str::from_utf8(value).ok()?)));
    let variables: Vec<(&str, &str)> = settings.chain(change.set()).collect();
    for (runtime, prefix) in [("apptainer", "APPTAINERENV_"), ("singularity", "SINGULARITYENV_")] {
        // The runtime may stand behind `env` or `numactl`. Behind a script, only variables that are set already show it.
        let is_run = command.iter().any(|word| Path::new(word).file_name().is_some_and(|name| name == runtime));
        let prefixed =
            |name: &str| Some(format!("{prefix}{name}")).filter(|name| is_run || std::env::var_os(name).is_some());
        for (name, value) in variables.iter().filter_map(|&(name, value)| Some((prefixed(name)?, value))) {
            forwarded = forwarded.with(&name, value);
        }
        let stale: Vec<String> =
            change.unset().filter_map(prefixed).filter(|name| std::env::var_os(name).is_some()).collect();
        forwarded = forwarded.without(stale.iter().map(String::as_str));
    }
    forwarded
}

/// Scripts for torchrun call `torch.cuda.set_device(LOCAL_RANK)`, which fails under the default binding.
pub fn torchrun_warning(list: &List, pick: &Pick) -> Option<Note> {
    let is_worker = pick.launcher() == Some(Launcher::Torchrun) && list.env.has(launcher::TORCHRUN_ID);
    let message = "this worker of torchrun will see only its own GPU, as number 0; a script that calls set_device(LOCAL_RANK) \
                   needs --bind rank, and --bind only silences this warning";
    let hides_gpus = (1..list.len()).contains(&pick.devices().len());
    (is_worker && pick.local_size() > Some(1) && hides_gpus).then(|| Note::warning(Code::TORCHRUN_BINDING, message))
}
