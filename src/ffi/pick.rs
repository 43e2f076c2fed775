//! A device for each rank.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{
    Outcome, array, c_string, copy_out, create, guard, integer, item, present, string, utf8, with, word,
};
use super::notes::note_at;
use super::options::Options;
use super::status::VISDEV_OK;
use crate::list::List;
use crate::list::placement::affinity;
use crate::model::{Change, Device, Error, Note, Result};
use crate::place::sharing::check_keys;
use crate::place::{Launcher, Pick};

/// Chooses this rank's devices among the visible ones. The pick stays valid after the list is closed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_open(
    list: Option<&List>,
    options: Option<&Options>,
    out: Option<&mut MaybeUninit<*mut Pick>>,
) -> c_int {
    create(out, || present(list, "list")?.pick(&Options::resolve(options)?.1))
}

/// Frees a pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_close(pick: Option<Box<Pick>>) {
    drop(pick);
}

/// Writes one line that tells the other local ranks what this one can take, for the option "offers".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_offer(
    list: Option<&List>,
    options: Option<&Options>,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with(list, "list", |list| unsafe { copy_out(&list.offer(&Options::resolve(options)?.1)?, buffer, size) })
}

/// The ordinal of the picked device, or of the first of several, for the runtime's API and for the list's getters.
/// VISDEV_NONE for a rank that asked for no device.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_ordinal(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(pick.devices().first().map(Device::ordinal))))
}

/// The number of picked devices.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_count(pick: Option<&Pick>) -> c_int {
    with(pick, "pick", |pick| Ok(integer(Some(pick.devices().len()))))
}

fn with_picked<T: Outcome>(pick: Option<&Pick>, position: c_int, fact: impl FnOnce(&Device) -> T) -> T {
    with(pick, "pick", |pick| item(pick.devices(), position, "device").map(fact))
}

/// The ordinal of the picked device at `position`.
/// Under the binding "only" that may be a tile of the list's device at this ordinal, or an instance whose ordinal
/// is beyond the list. The next five functions describe the picked device itself.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_pick_device(pick: Option<&Pick>, position: c_int) -> c_int {
    with_picked(pick, position, |device| integer(Some(device.ordinal())))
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

/// Makes the variables that `visdev run` sets for a pick from this list. `bind` is "only", "none", "first" or
/// "rank".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_bind(
    list: Option<&List>,
    pick: Option<&Pick>,
    bind: *const c_char,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    create(out, || {
        // SAFETY: the header requires NULL or a C string.
        let bind = utf8(unsafe { c_string(bind, "bind") }?)?.parse()?;
        present(list, "list")?.bind(present(pick, "pick")?, bind)
    })
}

/// Makes the variables that point UCX, NCCL and libfabric at the picked devices' NICs. Those already set are kept.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_bind_nic(
    list: Option<&List>,
    pick: Option<&Pick>,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    create(out, || present(list, "list")?.bind_nic(present(pick, "pick")?))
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
