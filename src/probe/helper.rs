//! Finds the program that serves as the probe child: the `visdev` tool, or else this process's own executable.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Launch, child, own_executable};
use crate::model::{Code, Note};
use crate::sys;
use crate::text::escaped_path;

/// Set by the `visdev` program, which can be its own child under any name.
pub(super) static IS_THIS_PROGRAM: AtomicBool = AtomicBool::new(false);

/// A program that can serve as the probe child.
pub(super) struct Helper {
    /// The file to start.
    pub path: PathBuf,
    /// The program's name in messages and in the list of processes.
    pub name: PathBuf,
    /// The first argument, which makes the program a probe child.
    pub flag: &'static str,
}

pub(super) fn find(launch: &Launch) -> Result<Helper, Note> {
    let tool = |path: PathBuf| Helper { name: path.clone(), path, flag: child::FLAG };
    if let Some(named) = launch.helper.as_deref().map(Path::new) {
        if sys::is_program(named) {
            return Ok(tool(named.into()));
        }
        let message = format!(
            "VISDEV_HELPER or the option helper is {}, which is no program, so the runtime cannot be asked",
            escaped_path(named)
        );
        return Err(Note::warning(Code::NO_HELPER, message).with_variable("VISDEV_HELPER"));
    }
    let own = |name| Helper { path: own_executable::PATH.into(), name, flag: own_executable::FLAG };
    let installed = candidates(launch).into_iter().find(|path| sys::is_program(path));
    installed.map(tool).or_else(|| own_executable::if_usable().map(own)).ok_or_else(|| {
        let message = "the runtime cannot be asked, since the visdev program was not found and this program cannot \
                       be started in its place; put visdev on PATH, name it in VISDEV_HELPER, or start the runtime first";
        Note::warning(Code::NO_HELPER, message)
    })
}

/// The places to look in, the likeliest first.
fn candidates(launch: &Launch) -> Vec<PathBuf> {
    let program = std::env::current_exe().ok();
    let mut paths = Vec::new();
    if IS_THIS_PROGRAM.load(Ordering::Relaxed) {
        paths.extend(program.clone());
    }
    for file in library_path().into_iter().chain(program) {
        paths.extend(["./visdev", "../bin/visdev"].map(|path| file.with_file_name(path)));
        // A library may be a level deeper, as in lib/x86_64-linux-gnu.
        if file.parent().and_then(Path::file_name).is_some_and(|name| name.to_string_lossy().contains("-linux-")) {
            paths.push(file.with_file_name("../../bin/visdev"));
        }
    }
    // A relative entry would run whatever is in the working directory.
    let on_path = launch.search_path.iter().flat_map(std::env::split_paths).filter(|folder| folder.is_absolute());
    paths.extend(on_path.map(|folder| folder.join("visdev")));
    paths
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
