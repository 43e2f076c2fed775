//! Reads NVIDIA's GPUs from /proc/driver/nvidia, and checks which of their device nodes this process may use.
//!
//! A query calls [`detect`] to learn whether the node has an NVIDIA GPU at all, and then [`read`] to fill in the
//! `Node`. No device node is ever opened, because the first `open` initialises the GPU.
//!
//! A file that cannot be read is not an error. If the list depends on the file, the problem is added to `node.doubts`:
//! as `Doubt::unknown` if only a probe can now tell the list, and as `Doubt::assumed` if a default is very likely
//! right. A file that only serves as a cross-check gets a default. An I/O error still becomes a doubt even then,
//! because the `Reader` remembers the error. A problem that keeps CUDA from using any GPU goes in `node.blocker`.

use std::sync::Arc;

use super::names::{
    CONTROL_DEVICE, DRIVER, DRIVER_VERSION_FILE, GPUS_DIR, MODPROBE, MPS_PIPE_DIRECTORY, PROC_DIR, UVM_DEVICE,
};
use super::predict::{accessible_gpus, depends_on_speed};
use crate::backend::DriverState;
use crate::files::{LOCAL_PREFIX, ReadError, Reader, pci};
use crate::model::{
    Access, Blocker, Code, Doubt, Env, Gpu, Node, Note, NvidiaGpu, PciAddress, Startup, Uuid, UuidStyle, Vendor,
};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, parse_decimal};

/// Returns whether there is a sign of an NVIDIA GPU, although /sys/bus/pci/drivers/nvidia lists no card.
pub(super) fn detect(reader: &mut Reader, driver_state: DriverState) -> bool {
    match driver_state {
        // The kernel module is often loaded on nodes with no card, so the module alone is no sign.
        DriverState::IdleDriver => reader.list(GPUS_DIR).is_ok_and(|gpus| !gpus.is_empty()),
        // The gVisor sandbox has the driver's directory in /proc, but no list of GPUs in that directory.
        DriverState::NoDriver => reader.exists(PROC_DIR) && reader.list(GPUS_DIR) != Ok(Vec::new()),
        DriverState::NoVendor => (reader.exists(CONTROL_DEVICE) && !is_module_loaded(reader)) || is_jetson(reader),
    }
}

fn is_module_loaded(reader: &mut Reader) -> bool {
    reader.exists(PROC_DIR) || reader.exists(&format!("{}/{DRIVER}", pci::DRIVERS))
}

/// Returns whether this is a Jetson, one of NVIDIA's embedded boards, whose GPU is part of its Tegra processor.
fn is_jetson(reader: &mut Reader) -> bool {
    reader.exists("/etc/nv_tegra_release")
        || reader.read_text("/sys/devices/soc0/family").is_ok_and(|family| family == "Tegra")
}

/// Adds one `Gpu` to `node.gpus` for each NVIDIA card, in PCI order, including the cards that this process may not use.
pub(super) fn read(reader: &mut Reader, node: &mut Node, env: &Env) {
    if is_jetson(reader) {
        node.doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "on Jetson the kernel's files do not show the GPU"));
        return;
    }
    let addresses_in_proc: Vec<PciAddress> = match reader.list(GPUS_DIR) {
        Ok(names) => names.iter().filter_map(|name| PciAddress::parse(name)).collect(),
        Err(ReadError::Missing) => {
            let message = format!(
                "this node seems to have an NVIDIA GPU, but {GPUS_DIR} is missing, as happens under gVisor or before \
                 the driver is loaded"
            );
            node.doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, message));
            return;
        }
        Err(error) => {
            node.doubts.push(error.to_unknown_doubt(GPUS_DIR));
            return;
        }
    };
    // `node.cards` already has the cards that sysfs lists. Add the cards that only /proc lists.
    for &pci in &addresses_in_proc {
        node.find_or_add_card(Vendor::Nvidia, pci);
    }
    for card_position in node.card_range(Vendor::Nvidia) {
        let pci = node.cards[card_position].pci;
        // In a container, /proc lists only the GPUs that the container was given, while sysfs lists every card.
        let gpu = if addresses_in_proc.contains(&pci) {
            read_gpu(reader, pci, &mut node.doubts)
        } else {
            Gpu::new(Some(pci), Access::Absent)
        };
        node.cards[card_position].is_excluded = gpu.access == Access::Excluded;
        node.gpus.push(gpu);
    }

    check_gpu_device_nodes(reader, node);
    check_shared_device_nodes(reader, node);
    read_mig(reader, node);
    assign_nvml_indices(node);
    node.has_mps_daemon = is_mps_daemon_running(reader, env);
    // The remaining files only help to prove that "fastest first" is PCI order, so they are skipped where they cannot.
    if depends_on_speed(env) && has_several_gpus_with_same_name(node) {
        read_model_ids(reader, node);
        let parse_major = |version: &str| parse_decimal(version.split('.').next()?);
        node.nvidia_driver_major = reader.read_value(DRIVER_VERSION_FILE, parse_major).ok();
    }
}

// One GPU.

/// The fields that visdev uses from a GPU's `information` file, which has lines such as these:
///
/// ```text
/// Model:           NVIDIA A100-SXM4-40GB
/// GPU UUID:        GPU-8932f937-d72c-4106-c12f-20bd9faed9f6
/// Device Minor:    2
/// GPU Excluded:    No
/// ```
struct Information {
    /// The N of /dev/nvidiaN.
    minor: u32,
    /// Whether the driver is configured to leave this GPU alone. `None` if the file says neither `Yes` nor `No`.
    is_excluded: Option<bool>,
    /// `None` until the GPU is first used. Drivers up to 580 then write question marks, and later ones omit the line.
    uuid: Option<Uuid>,
    name: Option<Arc<str>>,
}

impl Information {
    /// Parses the file. Returns `None` if the text has no valid minor number.
    fn parse(text: &str) -> Option<Self> {
        let [mut minor, mut excluded, mut blacklisted, mut uuid, mut model] = [None; 5];
        for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
            let field = match name.trim_ascii() {
                "Device Minor" => &mut minor,
                "GPU Excluded" => &mut excluded,
                // Older drivers have this line in place of `GPU Excluded`.
                "Blacklisted" => &mut blacklisted,
                "GPU UUID" => &mut uuid,
                "Model" => &mut model,
                _ => continue,
            };
            field.get_or_insert(value.trim_ascii());
        }
        Some(Self {
            minor: parse_decimal(minor?)?,
            is_excluded: match excluded.or(blacklisted) {
                Some("Yes") => Some(true),
                Some("No") => Some(false),
                _ => None,
            },
            uuid: uuid.and_then(Uuid::parse).filter(|uuid| uuid.style == UuidStyle::Nvidia),
            name: model
                .filter(|&name| name != "Unknown" && !name.is_empty() && pci::is_valid_product_name(name))
                .map(Arc::from),
        })
    }
}

/// Reads the `information` file of the GPU at `pci`, and checks this process's access to the GPU's device node.
///
/// Do not read that file a second time. Up to driver 580, each read takes a driver-wide lock and can wake the GPU.
fn read_gpu(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> Gpu {
    let path = format!("{GPUS_DIR}/{pci}/information");
    let information = reader.read_text(&path).and_then(|text| Information::parse(&text).ok_or(ReadError::Garbled));
    let Information { minor, is_excluded, uuid, name } = match information {
        Ok(information) => information,
        Err(error) => {
            doubts.push(error.to_unknown_doubt(&path));
            return Gpu::new(Some(pci), Access::Granted);
        }
    };
    let device_node = pci::nvidia_node_path(minor);
    // The driver refuses to `open` an excluded GPU, but the `access` system call would report success.
    let access = if is_excluded == Some(true) { Ok(Access::Excluded) } else { reader.access(&device_node) };
    let access = access.unwrap_or_else(|error| {
        doubts.push(error.to_unknown_doubt(&device_node));
        Access::Granted
    });
    if access == Access::Granted && is_excluded.is_none() {
        doubts.push(ReadError::Garbled.to_assumed_doubt(&path, "the driver is assumed not to exclude that GPU"));
    }
    if access == Access::Granted && uuid.is_none() {
        let message = format!("the driver gives no UUID for {pci}, as happens until a GPU is first used");
        doubts.push(Doubt::assumed(Code::UUID_UNREAD, message));
    }
    // Later steps of `read` fill in the other three fields.
    let nvidia = Some(NvidiaGpu { minor, model_ids: None, is_mig_list_readable: false, nvml_index: None });
    Gpu { uuid, name, device_node: Some(device_node.into()), nvidia, ..Gpu::new(Some(pci), access) }
}

// Device nodes.

/// Adds a doubt unless there is a GPU, and each usable /dev/nvidiaN belongs to exactly one of the GPUs in /proc.
fn check_gpu_device_nodes(reader: &mut Reader, node: &mut Node) {
    let mut minors: Vec<u32> = node.gpus.iter().filter_map(|gpu| gpu.nvidia).map(|details| details.minor).collect();
    minors.compact_sort();
    let has_repeated_minor = minors.windows(2).any(|pair| pair[0] == pair[1]);
    // Listing /dev is slow, and needless if the minor number of every card is known.
    let are_all_minors_known = !minors.is_empty() && minors.len() == node.gpus.len();
    let has_unlisted_gpu = !are_all_minors_known && has_unlisted_device_node(reader, &minors);
    if node.files_show_all_gpus() && (has_unlisted_gpu || has_repeated_minor || node.gpus.is_empty()) {
        let message = format!("{GPUS_DIR} does not match the device nodes in /dev");
        node.doubts.push(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
    }
}

/// Returns whether this process may use some /dev/nvidiaN whose N is not in `sorted_minors`.
fn has_unlisted_device_node(reader: &mut Reader, sorted_minors: &[u32]) -> bool {
    let mut present = reader.list_numbers("/dev", "nvidia").unwrap_or_default().into_iter();
    present.any(|minor| {
        sorted_minors.binary_search(&minor).is_err() && reader.check_access(&pci::nvidia_node_path(minor)).is_ok()
    })
}

/// Checks /dev/nvidiactl and /dev/nvidia-uvm, which CUDA needs whichever GPU it uses, and sets `node.blocker` if one of
/// them is unusable. /dev/nvidiactl is no blocker if no GPU is accessible anyway.
///
/// A missing device node that NVIDIA's libraries may still create is only a doubt. That includes a GPU's /dev/nvidiaN.
fn check_shared_device_nodes(reader: &mut Reader, node: &mut Node) {
    let control_access = reader.access(CONTROL_DEVICE).unwrap_or(Access::Granted);
    let uvm_access = reader.access(UVM_DEVICE).unwrap_or(Access::Granted);
    let has_accessible_gpu = node.gpus.iter().any(Gpu::is_granted);

    // The missing device nodes that would change the list if they were created. /dev/nvidia-uvm is treated separately.
    let absent_gpus = node.gpus.iter().filter(|gpu| gpu.access == Access::Absent);
    let mut missing: Vec<&str> = absent_gpus.filter_map(|gpu| gpu.device_node.as_deref()).collect();
    if control_access == Access::Absent && (has_accessible_gpu || !missing.is_empty()) {
        missing.push(CONTROL_DEVICE);
    }
    let may_be_created = (!missing.is_empty() || uvm_access == Access::Absent) && can_create_device_nodes(reader);
    let is_unusable = |access| match access {
        Access::Granted => false,
        Access::Absent => !may_be_created,
        _ => true,
    };

    if is_unusable(control_access) {
        // `Startup::Ok`, because CUDA does start, and behaves as on a machine with no GPU.
        let note = unusable_device_note(CONTROL_DEVICE, control_access, "CUDA will find no GPU");
        node.blocker = has_accessible_gpu.then_some(Blocker { note, startup: Startup::Ok });
    } else if is_unusable(uvm_access) {
        let note = unusable_device_note(UVM_DEVICE, uvm_access, "CUDA cannot start");
        node.blocker = Some(Blocker { note, startup: Startup::Fails });
    } else if may_be_created && !missing.is_empty() {
        let message = format!("NVIDIA's libraries may still create the missing {}", abbreviated_list(missing));
        node.doubts.push(Doubt::unknown(Code::MISSING_DEVICE_NODE, message));
    } else if may_be_created && has_accessible_gpu {
        let message = format!("{UVM_DEVICE} is missing, and is assumed to be created on first use, as it usually is");
        node.doubts.push(Doubt::assumed(Code::MISSING_DEVICE_NODE, message));
    }
}

/// Returns the error for a device node that is missing or refused. `consequence` says what CUDA does as a result.
fn unusable_device_note(path: &str, access: Access, consequence: &str) -> Note {
    if access == Access::Absent {
        let fix = "ask an administrator to run `nvidia-modprobe -u -c 0`, or pass the device node into the container";
        let message = format!("{path} is missing and this process cannot create it, so {consequence}; {fix}");
        return Note::error(Code::MISSING_DEVICE_NODE, message);
    }
    let fix = if access == Access::Forbidden {
        "check the file's owner and permissions"
    } else {
        "allow it in the device cgroup"
    };
    Note::error(Code::PERMISSION_DENIED, format!("this process may not use {path}, so {consequence}; {fix}"))
}

/// Returns whether NVIDIA's libraries can create a missing device node in this process.
///
/// The libraries do so as root, or else through nvidia-modprobe, unless the module parameter `ModifyDeviceFiles` is 0.
/// NVIDIA's container tools set that parameter to 0.
fn can_create_device_nodes(reader: &mut Reader) -> bool {
    let parameters = reader.read_text(&format!("{PROC_DIR}/params")).unwrap_or_default();
    let is_disabled = parameters.lines().any(|line| line.split_whitespace().eq(["ModifyDeviceFiles:", "0"]));
    !is_disabled && (!reader.is_ordinary_user() || reader.exists(MODPROBE))
}

// MIG.

/// Reads the MIG GPU instances of the cards. No file holds the UUID of an instance, so any instance on an accessible
/// GPU makes the list unknown.
fn read_mig(reader: &mut Reader, node: &mut Node) {
    let (accessible, inaccessible): (Vec<usize>, Vec<usize>) =
        (0..node.gpus.len()).partition(|&position| node.gpus[position].is_granted());
    let mut split_cards = Vec::new();
    for position in accessible {
        split_cards.extend(read_gpu_instances(reader, node, position));
    }
    if split_cards.is_empty() {
        return;
    }
    // The instances on the other GPUs are needed only to count the node's devices.
    for position in inaccessible {
        read_gpu_instances(reader, node, position);
    }
    let addresses = abbreviated_list(split_cards);
    let message = format!("MIG is enabled on {addresses}, and only the driver knows which instances a process gets");
    node.doubts.push(Doubt::unknown(Code::MIG_ENABLED, message));
}

/// Reads the GPU instances of `node.gpus[position]`, and stores their ids as the parts of the GPU's card. Returns the
/// card's address if the card has any instance.
fn read_gpu_instances(reader: &mut Reader, node: &mut Node, position: usize) -> Option<PciAddress> {
    let gpu = &mut node.gpus[position];
    let pci = gpu.pci?;
    let is_accessible = gpu.is_granted();
    let details = gpu.nvidia.as_mut()?;
    // The driver creates this directory whether or not MIG is on. GPU instance 3 is the subdirectory `gi3`.
    let path = format!("{PROC_DIR}/capabilities/gpu{}/mig", details.minor);
    match reader.list_numbers(&path, "gi") {
        Ok(instance_ids) => {
            details.is_mig_list_readable = true;
            node.find_or_add_card(Vendor::Nvidia, pci).parts = instance_ids;
        }
        Err(error) if is_accessible && error != ReadError::Missing => node.doubts.push(error.to_unknown_doubt(&path)),
        // Some containers hide the directory. `is_mig_list_readable` stays false, and `predict.rs` adds the doubt.
        Err(_) => {}
    }
    node.has_parts(Vendor::Nvidia, pci).then_some(pci)
}

// The remaining facts.

/// Gives each GPU the number that nvidia-smi shows for it.
///
/// nvidia-smi counts the GPUs that the process may use, in PCI order, and skips a GPU that failed to start. Such a GPU
/// is recognised by having no UUID while other GPUs have theirs.
fn assign_nvml_indices(node: &mut Node) {
    let has_any_uuid = accessible_gpus(node).any(|gpu| gpu.uuid.is_some());
    let counted = node.gpus.iter_mut().filter(|gpu| gpu.is_granted() && (gpu.uuid.is_some() || !has_any_uuid));
    for (gpu, nvml_index) in counted.zip(0..) {
        if let Some(details) = &mut gpu.nvidia {
            details.nvml_index = Some(nvml_index);
        }
    }
}

/// Returns whether CUDA would find an MPS daemon. A daemon's files remain after it ends, so the files alone prove
/// nothing. Only a running daemon holds a lock on `control_lock`.
fn is_mps_daemon_running(reader: &mut Reader, env: &Env) -> bool {
    let directory = env.get(MPS_PIPE_DIRECTORY).map_or("/tmp/nvidia-mps".into(), String::from_utf8_lossy);
    // `LOCAL_PREFIX` is the reader's prefix for a path that is relative to the working directory.
    let prefix = if directory.starts_with('/') { "" } else { LOCAL_PREFIX };
    let path = |name: &str| format!("{prefix}{directory}/{name}");
    ["control", "nvidia-cuda-mps-control.pid"].iter().any(|name| reader.exists(&path(name)))
        && !reader.is_unlocked(&path("control_lock"))
}

/// Returns whether there are several accessible GPUs, and no two of them have different product names.
fn has_several_gpus_with_same_name(node: &Node) -> bool {
    let mut names = accessible_gpus(node).filter_map(|gpu| gpu.name.as_ref());
    let first = names.next();
    accessible_gpus(node).count() > 1 && names.all(|name| Some(name) == first)
}

/// Reads the PCI ids of each accessible GPU, which tell whether GPUs with the same name are really the same model.
fn read_model_ids(reader: &mut Reader, node: &mut Node) {
    for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
        let (Some(pci), Some(details)) = (gpu.pci, &mut gpu.nvidia) else { continue };
        let mut ids = [None; 3];
        for (id, file) in ids.iter_mut().zip(["device", "subsystem_device", "revision"]) {
            let path = pci::file_path(pci, file);
            match pci::read_id(reader, &path) {
                Ok(value) => *id = Some(value),
                // Where sysfs has no PCI devices, the equal names are the only evidence.
                Err(ReadError::Missing) if gpu.name.is_some() => {}
                Err(error) => {
                    node.doubts.push(error.to_assumed_doubt(&path, "the GPUs' models cannot be compared"));
                    return;
                }
            }
        }
        details.model_ids = Some(ids);
    }
}
