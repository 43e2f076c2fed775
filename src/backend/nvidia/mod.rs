//! The back end for NVIDIA's GPUs, which predicts the devices that CUDA shows.
//!
//! # How CUDA finds and numbers GPUs
//!
//! 1. The kernel driver lists each GPU in /proc/driver/nvidia/gpus, and gives the GPU a device node, /dev/nvidiaN.
//! 2. CUDA skips every GPU whose device node the process may not use, for example because of a device cgroup.
//! 3. CUDA sorts the remaining GPUs: fastest first, or by PCI address if `CUDA_DEVICE_ORDER` is `PCI_BUS_ID`.
//! 4. CUDA applies the mask `CUDA_VISIBLE_DEVICES`, whose entries are either UUIDs or positions in the sorted list.
//!    The first entry that names no GPU ends the list.
//!
//! For example, take four identical GPUs, A to D in PCI order, and a device cgroup that denies A:
//!
//! ```text
//! after steps 2 and 3             0=B 1=C 2=D
//! CUDA_VISIBLE_DEVICES=2,0,7,1    2 keeps D, 0 keeps B, 7 ends the list, and 1 is never read
//! the program's ordinals          0=D 1=B
//! ```
//!
//! No kernel file tells the speed of a GPU or the UUID of a MIG instance. Where the list depends on such a fact, the
//! prediction records a `Doubt`, and the query probes: it asks the real CUDA library.
//!
//! # Terms
//!
//! - **libcuda** is the library with CUDA's driver API (`cuInit` and so on). libcuda is installed with the kernel
//!   driver and has the same version, such as 570, which NVIDIA also writes as R570.
//! - **NVML** (NVIDIA Management Library) is the library behind nvidia-smi. NVML ignores the mask.
//! - **MIG** (Multi-Instance GPU) splits a card into *GPU instances*, each with its own memory. A GPU instance holds
//!   one or more *compute instances*, and a compute instance is what CUDA shows as a device, with a UUID that starts
//!   with `MIG-`. A `DeviceInfo` has the id of the GPU instance in `part`, and that of the compute instance in
//!   `instance`.
//! - **MPS** (Multi-Process Service) is a daemon through which several processes run on one GPU at the same time.
//!   MPS can split a GPU into *locality domains*, each of which CUDA shows as a device.
//! - **NVLink** is a direct link from a GPU to another GPU, or to an **NVSwitch** that connects all the GPUs of a
//!   board.
//!
//! # Files
//!
//! | File | Job |
//! |---|---|
//! | `names.rs` | names the environment variables and the kernel's files |
//! | `read.rs` | reads the GPUs from the kernel's files (steps 1 and 2) |
//! | `predict.rs` | applies the order and the mask (steps 3 and 4), and records the doubts |
//! | `advice.rs` | writes the notes that are particular to NVIDIA |
//! | `normal_form.rs` | writes the mask that selects given devices |
//! | `probe.rs` | asks libcuda for its devices |
//! | `nvml.rs` | asks NVML for MIG instances, NVLinks and processes |
//! | `revise.rs` | explains the mask again with the help of libcuda's reply |

mod advice;
mod names;
mod normal_form;
mod nvml;
mod predict;
mod probe;
mod read;
mod revise;

pub(crate) use advice::may_support_mig;
pub(crate) use nvml::{ask_nvml, nvlinks};

use crate::backend::{Backend, Mask};
use crate::mask::Spelling;
use crate::model::{Runtime, Vendor};
use names::{CONTAINER_VARIABLE, CUDA_MASK, DEVICE_MODALITY, DEVICE_ORDER, DRIVER, MODPROBE, MPS_PIPE_DIRECTORY};

/// NVIDIA's back end. [`Backend`] documents each entry.
pub(super) static BACKEND: Backend = Backend {
    vendor: Some(Vendor::Nvidia),
    runtimes: &[Runtime::Cuda],
    drivers: &[DRIVER],
    module_loader: Some(MODPROBE),
    is_library_part_of_driver: true,
    missing_library_advice: "the library comes with NVIDIA's driver; for a container, use Docker's --gpus with the \
                             `compute` capability, or Apptainer's --nv",

    masks: &[Mask::new(CUDA_MASK, &[Runtime::Cuda])],
    main_mask: Some(CUDA_MASK),
    quda_masks: &[CUDA_MASK],
    other_variables: &[DEVICE_ORDER, DEVICE_MODALITY, MPS_PIPE_DIRECTORY, CONTAINER_VARIABLE],
    container_variable: Some(CONTAINER_VARIABLE),
    spellings: &[
        Spelling::visible_devices(CUDA_MASK, "CUDA"),
        Spelling { correct_name: DEVICE_ORDER, first_word: "CUDA", endings: &["DEVICE_ORDER"] },
    ],

    detect: read::detect,
    read: read::read,
    may_have_management_nics: advice::may_have_management_nics,

    predict: |node, _, env| predict::predict(node, env),

    check_other_variables: |context| Vec::from_iter(advice::check_device_order(context)),
    advise: |context, _| advice::advise(context),
    check_sharing: advice::check_mps_limit,
    normal_form: normal_form::normal_form,

    probe_mode: probe::probe_mode,
    probe: probe::probe,
    probe_links: Some(nvml::probe_links),
    has_started: probe::has_started,
    ask_started: |context, _| probe::ask_started(context),
    explain_failure: probe::explain_failure,
    identify: |node, device, _| probe::identify(node, device),
    number_parts: |_, devices| probe::number_locality_domains(devices),
    revise: revise::revise,
    spares: revise::spares,
    ..Backend::DEFAULT
};
