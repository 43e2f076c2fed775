//! The names of the vendors and of their runtimes. All else that concerns one is in its folder under `backend`.

use super::word::named_enum;

named_enum! {
    /// The vendor runtime whose view a list gives. A vendor's name, and `rocm`, parse as that vendor's main runtime.
    #[derive(Default)]
    Runtime, "runtime" {
        /// TargetSet by the hardware: the first of CUDA, HIP and Level Zero whose vendor has a discrete GPU, else any GPU.
        #[default]
        Auto = "auto",
        /// NVIDIA's CUDA.
        Cuda = "cuda" | "nvidia",
        /// AMD's HIP, which sits on ROCr.
        Hip = "hip" | "amd" | "rocm",
        /// AMD's HSA runtime.
        Rocr = "rocr",
        /// Intel's Level Zero.
        LevelZero = "level-zero" | "levelzero" | "level zero" | "intel",
        /// The GPUs of every OpenCL platform. Known by probe only.
        OpenCl = "opencl",
        /// The GPUs of SYCL's Level Zero back end, which are Level Zero's under `ONEAPI_DEVICE_SELECTOR`.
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
    /// The name for use in a sentence.
    pub(crate) fn title(self) -> &'static str {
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
    pub(crate) fn from_pci_id(id: u32) -> Option<Self> {
        match id {
            0x10de => Some(Self::Nvidia),
            0x1002 => Some(Self::Amd),
            0x8086 => Some(Self::Intel),
            _ => None,
        }
    }

    /// The name for use in a sentence.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Nvidia => "NVIDIA",
            Self::Amd => "AMD",
            Self::Intel => "Intel",
        }
    }
}
