//! Predicts Level Zero's list from the node and the environment, as seen on compute-runtime 26.27.
//!
//! The driver takes five steps, and so does [`predict`]:
//!
//! 1. Choose the hierarchy, and sort the cards by PCI address.
//! 2. Number the cards under COMPOSITE, or else the tiles.
//! 3. Apply the mask, which gives a set of tiles for each card. The order of the mask's entries has no effect.
//! 4. Group the remaining cards by product family.
//! 5. Make the devices for each card's remaining tiles.
//!
//! For example, take two cards with two tiles each, written as `card.tile`:
//!
//! | Hierarchy | The mask counts    | Mask    | The list has                        |
//! |-----------|--------------------|---------|-------------------------------------|
//! | FLAT      | 0.0, 0.1, 1.0, 1.1 | `3,0`   | tile 0.0, then tile 1.1             |
//! | COMPOSITE | cards 0 and 1      | `1,0.1` | tile 0.1, then the whole of card 1  |

use super::products::{Family, which_are_max};
use super::variables::{self, HIERARCHY, Hierarchy, MASKS, ORDERS};
use crate::files::pci;
use crate::mask::{Base, Number};
use crate::model::{
    Code, DeviceInfo, Doubt, Env, Gpu, IntelGpu, MaskTarget, Node, Prediction, Stage, Uuid, UuidStyle, Vendor,
};
use crate::sort::CompactSort;

/// One of Intel's cards, with what is needed to make its devices.
struct IntelCard<'a> {
    node: &'a Node,
    gpu: &'a Gpu,
    /// The content of `gpu.intel`.
    intel: IntelGpu,
}

pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let hierarchy = Hierarchy::effective(node, env);
    let cards = sorted_cards(node, env);
    let (card_of_device, unmasked): (Vec<usize>, Vec<DeviceInfo>) =
        numbered_devices(&cards, hierarchy).into_iter().unzip();

    let stage =
        env.first_set(&MASKS).map(|(variable, mask)| variables::parse_mask(&unmasked, hierarchy, variable, mask));
    let targets = match &stage {
        Some(stage) => stage.kept(),
        None => (0..unmasked.len()).map(MaskTarget::whole).collect(),
    };
    let mut tiles_by_card = vec![Vec::new(); cards.len()];
    for target in targets {
        let card = card_of_device[target.position];
        match target.tile.or(unmasked[target.position].part) {
            Some(tile) => tiles_by_card[card].push(tile),
            None => tiles_by_card[card].extend(0..cards[card].intel.tiles),
        }
    }

    // Each product family gets a driver handle of its own, and the list goes through the handles in turn.
    let mut kept: Vec<_> = cards.iter().zip(tiles_by_card).filter(|(_, tiles)| !tiles.is_empty()).collect();
    kept.compact_sort_by_key(|(card, _)| Family::from_gpu(card.gpu));
    let visible = kept.into_iter().flat_map(|(card, tiles)| card.devices(tiles, hierarchy)).collect();

    let doubts = doubts(node, env, hierarchy, stage.as_ref());
    Prediction {
        unmasked,
        stages: stage.into_iter().collect(),
        visible,
        mask_counts_cards: hierarchy == Hierarchy::Composite,
        hierarchy: Some(hierarchy.as_str()),
        doubts,
        ..Prediction::default()
    }
}

/// Returns the tiles of `card`, a device that has sub-devices. Each tile is returned as COMPOSITE would show it under a
/// mask that names only that tile.
pub(super) fn tiles_of(node: &Node, card: &DeviceInfo) -> Vec<DeviceInfo> {
    let Some(gpu) = node.gpus.iter().find(|gpu| gpu.pci == card.pci) else { return Vec::new() };
    let Some(intel) = gpu.intel else { return Vec::new() };
    let intel_card = IntelCard { node, gpu, intel };
    card.tiles.iter().flat_map(|&tile| intel_card.devices(vec![tile], Hierarchy::Composite)).collect()
}

/// Returns the cards sorted by PCI address. An integrated GPU comes last, unless `ZE_ENABLE_PCI_ID_DEVICE_ORDER` is a
/// number other than 0.
fn sorted_cards<'a>(node: &'a Node, env: &Env) -> Vec<IntelCard<'a>> {
    let order = env.first_set(&ORDERS).and_then(|(_, value)| Number::parse(value, Base::Decimal));
    let is_by_address_only = order.is_some_and(|number| number.signed() != 0);
    let mut cards: Vec<_> =
        node.gpus.iter().filter_map(|gpu| Some(IntelCard { node, gpu, intel: gpu.intel? })).collect();
    cards.compact_sort_by_key(|card| {
        let comes_last = !is_by_address_only && Family::from_gpu(card.gpu) == Family::Integrated;
        (comes_last, card.gpu.pci)
    });
    cards
}

/// Returns the devices that the mask's numbers count, each with the position of its card in `cards`.
///
/// A card that cannot be opened, or that a probe has shown the driver to skip, gets no number in the mask. Such a card
/// still counts towards `host_number`, which is the number that a device would have if every card were usable.
fn numbered_devices(cards: &[IntelCard], hierarchy: Hierarchy) -> Vec<(usize, DeviceInfo)> {
    let mut devices = Vec::new();
    let mut host_number = 0;
    for (position, card) in cards.iter().enumerate() {
        for device in card.devices((0..card.intel.tiles).collect(), hierarchy) {
            if card.gpu.is_granted() && !card.gpu.is_missing_from_probe {
                devices.push((position, DeviceInfo { host_number, ..device }));
            }
            host_number += 1;
        }
    }
    devices
}

/// Returns the reasons why the real driver may differ from the prediction. `stage` is the parsed mask, if one is set.
fn doubts(node: &Node, env: &Env, hierarchy: Hierarchy, stage: Option<&Stage>) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    let are_max = which_are_max(node);
    if !are_max.is_empty() {
        doubts.extend(variables::override_doubt(env, &are_max));
    }
    let have_different_defaults = are_max.contains(&true) && are_max.contains(&false);
    if have_different_defaults && Hierarchy::from_env(env).is_none() && node.is_in_directory_order {
        let message = format!(
            "the first card in {} sets the default hierarchy to {}, and another card may be first after a reboot; \
             set {HIERARCHY}",
            pci::DRI_BY_PATH,
            hierarchy.as_str()
        );
        doubts.push(Doubt::assumed(Code::HIERARCHY_ASSUMED, message).with_variable(HIERARCHY));
    }
    if let Some(stage) = stage.filter(|stage| variables::has_binary_number(stage)) {
        let message = "Level Zero reads a `0b` number as binary only when built against glibc 2.38 or later";
        doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(stage.variable));
    }
    doubts
}

impl IntelCard<'_> {
    /// Returns the devices that the driver makes for this card if the mask keeps `tiles`, which may be in any order.
    fn devices(&self, mut tiles: Vec<u32>, hierarchy: Hierarchy) -> Vec<DeviceInfo> {
        tiles.compact_sort();
        tiles.dedup();
        let is_multi_tile_card = self.intel.tiles > 1;
        let has_sub_devices = tiles.len() > 1 || (is_multi_tile_card && hierarchy == Hierarchy::Combined);
        let sub_device_count = if has_sub_devices { tiles.len() } else { 0 };
        let make_device = |part, tiles| {
            let uuid = self.uuid(part, sub_device_count);
            DeviceInfo { part, tiles, uuid, ..DeviceInfo::from_gpu(self.node, Vendor::Intel, self.gpu) }
        };
        if !is_multi_tile_card {
            vec![make_device(None, Vec::new())]
        } else if hierarchy == Hierarchy::Composite && tiles.len() > 1 {
            vec![make_device(None, tiles)]
        } else {
            tiles.into_iter().map(|tile| make_device(Some(tile), Vec::new())).collect()
        }
    }

    /// Builds the UUID of one tile, or of the whole card, as the driver's `Device::getUuid` does.
    ///
    /// The UUID starts with the card's serial number if the card has more telemetry sources than the driver has made
    /// sub-devices. Otherwise the UUID starts with the PCI vendor id, device id, revision and address. The last byte is
    /// the tile plus one, or 0 for a whole card. Returns `None` if the revision is needed and could not be read.
    fn uuid(&self, tile: Option<u32>, sub_device_count: usize) -> Option<Uuid> {
        let mut bytes = [0; 16];
        if let Some(serial) = self.intel.serial.as_ref().filter(|serial| serial.telemetry_nodes > sub_device_count) {
            bytes[..8].copy_from_slice(&serial.bytes);
        } else {
            let pci = self.gpu.pci?;
            let words = [0x8086, self.gpu.pci_device_id, self.intel.revision?, pci.domain as u16].map(u16::to_le_bytes);
            bytes[..8].copy_from_slice(words.as_flattened());
            bytes[8..11].copy_from_slice(&[pci.bus, pci.device, pci.function]);
        }
        bytes[15] = tile.map_or(0, |tile| tile as u8 + 1);
        Uuid::new(UuidStyle::Plain, bytes)
    }
}
