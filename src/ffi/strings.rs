//! Topology strings.

use std::ffi::{c_char, c_int};

use super::boundary::{array, copy_out, natural, with};
use crate::list::List;
use crate::model::Result;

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
