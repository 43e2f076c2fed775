//! The entry point of the `visdev` program. The program itself is in the library's `cli` module.
//!
//! On Unix, this file defines C's `main` directly. Rust's usual start-up code ignores SIGPIPE and reopens closed
//! standard descriptors, but `visdev run` must pass both on unchanged to the program that it runs.
#![cfg_attr(all(unix, not(test)), no_main)]

#[cfg(all(unix, not(test)))]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn main(argc: std::ffi::c_int, argv: *const *const std::ffi::c_char) -> std::ffi::c_int {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the C runtime passes `argc` C strings in `argv`, and `position` is below `argc`.
    let argument = |position| unsafe { CStr::from_ptr(*argv.add(position)) };
    let arguments =
        (0..argc as usize).map(|position| OsStr::from_bytes(argument(position).to_bytes()).into()).collect();
    visdev::__main(arguments).into()
}

#[cfg(not(all(unix, not(test))))]
fn main() -> std::process::ExitCode {
    visdev::__main(std::env::args_os().collect()).into()
}
