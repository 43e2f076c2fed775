//! Notes on Level Zero's modifiers, and on an order that it ignores or changes.

use super::variables::{HIERARCHY, Hierarchy, ORDERS};
use crate::backend::Context;
use crate::mask::{bad_value, letters};
use crate::model::{Code, Env, MaskTarget, Node, Note, Prediction, Stage, TargetSet, Vendor};
use crate::sort::CompactSort;
use crate::text::abbreviated_list;

pub(super) fn bad_hierarchy(Context { node, env, .. }: Context) -> Option<Note> {
    let value = env.get(HIERARCHY)?;
    if Hierarchy::named(env).is_some() {
        return None;
    }
    let typed = letters(value);
    let meant = Hierarchy::ALL.into_iter().map(Hierarchy::as_str).find(|word| typed.starts_with(&word[..4]));
    let default = Hierarchy::in_force(node, env).as_str();
    let rule = format!("Level Zero knows only FLAT, COMPOSITE and COMBINED, exactly so, and falls back to {default}");
    Some(bad_value(HIERARCHY, value, &rule, meant))
}

pub(super) fn bad_order(env: &Env) -> Option<Note> {
    let (name, value) = env.first_of(&ORDERS)?;
    let means_on = ["TRUE", "YES", "ON"].contains(&letters(value).as_str());
    means_on.then(|| bad_value(name, value, "Level Zero reads it as a number, so that means off", Some("1")))
}

pub(super) fn skipped_cards(node: &Node) -> Option<Note> {
    let skipped =
        abbreviated_list(node.cards_of(Vendor::Intel).iter().filter(|card| card.excluded).map(|card| card.pci));
    if skipped.is_empty() {
        return None;
    }
    let message = format!("Level Zero skips a card whose PCI domain has five digits, as behind VMD: {skipped}");
    Some(Note::info(Code::UNKNOWN_PRODUCT, message))
}

pub(super) fn order_notes(context: Context, is_mask_sound: bool) -> Vec<Note> {
    let Context { node, env, prediction, .. } = context;
    let Some(stage) = prediction.stages.first().filter(|stage| !stage.crashes()) else { return Vec::new() };
    let typed = typed_order(stage);
    let mut ascending = typed.clone();
    ascending.compact_sort();

    let mut notes = Vec::new();
    if is_mask_sound && typed != ascending && !is_shown_in_order(prediction, &typed) {
        // No mask gives the order asked for, so there is no fix.
        let variable = stage.variable;
        let message =
            format!("Level Zero takes {variable} as a set and ignores its order; choose by ordinal in the program");
        notes.push(
            Note::warning(Code::ORDER_IGNORED, message).with_span(0..stage.value.len(), "read in ascending order"),
        );
    }
    if typed != ascending && Hierarchy::in_force(node, env) == Hierarchy::Combined {
        let message = "before compute-runtime 25.05, COMBINED kept the mask's order and its repeats";
        notes.push(Note::info(Code::VERSION_DEPENDENT, message));
    } else if !is_shown_in_order(prediction, &ascending) {
        let message = "Level Zero groups devices by product family after masking, so their order is not the mask's";
        notes.push(Note::info(Code::GROUPED_BY_FAMILY, message));
    }
    notes.into_iter().map(|note| note.with_variable(stage.variable)).collect()
}

/// The positions that a stage keeps, in the order of their first mention.
fn typed_order(stage: &Stage) -> Vec<usize> {
    let mut chosen = TargetSet::new(stage.input.len());
    stage.output().into_iter().filter(|&at| chosen.insert(MaskTarget::whole(at))).collect()
}

/// Whether the devices at these positions in the base come out in this order.
fn is_shown_in_order(prediction: &Prediction, positions: &[usize]) -> bool {
    let shown =
        prediction.visible.iter().map(|device| (device.pci, if prediction.counts_cards { None } else { device.part }));
    shown.eq(positions.iter().map(|&at| (prediction.unmasked[at].pci, prediction.unmasked[at].part)))
}
