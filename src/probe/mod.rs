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
pub(crate) use reply::{Listing, NvmlCard, Probed, Reply};

use crate::model::{Environ, Runtime, named_enum};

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
    /// A word from the runtime's back end to its own probe.
    pub hint: Option<&'a str>,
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

impl NvmlQuestion {
    /// The hint that carries the question to the child.
    pub(crate) fn hint(self) -> &'static str {
        match self {
            Self::Modes => "nvml-modes",
            Self::Links => "nvml",
            Self::Processes => "nvml-processes",
        }
    }
}

impl ProbeRequest<'_> {
    pub(crate) fn nvml_question(&self) -> Option<NvmlQuestion> {
        let questions = [NvmlQuestion::Modes, NvmlQuestion::Links, NvmlQuestion::Processes];
        questions.into_iter().find(|question| self.hint == Some(question.hint()))
    }

    /// Who is asked, for use in a sentence.
    pub(crate) fn title(&self) -> &'static str {
        if self.nvml_question().is_some() { "NVML" } else { self.runtime.title() }
    }
}

/// Set in the child's environment. A library that is preloaded there may call visdev too, and must not start another.
pub(crate) const CHILD_MARK: &str = "VISDEV_IS_PROBE_CHILD";

/// How to start the child.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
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
