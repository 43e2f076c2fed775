//! Names the environment variables of Level Zero and SYCL, and parses Level Zero's variables as the driver does.
//!
//! The mask, `ZE_AFFINITY_MASK`, is a comma-separated list. Its rules are those of compute-runtime's
//! `parseAffinityMask`, as seen on version 26.27. An entry is a device's number, or `card.tile` under the COMPOSITE
//! hierarchy. The driver skips an entry that names no device, and crashes on an entry that does not start with a
//! number. `predict.rs` turns the parsed mask into a list of devices.

use super::products::which_are_max;
use crate::mask::{Base, Number, detect_repeat, scan, split_spans};
use crate::model::{
    Code, DeviceInfo, Doubt, Effect, Env, Grammar, Interpretation, MaskTarget, Node, Runtime, Stage, TakesUuids,
    TargetSet,
};
use crate::text::quoted;

pub(super) const MASK: &str = "ZE_AFFINITY_MASK";
/// Chooses the [`Hierarchy`].
pub(super) const HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";
/// If this is a number other than 0, an integrated GPU is sorted by its PCI address instead of coming last.
pub(super) const ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";

// The next three variables have three names each. The driver uses the first name that is set, even if it is empty.
pub(super) const MASKS: [&str; 3] = ["NEO_L0_ZE_AFFINITY_MASK", "NEO_ZE_AFFINITY_MASK", MASK];
pub(super) const ORDERS: [&str; 3] =
    ["NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER", "NEO_ZE_ENABLE_PCI_ID_DEVICE_ORDER", ORDER];
/// Sets the number of compute engines (CCS, compute command streamers) into which a tile is split.
pub(super) const ENGINES: [&str; 3] = ["NEO_L0_ZEX_NUMBER_OF_CCS", "NEO_ZEX_NUMBER_OF_CCS", "ZEX_NUMBER_OF_CCS"];

/// Variables that change which driver libraries Level Zero's loader uses, or the order of those libraries.
pub(super) const LOADER_OVERRIDES: [&str; 2] = ["ZE_ENABLE_ALT_DRIVERS", "ZEL_DRIVERS_ORDER"];

/// SYCL's own filter, "the selector". `sycl/selector.rs` parses it.
pub(crate) const SYCL_SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
/// The variable that the selector replaced. SYCL no longer reads it.
pub(crate) const OLD_SYCL_FILTER: &str = "SYCL_DEVICE_FILTER";
/// Says whether SYCL's loader uses the selector to skip whole back ends. The default is yes.
pub(super) const PRELOAD_FILTER: &str = "UR_LOADER_PRELOAD_FILTER";
/// Variables that filter SYCL's devices by facts that only SYCL knows, or that choose SYCL's back ends.
pub(super) const SYCL_OVERRIDES: [&str; 2] = ["SYCL_DEVICE_ALLOWLIST", "UR_ADAPTERS_FORCE_LOAD"];

/// Whether Level Zero's devices are cards or tiles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hierarchy {
    /// Each tile is a device.
    Flat,
    /// Each tile is a device, and a program can also ask a tile for its card.
    Combined,
    /// Each card is a device, and the card's tiles are sub-devices.
    Composite,
}

impl Hierarchy {
    pub(super) const ALL: [Self; 3] = [Self::Flat, Self::Combined, Self::Composite];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Flat => "FLAT",
            Self::Combined => "COMBINED",
            Self::Composite => "COMPOSITE",
        }
    }

    /// Parses [`HIERARCHY`]. Returns `None` if the variable is unset or is not spelt exactly, in which case the driver
    /// silently uses its default.
    pub(super) fn from_env(env: &Env) -> Option<Self> {
        let value = env.get(HIERARCHY)?;
        Self::ALL.into_iter().find(|hierarchy| hierarchy.as_str().as_bytes() == value)
    }

    /// Returns the hierarchy that the driver will use. The default is FLAT if the first card that the driver finds,
    /// before any sorting, is a Data Center GPU Max. Otherwise the default is COMPOSITE.
    pub(super) fn effective(node: &Node, env: &Env) -> Self {
        match Self::from_env(env) {
            Some(hierarchy) => hierarchy,
            None if which_are_max(node).first() == Some(&true) => Self::Flat,
            None => Self::Composite,
        }
    }
}

/// Returns whether a card accepts `value` for `ZEX_NUMBER_OF_CCS`. A bad value removes every device from the list.
///
/// A Data Center GPU Max (`is_max`) needs `device:count` pairs, such as `0:4,1:2`. Other cards need a single count.
fn is_valid_engine_setting(value: &[u8], is_max: bool) -> bool {
    let is_count = |text: &[u8]| matches!(text, b"1" | b"2" | b"4");
    let is_device_number = |text: &[u8]| matches!(text, [b'0'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']);
    let is_pair = |entry: &[u8]| match entry {
        [device @ .., b':', count] => is_device_number(device) && is_count(&[*count]),
        _ => false,
    };
    match value {
        b"" | b"default" => true,
        _ if is_max => value.split(|&byte| byte == b',').all(is_pair),
        _ => is_count(value),
    }
}

/// Returns a doubt if a variable changes the list in a way that visdev cannot predict. `are_max` is the result of
/// [`which_are_max`].
pub(super) fn override_doubt(env: &Env, are_max: &[bool]) -> Option<Doubt> {
    let suits_every_card = |value| are_max.iter().all(|&is_max| is_valid_engine_setting(value, is_max));
    let (name, value) = match env.first_set(&ENGINES) {
        Some((name, value)) if !suits_every_card(value) => (name, value),
        _ => env.first_set(&LOADER_OVERRIDES)?,
    };
    let message =
        format!("{name} is {}, and only Level Zero knows which devices are visible with that value", quoted(value));
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name))
}

/// Returns a variable whose value could crash the driver on a node whose cards are not known.
pub(super) fn crashing_variable(env: &Env) -> Option<&'static str> {
    if let Some((name, _)) = env.first_set(&MASKS).filter(|(_, mask)| can_mask_crash(mask)) {
        return Some(name);
    }
    let (name, value) = env.first_set(&ENGINES)?;
    let suits_some_card = is_valid_engine_setting(value, true) || is_valid_engine_setting(value, false);
    (!suits_some_card).then_some(name)
}

/// The driver ignores a mask that has this many bytes or more.
pub(super) const IGNORED_MASK_LENGTH: usize = 4096;

static GRAMMAR: Grammar = Grammar {
    is_unordered: true,
    has_tiles: true,
    takes_uuids: TakesUuids::Never,
    describe_ignored: |is_blank| if is_blank { "empty" } else { "4096 bytes or longer" },
    ..Grammar::plain(Runtime::LevelZero)
};

/// Returns whether the driver treats `mask` as if the variable were unset.
fn is_mask_ignored(mask: &[u8]) -> bool {
    mask.is_empty() || mask == b"default" || mask.len() >= IGNORED_MASK_LENGTH
}

/// Parses `mask`, which is the value of `variable`, and records what the driver does with each entry. `devices` are the
/// devices that the mask's numbers count.
pub(super) fn parse_mask(devices: &[DeviceInfo], hierarchy: Hierarchy, variable: &'static str, mask: &[u8]) -> Stage {
    let tile_count = |position: usize| devices.get(position).map(|device| device.tiles.len().max(1) as u32);
    let mut chosen = TargetSet::new(devices.len());
    let interpret = |entry: &[u8]| {
        // With no card to open, the driver gives up before it reads the mask.
        if devices.is_empty() {
            return (Interpretation::Unread, Effect::Skipped);
        }
        match parse_entry(entry, hierarchy, tile_count) {
            Ok(interpretation) => match detect_repeat(interpretation, &mut chosen) {
                device @ Interpretation::Device(_) => (device, Effect::Keeps),
                other => (other, Effect::Skipped),
            },
            Err(Crash(interpretation)) => (interpretation, Effect::PreventsStartup),
        }
    };
    let tokens = if is_mask_ignored(mask) { None } else { Some(scan(mask, 0..mask.len(), interpret)) };
    Stage::new(&GRAMMAR, variable, mask, (0..devices.len()).collect(), tokens)
}

/// What is wrong with an entry that crashes the driver.
struct Crash(Interpretation);

/// Parses one entry of the mask. The callback `tile_count` returns how many tiles the device at a position has, or
/// `None` if there is no such device.
///
/// The order of the checks is the driver's. For example, under COMPOSITE `9.x` is only skipped if there is no card 9,
/// but `0.x` crashes.
fn parse_entry(
    entry: &[u8],
    hierarchy: Hierarchy,
    tile_count: impl Fn(usize) -> Option<u32>,
) -> Result<Interpretation, Crash> {
    let fields: Vec<&[u8]> = split_spans(entry, 0..entry.len(), b'.').map(|span| &entry[span]).collect();
    let number = parse_field(fields.first().ok_or(Crash(Interpretation::Empty))?)?;
    if hierarchy != Hierarchy::Composite && fields.len() > 1 {
        return Ok(Interpretation::TileUnderFlat);
    }
    let position = number as usize;
    let Some(tile_count) = tile_count(position) else {
        let is_negative = (number as i32) < 0;
        return Ok(if is_negative { Interpretation::Negative } else { Interpretation::OutOfRange(number.into()) });
    };
    let tile = fields.get(1).map(|text| parse_field(text)).transpose()?;
    if tile.is_some_and(|tile| tile >= tile_count) {
        return Ok(Interpretation::NoSuchTile);
    }
    match fields.len() {
        1 | 2 => Ok(Interpretation::Device(MaskTarget { position, tile })),
        3 => Ok(Interpretation::TooManyFields),
        _ => Err(Crash(Interpretation::TooManyFields)),
    }
}

/// Parses one number of an entry as the driver does: with `std::stoul` in base 0, truncated to 32 bits. The driver does
/// not catch the exceptions of `std::stoul`.
fn parse_field(text: &[u8]) -> Result<u32, Crash> {
    match Number::parse(text, Base::ByPrefix).and_then(Number::unsigned) {
        Some(number) => Ok(number as u32),
        None => Err(Crash(Interpretation::Invalid)),
    }
}

/// Returns whether `mask` crashes the driver on a node that has every card and tile that the mask names.
fn can_mask_crash(mask: &[u8]) -> bool {
    let crashes = |span| parse_entry(&mask[span], Hierarchy::Composite, |_| Some(u32::MAX)).is_err();
    !is_mask_ignored(mask) && split_spans(mask, 0..mask.len(), b',').any(crashes)
}

/// Returns whether the mask has a binary number, such as `0b1`.
pub(super) fn has_binary_number(stage: &Stage) -> bool {
    let mut fields = stage.tokens().iter().flat_map(|token| stage.token_text(token).split(|&byte| byte == b'.'));
    fields.any(|text| Number::parse(text, Base::ByPrefix).is_some_and(|number| number.is_binary))
}
