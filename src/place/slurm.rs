//! Reads Slurm's variables other than a task's rank: the local size, and what the user asked `srun` for.
//!
//! A process also inherits these variables from a batch script, or from the step that submitted its job, so they may
//! not describe the process itself. The functions here check what they can, and treat an invalid value as unset. Only
//! [`local_size`] returns errors. `advice/allocation.rs` reads the variables that name the job's GPUs.

use std::collections::BTreeSet;

use crate::advice::allocation::{SLURM_GPU_COUNT, slurm_gpu_count};
use crate::model::{Env, Error, Result};
use crate::text::{parse_decimal, parse_hex, quoted};

/// The job-wide ranks of this node's tasks, as in `4,5,6,7`.
const TASK_IDS: &str = "SLURM_GTIDS";
const TASKS_PER_NODE: &str = "SLURM_STEP_TASKS_PER_NODE";
const NODE_ID: &str = "SLURM_NODEID";
/// Set under `srun --pty`.
const PTY_PORT: &str = "SLURM_PTY_PORT";
const TASK_PID: &str = "SLURM_TASK_PID";
pub(crate) const JOB: &str = "SLURM_JOB_ID";
pub(crate) const STEP: &str = "SLURM_STEP_ID";
/// Only sbatch and salloc set this variable. An option of srun shows in `TRES_PER_TASK` and `TRES_BIND` instead.
const GPUS_PER_TASK: &str = "SLURM_GPUS_PER_TASK";
/// TRES is Slurm's term for "trackable resources", such as CPUs and GPUs.
const TRES_PER_TASK: &str = "SLURM_TRES_PER_TASK";
const TRES_BIND: &str = "SLURMD_TRES_BIND";
const TASKS_PER_GPU: [&str; 2] = ["SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES"];
/// Set under `--gres=shard`.
const SHARDS: &str = "SLURM_SHARDS_ON_NODE";
/// Set under `--gres=mps`.
const MPS_PERCENTAGE: &str = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
const CPUS_PER_TASK: &str = "SLURM_CPUS_PER_TASK";
const CPUS_ON_NODE: &str = "SLURM_CPUS_ON_NODE";
const THREADS_PER_CORE: &str = "SLURM_THREADS_PER_CORE";
/// The variables that this module reads, except `JOB`, which `launcher.rs` lists.
pub(super) const VARIABLES: [&str; 17] = [
    CPUS_PER_TASK, CPUS_ON_NODE, THREADS_PER_CORE, TASK_IDS, TASKS_PER_NODE, NODE_ID, PTY_PORT, TASK_PID, STEP,
    SLURM_GPU_COUNT, GPUS_PER_TASK, TRES_PER_TASK, TRES_BIND, TASKS_PER_GPU[0], TASKS_PER_GPU[1], SHARDS,
    MPS_PERCENTAGE,
];

/// Removes `SLURM_PTY_PORT` from `env` if the variable is only inherited. A step that is started from the shell of
/// `srun --pty` inherits the variable, but that step's tasks have no terminal.
pub(crate) fn forget_inherited_pty(env: &mut Env, lacks_terminal: fn(process: u32) -> bool) {
    if env.has(PTY_PORT) && read_count(env, TASK_PID).is_some_and(lacks_terminal) {
        env.retain(|name| name != PTY_PORT);
    }
}

/// Returns whether the step runs under `srun --pty`. Only task 0 then gets input, so the other tasks' shells end at
/// once.
pub(super) fn is_pty(env: &Env) -> bool {
    env.has(PTY_PORT)
}

/// Returns the job and the step, as in `11.0`, or `None` outside a real step. A batch script has no step number, and
/// the shell of salloc has one that does not fit in an int.
pub(super) fn job_and_step(env: &Env) -> Option<String> {
    Some(format!("{}.{}", read_text(env, JOB)?, parse_decimal::<i32>(read_text(env, STEP)?)?))
}

/// Returns the N of `--cpus-per-task=N`. Ranks that mpirun starts in a batch script inherit it too, though it is not
/// theirs.
pub(super) fn cpus_per_task(env: &Env) -> Option<usize> {
    read_count(env, CPUS_PER_TASK).filter(|&cpus| cpus > 0).map(|cpus| cpus as usize)
}

/// Returns how many CPUs the job has on this node. At some sites Slurm counts cores here, and at others threads.
pub(super) fn cpus_on_node(env: &Env) -> Option<usize> {
    read_count(env, CPUS_ON_NODE).map(|cpus| cpus as usize)
}

/// Returns whether the job has asked for one thread of each core, as with `--hint=nomultithread`. The job's cpuset
/// still has all the threads.
pub(super) fn wants_no_smt(env: &Env) -> bool {
    read_count(env, THREADS_PER_CORE) == Some(1)
}

/// Returns how many GPUs Slurm was asked to give each of the step's `tasks` on this node.
///
/// Three variables may tell. A job that is submitted from a step inherits that step's variables, so a number is skipped
/// if this step has too few GPUs to give each task that many.
pub(crate) fn gpus_per_task(env: &Env, tasks: usize) -> Option<usize> {
    let by_binding = gpu_binding(env).and_then(|binding| parse_decimal(binding.strip_prefix("per_task:")?));
    let is_possible = |&gpus: &usize| gpus > 0 && slurm_gpu_count(env).is_none_or(|on_node| tasks * gpus <= on_node);
    [by_binding, gpus_in_tres_per_task(env), read_count(env, GPUS_PER_TASK)]
        .into_iter()
        .flatten()
        .map(|gpus| gpus as usize)
        .find(is_possible)
}

/// Adds up the GPUs in a value such as `cpu=4,gres/gpu:a100=2`. Older versions of Slurm write `gres:gpu:a100:2`.
fn gpus_in_tres_per_task(env: &Env) -> Option<u32> {
    let mut total = 0;
    for request in read_text(env, TRES_PER_TASK)?.split(',').filter_map(strip_gpu_name) {
        total += u32::from(parse_decimal::<u16>(request.rsplit([':', '=']).next()?)?);
    }
    Some(total)
}

/// Returns whether the node has enough of the job's GPUs for each of `ranks` ranks to have `visible` GPUs of its own.
pub(super) fn has_private_gpus(env: &Env, ranks: usize, visible: usize) -> bool {
    slurm_gpu_count(env).is_some_and(|gpus| gpus >= ranks * visible)
}

/// Returns whether the user has asked Slurm to put several of this node's `ranks`, or several jobs, on one GPU.
pub(super) fn was_asked_to_share(env: &Env, ranks: usize) -> bool {
    let is_sharing_binding = |binding: &str| match binding.split_once(':') {
        Some(("single", tasks)) => parse_decimal::<u32>(tasks).is_some_and(|tasks| tasks > 1),
        Some(("map_gpu" | "map", list)) => repeats_a_gpu(list, ranks, |_| true),
        // A mask is a set of bits. Tasks that have the same mask of several GPUs are meant to divide those GPUs.
        Some(("mask_gpu" | "mask", list)) => repeats_a_gpu(list, ranks, u64::is_power_of_two),
        _ => false,
    };
    gpu_binding(env).is_some_and(|binding| is_sharing_binding(&binding))
        || tasks_per_gpu(env).is_some()
        || read_count(env, SHARDS).is_some_and(|shards| shards > 0)
        || (env.has(MPS_PERCENTAGE) && env.has(JOB))
}

/// Returns the N of `--ntasks-per-gpu=N`, if N is above 1.
pub(super) fn tasks_per_gpu(env: &Env) -> Option<u32> {
    TASKS_PER_GPU.iter().find_map(|name| read_count(env, name).filter(|&tasks| tasks > 1))
}

/// Returns whether a list of `--gpu-bind` gives the same single GPU to two of the node's `tasks`.
///
/// Slurm gives the entries to the tasks in turn, and starts over at the end of the list. An entry may have a repeat
/// count: `0*2,0x1` means 0, 0, 1. `is_one_gpu` says whether an entry's value stands for exactly one GPU.
fn repeats_a_gpu(list: &str, tasks: usize, is_one_gpu: fn(u64) -> bool) -> bool {
    let parse_entry = |text: &str| {
        let (value, times) = text.split_once('*').unwrap_or((text, "1"));
        let value = value.strip_prefix("0x").map_or_else(|| parse_decimal(value), parse_hex)?;
        Some(std::iter::repeat_n(value, parse_decimal::<usize>(times)?.max(1)))
    };
    let Some(entries) = list.split(',').map(parse_entry).collect::<Option<Vec<_>>>() else { return false };
    let mut seen = BTreeSet::new();
    entries.into_iter().flatten().cycle().take(tasks).any(|value| is_one_gpu(value) && !seen.insert(value))
}

/// Returns the step's `--gpu-bind` in lower case. The value `gres/gpu:verbose,single:2+gres/nic:closest` gives
/// `single:2`.
fn gpu_binding(env: &Env) -> Option<String> {
    let binding = read_text(env, TRES_BIND)?.split('+').find_map(strip_gpu_name)?.strip_prefix(':')?;
    Some(binding.to_ascii_lowercase().trim_start_matches("verbose,").into())
}

/// Returns what follows `gpu` in a request for GPUs, or `None` for any other resource. `gres/gpu:a100=2` gives
/// `:a100=2`. Versions of Slurm differ in what comes before `gpu`.
fn strip_gpu_name(request: &str) -> Option<&str> {
    let name = request.strip_prefix("gres/").or(request.strip_prefix("gres:")).unwrap_or(request);
    name.strip_prefix("gpu").filter(|rest| rest.starts_with([':', '=']))
}

fn read_text<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    Some(std::str::from_utf8(env.get(name)?).ok()?.trim())
}

/// Returns the number in a variable, or `None` if it is unset or invalid. A GPU type may come first, as in `a100:2`.
fn read_count(env: &Env, name: &str) -> Option<u32> {
    parse_decimal(read_text(env, name)?.rsplit(':').next()?)
}

/// Returns the name of the variable that tells how many tasks this node has, and that number. The name is for messages,
/// and is "" if the number is not known. `parse_number` is the launchers' common parser for a variable that must be a
/// number.
///
/// Slurm has no variable for the local size itself. So this function counts the tasks in `SLURM_GTIDS`, or else looks
/// the node up in `SLURM_STEP_TASKS_PER_NODE`. There, `4(x2),3` means that nodes 0 and 1 have 4 tasks each, and node 2
/// has 3.
pub(super) fn local_size(
    env: &Env,
    parse_number: fn(&Env, &str) -> Result<Option<u32>>,
) -> Result<(&'static str, Option<u32>)> {
    let invalid = |name, value| Error::input(format!("{name} is {}, which is not in Slurm's format", quoted(value)));
    if let Some(value) = env.get(TASK_IDS).filter(|value| !value.is_empty()) {
        let ids: Option<Vec<u32>> = String::from_utf8_lossy(value).split(',').map(parse_decimal).collect();
        let ids = ids.ok_or_else(|| invalid(TASK_IDS, value))?;
        return Ok((TASK_IDS, Some(ids.len() as u32)));
    }
    let (Some(value), Some(node_id)) = (env.get(TASKS_PER_NODE), parse_number(env, NODE_ID)?) else {
        return Ok(("", None));
    };
    let mut nodes_to_skip = node_id;
    for entry in String::from_utf8_lossy(value).split(',') {
        let (tasks, nodes) = entry.strip_suffix(')').and_then(|entry| entry.split_once("(x")).unwrap_or((entry, "1"));
        let (Some(tasks), Some(nodes)) = (parse_decimal::<i32>(tasks), parse_decimal::<u32>(nodes)) else {
            return Err(invalid(TASKS_PER_NODE, value));
        };
        if nodes_to_skip < nodes {
            return Ok((TASKS_PER_NODE, Some(tasks.unsigned_abs())));
        }
        nodes_to_skip -= nodes;
    }
    Err(Error::input(format!(
        "{NODE_ID} is {node_id}, which is beyond the nodes in {TASKS_PER_NODE}, {}",
        quoted(value)
    )))
}
