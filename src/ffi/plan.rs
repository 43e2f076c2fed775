//! The plan of a whole node's ranks.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{create, integer, item, present, string, with};
use super::notes::note_at;
use super::options::Options;
use crate::list::List;
use crate::model::Note;
use crate::place::{Pick, Plan};

/// Works out what each of `ranks` ranks would get if all saw this list. The plan stays valid after the list is closed.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_open(
    list: Option<&List>,
    options: Option<&Options>,
    ranks: c_int,
    out: Option<&mut MaybeUninit<*mut Plan>>,
) -> c_int {
    create(out, || present(list, "list")?.plan(ranks.try_into().unwrap_or(0), &Options::resolve(options)?.1))
}

/// Frees a plan, and its picks.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_close(plan: Option<Box<Plan>>) {
    drop(plan);
}

/// The number of ranks.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_plan_count(plan: Option<&Plan>) -> c_int {
    with(plan, "plan", |plan| Ok(integer(Some(plan.picks().len()))))
}

/// A rank's pick, for the pick's getters and for visdev_bind(). The plan owns it.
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
