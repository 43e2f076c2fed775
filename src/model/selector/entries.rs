//! Where one selector ends in a list, and the next begins.

/// Commas separate the entries, and so do spaces.
pub(super) fn entries(text: &str) -> impl Iterator<Item = &str> {
    between_commas(text).flat_map(between_spaces)
}

/// A comma inside a pattern's brackets separates nothing.
fn between_commas(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut escaped) = (0usize, false);
    text.split(move |c| {
        match c {
            _ if escaped => {}
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => return true,
            _ => {}
        }
        escaped = !escaped && c == '\\';
        false
    })
}

/// Nor does a space inside a pattern, or beside a sign that joins two words, as in `index: 1` and `0 - 3`.
pub(super) fn between_spaces(text: &str) -> Vec<&str> {
    const JOINERS: [char; 4] = [':', '-', '.', '/'];
    let mut entries = Vec::new();
    let (mut start, mut end) = (0, 0);
    for piece in text.split_inclusive(char::is_whitespace) {
        let at = end;
        end += piece.len();
        if piece.trim().is_empty() {
            continue;
        }
        let before = text[start..at].trim_end();
        if before.is_empty() {
            start = at;
            continue;
        }
        let is_joined = before.ends_with(JOINERS)
            || piece.starts_with(JOINERS) && !piece.starts_with("/dev/")
            || pattern_of(before).is_some();
        if !is_joined || !before.ends_with(JOINERS) && pattern_of(&text[at..]).is_some() {
            entries.push(before);
            start = at;
        }
    }
    entries.push(&text[start..]);
    entries
}

/// The regular expression of a selector that starts with `name:`.
pub(super) fn pattern_of(text: &str) -> Option<&str> {
    let (kind, rest) = text.trim_start().split_at_checked("name".len())?;
    if kind.eq_ignore_ascii_case("name") { rest.trim_start().strip_prefix(':') } else { None }
}
