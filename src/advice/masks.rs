//! Finds the first mask that does not do what the user meant, explains the mistake, and writes a corrected mask.
//!
//! Start at [`MaskCheck::run`], which compares the devices that a mask kept with the devices that `intent.rs` reads in
//! the mask. The three `impl` blocks find the mistake, write the corrected mask, and write the note. To give a kind of
//! mistake a message of its own, add a case to [`MaskCheck::diagnose_entry`].

use std::cell::LazyCell;
use std::ops::Range;

use super::intent::{IntendedDevices, Intent, Item, Numbering, input_devices};
use super::tokens::{self, describe_valid_numbers};
use crate::backend::Context;
use crate::mask::{NO_DEVICE, format_mask, unique_uuid, uuid_mask};
use crate::model::{
    Change, Code, DeviceInfo, Effect, Interpretation, MaskTarget, Note, Selector, Severity, Stage, TakesUuids, Token,
    Uuid,
};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, count_of, join, quoted};

/// Checks the masks in the order in which they are applied, such as ROCr's before HIP's. Returns the note on the first
/// mask that has a mistake, with one step as its fix.
///
/// The later masks are not checked, because they were given the wrong devices to choose from.
pub(super) fn check(context: Context) -> Option<Note> {
    let Context { node, prediction, .. } = context;
    // If the runtime can use no GPU anyway, as with a blocker such as a missing /dev/kfd, no mask is at fault.
    let has_no_gpu = prediction.unmasked.is_empty() && node.files_show_all_gpus();
    if node.blocker.is_some() || has_no_gpu {
        return None;
    }
    prediction.stages.iter().find_map(|stage| MaskCheck { context, stage }.run())
}

/// The check of one mask.
#[derive(Clone, Copy)]
struct MaskCheck<'a> {
    context: Context<'a>,
    /// The mask, and what the runtime did with each of its entries.
    stage: &'a Stage,
}

// Finding the mistake.
impl<'a> MaskCheck<'a> {
    /// Returns the note on this mask's mistake, or `None` if the mask does what the user meant.
    fn run(self) -> Option<Note> {
        let intent = Intent::parse(&self.stage.value);
        if self.stage.tokens.is_none() {
            return self.check_ignored_mask(&intent);
        }
        if !self.context.node.files_show_all_gpus() {
            return self.check_syntax_only(&intent);
        }
        let kept = self.stage.kept();
        let items = match intent {
            Intent::Nothing if kept.is_empty() && !self.stage.prevents_startup() => return None,
            Intent::Nothing => return Some(self.bad_entry_note().with_fix(self.set_mask(NO_DEVICE))),
            Intent::Everything => return Some(self.bad_entry_note().with_fix(self.keep_everything())),
            Intent::Items(items) => items,
        };
        // Two masks with the same items are harmless only if the upper mask changes nothing, as with `0,1` on `0,1`.
        let has_same_items =
            |lower: &Stage| matches!(Intent::parse(&lower.value), Intent::Items(lower_items) if lower_items == items);
        let changes_nothing = kept.iter().map(|target| target.position).eq(0..self.stage.input.len());
        if self.lower_mask().is_some_and(has_same_items) && !changes_nothing {
            return Some(self.double_filter_note().with_fix(self.keep_everything()));
        }

        let intended = IntendedDevices::resolve(self.context.prediction, self.stage, &items);
        if intended.is_well_formed() && !self.stage.prevents_startup() && intended.targets == kept {
            return None;
        }
        let note = match intended.numbering {
            Numbering::BeforeLowerMask => self.double_filter_note(),
            Numbering::Host | Numbering::SmiIndex if !self.stage.prevents_startup() => {
                self.host_numbers_note(intended.numbering)
            }
            _ => self.bad_entry_note(),
        };
        Some(note.with_fix(self.corrected_mask(&items, &intended)))
    }

    /// Checks a mask that the runtime treats as unset, such as an empty `ZE_AFFINITY_MASK`. Such a mask is a mistake
    /// unless the user meant every GPU.
    fn check_ignored_mask(self, intent: &Intent) -> Option<Note> {
        let fix = match intent {
            Intent::Everything => return None,
            Intent::Nothing => Some(self.set_mask(NO_DEVICE)),
            Intent::Items(items) => {
                self.corrected_mask(items, &IntendedDevices::resolve(self.context.prediction, self.stage, items))
            }
        };
        let description = (self.stage.grammar.describe_ignored)(*intent == Intent::Nothing);
        let cause = format!("{} ignores a mask that is {description}", self.stage.grammar.runtime_name());
        Some(self.note(Code::MASK_IGNORED, &cause).with_span(self.whole_span(), "this hides nothing").with_fix(fix))
    }

    /// Checks a mask when the kernel's files may not show every GPU, as under MIG or WSL. There are no devices to
    /// compare, so this reports only what would be a mistake on any node.
    fn check_syntax_only(self, intent: &Intent) -> Option<Note> {
        match intent {
            Intent::Everything => Some(self.bad_entry_note().with_fix(self.keep_everything())),
            Intent::Nothing => self.stage.prevents_startup().then(|| self.bad_entry_note()),
            Intent::Items(items) => {
                self.first_bad_token()?;
                Some(self.bad_entry_note().with_fix(self.plain_spelling(items).map(|mask| self.set_mask(&mask))))
            }
        }
    }

    /// Returns the mask that renumbered the devices before this mask was applied, if there is one.
    fn lower_mask(self) -> Option<&'a Stage> {
        self.context.prediction.earlier_stage(self.stage)
    }
}

// Writing the corrected mask.
impl MaskCheck<'_> {
    /// Returns the step that gives this mask's variable the value `mask`.
    fn set_mask(self, mask: &str) -> Change {
        (self.context.backend.set_mask)(self.context, self.stage, Some(mask))
    }

    /// Returns the step that makes this mask hide no device, usually by unsetting its variable.
    fn keep_everything(self) -> Change {
        (self.context.backend.set_mask)(self.context, self.stage, None)
    }

    /// Writes `items` as a list of numbers and UUIDs, without looking at any device. For example, `0-2,1` gives
    /// `0,1,2`. Returns `None` if an item cannot be written so, or if the list would be longer than any node has
    /// devices.
    fn plain_spelling(self, items: &[Item]) -> Option<String> {
        const MAX_DEVICES: usize = 1024;
        let mut entries: Vec<String> = Vec::new();
        for item in items {
            match *item {
                Item::Number(number) => entries.push(number.to_string()),
                Item::Range(first, last) if first <= last && last < MAX_DEVICES as u64 => {
                    entries.extend((first..=last).map(|number| number.to_string()));
                }
                Item::Identifier(ref selector) if self.stage.grammar.takes_uuids != TakesUuids::Never => {
                    entries.push(Some(selector.to_string()).filter(|text| Uuid::has_prefix(text.as_bytes()))?);
                }
                _ => return None,
            }
            if entries.len() > MAX_DEVICES {
                return None;
            }
        }
        // CUDA does not start if its mask names a GPU twice.
        let first_uses = entries.iter().enumerate().filter(|&(position, entry)| !entries[..position].contains(entry));
        Some(join(first_uses.map(|(_, entry)| entry), ","))
    }

    /// Returns the step that makes this mask keep the `intended` devices, which were resolved from `items`. Returns
    /// `None` if the intent is unclear, or if none of the named devices exists.
    fn corrected_mask(self, items: &[Item], intended: &IntendedDevices) -> Option<Change> {
        // In `-1,2`, the negative number makes the list empty on purpose.
        let names_no_existing_device = intended.targets.is_empty() && !intended.has_items_after_negative;
        if intended.is_unclear || names_no_existing_device {
            return None;
        }
        let mut targets = intended.targets.clone();
        if self.stage.grammar.is_unordered {
            targets.compact_sort();
        }
        // A user who wrote UUIDs or addresses did not want to depend on the order of the GPUs, so prefer UUIDs.
        let has_identifiers = items.iter().any(|item| matches!(item, Item::Identifier(_)));
        if has_identifiers && self.stage.grammar.takes_uuids == TakesUuids::Always {
            let unmasked = &self.context.prediction.unmasked;
            let uuid = |target: &MaskTarget| unique_uuid(unmasked, &unmasked[self.stage.input[target.position]]);
            let uuids: Option<Vec<Uuid>> = targets.iter().map(uuid).collect();
            if let Some(mask) = uuids.and_then(|uuids| uuid_mask(&uuids, unmasked, self.stage.grammar.max_length)) {
                return Some(self.set_mask(&mask));
            }
        }
        Some(self.set_mask(&format_mask(targets)))
    }
}

// Writing the note.
impl<'a> MaskCheck<'a> {
    /// Returns a note whose message is `cause`, followed by the consequence for the list. The note is an error if the
    /// runtime is known to crash or to show no GPU, and otherwise a warning.
    fn note(self, code: Code, cause: &str) -> Note {
        let Context { node, prediction, .. } = self.context;
        let (severity, consequence) = if self.stage.prevents_startup() {
            (Severity::Error, "; the program will fail or crash at start-up".into())
        } else if !node.files_show_all_gpus() {
            (Severity::Warning, String::new())
        } else if prediction.visible.is_empty() {
            (Severity::Error, "; no GPU is visible".into())
        } else {
            (Severity::Warning, format!("; this leaves {} visible", count_of(prediction.visible.len(), "GPU")))
        };
        Note::new(severity, code, format_args!("{cause}{consequence}")).with_variable(self.stage.variable)
    }

    /// Returns the byte range of the whole mask, for a note that points at no single entry.
    fn whole_span(self) -> Range<usize> {
        0..self.stage.value.len()
    }

    /// Returns the note on a mask that was written as if no lower mask had renumbered the GPUs. An example is
    /// `HIP_VISIBLE_DEVICES=2,3` on top of `ROCR_VISIBLE_DEVICES=2,3`.
    fn double_filter_note(self) -> Note {
        let lower = self.lower_mask().map_or("another mask", |lower| lower.variable);
        let cause = format!("{lower} has already renumbered the GPUs, and {} filters them again", self.stage.variable);
        let note = self.note(Code::DOUBLE_FILTER, &cause);
        match self.stage.tokens().iter().find(|token| token.effect != Effect::Keeps) {
            Some(token) => note.with_span(token.span.clone(), describe_valid_numbers(self.stage.input.len())),
            None => note.with_span(self.whole_span(), "this reorders the GPUs a second time"),
        }
    }

    /// Returns the note on a mask that uses the numbers of the whole node, although the process may use only some GPUs.
    fn host_numbers_note(self, numbering: Numbering) -> Note {
        let numbers = match numbering {
            Numbering::SmiIndex => "the GPU numbers of the vendor's smi tool",
            _ => "the GPU numbers of the whole node",
        };
        let cause = format!(
            "{} uses {numbers}, but {} counts from 0 among the GPUs that this process may use",
            self.stage.variable,
            self.stage.grammar.runtime_name(),
        );
        let span = self.first_bad_token().map_or(self.whole_span(), |token| token.span.clone());
        self.note(Code::HOST_NUMBERS, &cause).with_span(span, describe_valid_numbers(self.stage.input.len()))
    }

    /// Returns the note for any other mistake, which explains the first bad entry and points at it.
    fn bad_entry_note(self) -> Note {
        let Some(token) = self.first_bad_token() else {
            let cause = format!("{} is not a comma-separated list of GPUs", self.stage.variable);
            return self.note(Code::MASK_SYNTAX, &cause).with_span(self.whole_span(), "");
        };
        let crashes = token.effect == Effect::PreventsStartup;
        let (mut code, cause) = self.diagnose_entry(token);
        if crashes && code != Code::REPEATED_DEVICE {
            code = Code::RUNTIME_CRASH;
        }
        let label = if crashes || self.context.node.files_show_all_gpus() {
            tokens::describe(self.stage, token, &self.context.prediction.unmasked)
        } else {
            String::new()
        };
        // Point at the stray character alone, unless the mistake is in the entry as a whole.
        let span = match self.stray_character(token) {
            Some(stray) if [Code::MASK_SYNTAX, Code::RUNTIME_CRASH].contains(&code) => {
                token.span.start + stray.span.start..token.span.start + stray.span.end
            }
            _ => token.span.clone(),
        };
        self.note(code, &format!("{}: {cause}", self.stage.variable)).with_span(span, label)
    }

    /// Returns the token that crashes the runtime, or else the first token that does not do what the user meant.
    fn first_bad_token(self) -> Option<&'a Token> {
        let tokens = self.stage.tokens();
        // The tokens from this position on name no device. A binary search keeps a mask of many commas fast.
        let items_end = LazyCell::new(|| tokens.partition_point(|token| self.has_items_from(token)));
        let is_bad = |&(position, token): &(usize, &Token)| {
            let entry = self.stage.token_text(token);
            if is_negative_number(entry) && self.stage.grammar.is_unordered {
                // A mask that is a set skips a negative number.
                false
            } else if self.context.node.files_show_all_gpus() {
                token.effect != Effect::Keeps || !(self.is_read_as_meant(token) || self.is_plain_entry(entry))
            } else {
                self.is_bad_on_any_node(token, position < *items_end)
            }
        };
        let crashing = tokens.iter().find(|token| token.effect == Effect::PreventsStartup);
        crashing.or_else(|| tokens.iter().enumerate().find(is_bad).map(|(_, token)| token))
    }

    /// Returns whether `token` is a mistake, whichever GPUs the node has. `has_later_items` says whether a later entry
    /// names a device.
    ///
    /// The prediction stops reading at the first GPU that the kernel's files do not show, but the runtime may read on.
    /// An unread token is therefore judged by its text.
    fn is_bad_on_any_node(self, token: &Token, has_later_items: bool) -> bool {
        let entry = self.stage.token_text(token).trim_ascii();
        if entry.is_empty() || is_negative_number(entry) {
            return has_later_items;
        }
        // This is the older way to name a MIG instance. Only the driver knows whether it accepts such a name.
        if entry.starts_with(b"MIG-GPU-") {
            return StrayCharacter::find(entry).is_some();
        }
        if matches!(token.interpretation, Interpretation::Invalid | Interpretation::MixedKinds) {
            return true;
        }
        match Intent::parse(entry).only_item() {
            Some(Item::Identifier(_)) => {
                !Uuid::has_prefix(&entry.to_ascii_uppercase()) || StrayCharacter::find(entry).is_some()
            }
            _ => !(self.is_read_as_meant(token) || self.is_plain_entry(entry)),
        }
    }

    /// Returns whether the mask names a device in `token` or in a later entry.
    fn has_items_from(self, token: &Token) -> bool {
        matches!(Intent::parse(&self.stage.value[token.span.start..]), Intent::Items(_))
    }

    /// Returns whether the runtime read `token` as the number that a person sees in it. The spelling then does no harm,
    /// however odd it is. For example, CUDA reads both `01` and ` 1` as 1.
    fn is_read_as_meant(self, token: &Token) -> bool {
        let entry = self.stage.token_text(token);
        let number = match token.interpretation {
            Interpretation::Device(target) | Interpretation::Repeat(target) if target.tile.is_none() => {
                target.position as u64
            }
            Interpretation::OutOfRange(number) => number,
            Interpretation::Negative => return is_negative_number(entry),
            _ => return false,
        };
        Intent::parse(entry).only_item() == Some(&Item::Number(number))
    }

    /// Returns the first character of `token` that does not belong in an entry, unless that character did no harm.
    fn stray_character(self, token: &Token) -> Option<StrayCharacter> {
        if self.is_read_as_meant(token) {
            return None;
        }
        let entry = self.stage.token_text(token);
        // A leading space is not to blame if the rest of the entry makes no sense, or if the runtime never read it.
        let skips_spaces = token.interpretation == Interpretation::Unread
            || Intent::parse(entry).only_item() == Some(&Item::Unreadable);
        let start = if skips_spaces { entry.len() - entry.trim_ascii_start().len() } else { 0 };
        let stray = StrayCharacter::find(&entry[start..])?;
        Some(StrayCharacter { span: start + stray.span.start..start + stray.span.end, ..stray })
    }

    /// Returns whether `entry` is written in the usual way, so that its spelling cannot be the mistake. Leading white
    /// space is ignored. The usual ways are:
    ///
    /// - `GPU-` and a UUID, or the start of one, that matches exactly one device.
    /// - Up to 9 digits, which may include dots if the mask can name tiles. `0` and `1.0` pass, but `01` does not.
    ///
    /// An empty entry passes too. This function does not check whether a number names a device.
    fn is_plain_entry(self, entry: &[u8]) -> bool {
        match entry.trim_ascii_start() {
            [b'G', b'P', b'U', b'-', ..] => match Intent::parse(entry).only_item() {
                Some(Item::Identifier(selector)) => self.matching_devices(selector).len() == 1,
                _ => false,
            },
            [b'0', b'0'..=b'9', ..] => false,
            number => {
                let is_allowed = |&byte: &u8| byte.is_ascii_digit() || (byte == b'.' && self.stage.grammar.has_tiles);
                number.len() < 10 && number.iter().all(is_allowed)
            }
        }
    }

    /// Returns the devices that a UUID or a PCI address matches, among those that the mask chooses from.
    fn matching_devices(self, selector: &Selector) -> Vec<&'a DeviceInfo> {
        let devices = input_devices(self.context.prediction, self.stage);
        selector.identifier_positions(devices.iter().copied()).into_iter().map(|position| devices[position]).collect()
    }

    /// Returns the note code and the sentence for one bad entry. The choice depends on how the runtime read the entry,
    /// and on how a person would read it. The first case that matches is used, so the order matters. The example
    /// above each case is for a node with four GPUs.
    fn diagnose_entry(self, token: &Token) -> (Code, String) {
        let text = self.stage.token_text(token);
        let entry = quoted(text);
        let runtime = self.stage.grammar.runtime_name();
        let intent = Intent::parse(text);
        let stray = self.stray_character(token).map(|stray| stray.description);
        let are_gpus_known = self.context.node.files_show_all_gpus();
        match (token.interpretation, intent.only_item()) {
            // The second entry of `0,,1`.
            _ if token.interpretation == Interpretation::Empty || text.is_empty() => {
                (Code::MASK_SYNTAX, format!("{runtime} does not accept an empty entry"))
            }
            // The second entry of `0,GPU-3c6ef372`, for CUDA.
            (Interpretation::MixedKinds, _) => {
                (Code::MIXED_KINDS, format!("{runtime} accepts numbers or UUIDs, but not both in one list"))
            }
            // `0,0` for CUDA, which then fails to start.
            (Interpretation::Repeat(_), _) if token.effect == Effect::PreventsStartup => {
                (Code::REPEATED_DEVICE, format!("{runtime} reads {entry} as a GPU that was named before"))
            }
            // `0-2`.
            (_, Some(Item::Range(..))) => (Code::MASK_RANGE, format!("{runtime} has no ranges such as {entry}")),
            // A PCI address such as `0000:18:00.0`, or a UUID without quotes or other stray characters.
            (_, Some(Item::Identifier(selector))) if stray.is_none() || !selector.is_uuid() => {
                self.diagnose_identifier(token, selector, &entry)
            }
            // `0;1`, `[0]`, or a UUID in quotes.
            _ if stray.is_some() => {
                (Code::MASK_SYNTAX, format!("{runtime} does not understand {}", stray.unwrap_or_default()))
            }
            // `0,0` for ROCr or HIP, which start anyway.
            (Interpretation::Repeat(_), Some(Item::Number(_))) => {
                (Code::REPEATED_DEVICE, format!("{entry} names a GPU a second time"))
            }
            // The second entry of `0,-1,2`.
            (Interpretation::Negative | Interpretation::Unread, _)
                if is_negative_number(text) && self.has_items_from(token) =>
            {
                (Code::ENTRIES_DROPPED, format!("{runtime} drops every entry after {entry}"))
            }
            // `0.1` for Level Zero, when each tile is a device of its own.
            (Interpretation::TileUnderFlat, _) => (
                Code::TILE_UNDER_FLAT,
                format!("{entry} names a tile, which Level Zero skips unless ZE_FLAT_DEVICE_HIERARCHY is COMPOSITE"),
            ),
            // `0.5` for Level Zero under the COMPOSITE hierarchy, on a card with two tiles.
            (Interpretation::NoSuchTile, _) => (Code::OUT_OF_RANGE, format!("there is no tile {entry}")),
            // `0.1,0.1` for Level Zero under the COMPOSITE hierarchy.
            (Interpretation::Repeat(_), Some(Item::Dotted(..))) if self.stage.grammar.has_tiles => {
                (Code::REPEATED_DEVICE, format!("{entry} names a tile a second time"))
            }
            // `9`.
            (
                Interpretation::OutOfRange(_) | Interpretation::Unread,
                Some(&(Item::Number(number) | Item::Dotted(number, _))),
            ) if are_gpus_known && number >= self.stage.input.len() as u64 => {
                (Code::OUT_OF_RANGE, format!("{entry} is beyond the last GPU"))
            }
            // The second entry of `0,0x1` under WSL, where the prediction knows no GPU 0 and so reads no further.
            (Interpretation::Unread, Some(Item::Number(number))) if !are_gpus_known => {
                (Code::MASK_SYNTAX, format!("{runtime} may not read {entry} as {number}"))
            }
            // The last entry of `0,1,2,3,0` for ROCr, which reads no more entries than there are GPUs. The earlier
            // entries have therefore named every GPU.
            (Interpretation::Unread, Some(Item::Number(_))) => {
                (Code::REPEATED_DEVICE, format!("{entry} names a GPU a second time"))
            }
            // `0x1` for CUDA, which reads only the `0`.
            (_, Some(Item::Number(number))) => {
                (Code::MASK_SYNTAX, format!("{runtime} does not read {entry} as {number}"))
            }
            // `all`, or the second entry of `0,none`.
            _ if !matches!(intent, Intent::Items(_)) && !is_negative_number(text) => {
                (Code::MASK_SYNTAX, format!("{runtime} does not know the word {entry}"))
            }
            // `foo`.
            _ => (Code::MASK_SYNTAX, format!("{entry} is not a GPU number or a UUID that {runtime} can read")),
        }
    }

    /// Returns the note code and the sentence for a bad entry that is a UUID or a PCI address. `entry` is the token's
    /// text in quotes, and `selector` is its parsed form.
    fn diagnose_identifier(self, token: &Token, selector: &Selector, entry: &str) -> (Code, String) {
        let runtime = self.stage.grammar.runtime_name();
        let is_repeat = matches!(token.interpretation, Interpretation::Repeat(_));
        let devices = self.matching_devices(selector);
        match devices[..] {
            // The device may exist, so only the format can be at fault.
            [] if !self.context.node.files_show_all_gpus() => {
                (Code::FOREIGN_IDENTIFIER, format!("{runtime} does not accept the format of {entry}"))
            }
            [] => (Code::UNKNOWN_DEVICE, self.unknown_device_reason(selector, entry)),
            [_, _, ..] if selector.is_uuid() => {
                (Code::AMBIGUOUS_UUID, format!("{entry} could be any of {}", abbreviated_list(&devices[..])))
            }
            [device, ..] if is_repeat => (Code::REPEATED_DEVICE, format!("{entry} names {device} a second time")),
            [first, _, ..] if devices.iter().all(|device| device.pci == first.pci) => (
                Code::FOREIGN_IDENTIFIER,
                format!("{entry} is the PCI address of a card, which {runtime} does not accept"),
            ),
            [device, ..] => {
                (Code::FOREIGN_IDENTIFIER, format!("{entry} means {device}, but {runtime} does not accept this format"))
            }
        }
    }

    /// Says why a UUID or a PCI address matches none of the devices that the mask chooses from.
    fn unknown_device_reason(self, selector: &Selector, entry: &str) -> String {
        let Context { backend, node, prediction, .. } = self.context;
        let is_among = |devices: &[DeviceInfo]| !selector.identifier_positions(devices).is_empty();
        let denied_gpus = node.gpus.iter().filter(|gpu| !gpu.is_granted());
        let denied: Vec<DeviceInfo> = denied_gpus
            .map(|gpu| DeviceInfo { vendor: backend.vendor, pci: gpu.pci, uuid: gpu.uuid, ..DeviceInfo::default() })
            .collect();
        match self.lower_mask() {
            Some(lower) if is_among(&prediction.unmasked) => {
                format!("{entry} names a GPU that {} has already hidden", lower.variable)
            }
            _ if is_among(&denied) => format!("{entry} names a GPU that this process may not use"),
            _ => format!("{entry} names no GPU that this process may use"),
        }
    }
}

/// Returns whether a person would read `entry` as a negative number.
fn is_negative_number(entry: &[u8]) -> bool {
    entry.trim_ascii_start().starts_with(b"-") && Intent::parse(entry) == Intent::Nothing
}

/// A character that does not belong in any number, UUID or PCI address.
struct StrayCharacter {
    /// The character's bytes in its entry.
    span: Range<usize>,
    /// The words that follow "CUDA does not understand".
    description: &'static str,
}

impl StrayCharacter {
    /// Returns the first stray character of `entry`.
    fn find(entry: &[u8]) -> Option<Self> {
        let is_stray = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-+.:/_*".contains(byte);
        let start = entry.iter().position(is_stray)?;
        let description = match entry[start..] {
            [b'\r', ..] => "a carriage return, which usually comes from a script with Windows line endings",
            [b' ' | b'\t', ..] => "a space in this place",
            [b'\n', ..] => "a line break between entries",
            [b';' | b'|', ..] => "separators other than the comma",
            [b'"' | b'\'' | b'`', ..] => "quotes that are part of the value",
            [0xe2, 0x80, 0x98..=0x9f, ..] => "curly quotes",
            [b'[' | b']' | b'(' | b')' | b'{' | b'}', ..] => "brackets",
            [b'$', ..] => "a shell variable that was not expanded",
            [0xef, 0xbc | 0xbd, ..] => "full-width characters",
            [0x80..=0xff, ..] => "characters outside ASCII",
            _ => "this character",
        };
        // In UTF-8, a byte of 0xc0 or more starts a longer character, whose other bytes have the form 0b10xx_xxxx.
        let mut end = start + 1;
        if entry[start] >= 0xc0 {
            end += entry[end..].iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
        }
        Some(Self { span: start..end, description })
    }
}
