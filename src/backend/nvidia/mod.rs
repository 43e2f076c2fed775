//! NVIDIA's GPUs, as CUDA shows them.

mod advice;
mod device_nodes;
mod failure;
mod links;
mod mask;
mod mig;
mod normal;
mod nvml;
mod predict;
mod probe;
mod read;
mod revise;

pub(crate) use links::{ask_nvml, links};
pub(crate) use mig::may_support_mig;

use crate::backend::{Backend, Mask};
use crate::mask::Spelling;
use crate::model::{Runtime, Vendor};
use crate::probe::ProbeMode;

const DRIVER: &str = "nvidia";
const PROC: &str = "/proc/driver/nvidia";
const GPUS: &str = "/proc/driver/nvidia/gpus";
const VERSION: &str = "/sys/module/nvidia/version";
/// It is set-uid, and the libraries run it to load the module and to make device nodes.
const MODPROBE: &str = "/usr/bin/nvidia-modprobe";
const WSL_LIBRARIES: &str = "/usr/lib/wsl/lib";
const CONTROL: &str = "/dev/nvidiactl";
const UNIFIED_MEMORY: &str = "/dev/nvidia-uvm";

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ORDER: &str = "CUDA_DEVICE_ORDER";
/// Where a node has both coherent GPUs and PCIe cards, it chooses the kind that a process sees.
const MODALITY: &str = "CUDA_DEVICE_MODALITY";
const MPS_PIPES: &str = "CUDA_MPS_PIPE_DIRECTORY";
/// It tells a container runtime what to grant, and can disagree with what is visible inside.
const CONTAINER_GRANT: &str = "NVIDIA_VISIBLE_DEVICES";

const BY_ADDRESS: &str = "PCI_BUS_ID";
const BY_SPEED: &str = "FASTEST_FIRST";

pub(super) static BACKEND: Backend = Backend {
    vendor: Some(Vendor::Nvidia),
    runtimes: &[Runtime::Cuda],
    drivers: &[DRIVER],
    module_loader: Some(MODPROBE),
    masks: &[Mask::new(CUDA, &[Runtime::Cuda])],
    main_mask: Some(CUDA),
    quda_masks: &[CUDA],
    other_variables: &[ORDER, MODALITY, MPS_PIPES, CONTAINER_GRANT],
    spellings: &[
        Spelling::visible_devices(CUDA, "CUDA"),
        Spelling { meant: ORDER, head: "CUDA", tails: &["DEVICE_ORDER"] },
    ],
    missing_library_advice: "it comes with NVIDIA's driver, and a container gets it by Docker's --gpus with the `compute` \
                   capability, or by Apptainer's --nv",
    is_library_part_of_driver: true,
    container_variable: Some(CONTAINER_GRANT),

    detect: read::detect,
    read: read::read,
    may_have_management_nics: advice::may_manage_nvlink_over_nics,

    predict: |node, _, env| predict::predict(node, env),

    check_other_variables: |context| Vec::from_iter(advice::bad_order(context)),
    advise: |context, _| {
        advice::container_grant(context.env).into_iter().chain(advice::unknown_order(context.prediction)).collect()
    },
    check_sharing: advice::too_many_for_mps,
    normal_form: normal::write,

    probe_mode: probe::mode,
    probe: |request| match request.mode {
        ProbeMode::Nvml(question) => nvml::cards(question),
        mode => probe::list(mode),
    },
    probe_links: Some(links::probe_links),
    has_started: probe::has_started,
    ask_started: |context, _| probe::list_started(probe::mode(context)),
    explain_failure: failure::explain,
    identify: |node, device, _| probe::identify(node, device),
    number_parts: |_, devices| probe::number_locality_domains(devices),
    revise: revise::revise,
    spares: mig::spares,
    ..Backend::DEFAULT
};
