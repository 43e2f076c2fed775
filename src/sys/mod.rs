//! Safe wrappers for the system calls that the library needs and `std` does not provide.
//!
//! `linux.rs` has the real calls, and `other.rs` has fallbacks with the same signatures for other systems. Calls that
//! only the tool may make, such as binding to CPUs, are in `cli/sys`.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::*;

/// Returns the fields of `/proc/PROCESS/stat` that follow the program's name, or an empty list if the file cannot be
/// read. `process` is a process id or `self`. The field that proc(5) numbers N is at position N - 3.
pub(crate) fn process_stat_fields(process: &str) -> Vec<String> {
    let status = std::fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    // The program's name may contain spaces and brackets, so the fields are counted from the last `)`.
    let fields = status.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(fields).split_ascii_whitespace().map(str::to_owned).collect()
}

/// Returns whether a process has no controlling terminal. Returns `false` if that cannot be determined.
pub(crate) fn lacks_terminal(pid: u32) -> bool {
    const TTY_NR: usize = 4;
    process_stat_fields(&pid.to_string()).get(TTY_NR).is_some_and(|terminal| terminal == "0")
}
