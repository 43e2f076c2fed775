//! What a selector leaves of Level Zero's list.

use super::loader::{self, Loading};
use super::selector::{self, Item, LEVEL_ZERO, Part, Target, Throw};
use crate::backend::intel::products::Family;
use crate::backend::intel::variables::{Hierarchy, SYCL_SELECTOR};
use crate::model::{DeviceInfo, Effect, Env, Grammar, Interpretation, MaskTarget, Runtime, Stage, Token, limits};
use crate::text::{count_of, count_of_or_no, join};

static GRAMMAR: Grammar = Grammar::plain(Runtime::Sycl);

pub(super) struct Selection {
    pub items: Vec<Item>,
    pub loading: Loading,
    /// In SYCL's order. A tile is given by its position among those that the mask left of its card.
    pub choices: Vec<MaskTarget>,
}

/// What SYCL takes over of Level Zero's list. Under COMBINED it takes a card that has no tiles for the parent of its
/// family's tiles, and leaves it out.
pub(super) fn offered(level_zero: &[DeviceInfo], env: &Env) -> Vec<DeviceInfo> {
    let mut devices = level_zero.to_vec();
    if Hierarchy::named(env) == Some(Hierarchy::Combined) {
        let family = |device: &DeviceInfo| Some(Family::of(device.product, device.pci?));
        let mut with_tiles: Vec<_> = devices.iter().filter(|device| device.part.is_some()).map(family).collect();
        with_tiles.dedup();
        devices.retain(|device| device.part.is_some() || !with_tiles.contains(&family(device)));
    }
    devices
}

/// `shown` is what is offered.
pub(super) fn select(shown: &[DeviceInfo], value: &[u8], env: &Env) -> Result<Selection, Throw> {
    let items = selector::parse(value)?;
    let loading = loader::loading(value, &items, env);
    let mut choices = Vec::new();
    if matches!(loading, Loading::Loads) {
        let own: Vec<&Item> = items.iter().filter(|item| item.is_for(LEVEL_ZERO)).collect();
        let is_all_negative = !items.is_empty() && items.iter().all(|item| item.is_negative);
        for (at, device) in shown.iter().enumerate() {
            let naming: Vec<&Item> = own.iter().copied().filter(|item| item.names(at)).collect();
            // A negative item takes the whole card, even where it names one tile.
            if naming.iter().any(|item| item.is_negative) {
                continue;
            }
            // The cards keep their order, but a card's tiles come as they are written, repeats included.
            let mut has_whole = is_all_negative;
            choices.extend(is_all_negative.then_some(MaskTarget::whole(at)));
            for choice in naming.into_iter().flat_map(|item| choices_on(item, at, device)) {
                if (choice.tile.is_some() || !has_whole) && choices.len() < limits::SELECTION {
                    choices.push(choice);
                }
                has_whole |= choice.tile.is_none();
            }
        }
    }
    Ok(Selection { items, loading, choices })
}

/// What an item that names the device at `at` takes of it. Only a card of several tiles has parts.
fn choices_on(item: &Item, at: usize, device: &DeviceInfo) -> Vec<MaskTarget> {
    let tiles = (0..device.tiles.len() as u32).map(|tile| MaskTarget { position: at, tile: Some(tile) });
    match item.parts[..] {
        [] => vec![MaskTarget::whole(at)],
        [Part::Any] => tiles.collect(),
        [Part::Number(number)] => tiles.filter(|choice| choice.tile == number.try_into().ok()).collect(),
        _ => Vec::new(),
    }
}

pub(super) fn device_of(shown: &[DeviceInfo], choice: MaskTarget) -> DeviceInfo {
    let card = &shown[choice.position];
    let Some(position) = choice.tile else { return card.clone() };
    let tile = card.tiles[position as usize];
    let mut uuid = card.uuid;
    if let Some(uuid) = &mut uuid {
        uuid.bytes[15] = tile as u8 + 1;
    }
    DeviceInfo { part: Some(tile), tiles: Vec::new(), uuid, ..card.clone() }
}

/// SYCL's list, and the record of each item.
pub(super) fn apply(shown: &[DeviceInfo], value: &[u8], env: &Env) -> (Vec<DeviceInfo>, Stage) {
    let (devices, tokens, summary) = match select(shown, value, env) {
        Ok(selection) => {
            let devices: Vec<DeviceInfo> = selection.choices.iter().map(|&choice| device_of(shown, choice)).collect();
            let tokens = (0..selection.items.len()).map(|at| selection.token(at, shown)).collect();
            let summary =
                format!("shows {} from Level Zero's {}", count_of_or_no(devices.len(), "device"), shown.len());
            (devices, tokens, summary)
        }
        Err(Throw { span, cause }) => {
            (Vec::new(), vec![Token::described(span, Effect::Crashes, cause)], "throws an exception at start-up".into())
        }
    };
    (devices, Stage { summary: Some(summary), ..Stage::new(&GRAMMAR, SYCL_SELECTOR, value, Vec::new(), Some(tokens)) })
}

/// What the item would take if it stood alone, and were not negative.
pub(super) fn named_by(item: &Item, shown: &[DeviceInfo]) -> Vec<MaskTarget> {
    let named = shown.iter().enumerate().filter(|&(at, _)| item.is_for(LEVEL_ZERO) && item.names(at));
    named.flat_map(|(at, device)| choices_on(item, at, device)).collect()
}

impl Selection {
    fn token(&self, at: usize, shown: &[DeviceInfo]) -> Token {
        let item = &self.items[at];
        let described = |effect, remark: &str| Token::described(item.span.clone(), effect, remark);
        let named = named_by(item, shown);

        let devices = if named.len() > 2 {
            count_of(named.len(), "device")
        } else {
            join(named.iter().map(|&choice| device_of(shown, choice)), " and ")
        };
        match self.loading {
            _ if !item.is_for(LEVEL_ZERO) => described(Effect::Skipped, &format!("is for {}", item.backend)),
            _ if item.device == Target::Cpu => described(Effect::Skipped, "names no GPU"),
            Loading::Discarded(culprit) if culprit == at => {
                described(Effect::HidesAll, "keeps Level Zero from being loaded")
            }
            Loading::Discarded(_) => Token::new(item.span.clone(), Interpretation::Unread, Effect::Skipped),
            Loading::NotAsked => {
                described(Effect::HidesAll, "is not understood by the loader, which leaves Level Zero out")
            }
            Loading::Loads if item.is_negative => described(Effect::Skipped, "removes each card that it names"),
            Loading::Loads if named.is_empty() => described(Effect::Skipped, &why_nothing(item, shown)),
            Loading::Loads => described(Effect::Keeps, &format!("keeps {devices}")),
        }
    }
}

/// Why an item for Level Zero names nothing.
pub(super) fn why_nothing(item: &Item, shown: &[DeviceInfo]) -> String {
    match item.device {
        Target::Number(..0) => "is negative".into(),
        _ if !(0..shown.len()).any(|at| item.names(at)) => {
            format!("is beyond Level Zero's {}", count_of(shown.len(), "device"))
        }
        _ if shown.iter().all(|device| device.tiles.is_empty()) => {
            "names a part, and only a COMPOSITE card has parts".into()
        }
        _ => "names a part that is not there".into(),
    }
}
