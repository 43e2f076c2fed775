//! Guesses what the user meant by a SYCL selector, and writes a selector that SYCL accepts.
//!
//! The guess has the same two parts as the guess for a mask in `advice/intent.rs`:
//!
//! 1. [`Terms::parse`] reads the text alone, and never fails. For example, `level-zero:0-1, cuda:0` has a term for
//!    Level Zero with the word `0-1`, and a term for CUDA with the word `0`.
//! 2. [`SelectorIntent::new`] finds the devices that the words for Level Zero name, here devices 0 and 1.
//!
//! [`Terms::write`] replaces the terms for Level Zero and keeps the others, which here gives `level_zero:0,1;cuda:0`.

use std::ops::RangeInclusive;

use crate::advice::intent::truncated_range;
use crate::backend::sycl::selector::{ANY, BACKENDS, LEVEL_ZERO};
use crate::backend::sycl::tile_targets;
use crate::mask::{is_every_device, is_same_or_part_of, simplify_text, uppercase_alphanumerics};
use crate::model::{DeviceInfo, MaskTarget, TargetSet};
use crate::sort::CompactSort;
use crate::text::{is_digits, join, parse_decimal};

/// The terms of a selector, as a person would understand them.
pub(super) struct Terms(Vec<Term>);

/// One term, such as `!level_zero:0,1`.
struct Term {
    is_negative: bool,
    /// One of [`BACKENDS`], or `None` if the typed name resembles none of them.
    backend: Option<&'static str>,
    /// The term's items in lower case, not yet parsed.
    words: Vec<String>,
}

/// Whether the mask changes together with the selector. A vendor's OpenCL driver obeys that vendor's mask too, so a new
/// mask also changes what the numbers in a term for OpenCL mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MaskState {
    Unchanged,
    Changed,
}

impl Terms {
    /// Parses a selector leniently. All separators are equivalent. A word without a back end belongs to the term before
    /// it, or to Level Zero if no term comes before it.
    pub(super) fn parse(value: &[u8]) -> Self {
        let text = join(simplify_text(value).split_whitespace(), " ");
        let text = text.replace(" :", ":").replace(": ", ":").replace("! ", "!");
        let mut terms: Vec<Term> = Vec::new();
        for piece in text.split([';', ',', ' ', '|']) {
            let is_negative = piece.starts_with('!');
            let fields: Vec<&str> =
                piece.trim_start_matches('!').split(':').filter(|field| !field.is_empty()).collect();
            let (backend, word) = match fields[..] {
                [] => continue,
                // The name of a back end alone means all of its devices.
                [name] if guess_backend(name).is_some() && piece != ANY => (guess_backend(name), ANY),
                // A word with `!` cannot join a positive term, so it starts a new term.
                [word] | ["gpu", word] => match terms.last_mut() {
                    Some(term) if term.is_negative || !is_negative => {
                        term.words.push(word.into());
                        continue;
                    }
                    _ => (Some(LEVEL_ZERO), word),
                },
                // The last two cases also accept `backend:type:number`, the syntax of SYCL_DEVICE_FILTER.
                [name, "cpu", ..] => (guess_backend(name), "cpu"),
                [name, .., word] => (guess_backend(name), word),
            };
            terms.push(Term { is_negative, backend, words: vec![word.into()] });
        }
        Self(terms)
    }

    pub(super) fn has_level_zero_term(&self) -> bool {
        self.0.iter().any(Term::is_for_level_zero)
    }

    fn level_zero_terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().filter(|term| term.is_for_level_zero())
    }

    /// Writes a valid selector that has a single term for Level Zero, and keeps the terms for the other back ends.
    ///
    /// `items` is the text after the colon of Level Zero's term, or `None` to keep every device. That term takes the
    /// place of the first positive term for Level Zero. The negative terms come last, as SYCL requires.
    ///
    /// A term for the back end `*` counts as Level Zero's, so it is replaced too. Only `!*:cpu` is kept, because that
    /// term is not about GPUs.
    pub(super) fn write(&self, items: Option<String>, mask_state: MaskState) -> String {
        // This becomes `None` once the term has been written.
        let mut level_zero_term = Some(match items {
            Some(items) => format!("{LEVEL_ZERO}:{items}"),
            None => self.wildcard_term().unwrap_or(format!("{LEVEL_ZERO}:{ANY}")),
        });
        let mut written = Vec::new();
        for term in self.0.iter().filter(|term| !term.is_negative) {
            written.extend(if term.is_for_level_zero() { level_zero_term.take() } else { term.write(mask_state) });
        }
        written.extend(level_zero_term);
        for term in self.0.iter().filter(|term| term.is_negative && !term.is_for_level_zero()) {
            written.extend(term.write(mask_state));
        }
        if self.0.iter().any(Term::excludes_all_cpus) {
            written.push(format!("!{ANY}:cpu"));
        }
        written.join(";")
    }

    /// Returns the user's own term for "every GPU of Level Zero", such as `*:gpu`, in valid syntax.
    fn wildcard_term(&self) -> Option<String> {
        self.level_zero_terms().filter(|term| !term.is_negative).find_map(|term| {
            let word = term.words.iter().find(|word| is_wildcard(word))?;
            Some(format!("{}:{}", term.backend?, if word.starts_with("gpu") { "gpu" } else { ANY }))
        })
    }
}

impl Term {
    fn is_for_level_zero(&self) -> bool {
        matches!(self.backend, Some(LEVEL_ZERO | ANY))
    }

    fn excludes_all_cpus(&self) -> bool {
        self.is_negative && self.backend == Some(ANY) && self.words.iter().any(|word| word == "cpu")
    }

    /// Writes a term for another back end than Level Zero, with only the words that SYCL is sure to accept. Returns
    /// `None` if the back end is unknown, or if no word is left.
    ///
    /// If the mask changes, a number for OpenCL becomes `gpu` in a positive term, and is dropped from a negative term.
    fn write(&self, mask_state: MaskState) -> Option<String> {
        let backend = self.backend?;
        let are_numbers_stale = mask_state == MaskState::Changed && backend == "opencl";
        let mut words = Vec::new();
        for word in &self.words {
            let is_number = is_digits(word) && word.len() < 10;
            if [ANY, "gpu", "cpu"].contains(&word.as_str()) || (is_number && !are_numbers_stale) {
                words.push(word.as_str());
            } else if is_number && !self.is_negative {
                words.push("gpu");
            }
        }
        words.dedup();
        let sign = if self.is_negative { "!" } else { "" };
        (!words.is_empty()).then(|| format!("{sign}{backend}:{}", words.join(",")))
    }
}

/// Returns whether a person would read `word` as "every GPU".
fn is_wildcard(word: &str) -> bool {
    [ANY, "gpu", "gpus", "all"].contains(&word)
}

/// Returns the back end that the user meant by a name such as `level-zero`, `l0` or `ext_oneapi_cuda`.
fn guess_backend(name: &str) -> Option<&'static str> {
    let typed = uppercase_alphanumerics(name.as_bytes());
    if typed.contains("ZERO") || ["L0", "LEVEL0", "ZE", "XPU"].contains(&typed.as_str()) {
        return Some(LEVEL_ZERO);
    }
    let matches = |backend: &str| {
        if backend == ANY { name == ANY } else { typed.ends_with(&uppercase_alphanumerics(backend.as_bytes())) }
    };
    BACKENDS.into_iter().find(|backend| matches(backend))
}

/// The devices of Level Zero that the user probably meant by a selector.
pub(super) struct SelectorIntent {
    pub terms: Terms,
    /// Each device once, in ascending order, as a position among the devices that the selector chooses from.
    pub targets: Vec<MaskTarget>,
    /// Whether the user typed the devices in ascending order.
    pub is_ascending: bool,
    /// Whether some word names a device that does not exist, or cannot be understood.
    pub has_missing_device: bool,
    /// Whether the user numbered the devices as they are before the mask, which is not how SYCL numbers them.
    pub uses_unmasked_numbers: bool,
}

impl SelectorIntent {
    /// Finds what the selector `value` names among `devices`, which are the devices that the selector chooses from.
    /// `unmasked` is what `devices` would be without Level Zero's mask.
    ///
    /// Uses SYCL's numbering, unless the numbering of `unmasked` leaves fewer words unmatched. For example, under
    /// `ZE_AFFINITY_MASK=2,3`, the user probably meant `level_zero:3` to name the device that SYCL calls 1.
    pub(super) fn new(value: &[u8], devices: &[DeviceInfo], unmasked: &[DeviceInfo]) -> Self {
        let terms = Terms::parse(value);
        let position_after_mask = |before| devices.iter().position(|device| is_same_or_part_of(device, before));
        let resolve = |positions_by_number| Resolver { devices, positions_by_number }.resolve(&terms);
        let by_sycl_numbers = resolve((0..devices.len()).map(Some).collect());
        let by_unmasked_numbers = resolve(unmasked.iter().map(position_after_mask).collect());
        let uses_unmasked_numbers = by_unmasked_numbers.unmatched_words < by_sycl_numbers.unmatched_words;
        let Resolved { mut targets, unmatched_words } =
            if uses_unmasked_numbers { by_unmasked_numbers } else { by_sycl_numbers };

        let is_ascending = targets.is_sorted_by_key(|target| target.position);
        targets.compact_sort();
        // Drop repeats, and drop the tiles of a card that is also named as a whole. The whole card sorts first.
        targets.dedup_by(|later, earlier| {
            later.position == earlier.position && (earlier.tile.is_none() || later == earlier)
        });
        Self { terms, targets, is_ascending, has_missing_device: unmatched_words > 0, uses_unmasked_numbers }
    }

    /// Returns a valid selector that keeps the intended devices, out of `device_count` devices. If no intended device
    /// exists, the selector keeps every device.
    pub(super) fn corrected_selector(&self, device_count: usize) -> String {
        let keeps_everything = self.targets.is_empty() || is_every_device(&self.targets, device_count);
        let items = if keeps_everything { None } else { Some(join(&self.targets, ",")) };
        self.terms.write(items, MaskState::Unchanged)
    }
}

/// What a selector's terms name in one numbering.
struct Resolved {
    /// The devices, in the order in which the terms first name them.
    targets: Vec<MaskTarget>,
    /// How many words name a device that does not exist, or name nothing.
    unmatched_words: usize,
}

/// Looks up a selector's words in one numbering.
struct Resolver<'a> {
    devices: &'a [DeviceInfo],
    /// For each number, the position in `devices` of the device that has the number. `None` if the mask hides the
    /// device.
    positions_by_number: Vec<Option<usize>>,
}

impl Resolver<'_> {
    /// Returns the devices of the positive terms, without the devices of the negative terms.
    fn resolve(&self, terms: &Terms) -> Resolved {
        let count = self.devices.len();
        let (mut included, mut seen_included) = (Vec::new(), TargetSet::new(count));
        let (mut excluded, mut seen_excluded) = (Vec::new(), TargetSet::new(count));
        let mut unmatched_words = 0;
        // A selector without a positive term starts from every device.
        if terms.0.iter().all(|term| term.is_negative) {
            included.extend((0..count).map(MaskTarget::whole));
        }
        for term in terms.level_zero_terms() {
            let (list, seen) = if term.is_negative {
                (&mut excluded, &mut seen_excluded)
            } else {
                (&mut included, &mut seen_included)
            };
            for word in term.words.iter().filter(|word| *word != "cpu") {
                let matches = self.match_word(word);
                if matches.is_empty() || matches.contains(&None) {
                    unmatched_words += 1;
                }
                list.extend(matches.into_iter().flatten().filter(|&target| seen.insert(target)));
            }
        }

        let mut targets = Vec::new();
        for target in included {
            if excluded.contains(&MaskTarget::whole(target.position)) || excluded.contains(&target) {
                continue;
            }
            // If only some tiles of a whole card are excluded, the card's other tiles remain.
            let tiles = || tile_targets(target.position, &self.devices[target.position]);
            if target.tile.is_none() && tiles().any(|tile| excluded.contains(&tile)) {
                targets.extend(tiles().filter(|tile| !excluded.contains(tile)));
            } else {
                targets.push(target);
            }
        }
        Resolved { targets, unmatched_words }
    }

    /// Returns the devices that a word such as `1`, `0-2`, `all` or `1.*` names. A word without a dot gives `None` for
    /// each of its devices that does not exist. The result is empty if the word cannot be understood.
    fn match_word(&self, word: &str) -> Vec<Option<MaskTarget>> {
        let word = word.trim_start_matches('+').trim_end_matches('.');
        let (device_text, tile_text) = match word.split_once('.') {
            Some((device_text, tile_text)) => (device_text, Some(tile_text)),
            None => (word, None),
        };
        let numbers = self.parse_numbers(device_text);
        let positions: Vec<Option<usize>> = match numbers.clone() {
            Some(numbers) => numbers.map(|number| self.positions_by_number.get(number).copied().flatten()).collect(),
            None if is_wildcard(device_text) => (0..self.devices.len()).map(Some).collect(),
            None => return Vec::new(),
        };
        let Some(tile_text) = tile_text else {
            return positions.into_iter().map(|position| position.map(MaskTarget::whole)).collect();
        };

        let mut matches = Vec::new();
        let mut match_tile = |tile: usize, target: MaskTarget| {
            if tile_text == ANY || parse_decimal(tile_text) == Some(tile) {
                matches.push(Some(target));
            }
        };
        if self.devices.iter().any(|device| !device.tiles.is_empty()) {
            // The devices are cards. A card without sub-devices counts as its own tile 0.
            for position in positions.into_iter().flatten() {
                let device = &self.devices[position];
                if device.tiles.is_empty() {
                    match_tile(0, MaskTarget::whole(position));
                }
                for (tile, target) in tile_targets(position, device).enumerate() {
                    match_tile(tile, target);
                }
            }
        } else {
            // Each tile is a device of its own, but the user still meant the number before the dot to count cards.
            let mut first_position = 0;
            for (card, tiles) in self.devices.chunk_by(|a, b| a.pci == b.pci).enumerate() {
                if numbers.as_ref().is_none_or(|numbers| numbers.contains(&card)) {
                    for (offset, tile) in tiles.iter().enumerate() {
                        match_tile(tile.part.unwrap_or(0) as usize, MaskTarget::whole(first_position + offset));
                    }
                }
                first_position += tiles.len();
            }
        }
        matches
    }

    /// Parses a number or a range. Returns `None` if `text` is neither.
    fn parse_numbers(&self, text: &str) -> Option<RangeInclusive<usize>> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(truncated_range(parse_decimal(first)?, parse_decimal(last)?, self.positions_by_number.len()))
    }
}
