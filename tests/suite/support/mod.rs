//! What the tests share: simulated nodes, and ways to run the program and C code on them.

#[macro_use]
mod assertions;
mod job;
mod node;
mod notes;
mod plans;
mod process;
mod properties;
mod skip;

pub use job::*;
pub use node::*;
pub use notes::*;
pub use plans::*;
pub use process::*;
pub use properties::*;
pub use skip::*;

use std::collections::BTreeSet;

use visdev::{List, Severity};

/// Variables written as `NAME=value|NAME=value`, with short names for the long ones.
pub fn vars(text: &str) -> Vec<(String, String)> {
    let variable = |pair: &str| {
        let (name, value) = pair.split_once('=').unwrap();
        let name = match name {
            "CUDA" | "HIP" | "ROCR" => format!("{name}_VISIBLE_DEVICES"),
            "ORDER" => "CUDA_DEVICE_ORDER".into(),
            "ZE" => "ZE_AFFINITY_MASK".into(),
            "HIERARCHY" => "ZE_FLAT_DEVICE_HIERARCHY".into(),
            "SELECTOR" => "ONEAPI_DEVICE_SELECTOR".into(),
            _ => name.into(),
        };
        (name, value.into())
    };
    text.split_terminator('|').map(variable).collect()
}

/// Each device as `index[.part]`, separated by blanks.
pub fn indices(list: &List) -> String {
    let name = |device: &visdev::Device| {
        device.index().into_iter().chain(device.part()).map(|n| n.to_string()).collect::<Vec<_>>().join(".")
    };
    list.iter().map(name).collect::<Vec<_>>().join(" ")
}

/// The codes of the warnings and errors.
pub fn complaints(list: &List) -> Vec<&'static str> {
    list.notes().iter().filter(|note| note.severity() != Severity::Info).map(|note| note.code()).collect()
}

pub fn has_note(list: &List, code: &str) -> bool {
    list.notes().iter().any(|note| note.code() == code)
}

pub fn changed(env: &[(String, String)], change: &visdev::Change) -> Vec<(String, String)> {
    let kept = env.iter().filter(|(name, _)| !change.unset().any(|gone| gone == name)).cloned();
    kept.chain(change.set().map(|(name, value)| (name.into(), value.into()))).collect()
}

/// The numbers in a list such as `0-7,64-71`.
pub fn cpu_set(list: &str) -> BTreeSet<u32> {
    let numbers = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    list.split(',').flat_map(numbers).collect()
}
