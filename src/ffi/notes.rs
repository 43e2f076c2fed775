//! Notes: the remarks, warnings and errors that come with a list, a pick or a plan.

use std::ffi::{c_char, c_int};

use super::boundary::{string_or_empty, with_handle};
use crate::list::List;
use crate::model::{Change, Note, Severity};

/// Nothing is wrong.
pub const VISDEV_SEVERITY_INFO: c_int = 0;
/// The result is probably not what the user meant.
pub const VISDEV_SEVERITY_WARNING: c_int = 1;
/// The process will get no GPU, or will crash.
pub const VISDEV_SEVERITY_ERROR: c_int = 2;

/// Returns the note at `position`, or NULL. A C loop over the notes ends at the first NULL, so NULL is not a failure
/// here.
pub(super) fn note_at(notes: &[Note], position: c_int) -> *const Note {
    usize::try_from(position).ok().and_then(|position| notes.get(position)).map_or(std::ptr::null(), std::ptr::from_ref)
}

/// Returns the list's note at `position`, or NULL after the last note. The most severe notes come first.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_list_note(list: Option<&List>, position: c_int) -> *const Note {
    with_handle(list, "list", |list| Ok(note_at(list.notes(), position)))
}

/// Returns the kind of note, such as "double-filter". Codes never change, so a program can compare them.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_code(note: Option<&Note>) -> *const c_char {
    with_handle(note, "note", |note| Ok(note.code.as_c_str().as_ptr()))
}

/// Returns one of the VISDEV_SEVERITY_ constants.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_severity(note: Option<&Note>) -> c_int {
    with_handle(note, "note", |note| match note.severity() {
        Severity::Info => Ok(VISDEV_SEVERITY_INFO),
        Severity::Warning => Ok(VISDEV_SEVERITY_WARNING),
        Severity::Error => Ok(VISDEV_SEVERITY_ERROR),
    })
}

/// Returns the note's message, which is safe to print. The message is for people, and its wording may change.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_message(note: Option<&Note>) -> *const c_char {
    with_handle(note, "note", |note| Ok(string_or_empty(Some(&note.message))))
}

/// Returns the name of the environment variable that the note is about.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_variable(note: Option<&Note>) -> *const c_char {
    with_handle(note, "note", |note| Ok(string_or_empty(note.variable.as_ref())))
}

/// Returns a change to the environment that gives what the user most likely meant, or NULL if the note has no fix. This
/// one change is enough: do not combine it with the fixes of other notes. The note owns the change.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_fix(note: Option<&Note>) -> *const Change {
    with_handle(note, "note", |note| Ok(note.fix().map_or(std::ptr::null(), std::ptr::from_ref)))
}
