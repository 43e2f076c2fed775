//! CUDA's normal form: numbers in PCI order where they are safe, and otherwise UUIDs.

use super::mask::LONGEST_EVERYWHERE;
use super::predict::gap_doubt;
use super::{BY_ADDRESS, CUDA, ORDER};
use crate::backend::Context;
use crate::mask::{MaskRequest, mask_of, uuid_mask};
use crate::model::{Change, DeviceInfo, Error, Result, Uuid};

pub(super) fn write(context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
    let Context { node, prediction, .. } = context;
    // Numbers mean something else under MPS, under MIG they differ between drivers, and a missing GPU shifts them.
    let are_numbers_safe = node.are_gpus_known() && !node.has_mps_daemon && gap_doubt(node, false).is_none();
    let number =
        |device: &&DeviceInfo| if are_numbers_safe { wanted.number(device, &prediction.unmasked) } else { None };
    let numbers: Option<Vec<usize>> = wanted.devices.iter().map(number).collect();
    let uuids: Option<Vec<Uuid>> = wanted.devices.iter().map(|device| device.uuid).collect();
    if numbers.is_none() && uuids.is_none() {
        return Err(wanted.cannot_name(wanted.devices[0]));
    }

    let by_number = numbers.as_ref().map(mask_of).filter(|mask| mask.len() <= LONGEST_EVERYWHERE);
    let by_uuid = uuids.as_ref().and_then(|uuids| uuid_mask(uuids, &prediction.unmasked, LONGEST_EVERYWHERE));
    let mut change = cleared.with(ORDER, BY_ADDRESS);
    match (by_number, by_uuid) {
        (by_number, Some(mask)) if by_number.is_none() || wanted.uses_uuids() => Ok(change.with(CUDA, mask)),
        (Some(mask), _) => {
            let why = if uuids.is_some() {
                "some drivers ignore a mask as long as these UUIDs would make"
            } else {
                "the driver has not read every UUID yet"
            };
            change.notes.extend(wanted.numbers_note(why));
            Ok(change.with(CUDA, mask))
        }
        (None, _) if numbers.is_some_and(|numbers| numbers.into_iter().eq(0..prediction.unmasked.len())) => {
            Ok(change.without([CUDA]))
        }
        (None, _) => Err(Error::unsupported(format!(
            "a mask for these devices would be longer than {LONGEST_EVERYWHERE} bytes, and some drivers would ignore it"
        ))),
    }
}
