//! Reads what `/proc/PID` shows about another process: its user, command, environment, open GPUs and cgroups.
//!
//! `ps`, `status`, `process_view` and `gpu_usage` use this module. Any user can read a process's `status`, `cmdline`
//! and `cgroup`, but only its owner and root can read the rest. A process can also exit at any moment. Most methods
//! therefore return `None` or an empty value on any error.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files::process::{find_cgroup, parse_cgroups, parse_environ};
use crate::files::{FileSource, number_after, pci};
use crate::model::RawEnvironment;
use crate::sys;
use crate::text::{escaped, escaped_keeping_letters, is_digits, parse_decimal};

/// The device nodes that CUDA and ROCr keep open once they have started. Other users of a GPU do not open them.
const RUNTIME_DEVICE_NODES: [&str; 2] = ["/dev/nvidia-uvm", "/dev/kfd"];

/// The directory `/proc/PID` of one process.
pub struct ProcDir {
    pub pid: u32,
    path: PathBuf,
    // The files `status` and `cgroup` are read on first use.
    status: OnceCell<String>,
    cgroups: OnceCell<Cgroups>,
}

/// An open file descriptor that refers to a GPU's device node, or to one of the [`RUNTIME_DEVICE_NODES`].
#[derive(PartialEq, Eq)]
pub struct OpenDevice {
    /// The descriptor's number, as a file name in `/proc/PID/fd`.
    pub descriptor: OsString,
    /// The device node's path on the host, such as `/dev/nvidia2`.
    pub path: String,
}

impl OpenDevice {
    /// Returns whether having this device open shows that the process has started CUDA or ROCr.
    pub fn shows_started_runtime(&self) -> bool {
        RUNTIME_DEVICE_NODES.contains(&self.path.as_str())
    }
}

impl ProcDir {
    /// Refers to `proc/PID` under `root`, which is `/` unless `--root` is given. Nothing is read yet.
    pub fn new(root: &Path, pid: u32) -> Self {
        Self { pid, path: root.join(format!("proc/{pid}")), status: OnceCell::new(), cgroups: OnceCell::new() }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Returns the contents of a file in the directory, or an empty string if the file cannot be read.
    pub fn read_text(&self, file: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path.join(file)).unwrap_or_default()).into_owned()
    }

    pub fn read_link(&self, name: &str) -> Option<PathBuf> {
        self.path.join(name).read_link().ok()
    }

    /// Returns the first word of a field of the `status` file. For `State:  Z (zombie)`, the field `State` gives `Z`.
    pub fn status_field(&self, name: &str) -> Option<&str> {
        let status = self.status.get_or_init(|| self.read_text("status"));
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_whitespace().next()
    }

    pub fn cgroups(&self) -> &Cgroups {
        self.cgroups.get_or_init(|| Cgroups(self.read_text("cgroup")))
    }

    pub fn parent_pid(&self) -> Option<u32> {
        parse_decimal(self.status_field("PPid")?)
    }

    /// Returns the process's real user id.
    pub fn user(&self) -> Option<u32> {
        parse_decimal(self.status_field("Uid")?)
    }

    /// Returns whether the process has a command line. Kernel threads and processes that have exited have none.
    pub fn has_command_line(&self) -> bool {
        !self.read_text("cmdline").is_empty()
    }

    /// Returns the command line, or the process's name if the command line is empty. The result is safe to print.
    pub fn command(&self) -> String {
        let command_line = self.read_text("cmdline").replace('\0', " ");
        let command = if command_line.trim().is_empty() { self.read_text("comm") } else { command_line };
        escaped_keeping_letters(command.trim())
    }

    /// Returns the environment that the process started with. Returns `None` if that memory is empty or has been
    /// overwritten, as setproctitle does.
    pub fn environ(&self) -> io::Result<Option<RawEnvironment>> {
        Ok(parse_environ(&fs::read(self.path.join("environ"))?))
    }

    /// Returns the process's own view of the file system if the process is in a container or a chroot. Returns `None`
    /// if the process sees the same files as the caller, or if its root cannot be reached.
    pub fn separate_files(&self) -> Option<FileSource> {
        let root = self.path.join("root");
        let mount_namespace = self.read_link("ns/mnt");
        let has_own_mounts = mount_namespace.is_some() && mount_namespace != fs::read_link("/proc/self/ns/mnt").ok();
        let has_own_root = !root.read_link().is_ok_and(|target| target == Path::new("/"));
        let is_separate = (has_own_mounts || has_own_root) && root.exists();
        is_separate.then(|| FileSource::OfProcess { root, working_directory: self.path.join("cwd") })
    }

    /// Returns whether the process has run work or holds memory on the GPU behind a descriptor, according to the DRM
    /// counters that Intel's drivers put in `fdinfo`. Returns `None` if there are no such counters.
    pub fn is_using(&self, device: &OpenDevice) -> Option<bool> {
        let fdinfo = self.read_text(Path::new("fdinfo").join(&device.descriptor));
        // Counters of engine time and of memory on the card, as in `drm-engine-compute: 52 ns` and
        // `drm-total-vram0: 0`.
        let is_usage_counter = |name: &str| match name.split('-').collect::<Vec<_>>()[..] {
            ["drm", "engine", "capacity", ..] => false,
            ["drm", "engine" | "cycles", ..] => true,
            ["drm", "total" | "resident" | "memory", region] => {
                region.starts_with("vram") || region.starts_with("local")
            }
            _ => false,
        };
        let fields = fdinfo.lines().filter_map(|line| line.split_once(':'));
        let counters = fields.filter(|(name, _)| is_usage_counter(name));
        counters.map(|(_, value)| value.split_whitespace().next() != Some("0")).reduce(|one, other| one || other)
    }

    /// Returns the GPU device nodes that the process has open. Fails with `PermissionDenied` for another user's
    /// process.
    pub fn open_devices(&self) -> io::Result<Vec<OpenDevice>> {
        let mut devices = Vec::new();
        for entry in self.path.join("fd").read_dir()? {
            let entry = entry?;
            let target = match entry.path().read_link() {
                Ok(target) => target,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                // The descriptor has been closed in the meantime.
                Err(_) => continue,
            };
            let read_minor = || sys::device_minor(&entry.path().metadata().ok()?);
            if let Some(path) = host_device_path(&target.to_string_lossy(), read_minor) {
                devices.push(OpenDevice { descriptor: entry.file_name(), path });
            }
        }
        Ok(devices)
    }
}

/// Returns the host's path for the device node that a descriptor's link `target` names, or `None` for any other file.
///
/// A container may present the host's `/dev/nvidia3` as `/dev/nvidia0`. So the device's minor number is used where it
/// can be read, and the number in the name only otherwise.
fn host_device_path(target: &str, read_minor: impl Fn() -> Option<u32>) -> Option<String> {
    let path = target[target.rfind("/dev/")?..].trim_end_matches(" (deleted)");
    if let Some(number) = number_after("/dev/nvidia", path) {
        return Some(pci::nvidia_node_path(read_minor().unwrap_or(number)));
    }
    if let Some(number) = number_after("/dev/dri/renderD", path) {
        return Some(pci::render_node_path(read_minor().unwrap_or(number)));
    }
    RUNTIME_DEVICE_NODES.contains(&path).then(|| path.into())
}

/// The contents of `/proc/PID/cgroup`, which show the process's job or container, and which devices it may use.
pub struct Cgroups(pub String);

impl Cgroups {
    /// Returns the path of the process's group in the `devices` controller of cgroup v1.
    fn v1_device_group(&self) -> Option<&str> {
        find_cgroup(&self.0, "devices")
    }

    /// Returns the path of the group that controls the process's access to devices, in cgroup v1 or v2.
    fn device_group(&self) -> Option<&str> {
        self.v1_device_group().or(find_cgroup(&self.0, ""))
    }

    /// Returns whether the process is known to be in another [device group](Self::device_group) than `own`.
    pub fn has_other_device_group(&self, own: &Self) -> bool {
        self.device_group().is_some_and(|group| Some(group) != own.device_group())
    }

    /// Returns the components of all the groups' paths.
    fn components(&self) -> impl Iterator<Item = &str> {
        parse_cgroups(&self.0).flat_map(|(_, group)| group.split('/'))
    }

    /// Returns the Slurm job and step: `4242.0` for a path with `job_4242/step_0`, or `4242` for a batch script. Where
    /// the path has a [unique id](Self::slurm_unique_id), that id takes the place of the job's number.
    pub fn slurm_job(&self) -> Option<String> {
        let number_after =
            |prefix| self.components().filter_map(|name| name.strip_prefix(prefix)).find(|rest| is_digits(rest));
        let job = number_after("job_").or_else(|| self.slurm_unique_id())?;
        Some(number_after("step_").map_or(job.into(), |step| format!("{job}.{step}")))
    }

    /// Returns the job's unique id, such as `sEKNKTV3WPV500`, which names the cgroup from Slurm 26.05 on.
    pub fn slurm_unique_id(&self) -> Option<&str> {
        let is_id = |text: &str| {
            text.len() == 13 && text.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        };
        self.components().find(|name| name.strip_prefix('s').is_some_and(is_id))
    }

    /// Returns `pod` and the Kubernetes pod's UID, or else `container` and the first 12 digits of the container's id.
    /// These are the forms that `kubectl` and `docker ps` show.
    pub fn container(&self) -> Option<String> {
        // The component is `podUID`, or under systemd `kubepods-burstable-podUID.slice` with `_` for each `-` of the
        // UID.
        let mut pod_uids =
            self.components().filter_map(|name| Some(name.trim_end_matches(".slice").rsplit_once("pod")?.1));
        if let Some(uid) = pod_uids.find(|uid| uid.len() == 36) {
            return Some(format!("pod {}", escaped(uid.replace('_', "-"))));
        }
        // The id has 64 hexadecimal digits, and stands alone or in a name such as `docker-ID.scope`.
        let is_id = |word: &&str| word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = self.components().flat_map(|name| name.split(['-', '.'])).find(is_id)?;
        Some(format!("container {}", &id[..12]))
    }

    /// Returns the GPU device nodes that the process may write to, from `devices.list` of cgroup v1. For example, the
    /// line `c 195:2 rwm` allows `/dev/nvidia2`.
    ///
    /// Returns `None` if the file does not list the devices one by one, and under cgroup v2, which has no such file.
    pub fn allowed_device_nodes(&self, root: &Path) -> Option<Vec<String>> {
        const NVIDIA_MAJOR: &str = "195";
        const DRM_MAJOR: &str = "226";
        let path = root.join(format!("sys/fs/cgroup/devices{}/devices.list", self.v1_device_group()?));
        let mut nodes = Vec::new();
        for line in fs::read_to_string(path).ok()?.lines() {
            let [kind, numbers, access] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
            let (major, minor) = numbers.split_once(':')?;
            let is_block_device = kind == "b";
            if is_block_device || !access.contains('w') {
                continue;
            }
            match major {
                NVIDIA_MAJOR => nodes.push(pci::nvidia_node_path(parse_decimal(minor)?)),
                DRM_MAJOR => nodes.push(pci::render_node_path(parse_decimal(minor)?)),
                // The file shows this line for a group that allows everything, but also for one that denies a few
                // devices.
                "*" => return None,
                _ => {}
            }
        }
        Some(nodes)
    }
}
