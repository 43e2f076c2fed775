//! Notes.

use std::ffi::{c_char, c_int};

use super::boundary::{string, with};
use crate::list::List;
use crate::model::{Change, Note, Severity};

/// Nothing is wrong.
pub const VISDEV_SEVERITY_INFO: c_int = 0;
/// The result is probably not what was meant.
pub const VISDEV_SEVERITY_WARNING: c_int = 1;
/// The process gets no GPU, or crashes.
pub const VISDEV_SEVERITY_ERROR: c_int = 2;

/// Running past the last note is how a loop ends, so it is no failure.
pub(super) fn note_at(notes: &[Note], position: c_int) -> *const Note {
    usize::try_from(position).ok().and_then(|position| notes.get(position)).map_or(std::ptr::null(), std::ptr::from_ref)
}

/// The list's note at `position`, the most severe first; NULL after the last.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_list_note(list: Option<&List>, position: c_int) -> *const Note {
    with(list, "list", |list| Ok(note_at(list.notes(), position)))
}

/// The kind of note, such as "double-filter". Codes are stable.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_code(note: Option<&Note>) -> *const c_char {
    with(note, "note", |note| Ok(note.code.as_c_str().as_ptr()))
}

/// One of the VISDEV_SEVERITY_ constants.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_severity(note: Option<&Note>) -> c_int {
    with(note, "note", |note| match note.severity() {
        Severity::Info => Ok(VISDEV_SEVERITY_INFO),
        Severity::Warning => Ok(VISDEV_SEVERITY_WARNING),
        Severity::Error => Ok(VISDEV_SEVERITY_ERROR),
    })
}

/// A sentence for people, safe to print. Its wording may change.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_message(note: Option<&Note>) -> *const c_char {
    with(note, "note", |note| Ok(string(Some(&note.message))))
}

/// The environment variable that the note is about.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_variable(note: Option<&Note>) -> *const c_char {
    with(note, "note", |note| Ok(string(note.variable.as_ref())))
}

/// A change that, applied alone, gives what the user most plainly meant; or NULL. The note owns it.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_note_fix(note: Option<&Note>) -> *const Change {
    with(note, "note", |note| Ok(note.fix().map_or(std::ptr::null(), std::ptr::from_ref)))
}
