//! Changes to the environment.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use super::boundary::{array, c_string, copy_out, create, guard, integer, item, present, string, utf8, with, word};
use super::notes::note_at;
use crate::backend::variables::started_reader;
use crate::list::List;
use crate::model::{Change, Note, Result, Runtime};
use crate::place::Pick;

/// Makes the normal form: the simplest masks that give this list. visdev never applies a change; the caller does.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_normal_form(list: Option<&List>, out: Option<&mut MaybeUninit<*mut Change>>) -> c_int {
    create(out, || present(list, "list")?.normal_form())
}

/// # Safety
/// As for `array`.
unsafe fn narrow(
    list: Option<&List>,
    write: fn(&List, &[usize]) -> Result<Change>,
    ordinals: *const c_int,
    count: c_int,
) -> Result<Change> {
    let list = present(list, "list")?;
    // SAFETY: as above.
    let ordinals = unsafe { array(ordinals, count, "ordinals") }?
        .iter()
        .map(|&ordinal| Ok(item(list, ordinal, "ordinal")?.ordinal()));
    write(list, &ordinals.collect::<Result<Vec<_>>>()?)
}

/// Makes the normal form of a list of just these devices, in this order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_narrow(
    list: Option<&List>,
    ordinals: *const c_int,
    count: c_int,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    // SAFETY: the header requires `count` ints.
    create(out, || unsafe { narrow(list, List::narrow, ordinals, count) })
}

/// As visdev_narrow(), but naming the devices by UUID where the runtime takes one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_narrow_by_uuid(
    list: Option<&List>,
    ordinals: *const c_int,
    count: c_int,
    out: Option<&mut MaybeUninit<*mut Change>>,
) -> c_int {
    // SAFETY: the header requires `count` ints.
    create(out, || unsafe { narrow(list, List::narrow_by_uuid, ordinals, count) })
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

/// The number of variables that a change sets or unsets.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_count(change: Option<&Change>) -> c_int {
    with(change, "change", |change| Ok(integer(Some(change.entries.len()))))
}

/// The name of the variable at `position`.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_name(change: Option<&Change>, position: c_int) -> *const c_char {
    with(change, "change", |change| Ok(string(Some(&item(&change.entries, position, "variable")?.0))))
}

/// The value to set it to, or "" to unset it. No change sets an empty value.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_value(change: Option<&Change>, position: c_int) -> *const c_char {
    with(change, "change", |change| Ok(string(item(&change.entries, position, "variable")?.1.as_ref())))
}

/// Writes the change as lines for `shell`, which is "sh", "csh", "fish" or another name of those, such as "bash".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_change_script(
    change: Option<&Change>,
    shell: *const c_char,
    buffer: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: the header requires NULL or a C string, and `size` bytes.
    with(change, "change", |change| unsafe {
        copy_out(&change.script(utf8(c_string(shell, "shell")?)?.parse()?), buffer, size)
    })
}

/// A note on what the change cannot do as asked; NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_note(change: Option<&Change>, position: c_int) -> *const Note {
    with(change, "change", |change| Ok(note_at(change.notes(), position)))
}

/// The runtime, such as "cuda", that has started in this process and has read `variable`, so that a change to that
/// reaches only child processes; "" if there is none. It loads and starts nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_started_reader(variable: *const c_char) -> *const c_char {
    guard(|| {
        // SAFETY: the header requires NULL or a C string.
        let name = utf8(unsafe { c_string(variable, "variable") }?)?;
        Ok(word(started_reader(name).map(Runtime::with_nul)))
    })
}

/// Frees a change that was made for the caller, which a note's fix is not.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_change_free(change: Option<Box<Change>>) {
    drop(change);
}
