//! The grammar of `ONEAPI_DEVICE_SELECTOR`, as Intel's SYCL runtime parses it (seen on 2026.2).
//!
//! A value is terms separated by semicolons, and a term is `[!]backend:item,item`. Case does not matter.

use std::ops::Range;

use crate::mask::{Base, Number, pieces};
use crate::text::quoted;

pub(super) const LEVEL_ZERO: &str = "level_zero";
pub(super) const ANY: &str = "*";
pub(super) const BACKENDS: [&str; 7] = [LEVEL_ZERO, "opencl", "cuda", "hip", "native_cpu", "offload", ANY];

/// One item, with what its term says of it.
#[derive(Clone)]
pub(super) struct Item {
    pub span: Range<usize>,
    pub backend: &'static str,
    /// Its term starts with `!`.
    pub is_negative: bool,
    pub device: Target,
    /// What follows each dot.
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Target {
    Any,
    Gpu,
    Cpu,
    Number(i32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Any,
    Number(i32),
}

/// Why SYCL throws an exception.
pub(super) struct Throw {
    pub span: Range<usize>,
    pub cause: String,
}

impl Item {
    pub(super) fn is_for(&self, backend: &str) -> bool {
        self.backend == backend || self.backend == ANY
    }

    /// Whether it names the GPU that has this number, or parts of it.
    pub(super) fn names(&self, number: usize) -> bool {
        match self.device {
            Target::Any | Target::Gpu => true,
            Target::Cpu => false,
            Target::Number(own) => usize::try_from(own) == Ok(number),
        }
    }

    pub(super) fn is_numbered(&self) -> bool {
        matches!(self.device, Target::Number(_))
    }
}

pub(super) fn parse(value: &[u8]) -> Result<Vec<Item>, Throw> {
    if value.is_empty() {
        return Err(Throw { span: 0..0, cause: "the value is empty".into() });
    }
    let mut items: Vec<Item> = Vec::new();
    for term in pieces(value, 0..value.len(), b';').filter(|term| !term.is_empty()) {
        let (backend, is_negative, list) = parse_head(value, term.clone())?;
        for span in pieces(value, list, b',').filter(|span| !span.is_empty()) {
            if !is_negative && items.last().is_some_and(|last| last.is_negative) {
                let cause = format!("{} comes after a term with `!`, which must be last", quoted(&value[term.clone()]));
                return Err(Throw { span: term, cause });
            }
            let (device, parts) = parse_item(&value[span.clone()]).map_err(|why| throw(value, span.clone(), why))?;
            items.push(Item { span, backend, is_negative, device, parts });
        }
    }
    Ok(items)
}

fn throw(value: &[u8], span: Range<usize>, why: &str) -> Throw {
    Throw { cause: format!("{} {why}", quoted(&value[span.clone()])), span }
}

/// A term's back end, whether it is negative, and the place of its items.
fn parse_head(value: &[u8], term: Range<usize>) -> Result<(&'static str, bool, Range<usize>), Throw> {
    let sides: Vec<&[u8]> = value[term.clone()].split(|&byte| byte == b':').collect();
    let head = match sides[..] {
        [head, list] if !head.is_empty() && !list.is_empty() => head,
        [_] | [_, _] => return Err(throw(value, term, "is not of the form backend:devices")),
        _ => return Err(throw(value, term, "has more than one colon; terms are separated by semicolons")),
    };
    let (head_span, list) = (term.start..term.start + head.len(), term.start + head.len() + 1..term.end);
    let name = head.strip_prefix(b"!").unwrap_or(head);
    match BACKENDS.into_iter().find(|backend| name.eq_ignore_ascii_case(backend.as_bytes())) {
        Some(backend) => Ok((backend, name.len() < head.len(), list)),
        None => Err(throw(value, head_span, "is not the name of a back end")),
    }
}

fn parse_item(item: &[u8]) -> Result<(Target, Vec<Part>), &'static str> {
    let fields: Vec<&[u8]> = item.split(|&byte| byte == b'.').collect();
    if fields.len() > 3 || fields.iter().any(|field| field.is_empty()) {
        return Err("is not of the form device.part");
    }
    let device = match &fields[0].to_ascii_lowercase()[..] {
        b"*" => Target::Any,
        b"gpu" => Target::Gpu,
        b"cpu" => Target::Cpu,
        text => Target::Number(number(text).ok_or("is neither a number nor one of `gpu`, `cpu` and `*`")?),
    };
    if fields.len() > 1 && matches!(device, Target::Gpu | Target::Cpu) {
        return Err("names a part of a type of device");
    }
    let mut parts = Vec::new();
    let mut is_above_numbered = matches!(device, Target::Number(_));
    for field in &fields[1..] {
        let part = if field[0] == b'*' {
            Part::Any
        } else {
            Part::Number(number(field).ok_or("has no number after its dot")?)
        };
        if part != Part::Any && !is_above_numbered {
            return Err("numbers a part of a device that has no number itself");
        }
        is_above_numbered = part != Part::Any;
        parts.push(part);
    }
    Ok((device, parts))
}

/// `std::stoi`, which ignores whatever follows the digits.
fn number(text: &[u8]) -> Option<i32> {
    Number::read(text, Base::Decimal)?.signed().try_into().ok()
}
