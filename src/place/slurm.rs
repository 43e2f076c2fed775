//! What Slurm's variables say beyond a rank's number.

use std::collections::BTreeSet;

use crate::advice::allocation::{SLURM_GPU_COUNT, slurm_gpu_count};
use crate::model::{Env, Error, Result};
use crate::text::{parse_decimal, parse_hex, quoted};

const TASKS: &str = "SLURM_GTIDS";
const TASKS_PER_NODE: &str = "SLURM_STEP_TASKS_PER_NODE";
const NODE: &str = "SLURM_NODEID";
const PTY: &str = "SLURM_PTY_PORT";
const TASK_PROCESS: &str = "SLURM_TASK_PID";
pub(crate) const JOB: &str = "SLURM_JOB_ID";
pub(crate) const STEP: &str = "SLURM_STEP_ID";
/// Only sbatch and salloc set it, and what srun was asked shows in the next two.
const GPUS_PER_TASK: &str = "SLURM_GPUS_PER_TASK";
const RESOURCES_PER_TASK: &str = "SLURM_TRES_PER_TASK";
const BINDING: &str = "SLURMD_TRES_BIND";
const TASKS_PER_GPU: [&str; 2] = ["SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES"];
const SHARDS: &str = "SLURM_SHARDS_ON_NODE";
const MPS_SHARE: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
const CPUS_PER_TASK: &str = "SLURM_CPUS_PER_TASK";
const CPUS_ON_NODE: &str = "SLURM_CPUS_ON_NODE";
const THREADS_PER_CORE: &str = "SLURM_THREADS_PER_CORE";
pub(super) const VARIABLES: [&str; 17] = [
    CPUS_PER_TASK, CPUS_ON_NODE, THREADS_PER_CORE, TASKS, TASKS_PER_NODE, NODE, PTY, TASK_PROCESS, STEP,
    SLURM_GPU_COUNT, GPUS_PER_TASK, RESOURCES_PER_TASK, BINDING, TASKS_PER_GPU[0], TASKS_PER_GPU[1], SHARDS, MPS_SHARE,
];

/// A step that is started from the shell of `srun --pty` inherits that variable, but its tasks have no terminal.
pub(crate) fn forget_inherited_pty(env: &mut Env, lacks_terminal: fn(process: u32) -> bool) {
    if env.has(PTY) && count(env, TASK_PROCESS).is_some_and(lacks_terminal) {
        env.retain(|name| name != PTY);
    }
}

/// Under `srun --pty` the other tasks get no input, and so their shells end at once.
pub(super) fn is_pty(env: &Env) -> bool {
    env.has(PTY)
}

/// As in `11.0`. The shell of salloc has a step number beyond any int, and a batch script has none.
pub(super) fn job_and_step(env: &Env) -> Option<String> {
    Some(format!("{}.{}", text(env, JOB)?, parse_decimal::<i32>(text(env, STEP)?)?))
}

/// The N of `--cpus-per-task=N`. A batch script's ranks inherit it too, though it is not theirs.
pub(super) fn cpus_per_task(env: &Env) -> Option<usize> {
    count(env, CPUS_PER_TASK).filter(|&cpus| cpus > 0).map(|cpus| cpus as usize)
}

/// How many CPUs the job has on this node. Some sites' Slurm counts cores here.
pub(super) fn cpus_on_node(env: &Env) -> Option<usize> {
    count(env, CPUS_ON_NODE).map(|cpus| cpus as usize)
}

/// Whether the job has asked for one thread of each core, as by `--hint=nomultithread`. Its cpuset still has them all.
pub(super) fn wants_no_smt(env: &Env) -> bool {
    count(env, THREADS_PER_CORE) == Some(1)
}

/// How many GPUs Slurm was asked to give each of the step's `tasks` on this node.
///
/// A job that is submitted from a step inherits that step's variables. So a number does not count if the step has too
/// few GPUs for it.
pub(crate) fn gpus_per_task(env: &Env, tasks: usize) -> Option<usize> {
    let by_binding = gpu_binding(env).and_then(|binding| parse_decimal(binding.strip_prefix("per_task:")?));
    // As in `cpu=4,gres/gpu:a100=2`. Older versions write `gres:gpu:a100:2`.
    let by_resources = || {
        let gpus = text(env, RESOURCES_PER_TASK)?.split(',').filter_map(gpu_request);
        gpus.map(|request| parse_decimal::<u16>(request.rsplit([':', '=']).next()?).map(u32::from)).sum::<Option<u32>>()
    };
    let is_possible = |&gpus: &usize| gpus > 0 && slurm_gpu_count(env).is_none_or(|on_node| tasks * gpus <= on_node);
    [by_binding, by_resources(), count(env, GPUS_PER_TASK)]
        .into_iter()
        .flatten()
        .map(|gpus| gpus as usize)
        .find(is_possible)
}

/// Whether the counts show that the `seen` devices of one of so many `ranks` are its own.
pub(super) fn are_its_own(env: &Env, ranks: usize, seen: usize) -> bool {
    slurm_gpu_count(env).is_some_and(|gpus| gpus >= ranks * seen)
}

/// Whether the job has asked Slurm to put several of this node's `ranks`, or several jobs, on one GPU.
pub(super) fn was_asked_to_share(env: &Env, ranks: usize) -> bool {
    let binds_several = |binding: &str| match binding.split_once(':') {
        Some(("single", tasks)) => parse_decimal::<u32>(tasks) > Some(1),
        Some(("map_gpu" | "map", list)) => repeats(list, ranks, |_| true),
        // Tasks that have a mask of several GPUs are meant to divide them.
        Some(("mask_gpu" | "mask", list)) => repeats(list, ranks, u64::is_power_of_two),
        _ => false,
    };
    gpu_binding(env).is_some_and(|binding| binds_several(&binding))
        || tasks_per_gpu(env).is_some()
        || count(env, SHARDS) > Some(0)
        || env.has(MPS_SHARE) && env.has(JOB)
}

/// The N of `--ntasks-per-gpu=N`, if it is above 1.
pub(super) fn tasks_per_gpu(env: &Env) -> Option<u32> {
    TASKS_PER_GPU.iter().find_map(|name| count(env, name).filter(|&tasks| tasks > 1))
}

/// Whether two tasks get the same entry of a list such as `0*2,0x1`, which Slurm goes round.
fn repeats(list: &str, tasks: usize, is_one_gpu: fn(u64) -> bool) -> bool {
    let entry = |text: &str| {
        let (value, times) = text.split_once('*').unwrap_or((text, "1"));
        let value = value.strip_prefix("0x").map_or_else(|| parse_decimal(value), parse_hex)?;
        Some(std::iter::repeat_n(value, parse_decimal::<usize>(times)?.max(1)))
    };
    let entries: Vec<_> = list.split(',').map(entry).collect::<Option<_>>().unwrap_or_default();
    let mut seen = BTreeSet::new();
    entries.into_iter().flatten().cycle().take(tasks).any(|value| is_one_gpu(value) && !seen.insert(value))
}

/// The step's `--gpu-bind`, in lower case, from a value such as `gres/gpu:verbose,single:2+gres/nic:closest`.
fn gpu_binding(env: &Env) -> Option<String> {
    let binding = text(env, BINDING)?.split('+').find_map(gpu_request)?.strip_prefix(':')?.to_ascii_lowercase();
    Some(binding.trim_start_matches("verbose,").into())
}

/// What follows the name, if the request is for GPUs. Versions differ in what comes before it.
fn gpu_request(request: &str) -> Option<&str> {
    let name = request.strip_prefix("gres/").or(request.strip_prefix("gres:")).unwrap_or(request);
    name.strip_prefix("gpu").filter(|rest| rest.starts_with([':', '=']))
}

fn text<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    Some(std::str::from_utf8(env.get(name)?).ok()?.trim())
}

/// A garbled one counts as unset. A type may come first, as in `a100:2`.
fn count(env: &Env, name: &str) -> Option<u32> {
    parse_decimal(text(env, name)?.rsplit(':').next()?)
}

/// Slurm has no variable for it: count the node's tasks, or look the node up in a list such as `4(x2),3`.
/// Gives the name of the variable too. `number` reads one that must be a number.
pub(super) fn local_size(
    env: &Env,
    number: fn(&Env, &str) -> Result<Option<u32>>,
) -> Result<(&'static str, Option<u32>)> {
    let garbled = |name, value| Error::input(format!("{name} is {}, which Slurm would not write", quoted(value)));
    if let Some(tasks) = env.get(TASKS).filter(|tasks| !tasks.is_empty()) {
        let ids: Option<Vec<u32>> = String::from_utf8_lossy(tasks).split(',').map(parse_decimal).collect();
        return Ok((TASKS, Some(ids.ok_or_else(|| garbled(TASKS, tasks))?.len() as u32)));
    }
    let (Some(counts), Some(mut node)) = (env.get(TASKS_PER_NODE), number(env, NODE)?) else {
        return Ok(("", None));
    };
    for run in String::from_utf8_lossy(counts).split(',') {
        let (count, nodes) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let (count, nodes) = parse_decimal::<i32>(count)
            .zip(parse_decimal::<u32>(nodes))
            .ok_or_else(|| garbled(TASKS_PER_NODE, counts))?;
        match node.checked_sub(nodes) {
            Some(rest) => node = rest,
            None => return Ok((TASKS_PER_NODE, Some(count.unsigned_abs()))),
        }
    }
    Err(Error::input(format!("{NODE} is beyond the nodes in {TASKS_PER_NODE}, {}", quoted(counts))))
}
