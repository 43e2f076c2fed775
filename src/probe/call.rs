//! Calls the C functions of a vendor's library, and checks what they return.
//!
//! visdev is built without any vendor's header or library. A back end therefore looks each function up by name at run
//! time, and states the type of each parameter at the call, as `value => type`:
//!
//! ```text
//! // In cuda.h: CUresult cuDeviceGet(CUdevice *device, int ordinal);
//! let mut device = 0;
//! call!(cuda, cuDeviceGet(&mut device => *mut i32, ordinal => u32))?;
//! ```
//!
//! The compiler cannot check those types. Whoever writes a call must compare it with the vendor's header.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use super::protocol::{Failure, ProbeResult, Reply};
use crate::model::limits;
use crate::text::escaped;

/// Calls a C function that returns an `int` status, and gives `Ok(status)` whatever the status is. The error is
/// `Reply::Absent` if the library has no such function.
macro_rules! status {
    ($library:expr, $function:ident($($argument:expr => $type:ty),* $(,)?)) => {
        $library.symbol(const { $crate::probe::symbol_name(concat!(stringify!($function), "\0")) }).map(|address| {
            // SAFETY: each use gives the parameter types of the vendor's header, and buffers of the sizes that the
            // header asks for.
            unsafe {
                std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($type),*) -> i32>(address)(
                    $($argument),*
                )
            }
        })
    };
}

/// Like `status!`, but gives `Ok(())` for the status 0, and `Reply::Failed` for any other status.
macro_rules! call {
    ($library:expr, $function:ident $arguments:tt) => {
        $crate::probe::status!($library, $function $arguments)
            .and_then(|status| $crate::probe::succeeded(stringify!($function), status))
    };
}

pub(crate) use call;
pub(crate) use status;

/// Converts a function's name, which ends with a NUL byte, to a C string at compile time.
pub(crate) const fn symbol_name(with_nul: &str) -> &CStr {
    match CStr::from_bytes_with_nul(with_nul.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("a function's name must end with its only NUL byte"),
    }
}

/// Returns `Ok` if `status` is 0, and otherwise a failure that names `function` and the status.
pub(crate) fn succeeded(function: &str, status: i32) -> ProbeResult<()> {
    if status == 0 { Ok(()) } else { Err(Reply::Failed(Failure::Status { function: function.into(), status })) }
}

/// Returns a number of devices that a library reported, or a failure if the number is too large to be true. This check
/// keeps a broken library from causing a huge allocation or an endless loop.
pub(crate) fn check_count(count: u32) -> ProbeResult<u32> {
    if count as usize <= limits::PROBED_DEVICES {
        Ok(count)
    } else {
        Err(Reply::Failed(Failure::Other(format!("it reported {} devices", count as i32))))
    }
}

/// Gets a list of handles from a C function that must be called twice, as those of Level Zero and OpenCL must.
///
/// `get` receives a count and an array. In the first call the array is NULL, and `get` sets the count. In the second
/// call, `get` fills the array.
pub(crate) fn list_handles(
    get: impl Fn(&mut u32, *mut *mut c_void) -> ProbeResult<()>,
) -> ProbeResult<Vec<*mut c_void>> {
    let mut count = 0;
    get(&mut count, null_mut())?;
    let mut handles = vec![null_mut(); check_count(count)? as usize];
    if count > 0 {
        get(&mut count, handles.as_mut_ptr())?;
    }
    handles.truncate(count as usize);
    Ok(handles)
}

/// Returns the NUL-terminated string that a C function wrote to `buffer`, trimmed, and escaped so that it is safe to
/// print. Returns `None` if the string is blank.
pub(crate) fn string_from_buffer(buffer: &[u8]) -> Option<Arc<str>> {
    let text = buffer.split(|&byte| byte == 0).next()?.trim_ascii();
    (!text.is_empty()).then(|| escaped(text).into())
}
