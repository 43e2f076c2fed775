//! Whether a rank can see the other ranks' GPUs, which transfers between them may need.

use super::launcher::{self, Rank};
use crate::advice::allocation::slurm_gpu_count;
use crate::backend::Context;
use crate::model::{Card, Code, Device, Note};

/// For `explain`, which has no pick.
pub(crate) fn of_list(context: Context, devices: &[Device]) -> Option<Note> {
    guess(context, devices, launcher::detect(context.env, &mut Vec::new()).ok()?)
}

/// Some of the node's devices are hidden, and the other ranks seem to have those.
pub(super) fn guess(context: Context, visible: &[Device], rank: Rank) -> Option<Note> {
    // With no local size, the first of a job's ranks may well have neighbours.
    let size = if rank.local_size.is_none() && rank.size > Some(1) {
        rank.min_local_size().max(2)
    } else {
        rank.min_local_size()
    };
    let in_use = slurm_gpu_count(context.env).unwrap_or(size).min(node_devices(context, visible, false));
    (size > 1 && (1..in_use).contains(&visible.len())).then(|| note(context))
}

pub(super) fn note(context: Context) -> Note {
    let binding = if context.backend.keeps_order {
        "`visdev run --bind first`"
    } else {
        "`visdev run --bind none` with VISDEV_ORDINAL"
    };
    let cause = if context.node.gpus.iter().all(|gpu| gpu.is_granted()) { "a mask" } else { "a cgroup or a container" };
    let cure = "ask for GPUs by the node and not by the task";
    let message = format!("{cause} hides other ranks' GPUs, which can break GPU IPC; {cure}, and use {binding}");
    Note::info(Code::PEERS_HIDDEN, message)
}

/// How many devices of the kind that `visible` holds the whole node has. Where the runtime counts cards and no mask
/// has split one, a card is one device, unless they are counted `by_tiles`. An integrated GPU does not count beside a
/// discrete one.
pub(super) fn node_devices(context: Context, visible: &[Device], by_tiles: bool) -> usize {
    let Context { backend, node, prediction, .. } = context;
    let is_whole = |device: &Device| {
        let tiles = device.info.card(node).map_or(0, |card| node.cards[card].parts.len());
        device.part().is_none() && device.tiles().len() == tiles
    };
    let counts_cards = prediction.counts_cards && !by_tiles && visible.iter().all(is_whole);
    let devices = |card: &Card| if counts_cards { 1 } else { card.devices() };
    let cards = backend.vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let all = cards.iter().map(devices).sum::<usize>().max(visible.len());
    let integrated = cards.iter().filter(|card| node.is_integrated(card)).count();
    if integrated < all { all - integrated } else { all }
}
