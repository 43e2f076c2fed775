//! CUDA's list: the accessible GPUs in its order, under its mask, and how far that can be trusted.

use super::mask::Order;
use super::{BY_ADDRESS, CUDA, MODALITY, ORDER, mask};
use crate::model::{Code, DeviceInfo, Doubt, Env, Interpretation, Node, Prediction, Stage, Token, Vendor};
use crate::text::{abbreviated_list, is_digits, quoted};

/// Identical GPUs did not come in PCI order on driver 367. From this one on they do.
const FIRST_ORDERLY_DRIVER: u32 = 470;

pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let base = DeviceInfo::accessible(node, Vendor::Nvidia);
    let stage = env.get(CUDA).map(|value| mask::apply(&base, value));
    let visible: Vec<DeviceInfo> = match &stage {
        Some(stage) => stage.output().into_iter().map(|at| base[at].clone()).collect(),
        None => base.clone(),
    };
    // With no GPU to open, cuInit says "no device" before it looks at any variable.
    let is_refused = Order::of(env) == Order::Refused && (!base.is_empty() || !node.are_gpus_known());

    let mut doubts = Vec::new();
    if !is_refused && node.blocker.is_none() && !base.is_empty() {
        if !visible.is_empty() {
            doubts.extend(doubts_on_devices(node, env, base.len()));
        }
        if !stage.as_ref().is_some_and(Stage::hides_all_anywhere) {
            doubts.extend(gap_doubt(node, env.get(CUDA).is_some_and(mask::is_by_uuid)));
        }
        // An instance takes a number of its own, and answers to `GPU-` too.
        let is_lost =
            |token: &Token| matches!(token.interpretation, Interpretation::UnknownUuid | Interpretation::OutOfRange(_));
        if may_hide_instances(node) && (!visible.is_empty() || stage.iter().flat_map(Stage::tokens).any(is_lost)) {
            let message =
                "the driver's list of MIG instances is hidden, as in some containers, so MIG is assumed to be off";
            doubts.push(Doubt::assumed(Code::MIG_ENABLED, message));
        }
        if let Some(stage) = &stage {
            doubts.extend(uuid_doubt(node, stage, &base).or_else(|| version_doubt(stage)));
        }
    }
    Prediction {
        unmasked: base,
        stages: stage.into_iter().collect(),
        visible,
        has_invalid_device_order: is_refused,
        doubts,
        ..Prediction::default()
    }
}

/// What may make the devices others than they seem. `granted` is how many GPUs the process may use.
fn doubts_on_devices(node: &Node, env: &Env, granted: usize) -> Vec<Doubt> {
    let is_by_uuid = env.get(CUDA).is_some_and(mask::is_by_uuid);
    let mut doubts = Vec::new();
    if !is_by_uuid && granted > 1 && Order::of(env) != Order::ByAddress {
        doubts.extend(order_doubt(node));
    }
    if node.has_mps_daemon {
        doubts.push(mps_doubt(is_by_uuid));
    }
    doubts
}

/// A reason to think that CUDA lacks some GPU that the files show, which would shift the numbers of the later ones.
/// With `is_by_uuid`, only one that can also take away a GPU that a mask names by its UUID.
pub(super) fn gap_doubt(node: &Node, is_by_uuid: bool) -> Option<Doubt> {
    let granted = || node.gpus.iter().filter(|gpu| gpu.is_granted());
    let names = || granted().filter_map(|gpu| gpu.name.as_deref());
    if names().any(is_coherent) && !names().all(is_coherent) {
        let message =
            format!("the node has both coherent GPUs and PCIe cards, and CUDA may show only one kind, by {MODALITY}");
        return Some(Doubt::unknown(Code::MIXED_COHERENCY, message).with_variable(MODALITY));
    }
    if is_by_uuid || granted().all(|gpu| gpu.uuid.is_none()) {
        return None;
    }
    let unread =
        abbreviated_list(granted().filter(|gpu| gpu.uuid.is_none() && gpu.nvidia.is_some()).filter_map(|gpu| gpu.pci));
    let message = format!("the driver has the other GPUs' UUIDs but none for {unread}, which may have failed to start");
    (!unread.is_empty()).then(|| Doubt::unknown(Code::UUID_UNREAD, message))
}

/// A GPU that shares a package and its memory with a Grace CPU has a name such as `NVIDIA GH200 480GB` or `NVIDIA GB300`.
fn is_coherent(name: &str) -> bool {
    name.split([' ', '-']).any(|word| word.strip_prefix("GH").or(word.strip_prefix("GB")).is_some_and(is_digits))
}

/// The default order is "fastest first", by a score that no kernel file holds. Ties go by PCI address.
fn order_doubt(node: &Node) -> Option<Doubt> {
    let mut models = node.gpus.iter().filter(|gpu| gpu.is_granted()).map(|gpu| gpu.nvidia?.model);
    let Some(model) = models.next().flatten().filter(|&first| models.all(|model| model == Some(first))) else {
        let message = "the GPUs are not all of one model, and CUDA puts the fastest first, so its numbers need not be \
                       nvidia-smi's";
        return Some(Doubt::unknown(Code::ORDER_UNKNOWN, message).with_variable(ORDER));
    };
    if !model.contains(&None) && node.nvidia_driver.is_some_and(|driver| driver >= FIRST_ORDERLY_DRIVER) {
        return None;
    }
    let message = format!("identical GPUs are assumed to come in PCI order; {ORDER}={BY_ADDRESS} makes it certain");
    Some(Doubt::assumed(Code::ORDER_ASSUMED, message).with_variable(ORDER))
}

/// A client joins a running daemon by itself, and its numbers then count in the daemon's own shorter list.
fn mps_doubt(is_by_uuid: bool) -> Doubt {
    if is_by_uuid {
        Doubt::assumed(Code::MPS_DAEMON, "an MPS daemon is running, and is assumed to serve the GPUs named")
    } else {
        Doubt::unknown(
            Code::MPS_DAEMON,
            "an MPS daemon is running, and its own mask renumbers the GPUs; name them by UUID",
        )
    }
}

fn may_hide_instances(node: &Node) -> bool {
    node.gpus.iter().any(|gpu| gpu.is_granted() && gpu.nvidia.is_some_and(|facts| !facts.is_mig_listed))
}

/// A UUID cannot be ruled out, or a prefix called unique, while some device's UUID is not known.
fn uuid_doubt(node: &Node, stage: &Stage, shown: &[DeviceInfo]) -> Option<Doubt> {
    for token in stage.tokens() {
        let entry = stage.text(token);
        let is_open = match (token.interpretation, mask::uuid_digits(entry)) {
            (Interpretation::Device(_) | Interpretation::Repeat(_), Some(digits)) => digits.len() < mask::UUID_DIGITS,
            (Interpretation::Invalid, _) => entry.starts_with(b"MIG-GPU-") && mask::is_by_uuid(&stage.value),
            (reading, _) => reading == Interpretation::UnknownUuid,
        };
        if is_open && entry.starts_with(b"MIG-") && may_hide_instances(node) {
            let message = format!("only the driver knows whether {} exists", quoted(entry));
            return Some(Doubt::unknown(Code::MIG_ENABLED, message));
        }
        if is_open && shown.iter().any(|device| device.uuid.is_none()) {
            let message = format!("{} may name a GPU whose UUID the driver has not read yet", quoted(entry));
            return Some(Doubt::unknown(Code::UUID_UNREAD, message).with_variable(CUDA));
        }
    }
    None
}

fn version_doubt(stage: &Stage) -> Option<Doubt> {
    let message = format!("drivers before 575 may read {} otherwise", mask::version_difference(&stage.value)?);
    Some(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(CUDA))
}
