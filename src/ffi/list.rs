//! The list, its devices, look-ups and topology strings.

use std::ffi::{c_char, c_int, c_uchar};
use std::mem::MaybeUninit;

use super::boundary::{
    Outcome, array, c_string, copy_out, create, integer, item, null_argument, present, string, utf8, with, word,
};
use super::options::Options;
use super::status::VISDEV_NONE;
use crate::list::List;
use crate::model::{Certainty, Device, Error, Result, Runtime, Selector, Startup, Vendor};

/// Certainty: documented, recorded from the runtime, or probed.
pub const VISDEV_EXACT: c_int = 0;
/// Certainty: rests on something that nobody promises. A note says what.
pub const VISDEV_ASSUMED: c_int = 1;
/// Certainty: not settled. The devices are a best guess, and look-ups and picks fail.
pub const VISDEV_UNKNOWN: c_int = 2;
/// The runtime starts, though it may find no device.
pub const VISDEV_STARTUP_OK: c_int = 0;
/// The runtime's start-up aborts or breaks. The list is empty and an error note says why.
pub const VISDEV_STARTUP_FAILS: c_int = 1;

fn with_device<T: Outcome>(list: Option<&List>, ordinal: c_int, body: impl FnOnce(&Device) -> Result<T>) -> T {
    with(list, "list", |list| body(item(list, ordinal, "ordinal")?))
}

/// Makes the list of visible GPUs. A node with no GPU, or a malformed mask, is no failure.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_open(options: Option<&Options>, out: Option<&mut MaybeUninit<*mut List>>) -> c_int {
    create(out, || Options::resolve(options)?.0.run())
}

/// Frees a list, with every string and note got from it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_close(list: Option<Box<List>>) {
    drop(list);
}

/// The number of devices. Their ordinals, from 0, are the numbers that the runtime's API takes.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_count(list: Option<&List>) -> c_int {
    with(list, "list", |list| Ok(integer(Some(list.len()))))
}

/// The name of the runtime whose view this is; "" if "auto" found no sign of a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_runtime(list: Option<&List>) -> *const c_char {
    with(list, "list", |list| Ok(word(list.runtime().map(Runtime::with_nul))))
}

/// "kernel" for a prediction, or "runtime" if the real runtime was asked.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_source(list: Option<&List>) -> *const c_char {
    with(list, "list", |list| Ok(word(Some(list.source().with_nul()))))
}

/// VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_certainty(list: Option<&List>) -> c_int {
    with(list, "list", |list| match list.certainty() {
        Certainty::Exact => Ok(VISDEV_EXACT),
        Certainty::Assumed => Ok(VISDEV_ASSUMED),
        Certainty::Unknown => Ok(VISDEV_UNKNOWN),
    })
}

/// VISDEV_STARTUP_OK or VISDEV_STARTUP_FAILS.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_startup(list: Option<&List>) -> c_int {
    with(list, "list", |list| Ok(if list.startup() == Startup::Ok { VISDEV_STARTUP_OK } else { VISDEV_STARTUP_FAILS }))
}

/// The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_index(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.index())))
}

/// The tile, partition or GPU instance; VISDEV_NONE for a whole card.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_part(list: Option<&List>, ordinal: c_int) -> c_int {
    with_device(list, ordinal, |device| Ok(integer(device.part())))
}

/// The device's identity on its node: the PCI address, then "/part", and "/compute instance" if a part
/// is split again.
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

/// The ordinal of the one device that `selector` names: an ordinal, "index:N[.P]", a key, a PCI address, a UUID or a
/// unique start of one in any tool's spelling, or "name:REGEX".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find(list: Option<&List>, selector: *const c_char) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selector = utf8(unsafe { c_string(selector, "selector") }?)?.parse()?;
        Ok(integer(Some(list.find(&selector)?.ordinal())))
    })
}

/// The ordinal of the device with this index. `part` may be VISDEV_NONE if only one part of the card is visible.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_find_index(list: Option<&List>, index: c_int, part: c_int) -> c_int {
    with(list, "list", |list| {
        let part = if part == VISDEV_NONE { None } else { Some(natural(part, "part")?) };
        Ok(integer(Some(list.find_index(natural(index, "index")?, part)?.ordinal())))
    })
}

/// The ordinal of the device whose UUID the runtime's API gives as these 16 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_uuid_bytes(list: Option<&List>, bytes: *const c_uchar) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or 16 bytes.
        let bytes = present(unsafe { bytes.cast::<[u8; 16]>().as_ref() }, "bytes")?;
        Ok(integer(Some(list.find_uuid_bytes(bytes)?.ordinal())))
    })
}

/// Looks up a comma-separated list of selectors and ranges, such as "0-2,GPU-8932".
/// Stores at most `size` ordinals, and returns how many there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_list(
    list: Option<&List>,
    selectors: *const c_char,
    ordinals: *mut c_int,
    size: usize,
) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selectors = Selector::parse_list(utf8(unsafe { c_string(selectors, "selectors") }?)?)?;
        let found = selectors
            .iter()
            .map(|selector| Ok(integer(Some(list.find(selector)?.ordinal()))))
            .collect::<Result<Vec<_>>>()?;
        if size > 0 {
            if ordinals.is_null() {
                return Err(null_argument("ordinals"));
            }
            // SAFETY: the header requires room for `size` ints.
            unsafe { ordinals.copy_from_nonoverlapping(found.as_ptr(), found.len().min(size)) };
        }
        Ok(integer(Some(found.len())))
    })
}

fn natural(number: c_int, what: &str) -> Result<u32> {
    number.try_into().map_err(|_| Error::argument(format!("the {what} is {number}, which is negative")))
}

/// # Safety
/// As for `array` and `copy_out`.
unsafe fn write_topology(
    list: Option<&List>,
    make: fn(&List, &[u32]) -> Result<String>,
    (grid, dimensions): (*const c_int, c_int),
    (buffer, size): (*mut c_char, usize),
) -> c_int {
    with(list, "list", |list| {
        // SAFETY: as above.
        let grid = unsafe { array(grid, dimensions, "grid") }?.iter().map(|&size| natural(size, "grid's size"));
        let text = make(list, &grid.collect::<Result<Vec<_>>>()?)?;
        // SAFETY: as above.
        unsafe { copy_out(&text, buffer, size) }
    })
}

/// Writes the process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1".
/// It depends on the list alone, not on how the masks spelt it, and is at most 96 bytes long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_topology_string(
    list: Option<&List>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    unsafe { write_topology(list, List::topology_string, (grid, dimensions), (buffer, size)) }
}

/// Writes QUDA's own string, byte for byte, as in ",topo=1122,order=102". Where QUDA aborts, this fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_quda_topology_string(
    list: Option<&List>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    unsafe { write_topology(list, List::quda_topology_string, (grid, dimensions), (buffer, size)) }
}

/// Writes the text of `visdev explain`: each stage, the fate of each token, and the notes. Its wording may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_explain(list: Option<&List>, buffer: *mut c_char, size: usize) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with(list, "list", |list| unsafe { copy_out(&list.explain().to_string(), buffer, size) })
}
