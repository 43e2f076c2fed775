//! visdev's entry in `.init_array`, through which a program can be its own probe child. `probe/own_executable.rs`
//! explains how. The entry is here because it needs the back ends' probes.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_int};

use crate::probe::own_executable::{Entry, at_start};

/// The linker sorts these sections by their number, and a program's own constructors have 101 or more, or none.
#[used]
#[unsafe(link_section = ".init_array.00000")]
static ENTRY: Entry = entry;

unsafe extern "C" fn entry(_: c_int, arguments: *const *const c_char, environment: *const *const c_char) {
    // SAFETY: glibc passes each entry the arguments and the environment of `main`.
    unsafe { at_start(&ENTRY, arguments, environment, super::probe) }
}
