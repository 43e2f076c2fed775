//! Small helpers for what people read.

/// Spells out every character that could steer a terminal.
pub fn printable(text: &str) -> String {
    let is_safe = |c: char| matches!(c, ' '..='~') || c.is_alphanumeric();
    text.chars().map(|c| if is_safe(c) { c.to_string() } else { c.escape_default().to_string() }).collect()
}

/// "1 rank" or "2 ranks".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
