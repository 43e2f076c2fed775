//! Level Zero's list, over every driver handle in order.
#![allow(unsafe_code)]

use std::ffi::c_void;

use crate::model::{DeviceInfo, Node, PciAddress, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, Probed, c_text, call, handles, status, succeeded};

type Handle = *mut c_void;

const GPU: u32 = 1;
const NO_DEVICE: i32 = 0x7800_0001;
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
    address: [u32; 4],
    speed: [u64; 2],
}

const DRIVER_LIBRARY: &str = "libze_intel_gpu.so";
const LOADER_LIBRARY: &str = "libze_loader.so";

/// The loader opens the driver only to start it. The driver reads the mask even if only its Sysman part is started, as
/// hwloc does.
pub(super) fn has_started() -> bool {
    Library::find_loaded(DRIVER_LIBRARY, |_| Some(())).is_some()
}

/// If only Sysman has started, a list needs `zeInit`. That is worth it only if a variable has changed since the process
/// began, since the driver may have read either value.
pub(super) fn list_started(changed: Option<&[String]>) -> Option<Probed> {
    // The driver is asked and not the loader, which would give up for good on a driver that has not started.
    let has_devices = |driver: &Library| drivers(driver).is_ok_and(|handles| !handles.is_empty()).then_some(());
    let is_running = Library::find_loaded(DRIVER_LIBRARY, has_devices).is_some();
    Library::find_loaded(LOADER_LIBRARY, |ze| match is_running {
        true => Some(list_devices(ze)),
        false => changed.is_none_or(|names| !names.is_empty()).then(|| start_and_list(ze)),
    })
}

pub(super) fn list() -> Probed {
    start_and_list(&Library::open(&["libze_loader.so.1"], &[])?)
}

fn start_and_list(ze: &Library) -> Probed {
    match status!(ze, zeInit(GPU => u32))? {
        NO_DEVICE | NO_PERMITTED_DEVICE => return Ok(Listing::default()),
        status => succeeded("zeInit", status)?,
    }
    list_devices(ze)
}

fn drivers(ze: &Library) -> Probed<Vec<Handle>> {
    handles(|count, into| call!(ze, zeDriverGet(count => *mut u32, into => *mut Handle)))
}

fn list_devices(ze: &Library) -> Probed {
    let mut devices = Vec::new();
    for driver in drivers(ze)? {
        for device in
            handles(|count, into| call!(ze, zeDeviceGet(driver => Handle, count => *mut u32, into => *mut Handle)))?
        {
            devices.extend(describe(ze, device)?);
        }
    }
    Ok(devices.into())
}

fn properties(ze: &Library, device: Handle) -> Probed<Properties> {
    let mut properties = Properties {
        structure_type: 3,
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

/// Only the UUID's last byte names the tile in every hierarchy; `subdeviceId` is often 0.
fn tile(properties: &Properties) -> Option<u32> {
    let is_intel = Vendor::from_pci_id(properties.vendor_id) == Some(Vendor::Intel);
    if is_intel { u32::from(properties.uuid[15]).checked_sub(1) } else { None }
}

fn describe(ze: &Library, device: Handle) -> Probed<Option<DeviceInfo>> {
    let own = properties(ze, device)?;
    if own.device_type != GPU {
        return Ok(None);
    }
    let mut pci = PciProperties { structure_type: 0x10008, next: 0, address: [0; 4], speed: [0; 2] };
    let has_address = call!(ze, zeDevicePciGetPropertiesExt(device => Handle, &mut pci => *mut PciProperties)).is_ok();
    let [domain, bus, slot, function] = pci.address;
    let mut tiles = Vec::new();
    for sub in handles(
        |count, into| call!(ze, zeDeviceGetSubDevices(device => Handle, count => *mut u32, into => *mut Handle)),
    )? {
        tiles.extend(tile(&properties(ze, sub)?));
    }
    Ok(Some(DeviceInfo {
        vendor: Vendor::from_pci_id(own.vendor_id),
        pci: if has_address { PciAddress::new(domain, bus, slot, function) } else { None },
        part: tile(&own),
        tiles,
        uuid: Uuid::new(UuidStyle::Plain, own.uuid),
        name: c_text(&own.name),
        ..DeviceInfo::default()
    }))
}

/// Gives a card behind VMD its whole domain again.
pub(super) fn identify(node: &Node, device: &mut DeviceInfo) {
    let Some(reported) = device.pci.filter(|&pci| node.card(Vendor::Intel, pci).is_none()) else { return };
    let mut cards = node.cards_of(Vendor::Intel).iter().map(|card| card.pci);
    let whole = cards.find(|&pci| PciAddress { domain: pci.domain & 0xffff, ..pci } == reported);
    device.pci = whole.or(device.pci);
}
