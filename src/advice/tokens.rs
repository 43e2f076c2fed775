//! Describes in words what the runtime did with one token, that is, with one entry of a mask.
//!
//! `explain` prints a description next to every entry, and a note on a mask prints one under the bad entry.

use crate::model::{DeviceInfo, Effect, Interpretation, MaskTarget, Stage, Token};

/// Describes how the runtime reads `token`, and what the token does to the list. `unmasked` is the field of that name
/// in the prediction that `stage` belongs to.
///
/// Two examples are "read as 0: keeps index 0 (0000:14:00.0)" and "only 0 to 3 are valid: the list ends here".
pub(crate) fn describe(stage: &Stage, token: &Token, unmasked: &[DeviceInfo]) -> String {
    let reading = describe_interpretation(stage, token, unmasked);
    match (token.effect, token.interpretation) {
        (Effect::Keeps, Interpretation::Device(target)) if !is_read_as_typed(stage.token_text(token), target) => {
            format!("read as {target}: {reading}")
        }
        (Effect::Keeps, _) | (_, Interpretation::Unread) | (Effect::Skipped, Interpretation::Described) => reading,
        (Effect::Skipped, _) => format!("{reading}: skipped"),
        (Effect::EndsList, _) => format!("{reading}: the list ends here"),
        (Effect::HidesAll, _) => format!("{reading}: every GPU is hidden"),
        (Effect::PreventsStartup, _) => format!("{reading}: {} fails here", stage.grammar.runtime_name()),
    }
}

/// Returns whether `entry` is the plain number of `target`, or is a UUID. Any other entry needs the words "read as".
fn is_read_as_typed(entry: &[u8], target: MaskTarget) -> bool {
    entry == target.to_string().as_bytes() || entry.trim_ascii().first().is_some_and(u8::is_ascii_alphabetic)
}

/// Describes how the runtime reads `token`, without the consequence for the rest of the list.
fn describe_interpretation(stage: &Stage, token: &Token, unmasked: &[DeviceInfo]) -> String {
    let entry = stage.token_text(token);
    match token.interpretation {
        Interpretation::Device(target) => match (&unmasked[stage.input[target.position]], target.tile) {
            (device, Some(tile)) => format!("keeps tile {tile} of {device}"),
            (device, None) => format!("keeps {device}"),
        },
        Interpretation::Repeat(target) => format!("repeats {}", unmasked[stage.input[target.position]]),
        Interpretation::OutOfRange(number) if entry == number.to_string().as_bytes() => {
            describe_valid_numbers(stage.input.len())
        }
        Interpretation::OutOfRange(number) => {
            format!("read as {number}, but {}", describe_valid_numbers(stage.input.len()))
        }
        Interpretation::Negative if entry.trim_ascii().starts_with(b"-") => "a negative number".into(),
        Interpretation::Negative => "read as a number, which overflows".into(),
        Interpretation::NoSuchTile => "the card has no such tile".into(),
        Interpretation::Empty => "an empty entry".into(),
        Interpretation::Invalid => format!("not an entry that {} can read", stage.grammar.runtime_name()),
        Interpretation::UnknownUuid => "matches no GPU's UUID".into(),
        Interpretation::AmbiguousUuid => "matches several UUIDs".into(),
        Interpretation::MixedKinds => "numbers and UUIDs cannot be mixed".into(),
        Interpretation::TileUnderFlat => "card.tile needs the COMPOSITE hierarchy".into(),
        Interpretation::TooManyFields => "more fields than card.tile".into(),
        Interpretation::Unread => "never read".into(),
        Interpretation::Described => token.remark.clone(),
    }
}

/// Says which numbers are valid in a mask that chooses from `count` devices.
pub(super) fn describe_valid_numbers(count: usize) -> String {
    match count {
        0 => "there is no GPU to choose from".into(),
        1 => "only 0 is valid".into(),
        2 => "only 0 and 1 are valid".into(),
        _ => format!("only 0 to {} are valid", count - 1),
    }
}
