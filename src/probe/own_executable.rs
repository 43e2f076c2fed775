//! Lets a program that has visdev linked into it be its own probe child, when no `visdev` program is installed.
//!
//! The library starts `/proc/self/exe --visdev-probe-child ...`. In that child, visdev's entry in `.init_array` runs
//! before the program's own constructors and its `main`. The entry sees the argument, asks the runtime, and ends the
//! process. So the program needs no call for this, and none of its code runs a second time.
//!
//! This is safe only if the new process is certain to run the entry. `if_usable` has the conditions.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::child;
use super::reply::Reply;
use super::{CHILD_MARK, ProbeRequest};
use crate::sys;
use crate::text::parse_hex;

/// The first argument of such a child.
pub(super) const FLAG: &str = "--visdev-probe-child";

/// The file that the kernel started. Valgrind and qemu-user answer for `/proc/self/exe` with the program that they are
/// running, though starting that path would start themselves. They leave this spelling alone.
pub(super) const PATH: &str = "/proc/self/./exe";

/// Where the entry lies, once it has run in this process.
static ENTRY_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// What glibc calls from `.init_array`, with the arguments and the environment of `main`.
pub(crate) type Entry = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// The work of the entry. In a probe child it answers with `probe`, and does not return.
///
/// # Safety
/// `arguments` and `environment` are each NULL, or an array of C strings that ends with NULL.
pub(crate) unsafe fn at_start(
    entry: &'static Entry,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    probe: fn(ProbeRequest) -> Reply,
) {
    ENTRY_ADDRESS.store(std::ptr::from_ref(entry).addr(), Ordering::Relaxed);
    let strings = |array: *const *const c_char| {
        // SAFETY: as above. Nothing is read past the NULL.
        let string = move |at: usize| unsafe { Some(CStr::from_ptr((*array.add(at)).as_ref()?).to_bytes()) };
        (0..).take_while(move |_| !array.is_null()).map_while(string)
    };
    let is_child = strings(arguments).nth(1) == Some(FLAG.as_bytes())
        && strings(environment).any(|variable| variable.starts_with(CHILD_MARK.as_bytes()));
    if !is_child {
        return;
    }
    // Anyone can start a set-uid program with these arguments, so such a program must not load the library that they name.
    if !sys::is_privileged() {
        let arguments: Vec<OsString> = strings(arguments).map(|word| OsStr::from_bytes(word).into()).collect();
        child::answer(&arguments, probe);
    }
    child::end(1)
}

/// The executable's own name, if starting [`PATH`] is certain to run the entry.
pub(super) fn if_usable() -> Option<PathBuf> {
    let address = ENTRY_ADDRESS.load(Ordering::Relaxed);
    let is_set_id = || fs::metadata(PATH).map_or(true, |file| file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0);
    if address == 0 || sys::is_privileged() || is_set_id() {
        return None;
    }
    // The two files differ if visdev lies in a shared object, and under `ld.so ./app` or valgrind.
    fs::read_link(PATH).ok().filter(|executable| file_mapped_at(address).as_ref() == Some(executable))
}

/// From a line such as `55d0c8a00000-55d0c8a21000 r--p 00000000 08:01 131090      /usr/bin/app`.
fn file_mapped_at(address: usize) -> Option<PathBuf> {
    let lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n');
    lines.map_while(Result::ok).find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let path = fields.nth(4)?.trim_ascii_start();
        (parse_hex(start)?..parse_hex(end)?).contains(&(address as u64)).then(|| OsStr::from_bytes(path).into())
    })
}
