//! The plan of a whole node's ranks.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{create, integer, item, present, string, with, word};
use super::notes::note_at;
use super::options::Options;
use crate::list::{List, Plan};
use crate::model::{Connection, Note};
use crate::place::Pick;

/// Makes the picks of a node's `ranks` ranks. With the option "offers" these are the real ranks, which is how
/// visdev_mpi_plan_open() works. Otherwise the plan is a preview of what each rank would get if all saw this list.
/// `options` may be NULL. The plan stays valid after the list is closed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_open(
    list: Option<&List>,
    options: Option<&Options>,
    ranks: c_int,
    out: Option<&mut MaybeUninit<*mut Plan>>,
) -> c_int {
    create(out, || present(list, "list")?.plan(ranks.try_into().unwrap_or(0), &Options::or_default(options).pick))
}

/// Frees a plan, and its picks.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_close(plan: Option<Box<Plan>>) {
    drop(plan);
}

/// The pick of a rank, by its number in the communicator. NULL, which is no failure, if that rank is on another node
/// or is negative, as MPI_PROC_NULL is. The plan owns the pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_find(plan: Option<&Plan>, rank: c_int) -> *const Pick {
    with(plan, "plan", |plan| {
        let pick = u32::try_from(rank).ok().and_then(|rank| plan.find(rank));
        Ok(pick.map_or(std::ptr::null(), std::ptr::from_ref))
    })
}

/// How the first devices of two local ranks are connected: "same", "nvlink", "xgmi", or else their PCI distance, as for
/// visdev_distance(). "" if one of the ranks has no device, and NULL if one is not in the plan.
/// The first call reads the links. For NVIDIA's GPUs it starts a process that asks NVML, unless "probe" is never.
/// Where the links cannot be read, the result is the PCI distance.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_link(plan: Option<&Plan>, local_rank: c_int, other_local_rank: c_int) -> *const c_char {
    with(plan, "plan", |plan| {
        let checked = |rank| item(plan.picks(), rank, "local rank").map(|pick| pick.local_rank() as usize);
        Ok(word(plan.link(checked(local_rank)?, checked(other_local_rank)?).map(Connection::with_nul)))
    })
}

/// The number of ranks in the plan.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_count(plan: Option<&Plan>) -> c_int {
    with(plan, "plan", |plan| Ok(integer(Some(plan.picks().len()))))
}

/// The pick of a rank, by its number on the node. The plan owns the pick.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_pick(plan: Option<&Plan>, local_rank: c_int) -> *const Pick {
    with(plan, "plan", |plan| Ok(std::ptr::from_ref(item(plan.picks(), local_rank, "local rank")?)))
}

/// The name of a rank's NIC at `position`; "" after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_nic(plan: Option<&Plan>, local_rank: c_int, position: c_int) -> *const c_char {
    with(plan, "plan", |plan| {
        let nics = &item(plan.picks(), local_rank, "local rank")?.nics;
        Ok(string(usize::try_from(position).ok().and_then(|at| nics.get(at))))
    })
}

/// The list's notes, then those on the ranks and on their NICs; NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_note(plan: Option<&Plan>, position: c_int) -> *const Note {
    with(plan, "plan", |plan| Ok(note_at(plan.notes(), position)))
}
