//! What people meant by a variable's name or value that they mistyped.

use crate::model::{Change, Code, Note};
use crate::text::quoted;

/// Lower-case ASCII, without quotes, brackets, line ends or a trailing comment.
pub(crate) fn plain(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    let characters = text.split('#').next().unwrap_or_default().chars().filter_map(|c| {
        let c = if let '\u{ff01}'..='\u{ff5e}' = c { char::from((u32::from(c) - 0xfee0) as u8) } else { c };
        match c {
            '"'
            | '\''
            | '`'
            | '\u{2018}'..='\u{201f}'
            | '['
            | ']'
            | '('
            | ')'
            | '{'
            | '}'
            | '\u{3008}'..='\u{3011}' => Some(' '),
            '\u{feff}' | '\u{200b}'..='\u{200f}' => None,
            '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
            '\u{3001}' => Some(','),
            '\u{3002}' => Some('.'),
            c if c.is_whitespace() => Some(' '),
            c => Some(c.to_ascii_lowercase()),
        }
    });
    characters.collect::<String>().replace("\\r", " ").replace("\\n", " ").replace('\\', " ").replace(" - ", "-")
}

/// The value's letters and digits in upper case, from which to guess the word that was meant.
pub(crate) fn letters(value: &[u8]) -> String {
    let kept = value.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_uppercase())).collect()
}

/// The warning about a value that breaks `rule`. Its fix sets the word that was `meant`, or else unsets the variable.
pub(crate) fn bad_value(name: &str, value: &[u8], rule: &str, meant: Option<&str>) -> Note {
    let fix = Change::default().with_or_without(name, meant);
    let message = format!("{name} is {}, but {rule}", quoted(value));
    Note::warning(Code::BAD_VALUE, message)
        .with_variable(name)
        .with_span(0..value.len(), "not understood")
        .with_fix(fix)
}

/// The names that people write in place of a variable's. Slips of the keyboard come on top of these.
pub(crate) struct Spelling {
    pub meant: &'static str,
    /// What comes before the first underscore.
    pub head: &'static str,
    pub tails: &'static [&'static str],
}

impl Spelling {
    /// For a variable whose name is `head` and `_VISIBLE_DEVICES`.
    pub(crate) const fn visible_devices(meant: &'static str, head: &'static str) -> Self {
        Self { meant, head, tails: &["VISIBLE_DEVICES", "DEVICES_VISIBLE", "VISIBLE_GPUS", "AVAILABLE_DEVICES"] }
    }
}

/// The first of `spellings` that `name` is, but for case and for a few slips of the keyboard.
pub(crate) fn nearest_spelling<'a>(
    name: &str,
    mut spellings: impl Iterator<Item = &'a Spelling>,
) -> Option<&'a Spelling> {
    let name = name.as_bytes();
    let split = name.iter().take(6).position(|&byte| byte == b'_' || byte == b'-')?;
    let (head, tail) = (&name[..split], &name[split + 1..]);
    spellings.find(|spelling| {
        // Two slips in the first word would take in other vendors' real variables, such as MUSA_VISIBLE_DEVICES.
        keeps_an_end(head, spelling.head.as_bytes())
            && is_within(head, spelling.head.as_bytes(), 1)
            && spelling.tails.iter().any(|known| is_within(tail, known.as_bytes(), 2))
    })
}

/// A word that differs at both ends is another word. Most of an environment is ruled out here.
fn keeps_an_end(typed: &[u8], word: &[u8]) -> bool {
    let upper = |letter: Option<&u8>| letter.map(u8::to_ascii_uppercase);
    upper(typed.first()) == word.first().copied() || upper(typed.last()) == word.last().copied()
}

/// Whether at most `slips` insertions, omissions, changes or swaps turn `typed` into `word`, case aside.
fn is_within(typed: &[u8], word: &[u8], slips: usize) -> bool {
    if typed.len().abs_diff(word.len()) > slips {
        return false;
    }
    let same = typed.iter().zip(word).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    let (typed, word) = (&typed[same..], &word[same..]);
    if typed.is_empty() || word.is_empty() {
        return true;
    }
    let is_swap = typed.len() > 1 && word.len() > 1 && [typed[1], typed[0]].eq_ignore_ascii_case(&word[..2]);
    let after = |a: usize, b: usize| is_within(&typed[a..], &word[b..], slips - 1);
    slips > 0 && (after(1, 1) || after(1, 0) || after(0, 1) || is_swap && after(2, 2))
}
