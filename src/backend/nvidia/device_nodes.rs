//! Checks the device nodes in /dev against the GPUs that the driver lists.

use super::{CONTROL, GPUS, MODPROBE, PROC, UNIFIED_MEMORY};
use crate::files::{Reader, pci};
use crate::model::{Access, Blocker, Code, Doubt, Gpu, Node, Note, Startup};
use crate::sort::CompactSort;
use crate::text::abbreviated_list;

/// Each usable device node must belong to exactly one listed GPU.
pub(super) fn check_minors(reader: &mut Reader, node: &mut Node) {
    let mut minors: Vec<u32> = node.gpus.iter().filter_map(|gpu| gpu.nvidia).map(|facts| facts.minor).collect();
    minors.compact_sort();
    let has_repeat = minors.windows(2).any(|pair| pair[0] == pair[1]);
    // Listing /dev is slow, and needless if every card's minor is known.
    let may_have_other = minors.len() < node.gpus.len() || minors.is_empty();
    let has_other = may_have_other && has_other_node(reader, &minors);
    if node.are_gpus_known() && (has_other || has_repeat || node.gpus.is_empty()) {
        let message = format!("{GPUS} does not match the device nodes in /dev");
        node.doubts.push(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
    }
}

fn has_other_node(reader: &mut Reader, minors: &[u32]) -> bool {
    let mut present = reader.numbered("/dev", "nvidia").unwrap_or_default().into_iter();
    present.any(|minor| minors.binary_search(&minor).is_err() && reader.usable(&pci::nvidia_node(minor)).is_ok())
}

/// Checks the two nodes that CUDA needs whichever GPU it uses, and whether missing nodes may yet be made.
pub(super) fn check_shared_nodes(reader: &mut Reader, node: &mut Node) {
    let [control, unified_memory] =
        [CONTROL, UNIFIED_MEMORY].map(|path| reader.access(path).unwrap_or(Access::Granted));
    let absent = node.gpus.iter().filter(|gpu| gpu.access == Access::Absent);
    let mut missing: Vec<&str> = absent.filter_map(|gpu| gpu.device_node.as_deref()).collect();
    let has_gpu = node.gpus.iter().any(Gpu::is_granted);
    if control == Access::Absent && (has_gpu || !missing.is_empty()) {
        missing.push(CONTROL);
    }
    let may_be_made = (!missing.is_empty() || unified_memory == Access::Absent) && may_make_nodes(reader);
    let is_barred = |access| access != Access::Granted && !(access == Access::Absent && may_be_made);

    if is_barred(control) {
        // CUDA takes this for a machine with no GPU.
        let note = barred_note(CONTROL, control, "CUDA will find no GPU");
        node.blocker = has_gpu.then_some(Blocker { note, startup: Startup::Ok });
    } else if is_barred(unified_memory) {
        let note = barred_note(UNIFIED_MEMORY, unified_memory, "CUDA cannot start");
        node.blocker = Some(Blocker { note, startup: Startup::Fails });
    } else if may_be_made && !missing.is_empty() {
        let message = format!("NVIDIA's libraries may yet create the missing {}", abbreviated_list(missing));
        node.doubts.push(Doubt::unknown(Code::MISSING_DEVICE_NODE, message));
    } else if may_be_made && has_gpu {
        let message = format!("{UNIFIED_MEMORY} is missing, and is assumed to be made on first use, as it usually is");
        node.doubts.push(Doubt::assumed(Code::MISSING_DEVICE_NODE, message));
    }
}

fn barred_note(path: &str, access: Access, outcome: &str) -> Note {
    if access == Access::Absent {
        let cure = "have root run `nvidia-modprobe -u -c 0`, or pass it into the container";
        let message = format!("{path} is missing and this process cannot make it, so {outcome}; {cure}");
        return Note::error(Code::MISSING_DEVICE_NODE, message);
    }
    let cure = if access == Access::Forbidden { "check its owner and mode" } else { "allow it in the device cgroup" };
    Note::error(Code::PERMISSION_DENIED, format!("this process may not use {path}, so {outcome}; {cure}"))
}

/// The libraries create missing nodes, as root or through a set-uid program, unless `ModifyDeviceFiles` is 0.
/// NVIDIA's container tools set it so.
fn may_make_nodes(reader: &mut Reader) -> bool {
    let parameters = reader.text(&format!("{PROC}/params")).unwrap_or_default();
    let is_allowed = !parameters.lines().any(|line| line.split_whitespace().eq(["ModifyDeviceFiles:", "0"]));
    is_allowed && (!reader.is_ordinary_user() || reader.exists(MODPROBE))
}
