//! Bounded looks at the real file system.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::error::ReadError;
use crate::model::limits;
use crate::sys;

/// `path` starts with a slash, so `Path::join` would drop the root.
pub(crate) fn under(root: &Path, path: &str) -> PathBuf {
    let mut full = OsString::with_capacity(root.as_os_str().len() + path.len());
    full.push(root);
    full.push(path);
    full.into()
}

pub(super) fn read(path: &Path, limit: usize) -> Result<Vec<u8>, ReadError> {
    // Docker makes a folder where it is told to mount a file that is missing.
    read_rest(sys::open(path)?, Vec::new(), limit)
        .map_err(|error| if path.is_dir() { ReadError::Missing } else { error })
}

pub(super) fn read_kernel_file(path: &Path) -> Result<Vec<u8>, ReadError> {
    const USUAL_SIZE: usize = 1024;
    let (mut file, mut data) = (sys::open(path)?, [0; USUAL_SIZE]);
    let start = match file.read(&mut data) {
        // The kernel hands over all that fits, so a short read needs no second one to find the end.
        Ok(length) if length < USUAL_SIZE => return Ok(data[..length].to_vec()),
        Ok(_) => data.to_vec(),
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Vec::new(),
        Err(error) => return Err(error.into()),
    };
    read_rest(file, start, limits::KERNEL_FILE)
}

fn read_rest(file: File, mut data: Vec<u8>, limit: usize) -> Result<Vec<u8>, ReadError> {
    file.take((limit + 1 - data.len()) as u64).read_to_end(&mut data)?;
    if data.len() > limit { Err(ReadError::TooLarge) } else { Ok(data) }
}

/// At most `length` bytes from `offset` on.
pub(super) fn read_at(path: &Path, offset: u64, length: u64) -> Result<Vec<u8>, ReadError> {
    let (mut file, mut data) = (sys::open(path)?, Vec::new());
    if offset > 0 {
        file.seek(SeekFrom::Start(offset))?;
    }
    file.take(length).read_to_end(&mut data)?;
    Ok(data)
}

/// A name that is not UTF-8 is given as an empty one.
pub(super) fn list(path: &Path) -> Result<Vec<String>, ReadError> {
    let mut names = Vec::new();
    for entry in path.read_dir()? {
        if names.len() == limits::FOLDER {
            return Err(ReadError::TooLarge);
        }
        names.push(entry?.file_name().into_string().unwrap_or_default());
    }
    Ok(names)
}

pub(super) fn link(path: &Path) -> Result<String, ReadError> {
    match path.read_link() {
        Ok(target) => target.into_os_string().into_string().map_err(|_| ReadError::Garbled),
        // A copied tree can have a folder where the kernel has a link.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput && !path.symlink_metadata()?.is_symlink() => {
            Err(ReadError::Missing)
        }
        Err(error) => Err(error.into()),
    }
}

pub(super) fn usable(path: &Path) -> Result<(), ReadError> {
    match sys::may_read_and_write(path) {
        // This is never said of a device node, only of its stand-in in a root on a read-only mount.
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(sys::may_read(path)?),
        outcome => Ok(outcome?),
    }
}

/// A plain file, as stands for a device node in a root, has none.
pub(super) fn minor(path: &Path) -> Result<u32, ReadError> {
    sys::device_minor(&path.metadata()?).ok_or(ReadError::Missing)
}

pub(super) fn exists(path: &Path) -> Result<(), ReadError> {
    match sys::exists(path).map_err(ReadError::from) {
        // Under cgroup v2 even this test of a denied device fails, with EPERM.
        Ok(()) | Err(ReadError::Denied) => Ok(()),
        Err(ReadError::Unreadable) => Err(ReadError::Unreadable),
        Err(_) => Err(ReadError::Missing),
    }
}

/// It counts as missing if it has a lock.
pub(super) fn unlocked(path: &Path) -> Result<(), ReadError> {
    if sys::is_locked(&sys::open(path)?)? { Err(ReadError::Missing) } else { Ok(()) }
}
