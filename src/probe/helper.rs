//! Finding the `visdev` program, which is the child that asks a runtime.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Launch;
use crate::model::code::Code;
use crate::model::note::Note;
use crate::model::text::shown_path;
use crate::sys;

/// Set by the `visdev` program, which can be its own child under any name.
pub(super) static IS_THIS_PROGRAM: AtomicBool = AtomicBool::new(false);

pub(super) fn find(launch: &Launch) -> Result<PathBuf, Note> {
    if let Some(named) = launch.helper.as_deref().map(Path::new) {
        let message =
            || format!("VISDEV_HELPER is {}, which is no program, so the runtime cannot be asked", shown_path(named));
        return sys::is_program(named)
            .then(|| named.into())
            .ok_or_else(|| Note::warning(Code::NoHelper, message()).about("VISDEV_HELPER"));
    }
    let program = std::env::current_exe().ok();
    let ours = [library_path(), program.clone()].into_iter().flatten();
    // The third is for lib/x86_64-linux-gnu and its like.
    let nearby = ours.flat_map(|file| {
        let is_multiarch =
            file.parent().and_then(Path::file_name).is_some_and(|name| name.to_string_lossy().contains("-linux-"));
        [".", "../bin", "../../bin"]
            .into_iter()
            .take(if is_multiarch { 3 } else { 2 })
            .map(move |folder| file.with_file_name(folder))
    });
    // A relative entry would run whatever is in the working directory.
    let on_path = launch.search_path.iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute());
    program
        .filter(|_| IS_THIS_PROGRAM.load(Ordering::Relaxed))
        .into_iter()
        .chain(nearby.chain(on_path).map(|folder| folder.join("visdev")))
        .find(|path| sys::is_program(path))
        .ok_or_else(|| {
            let message = "the runtime cannot be asked without the visdev program: put it on PATH, name it in \
                       VISDEV_HELPER, or choose the probe mode in-process";
            Note::warning(Code::NoHelper, message)
        })
}

/// The shared library that holds this code.
fn library_path() -> Option<PathBuf> {
    // SAFETY: Dl_info is plain data. dladdr fills it, with NULL or a C string that lives as long as the library.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(library_path as *const libc::c_void, &mut info);
        CStr::from_ptr(info.dli_fname.as_ref()?)
    };
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    // For a program this name is argv[0], which whoever starts it chooses.
    let is_library = path.file_name()?.as_bytes().windows(3).any(|part| part == b".so");
    if is_library && !sys::is_privileged() { path.canonicalize().ok() } else { None }
}
