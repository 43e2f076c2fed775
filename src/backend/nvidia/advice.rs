//! The notes that are particular to NVIDIA, and the facts about GPU models that notes and checks depend on.
//!
//! Mistakes in the mask itself are not handled here: `crate::advice` finds those in the prediction, for all vendors.

use super::names::{CONTAINER_VARIABLE, DEVICE_ORDER, FASTEST_FIRST, PCI_BUS_ID};
use super::predict::{DeviceOrder, unknown_order_doubt};
use crate::backend::Context;
use crate::mask::{bad_value_note, uppercase_alphanumerics};
use crate::model::{Change, Code, Node, Note, Severity};
use crate::text::is_digits;

/// Returns a note if `CUDA_DEVICE_ORDER` has a value that CUDA does not know. The note's fix sets the value that the
/// user probably intended, or else unsets the variable.
pub(super) fn check_device_order(Context { env, prediction, .. }: Context) -> Option<Note> {
    let value = env.get(DEVICE_ORDER)?;
    if matches!(DeviceOrder::from_env(env), DeviceOrder::PciBusId | DeviceOrder::FastestFirst) {
        return None;
    }
    let upper_case = uppercase_alphanumerics(value);
    let intended = if upper_case.contains("PCI") || upper_case.contains("BUS") {
        Some(PCI_BUS_ID)
    } else if upper_case.contains("FAST") {
        Some(FASTEST_FIRST)
    } else {
        None
    };
    let (severity, consequence) = if prediction.has_invalid_device_order {
        (Severity::Error, ", and will not start")
    } else {
        (Severity::Warning, "")
    };
    let rule = format!("CUDA accepts only the exact values {PCI_BUS_ID} and {FASTEST_FIRST}{consequence}");
    Some(Note { severity, ..bad_value_note(DEVICE_ORDER, value, &rule, intended) })
}

/// Returns the notes that `NVIDIA_VISIBLE_DEVICES` is not a mask, and that CUDA's order is unknown, where each applies.
pub(super) fn advise(Context { node, env, prediction, .. }: Context) -> Vec<Note> {
    let mut notes = Vec::new();
    if env.has(CONTAINER_VARIABLE) {
        let message = format!(
            "{CONTAINER_VARIABLE} tells a container runtime which GPUs to put in the container; CUDA itself does \
                 not read it"
        );
        notes.push(Note::info(Code::IGNORED_VARIABLE, message).with_variable(CONTAINER_VARIABLE));
    }
    if prediction.is_order_unknown {
        let fix = Change::default().with_set(DEVICE_ORDER, PCI_BUS_ID);
        notes.push(unknown_order_doubt(node).note.with_fix(fix));
    }
    notes
}

/// Returns a warning if `ranks` is more clients than MPS is sure to serve on one card of the given model.
///
/// The limit is for the whole card: MIG instances divide their card's limit among them.
pub(super) fn check_mps_limit(model: &str, ranks: usize) -> Option<Note> {
    let limit = if is_before_volta(model) { 16 } else { 48 };
    let message = format!(
        "{ranks} ranks share one GPU, but MPS may not support more than {limit}; start fewer ranks, or do not use MPS"
    );
    (ranks > limit).then(|| Note::warning(Code::MPS_LIMIT, message))
}

/// Returns whether a product name is older than the Volta generation (V100). Examples of such names are `Tesla P100`,
/// `Quadro K620`, `GeForce GTX 1080` and `TITAN Xp`. The GTX 16 series belongs to Turing, which is newer than Volta.
fn is_before_volta(model: &str) -> bool {
    let words: Vec<&str> = model.split(' ').collect();
    words.windows(2).any(|pair| match pair[0] {
        "Tesla" | "Quadro" | "GRID" => pair[1].starts_with(['K', 'M', 'P']) || pair[1].starts_with("GP"),
        "GT" | "GTX" => !pair[1].starts_with("16"),
        "TITAN" => pair[1].starts_with('X'),
        _ => false,
    })
}

/// Returns whether the node has a B100 or a later GPU, by a name such as `B200` or `R100`. A board with such GPUs has
/// ConnectX network functions that only manage its NVSwitches. `GB200` and `GB300` do not count, because their
/// NVSwitches are in separate trays of the rack, and are not managed from the node.
pub(super) fn may_have_management_nics(node: &Node) -> bool {
    let is_b100_or_later =
        |word: &str| word.strip_prefix(['B', 'R']).is_some_and(|number| number.len() == 3 && is_digits(number));
    node.gpus.iter().filter_map(|gpu| gpu.name.as_ref()).any(|name| name.split([' ', '-']).any(is_b100_or_later))
}

/// Returns whether a GPU with this product name may support MIG.
///
/// The GPUs that do are the A30, the RTX PRO cards, and the data centre GPUs from the A100 on, with names such as
/// `H20`, `GH200` and `B300`. Some drivers call an A100 `PG506-232`. `Graphics Device` names no model, and so could be
/// any.
pub(crate) fn may_support_mig(model: &str) -> bool {
    let is_data_centre_name = |word: &str| {
        let (series, rest) = word.split_at(word.find(|c: char| c.is_ascii_digit()).unwrap_or(word.len()));
        let number = rest.trim_end_matches(char::is_alphabetic);
        match series {
            "A" => matches!(number, "30" | "100" | "800"),
            "H" | "GH" | "B" | "GB" | "R" | "GR" | "VR" | "PG" => (2..=3).contains(&number.len()),
            _ => false,
        }
    };
    model.contains("RTX PRO") || model.contains("Graphics Device") || model.split([' ', '-']).any(is_data_centre_name)
}
