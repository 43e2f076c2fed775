//! Divides a pool's cores evenly among GPUs, near cores first.
//!
//! On a DGX A100, GPUs 0 and 1 sit on NUMA node 3, and GPUs 2 and 3 on node 1, while nodes 0 and 2 of that socket have no
//! GPU. GPUs in one place form a group. Each group gets its own node, the two spare nodes go one to each group, and each
//! group's cores are then cut in two. So every GPU gets one whole NUMA node.

use std::collections::BTreeMap;

use crate::model::{CpuSet, Location};
use crate::topology::Topology;

/// How well a core suits a location, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// On its NUMA node or, if the pool has nothing near it, as near as can be.
    Local,
    /// On a NUMA node of its socket that has no GPU.
    Spare,
    /// Elsewhere, at this distance.
    Extra(u8),
}

/// The GPUs in one place, and the cores that they have between them.
struct Group<'a> {
    location: &'a Location,
    /// Positions in the list of GPUs.
    members: Vec<usize>,
    local_cpus: CpuSet,
    near_cpus: CpuSet,
    local: Vec<CpuSet>,
    spare: Vec<CpuSet>,
    extra: Vec<CpuSet>,
}

/// The share of `pool` for the GPU at each of the `locations`, in whole cores. Where GPUs outnumber the cores they get
/// threads, and some get nothing if there are too few of these too. The CPUs in `extra` go to the nearest GPU even if they
/// are near none.
pub(super) fn divide(topology: &Topology, locations: &[&Location], pool: &CpuSet, extra: &CpuSet) -> Vec<CpuSet> {
    let mut groups = groups(topology, locations, pool);
    for (fit, claimants, cores) in cores_by_fit(topology, &groups, pool, extra) {
        // Each core counts for the group that is poorest so far, and then they are handed out in runs.
        let mut counts = vec![0; claimants.len()];
        for _ in &cores {
            let wealth =
                |nth: usize| (groups[claimants[nth]].cores() + counts[nth], groups[claimants[nth]].members.len());
            let is_poorer = |&a: &usize, &b: &usize| (wealth(a).0 * wealth(b).1).cmp(&(wealth(b).0 * wealth(a).1));
            let poorest = (0..claimants.len()).min_by(is_poorer).unwrap_or(0);
            counts[poorest] += 1;
        }
        let mut cores = cores.into_iter();
        for (claimant, count) in claimants.into_iter().zip(counts) {
            let group = &mut groups[claimant];
            let run = cores.by_ref().take(count);
            match fit {
                Fit::Local => group.local.extend(run),
                Fit::Spare => group.spare.extend(run),
                Fit::Extra(_) => group.extra.extend(run),
            }
        }
    }
    let mut parts = vec![CpuSet::default(); locations.len()];
    for group in &groups {
        for (&member, part) in group.members.iter().zip(group.parts(topology)) {
            parts[member] = part;
        }
    }
    parts
}

/// Gives a CPU to each of the `needy` parts that is empty. It gets the core of `cpus` that is left and nearest to its
/// location, or else a core or a thread from the largest part. Only then does it share a thread, the least shared one.
///
/// `members` and `needy` have positions in `parts`, and only the members' parts count.
pub(super) fn fill_empty_parts(
    topology: &Topology,
    parts: &mut [CpuSet],
    members: &[usize],
    needy: &[(usize, &Location)],
    cpus: &CpuSet,
) {
    let mut left = cpus.difference(&CpuSet::union(members.iter().map(|&member| &parts[member])));
    let (mut donors, mut sharers) = (members.to_vec(), BTreeMap::<u32, usize>::new());
    for &(at, location) in needy {
        if !parts[at].is_empty() || cpus.is_empty() {
            continue;
        }
        donors.retain(|&donor| parts[donor].len() > 1);
        parts[at] = if !left.is_empty() {
            topology.cores_of(&nearest(topology, location, &left)).swap_remove(0)
        } else if let Some(&donor) = donors.iter().max_by_key(|&&donor| parts[donor].len()) {
            let core = topology.cores_of(&parts[donor]).pop().unwrap_or_default();
            let gift = if core == parts[donor] { core.iter().last().into_iter().collect() } else { core };
            parts[donor] = parts[donor].difference(&gift);
            gift
        } else {
            let cpu = nearest(topology, location, cpus).iter().min_by_key(|cpu| sharers.get(cpu));
            cpu.into_iter().inspect(|&cpu| *sharers.entry(cpu).or_default() += 1).collect()
        };
        left = left.difference(&parts[at]);
        donors.push(at);
    }
}

/// In the order of their NUMA nodes.
fn groups<'a>(topology: &Topology, locations: &[&'a Location], pool: &CpuSet) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for (at, &location) in locations.iter().enumerate() {
        let is_like = |other: &Location| other.numa == location.numa && other.cpus == location.cpus;
        if let Some(group) = groups.iter_mut().find(|group| is_like(group.location)) {
            group.members.push(at);
            continue;
        }
        let near_cpus = topology.near_cpus(location).intersection(pool);
        let local_cpus =
            if near_cpus.is_empty() { nearest(topology, location, pool) } else { location.cpus.intersection(pool) };
        let group =
            Group { location, members: vec![at], local_cpus, near_cpus, local: vec![], spare: vec![], extra: vec![] };
        groups.insert(groups.partition_point(|other| other.location.numa <= location.numa), group);
    }
    groups
}

/// The CPUs in `pool` that are on the NUMA nodes nearest to `location`, or all of them if that is not known.
pub(super) fn nearest(topology: &Topology, location: &Location, pool: &CpuSet) -> CpuSet {
    let nodes = topology.nodes_of(pool);
    let least = topology.distance(&nodes, location.numa);
    let nearest = nodes.iter().filter(|node| topology.distance(&[node], location.numa) == least);
    let cpus = CpuSet::union(nearest.map(|node| &node.cpus)).intersection(pool);
    if cpus.is_empty() { pool.clone() } else { cpus }
}

/// The cores, gathered by the groups that they suit best. Those that fit best and have the fewest claimants come first,
/// so that the rest can make up for what is uneven.
fn cores_by_fit(
    topology: &Topology,
    groups: &[Group],
    pool: &CpuSet,
    extra: &CpuSet,
) -> Vec<(Fit, Vec<usize>, Vec<CpuSet>)> {
    let mut cores_by_fit: Vec<(Fit, Vec<usize>, Vec<CpuSet>)> = Vec::new();
    for core in topology.cores_of(pool) {
        let nodes = topology.nodes_of(&core);
        let fit = |Group { location, local_cpus, near_cpus, .. }: &Group| {
            if core.intersects(local_cpus) {
                Some(Fit::Local)
            } else if core.intersects(near_cpus) {
                Some(Fit::Spare)
            } else if core.intersects(extra) {
                Some(Fit::Extra(topology.distance(&nodes, location.numa)))
            } else {
                None
            }
        };
        let fits: Vec<Option<Fit>> = groups.iter().map(fit).collect();
        let Some(&best) = fits.iter().flatten().min() else { continue };
        let claimants: Vec<usize> = (0..groups.len()).filter(|&at| fits[at] == Some(best)).collect();
        match cores_by_fit.iter_mut().find(|(fit, known, _)| *fit == best && *known == claimants) {
            Some((_, _, cores)) => cores.push(core),
            None => {
                let at = cores_by_fit.partition_point(|(fit, known, _)| (*fit, known.len()) <= (best, claimants.len()));
                cores_by_fit.insert(at, (best, claimants, vec![core]));
            }
        }
    }
    cores_by_fit
}

impl Group<'_> {
    fn cores(&self) -> usize {
        self.local.len() + self.spare.len() + self.extra.len()
    }

    /// One for each member.
    fn parts(&self, topology: &Topology) -> Vec<CpuSet> {
        // With the local cores in the middle, every member gets whole NUMA nodes where that comes out even.
        let node = |core: &CpuSet| topology.numa_nodes.iter().position(|node| node.cpus.intersects(core));
        let spare_nodes: Vec<&[CpuSet]> = self.spare.chunk_by(|a, b| node(a) == node(b)).collect();
        let (before, after) = spare_nodes.split_at(spare_nodes.len().div_ceil(2));
        let near = [&before.concat(), &self.local[..], &after.concat()].concat();

        let members = self.members.len();
        if near.len() >= members {
            // Each member has a part of the near cores, and those with the smaller parts get more of the others.
            let both = runs(&near, members).into_iter().zip(runs(&self.extra, members).into_iter().rev());
            return both.map(|(near, extra)| CpuSet::union([&near, &extra])).collect();
        }
        cut(&[near, self.extra.clone()].concat(), members)
    }
}

/// Even pieces of `cores`, which are whole cores if there are enough, and otherwise threads.
pub(super) fn cut(cores: &[CpuSet], pieces: usize) -> Vec<CpuSet> {
    if cores.len() >= pieces {
        return runs(cores, pieces);
    }
    runs(&Vec::from_iter(cores.iter().flat_map(CpuSet::iter).map(|cpu| CpuSet::from_iter([cpu]))), pieces)
}

/// Runs of neighbours, as even as possible, and the longer ones first.
fn runs(units: &[CpuSet], pieces: usize) -> Vec<CpuSet> {
    let start = |piece: usize| piece * (units.len() / pieces) + piece.min(units.len() % pieces);
    (0..pieces).map(|piece| CpuSet::union(&units[start(piece)..start(piece + 1)])).collect()
}
