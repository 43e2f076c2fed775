//! Picks that a program such as jq has spread over many lines.

use memchr::memmem;

use super::line::Line;
use super::scan::{Found, MARK, REACH};

/// The lines since the last brace that stood alone, which may be the start of a pick.
#[derive(Default)]
pub(super) struct PrettyPick {
    text: Vec<u8>,
    /// One of them is the field that every pick has.
    has_mark: bool,
}

impl PrettyPick {
    /// Takes each whole line that holds no pick of its own. Gives a pick, or damage, when one is over.
    pub(super) fn add(&mut self, line: &[u8], take: impl FnOnce(Found) -> Result<(), String>) -> Result<(), String> {
        let content = line.trim_ascii();
        if content == b"{" && !self.has_mark {
            self.text.clear();
        } else if self.text.is_empty() {
            // Behind a launcher's labels, the lines of several ranks may be mixed.
            return if is_marks_line(content) { take(Found::Damage) } else { Ok(()) };
        }
        self.text.extend(line);
        self.has_mark |= is_marks_line(content);
        // An empty line is the end of the log.
        let is_last = line.is_empty() || self.text.len() > REACH;
        if !(is_last || self.has_mark && content.starts_with(b"}")) {
            return Ok(());
        }
        let is_pick = self.has_mark && memmem::find(&self.text, br#""local_rank""#).is_some();
        let outcome = match serde_json::Deserializer::from_slice(&self.text).into_iter::<Line>().next() {
            Some(Ok(pick)) => take(Found::Pick(&pick, &[])),
            Some(Err(error)) if error.is_eof() && !is_last => return Ok(()),
            _ if is_pick => take(Found::Damage),
            _ => Ok(()),
        };
        *self = Self::default();
        outcome
    }
}

/// Whether the line is that field alone, after a label if there is one.
fn is_marks_line(content: &[u8]) -> bool {
    let field = content.strip_suffix(b",").unwrap_or(content);
    let name = &field[..field.len() - field.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()];
    let before = name.strip_suffix(b": ").and_then(|name| name.strip_suffix(MARK.as_bytes()));
    before.is_some_and(|before| !before.contains(&b'"') && !before.contains(&b'{'))
}
