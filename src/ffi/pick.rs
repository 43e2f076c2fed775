//! A device for each rank.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{Outcome, create, integer, item, present, string, with, word};
use super::notes::note_at;
use super::options::Options;
use crate::list::List;
use crate::model::{Device, Note};
use crate::place::{Launcher, Pick};

/// Chooses this rank's devices among the visible ones, from the launcher's local rank. An MPI program should call
/// visdev_mpi_pick_open() or visdev_mpi_plan_open() instead, which also compare the ranks' masks and CPUs.
/// Inside `visdev run`, the pick keeps the devices that `run` has chosen, unless "devices" or "policy" is set.
/// `options` may be NULL. The pick stays valid after the list is closed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_open(
    list: Option<&List>,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<*mut Pick>>,
) -> c_int {
    create(out, || present(list, "list")?.pick(&Options::or_default(options).pick))
}

/// Frees a pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_close(pick: Option<Box<Pick>>) {
    drop(pick);
}

/// The number to give cudaSetDevice() or hipSetDevice(): the ordinal of the picked device, or of the first of several.
/// For another rank's pick in a plan, this is the ordinal in the caller's list. VISDEV_NONE if the caller cannot see
/// that device, or if the rank has no device.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_ordinal(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.ordinal())))
}

/// How many of the plan's ranks use the pick's first device, counting this rank. VISDEV_NONE if the rank has no device,
/// or if it picked alone and cannot tell what the node's other ranks take.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_sharers(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.sharers())))
}

/// The number of picked devices.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_count(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(Some(pick.devices().len()))))
}

fn with_picked<T: Outcome>(pick: Option<&Pick>, position: c_int, fact: impl FnOnce(&Device) -> T) -> T {
    with(pick, "pick", |pick| item(pick.devices(), position, "device").map(fact))
}

/// As visdev_pick_ordinal(), for the picked device at `position`. With the option "bind" set to only, the device may
/// be a tile of the list's device at this ordinal, or a MIG instance whose ordinal is beyond the list.
/// The next five functions identify the picked device itself, whether or not the caller can see it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_device(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| integer(device.ordinal))
}

/// As visdev_index().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_index(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| integer(device.index()))
}

/// As visdev_part().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_part(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| integer(device.part()))
}

/// As visdev_key().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_key(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string(device.key.as_ref()))
}

/// As visdev_pci().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_pci(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string(device.pci.as_ref()))
}

/// As visdev_uuid().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_uuid(pick: Option<&Pick>, position: c_int) -> *const c_char {
    with_picked(pick, position, |device| string(device.uuid.as_ref()))
}

/// The rank's share of the CPUs near its devices, as in "48-55,112-119".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_cpus(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(string(pick.cpu_list.as_ref())))
}

/// The NUMA node at `position` among those whose memory goes with these CPUs; VISDEV_NONE after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_memory(pick: Option<&Pick>, position: c_int) -> c_int {
    with(pick, "pick", |pick| Ok(integer(usize::try_from(position).ok().and_then(|at| pick.memory().get(at).copied()))))
}

/// The CPUs that the rank was bound to when it picked, or those of the option "cpus".
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_affinity(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(string(pick.affinity.as_ref())))
}

/// The kernel's boot id, which is the same in all of a node's containers.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_boot(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(string(pick.boot.as_ref())))
}

/// The scheduler's name for the job, with the step if the ranks are Slurm's own tasks.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_job(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(string(pick.job.as_ref())))
}

/// 1 if none of the CPUs that the rank will run on is near any of its devices, else 0.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_is_far(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(pick.is_far().into()))
}

/// The node's host name.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_host(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(string(Some(&pick.host))))
}

/// The launcher that gave the local rank, such as "open-mpi"; "" if the caller gave it, or there is none.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_launcher(pick: Option<&Pick>) -> *const c_char {
    with(pick, "pick", |pick| Ok(word(pick.launcher().map(Launcher::with_nul))))
}

/// The rank's number on its node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_local_rank(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(Some(pick.local_rank()))))
}

/// The number of ranks on the node.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_local_size(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.local_size())))
}

/// The rank's number in the job.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_rank(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.rank())))
}

/// The number of ranks in the job.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_size(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.size())))
}

/// How many such devices the whole node has, hidden ones too.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_node_devices(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(Some(pick.node_devices()))))
}

/// The list's notes, then the pick's own; NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_note(pick: Option<&Pick>, position: c_int) -> *const Note {
    with(pick, "pick", |pick| Ok(note_at(pick.notes(), position)))
}
