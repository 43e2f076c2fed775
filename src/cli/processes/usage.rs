//! Whether a process does work or holds memory on a GPU that it has open. NVIDIA's driver does not say.

use std::fs;
use std::path::{Path, PathBuf};

use super::folder::{OpenNode, ProcFolder};
use crate::text::decimal;

/// KFD's account of AMD's GPUs, which anyone may read.
pub struct Kfd(PathBuf);

impl Kfd {
    /// `None` if there is none, or if its process ids, which are the host's, are not those of this `/proc`.
    pub fn open(root: &Path) -> Option<Self> {
        const HOST: &str = "pid:[4026531836]";
        let is_contained = root.join("proc/self/ns/pid").read_link().is_ok_and(|space| space != Path::new(HOST));
        let folder = root.join("sys/class/kfd/kfd/proc");
        (folder.is_dir() && !is_contained).then_some(Self(folder))
    }

    /// The `gpu_id` of each GPU on which the process has a queue or memory.
    pub fn used_by(&self, process: u32) -> Vec<u64> {
        let folder = self.0.join(process.to_string());
        let queues = entries(&folder.join("queues")).filter_map(|queue| number(&queue.join("gpuid")));
        let with_memory = entries(&folder).filter_map(|file| {
            let gpu = decimal(file.file_name()?.to_str()?.strip_prefix("vram_")?)?;
            (number(&file)? > 0).then_some(gpu)
        });
        queues.chain(with_memory).collect()
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn number(file: &Path) -> Option<u64> {
    decimal(fs::read_to_string(file).ok()?.trim())
}

/// By the counters of Intel's drivers: some engine has run for it, or it has memory on the card. `None` without them.
pub fn is_used_through(folder: &ProcFolder, node: &OpenNode) -> Option<bool> {
    let info = folder.text(Path::new("fdinfo").join(&node.descriptor));
    let is_counter = |name: &str| match name.split('-').collect::<Vec<_>>()[..] {
        ["drm", "engine", "capacity", ..] => false,
        ["drm", "engine" | "cycles", ..] => true,
        ["drm", "total" | "resident" | "memory", region] => region.starts_with("vram") || region.starts_with("local"),
        _ => false,
    };
    let counters = info.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| is_counter(name));
    counters.map(|(_, value)| value.split_whitespace().next() != Some("0")).reduce(|one, other| one || other)
}
