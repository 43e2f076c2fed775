//! The back end for AMD's GPUs, which predicts the devices that ROCr and HIP show.
//!
//! # How ROCm finds and numbers GPUs
//!
//! The GPUs pass through four steps. Each step numbers the GPUs that the previous step left, starting again from 0.
//!
//! 1. ROCr takes the GPUs that the process may use, in the order of their KFD nodes. That need not be PCI order.
//! 2. ROCr applies `ROCR_VISIBLE_DEVICES`.
//! 3. ROCr drops every GPU whose architecture it does not know.
//! 4. HIP applies `HIP_VISIBLE_DEVICES`, or `CUDA_VISIBLE_DEVICES` if HIP's own variable is unset.
//!
//! For example, take four GPUs, A to D in KFD order:
//!
//! ```text
//! after step 1                0=A 1=B 2=C 3=D
//! ROCR_VISIBLE_DEVICES=2,3    0=C 1=D            ROCr's list
//! HIP_VISIBLE_DEVICES=1       0=D                HIP's list
//! ```
//!
//! With `2,3` in both variables HIP shows no GPU, because only the numbers 0 and 1 are left for the second mask.
//!
//! # Terms
//!
//! - **ROCm** is AMD's whole software stack for computing on GPUs, and gives the version numbers, such as 6.3.
//! - **KFD** (Kernel Fusion Driver) is the compute interface of the kernel driver amdgpu. KFD describes the machine in
//!   sysfs as numbered *KFD nodes*, one for each CPU NUMA node and one for each GPU. In this back end, a plain `node`
//!   is still the whole machine.
//! - A **render node** is the device file of one GPU, such as /dev/dri/renderD128.
//! - **ROCr** is the low-level runtime, which implements the **HSA** API and so has names that start with `hsa`.
//! - **HIP** is the CUDA-like runtime that most programs use. HIP runs on top of ROCr, as do AMD's OpenCL and OpenMP.
//!   ROCr and HIP are the two *layers*, each with its own mask.
//! - A **partition** is a share of a card that the runtimes show as a GPU of its own. An MI300X can have up to eight.
//! - **XGMI**, also called Infinity Fabric, is AMD's direct link between GPUs.
//!
//! # Files
//!
//! | File | Job |
//! |---|---|
//! | `names.rs` | names the environment variables and the kernel's files |
//! | `read.rs` | reads the GPUs (step 1) and their XGMI links from the KFD nodes |
//! | `partitions.rs` | works out which GPUs are partitions, and of which card |
//! | `architecture.rs` | knows which architectures ROCm supports (step 3), and checks overrides of the architecture |
//! | `predict.rs` | applies the masks (steps 2 and 4), and records the doubts |
//! | `normal_form.rs` | writes the masks that select given devices |
//! | `probe.rs` | asks the real ROCr or HIP for its devices |

mod architecture;
mod names;
mod normal_form;
mod partitions;
mod predict;
mod probe;
mod read;

pub(crate) use names::KFD_NODES;
pub(crate) use normal_form::{LAYERS, check_layer, parse_layer};

use crate::backend::{Backend, Mask};
use crate::mask::Spelling;
use crate::model::{Runtime, Vendor};
use names::{
    CUDA_MASK, DRIVER, GFX_OVERRIDE, GFX_OVERRIDE_PREFIX, HIP_MASK, OPENCL_MASK, ROCR_MASK, TOPOLOGY_OVERRIDE,
};

/// AMD's back end. [`Backend`] documents each entry.
pub(super) static BACKEND: Backend = Backend {
    vendor: Some(Vendor::Amd),
    runtimes: &[Runtime::Hip, Runtime::Rocr],
    drivers: &[DRIVER],
    // This file is read for each card, because cards with the same PCI device id can be different products.
    name_file: Some("product_name"),
    missing_library_advice: "install ROCm (inside the container, if you use one), or set ROCM_PATH to ROCm's directory",

    masks: &[
        Mask::new(HIP_MASK, &[Runtime::Hip]),
        Mask::new(CUDA_MASK, &[Runtime::Hip]),
        Mask::new(ROCR_MASK, &[Runtime::Hip, Runtime::Rocr]),
        Mask { name: OPENCL_MASK, read_by: &[], meant_for: Some("AMD's OpenCL") },
    ],
    main_mask: Some(ROCR_MASK),
    quda_masks: &[ROCR_MASK, HIP_MASK],
    other_variables: &[GFX_OVERRIDE, TOPOLOGY_OVERRIDE],
    variable_prefixes: &[GFX_OVERRIDE_PREFIX],
    install_dir_variable: Some("ROCM_PATH"),
    spellings: &[Spelling::visible_devices(HIP_MASK, "HIP"), Spelling::visible_devices(ROCR_MASK, "ROCR")],

    detect: read::detect,
    read: |reader, node, _| read::read(reader, node),
    has_discrete_gpu: |node| node.gpus.iter().any(|gpu| !gpu.is_integrated),
    read_links: read::read_links,

    predict: predict::predict,
    crashing_variable: predict::crashing_variable,

    check_other_variables: |context| Vec::from_iter(architecture::check_empty_override(context.env)),
    advise: |context, _| Vec::from_iter(architecture::check_override_of_mixed_gpus(context)),
    set_mask: normal_form::set_mask,
    normal_form: normal_form::normal_form,

    probe: probe::probe,
    has_started: probe::has_started,
    ask_started: probe::ask_started,
    explain_failure: |_, function, status| probe::explain_failure(function, status),
    identify: partitions::identify,
    number_parts: partitions::number_first_partitions,
    ..Backend::DEFAULT
};
