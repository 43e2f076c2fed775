//! CUDA's list, from the driver API. It creates no context.
#![allow(unsafe_code)]

use super::{WSL_LIBRARIES, nvml};
use crate::backend::Context;
use crate::model::{Code, DeviceInfo, Node, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, Probed, c_text, call, plausible, status, succeeded};

const LIBRARY: &str = "libcuda.so";
const NO_DEVICE: i32 = 100;
/// What a bad order gives, and a mask that repeats a GPU.
pub(super) const INIT_REFUSED: &str = "cuInit returned 101";

/// Says that MIG instances may be among the devices, so that NVML is needed too.
const MIG: &str = "mig";

pub(super) fn hint(Context { node, prediction, .. }: Context) -> Option<&'static str> {
    let has_instances = node.cards_of(Vendor::Nvidia).iter().any(|card| !card.parts.is_empty());
    let may_have_instances =
        !node.are_gpus_known() || prediction.all_doubts(node).any(|doubt| doubt.note.code == Code::MIG_ENABLED);
    (has_instances || may_have_instances).then_some(MIG)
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

pub(super) fn list_started(hint: Option<&str>) -> Option<Probed> {
    Library::find_loaded(LIBRARY, |cuda| {
        Some(if count_if_started(cuda)? == 0 { Ok(Listing::default()) } else { list_devices(cuda, hint) })
    })
}

pub(super) fn list(hint: Option<&str>) -> Probed {
    let cuda = Library::open(&["libcuda.so.1"], &[WSL_LIBRARIES.into()])?;
    match status!(cuda, cuInit(0 => u32))? {
        NO_DEVICE => return Ok(Listing::default()),
        status => succeeded("cuInit", status)?,
    }
    list_devices(&cuda, hint)
}

fn list_devices(cuda: &Library, hint: Option<&str>) -> Probed {
    let mut count = 0;
    call!(cuda, cuDeviceGetCount(&mut count => *mut u32))?;
    let mut devices = (0..plausible(count)?).map(|ordinal| describe(cuda, ordinal)).collect::<Probed<Vec<_>>>()?;
    let unused = if hint == Some(MIG) { place_instances(&mut devices, nvml::instances()) } else { Vec::new() };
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
