//! Level Zero's normal form: numbers, with the hierarchy and the order pinned.

use super::predict::predict;
use super::variables::{HIERARCHY, Hierarchy, MASK, ORDER, ORDERS};
use super::{mask, sycl};
use crate::backend::Context;
use crate::mask::{MaskRequest, mask_of};
use crate::model::{Change, Code, DeviceInfo, Error, MaskTarget, Note, Result, Runtime};
use crate::sort::CompactSort;
use crate::text::abbreviated_list;

pub(super) fn write(context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
    let Context { runtime, node, env, prediction, .. } = context;
    if node.has_mask_file {
        let message = "Level Zero ignores every mask while neo.config or igdrcl.config is in the working directory";
        return Err(Error::unsupported(message));
    }
    let overriding = ORDERS.into_iter().filter(|&name| name != ORDER && env.has(name));
    let pinned = cleared.without(overriding).with(HIERARCHY, Hierarchy::in_force(node, env).as_str()).with(ORDER, 1);
    // Pinning the order can change the numbers.
    let base = predict(node, &env.changed(&pinned)).unmasked;

    let entries = entries(wanted, &base)?;
    let is_everything = entries.iter().copied().eq((0..base.len()).map(MaskTarget::whole));
    let value = mask_of(entries);
    let mut change = if value.len() < mask::TOO_LONG {
        pinned.with(MASK, value)
    } else if is_everything {
        pinned
    } else {
        let message = format!("the mask would be {} bytes long, and Level Zero would ignore it", value.len());
        return Err(Error::unsupported(message));
    };

    let masked = predict(node, &env.changed(&change));
    let (selector, shown) = if runtime == Runtime::Sycl {
        sycl::normal_form(&wanted.devices, &masked, env)?
    } else {
        (sycl::refit_to_level_zero(prediction, &masked, env), masked.visible)
    };
    change = change.then(selector);
    if !DeviceInfo::are_same(wanted.devices.iter().copied(), &shown) {
        let message = format!("Level Zero has no way to set an order: it will show {}", abbreviated_list(&shown));
        change.notes.push(Note::warning(Code::ORDER_IGNORED, message).with_variable(MASK));
    }
    change.notes.extend(wanted.numbers_note("Level Zero's mask takes no UUIDs"));
    Ok(change)
}

/// In ascending order. A device that is only some of a numbered card is named by its tiles.
fn entries(wanted: &MaskRequest, base: &[DeviceInfo]) -> Result<Vec<MaskTarget>> {
    let mut entries = Vec::new();
    for device in &wanted.devices {
        let holds_it =
            |known: &DeviceInfo| known.pci == device.pci && (known.part == device.part || known.part.is_none());
        let at = match base.iter().position(holds_it) {
            Some(at) if wanted.trusts_numbers => at,
            _ => return Err(wanted.cannot_name(device)),
        };
        if base[at].identity() == device.identity() {
            entries.push(MaskTarget::whole(at));
        } else {
            entries.extend(
                device.part.iter().chain(&device.tiles).map(|&tile| MaskTarget { position: at, tile: Some(tile) }),
            );
        }
    }
    entries.compact_sort();
    entries.dedup();
    Ok(entries)
}
