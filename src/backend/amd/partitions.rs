//! Works out which GPUs are partitions, and of which card.
//!
//! A card such as the MI300X can be split into partitions, and each partition is a KFD node of its own. KFD and the
//! runtimes report a *location* for each GPU, which is the card's PCI address with the partition's number in place of
//! the PCI function. visdev turns a location into the card's real address and a part number. With two cards that have
//! two partitions each:
//!
//! ```text
//! KFD node    location        card            part
//! 2           0000:05:00.0    0000:05:00.0    0
//! 3           0000:05:00.1    0000:05:00.0    1
//! 4           0000:26:00.0    0000:26:00.0    0
//! 5           0000:26:00.1    0000:26:00.0    1
//! ```
//!
//! Partition 0 looks exactly like a whole card, and normally only the card's other partitions show the difference. But
//! a device cgroup can hide those. Say that only KFD node 2 can be read:
//!
//! 1. Three KFD nodes are hidden, and only one card (26:00.0) has no readable KFD node. Whole cards cannot account for
//!    all three, so some of the hidden KFD nodes must be partitions.
//! 2. The file `current_compute_partition` of card 05:00.0 says `DPX`, which confirms that KFD node 2 is a partition.
//! 3. There are four GPUs on two cards, so each card is assumed to have the parts 0 and 1.
//!
//! `read.rs` calls [`assign_parts`] for the kernel's GPUs. A query calls [`identify`] and then
//! [`number_first_partitions`] for the devices in a runtime's reply.

use super::names::KFD_NODES;
use crate::files::{Reader, pci};
use crate::model::{Code, DeviceInfo, Doubt, Gpu, Node, PciAddress, Vendor, limits};
use crate::text::abbreviated_list;

/// Sets the `parts` of each card and the `part` of each GPU, and adds a doubt if KFD and amdgpu disagree about the
/// cards.
///
/// `unreadable_count` is the number of KFD nodes that failed with an error, and that `node.gpus` therefore lacks.
pub(super) fn assign_parts(reader: &mut Reader, node: &mut Node, unreadable_count: usize) {
    // At first every GPU counts as a partition, so that a whole card has the single part 0. `find_or_add_card` adds a
    // card that amdgpu does not list, so amdgpu's cards are counted before that.
    let amdgpu_cards = node.cards_of(Vendor::Amd).len();
    let readable: Vec<(PciAddress, u32)> = node.gpus.iter().filter_map(card_and_partition).collect();
    for &(pci, part) in &readable {
        node.find_or_add_card(Vendor::Amd, pci).add_part(part);
    }
    let cards_without_gpu = node.cards_of(Vendor::Amd).iter().filter(|card| card.parts.is_empty());
    let counts = Counts {
        amdgpu_cards,
        readable_gpus: readable.len(),
        denied_gpus: node.gpus.len() - readable.len(),
        unreadable_gpus: unreadable_count,
        cards_without_gpu: cards_without_gpu.map(|card| card.pci).collect(),
    };
    node.doubts.extend(counts.mismatch_doubt(node));

    let card_range = node.card_range(Vendor::Amd);
    let gpus_per_card = (node.gpus.len() + unreadable_count) / card_range.len().max(1);
    let parts_per_card = gpus_per_card.min(limits::PARTS_PER_CARD as usize) as u32;
    let may_hide_partitions = counts.may_hide_partitions();
    for card in &mut node.cards[card_range] {
        let mut is_whole = card.parts == [0];
        if is_whole && may_hide_partitions {
            is_whole = !is_partitioned(reader, card.pci, &mut node.doubts);
        }
        if is_whole {
            card.parts.clear();
        } else if may_hide_partitions && parts_per_card > 1 {
            // A hidden KFD node does not tell which card it belongs to, but all cards are usually split in the same
            // way.
            for part in 0..parts_per_card {
                card.add_part(part);
            }
        }
    }

    for position in 0..node.gpus.len() {
        if let Some((pci, part)) = card_and_partition(&node.gpus[position]) {
            node.gpus[position].part = node.has_parts(Vendor::Amd, pci).then_some(part);
        }
    }
}

/// Returns the address of a GPU's card and the GPU's partition number, which is 0 for a whole card. Returns `None` for
/// a GPU whose KFD node a device cgroup denies.
fn card_and_partition(gpu: &Gpu) -> Option<(PciAddress, u32)> {
    let card = gpu.pci?;
    Some((card, u32::from(gpu.amd?.reported_address.function - card.function)))
}

/// The numbers of cards and of KFD nodes, from which hidden partitions and inconsistent files are inferred.
struct Counts {
    /// The cards in /sys/bus/pci/drivers/amdgpu.
    amdgpu_cards: usize,
    /// The KFD nodes that were read and are GPUs.
    readable_gpus: usize,
    /// The KFD nodes that a device cgroup denies.
    denied_gpus: usize,
    /// The KFD nodes that could not be read for another reason.
    unreadable_gpus: usize,
    /// The cards that no readable KFD node belongs to.
    cards_without_gpu: Vec<PciAddress>,
}

impl Counts {
    fn hidden_gpus(&self) -> usize {
        self.denied_gpus + self.unreadable_gpus
    }

    /// Returns whether more KFD nodes are hidden than whole cards can account for.
    fn may_hide_partitions(&self) -> bool {
        self.hidden_gpus() > self.cards_without_gpu.len() || (self.amdgpu_cards == 0 && self.hidden_gpus() > 0)
    }

    /// Returns a doubt if the KFD nodes do not match amdgpu's cards. Each readable GPU must have been added to its card
    /// as a part.
    fn mismatch_doubt(&self, node: &Node) -> Option<Doubt> {
        let cards = node.cards_of(Vendor::Amd);
        let distinct_locations: usize = cards.iter().map(|card| card.parts.len()).sum();
        if distinct_locations < self.readable_gpus {
            Some(Doubt::unknown(Code::BAD_KERNEL_FILE, format!("two nodes in {KFD_NODES} have the same PCI address")))
        } else if self.amdgpu_cards > 0 && cards.len() > self.amdgpu_cards {
            let message = "KFD has a GPU that amdgpu does not list, so the indices may be wrong";
            Some(Doubt::assumed(Code::BAD_KERNEL_FILE, message))
        } else if self.amdgpu_cards == 0 && self.denied_gpus > 0 {
            let message = "amdgpu lists no cards, so the indices count only the GPUs that this process may use";
            Some(Doubt::assumed(Code::BAD_KERNEL_FILE, message))
        } else if self.cards_without_gpu.len() > self.hidden_gpus() && node.doubts.is_empty() {
            let addresses = abbreviated_list(&self.cards_without_gpu);
            let message = format!(
                "KFD has no node for at least one card ({addresses}), so visdev assumes that ROCr does not support \
                 such a card"
            );
            Some(Doubt::assumed(Code::UNKNOWN_PRODUCT, message))
        } else {
            None
        }
    }
}

/// Reads a card's partition mode, which is the only sign of partitions when a device cgroup allows only partition 0.
///
/// The mode `SPX` means a single partition, that is, a whole card. The other modes are named like `DPX` and `CPX`.
fn is_partitioned(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> bool {
    let path = pci::file_path(pci, "current_compute_partition");
    match reader.read_value(&path, |mode| (mode.len() == 3 && mode.ends_with("PX")).then(|| mode != "SPX")) {
        Ok(is_partitioned) => is_partitioned,
        Err(error) => {
            doubts.push(error.to_assumed_doubt(&path, "that card is assumed to have no partitions"));
            false
        }
    }
}

/// Returns the PCI address of the card that a GPU's location belongs to.
///
/// The function bits of a location are normally a partition number, and are cleared. But amdgpu may be bound to that
/// very PCI function, as with an SR-IOV virtual function, and the location is then a card of its own.
pub(super) fn card_address(node: &Node, location: PciAddress) -> PciAddress {
    if node.card_position(Vendor::Amd, location).is_some() { location } else { location.first_function() }
}

/// Replaces the location that a runtime reported for `device` with the card's address and the part number.
///
/// `predicted` is the predicted device at the same ordinal. It is given only for HIP before ROCm 6.2, which reports the
/// card's own address for every partition.
pub(super) fn identify(node: &Node, device: &mut DeviceInfo, predicted: Option<&DeviceInfo>) {
    let Some(location) = device.pci else { return };
    let card = card_address(node, location);
    // There can be several candidates, because the partitions of a card may share one UUID.
    let candidates: Vec<&Gpu> =
        node.gpus.iter().filter(|gpu| gpu.pci == Some(card) && gpu.uuid == device.uuid).collect();
    let at_location = candidates.iter().find(|gpu| gpu.amd.is_some_and(|details| details.reported_address == location));

    device.pci = Some(card);
    device.part = match (&candidates[..], predicted, at_location) {
        // The UUID alone identifies the GPU, even where the runtime leaves the partition out of the location.
        ([only], _, _) if card == location => only.part,
        // Neither the UUID nor the location tells the partitions apart, so the prediction is trusted.
        ([_, _, ..], Some(predicted), _) if predicted.pci == Some(card) => predicted.part,
        (_, _, Some(gpu)) => gpu.part,
        // The kernel's files do not show this GPU, so the location is all that is known.
        _ => (card != location).then_some(location.function.into()),
    };
}

/// Sets `part` to 0 for each device that has no part although its card has partitions.
///
/// Partition 0 has the card's own address, so [`identify`] can mistake that partition for a whole card. By the time of
/// this call, the partitions in the rest of the reply have been added to `node`.
pub(super) fn number_first_partitions(node: &Node, devices: &mut [DeviceInfo]) {
    for device in devices.iter_mut().filter(|device| device.vendor == Some(Vendor::Amd) && device.part.is_none()) {
        if device.pci.is_some_and(|pci| node.has_parts(Vendor::Amd, pci)) {
            device.part = Some(0);
        }
    }
}
