//! Guesses what the user meant by a mask. No runtime reads a mask in this way.
//!
//! The guess has two parts, and `masks.rs` compares the result with what the runtime did:
//!
//! 1. [`Intent::parse`] reads the text alone. For example, `[4-5; cuda:7]` is the range 4 to 5 and the number 7.
//! 2. [`IntendedDevices::resolve`] finds the devices that those items name. Suppose that a job may use only the node's
//!    GPUs 4 to 7, which the runtime numbers 0 to 3. In the runtime's numbering, none of 4, 5 and 7 exists. In the
//!    node's numbering all three exist, so the user probably meant the devices that the runtime calls 0, 1 and 3.

use std::ops::RangeInclusive;

use crate::mask::simplify_text;
use crate::model::{DeviceInfo, MaskTarget, Prediction, Selector, Stage, TargetSet, limits};
use crate::text::{is_digits, parse_decimal, parse_hex};

/// The text of a mask, as a person would understand it.
#[derive(Debug, PartialEq)]
pub(super) enum Intent {
    /// A word such as `all`.
    Everything,
    /// An empty value, a word such as `none`, or only negative numbers.
    Nothing,
    Items(Vec<Item>),
}

/// One word of a mask, as a person would understand it.
#[derive(Debug, PartialEq)]
pub(super) enum Item {
    Number(u64),
    /// The first and the last number of `0-2` or `0..2`. The range may be descending.
    Range(u64, u64),
    /// The card and the tile of `1.0`.
    Dotted(u64, u32),
    Negative,
    /// A UUID or a PCI address.
    Identifier(Selector),
    Unreadable,
}

impl Intent {
    /// Parses a mask, or one entry of a mask. Ignores case, quotes and brackets, and accepts any common separator.
    pub(super) fn parse(value: &[u8]) -> Self {
        let text = simplify_text(value);
        let words: Vec<&str> = text.split([',', ';', ' ', '|']).filter(|word| !word.is_empty()).collect();
        match words[..] {
            ["all" | "*" | "default" | "auto"] => Self::Everything,
            [] | ["none" | "void" | "nodevfiles" | "no" | "off" | "cpu"] => Self::Nothing,
            _ => {
                let items: Vec<Item> = words.into_iter().map(Item::parse).collect();
                if items.iter().all(|item| *item == Item::Negative) { Self::Nothing } else { Self::Items(items) }
            }
        }
    }

    /// Returns the item, if there is exactly one.
    pub(super) fn only_item(&self) -> Option<&Item> {
        match self {
            Self::Items(items) if items.len() == 1 => items.first(),
            _ => None,
        }
    }
}

impl Item {
    fn parse(word: &str) -> Self {
        // Docker and the machine learning frameworks put these labels before a device, and people copy them into masks.
        const LABELS: [&str; 10] =
            ["device=", "=", "/device:gpu:", "/gpu:", "gpu:", "cuda:", "hip:", "rocm:", "xpu:", "level_zero:"];
        let word = without_prefix(word, &LABELS);
        let word = word.strip_suffix('.').unwrap_or(word);
        if let Some(number) = parse_number(word) {
            return Self::Number(number);
        }
        if word.strip_prefix('-').is_some_and(is_digits) {
            return Self::Negative;
        }
        // Eight or more digits before a dash or a dot are more likely the start of a UUID.
        let parse_short = |text: &str| if text.len() < 8 { parse_decimal::<u64>(text) } else { None };
        if let Some((first, last)) = word.split_once('-').or_else(|| word.split_once("..")) {
            if let (Some(first), Some(last)) = (parse_short(first), parse_decimal(last)) {
                return Self::Range(first, last);
            }
        }
        if let Some((card, tile)) = word.split_once('.') {
            if let (Some(card), Some(tile)) = (parse_short(card), parse_decimal(tile)) {
                return Self::Dotted(card, tile);
            }
        }
        // A short word of hex letters, such as `bad`, could start a UUID, but was probably not meant as one.
        let looks_like_identifier = word.len() >= 8 || word.contains([':', '-']) || word.starts_with("0x");
        match Selector::parse_identifier(word) {
            Some(selector) if looks_like_identifier => Self::Identifier(selector),
            _ => Self::Unreadable,
        }
    }
}

/// Removes the first of `prefixes` that `word` starts with, if any.
fn without_prefix<'a>(word: &'a str, prefixes: &[&str]) -> &'a str {
    prefixes.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word)
}

/// Parses a device's number, such as `3`, `+3`, `gpu3` or `0x3`. Returns `None` for digits that look like a UUID.
fn parse_number(word: &str) -> Option<u64> {
    let word = without_prefix(word, &["+", "gpu", "cuda"]);
    match word.split_at_checked(2) {
        Some(("-0", "")) => Some(0),
        // A longer hex number is a UUID, as rocm-smi prints one.
        Some(("0x", digits)) if digits.len() <= 2 => parse_hex(digits),
        Some(("0b", digits)) if digits.len() < 6 => u64::from_str_radix(digits, 2).ok(),
        // The first group of a UUID has 8 digits, and a whole UUID has 16 or more.
        _ if word.len() == 8 || word.len() >= 16 => None,
        _ => parse_decimal(word),
    }
}

/// Returns the numbers of the range `first-last` in ascending order, for a numbering of `count` numbers.
///
/// The result ends at the first number that is too large, so that a range such as `0-999999999` costs no time. For
/// example, with a `count` of 4, `2-9` gives 2, 3 and 4, and `7-9` gives only 7.
pub(super) fn truncated_range<T: Ord + Copy>(first: T, last: T, count: T) -> RangeInclusive<T> {
    let (low, high) = (first.min(last), first.max(last));
    low..=high.min(count).max(low)
}

/// The ways of numbering GPUs that the user may have had in mind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    /// The right one: the runtime counts from 0 among the devices that the mask chooses from.
    Runtime,
    /// The accessible GPUs before a lower mask renumbered them, as ROCr's mask renumbers them for HIP's mask.
    BeforeLowerMask,
    /// All the node's GPUs, including those that this process may not use.
    Host,
    /// The cards' indexes, as nvidia-smi, rocm-smi and xpu-smi print them.
    SmiIndex,
}

/// The devices that the user probably meant by a list of [`Item`]s, and what is wrong with those items.
pub(super) struct IntendedDevices {
    /// Each device once, in the order typed, as a position among the devices that the mask chooses from.
    pub targets: Vec<MaskTarget>,
    /// The numbering that was used to find `targets`.
    pub numbering: Numbering,
    /// How many of the named devices do not exist.
    pub missing_count: u64,
    /// Whether a device is named more than once.
    pub has_repeats: bool,
    /// Whether an item is unreadable or ambiguous, or the items name too many devices. `targets` is then incomplete.
    pub is_unclear: bool,
    /// Whether a negative number ends the list before some other item, as in `0,-1,2`.
    pub has_items_after_negative: bool,
}

impl IntendedDevices {
    /// Finds the devices that `items` name among the input of `stage`, which is a stage of `prediction`.
    ///
    /// Uses the runtime's numbering, unless another numbering leaves fewer devices missing.
    pub(super) fn resolve(prediction: &Prediction, stage: &Stage, items: &[Item]) -> Self {
        let resolver =
            Resolver { stage, devices: input_devices(prediction, stage), counts_cards: prediction.mask_counts_cards };
        let mut best = resolver.resolve(items, Numbering::Runtime);
        for numbering in [Numbering::BeforeLowerMask, Numbering::Host, Numbering::SmiIndex] {
            if best.missing_count == 0 {
                break;
            }
            let other = resolver.resolve(items, numbering);
            if other.missing_count < best.missing_count {
                best = other;
            }
        }
        best
    }

    /// Returns whether every item names a device that exists, and no device is named twice.
    pub(super) fn is_well_formed(&self) -> bool {
        self.missing_count == 0 && !self.has_repeats && !self.is_unclear && !self.has_items_after_negative
    }
}

/// Returns the devices that the mask of `stage` chooses from.
pub(super) fn input_devices<'a>(prediction: &'a Prediction, stage: &Stage) -> Vec<&'a DeviceInfo> {
    stage.input.iter().map(|&position| &prediction.unmasked[position]).collect()
}

/// Looks up items among the devices that one mask chooses from.
struct Resolver<'a> {
    stage: &'a Stage,
    devices: Vec<&'a DeviceInfo>,
    /// Whether `devices` are whole cards, whose tiles the mask names as `card.tile`.
    counts_cards: bool,
}

/// The devices that one item names, with `None` for each device that does not exist.
type Matches = Vec<Option<MaskTarget>>;

impl Resolver<'_> {
    /// Returns a table that gives, for each number of `numbering`, the position of that device in `self.devices`. For
    /// example, if the devices are the node's GPUs 1 and 3, [`Numbering::Host`] gives `[None, Some(0), None, Some(1)]`.
    fn positions_by_number(&self, numbering: Numbering) -> Vec<Option<usize>> {
        let mut positions = Vec::new();
        for (position, device) in self.devices.iter().enumerate() {
            let number = match numbering {
                Numbering::Runtime => position,
                Numbering::BeforeLowerMask => self.stage.input[position],
                Numbering::Host => device.host_number,
                Numbering::SmiIndex => match (device.index, device.part) {
                    (Some(index), None) => index as usize,
                    _ => continue,
                },
            };
            positions.resize(positions.len().max(number + 1), None);
            positions[number] = Some(position);
        }
        positions
    }

    /// Finds the devices that `items` name in one numbering.
    fn resolve(&self, items: &[Item], numbering: Numbering) -> IntendedDevices {
        let positions = self.positions_by_number(numbering);
        let look_up =
            |number: u64| positions.get(usize::try_from(number).ok()?).copied().flatten().map(MaskTarget::whole);
        let mut intended = IntendedDevices {
            targets: Vec::new(),
            numbering,
            missing_count: 0,
            has_repeats: false,
            is_unclear: false,
            has_items_after_negative: false,
        };
        let mut seen = TargetSet::new(self.devices.len());
        let mut match_count = 0;
        for (item_position, item) in items.iter().enumerate() {
            let matches: Option<Matches> = match *item {
                Item::Number(number) => Some(vec![look_up(number)]),
                Item::Range(first, last) => {
                    let numbers = truncated_range(first, last, positions.len() as u64);
                    let truncated_count = first.max(last) - numbers.end();
                    intended.missing_count = intended.missing_count.saturating_add(truncated_count);
                    let mut matches: Matches = numbers.map(look_up).collect();
                    if first > last {
                        matches.reverse();
                    }
                    Some(matches)
                }
                Item::Dotted(card, tile) => Some(self.match_dotted(card, tile, look_up)),
                // A mask that is a set skips a negative number.
                Item::Negative if self.stage.grammar.is_unordered => Some(Vec::new()),
                // In any other mask, a negative number is the documented way to end the list.
                Item::Negative => {
                    intended.has_items_after_negative =
                        items[item_position..].iter().any(|item| *item != Item::Negative);
                    break;
                }
                Item::Identifier(ref selector) => self.match_identifier(selector),
                Item::Unreadable => None,
            };
            let Some(matches) = matches else {
                intended.is_unclear = true;
                break;
            };
            match_count += matches.len();
            for target in matches {
                match target {
                    Some(target) if seen.insert(target) => intended.targets.push(target),
                    Some(_) => intended.has_repeats = true,
                    None => intended.missing_count = intended.missing_count.saturating_add(1),
                }
            }
            if match_count > limits::SELECTED_DEVICES {
                intended.is_unclear = true;
                break;
            }
        }
        intended
    }

    /// Finds what `card.tile` names. The callback `look_up` finds a device by its number.
    fn match_dotted(&self, card: u64, tile: u32, look_up: impl Fn(u64) -> Option<MaskTarget>) -> Matches {
        if self.counts_cards {
            let has_tile = |target: &MaskTarget| (tile as usize) < self.devices[target.position].tiles.len().max(1);
            return vec![look_up(card).filter(has_tile).map(|target| MaskTarget { tile: Some(tile), ..target })];
        }
        if !self.stage.grammar.has_tiles && self.devices.iter().all(|device| device.part.is_none()) {
            // There are no tiles or partitions, so the dot is a mistyped comma.
            return vec![look_up(card), look_up(tile.into())];
        }
        // Each tile or partition is a device of its own. The parts of one card are next to each other in the list.
        let card_address = self.devices.chunk_by(|a, b| a.pci == b.pci).nth(card as usize).map(|parts| parts[0].pci);
        let is_named = |device: &&DeviceInfo| Some(device.pci) == card_address && device.part.unwrap_or(0) == tile;
        vec![self.devices.iter().position(is_named).map(MaskTarget::whole)]
    }

    /// Finds what a UUID or a PCI address names. An address names all the parts of its card. Returns `None` if a UUID
    /// matches several devices, or if an address matches several cards.
    fn match_identifier(&self, selector: &Selector) -> Option<Matches> {
        let positions = selector.identifier_positions(self.devices.iter().copied());
        match positions[..] {
            [] => Some(vec![None]),
            [first, .., last] if selector.is_uuid() || self.devices[first].pci != self.devices[last].pci => None,
            _ => Some(positions.into_iter().map(|position| Some(MaskTarget::whole(position))).collect()),
        }
    }
}
