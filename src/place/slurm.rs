//! What Slurm's variables say beyond a rank's number.

use crate::model::{Env, Error, Result};
use crate::text::{decimal, quoted};

const TASKS: &str = "SLURM_GTIDS";
const TASKS_PER_NODE: &str = "SLURM_STEP_TASKS_PER_NODE";
const NODE: &str = "SLURM_NODEID";
const PTY: &str = "SLURM_PTY_PORT";
const TASK_PROCESS: &str = "SLURM_TASK_PID";
pub(super) const GPUS_ON_NODE: &str = "SLURM_GPUS_ON_NODE";
const GPUS_PER_TASK: &str = "SLURM_GPUS_PER_TASK";
pub(super) const VARIABLES: [&str; 7] = [TASKS, TASKS_PER_NODE, NODE, PTY, TASK_PROCESS, GPUS_ON_NODE, GPUS_PER_TASK];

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

/// The GPUs that the step has on this node.
pub(super) fn gpus_on_node(env: &Env) -> Option<usize> {
    count(env, GPUS_ON_NODE).filter(|&gpus| gpus > 0).map(|gpus| gpus as usize)
}

pub(super) fn gpus_per_task(env: &Env) -> Option<usize> {
    count(env, GPUS_PER_TASK).map(|gpus| gpus as usize)
}

/// A number that only leads to advice, so a garbled one is no error. A type may come first, as in `a100:2`.
fn count(env: &Env, name: &str) -> Option<u32> {
    decimal(std::str::from_utf8(env.get(name)?).ok()?.rsplit(':').next()?.trim())
}

/// Slurm has no variable for it: count the node's tasks, or look the node up in a list such as `4(x2),3`.
/// Gives the name of the variable too. `number` reads one that must be a number.
pub(super) fn local_size(
    env: &Env,
    number: fn(&Env, &str) -> Result<Option<u32>>,
) -> Result<(&'static str, Option<u32>)> {
    let garbled = |name, value| Error::input(format!("{name} is {}, which Slurm would not write", quoted(value)));
    if let Some(tasks) = env.get(TASKS).filter(|tasks| !tasks.is_empty()) {
        let ids: Option<Vec<u32>> = String::from_utf8_lossy(tasks).split(',').map(decimal).collect();
        return Ok((TASKS, Some(ids.ok_or_else(|| garbled(TASKS, tasks))?.len() as u32)));
    }
    let (Some(counts), Some(mut node)) = (env.get(TASKS_PER_NODE), number(env, NODE)?) else {
        return Ok(("", None));
    };
    for run in String::from_utf8_lossy(counts).split(',') {
        let (count, nodes) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let (count, nodes) =
            decimal::<i32>(count).zip(decimal::<u32>(nodes)).ok_or_else(|| garbled(TASKS_PER_NODE, counts))?;
        match node.checked_sub(nodes) {
            Some(rest) => node = rest,
            None => return Ok((TASKS_PER_NODE, Some(count.unsigned_abs()))),
        }
    }
    Err(Error::input(format!("{NODE} is beyond the nodes in {TASKS_PER_NODE}, {}", quoted(counts))))
}
