//! Helpers that the back ends share for parsing and writing masks.
//!
//! A mask is an environment variable that tells a runtime which GPUs to show, such as `CUDA_VISIBLE_DEVICES=2,0`. Every
//! runtime has its own rules for its mask, and those rules are in `backend/`. No function here reads a file.
//!
//! - This file splits a mask into entries ([`scan`]), and parses numbers as C's `strtol` does ([`Number`]).
//! - `write.rs` builds the text of a mask.
//! - `typos.rs` guesses what a mistyped name or value was meant to be.

mod typos;
mod write;

use std::ops::Range;

pub(crate) use typos::{Spelling, bad_value_note, nearest_spelling, simplify_text, uppercase_alphanumerics};
pub(crate) use write::{
    MaskRequest, NO_DEVICE, format_mask, identity_mask, is_every_device, is_same_or_part_of, unique_uuid, uuid_mask,
};

use crate::model::{DeviceInfo, Effect, Interpretation, MaskTarget, TargetSet, Token};

/// Splits `value[within]` at every `separator`, and returns the byte range of each piece within `value`.
///
/// As in every runtime, a separator at the very end adds no empty piece. So `0,,12,` gives `0..1`, `2..2` and `3..5`.
pub(crate) fn split_spans(value: &[u8], within: Range<usize>, separator: u8) -> impl Iterator<Item = Range<usize>> {
    let mut start = within.start;
    value[within].split_inclusive(move |&byte| byte == separator).map(move |piece| {
        let span = start..start + piece.strip_suffix(&[separator]).unwrap_or(piece).len();
        start += piece.len();
        span
    })
}

/// Splits `value[within]` at its commas, and returns one token for each entry.
///
/// The callback `interpret` holds the runtime's rules: it says how the runtime reads one entry, and what the entry does
/// to the list. Once an entry ends the list, hides every device or crashes the runtime, the callback is not called
/// again, and the remaining entries become [`Interpretation::Unread`]. For example, with CUDA's rules and four GPUs,
/// `1,9,2` gives a token that keeps GPU 1, a token that is out of range and ends the list, and an unread token.
pub(crate) fn scan(
    value: &[u8],
    within: Range<usize>,
    mut interpret: impl FnMut(&[u8]) -> (Interpretation, Effect),
) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut has_ended = false;
    for span in split_spans(value, within, b',') {
        let (interpretation, effect) =
            if has_ended { (Interpretation::Unread, Effect::Skipped) } else { interpret(&value[span.clone()]) };
        has_ended |= !matches!(effect, Effect::Keeps | Effect::Skipped);
        tokens.push(Token::new(span, interpretation, effect));
    }
    tokens
}

/// Interprets `number` as a position among `count` devices.
pub(crate) fn interpret_number(number: i64, count: usize) -> Interpretation {
    match u64::try_from(number) {
        Ok(position) if position < count as u64 => Interpretation::Device(MaskTarget::whole(position as usize)),
        Ok(too_large) => Interpretation::OutOfRange(too_large),
        Err(_) => Interpretation::Negative,
    }
}

/// Returns the UUID of each device as text, for `interpret_uuid`. A device without a UUID gives `None`.
pub(crate) fn uuid_texts<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<Option<String>> {
    devices.into_iter().map(|device| device.uuid.map(|uuid| uuid.to_string())).collect()
}

/// Interprets an entry that is a UUID, or the start of one. `matches` says whether the entry fits a given UUID, and the
/// entry names a device only if it fits exactly one of `uuids`.
pub(crate) fn interpret_uuid(uuids: &[Option<String>], matches: impl Fn(&[u8]) -> bool) -> Interpretation {
    let mut positions =
        (0..uuids.len()).filter(|&position| uuids[position].as_ref().is_some_and(|uuid| matches(uuid.as_bytes())));
    match (positions.next(), positions.next()) {
        (Some(position), None) => Interpretation::Device(MaskTarget::whole(position)),
        (Some(_), Some(_)) => Interpretation::AmbiguousUuid,
        (None, _) => Interpretation::UnknownUuid,
    }
}

/// Adds the device that an entry names to `chosen`, the devices of the earlier entries. Returns
/// [`Interpretation::Repeat`] if the device was already there, and otherwise returns `interpretation` unchanged.
pub(crate) fn detect_repeat(interpretation: Interpretation, chosen: &mut TargetSet) -> Interpretation {
    match interpretation {
        Interpretation::Device(target) if !chosen.insert(target) => Interpretation::Repeat(target),
        other => other,
    }
}

/// A number at the start of a text, parsed as C's `strtol` family of functions does.
///
/// The runtimes use those functions, which ignore whatever follows the digits. That is why CUDA reads `0-2` as 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    is_negative: bool,
    /// The absolute value, or `None` if that does not fit in 64 bits.
    magnitude: Option<u64>,
    /// How many bytes of the text were used, including leading white space.
    pub length: usize,
    /// Whether the number has the prefix `0b`, which only a runtime built against glibc 2.38 or later understands.
    pub is_binary: bool,
}

/// The `base` argument of `strtol`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Decimal,
    /// Base 0: hexadecimal after `0x`, binary after `0b`, octal after `0`, and otherwise decimal.
    ByPrefix,
}

/// C's `isspace`. Unlike Rust's `is_ascii_whitespace`, it accepts the vertical tab.
pub(crate) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

impl Number {
    /// Parses white space, a sign and digits at the start of `text`. Returns `None` if there is no digit.
    pub(crate) fn parse(text: &[u8], base: Base) -> Option<Self> {
        let mut start = text.iter().take_while(|byte| is_space(byte)).count();
        let is_negative = text.get(start) == Some(&b'-');
        if matches!(text.get(start), Some(b'+' | b'-')) {
            start += 1;
        }
        let (radix, prefix_length) = match (base, &text[start..]) {
            (Base::ByPrefix, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, 2),
            (Base::ByPrefix, [b'0', b'b' | b'B', b'0' | b'1', ..]) => (2, 2),
            (Base::ByPrefix, [b'0', ..]) => (8, 0),
            _ => (10, 0),
        };
        start += prefix_length;

        let mut end = start;
        let mut magnitude = Some(0u64);
        for digit in text[start..].iter().map_while(|&byte| char::from(byte).to_digit(radix)) {
            magnitude = magnitude.and_then(|sum| sum.checked_mul(radix.into())?.checked_add(digit.into()));
            end += 1;
        }
        (end > start).then_some(Self { is_negative, magnitude, length: end, is_binary: radix == 2 })
    }

    /// Returns what `strtol` would return. A number that does not fit becomes the largest or the smallest value.
    pub(crate) fn signed(self) -> i64 {
        let magnitude = i128::from(self.magnitude.unwrap_or(u64::MAX));
        let value = if self.is_negative { -magnitude } else { magnitude };
        value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Returns what C++'s `std::stoul` would return, in which a negative number wraps around. Returns `None` for a
    /// number that does not fit in 64 bits, where `std::stoul` raises an exception.
    pub(crate) fn unsigned(self) -> Option<u64> {
        self.magnitude.map(|magnitude| if self.is_negative { magnitude.wrapping_neg() } else { magnitude })
    }
}

/// Parses a list of integers as QUDA and Kokkos do: they extract an `int` from a C++ stream, skip one comma, and repeat
/// until an extraction fails. For example, `0,1 2,x,3` gives 0, 1 and 2.
pub(crate) fn stream_integers(mut text: &[u8]) -> impl Iterator<Item = i32> {
    std::iter::from_fn(move || {
        let number = Number::parse(text, Base::Decimal)?;
        text = &text[number.length..];
        text = text.strip_prefix(b",").unwrap_or(text);
        i32::try_from(number.signed()).ok()
    })
    .fuse()
}
