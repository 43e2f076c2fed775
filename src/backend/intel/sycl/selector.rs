//! Parses SYCL's selector, `ONEAPI_DEVICE_SELECTOR`, as Intel's SYCL runtime does (seen on version 2026.2).
//!
//! A selector is a list of *terms*, separated by semicolons. A term is the name of one of SYCL's back ends, a colon,
//! and a list of *items*, separated by commas. An item is a number, `gpu`, `cpu` or `*`, and may name a part after a
//! dot. A term that starts with `!` is *negative*, and removes devices. Case does not matter.
//!
//! For example, `level_zero:0,1.*;!opencl:*` has three items: Level Zero's device 0, every tile of Level Zero's device
//! 1, and a negative item for all of OpenCL's devices.
//!
//! Two libraries read the selector, each by its own rules. [`parse`] follows SYCL itself. [`loader_decision`] follows
//! the loader of Unified Runtime, the library below SYCL, which reads the selector first to decide which back ends to
//! load.

use std::ops::Range;

use crate::backend::intel::variables::PRELOAD_FILTER;
use crate::mask::{Base, Number, split_spans};
use crate::model::Env;
use crate::text::quoted;

pub(crate) const LEVEL_ZERO: &str = "level_zero";
/// The wildcard, which stands for every back end, every device or every part.
pub(crate) const ANY: &str = "*";
/// The names that a term may start with.
pub(crate) const BACKENDS: [&str; 7] = [LEVEL_ZERO, "opencl", "cuda", "hip", "native_cpu", "offload", ANY];

/// One item of a selector, together with the back end and the sign of its term.
#[derive(Clone)]
pub(crate) struct Item {
    /// The item's bytes in the selector.
    pub span: Range<usize>,
    /// One of [`BACKENDS`].
    pub backend: &'static str,
    /// Whether the item's term starts with `!`.
    pub is_negative: bool,
    pub device: DevicePattern,
    /// What follows each dot: first a sub-device, which is a tile, and then a sub-device of that sub-device.
    pub parts: Vec<PartPattern>,
}

/// The text of an item before its first dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DevicePattern {
    Any,
    Gpu,
    Cpu,
    Number(i32),
}

/// The text of an item after a dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PartPattern {
    Any,
    Number(i32),
}

/// A mistake in the selector, which stops a SYCL program with an exception at start-up.
pub(crate) struct ParseError {
    /// The wrong bytes in the selector.
    pub span: Range<usize>,
    pub message: String,
}

impl ParseError {
    /// Returns an error whose message quotes `value[span]` and continues with `problem`.
    fn new(value: &[u8], span: Range<usize>, problem: &str) -> Self {
        Self { message: format!("{} {problem}", quoted(&value[span.clone()])), span }
    }
}

impl Item {
    /// Returns whether the item applies to the back end of this name.
    pub(crate) fn is_for(&self, backend: &str) -> bool {
        self.backend == backend || self.backend == ANY
    }

    /// Returns whether the item names the GPU that has this number, or names parts of that GPU.
    pub(super) fn matches_gpu(&self, number: usize) -> bool {
        match self.device {
            DevicePattern::Any | DevicePattern::Gpu => true,
            DevicePattern::Cpu => false,
            DevicePattern::Number(typed) => usize::try_from(typed) == Ok(number),
        }
    }

    /// Returns whether the item names its device by a number.
    pub(crate) fn is_numbered(&self) -> bool {
        matches!(self.device, DevicePattern::Number(_))
    }
}

/// Parses a selector into the items of all its terms. Empty terms and empty items are skipped, as SYCL skips them.
pub(crate) fn parse(value: &[u8]) -> Result<Vec<Item>, ParseError> {
    if value.is_empty() {
        return Err(ParseError { span: 0..0, message: "the value is empty".into() });
    }
    let mut items: Vec<Item> = Vec::new();
    for term_span in split_spans(value, 0..value.len(), b';').filter(|span| !span.is_empty()) {
        let Term { backend, is_negative, items_span } = parse_term(value, term_span.clone())?;
        for span in split_spans(value, items_span, b',').filter(|span| !span.is_empty()) {
            if !is_negative && items.last().is_some_and(|last| last.is_negative) {
                return Err(ParseError::new(value, term_span, "comes after a term with `!`, which must be last"));
            }
            let (device, parts) =
                parse_item(&value[span.clone()]).map_err(|problem| ParseError::new(value, span.clone(), problem))?;
            items.push(Item { span, backend, is_negative, device, parts });
        }
    }
    Ok(items)
}

/// A term whose items have not been parsed yet.
struct Term {
    backend: &'static str,
    is_negative: bool,
    /// The bytes of the selector that follow the term's colon.
    items_span: Range<usize>,
}

fn parse_term(value: &[u8], span: Range<usize>) -> Result<Term, ParseError> {
    let sides: Vec<&[u8]> = value[span.clone()].split(|&byte| byte == b':').collect();
    let before_colon = match sides[..] {
        [before, after] if !before.is_empty() && !after.is_empty() => before,
        [_] | [_, _] => return Err(ParseError::new(value, span, "is not of the form backend:devices")),
        _ => return Err(ParseError::new(value, span, "has more than one colon; terms are separated by semicolons")),
    };
    let colon = span.start + before_colon.len();
    let name = before_colon.strip_prefix(b"!").unwrap_or(before_colon);
    match BACKENDS.into_iter().find(|backend| name.eq_ignore_ascii_case(backend.as_bytes())) {
        Some(backend) => Ok(Term { backend, is_negative: before_colon[0] == b'!', items_span: colon + 1..span.end }),
        None => Err(ParseError::new(value, span.start..colon, "is not the name of a back end")),
    }
}

/// Parses one item. An error is the rest of a sentence that starts with the item's text.
fn parse_item(item: &[u8]) -> Result<(DevicePattern, Vec<PartPattern>), &'static str> {
    let fields: Vec<&[u8]> = item.split(|&byte| byte == b'.').collect();
    if fields.len() > 3 || fields.iter().any(|field| field.is_empty()) {
        return Err("is not of the form device.part");
    }
    let device = match &fields[0].to_ascii_lowercase()[..] {
        b"*" => DevicePattern::Any,
        b"gpu" => DevicePattern::Gpu,
        b"cpu" => DevicePattern::Cpu,
        text => DevicePattern::Number(parse_number(text).ok_or("is neither a number nor one of `gpu`, `cpu` and `*`")?),
    };
    if fields.len() > 1 && matches!(device, DevicePattern::Gpu | DevicePattern::Cpu) {
        return Err("names a part of `gpu` or `cpu`, which is not allowed");
    }
    let mut parts = Vec::new();
    let mut is_parent_numbered = matches!(device, DevicePattern::Number(_));
    for field in &fields[1..] {
        let part = if field[0] == b'*' {
            PartPattern::Any
        } else {
            PartPattern::Number(parse_number(field).ok_or("has no number after its dot")?)
        };
        if part != PartPattern::Any && !is_parent_numbered {
            return Err("has a part number after `*`, which is not allowed");
        }
        is_parent_numbered = part != PartPattern::Any;
        parts.push(part);
    }
    Ok((device, parts))
}

/// Parses a number as `std::stoi` does, which ignores whatever follows the digits.
fn parse_number(text: &[u8]) -> Option<i32> {
    Number::parse(text, Base::Decimal)?.signed().try_into().ok()
}

/// Whether Unified Runtime's loader loads SYCL's back end for Level Zero. If not, SYCL shows no device of Level Zero.
pub(crate) enum LoaderDecision {
    Loads,
    /// The negative item at this position excludes the whole back end.
    ExcludedByItem(usize),
    /// The loader understands no item as a request for a device of Level Zero.
    NotRequested,
}

/// Returns what the loader does with the selector `value`, whose parsed form is `items`.
///
/// The loader does not know the devices yet, so it treats any number as "the whole back end". For example,
/// `level_zero:*;!level_zero:1` hides every device of Level Zero, and not just device 1.
pub(super) fn loader_decision(value: &[u8], items: &[Item], env: &Env) -> LoaderDecision {
    if !is_preload_filter_on(env) || !can_loader_parse(value) {
        return LoaderDecision::Loads;
    }
    let level_zero_text = |item: &Item| item.is_for(LEVEL_ZERO).then(|| &value[item.span.clone()]);
    let names_whole_backend = |item: &Item| matches!(level_zero_text(item), Some([b'0'..=b'9' | b'*', ..]));
    if let Some(position) = items.iter().position(|item| item.is_negative && names_whole_backend(item)) {
        return LoaderDecision::ExcludedByItem(position);
    }
    // The loader assumes that Level Zero has both GPUs and CPUs. Unlike SYCL, it accepts their names only in lower
    // case.
    let is_requested = |device_type: &[u8]| {
        let names_type = |item: &&Item| names_whole_backend(item) || level_zero_text(item) == Some(device_type);
        let (negative, positive): (Vec<&Item>, Vec<&Item>) = items.iter().partition(|item| item.is_negative);
        (positive.is_empty() || positive.iter().any(names_type)) && !negative.iter().any(names_type)
    };
    if is_requested(b"gpu") || is_requested(b"cpu") { LoaderDecision::Loads } else { LoaderDecision::NotRequested }
}

/// Returns false if the selector has an empty term, an empty item, or a capital letter in the name of a back end. The
/// loader then gives up, and loads every back end.
fn can_loader_parse(value: &[u8]) -> bool {
    split_spans(value, 0..value.len(), b';').all(|term| {
        let Some(name_length) = value[term.clone()].iter().position(|&byte| byte == b':') else { return false };
        let colon = term.start + name_length;
        let has_capitals = value[term.start..colon].iter().any(u8::is_ascii_uppercase);
        !has_capitals && split_spans(value, colon + 1..term.end, b',').all(|item| !item.is_empty())
    })
}

fn is_preload_filter_on(env: &Env) -> bool {
    let is_true =
        |value: &[u8]| ["y", "yes", "t", "true", "1"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    env.get(PRELOAD_FILTER).is_none_or(|value| value.is_empty() || is_true(value))
}
