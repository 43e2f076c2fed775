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

use crate::backend::{Backend, Mask};
use crate::mask::Spelling;
use crate::model::{Error, Result, Runtime, Vendor};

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

pub(super) static BACKEND: Backend = Backend {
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

    detect: read::detect,
    read: |reader, node, _| read::read(reader, node),
    has_discrete_gpu: |node| node.gpus.iter().any(|gpu| !gpu.is_integrated),
    read_links: links::links,

    predict: predict::predict,
    crashing_variable: predict::crashing_variable,

    check_other_variables: |context| Vec::from_iter(architecture::garbled_override(context.env)),
    advise: |context, _| Vec::from_iter(architecture::override_of_several(context)),
    set_mask: normal::set_mask,
    normal_form: normal::write,

    probe: probe::list,
    has_started: probe::has_started,
    ask_started: probe::list_started,
    explain_failure: |_, function, status| probe::explain_failure(function, status),
    identify: partitions::identify,
    number_parts: partitions::number_first_partitions,
    ..Backend::DEFAULT
};

pub(crate) fn check_layer(layer: Runtime) -> Result<()> {
    if LAYERS.contains(&layer.as_str()) {
        Ok(())
    } else {
        Err(Error::unknown_word("layer", layer.as_str().as_bytes(), &LAYERS))
    }
}

/// `rocm` names the runtime HIP, but here it is as likely a slip for `rocr`.
pub(crate) fn parse_layer(text: &str) -> Result<Runtime> {
    let name = LAYERS.iter().find(|name| name.eq_ignore_ascii_case(text.trim()));
    name.ok_or_else(|| Error::unknown_word("layer", text.as_bytes(), &LAYERS))?.parse()
}
