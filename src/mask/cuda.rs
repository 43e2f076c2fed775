//! `CUDA_VISIBLE_DEVICES` and `CUDA_DEVICE_ORDER`, as NVIDIA's driver reads them.
//!
//! The driver is closed. Where its documents are silent this follows PyTorch's reading, and says "assumed".

use super::number::{Base, Number};
use super::{granted_units, noting_repeats, numbered, scan, unique_uuid, uuid_texts};
use crate::model::code::Code;
use crate::model::device::Unit;
use crate::model::env::Env;
use crate::model::node::{Facts, Node};
use crate::model::note::Doubt;
use crate::model::prediction::{Chosen, Effect, Layer, Prediction, Reading, Stage, Token};
use crate::model::sort::Arrange;
use crate::model::text::quoted;
use crate::model::variables::{CUDA, CUDA_ORDER};
use crate::model::words::Vendor;

pub(crate) fn is_pci_ordered(env: &Env) -> bool {
    env.get(CUDA_ORDER) == Some(b"PCI_BUS_ID")
}

#[inline(never)]
pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let base = granted_units(node, Vendor::Nvidia);
    let stage = env.get(CUDA).map(|mask| apply(&base, mask));
    let visible: Vec<Unit> = match &stage {
        Some(stage) => stage.output().into_iter().map(|at| base[at].clone()).collect(),
        None => base.clone(),
    };
    let by_uuid = stage.as_ref().is_some_and(|stage| is_uuid(&stage.value));

    let mut doubts = Vec::new();
    if !by_uuid && !visible.is_empty() && base.len() > 1 && !is_pci_ordered(env) {
        doubts.push(order_doubt(node));
    }
    if env.get(CUDA_ORDER).is_some_and(|order| order != b"PCI_BUS_ID" && order != b"FASTEST_FIRST") {
        let message = format!("CUDA is assumed to ignore an unknown {CUDA_ORDER}, though it may refuse to start");
        doubts.push(Doubt::assumed(Code::GrammarAssumed, message).about(CUDA_ORDER));
    }
    if node.mps && !visible.is_empty() {
        doubts.push(if by_uuid {
            Doubt::assumed(Code::MpsDaemon, "an MPS daemon is running, and is assumed to serve the GPUs named")
        } else {
            Doubt::unknown(
                Code::MpsDaemon,
                "an MPS daemon is running, and its own mask renumbers the GPUs; name them by UUID",
            )
        });
    }
    if let Some(stage) = stage.as_ref().filter(|_| !base.is_empty()) {
        doubts.extend(uuid_doubt(node, stage, &base).or_else(|| grammar_doubt(node, stage)));
    }
    Prediction { base, stages: stage.into_iter().collect(), visible, doubts, ..Prediction::default() }
}

fn is_uuid(entry: &[u8]) -> bool {
    entry.starts_with(b"GPU-") || entry.starts_with(b"MIG-")
}

fn apply(shown: &[Unit], mask: &[u8]) -> Stage {
    // The first entry fixes the kind of all.
    let uuids = is_uuid(mask).then(|| uuid_texts(shown));
    let mut chosen = Chosen::among(shown.len());
    let tokens = scan(mask, 0..mask.len(), |entry| {
        // Whatever follows a number is ignored, so `1gpu2` and `1-3` both mean 1.
        let reading = match (&uuids, Number::read(entry, Base::Decimal)) {
            (Some(uuids), _) if is_uuid(entry) => unique_uuid(uuids, |uuid| uuid.starts_with(entry)),
            (Some(_), Some(number)) if number.signed() < 0 => Reading::Negative,
            (Some(_), Some(_)) => Reading::OtherKind,
            (None, Some(number)) => numbered(number.signed(), shown.len()),
            (None, None) if is_uuid(entry) => Reading::OtherKind,
            (_, None) if entry.is_empty() => Reading::Empty,
            (_, None) => Reading::Invalid,
        };
        match noting_repeats(reading, &mut chosen) {
            device @ Reading::Device(_) => (device, Effect::Keeps),
            repeat @ Reading::Repeat(_) => (repeat, Effect::HidesAll),
            other => (other, Effect::EndsList),
        }
    });
    let input = (0..shown.len()).collect();
    Stage { layer: Layer::Cuda, variable: CUDA, value: mask.to_vec(), input, tokens: Some(tokens) }
}

/// The default order is "fastest first", by a heuristic that NVIDIA does not publish.
fn order_doubt(node: &Node) -> Doubt {
    let mut models = node.gpus.iter().filter(|gpu| gpu.is_granted()).map(|gpu| match &gpu.facts {
        Facts::Nvidia(facts) => facts.model,
        _ => None,
    });
    let first = models.next().flatten();
    if first.is_some() && models.all(|model| model == first) {
        let message =
            format!("identical GPUs are assumed to come in PCI order; {CUDA_ORDER}=PCI_BUS_ID makes it certain");
        return Doubt::assumed(Code::OrderAssumed, message).about(CUDA_ORDER);
    }
    let message =
        "the GPUs are not all of one model, and CUDA puts the fastest first, so its numbers need not be nvidia-smi's";
    Doubt::unknown(Code::OrderUnknown, message).about(CUDA_ORDER)
}

/// A UUID cannot be ruled out, or a prefix called unique, while some device's UUID is not known.
fn uuid_doubt(node: &Node, stage: &Stage, shown: &[Unit]) -> Option<Doubt> {
    const WHOLE_UUID: usize = 40;
    let mig_unlisted = || {
        let unlisted = |facts: &Facts| matches!(facts, Facts::Nvidia(facts) if !facts.mig_listed);
        node.gpus.iter().any(|gpu| gpu.is_granted() && unlisted(&gpu.facts))
    };
    let open = stage.tokens().iter().filter(|token| match token.reading {
        Reading::Device(_) => is_uuid(stage.text(token)) && token.span.len() < WHOLE_UUID,
        reading => reading == Reading::UnknownUuid,
    });
    for entry in open.map(|token| stage.text(token)) {
        if entry.starts_with(b"MIG-") && mig_unlisted() {
            return Some(Doubt::unknown(
                Code::MigEnabled,
                format!("only the driver knows whether {} exists", quoted(entry)),
            ));
        }
        if shown.iter().any(|unit| unit.uuid.is_none()) {
            let message = format!("{} may name a GPU whose UUID the driver has not read yet", quoted(entry));
            return Some(Doubt::unknown(Code::UuidUnread, message).about(CUDA));
        }
    }
    None
}

fn grammar_doubt(node: &Node, stage: &Stage) -> Option<Doubt> {
    let tokens = stage.tokens();
    let denied_uuids: Vec<String> =
        node.gpus.iter().filter(|gpu| !gpu.is_granted()).filter_map(|gpu| Some(gpu.uuid?.to_string())).collect();
    let is_documented = |token: &Token| {
        let entry = stage.text(token);
        let digits = entry.strip_prefix(b"-").filter(|_| token.reading == Reading::Negative).unwrap_or(entry);
        let plain =
            matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.len() < 10 && digits.iter().all(u8::is_ascii_digit);
        match token.reading {
            // Whether a denied GPU makes a prefix ambiguous is an open question.
            Reading::Device(_) if is_uuid(entry) => {
                entry.len() > 4 && !denied_uuids.iter().any(|uuid| uuid.as_bytes().starts_with(entry))
            }
            // The guide keeps what came before, but PyTorch hides everything if a repeat follows.
            Reading::OutOfRange(_) => plain && !has_repeated_text(stage),
            Reading::Device(_) | Reading::Negative => plain,
            Reading::Invalid => entry == b"NoDevFiles",
            reading => reading == Reading::Unread,
        }
    };
    let token = tokens.iter().find(|token| !is_documented(token))?;
    let entry = if let Reading::Repeat(_) = token.reading { "a repeat".into() } else { quoted(stage.text(token)) };
    let message = format!("NVIDIA does not document what CUDA makes of {entry}; this is PyTorch's reading");
    Some(Doubt::assumed(Code::GrammarAssumed, message).about(CUDA))
}

fn has_repeated_text(stage: &Stage) -> bool {
    let mut entries: Vec<&[u8]> = stage.tokens().iter().map(|token| stage.text(token)).collect();
    entries.arrange();
    entries.windows(2).any(|pair| pair[0] == pair[1])
}
