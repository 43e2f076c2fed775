//! Links between devices.

use std::ffi::{c_char, c_int};

use super::boundary::{Outcome, integer, item, with, word};
use crate::list::List;
use crate::model::Link;

fn with_link<T: Outcome>(list: Option<&List>, ordinal: c_int, other: c_int, body: fn(Option<&Link>) -> T) -> T {
    with(list, "list", |list| {
        let (own, other) = (item(list, ordinal, "ordinal")?.ordinal(), item(list, other, "ordinal")?.ordinal());
        Ok(body(list.links(own).unwrap_or_default().iter().find(|link| link.peer() == other)))
    })
}

/// How many of the list's other devices this one has links to; VISDEV_NONE if that is not known, as for Intel's.
/// The first call of any function in this section reads the links. For NVIDIA's GPUs it starts a process that asks
/// NVML, unless "probe" is never.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_peer_count(list: Option<&List>, ordinal: c_int) -> c_int {
    with(list, "list", |list| Ok(integer(list.links(item(list, ordinal, "ordinal")?.ordinal()).map(<[Link]>::len))))
}

/// What links two devices: "nvlink" or "xgmi", or "" if nothing is known to.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link(list: Option<&List>, ordinal: c_int, other: c_int) -> *const c_char {
    with_link(list, ordinal, other, |link| word(link.map(|link| link.kind().with_nul())))
}

/// How many links run side by side between two devices; VISDEV_NONE if there is none, or the kernel does not say.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link_count(list: Option<&List>, ordinal: c_int, other: c_int) -> c_int {
    with_link(list, ordinal, other, |link| integer(link.and_then(Link::count)))
}

/// 1 if they go through switches, else 0. The count is then the device's total, which all its peers share.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_link_is_switched(list: Option<&List>, ordinal: c_int, other: c_int) -> c_int {
    with_link(list, ordinal, other, |link| link.is_some_and(Link::is_switched).into())
}
