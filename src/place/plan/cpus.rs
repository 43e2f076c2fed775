//! Dividing the CPUs near the devices among the ranks, and the memory that goes with them.

use crate::model::{Allowance, CpuSet, Home, Processors};

/// The CPUs of which a rank claims a share for one of its devices.
#[derive(Clone)]
pub(in crate::place) struct Pool {
    pub cpus: CpuSet,
    /// The cgroup allows no CPU near the device, and these are the nearest that it does.
    pub is_far: bool,
}

#[derive(Default)]
pub(in crate::place) struct Grant {
    pub cpus: CpuSet,
    pub is_far: bool,
    /// There are more ranks than cores, so another has these CPUs too.
    pub is_shared: bool,
}

impl Pool {
    pub(in crate::place) fn near(home: &Home, allowance: &Allowance, processors: &Processors) -> Self {
        let near = home.cpus.within(&allowance.cpus);
        if !near.is_empty() {
            return Self { cpus: near, is_far: false };
        }
        let allowed = processors.nodes_of(&allowance.cpus);
        let least = processors.distance(&allowed, home.numa);
        let nearest = allowed.iter().filter(|node| processors.distance(&[node], home.numa) == least);
        let cpus = CpuSet::union(nearest.map(|node| &node.cpus)).within(&allowance.cpus);
        Self { cpus: if cpus.is_empty() { allowance.cpus.clone() } else { cpus }, is_far: !home.cpus.is_empty() }
    }
}

impl Grant {
    pub(in crate::place) fn add(&mut self, other: &Self) {
        self.cpus = CpuSet::union([&self.cpus, &other.cpus]);
        self.is_far |= other.is_far;
        self.is_shared |= other.is_shared;
    }
}

/// A share of each claimed pool, in whole cores, as even as possible, and in the order of the claims.
pub(in crate::place) fn divide(claims: &[Pool], processors: &Processors) -> Vec<Grant> {
    let mut shares: Vec<Vec<CpuSet>> = vec![Vec::new(); claims.len()];
    for (claimants, cores) in stretches(claims, processors) {
        let mut counts: Vec<usize> = claimants.iter().map(|&claim| shares[claim].len()).collect();
        for _ in &cores {
            if let Some(poorest) = counts.iter_mut().min() {
                *poorest += 1;
            }
        }
        let mut cores = cores.into_iter();
        for (claim, count) in claimants.into_iter().zip(counts) {
            let more = count - shares[claim].len();
            shares[claim].extend(cores.by_ref().take(more));
        }
    }
    let mut grants = Vec::new();
    for (at, (pool, share)) in claims.iter().zip(&shares).enumerate() {
        let mut grant = Grant { cpus: CpuSet::union(share).within(&pool.cpus), is_far: pool.is_far, is_shared: false };
        if share.is_empty() && !pool.cpus.is_empty() {
            let cores = processors.cores_of(&pool.cpus);
            let turn = claims[..at].iter().filter(|earlier| earlier.cpus == pool.cpus).count();
            (grant.cpus, grant.is_shared) = (cores[turn % cores.len()].clone(), true);
        }
        grants.push(grant);
    }
    let doubled = CpuSet::union(grants.iter().filter(|grant| grant.is_shared).map(|grant| &grant.cpus));
    for grant in &mut grants {
        grant.is_shared = grant.cpus.overlap(&doubled) > 0;
    }
    grants
}

/// The cores, grouped by who claims them. As a rule pools are equal or apart, and each is one group. Where they overlap,
/// the cores with the fewest claimants come first, so that those claimants leave the rest to the others.
fn stretches(claims: &[Pool], processors: &Processors) -> Vec<(Vec<usize>, Vec<CpuSet>)> {
    let mut stretches: Vec<(Vec<usize>, Vec<CpuSet>)> = Vec::new();
    for core in processors.cores_of(&CpuSet::union(claims.iter().map(|pool| &pool.cpus))) {
        let claimants: Vec<usize> = (0..claims.len()).filter(|&claim| core.overlap(&claims[claim].cpus) > 0).collect();
        match stretches.iter_mut().find(|(known, _)| *known == claimants) {
            Some((_, cores)) => cores.push(core),
            None => {
                let at = stretches.partition_point(|(known, _)| known.len() <= claimants.len());
                stretches.insert(at, (claimants, vec![core]));
            }
        }
    }
    stretches
}

/// The NUMA nodes of `cpus`. For one whose memory is not allowed, or that has none, the nearest that is stands in.
pub(in crate::place) fn memory(cpus: &CpuSet, allowance: &Allowance, processors: &Processors) -> Vec<u32> {
    let nearest = |node| allowance.memory.iter().min_by_key(|&other| processors.distance(&[node], Some(other)));
    processors.nodes_of(cpus).into_iter().filter_map(nearest).collect::<CpuSet>().iter().collect()
}
