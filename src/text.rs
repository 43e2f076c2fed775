//! String helpers for the whole crate: parsing numbers, building messages, escaping, and strings for the C ABI.
//!
//! Text from outside, such as a variable's value or a file's contents, may contain terminal control sequences. Always
//! pass such text through [`escaped`] or [`quoted`] before putting it in a message.

use std::fmt::{self, Display, Write};
use std::path::Path;
use std::str::FromStr;

/// Returns whether `text` consists of one or more ASCII digits.
pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Parses a decimal number. Unlike `str::parse`, this rejects a sign. Returns `None` if the number does not fit in `T`.
pub(crate) fn parse_decimal<T: FromStr>(text: &str) -> Option<T> {
    if is_digits(text) { text.parse().ok() } else { None }
}

/// Parses a hexadecimal number that has no sign and no `0x`.
pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    if text.starts_with('+') { None } else { u64::from_str_radix(text, 16).ok() }
}

/// Returns the 64-bit FNV-1a hash of `bytes`. Unlike std's hashers, this gives the same result in every build.
pub(crate) fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Formats the items, and joins them with `separator`.
pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Formats a number with an optional part, as `3` or `3.1`.
pub(crate) fn with_part(number: impl Display, part: Option<u32>) -> String {
    match part {
        Some(part) => format!("{number}.{part}"),
        None => number.to_string(),
    }
}

/// Joins the first 16 items with commas. If there are further items, adds "and N more".
pub(crate) fn abbreviated_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(16), ", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Joins the items as in "a, b or c".
pub(crate) fn join_with_or(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// Formats a count with its noun, as in "0 GPUs", "1 GPU" or "2 GPUs".
pub(crate) fn count_of(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// Formats a count like [`count_of`], but gives "no GPU" for 0.
pub(crate) fn count_of_or_no(count: usize, noun: &str) -> String {
    if count == 0 { format!("no {noun}") } else { count_of(count, noun) }
}

/// Returns whether `text` is all printable ASCII, so that [`escaped`] would not change it.
pub(crate) fn is_printable(text: impl AsRef<[u8]>) -> bool {
    text.as_ref().iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Escapes everything except printable ASCII, as in `\r`, `\u{1b}` or `\xff`. This makes invisible characters visible,
/// and stops a terminal from acting on control sequences.
pub(crate) fn escaped(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |_| false)
}

/// Escapes like [`escaped`], but keeps the letters and digits of every script.
pub(crate) fn escaped_keeping_letters(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), char::is_alphanumeric)
}

/// Formats a path for a message, with [`escaped_keeping_letters`].
pub(crate) fn escaped_path(path: &Path) -> String {
    escaped_keeping_letters(path.as_os_str().as_encoded_bytes())
}

/// Formats outside text for use in a message: escaped, in backticks, and truncated after 64 bytes.
pub(crate) fn quoted(bytes: impl AsRef<[u8]>) -> String {
    const MAX_BYTES: usize = 64;
    let bytes = bytes.as_ref();
    if bytes.len() > MAX_BYTES {
        format!("`{}...`", escaped(&bytes[..MAX_BYTES]))
    } else {
        format!("`{}`", escaped(bytes))
    }
}

/// Escapes invalid UTF-8, and every character that is neither printable ASCII nor accepted by `keep`.
fn escape(bytes: &[u8], keep: fn(char) -> bool) -> String {
    let mut output = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if matches!(c, ' '..='~') || keep(c) { output.push(c) } else { output.extend(c.escape_default()) }
        }
        for byte in chunk.invalid() {
            output += &format!("\\x{byte:02x}");
        }
    }
    output
}

/// A string that is stored with a terminating NUL, so that the C ABI can return a pointer to it without allocating.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct NulString(String);

impl NulString {
    pub(crate) fn new(text: impl Display) -> Self {
        // Reserve enough for a UUID. `format!` would reallocate several times for each string of each device.
        let mut stored = String::with_capacity(48);
        let _ = write!(stored, "{text}\0");
        Self(stored)
    }

    /// Returns the string without the NUL.
    pub(crate) fn as_str(&self) -> &str {
        &self.0[..self.0.len() - 1]
    }

    /// Returns the string including the NUL.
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
