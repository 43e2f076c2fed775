//! Finding a device in a list.

use std::ffi::{c_char, c_int, c_uchar};

use super::boundary::{c_string, integer, natural, null_argument, present, utf8, with};
use super::status::VISDEV_NONE;
use crate::list::List;
use crate::model::{Result, Selector};

/// The ordinal of the one device that `selector` names: an ordinal, "index:N[.P]", a key, a PCI address, a UUID or a
/// unique start of one in any tool's spelling, or "name:REGEX".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find(list: Option<&List>, selector: *const c_char) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selector = utf8(unsafe { c_string(selector, "selector") }?)?.parse()?;
        Ok(integer(Some(list.find(&selector)?.ordinal())))
    })
}

/// The ordinal of the device with this index. `part` may be VISDEV_NONE if only one part of the card is visible.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_find_index(list: Option<&List>, index: c_int, part: c_int) -> c_int {
    with(list, "list", |list| {
        let part = if part == VISDEV_NONE { None } else { Some(natural(part, "part")?) };
        Ok(integer(Some(list.find_index(natural(index, "index")?, part)?.ordinal())))
    })
}

/// The ordinal of the device whose UUID the runtime's API gives as these 16 bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_uuid_bytes(list: Option<&List>, bytes: *const c_uchar) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or 16 bytes.
        let bytes = present(unsafe { bytes.cast::<[u8; 16]>().as_ref() }, "bytes")?;
        Ok(integer(Some(list.find_uuid_bytes(bytes)?.ordinal())))
    })
}

/// Looks up a comma-separated list of selectors and ranges, such as "0-2,GPU-8932".
/// Stores at most `size` ordinals, and returns how many there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_find_list(
    list: Option<&List>,
    selectors: *const c_char,
    ordinals: *mut c_int,
    size: usize,
) -> c_int {
    with(list, "list", |list| {
        // SAFETY: the header requires NULL or a C string.
        let selectors = Selector::parse_list(utf8(unsafe { c_string(selectors, "selectors") }?)?)?;
        let found = selectors
            .iter()
            .map(|selector| Ok(integer(Some(list.find(selector)?.ordinal()))))
            .collect::<Result<Vec<_>>>()?;
        if size > 0 {
            if ordinals.is_null() {
                return Err(null_argument("ordinals"));
            }
            // SAFETY: the header requires room for `size` ints.
            unsafe { ordinals.copy_from_nonoverlapping(found.as_ptr(), found.len().min(size)) };
        }
        Ok(integer(Some(found.len())))
    })
}
