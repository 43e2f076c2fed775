//! The calls as Linux has them.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString, c_int, c_ulong};
use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::model::CpuSet;

fn access(path: &Path, mode: c_int) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `path` is a C string that outlives the call.
    while unsafe { libc::access(path.as_ptr(), mode) } != 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Consults the device cgroup as `open` would, but wakes no GPU.
pub(crate) fn may_read_and_write(path: &Path) -> io::Result<()> {
    access(path, libc::R_OK | libc::W_OK)
}

pub(crate) fn may_read(path: &Path) -> io::Result<()> {
    access(path, libc::R_OK)
}

pub(crate) fn device_minor(file: &Metadata) -> Option<u32> {
    file.file_type().is_char_device().then(|| libc::minor(file.rdev()))
}

pub(crate) fn exists(path: &Path) -> io::Result<()> {
    access(path, libc::F_OK)
}

pub(crate) fn is_program(path: &Path) -> bool {
    access(path, libc::X_OK).is_ok() && path.is_file()
}

/// Does not wait, should the path turn out to be a FIFO.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}

/// Whether the process is set-uid or the like, and so must not trust its environment.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: takes and returns plain numbers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub(crate) fn user() -> u32 {
    // SAFETY: takes nothing, and cannot fail.
    unsafe { libc::geteuid() }
}

pub(crate) fn is_root() -> bool {
    user() == 0
}

/// The CPUs that the calling thread may run on.
pub(crate) fn affinity() -> io::Result<CpuSet> {
    // cpu_set_t stops at 1024 CPUs, and kernels are built for more.
    let mut words: Vec<c_ulong> = vec![0; 65536 / c_ulong::BITS as usize];
    // SAFETY: the size given is that of the buffer.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&words[..]), words.as_mut_ptr().cast()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let mut cpus = Vec::new();
    for (first, word) in (0..).step_by(c_ulong::BITS as usize).zip(words).filter(|&(_, word)| word != 0) {
        cpus.extend((0..c_ulong::BITS).filter(|bit| word >> bit & 1 == 1).map(|bit| first + bit));
    }
    Ok(cpus.into_iter().collect())
}

pub(crate) fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the size given leaves the last byte of the buffer zero. On failure the name stays empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

/// Whether another process holds a POSIX lock on the file. It takes none, and never waits.
pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    Ok(record_lock(file, libc::F_GETLK, libc::F_WRLCK, 0..0)?.l_type != libc::F_UNLCK as libc::c_short)
}

/// One of `fcntl`'s commands for POSIX locks. An empty range reaches to the end of the file.
pub(crate) fn record_lock(
    file: &impl AsRawFd,
    command: c_int,
    kind: c_int,
    bytes: Range<u64>,
) -> io::Result<libc::flock> {
    // SAFETY: the struct is plain numbers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    (lock.l_type, lock.l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
    (lock.l_start, lock.l_len) = (bytes.start as libc::off_t, (bytes.end - bytes.start) as libc::off_t);
    // SAFETY: these commands read and write one such struct.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(lock)
}
