//! Writes AMD's masks: the normal form, and the change that a fix makes to one mask.
//!
//! The normal form is the simplest environment under which the runtime shows exactly the requested devices.
//! `visdev env` prints the normal form, and a binding sets it. By default the normal form uses ROCr's mask and unsets
//! the others, because ROCr's mask also applies to OpenCL and OpenMP. The option `layer` can ask for HIP's mask
//! instead.
//!
//! For example, with `ROCR_VISIBLE_DEVICES=2,3` in the environment, the second of the two visible GPUs is written as:
//!
//! ```text
//! by default     ROCR_VISIBLE_DEVICES=3
//! layer `hip`    HIP_VISIBLE_DEVICES=1, and ROCr's mask stays `2,3`
//! ```
//!
//! On a node that also has NVIDIA's GPUs, `CUDA_VISIBLE_DEVICES` belongs to those GPUs and must not be changed. HIP's
//! own mask is then set to keep every device (`0,1,...`), only so that HIP does not fall back to CUDA's mask.

use super::names::{CUDA_MASK, HIP_MASK, OPENCL_MASK, ROCR_MASK};
use super::predict::predict;
use crate::backend::Context;
use crate::mask::{MaskRequest, format_mask, identity_mask, unique_uuid};
use crate::model::{Change, DeviceInfo, Error, Result, Runtime, Stage};

/// The values of the option `layer`, which names the runtime whose mask the normal form writes.
pub(crate) const LAYERS: [&str; 2] = ["rocr", "hip"];

/// Fails unless `layer` is one of [`LAYERS`].
pub(crate) fn check_layer(layer: Runtime) -> Result<()> {
    if LAYERS.contains(&layer.as_str()) {
        Ok(())
    } else {
        Err(Error::unknown_word("layer", layer.as_str().as_bytes(), &LAYERS))
    }
}

/// Parses one of [`LAYERS`], in any case. `rocm` is rejected: as a runtime that word means HIP, but as a layer it is
/// just as likely to be a typing error for `rocr`.
pub(crate) fn parse_layer(text: &str) -> Result<Runtime> {
    let name = LAYERS.iter().find(|name| name.eq_ignore_ascii_case(text.trim()));
    name.ok_or_else(|| Error::unknown_word("layer", text.as_bytes(), &LAYERS))?.parse()
}

/// Adds the masks for `request` to `cleared`, the change that unsets the current masks.
///
/// Fails if no mask is sure to name one of the devices, or if HIP's mask is requested for ROCr's list.
pub(super) fn normal_form(context: Context, request: &MaskRequest, cleared: Change) -> Result<Change> {
    let Context { runtime, node, env, prediction, .. } = context;
    // The masks above ROCr's are unset, except for one that another vendor's GPUs need.
    let upper_masks = [HIP_MASK, CUDA_MASK, OPENCL_MASK];
    let cleared = cleared.with_unset(upper_masks.into_iter().filter(|name| context.other_vendor_using(name).is_none()));

    if request.layer == Some(Runtime::Hip) {
        if runtime != Runtime::Hip {
            return Err(Error::argument(format!(
                "ROCr does not read {HIP_MASK}, so that variable cannot select ROCr's devices"
            )));
        }
        return write_hip_mask(context, request, cleared);
    }

    // If the user has set HIP's mask, a binding keeps that variable set. The Ray framework refuses to start if only
    // ROCr's mask is set.
    let must_keep_hip_mask = request.is_binding && request.layer.is_none() && env.has(HIP_MASK);
    let may_use_hip_mask = runtime == Runtime::Hip && request.layer.is_none() && !request.are_masks_stale;
    if must_keep_hip_mask && may_use_hip_mask && request.trusts_numbers {
        return write_hip_mask(context, request, cleared);
    }

    let mut change = cleared.clone();
    if must_keep_hip_mask || must_override_cuda_mask(context) {
        change = change.with_set(HIP_MASK, identity_mask(request.devices.len()));
    }
    // A prediction with doubts may hold a GPU that ROCr drops for its architecture. ROCr's mask still counts such a
    // GPU, so the numbers of this mask stay right, as long as the node's GPUs are known.
    let are_rocr_numbers_safe = node.files_show_all_gpus() && !prediction.doubts.is_empty();
    let request = &MaskRequest { trusts_numbers: request.trusts_numbers || are_rocr_numbers_safe, ..request.clone() };
    match write_mask(change, ROCR_MASK, request, &prediction.unmasked) {
        Err(_) if may_use_hip_mask => write_hip_mask(context, request, cleared),
        result => result,
    }
}

/// Adds HIP's mask for `request` to `change`. ROCr's mask keeps its value, unless the request says that the current
/// masks are stale.
fn write_hip_mask(context: Context, request: &MaskRequest, change: Change) -> Result<Change> {
    if request.are_masks_stale {
        // Stale masks normally call for UUIDs. Only some versions of HIP take UUIDs, so this mask still gets numbers.
        let request = MaskRequest { are_masks_stale: false, ..request.clone() };
        return write_mask(change.with_unset([ROCR_MASK]), HIP_MASK, &request, &context.prediction.unmasked);
    }
    let change = change.without_entry(ROCR_MASK);
    let has_hip_mask =
        context.prediction.stages.iter().any(|stage| stage.variable != ROCR_MASK && stage.tokens.is_some());
    match &request.probed {
        // HIP was probed with no mask of its own, so its ordinals are exactly the numbers that its mask takes.
        Some(probed) if !has_hip_mask => {
            write_mask(change, HIP_MASK, &MaskRequest { trusts_numbers: true, ..request.clone() }, probed)
        }
        _ => write_mask(change, HIP_MASK, request, &predict(context.node, Runtime::Rocr, context.env).visible),
    }
}

/// Adds to `change` a value of `variable` that selects the requested devices from `input`, the list that the variable's
/// numbers refer to. AMD's masks may mix numbers and UUIDs, so the choice between the two is made for each device.
fn write_mask(mut change: Change, variable: &str, request: &MaskRequest, input: &[DeviceInfo]) -> Result<Change> {
    let mut entries = Vec::new();
    let mut is_uuid_missing = false;
    for device in &request.devices {
        let uuid = unique_uuid(input, device).map(|uuid| uuid.to_string());
        let number = request.trusted_number(device, input).map(|number| number.to_string());
        is_uuid_missing |= uuid.is_none();
        let entry = if request.uses_uuids() { uuid.or(number) } else { number.or(uuid) };
        entries.push(entry.ok_or_else(|| request.cannot_name_error(device))?);
    }
    if is_uuid_missing {
        change.notes.extend(request.uuids_not_used_note("at least one of these devices has no UUID of its own"));
    }
    Ok(change.with_set(variable, format_mask(entries)))
}

/// Returns the change that gives `stage` the value `mask`. With `None`, the stage must hide no device.
pub(super) fn set_mask(context: Context, stage: &Stage, mask: Option<&str>) -> Change {
    let change = Change::default();
    if stage.variable == ROCR_MASK {
        return change.with_set_or_unset(ROCR_MASK, mask);
    }
    match mask {
        Some(mask) if must_override_cuda_mask(context) => change.with_set(HIP_MASK, mask),
        None if must_override_cuda_mask(context) => change.with_set(HIP_MASK, identity_mask(stage.input.len())),
        Some(mask) => change.with_set(stage.variable, mask),
        // Unsetting only HIP's mask would make HIP fall back to CUDA's mask.
        None => change.with_unset([HIP_MASK, CUDA_MASK]),
    }
}

/// Returns whether CUDA's mask is set and NVIDIA's GPUs need its value. HIP's own mask must then be set, so that HIP
/// does not read CUDA's.
fn must_override_cuda_mask(context: Context) -> bool {
    context.other_vendor_using(CUDA_MASK).is_some() && context.env.has(CUDA_MASK)
}
