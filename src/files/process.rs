//! The process that a query is about: its environment, and what its cgroup allows it.

use std::fmt;

use super::Files;
use super::reader::Reader;
use crate::model::{Access, CpuSet, Doubt, Environ, Node, NodeSet, limits};
use crate::sys;

#[derive(Clone, Default)]
pub(crate) struct Process {
    pub environ: Environ,
    /// It is set-uid or the like, and so must not trust its environment.
    pub is_privileged: bool,
    /// Its own view of the files, if that is not the caller's.
    pub files: Option<Files>,
    /// The only device nodes that it may use, if it is known to have fewer than the caller.
    pub allowed: Option<Vec<String>>,
    /// What cannot be known of it from outside. Unless all is exact, no child of the caller's can stand in for it.
    pub doubts: Vec<Doubt>,
}

impl Process {
    /// This is the one place where the library reads its host's environment.
    pub(crate) fn current() -> Self {
        Self { environ: std::env::vars_os().collect(), is_privileged: sys::is_privileged(), ..Self::default() }
    }

    /// The environment that this process began with, which `setenv` does not change. `None` if it cannot be read, or has
    /// been overwritten.
    pub(crate) fn initial_environ() -> Option<Environ> {
        let file = std::fs::read("/proc/self/environ").ok()?;
        if file.is_empty() { Some(Environ::new()) } else { parse_environ(&file) }
    }

    /// Takes from `node` the GPUs that the caller may use and this process may not.
    pub(crate) fn restrict(&self, node: &mut Node) {
        let Some(allowed) = &self.allowed else { return };
        for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
            if !allowed.iter().any(|path| gpu.device_node.as_deref() == Some(path)) {
                gpu.access = Access::Denied;
            }
        }
    }
}

/// An environment may hold secrets, which have no place in a log.
impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process").finish_non_exhaustive()
    }
}

/// Reads a `/proc/PID/environ`. `None` if the process has overwritten it, as `setproctitle` does.
pub(crate) fn parse_environ(file: &[u8]) -> Option<Environ> {
    let variable = |entry: &[u8]| {
        let equals = entry.iter().position(|&byte| byte == b'=')?;
        Some((sys::os_string(&entry[..equals]), sys::os_string(&entry[equals + 1..])))
    };
    file.strip_suffix(b"\0").unwrap_or(file).split(|&byte| byte == 0).map(variable).collect()
}

/// The CPUs that this process's cgroup allows, which may be more than it is bound to.
pub(crate) fn cgroup_cpus(reader: &mut Reader) -> Option<CpuSet> {
    let groups = text(reader, "/proc/self/cgroup")?;
    files(&groups).iter().find_map(|path| reader.value(path, CpuSet::parse).ok().filter(|cpus| !cpus.is_empty()))
}

/// The same for NUMA nodes.
pub(crate) fn cgroup_memory(reader: &mut Reader) -> Option<NodeSet> {
    let status = text(reader, "/proc/self/status")?;
    NodeSet::parse(status.lines().find_map(|line| line.strip_prefix("Mems_allowed_list:"))?.trim())
}

fn text(reader: &mut Reader, path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&reader.read_ordinary(path, limits::KERNEL_FILE).ok()?).into_owned())
}

/// The controllers and the group on each line of a `/proc/PID/cgroup`.
pub(crate) fn cgroups(lines: &str) -> impl Iterator<Item = (&str, &str)> {
    lines.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'))
}

/// The group of one of version 1's controllers, or for "" that of version 2.
pub(crate) fn cgroup_of<'a>(lines: &'a str, controller: &str) -> Option<&'a str> {
    cgroups(lines)
        .find(|(controllers, _)| controllers.split(',').any(|name| name == controller))
        .map(|(_, group)| group)
}

/// The file of the process's own group, and then that of each group above it. A group may have no cpuset of its own,
/// and a container may have its group mounted as the root.
fn files(groups: &str) -> Vec<String> {
    let (mount, file, group) = match (cgroup_of(groups, "cpuset"), cgroup_of(groups, "")) {
        (Some(group), _) => ("/sys/fs/cgroup/cpuset", "cpuset.effective_cpus", group),
        (None, Some(group)) => ("/sys/fs/cgroup", "cpuset.cpus.effective", group),
        (None, None) => return Vec::new(),
    };
    let group = group.trim_end_matches('/');
    let ends = [group.len()].into_iter().chain(group.rmatch_indices('/').map(|(at, _)| at));
    ends.map(|end| format!("{mount}{}/{file}", &group[..end])).collect()
}

#[cfg(test)]
mod tests {
    use super::files;

    #[test]
    fn either_version_is_searched_upwards() {
        assert_eq!(
            files("0::/job/step\n"),
            ["/job/step", "/job", ""].map(|group| format!("/sys/fs/cgroup{group}/cpuset.cpus.effective"))
        );
        assert_eq!(files("4:cpu,cpuset:/\n0::/job\n"), ["/sys/fs/cgroup/cpuset/cpuset.effective_cpus"]);
        assert_eq!(files("4:cpu:/job\n"), [""; 0]);
    }
}
