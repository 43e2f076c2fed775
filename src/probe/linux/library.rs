//! Loads a vendor's shared library with `dlopen`, or finds a copy that the process has already loaded.
//!
//! A back end's probe uses [`Library::open`]. Every query uses [`Library::find_loaded`], to learn whether the host has
//! already started a runtime. The macros in `probe/call.rs` then call the library's functions.

use std::ffi::{CStr, CString, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::probe::protocol::{ProbeResult, Reply};
use crate::text::{escaped, escaped_path, join_with_or};

/// A handle from `dlopen`. A library that visdev loads is never unloaded, because runtimes leave threads behind.
pub(crate) struct Library(NonNull<c_void>);

impl Library {
    /// Loads the first of the file `names` that can be loaded. All the names are tried on the dynamic loader's own
    /// search path, and then in each of `directories`.
    ///
    /// The error is `Reply::Absent`, which describes the first file that exists but does not load, if there is one.
    pub(crate) fn open(names: &[&str], directories: &[PathBuf]) -> ProbeResult<Self> {
        let mut first_load_error = None;
        // Joining a name to the empty path leaves the bare name, which makes `dlopen` search its own path.
        for directory in [&PathBuf::new()].into_iter().chain(directories) {
            for path in names.iter().map(|name| directory.join(name)) {
                match Self::load(&path) {
                    Ok(library) => return Ok(library),
                    Err(error) if first_load_error.is_none() && !is_not_found_error(&error, &path) => {
                        first_load_error = Some(format!("{} cannot be loaded: {error}", escaped_path(&path)));
                    }
                    Err(_) => {}
                }
            }
        }
        if let Some(message) = first_load_error {
            return Err(Reply::Absent(message));
        }
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let places: String =
            directories.iter().map(|directory| format!(" or in {}", escaped_path(directory))).collect();
        Err(Reply::Absent(format!("there is no {} on the library path{places}", join_with_or(&names))))
    }

    /// Loads one file. The error is the dynamic loader's message.
    fn load(path: &Path) -> Result<Self, String> {
        let name = CString::new(path.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: `name` is a C string. Running the library's constructors is what the caller asked for.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if let Some(handle) = NonNull::new(handle) {
            return Ok(Self(handle));
        }
        // SAFETY: `dlerror` returns NULL or a C string, which is copied before the next call to the loader.
        let message = unsafe { libc::dlerror().as_ref().map(|message| escaped(CStr::from_ptr(message).to_bytes())) };
        Err(message.unwrap_or_default())
    }

    /// Calls `ask` for each library that is already loaded and whose file name starts with `prefix`, and returns the
    /// first result that is not `None`. This function loads nothing.
    pub(crate) fn find_loaded<T>(prefix: &str, mut ask: impl FnMut(&Self) -> Option<T>) -> Option<T> {
        loaded_library_paths(prefix).iter().find_map(|path| {
            // SAFETY: `path` is a C string, and with `RTLD_NOLOAD` no code is loaded.
            let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            let result = ask(&Self(NonNull::new(handle)?));
            // SAFETY: this releases only the reference that `dlopen` has just added.
            unsafe { libc::dlclose(handle) };
            result
        })
    }

    /// Returns the address of a function.
    pub(crate) fn symbol(&self, name: &CStr) -> ProbeResult<*mut c_void> {
        // SAFETY: the handle came from `dlopen`, and `name` is a C string.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) };
        if address.is_null() {
            Err(Reply::Absent(format!("its library has no {}", name.to_string_lossy())))
        } else {
            Ok(address)
        }
    }
}

/// Returns whether the loader's `error` says that `path` itself does not exist. The message for a missing dependency
/// has the same words, but starts with the name of the dependency.
fn is_not_found_error(error: &str, path: &Path) -> bool {
    error.starts_with(&format!("{}:", escaped(path.as_os_str().as_encoded_bytes()))) && error.contains("No such file")
}

/// Returns the paths of the loaded libraries whose file names start with `prefix`, without searching the file system.
///
/// A plain `dlopen` with `RTLD_NOLOAD` would not do. For a library that is not loaded, that call searches the library
/// path, which takes about a hundred system calls. It would also miss a copy under another file name, such as the ROCm
/// libraries that PyTorch bundles.
fn loaded_library_paths(prefix: &str) -> Vec<CString> {
    let mut search = Search { prefix, paths: Vec::new() };
    if try_begin_search() {
        // SAFETY: `visit_library` gets back the pointer to `search`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit_library), (&raw mut search).cast()) };
        ACTIVE_SEARCHES.fetch_sub(1, Ordering::SeqCst);
    }
    search.paths
}

/// The state that [`loaded_library_paths`] shares with its callback.
struct Search<'a> {
    prefix: &'a str,
    paths: Vec<CString>,
}

/// The callback for `dl_iterate_phdr`, which is called for each loaded library. The result 0 continues the iteration.
unsafe extern "C" fn visit_library(library: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
    // SAFETY: `search` is the pointer that `loaded_library_paths` passed.
    let search = unsafe { &mut *search.cast::<Search>() };
    // SAFETY: the loader passes a valid `library`, whose name is NULL or a C string.
    let path = unsafe { (*library).dlpi_name.as_ref().map(|name| CStr::from_ptr(name)) };
    if let Some(path) = path {
        let file_name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if file_name.starts_with(search.prefix.as_bytes()) {
            search.paths.push(path.to_owned());
        }
    }
    0
}

/// The calls to `dl_iterate_phdr` that are in progress. The high 32 bits have the id of the process that made the
/// calls, and the low 32 bits have their number.
static ACTIVE_SEARCHES: AtomicU64 = AtomicU64::new(0);

/// Adds one to the count in [`ACTIVE_SEARCHES`] and returns true, or returns false if a search would hang.
///
/// `dl_iterate_phdr` holds a lock that glibc does not reset after `fork`. If one thread forks while another is
/// searching, that lock stays taken forever in the forked process. The forked process recognises this case by a count
/// that belongs to another process id, and skips the search. Nothing is lost, since a runtime that started before a
/// fork does not work after the fork. The host's own uses of the lock cannot be detected here, and `docs/c.md` warns of
/// them.
fn try_begin_search() -> bool {
    let own_pid = u64::from(std::process::id());
    let increment = |state: u64| {
        let owner_pid = state >> 32;
        let count = state & u64::from(u32::MAX);
        (count == 0 || owner_pid == own_pid).then_some((own_pid << 32) | (count + 1))
    };
    ACTIVE_SEARCHES.fetch_update(Ordering::SeqCst, Ordering::SeqCst, increment).is_ok()
}
