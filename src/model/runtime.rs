//! The GPU vendors and their runtimes. Only their names are here: all other knowledge of a vendor is in `backend`.

use super::macros::named_enum;

named_enum! {
    /// The GPU runtime whose devices a list describes.
    ///
    /// When parsed from a string, a vendor's name means that vendor's main runtime, and `rocm` means HIP.
    #[derive(Default)]
    Runtime, "runtime" {
        /// Chooses CUDA, HIP or Level Zero from the node's hardware: the first of these whose vendor has a discrete
        /// GPU, or otherwise the first whose vendor has any GPU.
        #[default]
        Auto = "auto",
        /// NVIDIA's CUDA.
        Cuda = "cuda" | "nvidia",
        /// AMD's HIP, which is built on ROCr.
        Hip = "hip" | "amd" | "rocm",
        /// AMD's HSA runtime.
        Rocr = "rocr",
        /// Intel's Level Zero.
        LevelZero = "level-zero" | "levelzero" | "level zero" | "intel",
        /// The GPUs of every OpenCL platform. visdev cannot predict these, and has to ask OpenCL.
        OpenCl = "opencl",
        /// The GPUs of SYCL's Level Zero back end: Level Zero's devices, filtered by `ONEAPI_DEVICE_SELECTOR`.
        Sycl = "sycl",
    }
}

named_enum! {
    /// The maker of a GPU.
    #[derive(PartialOrd, Ord)]
    Vendor, "vendor" {
        /// NVIDIA.
        Nvidia = "nvidia",
        /// AMD.
        Amd = "amd",
        /// Intel.
        Intel = "intel",
    }
}

impl Runtime {
    /// Returns the name as a message writes it, such as "Level Zero".
    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Auto => "a program",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Rocr => "ROCr",
            Self::LevelZero => "Level Zero",
            Self::OpenCl => "OpenCL",
            Self::Sycl => "SYCL",
        }
    }
}

impl Vendor {
    /// Returns the vendor with this PCI vendor id, or `None` if visdev does not support the vendor.
    pub(crate) fn from_pci_id(id: u32) -> Option<Self> {
        match id {
            0x10de => Some(Self::Nvidia),
            0x1002 => Some(Self::Amd),
            0x8086 => Some(Self::Intel),
            _ => None,
        }
    }

    /// Returns the name as a message writes it, such as "NVIDIA".
    pub(crate) fn display_name(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
        }
    }
}
