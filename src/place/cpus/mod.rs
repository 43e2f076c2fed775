//! Decides which CPUs each rank gets, once the ranks have their GPUs. Start at [`assign_cpus`].
//!
//! The code follows the four rules of docs/binding.md. The example is a Frontier node with 64 cores and 8 GPUs, on
//! which Slurm reserves every eighth core. GPUs 0 and 1 both sit on NUMA node 3, which has cores 48-63.
//!
//! 1. **The pool is the CPUs that the job may use.** Here the pool is the cpuset, with 56 cores.
//! 2. **The pool is divided among GPUs** (`shares.rs`). GPU 0's share is 49-55, and GPU 1's is 57-63. An idle GPU
//!    normally gets a share too, because another program may start there later. The table below has the exceptions.
//! 3. **A rank gets its GPUs' shares.** One rank on GPU 0 gets 49-55. Two ranks on GPU 0 get 49-52 and 53-55.
//! 4. **A request overrides the share.** A rank on GPU 0 that asks for 4 cores gets 49-52. One that asks for 10 cores
//!    gets 49-55, and also 57-59 if no other rank of its job has those.
//!
//! # Which GPUs get a share
//!
//! A GPU that one of the pool's ranks uses always gets a share. The rest depends on the pool:
//!
//! | The pool | Idle GPUs that get a share | CPUs near no GPU with a share |
//! |---|---|---|
//! | is the only one, and has at least 75% of the node's cores | all | are left over |
//! | is the only one, is smaller, and is the job's cpuset or affinity | the job's GPUs | go to the nearest GPU |
//! | is the only one, is smaller, and comes from `--cpus` or `taskset` | none | go to the nearest GPU |
//! | is one of several | none | go to the nearest GPU |
//!
//! The first row is called a *whole node*. Isolated CPUs do not count towards the 75%. The example is a whole node,
//! with 56 of 64 cores, so one rank on GPU 0 gets 49-55 even while GPU 1 is idle. Under `--cpus 49-55,57-63` the third
//! row applies, and that rank gets all 14 cores. A pool that an enclosing `visdev run` has given is not divided at all.

mod shares;

use std::collections::BTreeMap;

use self::shares::{divide_among_gpus, fill_empty_sets, nearest_cpus, split_cores};
use super::index::{ByOffer, CandidateIndex, IndexVec, OfferIndex, Position, TopologyIndex};
use super::offer::{self, Candidate, Offer, PoolKind};
use crate::model::{CpuSet, Error, Location, Result};
use crate::text::count_of;
use crate::topology::Topology;

/// Returns the CPUs of each rank. `gpus` has the devices that each rank gets.
pub(super) fn assign_cpus(
    topology: &Topology,
    offers: &[Offer],
    gpus: &ByOffer<Vec<CandidateIndex>>,
) -> ByOffer<CpuSet> {
    let pools = find_pools(topology, offers);
    let has_several_pools = pools.iter().filter(|pool| !pool.cpus.is_empty()).count() > 1;
    let mut assigned: ByOffer<CpuSet> = vec![CpuSet::EMPTY; offers.len()].into();
    let mut taken = CpuSet::EMPTY;
    for Pool { cpus, kind, ranks } in &pools {
        // Pools may overlap. A pool loses the CPUs that earlier pools have assigned, unless it is explicit or would be
        // empty.
        let untaken = cpus.difference(&taken);
        let pool = if kind.is_explicit() || untaken.is_empty() { cpus } else { &untaken };
        let mut divider = PoolDivider { topology, offers, gpus, pool, kind: *kind, ranks, assigned: &mut assigned };
        match kind {
            PoolKind::FromRun => divider.assign_whole_pool(),
            _ => divider.divide(has_several_pools),
        }
        taken = CpuSet::union(ranks.iter().map(|&rank| &assigned[rank]).chain([&taken]));
    }
    let apply_no_smt =
        |(offer, cpus): (&Offer, CpuSet)| if offer.settings.no_smt { topology.first_threads(&cpus) } else { cpus };
    offers.iter().zip(assigned).map(apply_no_smt).collect()
}

/// Returns an error if the rank asks for more cores than there are in `cpus`, which is what the rank gets.
pub(super) fn check_core_count(topology: &Topology, offers: &[Offer], rank: OfferIndex, cpus: &CpuSet) -> Result<()> {
    let Some(requested) = offers[rank].settings.cores else { return Ok(()) };
    let received = topology.cores_of(cpus).len();
    if received >= requested {
        return Ok(());
    }
    let pools = find_pools(topology, offers);
    let pool = pools.iter().find(|pool| pool.ranks.contains(&rank)).expect("every rank has a pool");
    let available = topology.cores_of(&pool.cpus).len();
    let total = pool.ranks.iter().filter_map(|&rank| offers[rank].settings.cores).fold(0, usize::saturating_add);
    let reason = match pool.ranks.len() {
        1 => format!("the job has only {available}"),
        ranks if total > available => {
            format!("{ranks} ranks ask for {total} in all, and the job has only {available}")
        }
        _ => format!("the other ranks leave only {received} of the job's {available}"),
    };
    let local_rank = offers[rank].local_rank;
    Err(Error::argument(format!("local rank {local_rank} asks for {}, but {reason}", count_of(requested, "core"))))
}

/// Returns the threads of all the cores that more than one rank runs on.
pub(super) fn shared_cores(topology: &Topology, assigned: &[CpuSet]) -> CpuSet {
    let has_second_rank = |core: &&CpuSet| assigned.iter().filter(|cpus| cpus.intersects(core)).nth(1).is_some();
    CpuSet::union(topology.cores.iter().filter(has_second_rank))
}

/// Each device's share if all the node's CPUs, even those near no GPU, are divided among all the node's devices. The
/// policy `closest` uses these shares to choose between GPUs on the same NUMA node.
pub(super) struct NodeShares<'a> {
    topology: &'a Topology,
    shares: IndexVec<TopologyIndex, CpuSet>,
}

impl<'a> NodeShares<'a> {
    pub(super) fn new(topology: &'a Topology) -> Self {
        let pool = topology.all_cpus();
        let locations: Vec<&Location> = all_devices(topology).map(|device| location_of(topology, device)).collect();
        Self { topology, shares: divide_among_gpus(topology, &locations, &pool, &pool).into() }
    }

    /// Returns the device's share. A whole card has the shares of all its parts.
    pub(super) fn share_of(&self, device: &Candidate) -> CpuSet {
        CpuSet::union(find_in_topology(self.topology, device).map(|index| &self.shares[index]))
    }
}

fn all_devices(topology: &Topology) -> impl Iterator<Item = TopologyIndex> {
    TopologyIndex::all(topology.devices.len())
}

/// Returns the topology's devices that a candidate covers: several for a whole card with parts, and none if it is
/// unknown.
fn find_in_topology(topology: &Topology, device: &Candidate) -> impl Iterator<Item = TopologyIndex> {
    topology.overlapping_devices(device.pci, device.key.part()).map(TopologyIndex::new)
}

fn location_of(topology: &Topology, device: TopologyIndex) -> &Location {
    let card = topology.devices[device.get()].card;
    &topology.cards[card]
}

/// A set of CPUs, and the ranks that divide it.
struct Pool {
    cpus: CpuSet,
    kind: PoolKind,
    ranks: Vec<OfferIndex>,
}

/// Rule 1: returns the pools in the order of their kinds. Most jobs have one pool, but ranks with different `--cpus`
/// lists or different cpusets have different pools.
fn find_pools(topology: &Topology, offers: &[Offer]) -> Vec<Pool> {
    let all_affinities =
        CpuSet::union(offers.iter().filter(|offer| offer.pool_kind.is_affinity()).map(|offer| &offer.pool));
    let half_node = half_node_allocation(topology, offers);
    let mut pools: Vec<Pool> = Vec::new();
    for rank in OfferIndex::all(offers.len()) {
        let offer = &offers[rank];
        let (kind, cpus) = match (offer.pool_kind, &half_node) {
            (PoolKind::CpusetOrHalf, Some(half)) => (PoolKind::JobAffinity, half),
            (PoolKind::CpusetOrHalf, None) => (PoolKind::Cpuset, &offer.pool),
            (kind, _) if kind.is_affinity() => (kind, &all_affinities),
            (kind, _) => (kind, &offer.pool),
        };
        // The kernel does not balance threads over isolated CPUs, so those count only if named or if there are no
        // others.
        let not_isolated = cpus.difference(&topology.isolated);
        let cpus = if kind.is_explicit() || not_isolated.is_empty() { cpus.clone() } else { not_isolated };
        match pools.iter_mut().find(|pool| pool.kind == kind && pool.cpus == cpus) {
            Some(pool) => pool.ranks.push(rank),
            None => {
                let position = pools.partition_point(|pool| pool.kind <= kind);
                pools.insert(position, Pool { cpus, kind, ranks: vec![rank] });
            }
        }
    }
    pools
}

/// Resolves [`PoolKind::CpusetOrHalf`]. Returns the job's CPUs if the job has only half of the cpuset, and otherwise
/// `None`.
///
/// Suppose that the cpuset has 64 cores with 128 threads, and Slurm reports 64 CPUs. If the ranks together are bound to
/// exactly 64 CPUs, and those lie on fewer than 64 cores, then Slurm counts threads and the job has only those CPUs.
fn half_node_allocation(topology: &Topology, offers: &[Offer]) -> Option<CpuSet> {
    let undecided = offers.iter().filter(|offer| offer.pool_kind == PoolKind::CpusetOrHalf);
    let cpuset = &undecided.clone().next()?.pool;
    let bound = CpuSet::union(undecided.map(|offer| &offer.affinity));
    let is_half = bound.len() == topology.cores_of(cpuset).len() && topology.cores_of(&bound).len() < bound.len();
    is_half.then_some(bound)
}

/// A GPU that gets a share of a pool.
struct Gpu<'a> {
    location: &'a Location,
    /// The pool's ranks that are on this GPU. Empty for an idle GPU.
    ranks: Vec<OfferIndex>,
}

/// How many CPUs a rank asks for.
#[derive(Clone, Copy)]
enum CpuRequest {
    /// Whole cores, with all their threads.
    Cores(usize),
    /// Hardware threads, which Slurm calls CPUs.
    Threads(usize),
}

impl CpuRequest {
    fn count(self) -> usize {
        let (Self::Cores(count) | Self::Threads(count)) = self;
        count
    }
}

/// Whom a pool's CPUs are meant for, which decides whether idle GPUs get a share. See the table at the top of the file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PoolScope {
    /// The pool is for every program on the node, so every GPU gets a share.
    WholeNode,
    /// The pool is for one job, so each of the job's GPUs gets a share.
    Job,
    /// The pool is only for its own ranks, so only the GPUs of those ranks get a share.
    OwnRanks,
}

/// Divides one pool among its ranks.
struct PoolDivider<'a> {
    topology: &'a Topology,
    offers: &'a [Offer],
    gpus: &'a ByOffer<Vec<CandidateIndex>>,
    pool: &'a CpuSet,
    kind: PoolKind,
    /// The ranks of this pool.
    ranks: &'a [OfferIndex],
    /// The CPUs that each rank has so far, including the ranks of other pools.
    assigned: &'a mut ByOffer<CpuSet>,
}

impl<'a> PoolDivider<'a> {
    /// Gives the whole pool to each rank, for ranks that an enclosing `visdev run` has placed already. Such a pool has
    /// several ranks only if `run` had to put them on the same thread.
    fn assign_whole_pool(&mut self) {
        for &rank in self.ranks {
            self.assigned[rank] = self.pool.clone();
        }
        self.trim_to_requests();
    }

    /// Applies rules 2 to 4, first to the ranks with GPUs and then to the ranks without.
    fn divide(&mut self, has_several_pools: bool) {
        let pool = self.pool;
        let scope = self.scope(has_several_pools);
        let (with_gpus, without_gpus): (Vec<OfferIndex>, Vec<OfferIndex>) =
            self.ranks.iter().partition(|&&rank| !self.gpus[rank].is_empty());

        let idle_shares = self.assign_shares(scope);
        // A rank whose share is empty still needs a CPU. On a whole node it takes one from the job's other ranks, since
        // the rest of the pool may belong to other programs.
        let in_use = self.cpus_in_use();
        let job_cpus = if scope == PoolScope::WholeNode && !in_use.is_empty() { &in_use } else { pool };
        self.ensure_one_cpu_each(&with_gpus, job_cpus);
        self.apply_requests(&with_gpus);

        // The ranks with no GPU split the CPUs that neither a rank nor an idle GPU has.
        let left_over = pool.difference(&idle_shares).difference(&self.cpus_in_use());
        self.split_among(if with_gpus.is_empty() && left_over.is_empty() { pool } else { &left_over }, &without_gpus);
        self.ensure_one_cpu_each(&without_gpus, job_cpus);
        self.apply_requests(self.ranks);
    }

    fn scope(&self, has_several_pools: bool) -> PoolScope {
        let topology = self.topology;
        let node_cores = topology.cores_of(&topology.all_cpus().difference(&topology.isolated)).len();
        if has_several_pools {
            PoolScope::OwnRanks
        } else if 4 * topology.cores_of(self.pool).len() >= 3 * node_cores {
            PoolScope::WholeNode
        } else if matches!(self.kind, PoolKind::UserList | PoolKind::OwnAffinity) {
            PoolScope::OwnRanks
        } else {
            PoolScope::Job
        }
    }

    /// Rules 2 and 3: divides the pool among GPUs, and gives each rank its GPUs' shares. Returns the CPUs in the shares
    /// of the idle GPUs.
    fn assign_shares(&mut self, scope: PoolScope) -> CpuSet {
        let gpus = self.gpus_with_shares(|idle| match scope {
            PoolScope::WholeNode => true,
            PoolScope::Job => self.is_job_gpu(idle),
            PoolScope::OwnRanks => false,
        });
        let shares = self.shares(&gpus, scope == PoolScope::WholeNode);

        // If the same ranks are together on several GPUs or tiles, those shares are joined before they are split.
        let mut shares_by_users = BTreeMap::<&[OfferIndex], Vec<&CpuSet>>::new();
        for (gpu, share) in gpus.iter().zip(&shares) {
            shares_by_users.entry(&gpu.ranks).or_default().push(share);
        }
        let idle_shares = CpuSet::union(shares_by_users.remove(&[][..]).unwrap_or_default());
        for (ranks, shares) in shares_by_users {
            self.split_among(&CpuSet::union(shares), ranks);
        }
        idle_shares
    }

    /// Rule 4: takes away what any rank has beyond its request, and then gives each of `ranks` what it still lacks.
    fn apply_requests(&mut self, ranks: &[OfferIndex]) {
        self.trim_to_requests();
        self.grow_to_requests(ranks);
    }

    /// Returns whether the device is one of the job's GPUs.
    fn is_job_gpu(&self, device: TopologyIndex) -> bool {
        let offers = || self.ranks.iter().map(|&rank| &self.offers[rank]);
        if offers().any(|offer| offer.job_gpus.contains(device.get() as u32)) {
            return true;
        }
        // If ranks are missing, and the node has more ranks than the known GPUs, the missing ranks probably have GPUs
        // that no offer shows. Every GPU near the pool is then assumed to be the job's.
        let has_unknown_gpus = self.kind == PoolKind::Cpuset
            && !offer::are_complete(self.offers)
            && offers().all(|offer| offer.local_size.is_some_and(|size| size > offer.job_gpus.len()));
        has_unknown_gpus && self.topology.near_cpus(location_of(self.topology, device)).intersects(self.pool)
    }

    /// Returns the GPUs that get a share: those that the pool's ranks are on, and the idle ones that `includes_idle`
    /// accepts. The GPUs are in the topology's order.
    fn gpus_with_shares(&self, includes_idle: impl Fn(TopologyIndex) -> bool) -> Vec<Gpu<'a>> {
        let topology = self.topology;
        let mut known: IndexVec<TopologyIndex, Gpu> = all_devices(topology)
            .map(|device| Gpu { location: location_of(topology, device), ranks: Vec::new() })
            .collect();
        // The topology lacks a GPU with no PCI address, and an integrated GPU beside a discrete one. Such GPUs come
        // last.
        let mut unknown = BTreeMap::new();
        for &rank in self.ranks {
            for device in self.devices_of(rank) {
                let mut indices = find_in_topology(topology, device).peekable();
                if indices.peek().is_none() {
                    let location = device.location(topology);
                    unknown.entry(&device.key).or_insert(Gpu { location, ranks: Vec::new() }).ranks.push(rank);
                }
                for index in indices {
                    known[index].ranks.push(rank);
                }
            }
        }
        all_devices(topology)
            .zip(known)
            .filter(|(index, gpu)| !gpu.ranks.is_empty() || includes_idle(*index))
            .map(|(_, gpu)| gpu)
            .chain(unknown.into_values())
            .collect()
    }

    /// Returns the share of each of `gpus`. On a whole node, the CPUs that are near no GPU are left over, and no share
    /// is empty.
    fn shares(&self, gpus: &[Gpu], is_whole_node: bool) -> Vec<CpuSet> {
        let locations: Vec<&Location> = gpus.iter().map(|gpu| gpu.location).collect();
        let far_cpus = if is_whole_node { &CpuSet::EMPTY } else { self.pool };
        let mut shares = divide_among_gpus(self.topology, &locations, self.pool, far_cpus);
        if is_whole_node {
            let recipients: Vec<(usize, &Location)> = locations.into_iter().enumerate().collect();
            fill_empty_sets(self.topology, &mut shares, (0..gpus.len()).collect(), &recipients, self.pool);
        }
        shares
    }

    /// Returns all the CPUs that the pool's ranks have so far.
    fn cpus_in_use(&self) -> CpuSet {
        CpuSet::union(self.ranks.iter().map(|&rank| &self.assigned[rank]))
    }

    fn devices_of(&self, rank: OfferIndex) -> impl Iterator<Item = &'a Candidate> + use<'a> {
        let offer = &self.offers[rank];
        self.gpus[rank].iter().map(move |&device| &offer.candidates[device])
    }

    /// Returns the location of the rank's first GPU, or an unknown location if the rank has no GPU.
    fn first_location(&self, rank: OfferIndex) -> &'a Location {
        self.devices_of(rank).next().map_or(Location::UNKNOWN, |device| device.location(self.topology))
    }

    /// Splits `cpus` evenly, and adds one part to what each of `ranks` has.
    fn split_among(&mut self, cpus: &CpuSet, ranks: &[OfferIndex]) {
        for (&rank, part) in ranks.iter().zip(split_cores(&self.topology.cores_of(cpus), ranks.len())) {
            self.assigned[rank] = CpuSet::union([&self.assigned[rank], &part]);
        }
    }

    /// Gives a CPU to each of `ranks` that has none, from `available` or from another rank of the pool.
    fn ensure_one_cpu_each(&mut self, ranks: &[OfferIndex], available: &CpuSet) {
        let donors = self.ranks.iter().map(|rank| rank.get()).collect();
        let recipients: Vec<_> = ranks.iter().map(|&rank| (rank.get(), self.first_location(rank))).collect();
        fill_empty_sets(self.topology, self.assigned.as_mut_slice(), donors, &recipients, available);
    }

    /// Returns what the rank asks for, or `None` if the rank simply takes its share.
    fn request(&self, rank: OfferIndex) -> Option<CpuRequest> {
        let Offer { settings, local_size, .. } = self.offers[rank];
        if let Some(cores) = settings.cores {
            return Some(CpuRequest::Cores(cores));
        }
        // Slurm's number may be inherited from another step, so it holds only if the pool has that many for each rank.
        // If this is the only pool, the node's missing ranks are assumed to use it too.
        let per_rank = settings.slurm_cpus?;
        let is_only_pool = self.ranks.len() == self.offers.len();
        let ranks = if is_only_pool { self.ranks.len().max(local_size.unwrap_or(0)) } else { self.ranks.len() };
        let (request, available) = if settings.no_smt {
            (CpuRequest::Cores(per_rank), self.topology.cores_of(self.pool).len())
        } else {
            (CpuRequest::Threads(per_rank), self.pool.len())
        };
        (per_rank.saturating_mul(ranks) <= available).then_some(request)
    }

    /// Splits `cpus` into the units that `request` counts, which are cores or threads. A core counts only if `cpus` has
    /// all the threads that the pool has of it. Threads of such whole cores come before other threads.
    fn units(&self, request: CpuRequest, cpus: &CpuSet) -> Vec<CpuSet> {
        let cores = self.topology.cores_of(self.pool).into_iter().filter(|core| core.intersects(cpus));
        let (whole, partial): (Vec<CpuSet>, Vec<CpuSet>) = cores.partition(|core| core.is_subset(cpus));
        match request {
            CpuRequest::Cores(_) => whole,
            CpuRequest::Threads(_) => {
                let threads = whole.iter().chain(&partial).flat_map(CpuSet::iter).filter(|&cpu| cpus.contains(cpu));
                threads.map(|cpu| CpuSet::from_iter([cpu])).collect()
            }
        }
    }

    /// Takes away what each rank has beyond its request. A rank keeps the CPUs on its GPUs' own NUMA nodes first, and
    /// keeps no CPU that an earlier rank with a request has kept.
    fn trim_to_requests(&mut self) {
        let mut taken = CpuSet::EMPTY;
        for &rank in self.ranks {
            let Some(request) = self.request(rank) else { continue };
            let local_cpus = CpuSet::union(self.devices_of(rank).map(|device| &device.location(self.topology).cpus));
            let units = self.units(request, &self.assigned[rank].difference(&taken));
            let (local, others): (Vec<_>, Vec<_>) = units.into_iter().partition(|unit| unit.intersects(&local_cpus));
            self.assigned[rank] = CpuSet::union(local.iter().chain(&others).take(request.count()));
            taken = CpuSet::union([&taken, &self.assigned[rank]]);
        }
    }

    /// Gives each of `ranks` the rest of its request, from the nearest CPUs of the pool that no rank has. A rank may
    /// still end up with too few, which `check_core_count` reports.
    fn grow_to_requests(&mut self, ranks: &[OfferIndex]) {
        let mut unused = self.pool.difference(&self.cpus_in_use());
        for &rank in ranks {
            let Some(request) = self.request(rank) else { continue };
            let location = self.first_location(rank);
            let mut missing = request.count().saturating_sub(self.units(request, &self.assigned[rank]).len());
            let mut untried = unused.clone();
            while missing > 0 && !untried.is_empty() {
                let nearest = nearest_cpus(self.topology, location, &untried);
                let added: Vec<CpuSet> = self.units(request, &nearest).into_iter().take(missing).collect();
                missing -= added.len();
                self.assigned[rank] = CpuSet::union(added.iter().chain([&self.assigned[rank]]));
                untried = untried.difference(&nearest);
            }
            unused = unused.difference(&self.assigned[rank]);
        }
    }
}
