//! The devices that a person's reading of a selector stands for.

use std::ops::RangeInclusive;

use super::selector::ANY;
use super::terms::{Terms, is_everything};
use crate::model::{DeviceInfo, MaskTarget, TargetSet};
use crate::sort::CompactSort;
use crate::text::{join, parse_decimal};

pub(super) struct SelectorIntent {
    pub terms: Terms,
    /// Ascending, each once.
    pub choices: Vec<MaskTarget>,
    /// The cards were typed in ascending order.
    pub is_ascending: bool,
    /// Some word names nothing that is there.
    pub has_lost: bool,
    /// The numbers are those of the devices before the mask renumbered them.
    pub counts_unmasked: bool,
}

impl SelectorIntent {
    /// `shown` is the list that the selector is given, and `unmasked` what that would be with no mask.
    /// The numbers are taken as SYCL counts, unless the other count explains more of them.
    pub(super) fn read(value: &[u8], shown: &[DeviceInfo], unmasked: &[DeviceInfo]) -> Self {
        let terms = Terms::read(value);
        let holds = |card: &DeviceInfo, device: &DeviceInfo| {
            card.pci == device.pci && (card.part == device.part || card.part.is_none())
        };
        let position = |card| shown.iter().position(|device| holds(card, device));
        let own = Devices { shown, numbering: (0..shown.len()).map(Some).collect() }.resolve(&terms);
        let other = Devices { shown, numbering: unmasked.iter().map(position).collect() }.resolve(&terms);
        let counts_unmasked = other.lost < own.lost;
        let Meaning { typed: mut choices, lost } = if counts_unmasked { other } else { own };

        let is_ascending = choices.is_sorted_by_key(|choice| choice.position);
        choices.compact_sort();
        // A card takes in its own tiles.
        choices.dedup_by(|later, first| later.position == first.position && (first.tile.is_none() || later == first));
        Self { terms, choices, is_ascending, has_lost: lost > 0, counts_unmasked }
    }

    /// A selector that leaves what was meant of `count` devices, or all of them if that is none.
    pub(super) fn rewrite(&self, count: usize) -> String {
        let is_all = self.choices.is_empty() || self.choices.iter().copied().eq((0..count).map(MaskTarget::whole));
        self.terms.write(if is_all { None } else { Some(join(&self.choices, ",")) }, false)
    }
}

struct Meaning {
    /// In the order of their first mention.
    typed: Vec<MaskTarget>,
    /// How many words name something that is not there.
    lost: usize,
}

struct Devices<'a> {
    shown: &'a [DeviceInfo],
    /// For each number, the position in `shown` of the device that has it.
    numbering: Vec<Option<usize>>,
}

impl Devices<'_> {
    fn resolve(&self, terms: &Terms) -> Meaning {
        let (mut wanted, mut removed, mut lost) = (Vec::new(), Vec::new(), 0);
        let (mut seen_wanted, mut seen_removed) = (TargetSet::new(self.shown.len()), TargetSet::new(self.shown.len()));
        if terms.0.iter().all(|term| term.is_negative) {
            wanted.extend((0..self.shown.len()).map(MaskTarget::whole));
        }
        for term in terms.own() {
            let (list, seen) =
                if term.is_negative { (&mut removed, &mut seen_removed) } else { (&mut wanted, &mut seen_wanted) };
            for word in term.words.iter().filter(|word| *word != "cpu") {
                let named = self.named(word);
                lost += usize::from(named.is_empty() || named.contains(&None));
                list.extend(named.into_iter().flatten().filter(|&choice| seen.insert(choice)));
            }
        }
        let mut typed = Vec::new();
        for choice in wanted.into_iter().filter(|choice| !removed.contains(&MaskTarget::whole(choice.position))) {
            let tiles = self.tiles_of(choice.position);
            // A card that loses a tile is left as its other tiles.
            if choice.tile.is_none() && tiles.iter().any(|tile| removed.contains(tile)) {
                typed.extend(tiles.into_iter().filter(|tile| !removed.contains(tile)));
            } else if !removed.contains(&choice) {
                typed.push(choice);
            }
        }
        Meaning { typed, lost }
    }

    fn tiles_of(&self, at: usize) -> Vec<MaskTarget> {
        (0..self.shown[at].tiles.len() as u32).map(|tile| MaskTarget { position: at, tile: Some(tile) }).collect()
    }

    /// With `None` for each device that the word names and that is not there.
    fn named(&self, word: &str) -> Vec<Option<MaskTarget>> {
        let word = word.trim_start_matches('+').trim_end_matches('.');
        let (device, part) = word.split_once('.').map_or((word, None), |(device, part)| (device, Some(part)));
        let numbers = self.numbers(device);
        let positions: Vec<Option<usize>> = match numbers.clone() {
            Some(numbers) => numbers.map(|number| self.numbering.get(number).copied().flatten()).collect(),
            None if is_everything(device) => (0..self.shown.len()).map(Some).collect(),
            None => return Vec::new(),
        };
        let Some(part) = part else { return positions.into_iter().map(|at| at.map(MaskTarget::whole)).collect() };

        let mut cards: Vec<Vec<MaskTarget>> = Vec::new();
        if self.shown.iter().any(|device| !device.tiles.is_empty()) {
            for at in positions.into_iter().flatten() {
                cards.push(if self.shown[at].tiles.is_empty() {
                    vec![MaskTarget::whole(at)]
                } else {
                    self.tiles_of(at)
                });
            }
        } else {
            // Each tile is a device of its own here, so the first number counts cards.
            let all: Vec<MaskTarget> = (0..self.shown.len()).map(MaskTarget::whole).collect();
            for (card, tiles) in
                all.chunk_by(|a, b| self.shown[a.position].pci == self.shown[b.position].pci).enumerate()
            {
                if numbers.as_ref().is_none_or(|numbers| numbers.contains(&card)) {
                    cards.push(tiles.to_vec());
                }
            }
        }
        let parts = cards.into_iter().flat_map(|tiles| tiles.into_iter().enumerate());
        parts
            .filter(|&(tile, _)| part == ANY || parse_decimal(part) == Some(tile))
            .map(|(_, choice)| Some(choice))
            .collect()
    }

    /// A number or a range, which goes no further than one past the last device.
    fn numbers(&self, text: &str) -> Option<RangeInclusive<usize>> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last): (usize, usize) = (parse_decimal(first)?, parse_decimal(last)?);
        let (low, high) = (first.min(last), first.max(last));
        Some(low..=high.min(self.numbering.len()).max(low))
    }
}
