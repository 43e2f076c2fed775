//! Divides cores evenly among those who want the ones near some location.

use crate::model::{CpuSet, Location};
use crate::topology::Topology;

/// A wish for an even part of the CPUs in `pool` that are near `location`.
pub(super) struct CpuRequest<'a> {
    pub location: &'a Location,
    pub pool: &'a CpuSet,
}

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

/// Equal requests, and the cores that they have between them.
struct Group<'a> {
    request: &'a CpuRequest<'a>,
    /// Positions in the requests.
    members: Vec<usize>,
    local_cpus: CpuSet,
    near_cpus: CpuSet,
    local: Vec<CpuSet>,
    spare: Vec<CpuSet>,
    extra: Vec<CpuSet>,
}

/// The CPUs for each request, in whole cores and in the order of the requests. Where those outnumber the cores they
/// get threads, and some get nothing if there are too few of these too. The CPUs in `extra` go to the nearest request
/// even if they are near none.
pub(super) fn divide(topology: &Topology, requests: &[CpuRequest], extra: &CpuSet) -> Vec<CpuSet> {
    let mut groups = groups(topology, requests);
    for (fit, claimants, cores) in stretches(topology, &groups, extra) {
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
            let run = cores.by_ref().take(count).map(|core| core.within(group.request.pool));
            match fit {
                Fit::Local => group.local.extend(run),
                Fit::Spare => group.spare.extend(run),
                Fit::Extra(_) => group.extra.extend(run),
            }
        }
    }
    let mut parts = vec![CpuSet::default(); requests.len()];
    for group in &groups {
        for (&member, part) in group.members.iter().zip(group.parts(topology)) {
            parts[member] = part;
        }
    }
    parts
}

/// In the order of their NUMA nodes.
fn groups<'a>(topology: &Topology, requests: &'a [CpuRequest]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for (at, request @ CpuRequest { location, pool }) in requests.iter().enumerate() {
        let is_like = |other: &CpuRequest| {
            other.location.numa == location.numa && other.location.cpus == location.cpus && other.pool == *pool
        };
        if let Some(group) = groups.iter_mut().find(|group| is_like(group.request)) {
            group.members.push(at);
            continue;
        }
        let near_cpus = topology.near_cpus(location).within(pool);
        let local_cpus =
            if near_cpus.is_empty() { nearest(topology, location, pool) } else { location.cpus.within(pool) };
        let group =
            Group { request, members: vec![at], local_cpus, near_cpus, local: vec![], spare: vec![], extra: vec![] };
        groups.insert(groups.partition_point(|other| other.request.location.numa <= location.numa), group);
    }
    groups
}

/// The CPUs in `pool` that are on the NUMA nodes nearest to `location`, or all of them if that is not known.
pub(super) fn nearest(topology: &Topology, location: &Location, pool: &CpuSet) -> CpuSet {
    let nodes = topology.nodes_of(pool);
    let least = topology.distance(&nodes, location.numa);
    let nearest = nodes.iter().filter(|node| topology.distance(&[node], location.numa) == least);
    let cpus = CpuSet::union(nearest.map(|node| &node.cpus)).within(pool);
    if cpus.is_empty() { pool.clone() } else { cpus }
}

/// The cores, gathered by the groups that they suit best. Those that fit best and have the fewest claimants come first,
/// so that the rest can make up for what is uneven.
fn stretches(topology: &Topology, groups: &[Group], extra: &CpuSet) -> Vec<(Fit, Vec<usize>, Vec<CpuSet>)> {
    let mut stretches: Vec<(Fit, Vec<usize>, Vec<CpuSet>)> = Vec::new();
    for core in topology.cores_of(&CpuSet::union(groups.iter().map(|group| group.request.pool))) {
        let nodes = topology.nodes_of(&core);
        let fit = |Group { request, local_cpus, near_cpus, .. }: &Group| {
            if core.overlaps(local_cpus) {
                Some(Fit::Local)
            } else if core.overlaps(near_cpus) {
                Some(Fit::Spare)
            } else if core.overlaps(extra) && core.overlaps(request.pool) {
                Some(Fit::Extra(topology.distance(&nodes, request.location.numa)))
            } else {
                None
            }
        };
        let fits: Vec<Option<Fit>> = groups.iter().map(fit).collect();
        let Some(&best) = fits.iter().flatten().min() else { continue };
        let claimants: Vec<usize> = (0..groups.len()).filter(|&at| fits[at] == Some(best)).collect();
        match stretches.iter_mut().find(|(fit, known, _)| *fit == best && *known == claimants) {
            Some((_, _, cores)) => cores.push(core),
            None => {
                let at = stretches.partition_point(|(fit, known, _)| (*fit, known.len()) <= (best, claimants.len()));
                stretches.insert(at, (best, claimants, vec![core]));
            }
        }
    }
    stretches
}

impl Group<'_> {
    fn cores(&self) -> usize {
        self.local.len() + self.spare.len() + self.extra.len()
    }

    /// One for each member.
    fn parts(&self, topology: &Topology) -> Vec<CpuSet> {
        // With the local cores in the middle, every member gets whole NUMA nodes where that comes out even.
        let node = |core: &CpuSet| topology.numa_nodes.iter().position(|node| node.cpus.overlaps(core));
        let spare_nodes: Vec<&[CpuSet]> = self.spare.chunk_by(|a, b| node(a) == node(b)).collect();
        let (before, after) = spare_nodes.split_at(spare_nodes.len().div_ceil(2));
        let near = [&before.concat(), &self.local[..], &after.concat()].concat();

        let members = self.members.len();
        if near.len() >= members {
            // Each member has a part of the near cores, and those with the smaller parts get more of the others.
            let both = cut(&near, members).into_iter().zip(cut(&self.extra, members).into_iter().rev());
            return both.map(|(near, extra)| CpuSet::union([&near, &extra])).collect();
        }
        let cores = [near, self.extra.clone()].concat();
        if cores.len() >= members {
            return cut(&cores, members);
        }
        let threads: Vec<CpuSet> = cores.iter().flat_map(CpuSet::iter).map(|cpu| CpuSet::from_iter([cpu])).collect();
        cut(&threads, members)
    }
}

/// Runs of neighbours, as even as possible, and the longer ones first.
fn cut(units: &[CpuSet], pieces: usize) -> Vec<CpuSet> {
    let start = |piece: usize| piece * (units.len() / pieces) + piece.min(units.len() % pieces);
    (0..pieces).map(|piece| CpuSet::union(&units[start(piece)..start(piece + 1)])).collect()
}
