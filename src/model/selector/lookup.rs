//! Finding the one device that a name stands for.

use crate::model::{Device, DeviceInfo, Error, ErrorKind, MaskTarget, Result, Selector, TargetSet};
use crate::text::{abbreviated_list, count_of_or_no, quoted, with_part};

pub(crate) fn by_selector<'a>(devices: &'a [Device], selector: &Selector) -> Result<&'a Device> {
    only(devices, matching(devices, selector), || quoted(selector.to_string()))
}

/// The same for an entry of a rank's map, where a name stands for every device that it matches.
pub(crate) fn for_map<'a>(devices: &'a [Device], selector: &Selector) -> Result<Vec<&'a Device>> {
    let found = matching(devices, selector);
    if selector.is_pattern() && !found.is_empty() {
        return Ok(found);
    }
    Ok(vec![only(devices, found, || quoted(selector.to_string()))?])
}

fn matching<'a>(devices: &'a [Device], selector: &Selector) -> Vec<&'a Device> {
    let positions = selector.positions(devices.iter().map(|device| &device.info));
    positions.into_iter().map(|at| &devices[at]).collect()
}

pub(crate) fn by_index(devices: &[Device], index: u32, part: Option<u32>) -> Result<&Device> {
    let matches = |device: &&Device| device.index() == Some(index) && (part.is_none() || device.part() == part);
    only(devices, devices.iter().filter(matches).collect(), || format!("index {}", with_part(index, part)))
}

pub(crate) fn by_uuid_bytes<'a>(devices: &'a [Device], bytes: &[u8; 16]) -> Result<&'a Device> {
    let name = || format!("the UUID {:032x}", u128::from_be_bytes(*bytes));
    only(devices, devices.iter().filter(|device| device.uuid_bytes() == Some(bytes)).collect(), name)
}

/// The devices at `ordinals`, none of which may be repeated.
pub(crate) fn distinct<'a>(devices: &'a [Device], ordinals: &[usize]) -> Result<Vec<&'a DeviceInfo>> {
    let mut chosen = TargetSet::new(devices.len());
    let mut found = Vec::new();
    for &ordinal in ordinals {
        let Some(device) = devices.get(ordinal) else {
            let count = count_of_or_no(devices.len(), "device");
            return Err(Error::argument(format!("there is no ordinal {ordinal}: the list has {count}")));
        };
        if !chosen.insert(MaskTarget::whole(ordinal)) {
            return Err(Error::argument(format!("ordinal {ordinal} is named twice, and a mask can hold it only once")));
        }
        found.push(&device.info);
    }
    Ok(found)
}

fn only<'a>(devices: &[Device], found: Vec<&'a Device>, name: impl Fn() -> String) -> Result<&'a Device> {
    match found[..] {
        [device] => Ok(device),
        [] => {
            let message = format!("{} matches none of the {} visible", name(), count_of_or_no(devices.len(), "device"));
            Err(Error::new(ErrorKind::NotFound, message))
        }
        _ => {
            let message = format!("{} is ambiguous: {}", name(), abbreviated_list(found.into_iter().map(candidate)));
            Err(Error::new(ErrorKind::Ambiguous, message))
        }
    }
}

fn candidate(device: &Device) -> String {
    let described = format!("ordinal {} = {}", device.ordinal(), device.info);
    match device.uuid() {
        Some(uuid) => format!("{described} {uuid}"),
        None => described,
    }
}
