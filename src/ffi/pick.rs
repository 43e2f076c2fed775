//! Choosing the calling rank's devices, and the properties of a pick.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{
    ReturnValue, create_handle, int_or_none, item_at, name_or_empty, non_null, string_or_empty, with_handle,
};
use super::notes::note_at;
use super::options::Options;
use crate::list::List;
use crate::model::{Device, Error, Note};
use crate::place::{Launcher, Pick};

/// Chooses this rank's devices from the list, using the local rank that the launcher has set in the environment, and
/// stores the pick in `out`. `options` may be NULL. The pick stays valid after the list is closed.
///
/// An MPI program should call visdev_mpi_pick_open() or visdev_mpi_plan_open() instead, which also compare the ranks'
/// masks and CPUs. In a program that `visdev run` has started, the pick has the devices that `run` chose, unless the
/// option "devices" or "policy" is set.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_open(
    list: Option<&List>,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<*mut Pick>>,
) -> c_int {
    create_handle(out, || non_null(list, "list")?.pick(&Options::or_default(options).pick))
}

/// Frees a pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_close(pick: Option<Box<Pick>>) {
    drop(pick);
}

/// Returns the number to pass to cudaSetDevice() or hipSetDevice(): the ordinal of the pick's first device. For another
/// rank's pick in a plan, this is the ordinal in the caller's list. Returns VISDEV_NONE if the caller cannot see that
/// device, or if the rank has no device.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_ordinal(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(pick.ordinal())))
}

/// Returns how many of the plan's ranks use the pick's first device, including this rank. Returns VISDEV_NONE if the
/// rank has no device, or if the rank picked by itself and cannot tell which devices the node's other ranks take.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_sharers(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(pick.sharers())))
}

/// Returns the number of devices in the pick. The functions below take a `position` from 0 to this number - 1.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_count(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(Some(pick.devices().len()))))
}

fn with_picked<T: ReturnValue>(pick: Option<&Pick>, position: c_int, getter: impl FnOnce(&Device) -> T) -> T {
    with_handle(pick, "pick", |pick| match item_at(pick.devices(), position, "device") {
        Ok(device) => Ok(getter(device)),
        Err(error) => Err(Error::argument(format!("{error}; pass a position within the pick, and not an ordinal"))),
    })
}

/// Like visdev_pick_ordinal(), but for the pick's device at `position`. If the option "bind" is "only", that device may
/// be one tile of the list's device with the returned ordinal, or a MIG instance whose ordinal is past the end of the
/// list. The next five functions describe the picked device itself, even if the caller cannot see it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_device(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| int_or_none(device.ordinal))
}

/// Returns the index of the pick's device at `position`. See visdev_index().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_index(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| int_or_none(device.index()))
}

/// Returns the part number of the pick's device at `position`. See visdev_part().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_part(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| int_or_none(device.part()))
}

/// Returns the key of the pick's device at `position`. See visdev_key().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_key(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string_or_empty(device.key.as_ref()))
}

/// Returns the PCI address of the pick's device at `position`. See visdev_pci().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_pci(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string_or_empty(device.pci.as_ref()))
}

/// Returns the UUID of the pick's device at `position`. See visdev_uuid().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_uuid(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string_or_empty(device.uuid.as_ref()))
}

/// Returns the CPUs that the rank should run on, such as "48-55,112-119". These are the rank's share of the CPUs near
/// its devices. The library does not bind the process to them.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_cpus(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(string_or_empty(pick.cpu_list.as_ref())))
}

/// Returns one of the NUMA nodes that the rank should allocate memory on. `position` counts from 0, and the function
/// returns VISDEV_NONE after the last node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_memory(pick: Option<&Pick>, position: c_int) -> c_int {
    with_handle(pick, "pick", |pick| {
        Ok(int_or_none(usize::try_from(position).ok().and_then(|position| pick.memory().get(position).copied())))
    })
}

/// Returns the CPUs that the rank was bound to when it made the pick, or the CPUs from the option "cpus".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_affinity(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(string_or_empty(pick.affinity.as_ref())))
}

/// Returns the kernel's boot id. Unlike the host name, the boot id is the same in all the containers on a node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_boot(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(string_or_empty(pick.boot.as_ref())))
}

/// Returns the scheduler's id of the job. If srun has started the ranks, the id includes the step.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_job(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(string_or_empty(pick.job.as_ref())))
}

/// Returns 1 if none of the CPUs that the rank will run on is near any of the rank's devices, and 0 otherwise.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_is_far(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(pick.is_far().into()))
}

/// Returns the node's host name.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_host(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(string_or_empty(Some(&pick.host))))
}

/// Returns the launcher whose variables gave the local rank, such as "open-mpi". Returns "" if there is no launcher, or
/// if the caller gave the local rank.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_launcher(pick: Option<&Pick>) -> *const c_char {
    with_handle(pick, "pick", |pick| Ok(name_or_empty(pick.launcher().map(Launcher::with_nul))))
}

/// Returns the local rank, which is the rank's number on its node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_local_rank(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(Some(pick.local_rank()))))
}

/// Returns the number of ranks on the node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_local_size(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(pick.local_size())))
}

/// Returns the rank's number in the whole job.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_rank(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(pick.rank())))
}

/// Returns the number of ranks in the whole job.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_size(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(pick.size())))
}

/// Returns how many devices of the picked kind the whole node has, including those that this process cannot see.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_node_devices(pick: Option<&Pick>) -> c_int {
    with_handle(pick, "pick", |pick| Ok(int_or_none(Some(pick.node_devices()))))
}

/// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the pick's own.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_note(pick: Option<&Pick>, position: c_int) -> *const Note {
    with_handle(pick, "pick", |pick| Ok(note_at(pick.notes(), position)))
}
