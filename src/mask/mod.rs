//! The runtimes' mask rules, quirks included. Pure: nothing here reads a file or the process's environment.

mod amd;
mod cuda;
mod hip;
mod level_zero;
mod level_zero_mask;
mod number;
mod rocr;

use std::ops::Range;

use crate::model::code::Code;
use crate::model::device::Unit;
use crate::model::env::Env;
use crate::model::node::Node;
use crate::model::note::Doubt;
use crate::model::prediction::{Choice, Chosen, Effect, Prediction, Reading, Token};
use crate::model::uuid::Uuid;
use crate::model::words::{Runtime, Vendor};

pub(crate) use cuda::is_pci_ordered;
pub(crate) use level_zero_mask::TOO_LONG as LEVEL_ZERO_TOO_LONG;
pub(crate) use number::stream_integers;

/// What `runtime` will show on `node` under `env`.
pub(crate) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let mut prediction = match runtime {
        Runtime::Cuda => cuda::predict(node, env),
        Runtime::Hip | Runtime::Rocr => amd::predict(node, runtime, env),
        Runtime::LevelZero => level_zero::predict(node, env),
        Runtime::OpenCl => {
            let doubt = Doubt::unknown(Code::NoKernelFiles, "only the OpenCL loader knows which devices it will show");
            Prediction { doubts: vec![doubt], ..Prediction::default() }
        }
        Runtime::Auto => Prediction::default(),
    };
    prediction.fails = node.blocker.is_some() || prediction.stages.iter().any(|stage| stage.crashes());
    if prediction.fails {
        prediction.visible.clear();
    }
    prediction
}

/// The variable that can kill `runtime` at start-up on some node, for when this node's GPUs are not known.
pub(crate) fn lethal_variable(runtime: Runtime, env: &Env) -> Option<&'static str> {
    match runtime {
        Runtime::Hip | Runtime::Rocr => amd::lethal_variable(env),
        Runtime::LevelZero => level_zero::lethal_variable(env),
        // AMD's and Intel's OpenCL drivers share these parsers.
        Runtime::OpenCl => amd::lethal_variable(env).or_else(|| level_zero::lethal_variable(env)),
        Runtime::Cuda | Runtime::Auto => None,
    }
}

/// The accessible GPUs, each one unit.
fn granted_units(node: &Node, vendor: Vendor) -> Vec<Unit> {
    let granted = node.gpus.iter().enumerate().filter(|(_, gpu)| gpu.is_granted());
    let mut units = Vec::with_capacity(node.gpus.len());
    units.extend(
        granted.map(|(number, gpu)| Unit::of(vendor, gpu, gpu.pci.and_then(|pci| node.index(vendor, pci)), number)),
    );
    units
}

/// The pieces of `value[within]` between separators. As in all four runtimes, a final separator adds none.
fn pieces(value: &[u8], within: Range<usize>, separator: u8) -> impl Iterator<Item = Range<usize>> {
    let mut start = within.start;
    value[within].split_inclusive(move |&byte| byte == separator).map(move |piece| {
        let span = start..start + piece.strip_suffix(&[separator]).unwrap_or(piece).len();
        start += piece.len();
        span
    })
}

/// Gives each comma-separated entry to `read`, until one ends the list.
fn scan(value: &[u8], within: Range<usize>, mut read: impl FnMut(&[u8]) -> (Reading, Effect)) -> Vec<Token> {
    let mut ended = false;
    let token = |span: Range<usize>| {
        let (reading, effect) = if ended { (Reading::Unread, Effect::Skipped) } else { read(&value[span.clone()]) };
        ended |= !matches!(effect, Effect::Keeps | Effect::Skipped);
        Token { span, reading, effect }
    };
    pieces(value, within, b',').map(token).collect()
}

/// Turns the second choice of a device into a repeat.
fn noting_repeats(reading: Reading, chosen: &mut Chosen) -> Reading {
    match reading {
        Reading::Device(choice) if !chosen.insert(choice) => Reading::Repeat(choice),
        other => other,
    }
}

/// The UUID of each unit as text, for prefixes to be matched against.
fn uuid_texts<'a>(units: impl IntoIterator<Item = &'a Unit>) -> Vec<Option<String>> {
    units.into_iter().map(|unit| unit.uuid.map(Uuid::text)).collect()
}

/// The one device whose UUID `matches` accepts.
fn unique_uuid(uuids: &[Option<String>], matches: impl Fn(&[u8]) -> bool) -> Reading {
    let mut found = (0..uuids.len()).filter(|&at| uuids[at].as_ref().is_some_and(|uuid| matches(uuid.as_bytes())));
    match (found.next(), found.next()) {
        (Some(at), None) => Reading::Device(Choice::whole(at)),
        (Some(_), Some(_)) => Reading::AmbiguousUuid,
        (None, _) => Reading::UnknownUuid,
    }
}

/// What a signed number means among `count` devices.
fn numbered(number: i64, count: usize) -> Reading {
    match u64::try_from(number) {
        Ok(at) if at < count as u64 => Reading::Device(Choice::whole(at as usize)),
        Ok(beyond) => Reading::OutOfRange(beyond),
        Err(_) => Reading::Negative,
    }
}
