//! Words the note about a mask that has gone wrong: its kind, its cause and the bytes at fault.

use super::fate::numbers_left;
use super::intent::{Intent, Item};
use super::masks::MaskCheck;
use super::meaning::{Counting, Meaning};
use super::{fate, intent};
use crate::backend::Context;
use crate::model::{Code, DeviceInfo, Effect, Interpretation, Note, Selector, Token};
use crate::text::{abbreviated_list, count_of_or_no, quoted};

impl<'a> MaskCheck<'a> {
    pub(super) fn double_filter(self) -> Note {
        let below = self.stage_below().map_or("another mask", |below| below.variable);
        let cause = format!("{below} has already renumbered the GPUs, and {} filters them again", self.stage.variable);
        let label = numbers_left(self.stage.input.len());
        match self.stage.tokens().iter().find(|token| token.effect != Effect::Keeps) {
            Some(token) => self.note(Code::DOUBLE_FILTER, &cause).with_span(token.span.clone(), label),
            None => self
                .note(Code::DOUBLE_FILTER, &cause)
                .with_span(0..self.stage.value.len(), "this reorders them a second time"),
        }
    }

    pub(super) fn host_numbers(self, meaning: &Meaning) -> Note {
        let whose = if meaning.counting == Counting::Index { "the smi tool's" } else { "the host's" };
        let cause = format!(
            "{} holds {whose} numbers, but {} counts from 0 among the {} that this process may use",
            self.stage.variable,
            self.stage.grammar.title(),
            count_of_or_no(self.stage.input.len(), "GPU"),
        );
        let span = self.culprit().map_or(0..self.stage.value.len(), |token| token.span.clone());
        self.note(Code::HOST_NUMBERS, &cause).with_span(span, numbers_left(self.stage.input.len()))
    }

    /// The first token that went wrong or is oddly written.
    fn culprit(self) -> Option<&'a Token> {
        let tokens = self.stage.tokens();
        let is_odd = |token: &&Token| !self.is_plain(self.stage.text(token));
        let is_failed = |token: &&Token| token.effect != Effect::Keeps && self.context.node.are_gpus_known();
        let crash = tokens.iter().find(|token| token.effect == Effect::Crashes);
        crash.or_else(|| tokens.iter().find(|token| is_failed(token) || is_odd(token)))
    }

    /// Whether an entry is a number in its usual form, or the UUID of exactly one device.
    fn is_plain(self, entry: &[u8]) -> bool {
        match entry.trim_ascii_start() {
            [b'G', b'P', b'U', b'-', ..] => match intent::read(entry).only_item() {
                Some(Item::Named(selector)) => self.matching(selector).len() == 1,
                _ => false,
            },
            [b'0', b'0'..=b'9', ..] => false,
            number => {
                let belongs = |&byte: &u8| byte.is_ascii_digit() || byte == b'.' && self.stage.grammar.has_tiles;
                number.len() < 10 && number.iter().all(belongs)
            }
        }
    }

    fn matching(self, selector: &Selector) -> Vec<&'a DeviceInfo> {
        let devices = self.devices();
        selector.identifier_positions(devices.iter().copied()).into_iter().map(|at| devices[at]).collect()
    }

    pub(super) fn blame(self, meaning: Option<&Meaning>) -> Note {
        let Some(token) = self.culprit() else {
            let cause = format!("{} is not a plain list of GPUs", self.stage.variable);
            return self.note(Code::MASK_SYNTAX, &cause).with_span(0..self.stage.value.len(), "");
        };
        let (code, cause) = self.cause(token, meaning);
        let is_crash = token.effect == Effect::Crashes && code != Code::REPEATED_DEVICE;
        let code = if is_crash { Code::RUNTIME_CRASH } else { code };
        let is_known = self.context.node.are_gpus_known() || token.effect == Effect::Crashes;
        let label =
            if is_known { fate::describe(self.stage, token, &self.context.prediction.unmasked) } else { String::new() };
        let note = self.note(code, &format!("{}: {cause}", self.stage.variable));
        // Point at the odd character itself, unless the entry as a whole is what was misread.
        let span = match odd_character(self.stage.text(token)) {
            Some((odd, _)) if [Code::MASK_SYNTAX, Code::RUNTIME_CRASH].contains(&code) => {
                token.span.start + odd.start..token.span.start + odd.end
            }
            _ => token.span.clone(),
        };
        note.with_span(span, label)
    }

    fn cause(self, token: &Token, meaning: Option<&Meaning>) -> (Code, String) {
        let text = self.stage.text(token);
        let (entry, reader) = (quoted(text), self.stage.grammar.title());
        let intent = intent::read(text);
        let item = intent.only_item();
        let odd = odd_character(text).map(|(_, name)| name);
        match (token.interpretation, item) {
            (Interpretation::Empty, _) => (Code::MASK_SYNTAX, format!("{reader} does not take an empty entry")),
            (Interpretation::OtherKind, _) => {
                (Code::MIXED_KINDS, format!("{reader} takes indices or UUIDs, but not both in one list"))
            }
            (Interpretation::Repeat(_), _) if token.effect == Effect::Crashes => {
                (Code::REPEATED_DEVICE, format!("{reader} reads {entry} as a GPU that was named before"))
            }
            (_, Some(Item::Range(..))) => (Code::MASK_RANGE, format!("{reader} has no ranges such as {entry}")),
            (_, Some(Item::Named(selector))) if odd.is_none() || !selector.is_uuid() => {
                self.identifier(selector, &entry)
            }
            _ if odd.is_some() => {
                (Code::MASK_SYNTAX, format!("{reader} does not understand {}", odd.unwrap_or_default()))
            }
            (Interpretation::Repeat(_), Some(Item::Number(_))) => {
                (Code::REPEATED_DEVICE, format!("{entry} names a GPU a second time"))
            }
            (Interpretation::Negative, _) if meaning.is_some_and(|meaning| meaning.is_cut) => {
                (Code::ENTRIES_DROPPED, format!("{reader} drops every entry after {entry}"))
            }
            (Interpretation::TileUnderFlat, _) => (
                Code::TILE_UNDER_FLAT,
                format!("{entry} is card.tile, which Level Zero skips unless ZE_FLAT_DEVICE_HIERARCHY is COMPOSITE"),
            ),
            (Interpretation::NoSuchTile, _) => (Code::OUT_OF_RANGE, format!("there is no tile {entry}")),
            (Interpretation::Repeat(_), Some(Item::Dotted(..))) if self.stage.grammar.has_tiles => {
                (Code::REPEATED_DEVICE, format!("{entry} names a tile a second time"))
            }
            (Interpretation::OutOfRange(_) | Interpretation::Unread, Some(Item::Number(_) | Item::Dotted(..)))
                if self.is_beyond(item) =>
            {
                (Code::OUT_OF_RANGE, format!("{entry} is beyond the last GPU"))
            }
            (Interpretation::Unread, Some(Item::Number(_))) => {
                (Code::REPEATED_DEVICE, format!("{entry} names a GPU a second time"))
            }
            (_, Some(Item::Number(number))) => {
                (Code::MASK_SYNTAX, format!("{reader} does not read {entry} as {number}"))
            }
            (_, None) if !matches!(intent, Intent::Items(_)) => {
                (Code::MASK_SYNTAX, format!("{reader} does not know the word {entry}"))
            }
            _ => (Code::MASK_SYNTAX, format!("{entry} is no index or identifier that {reader} knows")),
        }
    }

    fn is_beyond(self, item: Option<&Item>) -> bool {
        matches!(item, Some(&(Item::Number(number) | Item::Dotted(number, _))) if number >= self.stage.input.len() as u64)
    }

    fn identifier(self, selector: &Selector, entry: &str) -> (Code, String) {
        let reader = self.stage.grammar.title();
        let is_repeat = self.culprit().is_some_and(|token| matches!(token.interpretation, Interpretation::Repeat(_)));
        match self.matching(selector)[..] {
            [] => (Code::UNKNOWN_DEVICE, self.why_unknown(selector, entry)),
            ref several @ [_, _, ..] if selector.is_uuid() => {
                (Code::AMBIGUOUS_UUID, format!("{entry} could be any of {}", abbreviated_list(several)))
            }
            [device, ..] if is_repeat => (Code::REPEATED_DEVICE, format!("{entry} names {device} a second time")),
            ref several @ [first, _, ..] if several.iter().all(|device| device.pci == first.pci) => {
                (Code::FOREIGN_IDENTIFIER, format!("{entry} is a card's address, which {reader} does not take"))
            }
            [device, ..] => {
                (Code::FOREIGN_IDENTIFIER, format!("{entry} is {device} in a spelling that {reader} does not take"))
            }
        }
    }

    fn why_unknown(self, selector: &Selector, entry: &str) -> String {
        let Context { backend, node, prediction, .. } = self.context;
        let is_among = |devices: &[DeviceInfo]| !selector.identifier_positions(devices).is_empty();
        let denied = node.gpus.iter().filter(|gpu| !gpu.is_granted());
        let denied: Vec<DeviceInfo> = denied
            .map(|gpu| DeviceInfo { vendor: backend.vendor, pci: gpu.pci, uuid: gpu.uuid, ..DeviceInfo::default() })
            .collect();
        match self.stage_below() {
            Some(below) if is_among(&prediction.unmasked) => {
                format!("{entry} names a GPU that {} has already hidden", below.variable)
            }
            _ if is_among(&denied) => format!("{entry} names a GPU that this process may not use"),
            _ => format!("{entry} names no GPU that this process may use"),
        }
    }
}

/// The place and the name of the first character that has no business in any entry.
fn odd_character(entry: &[u8]) -> Option<(std::ops::Range<usize>, &'static str)> {
    let is_odd = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-+.:/_*".contains(byte);
    let start = entry.iter().position(is_odd)?;
    let name = match entry[start..] {
        [b'\r', ..] => "a carriage return, as left by a script with Windows line ends",
        [b' ' | b'\t', ..] => "a space in this place",
        [b'\n', ..] => "a line break between entries",
        [b';' | b'|', ..] => "any separator but the comma",
        [b'"' | b'\'' | b'`', ..] => "quotes that are part of the value",
        [0xe2, 0x80, 0x98..=0x9f, ..] => "curly quotes",
        [b'[' | b']' | b'(' | b')' | b'{' | b'}', ..] => "brackets",
        [b'$', ..] => "a shell variable that was not expanded",
        [0xef, 0xbc | 0xbd, ..] => "full-width characters",
        [0x80..=0xff, ..] => "characters outside ASCII",
        _ => "this character",
    };
    let rest = entry[start + 1..].iter().take_while(|&&byte| entry[start] >= 0xc0 && byte & 0xc0 == 0x80).count();
    Some((start..start + 1 + rest, name))
}
