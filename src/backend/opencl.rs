//! The GPUs of every OpenCL platform, in the loader's order. Only the loader knows them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use super::{Backend, amd, intel};
use crate::model::{Code, DeviceInfo, Doubt, Error, PciAddress, Runtime, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, Probed, c_text, call, handles, status, succeeded};

type Handle = *mut c_void;

const NO_DEVICE: i32 = -1;
const NO_PLATFORM: i32 = -1001;
const GPUS: u64 = 4;
const ALL_DEVICES: u64 = 0xFFFF_FFFF;

const VENDOR_ID: u32 = 0x1001;
const NAME: u32 = 0x102B;
const UUID_KHR: u32 = 0x106A;
const PCI_BUS_INFO_KHR: u32 = 0x410F;
const TOPOLOGY_AMD: u32 = 0x4037;
const BUS_NV: u32 = 0x4008;
const SLOT_NV: u32 = 0x4009;
const DOMAIN_NV: u32 = 0x400A;

pub(super) static BACKEND: Backend = Backend {
    runtimes: &[Runtime::OpenCl],
    read: |_, node, _| {
        let message = "only the OpenCL loader knows which devices it will show";
        node.doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, message));
    },
    // AMD's and Intel's OpenCL drivers parse masks with the same code as ROCr and Level Zero.
    crashing_variable: |env| (amd::BACKEND.crashing_variable)(env).or_else(|| (intel::BACKEND.crashing_variable)(env)),
    normal_form: |_, _, _| {
        Err(Error::unsupported("OpenCL has no mask of its own; choose the vendor's runtime instead"))
    },
    probe: |_| list(),
    ..Backend::DEFAULT
};

fn list() -> Probed {
    let cl = Library::open(&["libOpenCL.so.1"], &[])?;
    let platforms = found(
        "clGetPlatformIDs",
        NO_PLATFORM,
        |room, into, count| status!(cl, clGetPlatformIDs(room => u32, into => *mut Handle, count => *mut u32)),
    )?;
    let mut listing = Listing::default();
    for platform in platforms {
        let devices = |kind: u64| {
            found(
                "clGetDeviceIDs",
                NO_DEVICE,
                |room, into, count| status!(cl, clGetDeviceIDs(platform => Handle, kind => u64, room => u32, into => *mut Handle, count => *mut u32)),
            )
        };
        let gpus = devices(GPUS)?;
        listing.others += devices(ALL_DEVICES).map_or(0, |all| all.len().saturating_sub(gpus.len())) as u32;
        listing.devices.extend(gpus.into_iter().map(|device| describe(&cl, device)));
    }
    Ok(listing)
}

/// OpenCL's form of a list: the room is passed apart from the count, and an empty list has a status of its own.
fn found(function: &str, none: i32, ask: impl Fn(u32, *mut Handle, *mut u32) -> Probed<i32>) -> Probed<Vec<Handle>> {
    handles(|count, into| match ask(*count, into, count)? {
        status if status == none => Ok(()),
        status => succeeded(function, status),
    })
}

/// A fact of exactly `N` words, if the device has it.
fn words<const N: usize>(cl: &Library, device: Handle, query: u32) -> Option<[u32; N]> {
    let mut words = [0; N];
    info(cl, device, query, &mut words).then_some(words)
}

fn info<T>(cl: &Library, device: Handle, query: u32, into: &mut T) -> bool {
    let (size, into) = (size_of::<T>(), std::ptr::from_mut(into).cast());
    call!(cl, clGetDeviceInfo(device => Handle, query => u32, size => usize, into => *mut c_void, null_mut() => *mut usize)).is_ok()
}

fn describe(cl: &Library, device: Handle) -> DeviceInfo {
    let vendor = words(cl, device, VENDOR_ID).and_then(|[id]| Vendor::from_pci_id(id));
    let (mut bytes, mut name) = ([0u8; 16], [0u8; 1024]);
    let styles: &[UuidStyle] = match vendor {
        Some(Vendor::Nvidia) => &[UuidStyle::Nvidia],
        Some(Vendor::Amd) => &[UuidStyle::Amd, UuidStyle::Plain],
        _ => &[UuidStyle::Plain],
    };
    // AMD writes XX for a GPU that has no unique id.
    let has_uuid = info(cl, device, UUID_KHR, &mut bytes) && !bytes.starts_with(b"XX\0");
    let uuid = if has_uuid { styles.iter().find_map(|&style| Uuid::new(style, bytes)) } else { None };
    let name = if info(cl, device, NAME, &mut name) { c_text(&name) } else { None };
    DeviceInfo { vendor, pci: address(cl, device), uuid, name, ..DeviceInfo::default() }
}

fn address(cl: &Library, device: Handle) -> Option<PciAddress> {
    if let Some([domain, bus, slot, function]) = words(cl, device, PCI_BUS_INFO_KHR) {
        return PciAddress::new(domain, bus, slot, function);
    }
    // Where a query has no domain, the kernel's cards supply it later.
    if let Some(([bus], [slot])) = words(cl, device, BUS_NV).zip(words(cl, device, SLOT_NV)) {
        let [domain] = words(cl, device, DOMAIN_NV).unwrap_or([PciAddress::UNKNOWN_DOMAIN]);
        return PciAddress::new(domain, bus, slot >> 3, slot & 7);
    }
    const PCIE: u32 = 1;
    let [kind, .., last] = words::<6>(cl, device, TOPOLOGY_AMD)?;
    if kind != PCIE {
        return None;
    }
    let [_, bus, slot, function] = last.to_ne_bytes().map(u32::from);
    PciAddress::new(PciAddress::UNKNOWN_DOMAIN, bus, slot, function)
}
