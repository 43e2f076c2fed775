//! The facts of a list's devices.

use std::ffi::{c_char, c_int, c_uchar};

use super::boundary::{Outcome, integer, item, string, with, word};
use crate::list::List;
use crate::model::{Device, Result, Vendor};

fn with_device<T: Outcome>(list: Option<&List>, ordinal: c_int, body: impl FnOnce(&Device) -> Result<T>) -> T {
    with(list, "list", |list| body(item(list, ordinal, "ordinal")?))
}

/// The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_index(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.index())))
}

/// The tile, partition or GPU instance; VISDEV_NONE for a whole card, and for a MIG instance if NVML is missing.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_part(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.part())))
}

/// The device's identity on its node: the PCI address, then "/part", and "/compute instance" under MIG. Where those are
/// not known, the key is the UUID. Compare keys to tell whether two devices are the same: under MIG, two devices can
/// have the same index and part.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_key(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.key.as_ref())))
}

/// The card's PCI address, as in "0000:c1:00.0".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pci(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.pci.as_ref())))
}

/// The UUID, in the form that the vendor's mask or tools use.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_uuid(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.uuid.as_ref())))
}

/// The UUID's 16 bytes, as the runtime's API returns them; NULL if the device has none.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_uuid_bytes(list: Option<&List>, ordinal: c_int) -> *const c_uchar {
    with_device(list, ordinal, |device| Ok(device.uuid_bytes().map_or(std::ptr::null(), |bytes| bytes.as_ptr())))
}

/// The name of the vendor.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_vendor(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(word(device.vendor().map(Vendor::with_nul))))
}

/// The product name, or failing that the architecture.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_name(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.name.as_ref())))
}

/// The NUMA node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_numa(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.numa())))
}

/// The CPUs near the device, as in "16-31,80-95".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_cpus(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.cpus.as_ref())))
}

/// The file that a container needs for the device, such as "/dev/nvidia2" or "/dev/dri/renderD128".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_device_node(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string(device.device_node.as_ref())))
}

/// The number that nvidia-smi gives the card here, which counts only the GPUs that the process may use.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nvml_index(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.nvml_index())))
}

/// 1 if the device is the graphics of a desktop or laptop processor, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_is_integrated(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(device.is_integrated().into()))
}

/// How many tiles are kept, when the runtime shows a card of several as one device; otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_tile_count(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(Some(device.tiles().len()))))
}

/// The kept tile at `position`.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_tile(list: Option<&List>, ordinal: c_int, position: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(Some(*item(device.tiles(), position, "tile")?))))
}
