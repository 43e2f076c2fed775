//! Turns a rank's policy into a cost for each device. The solver then minimises the sum of all the ranks' costs.
//!
//! Under every policy but `closest`, the devices that the policy names for the rank cost 0, and all others cost 1. So
//! as many ranks as possible get their preferred devices.
//!
//! Under `closest`, a cost has three parts, in strict priority: the NUMA distance, then whether the rank runs on the
//! device's share of the CPUs, and then round-robin order. Take a rank that is bound to cores 56-63 of a Frontier node:
//!
//! | GPU | Its NUMA node has | Its share is | Cost |
//! |---|---|---|---|
//! | 1 | 48-63 | 56-63 | `10 * DISTANCE_WEIGHT` |
//! | 0 | 48-63 | 48-55 | `10 * DISTANCE_WEIGHT + CPU_MISMATCH_WEIGHT`, since the rank is not on the share |
//! | 2 | 16-31 | 16-23 | `12 * DISTANCE_WEIGHT + 2 * CPU_MISMATCH_WEIGHT`, since the rank is also far |

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::sets::{DeviceLayout, SetShape};
use crate::model::{CpuSet, NumaNode};
use crate::place::cpus::NodeShares;
use crate::place::index::{ByDevice, DeviceId};
use crate::place::offer::{self, Candidate, Offer};
use crate::place::options::Policy;
use crate::place::states::{LinkWidth, Load};
use crate::topology::{LOCAL_NUMA_DISTANCE, Topology};

// Each weight is larger than the most that the next weight can add up to over a whole node. A node has at most 4096
// (2^12) ranks, counting a rank once for each of its devices. The solver's own weights are larger still.

/// The cost of one unit of NUMA distance. All mismatches together cost at most 2 * 2^13 * 2^12 = 2^26.
const DISTANCE_WEIGHT: i64 = 1 << 27;
/// The cost for a rank that does not run on the device's share of the CPUs. It is added again if the rank is far.
const CPU_MISMATCH_WEIGHT: i64 = 1 << 13;
/// How much more a device costs than the one that the policy names for the rank.
const NOT_PREFERRED_WEIGHT: i64 = 1;

/// Computes what each device costs each rank.
pub(super) struct CostModel<'a> {
    topology: &'a Topology,
    offers: &'a [Offer],
    /// Whether every rank of the node is among the offers.
    has_all_ranks: bool,
    layout: DeviceLayout<'a>,
    /// The CPUs that count as near each device.
    near_cpus: ByDevice<CpuSet>,
    /// Each device's share of the whole node's CPUs. Computed on first use, since only `closest` needs the shares.
    shares: OnceCell<ByDevice<CpuSet>>,
    /// The results of `DeviceLayout::split_into_sets` and `DeviceLayout::spread`, by those functions' arguments. Most
    /// of a job's ranks have the same devices, and so pass the same arguments.
    sets_cache: Cache<(Vec<DeviceId>, SetShape), DeviceId>,
    spread_cache: Cache<(Vec<DeviceId>, usize), usize>,
}

/// Lists that have been computed before.
struct Cache<K, T>(RefCell<BTreeMap<K, Rc<[T]>>>);

impl<K: Ord, T> Cache<K, T> {
    fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    fn get_or_compute(&self, key: K, compute: impl FnOnce() -> Vec<T>) -> Rc<[T]> {
        self.0.borrow_mut().entry(key).or_insert_with(|| compute().into()).clone()
    }
}

impl<'a> CostModel<'a> {
    pub(super) fn new(
        topology: &'a Topology,
        offers: &'a [Offer],
        devices: &ByDevice<&'a Candidate>,
        loads: &ByDevice<Load>,
        nvlinks: &[LinkWidth],
    ) -> Self {
        let links = offers.iter().flat_map(|offer| &offer.links).chain(nvlinks);
        let layout = DeviceLayout::new(topology, devices, loads, links);
        Self {
            topology,
            offers,
            has_all_ranks: offer::are_complete(offers),
            near_cpus: layout.locations.iter().map(|location| topology.near_cpus(location)).collect(),
            layout,
            shares: OnceCell::new(),
            sets_cache: Cache::new(),
            spread_cache: Cache::new(),
        }
    }

    /// Returns whether none of the CPUs in `offer.affinity` is near the device.
    pub(super) fn is_far(&self, offer: &Offer, device: DeviceId) -> bool {
        offer.affinity.is_known_disjoint(&self.near_cpus[device])
    }

    /// Returns one cost for each of the `usable` devices, of which there must be at least as many as the rank takes.
    pub(super) fn costs(&self, offer: &Offer, policy: Policy, usable: &[DeviceId]) -> Vec<i64> {
        let count = offer.settings.device_count;
        if count == 0 {
            return vec![0; usable.len()];
        }
        let slot_by_rank =
            |ordered: &[DeviceId]| policy.preferred_slot(offer.policy_rank, offer.local_size, ordered.len() / count);
        match policy {
            Policy::RoundRobin | Policy::Block | Policy::Kokkos => self.costs_by_slot(offer, usable, &slot_by_rank),
            Policy::Spread => self.costs_by_slot(offer, usable, &|ordered| self.spread_slot(offer, ordered)),
            Policy::Closest => self.costs_by_distance(offer, usable),
        }
    }

    /// Returns the costs under a policy that prefers one slot. `choose_slot` gets the devices in the order of their
    /// slots, and returns the number of the preferred slot.
    fn costs_by_slot(
        &self,
        offer: &Offer,
        usable: &[DeviceId],
        choose_slot: &dyn Fn(&[DeviceId]) -> usize,
    ) -> Vec<i64> {
        let count = offer.settings.device_count;
        let cost = |is_preferred: bool| if is_preferred { 0 } else { NOT_PREFERRED_WEIGHT };

        // A device map with repeats has named the rank's devices already.
        if !offer.preferred.is_empty() {
            let is_preferred = |device: DeviceId| {
                offer.keys(&offer.preferred).any(|key| key.collides(&self.layout.devices[device].key))
            };
            return usable.iter().map(|&device| cost(is_preferred(device))).collect();
        }

        // Cut the devices into slots of `count` devices each, and let the policy choose a slot.
        let keeps_order = offer.settings.has_device_map || count == 1;
        let ordered: Rc<[DeviceId]> = if keeps_order { usable.into() } else { self.ordered_in_sets(offer, usable) };
        let preferred = &ordered[choose_slot(&ordered) * count..][..count];
        usable.iter().map(|device| cost(preferred.contains(device))).collect()
    }

    /// Returns `devices` reordered into well-connected sets of as many devices as the rank takes.
    fn ordered_in_sets(&self, offer: &Offer, devices: &[DeviceId]) -> Rc<[DeviceId]> {
        let shape = SetShape {
            set_size: offer.settings.device_count,
            ranks: offer.min_local_size(),
            is_rank_count_known: offer.local_size.is_some(),
        };
        self.sets_cache.get_or_compute((devices.to_vec(), shape), || self.layout.split_into_sets(devices, shape))
    }

    /// Returns the slot of `ordered` that the policy `spread` prefers for the rank.
    fn spread_slot(&self, offer: &Offer, ordered: &[DeviceId]) -> usize {
        // Only the ranks that have the same candidates are spread together. If some ranks are missing, all the node's
        // ranks are assumed to have the same candidates.
        let (position, ranks) = if self.has_all_ranks {
            let alike = self.offers.iter().filter(|other| other.has_same_candidates(offer));
            (alike.clone().filter(|other| other.policy_rank < offer.policy_rank).count(), alike.count())
        } else {
            (offer.policy_rank, offer.min_local_size())
        };
        // The location of a slot is that of its first device.
        let firsts: Vec<DeviceId> = ordered.chunks_exact(offer.settings.device_count).map(|slot| slot[0]).collect();
        let slots = self.spread_cache.get_or_compute((firsts.clone(), ranks), || self.layout.spread(&firsts, ranks));
        slots[position % slots.len()]
    }

    /// Returns the costs under the policy `closest`.
    fn costs_by_distance(&self, offer: &Offer, usable: &[DeviceId]) -> Vec<i64> {
        let shares = self.shares.get_or_init(|| {
            let shares = NodeShares::new(self.topology);
            self.layout.devices.iter().map(|device| shares.share_of(device)).collect()
        });
        // How many of the rank's CPUs are local to a device, and how many lie in its share.
        let local_cpus = |device: DeviceId| self.layout.locations[device].cpus.intersection_len(&offer.affinity);
        let cpus_in_share = |device: DeviceId| shares[device].intersection_len(&offer.affinity);
        let most_local = usable.iter().map(|&device| local_cpus(device)).max().unwrap_or(0);
        let most_in_share = usable.iter().map(|&device| cpus_in_share(device)).max().unwrap_or(0);
        let rank_nodes: Vec<&NumaNode> = self.topology.numa_nodes_of(&offer.affinity);

        let cost = |&device: &DeviceId| {
            // A device is local if it has at least half as many of the rank's CPUs as the best device has. So one stray
            // CPU does not make a device local, and a cpuset that trims one NUMA node changes nothing.
            let local = local_cpus(device);
            let distance = if local > 0 && 2 * local >= most_local {
                LOCAL_NUMA_DISTANCE
            } else {
                self.topology
                    .numa_distance(&rank_nodes, self.layout.locations[device].numa)
                    .max(LOCAL_NUMA_DISTANCE + 1)
            };
            // A rank with a wide binding covers several shares. Those shares tie, even if a cpuset has trimmed some.
            let in_share = cpus_in_share(device);
            let is_on_share = in_share == most_in_share || 2 * in_share > shares[device].len();
            let mismatches = i64::from(!is_on_share) + i64::from(self.is_far(offer, device));
            i64::from(distance) * DISTANCE_WEIGHT + mismatches * CPU_MISMATCH_WEIGHT
        };
        let mut costs: Vec<i64> = usable.iter().map(cost).collect();

        // The solver breaks ties by round robin too, but only among the ranks that it knows, and it ignores links.
        if !self.has_all_ranks || offer.settings.device_count > 1 {
            self.break_ties_by_rank(offer, usable, &mut costs);
        }
        costs
    }

    /// Lowers the cost of the devices that round robin gives to the rank, out of those that tie for the lowest cost.
    fn break_ties_by_rank(&self, offer: &Offer, usable: &[DeviceId], costs: &mut [i64]) {
        let count = offer.settings.device_count;
        let lowest = costs.iter().copied().min().unwrap_or(0);
        let mut tied: Vec<DeviceId> =
            usable.iter().zip(&*costs).filter(|&(_, &cost)| cost == lowest).map(|(&device, _)| device).collect();
        if (2..=tied.len()).contains(&count) {
            tied = self.ordered_in_sets(offer, &tied).to_vec();
        }
        let first = offer.policy_rank * count % tied.len();
        let preferred: Vec<DeviceId> = tied.iter().copied().cycle().skip(first).take(count).collect();
        for (device, cost) in usable.iter().zip(costs) {
            if preferred.contains(device) {
                *cost -= NOT_PREFERRED_WEIGHT;
            }
        }
    }
}
