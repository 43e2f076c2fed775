//! SIGPIPE, other processes and their users, and becoming another program.

use std::fmt::Display;

pub use platform::*;

/// What `/proc/PID/stat` says about a process or a thread.
pub struct ProcessStatus {
    pub parent: u32,
    /// With this, no other process has had the same id.
    pub start_time: u64,
    pub threads: u32,
    pub is_stopped: bool,
    pub is_zombie: bool,
    /// The process has begun to exit, or has been sent SIGKILL.
    pub is_exiting: bool,
}

impl ProcessStatus {
    /// `folder` is the path below `/proc`, such as a process id.
    pub fn read(folder: impl Display) -> Option<Self> {
        const EXITING_FLAG: u64 = 0x4;
        const SIGKILL_BIT: u64 = 1 << 8;
        let fields = crate::sys::process_status(&folder.to_string());
        // proc(5) numbers the fields from 1, and the third is the first after the program's name.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let state = fields.first()?.as_str();
        Some(Self {
            parent: number(4)?.try_into().ok()?,
            start_time: number(22)?,
            threads: number(20)?.try_into().ok()?,
            is_stopped: matches!(state, "T" | "t"),
            is_zombie: matches!(state, "Z" | "X"),
            is_exiting: number(9)? & EXITING_FLAG != 0 || number(31)? & SIGKILL_BIT != 0,
        })
    }
}

/// A process as /proc shows it, which may be in other numbers than this process's own PID namespace has.
pub struct Ancestor {
    pub id: u32,
    pub start_time: u64,
}

/// The ancestors of the process with this folder in `/proc`. Its parent comes first, and they end where one is hidden.
pub fn ancestors_of(folder: impl Display) -> impl Iterator<Item = Ancestor> {
    let mut next = ProcessStatus::read(folder);
    std::iter::from_fn(move || {
        let id = next.as_ref()?.parent;
        next = ProcessStatus::read(id);
        Some(Ancestor { id, start_time: next.as_ref()?.start_time })
    })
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
    use std::ffi::{CStr, CString, OsString};
    use std::io;
    use std::os::unix::ffi::OsStrExt;

    use crate::model::Change;
    use crate::text::escaped;

    pub use std::os::unix::process::parent_id;

    /// Whether some process has this id, even if `/proc` hides it.
    pub fn exists(id: u32) -> bool {
        let Ok(id @ 1..) = libc::pid_t::try_from(id) else { return false };
        // SAFETY: signal 0 only checks whether a signal could be sent.
        unsafe { libc::kill(id, 0) == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM) }
    }

    /// The user's login name, or else the id. It is safe to print.
    pub fn user_name(id: u32) -> String {
        let (mut buffer, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
        // SAFETY: the struct is numbers and pointers, the size given is that of the buffer, and on success the name is a
        // C string in that buffer.
        unsafe {
            let mut entry: libc::passwd = std::mem::zeroed();
            libc::getpwuid_r(id, &raw mut entry, buffer.as_mut_ptr(), buffer.len(), &raw mut found);
            if found.is_null() { id.to_string() } else { escaped(CStr::from_ptr(entry.pw_name).to_bytes()) }
        }
    }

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
    pub fn parent_id() -> u32 {
        0
    }

    pub fn exists(_: u32) -> bool {
        false
    }

    pub fn user_name(id: u32) -> String {
        id.to_string()
    }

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
