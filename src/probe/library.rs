//! Calls into a vendor's library, with no header and nothing to link.

use std::ffi::c_void;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use super::reply::{Failure, Probed, Reply};
use crate::model::limits;
use crate::text::escaped;
use crate::text::escaped_path;
use crate::text::join_with_or;

/// A loaded library. It is never unloaded: runtimes leave threads behind.
pub(crate) struct Library(NonNull<c_void>);

/// The status of `function`, a C function of the given parameters that returns an int.
macro_rules! status {
    ($library:expr, $function:ident($($argument:expr => $type:ty),* $(,)?)) => {
        $library.symbol(concat!(stringify!($function), "\0")).map(|address| {
            // SAFETY: each use gives the parameters of the vendor's header, and buffers of the sizes it asks for.
            unsafe { std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($type),*) -> i32>(address)($($argument),*) }
        })
    };
}

/// As `status!`, but a status other than 0 is an error.
macro_rules! call {
    ($library:expr, $function:ident $arguments:tt) => {
        $crate::probe::status!($library, $function $arguments)
            .and_then(|status| $crate::probe::succeeded(stringify!($function), status))
    };
}

pub(crate) use call;
pub(crate) use status;

#[cfg(target_os = "linux")]
impl Library {
    /// Loads the first of `names` that is on the loader's own path, or else in one of `folders`.
    pub(crate) fn open(names: &[&str], folders: &[PathBuf]) -> Probed<Self> {
        let mut broken = None;
        for folder in [&PathBuf::new()].into_iter().chain(folders) {
            for path in names.iter().map(|name| folder.join(name)) {
                match Self::load(&path) {
                    Ok(library) => return Ok(library),
                    Err(error) if is_absence(&error, &path) => {}
                    Err(error) => broken = broken.or(Some(format!("{} does not load: {error}", escaped_path(&path)))),
                }
            }
        }
        let names: Vec<String> = names.iter().map(|&name| name.to_owned()).collect();
        let places = folders.iter().map(|folder| format!(" or in {}", escaped_path(folder))).collect::<String>();
        Err(Reply::Absent(
            broken.unwrap_or(format!("there is no {} on the library path{places}", join_with_or(&names))),
        ))
    }

    /// Runs `ask` on each loaded library whose file name starts with `prefix`, until one gives an answer.
    pub(crate) fn find_loaded<T>(prefix: &str, mut ask: impl FnMut(&Self) -> Option<T>) -> Option<T> {
        super::loaded::paths(prefix).iter().find_map(|path| {
            // SAFETY: `path` is a C string, and nothing is loaded.
            let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            let answer = ask(&Self(NonNull::new(handle)?));
            // SAFETY: this gives back only the reference that was just taken.
            unsafe { libc::dlclose(handle) };
            answer
        })
    }

    /// The error is the loader's own.
    fn load(path: &Path) -> Result<Self, String> {
        let name = CString::new(path.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: `name` is a C string. Running the library's constructors is what the caller asked for.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        // SAFETY: dlerror gives NULL or a C string, which is copied before the next call.
        let error = || unsafe { libc::dlerror().as_ref().map(|error| escaped(CStr::from_ptr(error).to_bytes())) };
        NonNull::new(handle).map(Self).ok_or_else(|| error().unwrap_or_default())
    }

    /// `name` ends with a NUL.
    pub(crate) fn symbol(&self, name: &str) -> Probed<*mut c_void> {
        // SAFETY: the handle came from dlopen, and `name` is a C string.
        let address = unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr().cast()) };
        if address.is_null() {
            Err(Reply::Absent(format!("its library has no {}", name.trim_end_matches('\0'))))
        } else {
            Ok(address)
        }
    }
}

/// Whether the loader says that the file itself is not there, and not that something it needs is missing.
#[cfg(target_os = "linux")]
fn is_absence(error: &str, path: &Path) -> bool {
    error.starts_with(&format!("{}:", escaped(path.as_os_str().as_encoded_bytes()))) && error.contains("No such file")
}

#[cfg(not(target_os = "linux"))]
impl Library {
    pub(crate) fn open(_: &[&str], _: &[PathBuf]) -> Probed<Self> {
        Err(Reply::not_on_linux())
    }

    pub(crate) fn find_loaded<T>(_: &str, _: impl FnMut(&Self) -> Option<T>) -> Option<T> {
        None
    }

    pub(crate) fn symbol(&self, _: &str) -> Probed<*mut c_void> {
        Err(Reply::not_on_linux())
    }
}

pub(crate) fn succeeded(function: &str, status: i32) -> Probed<()> {
    if status == 0 { Ok(()) } else { Err(Reply::Failed(Failure::Status { function: function.into(), status })) }
}

pub(crate) fn plausible(count: u32) -> Probed<u32> {
    if count as usize <= limits::PROBED_DEVICES {
        Ok(count)
    } else {
        Err(Reply::Failed(Failure::Other(format!("it reported {} devices", count as i32))))
    }
}

/// A list of handles, from a function that is asked once for the count and once for the handles.
pub(crate) fn handles(ask: impl Fn(&mut u32, *mut *mut c_void) -> Probed<()>) -> Probed<Vec<*mut c_void>> {
    let mut count = 0;
    ask(&mut count, std::ptr::null_mut())?;
    let mut handles = vec![std::ptr::null_mut(); plausible(count)? as usize];
    if count > 0 {
        ask(&mut count, handles.as_mut_ptr())?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}

/// The text in a buffer that C filled, made safe to show.
pub(crate) fn c_text(buffer: &[u8]) -> Option<Arc<str>> {
    let text = buffer.split(|&byte| byte == 0).next()?.trim_ascii();
    (!text.is_empty()).then(|| escaped(text).into())
}
