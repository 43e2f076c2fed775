//! Divides a pool's cores evenly among GPUs, near cores first. This file knows locations and CPUs, but nothing of
//! ranks.
//!
//! Take one socket of a DGX A100, with four NUMA nodes of 16 cores. GPUs 0 and 1 sit on node 3, and GPUs 2 and 3 on
//! node 1. Nodes 0 and 2 have no GPU. [`divide_among_gpus`] takes these steps:
//!
//! 1. GPUs with the same location form a group. Here the groups are {2, 3} and {0, 1}.
//! 2. Each core goes to a group that it is closest to. Cores 16-31 (node 1) are local to {2, 3}, and cores 48-63 (node
//!    3) are local to {0, 1}.
//! 3. Cores that are equally close to several groups are used to even out the number of cores per GPU. Each group has
//!    16 cores for 2 GPUs so far, so the other 32 cores are split evenly: 0-15 go to {2, 3}, and 32-47 go to {0, 1}.
//! 4. Each group splits its cores among its GPUs. GPU 2 gets 0-15, GPU 3 gets 16-31, GPU 0 gets 32-47, and GPU 1 gets
//!    48-63.
//!
//! A core is represented as the `CpuSet` of its hardware threads.

use std::collections::BTreeMap;

use crate::model::{CpuSet, Location};
use crate::topology::Topology;

/// How close a core is to a group of GPUs, closest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Closeness {
    /// The core is in the group's `local_cpus`: normally the GPUs' NUMA node, or the pool's nearest cores if the pool
    /// has no core near the GPUs.
    Local,
    /// The core is on the GPUs' socket, on a NUMA node that has no GPU.
    SameSocket,
    /// The core is elsewhere, at this NUMA distance.
    Far(u8),
}

/// The GPUs that have the same location, and the cores that the group has been given so far.
struct GpuGroup<'a> {
    location: &'a Location,
    /// Positions in the caller's list of locations.
    members: Vec<usize>,
    /// The pool's CPUs that are `Local` to the group.
    local_cpus: CpuSet,
    /// The pool's CPUs that the topology counts as near the group. Those that are not local are `SameSocket`.
    near_cpus: CpuSet,
    local_cores: Vec<CpuSet>,
    same_socket_cores: Vec<CpuSet>,
    far_cores: Vec<CpuSet>,
}

/// Cores that have the same closest groups.
struct CoreBatch {
    closeness: Closeness,
    /// Positions in the list of groups.
    groups: Vec<usize>,
    cores: Vec<CpuSet>,
}

/// Returns the share of `pool` for the GPU at each of the `locations`.
///
/// Shares consist of whole cores. Where GPUs outnumber the cores they get threads, and where they outnumber the threads
/// too, some shares are empty. A core that is near no GPU is left over, unless it is in `far_cpus`: it then goes to the
/// nearest GPU.
pub(super) fn divide_among_gpus(
    topology: &Topology,
    locations: &[&Location],
    pool: &CpuSet,
    far_cpus: &CpuSet,
) -> Vec<CpuSet> {
    let mut groups = group_by_location(topology, locations, pool);
    for batch in batch_cores(topology, &groups, pool, far_cpus) {
        // Count first and assign afterwards, so that each group gets consecutive cores.
        let counts = even_counts(&groups, &batch);
        let mut cores = batch.cores.into_iter();
        for (group, count) in batch.groups.into_iter().zip(counts) {
            let group = &mut groups[group];
            let consecutive = cores.by_ref().take(count);
            match batch.closeness {
                Closeness::Local => group.local_cores.extend(consecutive),
                Closeness::SameSocket => group.same_socket_cores.extend(consecutive),
                Closeness::Far(_) => group.far_cores.extend(consecutive),
            }
        }
    }
    let mut shares = vec![CpuSet::default(); locations.len()];
    for group in &groups {
        for (&member, share) in group.members.iter().zip(group.split_among_members(topology)) {
            shares[member] = share;
        }
    }
    shares
}

/// Returns the groups in the order of their NUMA nodes, with no cores yet.
fn group_by_location<'a>(topology: &Topology, locations: &[&'a Location], pool: &CpuSet) -> Vec<GpuGroup<'a>> {
    let mut groups: Vec<GpuGroup> = Vec::new();
    for (gpu, &location) in locations.iter().enumerate() {
        let is_same = |other: &Location| other.numa == location.numa && other.cpus == location.cpus;
        if let Some(group) = groups.iter_mut().find(|group| is_same(group.location)) {
            group.members.push(gpu);
            continue;
        }
        let near_cpus = topology.near_cpus(location).intersection(pool);
        let local_cpus = if near_cpus.is_empty() {
            nearest_cpus(topology, location, pool)
        } else {
            location.cpus.intersection(pool)
        };
        let group = GpuGroup {
            location,
            members: vec![gpu],
            local_cpus,
            near_cpus,
            local_cores: Vec::new(),
            same_socket_cores: Vec::new(),
            far_cores: Vec::new(),
        };
        groups.insert(groups.partition_point(|other| other.location.numa <= location.numa), group);
    }
    groups
}

/// Sorts the pool's cores into batches. The closest batches come first, and among those the ones with the fewest
/// groups. The later batches, which leave more choice, can then even out the earlier ones.
fn batch_cores(topology: &Topology, groups: &[GpuGroup], pool: &CpuSet, far_cpus: &CpuSet) -> Vec<CoreBatch> {
    let mut batches: Vec<CoreBatch> = Vec::new();
    for core in topology.cores_of(pool) {
        let nodes = topology.numa_nodes_of(&core);
        let closeness_to = |group: &GpuGroup| {
            if core.intersects(&group.local_cpus) {
                Some(Closeness::Local)
            } else if core.intersects(&group.near_cpus) {
                Some(Closeness::SameSocket)
            } else if core.intersects(far_cpus) {
                Some(Closeness::Far(topology.numa_distance(&nodes, group.location.numa)))
            } else {
                None
            }
        };
        let by_group: Vec<Option<Closeness>> = groups.iter().map(closeness_to).collect();
        let Some(&closeness) = by_group.iter().flatten().min() else { continue };
        let closest: Vec<usize> = (0..groups.len()).filter(|&group| by_group[group] == Some(closeness)).collect();
        match batches.iter_mut().find(|batch| batch.closeness == closeness && batch.groups == closest) {
            Some(batch) => batch.cores.push(core),
            None => {
                let position = batches
                    .partition_point(|batch| (batch.closeness, batch.groups.len()) <= (closeness, closest.len()));
                batches.insert(position, CoreBatch { closeness, groups: closest, cores: vec![core] });
            }
        }
    }
    batches
}

/// Returns how many of the batch's cores each of its groups gets. Each core in turn counts for the group that has the
/// fewest cores per GPU so far.
fn even_counts(groups: &[GpuGroup], batch: &CoreBatch) -> Vec<usize> {
    let mut counts = vec![0; batch.groups.len()];
    for _ in &batch.cores {
        let cores = |position: usize| groups[batch.groups[position]].core_count() + counts[position];
        let gpus = |position: usize| groups[batch.groups[position]].members.len();
        // Compares cores(a) / gpus(a) with cores(b) / gpus(b), without dividing.
        let by_cores_per_gpu = |&a: &usize, &b: &usize| (cores(a) * gpus(b)).cmp(&(cores(b) * gpus(a)));
        let fewest = (0..batch.groups.len()).min_by(by_cores_per_gpu).unwrap_or(0);
        counts[fewest] += 1;
    }
    counts
}

impl GpuGroup<'_> {
    fn core_count(&self) -> usize {
        self.local_cores.len() + self.same_socket_cores.len() + self.far_cores.len()
    }

    /// Returns one share for each member.
    fn split_among_members(&self, topology: &Topology) -> Vec<CpuSet> {
        // Put half of the socket's other NUMA nodes before the local cores, and half after them. Every member then gets
        // whole NUMA nodes where the numbers allow that.
        let node_of = |core: &CpuSet| topology.numa_nodes.iter().position(|node| node.cpus.intersects(core));
        let other_nodes: Vec<&[CpuSet]> = self.same_socket_cores.chunk_by(|a, b| node_of(a) == node_of(b)).collect();
        let (before, after) = other_nodes.split_at(other_nodes.len().div_ceil(2));
        let near_cores = [&before.concat(), &self.local_cores[..], &after.concat()].concat();

        let members = self.members.len();
        if near_cores.len() < members {
            return split_cores(&[near_cores, self.far_cores.clone()].concat(), members);
        }
        // Every member gets some near cores. The far parts are reversed, so that a smaller near part gets a larger far
        // part.
        let near_parts = split_evenly(&near_cores, members).into_iter();
        let far_parts = split_evenly(&self.far_cores, members).into_iter().rev();
        near_parts.zip(far_parts).map(|(near, far)| CpuSet::union([&near, &far])).collect()
    }
}

/// Splits `cores` into `parts` even parts. The parts consist of whole cores if there are enough, and otherwise of
/// threads.
pub(super) fn split_cores(cores: &[CpuSet], parts: usize) -> Vec<CpuSet> {
    if cores.len() >= parts {
        return split_evenly(cores, parts);
    }
    let threads: Vec<CpuSet> = cores.iter().flat_map(CpuSet::iter).map(|cpu| CpuSet::from_iter([cpu])).collect();
    split_evenly(&threads, parts)
}

/// Splits `units` into consecutive parts, with the larger parts first. Seven units in three parts give 3, 2 and 2.
fn split_evenly(units: &[CpuSet], parts: usize) -> Vec<CpuSet> {
    let start = |part: usize| part * (units.len() / parts) + part.min(units.len() % parts);
    (0..parts).map(|part| CpuSet::union(&units[start(part)..start(part + 1)])).collect()
}

/// Returns the CPUs of `pool` on the NUMA nodes that are nearest to `location`, or the whole pool if that is not known.
pub(super) fn nearest_cpus(topology: &Topology, location: &Location, pool: &CpuSet) -> CpuSet {
    let nodes = topology.numa_nodes_of(pool);
    let least = topology.numa_distance(&nodes, location.numa);
    let nearest = nodes.iter().filter(|node| topology.numa_distance(&[node], location.numa) == least);
    let cpus = CpuSet::union(nearest.map(|node| &node.cpus)).intersection(pool);
    if cpus.is_empty() { pool.clone() } else { cpus }
}

/// Makes sure that each of the `recipients` has at least one CPU. The `sets` belong either to GPUs or to ranks.
///
/// Each recipient is a position in `sets`, with the location that it should be near. `donors` are the positions of all
/// the sets that divide `available`, and the other sets are ignored. An empty set gets the first of these that exists:
///
/// 1. the nearest core of `available` that no donor has;
/// 2. the last core of the largest donor, or the last thread if that donor has only one core;
/// 3. a thread that it shares with another set: the least shared of the nearest threads.
pub(super) fn fill_empty_sets(
    topology: &Topology,
    sets: &mut [CpuSet],
    mut donors: Vec<usize>,
    recipients: &[(usize, &Location)],
    available: &CpuSet,
) {
    let mut unused = available.difference(&CpuSet::union(donors.iter().map(|&donor| &sets[donor])));
    let mut times_shared = BTreeMap::<u32, usize>::new();
    for &(recipient, location) in recipients {
        if !sets[recipient].is_empty() || available.is_empty() {
            continue;
        }
        donors.retain(|&donor| sets[donor].len() > 1);
        sets[recipient] = if !unused.is_empty() {
            topology.cores_of(&nearest_cpus(topology, location, &unused)).swap_remove(0)
        } else if let Some(&donor) = donors.iter().max_by_key(|&&donor| sets[donor].len()) {
            let core = topology.cores_of(&sets[donor]).pop().unwrap_or_default();
            let moved = if core == sets[donor] { core.iter().last().into_iter().collect() } else { core };
            sets[donor] = sets[donor].difference(&moved);
            moved
        } else {
            let thread = nearest_cpus(topology, location, available).iter().min_by_key(|cpu| times_shared.get(cpu));
            if let Some(thread) = thread {
                *times_shared.entry(thread).or_default() += 1;
            }
            thread.into_iter().collect()
        };
        unused = unused.difference(&sets[recipient]);
        donors.push(recipient);
    }
}
