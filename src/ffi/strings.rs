//! Topology strings.

use std::ffi::{c_char, c_int};

use super::boundary::{array, copy_out, natural, with};
use crate::list::{List, Plan};
use crate::model::Result;

/// Converts the grid, and copies the string that `make` gives for it.
///
/// # Safety
/// As for `array` and `copy_out`.
pub(super) unsafe fn write_topology(
    make: impl FnOnce(&[u32]) -> Result<String>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> Result<c_int> {
    // SAFETY: as above.
    let grid = unsafe { array(grid, dimensions, "grid") }?.iter().map(|&size| natural(size, "grid's size"));
    let text = make(&grid.collect::<Result<Vec<_>>>()?)?;
    // SAFETY: as above.
    unsafe { copy_out(&text, buffer, size) }
}

/// Writes the process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6". Use it in the
/// key of a tuning cache: two jobs get the same string only if they place their ranks alike. Each device is written as
/// its index, or as index.part. The string is at most 96 bytes long.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_plan_topology_string(
    plan: Option<&Plan>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    with(plan, "plan", |plan| unsafe {
        write_topology(|grid| plan.topology_string(grid), grid, dimensions, buffer, size)
    })
}

/// The topology string of one list, as in ",topo=1x1x2x2,order=3:1:0.1". The string depends on the list alone,
/// and not on how the masks spelt it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_topology_string(
    list: Option<&List>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    with(list, "list", |list| unsafe {
        write_topology(|grid| list.topology_string(grid), grid, dimensions, buffer, size)
    })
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
    with(list, "list", |list| unsafe {
        write_topology(|grid| list.quda_topology_string(grid), grid, dimensions, buffer, size)
    })
}
