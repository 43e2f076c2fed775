//! Finds the visible device that a selector, an index or a UUID names.
//!
//! `List`'s look-up methods and the `--devices` option use these functions. Unless stated otherwise, a function returns
//! `NotFound` if no device matches, and `Ambiguous` if several do.

use crate::model::{Device, DeviceInfo, Error, ErrorKind, MaskTarget, Result, Selector, TargetSet};
use crate::text::{abbreviated_list, count_of_or_no, quoted, with_part};

/// Returns the one device that `selector` matches.
pub(crate) fn by_selector<'a>(devices: &'a [Device], selector: &Selector) -> Result<&'a Device> {
    exactly_one(devices, matching_devices(devices, selector), || quoted(selector.to_string()))
}

/// Returns the devices for one entry of `--devices`. A `name:` selector may match several devices, and all of them
/// are returned. Any other selector must match exactly one device.
pub(crate) fn all_by_selector<'a>(devices: &'a [Device], selector: &Selector) -> Result<Vec<&'a Device>> {
    let found = matching_devices(devices, selector);
    if selector.is_pattern() && !found.is_empty() {
        return Ok(found);
    }
    Ok(vec![exactly_one(devices, found, || quoted(selector.to_string()))?])
}

fn matching_devices<'a>(devices: &'a [Device], selector: &Selector) -> Vec<&'a Device> {
    let positions = selector.matching_positions(devices.iter().map(|device| &device.info));
    positions.into_iter().map(|position| &devices[position]).collect()
}

/// Returns the one device with this card index and part. If `part` is `None`, any part of the card matches.
pub(crate) fn by_index(devices: &[Device], index: u32, part: Option<u32>) -> Result<&Device> {
    let matches = |device: &&Device| device.index() == Some(index) && (part.is_none() || device.part() == part);
    exactly_one(devices, devices.iter().filter(matches).collect(), || format!("index {}", with_part(index, part)))
}

/// Returns the one device whose UUID has these bytes.
pub(crate) fn by_uuid_bytes<'a>(devices: &'a [Device], bytes: &[u8; 16]) -> Result<&'a Device> {
    let name = || format!("the UUID {:032x}", u128::from_be_bytes(*bytes));
    exactly_one(devices, devices.iter().filter(|device| device.uuid_bytes() == Some(bytes)).collect(), name)
}

/// Returns the devices at `ordinals`, in that order.
///
/// # Errors
/// `Argument` if an ordinal is out of range or occurs twice.
pub(crate) fn by_distinct_ordinals<'a>(devices: &'a [Device], ordinals: &[usize]) -> Result<Vec<&'a DeviceInfo>> {
    let mut seen = TargetSet::new(devices.len());
    let mut found = Vec::new();
    for &ordinal in ordinals {
        let Some(device) = devices.get(ordinal) else {
            let count = count_of_or_no(devices.len(), "device");
            return Err(Error::argument(format!("there is no ordinal {ordinal}: the list has {count}")));
        };
        if !seen.insert(MaskTarget::whole(ordinal)) {
            return Err(Error::argument(format!(
                "ordinal {ordinal} is named twice, and a mask can contain a device only once"
            )));
        }
        found.push(&device.info);
    }
    Ok(found)
}

/// Returns the single device in `found`, or else the error. `name` describes what was looked for in `devices`.
fn exactly_one<'a>(devices: &[Device], found: Vec<&'a Device>, name: impl Fn() -> String) -> Result<&'a Device> {
    match found[..] {
        [device] => Ok(device),
        [] if devices.is_empty() => {
            Err(Error::new(ErrorKind::NotFound, format!("{} matches nothing, because no GPU is visible", name())))
        }
        [] => {
            let visible =
                abbreviated_list(devices.iter().map(|device| format!("{} = {}", device.ordinal(), device.info)));
            let ordinals = if devices.len() == 1 { "the only visible ordinal is" } else { "the visible ordinals are" };
            Err(Error::new(ErrorKind::NotFound, format!("{} matches no visible GPU; {ordinals} {visible}", name())))
        }
        _ => {
            let message =
                format!("{} is ambiguous: {}", name(), abbreviated_list(found.into_iter().map(describe_candidate)));
            Err(Error::new(ErrorKind::Ambiguous, message))
        }
    }
}

/// Describes one of several matching devices, with enough detail for the user to choose among them.
fn describe_candidate(device: &Device) -> String {
    let described = format!("ordinal {} = {}", device.ordinal(), device.info);
    match device.uuid() {
        Some(uuid) => format!("{described} {uuid}"),
        None => described,
    }
}
