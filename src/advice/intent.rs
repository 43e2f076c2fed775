//! A mask as the person who typed it would read it. No runtime reads masks this way.

use crate::mask::plain;
use crate::model::Selector;
use crate::text::{is_digits, parse_decimal, parse_hex};

#[derive(Debug, PartialEq)]
pub(super) enum Intent {
    Everything,
    Nothing,
    Items(Vec<Item>),
}

#[derive(Debug, PartialEq)]
pub(super) enum Item {
    Number(u64),
    Range(u64, u64),
    /// Card and tile.
    Dotted(u64, u32),
    Negative,
    Named(Selector),
    Unreadable,
}

impl Intent {
    pub(super) fn only_item(&self) -> Option<&Item> {
        match self {
            Self::Items(items) if items.len() == 1 => items.first(),
            _ => None,
        }
    }
}

pub(super) fn read(value: &[u8]) -> Intent {
    let text = plain(value);
    let words: Vec<&str> = text.split([',', ';', ' ', '|']).filter(|word| !word.is_empty()).collect();
    match words[..] {
        ["all" | "*" | "default" | "auto"] => Intent::Everything,
        [] | ["none" | "void" | "nodevfiles" | "no" | "off" | "cpu"] => Intent::Nothing,
        _ => match words.into_iter().map(item).collect::<Vec<_>>() {
            items if items.iter().all(|item| *item == Item::Negative) => Intent::Nothing,
            items => Intent::Items(items),
        },
    }
}

fn item(word: &str) -> Item {
    // What Docker and the frameworks put before a device. People copy these into masks.
    const LABELS: [&str; 10] =
        ["device=", "=", "/device:gpu:", "/gpu:", "gpu:", "cuda:", "hip:", "rocm:", "xpu:", "level_zero:"];
    let word = without_prefix(word, &LABELS);
    let word = word.strip_suffix('.').unwrap_or(word);
    // Eight digits start a UUID.
    let short = |text: &str| if text.len() < 8 { parse_decimal::<u64>(text) } else { None };
    let range = word.split_once('-').or_else(|| word.split_once(".."));
    if let Some(number) = number(word) {
        Item::Number(number)
    } else if word.strip_prefix('-').is_some_and(is_digits) {
        Item::Negative
    } else if let Some((Some(first), Some(last))) = range.map(|(first, last)| (short(first), parse_decimal(last))) {
        Item::Range(first, last)
    } else if let Some((Some(card), Some(tile))) =
        word.split_once('.').map(|(card, tile)| (short(card), parse_decimal(tile)))
    {
        Item::Dotted(card, tile)
    } else {
        // Any short word of hex letters is some UUID's start, but was hardly meant as one.
        let is_identifier = word.len() >= 8 || word.contains([':', '-']) || word.starts_with("0x");
        Selector::parse_identifier(word).filter(|_| is_identifier).map_or(Item::Unreadable, Item::Named)
    }
}

fn without_prefix<'a>(word: &'a str, prefixes: &[&str]) -> &'a str {
    prefixes.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word)
}

fn number(word: &str) -> Option<u64> {
    let word = without_prefix(word, &["+", "gpu", "cuda"]);
    match word.split_at_checked(2) {
        Some(("-0", "")) => Some(0),
        // Longer hex is a UUID.
        Some(("0x", digits)) if digits.len() <= 2 => parse_hex(digits),
        Some(("0b", digits)) if digits.len() < 6 => u64::from_str_radix(digits, 2).ok(),
        // So are eight digits, and sixteen or more.
        _ if word.len() == 8 || word.len() >= 16 => None,
        _ => parse_decimal(word),
    }
}
