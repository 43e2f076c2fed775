//! The text of a file as editors save it.

use std::borrow::Cow;

/// Reads UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn decoded(data: &[u8]) -> Option<Cow<'_, str>> {
    let (pairs, is_little_endian) = match data {
        [0xff, 0xfe, rest @ ..] => (rest, true),
        [0xfe, 0xff, rest @ ..] => (rest, false),
        [1..=0xff, 0, ..] => (data, true),
        [0, 1..=0xff, ..] => (data, false),
        _ => return Some(std::str::from_utf8(data).ok()?.trim_start_matches('\u{feff}').into()),
    };
    let unit = if is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
    let units = pairs.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).collect::<Result<String, _>>().ok().map(Cow::Owned)
}
