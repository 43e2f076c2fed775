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

pub(crate) use advice::{may_manage_nvlink_over_nics, too_many_for_mps};
pub(crate) use links::links;
#[cfg(feature = "cli")]
pub(crate) use mig::may_support_mig;

use super::{Descriptor, Mask};
use crate::backend::{Backend, Context, DriverState, Revision};
use crate::files::Reader;
use crate::mask::{MaskRequest, Spelling};
use crate::model::{Change, DeviceInfo, Env, Node, Note, Prediction, Result, Runtime, Vendor};
use crate::probe::{ProbeRequest, Probed, Reply};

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
pub(crate) const CONTAINER_GRANT: &str = "NVIDIA_VISIBLE_DEVICES";

const BY_ADDRESS: &str = "PCI_BUS_ID";
const BY_SPEED: &str = "FASTEST_FIRST";

static DESCRIPTOR: Descriptor = Descriptor {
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
    ..Descriptor::EMPTY
};

pub(super) struct Nvidia;

impl Backend for Nvidia {
    fn descriptor(&self) -> &'static Descriptor {
        &DESCRIPTOR
    }

    fn detect(&self, reader: &mut Reader, driver_state: DriverState) -> bool {
        read::detect(reader, driver_state)
    }

    fn read(&self, reader: &mut Reader, node: &mut Node, env: &Env) {
        read::read(reader, node, env);
    }

    fn predict(&self, node: &Node, _: Runtime, env: &Env) -> Prediction {
        predict::predict(node, env)
    }

    fn check_modifiers(&self, context: Context) -> Vec<Note> {
        advice::bad_order(context).into_iter().collect()
    }

    fn advise(&self, context: Context, _: bool) -> Vec<Note> {
        advice::container_grant(context.env).into_iter().chain(advice::unknown_order(context.prediction)).collect()
    }

    fn normal_form(&self, context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
        normal::write(context, wanted, cleared)
    }

    fn probe_hint(&self, context: Context) -> Option<&'static str> {
        probe::hint(context)
    }

    fn has_started(&self) -> bool {
        probe::has_started()
    }

    fn ask_started(&self, context: Context, _: Option<&[String]>) -> Option<Probed> {
        probe::list_started(probe::hint(context))
    }

    fn probe(&self, request: ProbeRequest) -> Probed {
        request.nvml_question().map_or_else(|| probe::list(request.hint), nvml::cards)
    }

    fn explain_failure(&self, reader: &mut Reader, why: &str) -> Option<String> {
        failure::explain(reader, why)
    }

    fn identify(&self, node: &Node, device: &mut DeviceInfo, _: Option<&DeviceInfo>) {
        probe::identify(node, device);
    }

    fn revise(&self, context: Context, reply: &Reply) -> Option<Revision> {
        revise::revise(context, reply)
    }

    fn spares(&self, context: Context, reply: &Reply) -> Vec<DeviceInfo> {
        mig::spares(context, reply)
    }
}
