//! The back end for OpenCL, which lists the GPUs of every vendor.
//!
//! A program links to the OpenCL *loader*, libOpenCL.so. The loader finds the installed OpenCL drivers, which it calls
//! *platforms*, and each platform has its own devices. No kernel file tells which platforms there are or in which order
//! they come. This back end therefore predicts nothing, and its list always comes from a probe.
//!
//! The constants are those of cl.h and cl_ext.h, without the prefix `CL_`.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::null_mut;

use super::{Backend, amd, intel};
use crate::model::{Code, DeviceInfo, Doubt, Error, PciAddress, Runtime, Uuid, UuidStyle, Vendor};
use crate::probe::{Library, Listing, ProbeResult, call, list_handles, status, string_from_buffer, succeeded};

/// `cl_platform_id` or `cl_device_id`.
type Handle = *mut c_void;

// The statuses that stand for an empty list.
const DEVICE_NOT_FOUND: i32 = -1;
const PLATFORM_NOT_FOUND_KHR: i32 = -1001;

const DEVICE_TYPE_GPU: u64 = 4;
const DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;

// The parameters of `clGetDeviceInfo`. The suffixes mark the extensions of Khronos, AMD and NVIDIA.
const DEVICE_VENDOR_ID: u32 = 0x1001;
const DEVICE_NAME: u32 = 0x102B;
const DEVICE_UUID_KHR: u32 = 0x106A;
const DEVICE_PCI_BUS_INFO_KHR: u32 = 0x410F;
const DEVICE_TOPOLOGY_AMD: u32 = 0x4037;
const DEVICE_PCI_BUS_ID_NV: u32 = 0x4008;
const DEVICE_PCI_SLOT_ID_NV: u32 = 0x4009;
const DEVICE_PCI_DOMAIN_ID_NV: u32 = 0x400A;

/// OpenCL's back end. [`Backend`] documents each entry.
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
    probe: |_| probe(),
    ..Backend::DEFAULT
};

/// Loads the OpenCL loader in the current process, and lists the GPUs of every platform in the loader's order.
fn probe() -> ProbeResult {
    let opencl = Library::open(&["libOpenCL.so.1"], &[])?;
    let mut listing = Listing::default();
    for platform in list_platforms(&opencl)? {
        let gpus = list_devices(&opencl, platform, DEVICE_TYPE_GPU)?;
        if let Ok(all_devices) = list_devices(&opencl, platform, DEVICE_TYPE_ALL) {
            listing.non_gpu_count += all_devices.len().saturating_sub(gpus.len()) as u32;
        }
        listing.devices.extend(gpus.into_iter().map(|device| describe_device(&opencl, device)));
    }
    Ok(listing)
}

fn list_platforms(opencl: &Library) -> ProbeResult<Vec<Handle>> {
    list_handles(|count, array| {
        let capacity = *count;
        match status!(opencl, clGetPlatformIDs(capacity => u32, array => *mut Handle, count => *mut u32))? {
            PLATFORM_NOT_FOUND_KHR => Ok(()),
            status => succeeded("clGetPlatformIDs", status),
        }
    })
}

fn list_devices(opencl: &Library, platform: Handle, device_type: u64) -> ProbeResult<Vec<Handle>> {
    list_handles(|count, array| {
        let capacity = *count;
        let status = status!(opencl, clGetDeviceIDs(
            platform => Handle,
            device_type => u64,
            capacity => u32,
            array => *mut Handle,
            count => *mut u32,
        ))?;
        if status == DEVICE_NOT_FOUND { Ok(()) } else { succeeded("clGetDeviceIDs", status) }
    })
}

/// Reads one parameter of a device into `output`. Returns false if the device lacks the parameter, or if the value does
/// not fit.
fn get_info<T>(opencl: &Library, device: Handle, parameter: u32, output: &mut T) -> bool {
    let result = call!(opencl, clGetDeviceInfo(
        device => Handle,
        parameter => u32,
        size_of::<T>() => usize,
        std::ptr::from_mut(output).cast() => *mut c_void,
        null_mut() => *mut usize,
    ));
    result.is_ok()
}

/// Reads a parameter that consists of `N` 32-bit integers. Returns `None` if the device lacks the parameter.
fn get_integers<const N: usize>(opencl: &Library, device: Handle, parameter: u32) -> Option<[u32; N]> {
    let mut integers = [0; N];
    get_info(opencl, device, parameter, &mut integers).then_some(integers)
}

/// Asks for the vendor, the UUID, the name and the PCI address of a device. A platform may lack any of them.
fn describe_device(opencl: &Library, device: Handle) -> DeviceInfo {
    let vendor = get_integers(opencl, device, DEVICE_VENDOR_ID).and_then(|[id]| Vendor::from_pci_id(id));

    // The UUID is written in the first of the vendor's styles that the bytes fit.
    let styles: &[UuidStyle] = match vendor {
        Some(Vendor::Nvidia) => &[UuidStyle::Nvidia],
        Some(Vendor::Amd) => &[UuidStyle::Amd, UuidStyle::Plain],
        _ => &[UuidStyle::Plain],
    };
    let mut uuid_bytes = [0u8; 16];
    // AMD returns the string `XX` for a GPU that has no unique id.
    let has_uuid = get_info(opencl, device, DEVICE_UUID_KHR, &mut uuid_bytes) && !uuid_bytes.starts_with(b"XX\0");
    let uuid = if has_uuid { styles.iter().find_map(|&style| Uuid::new(style, uuid_bytes)) } else { None };

    let mut name_buffer = [0u8; 1024];
    let name =
        if get_info(opencl, device, DEVICE_NAME, &mut name_buffer) { string_from_buffer(&name_buffer) } else { None };
    DeviceInfo { vendor, pci: pci_address(opencl, device), uuid, name, ..DeviceInfo::default() }
}

/// Asks for a device's PCI address through the standard extension, or else through NVIDIA's or AMD's own extension.
///
/// The vendors' extensions may not tell the PCI domain. The query later takes an unknown domain from the kernel's
/// cards.
fn pci_address(opencl: &Library, device: Handle) -> Option<PciAddress> {
    if let Some([domain, bus, slot, function]) = get_integers(opencl, device, DEVICE_PCI_BUS_INFO_KHR) {
        return PciAddress::new(domain, bus, slot, function);
    }

    // NVIDIA's "slot" has the PCI device in its high bits, and the function in its low 3 bits.
    let nvidia_bus = get_integers(opencl, device, DEVICE_PCI_BUS_ID_NV);
    let nvidia_slot = get_integers(opencl, device, DEVICE_PCI_SLOT_ID_NV);
    if let (Some([bus]), Some([slot])) = (nvidia_bus, nvidia_slot) {
        let [domain] = get_integers(opencl, device, DEVICE_PCI_DOMAIN_ID_NV).unwrap_or([PciAddress::UNKNOWN_DOMAIN]);
        return PciAddress::new(domain, bus, slot >> 3, slot & 7);
    }

    // `cl_device_topology_amd` has 24 bytes. The first 4 are its type, and the last 3 are the bus, device and function.
    const DEVICE_TOPOLOGY_TYPE_PCIE_AMD: u32 = 1;
    let [topology_type, .., last_bytes] = get_integers::<6>(opencl, device, DEVICE_TOPOLOGY_AMD)?;
    if topology_type != DEVICE_TOPOLOGY_TYPE_PCIE_AMD {
        return None;
    }
    let [_, bus, slot, function] = last_bytes.to_ne_bytes().map(u32::from);
    PciAddress::new(PciAddress::UNKNOWN_DOMAIN, bus, slot, function)
}
