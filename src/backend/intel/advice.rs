//! Level Zero's share of the advice: the notes that no other runtime needs, and the normal form of its mask.
//!
//! The top-level module `advice/` calls these functions through the back end's table. That module explains the normal
//! form, finds the mistakes in a mask's entries, and has all the advice on SYCL's selector.

use super::predict::predict;
use super::variables::{HIERARCHY, Hierarchy, IGNORED_MASK_LENGTH, MASK, ORDER, ORDERS};
use crate::backend::Context;
use crate::mask::{
    MaskRequest, bad_value_note, format_mask, is_every_device, is_same_or_part_of, uppercase_alphanumerics,
};
use crate::model::{
    Change, Code, DeviceInfo, Env, Error, MaskTarget, Node, Note, Prediction, Result, Stage, TargetSet, Vendor,
};
use crate::sort::CompactSort;
use crate::text::abbreviated_list;

/// Returns a warning if the hierarchy is misspelt. The fix guesses the intended word from its first four letters.
pub(super) fn bad_hierarchy_note(Context { node, env, .. }: Context) -> Option<Note> {
    let value = env.get(HIERARCHY)?;
    if Hierarchy::from_env(env).is_some() {
        return None;
    }
    let typed = uppercase_alphanumerics(value);
    let intended = Hierarchy::ALL.into_iter().map(Hierarchy::as_str).find(|word| typed.starts_with(&word[..4]));
    let default = Hierarchy::effective(node, env).as_str();
    let rule =
        format!("Level Zero accepts only the exact values FLAT, COMPOSITE and COMBINED, and falls back to {default}");
    Some(bad_value_note(HIERARCHY, value, &rule, intended))
}

/// Returns a warning if `ZE_ENABLE_PCI_ID_DEVICE_ORDER` is a word such as `true`, which the driver reads as 0.
pub(super) fn bad_order_note(env: &Env) -> Option<Note> {
    let (name, value) = env.first_set(&ORDERS)?;
    let means_on = ["TRUE", "YES", "ON"].contains(&uppercase_alphanumerics(value).as_str());
    means_on.then(|| {
        bad_value_note(name, value, "Level Zero reads the value as a number, so this value means 0 (off)", Some("1"))
    })
}

/// Returns the notes on the order of the list, and on cards that the driver skips. The prediction in `context` is the
/// one from before SYCL's selector is applied.
pub(super) fn notes(context: Context, is_mask_valid: bool) -> Vec<Note> {
    let mut notes = order_notes(context, is_mask_valid);
    notes.extend(skipped_cards_note(context.node));
    notes
}

fn skipped_cards_note(node: &Node) -> Option<Note> {
    let skipped =
        abbreviated_list(node.cards_of(Vendor::Intel).iter().filter(|card| card.is_excluded).map(|card| card.pci));
    if skipped.is_empty() {
        return None;
    }
    let message =
        format!("Level Zero skips a card whose PCI domain has five digits, such as a card behind Intel VMD: {skipped}");
    Some(Note::info(Code::UNKNOWN_PRODUCT, message))
}

/// Returns the notes on a list whose order is not that of the mask, as with `ZE_AFFINITY_MASK=1,0`.
fn order_notes(context: Context, is_mask_valid: bool) -> Vec<Note> {
    let Context { node, env, prediction, .. } = context;
    let Some(stage) = prediction.stages.first().filter(|stage| !stage.prevents_startup()) else { return Vec::new() };
    let variable = stage.variable;
    let typed = typed_order(stage);
    let mut ascending = typed.clone();
    ascending.compact_sort();

    let mut notes = Vec::new();
    if is_mask_valid && typed != ascending && !is_shown_in_order(prediction, &typed) {
        // No mask gives the requested order, so this warning has no fix.
        let message = format!(
            "Level Zero ignores the order of the entries in {variable}; choose the device by its ordinal in the \
                 program"
        );
        let note = Note::warning(Code::ORDER_IGNORED, message).with_variable(variable);
        notes.push(note.with_span(0..stage.value.len(), "read in ascending order"));
    }
    if typed != ascending && Hierarchy::effective(node, env) == Hierarchy::Combined {
        let message = "before compute-runtime 25.05, COMBINED kept the mask's order and its repeated entries";
        notes.push(Note::info(Code::VERSION_DEPENDENT, message).with_variable(variable));
    } else if !is_shown_in_order(prediction, &ascending) {
        let message = "Level Zero groups devices by product family after applying the mask, so the devices are not \
                       in the mask's order";
        notes.push(Note::info(Code::GROUPED_BY_FAMILY, message).with_variable(variable));
    }
    notes
}

/// Returns the positions of the devices that the mask keeps, in the order in which the mask first names them.
fn typed_order(stage: &Stage) -> Vec<usize> {
    let mut seen = TargetSet::new(stage.input.len());
    stage.output().into_iter().filter(|&position| seen.insert(MaskTarget::whole(position))).collect()
}

/// Returns whether the list has exactly the devices at these `positions` of `prediction.unmasked`, in this order.
fn is_shown_in_order(prediction: &Prediction, positions: &[usize]) -> bool {
    // Where the mask counts cards, a single tile in the list stands for its card.
    let shown = prediction
        .visible
        .iter()
        .map(|device| (device.pci, if prediction.mask_counts_cards { None } else { device.part }));
    let expected = positions.iter().map(|&position| &prediction.unmasked[position]);
    shown.eq(expected.map(|device| (device.pci, device.part)))
}

/// Adds Level Zero's normal form to `cleared`: a mask of ascending numbers, and explicit values for the hierarchy and
/// the order, on which the meaning of those numbers depends. `advice::normal_form` adds SYCL's selector afterwards.
pub(super) fn normal_form(context: Context, request: &MaskRequest, cleared: Change) -> Result<Change> {
    let Context { node, env, .. } = context;
    if node.has_mask_file {
        let message = "Level Zero ignores every mask while neo.config or igdrcl.config is in the working directory";
        return Err(Error::unsupported(message));
    }
    let overriding_names = ORDERS.into_iter().filter(|&name| name != ORDER && env.has(name));
    let hierarchy = Hierarchy::effective(node, env);
    let mut change = cleared.with_unset(overriding_names).with_set(HIERARCHY, hierarchy.as_str()).with_set(ORDER, 1);
    // Setting the order can move an integrated GPU, so the devices must be numbered again.
    let numbered = predict(node, &env.with_change(&change)).unmasked;

    let entries = mask_entries(request, &numbered)?;
    let needs_mask = !is_every_device(&entries, numbered.len());
    let mask = format_mask(entries);
    if mask.len() < IGNORED_MASK_LENGTH {
        change = change.with_set(MASK, mask);
    } else if needs_mask {
        let message = format!("the mask would be {} bytes long, and Level Zero would ignore it", mask.len());
        return Err(Error::unsupported(message));
    }
    change.notes.extend(request.uuids_not_used_note("Level Zero's mask does not accept UUIDs"));
    Ok(change)
}

/// Returns the entries that name the requested devices among `numbered`, in ascending order. A device that is only a
/// part of a numbered card gets an entry `card.tile` for each of its tiles.
fn mask_entries(request: &MaskRequest, numbered: &[DeviceInfo]) -> Result<Vec<MaskTarget>> {
    let mut entries = Vec::new();
    for device in &request.devices {
        let position = match numbered.iter().position(|known| is_same_or_part_of(device, known)) {
            Some(position) if request.trusts_numbers => position,
            _ => return Err(request.cannot_name_error(device)),
        };
        if numbered[position].identity() == device.identity() {
            entries.push(MaskTarget::whole(position));
        } else {
            let tiles = device.part.iter().chain(&device.tiles);
            entries.extend(tiles.map(|&tile| MaskTarget { position, tile: Some(tile) }));
        }
    }
    entries.compact_sort();
    entries.dedup();
    Ok(entries)
}
