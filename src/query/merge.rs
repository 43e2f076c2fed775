//! Gives the devices that a runtime reported their card, index and part from the kernel's files.

use crate::model::{Node, PciAddress, Unit, Vendor};
use crate::probe::Listing;
use crate::vendor;

/// What a GPU that is not on PCI reports.
const HOST_BRIDGE: PciAddress = PciAddress { domain: 0, bus: 0, device: 0, function: 0 };

/// Cards and parts that the files did not show are added to `node`.
pub(super) fn identify(node: &mut Node, predicted: &[Unit], listing: Listing) -> Vec<Unit> {
    let mut units = listing.units;
    for (ordinal, unit) in units.iter_mut().enumerate() {
        unit.pci = unit.pci.filter(|&pci| pci != HOST_BRIDGE).and_then(|pci| with_domain(node, unit.vendor, pci));
        if let Some(vendor) = unit.vendor {
            let guess = if listing.hides_partitions { predicted.get(ordinal) } else { None };
            vendor::of(vendor).identify(node, unit, guess);
            add_card_and_parts(node, unit);
        }
    }
    for unit in &mut units {
        let (Some(vendor), Some(pci)) = (unit.vendor, unit.pci) else { continue };
        unit.index = node.index(vendor, pci);
        unit.product = node.gpus.iter().find(|gpu| gpu.pci == Some(pci)).map_or(0, |gpu| gpu.product);
        vendor::of(vendor).identify_by_siblings(node, unit);
        add_card_and_parts(node, unit);
    }
    units
}

fn add_card_and_parts(node: &mut Node, unit: &Unit) {
    let (Some(vendor), Some(pci)) = (unit.vendor, unit.pci) else { return };
    let card = node.card_mut(vendor, pci);
    for &part in unit.part.iter().chain(&unit.tiles) {
        card.add_part(part);
    }
}

/// An address with no domain is that of the one card that fits; where several fit, it names none.
fn with_domain(node: &Node, vendor: Option<Vendor>, pci: PciAddress) -> Option<PciAddress> {
    if pci.domain != PciAddress::UNKNOWN_DOMAIN {
        return Some(pci);
    }
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let mut domains = cards.iter().filter(|card| card.pci.slot() == pci.slot()).map(|card| card.pci.domain);
    let domain = domains.next().unwrap_or(0);
    domains.all(|other| other == domain).then_some(PciAddress { domain, ..pci })
}
