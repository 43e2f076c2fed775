//! NVIDIA's GPUs, from /proc/driver/nvidia and the device nodes.

use std::sync::Arc;

use super::mask::Order;
use super::{CONTROL, CUDA, DRIVER, GPUS, MPS_PIPES, PROC, VERSION, device_nodes, mask};
use crate::backend::DriverState;
use crate::files::{LOCAL, ReadError, Reader, pci};
use crate::model::{Access, Code, Doubt, Env, Gpu, Node, NvidiaGpu, PciAddress, Uuid, UuidStyle, Vendor};
use crate::text::{abbreviated_list, parse_decimal};

/// The driver makes this folder whether or not MIG is on.
fn mig_folder(minor: u32) -> String {
    format!("{PROC}/capabilities/gpu{minor}/mig")
}

pub(super) fn detect(reader: &mut Reader, driver_state: DriverState) -> bool {
    match driver_state {
        // The module is often loaded where there is no card.
        DriverState::IdleDriver => reader.list(GPUS).is_ok_and(|gpus| !gpus.is_empty()),
        // gVisor has the driver's folder in /proc, but no list of GPUs in it.
        DriverState::NoDriver => reader.exists(PROC) && reader.list(GPUS) != Ok(Vec::new()),
        DriverState::NoVendor => reader.exists(CONTROL) && !is_module_loaded(reader) || is_jetson(reader),
    }
}

fn is_module_loaded(reader: &mut Reader) -> bool {
    reader.exists(PROC) || reader.exists(&format!("{}/{DRIVER}", pci::DRIVERS))
}

fn is_jetson(reader: &mut Reader) -> bool {
    reader.exists("/etc/nv_tegra_release")
        || reader.text("/sys/devices/soc0/family").is_ok_and(|family| family == "Tegra")
}

pub(super) fn read(reader: &mut Reader, node: &mut Node, env: &Env) {
    if is_jetson(reader) {
        node.doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "on Jetson the kernel's files do not show the GPU"));
        return;
    }
    let listed: Vec<PciAddress> = match reader.list(GPUS) {
        Ok(names) => names.iter().filter_map(|name| PciAddress::parse(name)).collect(),
        Err(ReadError::Missing) => {
            let message = format!(
                "there are signs of an NVIDIA GPU but no {GPUS}, as under gVisor or before the driver is loaded"
            );
            return node.doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, message));
        }
        Err(error) => return node.doubts.push(error.unknown(GPUS)),
    };
    for &pci in &listed {
        node.card_mut(Vendor::Nvidia, pci);
    }
    for at in node.card_range(Vendor::Nvidia) {
        let pci = node.cards[at].pci;
        // A container's hook leaves only the granted GPUs in the folder.
        let is_listed = listed.contains(&pci);
        let gpu = if is_listed { read_gpu(reader, pci, &mut node.doubts) } else { Gpu::new(Some(pci), Access::Absent) };
        node.cards[at].excluded = gpu.access == Access::Excluded;
        node.gpus.push(gpu);
    }
    device_nodes::check_minors(reader, node);
    device_nodes::check_shared_nodes(reader, node);
    read_mig(reader, node);
    number_as_nvml_does(node);
    node.has_mps_daemon = finds_mps_daemon(reader, env);
    let goes_by_speed = Order::of(env) != Order::ByAddress && !env.get(CUDA).is_some_and(mask::is_by_uuid);
    if goes_by_speed && has_several_of_one_name(node) {
        read_models(reader, node);
        node.nvidia_driver = reader.value(VERSION, |version| parse_decimal(version.split('.').next()?)).ok();
    }
}

/// nvidia-smi counts the GPUs that the process may use, by address, and passes over one that failed to start.
fn number_as_nvml_does(node: &mut Node) {
    let has_uuids = node.gpus.iter().any(|gpu| gpu.is_granted() && gpu.uuid.is_some());
    let counted = node.gpus.iter_mut().filter(|gpu| gpu.is_granted() && gpu.uuid.is_some() == has_uuids);
    for (gpu, index) in counted.zip(0..) {
        if let Some(facts) = &mut gpu.nvidia {
            facts.nvml_index = Some(index);
        }
    }
}

/// A daemon's files outlive it, but only a live one holds a lock on `control_lock`.
fn finds_mps_daemon(reader: &mut Reader, env: &Env) -> bool {
    let pipes = env.get(MPS_PIPES).map_or("/tmp/nvidia-mps".into(), String::from_utf8_lossy);
    let origin = if pipes.starts_with('/') { "" } else { LOCAL };
    let path = |name: &str| format!("{origin}{pipes}/{name}");
    ["control", "nvidia-cuda-mps-control.pid"].iter().any(|name| reader.exists(&path(name)))
        && !reader.is_unlocked(&path("control_lock"))
}

/// The lines of a GPU's `information` that matter.
struct Information {
    minor: u32,
    /// `None` unless the file says one or the other.
    is_excluded: Option<bool>,
    uuid: Option<Uuid>,
    name: Option<Arc<str>>,
}

/// Older drivers write `Blacklisted`. An unread UUID is question marks up to driver 580, and no line at all after it.
fn parse(text: &str) -> Option<Information> {
    let [mut minor, mut excluded, mut blacklisted, mut uuid, mut model] = [None; 5];
    for (name, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let field = match name.trim_ascii() {
            "Device Minor" => &mut minor,
            "GPU Excluded" => &mut excluded,
            "Blacklisted" => &mut blacklisted,
            "GPU UUID" => &mut uuid,
            "Model" => &mut model,
            _ => continue,
        };
        field.get_or_insert(value.trim_ascii());
    }
    Some(Information {
        minor: parse_decimal(minor?)?,
        is_excluded: excluded.or(blacklisted).filter(|word| ["Yes", "No"].contains(word)).map(|word| word == "Yes"),
        uuid: uuid.and_then(Uuid::parse).filter(|uuid| uuid.style == UuidStyle::Nvidia),
        name: model.filter(|&name| name != "Unknown" && !name.is_empty() && pci::is_name(name)).map(Arc::from),
    })
}

/// Up to driver 580 this read takes a driver-wide lock and can wake the GPU, so it is made once.
fn read_gpu(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> Gpu {
    let path = format!("{GPUS}/{pci}/information");
    let Information { minor, is_excluded, uuid, name } =
        match reader.text(&path).and_then(|text| parse(&text).ok_or(ReadError::Garbled)) {
            Ok(information) => information,
            Err(error) => {
                doubts.push(error.unknown(&path));
                return Gpu::new(Some(pci), Access::Granted);
            }
        };
    let device_node = pci::nvidia_node(minor);
    // `open` refuses an excluded GPU, which `access` cannot see.
    let access = if is_excluded == Some(true) { Ok(Access::Excluded) } else { reader.access(&device_node) };
    let access = access.unwrap_or_else(|error| {
        doubts.push(error.unknown(&device_node));
        Access::Granted
    });
    if access == Access::Granted && is_excluded.is_none() {
        doubts.push(ReadError::Garbled.assumed(&path, "the driver is assumed not to exclude that GPU"));
    }
    if access == Access::Granted && uuid.is_none() {
        let message = format!("the driver gives no UUID for {pci}, as happens until a GPU is first used");
        doubts.push(Doubt::assumed(Code::UUID_UNREAD, message));
    }
    let nvidia = Some(NvidiaGpu { minor, model: None, is_mig_listed: false, nvml_index: None });
    Gpu { uuid, name, device_node: Some(device_node.into()), nvidia, ..Gpu::new(Some(pci), access) }
}

/// No file holds a MIG instance's UUID, so any instance on an accessible GPU means "ask the runtime".
fn read_mig(reader: &mut Reader, node: &mut Node) {
    let (granted, denied): (Vec<usize>, Vec<usize>) = (0..node.gpus.len()).partition(|&at| node.gpus[at].is_granted());
    let mut split = Vec::new();
    for at in granted {
        split.extend(read_instances(reader, node, at));
    }
    if split.is_empty() {
        return;
    }
    // The denied GPUs' instances only add to the node's count of devices.
    for at in denied {
        read_instances(reader, node, at);
    }
    let message =
        format!("MIG splits {}, and only the driver knows which instances a process gets", abbreviated_list(split));
    node.doubts.push(Doubt::unknown(Code::MIG_ENABLED, message));
}

/// Makes the GPU instances of `node.gpus[at]` the parts of its card. Returns the card's address if there are any.
fn read_instances(reader: &mut Reader, node: &mut Node, at: usize) -> Option<PciAddress> {
    let (pci, is_granted) = (node.gpus[at].pci?, node.gpus[at].is_granted());
    let facts = node.gpus[at].nvidia.as_mut()?;
    let path = mig_folder(facts.minor);
    match reader.numbered(&path, "gi") {
        Ok(instances) => {
            facts.is_mig_listed = true;
            node.card_mut(Vendor::Nvidia, pci).parts = instances;
        }
        Err(error) if is_granted && error != ReadError::Missing => node.doubts.push(error.unknown(&path)),
        Err(_) => {}
    }
    node.has_parts(Vendor::Nvidia, pci).then_some(pci)
}

fn has_several_of_one_name(node: &Node) -> bool {
    let granted = || node.gpus.iter().filter(|gpu| gpu.is_granted());
    let mut names = granted().filter_map(|gpu| gpu.name.as_ref());
    let first = names.next();
    granted().count() > 1 && names.all(|name| Some(name) == first)
}

/// Reads the ids that tell whether GPUs of one name are of one model, and so come in PCI order.
fn read_models(reader: &mut Reader, node: &mut Node) {
    for gpu in node.gpus.iter_mut().filter(|gpu| gpu.is_granted()) {
        let (Some(pci), Some(facts)) = (gpu.pci, &mut gpu.nvidia) else { continue };
        let mut model = [None; 3];
        for (id, file) in model.iter_mut().zip(["device", "subsystem_device", "revision"]) {
            let path = pci::file(pci, file);
            match pci::id(reader, &path) {
                Ok(value) => *id = Some(value),
                // With no PCI tree, equal names have to do.
                Err(ReadError::Missing) if gpu.name.is_some() => {}
                Err(error) => {
                    return node.doubts.push(error.assumed(&path, "the GPUs are not known to be of one model"));
                }
            }
        }
        facts.model = Some(model);
    }
}
