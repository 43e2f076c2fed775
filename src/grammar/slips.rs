//! Misspelt names of variables.

use crate::model::Spelling;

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
