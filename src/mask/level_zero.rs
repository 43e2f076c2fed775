//! Level Zero's pipeline: choose the hierarchy, sort, mask, group by family, expose (seen on compute-runtime 26.27).

use super::level_zero_mask;
use super::number::{Base, Number};
use crate::model::code::Code;
use crate::model::device::Unit;
use crate::model::env::Env;
use crate::model::node::{Facts, Gpu, IntelFacts, IntelFamily, Node};
use crate::model::note::Doubt;
use crate::model::prediction::{Choice, Hierarchy, Layer, Prediction, Stage};
use crate::model::sort::Arrange;
use crate::model::text::quoted;
use crate::model::uuid::{Style, Uuid};
use crate::model::variables::{ZE_DRIVERS, ZE_ENGINES, ZE_HIERARCHY, ZE_MASKS, ZE_ORDERS};
use crate::model::words::Vendor;

struct Card<'a> {
    gpu: &'a Gpu,
    facts: &'a IntelFacts,
    index: Option<u32>,
}

#[inline(never)]
pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let mut cards: Vec<Card> = node.gpus.iter().filter_map(|gpu| Card::of(node, gpu)).collect();
    // The first card found, before sorting, chooses the default for the whole process.
    let is_max: Vec<bool> = cards.iter().filter(|card| card.gpu.is_granted()).map(Card::is_max).collect();
    let named =
        Hierarchy::ALL.into_iter().find(|hierarchy| env.get(ZE_HIERARCHY) == Some(hierarchy.as_str().as_bytes()));
    let hierarchy = named.unwrap_or(if is_max.first() == Some(&true) { Hierarchy::Flat } else { Hierarchy::Composite });

    let order = env.first_of(&ZE_ORDERS).and_then(|(_, value)| Number::read(value, Base::Decimal));
    let by_address = order.is_some_and(|number| number.signed() != 0);
    cards.arrange_by(|card| (!by_address && card.facts.family == IntelFamily::Integrated, card.gpu.pci));

    let (owners, base): (Vec<usize>, Vec<Unit>) = numbered_units(&cards, hierarchy).into_iter().unzip();
    let stage = env.first_of(&ZE_MASKS).map(|(variable, mask)| {
        let tiles: Vec<u32> = base.iter().map(|unit| unit.tiles.len().max(1) as u32).collect();
        let tokens = level_zero_mask::tokens(mask, hierarchy, &tiles);
        Stage { layer: Layer::LevelZero, variable, value: mask.to_vec(), input: (0..base.len()).collect(), tokens }
    });

    let mut kept = vec![Vec::new(); cards.len()];
    for choice in stage.as_ref().map_or_else(|| (0..base.len()).map(Choice::whole).collect(), Stage::kept) {
        let owner = owners[choice.at];
        kept[owner]
            .extend(choice.tile.or(base[choice.at].part).map_or(0..cards[owner].facts.tiles, |tile| tile..tile + 1));
    }
    // The mask is a set. Each product family then gets a driver handle of its own.
    let mut grouped: Vec<(&Card, Vec<u32>)> = cards.iter().zip(kept).filter(|(_, tiles)| !tiles.is_empty()).collect();
    grouped.arrange_by(|(card, _)| card.facts.family);
    let visible = grouped.into_iter().flat_map(|(card, tiles)| card.expose(tiles, hierarchy)).collect();

    let mut doubts = Vec::new();
    if !base.is_empty() {
        doubts.extend(override_doubt(env, &is_max));
    }
    if named.is_none() && node.listed_order && is_max.contains(&true) && is_max.contains(&false) {
        let message = format!(
            "the first card in /dev/dri/by-path makes the hierarchy {}, which can change between boots; set {ZE_HIERARCHY}",
            hierarchy.as_str()
        );
        doubts.push(Doubt::assumed(Code::HierarchyAssumed, message).about(ZE_HIERARCHY));
    }
    if let Some(stage) = stage.as_ref().filter(|stage| level_zero_mask::uses_binary(stage)) {
        let message = "Level Zero reads a `0b` number as binary only when built against glibc 2.38 or later";
        doubts.push(Doubt::assumed(Code::VersionDependent, message).about(stage.variable));
    }
    Prediction { base, stages: stage.into_iter().collect(), visible, fails: false, hierarchy: Some(hierarchy), doubts }
}

/// What the mask's first field counts, each with its card: cards under COMPOSITE, otherwise tiles.
fn numbered_units(cards: &[Card], hierarchy: Hierarchy) -> Vec<(usize, Unit)> {
    let all = cards.iter().enumerate().flat_map(|(owner, card)| {
        card.expose((0..card.facts.tiles).collect(), hierarchy).into_iter().map(move |unit| (owner, unit))
    });
    let granted = all.enumerate().filter(|(_, (owner, _))| cards[*owner].gpu.is_granted());
    granted.map(|(host_number, (owner, unit))| (owner, Unit { host_number, ..unit })).collect()
}

impl<'a> Card<'a> {
    fn of(node: &Node, gpu: &'a Gpu) -> Option<Self> {
        let Facts::Intel(facts) = &gpu.facts else { return None };
        Some(Self { gpu, facts, index: node.index(Vendor::Intel, gpu.pci?) })
    }

    fn is_max(&self) -> bool {
        self.facts.family == IntelFamily::PonteVecchio
    }

    /// The device handles for the kept `tiles`.
    fn expose(&self, mut tiles: Vec<u32>, hierarchy: Hierarchy) -> Vec<Unit> {
        tiles.arrange();
        tiles.dedup();
        let several = self.facts.tiles > 1;
        let sub_devices = if tiles.len() > 1 || several && hierarchy == Hierarchy::Combined { tiles.len() } else { 0 };
        let unit = |part, tiles| Unit {
            part,
            tiles,
            uuid: self.uuid(part, sub_devices),
            ..Unit::of(Vendor::Intel, self.gpu, self.index, 0)
        };
        if !several {
            vec![unit(None, Vec::new())]
        } else if hierarchy == Hierarchy::Composite && tiles.len() > 1 {
            vec![unit(None, tiles)]
        } else {
            tiles.into_iter().map(|tile| unit(Some(tile), Vec::new())).collect()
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
        Uuid::new(Style::Plain, bytes)
    }
}

/// Whether `ZEX_NUMBER_OF_CCS` has the form that the product wants. A bad value removes every device.
fn is_engine_count(value: &[u8], is_max: bool) -> bool {
    let is_count = |text: &[u8]| matches!(text, b"1" | b"2" | b"4");
    let is_pair = |entry: &[u8]| match entry {
        [card @ .., b':', count] => matches!(card, [b'0'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']) && is_count(&[*count]),
        _ => false,
    };
    matches!(value, b"" | b"default")
        || if is_max { value.split(|&byte| byte == b',').all(is_pair) } else { is_count(value) }
}

fn override_doubt(env: &Env, is_max: &[bool]) -> Option<Doubt> {
    let engines = env.first_of(&ZE_ENGINES).filter(|(_, value)| !is_max.iter().all(|&max| is_engine_count(value, max)));
    let (name, value) = engines.or_else(|| env.first_of(&ZE_DRIVERS))?;
    let message = format!("{name} is {}, and only Level Zero knows which devices that leaves", quoted(value));
    Some(Doubt::unknown(Code::DriverOverride, message).about(name))
}

pub(super) fn lethal_variable(env: &Env) -> Option<&'static str> {
    let mask = env.first_of(&ZE_MASKS).filter(|(_, mask)| level_zero_mask::can_crash(mask));
    let engines = || {
        env.first_of(&ZE_ENGINES).filter(|(_, value)| !is_engine_count(value, true) && !is_engine_count(value, false))
    };
    mask.or_else(engines).map(|(name, _)| name)
}
