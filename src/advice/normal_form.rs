//! Writes the normal form of a list of devices. `mod.rs` defines the term.
//!
//! The back end writes the vendor's own variables. This file does the rest: it first unsets the old masks, and it keeps
//! SYCL's selector in step with the new mask, because the selector's numbers count what the mask leaves.

use super::sycl;
use crate::backend::{Context, variables};
use crate::mask::MaskRequest;
use crate::model::{Change, Code, DeviceInfo, Note, Result, Runtime};
use crate::text::abbreviated_list;

/// Returns the change to the environment that makes the runtime show exactly the requested devices.
///
/// Fails if no mask is sure to name one of the devices, or if the runtime would not read the mask.
pub(crate) fn normal_form(context: Context, request: &MaskRequest) -> Result<Change> {
    let Context { backend, runtime, env, prediction, .. } = context;
    // A mask stays if another vendor's GPUs on this node depend on it.
    let old_masks =
        variables::mask_names().into_iter().filter(|name| env.has(name) && context.other_vendor_using(name).is_none());
    let misspelt_names = env.iter().map(|(name, _)| name).filter(|name| variables::intended_name(name).is_some());
    let mut cleared = Change::default().with_unset(old_masks).with_unset(misspelt_names);

    if sycl::uses_level_zero(runtime) {
        let change = (backend.normal_form)(context, request, cleared)?;
        return complete_for_level_zero(context, request, change);
    }
    if !DeviceInfo::are_same(request.devices.iter().copied(), &prediction.visible) {
        cleared = cleared.then(sycl::update_selector_for_other_vendor(runtime, env));
    }
    (backend.normal_form)(context, request, cleared)
}

/// Completes `change`, which sets Level Zero's new mask. Adds the selector that goes with that mask, and adds a warning
/// if the mask and the selector together cannot give the requested order.
fn complete_for_level_zero(context: Context, request: &MaskRequest, mut change: Change) -> Result<Change> {
    let Context { backend, runtime, env, prediction, .. } = context;
    let with_new_mask = sycl::predict_level_zero(context, &env.with_change(&change));
    let shown = if runtime == Runtime::Sycl {
        let (selector, shown) = sycl::selector_for_devices(&request.devices, &with_new_mask, env)?;
        change = change.then(selector);
        shown
    } else {
        change = change.then(sycl::update_selector_for_level_zero(prediction, &with_new_mask, env));
        with_new_mask.visible
    };
    if !DeviceInfo::are_same(request.devices.iter().copied(), &shown) {
        let message = format!("Level Zero has no way to set an order, so it will show {}", abbreviated_list(&shown));
        let note = Note::warning(Code::ORDER_IGNORED, message).with_variable(backend.main_mask.unwrap_or_default());
        change.notes.insert(0, note);
    }
    Ok(change)
}
