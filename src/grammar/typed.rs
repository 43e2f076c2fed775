//! A value as people type and paste it.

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
