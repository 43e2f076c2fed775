//! `HIP_VISIBLE_DEVICES`, as HIP reads it (clr's rocdevice.cpp and flags.cpp; seen on ROCm 5.7 to 7.2).

use std::ops::Range;

use crate::mask::{Base, Number, by_number, noting_repeats, scan, uuid_texts};
use crate::model::{DeviceInfo, Effect, Grammar, Interpretation, MaskTarget, Runtime, Stage, TakesUuids, TargetSet};

static GRAMMAR: Grammar = Grammar {
    takes_uuids: TakesUuids::InSomeVersions,
    describe_ignored: |_| "a pair of quotes",
    ..Grammar::plain(Runtime::Hip)
};

/// Applies a mask to `input`, the positions in `base` of what ROCr shows.
pub(super) fn apply(base: &[DeviceInfo], input: Vec<usize>, variable: &'static str, mask: &[u8]) -> Stage {
    let inside = inside_quotes(mask);
    let mut uuids = None;
    let mut chosen = TargetSet::new(input.len());
    let tokens = scan(mask, inside.clone(), |entry| {
        let reading = if entry.starts_with(b"GPU-") {
            first_match(uuids.get_or_insert_with(|| uuid_texts(input.iter().map(|&at| &base[at]))), entry)
        } else {
            index(entry, input.len())
        };
        match noting_repeats(reading, &mut chosen) {
            device @ Interpretation::Device(_) => (device, Effect::Keeps),
            // Unlike ROCr, HIP skips a repeat and goes on.
            repeat @ Interpretation::Repeat(_) => (repeat, Effect::Skipped),
            other => (other, Effect::EndsList),
        }
    });
    // An empty value hides every GPU, but a pair of quotes counts as unset.
    let tokens = (mask.is_empty() || !inside.is_empty()).then_some(tokens);
    Stage::new(&GRAMMAR, variable, mask, input, tokens)
}

fn inside_quotes(mask: &[u8]) -> Range<usize> {
    match (mask.iter().position(|&byte| byte != b' '), mask.iter().rposition(|&byte| byte != b' ')) {
        (Some(first), Some(last)) if first < last && mask[first] == b'"' && mask[last] == b'"' => first + 1..last,
        _ => 0..mask.len(),
    }
}

/// Ambiguity is no error, and a GPU with no UUID answers to `GPU-XX`.
fn first_match(uuids: &[Option<String>], prefix: &[u8]) -> Interpretation {
    let found = uuids.iter().position(|uuid| uuid.as_deref().unwrap_or("GPU-XX").as_bytes().starts_with(prefix));
    found.map_or(Interpretation::UnknownUuid, |at| Interpretation::Device(MaskTarget::whole(at)))
}

/// An index must print back as it was typed: no plus sign, space or leading zero.
fn index(entry: &[u8], count: usize) -> Interpretation {
    match Number::read(entry, Base::Decimal).map(Number::signed) {
        Some(number) if number.to_string().as_bytes() == entry => by_number(number, count),
        _ if entry.is_empty() => Interpretation::Empty,
        _ => Interpretation::Invalid,
    }
}

pub(super) fn uses_uuids(stage: &Stage) -> bool {
    let mut matched = stage
        .tokens()
        .iter()
        .filter(|token| matches!(token.interpretation, Interpretation::Device(_) | Interpretation::Repeat(_)));
    matched.any(|token| stage.text(token).starts_with(b"GPU-"))
}
