//! Finds the processes that make a GPU *busy*: other users' claims, and programs that the driver shows on the GPU.
//!
//! The user's own claims are not part of this; they are in the `ledger`. `placement` and `visdev status` call
//! [`GpuUsage::read`], and always before the ledger is locked, because a driver can take seconds to answer. Only files
//! that any user may read without waking the GPU are used:
//!
//! | Vendor | Source | Shows |
//! |---|---|---|
//! | AMD | `/sys/class/kfd/kfd/proc` | each process that has a queue or memory on a GPU |
//! | Intel | the card's `clients` directory in sysfs | each process for which an engine has run (out-of-tree i915) |
//! | NVIDIA | `/proc/driver/nvidia-uvm/gpus` | only which GPUs some CUDA process can see |
//!
//! On NVIDIA, a GPU that no CUDA process can see is idle, and the others *may be busy*. Only NVML can tell more. NVML
//! is slow, so callers use [`GpuUsage::ask_nvml`] only when the answer matters.

use std::fs;
use std::path::{Path, PathBuf};

use super::gpu_health::unmasked_gpus;
use super::ledger::{Entry, other_users_claims};
use super::procfs::{OpenDevice, ProcDir};
use super::sys::process::ancestors_of;
use crate::backend::KFD_NODES;
use crate::files::{path_under_root, pci};
use crate::list::List;
use crate::model::{Device, DeviceInfo, Key, Location, Severity, Vendor};
use crate::probe::NvmlQuestion;
use crate::text::{parse_decimal, quoted};

/// `NVML_ERROR_NO_PERMISSION`.
const NVML_NO_PERMISSION: i32 = 4;
/// `NVML_ERROR_INSUFFICIENT_SIZE`, which means that a card has more processes than the probe has room for.
const NVML_INSUFFICIENT_SIZE: i32 = 7;

/// A process that uses, or has claimed, one device.
#[derive(Clone)]
pub struct GpuProcess {
    pub key: Key,
    /// `None` if the process has no known PID in the current PID namespace.
    pub pid: Option<u32>,
    /// The id of the user whose ledger has the claim. `None` if the driver has reported the process.
    pub claiming_user: Option<u32>,
}

impl GpuProcess {
    /// Returns why the device is busy, such as "process 4711 is using it".
    pub fn describe(&self) -> String {
        let process = self.pid.map_or("a process".into(), |pid| format!("process {pid}"));
        match self.claiming_user {
            Some(_) => format!("{process} of another user has claimed it"),
            None => format!("{process} is using it"),
        }
    }
}

/// Who is using the node's GPUs, according to the drivers and to other users' ledgers. The default is an idle node.
#[derive(Default)]
pub struct GpuUsage {
    pub processes: Vec<GpuProcess>,
    /// The devices that some process can see or has open, and may be using.
    pub maybe_busy: Vec<Key>,
    /// Whether the GPUs are NVIDIA's, and NVML has not yet been asked for their processes.
    pub can_ask_nvml: bool,
}

impl GpuUsage {
    /// Reads the driver's files and the other users' ledgers, but does not ask NVML.
    pub fn read(list: &List, root_hash: u64) -> Self {
        let mut usage = Self { can_ask_nvml: list.vendor() == Some(Vendor::Nvidia), ..Self::default() };
        if let Some(root) = list.files.canonical_root() {
            match list.vendor() {
                Some(Vendor::Amd) => usage.add_kfd_processes(&root, list),
                Some(Vendor::Intel) => usage.add_i915_processes(&root, list),
                Some(Vendor::Nvidia) => usage.maybe_busy = gpus_registered_with_uvm(&root, list),
                None => {}
            }
        }
        for (claim, user) in other_users_claims(root_hash) {
            for key in claim.keys {
                usage.processes.push(GpuProcess { key, pid: claim.process.pid(), claiming_user: Some(user) });
            }
        }
        usage
    }

    /// Returns a usage in which an unknown process is on each of these devices.
    pub fn assume_busy<'a>(keys: impl Iterator<Item = &'a Key>) -> Self {
        let processes = keys.map(|key| GpuProcess { key: key.clone(), pid: None, claiming_user: None }).collect();
        Self { processes, ..Self::default() }
    }

    fn add_kfd_processes(&mut self, root: &Path, list: &List) {
        let kfd = KfdProcesses::new(root);
        let gpu_ids_by_pid: Vec<(u32, Vec<u64>)> = kfd.pids().map(|pid| (pid, kfd.gpu_ids_used_by(pid))).collect();
        if gpu_ids_by_pid.is_empty() {
            return;
        }
        for gpu in unmasked_gpus(list) {
            let Some(gpu_id) = gpu.info.kfd_node.and_then(|node| kfd_gpu_id(root, node)) else { continue };
            for (pid, gpu_ids) in &gpu_ids_by_pid {
                if gpu_ids.contains(&gpu_id) {
                    self.add_driver_process(list, &gpu, *pid);
                }
            }
        }
    }

    fn add_i915_processes(&mut self, root: &Path, list: &List) {
        for gpu in unmasked_gpus(list) {
            for pid in active_i915_clients(root, &gpu) {
                self.add_driver_process(list, &gpu, pid);
            }
        }
    }

    /// Adds a process that a driver has reported. Drivers give the host's PIDs, which mean nothing inside a container.
    fn add_driver_process(&mut self, list: &List, device: &Device, host_pid: u32) {
        let is_on_host = list.files.canonical_root().is_some_and(|root| !is_in_pid_namespace(&root));
        let pid = is_on_host.then_some(host_pid);
        self.processes.push(GpuProcess { key: Key::from_device(device), pid, claiming_user: None });
    }

    /// Adds the compute processes that NVML reports. Does nothing if NVML has been asked before, is not installed, or
    /// may not be asked.
    ///
    /// An error says why NVML has not listed the processes of some GPU that may be busy. The processes of the other
    /// GPUs are still added.
    pub fn ask_nvml(&mut self, list: &List) -> Result<(), String> {
        if !self.can_ask_nvml {
            return Ok(());
        }
        self.can_ask_nvml = false;
        let cards = match list.ask_nvml(NvmlQuestion::Processes) {
            Ok(cards) => cards,
            Err((Severity::Info, _)) => return Ok(()),
            Err((_, reason)) => return Err(reason),
        };
        let mut result = Ok(());
        for gpu in unmasked_gpus(list) {
            let key = Key::from_device(&gpu);
            for card in cards.iter().filter(|card| card.is_card_of(&gpu.info)) {
                // Under MIG, `part` is the instance that the process is on.
                for &(pid, part) in &card.processes {
                    let device = Device::new(0, DeviceInfo { part, ..gpu.info.clone() }, Location::UNKNOWN);
                    self.add_driver_process(list, &device, pid);
                }
                match card.processes_error {
                    Some(NVML_INSUFFICIENT_SIZE) => {
                        self.processes.push(GpuProcess { key: key.clone(), pid: None, claiming_user: None })
                    }
                    // Only a privileged user may list the processes of a card in MIG mode, so this error is normal.
                    Some(NVML_NO_PERMISSION) if card.is_in_mig_mode => {}
                    Some(status) if key.collides_with_any(&self.maybe_busy) => {
                        let gpu = quoted(key.as_public_str());
                        result = Err(format!("NVML did not list the processes on {gpu} (NVML error {status})"));
                    }
                    _ => {}
                }
            }
        }
        result
    }

    /// Removes the processes that do not make a device busy for the `ranks` of one job step. `claims` are the user's
    /// own live claims. These processes are removed:
    ///
    /// - the ranks and their ancestors, such as a Python script that has started CUDA and then starts its workers;
    /// - the programs of the step's other ranks;
    /// - a claim's program on the claim's own card, because the claim says exactly which part of the card is in use;
    /// - the user's own MPS server.
    ///
    /// Other users' claims are never removed.
    pub fn remove_own_processes(&mut self, ranks: &[&Entry], claims: &[&Entry]) {
        if self.processes.iter().all(|process| process.claiming_user.is_some()) {
            return;
        }
        let mut rank_ancestors: Vec<u32> =
            ranks.iter().filter_map(|rank| rank.process.pid()).flat_map(pid_and_ancestors).collect();
        rank_ancestors.sort_unstable();
        rank_ancestors.dedup();
        let step_id = ranks.first().and_then(|rank| rank.step_id());

        let is_own = |key: &Key, pid: u32| {
            let ancestors: Vec<u32> = pid_and_ancestors(pid).collect();
            let accounts_for_process = |claim: &&Entry| {
                let is_same_step = step_id.is_some_and(|step_id| claim.is_in_step(step_id));
                let is_same_card = claim.keys.iter().any(|claimed| claimed.card() == key.card());
                (is_same_step || is_same_card) && claim.process.pid().is_some_and(|holder| ancestors.contains(&holder))
            };
            rank_ancestors.contains(&pid) || claims.iter().any(accounts_for_process) || is_own_mps_server(pid)
        };
        // Inside a container the driver's processes have no PIDs. If an ancestor has started a GPU runtime, any of
        // those processes may be that ancestor, so their devices count only as possibly busy.
        let unknown_may_be_ancestor = self.processes.iter().any(|process| process.pid.is_none())
            && rank_ancestors.iter().any(|&pid| has_started_runtime(pid));
        self.processes.retain(|process| match process.pid {
            _ if process.claiming_user.is_some() => true,
            Some(pid) => !is_own(&process.key, pid),
            None if unknown_may_be_ancestor => {
                self.maybe_busy.push(process.key.clone());
                false
            }
            None => true,
        });
    }
}

fn pid_and_ancestors(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::once(pid).chain(ancestors_of(pid).map(|ancestor| ancestor.pid))
}

fn is_own_mps_server(pid: u32) -> bool {
    let process = ProcDir::new(Path::new("/"), pid);
    // The kernel truncates the name `nvidia-cuda-mps-server` to 15 bytes.
    process.read_text("comm").starts_with("nvidia-cuda-mps") && process.user() == Some(crate::sys::user())
}

fn has_started_runtime(pid: u32) -> bool {
    ProcDir::new(Path::new("/"), pid).open_devices().unwrap_or_default().iter().any(OpenDevice::shows_started_runtime)
}

/// Returns whether this process is in a PID namespace other than the host's, as in most containers.
fn is_in_pid_namespace(root: &Path) -> bool {
    // The kernel always gives the initial PID namespace this inode number.
    const HOST_NAMESPACE: &str = "pid:[4026531836]";
    root.join("proc/self/ns/pid").read_link().is_ok_and(|namespace| namespace != Path::new(HOST_NAMESPACE))
}

/// Returns the NVIDIA GPUs that some CUDA process can see. `cuInit` registers every visible GPU with the UVM driver,
/// whether or not the process goes on to use the GPU.
fn gpus_registered_with_uvm(root: &Path, list: &List) -> Vec<Key> {
    let directories: Vec<PathBuf> = list_directory(&root.join("proc/driver/nvidia-uvm/gpus")).collect();
    if directories.is_empty() {
        return Vec::new();
    }
    // Each directory is named after a GPU's UUID. Drivers 535 and 550 put `UVM-` in front of the name.
    let is_registered = |gpu: &&Device| {
        gpu.uuid().is_some_and(|uuid| directories.iter().any(|directory| directory.to_string_lossy().ends_with(uuid)))
    };
    unmasked_gpus(list).iter().filter(is_registered).map(Key::from_device).collect()
}

/// Returns the PIDs for which some engine of the card has run. Only Intel's out-of-tree i915 driver has these files.
fn active_i915_clients(root: &Path, gpu: &Device) -> impl Iterator<Item = u32> + use<> {
    let drm_nodes = gpu.info.pci.map(|address| list_directory(&path_under_root(root, &pci::file_path(address, "drm"))));
    let clients = drm_nodes.into_iter().flatten().flat_map(|drm_node| list_directory(&drm_node.join("clients")));
    // Level Zero opens every card when it starts, so a client that has never run anything does not count.
    let has_run = |client: &PathBuf| {
        list_directory(&client.join("busy")).any(|engine| read_number(&engine).is_some_and(|time| time > 0))
    };
    clients.filter(has_run).filter_map(|client| read_number(&client.join("pid"))?.try_into().ok())
}

/// The list of processes that KFD, AMD's compute driver, publishes in sysfs. Each process has a directory named after
/// its PID on the host. Any user can read the list, even where `/proc` hides other users' processes.
pub struct KfdProcesses {
    directory: PathBuf,
}

impl KfdProcesses {
    fn new(root: &Path) -> Self {
        Self { directory: root.join("sys/class/kfd/kfd/proc") }
    }

    /// Returns the list, or `None` if there is none or if its PIDs are not valid in the current PID namespace.
    pub fn open_if_on_host(root: &Path) -> Option<Self> {
        let kfd = Self::new(root);
        (kfd.directory.is_dir() && !is_in_pid_namespace(root)).then_some(kfd)
    }

    pub fn pids(&self) -> impl Iterator<Item = u32> + use<> {
        list_directory(&self.directory).filter_map(|directory| parse_decimal(directory.file_name()?.to_str()?))
    }

    /// Returns the [`kfd_gpu_id`] of each GPU on which the process has a queue or memory. An id may be repeated.
    pub fn gpu_ids_used_by(&self, pid: u32) -> Vec<u64> {
        let directory = self.directory.join(pid.to_string());
        let with_queue =
            list_directory(&directory.join("queues")).filter_map(|queue| read_number(&queue.join("gpuid")));
        let with_memory = list_directory(&directory).filter_map(|file| {
            let gpu_id = parse_decimal(file.file_name()?.to_str()?.strip_prefix("vram_")?)?;
            (read_number(&file)? > 0).then_some(gpu_id)
        });
        with_queue.chain(with_memory).collect()
    }
}

/// Returns the `gpu_id` of a node of KFD's topology. [`KfdProcesses`] refers to GPUs by that id.
pub fn kfd_gpu_id(root: &Path, kfd_node: u32) -> Option<u64> {
    read_number(&path_under_root(root, &format!("{KFD_NODES}/{kfd_node}/gpu_id")))
}

/// Returns the paths in a directory, or nothing if the directory cannot be read.
fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read_number(file: &Path) -> Option<u64> {
    parse_decimal(fs::read_to_string(file).ok()?.trim())
}
