//! How far each device is from a rank's CPUs.

use crate::model::{CpuSet, Processors};
use crate::place::offer::Spot;

/// In the kernel's units of NUMA distance. A device is local if the rank has at least half as many CPUs near it as near
/// any other. So a stray CPU does not count, while a cpuset that trims one NUMA node changes nothing.
pub(in crate::place) fn distances(cpus: &CpuSet, spots: &[&Spot], processors: &Processors) -> Vec<u8> {
    let overlaps: Vec<usize> = spots.iter().map(|spot| spot.home.cpus.overlap(cpus)).collect();
    let (most, nodes) = (overlaps.iter().copied().max().unwrap_or(0), processors.nodes_of(cpus));
    let distance = |(spot, &overlap): (&&Spot, &usize)| {
        if overlap > 0 && 2 * overlap >= most {
            Processors::LOCAL
        } else {
            processors.distance(&nodes, spot.home.numa).max(Processors::LOCAL + 1)
        }
    };
    spots.iter().zip(&overlaps).map(distance).collect()
}
