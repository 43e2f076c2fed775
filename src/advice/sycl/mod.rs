//! Advice on SYCL's selector, `ONEAPI_DEVICE_SELECTOR`: the notes on its mistakes, and its share of a normal form.
//!
//! [`check`] treats the selector as `masks.rs` treats a mask. It compares what SYCL selects, which `backend::sycl`
//! predicts, with what the user meant, which `intent.rs` guesses. The selector has its own code because its syntax is
//! not a plain list: `backend/intel/sycl/selector.rs` describes that syntax, and defines "term" and "item".
//!
//! The selector's numbers count the devices that the mask leaves, so a normal form with a new mask may need a new
//! selector. Suppose that `ONEAPI_DEVICE_SELECTOR=level_zero:1` is set, and that the new mask keeps a single GPU.
//! Device 1 no longer exists, so the normal form also sets the selector to `level_zero:*`. One function does this for
//! each kind of list: [`selector_for_devices`], [`update_selector_for_level_zero`] and
//! [`update_selector_for_other_vendor`].

mod intent;

use std::ops::Range;

use intent::{MaskState, SelectorIntent, Terms};

use crate::backend::Context;
use crate::backend::sycl::selector::{self, ANY, DevicePattern, Item, LEVEL_ZERO, LoaderDecision, ParseError};
use crate::backend::sycl::{
    OLD_SYCL_FILTER, SYCL_SELECTOR, Selection, backend_name, no_match_reason, select, selectable_devices,
    target_device, targets_of_item,
};
use crate::mask::{is_every_device, simplify_text};
use crate::model::{Change, Code, DeviceInfo, Env, Error, MaskTarget, Note, Prediction, Result, Runtime, Severity};
use crate::sort::CompactSort;
use crate::text::{count_of, is_digits, is_printable, join, quoted};

/// Returns whether the list of `runtime` comes from Level Zero. Only then can visdev predict what the selector does.
pub(super) fn uses_level_zero(runtime: Runtime) -> bool {
    matches!(runtime, Runtime::LevelZero | Runtime::Sycl)
}

/// Predicts Level Zero's list under `env`, without the selector. The runtime of `context` must use Level Zero.
pub(super) fn predict_level_zero(context: Context, env: &Env) -> Prediction {
    (context.backend.predict)(context.node, Runtime::LevelZero, env)
}

/// Returns the notes on SYCL's variables, each with one step as its fix. The prediction in `context` must be the one
/// from before the selector is applied. `is_mask_valid` is false if Level Zero's mask has a mistake.
pub(super) fn check(context: Context, is_mask_valid: bool) -> Vec<Note> {
    let Context { runtime, env, prediction, .. } = context;
    let mut notes = Vec::new();
    if !uses_level_zero(runtime) {
        return notes;
    }
    if runtime == Runtime::Sycl {
        notes.extend(old_filter_note(env));
    }
    // A wrong mask gives the selector the wrong devices, so only a syntax error is certain to be the selector's fault.
    if is_mask_valid || env.get(SYCL_SELECTOR).is_some_and(|value| selector::parse(value).is_err()) {
        notes.extend(selector_note(runtime, prediction, env));
    }
    notes
}

/// Returns a warning if `SYCL_DEVICE_FILTER` is set. The fix moves the value to the selector, unless a selector is set.
fn old_filter_note(env: &Env) -> Option<Note> {
    let value = env.get(OLD_SYCL_FILTER)?;
    let text = simplify_text(value);
    let mut fix = Change::default().with_unset([OLD_SYCL_FILTER]);
    if !env.has(SYCL_SELECTOR) && is_printable(&text) && !text.trim().is_empty() {
        fix = fix.with_set(SYCL_SELECTOR, text.trim());
    }
    let message = format!("SYCL no longer reads {OLD_SYCL_FILTER}; use {SYCL_SELECTOR} instead");
    let note = Note::warning(Code::IGNORED_VARIABLE, message).with_variable(OLD_SYCL_FILTER);
    Some(note.with_span(0..value.len(), "this has no effect").with_fix(fix))
}

/// What is wrong with a selector.
struct Mistake {
    code: Code,
    /// The wrong bytes in the selector.
    span: Range<usize>,
    cause: String,
}

/// Returns the note on a selector that does not do what the user meant. `level_zero` is the prediction before the
/// selector.
///
/// If `runtime` is Level Zero, the program might not use SYCL at all. Only a selector that has a syntax error or hides
/// every GPU is then reported, and only as a warning.
fn selector_note(runtime: Runtime, level_zero: &Prediction, env: &Env) -> Option<Note> {
    let value = env.get(SYCL_SELECTOR)?;
    let devices = &selectable_devices(&level_zero.visible, env);
    let intent = SelectorIntent::new(value, devices, &selectable_devices(&level_zero.unmasked, env));
    let is_sycl = runtime == Runtime::Sycl;
    let no_gpu_severity = if is_sycl { Severity::Error } else { Severity::Warning };

    let (mistake, severity, consequence) = match select(devices, value, env) {
        Err(ParseError { span, message }) => {
            let code = if is_sycl { Code::RUNTIME_CRASH } else { Code::MASK_SYNTAX };
            let consequence = "a SYCL program will throw an exception at start-up".into();
            (Mistake { code, span, cause: message }, no_gpu_severity, consequence)
        }
        Ok(_) if devices.is_empty() => return None,
        Ok(selection) if selection.targets.is_empty() => {
            let consequence = "SYCL will find no GPU through Level Zero".into();
            (diagnose(value, devices, &selection, &intent), no_gpu_severity, consequence)
        }
        Ok(_) if !is_sycl => return None,
        Ok(selection) if matches_intent(&selection, &intent) => return order_note(value, &selection, &intent),
        Ok(selection) => {
            let consequence = format!("this leaves {} visible", count_of(selection.targets.len(), "device"));
            (diagnose(value, devices, &selection, &intent), Severity::Warning, consequence)
        }
    };
    let fix = if simplify_text(value).trim().is_empty() {
        Change::default().with_unset([SYCL_SELECTOR])
    } else {
        Change::default().with_set(SYCL_SELECTOR, intent.corrected_selector(devices.len()))
    };
    let note = Note::new(severity, mistake.code, format!("{SYCL_SELECTOR}: {}; {consequence}", mistake.cause));
    Some(note.with_variable(SYCL_SELECTOR).with_span(mistake.span, "").with_fix(fix))
}

/// Returns whether SYCL selects exactly the devices that the user meant, in any order.
fn matches_intent(selection: &Selection, intent: &SelectorIntent) -> bool {
    let mut selected = selection.targets.clone();
    selected.compact_sort();
    selected == intent.targets && !intent.has_missing_device && !intent.uses_unmasked_numbers
}

/// Returns a warning if the selector asks for an order, as `level_zero:1,0` does. No selector changes the order of the
/// devices, so the warning has no fix.
fn order_note(value: &[u8], selection: &Selection, intent: &SelectorIntent) -> Option<Note> {
    let has_only_numbers = selection.items.iter().all(|item| item.is_numbered() || !item.is_for(LEVEL_ZERO));
    if !has_only_numbers || intent.is_ascending {
        return None;
    }
    let message =
        format!("SYCL ignores the order in {SYCL_SELECTOR}; let the program choose the device by its ordinal");
    let note = Note::warning(Code::ORDER_IGNORED, message).with_variable(SYCL_SELECTOR);
    Some(note.with_span(0..value.len(), "read in ascending order"))
}

/// Finds the mistake in the selector `value`, which SYCL can parse but which selects the wrong ones of `devices`.
fn diagnose(value: &[u8], devices: &[DeviceInfo], selection: &Selection, intent: &SelectorIntent) -> Mistake {
    let in_item = |code, item: &Item, problem: &str| Mistake {
        code,
        span: item.span.clone(),
        cause: format!("{} {problem}", quoted(&value[item.span.clone()])),
    };
    let in_whole_selector = |code, cause: &str| Mistake { code, span: 0..value.len(), cause: cause.into() };

    if let LoaderDecision::ExcludedByItem(position) = selection.loader {
        let problem = "is in a term with `!`, which stops SYCL from loading Level Zero at all";
        return in_item(Code::MASK_SYNTAX, &selection.items[position], problem);
    }
    if !intent.terms.has_level_zero_term() {
        return in_whole_selector(Code::FILTERS_AGAIN, "no term selects a device of Level Zero");
    }
    for item in selection.items.iter().filter(|item| item.is_for(LEVEL_ZERO) && item.device != DevicePattern::Cpu) {
        let text = String::from_utf8_lossy(&value[item.span.clone()]);
        if let Some((code, problem)) = diagnose_item(item, text.trim(), devices, intent) {
            return in_item(code, item, &problem);
        }
        if matches!(selection.loader, LoaderDecision::NotRequested) && !item.is_negative {
            let problem = "is in a format that SYCL's loader does not accept, so Level Zero is not loaded";
            return in_item(Code::MASK_SYNTAX, item, problem);
        }
    }
    if selection.targets.len() > intent.targets.len() {
        return in_whole_selector(Code::REPEATED_DEVICE, "SYCL shows a tile more than once, alone or within its card");
    }
    in_whole_selector(Code::MASK_SYNTAX, "SYCL does not select the devices that this value seems to name")
}

/// Checks one item, which was typed as `text`. If the item is wrong, returns the note code, and the rest of a sentence
/// that starts with the item.
fn diagnose_item(item: &Item, text: &str, devices: &[DeviceInfo], intent: &SelectorIntent) -> Option<(Code, String)> {
    if let DevicePattern::Number(number @ 0..) = item.device {
        let typed = text.trim_start_matches('+').split('.').next().unwrap_or_default();
        if typed.split_once('-').is_some_and(|(first, last)| is_digits(first) && is_digits(last)) {
            return Some((Code::MASK_RANGE, "is a range, which SYCL does not accept".into()));
        }
        if !is_digits(typed) {
            return Some((Code::MASK_SYNTAX, format!("is read as {number}")));
        }
    }
    let names_part = !item.parts.is_empty();
    if targets_of_item(item, devices).is_empty() {
        if intent.uses_unmasked_numbers {
            return Some((
                Code::DOUBLE_FILTER,
                "uses the numbers from before ZE_AFFINITY_MASK renumbered the devices".into(),
            ));
        }
        let needs_composite = names_part && devices.iter().all(|device| device.tiles.is_empty());
        let code = if needs_composite { Code::TILE_UNDER_FLAT } else { Code::OUT_OF_RANGE };
        return Some((code, no_match_reason(item, devices)));
    }
    (item.is_negative && names_part)
        .then(|| (Code::MASK_SYNTAX, "is in a term with `!`, so it removes the whole card".into()))
}

/// Writes the selector for a normal form of SYCL's own list. Returns the change, and the list that SYCL will then show.
///
/// `with_new_mask` is Level Zero's prediction under the normal form's mask, which has the `requested` devices. A
/// selector is still needed to split a card into its tiles, or to replace a selector that is already set.
pub(super) fn selector_for_devices(
    requested: &[&DeviceInfo],
    with_new_mask: &Prediction,
    env: &Env,
) -> Result<(Change, Vec<DeviceInfo>)> {
    let devices = &selectable_devices(&with_new_mask.visible, env);
    let mut targets: Vec<MaskTarget> = requested.iter().filter_map(|device| find_target(devices, device)).collect();
    targets.compact_sort_by_key(|target| target.position);
    let shown = targets.iter().map(|&target| target_device(devices, target)).collect();

    let change = Change::default().with_unset(env.has(OLD_SYCL_FILTER).then_some(OLD_SYCL_FILTER));
    if is_every_device(&targets, devices.len()) && !env.has(SYCL_SELECTOR) {
        return Ok((change, shown));
    }
    // Try every device, then every tile, and then an explicit list. Take the first that is right and causes no note.
    let old_terms = Terms::parse(env.get(SYCL_SELECTOR).unwrap_or_default());
    for items in [None, Some("*.*".into()), Some(join(&targets, ","))] {
        let value = old_terms.write(items, MaskState::Changed);
        let Ok(selection) = select(devices, value.as_bytes(), env) else { continue };
        if selection.targets != targets {
            continue;
        }
        if devices.is_empty() || matches_intent(&selection, &SelectorIntent::new(value.as_bytes(), devices, devices)) {
            return Ok((change.with_set(SYCL_SELECTOR, value), shown));
        }
    }
    Err(Error::unsupported("cannot write a selector for this list, because it has the same tile more than once"))
}

/// Finds `device` among `devices`, either as a whole device or as a tile of one.
fn find_target(devices: &[DeviceInfo], device: &DeviceInfo) -> Option<MaskTarget> {
    if let Some(position) = devices.iter().position(|known| known.identity() == device.identity()) {
        return Some(MaskTarget::whole(position));
    }
    let position = devices.iter().position(|known| known.pci == device.pci)?;
    let tile = devices[position].tiles.iter().position(|&tile| Some(tile) == device.part)?;
    Some(MaskTarget { position, tile: Some(tile as u32) })
}

/// Returns the change to the selector for a normal form of Level Zero's list. `before` and `after` are Level Zero's
/// predictions under the old mask and under the new mask.
///
/// If the list stays the same, a selector with a mistake is corrected. If the list changes, a selector with a mistake
/// or with numbers is rewritten to keep every device. In every other case the change is empty.
pub(super) fn update_selector_for_level_zero(before: &Prediction, after: &Prediction, env: &Env) -> Change {
    let Some(value) = env.get(SYCL_SELECTOR) else { return Change::default() };
    let has_mistake = selector_note(Runtime::LevelZero, after, env).is_some();
    let is_same_list = DeviceInfo::are_same(&before.visible, &after.visible);
    let new_value = if is_same_list && has_mistake {
        let devices = selectable_devices(&after.visible, env);
        let intent = SelectorIntent::new(value, &devices, &selectable_devices(&after.unmasked, env));
        intent.corrected_selector(devices.len())
    } else if !is_same_list && (has_mistake || has_number_affected_by_mask(value, LEVEL_ZERO)) {
        Terms::parse(value).write(None, MaskState::Changed)
    } else {
        return Change::default();
    };
    Change::default().with_set(SYCL_SELECTOR, new_value)
}

/// Returns the change to the selector for a normal form that changes the list of `runtime`, which is CUDA, HIP or ROCr.
///
/// Each number that the new mask affects becomes `gpu` in a positive term, and is dropped from a negative term. For
/// example, `cuda:2,3;level_zero:0` becomes `cuda:gpu;level_zero:0` for CUDA. The change is empty if there is no such
/// number.
pub(super) fn update_selector_for_other_vendor(runtime: Runtime, env: &Env) -> Change {
    let (Some(backend), Some(value)) = (backend_name(runtime), env.get(SYCL_SELECTOR)) else {
        return Change::default();
    };
    if !has_number_affected_by_mask(value, backend) {
        return Change::default();
    }
    let mut terms = Vec::new();
    for item in selector::parse(value).unwrap_or_default() {
        if !is_affected_by_mask(&item, backend) {
            let sign = if item.is_negative { "!" } else { "" };
            let typed = String::from_utf8_lossy(&value[item.span.clone()]);
            terms.push(format!("{sign}{}:{}", item.backend, typed.trim()));
        } else if !item.is_negative {
            terms.push(format!("{}:gpu", item.backend));
        }
    }
    terms.dedup();
    let new_value = if terms.is_empty() { format!("{ANY}:{ANY}") } else { terms.join(";") };
    Change::default().with_set(SYCL_SELECTOR, new_value)
}

fn has_number_affected_by_mask(value: &[u8], backend: &str) -> bool {
    selector::parse(value).is_ok_and(|items| items.iter().any(|item| is_affected_by_mask(item, backend)))
}

/// Returns whether a new mask for the runtime below `backend` changes which device `item` names. That includes a number
/// for OpenCL, because each vendor's OpenCL driver obeys the vendor's mask too.
fn is_affected_by_mask(item: &Item, backend: &str) -> bool {
    item.is_numbered() && (item.is_for(backend) || item.backend == "opencl")
}
