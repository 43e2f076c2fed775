//! Fallbacks for systems other than Linux. `linux.rs` documents the functions.
//!
//! These systems have no GPU files in /sys, but visdev can still read a node file or a copy of a Linux node's files.

use std::fs::File;
use std::io;
use std::path::Path;

// Every existing file counts as accessible, and the process never counts as root.
pub(crate) use self::{exists as may_read, exists as may_read_and_write, is_privileged as is_root};
use crate::model::CpuSet;

pub(crate) fn exists(path: &Path) -> io::Result<()> {
    path.metadata().map(drop)
}

pub(crate) fn device_minor(_: &std::fs::Metadata) -> Option<u32> {
    None
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub(crate) fn os_string(bytes: &[u8]) -> std::ffi::OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub(crate) fn is_privileged() -> bool {
    false
}

/// Returns an id that no user has, because the processes under a copied /proc belong to another machine.
pub(crate) fn user() -> u32 {
    u32::MAX
}

pub(crate) fn affinity() -> io::Result<CpuSet> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn host_name() -> Vec<u8> {
    b"localhost".to_vec()
}

pub(crate) fn is_locked(_: &File) -> io::Result<bool> {
    Err(io::ErrorKind::Unsupported.into())
}
