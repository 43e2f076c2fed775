//! NVIDIA's GPUs, from /proc/driver/nvidia and the device nodes.

use std::sync::Arc;

use super::files::{Fault, LOCAL, Reader, lines};
use super::pci;
use crate::mask::is_pci_ordered;
use crate::model::code::Code;
use crate::model::digits::decimal;
use crate::model::env::Env;
use crate::model::node::{Access, Facts, Gpu, Node, NvidiaFacts};
use crate::model::note::{Doubt, Note};
use crate::model::pci::PciAddress;
use crate::model::sort::Arrange;
use crate::model::text::some_of;
use crate::model::uuid::{Style, Uuid};
use crate::model::variables::{CUDA, MPS_PIPES};
use crate::model::words::Vendor;

pub(super) const PROC: &str = "/proc/driver/nvidia";
const GPUS: &str = "/proc/driver/nvidia/gpus";

pub(super) fn is_jetson(reader: &mut Reader) -> bool {
    reader.exists("/etc/nv_tegra_release")
        || reader.text("/sys/devices/soc0/family").is_ok_and(|family| family == "Tegra")
}

#[inline(never)]
pub(super) fn read(reader: &mut Reader, node: &mut Node, env: &Env) {
    if is_jetson(reader) {
        node.doubts.push(Doubt::unknown(Code::NoKernelFiles, "on Jetson the kernel's files do not show the GPU"));
        return;
    }
    let mut listed: Vec<PciAddress> = match reader.list(GPUS) {
        Ok(names) => names.iter().filter_map(|name| PciAddress::parse(name)).collect(),
        Err(Fault::Missing) => {
            let message = format!(
                "there are signs of an NVIDIA GPU but no {GPUS}, as under gVisor or before the driver is loaded"
            );
            return node.doubts.push(Doubt::unknown(Code::NoKernelFiles, message));
        }
        Err(fault) => return node.doubts.push(fault.unsettles(GPUS)),
    };
    listed.arrange();
    for &pci in &listed {
        node.card_mut(Vendor::Nvidia, pci);
    }
    reader.enter(GPUS);
    for at in node.span_of(Vendor::Nvidia) {
        let pci = node.cards[at].pci;
        // A container's hook leaves only the granted GPUs in the folder.
        let is_listed = listed.binary_search(&pci).is_ok();
        let gpu =
            if is_listed { read_gpu(reader, pci, &mut node.doubts) } else { Gpu::hidden(Some(pci), Access::Absent) };
        node.cards[at].excluded = gpu.access == Access::Excluded;
        node.gpus.push(gpu);
    }
    check_minors(reader, node);
    check_shared_nodes(reader, node);
    read_mig(reader, node);
    if !is_pci_ordered(env) && !env.get(CUDA).is_some_and(|mask| mask.starts_with(b"GPU-")) {
        read_models(reader, node);
    }
    let pipes = env.get(MPS_PIPES).map_or("/tmp/nvidia-mps".into(), String::from_utf8_lossy);
    let pipes = if pipes.starts_with('/') { pipes.into_owned() } else { [LOCAL, &pipes].concat() };
    node.mps = ["control", "nvidia-cuda-mps-control.pid"].iter().any(|name| reader.exists(&format!("{pipes}/{name}")));
}

/// The lines of a GPU's `information` that matter.
struct Information {
    minor: u32,
    /// `None` unless the file says one or the other.
    is_excluded: Option<bool>,
    uuid: Option<Uuid>,
    name: Option<Arc<str>>,
}

fn parse(text: &[u8]) -> Option<Information> {
    let [mut minor, mut excluded, mut blacklisted, mut uuid, mut model] = [None; 5];
    for line in lines(text) {
        let Some(colon) = line.iter().position(|&byte| byte == b':') else { continue };
        let field = match line[..colon].trim_ascii() {
            b"Device Minor" => &mut minor,
            b"GPU Excluded" => &mut excluded,
            b"Blacklisted" => &mut blacklisted,
            b"GPU UUID" => &mut uuid,
            b"Model" => &mut model,
            _ => continue,
        };
        field.get_or_insert(std::str::from_utf8(line[colon + 1..].trim_ascii()).ok()?);
    }
    Some(Information {
        minor: decimal(minor?)?,
        is_excluded: excluded.or(blacklisted).filter(|word| ["Yes", "No"].contains(word)).map(|word| word == "Yes"),
        uuid: uuid.and_then(Uuid::parse).filter(|uuid| uuid.style == Style::Nvidia),
        name: model.filter(|&name| name != "Unknown" && !name.is_empty() && pci::is_name(name)).map(Arc::from),
    })
}

/// Up to driver 580 this read takes a driver-wide lock, so it is made once.
fn read_gpu(reader: &mut Reader, pci: PciAddress, doubts: &mut Vec<Doubt>) -> Gpu {
    let path = format!("{GPUS}/{pci}/information");
    let Information { minor, is_excluded, uuid, name } =
        match reader.ascii(&path).and_then(|text| parse(text).ok_or(Fault::Garbled)) {
            Ok(information) => information,
            Err(fault) => {
                doubts.push(fault.unsettles(&path));
                return Gpu::hidden(Some(pci), Access::Granted);
            }
        };
    let device_node = format!("/dev/nvidia{minor}");
    // `open` refuses an excluded GPU, which `access` cannot see.
    let access =
        if is_excluded == Some(true) { Ok(Access::Excluded) } else { pci::access(reader.usable(&device_node)) };
    let access = access.unwrap_or_else(|fault| {
        doubts.push(fault.unsettles(&device_node));
        Access::Absent
    });
    if access == Access::Granted && is_excluded.is_none() {
        doubts.push(Fault::Garbled.blurs(&path, "the driver is assumed not to exclude that GPU"));
    }
    if access == Access::Granted && uuid.is_none() {
        let message = format!("the driver gives no UUID for {pci}, as happens until a GPU is first used");
        doubts.push(Doubt::assumed(Code::UuidUnread, message));
    }
    let facts = Facts::Nvidia(NvidiaFacts { minor, model: None, mig_listed: false });
    Gpu { uuid, name, device_node: Some(device_node), facts, ..Gpu::hidden(Some(pci), access) }
}

fn minor(gpu: &Gpu) -> Option<u32> {
    if let Facts::Nvidia(facts) = &gpu.facts { Some(facts.minor) } else { None }
}

/// Each usable device node must belong to exactly one listed GPU.
fn check_minors(reader: &mut Reader, node: &mut Node) {
    let mut minors: Vec<u32> = node.gpus.iter().filter_map(minor).collect();
    minors.arrange();
    let is_stray = |reader: &mut Reader, number: &u32| {
        minors.binary_search(number).is_err() && reader.usable(&format!("/dev/nvidia{number}")).is_ok()
    };
    let has_stray = (minors.len() < node.gpus.len() || minors.is_empty())
        && reader.numbered("/dev", "nvidia").unwrap_or_default().iter().any(|number| is_stray(reader, number));
    if node.is_settled() && (has_stray || node.gpus.is_empty() || minors.windows(2).any(|pair| pair[0] == pair[1])) {
        node.doubts
            .push(Doubt::unknown(Code::BadKernelFile, format!("{GPUS} does not match the device nodes in /dev")));
    }
}

/// While `ModifyDeviceFiles` is 1 the libraries create missing nodes, so a missing one is not yet a denied one.
fn check_shared_nodes(reader: &mut Reader, node: &mut Node) {
    const CONTROL: &str = "/dev/nvidiactl";
    const UNIFIED_MEMORY: &str = "/dev/nvidia-uvm";
    let absent = node.gpus.iter().filter(|gpu| gpu.access == Access::Absent);
    let mut missing: Vec<&str> = absent.filter_map(|gpu| gpu.device_node.as_deref()).collect();
    let (mut blocked, mut lacks_uvm) = (None, false);
    for path in [CONTROL, UNIFIED_MEMORY].into_iter().filter(|_| node.gpus.iter().any(Gpu::is_granted)) {
        match reader.usable(path) {
            Ok(()) => {}
            Err(Fault::Missing) if path == CONTROL => missing.push(path),
            Err(Fault::Missing) => lacks_uvm = true,
            Err(_) => blocked = blocked.or(Some(path)),
        }
    }
    if let Some(path) = blocked {
        node.blocker =
            Some(Note::error(Code::PermissionDenied, format!("this process may not use {path}, so CUDA cannot start")));
        return node.doubts.push(Doubt::assumed(Code::PermissionDenied, format!("CUDA is assumed to need {path}")));
    }
    if missing.is_empty() && !lacks_uvm {
        return;
    }
    let parameters = reader.text(&format!("{PROC}/params"));
    let fixed =
        parameters.is_ok_and(|text| text.lines().any(|line| line.split_whitespace().eq(["ModifyDeviceFiles:", "0"])));
    let message = match (fixed, missing.contains(&CONTROL)) {
        (false, _) if missing.is_empty() => return,
        (false, _) => format!("NVIDIA's libraries may yet create the missing {}", some_of(missing)),
        (true, false) if !lacks_uvm => return,
        (true, control) => {
            format!("{} is missing, so CUDA may not start", if control { CONTROL } else { UNIFIED_MEMORY })
        }
    };
    node.doubts.push(Doubt::unknown(Code::MissingDeviceNode, message));
}

/// No file holds a MIG instance's UUID, so any instance on an accessible GPU means "ask the runtime".
fn read_mig(reader: &mut Reader, node: &mut Node) {
    let first = node.span_of(Vendor::Nvidia).start;
    let mut split = Vec::new();
    for granted in [true, false] {
        for (card, gpu) in
            node.cards[first..].iter_mut().zip(&mut node.gpus).filter(|(_, gpu)| gpu.is_granted() == granted)
        {
            let Facts::Nvidia(facts) = &mut gpu.facts else { continue };
            let path = format!("{PROC}/capabilities/gpu{}/mig", facts.minor);
            match reader.numbered(&path, "gi") {
                Ok(instances) => (card.parts, facts.mig_listed) = (instances, true),
                Err(fault) if granted && fault != Fault::Missing => node.doubts.push(fault.unsettles(&path)),
                Err(_) => {}
            }
            split.extend((granted && !card.parts.is_empty()).then_some(card.pci));
        }
        // The denied GPUs' instances only add to the node's count of devices.
        if split.is_empty() {
            return;
        }
    }
    let message = format!("MIG splits {}, and only the driver knows which instances a process gets", some_of(split));
    node.doubts.push(Doubt::unknown(Code::MigEnabled, message));
}

fn read_models(reader: &mut Reader, node: &mut Node) {
    let mut granted: Vec<&mut Gpu> = node.gpus.iter_mut().filter(|gpu| gpu.is_granted()).collect();
    let mut names = granted.iter().filter_map(|gpu| gpu.name.as_ref());
    let first = names.next();
    if granted.len() < 2 || names.any(|name| Some(name) != first) {
        return;
    }
    reader.enter(pci::DEVICES);
    for gpu in &mut granted {
        let (Some(pci), Facts::Nvidia(facts)) = (gpu.pci, &mut gpu.facts) else { continue };
        let mut model = [0; 3];
        for (id, file) in model.iter_mut().zip(["device", "subsystem_device", "revision"]) {
            let path = format!("{}/{file}", pci::folder(pci));
            match pci::id(reader, &path) {
                Ok(value) => *id = value,
                // With no PCI tree, equal names have to do.
                Err(Fault::Missing) if gpu.name.is_some() => {}
                Err(fault) => return node.doubts.push(fault.blurs(&path, "the GPUs are not known to be of one model")),
            }
        }
        facts.model = Some(model);
    }
}
