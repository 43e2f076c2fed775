//! Converts arguments and results between C and Rust, and keeps errors and panics from crossing into C.
//!
//! A pointer to one of visdev's own objects needs no unsafe code: an export declares it as `Option<&T>`, or as
//! `Option<Box<T>>` if the export frees the object. Both have the ABI of a C pointer that may be NULL.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::status::{VISDEV_ERROR_INTERNAL, VISDEV_NONE, VISDEV_OK, error_status, set_last_error};
use crate::model::{Error, Result};
use crate::text::{NulString, quoted};

/// A type that an export returns, and that has a value for "the call failed": a negative status, or NULL.
pub(super) trait ReturnValue {
    fn failed(status: c_int) -> Self;
}

impl ReturnValue for c_int {
    fn failed(status: c_int) -> Self {
        status
    }
}

impl<T> ReturnValue for *const T {
    fn failed(_: c_int) -> Self {
        std::ptr::null()
    }
}

impl<T> ReturnValue for *mut T {
    fn failed(_: c_int) -> Self {
        std::ptr::null_mut()
    }
}

/// Runs the body of an export. An error or a panic becomes the failure value of the return type, and its message
/// becomes the thread's last error.
pub(super) fn catch_errors<T: ReturnValue>(body: impl FnOnce() -> Result<T>) -> T {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => T::failed(error_status(&error)),
        Err(_) => {
            set_last_error("internal error in visdev; please report it with the output of `visdev capture`");
            T::failed(VISDEV_ERROR_INTERNAL)
        }
    }
}

/// Runs the body of an export on one of visdev's objects, and fails if the pointer is NULL. `name` is the argument's
/// name.
pub(super) fn with_handle<H, T: ReturnValue>(handle: Option<&H>, name: &str, body: impl FnOnce(&H) -> Result<T>) -> T {
    catch_errors(|| body(non_null(handle, name)?))
}

/// Returns the argument, or an error that names the argument if it is NULL.
pub(super) fn non_null<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null_argument(name))
}

pub(super) fn null_argument(name: &str) -> Error {
    Error::argument(format!("the argument `{name}` is NULL"))
}

/// Runs the body of an export that creates an object, and stores the pointer in `out` for the caller to own. `out`
/// holds NULL after a failure, so the caller can always close it.
pub(super) fn create_handle<T>(out: Option<&mut MaybeUninit<*mut T>>, make: impl FnOnce() -> Result<T>) -> c_int {
    catch_errors(|| {
        let out = non_null(out, "out")?.write(std::ptr::null_mut());
        *out = Box::into_raw(Box::new(make()?));
        Ok(VISDEV_OK)
    })
}

/// # Safety
/// `text` is NULL or a C string that lives for `'a`.
pub(super) unsafe fn c_string<'a>(text: *const c_char, name: &str) -> Result<&'a CStr> {
    if text.is_null() {
        return Err(null_argument(name));
    }
    // SAFETY: the caller guarantees what the `# Safety` section above requires.
    Ok(unsafe { CStr::from_ptr(text) })
}

pub(super) fn utf8(text: &CStr) -> Result<&str> {
    text.to_str().map_err(|_| Error::argument(format!("{} is not UTF-8", quoted(text.to_bytes()))))
}

/// # Safety
/// `items` is NULL or points to `count` items that live for `'a`.
pub(super) unsafe fn c_array<'a, T>(items: *const T, count: c_int, name: &str) -> Result<&'a [T]> {
    match usize::try_from(count) {
        Ok(0) => Ok(&[]),
        Ok(_) if items.is_null() => Err(null_argument(name)),
        // SAFETY: the caller guarantees what the `# Safety` section above requires.
        Ok(count) => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
        Err(_) => Err(Error::argument(format!("the length of `{name}` is {count}, which is negative"))),
    }
}

/// Writes `text` as `snprintf` would, and returns its full length.
///
/// # Safety
/// `buffer` is NULL or has room for `size` bytes.
pub(super) unsafe fn copy_to_buffer(text: &str, buffer: *mut c_char, size: usize) -> Result<c_int> {
    if let Some(room) = size.checked_sub(1) {
        if buffer.is_null() {
            return Err(null_argument("buffer"));
        }
        let length = text.len().min(room);
        // SAFETY: `length` and the NUL fit in `size` bytes.
        unsafe {
            buffer.copy_from_nonoverlapping(text.as_ptr().cast(), length);
            buffer.add(length).write(0);
        }
        if length < text.len() {
            set_last_error(&format!("the buffer's size is {size}, but the text needs {} bytes", text.len() + 1));
        }
    }
    Ok(int_or_none(Some(text.len())))
}

/// Returns the item at a position that came from C, or an error if there is none. `noun` names the position in the
/// error.
pub(super) fn item_at<'a, T>(items: &'a [T], position: c_int, noun: &str) -> Result<&'a T> {
    let found = usize::try_from(position).ok().and_then(|position| items.get(position));
    found.ok_or_else(|| Error::argument(format!("there is no {noun} {position}: the count is {}", items.len())))
}

pub(super) fn non_negative(number: c_int, what: &str) -> Result<u32> {
    number.try_into().map_err(|_| Error::argument(format!("the {what} is {number}, which is negative")))
}

/// Converts an optional number for C, which gets VISDEV_NONE if there is no number.
pub(super) fn int_or_none(value: Option<impl TryInto<c_int>>) -> c_int {
    value.map_or(VISDEV_NONE, |number| number.try_into().unwrap_or(c_int::MAX))
}

/// Lends an optional string to C, which gets "" if there is no string.
pub(super) fn string_or_empty(value: Option<&NulString>) -> *const c_char {
    name_or_empty(value.map(NulString::with_nul))
}

/// Lends the name of an enum's variant to C, which gets "" for `None`. The name must end with a NUL byte.
pub(super) fn name_or_empty(with_nul: Option<&str>) -> *const c_char {
    with_nul.unwrap_or("\0").as_ptr().cast()
}
