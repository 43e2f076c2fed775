//! The names of AMD's environment variables and files, which the other modules of this back end share.

// Environment variables.

pub(super) const ROCR_MASK: &str = "ROCR_VISIBLE_DEVICES";
pub(super) const HIP_MASK: &str = "HIP_VISIBLE_DEVICES";
/// HIP reads this mask when [`HIP_MASK`] is unset, and parses the value by HIP's rules and not by CUDA's.
pub(super) const CUDA_MASK: &str = "CUDA_VISIBLE_DEVICES";
/// The mask of AMD's OpenCL. Schedulers set this variable too, but HIP never reads it.
pub(super) const OPENCL_MASK: &str = "GPU_DEVICE_ORDINAL";
/// Makes ROCr treat every GPU as the given architecture, such as `10.3.0`. People set this for unsupported GPUs.
pub(super) const GFX_OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
/// Followed by the number of a KFD node, overrides the architecture of that GPU alone.
pub(super) const GFX_OVERRIDE_PREFIX: &str = "HSA_OVERRIDE_GFX_VERSION_";
/// Makes ROCr read the KFD nodes from another directory, from ROCm 7.0 on.
pub(super) const TOPOLOGY_OVERRIDE: &str = "HSA_MODEL_TOPOLOGY";

// The kernel driver and its files.

pub(super) const DRIVER: &str = "amdgpu";
/// The device that ROCr needs whichever GPU it uses.
pub(super) const KFD_DEVICE: &str = "/dev/kfd";
/// Has one directory for each KFD node, named `0`, `1` and so on.
pub(crate) const KFD_NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
