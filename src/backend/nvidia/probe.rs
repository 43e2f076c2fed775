//! CUDA's list, from the driver API. It creates no context.
#![allow(unsafe_code)]

use super::{WSL_LIBRARIES, nvml};
use crate::backend::Context;
use crate::model::{DeviceInfo, Node, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, ProbeMode, Probed, c_text, call, plausible, status, succeeded};

const LIBRARY: &str = "libcuda.so";
const NO_DEVICE: i32 = 100;
/// What a bad order gives, and a mask that repeats a GPU.
pub(super) const INIT_REFUSED: (&str, i32) = ("cuInit", 101);

/// Asks for NVML's help only if MIG instances may be among the devices, because starting NVML is slow.
pub(super) fn mode(Context { node, prediction, .. }: Context) -> ProbeMode {
    let has_instances = node.cards_of(Vendor::Nvidia).iter().any(|card| !card.parts.is_empty());
    if has_instances || !node.are_gpus_known() || prediction.may_have_hidden_mig_instances {
        ProbeMode::DevicesWithMig
    } else {
        ProbeMode::Devices
    }
}

pub(super) fn has_started() -> bool {
    Library::find_loaded(LIBRARY, count_if_started).is_some()
}

/// Before `cuInit`, and in a child that was forked after it, every call gives "not initialised".
fn count_if_started(cuda: &Library) -> Option<u32> {
    let mut count = 0;
    match status!(cuda, cuDeviceGetCount(&mut count => *mut u32)) {
        Ok(0) => Some(count),
        Ok(NO_DEVICE) => Some(0),
        _ => None,
    }
}

pub(super) fn list_started(mode: ProbeMode) -> Option<Probed> {
    Library::find_loaded(LIBRARY, |cuda| {
        Some(if count_if_started(cuda)? == 0 { Ok(Listing::default()) } else { list_devices(cuda, mode) })
    })
}

pub(super) fn list(mode: ProbeMode) -> Probed {
    let cuda = Library::open(&["libcuda.so.1"], &[WSL_LIBRARIES.into()])?;
    match status!(cuda, cuInit(0 => u32))? {
        NO_DEVICE => return Ok(Listing::default()),
        status => succeeded("cuInit", status)?,
    }
    list_devices(&cuda, mode)
}

fn list_devices(cuda: &Library, mode: ProbeMode) -> Probed {
    let mut count = 0;
    call!(cuda, cuDeviceGetCount(&mut count => *mut u32))?;
    let mut devices = (0..plausible(count)?).map(|ordinal| describe(cuda, ordinal)).collect::<Probed<Vec<_>>>()?;
    let unused =
        if mode == ProbeMode::DevicesWithMig { place_instances(&mut devices, nvml::instances()) } else { Vec::new() };
    let mut version = 0;
    let version = call!(cuda, cuDriverGetVersion(&mut version => *mut u32)).ok().map(|()| version);
    Ok(Listing { version, unused, ..devices.into() })
}

/// Fills in the devices that are among `instances`, and returns the rest of those.
fn place_instances(devices: &mut [DeviceInfo], instances: Vec<DeviceInfo>) -> Vec<DeviceInfo> {
    let bytes = |device: &DeviceInfo| device.uuid.map(|uuid| uuid.bytes);
    let mut unused = Vec::new();
    for instance in instances {
        match devices.iter_mut().find(|device| bytes(device) == bytes(&instance)) {
            Some(device) => {
                *device = DeviceInfo { pci: device.pci.or(instance.pci), name: device.name.take(), ..instance }
            }
            None => unused.push(instance),
        }
    }
    unused
}

fn describe(cuda: &Library, ordinal: u32) -> Probed<DeviceInfo> {
    let (mut device, mut bytes, mut name, mut address) = (0, [0u8; 16], [0u8; 256], [0u8; 32]);
    call!(cuda, cuDeviceGet(&mut device => *mut i32, ordinal => u32))?;
    // Only the second version tells MIG instances apart.
    call!(cuda, cuDeviceGetUuid_v2(bytes.as_mut_ptr() => *mut u8, device => i32))
        .or_else(|_| call!(cuda, cuDeviceGetUuid(bytes.as_mut_ptr() => *mut u8, device => i32)))?;
    // A device may have neither of these, which leaves the buffer empty.
    let _ = call!(cuda, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => i32, device => i32));
    let _ = call!(cuda, cuDeviceGetPCIBusId(address.as_mut_ptr() => *mut u8, 31 => i32, device => i32));
    Ok(DeviceInfo {
        vendor: Some(Vendor::Nvidia),
        pci: c_text(&address).and_then(|text| PciAddress::parse(&text)),
        uuid: Uuid::new(UuidStyle::Nvidia, bytes),
        name: c_text(&name),
        ..DeviceInfo::default()
    })
}

pub(super) fn identify(node: &Node, device: &mut DeviceInfo) {
    if let Some(gpu) = node.gpus.iter().find(|gpu| gpu.uuid.is_some() && gpu.uuid == device.uuid) {
        // In a virtual machine the driver's domain can differ from the kernel's, so the UUID decides.
        if device.pci.is_none() || device.pci.map(PciAddress::slot) == gpu.pci.map(PciAddress::slot) {
            device.pci = gpu.pci;
        }
    } else if let (Some(pci), Some(uuid)) = (device.pci, &mut device.uuid) {
        // CUDA's bytes do not say that they are an instance's, but another UUID on a split card must be.
        if node.has_parts(Vendor::Nvidia, pci) {
            uuid.style = UuidStyle::Mig;
        }
    }
}

/// Under MPS locality domains, CUDA shows one GPU as several devices at one address. They become the parts of their card,
/// in the order of their UUIDs.
pub(super) fn number_locality_domains(devices: &mut [DeviceInfo]) {
    let is_whole = |device: &DeviceInfo| {
        device.vendor == Some(Vendor::Nvidia) && device.part.is_none() && !device.is_mig_instance()
    };
    let identity = |device: &DeviceInfo| Some((device.pci?, device.uuid?.bytes)).filter(|_| is_whole(device));
    let all: Vec<_> = devices.iter().filter_map(identity).collect();
    for device in devices {
        let Some((pci, uuid)) = identity(device) else { continue };
        let siblings = || all.iter().filter(|&&(its_pci, its_uuid)| its_pci == pci && its_uuid != uuid);
        if siblings().next().is_some() {
            device.part = Some(siblings().filter(|(_, its_uuid)| *its_uuid < uuid).count() as u32);
        }
    }
}
