//! Topology strings, which describe a job's placement for the key of a tuning cache.

use std::ffi::{c_char, c_int};

use super::boundary::{c_array, copy_to_buffer, non_negative, with_handle};
use crate::list::{List, Plan};
use crate::model::Result;

/// Converts the grid, and copies the string that `make` gives for it.
///
/// # Safety
/// As for `c_array` and `copy_to_buffer`.
pub(super) unsafe fn write_topology(
    make: impl FnOnce(&[u32]) -> Result<String>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> Result<c_int> {
    // SAFETY: the caller guarantees what the `# Safety` section above requires.
    let grid = unsafe { c_array(grid, dimensions, "grid") }?.iter().map(|&size| non_negative(size, "grid's size"));
    let text = make(&grid.collect::<Result<Vec<_>>>()?)?;
    // SAFETY: the caller guarantees what the `# Safety` section above requires.
    unsafe { copy_to_buffer(&text, buffer, size) }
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
    with_handle(plan, "plan", |plan| unsafe {
        write_topology(|grid| plan.topology_string(grid), grid, dimensions, buffer, size)
    })
}

/// Writes the process grid and the devices of one list, such as ",topo=1x1x2x2,order=3:1:0.1". Two masks that give the
/// same list give the same string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_topology_string(
    list: Option<&List>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    with_handle(list, "list", |list| unsafe {
        write_topology(|grid| list.topology_string(grid), grid, dimensions, buffer, size)
    })
}

/// Writes exactly the string that QUDA builds, such as ",topo=1122,order=102". Fails for a mask that makes QUDA abort.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_quda_topology_string(
    list: Option<&List>,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `dimensions` ints and `size` bytes.
    with_handle(list, "list", |list| unsafe {
        write_topology(|grid| list.quda_topology_string(grid), grid, dimensions, buffer, size)
    })
}
