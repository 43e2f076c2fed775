//! Predicts SYCL's list, by applying SYCL's selector (`ONEAPI_DEVICE_SELECTOR`) to the list that Level Zero shows.
//!
//! The selector's numbers count the devices that Level Zero's mask has left. For example, `ZE_AFFINITY_MASK=4,5` with
//! the selector `level_zero:1` shows the device that the mask calls 5.
//!
//! SYCL can also run on CUDA or HIP. visdev does not predict those lists, and only says that the selector may filter
//! them further ([`filter_note`]).
//!
//! This module has only what SYCL itself does. Read `selector.rs` first, for the syntax and the words "term" and
//! "item", and then [`select`]. `advice/sycl/` guesses what the user meant by a selector, and writes new selectors.

pub(crate) mod selector;

use selector::{DevicePattern, Item, LEVEL_ZERO, LoaderDecision, ParseError, PartPattern};

use super::products::Family;
use super::variables::{ENGINES, Hierarchy, SYCL_OVERRIDES};
pub(crate) use super::variables::{OLD_SYCL_FILTER, SYCL_SELECTOR};
use crate::backend::Revision;
use crate::model::{
    Code, DeviceInfo, Doubt, Effect, Env, Grammar, Interpretation, MaskTarget, Node, Note, Prediction, Runtime, Stage,
    Token, limits,
};
use crate::probe::Reply;
use crate::text::{count_of, count_of_or_no, join, quoted};

/// QUDA's build for SYCL reads no mask. Instead it copies the first of these variables that is set into its topology
/// string.
pub(crate) const QUDA_VARIABLES: [&str; 2] = [OLD_SYCL_FILTER, SYCL_SELECTOR];

static GRAMMAR: Grammar = Grammar::plain(Runtime::Sycl);

/// Turns the `prediction` for Level Zero into the prediction for SYCL.
pub(super) fn predict(mut prediction: Prediction, env: &Env) -> Prediction {
    prediction.visible = selectable_devices(&prediction.visible, env);
    // Level Zero raises an exception on a mask entry that is not a number. SYCL catches the exception, and has no GPU.
    for stage in &mut prediction.stages {
        for token in stage.tokens.iter_mut().flatten().filter(|token| token.interpretation == Interpretation::Invalid) {
            token.effect = Effect::HidesAll;
            let message =
                "SYCL can start with this mask if it uses only Level Zero, but an installed OpenCL driver may crash";
            prediction.doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(stage.variable));
        }
    }
    // A probe asks only Level Zero, so a probe cannot settle a doubt about SYCL.
    prediction.doubts.extend(doubts(&prediction, env).into_iter().map(|doubt| Doubt { survives_probe: true, ..doubt }));
    if let Some(value) = env.get(SYCL_SELECTOR) {
        let (visible, stage) = apply_selector(&prediction.visible, value, env);
        prediction.visible = visible;
        prediction.sycl_selector = Some(stage);
    }
    prediction
}

/// Applies the selector to the devices in a probe's `reply`. SYCL has no C interface, so the reply is from Level Zero.
/// Returns `None` if the probe failed in a way that says nothing about SYCL's list.
pub(super) fn revise(node: &Node, env: &Env, reply: &Reply) -> Option<Revision> {
    let level_zero = Prediction { doubts: Vec::new(), ..super::predict::predict(node, env) };
    let has_invalid_entry =
        level_zero.stages.iter().flat_map(Stage::tokens).any(|token| token.interpretation == Interpretation::Invalid);
    let visible = match reply {
        Reply::Listed(listing) => listing.devices.clone(),
        // The exception that ended the probe is one that SYCL catches.
        _ if has_invalid_entry => Vec::new(),
        _ => return None,
    };
    Some(Revision {
        prediction: predict(Prediction { visible, ..level_zero }, env),
        has_checked_mask: false,
        note: None,
    })
}

/// Returns the reasons why the real SYCL may differ from the prediction, apart from Level Zero's own reasons.
fn doubts(level_zero: &Prediction, env: &Env) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    let override_doubt = |(name, value): (&str, &[u8])| {
        let message =
            format!("{name} is {}, and only SYCL knows which devices are visible with that value", quoted(value));
        Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name)
    };
    if !level_zero.visible.is_empty() {
        doubts.extend(env.first_set(&SYCL_OVERRIDES).map(override_doubt));
    }
    let Some(value) = env.get(SYCL_SELECTOR) else { return doubts };
    let version_doubt = |message| Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(SYCL_SELECTOR);
    match select(&level_zero.visible, value, env) {
        Err(error) if value[error.span.clone()].eq_ignore_ascii_case(b"fpga") => {
            doubts.push(version_doubt("SYCL accepts `fpga` as a device type only up to version 2025.3"));
        }
        Err(_) => {}
        Ok(selection) => {
            // A device that is split into compute engines has parts that the kernel's files do not show.
            if selection.items.iter().any(|item| !item.parts.is_empty()) {
                doubts.extend(env.first_set(&ENGINES).map(override_doubt));
            }
            if !matches!(selection.loader, LoaderDecision::Loads)
                && level_zero.stages.iter().any(Stage::prevents_startup)
            {
                let message = "the selector excludes Level Zero, so only an OpenCL driver may crash on the mask";
                doubts.push(version_doubt(message));
            }
        }
    }
    doubts
}

/// Returns the devices of Level Zero's list that SYCL can use. These are the devices that the selector's numbers count.
///
/// SYCL can use every device, except under the COMBINED hierarchy. There, if a product family has both tiles and a card
/// without tiles, SYCL mistakes that card for the parent of the tiles, and skips the card.
pub(crate) fn selectable_devices(level_zero: &[DeviceInfo], env: &Env) -> Vec<DeviceInfo> {
    let mut devices = level_zero.to_vec();
    if Hierarchy::from_env(env) == Some(Hierarchy::Combined) {
        let family = |device: &DeviceInfo| Some(Family::from_device_id(device.pci_device_id, device.pci?));
        let mut families_with_tiles: Vec<_> =
            devices.iter().filter(|device| device.part.is_some()).map(family).collect();
        families_with_tiles.dedup();
        devices.retain(|device| device.part.is_some() || !families_with_tiles.contains(&family(device)));
    }
    devices
}

/// What SYCL does with a selector that it can parse.
pub(crate) struct Selection {
    pub items: Vec<Item>,
    pub loader: LoaderDecision,
    /// The devices that SYCL shows, in SYCL's order, as positions among the selectable devices. A target's `tile` is a
    /// position among the tiles that Level Zero's mask has left of the card.
    pub targets: Vec<MaskTarget>,
}

/// Applies the selector `value` to `devices`, the result of [`selectable_devices`].
///
/// The devices keep their order, whatever the order of the items, and a whole device is shown once at most. But the
/// tiles of one card come in the order of the items, with repeats. For example, with two cards of two tiles under
/// COMPOSITE, `level_zero:1,1,0.1,0.0,0.1` shows the tiles 0.1, 0.0 and 0.1, and then card 1.
pub(crate) fn select(devices: &[DeviceInfo], value: &[u8], env: &Env) -> Result<Selection, ParseError> {
    let items = selector::parse(value)?;
    let loader = selector::loader_decision(value, &items, env);
    let mut targets = Vec::new();
    if !matches!(loader, LoaderDecision::Loads) {
        return Ok(Selection { items, loader, targets });
    }
    let starts_with_every_device = has_only_negative_items(&items);
    for (position, device) in devices.iter().enumerate() {
        let matching_items = || items.iter().filter(|item| item.is_for(LEVEL_ZERO) && item.matches_gpu(position));
        // A negative item removes the whole card, even if the item names only one tile.
        if matching_items().any(|item| item.is_negative) {
            continue;
        }
        let mut has_whole_device = starts_with_every_device;
        if starts_with_every_device {
            targets.push(MaskTarget::whole(position));
        }
        for target in matching_items().flat_map(|item| targets_on_device(item, position, device)) {
            let is_whole_device = target.tile.is_none();
            let is_repeat = is_whole_device && has_whole_device;
            if !is_repeat && targets.len() < limits::SELECTED_DEVICES {
                targets.push(target);
            }
            has_whole_device |= is_whole_device;
        }
    }
    Ok(Selection { items, loader, targets })
}

/// Returns whether there are items, and all are negative. Such a selector keeps every device that it does not name.
fn has_only_negative_items(items: &[Item]) -> bool {
    !items.is_empty() && items.iter().all(|item| item.is_negative)
}

/// Returns a target for each tile of `device`, which is at `position`. Only a COMPOSITE card has tiles in this sense.
pub(crate) fn tile_targets(position: usize, device: &DeviceInfo) -> impl Iterator<Item = MaskTarget> {
    (0..device.tiles.len() as u32).map(move |tile| MaskTarget { position, tile: Some(tile) })
}

/// Returns what `item` selects of `device`, given that the item matches the device's `position`.
fn targets_on_device(item: &Item, position: usize, device: &DeviceInfo) -> Vec<MaskTarget> {
    let tiles = tile_targets(position, device);
    match item.parts[..] {
        [] => vec![MaskTarget::whole(position)],
        [PartPattern::Any] => tiles.collect(),
        [PartPattern::Number(number)] => tiles.filter(|target| target.tile == number.try_into().ok()).collect(),
        _ => Vec::new(),
    }
}

/// Returns what `item` would select of `devices` if the item stood alone and were not negative.
pub(crate) fn targets_of_item(item: &Item, devices: &[DeviceInfo]) -> Vec<MaskTarget> {
    let matching =
        devices.iter().enumerate().filter(|&(position, _)| item.is_for(LEVEL_ZERO) && item.matches_gpu(position));
    matching.flat_map(|(position, device)| targets_on_device(item, position, device)).collect()
}

/// Returns the device that SYCL shows for `target`, which is a position in `devices` or one tile of that position.
pub(crate) fn target_device(devices: &[DeviceInfo], target: MaskTarget) -> DeviceInfo {
    let card = &devices[target.position];
    let Some(tile_position) = target.tile else { return card.clone() };
    let tile = card.tiles[tile_position as usize];
    // A tile's UUID is its card's UUID, with the tile plus one in the last byte.
    let mut uuid = card.uuid;
    if let Some(uuid) = &mut uuid {
        uuid.bytes[15] = tile as u8 + 1;
    }
    DeviceInfo { part: Some(tile), tiles: Vec::new(), uuid, ..card.clone() }
}

/// Returns SYCL's list, and a stage that tells `explain` what each item of the selector `value` does.
fn apply_selector(devices: &[DeviceInfo], value: &[u8], env: &Env) -> (Vec<DeviceInfo>, Stage) {
    let stage = |tokens, summary| Stage {
        summary: Some(summary),
        ..Stage::new(&GRAMMAR, SYCL_SELECTOR, value, Vec::new(), Some(tokens))
    };
    match select(devices, value, env) {
        Ok(selection) => {
            let visible: Vec<_> = selection.targets.iter().map(|&target| target_device(devices, target)).collect();
            let tokens = (0..selection.items.len()).map(|position| selection.token(position, devices)).collect();
            let summary =
                format!("shows {} from Level Zero's {}", count_of_or_no(visible.len(), "device"), devices.len());
            (visible, stage(tokens, summary))
        }
        Err(ParseError { span, message }) => {
            let tokens = vec![Token::described(span, Effect::PreventsStartup, message)];
            (Vec::new(), stage(tokens, "throws an exception at start-up".into()))
        }
    }
}

impl Selection {
    /// Returns the token that describes the item at `position`.
    fn token(&self, position: usize, devices: &[DeviceInfo]) -> Token {
        let item = &self.items[position];
        let described = |effect, remark: &str| Token::described(item.span.clone(), effect, remark);
        if !item.is_for(LEVEL_ZERO) {
            return described(Effect::Skipped, &format!("is for {}", item.backend));
        }
        if item.device == DevicePattern::Cpu {
            return described(Effect::Skipped, "names no GPU");
        }
        let targets = targets_of_item(item, devices);
        match self.loader {
            LoaderDecision::ExcludedByItem(excluding) if excluding == position => {
                described(Effect::HidesAll, "prevents Level Zero from being loaded")
            }
            LoaderDecision::ExcludedByItem(_) => Token::new(item.span.clone(), Interpretation::Unread, Effect::Skipped),
            LoaderDecision::NotRequested => {
                described(Effect::HidesAll, "is not understood by the loader, which then does not load Level Zero")
            }
            LoaderDecision::Loads if item.is_negative => described(Effect::Skipped, "removes each card that it names"),
            LoaderDecision::Loads if targets.is_empty() => described(Effect::Skipped, &no_match_reason(item, devices)),
            LoaderDecision::Loads => {
                let kept = if targets.len() > 2 {
                    count_of(targets.len(), "device")
                } else {
                    join(targets.iter().map(|&target| target_device(devices, target)), " and ")
                };
                described(Effect::Keeps, &format!("keeps {kept}"))
            }
        }
    }
}

/// Says why an item for Level Zero selects none of `devices`, as the rest of a sentence that starts with the item.
pub(crate) fn no_match_reason(item: &Item, devices: &[DeviceInfo]) -> String {
    if matches!(item.device, DevicePattern::Number(..0)) {
        "is negative".into()
    } else if !(0..devices.len()).any(|position| item.matches_gpu(position)) {
        format!("is out of range for Level Zero's {}", count_of(devices.len(), "device"))
    } else if devices.iter().all(|device| device.tiles.is_empty()) {
        "names a part, and only a COMPOSITE card has parts".into()
    } else {
        "names a part that does not exist".into()
    }
}

/// Returns the selector's name for the SYCL back end that runs on `runtime`. Returns `None` for SYCL itself, and if no
/// runtime has been chosen.
pub(crate) fn backend_name(runtime: Runtime) -> Option<&'static str> {
    match runtime {
        Runtime::Auto | Runtime::Sycl => None,
        Runtime::LevelZero => Some(LEVEL_ZERO),
        Runtime::Rocr => Some("hip"),
        other => Some(other.as_str()),
    }
}

/// Returns a note that a SYCL program may see fewer devices than the list of `runtime` has. Returns `None` if no
/// selector is set, or if the selector keeps every GPU of that runtime.
pub(crate) fn filter_note(runtime: Runtime, env: &Env) -> Option<Note> {
    let backend = backend_name(runtime)?;
    let value = env.get(SYCL_SELECTOR)?;
    let items = match selector::parse(value) {
        Ok(items) => items,
        // For Level Zero, `advice/sycl/` gives a warning that says more than this note.
        Err(_) if backend == LEVEL_ZERO => return None,
        Err(_) => Vec::new(),
    };
    let gpu_items = || items.iter().filter(|item| item.is_for(backend) && item.device != DevicePattern::Cpu);
    let has_wildcard = gpu_items().any(|item| !item.is_numbered() && item.parts.is_empty());
    let removes_some = gpu_items().any(|item| item.is_negative);
    if (has_wildcard || has_only_negative_items(&items)) && !removes_some {
        return None;
    }
    let message = format!("{SYCL_SELECTOR} is {}, so a SYCL program filters this list further", quoted(value));
    Some(Note::info(Code::FILTERS_AGAIN, message).with_variable(SYCL_SELECTOR))
}
