//! NVLinks between devices, from what NVML says about each card.

use crate::model::{DeviceInfo, Link, LinkKind};
use crate::probe::NvmlCard;

/// Each device's links to the others, or `None` if NVML does not show its card.
///
/// NVML ignores the mask, but it does not show a card that a device cgroup denies, such as another rank's. The links
/// towards such a card are still known from the cards that NVML does show.
pub(crate) fn links(cards: &[NvmlCard], devices: &[&DeviceInfo]) -> Vec<Option<Vec<Link>>> {
    let owners: Vec<Option<&NvmlCard>> =
        devices.iter().map(|device| cards.iter().find(|card| card.is_that_of(device))).collect();
    let links_of = |at: usize| {
        let own = owners[at]?;
        let to_peer = |peer: usize| match owners[peer] {
            Some(other) => between(own, other, peer),
            None => between(own, &assumed_card(devices[peer], devices[at], own)?, peer),
        };
        Some((0..devices.len()).filter(|&peer| peer != at).filter_map(to_peer).collect())
    };
    (0..devices.len()).map(links_of).collect()
}

/// What NVML would say about the card of `denied`. On a board with NVSwitches, all GPUs of one model are wired alike.
fn assumed_card(denied: &DeviceInfo, own: &DeviceInfo, own_card: &NvmlCard) -> Option<NvmlCard> {
    Some(NvmlCard {
        switch_links: if denied.name == own.name { own_card.switch_links } else { 0 },
        ..NvmlCard::new(denied.pci?, denied.uuid, denied.is_mig_instance())
    })
}

fn between(own: &NvmlCard, other: &NvmlCard, peer: usize) -> Option<Link> {
    // MIG turns a card's NVLinks off.
    if own.is_in_mig_mode || other.is_in_mig_mode {
        return None;
    }
    let direct = own.nvlinks.iter().filter(|&&far_end| far_end == other.pci).count() as u32;
    let count = if direct > 0 { direct } else { own.switch_links.min(other.switch_links) };
    (count > 0).then_some(Link { peer, kind: LinkKind::NvLink, count: Some(count), is_switched: direct == 0 })
}
