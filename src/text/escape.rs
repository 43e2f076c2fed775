//! Other people's text, made safe to show.

use std::path::Path;

/// Whether `visible` would leave the text as it is.
pub(crate) fn is_printable(text: impl AsRef<[u8]>) -> bool {
    text.as_ref().iter().all(|byte| matches!(byte, b' '..=b'~'))
}

/// Printable ASCII alone: anything else is spelt out, so it can be seen and cannot drive a terminal.
pub(crate) fn visible(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |_| false)
}

/// Spells out every character that could drive a terminal, but keeps the letters of any script.
pub fn readable(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), char::is_alphanumeric)
}

pub(crate) fn shown_path(path: &Path) -> String {
    readable(path.as_os_str().as_encoded_bytes())
}

/// Someone's text for use inside a sentence: visible, in backticks, and cut if it is long.
pub(crate) fn quoted(bytes: impl AsRef<[u8]>) -> String {
    const MOST: usize = 64;
    let bytes = bytes.as_ref();
    if bytes.len() > MOST { format!("`{}...`", visible(&bytes[..MOST])) } else { format!("`{}`", visible(bytes)) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_bytes_become_visible() {
        assert_eq!(visible(b"1\r\x1b[0m\xff\xef\xbc\x8c"), "1\\r\\u{1b}[0m\\xff\\u{ff0c}");
    }
}
