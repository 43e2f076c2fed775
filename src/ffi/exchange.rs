//! The functions that visdev_mpi.h and visdev_mpi.f90 are built from. libvisdev does not link to MPI, so those two
//! files make the MPI calls, and pass the gathered strings to these functions. A program can do the same with another
//! way to exchange strings.

use std::ffi::{c_char, c_int};

use super::boundary::{c_array, c_string, catch_errors, copy_to_buffer, utf8, with_handle};
use super::options::Options;
use super::status::{VISDEV_OK, set_last_error};
use super::strings::write_topology;
use crate::list::List;
use crate::list::placement::affinity;
use crate::model::{Error, Result};
use crate::place::sharing::check_keys;

/// Writes this rank's offer: one line of text with the devices and CPUs that the rank can use, and its options. Gather
/// the offers of all the node's ranks, and pass them in the option "offers".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_offer(
    list: Option<&List>,
    options: Option<&Options>,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with_handle(list, "list", |list| unsafe {
        copy_to_buffer(&list.offer(&Options::or_default(options).pick)?, buffer, size)
    })
}

/// Writes this rank's input for visdev_node_topology_string(), such as "3:1". These are the indices of the devices that
/// `visdev run` gave the rank or, outside `run`, of the whole list. Writes "" if the list's certainty is
/// VISDEV_UNKNOWN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_rank_order(list: Option<&List>, buffer: *mut c_char, size: usize) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with_handle(list, "list", |list| unsafe { copy_to_buffer(&list.rank_order(), buffer, size) })
}

/// Writes the topology string of a node whose ranks have no plan. `orders` has the visdev_rank_order() of each local
/// rank, separated by newlines; empty lines are skipped. If all the orders are the same, the result is that of
/// visdev_topology_string(). Otherwise the string has all the orders, one after another.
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
    with_handle(list, "list", |list| unsafe {
        let orders: Vec<&str> = utf8(c_string(orders, "orders")?)?.lines().collect();
        write_topology(|grid| list.node_topology_string(&orders, grid), grid, dimensions, buffer, size)
    })
}

/// Makes `sentence` the message that visdev_last_error() returns in this thread, and returns `status`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_set_error(status: c_int, sentence: *const c_char) -> c_int {
    catch_errors(|| {
        // SAFETY: the header requires NULL or a C string.
        let sentence = unsafe { c_string(sentence, "sentence") }?.to_string_lossy().into_owned();
        set_last_error(&sentence);
        Ok(status)
    })
}

/// Writes the CPUs that the calling thread may run on, in the format of the option "cpus".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_affinity(buffer: *mut c_char, size: usize) -> c_int {
    catch_errors(|| {
        let cpus =
            affinity().ok_or_else(|| Error::unsupported("this system does not report a thread's CPU affinity"))?;
        // SAFETY: the header requires `size` bytes.
        unsafe { copy_to_buffer(&cpus, buffer, size) }
    })
}

/// Checks the keys of the devices that one node's ranks have picked, in the order of their local ranks. Fails with
/// VISDEV_ERROR_REFUSED if a key is "". If `share` is 0, also fails if two keys are the same device, or are a card and
/// a part of that card.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_check_keys(keys: *const *const c_char, count: c_int, share: c_int) -> c_int {
    catch_errors(|| {
        // SAFETY: the header requires `count` C strings.
        let keys = unsafe {
            c_array(keys, count, "keys")?.iter().map(|&key| utf8(c_string(key, "keys")?)).collect::<Result<Vec<_>>>()
        }?;
        check_keys(&keys, share != 0)?;
        Ok(VISDEV_OK)
    })
}
