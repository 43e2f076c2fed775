//! The calls as Linux has them.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_ulong};
use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::model::env::Variables;

/// Does not wait, should the path turn out to be a FIFO.
const READING: c_int = libc::O_RDONLY | libc::O_NONBLOCK | libc::O_NOCTTY;

/// The position of the first `byte`. The C library's search is several times as fast as `core`'s.
#[inline(always)]
pub(crate) fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    // SAFETY: the size given is that of `bytes`, and with a size of 0 there is no call.
    let found = bytes.first().map(|_| unsafe { libc::memchr(bytes.as_ptr().cast(), byte.into(), bytes.len()) })?;
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

/// Makes a system call on `path` as a C string, which is on the stack unless it is long.
fn call_with(path: &[u8], call: &dyn Fn(*const c_char) -> c_int) -> io::Result<c_int> {
    const SHORT: usize = 192;
    let (mut short, long);
    let path = if path.len() < SHORT && find(0, path).is_none() {
        short = [0; SHORT];
        short[..path.len()].copy_from_slice(path);
        short.as_ptr().cast()
    } else {
        long = CString::new(path)?;
        long.as_ptr()
    };
    loop {
        match call(path) {
            ..0 => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
            number => return Ok(number),
        }
    }
}

fn access(path: &Path, mode: c_int) -> io::Result<()> {
    // SAFETY: `path` is a C string that outlives the call.
    call_with(path.as_os_str().as_bytes(), &|path| unsafe { libc::access(path, mode) }).map(drop)
}

fn open_at(folder: c_int, path: &[u8], flags: c_int) -> io::Result<File> {
    // SAFETY: `path` is a C string that outlives the call.
    let descriptor = call_with(path, &|path| unsafe { libc::openat(folder, path, flags | libc::O_CLOEXEC) })?;
    // SAFETY: a new descriptor has no other owner.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

/// Consults the device cgroup as `open` would, but wakes no GPU.
pub(crate) fn may_read_and_write(path: &Path) -> io::Result<()> {
    access(path, libc::R_OK | libc::W_OK)
}

pub(crate) fn exists(path: &Path) -> io::Result<()> {
    access(path, libc::F_OK)
}

pub(crate) fn is_program(path: &Path) -> bool {
    access(path, libc::X_OK).is_ok() && path.is_file()
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    open_at(libc::AT_FDCWD, path.as_os_str().as_bytes(), READING)
}

/// The first `most` names in a folder, in the kernel's order. `opendir` would add a system call and 32 kB of heap.
pub(crate) fn names(path: &Path, most: usize) -> io::Result<Vec<String>> {
    const LENGTH_AT: usize = offset_of!(libc::dirent64, d_reclen);
    const NAME_AT: usize = offset_of!(libc::dirent64, d_name);
    let folder = open_at(libc::AT_FDCWD, path.as_os_str().as_bytes(), READING | libc::O_DIRECTORY)?;
    let (mut names, mut buffer) = (Vec::new(), [0u8; 1024]);
    while names.len() < most {
        // SAFETY: the size given is that of the buffer.
        let filled =
            unsafe { libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), buffer.as_mut_ptr(), buffer.len()) };
        let mut records = match usize::try_from(filled) {
            Ok(0) => break,
            Ok(filled) => &buffer[..filled],
            Err(_) => return Err(io::Error::last_os_error()),
        };
        while let Some(&[first, second]) = records.get(LENGTH_AT..LENGTH_AT + 2) {
            let record;
            (record, records) = records.split_at(u16::from_ne_bytes([first, second]).into());
            let name = &record[NAME_AT..];
            match &name[..find(0, name).unwrap_or(name.len())] {
                b"." | b".." => {}
                name => names.push(std::str::from_utf8(name).unwrap_or_default().to_owned()),
            }
        }
    }
    names.truncate(most);
    Ok(names)
}

/// A copy of the environment. `std::env::vars_os` would allocate twice for each variable.
pub(crate) fn environment() -> Variables {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: `environ` is NULL, or an array of C strings that ends with NULL. As with `getenv`, it is up to
    // whoever changes the environment to see that no other thread reads it meanwhile.
    let entries: Vec<&[u8]> = unsafe {
        let array = environ;
        let entries = (0..).take_while(|_| !array.is_null()).map(|at| *array.add(at));
        entries.take_while(|entry| !entry.is_null()).map(|entry| CStr::from_ptr(entry).to_bytes()).collect()
    };
    let mut variables = Variables::with_capacity(entries.len(), entries.iter().map(|entry| entry.len()).sum());
    for entry in entries {
        if let Some(equals) = find(b'=', entry) {
            variables.push(&entry[..equals], &entry[equals + 1..]);
        }
    }
    variables
}

/// A folder to open files from.
pub(crate) struct Folder(File);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        open_at(libc::AT_FDCWD, path.as_os_str().as_bytes(), libc::O_PATH | libc::O_DIRECTORY).map(Self)
    }

    pub(crate) fn open_file(&self, path: &str) -> io::Result<File> {
        open_at(self.0.as_raw_fd(), path.as_bytes(), READING)
    }
}

pub(crate) fn os_string(bytes: &[u8]) -> std::ffi::OsString {
    std::ffi::OsStr::from_bytes(bytes).into()
}

/// Whether the process is set-uid or the like, and so must not trust its environment.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: takes and returns plain numbers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The CPUs that the calling thread may run on, ascending.
pub(crate) fn affinity() -> Option<Vec<u32>> {
    // cpu_set_t stops at 1024 CPUs; kernels are built for up to 8192.
    let mut words: Vec<c_ulong> = vec![0; 65536 / c_ulong::BITS as usize];
    // SAFETY: the size given is that of the buffer.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&words[..]), words.as_mut_ptr().cast()) } != 0 {
        return None;
    }
    let used = (0..).step_by(c_ulong::BITS as usize).zip(words).filter(|&(_, word)| word != 0);
    let cpus = used.flat_map(|(first, word)| {
        (0..c_ulong::BITS).filter(move |bit| word >> bit & 1 == 1).map(move |bit| first + bit)
    });
    Some(cpus.collect())
}

pub(crate) fn host_name() -> Vec<u8> {
    let mut name = [0u8; 256];
    // SAFETY: the size given leaves the last byte of the buffer zero. On failure the name stays empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    name.into_iter().take_while(|&byte| byte != 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_as_readdir_gives_them() {
        let folder = tempfile::tempdir().unwrap();
        let plain = (1..=255).map(|length| vec![b'n'; length]);
        for name in plain.chain([b"...".to_vec(), b"\xff".to_vec()]) {
            File::create(folder.path().join(os_string(&name))).unwrap();
        }
        let entries = folder.path().read_dir().unwrap();
        let expected: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap_or_default()).collect();
        assert_eq!(names(folder.path(), 1000).unwrap(), expected);
        assert_eq!(names(folder.path(), 100).unwrap(), expected[..100]);
    }

    #[test]
    fn a_path_of_any_length_reaches_the_kernel_whole() {
        for length in 1..400 {
            let slashes = "/".repeat(length);
            assert!(exists(slashes.as_ref()).is_ok() && exists(format!("{slashes}?").as_ref()).is_err(), "{length}");
        }
        assert_eq!(exists("/\0".as_ref()).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
