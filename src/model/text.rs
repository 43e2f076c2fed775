//! Strings that C can borrow, and other people's text made safe to show.

use std::fmt::{self, Display, Write};
use std::path::Path;

/// A string stored with a final NUL, so that a C getter needs no allocation.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn new(text: impl Display) -> Self {
        Self::of(&text)
    }

    #[inline(never)]
    fn of(text: &dyn Display) -> Self {
        let mut stored = String::with_capacity(48);
        let _ = write!(stored, "{text}\0");
        Self(stored)
    }

    /// As `new`, without the cost of formatting.
    pub(crate) fn copied(text: &str) -> Self {
        let mut stored = String::with_capacity(text.len() + 1);
        stored.push_str(text);
        Self::owned(stored)
    }

    pub(crate) fn owned(mut text: String) -> Self {
        text.push('\0');
        Self(text)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0[..self.0.len() - 1]
    }

    #[cfg(feature = "capi")]
    pub(crate) fn with_nul(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

/// Whether `visible` would leave the text as it is.
pub(crate) fn is_printable(text: impl AsRef<[u8]>) -> bool {
    text.as_ref().iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Printable ASCII alone: anything else is spelt out, so it can be seen and cannot drive a terminal.
pub(crate) fn visible(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |_| false)
}

/// A path for a message. Letters of any script stay as they are.
pub(crate) fn shown_path(path: &Path) -> String {
    escape(path.as_os_str().as_encoded_bytes(), char::is_alphanumeric)
}

fn escape(bytes: &[u8], keep: fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if matches!(c, ' '..='~') || keep(c) { shown.push(c) } else { shown.extend(c.escape_default()) }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// Someone's text for use inside a sentence: visible, in backticks, and cut if it is long.
pub(crate) fn quoted(bytes: impl AsRef<[u8]>) -> String {
    const MOST: usize = 64;
    let bytes = bytes.as_ref();
    if bytes.len() > MOST { format!("`{}...`", visible(&bytes[..MOST])) } else { format!("`{}`", visible(bytes)) }
}

pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut joined = String::new();
    for (position, item) in items.into_iter().enumerate() {
        append(&mut joined, if position == 0 { "" } else { separator }, &item);
    }
    joined
}

#[inline(never)]
fn append(text: &mut String, separator: &str, item: &dyn Display) {
    let _ = write!(text, "{separator}{item}");
}

/// A list for use inside a sentence, cut if it is long.
pub(crate) fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(16), ", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// "no GPU", "1 GPU" or "2 GPUs".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match count {
        0 => format!("no {noun}"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

/// The text of a file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark.
#[cfg(any(feature = "serde", feature = "topology-file"))]
pub(crate) fn decoded(data: &[u8]) -> Option<std::borrow::Cow<'_, str>> {
    let (pairs, is_little_endian) = match data {
        [0xff, 0xfe, rest @ ..] => (rest, true),
        [0xfe, 0xff, rest @ ..] => (rest, false),
        [1..=0xff, 0, ..] => (data, true),
        [0, 1..=0xff, ..] => (data, false),
        _ => return Some(std::str::from_utf8(data).ok()?.trim_start_matches('\u{feff}').into()),
    };
    let unit = if is_little_endian { u16::from_le_bytes } else { u16::from_be_bytes };
    let units = pairs.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
    char::decode_utf16(units).collect::<Result<String, _>>().ok().map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_bytes_become_visible() {
        assert_eq!(visible(b"1\r\x1b[0m\xff\xef\xbc\x8c"), "1\\r\\u{1b}[0m\\xff\\u{ff0c}");
    }
}
