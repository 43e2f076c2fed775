//! Cuts a mask into tokens.

use std::ops::Range;

use crate::model::{Effect, Reading, Token};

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
pub(crate) fn scan(value: &[u8], within: Range<usize>, mut read: impl FnMut(&[u8]) -> (Reading, Effect)) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut has_ended = false;
    for span in pieces(value, within, b',') {
        let (reading, effect) = if has_ended { (Reading::Unread, Effect::Skipped) } else { read(&value[span.clone()]) };
        has_ended |= !matches!(effect, Effect::Keeps | Effect::Skipped);
        tokens.push(Token::new(span, reading, effect));
    }
    tokens
}
