//! Opening and closing a list, and the properties of a list as a whole.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{copy_to_buffer, create_handle, int_or_none, name_or_empty, with_handle};
use super::options::Options;
use crate::list::List;
use crate::model::{Certainty, Runtime, Startup};

/// The list follows from documented or tested behaviour of the runtime, or comes from the runtime itself.
pub const VISDEV_EXACT: c_int = 0;
/// The list depends on something that is usually true but is not guaranteed. A note says what.
pub const VISDEV_ASSUMED: c_int = 1;
/// The list is only a best guess. Look-ups, picks and plans fail with VISDEV_ERROR_UNKNOWN_LIST.
pub const VISDEV_UNKNOWN: c_int = 2;
/// The runtime will start, although it may find no device.
pub const VISDEV_STARTUP_OK: c_int = 0;
/// The runtime will fail or crash when it starts. The list is empty, and an error note says why.
pub const VISDEV_STARTUP_FAILS: c_int = 1;

/// Lists the GPUs that this process can see, and stores the list in `out`. `options` may be NULL. The call succeeds
/// even if the node has no GPU or a mask is malformed, so check visdev_certainty() and visdev_list_note(). The call may
/// start a child process, as the top of this file explains.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_open(options: Option<&Options>, out: Option<&mut MaybeUninit<*mut List>>) -> c_int {
    create_handle(out, || Options::or_default(options).query.run())
}

/// Frees a list, together with every string and note that came from the list.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_close(list: Option<Box<List>>) {
    drop(list);
}

/// Returns the number of visible devices. Their ordinals run from 0, and are the numbers that cudaSetDevice() takes.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_count(list: Option<&List>) -> c_int {
    with_handle(list, "list", |list| Ok(int_or_none(Some(list.len()))))
}

/// Returns the runtime that the list is for, such as "cuda". Returns "" if the runtime "auto" found no sign of a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_runtime(list: Option<&List>) -> *const c_char {
    with_handle(list, "list", |list| Ok(name_or_empty(list.runtime().map(Runtime::with_nul))))
}

/// Returns where the list came from: "kernel" for a prediction from the kernel's files, "runtime" if the real runtime
/// was asked, or "file" for a node that the option "node" names.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_source(list: Option<&List>) -> *const c_char {
    with_handle(list, "list", |list| Ok(name_or_empty(Some(list.source().with_nul()))))
}

/// Returns how far the list can be trusted: VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_certainty(list: Option<&List>) -> c_int {
    with_handle(list, "list", |list| Ok(certainty(list.certainty())))
}

pub(super) fn certainty(certainty: Certainty) -> c_int {
    match certainty {
        Certainty::Exact => VISDEV_EXACT,
        Certainty::Assumed => VISDEV_ASSUMED,
        Certainty::Unknown => VISDEV_UNKNOWN,
    }
}

/// Returns whether the runtime will start: VISDEV_STARTUP_OK or VISDEV_STARTUP_FAILS.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_startup(list: Option<&List>) -> c_int {
    with_handle(list, "list", |list| {
        Ok(if list.startup() == Startup::Ok { VISDEV_STARTUP_OK } else { VISDEV_STARTUP_FAILS })
    })
}

/// Writes the text that `visdev explain` prints: the node's GPUs, the effect of each entry of each mask, and the notes.
/// The text is for people, and its wording may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_explain(list: Option<&List>, buffer: *mut c_char, size: usize) -> c_int {
    // SAFETY: the header requires `size` bytes.
    with_handle(list, "list", |list| unsafe { copy_to_buffer(&list.explain().to_string(), buffer, size) })
}
