//! The drivers' own accounts of who is on a GPU, as far as any user may read them without waking the GPU.

use std::fs;
use std::path::{Path, PathBuf};

use super::{GpuUse, Use, node_gpus};
use crate::backend::KFD_NODES;
use crate::files::{pci, under};
use crate::list::List;
use crate::model::{Device, Key, Vendor};
use crate::text::parse_decimal;

pub(super) fn read(list: &List) -> GpuUse {
    // Only NVIDIA's hints can be checked.
    let mut found = GpuUse { are_hints_checked: list.vendor() != Some(Vendor::Nvidia), ..GpuUse::default() };
    let Some(root) = list.files.root() else { return found };
    let mut add = |gpu: &Device, id: u32| {
        found.uses.push(Use {
            key: Key::from_device(gpu),
            process: has_host_ids(list).then_some(id),
            claimed_by: None,
        });
    };
    match list.vendor() {
        Some(Vendor::Amd) => {
            let kfd = Kfd::new(&root);
            let processes: Vec<(u32, Vec<u64>)> = kfd.processes().map(|id| (id, kfd.used_by(id))).collect();
            for gpu in if processes.is_empty() { Vec::new() } else { node_gpus(list) } {
                let Some(gpu_id) = gpu.info.kfd_node.and_then(|node| kfd_id(&root, node)) else { continue };
                processes.iter().filter(|(_, used)| used.contains(&gpu_id)).for_each(|&(id, _)| add(&gpu, id));
            }
        }
        Some(Vendor::Intel) => {
            node_gpus(list).iter().for_each(|gpu| i915_clients(&root, gpu).for_each(|id| add(gpu, id)));
        }
        Some(Vendor::Nvidia) => found.hints = registered_with_uvm(&root, list),
        None => {}
    }
    found
}

/// Whether the drivers' process ids, which are the host's, are also those of this process's `/proc`.
pub(super) fn has_host_ids(list: &List) -> bool {
    list.files.root().is_some_and(|root| !is_in_container(&root))
}

fn is_in_container(root: &Path) -> bool {
    const HOST: &str = "pid:[4026531836]";
    root.join("proc/self/ns/pid").read_link().is_ok_and(|namespace| namespace != Path::new(HOST))
}

/// The NVIDIA GPUs that some CUDA process can see. `cuInit` registers every visible GPU with the UVM driver, whether the
/// process uses it or not. Drivers 535 and 550 put `UVM-` before the folder's name.
fn registered_with_uvm(root: &Path, list: &List) -> Vec<Key> {
    let folders: Vec<PathBuf> = entries(&root.join("proc/driver/nvidia-uvm/gpus")).collect();
    let is_registered = |gpu: &&Device| {
        gpu.uuid().is_some_and(|uuid| folders.iter().any(|folder| folder.to_string_lossy().ends_with(uuid)))
    };
    if folders.is_empty() {
        Vec::new()
    } else {
        node_gpus(list).iter().filter(is_registered).map(Key::from_device).collect()
    }
}

/// The processes for which some engine of the card has run. Only Intel's out-of-tree i915 driver tells.
fn i915_clients(root: &Path, gpu: &Device) -> impl Iterator<Item = u32> + use<> {
    let cards = gpu.info.pci.map(|address| entries(&under(root, &pci::file(address, "drm"))));
    let clients = cards.into_iter().flatten().flat_map(|card| entries(&card.join("clients")));
    // Level Zero opens every card when it starts, so an open client alone means nothing.
    let has_run = |client: &PathBuf| entries(&client.join("busy")).any(|engine| number(&engine) > Some(0));
    clients.filter(has_run).filter_map(|client| number(&client.join("pid"))?.try_into().ok())
}

/// KFD's account of AMD's GPUs.
pub struct Kfd(PathBuf);

impl Kfd {
    fn new(root: &Path) -> Self {
        Self(root.join("sys/class/kfd/kfd/proc"))
    }

    /// `None` if there is no account, or if its process ids are not those of this `/proc`.
    pub fn with_own_ids(root: &Path) -> Option<Self> {
        Some(Self::new(root)).filter(|kfd| kfd.0.is_dir() && !is_in_container(root))
    }

    pub fn processes(&self) -> impl Iterator<Item = u32> + use<> {
        entries(&self.0).filter_map(|folder| parse_decimal(folder.file_name()?.to_str()?))
    }

    /// The [id](kfd_id) of each GPU on which the process has a queue or memory.
    pub fn used_by(&self, process: u32) -> Vec<u64> {
        let folder = self.0.join(process.to_string());
        let queues = entries(&folder.join("queues")).filter_map(|queue| number(&queue.join("gpuid")));
        let with_memory = entries(&folder).filter_map(|file| {
            let gpu = parse_decimal(file.file_name()?.to_str()?.strip_prefix("vram_")?)?;
            (number(&file)? > 0).then_some(gpu)
        });
        queues.chain(with_memory).collect()
    }
}

/// The id by which KFD's account names the GPU with this folder in KFD's topology.
pub fn kfd_id(root: &Path, kfd_node: u32) -> Option<u64> {
    number(&under(root, &format!("{KFD_NODES}/{kfd_node}/gpu_id")))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn number(file: &Path) -> Option<u64> {
    parse_decimal(fs::read_to_string(file).ok()?.trim())
}
