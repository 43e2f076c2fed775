//! The variables that Level Zero and SYCL read, and what those that are no masks do.

use super::mask;
use super::products::which_are_max;
use crate::model::{Code, Doubt, Env, Node};
use crate::text::quoted;

pub(super) const MASK: &str = "ZE_AFFINITY_MASK";
pub(super) const HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";
pub(super) const ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";
pub(crate) const SYCL_SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";
pub(super) const OLD_SYCL_FILTER: &str = "SYCL_DEVICE_FILTER";
pub(super) const PRELOAD_FILTER: &str = "UR_LOADER_PRELOAD_FILTER";
/// These filter SYCL's devices by facts that only it knows, or choose its back ends.
pub(super) const SYCL_OVERRIDES: [&str; 2] = ["SYCL_DEVICE_ALLOWLIST", "UR_ADAPTERS_FORCE_LOAD"];

// Of each of these groups the driver takes the first that is set, even if it is empty.
pub(super) const MASKS: [&str; 3] = ["NEO_L0_ZE_AFFINITY_MASK", "NEO_ZE_AFFINITY_MASK", MASK];
pub(super) const ORDERS: [&str; 3] =
    ["NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER", "NEO_ZE_ENABLE_PCI_ID_DEVICE_ORDER", ORDER];
pub(super) const ENGINES: [&str; 3] = ["NEO_L0_ZEX_NUMBER_OF_CCS", "NEO_ZEX_NUMBER_OF_CCS", "ZEX_NUMBER_OF_CCS"];

/// These change which driver libraries the loader takes, or their order.
pub(super) const LOADER_OVERRIDES: [&str; 2] = ["ZE_ENABLE_ALT_DRIVERS", "ZEL_DRIVERS_ORDER"];

/// Whether Level Zero's devices are cards or tiles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hierarchy {
    /// Each tile is a device.
    Flat,
    /// As `Flat`, but a tile knows its card.
    Combined,
    /// Each card is a device, and its tiles are sub-devices.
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

    /// Any spelling but the exact one silently means the default.
    pub(super) fn named(env: &Env) -> Option<Self> {
        let value = env.get(HIERARCHY)?;
        Self::ALL.into_iter().find(|hierarchy| hierarchy.as_str().as_bytes() == value)
    }

    /// The first card found, before any sorting, chooses the default for the whole process.
    pub(super) fn in_force(node: &Node, env: &Env) -> Self {
        match Self::named(env) {
            Some(named) => named,
            None if which_are_max(node).first() == Some(&true) => Self::Flat,
            None => Self::Composite,
        }
    }
}

/// Whether `ZEX_NUMBER_OF_CCS` has the form that the product wants. A bad value removes every device.
fn is_engine_count(value: &[u8], is_max: bool) -> bool {
    let is_count = |text: &[u8]| matches!(text, b"1" | b"2" | b"4");
    let is_pair = |entry: &[u8]| match entry {
        [card @ .., b':', count] => matches!(card, [b'0'..=b'9'] | [b'1'..=b'9', b'0'..=b'9']) && is_count(&[*count]),
        _ => false,
    };
    matches!(value, b"" | b"default")
        || if is_max { value.split(|&byte| byte == b',').all(is_pair) } else { is_count(value) }
}

/// `are_max` says of each card whether it is a Data Center GPU Max.
pub(super) fn override_doubt(env: &Env, are_max: &[bool]) -> Option<Doubt> {
    let suits_all = |value| are_max.iter().all(|&is_max| is_engine_count(value, is_max));
    let (name, value) = match env.first_of(&ENGINES) {
        Some((name, value)) if !suits_all(value) => (name, value),
        _ => env.first_of(&LOADER_OVERRIDES)?,
    };
    let message = format!("{name} is {}, and only Level Zero knows which devices that leaves", quoted(value));
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name))
}

pub(super) fn crashing_variable(env: &Env) -> Option<&'static str> {
    if let Some((name, _)) = env.first_of(&MASKS).filter(|(_, value)| mask::can_crash(value)) {
        return Some(name);
    }
    let (name, value) = env.first_of(&ENGINES)?;
    (!is_engine_count(value, true) && !is_engine_count(value, false)).then_some(name)
}
