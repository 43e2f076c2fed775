//! Compares the real runtime's answer with the kernel's files, for `visdev verify` and `visdev explain`.
//!
//! [`Verification`] sets a predicted list beside a probed one. [`missing_gpu_notes`] explains the GPUs that the kernel
//! shows and the runtime does not, and [`exclusive_mode_note`] reports a setting that only NVML knows. These two can
//! start further probes, which is why they are part of the tool and not of every query in the library.

use std::collections::BTreeMap;
use std::fmt;

use super::summary::heading;
use crate::advice::remarks;
use crate::list::List;
use crate::model::{Certainty, Code, Device, DeviceInfo, Error, Gpu, Note, Result, Severity, Source, Vendor};
use crate::output::json;
use crate::probe::{NvmlCard, NvmlQuestion};
use crate::query::Query;
use crate::text::{abbreviated_list, join};

/// The codes of the notes that say why a runtime was not asked, or did not answer.
const NO_ANSWER_CODES: [Code; 4] = [Code::NO_HELPER, Code::NO_RUNTIME, Code::PROBE_FAILED, Code::PROBE_UNSAFE];

/// The output of `visdev verify`. `Display` gives the text, and `Serialize` gives the JSON.
#[derive(serde::Serialize)]
pub struct Verification<'a> {
    format: u32,
    /// Whether the two lists have the same devices in the same order.
    pub agree: bool,
    predicted: &'a List,
    probed: &'a List,
    /// Notes on GPUs that are broken or missing, which may explain a difference. Empty if the lists agree.
    #[serde(skip)]
    pub faults: Vec<Note>,
}

impl<'a> Verification<'a> {
    /// Compares a list that was predicted without a probe with the list that `probe_query` gave.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if no runtime answered.
    pub fn new(predicted: &'a List, probed: &'a List, probe_query: &Query) -> Result<Self> {
        if probed.source() != Source::Runtime {
            let failure_notes = probed.notes().iter().filter(|note| NO_ANSWER_CODES.contains(&note.code));
            let reasons = join(failure_notes.map(Note::message), "; ");
            let reason = if reasons.is_empty() { "no runtime shows a GPU" } else { &reasons };
            return Err(Error::input(format!(
                "cannot verify the prediction, because there is no runtime to ask: {reason}"
            )));
        }
        let agree = predicted.startup() == probed.startup()
            && predicted.len() == probed.len()
            && predicted.iter().zip(probed).all(|(predicted, probed)| is_same_device(predicted, probed));
        let mut faults = Vec::new();
        if !agree {
            faults = remarks::bus_notes(probed.context(), probed.bus_gpus(), probed);
            faults.retain(|note| note.code == Code::OFF_THE_BUS);
            faults.extend(missing_gpu_notes(probe_query, probed)?);
        }
        Ok(Self { format: json::FORMAT_VERSION, agree, predicted, probed, faults })
    }
}

/// Returns whether the prediction of a device was right. UUIDs are compared only if the kernel's files gave one.
fn is_same_device(predicted: &Device, probed: &Device) -> bool {
    predicted.key() == probed.key()
        && predicted.tiles() == probed.tiles()
        && predicted.uuid().is_none_or(|uuid| probed.uuid() == Some(uuid))
}

fn device_cell(device: Option<&Device>) -> String {
    let Some(device) = device else { return "-".into() };
    let tiles = if device.tiles().is_empty() { String::new() } else { format!(" tiles {:?}", device.tiles()) };
    format!("{} {}{tiles}", device.key().or(device.name()).unwrap_or("?"), device.uuid().unwrap_or("(no UUID)"))
}

impl fmt::Display for Verification<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agree, predicted, probed, .. } = *self;
        writeln!(f, "predicted  {}\nprobed     {}", heading(predicted), heading(probed))?;
        let row_count = predicted.len().max(probed.len());
        let width = predicted.iter().map(|device| device_cell(Some(device)).len()).fold("PREDICTED".len(), usize::max);
        if row_count > 0 {
            writeln!(f, "\nORDINAL  {:width$}      PROBED", "PREDICTED")?;
        }
        for ordinal in 0..row_count {
            let left = predicted.get(ordinal);
            let right = probed.get(ordinal);
            let sign = match (left, right) {
                (Some(left), Some(right)) if is_same_device(left, right) => "==",
                _ => "!=",
            };
            writeln!(f, "{ordinal:<7}  {:width$}  {sign}  {}", device_cell(left), device_cell(right))?;
        }
        let conclusion = if agree {
            "The prediction agrees with the runtime."
        } else if !self.faults.is_empty() || probed.has_runtime_failed {
            "The runtime does not list some GPUs that the kernel shows. `visdev explain` gives the cause and a fix."
        } else if predicted.certainty() == Certainty::Unknown {
            "The runtime differs from the prediction, which was only a guess. By default, visdev asks the runtime in \
             such a case."
        } else {
            "The runtime differs from the prediction. Please report this, with the output of `visdev capture`."
        };
        writeln!(f, "\n{conclusion}")
    }
}

/// Returns a note about the visible NVIDIA GPUs that only one process may use at a time, if there are any. Only NVML
/// knows that mode, and NVML is asked only if `list` itself came from a probe.
pub fn exclusive_mode_note(list: &List) -> Option<Note> {
    if list.vendor() != Some(Vendor::Nvidia) || list.source() != Source::Runtime || list.is_empty() {
        return None;
    }
    let cards = list.ask_nvml(NvmlQuestion::Modes).ok()?;
    let is_exclusive = |device: &&DeviceInfo| cards.iter().any(|card| card.is_exclusive && card.is_card_of(device));
    let exclusive = abbreviated_list(list.iter().map(|device| &device.info).filter(is_exclusive));
    let message = format!(
        "{exclusive}: in exclusive-process mode, so a second process fails with \"CUDA-capable device(s) is/are \
         busy or unavailable\"; give each rank a GPU of its own, or use visdev-mps to share a GPU"
    );
    (!exclusive.is_empty()).then(|| Note::info(Code::EXCLUSIVE_PROCESS, message))
}

/// Returns notes about the GPUs that the kernel's files show but the runtime does not, one note for each cause. `list`
/// is the result of `query`. This takes up to two more probes: one without the masks, and one of NVML.
pub fn missing_gpu_notes(query: &Query, list: &List) -> Result<Vec<Note>> {
    // Under a mask, the runtime's answer does not show whether the hidden GPUs work. That still matters, because a
    // missing GPU changes what the mask's numbers refer to. So ask the runtime again without the masks.
    let visible = list.iter().map(|device| &device.info);
    if list.source() == Source::Runtime
        && list.prediction.is_masked()
        && !list.prediction.is_every_unmasked_device_in(visible)
    {
        return Ok(describe_missing_gpus(&Query { ignores_masks: true, ..query.clone() }.run()?));
    }
    Ok(describe_missing_gpus(list))
}

/// Why a runtime lacks a GPU. The derived order is the order of the notes.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cause {
    /// `Info` if the GPU is absent by design, and `Warning` if something is wrong.
    severity: Severity,
    explanation: &'static str,
}

impl Cause {
    fn info(explanation: &'static str) -> Self {
        Self { severity: Severity::Info, explanation }
    }

    fn warning(explanation: &'static str) -> Self {
        Self { severity: Severity::Warning, explanation }
    }
}

fn describe_missing_gpus(list: &List) -> Vec<Note> {
    // A GPU that has fallen off the bus has a note of its own.
    let has_fallen_off =
        |gpu: &Gpu| list.bus_gpus().iter().any(|card| Some(card.pci) == gpu.pci && card.has_fallen_off);
    let missing: Vec<&Gpu> =
        list.node.gpus.iter().filter(|gpu| gpu.is_missing_from_probe && !has_fallen_off(gpu)).collect();
    let Some(vendor) = list.vendor() else { return Vec::new() };
    if missing.is_empty() {
        return Vec::new();
    }
    let nvml_cards = if vendor == Vendor::Nvidia { list.ask_nvml(NvmlQuestion::Modes).ok() } else { None };

    let mut devices_by_cause: BTreeMap<Cause, Vec<DeviceInfo>> = BTreeMap::new();
    for gpu in missing {
        let device = DeviceInfo::from_gpu(&list.node, vendor, gpu);
        let cause = match vendor {
            Vendor::Nvidia => nvidia_cause(list, &device, nvml_cards.as_deref()),
            Vendor::Amd => Cause::warning(
                "ROCr skips a GPU that has an unknown architecture or failed to start; check that this version of \
                 ROCm supports the GPU, and look for amdgpu in dmesg",
            ),
            Vendor::Intel => Cause::warning(
                "Level Zero's driver does not support the GPU, or the GPU failed to start; update Intel's compute \
                 runtime, and look for i915 or xe in dmesg",
            ),
        };
        devices_by_cause.entry(cause).or_default().push(device);
    }
    let mut notes = Vec::new();
    for (Cause { severity, explanation }, devices) in devices_by_cause {
        let effect = if severity == Severity::Info { "" } else { ", so the later GPUs have lower numbers in a mask" };
        let message = format!(
            "{} does not report {}{effect}: {explanation}",
            list.runtime.display_name(),
            abbreviated_list(devices)
        );
        notes.push(Note::new(severity, Code::GPU_MISSING, message));
    }
    notes
}

/// Returns the most likely reason why CUDA lacks `device`. `nvml_cards` is `None` if NVML could not be asked.
fn nvidia_cause(list: &List, device: &DeviceInfo, nvml_cards: Option<&[NvmlCard]>) -> Cause {
    let nvml_card = nvml_cards.and_then(|cards| cards.iter().find(|card| card.is_card_of(device)));
    // A GPU that failed to start is absent from NVML's answer, and has no UUID in the kernel's files.
    let failed_to_start = nvml_card.is_none() && (nvml_cards.is_some() || device.uuid.is_none());
    if nvml_card.is_some_and(|card| card.is_in_mig_mode) {
        Cause::warning(
            "the GPU is in MIG mode, with no instance that this process may use; as root, create an instance with \
             `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off with `nvidia-smi -i ADDRESS -mig 0`",
        )
    } else if failed_to_start {
        Cause::warning("the GPU failed to start; look for NVRM in dmesg, and reset the GPU or reboot the node")
    } else if list.prediction.has_mixed_coherency {
        Cause::info("a process gets either coherent GPUs or PCIe cards, depending on CUDA_DEVICE_MODALITY")
    } else if list.node.has_mps_daemon {
        Cause::info("the clients of an MPS daemon get only the GPUs that the daemon was started with")
    } else if list.node.cards.iter().any(|card| !card.parts.is_empty()) {
        Cause::info("on a node with MIG instances, a process cannot see all GPUs at the same time")
    } else if nvml_card.is_some() {
        Cause::warning(
            "NVML reports the GPU, so this version of libcuda may not support it; run `nvidia-smi -q`, and look for \
             NVRM in dmesg",
        )
    } else {
        Cause::warning("the GPU is in MIG mode with no instance, or failed to start; check `nvidia-smi` and dmesg")
    }
}
