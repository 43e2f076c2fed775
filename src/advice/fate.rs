//! Words for what became of a token.

use crate::model::{DeviceInfo, Effect, Interpretation, MaskTarget, Stage, Token};

/// What the runtime makes of the token, and what that does to the list.
pub(crate) fn describe(stage: &Stage, token: &Token, base: &[DeviceInfo]) -> String {
    let cause = reading(stage, token, base);
    match (token.effect, token.interpretation) {
        (Effect::Keeps, Interpretation::Device(choice)) if !is_as_typed(stage.text(token), choice) => {
            format!("read as {choice}: {cause}")
        }
        (Effect::Keeps, _) | (_, Interpretation::Unread) | (Effect::Skipped, Interpretation::Described) => cause,
        (Effect::Skipped, _) => format!("{cause}: skipped"),
        (Effect::EndsList, _) => format!("{cause}: the list ends here"),
        (Effect::HidesAll, _) => format!("{cause}: every GPU is hidden"),
        (Effect::Crashes, _) => format!("{cause}: {} breaks here", stage.grammar.title()),
    }
}

fn is_as_typed(entry: &[u8], choice: MaskTarget) -> bool {
    entry == choice.to_string().as_bytes() || entry.trim_ascii().first().is_some_and(u8::is_ascii_alphabetic)
}

fn reading(stage: &Stage, token: &Token, base: &[DeviceInfo]) -> String {
    let entry = stage.text(token);
    match token.interpretation {
        Interpretation::Device(choice) => match (&base[stage.input[choice.position]], choice.tile) {
            (device, Some(tile)) => format!("keeps tile {tile} of {device}"),
            (device, None) => format!("keeps {device}"),
        },
        Interpretation::Repeat(choice) => format!("repeats {}", base[stage.input[choice.position]]),
        Interpretation::OutOfRange(number) if entry == number.to_string().as_bytes() => numbers_left(stage.input.len()),
        Interpretation::OutOfRange(number) => format!("read as {number}, but {}", numbers_left(stage.input.len())),
        Interpretation::Negative if entry.trim_ascii().starts_with(b"-") => "negative".into(),
        Interpretation::Negative => "read as a number, which overflows".into(),
        Interpretation::NoSuchTile => "the card has no such tile".into(),
        Interpretation::Empty => "an empty entry".into(),
        Interpretation::Invalid => format!("not an entry that {} can read", stage.grammar.title()),
        Interpretation::UnknownUuid => "matches no GPU's UUID".into(),
        Interpretation::AmbiguousUuid => "matches several UUIDs".into(),
        Interpretation::OtherKind => "not of the first entry's kind".into(),
        Interpretation::TileUnderFlat => "card.tile needs the COMPOSITE hierarchy".into(),
        Interpretation::TooManyFields => "more fields than card.tile".into(),
        Interpretation::Unread => "never read".into(),
        Interpretation::Described => token.remark.clone(),
    }
}

pub(super) fn numbers_left(count: usize) -> String {
    match count {
        0 => "no GPU is left".into(),
        1 => "only 0 is left".into(),
        2 => "only 0 and 1 are left".into(),
        _ => format!("only 0 to {} are left", count - 1),
    }
}
