//! Words the note about a mask that has gone wrong: its kind, its cause and the bytes at fault.

use super::Situation;
use super::fate::{self, numbers_left};
use super::intent::{self, Intent, Item};
use super::masks::Case;
use super::meaning::{Counting, Meaning};
use crate::model::code::Code;
use crate::model::device::Unit;
use crate::model::note::Note;
use crate::model::prediction::{Effect, Layer, Reading, Token};
use crate::model::text::{counted, quoted, some_of};
use crate::model::variables::{ROCR, ZE_HIERARCHY};
use crate::model::words::Severity;
use crate::place::selector::Selector;

impl<'a> Case<'a> {
    pub(super) fn double_filter(self) -> Note {
        let cause = format!("{ROCR} has already renumbered the GPUs, and {} filters them again", self.stage.variable);
        let label = numbers_left(self.stage.input.len());
        match self.stage.tokens().iter().find(|token| token.effect != Effect::Keeps) {
            Some(token) => self.note(Code::DoubleFilter, &cause).marked(token.span.clone(), label),
            None => self
                .note(Code::DoubleFilter, &cause)
                .marked(0..self.stage.value.len(), "this reorders them a second time"),
        }
    }

    pub(super) fn host_numbers(self, meaning: &Meaning) -> Note {
        let whose = if meaning.counting == Counting::Index { "the smi tool's" } else { "the host's" };
        let cause = format!(
            "{} holds {whose} numbers, but {} counts from 0 among the {} that this process may use",
            self.stage.variable,
            self.stage.layer.title(),
            counted(self.stage.input.len(), "GPU"),
        );
        let span = self.culprit().map_or(0..self.stage.value.len(), |token| token.span.clone());
        self.note(Code::HostNumbers, &cause).marked(span, numbers_left(self.stage.input.len()))
    }

    /// The first token that went wrong or is oddly written.
    fn culprit(self) -> Option<&'a Token> {
        let is_plain = |text: &[u8]| match text.trim_ascii_start() {
            [b'G', b'P', b'U', b'-', ..] => matches!(&intent::read(text), Intent::Items(items)
                if matches!(&items[..], [Item::Named(selector)] if self.matching(selector).len() == 1)),
            [b'0', b'0'..=b'9', ..] => false,
            digits => {
                digits.len() < 10
                    && digits
                        .iter()
                        .all(|&byte| byte.is_ascii_digit() || byte == b'.' && self.stage.layer == Layer::LevelZero)
            }
        };
        let tokens = self.stage.tokens();
        let is_odd = |token: &&Token| !is_plain(self.stage.text(token));
        let is_failed = |token: &&Token| token.effect != Effect::Keeps && self.situation.node.is_settled();
        let crash = tokens.iter().find(|token| token.effect == Effect::Crashes);
        crash.or_else(|| tokens.iter().find(|token| is_failed(token) || is_odd(token)))
    }

    fn matching(self, selector: &Selector) -> Vec<&'a Unit> {
        let units = || self.stage.input.iter().map(|&at| &self.situation.prediction.base[at]);
        selector.positions(units()).into_iter().filter_map(|at| units().nth(at)).collect()
    }

    pub(super) fn blame(self, meaning: Option<&Meaning>) -> Note {
        let Some(token) = self.culprit() else {
            let cause = format!("{} is not a plain list of GPUs", self.stage.variable);
            return self.note(Code::MaskSyntax, &cause).marked(0..self.stage.value.len(), "");
        };
        let (code, cause) = self.cause(token, meaning);
        let code = if token.effect == Effect::Crashes { Code::RuntimeCrash } else { code };
        let is_known = self.situation.node.is_settled() || token.effect == Effect::Crashes;
        let label =
            if is_known { fate::describe(self.stage, token, &self.situation.prediction.base) } else { String::new() };
        let note = self.note(code, &format!("{}: {cause}", self.stage.variable));
        // Point at the stray character itself, unless the entry as a whole is what was misread.
        let stray =
            stray_character(self.stage.text(token)).filter(|_| matches!(code, Code::MaskSyntax | Code::RuntimeCrash));
        note.marked(
            stray.map_or(token.span.clone(), |(at, _)| token.span.start + at.start..token.span.start + at.end),
            label,
        )
    }

    fn cause(self, token: &Token, meaning: Option<&Meaning>) -> (Code, String) {
        let text = self.stage.text(token);
        let (entry, reader) = (quoted(text), self.stage.layer.title());
        let intent = intent::read(text);
        let item = if let Intent::Items(items) = &intent { items.first().filter(|_| items.len() == 1) } else { None };
        let stray = stray_character(text).map(|(_, name)| name);
        match (token.reading, item) {
            (Reading::Empty, _) => (Code::MaskSyntax, format!("{reader} does not take an empty entry")),
            (Reading::OtherKind, _) => {
                (Code::MixedKinds, "CUDA takes indices or UUIDs, but not both in one list".into())
            }
            (_, Some(Item::Range(..))) => (Code::MaskRange, format!("{reader} has no ranges such as {entry}")),
            (_, Some(Item::Named(selector))) if stray.is_none() || !selector.is_uuid() => {
                self.identifier(selector, &entry)
            }
            _ if stray.is_some() => {
                (Code::MaskSyntax, format!("{reader} does not understand {}", stray.unwrap_or_default()))
            }
            (Reading::Repeat(_), Some(Item::Number(_))) => {
                (Code::RepeatedDevice, format!("{entry} names a GPU a second time"))
            }
            (Reading::Negative, _) if meaning.is_some_and(|meaning| meaning.is_cut) => {
                (Code::EntriesDropped, format!("{reader} drops every entry after {entry}"))
            }
            (Reading::TileUnderFlat, _) => (
                Code::TileUnderFlat,
                format!("{entry} is card.tile, which Level Zero skips unless {ZE_HIERARCHY} is COMPOSITE"),
            ),
            (Reading::NoSuchTile, _) => (Code::OutOfRange, format!("there is no tile {entry}")),
            (Reading::Repeat(_), Some(Item::Dotted(..))) if self.stage.layer == Layer::LevelZero => {
                (Code::RepeatedDevice, format!("{entry} names a tile a second time"))
            }
            (Reading::OutOfRange(_) | Reading::Unread, Some(Item::Number(_) | Item::Dotted(..)))
                if self.is_beyond(item) =>
            {
                (Code::OutOfRange, format!("{entry} is beyond the last GPU"))
            }
            (Reading::Unread, Some(Item::Number(_))) => {
                (Code::RepeatedDevice, format!("{entry} names a GPU a second time"))
            }
            (_, Some(Item::Number(number))) => {
                (Code::MaskSyntax, format!("{reader} does not read {entry} as {number}"))
            }
            (_, None) if !matches!(intent, Intent::Items(_)) => {
                (Code::MaskSyntax, format!("{reader} does not know the word {entry}"))
            }
            _ => (Code::MaskSyntax, format!("{entry} is no index or identifier that {reader} knows")),
        }
    }

    fn is_beyond(self, item: Option<&Item>) -> bool {
        matches!(item, Some(&(Item::Number(number) | Item::Dotted(number, _))) if number >= self.stage.input.len() as u64)
    }

    fn identifier(self, selector: &Selector, entry: &str) -> (Code, String) {
        let reader = self.stage.layer.title();
        let is_repeat = self.culprit().is_some_and(|token| matches!(token.reading, Reading::Repeat(_)));
        match self.matching(selector)[..] {
            [] => {
                let denied = self.situation.node.gpus.iter().filter(|gpu| !gpu.is_granted());
                let denied: Vec<Unit> =
                    denied.map(|gpu| Unit { pci: gpu.pci, uuid: gpu.uuid, ..Unit::default() }).collect();
                let cause = if !selector.positions(&self.situation.prediction.base).is_empty() {
                    format!("{entry} names a GPU that {ROCR} has already hidden")
                } else if !selector.positions(&denied).is_empty() {
                    format!("{entry} names a GPU that this process may not use")
                } else {
                    format!("{entry} names no GPU that this process may use")
                };
                (Code::UnknownDevice, cause)
            }
            ref several @ [_, _, ..] if selector.is_uuid() => {
                (Code::AmbiguousUuid, format!("{entry} could be any of {}", some_of(several)))
            }
            [unit, ..] if is_repeat => (Code::RepeatedDevice, format!("{entry} names {unit} a second time")),
            ref several @ [first, _, ..] if several.iter().all(|unit| unit.pci == first.pci) => {
                (Code::ForeignIdentifier, format!("{entry} is a card's address, which {reader} does not take"))
            }
            [unit, ..] => {
                (Code::ForeignIdentifier, format!("{entry} is {unit} in a spelling that {reader} does not take"))
            }
        }
    }

    pub(super) fn note(self, code: Code, cause: &str) -> Note {
        let Situation { node, prediction, .. } = self.situation;
        let (severity, outcome) = match prediction.visible.len() {
            _ if self.stage.crashes() => (Severity::Error, "; the program will fail or crash at start-up".into()),
            _ if !node.is_settled() => (Severity::Warning, String::new()),
            0 => (Severity::Error, "; no GPU is visible".into()),
            count => (Severity::Warning, format!("; this leaves {} visible", counted(count, "GPU"))),
        };
        Note::new(severity, code, format_args!("{cause}{outcome}")).about(self.stage.variable)
    }
}

/// The place and the name of the first character that has no business in any entry.
fn stray_character(entry: &[u8]) -> Option<(std::ops::Range<usize>, &'static str)> {
    let is_stray = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-+.:/_*".contains(byte);
    let start = entry.iter().position(is_stray)?;
    let name = match entry[start..] {
        [b'\r', ..] => "a carriage return, as left by a script with Windows line ends",
        [b' ' | b'\t', ..] => "a blank in this place",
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
