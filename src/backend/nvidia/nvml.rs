//! Where MIG instances sit on their cards, which CUDA does not say.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use super::WSL_LIBRARIES;
use crate::model::{DeviceInfo, PciAddress, Style, Uuid, Vendor};
use crate::probe::{Library, Probed, Reply, c_text, call, plausible};

type Handle = *mut c_void;

/// Every MIG instance that NVML shows this process; none without NVML.
pub(super) fn instances() -> Vec<DeviceInfo> {
    let mut instances = Vec::new();
    let Ok(nvml) = Library::open(&["libnvidia-ml.so.1"], &[WSL_LIBRARIES.into()]) else { return instances };
    if call!(nvml, nvmlInit_v2()).is_err() {
        return instances;
    }
    let mut count = 0;
    let _ = call!(nvml, nvmlDeviceGetCount_v2(&mut count => *mut u32));
    for index in 0..plausible(count).unwrap_or(0) {
        // A counted GPU may still be denied to this process.
        instances.extend(instances_on_card(&nvml, index).unwrap_or_default());
    }
    let _ = call!(nvml, nvmlShutdown());
    instances
}

fn instances_on_card(nvml: &Library, index: u32) -> Probed<Vec<DeviceInfo>> {
    let (mut card, mut enabled, mut pending, mut slots) = (null_mut(), 0, 0, 0);
    call!(nvml, nvmlDeviceGetHandleByIndex_v2(index => u32, &mut card => *mut Handle))?;
    call!(nvml, nvmlDeviceGetMigMode(card => Handle, &mut enabled => *mut u32, &mut pending => *mut u32))?;
    if enabled != 1 {
        return Ok(Vec::new());
    }
    call!(nvml, nvmlDeviceGetMaxMigDeviceCount(card => Handle, &mut slots => *mut u32))?;
    let pci = address(nvml, card);
    // A slot may be empty.
    let filled = (0..plausible(slots)?).filter_map(|slot| read_slot(nvml, card, slot).ok());
    Ok(filled.map(|instance| DeviceInfo { vendor: Some(Vendor::Nvidia), pci, ..instance }).collect())
}

fn read_slot(nvml: &Library, card: Handle, slot: u32) -> Probed<DeviceInfo> {
    let (mut device, mut name, mut part, mut instance) = (null_mut(), [0u8; 96], 0, 0);
    call!(nvml, nvmlDeviceGetMigDeviceHandleByIndex(card => Handle, slot => u32, &mut device => *mut Handle))?;
    call!(nvml, nvmlDeviceGetUUID(device => Handle, name.as_mut_ptr() => *mut u8, 96 => u32))?;
    call!(nvml, nvmlDeviceGetGpuInstanceId(device => Handle, &mut part => *mut u32))?;
    call!(nvml, nvmlDeviceGetComputeInstanceId(device => Handle, &mut instance => *mut u32))?;
    let uuid = c_text(&name).and_then(|text| Uuid::parse(&text)).filter(|uuid| uuid.style == Style::Mig);
    let uuid = uuid.ok_or(Reply::Failed("a MIG instance has no UUID".into()))?;
    Ok(DeviceInfo { uuid: Some(uuid), part: Some(part), instance: Some(instance), ..DeviceInfo::default() })
}

fn address(nvml: &Library, card: Handle) -> Option<PciAddress> {
    // nvmlPciInfo_t: 16 bytes of text, then domain, bus and device, in 68 bytes.
    let mut info = [0u32; 17];
    call!(nvml, nvmlDeviceGetPciInfo_v3(card => Handle, info.as_mut_ptr() => *mut u32)).ok()?;
    PciAddress::new(info[4], info[5], info[6], 0)
}
