//! Which devices each rank gets.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::offer::{Candidate, Offer};
use super::options::Policy;
use super::preferences::Preferences;
use super::solver::{self, Demand, Load};
use super::states::DeviceStates;
use crate::model::{Key, colliding};
use crate::sort::CompactSort;
use crate::topology::Topology;

/// Every way to use so many cards, whole or by tiles, is tried. No node has more cards with tiles.
const MOST_CONTESTED: usize = 8;

/// For each rank, positions in its offer.
type Chosen = Vec<Vec<usize>>;

/// Each offer must have as many open cards as its rank takes.
pub(super) fn choose(topology: &Topology, offers: &[Offer], states: &DeviceStates) -> Chosen {
    let table = Table::new(topology, offers, states);
    let by_policy = table.deal(false);
    let far_by_policy = table.far_ranks(&by_policy);
    if far_by_policy == 0 {
        return by_policy;
    }
    let closest = table.deal(true);
    if table.far_ranks(&closest) < far_by_policy { closest } else { by_policy }
}

/// Each device that several ranks have, with those ranks' positions in `offers`.
pub(super) fn shared<'a>(
    offers: &'a [Offer],
    chosen: impl IntoIterator<Item = &'a Vec<usize>>,
) -> Vec<(&'a Key, Vec<usize>)> {
    let mut users = Vec::new();
    for (rank, (offer, positions)) in offers.iter().zip(chosen).enumerate() {
        users.extend(offer.keys(positions).map(|key| (key, rank)));
    }
    users.compact_sort();
    let runs = colliding(&users, |(key, _)| key.as_str()).into_iter().filter(|run| run.len() > 1);
    runs.map(|run| (run[0].0, run.iter().map(|&(_, rank)| rank).collect())).collect()
}

/// The offers, with one number for each device that any of them has.
struct Table<'a> {
    offers: &'a [Offer],
    /// For each rank, the numbers of the devices in its offer.
    numbers: Vec<Rc<[usize]>>,
    /// By number.
    devices: Vec<&'a Candidate>,
    /// By number, whether the device may be taken at all, and what it bears already.
    is_open: Vec<bool>,
    loads: Vec<Load>,
    preferences: Preferences<'a>,
}

impl<'a> Table<'a> {
    fn new(topology: &'a Topology, offers: &'a [Offer], states: &DeviceStates) -> Self {
        let (mut numbers, mut devices, mut by_key) = (Vec::<Rc<[usize]>>::new(), Vec::new(), BTreeMap::new());
        for (rank, offer) in offers.iter().enumerate() {
            let number = |device: &'a Candidate| {
                *by_key.entry(&device.key).or_insert_with(|| {
                    devices.push(device);
                    devices.len() - 1
                })
            };
            numbers.push(match offers[..rank].iter().position(|other| other.has_devices_of(offer)) {
                Some(same) => numbers[same].clone(),
                None => offer.devices.iter().map(number).collect(),
            });
        }
        // A pinned rank gets the device that it would get on an idle node, whoever is on it.
        let may_move = offers.iter().all(|offer| !offer.terms.is_pinned);
        let load = |device: &&Candidate| if may_move { states.load(&device.key) } else { Load::default() };
        let loads: Vec<Load> = devices.iter().map(load).collect();
        let is_open = devices.iter().map(|device| states.is_open(&device.key)).collect();
        let preferences = Preferences::new(topology, offers, &devices, &loads, &states.links);
        Self { offers, numbers, devices, is_open, loads, preferences }
    }

    /// How many of the ranks that prefer near devices have none.
    fn far_ranks(&self, chosen: &Chosen) -> usize {
        let is_far = |&rank: &usize| {
            let offer = &self.offers[rank];
            let is_far_from = |&at: &usize| self.preferences.is_far(offer, self.numbers[rank][at]);
            offer.terms.prefers_near && offer.terms.count > 0 && chosen[rank].iter().all(is_far_from)
        };
        (0..chosen.len()).filter(is_far).count()
    }

    /// The ranks whose devices some other rank or program has too.
    fn crowded_ranks(&self, chosen: &Chosen) -> Vec<usize> {
        let is_claimed = |&rank: &usize| chosen[rank].iter().any(|&at| self.loads[self.numbers[rank][at]].programs > 0);
        let sharing = shared(self.offers, chosen).into_iter().flat_map(|(_, ranks)| ranks);
        sharing.chain((0..chosen.len()).filter(is_claimed)).collect()
    }

    /// With `go_near`, the ranks that prefer near devices go by `closest`.
    fn deal(&self, go_near: bool) -> Chosen {
        let mut chosen = self.assign(go_near, |device| !device.is_fallback_tile).unwrap_or_default();
        if self.crowded_ranks(&chosen).is_empty() {
            return chosen;
        }
        if let Some(apart) = self.without_cards_beside_their_tiles(go_near) {
            return apart;
        }
        // The cards that crowded ranks may choose from are dealt out by tiles. Others stay whole.
        let mut split = BTreeSet::new();
        loop {
            let known = split.len();
            for rank in self.crowded_ranks(&chosen) {
                let tiles = self.offers[rank].devices.iter().filter(|device| device.is_fallback_tile);
                split.extend(tiles.map(|tile| tile.key.card()));
            }
            if split.len() == known {
                return chosen;
            }
            let suits = |device: &Candidate| {
                if split.contains(device.key.card()) { !device.key.is_card() } else { !device.is_fallback_tile }
            };
            chosen = self.assign(go_near, suits).unwrap_or(chosen);
        }
    }

    /// Where one rank sees a card and another a tile of it, the card can serve only one of those kinds.
    fn without_cards_beside_their_tiles(&self, go_near: bool) -> Option<Chosen> {
        let is_tile_of = |card: &Key, other: &Candidate| other.key != *card && other.key.collides(card);
        let is_contested = |card: &&Key| {
            self.devices.iter().any(|other| is_tile_of(card, other))
                && self
                    .offers
                    .iter()
                    .flat_map(|offer| &*offer.devices)
                    .any(|other| !other.is_fallback_tile && is_tile_of(card, other))
        };
        let cards = self.devices.iter().map(|device| &device.key).filter(|key| key.is_card());
        let contested: Vec<&Key> = cards.filter(is_contested).collect();
        if !(1..=MOST_CONTESTED).contains(&contested.len()) {
            return None;
        }
        let attempt = |by_tiles: u32| {
            let suits = |device: &Candidate| match contested.iter().position(|card| card.collides(&device.key)) {
                Some(card) => device.key.is_card() != (by_tiles >> card & 1 == 1),
                None => true,
            };
            self.assign(go_near, |device| !device.is_fallback_tile && suits(device))
        };
        (0..1 << contested.len()).filter_map(attempt).find(|chosen| self.crowded_ranks(chosen).is_empty())
    }

    /// The best choice among the open devices that `suits` accepts. `None` if that leaves some rank too few.
    fn assign(&self, go_near: bool, suits: impl Fn(&Candidate) -> bool) -> Option<Chosen> {
        let mut demands = Vec::new();
        for (offer, numbers) in self.offers.iter().zip(&self.numbers) {
            let is_open = |&at: &usize| self.is_open[numbers[at]] && suits(&offer.devices[at]);
            let open: Vec<usize> = (0..numbers.len()).filter(is_open).collect();
            let count = offer.terms.count;
            if open.len() < count {
                return None;
            }
            let policy = if go_near && offer.terms.prefers_near { Policy::Closest } else { offer.terms.policy };
            let open: Vec<usize> = open.into_iter().map(|at| numbers[at]).collect();
            let mut options: Vec<(usize, i64)> =
                open.iter().copied().zip(self.preferences.costs(offer, policy, &open)).collect();
            let has_room = |&(number, _): &(usize, i64)| offer.terms.allows(self.loads[number].programs + 1);
            if options.iter().copied().filter(has_room).count() >= count {
                options.retain(has_room);
            }
            demands.push(Demand { options, count });
        }
        let positions = |(taken, numbers): (Vec<usize>, &Rc<[usize]>)| {
            (0..numbers.len()).filter(|&at| taken.contains(&numbers[at])).collect()
        };
        Some(solver::solve(&demands, &self.loads).into_iter().zip(&self.numbers).map(positions).collect())
    }
}
