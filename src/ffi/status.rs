//! Status codes, the message of a thread's last error, and the library's version.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use crate::model::{Error, ErrorKind};

/// Success.
pub const VISDEV_OK: c_int = 0;
/// Not a failure: an integer getter returns this when there is no value, such as the NUMA node of a device that has
/// none.
pub const VISDEV_NONE: c_int = -1;
/// An argument is NULL or out of range, or an option has an unknown key or an invalid value.
pub const VISDEV_ERROR_ARGUMENT: c_int = -2;
/// A directory, a file or an environment variable is missing, malformed or too large.
pub const VISDEV_ERROR_INPUT: c_int = -3;
/// The call needs a reliable list, and the list's certainty is VISDEV_UNKNOWN.
pub const VISDEV_ERROR_UNKNOWN_LIST: c_int = -4;
/// No visible device matches.
pub const VISDEV_ERROR_NOT_FOUND: c_int = -5;
/// Several visible devices match.
pub const VISDEV_ERROR_AMBIGUOUS: c_int = -6;
/// This rank gets no device, because no device is visible or because ranks would have to share one.
pub const VISDEV_ERROR_REFUSED: c_int = -7;
/// The runtime, or this build of visdev, cannot do what was asked.
pub const VISDEV_ERROR_UNSUPPORTED: c_int = -8;
/// A bug in visdev.
pub const VISDEV_ERROR_INTERNAL: c_int = -9;

const LAST_ERROR_SIZE: usize = 2048;

thread_local! {
    // This is a plain array because a `String` would need a destructor, which could run after the library is unloaded.
    static LAST_ERROR: Cell<[u8; LAST_ERROR_SIZE]> = const { Cell::new([0; LAST_ERROR_SIZE]) };
}

/// Stores the message that visdev_last_error() will return in this thread. A message that is too long is cut.
pub(super) fn set_last_error(message: &str) {
    let mut stored = [0; LAST_ERROR_SIZE];
    let length = message.len().min(LAST_ERROR_SIZE - 1);
    stored[..length].copy_from_slice(&message.as_bytes()[..length]);
    LAST_ERROR.set(stored);
}

/// Stores the error's message as the thread's last error, and returns the error's status code.
pub(super) fn error_status(error: &Error) -> c_int {
    set_last_error(&error.to_string());
    match error.kind() {
        ErrorKind::Argument => VISDEV_ERROR_ARGUMENT,
        ErrorKind::Input => VISDEV_ERROR_INPUT,
        ErrorKind::UnknownList => VISDEV_ERROR_UNKNOWN_LIST,
        ErrorKind::NotFound => VISDEV_ERROR_NOT_FOUND,
        ErrorKind::Ambiguous => VISDEV_ERROR_AMBIGUOUS,
        ErrorKind::Refused => VISDEV_ERROR_REFUSED,
        ErrorKind::Unsupported => VISDEV_ERROR_UNSUPPORTED,
    }
}

/// Returns a message that describes the calling thread's last failure, or "" if there has been none. The string is
/// valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_last_error() -> *const c_char {
    LAST_ERROR.with(|message| message.as_ptr().cast_const().cast())
}

/// Returns the version of the library that is loaded, such as "1.3.0". The VISDEV_VERSION_ macros give the version of
/// the header that the program was compiled with.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
