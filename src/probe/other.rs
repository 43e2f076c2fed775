//! Stubs for operating systems other than Linux, where visdev loads no runtime and starts no child process.
//!
//! The items have the same signatures as those in `linux/`, so that the back ends compile on every system.

use std::ffi::{CStr, OsString, c_void};
use std::path::PathBuf;

use super::protocol::{ChildOptions, ProbeRequest, ProbeResult, Reply};
use crate::model::Note;

fn unsupported() -> Reply {
    Reply::Absent("visdev loads runtimes on Linux only".into())
}

pub(crate) fn ask_child(_: ProbeRequest, _: &ChildOptions) -> Result<Reply, Note> {
    Ok(unsupported())
}

pub(crate) fn serve(_: &[OsString], _: fn(ProbeRequest) -> Reply) {}

/// A library that can never be loaded.
pub(crate) struct Library;

impl Library {
    pub(crate) fn open(_: &[&str], _: &[PathBuf]) -> ProbeResult<Self> {
        Err(unsupported())
    }

    pub(crate) fn find_loaded<T>(_: &str, _: impl FnMut(&Self) -> Option<T>) -> Option<T> {
        None
    }

    pub(crate) fn symbol(&self, _: &CStr) -> ProbeResult<*mut c_void> {
        Err(unsupported())
    }
}
