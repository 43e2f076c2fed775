//! Asking the real runtime, for when the kernel's files cannot settle a list.
#![allow(unsafe_code)]

pub(crate) mod merge;
pub(crate) mod reply;

#[cfg(target_os = "linux")]
mod child;
#[cfg(target_os = "linux")]
mod cuda;
#[cfg(target_os = "linux")]
mod helper;
#[cfg(target_os = "linux")]
mod hip;
#[cfg(target_os = "linux")]
mod hsa;
#[cfg(target_os = "linux")]
mod level_zero;
#[cfg(target_os = "linux")]
mod library;
#[cfg(target_os = "linux")]
mod nvml;
#[cfg(target_os = "linux")]
mod opencl;
#[cfg(target_os = "linux")]
mod process;

use std::ffi::OsString;
use std::time::Instant;

use crate::model::env::Variables;
use crate::model::words::Runtime;
#[cfg(target_os = "linux")]
pub(crate) use child::{ask_child, serve};
use reply::Reply;

#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Request {
    pub runtime: Runtime,
    /// MIG instances may be among the devices, so NVML is needed too.
    pub mig: bool,
}

/// How to start the child.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct Launch {
    pub env: Variables,
    /// `VISDEV_HELPER`.
    pub helper: Option<OsString>,
    /// `PATH`.
    pub search_path: Option<OsString>,
    pub deadline: Instant,
}

/// Loads and starts the runtime in this process, where it stays.
#[cfg(target_os = "linux")]
pub(crate) fn ask_here(request: Request) -> Reply {
    let outcome = match request.runtime {
        Runtime::Cuda => cuda::list(request.mig),
        Runtime::Hip => hip::list(),
        Runtime::Rocr => hsa::list(),
        Runtime::LevelZero => level_zero::list(),
        Runtime::OpenCl => opencl::list(),
        Runtime::Auto => Err(Reply::Absent("no runtime was named".into())),
    };
    outcome.map_or_else(|failure| failure, Reply::Listed)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn ask_here(_: Request) -> Reply {
    Reply::Absent("visdev loads runtimes on Linux only".into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn ask_child(request: Request, _: &Launch) -> Result<Reply, crate::model::note::Note> {
    Ok(ask_here(request))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn serve(_: &[OsString]) {}
