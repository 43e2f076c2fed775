//! Notes on a selector that does not do what it says.

use std::ops::Range;

use super::apply::{Selection, named_by, offered, select, why_nothing};
use super::intent::SelectorIntent;
use super::loader::Loading;
use super::selector::{Item, LEVEL_ZERO, Target, Throw};
use crate::backend::intel::variables::{OLD_SYCL_FILTER, SYCL_SELECTOR};
use crate::mask::plain;
use crate::model::{Change, Code, DeviceInfo, Env, Note, Prediction, Runtime, Severity};
use crate::sort::CompactSort;
use crate::text::{count_of, is_digits, is_printable, quoted};

struct Mistake {
    code: Code,
    span: Range<usize>,
    cause: String,
}

/// To a user of Level Zero's own list, only a selector that throws or hides everything is worth a warning.
pub(super) fn selector_note(runtime: Runtime, level_zero: &Prediction, env: &Env) -> Option<Note> {
    let (value, shown) = (env.get(SYCL_SELECTOR)?, &offered(&level_zero.visible, env));
    let intent = SelectorIntent::read(value, shown, &offered(&level_zero.unmasked, env));
    let (Mistake { code, span, cause }, outcome, is_fatal) = match select(shown, value, env) {
        Err(Throw { span, cause }) => {
            let code = if runtime == Runtime::Sycl { Code::RUNTIME_CRASH } else { Code::MASK_SYNTAX };
            (Mistake { code, span, cause }, "a SYCL program will throw an exception at start-up".into(), true)
        }
        Ok(_) if shown.is_empty() => return None,
        Ok(selection) if selection.choices.is_empty() => {
            (mistake(value, shown, &selection, &intent), "SYCL will find no GPU through Level Zero".into(), true)
        }
        Ok(_) if runtime != Runtime::Sycl => return None,
        Ok(selection) if does_what_it_says(&selection, &intent) => return order_note(value, &selection, &intent),
        Ok(selection) => {
            let outcome = format!("this leaves {} visible", count_of(selection.choices.len(), "device"));
            (mistake(value, shown, &selection, &intent), outcome, false)
        }
    };
    let fix = if plain(value).trim().is_empty() {
        Change::default().without([SYCL_SELECTOR])
    } else {
        Change::default().with(SYCL_SELECTOR, intent.rewrite(shown.len()))
    };
    let severity = if is_fatal && runtime == Runtime::Sycl { Severity::Error } else { Severity::Warning };
    let note = Note::new(severity, code, format!("{SYCL_SELECTOR}: {cause}; {outcome}"));
    Some(note.with_variable(SYCL_SELECTOR).with_span(span, "").with_fix(fix))
}

pub(super) fn does_what_it_says(selection: &Selection, intent: &SelectorIntent) -> bool {
    let mut kept = selection.choices.clone();
    kept.compact_sort();
    kept == intent.choices && !intent.has_lost && !intent.counts_unmasked
}

/// No selector gives the order asked for, so there is no fix.
fn order_note(value: &[u8], selection: &Selection, intent: &SelectorIntent) -> Option<Note> {
    let is_numbered = selection.items.iter().all(|item| item.is_numbered() || !item.is_for(LEVEL_ZERO));
    if !is_numbered || intent.is_ascending {
        return None;
    }
    let message =
        format!("SYCL takes {SYCL_SELECTOR} as a set and ignores its order; choose by position in the program");
    Some(
        Note::warning(Code::ORDER_IGNORED, message)
            .with_variable(SYCL_SELECTOR)
            .with_span(0..value.len(), "read in ascending order"),
    )
}

fn mistake(value: &[u8], shown: &[DeviceInfo], selection: &Selection, intent: &SelectorIntent) -> Mistake {
    let blame = |code, item: &Item, why: &str| Mistake {
        code,
        span: item.span.clone(),
        cause: format!("{} {why}", quoted(&value[item.span.clone()])),
    };
    let blame_all = |code, cause: &str| Mistake { code, span: 0..value.len(), cause: cause.into() };
    if let Loading::Discarded(at) = selection.loading {
        let why = "in a term with `!` keeps the whole of Level Zero from being loaded";
        return blame(Code::MASK_SYNTAX, &selection.items[at], why);
    }
    if intent.terms.own().next().is_none() {
        return blame_all(Code::FILTERS_AGAIN, "no term is for Level Zero");
    }
    for item in selection.items.iter().filter(|item| item.is_for(LEVEL_ZERO) && item.device != Target::Cpu) {
        let text = String::from_utf8_lossy(&value[item.span.clone()]);
        if let Some((code, why)) = item_mistake(item, text.trim(), shown, intent) {
            return blame(code, item, &why);
        }
        if matches!(selection.loading, Loading::NotAsked) && !item.is_negative {
            return blame(Code::MASK_SYNTAX, item, "is not plain enough for the loader, which leaves Level Zero out");
        }
    }
    if selection.choices.len() > intent.choices.len() {
        return blame_all(Code::REPEATED_DEVICE, "SYCL shows a tile more than once, alone or within its card");
    }
    blame_all(Code::MASK_SYNTAX, "SYCL does not read this as it is written")
}

/// `text` is the item as it was typed.
fn item_mistake(item: &Item, text: &str, shown: &[DeviceInfo], intent: &SelectorIntent) -> Option<(Code, String)> {
    if let Target::Number(number @ 0..) = item.device {
        let typed = text.trim_start_matches('+').split('.').next().unwrap_or_default();
        if typed.split_once('-').is_some_and(|(first, last)| is_digits(first) && is_digits(last)) {
            return Some((Code::MASK_RANGE, "is a range, which SYCL does not take".into()));
        }
        if !is_digits(typed) {
            return Some((Code::MASK_SYNTAX, format!("is read as {number}")));
        }
    }
    if named_by(item, shown).is_empty() {
        if intent.counts_unmasked {
            return Some((Code::DOUBLE_FILTER, "counts among devices that the mask has already renumbered".into()));
        }
        let needs_cards = !item.parts.is_empty() && shown.iter().all(|device| device.tiles.is_empty());
        return Some((if needs_cards { Code::TILE_UNDER_FLAT } else { Code::OUT_OF_RANGE }, why_nothing(item, shown)));
    }
    let takes_card = item.is_negative && !item.parts.is_empty();
    takes_card.then(|| (Code::MASK_SYNTAX, "in a term with `!` removes its whole card".into()))
}

/// The variable that the selector replaced.
pub(super) fn old_filter_note(env: &Env) -> Option<Note> {
    let value = env.get(OLD_SYCL_FILTER)?;
    let (mut fix, text) = (Change::default().without([OLD_SYCL_FILTER]), plain(value));
    if !env.has(SYCL_SELECTOR) && is_printable(&text) && !text.trim().is_empty() {
        fix = fix.with(SYCL_SELECTOR, text.trim());
    }
    let message = format!("SYCL no longer reads {OLD_SYCL_FILTER}; {SYCL_SELECTOR} has taken its place");
    let note = Note::warning(Code::IGNORED_VARIABLE, message).with_variable(OLD_SYCL_FILTER);
    Some(note.with_span(0..value.len(), "this has no effect").with_fix(fix))
}
