//! Strings for the keys of tuning caches.

use crate::mask::stream_integers;
use crate::model::{Device, Env, Error, Result};
use crate::text::{fnv1a, is_printable, join, quoted};

/// QUDA appends the string, unchecked, to a 256-byte field that holds more.
const LONGEST: usize = 96;
/// QUDA's buffer for the order has 128 bytes, with the NUL.
const LONGEST_QUDA_ORDER: usize = 127;

/// The devices as `index[.part]`, separated by colons. A device that is not on PCI has no index, and is written `x`.
pub(crate) fn order<'a>(devices: impl IntoIterator<Item = &'a Device>) -> String {
    join(devices.into_iter().map(|device| device.info.label().unwrap_or("x".into())), ":")
}

/// Refuses text that `order` would not write. Such text could break the file of a tuning cache.
pub(crate) fn check_order(order: &str) -> Result<()> {
    if order.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b':' | b'x')) {
        return Ok(());
    }
    Err(Error::argument(format!("{} is not an order of devices such as 3:1:0.1", quoted(order))))
}

/// visdev's own string, for a grid that `check_grid` has passed. An order that is too long is replaced by its hash.
pub(crate) fn with_order(grid: &[u32], order: String) -> Result<String> {
    let mut string = format!(",topo={}", join(grid, "x"));
    if !order.is_empty() {
        string += ",order=";
        string +=
            &if string.len() + order.len() <= LONGEST { order } else { format!("h{:016x}", fnv1a(order.as_bytes())) };
    }
    if string.len() > LONGEST {
        return Err(Error::argument(format!("a grid of {} sizes does not fit in {LONGEST} bytes", grid.len())));
    }
    Ok(string)
}

/// QUDA's, from the first of `verbatim` or else of `masks` that is set, for a grid that `check_grid` has passed.
pub(crate) fn quda(grid: &[u32], masks: &[&'static str], verbatim: &[&'static str], env: &Env) -> Result<String> {
    if grid.len() != 4 {
        return Err(Error::argument(format!("QUDA's grid has 4 sizes, not {}", grid.len())));
    }
    let (variable, mask) = env.first_of(masks).unwrap_or_default();
    if stream_integers(mask).any(|number| number < 0) {
        let message = format!("QUDA aborts on the negative number that it reads in {variable}, {}", quoted(mask));
        return Err(Error::input(message));
    }
    let mut order = match env.first_of(verbatim) {
        Some((_, value)) if is_printable(value) => String::from_utf8_lossy(value).into_owned(),
        Some((variable, value)) => {
            return Err(Error::input(format!(
                "QUDA copies {variable} into its string, and {} is not printable",
                quoted(value)
            )));
        }
        None => join(stream_integers(mask), ""),
    };
    order.truncate(LONGEST_QUDA_ORDER);
    Ok(format!(",topo={}{}{order}", join(grid, ""), if order.is_empty() { "" } else { ",order=" }))
}

pub(crate) fn check_grid(grid: &[u32]) -> Result<()> {
    if grid.is_empty() || grid.contains(&0) {
        return Err(Error::argument("the grid needs one or more sizes, each at least 1"));
    }
    Ok(())
}
