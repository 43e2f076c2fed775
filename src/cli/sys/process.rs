//! SIGPIPE, the process's ancestors and peers, and becoming another program.

pub use platform::*;

/// A process as /proc shows it, which may be in other numbers than this process's own PID namespace has.
pub struct Ancestor {
    pub id: u32,
    /// With this, no other process has its id.
    pub start_time: u64,
}

/// Its parent first, for as far as they can be seen.
pub fn ancestors() -> impl Iterator<Item = Ancestor> {
    let mut next = parent_and_start_time("self");
    std::iter::from_fn(move || {
        let (id, _) = next?;
        next = parent_and_start_time(&id.to_string());
        Some(Ancestor { id, start_time: next?.1 })
    })
}

fn parent_and_start_time(process: &str) -> Option<(u32, u64)> {
    let fields = crate::sys::process_status(process);
    Some((fields.get(1)?.parse().ok()?, fields.get(19)?.parse().ok()?))
}

/// In the numbers of this process's own PID namespace. There are none if /proc is another's.
pub fn ancestor_ids() -> Vec<u32> {
    let is_own = std::fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == &*std::process::id().to_string());
    ancestors().filter(|_| is_own).map(|ancestor| ancestor.id).collect()
}

/// Whether the other end is this user's. rustix's call fails for a peer in another PID namespace, which has the id 0.
#[cfg(target_os = "linux")]
pub fn is_own_user(socket: &std::os::unix::net::UnixStream) -> bool {
    use std::os::fd::AsRawFd;
    let (mut peer, mut size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the size given is that of the struct.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &raw mut size)
    };
    status == 0 && peer.uid == crate::sys::user()
}

/// Lifts the soft limit on descriptors for as long as `body` runs. If that fails, `body` may run out of them.
#[cfg(target_os = "linux")]
pub fn with_most_descriptors<T>(body: impl FnOnce() -> T) -> T {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let before = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: before.maximum, ..before });
    let result = body();
    let _ = setrlimit(Resource::Nofile, before);
    result
}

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
    pub fn exec(command: &[OsString], change: &Change) -> io::Error {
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

    pub fn exec(command: &[std::ffi::OsString], change: &crate::model::Change) -> std::io::Error {
        match change.apply(std::process::Command::new(&command[0]).args(&command[1..])).status() {
            Ok(status) => std::process::exit(status.code().unwrap_or(1)),
            Err(error) => error,
        }
    }
}
