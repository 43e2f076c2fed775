//! NVLinks between the visible devices, from what NVML says of each card.

use crate::model::{Device, Link, LinkKind};
use crate::probe::NvmlCard;

/// Each device's links to the others, or `None` if NVML does not have its card.
pub(crate) fn links(cards: &[NvmlCard], devices: &[Device]) -> Vec<Option<Vec<Link>>> {
    // NVML ignores the mask, so its numbers are of no use.
    let owners: Vec<Option<&NvmlCard>> =
        devices.iter().map(|device| cards.iter().find(|card| card.is_that_of(&device.info))).collect();
    let links_of = |(ordinal, own): (usize, &Option<&NvmlCard>)| {
        let own = (*own)?;
        let peers = owners.iter().enumerate().filter(|&(peer, _)| peer != ordinal);
        Some(peers.filter_map(|(peer, other)| between(own, (*other)?, peer)).collect())
    };
    owners.iter().enumerate().map(links_of).collect()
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
