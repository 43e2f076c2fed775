//! The `visdev` program.
// Rust's own entry point ignores SIGPIPE and reopens closed descriptors, and `run` must pass both on untouched.
#![cfg_attr(all(unix, not(test)), no_main)]

#[cfg(all(unix, not(test)))]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: std::ffi::c_int, words: *const *const std::ffi::c_char) -> std::ffi::c_int {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the C runtime passes `count` C strings.
    let word = |at| unsafe { CStr::from_ptr(*words.add(at)) };
    visdev::__main((0..count as usize).map(|at| OsStr::from_bytes(word(at).to_bytes()).into()).collect()).into()
}

#[cfg(not(all(unix, not(test))))]
fn main() -> std::process::ExitCode {
    visdev::__main(std::env::args_os().collect()).into()
}
