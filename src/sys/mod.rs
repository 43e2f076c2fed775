//! The few system calls that `std` lacks.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::*;

/// The fields of `/proc/PROCESS/stat` that follow the program's name. There are none if it cannot be read.
pub(crate) fn process_status(process: &str) -> Vec<String> {
    let status = std::fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    // The name may hold anything, so the fields are counted from its closing bracket.
    let fields = status.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    String::from_utf8_lossy(fields).split_ascii_whitespace().map(str::to_owned).collect()
}

/// Whether a process is known to have no controlling terminal.
pub(crate) fn lacks_terminal(process: u32) -> bool {
    process_status(&process.to_string()).get(4).is_some_and(|terminal| terminal == "0")
}
