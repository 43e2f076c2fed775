//! Strings: digits, sentences, other people's text made safe to show, and text that C can borrow.

use std::fmt::{self, Display, Write};
use std::path::Path;
use std::str::FromStr;

/// `str::parse` would take a sign too.
pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn parse_decimal<T: FromStr>(text: &str) -> Option<T> {
    if is_digits(text) { text.parse().ok() } else { None }
}

pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    if text.starts_with('+') { None } else { u64::from_str_radix(text, 16).ok() }
}

/// A hash that is the same in every build, as std's need not be.
pub(crate) fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// The items, with `separator` between them.
pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `3`, or `3.1` with a part.
pub(crate) fn with_part(number: impl Display, part: Option<u32>) -> String {
    match part {
        Some(part) => format!("{number}.{part}"),
        None => number.to_string(),
    }
}

/// A list that is cut if it is long.
pub(crate) fn abbreviated_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(16), ", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// "a, b or c".
pub(crate) fn join_with_or(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// "0 GPUs", "1 GPU" or "2 GPUs".
pub(crate) fn count_of(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// As `counted`, but "no GPU" for 0.
pub(crate) fn count_of_or_no(count: usize, noun: &str) -> String {
    if count == 0 { format!("no {noun}") } else { count_of(count, noun) }
}

/// Whether `escaped` would leave the text as it is.
pub(crate) fn is_printable(text: impl AsRef<[u8]>) -> bool {
    text.as_ref().iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Printable ASCII alone: anything else is spelt out, so it can be seen and cannot drive a terminal.
pub(crate) fn escaped(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |_| false)
}

/// Spells out every character that could drive a terminal, but keeps the letters of any script.
pub(crate) fn escaped_keeping_letters(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), char::is_alphanumeric)
}

pub(crate) fn escaped_path(path: &Path) -> String {
    escaped_keeping_letters(path.as_os_str().as_encoded_bytes())
}

/// Someone's text for use inside a sentence: visible, in backticks, and cut if it is long.
pub(crate) fn quoted(bytes: impl AsRef<[u8]>) -> String {
    const MOST: usize = 64;
    let bytes = bytes.as_ref();
    if bytes.len() > MOST { format!("`{}...`", escaped(&bytes[..MOST])) } else { format!("`{}`", escaped(bytes)) }
}

fn escape(bytes: &[u8], keep: fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if matches!(c, ' '..='~') || keep(c) { shown.push(c) } else { shown.extend(c.escape_default()) }
        }
        for byte in chunk.invalid() {
            shown += &format!("\\x{byte:02x}");
        }
    }
    shown
}

/// A string stored with a final NUL, so that a C getter needs no allocation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct NulString(String);

impl NulString {
    pub(crate) fn new(text: impl Display) -> Self {
        // `format!` would start with no room, and grow the string several times for each fact of each device.
        let mut stored = String::with_capacity(48);
        let _ = write!(stored, "{text}\0");
        Self(stored)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0[..self.0.len() - 1]
    }

    pub(crate) fn with_nul(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for NulString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_digits_alone() {
        assert_eq!(["12", "+1", "-1", "", "a"].map(parse_decimal::<i32>), [Some(12), None, None, None, None]);
        assert_eq!(["fF", "+f", "-f", ""].map(parse_hex), [Some(255), None, None, None]);
    }

    #[test]
    fn a_number_that_does_not_fit_is_none() {
        assert_eq!(["000255", "256"].map(parse_decimal::<u8>), [Some(255), None]);
        assert_eq!(["18446744073709551615", "18446744073709551616"].map(parse_decimal::<u64>), [Some(u64::MAX), None]);
    }

    #[test]
    fn odd_bytes_become_visible() {
        assert_eq!(escaped(b"1\r\x1b[0m\xff\xef\xbc\x8c"), "1\\r\\u{1b}[0m\\xff\\u{ff0c}");
    }
}
