//! What `/proc/PID` shows of a process. Anyone may read its `status`, `cmdline` and `cgroup`; only its owner the rest.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::cgroups::Cgroups;
use crate::files::process::parse_environ;
use crate::files::{Files, number_after, pci};
use crate::model::Environ;
use crate::sys;
use crate::text::{escaped_keeping_letters, parse_decimal};

pub struct ProcFolder {
    pub id: u32,
    path: PathBuf,
    /// The files below are read on first use.
    status: OnceCell<String>,
    cgroups: OnceCell<Cgroups>,
}

/// An open descriptor of a GPU's device node, or of one that a runtime opens when it starts.
#[derive(PartialEq, Eq)]
pub struct OpenNode {
    pub descriptor: OsString,
    /// As the host names it.
    pub path: String,
}

/// CUDA and ROCr hold these from their start on, and other users of a GPU do not.
pub const RUNTIME_NODES: [&str; 2] = ["/dev/nvidia-uvm", "/dev/kfd"];

impl ProcFolder {
    pub fn new(root: &Path, id: u32) -> Self {
        Self { id, path: root.join(format!("proc/{id}")), status: OnceCell::new(), cgroups: OnceCell::new() }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Empty if it cannot be read.
    pub fn text(&self, file: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path.join(file)).unwrap_or_default()).into_owned()
    }

    /// The first word of a line of `status`.
    pub fn status(&self, name: &str) -> Option<&str> {
        let status = self.status.get_or_init(|| self.text("status"));
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_whitespace().next()
    }

    pub fn cgroups(&self) -> &Cgroups {
        self.cgroups.get_or_init(|| Cgroups(self.text("cgroup")))
    }

    pub fn link(&self, name: &str) -> Option<PathBuf> {
        self.path.join(name).read_link().ok()
    }

    pub fn parent(&self) -> Option<u32> {
        parse_decimal(self.status("PPid")?)
    }

    /// The real user id of the process.
    pub fn user(&self) -> Option<u32> {
        parse_decimal(self.status("Uid")?)
    }

    /// Whether it runs a program, as a kernel thread and a process that has ended do not.
    pub fn has_program(&self) -> bool {
        !self.text("cmdline").is_empty()
    }

    /// Safe to print.
    pub fn command(&self) -> String {
        let words = self.text("cmdline").replace('\0', " ");
        escaped_keeping_letters(if words.trim().is_empty() { self.text("comm") } else { words }.trim())
    }

    /// Its environment at `exec`, or `None` if it has been wiped, as by setproctitle.
    pub fn environ(&self) -> io::Result<Option<Environ>> {
        Ok(parse_environ(&fs::read(self.path.join("environ"))?))
    }

    /// Its own view of the files, if it is in a container or a chroot.
    pub fn files(&self) -> Option<Files> {
        let (root, mounts) = (self.path.join("root"), self.link("ns/mnt"));
        let has_own_mounts = mounts.is_some() && mounts != fs::read_link("/proc/self/ns/mnt").ok();
        let has_own_root = !root.read_link().is_ok_and(|target| target == Path::new("/"));
        let is_apart = (has_own_mounts || has_own_root) && root.exists();
        is_apart.then(|| Files::OfProcess { root, working_folder: self.path.join("cwd") })
    }

    /// Whether the process does work or holds memory on the GPU of this descriptor.
    ///
    /// The counters of Intel's drivers show engine time or memory on the card. `None` if there are no counters.
    pub fn is_using(&self, node: &OpenNode) -> Option<bool> {
        let info = self.text(Path::new("fdinfo").join(&node.descriptor));
        let is_counter = |name: &str| match name.split('-').collect::<Vec<_>>()[..] {
            ["drm", "engine", "capacity", ..] => false,
            ["drm", "engine" | "cycles", ..] => true,
            ["drm", "total" | "resident" | "memory", region] => {
                region.starts_with("vram") || region.starts_with("local")
            }
            _ => false,
        };
        let counters = info.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| is_counter(name));
        counters.map(|(_, value)| value.split_whitespace().next() != Some("0")).reduce(|one, other| one || other)
    }

    pub fn open_nodes(&self) -> io::Result<Vec<OpenNode>> {
        let mut open = Vec::new();
        for entry in self.path.join("fd").read_dir()? {
            let entry = entry?;
            let target = match entry.path().read_link() {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                // It has been closed meanwhile.
                Err(_) => continue,
                Ok(target) => target,
            };
            let minor = || sys::device_minor(&entry.path().metadata().ok()?);
            let path = device_node(&target.to_string_lossy(), minor);
            open.extend(path.map(|path| OpenNode { descriptor: entry.file_name(), path }));
        }
        Ok(open)
    }
}

/// A container may have given a node another's name, so the `minor` number counts where there is one.
fn device_node(target: &str, minor: impl Fn() -> Option<u32>) -> Option<String> {
    let path = target[target.rfind("/dev/")?..].trim_end_matches(" (deleted)");
    if let Some(number) = number_after("/dev/nvidia", path) {
        return Some(pci::nvidia_node(minor().unwrap_or(number)));
    }
    if let Some(number) = number_after("/dev/dri/renderD", path) {
        return Some(pci::render_node(minor().unwrap_or(number)));
    }
    RUNTIME_NODES.contains(&path).then(|| path.into())
}
