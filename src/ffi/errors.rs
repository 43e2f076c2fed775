//! The last error, and the library's version.

use std::ffi::{c_char, c_int};

use super::boundary::{c_string, guard};
use super::status::{remember, remembered};

/// A sentence that names the cause of this thread's last failure, or "". It is valid until the thread's next one.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_last_error() -> *const c_char {
    remembered()
}

/// Makes `sentence` this thread's last error, and returns `status`. For layers on top, such as visdev_mpi.h.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_set_error(status: c_int, sentence: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the header requires NULL or a C string.
        let sentence = unsafe { c_string(sentence, "sentence") }?.to_string_lossy().into_owned();
        remember(&sentence);
        Ok(status)
    })
}

/// The version of the library that is running, as in "1.1.0". The VISDEV_VERSION_ macros give the header's.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
