//! `ROCR_VISIBLE_DEVICES`, as ROCr reads it (`RvdFilter` in amd_filter_device.cpp; seen on ROCm 5.2 to 7.2).

use super::ROCR;
use crate::mask::{Base, Number, by_number, by_unique_uuid, is_space, noting_repeats, pieces, scan, uuid_texts};
use crate::model::{DeviceInfo, Effect, Grammar, Interpretation, Runtime, Stage, TargetSet};

static GRAMMAR: Grammar = Grammar::plain(Runtime::Rocr);

pub(super) fn apply(shown: &[DeviceInfo], mask: &[u8]) -> Stage {
    let mut uuids = None;
    let mut chosen = TargetSet::new(shown.len());
    let mut budget = shown.len();
    let tokens = scan(mask, 0..mask.len(), |entry| {
        // ROCr looks at no more entries than there are GPUs, so a later empty one is harmless.
        let Some(left) = budget.checked_sub(1) else { return (Interpretation::Unread, Effect::Skipped) };
        budget = left;
        let reading = match trimmed(entry) {
            // Throws: hsa_init fails, or aborts in builds with assertions.
            [] => return (Interpretation::Empty, Effect::Crashes),
            entry @ [b'G' | b'g', ..] if (5..=20).contains(&entry.len()) => {
                let uuids = uuids.get_or_insert_with(|| uuid_texts(shown));
                by_unique_uuid(uuids, |uuid| {
                    uuid.get(..entry.len()).is_some_and(|start| start.eq_ignore_ascii_case(entry))
                })
            }
            // The number is cut to an int.
            entry => whole_number(entry)
                .map_or(Interpretation::Invalid, |n| by_number((n.signed() as i32).into(), shown.len())),
        };
        match noting_repeats(reading, &mut chosen) {
            device @ Interpretation::Device(_) => (device, Effect::Keeps),
            other => (other, Effect::EndsList),
        }
    });
    let input = (0..shown.len()).collect();
    Stage::new(&GRAMMAR, ROCR, mask, input, Some(tokens))
}

fn trimmed(entry: &[u8]) -> &[u8] {
    let entry = &entry[entry.iter().take_while(|byte| is_space(byte)).count()..];
    &entry[..entry.len() - entry.iter().rev().take_while(|byte| is_space(byte)).count()]
}

fn whole_number(entry: &[u8]) -> Option<Number> {
    Number::read(entry, Base::ByPrefix).filter(|number| number.length == entry.len())
}

/// Whether a GPU was chosen by a number such as `0b1`.
pub(super) fn uses_binary(stage: &Stage) -> bool {
    let mut kept = stage.tokens().iter().filter(|token| token.effect == Effect::Keeps);
    kept.any(|token| whole_number(trimmed(stage.text(token))).is_some_and(|number| number.binary))
}

pub(super) fn has_empty_entry(mask: &[u8]) -> bool {
    pieces(mask, 0..mask.len(), b',').any(|span| trimmed(&mask[span]).is_empty())
}
