//! System calls about processes: the status and ancestors of other processes, user names, SIGPIPE, and `exec`.

use std::fmt::Display;

pub use platform::*;

/// What `/proc/PID/stat` says about a process or a thread.
pub struct ProcessStatus {
    pub parent_pid: u32,
    /// When the process started, in clock ticks since boot. PIDs are reused, but a PID with a start time is unique.
    pub start_time: u64,
    pub threads: u32,
    /// Whether a signal or a debugger has stopped the process.
    pub is_stopped: bool,
    pub is_zombie: bool,
    /// Whether the process has begun to exit, or has a pending SIGKILL.
    pub is_exiting: bool,
}

impl ProcessStatus {
    /// Reads `/proc/{directory}/stat`, where `directory` is a PID, `self`, or `PID/task/TID` for a thread. Returns
    /// `None` if the process does not exist or is hidden.
    pub fn read(directory: impl Display) -> Option<Self> {
        // `PF_EXITING` in the field `flags`, and signal 9 in the field of pending signals.
        const EXITING_FLAG: u64 = 0x4;
        const SIGKILL_BIT: u64 = 1 << 8;
        let fields = crate::sys::process_stat_fields(&directory.to_string());
        // The field numbers are those of proc(5). `fields` starts after the program's name, with field 3.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let state = fields.first()?.as_str();
        Some(Self {
            parent_pid: number(4)?.try_into().ok()?,
            start_time: number(22)?,
            threads: number(20)?.try_into().ok()?,
            is_stopped: matches!(state, "T" | "t"),
            is_zombie: matches!(state, "Z" | "X"),
            is_exiting: number(9)? & EXITING_FLAG != 0 || number(31)? & SIGKILL_BIT != 0,
        })
    }
}

/// An ancestor of some process.
pub struct Ancestor {
    /// The PID as `/proc` shows it. `/proc` may belong to a different PID namespace than the current process does.
    pub pid: u32,
    pub start_time: u64,
}

/// Returns the ancestors of the process `/proc/{directory}`, starting with its parent. The iterator ends before the
/// first ancestor that cannot be read.
pub fn ancestors_of(directory: impl Display) -> impl Iterator<Item = Ancestor> {
    let mut next = ProcessStatus::read(directory);
    std::iter::from_fn(move || {
        let pid = next.as_ref()?.parent_pid;
        next = ProcessStatus::read(pid);
        Some(Ancestor { pid, start_time: next.as_ref()?.start_time })
    })
}

/// Returns whether the process at the other end of `socket` belongs to the current user.
///
/// This calls libc directly, because rustix fails for a peer in another PID namespace, whose PID is reported as 0.
#[cfg(target_os = "linux")]
pub fn is_peer_own_user(socket: &std::os::unix::net::UnixStream) -> bool {
    use std::os::fd::AsRawFd;
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the size given is that of the struct.
    let status = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &raw mut size)
    };
    status == 0 && peer.uid == crate::sys::user()
}

/// Calls `body` with the soft limit on open files raised to the hard limit. The old limit is then restored, so that the
/// program does not inherit the new one. If the limit cannot be raised, `body` still runs.
#[cfg(target_os = "linux")]
pub fn with_max_descriptor_limit<T>(body: impl FnOnce() -> T) -> T {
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

    /// Returns whether some process has this PID, even if `/proc` hides that process.
    pub fn exists(pid: u32) -> bool {
        let Ok(pid @ 1..) = libc::pid_t::try_from(pid) else { return false };
        // SAFETY: signal 0 only checks whether a signal could be sent.
        unsafe { libc::kill(pid, 0) == 0 || io::Error::last_os_error().raw_os_error() == Some(libc::EPERM) }
    }

    /// Returns the login name of the user `id`, or the number itself if the user has no name. The result is safe to
    /// print.
    pub fn user_name(id: u32) -> String {
        let mut buffer = vec![0; 16 << 10];
        let mut found = std::ptr::null_mut();
        // SAFETY: the struct is numbers and pointers, the size given is that of the buffer, and on success the name is
        // a C string in that buffer.
        unsafe {
            let mut entry: libc::passwd = std::mem::zeroed();
            libc::getpwuid_r(id, &raw mut entry, buffer.as_mut_ptr(), buffer.len(), &raw mut found);
            if found.is_null() { id.to_string() } else { escaped(CStr::from_ptr(entry.pw_name).to_bytes()) }
        }
    }

    /// Calls `body` with SIGPIPE ignored, so that a write to a closed pipe or socket fails instead of killing the
    /// process. The old setting is then restored, because the program that `visdev run` starts inherits that setting.
    pub fn with_sigpipe_ignored<T>(body: impl FnOnce() -> T) -> T {
        // SAFETY: no handler is installed, and the old disposition is put back.
        let before = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        let result = body();
        // SAFETY: `before` is the disposition that `signal` has just returned.
        unsafe { libc::signal(libc::SIGPIPE, before) };
        result
    }

    /// Applies `change` to the environment, and replaces this process with `command`. Signal settings and descriptors
    /// stay as visdev inherited them. Returns only on failure.
    pub fn exec(command: &[OsString], change: &Change) -> io::Error {
        let arguments: Vec<CString> =
            command.iter().filter_map(|argument| CString::new(argument.as_bytes()).ok()).collect();
        let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).chain([std::ptr::null()]).collect();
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

/// Stubs for Windows, which has no `exec`. There the command runs as a child process, and visdev exits with its status.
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

    pub fn with_sigpipe_ignored<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    pub fn exec(command: &[std::ffi::OsString], change: &crate::model::Change) -> std::io::Error {
        match change.apply(std::process::Command::new(&command[0]).args(&command[1..])).status() {
            Ok(status) => std::process::exit(status.code().unwrap_or(1)),
            Err(error) => error,
        }
    }
}
