//! Writes CUDA's normal form: the simplest environment under which CUDA shows exactly the requested devices.
//!
//! `visdev env` prints the normal form, and `visdev run` sets it for its program. The mask holds numbers where numbers
//! are safe, and UUIDs otherwise. The order is always set too, so that the numbers do not depend on the speed of the
//! GPUs. For the third and the first of four accessible GPUs, the normal form is:
//!
//! ```text
//! CUDA_DEVICE_ORDER=PCI_BUS_ID
//! CUDA_VISIBLE_DEVICES=2,0
//! ```

use super::names::{CUDA_MASK, DEVICE_ORDER, PCI_BUS_ID};
use super::predict::{MAX_PORTABLE_MASK_LENGTH, missing_gpu_doubt};
use crate::backend::Context;
use crate::mask::{MaskRequest, format_mask, uuid_mask};
use crate::model::{Change, Error, Result, Uuid};

/// Adds the order and the mask for `request` to `cleared`, the change that unsets the current masks.
///
/// Fails if neither numbers nor UUIDs can name all the devices, or if the mask would be too long for some drivers.
pub(super) fn normal_form(context: Context, request: &MaskRequest, cleared: Change) -> Result<Change> {
    let unmasked = &context.prediction.unmasked;
    let numbers = safe_numbers(context, request);
    let uuids: Option<Vec<Uuid>> = request.devices.iter().map(|device| device.uuid).collect();
    if let (None, Some(device)) = (&numbers, request.devices.iter().find(|device| device.uuid.is_none())) {
        return Err(request.cannot_name_error(device));
    }

    // From here on, `None` can also mean that the mask would be too long.
    let mask_of_numbers = numbers.as_ref().map(format_mask).filter(|mask| mask.len() <= MAX_PORTABLE_MASK_LENGTH);
    let mask_of_uuids = uuids.as_ref().and_then(|uuids| uuid_mask(uuids, unmasked, MAX_PORTABLE_MASK_LENGTH));
    let mut change = cleared.with_set(DEVICE_ORDER, PCI_BUS_ID);

    let prefers_uuids = request.uses_uuids() || mask_of_numbers.is_none();
    match (mask_of_uuids, mask_of_numbers) {
        (Some(mask), _) if prefers_uuids => Ok(change.with_set(CUDA_MASK, mask)),
        (_, Some(mask)) => {
            // This reason reaches the user only if the request asked for UUIDs.
            let reason = if uuids.is_some() {
                "a mask of these UUIDs would be so long that some drivers would ignore it"
            } else {
                "the driver has not read every UUID yet"
            };
            change.notes.extend(request.uuids_not_used_note(reason));
            Ok(change.with_set(CUDA_MASK, mask))
        }
        // No mask is short enough, but a request for all the GPUs in their own order needs no mask.
        _ if numbers.is_some_and(|numbers| numbers.into_iter().eq(0..unmasked.len())) => {
            Ok(change.with_unset([CUDA_MASK]))
        }
        _ => Err(Error::unsupported(format!(
            "a mask for these devices would be longer than {MAX_PORTABLE_MASK_LENGTH} bytes, and some drivers would \
             ignore it"
        ))),
    }
}

/// Returns the number that names each requested device in a mask, or `None` if a number could name the wrong device.
fn safe_numbers(Context { node, prediction, .. }: Context, request: &MaskRequest) -> Option<Vec<usize>> {
    // Under MIG, where the GPUs do not count as known, each driver numbers the devices differently. Under MPS, numbers
    // refer to the daemon's list. And a GPU that CUDA lacks shifts the numbers of the later GPUs.
    let are_numbers_safe =
        node.files_show_all_gpus() && !node.has_mps_daemon && missing_gpu_doubt(node, false).is_none();
    // `trusted_number` is the device's position among the unmasked GPUs, unless the request itself rules numbers out.
    let number = |device| if are_numbers_safe { request.trusted_number(device, &prediction.unmasked) } else { None };
    request.devices.iter().copied().map(number).collect()
}
