//! What is known about the node's devices beyond the ranks' offers: who is using them, which do not work, and how they
//! are linked.
//!
//! The tool fills in [`DeviceStates`] from its ledger and from the drivers. The library reads neither, so it passes the
//! default, in which every device is free.

use std::fmt;

use crate::model::{Device, Key, Link};
use crate::text::parse_decimal;

/// A running program's hold on a device.
#[derive(Clone)]
pub(crate) struct Claim {
    pub key: Key,
    /// The program's process id. `None` for a process in another PID namespace.
    pub holder: Option<u32>,
}

/// The states of the node's devices. A card's state applies to its parts too, and a part's state to its card.
#[derive(Clone, Default)]
pub(crate) struct DeviceStates {
    /// The devices that this user's other programs hold. A rank that would share one without `--share` is refused.
    pub claims: Vec<Claim>,
    /// Under `--wait`, the devices that the rank must go on waiting for, such as those that an earlier program in the
    /// queue could use. These devices count as full.
    pub must_wait_for: Vec<Key>,
    /// The devices that somebody else is using. A busy device is taken only if too few others are free.
    pub busy: Vec<Key>,
    /// The devices that somebody else may be using. These are taken after the idle devices, and before the busy ones.
    pub maybe_busy: Vec<Key>,
    /// The devices that do not work, and that are never taken.
    pub unusable: Vec<Key>,
    /// If the rank runs inside another program's claim, the devices of that claim. No other devices are taken.
    pub enclosing_claim: Option<Vec<Key>>,
    /// The NVLinks, which only NVML knows. The links that sysfs shows are in the offers instead.
    pub links: Vec<LinkWidth>,
    /// Whether the rank is going to claim its own devices. A claim keeps it apart from ranks that it knows nothing
    /// about.
    pub will_claim: bool,
}

impl DeviceStates {
    /// Returns whether a rank may take the device at all: the device works, and lies within any enclosing claim. An
    /// allowed device may still be claimed or busy.
    pub(crate) fn is_allowed(&self, key: &Key) -> bool {
        let is_in_claim = |claimed: &Vec<Key>| claimed.iter().any(|claimed_key| claimed_key.contains(key));
        !key.collides_with_any(&self.unusable) && self.enclosing_claim.as_ref().is_none_or(is_in_claim)
    }

    /// Returns the claims on the device itself, on its card, or on a part of it.
    pub(super) fn claims_on<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Claim> {
        self.claims.iter().filter(|claim| claim.key.collides(key))
    }

    pub(super) fn load(&self, key: &Key) -> Load {
        let programs =
            if key.collides_with_any(&self.must_wait_for) { Load::FULL } else { self.claims_on(key).count() };
        let outside_use = if key.collides_with_any(&self.busy) {
            OutsideUse::Busy
        } else if key.collides_with_any(&self.maybe_busy) {
            OutsideUse::MaybeBusy
        } else {
            OutsideUse::Idle
        };
        Load { programs, outside_use }
    }
}

/// How heavily a device is used before any rank is placed on it. A lower load is better, and the default is an idle
/// device.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Load {
    /// How many of the user's programs have claimed the device.
    pub programs: usize,
    /// Decides between devices with equally many programs.
    pub outside_use: OutsideUse,
}

impl Load {
    /// The number of programs on a device that counts as full. The solver counts no more than this many, which keeps
    /// its costs within 64 bits.
    pub(super) const FULL: usize = 1 << 12;
}

/// Whether somebody else is using a device. The solver multiplies the value by a cost weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OutsideUse {
    #[default]
    Idle = 0,
    MaybeBusy = 1,
    Busy = 2,
}

/// A direct connection (XGMI or NVLink) between two cards.
#[derive(Clone)]
pub(crate) struct LinkWidth {
    pub(super) one: Key,
    pub(super) other: Key,
    /// How many links run side by side.
    pub(super) width: u32,
}

impl LinkWidth {
    /// Returns each connection among `cards` once. `links` has each card's links, whose peers are positions in `cards`.
    ///
    /// The result is empty if all pairs of cards are linked alike, as through NVSwitches. No set of cards is then
    /// better than another.
    pub(crate) fn among(cards: &[&Device], links: &[Option<Vec<Link>>]) -> Vec<Self> {
        let mut widths = Vec::new();
        for (position, (card, links)) in cards.iter().zip(links).enumerate() {
            for link in links.iter().flatten().filter(|link| link.peer > position) {
                widths.push(Self {
                    one: Key::from_device(card),
                    other: Key::from_device(cards[link.peer]),
                    width: link.count.unwrap_or(1),
                });
            }
        }
        let pairs = cards.len() * cards.len().saturating_sub(1) / 2;
        if widths.len() == pairs && widths.iter().all(|link| link.width == widths[0].width) {
            widths.clear();
        }
        widths
    }

    /// Parses `KEY~KEY~WIDTH`, which is how `Display` writes a link into an offer.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (one, rest) = text.split_once('~')?;
        let (other, width) = rest.split_once('~')?;
        Some(Self { one: Key::parse(one)?, other: Key::parse(other)?, width: parse_decimal(width)? })
    }
}

impl fmt::Display for LinkWidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}~{}~{}", self.one.as_str(), self.other.as_str(), self.width)
    }
}
