//! C's `main`, in place of Rust's.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: the C runtime passes `count` C strings.
    let word = |at| unsafe { CStr::from_ptr(*words.add(at)) };
    crate::dispatch::start((0..count as usize).map(|at| OsStr::from_bytes(word(at).to_bytes()).into()).collect()).into()
}
