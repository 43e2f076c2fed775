//! AMD's GPUs, as ROCr shows them, and HIP on top of it.

mod architecture;
mod hip;
mod links;
mod normal;
mod partitions;
mod predict;
mod probe;
mod properties;
mod read;
mod rocr;

pub(crate) use links::links;

use super::{Descriptor, Mask};
use crate::backend::{Backend, Context, DriverState};
use crate::files::Reader;
use crate::mask::{MaskRequest, Spelling};
use crate::model::{Change, DeviceInfo, Env, Error, Node, Note, Prediction, Result, Runtime, Stage, Vendor};
use crate::probe::{ProbeRequest, Probed};

const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
/// HIP reads it, by its own rules, when its own variable is unset.
const CUDA: &str = "CUDA_VISIBLE_DEVICES";
/// Schedulers set it, but HIP never reads it.
const GPU_ORDINAL: &str = "GPU_DEVICE_ORDINAL";
const GFX_OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
/// With a KFD node's number after it, the override for that node alone.
const NODE_GFX_OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION_";
/// Moves the KFD topology, from ROCm 7.0 on.
const TOPOLOGY: &str = "HSA_MODEL_TOPOLOGY";

const DRIVER: &str = "amdgpu";
const KFD: &str = "/dev/kfd";
pub(crate) const KFD_NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// The runtimes whose mask a normal form can be asked to write.
pub(crate) const LAYERS: [&str; 2] = ["rocr", "hip"];

static DESCRIPTOR: Descriptor = Descriptor {
    vendor: Some(Vendor::Amd),
    runtimes: &[Runtime::Hip, Runtime::Rocr],
    drivers: &[DRIVER],
    // It is read for each card, since cards with one device id can be different products.
    name_file: Some("product_name"),
    masks: &[
        Mask::new(HIP, &[Runtime::Hip]),
        Mask::new(CUDA, &[Runtime::Hip]),
        Mask::new(ROCR, &[Runtime::Hip, Runtime::Rocr]),
        Mask { name: GPU_ORDINAL, read_by: &[], meant_for: Some("AMD's OpenCL") },
    ],
    main_mask: Some(ROCR),
    quda_masks: &[ROCR, HIP],
    other_variables: &[GFX_OVERRIDE, TOPOLOGY],
    variable_prefixes: &[NODE_GFX_OVERRIDE],
    spellings: &[Spelling::visible_devices(HIP, "HIP"), Spelling::visible_devices(ROCR, "ROCR")],
    install_dir_variable: Some("ROCM_PATH"),
    missing_library_advice: "install ROCm, in the container too, or set ROCM_PATH to its folder",
    ..Descriptor::EMPTY
};

pub(crate) fn check_layer(layer: Runtime) -> Result<()> {
    if LAYERS.contains(&layer.as_str()) {
        Ok(())
    } else {
        Err(Error::unknown_word("layer", layer.as_str().as_bytes(), &LAYERS))
    }
}

/// `rocm` names the runtime HIP, but here it is as likely a slip for `rocr`.
#[cfg(any(feature = "capi", feature = "cli"))]
pub(crate) fn parse_layer(text: &str) -> Result<Runtime> {
    let name = LAYERS.iter().find(|name| name.eq_ignore_ascii_case(text.trim()));
    name.ok_or_else(|| Error::unknown_word("layer", text.as_bytes(), &LAYERS))?.parse()
}

pub(super) struct Amd;

impl Backend for Amd {
    fn descriptor(&self) -> &'static Descriptor {
        &DESCRIPTOR
    }

    fn detect(&self, reader: &mut Reader, driver_state: DriverState) -> bool {
        read::detect(reader, driver_state)
    }

    fn read(&self, reader: &mut Reader, node: &mut Node, _: &Env) {
        read::read(reader, node);
    }

    fn has_discrete_gpu(&self, node: &Node) -> bool {
        node.gpus.iter().any(|gpu| !gpu.is_integrated)
    }

    fn predict(&self, node: &Node, runtime: Runtime, env: &Env) -> Prediction {
        predict::predict(node, runtime, env)
    }

    fn crashing_variable(&self, env: &Env) -> Option<&'static str> {
        predict::crashing_variable(env)
    }

    fn check_modifiers(&self, context: Context) -> Vec<Note> {
        Vec::from_iter(architecture::garbled_override(context.env))
    }

    fn advise(&self, context: Context, _: bool) -> Vec<Note> {
        Vec::from_iter(architecture::override_of_several(context))
    }

    fn set_mask(&self, context: Context, stage: &Stage, mask: Option<&str>) -> Change {
        normal::set_mask(context, stage, mask)
    }

    fn normal_form(&self, context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
        normal::write(context, wanted, cleared)
    }

    fn has_started(&self) -> bool {
        probe::has_started()
    }

    fn ask_started(&self, context: Context, changed: Option<&[String]>) -> Option<Probed> {
        probe::list_started(context, changed)
    }

    fn probe(&self, request: ProbeRequest) -> Probed {
        probe::list(request)
    }

    fn explain_failure(&self, _: &mut Reader, why: &str) -> Option<String> {
        let meaning = "ROCr cannot use /dev/kfd or a render node; check that amdgpu is loaded, and look in dmesg";
        (why == "hsa_init returned 0x1008").then(|| meaning.into())
    }

    fn identify(&self, node: &Node, device: &mut DeviceInfo, guess: Option<&DeviceInfo>) {
        partitions::identify(node, device, guess);
    }
}
