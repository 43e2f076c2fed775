//! Which CPUs each rank gets. `docs/binding.md` has the rules.

use std::collections::BTreeMap;

use super::division::{CpuRequest, divide, nearest};
use super::offer::{self, Candidate, Offer};
use super::states::DeviceStates;
use crate::model::{CpuSet, Error, Location, Result};
use crate::sort::CompactSort;
use crate::text::{counted, quoted};
use crate::topology::Topology;

/// For each of the topology's devices, its share of the whole node's CPUs, even of those that are near none. It is the
/// same for every job.
pub(super) fn shares(topology: &Topology) -> Vec<CpuSet> {
    let pool = &topology.all_cpus();
    let request = |&(card, _): &(usize, _)| CpuRequest { location: &topology.cards[card], pool };
    divide(topology, &topology.devices.iter().map(request).collect::<Vec<_>>(), pool)
}

pub(super) fn share_of(topology: &Topology, shares: &[CpuSet], device: &Candidate) -> CpuSet {
    CpuSet::union(covered(topology, device).map(|at| &shares[at]))
}

/// The positions of the topology's devices that `device` is or holds.
fn covered(topology: &Topology, device: &Candidate) -> impl Iterator<Item = usize> {
    let (card, part) = (topology.card_at(device.pci), device.key.part());
    let is_covered = move |&at: &usize| {
        let (its_card, its_part) = topology.devices[at];
        Some(its_card) == card && part.zip(its_part).is_none_or(|(one, other)| one == other)
    };
    (0..topology.devices.len()).filter(is_covered)
}

/// What one of the node's devices is to the job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// The job does not have it, or another program or a missing rank may be on it.
    Foreign,
    Idle,
    Used,
}

fn uses(
    topology: &Topology,
    offers: &[Offer],
    chosen: &[Vec<usize>],
    states: &DeviceStates,
    are_complete: bool,
) -> Vec<Use> {
    let mut by_key = BTreeMap::new();
    for (rank, offer) in offers.iter().enumerate() {
        if are_complete && (rank == 0 || !offer.has_devices_of(&offers[rank - 1])) {
            by_key.extend(offer.devices.iter().map(|device| (&device.key, device)));
        }
    }
    let mut uses = vec![Use::Foreign; topology.devices.len()];
    for device in by_key.into_values().filter(|device| !states.is_taken(&device.key)) {
        covered(topology, device).for_each(|at| uses[at] = Use::Idle);
    }
    for (offer, positions) in offers.iter().zip(chosen) {
        positions.iter().flat_map(|&at| covered(topology, &offer.devices[at])).for_each(|at| uses[at] = Use::Used);
    }
    uses
}

/// The CPUs of each rank. `chosen` has their devices.
pub(super) fn give(topology: &Topology, offers: &[Offer], chosen: &[Vec<usize>], states: &DeviceStates) -> Vec<CpuSet> {
    // An assumed rank whose CPUs are not known is as good as missing.
    let are_complete = offer::are_complete(offers) && offers.iter().all(|offer| !offer.pool.is_empty());
    let uses = uses(topology, offers, chosen, states, are_complete);
    let devices = |wanted: Use| (0..uses.len()).filter(|&at| uses[at] == wanted).collect::<Vec<_>>();
    let shares = if uses.contains(&Use::Foreign) { shares(topology) } else { Vec::new() };

    // A job on a part of the node has those CPUs to itself. But with ranks missing, only CPUs that leave out some
    // device's whole share are sure not to be theirs too.
    let job = CpuSet::union(offers.iter().map(|offer| &offer.pool));
    let has_own_cpus = if are_complete || shares.is_empty() {
        !topology.all_cpus().without(&job).is_empty()
    } else {
        shares.iter().any(|share| share.is_apart_from(&job))
    };
    let (kept_by_others, extra) = if has_own_cpus {
        let near = |at: usize| topology.near_cpus(&topology.cards[topology.devices[at].0]);
        (CpuSet::EMPTY, job.without(&CpuSet::union(&devices(Use::Idle).into_iter().map(near).collect::<Vec<_>>())))
    } else {
        (CpuSet::union(devices(Use::Foreign).into_iter().map(|at| &shares[at])), CpuSet::EMPTY)
    };

    let has_own_list = |rank: usize| {
        let is_same = |other: &&Offer| other.terms.has_cpu_list && other.pool == offers[rank].pool;
        let is_unique = || offers.iter().filter(is_same).nth(1).is_none() && (are_complete || has_own_cpus);
        offers[rank].terms.keeps_cpus || offers[rank].terms.has_cpu_list && is_unique()
    };
    let (listed, others): (Vec<usize>, Vec<usize>) = (0..offers.len()).partition(|&rank| has_own_list(rank));
    let taken = CpuSet::union(listed.iter().map(|&rank| &offers[rank].pool).chain([&kept_by_others]));
    let pool = |offer: &Offer| Some(offer.pool.without(&taken)).filter(|rest| !rest.is_empty());
    let pools: Vec<CpuSet> = offers.iter().map(|offer| pool(offer).unwrap_or_else(|| offer.pool.clone())).collect();

    let mut ranks = Allotment { topology, offers, chosen, pools, given: vec![CpuSet::default(); offers.len()] };
    let (with_devices, without): (Vec<usize>, Vec<usize>) = others.iter().partition(|&&rank| !chosen[rank].is_empty());
    ranks.divide_near(&with_devices, &extra);
    ranks.fill(&with_devices, &others);
    for &rank in &listed {
        ranks.given[rank] = offers[rank].pool.clone();
    }
    with_devices.iter().chain(&listed).for_each(|&rank| ranks.keep_first_cores(rank));
    ranks.divide_the_rest(&without);
    ranks.fill(&without, &others);
    without.iter().for_each(|&rank| ranks.keep_first_cores(rank));

    let first_threads = |cpus: &CpuSet| topology.cores_of(cpus).iter().filter_map(|core| core.iter().next()).collect();
    offers
        .iter()
        .zip(ranks.given)
        .map(|(offer, cpus)| if offer.terms.no_smt { first_threads(&cpus) } else { cpus })
        .collect()
}

/// The CPUs that each rank may have, and those that it has so far.
struct Allotment<'a> {
    topology: &'a Topology,
    offers: &'a [Offer],
    chosen: &'a [Vec<usize>],
    pools: Vec<CpuSet>,
    given: Vec<CpuSet>,
}

impl<'a> Allotment<'a> {
    fn locations(&self, rank: usize) -> impl Iterator<Item = &'a Location> + use<'a> {
        let (topology, offer) = (self.topology, &self.offers[rank]);
        self.chosen[rank].iter().map(move |&at| topology.location(topology.card_at(offer.devices[at].pci)))
    }

    /// A rank asks for a part of the CPUs near each of its devices, but only for one of the same CPUs. The parts go in
    /// the order of the devices' indices.
    fn divide_near(&mut self, ranks: &[usize], extra: &CpuSet) {
        let mut asking = Vec::new();
        for &rank in ranks {
            let locations: Vec<&Location> = self.locations(rank).collect();
            for (nth, device) in self.chosen[rank].iter().map(|&at| &self.offers[rank].devices[at]).enumerate() {
                if locations[..nth].iter().all(|earlier| earlier.cpus != locations[nth].cpus) {
                    asking.push((device.pci, device.key.part(), rank, locations[nth]));
                }
            }
        }
        asking.compact_sort_by_key(|&(pci, part, rank, _)| (pci, part, rank));
        let requests: Vec<_> =
            asking.iter().map(|&(_, _, rank, location)| CpuRequest { location, pool: &self.pools[rank] }).collect();
        for (&(_, _, rank, _), part) in asking.iter().zip(divide(self.topology, &requests, extra)) {
            self.given[rank] = CpuSet::union([&self.given[rank], &part]);
        }
    }

    /// For the ranks that have no device.
    fn divide_the_rest(&mut self, ranks: &[usize]) {
        let taken = CpuSet::union(&self.given);
        let left: Vec<CpuSet> = ranks.iter().map(|&rank| self.pools[rank].without(&taken)).collect();
        let requests: Vec<_> = left.iter().map(|pool| CpuRequest { location: Location::UNKNOWN, pool }).collect();
        for (&rank, part) in ranks.iter().zip(divide(self.topology, &requests, &CpuSet::EMPTY)) {
            self.given[rank] = part;
        }
    }

    /// Each of `ranks` that has nothing yet gets the nearest core that is left, or else a core or a thread from the
    /// richest of `donors`. Only then does it share a thread, the one that has the fewest ranks.
    fn fill(&mut self, ranks: &[usize], donors: &[usize]) {
        let mut donors = donors.to_vec();
        let (mut taken, mut sharers) = (CpuSet::union(&self.given), BTreeMap::<u32, usize>::new());
        for &rank in ranks {
            let pool = &self.pools[rank];
            if !self.given[rank].is_empty() || pool.is_empty() {
                continue;
            }
            let location = self.locations(rank).next().unwrap_or(Location::UNKNOWN);
            let left = pool.without(&taken);
            donors.retain(|&donor| self.given[donor].len() > 1);
            let richest = donors.iter().copied().filter(|&donor| self.given[donor].overlaps(pool));
            let cpus = if !left.is_empty() {
                donors.push(rank);
                self.topology.cores_of(&nearest(self.topology, location, &left)).swap_remove(0)
            } else if let Some(donor) = richest.max_by_key(|&donor| self.given[donor].len()) {
                let core = self.topology.cores_of(&self.given[donor].within(pool)).pop().unwrap_or_default();
                let gift = if core == self.given[donor] { core.iter().last().into_iter().collect() } else { core };
                self.given[donor] = self.given[donor].without(&gift);
                donors.push(rank);
                gift
            } else {
                let cpu = nearest(self.topology, location, pool).iter().min_by_key(|cpu| sharers.get(cpu));
                cpu.into_iter().inspect(|&cpu| *sharers.entry(cpu).or_default() += 1).collect()
            };
            taken = CpuSet::union([&taken, &cpus]);
            self.given[rank] = cpus;
        }
    }

    /// If it asks for a number of cores. Those on its devices' own NUMA nodes come first.
    fn keep_first_cores(&mut self, rank: usize) {
        let Some(count) = self.offers[rank].terms.cores else { return };
        let local = CpuSet::union(self.locations(rank).map(|location| &location.cpus));
        let (near, far): (Vec<_>, Vec<_>) =
            self.topology.cores_of(&self.given[rank]).into_iter().partition(|core| core.overlaps(&local));
        self.given[rank] = CpuSet::union(near.iter().chain(&far).take(count));
    }
}

/// Refuses a rank that asks for more cores than it gets.
pub(super) fn check(topology: &Topology, offer: &Offer, cpus: &CpuSet) -> Result<()> {
    let Some(wanted) = offer.terms.cores else { return Ok(()) };
    let (rank, cores) = (offer.position, topology.cores_of(cpus).len());
    if cores < wanted {
        let (wanted, cpus) = (counted(wanted, "core"), quoted(cpus.to_string()));
        return Err(Error::argument(format!(
            "local rank {rank} asks for {wanted}, but its share has only {cores}: CPUs {cpus}"
        )));
    }
    Ok(())
}

/// For each rank, whether another has a thread of one of its cores.
pub(super) fn on_shared_cores(topology: &Topology, given: &[CpuSet]) -> Vec<bool> {
    let is_shared = |core: &&CpuSet| given.iter().filter(|cpus| cpus.overlaps(core)).nth(1).is_some();
    let shared = CpuSet::union(topology.cores.iter().filter(is_shared));
    given.iter().map(|cpus| cpus.overlaps(&shared)).collect()
}
