//! Helpers that the tests share. Most tests need only these:
//!
//! - [`Node`] is a simulated node in a temporary folder. `node.list(env)` asks the library, and
//!   `node.visdev(arguments, env)` prepares a command for the tool.
//! - An `env` argument is a string such as `ROCR=2,3|HIP=1`, which [`parse_env`] describes.
//! - [`Finish`] runs a command, and [`Outcome`] checks the result.
//! - `assertions.rs` has `assert_contains!` and similar macros, and `skip.rs` has the functions that skip a test.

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

/// Parses an environment that is written as `NAME=value|NAME=value`.
///
/// The most common variables have short names. For example, `CUDA=0|ORDER=PCI_BUS_ID` sets `CUDA_VISIBLE_DEVICES` and
/// `CUDA_DEVICE_ORDER`.
pub fn parse_env(text: &str) -> Vec<(String, String)> {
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

/// Returns the list's devices as `index` or `index.part`, separated by spaces, such as `0.1 1.0`.
pub fn indices(list: &List) -> String {
    let name = |device: &visdev::Device| {
        device.index().into_iter().chain(device.part()).map(|n| n.to_string()).collect::<Vec<_>>().join(".")
    };
    list.iter().map(name).collect::<Vec<_>>().join(" ")
}

/// Returns the codes of the list's warnings and errors, without those of its `info` notes.
pub fn problem_codes(list: &List) -> Vec<&'static str> {
    list.notes().iter().filter(|note| note.severity() != Severity::Info).map(|note| note.code()).collect()
}

pub fn has_note(list: &List, code: &str) -> bool {
    list.notes().iter().any(|note| note.code() == code)
}

/// Returns `env` with `change` applied. A variable that the change sets is appended, and so overrides an earlier value.
pub fn apply_change(env: &[(String, String)], change: &visdev::Change) -> Vec<(String, String)> {
    let kept = env.iter().filter(|(name, _)| !change.unset().any(|gone| gone == name)).cloned();
    kept.chain(change.set().map(|(name, value)| (name.into(), value.into()))).collect()
}

/// Parses a CPU list such as `0-7,64-71`.
pub fn cpu_set(list: &str) -> BTreeSet<u32> {
    let numbers = |span: &str| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    list.split(',').flat_map(numbers).collect()
}
