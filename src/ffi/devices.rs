//! The properties of each device in a list. Every function takes the list and the device's ordinal.

use std::ffi::{c_char, c_int, c_uchar};

use super::boundary::{ReturnValue, int_or_none, item_at, name_or_empty, string_or_empty, with_handle};
use crate::list::List;
use crate::model::{Device, Result, Vendor};

fn with_device<T: ReturnValue>(list: Option<&List>, ordinal: c_int, body: impl FnOnce(&Device) -> Result<T>) -> T {
    with_handle(list, "list", |list| body(item_at(list, ordinal, "ordinal")?))
}

/// Returns the position of the device's card among that vendor's cards on the node, sorted by PCI address. The index is
/// the same in every process, whatever its masks and its cgroup are.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_index(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(device.index())))
}

/// Returns the number of the Intel tile, AMD partition or MIG GPU instance. Returns VISDEV_NONE for a whole card, and
/// for a MIG instance if NVML is not installed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_part(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(device.part())))
}

/// Returns a string that identifies the device on its node: the PCI address, then "/part" if the device is part of a
/// card, and then "/compute instance" under MIG. If those are not known, the key is the UUID. Compare keys to tell
/// whether two devices are the same, because under MIG two devices can have the same index and part.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_key(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.key.as_ref())))
}

/// Returns the PCI address of the device's card, such as "0000:c1:00.0".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pci(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.pci.as_ref())))
}

/// Returns the device's UUID, written as the vendor's mask and tools write it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_uuid(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.uuid.as_ref())))
}

/// Returns the 16 bytes of the UUID as the runtime's API gives them, or NULL if the device has no UUID.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_uuid_bytes(list: Option<&List>, ordinal: c_int) -> *const c_uchar {
    with_device(list, ordinal, |device| Ok(device.uuid_bytes().map_or(std::ptr::null(), |bytes| bytes.as_ptr())))
}

/// Returns the device's vendor: "nvidia", "amd" or "intel".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_vendor(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(name_or_empty(device.vendor().map(Vendor::with_nul))))
}

/// Returns the product name. If that is not known, returns the architecture, such as "gfx90a".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_name(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.name.as_ref())))
}

/// Returns the NUMA node that the device is attached to.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_numa(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(device.numa())))
}

/// Returns all the CPUs that are near the device, such as "16-31,80-95", whether or not this process may use them.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_cpus(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.cpus.as_ref())))
}

/// Returns the device file that a container needs for this device, such as "/dev/nvidia2" or "/dev/dri/renderD128".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_device_node(list: Option<&List>, ordinal: c_int) -> *const c_char {
    with_device(list, ordinal, |device| Ok(string_or_empty(device.device_node.as_ref())))
}

/// Returns the number that nvidia-smi shows for the card. nvidia-smi counts only the GPUs that this process may open.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_nvml_index(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(device.nvml_index())))
}

/// Returns 1 if the device is the integrated graphics of a desktop or laptop processor, and 0 otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_is_integrated(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(device.is_integrated().into()))
}

/// Level Zero can show an Intel card with several tiles as one device. Returns the number of visible tiles of such a
/// device, and 0 for any other device.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_tile_count(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(Some(device.tiles().len()))))
}

/// Returns the number of one of those tiles. `position` runs from 0 to visdev_tile_count() - 1.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_tile(list: Option<&List>, ordinal: c_int, position: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(int_or_none(Some(*item_at(device.tiles(), position, "tile")?))))
}
