//! Gives the devices that a runtime reported their card, index and part from the kernel's files.

use super::reply::Listing;
use crate::model::device::Unit;
use crate::model::node::{Facts, Node};
use crate::model::pci::PciAddress;
use crate::model::uuid::Style;
use crate::model::words::Vendor;

/// Cards that the files did not show are added to `node`.
pub(crate) fn place(node: &mut Node, predicted: &[Unit], listing: Listing) -> Vec<Unit> {
    let mut units = listing.units;
    for (ordinal, unit) in units.iter_mut().enumerate() {
        // The host bridge's address is what a GPU that is not on PCI reports.
        unit.pci = unit
            .pci
            .filter(|&pci| pci != PciAddress::from_location(0, 0))
            .and_then(|pci| with_domain(node, unit.vendor, pci));
        match unit.vendor {
            Some(Vendor::Nvidia) => place_nvidia(node, unit),
            Some(Vendor::Amd) => place_amd(node, unit, predicted.get(ordinal).filter(|_| listing.hides_partitions)),
            _ => {}
        }
        if let Some((vendor, pci)) = unit.vendor.zip(unit.pci) {
            let card = node.card_mut(vendor, pci);
            unit.part.iter().chain(&unit.tiles).for_each(|&part| card.add_part(part));
        }
    }
    for unit in &mut units {
        let Some((vendor, pci)) = unit.vendor.zip(unit.pci) else { continue };
        unit.index = node.index(vendor, pci);
        unit.product = node.gpus.iter().find(|gpu| gpu.pci == Some(pci)).map_or(0, |gpu| gpu.product);
        // Partition 0 has the card's own address, and is known by its siblings.
        if vendor == Vendor::Amd && unit.part.is_none() && !node.card_mut(vendor, pci).parts.is_empty() {
            node.card_mut(vendor, pci).add_part(0);
            unit.part = Some(0);
        }
    }
    units
}

/// An address with no domain is that of the one card that fits; where several fit, it names none.
fn with_domain(node: &Node, vendor: Option<Vendor>, pci: PciAddress) -> Option<PciAddress> {
    if pci.domain != PciAddress::UNKNOWN_DOMAIN {
        return Some(pci);
    }
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let mut domains = cards
        .iter()
        .filter(|card| (card.pci.bus, card.pci.device) == (pci.bus, pci.device))
        .map(|card| card.pci.domain);
    let domain = domains.next().unwrap_or(0);
    domains.all(|other| other == domain).then_some(PciAddress { domain, ..pci })
}

fn place_nvidia(node: &Node, unit: &mut Unit) {
    // In a virtual machine the driver's domain can differ from the kernel's, so the UUID decides.
    if let Some(gpu) = node.gpus.iter().find(|gpu| gpu.uuid.is_some() && gpu.uuid == unit.uuid) {
        let is_same_slot =
            |theirs: PciAddress| gpu.pci.is_some_and(|ours| (ours.bus, ours.device) == (theirs.bus, theirs.device));
        unit.pci = unit.pci.filter(|&theirs| !is_same_slot(theirs)).or(gpu.pci);
        return;
    }
    // CUDA's bytes do not say that they are an instance's, but another UUID on a split card must be.
    let parts = unit.pci.and_then(|pci| node.card(Vendor::Nvidia, pci)).map_or(&[][..], |card| &node.cards[card].parts);
    if let Some(uuid) = unit.uuid.as_mut().filter(|_| !parts.is_empty()) {
        uuid.style = Style::Mig;
    }
}

/// `predicted` is given only where the runtime's addresses do not tell partitions apart.
fn place_amd(node: &Node, unit: &mut Unit, predicted: Option<&Unit>) {
    let Some(reported) = unit.pci else { return };
    let card = if node.card(Vendor::Amd, reported).is_some() { reported } else { reported.first_function() };
    let alike = || node.gpus.iter().filter(|gpu| gpu.pci == Some(card) && gpu.uuid == unit.uuid);
    let at_address = alike().find(|gpu| matches!(&gpu.facts, Facts::Amd(facts) if facts.location == reported));
    let part = match (alike().next(), alike().nth(1), at_address) {
        (Some(only), None, _) if card == reported => only.part,
        (_, Some(_), _) if predicted.is_some_and(|guess| guess.pci == Some(card)) => {
            predicted.and_then(|guess| guess.part)
        }
        (_, _, Some(gpu)) => gpu.part,
        _ => (card != reported).then_some(reported.function.into()),
    };
    (unit.pci, unit.part) = (Some(card), part);
}
