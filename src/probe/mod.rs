//! Asking a real runtime: loading its library, and the child process that keeps it out of the caller's.
#![allow(unsafe_code)]

#[cfg_attr(not(target_os = "linux"), path = "no_child.rs")]
mod child;
#[cfg(target_os = "linux")]
mod helper;
mod library;
#[cfg(target_os = "linux")]
mod loaded;
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_env = "gnu"), expect(dead_code, reason = "only glibc passes the entry its arguments"))]
pub(crate) mod own_executable;
mod reply;
#[cfg(target_os = "linux")]
mod spawn;

use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

pub(crate) use child::ask_child;
#[cfg(feature = "cli")]
pub(crate) use child::serve;
pub(crate) use library::{Library, c_text, call, handles, plausible, status, succeeded};
pub(crate) use reply::{Failure, Listing, NvmlCard, Probed, Reply};

use crate::model::{Environ, Note, Runtime, named_enum};

named_enum! {
    /// When to ask the real runtime.
    ///
    /// In every mode but `Never`, a runtime that has already started in this process is asked in place, and no process
    /// is started. That runtime read its masks when it started, so the environment may no longer describe it.
    Probe, "probe mode" {
        /// In a child process, if the kernel's files do not settle the list.
        Auto = "auto",
        /// In a child process, whatever the kernel's files say.
        Always = "always",
        /// Never.
        Never = "never",
        /// As `Auto`, but in the calling process, where the runtime then stays loaded and started.
        InProcess = "in-process",
    }
}

#[derive(Clone, Copy)]
pub(crate) struct ProbeRequest<'a> {
    pub runtime: Runtime,
    pub mode: ProbeMode,
    /// The folder that the vendor's software is installed in, if a variable names one.
    pub home: Option<&'a Path>,
}

/// What NVML is asked about each of NVIDIA's cards, apart from its MIG mode. Such a probe does not start CUDA.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NvmlQuestion {
    /// The card's compute mode, which takes the fewest calls.
    Modes,
    Links,
    Processes,
}

/// What a probe asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeMode {
    /// The runtime's devices.
    Devices,
    /// CUDA's devices, some of which may be MIG instances. NVML is then asked where each instance sits on its card.
    DevicesWithMig,
    /// NVML's view of the cards. CUDA is not started.
    Nvml(NvmlQuestion),
}

impl ProbeMode {
    /// Each mode with its argument on the child's command line. The child may be another release of visdev, so these
    /// arguments must never change.
    const ARGUMENTS: [(Self, &str); 5] = [
        (Self::Devices, ""),
        (Self::DevicesWithMig, "mig"),
        (Self::Nvml(NvmlQuestion::Modes), "nvml-modes"),
        (Self::Nvml(NvmlQuestion::Links), "nvml"),
        (Self::Nvml(NvmlQuestion::Processes), "nvml-processes"),
    ];

    fn as_argument(self) -> &'static str {
        Self::ARGUMENTS.iter().find(|(mode, _)| *mode == self).map_or("", |(_, argument)| argument)
    }

    /// An argument that only a later release knows gives the plain list of devices.
    fn from_argument(argument: &str) -> Self {
        Self::ARGUMENTS.iter().find(|(_, known)| *known == argument).map_or(Self::Devices, |&(mode, _)| mode)
    }
}

/// Runs a probe in the way that the query's options say. Returns `None` if the options forbid probes, and otherwise the
/// reply, or a note on why there is no reply.
pub(crate) type Prober<'a> = &'a dyn Fn(ProbeRequest) -> Option<Result<Reply, Note>>;

impl ProbeRequest<'_> {
    /// Who is asked, for use in a sentence.
    pub(crate) fn title(&self) -> &'static str {
        if matches!(self.mode, ProbeMode::Nvml(_)) { "NVML" } else { self.runtime.title() }
    }
}

/// Set in the child's environment. A library that is preloaded there may call visdev too, and must not start another.
pub(crate) const CHILD_MARK: &str = "VISDEV_IS_PROBE_CHILD";

/// How to start the child.
pub(crate) struct Launch {
    pub environ: Environ,
    /// `VISDEV_HELPER`.
    pub helper: Option<OsString>,
    /// `PATH`.
    pub search_path: Option<OsString>,
    pub deadline: Instant,
    pub on_wait: Option<OnWait>,
}

/// Told who is being waited for, and for how many seconds at most, once an answer is slow to come.
pub(crate) type OnWait = fn(&str, &str);
