//! Opening a list, and what is known of it as a whole.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{copy_out, create, integer, with, word};
use super::options::Options;
use crate::list::List;
use crate::model::{Certainty, Runtime, Startup};

/// Certainty: documented, recorded from the runtime, or probed.
pub const VISDEV_EXACT: c_int = 0;
/// Certainty: rests on something that nobody promises. A note says what.
pub const VISDEV_ASSUMED: c_int = 1;
/// Certainty: not settled. The devices are a best guess, and look-ups and picks fail.
pub const VISDEV_UNKNOWN: c_int = 2;
/// The runtime starts, though it may find no device.
pub const VISDEV_STARTUP_OK: c_int = 0;
/// The runtime's start-up aborts or breaks. The list is empty and an error note says why.
pub const VISDEV_STARTUP_FAILS: c_int = 1;

/// Makes the list of visible GPUs. `options` may be NULL. A node with no GPU, or a malformed mask, is no failure: look
/// at visdev_certainty() and visdev_list_note(). This may start a process, as the top of this file explains.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_open(options: Option<&Options>, out: Option<&mut MaybeUninit<*mut List>>) -> c_int {
    create(out, || Options::or_default(options).query.run())
}

/// Frees a list, with every string and note got from it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_close(list: Option<Box<List>>) {
    drop(list);
}

/// The number of devices. Their ordinals, from 0, are the numbers that the runtime's API takes.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_count(list: Option<&List>) -> c_int {
    with(list, "list", |list| Ok(integer(Some(list.len()))))
}

/// The name of the runtime whose view this is; "" if "auto" found no sign of a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_runtime(list: Option<&List>) -> *const c_char {
    with(list, "list", |list| Ok(word(list.runtime().map(Runtime::with_nul))))
}

/// "kernel" for a prediction, or "runtime" if the real runtime was asked.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_source(list: Option<&List>) -> *const c_char {
    with(list, "list", |list| Ok(word(Some(list.source().with_nul()))))
}

/// VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_certainty(list: Option<&List>) -> c_int {
    with(list, "list", |list| Ok(certainty(list.certainty())))
}

pub(super) fn certainty(certainty: Certainty) -> c_int {
    match certainty {
        Certainty::Exact => VISDEV_EXACT,
        Certainty::Assumed => VISDEV_ASSUMED,
        Certainty::Unknown => VISDEV_UNKNOWN,
    }
}

/// VISDEV_STARTUP_OK or VISDEV_STARTUP_FAILS.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_startup(list: Option<&List>) -> c_int {
    with(list, "list", |list| Ok(if list.startup() == Startup::Ok { VISDEV_STARTUP_OK } else { VISDEV_STARTUP_FAILS }))
}

/// Writes the text of `visdev explain`: each stage, the fate of each token, and the notes. Its wording may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_explain(list: Option<&List>, buffer: *mut c_char, size: usize) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with(list, "list", |list| unsafe { copy_out(&list.explain().to_string(), buffer, size) })
}
