//! The plan of a node, which has the picks of all the node's ranks.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{create_handle, int_or_none, item_at, name_or_empty, non_null, string_or_empty, with_handle};
use super::notes::note_at;
use super::options::Options;
use crate::list::{List, Plan};
use crate::model::{Connection, Note};
use crate::place::Pick;

/// Places `ranks` ranks on this node, and stores the plan in `out`. With the option "offers", these are the real ranks,
/// which is how visdev_mpi_plan_open() works. Otherwise the plan is a preview of what each rank would get if all the
/// ranks saw this list. `options` may be NULL. The plan stays valid after the list is closed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_open(
    list: Option<&List>,
    options: Option<&Options>,
    ranks: c_int,
    out: Option<&mut MaybeUninit<*mut Plan>>,
) -> c_int {
    create_handle(out, || {
        non_null(list, "list")?.plan(ranks.try_into().unwrap_or(0), &Options::or_default(options).pick)
    })
}

/// Frees a plan, together with its picks.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_close(plan: Option<Box<Plan>>) {
    drop(plan);
}

/// Returns the pick of the rank that has this number in the communicator. The plan owns the pick. Returns NULL if that
/// rank is on another node or is negative, as MPI_PROC_NULL is; this is not a failure.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_find(plan: Option<&Plan>, rank: c_int) -> *const Pick {
    with_handle(plan, "plan", |plan| {
        let pick = u32::try_from(rank).ok().and_then(|rank| plan.find(rank));
        Ok(pick.map_or(std::ptr::null(), std::ptr::from_ref))
    })
}

/// Returns how the first devices of two local ranks are connected: "same", "nvlink", "xgmi", or one of the PCI
/// distances of visdev_distance(). Returns "" if one of the ranks has no device, and NULL if one is not in the plan.
///
/// The first call reads the links. For NVIDIA's GPUs it starts a child process that asks NVML, unless the option
/// "probe" is "never". If the links cannot be read, the result is the PCI distance.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_link(plan: Option<&Plan>, local_rank: c_int, other_local_rank: c_int) -> *const c_char {
    with_handle(plan, "plan", |plan| {
        let checked = |rank| item_at(plan.picks(), rank, "local rank").map(|pick| pick.local_rank() as usize);
        Ok(name_or_empty(plan.link(checked(local_rank)?, checked(other_local_rank)?).map(Connection::with_nul)))
    })
}

/// Returns the number of ranks in the plan.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_count(plan: Option<&Plan>) -> c_int {
    with_handle(plan, "plan", |plan| Ok(int_or_none(Some(plan.picks().len()))))
}

/// Returns the pick of the rank with this local rank. The plan owns the pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_pick(plan: Option<&Plan>, local_rank: c_int) -> *const Pick {
    with_handle(plan, "plan", |plan| Ok(std::ptr::from_ref(item_at(plan.picks(), local_rank, "local rank")?)))
}

/// Returns the name of one of a rank's NICs. `position` counts from 0, and the function returns "" after the last NIC.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_nic(plan: Option<&Plan>, local_rank: c_int, position: c_int) -> *const c_char {
    with_handle(plan, "plan", |plan| {
        let nics = &item_at(plan.picks(), local_rank, "local rank")?.nics;
        Ok(string_or_empty(usize::try_from(position).ok().and_then(|position| nics.get(position))))
    })
}

/// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the notes about
/// the ranks and their NICs.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_note(plan: Option<&Plan>, position: c_int) -> *const Note {
    with_handle(plan, "plan", |plan| Ok(note_at(plan.notes(), position)))
}
