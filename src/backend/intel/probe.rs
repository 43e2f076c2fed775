//! Asks the real Level Zero for its GPUs, through its C API.
//!
//! The list is the GPUs of each driver handle, in the order of the handles. [`list`] loads and starts Level Zero.
//! [`list_started`] asks a Level Zero that the calling program has already started.
#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::model::{DeviceInfo, Node, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, ProbeResult, call, list_handles, status, string_from_buffer, succeeded};

type Handle = *mut c_void;

// Constants from Level Zero's header, ze_api.h.
const ZE_INIT_FLAG_GPU_ONLY: u32 = 1;
const ZE_DEVICE_TYPE_GPU: u32 = 1;
const ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES: u32 = 3;
const ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES: u32 = 0x10008;
/// `ZE_RESULT_ERROR_UNINITIALIZED`, which `zeInit` returns if there is no GPU.
const NO_DEVICE: i32 = 0x7800_0001;
/// `ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS`, which `zeInit` returns if this process may open no GPU.
const NO_PERMITTED_DEVICE: i32 = 0x7001_0000;

/// `ze_device_properties_t`, 368 bytes on 64-bit systems.
#[repr(C, align(8))]
struct Properties {
    structure_type: u32,
    next: usize,
    device_type: u32,
    vendor_id: u32,
    unused: [u64; 9],
    uuid: [u8; 16],
    name: [u8; 256],
}

/// `ze_pci_ext_properties_t`.
#[repr(C, align(8))]
struct PciProperties {
    structure_type: u32,
    next: usize,
    /// The domain, bus, device and function.
    address: [u32; 4],
    speed: [u64; 2],
}

const DRIVER_LIBRARY: &str = "libze_intel_gpu.so";
const LOADER_LIBRARY: &str = "libze_loader.so";

/// Returns whether the driver's library is loaded, and so has read the mask.
///
/// The loader opens that library only to start the driver. The driver reads the mask even if the program starts only
/// Sysman, Level Zero's management API, as hwloc does.
pub(super) fn has_started() -> bool {
    Library::find_loaded(DRIVER_LIBRARY, |_| Some(())).is_some()
}

/// Lists the devices of a driver that has already started. Returns `None` if the prediction should be used instead.
///
/// `changed` names the GPU variables that have changed since the process began, if that is known. If only Sysman has
/// started, listing the devices requires a call to `zeInit`. That call is worthwhile only if a variable may have
/// changed, because the driver may then have read either the old value or the new one.
pub(super) fn list_started(changed: Option<&[String]>) -> Option<ProbeResult> {
    // Ask the driver directly. The loader would permanently give up on a driver that has not fully started.
    let has_handles = |driver: &Library| drivers(driver).is_ok_and(|handles| !handles.is_empty()).then_some(());
    let is_fully_started = Library::find_loaded(DRIVER_LIBRARY, has_handles).is_some();
    let may_have_changed = changed.is_none_or(|names| !names.is_empty());
    Library::find_loaded(LOADER_LIBRARY, |ze| {
        if is_fully_started {
            Some(list_devices(ze))
        } else if may_have_changed {
            Some(start_and_list(ze))
        } else {
            None
        }
    })
}

/// Loads and starts Level Zero in this process, and lists its GPUs.
pub(super) fn list() -> ProbeResult {
    start_and_list(&Library::open(&["libze_loader.so.1"], &[])?)
}

fn start_and_list(ze: &Library) -> ProbeResult {
    match status!(ze, zeInit(ZE_INIT_FLAG_GPU_ONLY => u32))? {
        NO_DEVICE | NO_PERMITTED_DEVICE => return Ok(Listing::default()),
        status => succeeded("zeInit", status)?,
    }
    list_devices(ze)
}

fn drivers(ze: &Library) -> ProbeResult<Vec<Handle>> {
    list_handles(|count, into| call!(ze, zeDriverGet(count => *mut u32, into => *mut Handle)))
}

fn list_devices(ze: &Library) -> ProbeResult {
    let mut devices = Vec::new();
    for driver in drivers(ze)? {
        let device_handles = list_handles(
            |count, into| call!(ze, zeDeviceGet(driver => Handle, count => *mut u32, into => *mut Handle)),
        )?;
        for device in device_handles {
            devices.extend(describe(ze, device)?);
        }
    }
    Ok(devices.into())
}

fn properties(ze: &Library, device: Handle) -> ProbeResult<Properties> {
    let mut properties = Properties {
        structure_type: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
        next: 0,
        device_type: 0,
        vendor_id: 0,
        unused: [0; 9],
        uuid: [0; 16],
        name: [0; 256],
    };
    call!(ze, zeDeviceGetProperties(device => Handle, &mut properties => *mut Properties))?;
    Ok(properties)
}

/// Returns which tile a device is, or `None` for a whole card. The last byte of the UUID is the tile plus one in every
/// hierarchy, whereas the field `subdeviceId` is often 0.
fn tile(properties: &Properties) -> Option<u32> {
    let is_intel = Vendor::from_pci_id(properties.vendor_id) == Some(Vendor::Intel);
    if is_intel { u32::from(properties.uuid[15]).checked_sub(1) } else { None }
}

/// Returns what Level Zero says about `device`, or `None` if the device is not a GPU.
fn describe(ze: &Library, device: Handle) -> ProbeResult<Option<DeviceInfo>> {
    let device_properties = properties(ze, device)?;
    if device_properties.device_type != ZE_DEVICE_TYPE_GPU {
        return Ok(None);
    }
    let mut pci =
        PciProperties { structure_type: ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, next: 0, address: [0; 4], speed: [0; 2] };
    let has_address = call!(ze, zeDevicePciGetPropertiesExt(device => Handle, &mut pci => *mut PciProperties)).is_ok();
    let [domain, bus, slot, function] = pci.address;
    let sub_devices = list_handles(
        |count, into| call!(ze, zeDeviceGetSubDevices(device => Handle, count => *mut u32, into => *mut Handle)),
    )?;
    let mut tiles = Vec::new();
    for sub_device in sub_devices {
        tiles.extend(tile(&properties(ze, sub_device)?));
    }
    Ok(Some(DeviceInfo {
        vendor: Vendor::from_pci_id(device_properties.vendor_id),
        pci: if has_address { PciAddress::new(domain, bus, slot, function) } else { None },
        part: tile(&device_properties),
        tiles,
        uuid: Uuid::new(UuidStyle::Plain, device_properties.uuid),
        name: string_from_buffer(&device_properties.name),
        ..DeviceInfo::default()
    }))
}

/// Corrects the PCI address of a probed device that is behind Intel's Volume Management Device (VMD). Such a card has a
/// PCI domain of five hex digits, of which Level Zero reports only the last four.
pub(super) fn restore_pci_domain(node: &Node, device: &mut DeviceInfo) {
    let Some(reported) = device.pci else { return };
    if node.card_position(Vendor::Intel, reported).is_some() {
        return;
    }
    let mut addresses = node.cards_of(Vendor::Intel).iter().map(|card| card.pci);
    if let Some(address) = addresses.find(|&pci| PciAddress { domain: pci.domain & 0xffff, ..pci } == reported) {
        device.pci = Some(address);
    }
}
