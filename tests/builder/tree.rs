//! File operations in a folder that represents the root directory of a simulated node. Every path is relative to that
//! folder.

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use super::machine::{Denial, Device};

/// The content of a file that a device cgroup denies.
pub const EPERM: &str = "!EPERM";
/// The content of a file whose mode denies access.
const EACCES: &str = "!EACCES";

pub struct Tree(PathBuf);

impl Tree {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self(root.into())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path.trim_start_matches('/'))
    }

    pub fn make(&self, folder: &str) -> &Self {
        fs::create_dir_all(self.path(folder)).unwrap();
        self
    }

    pub fn write_bytes(&self, path: &str, bytes: &[u8]) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
        self
    }

    /// Writes `text` and a newline, as the kernel does.
    pub fn write(&self, path: &str, text: impl Display) -> &Self {
        self.write_bytes(path, format!("{text}\n").as_bytes())
    }

    pub fn write_in(&self, folder: &str, files: &[(&str, &dyn Display)]) {
        for (name, text) in files {
            self.write(&format!("{folder}/{name}"), text);
        }
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
        self
    }

    /// Creates a symbolic link at `path` with a relative target, as sysfs does. An existing link is kept.
    pub fn link(&self, path: &str, target: &str) {
        let (folder, _) = path.rsplit_once('/').unwrap();
        let (from, to): (Vec<&str>, Vec<&str>) = (folder.split('/').collect(), target.split('/').collect());
        // The link always ends in the target's own name, because readers take a device's address from that name.
        let shared = from.iter().zip(&to[..to.len() - 1]).take_while(|(a, b)| a == b).count();
        if !self.make(folder).path(path).is_symlink() {
            let relative = "../".repeat(from.len() - shared) + &to[shared..].join("/");
            std::os::unix::fs::symlink(relative, self.path(path)).unwrap();
        }
    }

    /// Returns the number of entries in a folder, or 0 if the folder does not exist.
    pub fn count(&self, folder: &str) -> usize {
        self.path(folder).read_dir().map_or(0, Iterator::count)
    }

    /// Writes a device node that is accessible or denied, as `device` says. Returns false, and writes nothing, if the
    /// node is meant to be missing.
    pub fn device_node(&self, path: &str, device: &Device) -> bool {
        match device.denial() {
            None => self.write(path, ""),
            Some(Denial::Cgroup) => self.write(path, EPERM),
            Some(Denial::Mode) => self.write(path, EACCES),
            Some(Denial::Missing) => return false,
        };
        true
    }

    /// Adds the device at `folder` to a class under `name`, and returns the class device's own folder.
    pub fn class_device(&self, folder: &str, class: &str, name: &str) -> String {
        let own = format!("{folder}/{class}/{name}");
        self.link(&format!("{own}/device"), folder);
        self.link(&format!("sys/class/{class}/{name}"), &own);
        own
    }
}
