//! Whether a rank can see the other ranks' GPUs, which transfers between them may need.

use super::launcher::{self, Ranks};
use super::scene::node_devices;
use super::slurm;
use crate::backend::Situation;
use crate::model::{Code, Device, Env, Node, Note};

/// For `explain`, which has no pick.
pub(crate) fn of_list(situation: Situation, devices: &[Device]) -> Option<Note> {
    let Situation { backend, node, env, prediction, .. } = situation;
    let ranks = launcher::detect(env, &mut Vec::new()).ok()?;
    guess(node, devices, node_devices(node, backend.vendor(), devices, prediction.counts_cards), ranks, env)
}

/// Some of the node's devices are hidden, and the other ranks seem to have those.
pub(super) fn guess(node: &Node, visible: &[Device], node_devices: usize, ranks: Ranks, env: &Env) -> Option<Note> {
    let size = ranks.local_size.unwrap_or(ranks.local_rank + 1) as usize;
    // With no local size, the first of a job's ranks may well have neighbours.
    let size = if ranks.local_size.is_none() && ranks.size > Some(1) { size.max(2) } else { size };
    let in_use = slurm::gpus_on_node(env).unwrap_or(size);
    (size > 1 && (1..in_use.min(node_devices)).contains(&visible.len())).then(|| note(node))
}

pub(super) fn note(node: &Node) -> Note {
    let (cause, cure) = if node.gpus.iter().all(|gpu| gpu.is_granted()) {
        ("a mask", "leave the masks to `visdev run --bind first`, as with Slurm's --gpu-bind=none")
    } else {
        ("a cgroup or a container", "ask for GPUs by the node and not by the task, and use `visdev run --bind first`")
    };
    Note::info(Code::PEERS_HIDDEN, format!("{cause} hides other ranks' GPUs, which can break GPU IPC; {cure}"))
}
