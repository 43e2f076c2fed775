//! What a process's cgroup says: its job, and the devices that it may use.

use std::fs;
use std::path::Path;

use crate::files::pci;
use crate::files::process::{cgroup_of, cgroups};
use crate::text::{escaped, is_digits, parse_decimal};

/// The lines of `/proc/PID/cgroup`.
pub struct Cgroups(pub String);

impl Cgroups {
    /// The group of version 1's `devices` controller.
    fn device_group(&self) -> Option<&str> {
        cgroup_of(&self.0, "devices")
    }

    /// The group that decides which devices it may use, in either version.
    pub fn deciding_group(&self) -> Option<&str> {
        self.device_group().or(cgroup_of(&self.0, ""))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        cgroups(&self.0).flat_map(|(_, group)| group.split('/'))
    }

    /// As in `4242.0`, or `4242` for a batch script.
    ///
    /// From Slurm 26.05 on, the cgroup has the job's unique id, such as `sEKNKTV3WPV500`, in place of its number.
    pub fn slurm_job(&self) -> Option<String> {
        let number = |prefix| self.names().filter_map(|name| name.strip_prefix(prefix)).find(|rest| is_digits(rest));
        let job = number("job_").or_else(|| self.slurm_unique_id())?;
        Some(number("step_").map_or(job.into(), |step| format!("{job}.{step}")))
    }

    pub fn slurm_unique_id(&self) -> Option<&str> {
        let is_id = |digits: &str| {
            digits.len() == 13 && digits.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        };
        self.names().find(|name| name.strip_prefix('s').is_some_and(is_id))
    }

    /// A pod by its UID, or a container by the start of its id, as `kubectl` and `docker ps` show them.
    pub fn container(&self) -> Option<String> {
        let mut uids = self.names().filter_map(|name| Some(name.trim_end_matches(".slice").rsplit_once("pod")?.1));
        let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let pod = uids.find(|uid| uid.len() == 36).map(|uid| format!("pod {}", escaped(uid.replace('_', "-"))));
        pod.or_else(|| {
            Some(format!("container {}", &self.names().flat_map(|name| name.split(['-', '.'])).find(is_id)?[..12]))
        })
    }

    /// The GPUs' nodes that version 1's `devices.list` allows, if it names them one by one. Version 2 has no such file.
    pub fn allowed_nodes(&self, root: &Path) -> Option<Vec<String>> {
        let list = fs::read_to_string(root.join(format!("sys/fs/cgroup/devices{}/devices.list", self.device_group()?)))
            .ok()?;
        let mut nodes = Vec::new();
        for line in list.lines() {
            let [kind, numbers, rights] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let (major, minor) = numbers.split_once(':')?;
            match major {
                _ if kind == "b" || !rights.contains('w') => {}
                "195" => nodes.push(pci::nvidia_node(parse_decimal(minor)?)),
                "226" => nodes.push(pci::render_node(parse_decimal(minor)?)),
                // A group that allows all but a few devices looks the same.
                "*" => return None,
                _ => {}
            }
        }
        Some(nodes)
    }
}
