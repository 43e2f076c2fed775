//! The conversions between C and Rust, and the one place where panics stop.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::status::{VISDEV_ERROR_INTERNAL, VISDEV_NONE, VISDEV_OK, remember, report};
use crate::model::{Error, Result};
use crate::text::{NulString, quoted};

/// What a function returns in place of its result when it fails.
pub(super) trait Outcome {
    fn failed(status: c_int) -> Self;
}

impl Outcome for c_int {
    fn failed(status: c_int) -> Self {
        status
    }
}

impl<T> Outcome for *const T {
    fn failed(_: c_int) -> Self {
        std::ptr::null()
    }
}

impl<T> Outcome for *mut T {
    fn failed(_: c_int) -> Self {
        std::ptr::null_mut()
    }
}

pub(super) fn guard<T: Outcome>(body: impl FnOnce() -> Result<T>) -> T {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => T::failed(report(&error)),
        Err(_) => {
            remember("visdev has hit a bug of its own; please report it with the output of `visdev capture`");
            T::failed(VISDEV_ERROR_INTERNAL)
        }
    }
}

/// Runs `body` on a handle. References stand for the header's pointers, which must be NULL or live.
pub(super) fn with<H, T: Outcome>(handle: Option<&H>, name: &str, body: impl FnOnce(&H) -> Result<T>) -> T {
    guard(|| body(present(handle, name)?))
}

pub(super) fn present<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| null_argument(name))
}

pub(super) fn null_argument(name: &str) -> Error {
    Error::argument(format!("the argument `{name}` is NULL"))
}

/// Makes an object for the caller to own. `out` holds NULL after a failure, so closing it is always safe.
pub(super) fn create<T>(out: Option<&mut MaybeUninit<*mut T>>, make: impl FnOnce() -> Result<T>) -> c_int {
    guard(|| {
        let out = present(out, "out")?.write(std::ptr::null_mut());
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
    // SAFETY: as above.
    Ok(unsafe { CStr::from_ptr(text) })
}

pub(super) fn utf8(text: &CStr) -> Result<&str> {
    text.to_str().map_err(|_| Error::argument(format!("{} is not UTF-8", quoted(text.to_bytes()))))
}

/// # Safety
/// `items` is NULL or points to `count` items that live for `'a`.
pub(super) unsafe fn array<'a, T>(items: *const T, count: c_int, name: &str) -> Result<&'a [T]> {
    match usize::try_from(count) {
        Ok(0) => Ok(&[]),
        Ok(_) if items.is_null() => Err(null_argument(name)),
        // SAFETY: as above.
        Ok(count) => Ok(unsafe { std::slice::from_raw_parts(items, count) }),
        Err(_) => Err(Error::argument(format!("the length of `{name}` is {count}"))),
    }
}

/// Writes `text` as `snprintf` would, and returns its full length.
///
/// # Safety
/// `buffer` is NULL or has room for `size` bytes.
pub(super) unsafe fn copy_out(text: &str, buffer: *mut c_char, size: usize) -> Result<c_int> {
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
            remember(&format!("the buffer has {size} bytes, but the text needs {}", text.len() + 1));
        }
    }
    Ok(integer(Some(text.len())))
}

/// An item of a sequence, by a position from C.
pub(super) fn item<'a, T>(items: &'a [T], position: c_int, noun: &str) -> Result<&'a T> {
    let found = usize::try_from(position).ok().and_then(|position| items.get(position));
    found.ok_or_else(|| Error::argument(format!("there is no {noun} {position}: the count is {}", items.len())))
}

pub(super) fn natural(number: c_int, what: &str) -> Result<u32> {
    number.try_into().map_err(|_| Error::argument(format!("the {what} is {number}, which is negative")))
}

pub(super) fn integer(fact: Option<impl TryInto<c_int>>) -> c_int {
    fact.map_or(VISDEV_NONE, |number| number.try_into().unwrap_or(c_int::MAX))
}

pub(super) fn string(fact: Option<&NulString>) -> *const c_char {
    word(fact.map(NulString::with_nul))
}

/// `with_nul` ends with a NUL.
pub(super) fn word(with_nul: Option<&str>) -> *const c_char {
    with_nul.unwrap_or("\0").as_ptr().cast()
}
