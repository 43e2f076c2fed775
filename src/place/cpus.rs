//! Which CPUs each rank gets. `docs/binding.md` states the four rules that the steps here follow.
//!
//! On a Frontier node, GPUs 0 and 1 both sit on NUMA node 3, which has cores 48-63. GPU 0's share is therefore 48-55, and
//! GPU 1's is 56-63. If Slurm reserves cores 48 and 56, the shares become 49-55 and 57-63. A share does not grow when its
//! neighbour is idle, because another program may start there later. But a rank on GPU 0 that asks for 10 cores gets
//! 49-55, and then 57-59 if no rank of its job has those.

use std::collections::BTreeMap;

use super::division::{cut, divide, fill_empty_parts, nearest};
use super::offer::{self, Candidate, Offer, PoolKind};
use crate::model::{CpuSet, Error, Location, Result};
use crate::text::count_of;
use crate::topology::Topology;

/// For each of the topology's devices, its share of the whole node's CPUs, even of those that are near none.
pub(super) fn shares(topology: &Topology) -> Vec<CpuSet> {
    let (pool, locations) =
        (topology.all_cpus(), Vec::from_iter(topology.devices.iter().map(|&(card, _)| &topology.cards[card])));
    divide(topology, &locations, &pool, &pool)
}

pub(super) fn share_of(topology: &Topology, shares: &[CpuSet], device: &Candidate) -> CpuSet {
    CpuSet::union(topology.devices_at(device.pci, device.key.part()).map(|at| &shares[at]))
}

/// The CPUs of each rank. `chosen` has the ranks' devices, as positions in their offers.
pub(super) fn give(topology: &Topology, offers: &[Offer], chosen: &[Vec<usize>]) -> Vec<CpuSet> {
    let pools = pools(topology, offers);
    let (mut given, mut taken) = (vec![CpuSet::EMPTY; offers.len()], CpuSet::EMPTY);
    for Pool { cpus, kind, ranks } in &pools {
        // Pools that the user has not listed make way for those that were divided before them.
        let rest = Some(cpus.difference(&taken)).filter(|rest| !rest.is_empty() && *kind > PoolKind::List);
        let mut division =
            Division { topology, offers, chosen, pool: rest.as_ref().unwrap_or(cpus), ranks, given: &mut given };
        match kind {
            PoolKind::Kept => division.keep_whole_pool(),
            _ => division.divide(*kind, pools.iter().filter(|pool| !pool.cpus.is_empty()).count() > 1),
        }
        taken = CpuSet::union(ranks.iter().map(|&rank| &given[rank]).chain([&taken]));
    }
    let without_smt =
        |(offer, cpus): (&Offer, CpuSet)| if offer.terms.no_smt { topology.first_threads(&cpus) } else { cpus };
    offers.iter().zip(given).map(without_smt).collect()
}

/// CPUs that some ranks may use together.
struct Pool {
    cpus: CpuSet,
    kind: PoolKind,
    /// Positions in the offers.
    ranks: Vec<usize>,
}

/// Rule 1. Most jobs have one pool, but ranks with different `--cpus` lists or cpusets each keep their own.
fn pools(topology: &Topology, offers: &[Offer]) -> Vec<Pool> {
    let affinities =
        CpuSet::union(offers.iter().filter(|offer| offer.pool_kind.is_affinity()).map(|offer| &offer.pool));
    // If the ranks together are bound to just as many CPUs as Slurm has counted, and those are both threads of some cores,
    // then Slurm counts threads and the job has half of the node.
    let unsure = || offers.iter().filter(|offer| offer.pool_kind == PoolKind::CpusetOrHalf);
    let half = CpuSet::union(unsure().map(|offer| &offer.affinity));
    let is_half = unsure().next().is_some_and(|offer| {
        half.len() == topology.cores_of(&offer.pool).len() && topology.cores_of(&half).len() < half.len()
    });
    let mut pools: Vec<Pool> = Vec::new();
    for (rank, offer) in offers.iter().enumerate() {
        let (kind, cpus) = match offer.pool_kind {
            PoolKind::CpusetOrHalf if is_half => (PoolKind::JobAffinity, &half),
            PoolKind::CpusetOrHalf => (PoolKind::Cpuset, &offer.pool),
            kind => (kind, if kind.is_affinity() { &affinities } else { &offer.pool }),
        };
        // The kernel spreads no threads over isolated CPUs.
        let usable = Some(cpus.difference(&topology.isolated)).filter(|rest| !rest.is_empty() && kind > PoolKind::List);
        let cpus = usable.unwrap_or_else(|| cpus.clone());
        match pools.iter_mut().find(|pool| pool.kind == kind && pool.cpus == cpus) {
            Some(pool) => pool.ranks.push(rank),
            None => {
                pools.insert(pools.partition_point(|pool| pool.kind <= kind), Pool { cpus, kind, ranks: vec![rank] })
            }
        }
    }
    pools
}

/// A GPU that gets a share of a pool, with the ranks that are on it.
struct Gpu<'a> {
    location: &'a Location,
    ranks: Vec<usize>,
}

/// Divides one pool among its ranks.
struct Division<'a> {
    topology: &'a Topology,
    offers: &'a [Offer],
    chosen: &'a [Vec<usize>],
    pool: &'a CpuSet,
    ranks: &'a [usize],
    /// What every rank of the node has so far.
    given: &'a mut [CpuSet],
}

impl<'a> Division<'a> {
    /// For ranks that `run` has placed already. Two of them have the same CPUs only if they share a thread.
    fn keep_whole_pool(&mut self) {
        self.ranks.iter().for_each(|&rank| self.given[rank] = self.pool.clone());
        self.trim_to_requests();
    }

    fn divide(&mut self, kind: PoolKind, is_one_of_several: bool) {
        let (topology, pool) = (self.topology, self.pool);
        let node_cores = topology.cores_of(&topology.all_cpus().difference(&topology.isolated)).len();
        let is_whole_node = !is_one_of_several && 4 * topology.cores_of(pool).len() >= 3 * node_cores;

        // Rule 2: the pool is divided among GPUs. On a whole node, CPUs that are near no GPU are left over.
        let is_for_used_gpus = is_one_of_several || matches!(kind, PoolKind::List | PoolKind::OwnAffinity);
        let gpus = self.gpus(|at| is_whole_node || !is_for_used_gpus && self.is_of_job(at, kind));
        let far_cpus = if is_whole_node { &CpuSet::EMPTY } else { pool };
        let locations = Vec::from_iter(gpus.iter().map(|gpu| gpu.location));
        let mut shares = divide(topology, &locations, pool, far_cpus);
        if is_whole_node {
            let all = Vec::from_iter(0..gpus.len());
            fill_empty_parts(topology, &mut shares, &all, &Vec::from_iter(all.iter().copied().zip(locations)), pool);
        }

        // Rule 3: a rank gets its GPUs' shares. Ranks that are together on several tiles divide those as one.
        let mut by_ranks = BTreeMap::<&[usize], Vec<&CpuSet>>::new();
        gpus.iter().zip(&shares).for_each(|(gpu, share)| by_ranks.entry(&gpu.ranks).or_default().push(share));
        let idle = CpuSet::union(by_ranks.remove(&[][..]).unwrap_or_default());
        for (ranks, shares) in by_ranks {
            self.deal_out(&CpuSet::union(shares), ranks);
        }
        let (with_gpus, without): (Vec<usize>, Vec<usize>) =
            self.ranks.iter().partition(|&&rank| !self.chosen[rank].is_empty());
        // On a whole node, other programs have the other CPUs.
        let own = Some(self.in_use()).filter(|own| is_whole_node && !own.is_empty()).unwrap_or_else(|| pool.clone());
        self.give_each_a_cpu(&with_gpus, &own);

        // Rule 4: a request overrides the share. Ranks with no GPU get what is left after that.
        self.trim_to_requests();
        self.top_up(&with_gpus);
        let left_over = pool.difference(&idle).difference(&self.in_use());
        self.deal_out(if with_gpus.is_empty() && left_over.is_empty() { pool } else { &left_over }, &without);
        self.give_each_a_cpu(&without, &own);
        self.trim_to_requests();
        self.top_up(self.ranks);
    }

    /// Whether the topology's device at position `at` is one of the job's GPUs.
    fn is_of_job(&self, at: usize, kind: PoolKind) -> bool {
        let offers = || self.ranks.iter().map(|&rank| &self.offers[rank]);
        // A rank that has not met the others sees only some of the job's GPUs, and takes any near the pool for theirs.
        let lacks_peers = kind == PoolKind::Cpuset
            && !offer::are_complete(self.offers)
            && offers().all(|offer| offer.size > Some(offer.job_gpus.len()));
        let is_near =
            || self.topology.near_cpus(&self.topology.cards[self.topology.devices[at].0]).intersects(self.pool);
        offers().any(|offer| offer.job_gpus.contains(at as u32)) || lacks_peers && is_near()
    }

    /// The GPUs that the ranks are on, and those idle ones of the topology's that `gets_share` accepts, by their indices.
    fn gpus(&self, gets_share: impl Fn(usize) -> bool) -> Vec<Gpu<'a>> {
        let topology = self.topology;
        let mut known = Vec::from_iter(
            topology.devices.iter().map(|&(card, _)| Gpu { location: &topology.cards[card], ranks: Vec::new() }),
        );
        // The topology lacks a GPU with no PCI address, and an integrated one beside a discrete one.
        let mut others = BTreeMap::new();
        for &rank in self.ranks {
            for device in self.chosen[rank].iter().map(|&at| &self.offers[rank].devices[at]) {
                let mut positions = topology.devices_at(device.pci, device.key.part()).peekable();
                if positions.peek().is_none() {
                    let location = topology.location(topology.card_at(device.pci));
                    others.entry(&device.key).or_insert(Gpu { location, ranks: Vec::new() }).ranks.push(rank);
                }
                positions.for_each(|at| known[at].ranks.push(rank));
            }
        }
        let known = known.into_iter().enumerate().filter(|(at, gpu)| !gpu.ranks.is_empty() || gets_share(*at));
        known.map(|(_, gpu)| gpu).chain(others.into_values()).collect()
    }

    fn in_use(&self) -> CpuSet {
        CpuSet::union(self.ranks.iter().map(|&rank| &self.given[rank]))
    }

    fn locations(&self, rank: usize) -> impl Iterator<Item = &'a Location> + use<'a> {
        let (topology, offer) = (self.topology, &self.offers[rank]);
        self.chosen[rank].iter().map(move |&at| topology.location(topology.card_at(offer.devices[at].pci)))
    }

    fn first_location(&self, rank: usize) -> &'a Location {
        self.locations(rank).next().unwrap_or(Location::UNKNOWN)
    }

    /// Adds an even part of `cpus` to what each of `ranks` has.
    fn deal_out(&mut self, cpus: &CpuSet, ranks: &[usize]) {
        for (&rank, part) in ranks.iter().zip(cut(&self.topology.cores_of(cpus), ranks.len())) {
            self.given[rank] = CpuSet::union([&self.given[rank], &part]);
        }
    }

    /// Makes sure that each of `ranks` has at least one of `cpus`.
    fn give_each_a_cpu(&mut self, ranks: &[usize], cpus: &CpuSet) {
        let needy = Vec::from_iter(ranks.iter().map(|&rank| (rank, self.first_location(rank))));
        fill_empty_parts(self.topology, self.given, self.ranks, &needy, cpus);
    }

    /// What a rank asks for. Slurm's number holds only if the pool has that many CPUs for each rank.
    fn request(&self, rank: usize) -> Option<CpuRequest> {
        let (terms, size) = (self.offers[rank].terms, self.offers[rank].size);
        let fits = |&cpus: &usize| {
            let available = if terms.no_smt { self.topology.cores_of(self.pool).len() } else { self.pool.len() };
            cpus.saturating_mul(
                size.filter(|_| self.ranks.len() == self.offers.len()).unwrap_or(0).max(self.ranks.len()),
            ) <= available
        };
        match (terms.cores, terms.slurm_cpus) {
            (Some(cores), _) => Some(CpuRequest::Cores(cores)),
            (None, cpus) => cpus.filter(fits).map(if terms.no_smt { CpuRequest::Cores } else { CpuRequest::Cpus }),
        }
    }

    /// The pieces of `cpus` that a request counts. A core counts only if all its threads in the pool are among `cpus`.
    fn units(&self, request: CpuRequest, cpus: &CpuSet) -> Vec<CpuSet> {
        let cores = self.topology.cores_of(self.pool).into_iter().filter(|core| core.intersects(cpus));
        let (whole, split): (Vec<CpuSet>, Vec<CpuSet>) =
            cores.partition(|core| core.intersection_len(cpus) == core.len());
        match request {
            CpuRequest::Cores(_) => whole,
            CpuRequest::Cpus(_) => {
                let threads = whole.iter().chain(&split).flat_map(CpuSet::iter).filter(|&cpu| cpus.contains(cpu));
                threads.map(|cpu| CpuSet::from_iter([cpu])).collect()
            }
        }
    }

    /// Takes from each rank what it has beyond its request. It keeps the CPUs on its GPUs' own NUMA nodes first.
    fn trim_to_requests(&mut self) {
        let mut taken = CpuSet::EMPTY;
        for &rank in self.ranks {
            let Some(request) = self.request(rank) else { continue };
            let local = CpuSet::union(self.locations(rank).map(|location| &location.cpus));
            let units = self.units(request, &self.given[rank].difference(&taken));
            let (near, far): (Vec<_>, Vec<_>) = units.into_iter().partition(|unit| unit.intersects(&local));
            self.given[rank] = CpuSet::union(near.iter().chain(&far).take(request.count()));
            taken = CpuSet::union([&taken, &self.given[rank]]);
        }
    }

    /// Gives each of `ranks` the rest of its request, from the nearest CPUs that the job does not use.
    fn top_up(&mut self, ranks: &[usize]) {
        let mut unused = self.pool.difference(&self.in_use());
        for &rank in ranks {
            let Some(request) = self.request(rank) else { continue };
            let location = self.first_location(rank);
            let mut lacking = request.count().saturating_sub(self.units(request, &self.given[rank]).len());
            let mut untried = unused.clone();
            while lacking > 0 && !untried.is_empty() {
                let near = nearest(self.topology, location, &untried);
                let more = Vec::from_iter(self.units(request, &near).into_iter().take(lacking));
                lacking -= more.len();
                self.given[rank] = CpuSet::union(more.iter().chain([&self.given[rank]]));
                untried = untried.difference(&near);
            }
            unused = unused.difference(&self.given[rank]);
        }
    }
}

#[derive(Clone, Copy)]
enum CpuRequest {
    /// Whole cores, with all their threads.
    Cores(usize),
    /// Hardware threads, as Slurm counts them.
    Cpus(usize),
}

impl CpuRequest {
    fn count(self) -> usize {
        let (Self::Cores(count) | Self::Cpus(count)) = self;
        count
    }
}

/// Refuses the rank at position `rank` if it asks for more cores than it gets.
pub(super) fn check(topology: &Topology, offers: &[Offer], rank: usize, cpus: &CpuSet) -> Result<()> {
    let Some(cores) = offers[rank].terms.cores.filter(|&cores| topology.cores_of(cpus).len() < cores) else {
        return Ok(());
    };
    let pool =
        pools(topology, offers).into_iter().find(|pool| pool.ranks.contains(&rank)).expect("every rank has a pool");
    let available = topology.cores_of(&pool.cpus).len();
    let in_all = pool.ranks.iter().filter_map(|&rank| offers[rank].terms.cores).fold(0, usize::saturating_add);
    let lack = match pool.ranks.len() {
        1 => format!("the job has only {available}"),
        ranks if in_all > available => {
            format!("{ranks} ranks ask for {in_all} in all, and the job has only {available}")
        }
        _ => format!("the other ranks leave it only {} of the job's {available}", topology.cores_of(cpus).len()),
    };
    Err(Error::argument(format!(
        "local rank {} asks for {}, but {lack}",
        offers[rank].position,
        count_of(cores, "core")
    )))
}

/// For each rank, whether another has a thread of one of its cores.
pub(super) fn on_shared_cores(topology: &Topology, given: &[CpuSet]) -> Vec<bool> {
    let is_shared = |core: &&CpuSet| given.iter().filter(|cpus| cpus.intersects(core)).nth(1).is_some();
    let shared = CpuSet::union(topology.cores.iter().filter(is_shared));
    given.iter().map(|cpus| cpus.intersects(&shared)).collect()
}
