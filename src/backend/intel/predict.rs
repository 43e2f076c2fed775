//! Level Zero's pipeline: choose the hierarchy, sort, mask, group by family, expose (seen on compute-runtime 26.27).

use super::products::{Family, which_are_max};
use super::variables::{HIERARCHY, Hierarchy, MASKS, ORDERS};
use super::{mask, variables};
use crate::files::pci;
use crate::mask::{Base, Number};
use crate::model::{
    Code, DeviceInfo, Doubt, Env, Gpu, IntelGpu, MaskTarget, Node, Prediction, Stage, Uuid, UuidStyle, Vendor,
};
use crate::sort::CompactSort;

struct FoundCard<'a> {
    node: &'a Node,
    gpu: &'a Gpu,
    facts: IntelGpu,
}

pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let hierarchy = Hierarchy::in_force(node, env);
    let cards = sorted_cards(node, env);
    let (owners, base): (Vec<usize>, Vec<DeviceInfo>) = numbered_devices(&cards, hierarchy).into_iter().unzip();
    let stage = env.first_of(&MASKS).map(|(variable, value)| mask::apply(&base, hierarchy, variable, value));
    let choices = match &stage {
        Some(stage) => stage.kept(),
        None => (0..base.len()).map(MaskTarget::whole).collect(),
    };

    let mut kept_tiles = vec![Vec::new(); cards.len()];
    for choice in choices {
        let owner = owners[choice.position];
        match choice.tile.or(base[choice.position].part) {
            Some(tile) => kept_tiles[owner].push(tile),
            None => kept_tiles[owner].extend(0..cards[owner].facts.tiles),
        }
    }
    // The mask is a set. Each product family then gets a driver handle of its own.
    let mut kept: Vec<_> = cards.iter().zip(kept_tiles).filter(|(_, tiles)| !tiles.is_empty()).collect();
    kept.compact_sort_by_key(|(card, _)| Family::of_gpu(card.gpu));
    let visible = kept.into_iter().flat_map(|(card, tiles)| card.expose(tiles, hierarchy)).collect();

    let doubts = doubts(node, env, hierarchy, stage.as_ref());
    let counts_cards = hierarchy == Hierarchy::Composite;
    let hierarchy = Some(hierarchy.as_str());
    Prediction {
        unmasked: base,
        stages: stage.into_iter().collect(),
        visible,
        counts_cards,
        hierarchy,
        doubts,
        ..Prediction::default()
    }
}

/// Each tile of a card that is one device, as COMPOSITE shows it under a mask that names that tile alone.
pub(super) fn tiles_of(node: &Node, card: &DeviceInfo) -> Vec<DeviceInfo> {
    let Some(gpu) = node.gpus.iter().find(|gpu| gpu.pci == card.pci) else { return Vec::new() };
    let Some(facts) = gpu.intel else { return Vec::new() };
    let found = FoundCard { node, gpu, facts };
    card.tiles.iter().flat_map(|&tile| found.expose(vec![tile], Hierarchy::Composite)).collect()
}

/// By address, but with integrated GPUs last unless the order's variable is a number other than 0.
fn sorted_cards<'a>(node: &'a Node, env: &Env) -> Vec<FoundCard<'a>> {
    let order = env.first_of(&ORDERS).and_then(|(_, value)| Number::read(value, Base::Decimal));
    let is_by_address = order.is_some_and(|number| number.signed() != 0);
    let mut cards: Vec<_> =
        node.gpus.iter().filter_map(|gpu| Some(FoundCard { node, gpu, facts: gpu.intel? })).collect();
    cards.compact_sort_by_key(|card| (!is_by_address && Family::of_gpu(card.gpu) == Family::Integrated, card.gpu.pci));
    cards
}

/// What the mask's first field counts, each with its card: cards under COMPOSITE, otherwise tiles.
/// A card that cannot be opened, or that the driver has left out, takes no number.
fn numbered_devices(cards: &[FoundCard], hierarchy: Hierarchy) -> Vec<(usize, DeviceInfo)> {
    let mut devices = Vec::new();
    let mut host_number = 0;
    for (owner, card) in cards.iter().enumerate() {
        for device in card.expose((0..card.facts.tiles).collect(), hierarchy) {
            if card.gpu.is_granted() && !card.gpu.is_left_out {
                devices.push((owner, DeviceInfo { host_number, ..device }));
            }
            host_number += 1;
        }
    }
    devices
}

fn doubts(node: &Node, env: &Env, hierarchy: Hierarchy, stage: Option<&Stage>) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    let are_max = which_are_max(node);
    if !are_max.is_empty() {
        doubts.extend(variables::override_doubt(env, &are_max));
    }
    let is_mixed = are_max.contains(&true) && are_max.contains(&false);
    if is_mixed && Hierarchy::named(env).is_none() && node.is_in_listed_order {
        let message = format!(
            "the first card in {} makes the hierarchy {}, which can change between boots; set {HIERARCHY}",
            pci::BY_PATH,
            hierarchy.as_str()
        );
        doubts.push(Doubt::assumed(Code::HIERARCHY_ASSUMED, message).with_variable(HIERARCHY));
    }
    if let Some(stage) = stage.filter(|stage| mask::uses_binary(stage)) {
        let message = "Level Zero reads a `0b` number as binary only when built against glibc 2.38 or later";
        doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(stage.variable));
    }
    doubts
}

impl FoundCard<'_> {
    /// The device handles for the kept `tiles`.
    fn expose(&self, mut tiles: Vec<u32>, hierarchy: Hierarchy) -> Vec<DeviceInfo> {
        tiles.compact_sort();
        tiles.dedup();
        let has_several = self.facts.tiles > 1;
        let has_sub_devices = tiles.len() > 1 || has_several && hierarchy == Hierarchy::Combined;
        let sub_devices = if has_sub_devices { tiles.len() } else { 0 };
        let device = |part, tiles| {
            let uuid = self.uuid(part, sub_devices);
            DeviceInfo { part, tiles, uuid, ..DeviceInfo::from_gpu(self.node, Vendor::Intel, self.gpu) }
        };
        if !has_several {
            vec![device(None, Vec::new())]
        } else if hierarchy == Hierarchy::Composite && tiles.len() > 1 {
            vec![device(None, tiles)]
        } else {
            tiles.into_iter().map(|tile| device(Some(tile), Vec::new())).collect()
        }
    }

    /// As `Device::getUuid` builds it: a serial number or the PCI facts, and the tile in the last byte.
    fn uuid(&self, tile: Option<u32>, sub_devices: usize) -> Option<Uuid> {
        let mut bytes = [0; 16];
        if let Some(serial) = self.facts.serial.as_ref().filter(|serial| serial.sources > sub_devices) {
            bytes[..8].copy_from_slice(&serial.bytes);
        } else {
            let pci = self.gpu.pci?;
            let words = [0x8086, self.gpu.product, self.facts.revision?, pci.domain as u16].map(u16::to_le_bytes);
            bytes[..8].copy_from_slice(words.as_flattened());
            bytes[8..11].copy_from_slice(&[pci.bus, pci.device, pci.function]);
        }
        bytes[15] = tile.map_or(0, |tile| tile as u8 + 1);
        Uuid::new(UuidStyle::Plain, bytes)
    }
}
