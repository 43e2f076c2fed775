//! Writing AMD's masks. The normal form has ROCr's unless HIP's is asked for, since it binds OpenCL and OpenMP too.

use super::predict::predict;
use super::{CUDA, GPU_ORDINAL, HIP, ROCR};
use crate::backend::Context;
use crate::mask::{MaskRequest, first_numbers, mask_of, own_uuid};
use crate::model::{Change, DeviceInfo, Error, Result, Runtime, Stage};

pub(super) fn write(context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
    let upper_masks = [HIP, CUDA, GPU_ORDINAL].into_iter().filter(|name| context.other_reader(name).is_none());
    let mut change = cleared.without(upper_masks);
    // Ray stops on ROCr's mask alone.
    let keeps_hip = wanted.is_binding && wanted.layer.is_none() && context.env.has(HIP);
    if wanted.layer == Some(Runtime::Hip) {
        if context.runtime != Runtime::Hip {
            return Err(Error::argument(format!("ROCr does not read {HIP}, so its list cannot be written there")));
        }
        return in_hip_mask(context, wanted, change);
    }
    if keeps_hip && context.runtime == Runtime::Hip && wanted.trusts_numbers && !wanted.are_masks_stale {
        return in_hip_mask(context, wanted, change);
    }
    let cleared = change.clone();
    if keeps_hip || must_shadow_cuda_mask(context) {
        change = change.with(HIP, first_numbers(wanted.devices.len()));
    }
    let Context { node, prediction, .. } = context;
    // ROCr's mask counts a GPU that ROCr then drops for its architecture, so such a gap shifts no number.
    let is_gap_foreseen = node.are_gpus_known() && !prediction.doubts.is_empty();
    let wanted = &MaskRequest { trusts_numbers: wanted.trusts_numbers || is_gap_foreseen, ..wanted.clone() };
    with_mask(change, ROCR, wanted, &prediction.unmasked).or_else(|refusal| match context.runtime {
        Runtime::Hip if wanted.layer.is_none() && !wanted.are_masks_stale => in_hip_mask(context, wanted, cleared),
        _ => Err(refusal),
    })
}

/// Leaves ROCr's mask as it is, unless that mask is stale.
fn in_hip_mask(context: Context, wanted: &MaskRequest, change: Change) -> Result<Change> {
    if wanted.are_masks_stale {
        // HIP takes UUIDs only in some versions, so its mask gets numbers all the same.
        let wanted = MaskRequest { are_masks_stale: false, ..wanted.clone() };
        return with_mask(change.without([ROCR]), HIP, &wanted, &context.prediction.unmasked);
    }
    let change = change.leaving(ROCR);
    let has_hip_mask = context.prediction.stages.iter().any(|stage| stage.variable != ROCR && stage.tokens.is_some());
    match &wanted.probed {
        // HIP's own ordinals are then the numbers that its mask takes.
        Some(probed) if !has_hip_mask => {
            with_mask(change, HIP, &MaskRequest { trusts_numbers: true, ..wanted.clone() }, probed)
        }
        _ => with_mask(change, HIP, wanted, &predict(context.node, Runtime::Rocr, context.env).visible),
    }
}

/// `below` is what the numbers of `variable` count.
fn with_mask(mut change: Change, variable: &str, wanted: &MaskRequest, below: &[DeviceInfo]) -> Result<Change> {
    let mut entries = Vec::new();
    let mut lacks_uuid = false;
    for device in &wanted.devices {
        let uuid = own_uuid(below, device).map(|uuid| uuid.to_string());
        let number = wanted.number(device, below).map(|number| number.to_string());
        lacks_uuid |= uuid.is_none();
        let entry = if wanted.uses_uuids() { uuid.or(number) } else { number.or(uuid) };
        entries.push(entry.ok_or_else(|| wanted.cannot_name(device))?);
    }
    if lacks_uuid {
        change.notes.extend(wanted.numbers_note("some of these devices have no UUID of their own"));
    }
    Ok(change.with(variable, mask_of(entries)))
}

/// With HIP's variable goes the one that it was shadowing.
pub(super) fn set_mask(context: Context, stage: &Stage, mask: Option<&str>) -> Change {
    let (change, must_shadow) = (Change::default(), must_shadow_cuda_mask(context));
    match mask {
        _ if stage.variable == ROCR => change.with_or_without(ROCR, mask),
        Some(mask) if must_shadow => change.with(HIP, mask),
        Some(mask) => change.with(stage.variable, mask),
        None if must_shadow => change.with(HIP, first_numbers(stage.input.len())),
        None => change.without([HIP, CUDA]),
    }
}

/// Whether CUDA's variable is set and NVIDIA's GPUs need it as it is, so that HIP has to be kept from reading it.
fn must_shadow_cuda_mask(context: Context) -> bool {
    context.other_reader(CUDA).is_some() && context.env.has(CUDA)
}
