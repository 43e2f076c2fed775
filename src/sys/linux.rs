//! The system calls on Linux.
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

/// Calls `access(2)`, and retries if a signal interrupts the call.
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

/// Succeeds if the process could open `path` for reading and writing. Like `open`, the test obeys the device cgroup.
/// Unlike `open`, it does not enter the driver, so it does not wake a GPU.
pub(crate) fn may_read_and_write(path: &Path) -> io::Result<()> {
    access(path, libc::R_OK | libc::W_OK)
}

pub(crate) fn may_read(path: &Path) -> io::Result<()> {
    access(path, libc::R_OK)
}

/// Returns the minor number of a character device, or `None` for any other kind of file.
pub(crate) fn device_minor(file: &Metadata) -> Option<u32> {
    file.file_type().is_char_device().then(|| libc::minor(file.rdev()))
}

pub(crate) fn exists(path: &Path) -> io::Result<()> {
    access(path, libc::F_OK)
}

/// Returns whether `path` is a regular file that the process may execute.
pub(crate) fn is_program(path: &Path) -> bool {
    access(path, libc::X_OK).is_ok() && path.is_file()
}

/// Opens a file for reading. The call does not block if the file is a FIFO, and does not acquire a controlling
/// terminal.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    OsStr::from_bytes(bytes).into()
}

/// Returns whether the process is set-uid or has gained privileges in a similar way, and so must not trust its
/// environment.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: `getauxval` takes and returns only integers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Returns the effective user id.
pub(crate) fn user() -> u32 {
    // SAFETY: `geteuid` takes no arguments, and cannot fail.
    unsafe { libc::geteuid() }
}

pub(crate) fn is_root() -> bool {
    user() == 0
}

/// Returns the CPUs that the calling thread may run on.
pub(crate) fn affinity() -> io::Result<CpuSet> {
    // `cpu_set_t` holds only 1024 CPUs, and a kernel can be configured for more.
    let mut words: Vec<c_ulong> = vec![0; 65536 / c_ulong::BITS as usize];
    // SAFETY: the size given is that of the buffer.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&words[..]), words.as_mut_ptr().cast()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let mut cpus = Vec::new();
    for (position, word) in words.into_iter().enumerate() {
        if word != 0 {
            let first_cpu = position as u32 * c_ulong::BITS;
            cpus.extend((0..c_ulong::BITS).filter(|bit| (word >> bit) & 1 == 1).map(|bit| first_cpu + bit));
        }
    }
    Ok(cpus.into_iter().collect())
}

/// Returns the host name, which is empty if the call fails.
pub(crate) fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the size given leaves the last byte of the buffer zero. On failure the name stays empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

/// Returns whether another process holds a POSIX lock on the file. The test takes no lock, and never waits.
pub(crate) fn is_locked(file: &File) -> io::Result<bool> {
    Ok(record_lock(file, libc::F_GETLK, libc::F_WRLCK, 0..0)?.l_type != libc::F_UNLCK as libc::c_short)
}

/// Calls `fcntl` with a `command` for POSIX record locks, such as `F_GETLK`, and returns the resulting `flock`. `kind`
/// is the lock type, such as `F_WRLCK`. An empty range of `bytes` extends to the end of the file.
pub(crate) fn record_lock(
    file: &impl AsRawFd,
    command: c_int,
    kind: c_int,
    bytes: Range<u64>,
) -> io::Result<libc::flock> {
    // SAFETY: `flock` has only integer fields, for which zero is valid.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as libc::c_short;
    lock.l_whence = libc::SEEK_SET as libc::c_short;
    lock.l_start = bytes.start as libc::off_t;
    lock.l_len = (bytes.end - bytes.start) as libc::off_t;
    // SAFETY: the record lock commands read and write one `flock`, and `lock` outlives the call.
    if unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(lock)
}
