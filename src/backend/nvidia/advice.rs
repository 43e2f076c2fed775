//! Notes on CUDA's other variables.

use super::mask::Order;
use super::predict::unknown_order_doubt;
use super::{BY_ADDRESS, BY_SPEED, CONTAINER_GRANT, ORDER};
use crate::backend::Context;
use crate::mask::{bad_value, letters};
use crate::model::{Change, Code, Env, Node, Note, Prediction, Severity};
use crate::text::is_digits;

pub(super) fn bad_order(Context { env, prediction, .. }: Context) -> Option<Note> {
    let value = env.get(ORDER)?;
    if matches!(Order::of(env), Order::ByAddress | Order::BySpeed) {
        return None;
    }
    let typed = letters(value);
    let meant = if typed.contains("PCI") || typed.contains("BUS") {
        Some(BY_ADDRESS)
    } else {
        typed.contains("FAST").then_some(BY_SPEED)
    };
    let (severity, outcome) = if prediction.has_invalid_device_order {
        (Severity::Error, ", and will not start")
    } else {
        (Severity::Warning, "")
    };
    let rule = format!("CUDA knows only {BY_ADDRESS} and {BY_SPEED}, exactly so{outcome}");
    Some(Note { severity, ..bad_value(ORDER, value, &rule, meant) })
}

pub(super) fn container_grant(env: &Env) -> Option<Note> {
    let message = format!("{CONTAINER_GRANT} tells a container runtime what to grant; CUDA itself does not read it");
    env.has(CONTAINER_GRANT).then(|| Note::info(Code::IGNORED_VARIABLE, message).with_variable(CONTAINER_GRANT))
}

/// The prediction's doubt about the order, with its cure.
pub(super) fn unknown_order(prediction: &Prediction) -> Option<Note> {
    prediction.is_order_unknown.then(|| unknown_order_doubt().note.with_fix(Change::default().with(ORDER, BY_ADDRESS)))
}

/// The instances of a card under MIG divide its limit among them.
pub(super) fn too_many_for_mps(model: &str, ranks: usize) -> Option<Note> {
    let limit = if is_before_volta(model) { 16 } else { 48 };
    let message = format!("{ranks} ranks share one GPU, but MPS is only sure to serve {limit}; use fewer, or no MPS");
    (ranks > limit).then(|| Note::warning(Code::MPS_LIMIT, message))
}

/// By names such as `Tesla P100`, `Quadro K620`, `GeForce GTX 1080` and `TITAN Xp`. A GTX 1650 is a Turing.
fn is_before_volta(model: &str) -> bool {
    let words: Vec<&str> = model.split(' ').collect();
    words.windows(2).any(|pair| match pair[0] {
        "Tesla" | "Quadro" | "GRID" => pair[1].starts_with(['K', 'M', 'P']) || pair[1].starts_with("GP"),
        "GT" | "GTX" => !pair[1].starts_with("16"),
        "TITAN" => pair[1].starts_with('X'),
        _ => false,
    })
}

/// From the B100 on, a board with NVLink switches has ConnectX functions that only manage those switches.
pub(super) fn may_manage_nvlink_over_nics(node: &Node) -> bool {
    let is_late_model =
        |word: &str| word.strip_prefix(['B', 'R']).is_some_and(|number| number.len() == 3 && is_digits(number));
    node.gpus.iter().filter_map(|gpu| gpu.name.as_ref()).any(|name| name.split([' ', '-']).any(is_late_model))
}
