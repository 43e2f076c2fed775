//! Checks for variables that are set but have no effect: misspelt names, and masks that the runtime does not read.
//!
//! This file only decides which variable a value belongs in. `masks.rs` checks the value, in a later step of the fix.

use super::intent::Intent;
use crate::backend::{Context, Mask, variables};
use crate::mask::{NO_DEVICE, simplify_text};
use crate::model::{Change, Code, Env, Note, Runtime, Stage};
use crate::text::{escaped, is_printable};

/// Returns a note for each misspelt variable, and then a note for each mask that is set but not read.
pub(super) fn check(context: Context) -> Vec<Note> {
    let Context { backend, runtime, node, env, prediction, .. } = context;
    let mut notes = Vec::new();
    for (name, value) in env.iter() {
        if let Some(correct_name) = variables::intended_name(name) {
            notes.push(misspelt_note(env, name, correct_name, value));
        }
    }
    // OpenCL spans all vendors, so any mask may be read. That is also true of a node whose vendor is not known.
    let is_known_to_have_no_gpu = runtime == Runtime::Auto && node.files_show_all_gpus();
    if backend.vendor.is_none() && !is_known_to_have_no_gpu {
        return notes;
    }
    for name in variables::mask_names() {
        let Some(value) = env.get(name) else { continue };
        let is_read = prediction.stages.iter().any(|stage| stage.variable == name);
        if !is_read {
            notes.push(unread_mask_note(context, name, value).with_variable(name));
        }
    }
    notes
}

/// Returns the step that unsets the variable `from`, and gives its `value` to the variable `to`.
///
/// The user will paste the fix into a shell, so a value that is not printable is simplified first. Returns `None` if
/// the value is still not printable.
fn move_value(from: &str, to: &str, value: &[u8]) -> Option<Change> {
    let versions = [String::from_utf8_lossy(value).into_owned(), simplify_text(value).trim().to_owned()];
    let printable = versions.into_iter().find(|text| is_printable(text))?;
    let change = Change::default().with_unset([from]);
    Some(match printable.as_str() {
        "" if variables::find_mask(to).is_some() => change.with_set(to, NO_DEVICE),
        "" => change,
        text => change.with_set(to, text),
    })
}

fn misspelt_note(env: &Env, name: &str, correct_name: &str, value: &[u8]) -> Note {
    let fix = if env.has(correct_name) {
        Some(Change::default().with_unset([name]))
    } else {
        move_value(name, correct_name, value)
    };
    let message = format!("no runtime reads {}; did you mean {correct_name}?", escaped(name));
    Note::warning(Code::MISSPELT_VARIABLE, message).with_variable(name).with_fix(fix)
}

/// Returns the note on the mask `name`, which is set to `value` but which the runtime does not read. The note is a
/// warning only if the mask has no other use, and asks for something that the runtime does not do.
fn unread_mask_note(context: Context, name: &'static str, value: &[u8]) -> Note {
    let Context { backend, runtime, prediction, .. } = context;
    let title = runtime.display_name();
    if let Some(upper) = backend.mask(name).and_then(|mask| upper_reader(mask, runtime)) {
        let message = format!(
            "{title} does not read {name}, but {} does, and applies that mask to this list",
            upper.display_name()
        );
        return Note::info(Code::IGNORED_VARIABLE, message);
    }
    if let Some(vendor) = context.other_vendor_using(name) {
        let message = format!("{name} is for this node's {} GPUs, and has no effect on {title}", vendor.display_name());
        return Note::info(Code::IGNORED_VARIABLE, message);
    }
    let (code, reason) = unread_reason(context, name);
    if duplicates_another_mask(context, value) {
        return Note::info(
            code,
            format!("{reason}; this is harmless, because the mask that is read has the same value"),
        );
    }
    if prediction.visible.is_empty() && Intent::parse(value) == Intent::Nothing {
        return Note::info(code, reason);
    }
    // If the runtime has GPUs and no mask at all, the user probably chose the wrong variable.
    let is_the_only_mask = prediction.stages.is_empty() && !prediction.unmasked.is_empty();
    let fix = match backend.main_mask {
        Some(main_mask) if is_the_only_mask => move_value(name, main_mask, value),
        _ => Some(Change::default().with_unset([name])),
    };
    Note::warning(code, reason).with_span(0..value.len(), "this has no effect").with_fix(fix)
}

/// If `runtime` does not read `mask`, returns the same vendor's runtime that does. For example, ROCr does not read
/// `HIP_VISIBLE_DEVICES`, but HIP does, and HIP runs on top of ROCr.
fn upper_reader(mask: &Mask, runtime: Runtime) -> Option<Runtime> {
    if mask.read_by.contains(&runtime) { None } else { mask.read_by.first().copied() }
}

/// Returns the note code and the sentence that say why the runtime does not read the mask `name`.
fn unread_reason(Context { backend, runtime, prediction, .. }: Context, name: &str) -> (Code, String) {
    let title = runtime.display_name();
    let would_be_read_alone = backend.mask(name).is_some_and(|mask| mask.read_by.contains(&runtime));
    if would_be_read_alone {
        if let Some(Stage { variable: preferred, .. }) = prediction.stages.last() {
            return (Code::SHADOWED_VARIABLE, format!("{title} does not read {name} while {preferred} is set"));
        }
    }
    let reason = match variables::find_mask(name).and_then(|mask| mask.meant_for) {
        _ if runtime == Runtime::Auto => format!("{name} is set, but this node has no GPU"),
        Some(reader) => format!("{title} does not read {name}, which is for {reader}"),
        None => format!("{title} does not read {name}, and nothing else on this node does"),
    };
    (Code::IGNORED_VARIABLE, reason)
}

/// Returns whether `value` is also the value of a mask that is read, by this runtime or by the one on top of it. Such a
/// duplicate is harmless and common, because schedulers write the same list to every vendor's variable.
fn duplicates_another_mask(Context { backend, runtime, env, prediction, .. }: Context, value: &[u8]) -> bool {
    let mut upper_masks = backend.masks.iter().filter(|mask| upper_reader(mask, runtime).is_some());
    prediction.stages.iter().any(|stage| stage.value == value)
        || upper_masks.find_map(|mask| env.get(mask.name)) == Some(value)
}
