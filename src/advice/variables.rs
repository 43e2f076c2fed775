//! Notes on variables that are misspelt, shadowed or ignored.

use super::intent;
use super::intent::Intent;
use crate::backend::{Context, Mask, variables};
use crate::mask::{NO_DEVICE, plain};
use crate::model::{Change, Code, Env, Note, Runtime, Stage};
use crate::text::{escaped, is_printable};

pub(super) fn findings(context: Context) -> Vec<Note> {
    let Context { backend, runtime, node, env, prediction, .. } = context;
    let mut notes = Vec::new();
    for (name, value) in env.iter() {
        notes.extend(variables::meant_name(name).map(|meant| misspelt(env, name, meant, value)));
    }
    // Where the runtime spans vendors, or not even the vendor is known, any mask may be read.
    if backend.vendor.is_some() || runtime == Runtime::Auto && node.are_gpus_known() {
        for name in variables::masks() {
            let Some(value) = env.get(name) else { continue };
            let is_read = prediction.stages.iter().any(|stage| stage.variable == name);
            if !is_read {
                notes.push(unread_mask(context, name, value).with_variable(name));
            }
        }
    }
    notes
}

/// Takes a value from `from` to `to`. A mask's own mistakes are fixed by a later step.
/// A fix is pasted into a shell, so it cannot carry a value that is not printable.
fn moved(from: &str, to: &str, value: &[u8]) -> Option<Change> {
    let spellings = [String::from_utf8_lossy(value).into_owned(), plain(value).trim().to_owned()];
    let change = Change::default().without([from]);
    Some(match spellings.into_iter().find(|text| is_printable(text))?.as_str() {
        "" if variables::mask(to).is_some() => change.with(to, NO_DEVICE),
        "" => change,
        text => change.with(to, text),
    })
}

fn misspelt(env: &Env, name: &str, meant: &str, value: &[u8]) -> Note {
    let fix = if env.has(meant) { Some(Change::default().without([name])) } else { moved(name, meant, value) };
    let message = format!("no runtime reads {}; did you mean {meant}?", escaped(name));
    Note::warning(Code::MISSPELT_VARIABLE, message).with_variable(name).with_fix(fix)
}

fn unread_mask(context: Context, name: &'static str, value: &[u8]) -> Note {
    let Context { backend, runtime, prediction, .. } = context;
    let title = runtime.title();
    if let Some(above) = backend.mask(name).and_then(|mask| reader_above(mask, runtime)) {
        let message = format!("{title} does not read {name}, but {} applies it on top of this list", above.title());
        return Note::info(Code::IGNORED_VARIABLE, message);
    }
    if let Some(vendor) = context.other_reader(name) {
        let message = format!("{name} is for this node's {} GPUs, and has no effect on {title}", vendor.title());
        return Note::info(Code::IGNORED_VARIABLE, message);
    }
    let (code, cause) = why_unread(context, name);
    if is_echo(context, value) {
        return Note::info(code, format!("{cause}; it only repeats the mask"));
    }
    if prediction.visible.is_empty() && intent::read(value) == Intent::Nothing {
        return Note::info(code, cause);
    }
    let is_the_only_mask = prediction.stages.is_empty() && !prediction.unmasked.is_empty();
    let fix = match backend.main_mask {
        Some(own) if is_the_only_mask => moved(name, own, value),
        _ => Some(Change::default().without([name])),
    };
    Note::warning(code, cause).with_span(0..value.len(), "this has no effect").with_fix(fix)
}

/// The vendor's other runtime that reads the mask, if `runtime` itself does not. So it is HIP for ROCr.
fn reader_above(mask: &Mask, runtime: Runtime) -> Option<Runtime> {
    if mask.read_by.contains(&runtime) { None } else { mask.read_by.first().copied() }
}

fn why_unread(Context { backend, runtime, prediction, .. }: Context, name: &str) -> (Code, String) {
    let title = runtime.title();
    let would_be_read = backend.mask(name).is_some_and(|mask| mask.read_by.contains(&runtime));
    if would_be_read {
        if let Some(Stage { variable: winner, .. }) = prediction.stages.last() {
            return (Code::SHADOWED_VARIABLE, format!("{title} does not read {name} while {winner} is set"));
        }
    }
    let cause = match variables::mask(name).and_then(|mask| mask.meant_for) {
        _ if runtime == Runtime::Auto => format!("{name} is set, but this node has no GPU"),
        Some(reader) => format!("{title} does not read {name}, which is for {reader}"),
        None => format!("{title} does not read {name}, and nothing else on this node does"),
    };
    (Code::IGNORED_VARIABLE, cause)
}

/// Schedulers write one list to every vendor's variable.
fn is_echo(Context { backend, runtime, env, prediction, .. }: Context, value: &[u8]) -> bool {
    let mut masks_above = backend.masks.iter().filter(|mask| reader_above(mask, runtime).is_some());
    prediction.stages.iter().any(|stage| stage.value == value)
        || masks_above.find_map(|mask| env.get(mask.name)) == Some(value)
}
