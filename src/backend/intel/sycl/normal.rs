//! The selector in a normal form. It counts among what the mask leaves, so a new mask may need a new selector.

use super::advice;
use super::apply::{device_of, offered, select};
use super::intent::SelectorIntent;
use super::selector::{self, ANY, Item, LEVEL_ZERO};
use super::terms::Terms;
use crate::backend::intel::variables::{OLD_SYCL_FILTER, SYCL_SELECTOR};
use crate::model::{Change, DeviceInfo, Env, Error, MaskTarget, Prediction, Result, Runtime};
use crate::sort::CompactSort;
use crate::text::join;

/// For SYCL's own list. `masked` is Level Zero's under the new mask. Returns the change, and the list that it gives.
pub(crate) fn write(wanted: &[&DeviceInfo], masked: &Prediction, env: &Env) -> Result<(Change, Vec<DeviceInfo>)> {
    let shown = &offered(&masked.visible, env);
    let mut choices: Vec<MaskTarget> = wanted.iter().filter_map(|device| choice_of(shown, device)).collect();
    choices.compact_sort_by_key(|choice| choice.position);
    let devices = choices.iter().map(|&choice| device_of(shown, choice)).collect();

    let change = Change::default().without(env.has(OLD_SYCL_FILTER).then_some(OLD_SYCL_FILTER));
    let is_every_device = choices.iter().copied().eq((0..shown.len()).map(MaskTarget::whole));
    if is_every_device && !env.has(SYCL_SELECTOR) {
        return Ok((change, devices));
    }
    let old = Terms::read(env.get(SYCL_SELECTOR).unwrap_or_default());
    let gives_them = |value: &String| {
        let is_sound =
            |selection| advice::does_what_it_says(&selection, &SelectorIntent::read(value.as_bytes(), shown, shown));
        select(shown, value.as_bytes(), env)
            .is_ok_and(|selection| selection.choices == choices && (shown.is_empty() || is_sound(selection)))
    };
    let plainest_first = [None, Some("*.*".into()), Some(join(&choices, ","))];
    match plainest_first.into_iter().map(|items| old.write(items, true)).find(gives_them) {
        Some(value) => Ok((change.with(SYCL_SELECTOR, value), devices)),
        None => Err(Error::unsupported("the list has a tile more than once, and no normal form shows one so")),
    }
}

fn choice_of(shown: &[DeviceInfo], device: &DeviceInfo) -> Option<MaskTarget> {
    if let Some(at) = shown.iter().position(|known| known.identity() == device.identity()) {
        return Some(MaskTarget::whole(at));
    }
    let at = shown.iter().position(|known| known.pci == device.pci)?;
    let tile = shown[at].tiles.iter().position(|&tile| Some(tile) == device.part)?;
    Some(MaskTarget { position: at, tile: Some(tile as u32) })
}

/// For Level Zero's list. The selector stays if it is sound and, where the list has changed, has no numbers.
pub(crate) fn refit_to_level_zero(before: &Prediction, after: &Prediction, env: &Env) -> Change {
    let Some(value) = env.get(SYCL_SELECTOR) else { return Change::default() };
    let shown = offered(&after.visible, env);
    let is_sound = advice::selector_note(Runtime::LevelZero, after, env).is_none();
    let intent = SelectorIntent::read(value, &shown, &offered(&after.unmasked, env));
    let new = if DeviceInfo::are_same(&before.visible, &after.visible) {
        (!is_sound).then(|| intent.rewrite(shown.len()))
    } else {
        (!is_sound || !numbered_items(value, LEVEL_ZERO).is_empty()).then(|| intent.terms.write(None, true))
    };
    new.map(|value| Change::default().with(SYCL_SELECTOR, value)).unwrap_or_default()
}

/// For another vendor's list that is narrowed: each number for its `backend` comes to mean any GPU.
pub(super) fn refit_to_other(backend: &str, env: &Env) -> Change {
    let Some(value) = env.get(SYCL_SELECTOR).filter(|value| !numbered_items(value, backend).is_empty()) else {
        return Change::default();
    };
    let mut terms = Vec::new();
    for item in selector::parse(value).unwrap_or_default() {
        let typed = String::from_utf8_lossy(&value[item.span.clone()]).trim().to_owned();
        match (is_renumbered(&item, backend), item.is_negative) {
            (true, true) => {}
            (true, false) => terms.push(format!("{}:gpu", item.backend)),
            (false, is_negative) => {
                terms.push(format!("{}{}:{typed}", if is_negative { "!" } else { "" }, item.backend))
            }
        }
    }
    terms.dedup();
    Change::default().with(SYCL_SELECTOR, if terms.is_empty() { format!("{ANY}:{ANY}") } else { terms.join(";") })
}

fn numbered_items(value: &[u8], backend: &str) -> Vec<Item> {
    selector::parse(value).unwrap_or_default().into_iter().filter(|item| is_renumbered(item, backend)).collect()
}

/// Each vendor's OpenCL obeys its mask too.
fn is_renumbered(item: &Item, backend: &str) -> bool {
    item.is_numbered() && (item.is_for(backend) || item.backend == "opencl")
}
