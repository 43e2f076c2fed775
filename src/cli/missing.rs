//! The GPUs that the kernel's files show and the runtime lacks, and why. It takes up to two more probes to find out.

use std::collections::BTreeMap;

use crate::list::List;
use crate::model::{Card, Code, DeviceInfo, Gpu, Note, Result, Severity, Source, Vendor};
use crate::probe::{NvmlCard, NvmlQuestion};
use crate::query::Query;
use crate::text::abbreviated_list;

/// One note for each cause. `list` is the one that `query` gave.
pub fn notes(query: &Query, list: &List) -> Result<Vec<Note>> {
    let shown = list.iter().map(|device| &device.info);
    // A mask hides whether the other GPUs are there, and a missing one shifts its numbers.
    if list.source() == Source::Runtime
        && list.prediction.is_masked()
        && !list.prediction.is_every_unmasked_device_in(shown)
    {
        return Ok(on_left_out(&Query { ignores_masks: true, ..query.clone() }.run()?));
    }
    Ok(on_left_out(list))
}

/// The remark on the listed GPUs that only one process may use at a time. Only NVML knows that, so this needs a probe.
pub fn exclusive_gpus(list: &List) -> Option<Note> {
    if list.vendor() != Some(Vendor::Nvidia) || list.source() != Source::Runtime || list.is_empty() {
        return None;
    }
    let cards = list.ask_nvml(NvmlQuestion::Modes).ok()?;
    let is_exclusive = |device: &&DeviceInfo| cards.iter().any(|card| card.is_exclusive && card.is_that_of(device));
    let exclusive = abbreviated_list(list.iter().map(|device| &device.info).filter(is_exclusive));
    let message = format!(
        "{exclusive}: in exclusive-process mode, so a second process fails with \"CUDA-capable device(s) is/are busy or \
         unavailable\"; give each rank a GPU of its own, or share through visdev-mps"
    );
    (!exclusive.is_empty()).then(|| Note::info(Code::EXCLUSIVE_PROCESS, message))
}

fn on_left_out(list: &List) -> Vec<Note> {
    let has_fallen_off = |gpu: &Gpu| list.bus().iter().any(|card| Some(card.pci) == gpu.pci && card.has_fallen_off);
    let missing: Vec<&Gpu> = list.node.gpus.iter().filter(|gpu| gpu.is_left_out && !has_fallen_off(gpu)).collect();
    let Some(vendor) = list.vendor().filter(|_| !missing.is_empty()) else { return Vec::new() };
    let nvml = if vendor == Vendor::Nvidia { list.ask_nvml(NvmlQuestion::Modes).ok() } else { None };

    let mut causes: BTreeMap<(Severity, &str), Vec<DeviceInfo>> = BTreeMap::new();
    for gpu in missing {
        let device = DeviceInfo::from_gpu(&list.node, vendor, gpu);
        let cause = match vendor {
            Vendor::Nvidia => why_cuda_lacks(list, &device, nvml.as_deref()),
            Vendor::Amd => (
                Severity::Warning,
                "ROCr drops a GPU whose architecture it does not know, or that failed to start; check that this \
                 ROCm supports it, and look for amdgpu in dmesg",
            ),
            Vendor::Intel => (
                Severity::Warning,
                "Level Zero's driver does not support it, or it failed to start; update Intel's compute runtime, \
                 and look for i915 or xe in dmesg",
            ),
        };
        causes.entry(cause).or_default().push(device);
    }
    let note = |((severity, why), devices): ((Severity, &str), Vec<DeviceInfo>)| {
        let shift = if severity == Severity::Info { "" } else { ", so the later GPUs have lower numbers in a mask" };
        Note::new(
            severity,
            Code::GPU_MISSING,
            format!("{} lacks {}{shift}: {why}", list.runtime.title(), abbreviated_list(devices)),
        )
    };
    causes.into_iter().map(note).collect()
}

/// `nvml` is what NVML says of the cards, if it could be asked.
fn why_cuda_lacks(list: &List, device: &DeviceInfo, nvml: Option<&[NvmlCard]>) -> (Severity, &'static str) {
    let card = nvml.and_then(|cards| cards.iter().find(|card| card.is_that_of(device)));
    let has_instances = |card: &Card| !card.parts.is_empty();
    if card.is_some_and(|card| card.is_in_mig_mode) {
        let why = "in MIG mode, with no instance that this process may use; have root make one with `nvidia-smi mig \
                   -cgi PROFILE -C`, or end that mode with `nvidia-smi -i ADDRESS -mig 0`";
        (Severity::Warning, why)
    } else if card.is_none() && (nvml.is_some() || device.uuid.is_none()) {
        (Severity::Warning, "failed to start; look for NVRM in dmesg, and have the GPU reset or the node rebooted")
    } else if list.prediction.has_mixed_coherency {
        (Severity::Info, "a process gets either coherent GPUs or PCIe cards, as CUDA_DEVICE_MODALITY says")
    } else if list.node.has_mps_daemon {
        (Severity::Info, "the clients of an MPS daemon get only the GPUs that it was started with")
    } else if list.node.cards.iter().any(has_instances) {
        (Severity::Info, "where there are MIG instances, a process does not get every GPU at once")
    } else if card.is_some() {
        (Severity::Warning, "NVML has it, so this libcuda may not support it; see `nvidia-smi -q`, and NVRM in dmesg")
    } else {
        (Severity::Warning, "in MIG mode with no instance, or failed to start; `nvidia-smi` and dmesg tell which")
    }
}
