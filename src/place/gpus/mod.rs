//! Decides which GPUs each rank gets. Start at [`assign_gpus`].
//!
//! The ranks may see different devices in different orders, so every offered device first gets one `DeviceId`. One
//! attempt at an assignment then has two steps: `costs.rs` gives each pair of a rank and a device a cost under the
//! rank's policy, and `solver.rs` finds the assignment that shares least and then costs least.
//!
//! Most placements need one attempt. More are made in two cases:
//!
//! - Ranks would share cards that have tiles. An Aurora node has 6 cards with 2 tiles each. Six ranks get a whole card
//!   each. Seven ranks would share a card, so the next attempt uses the 12 tiles instead.
//! - Round robin leaves bound ranks far from their GPUs. The policy `closest` is then tried too, and its result is used
//!   if fewer ranks are far.

mod costs;
mod sets;
mod solver;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::costs::CostModel;
use self::solver::Demand;
use super::index::{ByDevice, ByOffer, CandidateIndex, DeviceId, IndexVec, OfferIndex, Position};
use super::offer::{Candidate, Offer};
use super::options::Policy;
use super::states::{DeviceStates, Load};
use crate::model::{Key, group_colliding_keys};
use crate::sort::CompactSort;
use crate::topology::Topology;

/// The most cards for which every combination of "whole" and "by tiles" is tried. No node has more cards with tiles.
const MAX_MIXED_CARDS: usize = 8;

/// The devices that each rank gets, in ascending order.
type GpusByOffer = ByOffer<Vec<CandidateIndex>>;

/// Returns the devices that each rank gets. If the ranks cannot be kept apart, they share the devices evenly.
///
/// Each offer must have at least as many allowed primary candidates as its rank takes. `place` checks that first.
pub(super) fn assign_gpus(topology: &Topology, offers: &[Offer], states: &DeviceStates) -> GpusByOffer {
    let assigner = GpuAssigner::new(topology, offers, states);
    let by_policy = assigner.assign(Strategy::OwnPolicy);
    let far_by_policy = assigner.count_far_ranks(&by_policy);
    if far_by_policy == 0 {
        return by_policy;
    }
    let closest = assigner.assign(Strategy::PreferClosest);
    if assigner.count_far_ranks(&closest) < far_by_policy { closest } else { by_policy }
}

/// A device that several ranks use. A rank that uses a part of a card counts as sharing with one that uses the card.
pub(super) struct SharedDevice<'a> {
    pub key: &'a Key,
    /// At least two ranks.
    pub ranks: Vec<OfferIndex>,
}

/// Returns the devices that several ranks use. `gpus` yields the devices of each of the `offers` in turn.
pub(super) fn shared_devices<'a>(
    offers: &'a [Offer],
    gpus: impl IntoIterator<Item = &'a Vec<CandidateIndex>>,
) -> Vec<SharedDevice<'a>> {
    let mut uses = Vec::new();
    for (rank, devices) in OfferIndex::all(offers.len()).zip(gpus) {
        uses.extend(offers[rank].keys(devices).map(|key| (key, rank)));
    }
    uses.compact_sort();
    group_colliding_keys(&uses, |(key, _)| key.as_str())
        .into_iter()
        .filter(|group| group.len() > 1)
        .map(|group| SharedDevice { key: group[0].0, ranks: group.iter().map(|&(_, rank)| rank).collect() })
        .collect()
}

/// Which policy the ranks follow in one attempt.
#[derive(Clone, Copy)]
enum Strategy {
    /// Every rank follows the policy in its offer.
    OwnPolicy,
    /// Ranks with `prefers_near` follow `closest`, and the others follow the policy in their offers.
    PreferClosest,
}

/// The offers, with one `DeviceId` for each device that any of them has.
struct GpuAssigner<'a> {
    offers: &'a [Offer],
    /// For each rank, the id of each of its candidates. Ranks with the same candidates share one list.
    ids: ByOffer<Rc<IndexVec<CandidateIndex, DeviceId>>>,
    /// Each device as the first offer that names it describes it.
    devices: ByDevice<&'a Candidate>,
    /// Whether each device may be taken at all.
    is_allowed: ByDevice<bool>,
    loads: ByDevice<Load>,
    cost_model: CostModel<'a>,
}

impl<'a> GpuAssigner<'a> {
    fn new(topology: &'a Topology, offers: &'a [Offer], states: &DeviceStates) -> Self {
        let mut ids: ByOffer<Rc<IndexVec<CandidateIndex, DeviceId>>> = ByOffer::new();
        let mut devices = ByDevice::new();
        let mut id_by_key = BTreeMap::new();
        for offer in offers {
            let id_of = |device: &'a Candidate| *id_by_key.entry(&device.key).or_insert_with(|| devices.push(device));
            let earlier_twin = ids.indices().find(|&earlier| offers[earlier].has_same_candidates(offer));
            let own_ids = match earlier_twin {
                Some(earlier) => ids[earlier].clone(),
                None => Rc::new(offer.candidates.iter().map(id_of).collect()),
            };
            ids.push(own_ids);
        }
        // A pinned rank must get the device that it would get on an idle node. Another rank that moves to avoid a claim
        // could take that device, so one pinned rank makes all devices look idle to all the ranks.
        let is_any_pinned = offers.iter().any(|offer| offer.settings.is_pinned);
        let load = |device: &&Candidate| if is_any_pinned { Load::default() } else { states.load(&device.key) };
        let loads: ByDevice<Load> = devices.iter().map(load).collect();
        let is_allowed = devices.iter().map(|device| states.is_allowed(&device.key)).collect();
        let cost_model = CostModel::new(topology, offers, &devices, &loads, &states.links);
        Self { offers, ids, devices, is_allowed, loads, cost_model }
    }

    /// Returns how many ranks prefer near devices, but are far from all the devices that they get.
    fn count_far_ranks(&self, gpus: &GpusByOffer) -> usize {
        let is_far = |&rank: &OfferIndex| {
            let offer = &self.offers[rank];
            offer.settings.prefers_near
                && offer.settings.device_count > 0
                && gpus[rank].iter().all(|&device| self.cost_model.is_far(offer, self.ids[rank][device]))
        };
        gpus.indices().filter(is_far).count()
    }

    /// Returns the ranks that share a device with another rank, or with a program that has claimed it. A rank may
    /// appear more than once.
    fn sharing_ranks(&self, gpus: &GpusByOffer) -> Vec<OfferIndex> {
        let has_claimed_device =
            |&rank: &OfferIndex| gpus[rank].iter().any(|&device| self.loads[self.ids[rank][device]].programs > 0);
        let with_other_ranks = shared_devices(self.offers, gpus.iter()).into_iter().flat_map(|device| device.ranks);
        with_other_ranks.chain(gpus.indices().filter(has_claimed_device)).collect()
    }

    /// Assigns whole cards if that keeps the ranks apart, and otherwise splits cards into their tiles.
    fn assign(&self, strategy: Strategy) -> GpusByOffer {
        let mut gpus = self.solve(strategy, |device| !device.is_fallback_tile).unwrap_or_else(ByOffer::new);
        if self.sharing_ranks(&gpus).is_empty() {
            return gpus;
        }
        if let Some(unshared) = self.assign_with_mixed_cards(strategy) {
            return unshared;
        }
        // Split every card that a sharing rank could choose, and solve again. That may make other ranks share, so
        // repeat until there is no further card to split. The cards that only other ranks can choose stay whole.
        let mut split_cards = BTreeSet::new();
        loop {
            let split_before = split_cards.len();
            for rank in self.sharing_ranks(&gpus) {
                let tiles = self.offers[rank].candidates.iter().filter(|device| device.is_fallback_tile);
                split_cards.extend(tiles.map(|tile| tile.key.card()));
            }
            if split_cards.len() == split_before {
                return gpus;
            }
            let may_use = |device: &Candidate| {
                if split_cards.contains(device.key.card()) {
                    !device.key.is_whole_card()
                } else {
                    !device.is_fallback_tile
                }
            };
            if let Some(with_tiles) = self.solve(strategy, may_use) {
                gpus = with_tiles;
            }
        }
    }

    /// Handles "mixed" cards, which one rank sees whole while another rank's mask shows a tile of the same card.
    ///
    /// The solver treats a card and its tile as unrelated devices, and may assign both. So this function tries each way
    /// of using every mixed card either whole or by tiles, and returns the first result in which no rank shares.
    /// Returns `None` if there is no such result, or no mixed card.
    fn assign_with_mixed_cards(&self, strategy: Strategy) -> Option<GpusByOffer> {
        let cards = self.devices.iter().map(|device| &device.key).filter(|key| key.is_whole_card());
        let mixed_cards: Vec<&Key> = cards.filter(|card| self.has_primary_tile(card)).collect();
        if !(1..=MAX_MIXED_CARDS).contains(&mixed_cards.len()) {
            return None;
        }
        // Bit n of `split_bits` says that mixed card n is used by tiles.
        for split_bits in 0..1_u32 << mixed_cards.len() {
            let has_right_form = |key: &Key| match mixed_cards.iter().position(|card| card.collides(key)) {
                Some(bit) if split_bits & (1 << bit) != 0 => !key.is_whole_card(),
                Some(_) => key.is_whole_card(),
                None => true,
            };
            let may_use = |device: &Candidate| !device.is_fallback_tile && has_right_form(&device.key);
            let Some(gpus) = self.solve(strategy, may_use) else { continue };
            if self.sharing_ranks(&gpus).is_empty() {
                return Some(gpus);
            }
        }
        None
    }

    /// Returns whether some rank offers a tile of `card` as a device in its own right, and not as a fallback.
    fn has_primary_tile(&self, card: &Key) -> bool {
        let is_tile = |key: &Key| key != card && key.collides(card);
        // The first test is implied by the second, but is much cheaper when there are many ranks.
        self.devices.iter().any(|device| is_tile(&device.key))
            && self.offers.iter().flat_map(Offer::primary_keys).any(is_tile)
    }

    /// Makes one attempt, with only the allowed devices that `may_use` accepts. Returns `None` if that leaves some rank
    /// too few devices.
    fn solve(&self, strategy: Strategy, may_use: impl Fn(&Candidate) -> bool) -> Option<GpusByOffer> {
        let mut demands = Vec::new();
        for (offer, ids) in self.offers.iter().zip(self.ids.iter()) {
            let is_usable =
                |&device: &CandidateIndex| self.is_allowed[ids[device]] && may_use(&offer.candidates[device]);
            let usable: Vec<DeviceId> = ids.indices().filter(is_usable).map(|device| ids[device]).collect();
            if usable.len() < offer.settings.device_count {
                return None;
            }
            demands.push(self.demand(offer, strategy, &usable));
        }
        let to_candidates = |(assigned, ids): (Vec<DeviceId>, &Rc<IndexVec<CandidateIndex, DeviceId>>)| {
            ids.indices().filter(|&device| assigned.contains(&ids[device])).collect()
        };
        Some(solver::solve(&demands, &self.loads).into_iter().zip(self.ids.iter()).map(to_candidates).collect())
    }

    /// Returns what the solver needs to know about a rank that chooses among the `usable` devices.
    fn demand(&self, offer: &Offer, strategy: Strategy, usable: &[DeviceId]) -> Demand {
        let settings = offer.settings;
        let policy = match strategy {
            Strategy::PreferClosest if settings.prefers_near => Policy::Closest,
            _ => settings.policy,
        };
        let costs = self.cost_model.costs(offer, policy, usable);
        let mut choices: Vec<_> =
            usable.iter().zip(costs).map(|(&device, cost)| solver::Choice { device, cost }).collect();

        // Leave out the devices on which claims have reached the rank's sharing limit. If too few would remain, keep
        // them all: the rank then gets a full device, and `sharing.rs` refuses it with a message that names the holder.
        let has_room = |choice: &solver::Choice| settings.allows(self.loads[choice.device].programs + 1);
        if choices.iter().filter(|choice| has_room(choice)).count() >= settings.device_count {
            choices.retain(has_room);
        }
        Demand { choices, count: settings.device_count }
    }
}
