//! Which of one node's ranks have which of its devices.

use super::job::{LoggedPick, Texts};
use super::verdict::{Layout, Shared};
use crate::model::colliding;
use crate::text::with_part;

/// One rank's use of one device.
struct DeviceUse<'a> {
    key: &'a str,
    local_rank: u32,
    /// The index and the part.
    number: Option<(u32, Option<u32>)>,
}

impl DeviceUse<'_> {
    fn label(&self) -> String {
        self.number.map_or_else(|| self.key.to_owned(), |(index, part)| with_part(index, part))
    }
}

pub(super) fn layout(node: &[LoggedPick], texts: &Texts, missing: usize) -> Layout {
    let mut uses = Vec::new();
    for rank in node {
        let local_rank = rank.local_rank;
        let number = rank.index.map(|index| (index, rank.part));
        uses.extend(rank.key.map(|key| DeviceUse { key: &texts[key], local_rank, number }));
        uses.extend(rank.other_keys.iter().map(|&key| DeviceUse { key: &texts[key], local_rank, number: None }));
    }
    uses.sort_unstable_by_key(|one| (one.key, one.local_rank, one.number));
    let mut devices = colliding(&uses, |one| one.key);
    let shared = devices.iter().filter(|users| users.len() > 1).map(|users| Shared {
        device: users[0].label(),
        key: users[0].key.to_owned(),
        local_ranks: users.iter().map(|one| one.local_rank).collect(),
    });
    let shared = shared.collect();
    devices.sort_by_key(|users| (users[0].number.is_none(), users[0].number));

    let mut names: Vec<&str> = node.iter().filter_map(|rank| Some(&texts[rank.name?])).collect();
    names.sort_unstable();
    names.dedup();
    let node_devices = node.iter().map(|rank| rank.node_devices).max().unwrap_or(0);
    // A folded card does not say how many devices it stands for.
    let is_counted = node.iter().all(|rank| !rank.is_folded);
    Layout {
        ranks: node.len(),
        node_devices,
        idle: if is_counted { node_devices.saturating_sub(devices.len() as u32) } else { 0 },
        names: names.into_iter().map(str::to_owned).collect(),
        devices: devices.iter().map(|users| users[0].label()).collect(),
        shared,
        indices: devices.iter().filter(|users| users[0].number.is_some()).count(),
        is_even: is_even(devices.iter().map(|users| users.len())),
        missing,
    }
}

/// Whether no device has two ranks more than another.
pub(super) fn is_even(loads: impl Iterator<Item = usize> + Clone) -> bool {
    loads.clone().max().unwrap_or(0) <= loads.min().unwrap_or(0) + 1
}
