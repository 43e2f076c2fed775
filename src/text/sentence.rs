//! Lists and counts for use inside a sentence.

use std::fmt::Display;

/// The items, with `separator` between them.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `3`, or `3.1` with a part.
pub(crate) fn dotted(number: impl Display, part: Option<u32>) -> String {
    match part {
        Some(part) => format!("{number}.{part}"),
        None => number.to_string(),
    }
}

/// A list that is cut if it is long.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let first = join(items.by_ref().take(16), ", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// "a, b or c".
pub fn one_of(items: &[String]) -> String {
    match items {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => items.concat(),
    }
}

/// "0 GPUs", "1 GPU" or "2 GPUs".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// As `counted`, but "no GPU" for 0.
pub(crate) fn counted_or_no(count: usize, noun: &str) -> String {
    if count == 0 { format!("no {noun}") } else { counted(count, noun) }
}
