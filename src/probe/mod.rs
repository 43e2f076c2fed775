//! Probes: asking a real GPU runtime for its devices.
//!
//! visdev normally predicts the list from the kernel's files. A *probe* is needed when those files do not settle the
//! list, or when the user asks for one. This module has the machinery that all vendors share. The calls to each
//! vendor's API are in that vendor's back end.
//!
//! # Why a probe runs in a child process
//!
//! Starting a runtime cannot be undone. The runtime reads its masks for good and leaves threads behind, and CUDA no
//! longer works after a `fork`. A bad mask can even crash the runtime. None of this may happen to the *host*, the
//! program that called visdev.
//!
//! # The life of a probe
//!
//! 1. The query builds a [`ProbeRequest`], which says what to ask, and a `ChildOptions`, which has the child's
//!    environment and a deadline. `crate::caller` passes both to [`ask_child`].
//! 2. The parent finds a *helper*, a program that can serve as the child. The helper is the `visdev` tool if that is
//!    installed, and otherwise the host's own executable.
//! 3. The parent starts the helper with a command line such as `visdev --probe-child cuda 15 mig`, and with a pipe as
//!    file descriptor 3.
//! 4. The child writes a header line to the pipe, and calls the back end's `probe` function. That function loads the
//!    vendor's library with [`Library::open`], and calls the library through the macros [`call!`] and [`status!`].
//! 5. The child writes the [`Reply`] to the pipe as text, and exits at once.
//! 6. The parent parses the text. If only the header arrived and the child died, the runtime has crashed, which is a
//!    reply too. If the deadline passes, the parent kills the child and returns a warning in place of a reply.
//! 7. The query matches the devices of the reply with the kernel's files.
//!
//! Two cases need no child. With [`Probe::InProcess`], the host itself calls the back end's `probe` function. And a
//! runtime that the host has already started is found with [`Library::find_loaded`], and is asked directly.
//!
//! # Files
//!
//! | File | Job |
//! |---|---|
//! | `protocol.rs` | the request, the reply, and the reply's text format |
//! | `call.rs` | calling a C function of a loaded library, and checking the results |
//! | `linux/mod.rs` | the parent's side (steps 2, 3 and 6) |
//! | `linux/child.rs` | the child's side (steps 4 and 5) |
//! | `linux/spawn.rs` | starting a process and waiting for it, without disturbing the host |
//! | `linux/library.rs` | loading a shared library, or finding one that is already loaded |
//! | `other.rs` | stubs for other operating systems, where visdev loads no runtime |
#![allow(unsafe_code)]

mod call;
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_env = "gnu"), expect(dead_code, reason = "only glibc passes arguments to `.init_array`"))]
pub(crate) mod linux;
#[cfg(not(target_os = "linux"))]
mod other;
mod protocol;

pub(crate) use call::{call, check_count, list_handles, status, string_from_buffer, succeeded, symbol_name};
#[cfg(target_os = "linux")]
pub(crate) use linux::{Library, ask_child, serve};
#[cfg(not(target_os = "linux"))]
pub(crate) use other::{Library, ask_child, serve};
pub(crate) use protocol::{
    ChildOptions, Failure, Listing, NvmlCard, NvmlQuestion, OnWait, PROBE_CHILD_VARIABLE, ProbeMode, ProbeRequest,
    ProbeResult, Prober, Reply,
};

use crate::model::named_enum;

named_enum! {
    /// When to ask the real GPU runtime for its devices, instead of only predicting them from the kernel's files.
    ///
    /// If the calling process has already started the runtime, every mode except `Never` asks that runtime directly,
    /// and starts no child process. A runtime reads its masks when it starts, so the current environment may no longer
    /// describe its devices.
    Probe, "probe mode" {
        /// Ask the runtime in a child process, but only if the kernel's files do not settle the list.
        Auto = "auto",
        /// Ask the runtime in a child process, even if the kernel's files settle the list.
        Always = "always",
        /// Never ask the runtime.
        Never = "never",
        /// Like `Auto`, but ask in the calling process. The runtime then stays loaded and started in that process.
        InProcess = "in-process",
    }
}
