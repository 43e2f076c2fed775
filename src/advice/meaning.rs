//! The devices that a person's reading of a mask stands for, among those that one stage is given.

use super::intent::Item;
use super::masks::MaskCheck;
use crate::model::{DeviceInfo, MaskTarget, Selector, Stage, TargetSet, limits};

/// What the numbers in a mask were taken to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counting {
    /// What the stage is given, as the runtime counts.
    Own,
    /// The accessible GPUs, before ROCr's mask renumbered them for HIP's.
    LayerBelow,
    /// All the node's GPUs, denied ones too.
    Host,
    /// Cards, as nvidia-smi, rocm-smi and xpu-smi number them.
    Index,
}

pub(super) struct Meaning {
    pub choices: Vec<MaskTarget>,
    pub counting: Counting,
    /// How many items name nothing that is there.
    pub lost: u64,
    pub has_repeats: bool,
    /// Some item could mean several things, or nothing.
    pub is_unclear: bool,
    /// A negative number ends the list before its last item.
    pub is_cut: bool,
}

/// Takes the numbers as the runtime counts, unless another count explains more of them.
pub(super) fn of(check: MaskCheck, items: &[Item]) -> Meaning {
    let devices =
        Devices { stage: check.stage, devices: check.devices(), are_cards: check.context.prediction.counts_cards };
    let mut best = devices.resolve(items, Counting::Own);
    for counting in [Counting::LayerBelow, Counting::Host, Counting::Index] {
        if best.lost == 0 {
            break;
        }
        let other = devices.resolve(items, counting);
        if other.lost < best.lost {
            best = other;
        }
    }
    best
}

struct Devices<'a> {
    stage: &'a Stage,
    devices: Vec<&'a DeviceInfo>,
    /// They are whole cards, whose tiles a mask names after a dot.
    are_cards: bool,
}

impl Devices<'_> {
    /// For each number, the position of the device that has it.
    fn numbering(&self, counting: Counting) -> Vec<Option<usize>> {
        let mut positions = Vec::new();
        for (at, device) in self.devices.iter().enumerate() {
            let number = match counting {
                Counting::Own => at,
                Counting::LayerBelow => self.stage.input[at],
                Counting::Host => device.host_number,
                Counting::Index => match (device.index, device.part) {
                    (Some(index), None) => index as usize,
                    _ => continue,
                },
            };
            positions.resize(positions.len().max(number + 1), None);
            positions[number] = Some(at);
        }
        positions
    }

    fn resolve(&self, items: &[Item], counting: Counting) -> Meaning {
        let numbering = self.numbering(counting);
        let numbered =
            |number: u64| numbering.get(usize::try_from(number).ok()?).copied().flatten().map(MaskTarget::whole);
        let mut meaning =
            Meaning { choices: Vec::new(), counting, lost: 0, has_repeats: false, is_unclear: false, is_cut: false };
        let (mut seen, mut named) = (TargetSet::new(self.devices.len()), 0);
        for (position, item) in items.iter().enumerate() {
            let found: Vec<Option<MaskTarget>> = match *item {
                Item::Number(number) => vec![numbered(number)],
                Item::Range(first, last) => {
                    let (low, high) = (first.min(last), first.max(last));
                    let mut found: Vec<_> = (low..=high.min(numbering.len() as u64).max(low)).map(numbered).collect();
                    meaning.lost = meaning.lost.saturating_add(high - low - (found.len() as u64 - 1));
                    if first > last {
                        found.reverse();
                    }
                    found
                }
                Item::Dotted(card, tile) => self.dotted(card, tile, numbered),
                // In a list, a negative number is the documented way to end it.
                Item::Negative if self.stage.grammar.is_set => Vec::new(),
                Item::Negative => {
                    meaning.is_cut = items[position..].iter().any(|item| *item != Item::Negative);
                    break;
                }
                Item::Named(ref selector) => self.named(selector).unwrap_or_else(|| {
                    meaning.is_unclear = true;
                    Vec::new()
                }),
                Item::Unreadable => {
                    meaning.is_unclear = true;
                    Vec::new()
                }
            };
            named += found.len();
            for choice in found {
                match choice {
                    Some(choice) if seen.insert(choice) => meaning.choices.push(choice),
                    Some(_) => meaning.has_repeats = true,
                    None => meaning.lost = meaning.lost.saturating_add(1),
                }
            }
            meaning.is_unclear |= named > limits::SELECTION;
            if meaning.is_unclear {
                break;
            }
        }
        meaning
    }

    fn dotted(&self, card: u64, tile: u32, numbered: impl Fn(u64) -> Option<MaskTarget>) -> Vec<Option<MaskTarget>> {
        if self.are_cards {
            let has_tile = |choice: &MaskTarget| (tile as usize) < self.devices[choice.position].tiles.len().max(1);
            return vec![numbered(card).filter(has_tile).map(|choice| MaskTarget { tile: Some(tile), ..choice })];
        }
        if !self.stage.grammar.has_tiles && self.devices.iter().all(|device| device.part.is_none()) {
            // With no tiles or partitions about, the dot is a mistyped comma.
            return vec![numbered(card), numbered(tile.into())];
        }
        let card = self.devices.chunk_by(|a, b| a.pci == b.pci).nth(card as usize).map(|parts| parts[0].pci);
        let is_meant = |device: &&DeviceInfo| Some(device.pci) == card && device.part.unwrap_or(0) == tile;
        vec![self.devices.iter().position(is_meant).map(MaskTarget::whole)]
    }

    /// An address stands for all the parts of its card. `None` for a UUID that is ambiguous.
    fn named(&self, selector: &Selector) -> Option<Vec<Option<MaskTarget>>> {
        let matches = selector.identifier_positions(self.devices.iter().copied());
        match matches[..] {
            [] => Some(vec![None]),
            [first, .., last] if selector.is_uuid() || self.devices[first].pci != self.devices[last].pci => None,
            _ => Some(matches.into_iter().map(|at| Some(MaskTarget::whole(at))).collect()),
        }
    }
}
