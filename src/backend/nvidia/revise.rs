//! Explains each entry of `CUDA_VISIBLE_DEVICES` again, once CUDA's real list is known.
//!
//! Under MIG, with mixed models and under WSL, the kernel's files do not tell which device an entry names. The
//! prediction's tokens, which say what each entry did and which `visdev explain` prints, may then be wrong. The drivers
//! also differ from each other in these cases, so [`revise`] does not predict the list again. [`revise`] matches the
//! entries with the devices that CUDA showed, and then works out what happened to the remaining entries. Both steps use
//! the driver's version, because drivers before R570 treat MIG instances differently.
//!
//! For example, a card has the two MIG instances `MIG-aaaa` and `MIG-bbbb` (the UUIDs are shortened here). With each of
//! these masks, CUDA shows only `MIG-aaaa`:
//!
//! ```text
//! driver 550, MIG-aaaa,MIG-bbbb             MIG-aaaa  keeps the device
//!                                           MIG-bbbb  is unused: before R570, a process gets only one instance
//!
//! driver 575, MIG-aaaa,MIG-ffff,MIG-bbbb    MIG-aaaa  keeps the device
//!                                           MIG-ffff  matches no device that was shown, so it ended the list
//!                                           MIG-bbbb  was never read
//! ```
//!
//! This module has a second entry point, [`spares`], which the query calls separately from [`revise`]. A *spare* is a
//! MIG instance that CUDA does not show to this process, but would show to a process whose mask named only that
//! instance. In the first case above, `MIG-bbbb` is a spare, so placement can still give `MIG-bbbb` to another rank.
//!
//! Three functions compare entries, each for a different question:
//!
//! | Function | Question | Used by |
//! |---|---|---|
//! | [`may_name_device`] | Could this entry have selected a device that CUDA showed? | [`revise`], after a list |
//! | [`name_same_device`] | Do two entries repeat each other? | [`revise`], after a failure |
//! | [`names_instance`] | Does this entry name exactly this unused instance? | [`spares`] |

use super::names::CUDA_MASK;
use super::predict::{EntryParser, UUID_DIGITS, is_uuid_mask, parse_number, parse_uuid_digits};
use crate::backend::{Context, Revision};
use crate::model::{
    Change, Code, DeviceInfo, Effect, Interpretation, Node, Note, Prediction, Severity, Stage, Token, Uuid, Vendor,
};
use crate::probe::{Listing, Reply};
use crate::text::{abbreviated_list, count_of_or_no, is_printable, parse_decimal, quoted};

/// What `cuDriverGetVersion` returns for driver 550. The number means CUDA 12.4.
const R550: u32 = 12040;
/// What `cuDriverGetVersion` returns for driver 570, the first that can give a process several MIG instances.
const R570: u32 = 12080;

/// The function and the status with which CUDA rejects an invalid `CUDA_DEVICE_ORDER`, or a mask that repeats a GPU.
const INVALID_DEVICE: (&str, i32) = ("cuInit", 101);

/// The mask with corrected tokens.
struct RevisedMask {
    stage: Stage,
    /// The mistake in the mask that CUDA's reply has revealed, if there is one.
    note: Option<Note>,
}

/// Corrects the prediction with CUDA's reply. Returns `None` in these cases:
///
/// - The mask is unset, or is so long that CUDA ignores it.
/// - The kernel's files show all the devices, and CUDA showed the predicted ones. If the files may be incomplete, as
///   under MIG, the tokens are rewritten even if the predicted list was right.
/// - CUDA gave no list, unless the cause is a repeated entry that the prediction did not detect.
pub(super) fn revise(context: Context, reply: &Reply) -> Option<Revision> {
    let Context { node, prediction, .. } = context;
    let stage = prediction.stages.first().filter(|stage| stage.tokens.is_some())?;
    let (visible, RevisedMask { stage, note }) = match reply {
        // The prediction would have foreseen an invalid order, so an unforeseen failure comes from a repeat.
        Reply::Failed(failure) if failure.status() == Some(INVALID_DEVICE) && !prediction.fails_to_start(node) => {
            (Vec::new(), explain_repeat(stage)?)
        }
        Reply::Listed(Listing { devices, version, .. }) => {
            if node.files_show_all_gpus() && DeviceInfo::are_same(devices, &prediction.visible) {
                return None;
            }
            (devices.clone(), Matcher { context, stage, devices, driver_version: *version }.revise_mask())
        }
        _ => return None,
    };
    let prediction =
        Prediction { unmasked: prediction.unmasked.clone(), stages: vec![stage], visible, ..Prediction::default() };
    Some(Revision { prediction, has_checked_mask: true, note })
}

/// Matches the entries of a mask with the devices that CUDA showed under that mask.
struct Matcher<'a> {
    context: Context<'a>,
    /// The mask, as the prediction read it.
    stage: &'a Stage,
    /// The devices that CUDA showed, in the order of their ordinals.
    devices: &'a [DeviceInfo],
    /// The result of `cuDriverGetVersion`. An unknown version is treated as a recent one.
    driver_version: Option<u32>,
}

/// What CUDA did with one entry of the mask.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryResult {
    /// The entry selected the device with this ordinal.
    Selected(usize),
    /// The entry gave no device, but did not end the list.
    Unused,
    /// The entry ended the list with a mistake that needs no reply to be seen, such as a negative number.
    Invalid(Interpretation),
    /// The entry is well formed, but ended the list because CUDA had no device for the entry.
    NoDevice,
    /// An earlier entry ended the list.
    Unread,
}

impl Matcher<'_> {
    /// Writes a new token for each entry, and a note on the entries that gave no device.
    fn revise_mask(&self) -> RevisedMask {
        let Some(entry_by_ordinal) = self.match_entries() else {
            let message = format!(
                "CUDA shows devices that {CUDA_MASK} does not name, as old drivers do after an invalid MIG entry"
            );
            let note = Note::warning(Code::MASK_IGNORED, message).with_variable(CUDA_MASK);
            return RevisedMask { stage: Stage { tokens: None, ..self.stage.clone() }, note: Some(note) };
        };
        let entries = self.classify_entries(&entry_by_ordinal);
        let tokens = entries.iter().map(|&(token, result)| self.revised_token(token, result)).collect();
        // `explain` prints the summary after the runtime's name, as in "CUDA itself shows 1 device".
        let summary = format!("itself shows {}", count_of_or_no(self.devices.len(), "device"));
        let stage = Stage { tokens: Some(tokens), summary: Some(summary), ..self.stage.clone() };
        RevisedMask { stage, note: self.note_for_entries(&entries) }
    }

    /// Pairs each predicted token with what CUDA did with the token's entry. `entry_by_ordinal` is the result of
    /// [`Self::match_entries`].
    ///
    /// For example, a mask has five well-formed UUIDs, and CUDA on driver 575 showed the devices of entries 0 and 2:
    ///
    /// ```text
    /// entry 0   Selected(0)
    /// entry 1   Unused        entry 2 gave a device, so entry 1 cannot have ended the list
    /// entry 2   Selected(1)
    /// entry 3   NoDevice      the first entry after the last match ended the list
    /// entry 4   Unread
    /// ```
    ///
    /// Before R570, entries after the last match can be `Unused` too: see [`Self::is_limited_to_one_instance`].
    fn classify_entries(&self, entry_by_ordinal: &[usize]) -> Vec<(&Token, EntryResult)> {
        let parser = EntryParser::new(&self.context.prediction.unmasked, &self.stage.value);
        let mut entries = Vec::new();
        let mut has_list_ended = false;
        for (position, token) in self.stage.tokens().iter().enumerate() {
            let entry = self.stage.token_text(token);
            let interpretation = parser.parse(entry);
            let is_before_last_match = entry_by_ordinal.last().is_some_and(|&last| position < last);
            let result = if let Ok(ordinal) = entry_by_ordinal.binary_search(&position) {
                EntryResult::Selected(ordinal)
            } else if is_before_last_match {
                EntryResult::Unused
            } else if has_list_ended {
                EntryResult::Unread
            } else if self.is_certainly_invalid(entry, interpretation) {
                EntryResult::Invalid(interpretation)
            } else if self.is_limited_to_one_instance(entry) {
                EntryResult::Unused
            } else {
                EntryResult::NoDevice
            };
            has_list_ended |= matches!(result, EntryResult::Invalid(_) | EntryResult::NoDevice);
            entries.push((token, result));
        }
        entries
    }

    /// Returns the token that replaces the `predicted` token.
    fn revised_token(&self, predicted: &Token, result: EntryResult) -> Token {
        let span = predicted.span.clone();
        match result {
            EntryResult::Selected(ordinal) => {
                Token::described(span, Effect::Keeps, format!("keeps {}", self.devices[ordinal]))
            }
            EntryResult::Unused => Token::described(span, Effect::Skipped, "unused"),
            EntryResult::Invalid(interpretation) => Token::new(span, interpretation, Effect::EndsList),
            EntryResult::NoDevice => {
                Token::described(span, Effect::EndsList, "names no additional device that this process can use")
            }
            EntryResult::Unread => Token::new(span, Interpretation::Unread, Effect::Skipped),
        }
    }

    /// Returns the note about the `Unused` entries if there are any, and otherwise the note about a `NoDevice` entry.
    /// An `Invalid` entry needs no note here, because `crate::advice` explains that mistake from the entry's token.
    fn note_for_entries(&self, entries: &[(&Token, EntryResult)]) -> Option<Note> {
        let tokens_with = |wanted| entries.iter().filter(move |(_, result)| *result == wanted).map(|&(token, _)| token);
        let unused_tokens: Vec<&Token> = tokens_with(EntryResult::Unused).collect();
        if unused_tokens.is_empty() {
            tokens_with(EntryResult::NoDevice).next().map(|token| self.unknown_device_note(token))
        } else {
            Some(self.unused_entries_note(&unused_tokens))
        }
    }

    /// Returns, for each device that CUDA showed, the position of the entry that selected the device. The positions
    /// ascend, since CUDA keeps the order of the mask. Returns `None` if some device matches no entry.
    fn match_entries(&self) -> Option<Vec<usize>> {
        let entries: Vec<&[u8]> = self.stage.tokens().iter().map(|token| self.stage.token_text(token)).collect();
        if is_uuid_mask(&self.stage.value) {
            // The search for each device continues after the entry of the previous device.
            let mut remaining = entries.iter().enumerate();
            let mut positions = Vec::new();
            for device in self.devices {
                let (position, _) = remaining.find(|(_, entry)| may_name_device(self.context.node, entry, device))?;
                positions.push(position);
            }
            return Some(positions);
        }
        match self.devices {
            // Before R570, the first entry that selects a MIG instance takes the place of all the other entries.
            [device] if device.is_mig_instance() && self.is_driver_before(R570) => {
                Some(vec![entries.iter().position(|entry| self.is_number_of_instance(entry)).unwrap_or(0)])
            }
            // Otherwise a mask of numbers gives one device for each entry, until the list ends.
            _ => (self.devices.len() <= entries.len()).then(|| (0..self.devices.len()).collect()),
        }
    }

    /// Returns whether `entry` is a number that selects a MIG instance, on a driver before R570.
    ///
    /// Say that card 0 has instances and card 1 is whole. Driver 535 numbers the cards, so `0` selects an instance.
    /// Driver 550 numbers the whole GPUs first and the instances after them, so `0` is card 1, and `1` selects an
    /// instance.
    fn is_number_of_instance(&self, entry: &[u8]) -> bool {
        let Context { node, prediction, .. } = self.context;
        let has_instances =
            |device: &DeviceInfo| device.card_position(node).is_some_and(|card| !node.cards[card].parts.is_empty());
        let Some(Ok(number)) = parse_number(entry).map(usize::try_from) else { return false };
        if self.is_driver_before(R550) {
            prediction.unmasked.get(number).is_some_and(has_instances)
        } else {
            let whole_gpus = prediction.unmasked.iter().filter(|device| !has_instances(device)).count();
            number >= whole_gpus
        }
    }

    fn is_driver_before(&self, release: u32) -> bool {
        self.driver_version.is_some_and(|version| version < release)
    }

    /// Returns whether `entry` ends the list even if there are devices that the kernel's files do not show.
    fn is_certainly_invalid(&self, entry: &[u8], interpretation: Interpretation) -> bool {
        match interpretation {
            Interpretation::Negative | Interpretation::Empty | Interpretation::MixedKinds => true,
            // `EntryParser` rejects the older way to name a MIG instance, but drivers may accept it.
            Interpretation::Invalid => !entry.starts_with(b"MIG-GPU-"),
            Interpretation::OutOfRange(_) => self.context.node.files_show_all_gpus(),
            _ => false,
        }
    }

    /// Returns whether `entry` went unused because a driver before R570 gives a MIG process only one device.
    fn is_limited_to_one_instance(&self, entry: &[u8]) -> bool {
        let shows_instance = self.devices.iter().any(DeviceInfo::is_mig_instance);
        let adds_instance = entry.starts_with(b"MIG-") && !self.devices.is_empty();
        self.is_driver_before(R570) && (shows_instance || adds_instance)
    }

    /// Returns the warning about the entries that CUDA skipped. `unused_tokens` must not be empty.
    fn unused_entries_note(&self, unused_tokens: &[&Token]) -> Note {
        let entries = abbreviated_list(unused_tokens.iter().map(|token| quoted(self.stage.token_text(token))));
        let reason = if self.is_driver_before(R570) {
            ": before driver R570, a process that uses a MIG instance gets no other device"
        } else {
            ""
        };
        let message = format!("CUDA ignores {entries} in {CUDA_MASK}{reason}");
        let first_span = unused_tokens[0].span.clone();
        Note::warning(Code::MIG_ENABLED, message).with_variable(CUDA_MASK).with_span(first_span, "unused")
    }

    /// Returns the note about a well-formed entry that ended the list, because CUDA had no device for the entry.
    fn unknown_device_note(&self, token: &Token) -> Note {
        let code = if is_uuid_mask(&self.stage.value) { Code::UNKNOWN_DEVICE } else { Code::OUT_OF_RANGE };
        let has_instances = self.context.node.cards.iter().any(|card| !card.parts.is_empty());
        let hint = if has_instances {
            "; a process cannot use a whole card in MIG mode, or more than one compute instance of a GPU instance"
        } else {
            ""
        };
        let entry = quoted(self.stage.token_text(token));
        let message = format!("{CUDA_MASK}: {entry} names no additional device that this process can use{hint}");
        let severity = if self.devices.is_empty() { Severity::Error } else { Severity::Warning };
        Note::new(severity, code, message).with_variable(CUDA_MASK).with_span(token.span.clone(), "the list ends here")
    }
}

/// Returns whether some driver would select `device` for `entry`, which is an entry of a mask of UUIDs.
///
/// The entry may be the start of the device's own UUID. A MIG instance can also be named through the UUID of its card,
/// as `[MIG-]GPU-<UUID>[/<GPU instance>[/<compute instance>]]`. An id or a card's UUID that is not known matches
/// anything.
fn may_name_device(node: &Node, entry: &[u8], device: &DeviceInfo) -> bool {
    let text = String::from_utf8_lossy(entry).to_ascii_lowercase();
    let mut fields = text.trim_start_matches("mig-").trim_start_matches("gpu-").split('/');
    let without_dashes = fields.next().unwrap_or_default().replace('-', "");
    let digits: String = without_dashes.chars().take_while(char::is_ascii_hexdigit).take(UUID_DIGITS).collect();
    // An entry such as `MIG-xyz` has no digits, and would otherwise count as the start of every UUID.
    if digits.is_empty() && parse_uuid_digits(entry).is_none() {
        return false;
    }
    let matches_digits = |uuid: Uuid| uuid.bytes_in_hex().starts_with(&digits);
    if device.uuid.is_some_and(matches_digits) {
        return true;
    }
    let card_uuid = node.gpus.iter().find(|gpu| gpu.pci == device.pci).and_then(|gpu| gpu.uuid);
    let matches_id = |(field, id): (&str, Option<u32>)| id.is_none() || parse_decimal(field) == id;
    device.is_mig_instance()
        && card_uuid.is_none_or(matches_digits)
        && fields.zip([device.part, device.instance]).all(matches_id)
}

/// Explains a failed `cuInit` by the first entry that repeats an earlier entry. The note's fix drops all the repeats,
/// so that `0,1,0,2` becomes `0,1,2`. Returns `None` if the mask has no repeat.
fn explain_repeat(stage: &Stage) -> Option<RevisedMask> {
    let mut new_tokens = Vec::new();
    let mut distinct_entries: Vec<&[u8]> = Vec::new();
    let mut first_repeat = None;
    for token in stage.tokens() {
        let entry = stage.token_text(token);
        let span = token.span.clone();
        let is_repeat = distinct_entries.iter().any(|earlier| name_same_device(earlier, entry));
        if !is_repeat {
            distinct_entries.push(entry);
        }
        let new_token = if first_repeat.is_some() {
            Token::new(span, Interpretation::Unread, Effect::Skipped)
        } else if is_repeat {
            first_repeat = Some(token);
            Token::described(span, Effect::PreventsStartup, "repeats an earlier entry")
        } else {
            Token::described(span, Effect::Keeps, "names a device")
        };
        new_tokens.push(new_token);
    }
    let repeat = first_repeat?;

    let fixed_mask = distinct_entries.join(&b',');
    let fix =
        is_printable(&fixed_mask).then(|| Change::default().with_set(CUDA_MASK, String::from_utf8_lossy(&fixed_mask)));
    let message =
        format!("{CUDA_MASK}: {} names a GPU a second time, so CUDA does not start", quoted(stage.token_text(repeat)));
    let note = Note::error(Code::REPEATED_DEVICE, message)
        .with_variable(CUDA_MASK)
        .with_span(repeat.span.clone(), "a repeat")
        .with_fix(fix);
    Some(RevisedMask { stage: Stage { tokens: Some(new_tokens), ..stage.clone() }, note: Some(note) })
}

/// Returns whether two entries are the same number, or UUIDs of which one is the start of the other.
fn name_same_device(entry: &[u8], other_entry: &[u8]) -> bool {
    match (parse_uuid_digits(entry), parse_uuid_digits(other_entry)) {
        (Some(digits), Some(other_digits)) => digits.starts_with(&other_digits) || other_digits.starts_with(&digits),
        _ => parse_number(entry).is_some_and(|number| parse_number(other_entry) == Some(number)),
    }
}

/// Returns the MIG instances that the mask allows but CUDA does not show, in the order of the mask.
///
/// Only a driver before R570 leaves such instances, because that driver gives a process one instance at most.
pub(super) fn spares(Context { node, prediction, .. }: Context, reply: &Reply) -> Vec<DeviceInfo> {
    let Reply::Listed(Listing { devices, unused_instances, version: Some(..R570), .. }) = reply else {
        return Vec::new();
    };
    let shown = match &devices[..] {
        [only] if only.is_mig_instance() => only,
        _ => return Vec::new(),
    };
    let mut spares: Vec<DeviceInfo> = Vec::new();
    match prediction.stages.first() {
        None => spares.extend_from_slice(unused_instances),
        Some(stage) if is_uuid_mask(&stage.value) => {
            // Only NVML tells the part of an instance. Without NVML, an entry's UUID is all that is known of an
            // instance.
            let has_nvml_answered = shown.part.is_some();
            for entry in stage.tokens().iter().map(|token| stage.token_text(token)) {
                let instance = if has_nvml_answered {
                    unused_instances.iter().find(|instance| names_instance(node, entry, instance)).cloned()
                } else {
                    instance_from_uuid(entry)
                };
                let Some(instance) = instance else { continue };
                if instance.uuid != shown.uuid && spares.iter().all(|spare| spare.uuid != instance.uuid) {
                    spares.push(instance);
                }
            }
        }
        // Each of these drivers numbers the instances in its own way, so a mask of numbers gives no spares.
        Some(_) => {}
    }
    for spare in &mut spares {
        spare.index = spare.pci.and_then(|pci| node.card_index(Vendor::Nvidia, pci));
        if let Some(gpu) = node.find_gpu(spare.pci, None) {
            spare.copy_kernel_details(gpu);
        }
    }
    spares
}

/// Returns whether `entry` names this particular instance, by its whole UUID or by its ids. Unlike in
/// [`may_name_device`], an entry that only names the card does not count.
fn names_instance(node: &Node, entry: &[u8], instance: &DeviceInfo) -> bool {
    let is_own_uuid = instance.uuid.is_some_and(|uuid| uuid.to_string().as_bytes().eq_ignore_ascii_case(entry));
    is_own_uuid || (entry.contains(&b'/') && may_name_device(node, entry, instance))
}

/// Returns a MIG instance of which only the UUID is known, or `None` if `entry` is not a whole `MIG-` UUID.
fn instance_from_uuid(entry: &[u8]) -> Option<DeviceInfo> {
    let uuid = Uuid::parse(std::str::from_utf8(entry).ok()?);
    let device = DeviceInfo { vendor: Some(Vendor::Nvidia), uuid, ..DeviceInfo::default() };
    device.is_mig_instance().then_some(device)
}
