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

    let mut prediction = Prediction {
        unmasked: base,
        stages: stage.into_iter().collect(),
        visible,
        has_invalid_device_order: is_refused,
        ..Prediction::default()
    };
    if !is_refused && node.blocker.is_none() && !prediction.unmasked.is_empty() {
        add_order_doubt(&mut prediction, node, env);
        add_mask_doubts(&mut prediction, node, env);
    }
    prediction
}

/// Adds a doubt if the mask's numbers count in CUDA's default order, and the files do not prove that to be PCI order.
///
/// The default order is "fastest first", by a score that no kernel file holds. GPUs with equal scores come in PCI order.
fn add_order_doubt(prediction: &mut Prediction, node: &Node, env: &Env) {
    let is_by_uuid = env.get(CUDA).is_some_and(mask::is_by_uuid);
    if prediction.visible.is_empty()
        || prediction.unmasked.len() < 2
        || is_by_uuid
        || Order::of(env) == Order::ByAddress
    {
        return;
    }
    let mut models = node.gpus.iter().filter(|gpu| gpu.is_granted()).map(|gpu| gpu.nvidia?.model);
    let Some(model) = models.next().flatten().filter(|&first| models.all(|model| model == Some(first))) else {
        prediction.is_order_unknown = true;
        return prediction.doubts.push(unknown_order_doubt());
    };
    if model.contains(&None) || node.nvidia_driver.is_none_or(|driver| driver < FIRST_ORDERLY_DRIVER) {
        let message = format!("identical GPUs are assumed to come in PCI order; {ORDER}={BY_ADDRESS} makes it certain");
        prediction.doubts.push(Doubt::assumed(Code::ORDER_ASSUMED, message).with_variable(ORDER));
    }
}

pub(super) fn unknown_order_doubt() -> Doubt {
    let message = "the GPUs are not all of one model, and CUDA puts the fastest first, so its numbers need not be \
                   nvidia-smi's";
    Doubt::unknown(Code::ORDER_UNKNOWN, message).with_variable(ORDER)
}

/// Adds the other reasons why the mask's entries may name different devices than they seem to.
fn add_mask_doubts(prediction: &mut Prediction, node: &Node, env: &Env) {
    let is_by_uuid = env.get(CUDA).is_some_and(mask::is_by_uuid);
    let stage = prediction.stages.first();
    if node.has_mps_daemon && !prediction.visible.is_empty() {
        prediction.doubts.push(mps_doubt(is_by_uuid));
    }
    if !stage.is_some_and(Stage::hides_all_anywhere) {
        prediction.has_mixed_coherency = has_mixed_coherency(node);
        prediction.doubts.extend(gap_doubt(node, is_by_uuid));
    }
    // A MIG instance takes a number of its own, and a `GPU-` entry can name one too.
    let is_unmatched =
        |token: &Token| matches!(token.interpretation, Interpretation::UnknownUuid | Interpretation::OutOfRange(_));
    let has_unmatched_entry = stage.is_some_and(|stage| stage.tokens().iter().any(is_unmatched));
    if may_hide_instances(node) && (!prediction.visible.is_empty() || has_unmatched_entry) {
        let message =
            "the driver's list of MIG instances is hidden, as in some containers, so MIG is assumed to be off";
        prediction.may_have_hidden_mig_instances = true;
        prediction.doubts.push(Doubt::assumed(Code::MIG_ENABLED, message));
    }
    let Some(stage) = stage else { return };
    let doubt = match first_unverifiable_entry(node, stage, &prediction.unmasked) {
        Some(entry) if may_name_hidden_instance(node, entry) => {
            prediction.may_have_hidden_mig_instances = true;
            Some(Doubt::unknown(Code::MIG_ENABLED, format!("only the driver knows whether {} exists", quoted(entry))))
        }
        Some(entry) => {
            let message = format!("{} may name a GPU whose UUID the driver has not read yet", quoted(entry));
            Some(Doubt::unknown(Code::UUID_UNREAD, message).with_variable(CUDA))
        }
        None => version_doubt(stage),
    };
    prediction.doubts.extend(doubt);
}

/// A reason to think that CUDA lacks some GPU that the files show, which would shift the numbers of the later ones.
/// With `is_by_uuid`, only one that can also take away a GPU that a mask names by its UUID.
pub(super) fn gap_doubt(node: &Node, is_by_uuid: bool) -> Option<Doubt> {
    let granted = || node.gpus.iter().filter(|gpu| gpu.is_granted());
    if has_mixed_coherency(node) {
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

fn has_mixed_coherency(node: &Node) -> bool {
    let names = || node.gpus.iter().filter(|gpu| gpu.is_granted()).filter_map(|gpu| gpu.name.as_deref());
    names().any(is_coherent) && !names().all(is_coherent)
}

/// A GPU that shares a package and its memory with a Grace CPU has a name such as `NVIDIA GH200 480GB` or `NVIDIA GB300`.
fn is_coherent(name: &str) -> bool {
    name.split([' ', '-']).any(|word| word.strip_prefix("GH").or(word.strip_prefix("GB")).is_some_and(is_digits))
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
fn first_unverifiable_entry<'a>(node: &Node, stage: &'a Stage, shown: &[DeviceInfo]) -> Option<&'a [u8]> {
    for token in stage.tokens() {
        let entry = stage.text(token);
        let is_open = match (token.interpretation, mask::uuid_digits(entry)) {
            (Interpretation::Device(_) | Interpretation::Repeat(_), Some(digits)) => digits.len() < mask::UUID_DIGITS,
            (Interpretation::Invalid, _) => entry.starts_with(b"MIG-GPU-") && mask::is_by_uuid(&stage.value),
            (reading, _) => reading == Interpretation::UnknownUuid,
        };
        if is_open && (may_name_hidden_instance(node, entry) || shown.iter().any(|device| device.uuid.is_none())) {
            return Some(entry);
        }
    }
    None
}

fn may_name_hidden_instance(node: &Node, entry: &[u8]) -> bool {
    entry.starts_with(b"MIG-") && may_hide_instances(node)
}

fn version_doubt(stage: &Stage) -> Option<Doubt> {
    let message = format!("drivers before 575 may read {} otherwise", mask::version_difference(&stage.value)?);
    Some(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(CUDA))
}
