//! What each device costs a rank under its policy.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::cpus;
use super::links::{LinkMatrix, LinkWidth};
use super::offer::{self, Candidate, Offer};
use super::options::Policy;
use super::solver::Load;
use crate::model::{CpuSet, Location};
use crate::sort::CompactSort;
use crate::topology::{LOCAL, Topology};

/// Each of these outweighs all that a node's ranks can have of the next.
const DISTANCE: i64 = 1 << 27;
const OFF_ITS_SHARE: i64 = 1 << 13;
const NOT_ITS_TURN: i64 = 1;

/// The offered devices in their places. They go by their numbers, which are their positions in `devices`.
pub(super) struct Preferences<'a> {
    topology: &'a Topology,
    offers: &'a [Offer],
    are_complete: bool,
    devices: Vec<&'a Candidate>,
    loads: Vec<Load>,
    links: Option<LinkMatrix>,
    locations: Vec<&'a Location>,
    near: Vec<CpuSet>,
    /// Each device's share of the CPUs, which only `closest` needs.
    shares: OnceCell<Vec<CpuSet>>,
    /// Most of a job's ranks have the same devices, so the results of `bundled` and `spread` are kept.
    bundles: Memo<(Vec<usize>, usize, usize, bool)>,
    spreads: Memo<(Vec<usize>, usize)>,
}

/// Lists of devices that have been worked out, by what they depend on.
struct Memo<K>(RefCell<BTreeMap<K, Rc<[usize]>>>);

impl<K: Ord> Memo<K> {
    fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    fn get(&self, key: K, work_out: impl FnOnce() -> Vec<usize>) -> Rc<[usize]> {
        self.0.borrow_mut().entry(key).or_insert_with(|| work_out().into()).clone()
    }
}

impl<'a> Preferences<'a> {
    pub(super) fn new(
        topology: &'a Topology,
        offers: &'a [Offer],
        devices: &[&'a Candidate],
        loads: &[Load],
        nvlinks: &[LinkWidth],
    ) -> Self {
        let locations: Vec<_> = devices.iter().map(|device| topology.location(topology.card_at(device.pci))).collect();
        let keys: Vec<_> = devices.iter().map(|device| &device.key).collect();
        Self {
            topology,
            offers,
            are_complete: offer::are_complete(offers),
            devices: devices.to_vec(),
            loads: loads.to_vec(),
            links: LinkMatrix::new(&keys, offers.iter().flat_map(|offer| &offer.links).chain(nvlinks)),
            near: locations.iter().map(|location| topology.near_cpus(location)).collect(),
            locations,
            shares: OnceCell::new(),
            bundles: Memo::new(),
            spreads: Memo::new(),
        }
    }

    pub(super) fn is_far(&self, offer: &Offer, device: usize) -> bool {
        offer.affinity.is_known_disjoint(&self.near[device])
    }

    /// One cost for each of the `open` devices, which are at least as many as the rank takes.
    pub(super) fn costs(&self, offer: &Offer, policy: Policy, open: &[usize]) -> Vec<i64> {
        let count = offer.terms.count;
        if count == 0 {
            return vec![0; open.len()];
        }
        if policy == Policy::Closest {
            return self.by_distance(offer, open);
        }
        let cost = |is_preferred: bool| if is_preferred { 0 } else { NOT_ITS_TURN };
        if !offer.preferred.is_empty() {
            let is_preferred =
                |device: usize| offer.keys(&offer.preferred).any(|key| key.collides(&self.devices[device].key));
            return open.iter().map(|&device| cost(is_preferred(device))).collect();
        }
        let bundled = if offer.terms.is_map || count == 1 { open.into() } else { self.bundled(offer, open) };
        let bundles = bundled.len() / count;
        let preferred = match policy {
            Policy::Spread => {
                let (turn, ranks) = self.among_the_like(offer);
                let firsts: Vec<usize> = bundled.chunks_exact(count).map(|bundle| bundle[0]).collect();
                let chosen = self.spreads.get((firsts.clone(), ranks), || self.spread(&firsts, ranks));
                chosen[turn % chosen.len()]
            }
            _ => policy.preferred_slot(offer.rank, offer.size, bundles),
        };
        open.iter().map(|device| cost(bundled[preferred * count..][..count].contains(device))).collect()
    }

    /// A rank's number among those that have its devices, and how many they are. Missing ranks are taken to have them.
    fn among_the_like(&self, offer: &Offer) -> (usize, usize) {
        if !self.are_complete {
            return (offer.rank, offer.size.unwrap_or(offer.rank + 1));
        }
        let alike = self.offers.iter().filter(|other| other.has_devices_of(offer));
        (alike.clone().filter(|other| other.rank < offer.rank).count(), alike.count())
    }

    fn by_distance(&self, offer: &Offer, open: &[usize]) -> Vec<i64> {
        let (cpus, nodes) = (&offer.affinity, self.topology.nodes_of(&offer.affinity));
        let shares = self.shares.get_or_init(|| {
            let shares = cpus::shares(self.topology);
            self.devices.iter().map(|device| cpus::share_of(self.topology, &shares, device)).collect()
        });
        let most_near =
            open.iter().map(|&device| self.locations[device].cpus.intersection_len(cpus)).max().unwrap_or(0);
        let most_held = open.iter().map(|&device| shares[device].intersection_len(cpus)).max().unwrap_or(0);
        let cost = |&device: &usize| {
            // Half as many CPUs as near any other device will do. So a odd CPU does not count, while a cpuset that
            // trims one NUMA node changes nothing.
            let near = self.locations[device].cpus.intersection_len(cpus);
            let distance = if near > 0 && 2 * near >= most_near {
                LOCAL
            } else {
                self.topology.distance(&nodes, self.locations[device].numa).max(LOCAL + 1)
            };
            // A rank bound widely covers several shares, which then tie even if a cpuset has trimmed some.
            let held = shares[device].intersection_len(cpus);
            let is_on_share = held == most_held || 2 * held > shares[device].len();
            let misfit = i64::from(!is_on_share) + i64::from(self.is_far(offer, device));
            i64::from(distance) * DISTANCE + misfit * OFF_ITS_SHARE
        };
        let mut costs: Vec<i64> = open.iter().map(cost).collect();
        // The solver deals ties out in turn. That keeps only those ranks apart that it knows of, and ignores links.
        let count = offer.terms.count;
        if !self.are_complete || count > 1 {
            let least = costs.iter().copied().min().unwrap_or(0);
            let mut ties: Vec<usize> = (0..open.len()).filter(|&at| costs[at] == least).map(|at| open[at]).collect();
            if (2..=ties.len()).contains(&count) {
                ties = self.bundled(offer, &ties).to_vec();
            }
            let own: Vec<usize> =
                ties.iter().copied().cycle().skip(offer.rank * count % ties.len()).take(count).collect();
            (0..open.len()).filter(|&at| own.contains(&open[at])).for_each(|at| costs[at] -= NOT_ITS_TURN);
        }
        costs
    }

    fn are_neighbours(&self, one: usize, other: usize) -> bool {
        let (one, other) = (self.locations[one], self.locations[other]);
        one.numa == other.numa && one.cpus == other.cpus
    }

    fn are_on_one_card(&self, one: usize, other: usize) -> bool {
        self.devices[one].key.card() == self.devices[other].key.card()
    }

    /// The `open` devices in bundles of as many as the rank takes, one bundle after another. Some may be left over.
    ///
    /// Devices that other programs are using are left out while the others are enough for all the ranks. The best bundles
    /// come first, one for each rank, and those are in the order of the list.
    fn bundled(&self, offer: &Offer, open: &[usize]) -> Rc<[usize]> {
        let (count, ranks, knows_size) =
            (offer.terms.count, offer.size.unwrap_or(offer.rank + 1), offer.size.is_some());
        self.bundles.get((open.to_vec(), count, ranks, knows_size), || self.bundle(open, count, ranks, knows_size))
    }

    fn bundle(&self, open: &[usize], count: usize, ranks: usize, knows_size: bool) -> Vec<usize> {
        let mut loads: Vec<Load> = open.iter().map(|&device| self.loads[device]).collect();
        loads.compact_sort();
        let highest = loads[(ranks * count).min(open.len()) - 1];
        let best: Vec<usize> = open.iter().copied().filter(|&device| self.loads[device] <= highest).collect();

        let mut bundles = self.bundles_by_position(&best, count);
        // With no local size, every rank must arrive at the same order whatever its own number is.
        let in_use = if knows_size { ranks.min(bundles.len()) } else { 1 };
        if let Some(links) = &self.links {
            // The slowest rank sets a job's pace, so neighbours are given up only if the worst-linked rank gains.
            let by_links = self.bundles_by_links(links, best, count);
            let worst = |bundles: &[Vec<usize>]| bundles[..in_use].iter().map(|bundle| links.inside(bundle)).min();
            if worst(&by_links) > worst(&bundles) {
                bundles = by_links;
            }
        }
        bundles[..in_use].compact_sort_by_key(|bundle| open.iter().position(|device| bundle.contains(device)));
        bundles.concat()
    }

    /// Bundles of `count` devices, the best-linked first.
    fn bundles_by_links(&self, links: &LinkMatrix, mut rest: Vec<usize>, count: usize) -> Vec<Vec<usize>> {
        let mut bundles = Vec::new();
        while let Some(usual) = self.bundles_by_position(&rest, count).into_iter().next() {
            let best = links.best_set(&rest, count, usual);
            rest.retain(|device| !best.contains(device));
            bundles.push(best);
        }
        bundles
    }

    /// Bundles of `count` devices by where the devices sit. Those on one card come first, then those near the same CPUs,
    /// and then those that are merely next to each other by index. Each kind is in the order of `devices`.
    fn bundles_by_position(&self, devices: &[usize], count: usize) -> Vec<Vec<usize>> {
        let mut rest = devices.to_vec();
        rest.compact_sort_by_key(|&device| (self.devices[device].pci, self.devices[device].key.part()));
        let bonds: [fn(&Self, usize, usize) -> bool; 3] = [Self::are_on_one_card, Self::are_neighbours, |_, _, _| true];
        let mut bundles = Vec::new();
        for are_bound in bonds {
            let (mut of_this_kind, mut left_over) = (Vec::new(), Vec::new());
            for run in rest.chunk_by(|&one, &other| are_bound(self, one, other)) {
                let whole_bundles = run.chunks_exact(count);
                left_over.extend_from_slice(whole_bundles.remainder());
                of_this_kind.extend(whole_bundles.map(<[usize]>::to_vec));
            }
            of_this_kind.compact_sort_by_key(|bundle| devices.iter().position(|device| bundle.contains(device)));
            bundles.append(&mut of_this_kind);
            rest = left_over;
        }
        bundles
    }

    /// Ascending positions in `devices` for `ranks` ranks: as even as possible over the sockets, then over the NUMA
    /// nodes, and then over the cards.
    fn spread(&self, devices: &[usize], ranks: usize) -> Vec<usize> {
        let all = 0..devices.len();
        if ranks >= devices.len() {
            return all.collect();
        }
        // Counting with the bits reversed gives 0, 2, 1, 3, which keeps ranks off neighbours that may share a switch.
        let turn = |at: usize| devices[..at].iter().filter(|&&other| self.are_neighbours(other, devices[at])).count();
        let turns: Vec<usize> = all.clone().map(|at| turn(at).reverse_bits()).collect();
        let sockets: Vec<_> = devices.iter().map(|&device| self.topology.socket(self.locations[device])).collect();
        let (mut crowds, mut is_taken) = (vec![[0; 3]; devices.len()], vec![false; devices.len()]);
        for _ in 0..ranks {
            let free = all.clone().filter(|&at| !is_taken[at]);
            let Some(next) = free.min_by_key(|&at| (crowds[at], turns[at])) else { break };
            is_taken[next] = true;
            for (at, [on_socket, on_node, on_card]) in crowds.iter_mut().enumerate() {
                *on_socket += usize::from(sockets[at] == sockets[next]);
                *on_node += usize::from(self.are_neighbours(devices[at], devices[next]));
                *on_card += usize::from(self.are_on_one_card(devices[at], devices[next]));
            }
        }
        all.filter(|&at| is_taken[at]).collect()
    }
}
