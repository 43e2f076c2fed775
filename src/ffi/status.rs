//! Status codes, the sentence that goes with a failure, and the library's version.

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use crate::model::{Error, ErrorKind};

/// Success.
pub const VISDEV_OK: c_int = 0;
/// No failure: what an integer getter gives for a fact that is absent.
pub const VISDEV_NONE: c_int = -1;
/// A NULL, a bad ordinal, or an option's key or value that makes no sense.
pub const VISDEV_ERROR_ARGUMENT: c_int = -2;
/// A folder, a file or a variable is missing, broken or beyond a limit.
pub const VISDEV_ERROR_INPUT: c_int = -3;
/// The list's certainty is VISDEV_UNKNOWN, so nothing may be built on it.
pub const VISDEV_ERROR_UNKNOWN_LIST: c_int = -4;
/// No visible device matches.
pub const VISDEV_ERROR_NOT_FOUND: c_int = -5;
/// Several visible devices match.
pub const VISDEV_ERROR_AMBIGUOUS: c_int = -6;
/// This rank gets no device: there is none, or ranks would share one.
pub const VISDEV_ERROR_REFUSED: c_int = -7;
/// The runtime, or this build, has no way to do what was asked.
pub const VISDEV_ERROR_UNSUPPORTED: c_int = -8;
/// A bug in visdev.
pub const VISDEV_ERROR_INTERNAL: c_int = -9;

const SENTENCE_SIZE: usize = 2048;

thread_local! {
    // A plain array needs no destructor, which could otherwise run after the library is unloaded.
    static SENTENCE: Cell<[u8; SENTENCE_SIZE]> = const { Cell::new([0; SENTENCE_SIZE]) };
}

pub(super) fn remember(sentence: &str) {
    let mut stored = [0; SENTENCE_SIZE];
    let length = sentence.len().min(SENTENCE_SIZE - 1);
    stored[..length].copy_from_slice(&sentence.as_bytes()[..length]);
    SENTENCE.set(stored);
}

pub(super) fn report(error: &Error) -> c_int {
    remember(&error.to_string());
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

/// A sentence that names the cause of this thread's last failure, or "". It is valid until the thread's next one.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_last_error() -> *const c_char {
    SENTENCE.with(|sentence| sentence.as_ptr().cast_const().cast())
}

/// The version of the library that is running, as in "1.2.0". The VISDEV_VERSION_ macros give the header's.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
