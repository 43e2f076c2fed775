//! Enums that have one name each, the same in Rust, C, flags and JSON.

use std::{fmt, str::FromStr};

use super::text::quoted;
use crate::error::{Error, Result};

macro_rules! words {
    ($(#[$meta:meta])* $type:ident, $what:literal { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type { $($(#[$doc])* $variant,)+ }

        impl $type {
            /// The name that C, the command line and JSON use.
            pub fn as_str(self) -> &'static str {
                self.with_nul().trim_end_matches('\0')
            }

            pub(crate) fn with_nul(self) -> &'static str {
                match self { $(Self::$variant => concat!($word, "\0"),)+ }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(unknown_word($what, text, &[$($word),+])),
                }
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }
    };
}

fn unknown_word(what: &str, text: &str, words: &[&str]) -> Error {
    Error::argument(format!("unknown {what} {}: use one of {}", quoted(text), words.join(", ")))
}

words! {
    /// The vendor runtime whose view a list gives.
    #[derive(Default)]
    Runtime, "runtime" {
        /// Chosen by the hardware: the first of CUDA, HIP and Level Zero whose vendor has a discrete GPU, else any GPU.
        #[default]
        Auto = "auto",
        /// NVIDIA's CUDA.
        Cuda = "cuda",
        /// AMD's HIP, which sits on ROCr.
        Hip = "hip",
        /// AMD's HSA runtime.
        Rocr = "rocr",
        /// Intel's Level Zero.
        LevelZero = "level-zero",
        /// The GPUs of every OpenCL platform. Known by probe only.
        OpenCl = "opencl",
    }
}

words! {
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

words! {
    /// When to ask the real runtime.
    Probe, "probe mode" {
        /// In a child process, if the answer would be unknown.
        Auto = "auto",
        /// In a child process, whatever the kernel's files say.
        Always = "always",
        /// Never.
        Never = "never",
        /// As `Auto`, but in the calling process, where the runtime then stays loaded and started.
        InProcess = "in-process",
    }
}

words! {
    /// Where a list came from.
    Source, "source" {
        /// Predicted from the kernel's files.
        Kernel = "kernel",
        /// Reported by the real runtime.
        Runtime = "runtime",
        /// Replayed from a node file or an example.
        File = "file",
    }
}

words! {
    /// How far a list can be trusted.
    Certainty, "certainty" {
        /// Documented, recorded from the runtime, or probed.
        Exact = "exact",
        /// Rests on something that nobody promises. A note says what.
        Assumed = "assumed",
        /// Not settled. The devices are a best guess, and look-ups and picks fail.
        Unknown = "unknown",
    }
}

words! {
    /// Whether the runtime will start.
    Startup, "start-up" {
        /// It starts, though it may find no device.
        Ok = "ok",
        /// Its start-up aborts or breaks. The list is empty and an error note says why.
        Fails = "fails",
    }
}

words! {
    /// How much a note matters.
    #[derive(PartialOrd, Ord)]
    Severity, "severity" {
        /// Nothing is wrong.
        Info = "info",
        /// The result is probably not what was meant.
        Warning = "warning",
        /// The process gets no GPU, or crashes.
        Error = "error",
    }
}

words! {
    /// How a rank's device is chosen.
    #[derive(Default)]
    Policy, "policy" {
        /// Local rank modulo the number of devices.
        #[default]
        RoundRobin = "round-robin",
        /// Neighbouring ranks share a device. Needs the local size.
        Block = "block",
        /// The device nearest to the rank's CPUs.
        Closest = "closest",
        /// The device that Kokkos would choose from its `KOKKOS_` variables.
        Kokkos = "kokkos",
    }
}

words! {
    /// What a binding does to the masks.
    #[derive(Default)]
    Bind, "binding" {
        /// Leaves the rank its one device, as ordinal 0.
        #[default]
        Only = "only",
        /// Leaves the masks alone, so the rank's peers stay visible.
        None = "none",
    }
}

words! {
    /// The syntax of [`Change::script`](crate::Change::script).
    #[derive(Default)]
    Shell, "shell" {
        /// sh, bash, zsh and ksh.
        #[default]
        Sh = "sh",
        /// csh and tcsh.
        Csh = "csh",
    }
}

words! {
    /// The launcher that gave a rank its local rank.
    Launcher, "launcher" {
        /// PyTorch's `torchrun`.
        Torchrun = "torchrun",
        /// Open MPI.
        OpenMpi = "open-mpi",
        /// MVAPICH2.
        Mvapich2 = "mvapich2",
        /// Hydra: MPICH, Intel MPI and MVAPICH 4.
        Hydra = "hydra",
        /// IBM's `jsrun`.
        Jsrun = "jsrun",
        /// HPE's PALS.
        Pals = "pals",
        /// Cray PMI.
        CrayPmi = "cray-pmi",
        /// Flux.
        Flux = "flux",
        /// Slurm's `srun`.
        Slurm = "slurm",
    }
}

words! {
    /// What lies between two PCI devices, nearest first, in the terms of `nvidia-smi topo -m`.
    #[derive(PartialOrd, Ord)]
    Distance, "distance" {
        /// At most one PCIe switch.
        Pix = "PIX",
        /// Several PCIe switches.
        Pxb = "PXB",
        /// A PCIe host bridge.
        Phb = "PHB",
        /// The link between host bridges of one NUMA node.
        Node = "NODE",
        /// The link between NUMA nodes.
        Sys = "SYS",
    }
}

impl Certainty {
    pub(crate) fn weakest(self, other: Self) -> Self {
        if self == Self::Exact || other == Self::Unknown { other } else { self }
    }
}

impl Runtime {
    pub(crate) fn vendor(self) -> Option<Vendor> {
        match self {
            Self::Cuda => Some(Vendor::Nvidia),
            Self::Hip | Self::Rocr => Some(Vendor::Amd),
            Self::LevelZero => Some(Vendor::Intel),
            Self::Auto | Self::OpenCl => None,
        }
    }

    /// The name for use in a sentence.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Auto => "a program",
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
            Self::Rocr => "ROCr",
            Self::LevelZero => "Level Zero",
            Self::OpenCl => "OpenCL",
        }
    }
}

impl Vendor {
    pub(crate) const ALL: [Self; 3] = [Self::Nvidia, Self::Amd, Self::Intel];

    pub(crate) fn from_pci_id(id: u32) -> Option<Self> {
        match id {
            0x10de => Some(Self::Nvidia),
            0x1002 => Some(Self::Amd),
            0x8086 => Some(Self::Intel),
            _ => None,
        }
    }

    pub(crate) fn runtime(self) -> Runtime {
        match self {
            Self::Nvidia => Runtime::Cuda,
            Self::Amd => Runtime::Hip,
            Self::Intel => Runtime::LevelZero,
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
