//! Changes to the environment, such as the masks that select some devices or that bind a rank to its pick.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{
    c_array, c_string, catch_errors, copy_to_buffer, create_handle, int_or_none, item_at, name_or_empty, non_null,
    string_or_empty, utf8, with_handle,
};
use super::notes::note_at;
use crate::backend::variables::started_runtime_using;
use crate::list::List;
use crate::model::{Change, Note, Result, Runtime};
use crate::place::Pick;

/// Stores in `out` the list's normal form: the change to the environment that gives the same list with one simple mask.
/// visdev never applies a change itself. The caller applies it, and frees it with visdev_change_free().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_normal_form(list: Option<&List>, out: Option<&mut MaybeUninit<*mut Change>>) -> c_int {
    create_handle(out, || non_null(list, "list")?.normal_form())
}

/// # Safety
/// As for `c_array`.
unsafe fn narrow(
    list: Option<&List>,
    write: fn(&List, &[usize]) -> Result<Change>,
    ordinals: *const c_int,
    count: c_int,
) -> Result<Change> {
    let list = non_null(list, "list")?;
    // SAFETY: the caller guarantees what the `# Safety` section above requires.
    let ordinals = unsafe { c_array(ordinals, count, "ordinals") }?
        .iter()
        .map(|&ordinal| Ok(item_at(list, ordinal, "ordinal")?.ordinal()));
    write(list, &ordinals.collect::<Result<Vec<_>>>()?)
}

/// Like visdev_normal_form(), but the change leaves only the devices with these ordinals visible, in this order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_narrow(
    list: Option<&List>,
    ordinals: *const c_int,
    count: c_int,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    // SAFETY: the header requires `count` ints.
    create_handle(out, || unsafe { narrow(list, List::narrow, ordinals, count) })
}

/// Like visdev_narrow(), but the mask names the devices by UUID if the runtime accepts UUIDs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_narrow_by_uuid(
    list: Option<&List>,
    ordinals: *const c_int,
    count: c_int,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    // SAFETY: the header requires `count` ints.
    create_handle(out, || unsafe { narrow(list, List::narrow_by_uuid, ordinals, count) })
}

/// Stores in `out` the variables that `visdev run` would set for a pick from this list. `bind` says what the mask
/// shows: "only" the pick's devices, all devices with the pick's "first", local rank r's device at ordinal r ("rank"),
/// or the same devices as now ("none").
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_bind(
    list: Option<&List>,
    pick: Option<&Pick>,
    bind: *const c_char,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    create_handle(out, || {
        // SAFETY: the header requires NULL or a C string.
        let bind = utf8(unsafe { c_string(bind, "bind") }?)?.parse()?;
        non_null(list, "list")?.bind(non_null(pick, "pick")?, bind)
    })
}

/// Stores in `out` the variables that make UCX, NCCL and libfabric use the right NICs for the pick's devices. The
/// change leaves alone any of those variables that is already set.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_bind_nic(
    list: Option<&List>,
    pick: Option<&Pick>,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    create_handle(out, || non_null(list, "list")?.bind_nic(non_null(pick, "pick")?))
}

/// Returns the number of variables that a change sets or unsets.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_count(change: Option<&Change>) -> c_int {
    with_handle(change, "change", |change| Ok(int_or_none(Some(change.entries.len()))))
}

/// Returns the name of the change's variable at `position`.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_name(change: Option<&Change>, position: c_int) -> *const c_char {
    with_handle(change, "change", |change| {
        Ok(string_or_empty(Some(&item_at(&change.entries, position, "variable")?.0)))
    })
}

/// Returns the new value of the variable at `position`, or "" if the change unsets the variable. A change never sets a
/// variable to an empty value.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_value(change: Option<&Change>, position: c_int) -> *const c_char {
    with_handle(change, "change", |change| {
        Ok(string_or_empty(item_at(&change.entries, position, "variable")?.1.as_ref()))
    })
}

/// Writes the change as shell commands. `shell` is "sh", "csh", "fish", or a compatible shell such as "bash" or "tcsh".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_change_script(
    change: Option<&Change>,
    shell: *const c_char,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires NULL or a C string, and `size` bytes.
    with_handle(change, "change", |change| unsafe {
        copy_to_buffer(&change.script(utf8(c_string(shell, "shell")?)?.parse()?), buffer, size)
    })
}

/// Returns the note at `position`, or NULL after the last note. A change's notes say what it cannot do as requested.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_note(change: Option<&Change>, position: c_int) -> *const Note {
    with_handle(change, "change", |change| Ok(note_at(change.notes(), position)))
}

/// Returns the runtime, such as "cuda", that has already started in this process and has read `variable`. A new value
/// of that variable would affect only child processes. Returns "" if there is no such runtime. The call loads and
/// starts nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_started_reader(variable: *const c_char) -> *const c_char {
    catch_errors(|| {
        // SAFETY: the header requires NULL or a C string.
        let name = utf8(unsafe { c_string(variable, "variable") }?)?;
        Ok(name_or_empty(started_runtime_using(name).map(Runtime::with_nul)))
    })
}

/// Frees a change. Do not free the result of visdev_note_fix(), which belongs to its note.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_free(change: Option<Box<Change>>) {
    drop(change);
}
