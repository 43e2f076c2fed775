//! What visdev_mpi.h and visdev_mpi.f90 are built from. A program with its own way to exchange text can use them too.

use std::ffi::{c_char, c_int};

use super::boundary::{array, c_string, copy_out, guard, utf8, with};
use super::options::Options;
use super::status::{VISDEV_OK, remember};
use super::strings::write_topology;
use crate::list::List;
use crate::list::placement::affinity;
use crate::model::{Error, Result};
use crate::place::sharing::check_keys;

/// Writes one line that tells the other local ranks what this one can take, for the option "offers".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_offer(
    list: Option<&List>,
    options: Option<&Options>,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with(list, "list", |list| unsafe { copy_out(&list.offer(&Options::or_default(options).pick)?, buffer, size) })
}

/// Writes this rank's part of visdev_node_topology_string(), as in "3:1": the devices that `visdev run` gave the rank,
/// or else its whole list. A list whose certainty is VISDEV_UNKNOWN gives "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_rank_order(list: Option<&List>, buffer: *mut c_char, size: usize) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with(list, "list", |list| unsafe { copy_out(&list.rank_order(), buffer, size) })
}

/// Writes the topology string of a node whose ranks have no plan. `orders` has each local rank's visdev_rank_order(),
/// separated by line ends, and empty ones are skipped. If all are the same, this is visdev_topology_string(). Otherwise
/// the string's order lists them one after another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_node_topology_string(
    list: Option<&List>,
    orders: *const c_char,
    grid: *const c_int,
    dimensions: c_int,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires NULL or a C string, `dimensions` ints and `size` bytes.
    with(list, "list", |list| unsafe {
        let orders: Vec<&str> = utf8(c_string(orders, "orders")?)?.lines().collect();
        write_topology(|grid| list.node_topology_string(&orders, grid), grid, dimensions, buffer, size)
    })
}

/// Makes `sentence` this thread's last error, and returns `status`. For layers on top, such as visdev_mpi.h.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_set_error(status: c_int, sentence: *const c_char) -> c_int {
    guard(|| {
        // SAFETY: the header requires NULL or a C string.
        let sentence = unsafe { c_string(sentence, "sentence") }?.to_string_lossy().into_owned();
        remember(&sentence);
        Ok(status)
    })
}

/// Writes the CPUs that the calling thread may run on, as the option "cpus" takes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_affinity(buffer: *mut c_char, size: usize) -> c_int {
    guard(|| {
        let cpus = affinity().ok_or_else(|| Error::unsupported("this system does not tell a thread's CPUs"))?;
        // SAFETY: the header requires `size` bytes.
        unsafe { copy_out(&cpus, buffer, size) }
    })
}

/// Checks the keys that one node's ranks have picked, by local rank. Fails with VISDEV_ERROR_REFUSED if a rank's key
/// is "", or, unless `share` is set, if two are the same device or a card and a part of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_check_keys(keys: *const *const c_char, count: c_int, share: c_int) -> c_int {
    guard(|| {
        // SAFETY: the header requires `count` C strings.
        let keys = unsafe {
            array(keys, count, "keys")?.iter().map(|&key| utf8(c_string(key, "keys")?)).collect::<Result<Vec<_>>>()
        }?;
        check_keys(&keys, share != 0)?;
        Ok(VISDEV_OK)
    })
}
