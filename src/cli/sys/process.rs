//! SIGPIPE, and becoming another program.

pub use platform::*;

#[cfg(unix)]
mod platform {
    use std::ffi::{CString, OsString};
    use std::io;
    use std::os::unix::ffi::OsStrExt;

    use crate::model::Change;

    /// Makes a write to a closed pipe fail, rather than kill the process, for as long as `body` runs.
    pub fn surviving_closed_pipes<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: no handler is installed, and the old disposition is put back.
        let before = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        let result = body();
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGPIPE, before) };
        result
    }

    /// Becomes `command`, with signals and descriptors as they were inherited. Returns only on failure.
    pub fn exec(command: &[&OsString], change: &Change) -> io::Error {
        let words: Vec<CString> = command.iter().filter_map(|word| CString::new(word.as_bytes()).ok()).collect();
        let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
        // SAFETY: the program has no thread of its own, and one that a runtime left has finished with the
        // environment. `pointers` holds C strings and ends with NULL.
        unsafe {
            for name in change.unset() {
                std::env::remove_var(name);
            }
            for (name, value) in change.set() {
                std::env::set_var(name, value);
            }
            libc::execvp(pointers[0], pointers.as_ptr());
        }
        io::Error::last_os_error()
    }
}

#[cfg(not(unix))]
mod platform {
    pub fn surviving_closed_pipes<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    pub fn exec(command: &[&std::ffi::OsString], change: &crate::model::Change) -> std::io::Error {
        let mut child = std::process::Command::new(command[0]);
        child.args(&command[1..]).envs(change.set());
        for name in change.unset() {
            child.env_remove(name);
        }
        match child.status() {
            Ok(status) => std::process::exit(status.code().unwrap_or(1)),
            Err(error) => error,
        }
    }
}
