//! What became of each entry of the mask, in the light of CUDA's own answer.
//!
//! Under MIG, among mixed models and under WSL, the kernel's files do not tell what an entry names. The drivers differ
//! here too, so the entries are matched with the devices that were shown, and no driver's rules are played out.

use super::CUDA;
use super::mask::{self, Entries};
use super::mig::{R550, R570, names};
use super::probe::INIT_REFUSED;
use crate::backend::{Context, Revision};
use crate::model::{Change, Code, DeviceInfo, Effect, Interpretation, Note, Prediction, Severity, Stage, Token};
use crate::probe::{Listing, Reply};
use crate::text::{abbreviated_list, count_of_or_no, is_printable, quoted};

pub(super) fn revise(context: Context, reply: &Reply) -> Option<Revision> {
    let Context { node, prediction, .. } = context;
    let stage = prediction.stages.first().filter(|stage| stage.tokens.is_some())?;
    let (visible, (stage, note)) = match reply {
        Reply::Failed(failure) if failure.status() == Some(INIT_REFUSED) && !prediction.fails(node) => {
            (Vec::new(), blame_repeat(stage)?)
        }
        Reply::Listed(Listing { devices, version, .. }) => {
            if node.are_gpus_known() && DeviceInfo::are_same(devices, &prediction.visible) {
                return None;
            }
            (devices.clone(), Match { context, stage, devices, version: *version }.revised_stage())
        }
        _ => return None,
    };
    let prediction =
        Prediction { unmasked: prediction.unmasked.clone(), stages: vec![stage], visible, ..Prediction::default() };
    Some(Revision { prediction, note })
}

/// A mask, and the devices that CUDA showed under it.
struct Match<'a> {
    context: Context<'a>,
    stage: &'a Stage,
    devices: &'a [DeviceInfo],
    version: Option<u32>,
}

impl Match<'_> {
    fn revised_stage(&self) -> (Stage, Option<Note>) {
        let Some(keepers) = self.keepers() else {
            let message =
                format!("CUDA shows devices that {CUDA} does not name, as old drivers do after a bad MIG entry");
            let note = Note::warning(Code::MASK_IGNORED, message).with_variable(CUDA);
            return (Stage { tokens: None, ..self.stage.clone() }, Some(note));
        };
        let entries = Entries::new(&self.context.prediction.unmasked, &self.stage.value);
        let (mut tokens, mut unused, mut ending) = (Vec::new(), Vec::new(), None);
        let mut has_ended = false;
        for (at, token) in self.stage.tokens().iter().enumerate() {
            let (entry, span) = (self.stage.text(token), token.span.clone());
            let reading = entries.read(entry);
            let is_past_the_last = keepers.last().is_none_or(|&last| at > last);
            tokens.push(if let Ok(ordinal) = keepers.binary_search(&at) {
                Token::described(span, Effect::Keeps, format!("keeps {}", self.devices[ordinal]))
            } else if has_ended {
                Token::new(span, Interpretation::Unread, Effect::Skipped)
            } else if is_past_the_last && self.fails_whatever_is_there(entry, reading) {
                has_ended = true;
                Token::new(span, reading, Effect::EndsList)
            } else if !is_past_the_last || self.is_limited_to_one_instance(entry) {
                unused.push(token);
                Token::described(span, Effect::Skipped, "unused")
            } else {
                (has_ended, ending) = (true, Some(token));
                Token::described(span, Effect::EndsList, "names no further device that this process can have")
            });
        }
        let note = if unused.is_empty() {
            ending.map(|token| self.ending_note(token))
        } else {
            Some(self.unused_note(&unused))
        };
        let summary = format!("itself shows {}", count_of_or_no(self.devices.len(), "device"));
        (Stage { tokens: Some(tokens), summary: Some(summary), ..self.stage.clone() }, note)
    }

    /// For each device, the position of the entry that gave it. `None` if some device has no entry.
    fn keepers(&self) -> Option<Vec<usize>> {
        let entries: Vec<&[u8]> = self.stage.tokens().iter().map(|token| self.stage.text(token)).collect();
        if mask::is_by_uuid(&self.stage.value) {
            let mut rest = entries.iter().enumerate();
            let keeper = |device| Some(rest.find(|(_, entry)| names(self.context.node, entry, device))?.0);
            return self.devices.iter().map(keeper).collect();
        }
        match self.devices {
            [device] if device.is_mig_instance() && self.is_before(R570) => {
                Some(vec![entries.iter().position(|entry| self.numbers_an_instance(entry)).unwrap_or(0)])
            }
            _ => (self.devices.len() <= entries.len()).then(|| (0..self.devices.len()).collect()),
        }
    }

    /// Driver 535 numbers the cards, and 550 numbers the whole GPUs before the instances.
    fn numbers_an_instance(&self, entry: &[u8]) -> bool {
        let Context { node, prediction, .. } = self.context;
        let is_split = |device: &DeviceInfo| device.card(node).is_some_and(|card| !node.cards[card].parts.is_empty());
        let Some(Ok(number)) = mask::number(entry).map(usize::try_from) else { return false };
        if self.is_before(R550) {
            prediction.unmasked.get(number).is_some_and(is_split)
        } else {
            number >= prediction.unmasked.iter().filter(|device| !is_split(device)).count()
        }
    }

    fn is_before(&self, release: u32) -> bool {
        self.version.is_some_and(|version| version < release)
    }

    fn fails_whatever_is_there(&self, entry: &[u8], reading: Interpretation) -> bool {
        match reading {
            Interpretation::Negative | Interpretation::Empty | Interpretation::OtherKind => true,
            Interpretation::Invalid => !entry.starts_with(b"MIG-GPU-"),
            Interpretation::OutOfRange(_) => self.context.node.are_gpus_known(),
            _ => false,
        }
    }

    fn is_limited_to_one_instance(&self, entry: &[u8]) -> bool {
        let is_mig = self.devices.iter().any(DeviceInfo::is_mig_instance)
            || entry.starts_with(b"MIG-") && !self.devices.is_empty();
        self.is_before(R570) && is_mig
    }

    fn unused_note(&self, unused: &[&Token]) -> Note {
        let entries = abbreviated_list(unused.iter().map(|token| quoted(self.stage.text(token))));
        let why = if self.is_before(R570) {
            ": before driver R570, a process that uses a MIG instance gets that one device alone"
        } else {
            ""
        };
        let message = format!("CUDA leaves {entries} in {CUDA} unused{why}");
        Note::warning(Code::MIG_ENABLED, message).with_variable(CUDA).with_span(unused[0].span.clone(), "unused")
    }

    fn ending_note(&self, token: &Token) -> Note {
        let code = if mask::is_by_uuid(&self.stage.value) { Code::UNKNOWN_DEVICE } else { Code::OUT_OF_RANGE };
        let has_instances = self.context.node.cards.iter().any(|card| !card.parts.is_empty());
        let limit = if has_instances { "; it gets no card in MIG mode, and one part of each GPU instance" } else { "" };
        let message = format!(
            "{CUDA}: {} names no further device that this process can have{limit}",
            quoted(self.stage.text(token))
        );
        let severity = if self.devices.is_empty() { Severity::Error } else { Severity::Warning };
        Note::new(severity, code, message).with_variable(CUDA).with_span(token.span.clone(), "the list ends here")
    }
}

/// With a sound order, cuInit refuses only a mask that names a device twice.
fn blame_repeat(stage: &Stage) -> Option<(Stage, Option<Note>)> {
    let is_same = |one: &[u8], other: &[u8]| match (mask::uuid_digits(one), mask::uuid_digits(other)) {
        (Some(one), Some(other)) => one.starts_with(&other) || other.starts_with(&one),
        _ => mask::number(one).is_some() && mask::number(one) == mask::number(other),
    };
    let (mut tokens, mut distinct, mut culprit) = (Vec::new(), Vec::<&[u8]>::new(), None);
    for token in stage.tokens() {
        let (entry, span) = (stage.text(token), token.span.clone());
        let is_repeat = distinct.iter().any(|earlier| is_same(earlier, entry));
        tokens.push(match (culprit, is_repeat) {
            (Some(_), _) => Token::new(span, Interpretation::Unread, Effect::Skipped),
            (None, true) => Token::described(span, Effect::Crashes, "repeats an earlier entry"),
            (None, false) => Token::described(span, Effect::Keeps, "names a device"),
        });
        if is_repeat {
            culprit = culprit.or(Some(token));
        } else {
            distinct.push(entry);
        }
    }
    let culprit = culprit?;
    let fixed = distinct.join(&b',');
    let fix = is_printable(&fixed).then(|| Change::default().with(CUDA, String::from_utf8_lossy(&fixed)));
    let message = format!("{CUDA}: {} names a GPU a second time, so CUDA does not start", quoted(stage.text(culprit)));
    let note =
        Note::error(Code::REPEATED_DEVICE, message).with_variable(CUDA).with_span(culprit.span.clone(), "a repeat");
    Some((Stage { tokens: Some(tokens), ..stage.clone() }, Some(note.with_fix(fix))))
}
