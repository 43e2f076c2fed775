//! Finding a device in a list by its UUID, its PCI address or another selector.

use std::ffi::{c_char, c_int, c_uchar};

use super::boundary::{c_string, int_or_none, non_negative, non_null, null_argument, utf8, with_handle};
use super::status::VISDEV_NONE;
use crate::list::List;
use crate::model::{Result, Selector};

/// Returns the ordinal of the one device that `selector` names. A selector is an ordinal, "index:N" or "index:N.PART",
/// a key, a PCI address, a UUID or a unique prefix of one as any vendor's tool prints it, or "name:REGEX".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find(list: Option<&List>, selector: *const c_char) -> c_int {
    with_handle(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selector = utf8(unsafe { c_string(selector, "selector") }?)?.parse()?;
        Ok(int_or_none(Some(list.find(&selector)?.ordinal())))
    })
}

/// Returns the ordinal of the device with this index and part. `part` may be VISDEV_NONE if the card is visible as only
/// one device.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_find_index(list: Option<&List>, index: c_int, part: c_int) -> c_int {
    with_handle(list, "list", |list| {
        let part = if part == VISDEV_NONE { None } else { Some(non_negative(part, "part")?) };
        Ok(int_or_none(Some(list.find_index(non_negative(index, "index")?, part)?.ordinal())))
    })
}

/// Returns the ordinal of the device whose UUID is these 16 bytes, as the runtime's API gives them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_uuid_bytes(list: Option<&List>, bytes: *const c_uchar) -> c_int {
    with_handle(list, "list", |list| {
        // SAFETY: the header requires NULL or 16 bytes.
        let bytes = non_null(unsafe { bytes.cast::<[u8; 16]>().as_ref() }, "bytes")?;
        Ok(int_or_none(Some(list.find_uuid_bytes(bytes)?.ordinal())))
    })
}

/// Looks up a comma-separated list of selectors and ranges, such as "0-2,GPU-8932". Stores the first `size` ordinals in
/// `ordinals`, and returns the total number of ordinals.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_list(
    list: Option<&List>,
    selectors: *const c_char,
    ordinals: *mut c_int,
    size: usize,
) -> c_int {
    with_handle(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selectors = Selector::parse_list(utf8(unsafe { c_string(selectors, "selectors") }?)?)?;
        let found = selectors
            .iter()
            .map(|selector| Ok(int_or_none(Some(list.find(selector)?.ordinal()))))
            .collect::<Result<Vec<_>>>()?;
        if size > 0 {
            if ordinals.is_null() {
                return Err(null_argument("ordinals"));
            }
            // SAFETY: the header requires room for `size` ints.
            unsafe { ordinals.copy_from_nonoverlapping(found.as_ptr(), found.len().min(size)) };
        }
        Ok(int_or_none(Some(found.len())))
    })
}
