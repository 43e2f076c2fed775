//! Describes the process that a query is about, and reads the limits that its cgroup sets on CPUs and memory.
//!
//! That process is normally the caller. The tool can also query another process, and then builds the [`Process`] from
//! that process's directory in /proc.

use std::fmt;

use super::reader::{FileSource, Reader};
use crate::model::{Access, CpuSet, Doubt, Node, NodeSet, RawEnvironment, limits};
use crate::sys;

/// The properties of a process that affect which GPUs it sees.
#[derive(Clone, Default)]
pub(crate) struct Process {
    /// All of the process's environment variables.
    pub environ: RawEnvironment,
    /// Whether the process is set-uid or has gained privileges in a similar way, and so must not trust its environment.
    pub is_privileged: bool,
    /// The process's view of the file system, or `None` if the view is the same as the caller's.
    pub files: Option<FileSource>,
    /// The paths of the device nodes that the process may use, if it is known to have less access than the caller.
    /// `None` means the same access as the caller.
    pub allowed_device_nodes: Option<Vec<String>>,
    /// What cannot be known about the process from outside. If there is any doubt, a probe is not valid for this
    /// process, because the probe runs as a child of the caller.
    pub doubts: Vec<Doubt>,
}

impl Process {
    /// Describes the calling process. This is the only place where the library reads its host program's environment.
    pub(crate) fn current() -> Self {
        Self { environ: std::env::vars_os().collect(), is_privileged: sys::is_privileged(), ..Self::default() }
    }

    /// Returns the environment that the calling process started with, which `setenv` does not change. Returns `None` if
    /// that environment cannot be read, or has been overwritten.
    pub(crate) fn initial_environ() -> Option<RawEnvironment> {
        let file = std::fs::read("/proc/self/environ").ok()?;
        if file.is_empty() { Some(RawEnvironment::new()) } else { parse_environ(&file) }
    }

    /// Marks as denied the GPUs of `node` that the caller may use but this process may not.
    pub(crate) fn restrict_access(&self, node: &mut Node) {
        let Some(allowed) = &self.allowed_device_nodes else { return };
        for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
            if !allowed.iter().any(|path| gpu.device_node.as_deref() == Some(path)) {
                gpu.access = Access::Denied;
            }
        }
    }
}

/// Prints no fields, because an environment may contain secrets that must not reach a log.
impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}

/// Parses the contents of `/proc/PID/environ`. Returns `None` if an entry has no `=`, which means that the process has
/// overwritten its environment, as `setproctitle` does.
pub(crate) fn parse_environ(file: &[u8]) -> Option<RawEnvironment> {
    let parse_variable = |entry: &[u8]| {
        let equals = entry.iter().position(|&byte| byte == b'=')?;
        Some((sys::os_string(&entry[..equals]), sys::os_string(&entry[equals + 1..])))
    };
    file.strip_suffix(b"\0").unwrap_or(file).split(|&byte| byte == 0).map(parse_variable).collect()
}

/// Returns the CPUs that the calling process's cgroup allows, or `None` if they are unknown. The process's affinity may
/// be narrower than this set.
pub(crate) fn cgroup_cpus(reader: &mut Reader) -> Option<CpuSet> {
    let cgroup_file = read_lossy(reader, "/proc/self/cgroup")?;
    for path in cpuset_paths(&cgroup_file) {
        match reader.read_value(&path, CpuSet::parse) {
            Ok(cpus) if !cpus.is_empty() => return Some(cpus),
            _ => {}
        }
    }
    None
}

/// Returns the NUMA nodes whose memory the calling process's cgroup allows, or `None` if they are unknown.
pub(crate) fn cgroup_memory(reader: &mut Reader) -> Option<NodeSet> {
    let status = read_lossy(reader, "/proc/self/status")?;
    NodeSet::parse(status.lines().find_map(|line| line.strip_prefix("Mems_allowed_list:"))?.trim())
}

/// Reads a text file that need not be valid UTF-8. Returns `None` on any error.
fn read_lossy(reader: &mut Reader, path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&reader.read_with_limit(path, limits::KERNEL_FILE_BYTES).ok()?).into_owned())
}

/// Parses the contents of `/proc/PID/cgroup`, and returns the controllers and the cgroup's path from each line. For
/// example, `4:cpu,cpuset:/job` gives `("cpu,cpuset", "/job")`.
pub(crate) fn parse_cgroups(lines: &str) -> impl Iterator<Item = (&str, &str)> {
    lines.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// Returns the path of the cgroup for a cgroup v1 `controller`, from the contents of `/proc/PID/cgroup`. Pass an empty
/// `controller` for cgroup v2.
pub(crate) fn find_cgroup<'a>(lines: &'a str, controller: &str) -> Option<&'a str> {
    parse_cgroups(lines)
        .find(|(controllers, _)| controllers.split(',').any(|name| name == controller))
        .map(|(_, group)| group)
}

/// Returns the files that may hold a process's cpuset, given the contents of its `/proc/PID/cgroup`.
///
/// The file of the process's own cgroup comes first, followed by that of each ancestor. The ancestors are needed
/// because a cgroup may have no cpuset of its own, and because a container may have its cgroup mounted as the root.
fn cpuset_paths(cgroup_file: &str) -> Vec<String> {
    let (mount, file, cgroup) = match (find_cgroup(cgroup_file, "cpuset"), find_cgroup(cgroup_file, "")) {
        (Some(v1), _) => ("/sys/fs/cgroup/cpuset", "cpuset.effective_cpus", v1),
        (None, Some(v2)) => ("/sys/fs/cgroup", "cpuset.cpus.effective", v2),
        (None, None) => return Vec::new(),
    };
    let mut cgroup = cgroup.trim_end_matches('/');
    let mut paths = Vec::new();
    loop {
        paths.push(format!("{mount}{cgroup}/{file}"));
        let Some((parent, _)) = cgroup.rsplit_once('/') else { return paths };
        cgroup = parent;
    }
}

#[cfg(test)]
mod tests {
    use super::cpuset_paths;

    #[test]
    fn either_version_is_searched_upwards() {
        assert_eq!(
            cpuset_paths("0::/job/step\n"),
            ["/job/step", "/job", ""].map(|group| format!("/sys/fs/cgroup{group}/cpuset.cpus.effective"))
        );
        assert_eq!(cpuset_paths("4:cpu,cpuset:/\n0::/job\n"), ["/sys/fs/cgroup/cpuset/cpuset.effective_cpus"]);
        assert_eq!(cpuset_paths("4:cpu:/job\n"), [""; 0]);
    }
}
