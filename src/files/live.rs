//! The operations of the `Reader` on the real file system.
//!
//! Each function takes a real path, limits how much it reads, and converts errors to [`ReadError`]. The `Reader`'s
//! method of a similar name says what the operation is for.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::error::ReadError;
use crate::model::limits;
use crate::sys;

/// Appends the absolute `path` to `root`. `Path::join` cannot do this, because it discards `root` when `path` starts
/// with a slash.
pub(crate) fn path_under_root(root: &Path, path: &str) -> PathBuf {
    let mut full = OsString::with_capacity(root.as_os_str().len() + path.len());
    full.push(root);
    full.push(path);
    full.into()
}

/// Reads an ordinary file of at most `limit` bytes.
pub(super) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, ReadError> {
    // A directory counts as a missing file, because Docker creates one when asked to mount a file that does not exist.
    read_rest(sys::open(path)?, Vec::new(), limit)
        .map_err(|error| if path.is_dir() { ReadError::Missing } else { error })
}

/// Reads a file in /sys or /proc. Most of these are small, and take only one `read` call.
pub(super) fn read_kernel_file(path: &Path) -> Result<Vec<u8>, ReadError> {
    const USUAL_SIZE: usize = 1024;
    let mut file = sys::open(path)?;
    let mut data = [0; USUAL_SIZE];
    let start = match file.read(&mut data) {
        // The kernel returns as much as fits in the buffer, so a short read means that the file has ended.
        Ok(length) if length < USUAL_SIZE => return Ok(data[..length].to_vec()),
        Ok(_) => data.to_vec(),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    read_rest(file, start, limits::KERNEL_FILE_BYTES)
}

/// Appends the rest of `file` to `data`, and fails if the total is over `limit` bytes.
fn read_rest(file: File, mut data: Vec<u8>, limit: usize) -> Result<Vec<u8>, ReadError> {
    file.take((limit + 1 - data.len()) as u64).read_to_end(&mut data)?;
    if data.len() > limit { Err(ReadError::TooLarge) } else { Ok(data) }
}

/// Reads at most `length` bytes, starting at `offset`.
pub(super) fn read_at(path: &Path, offset: u64, length: u64) -> Result<Vec<u8>, ReadError> {
    let mut file = sys::open(path)?;
    let mut data = Vec::new();
    if offset > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    file.take(length).read_to_end(&mut data)?;
    Ok(data)
}

/// Lists a directory. A name that is not UTF-8 is returned as an empty string.
pub(super) fn list(path: &Path) -> Result<Vec<String>, ReadError> {
    let mut names = Vec::new();
    for entry in path.read_dir()? {
        if names.len() == limits::DIRECTORY_ENTRIES {
            return Err(ReadError::TooLarge);
        }
        names.push(entry?.file_name().into_string().unwrap_or_default());
    }
    Ok(names)
}

/// Returns the target of a symbolic link.
pub(super) fn link(path: &Path) -> Result<String, ReadError> {
    match path.read_link() {
        Ok(target) => target.into_os_string().into_string().map_err(|_| ReadError::Garbled),
        // A copy of sysfs can have a directory where the real sysfs has a link.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput && !path.symlink_metadata()?.is_symlink() => {
            Err(ReadError::Missing)
        }
        Err(error) => Err(error.into()),
    }
}

/// Succeeds if this process could open the device node for reading and writing.
pub(super) fn check_access(path: &Path) -> Result<(), ReadError> {
    match sys::may_read_and_write(path) {
        // A real device node never gives EROFS. The plain file that replaces one under a root directory does, if that
        // directory is on a read-only mount.
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(sys::may_read(path)?),
        result => Ok(result?),
    }
}

/// Returns the minor number of a character device. Any other kind of file gives `Missing`.
pub(super) fn minor(path: &Path) -> Result<u32, ReadError> {
    sys::device_minor(&path.metadata()?).ok_or(ReadError::Missing)
}

/// Succeeds if the path exists, even if a device cgroup denies access to it.
pub(super) fn check_exists(path: &Path) -> Result<(), ReadError> {
    match sys::exists(path).map_err(ReadError::from) {
        // Under cgroup v2, even a test for existence fails with EPERM if the device is denied.
        Ok(()) | Err(ReadError::Denied) => Ok(()),
        Err(ReadError::Unreadable) => Err(ReadError::Unreadable),
        Err(_) => Err(ReadError::Missing),
    }
}

/// Succeeds if no other process has a lock on the file. A locked file gives `Missing`, so that it is not recorded.
pub(super) fn check_unlocked(path: &Path) -> Result<(), ReadError> {
    if sys::is_locked(&sys::open(path)?)? { Err(ReadError::Missing) } else { Ok(()) }
}
