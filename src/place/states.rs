//! What is known about the node's devices beyond the ranks' offers: who is using them, and which do not work.
//!
//! The tool fills this in from its ledger and from the drivers. The library reads neither, so it uses the default, in
//! which every device is free.

use super::links::LinkWidth;
use super::solver::Load;
use crate::model::Key;

/// A running program's hold on a device.
#[derive(Clone)]
pub(crate) struct Claim {
    pub key: Key,
    /// There is none for a process of another PID namespace.
    pub holder: Option<u32>,
}

/// The states of the node's devices. A card's state applies to its parts too, and a part's state to its card.
#[derive(Clone, Default)]
pub(crate) struct DeviceStates {
    /// The devices that this user's other programs hold. A rank that would share one unasked is refused.
    pub claims: Vec<Claim>,
    /// The devices that a waiter must go on waiting for, such as those that an earlier waiter could use.
    pub awaited: Vec<Key>,
    /// The devices that somebody else is using. They are taken only if too few others are free.
    pub busy: Vec<Key>,
    /// The devices that somebody else may be using. They come after the idle devices, and before the busy ones.
    pub maybe_busy: Vec<Key>,
    /// The devices that do not work. They are never taken.
    pub unusable: Vec<Key>,
    /// Inside another program's claim, the devices of that claim. No others are taken.
    pub enclosing_claim: Option<Vec<Key>>,
    /// The NVLinks, which only NVML knows.
    pub links: Vec<LinkWidth>,
    /// The rank is going to claim its own devices, which keeps it apart from ranks that it knows nothing about.
    pub will_claim: bool,
}

impl DeviceStates {
    /// Whether a rank may take the device at all.
    pub(crate) fn is_open(&self, key: &Key) -> bool {
        let is_in_claim = |claimed: &Vec<Key>| claimed.iter().any(|its| its.contains(key));
        !key.collides_with_any(&self.unusable) && self.enclosing_claim.as_ref().is_none_or(is_in_claim)
    }

    /// The claims that are in the device's way.
    pub(super) fn claims_on<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Claim> {
        self.claims.iter().filter(|claim| claim.key.collides(key))
    }

    pub(super) fn load(&self, key: &Key) -> Load {
        Load {
            programs: if key.collides_with_any(&self.awaited) { Load::FULL } else { self.claims_on(key).count() },
            reluctance: match (key.collides_with_any(&self.busy), key.collides_with_any(&self.maybe_busy)) {
                (true, _) => 2,
                (false, true) => 1,
                (false, false) => 0,
            },
        }
    }
}
