//! The names of NVIDIA's environment variables and files, which the other modules of this back end share.

// Environment variables.

pub(super) const CUDA_MASK: &str = "CUDA_VISIBLE_DEVICES";
/// Chooses the order that the mask's numbers refer to. The valid values are [`PCI_BUS_ID`] and [`FASTEST_FIRST`].
pub(super) const DEVICE_ORDER: &str = "CUDA_DEVICE_ORDER";
pub(super) const PCI_BUS_ID: &str = "PCI_BUS_ID";
pub(super) const FASTEST_FIRST: &str = "FASTEST_FIRST";
/// Chooses which kind of GPU a process sees, on a node that has both PCIe cards and cache-coherent GPUs such as the
/// GH200.
pub(super) const DEVICE_MODALITY: &str = "CUDA_DEVICE_MODALITY";
/// Names the directory in which CUDA looks for an MPS daemon.
pub(super) const MPS_PIPE_DIRECTORY: &str = "CUDA_MPS_PIPE_DIRECTORY";
/// Tells a container runtime which GPUs to put in a container. CUDA does not read this variable, and the value can
/// disagree with what is visible inside the container.
pub(super) const CONTAINER_VARIABLE: &str = "NVIDIA_VISIBLE_DEVICES";

// The kernel driver and its files.

pub(super) const DRIVER: &str = "nvidia";
pub(super) const DRIVER_VERSION_FILE: &str = "/sys/module/nvidia/version";
pub(super) const PROC_DIR: &str = "/proc/driver/nvidia";
/// Has one directory for each GPU, named for the GPU's PCI address.
pub(super) const GPUS_DIR: &str = "/proc/driver/nvidia/gpus";
/// The control device. A process that cannot use this device finds no GPU.
pub(super) const CONTROL_DEVICE: &str = "/dev/nvidiactl";
/// The device for unified memory. In a process that cannot use this device, CUDA fails to start.
pub(super) const UVM_DEVICE: &str = "/dev/nvidia-uvm";

// Installed software.

/// A set-uid program that NVIDIA's libraries run to load the kernel module and to create missing device nodes.
pub(super) const MODPROBE: &str = "/usr/bin/nvidia-modprobe";
/// Where WSL (Windows Subsystem for Linux) keeps libcuda and NVML.
pub(super) const WSL_LIBRARY_DIR: &str = "/usr/lib/wsl/lib";
