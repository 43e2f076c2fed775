//! The devices of all of a node's ranks, which is all that one rank needs to know about the others' places.
//!
//! The first rank of a meeting sends this to the others in place of all the offers, which would make the traffic grow
//! with the square of the number of ranks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::offer::{self, Offer};
use super::plan::Assignment;
use super::states::DeviceStates;
use crate::model::{Device, Key};

#[derive(Clone)]
#[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct JobDevices {
    /// Each device that some rank could have taken, with its model, in the order of the offers.
    offered: Vec<(Key, String)>,
    /// By local rank, the positions in `offered` of the rank's devices. A rank that is not in the plan has none.
    by_rank: Vec<Vec<usize>>,
    /// How many ranks are in the plan.
    pub(super) ranks: usize,
    /// The ranks have exchanged offers, and have not merely assumed each other's.
    pub(super) is_exchanged: bool,
    /// Every rank of the node is in the plan.
    pub(super) is_complete: bool,
    /// The node's devices that do not work.
    pub(super) unusable: Vec<Key>,
}

impl JobDevices {
    pub(super) fn new(offers: &[Offer], plan: &[Assignment], states: &DeviceStates, is_exchanged: bool) -> Self {
        let (mut offered, mut positions, mut by_rank) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (at, (offer, assignment)) in offers.iter().zip(plan).enumerate() {
            if at == 0 || !offer.has_devices_of(&offers[at - 1]) {
                for device in offer.devices.iter() {
                    positions.entry(&device.key).or_insert_with(|| {
                        offered.push((device.key.clone(), device.model.clone()));
                        offered.len() - 1
                    });
                }
            }
            by_rank.resize(by_rank.len().max(offer.position + 1), Vec::new());
            by_rank[offer.position] = offer.keys(&assignment.devices).map(|key| positions[key]).collect();
        }
        let (is_complete, unusable) = (offer::are_complete(offers), states.unusable.clone());
        Self { offered, by_rank, ranks: offers.len(), is_exchanged, is_complete, unusable }
    }

    /// The key and the model of each of a local rank's devices.
    fn of_rank(&self, rank: usize) -> impl Iterator<Item = &(Key, String)> {
        self.by_rank.get(rank).into_iter().flatten().filter_map(|&at| self.offered.get(at))
    }

    pub(crate) fn keys_of(&self, rank: usize) -> impl Iterator<Item = &Key> {
        self.of_rank(rank).map(|(key, _)| key)
    }

    /// The key and the model of every rank's devices in turn.
    pub(super) fn in_use(&self) -> impl Iterator<Item = &(Key, String)> {
        (0..self.by_rank.len()).flat_map(|rank| self.of_rank(rank))
    }

    /// How many ranks use this device, its card or a part of it.
    pub(super) fn ranks_on(&self, key: &Key) -> usize {
        (0..self.by_rank.len()).filter(|&rank| self.keys_of(rank).any(|its| its.collides(key))).count()
    }

    /// What the binding `rank` needs: the ordinals in `listed` of every local rank's devices in turn, with `None` for a
    /// device that the list lacks.
    ///
    /// The result goes up to the last rank with a device, or covers `ranks` ranks if that is more. A rank that is
    /// missing, or that has no device, is given the first devices that are left, so that the later ranks keep their
    /// positions.
    pub(super) fn ordinals_by_rank(&self, listed: &[Device], ranks: usize) -> Arc<[Option<usize>]> {
        let keys: Vec<Key> = listed.iter().map(Key::from_device).collect();
        let ordinals: BTreeMap<&Key, usize> = keys.iter().zip(0..).collect();
        let ordinal = |key: &Key| ordinals.get(key).copied();
        let mut taken: BTreeSet<usize> = self.in_use().filter_map(|(key, _)| ordinal(key)).collect();
        let usable =
            self.offered.iter().map(|(key, _)| key).chain(&keys).filter(|key| !key.collides_with_any(&self.unusable));
        let mut left = usable.filter_map(ordinal).filter(|&ordinal| taken.insert(ordinal)).fuse();

        let last = self.by_rank.iter().rposition(|devices| !devices.is_empty());
        let (known, count) = last.map_or((0, 0), |last| (last + 1, self.by_rank[last].len()));
        let own_or_left = |rank| match self.keys_of(rank).map(ordinal).collect::<Vec<_>>() {
            own if own.is_empty() => (0..count).map(|_| left.next()).collect(),
            own => own,
        };
        (0..known.max(ranks)).flat_map(own_or_left).collect()
    }
}
