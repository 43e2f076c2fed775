//! Guesses what the user meant by a mistyped variable name or value.
//!
//! The back ends and `advice/` use these guesses only for notes and fixes. A prediction always uses the exact bytes.

use crate::model::{Change, Code, Note};
use crate::text::quoted;

/// Removes from `value` what copying and pasting tends to add, and lowers the case of its ASCII letters.
///
/// Quotes, brackets, backslashes and line ends become spaces, a trailing `#` comment is dropped, and Unicode
/// punctuation becomes ASCII. For example, `[0–2] # GPUs` becomes `0-2` with spaces around it.
pub(crate) fn simplify_text(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(value);
    let before_comment = text.split('#').next().unwrap_or_default();
    let simplified: String = before_comment.chars().filter_map(simplify_character).collect();
    simplified.replace("\\r", " ").replace("\\n", " ").replace('\\', " ").replace(" - ", "-")
}

/// Returns the replacement for one character, or `None` to drop the character.
fn simplify_character(character: char) -> Option<char> {
    let character = match character {
        // The full-width forms of ASCII, which Chinese and Japanese input methods produce.
        '\u{ff01}'..='\u{ff5e}' => char::from((u32::from(character) - 0xfee0) as u8),
        other => other,
    };
    match character {
        // Straight and curly quotes.
        '"' | '\'' | '`' | '\u{2018}'..='\u{201f}' => Some(' '),
        // ASCII and CJK brackets.
        '[' | ']' | '(' | ')' | '{' | '}' | '\u{3008}'..='\u{3011}' => Some(' '),
        // The byte order mark, and other characters of zero width.
        '\u{feff}' | '\u{200b}'..='\u{200f}' => None,
        // Hyphens, dashes and the minus sign.
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        // The CJK comma and full stop.
        '\u{3001}' => Some(','),
        '\u{3002}' => Some('.'),
        other if other.is_whitespace() => Some(' '),
        other => Some(other.to_ascii_lowercase()),
    }
}

/// Returns only the ASCII letters and digits of `value`, in upper case. For example, `"pci-bus_id"` gives `PCIBUSID`.
pub(crate) fn uppercase_alphanumerics(value: &[u8]) -> String {
    let kept = value.iter().filter(|byte| byte.is_ascii_alphanumeric());
    kept.map(|byte| char::from(byte.to_ascii_uppercase())).collect()
}

/// Returns the warning "`name` is `value`, but `rule`". The warning's fix sets the variable to `intended_value`, or
/// unsets the variable if that is `None`.
pub(crate) fn bad_value_note(name: &str, value: &[u8], rule: &str, intended_value: Option<&str>) -> Note {
    let fix = Change::default().with_set_or_unset(name, intended_value);
    let message = format!("{name} is {}, but {rule}", quoted(value));
    Note::warning(Code::BAD_VALUE, message)
        .with_variable(name)
        .with_span(0..value.len(), "not understood")
        .with_fix(fix)
}

/// The names that people write by mistake for one variable: `first_word`, an underscore, and one of `endings`.
/// [`nearest_spelling`] also allows for typos in those names, so typos need not be listed.
pub(crate) struct Spelling {
    /// The variable's real name.
    pub correct_name: &'static str,
    /// The part before the first underscore, such as `CUDA`. The part must be in upper case, and at most 5 bytes long.
    pub first_word: &'static str,
    /// The alternatives for the part after the first underscore, such as `VISIBLE_GPUS`.
    pub endings: &'static [&'static str],
}

impl Spelling {
    /// Returns the usual mistakes for a variable whose name ends with `_VISIBLE_DEVICES`.
    pub(crate) const fn visible_devices(correct_name: &'static str, first_word: &'static str) -> Self {
        Self {
            correct_name,
            first_word,
            endings: &["VISIBLE_DEVICES", "DEVICES_VISIBLE", "VISIBLE_GPUS", "AVAILABLE_DEVICES"],
        }
    }
}

/// Returns the first of `spellings` that matches the variable name `name`, ignoring case.
///
/// The first word may have one typo, and the rest of the name may have two. For example, `cuda_visibel_device` matches
/// `CUDA_VISIBLE_DEVICES`, with one swap and one missing letter. A correctly spelt name matches too.
pub(crate) fn nearest_spelling<'a>(
    name: &str,
    mut spellings: impl Iterator<Item = &'a Spelling>,
) -> Option<&'a Spelling> {
    let name = name.as_bytes();
    let separator = name.iter().take(6).position(|&byte| byte == b'_' || byte == b'-')?;
    let (first_word, ending) = (&name[..separator], &name[separator + 1..]);
    spellings.find(|spelling| {
        // Two typos in the first word would match other vendors' real variables, such as MUSA_VISIBLE_DEVICES.
        shares_first_or_last_letter(first_word, spelling.first_word.as_bytes())
            && is_within_edits(first_word, spelling.first_word.as_bytes(), 1)
            && spelling.endings.iter().any(|known| is_within_edits(ending, known.as_bytes(), 2))
    })
}

/// A cheap first test, which rules out most variables of an environment. `word` is in upper case.
fn shares_first_or_last_letter(typed: &[u8], word: &[u8]) -> bool {
    let upper = |letter: Option<&u8>| letter.map(u8::to_ascii_uppercase);
    upper(typed.first()) == word.first().copied() || upper(typed.last()) == word.last().copied()
}

/// Returns whether at most `max_edits` edits turn `typed` into `word`, ignoring case. An edit inserts, deletes or
/// replaces one letter, or swaps two neighbouring letters.
fn is_within_edits(typed: &[u8], word: &[u8], max_edits: usize) -> bool {
    if typed.len().abs_diff(word.len()) > max_edits {
        return false;
    }
    let common_prefix = typed.iter().zip(word).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    let (typed, word) = (&typed[common_prefix..], &word[common_prefix..]);
    if typed.is_empty() || word.is_empty() {
        return true;
    }
    if max_edits == 0 {
        return false;
    }
    // The first letters differ. Try each kind of edit on them: replace, delete, insert and swap.
    let rest_matches = |typed_start: usize, word_start: usize| {
        is_within_edits(&typed[typed_start..], &word[word_start..], max_edits - 1)
    };
    let is_swap = typed.len() > 1 && word.len() > 1 && [typed[1], typed[0]].eq_ignore_ascii_case(&word[..2]);
    rest_matches(1, 1) || rest_matches(1, 0) || rest_matches(0, 1) || (is_swap && rest_matches(2, 2))
}
