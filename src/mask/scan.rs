//! Cuts a mask into tokens, and finds the device that an entry names.

use std::ops::Range;

use crate::model::{DeviceInfo, Effect, Interpretation, MaskTarget, TargetSet, Token};

/// The pieces of `value[within]` between separators. As in every runtime, a final separator adds none.
pub(crate) fn pieces(value: &[u8], within: Range<usize>, separator: u8) -> impl Iterator<Item = Range<usize>> {
    let mut start = within.start;
    value[within].split_inclusive(move |&byte| byte == separator).map(move |piece| {
        let span = start..start + piece.strip_suffix(&[separator]).unwrap_or(piece).len();
        start += piece.len();
        span
    })
}

/// Gives each comma-separated entry to `read`, until one ends the list.
pub(crate) fn scan(
    value: &[u8],
    within: Range<usize>,
    mut read: impl FnMut(&[u8]) -> (Interpretation, Effect),
) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut has_ended = false;
    for span in pieces(value, within, b',') {
        let (reading, effect) =
            if has_ended { (Interpretation::Unread, Effect::Skipped) } else { read(&value[span.clone()]) };
        has_ended |= !matches!(effect, Effect::Keeps | Effect::Skipped);
        tokens.push(Token::new(span, reading, effect));
    }
    tokens
}

/// What a signed number means among `count` devices.
pub(crate) fn by_number(number: i64, count: usize) -> Interpretation {
    match u64::try_from(number) {
        Ok(at) if at < count as u64 => Interpretation::Device(MaskTarget::whole(at as usize)),
        Ok(beyond) => Interpretation::OutOfRange(beyond),
        Err(_) => Interpretation::Negative,
    }
}

/// The UUID of each device as text, for prefixes to be matched against.
pub(crate) fn uuid_texts<'a>(devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<Option<String>> {
    devices.into_iter().map(|device| device.uuid.map(|uuid| uuid.to_string())).collect()
}

/// The one device whose UUID `matches` accepts.
pub(crate) fn by_unique_uuid(uuids: &[Option<String>], matches: impl Fn(&[u8]) -> bool) -> Interpretation {
    let mut found = (0..uuids.len()).filter(|&at| uuids[at].as_ref().is_some_and(|uuid| matches(uuid.as_bytes())));
    match (found.next(), found.next()) {
        (Some(at), None) => Interpretation::Device(MaskTarget::whole(at)),
        (Some(_), Some(_)) => Interpretation::AmbiguousUuid,
        (None, _) => Interpretation::UnknownUuid,
    }
}

/// Turns the second choice of a device into a repeat.
pub(crate) fn noting_repeats(reading: Interpretation, chosen: &mut TargetSet) -> Interpretation {
    match reading {
        Interpretation::Device(choice) if !chosen.insert(choice) => Interpretation::Repeat(choice),
        other => other,
    }
}
