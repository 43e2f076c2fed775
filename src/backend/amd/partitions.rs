//! Which cards are split into partitions. Each partition is a KFD node of its own, and all share one card's address.

use super::KFD_NODES;
use crate::files::{Reader, pci};
use crate::model::{Code, DeviceInfo, Doubt, Gpu, Node, PciAddress, Vendor, limits};
use crate::text::abbreviated_list;

/// Gives partitions their `part`, and checks the KFD nodes against the cards that the driver lists.
/// The `unread` nodes, like denied ones, may be partitions.
pub(super) fn find(reader: &mut Reader, node: &mut Node, unread: usize) {
    let listed = node.cards_of(Vendor::Amd).len();
    let seen: Vec<(PciAddress, u32)> = node.gpus.iter().filter_map(card_and_partition).collect();
    for &(pci, part) in &seen {
        node.card_mut(Vendor::Amd, pci).add_part(part);
    }
    let unseen_cards = node.cards_of(Vendor::Amd).iter().filter(|card| card.parts.is_empty());
    let count = Count {
        listed,
        seen: seen.len(),
        denied: node.gpus.len() - seen.len(),
        unread,
        unseen: unseen_cards.map(|card| card.pci).collect(),
    };
    node.doubts.extend(count.doubt(node));

    let span = node.card_range(Vendor::Amd);
    let parts_each = ((node.gpus.len() + unread) / span.len().max(1)).min(limits::PARTS as usize) as u32;
    for card in &mut node.cards[span] {
        let may_hide = count.may_hide_partitions();
        if card.parts == [0] && !(may_hide && is_partitioned(reader, card.pci, &mut node.doubts)) {
            card.parts.clear();
        } else if may_hide && parts_each > 1 {
            // The cgroup hides which card has how many, but as a rule all are split alike.
            for part in 0..parts_each {
                card.add_part(part);
            }
        }
    }
    for at in 0..node.gpus.len() {
        if let Some((pci, part)) = card_and_partition(&node.gpus[at]) {
            node.gpus[at].part = node.has_parts(Vendor::Amd, pci).then_some(part);
        }
    }
}

fn card_and_partition(gpu: &Gpu) -> Option<(PciAddress, u32)> {
    let card = gpu.pci?;
    Some((card, u32::from(gpu.amd?.location.function - card.function)))
}

struct Count {
    /// The cards in the driver's folder.
    listed: usize,
    /// The GPU nodes that were read, those that a cgroup denied, and those that could not be read for another cause.
    seen: usize,
    denied: usize,
    unread: usize,
    /// The cards for which no node was read.
    unseen: Vec<PciAddress>,
}

impl Count {
    fn hidden(&self) -> usize {
        self.denied + self.unread
    }

    /// Whether more nodes are hidden than the unseen cards account for.
    fn may_hide_partitions(&self) -> bool {
        self.hidden() > self.unseen.len() || self.listed == 0 && self.hidden() > 0
    }

    fn doubt(&self, node: &Node) -> Option<Doubt> {
        let cards = node.cards_of(Vendor::Amd);
        if cards.iter().map(|card| card.parts.len()).sum::<usize>() < self.seen {
            Some(Doubt::unknown(Code::BAD_KERNEL_FILE, format!("two nodes in {KFD_NODES} have one PCI address")))
        } else if self.listed > 0 && cards.len() > self.listed {
            Some(Doubt::assumed(
                Code::BAD_KERNEL_FILE,
                "KFD has a GPU that amdgpu does not list, so indices may be off",
            ))
        } else if self.listed == 0 && self.denied > 0 {
            let message = "amdgpu lists no cards, so indices count only the GPUs that are not denied";
            Some(Doubt::assumed(Code::BAD_KERNEL_FILE, message))
        } else if self.unseen.len() > self.hidden() && node.doubts.is_empty() {
            let unseen = abbreviated_list(&self.unseen);
            let message = format!("KFD has no node for some of {unseen}, so ROCr is assumed not to support them");
            Some(Doubt::assumed(Code::UNKNOWN_PRODUCT, message))
        } else {
            None
        }
    }
}

/// The only sign of partitioning when a cgroup allows partition 0 alone.
fn is_partitioned(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> bool {
    let path = pci::file(pci, "current_compute_partition");
    match reader.value(&path, |mode| (mode.len() == 3 && mode.ends_with("PX")).then(|| mode != "SPX")) {
        Ok(is_partitioned) => is_partitioned,
        Err(error) => {
            doubts.push(error.assumed(&path, "that card is assumed to be whole"));
            false
        }
    }
}

/// The function bits of a location hold the partition, unless the driver is bound to that very function, as with
/// SR-IOV.
pub(super) fn card_at(node: &Node, location: PciAddress) -> PciAddress {
    if node.card(Vendor::Amd, location).is_some() { location } else { location.first_function() }
}

/// The runtimes report a partition as a PCI function of its card, and partitions can share one UUID.
pub(super) fn identify(node: &Node, device: &mut DeviceInfo, guess: Option<&DeviceInfo>) {
    let Some(reported) = device.pci else { return };
    let card = card_at(node, reported);
    let alike: Vec<&Gpu> = node.gpus.iter().filter(|gpu| gpu.pci == Some(card) && gpu.uuid == device.uuid).collect();
    let at_address = alike.iter().find(|gpu| gpu.amd.is_some_and(|facts| facts.location == reported));
    device.pci = Some(card);
    device.part = match (&alike[..], guess, at_address) {
        ([only], _, _) if card == reported => only.part,
        ([_, _, ..], Some(guess), _) if guess.pci == Some(card) => guess.part,
        (_, _, Some(gpu)) => gpu.part,
        _ => (card != reported).then_some(reported.function.into()),
    };
}

/// Partition 0 has the card's own PCI address, so only the card's other partitions show that the device is a partition.
pub(super) fn number_first_partitions(node: &Node, devices: &mut [DeviceInfo]) {
    for device in devices.iter_mut().filter(|device| device.vendor == Some(Vendor::Amd) && device.part.is_none()) {
        if device.pci.is_some_and(|pci| node.has_parts(Vendor::Amd, pci)) {
            device.part = Some(0);
        }
    }
}
