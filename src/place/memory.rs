//! Which NUMA nodes' memory each rank gets.

use super::offer::Offer;
use crate::model::{CpuSet, Error, NodeSet, NumaNode, Result};
use crate::topology::Topology;

/// Firmware puts a GPU's own memory at least this far from every CPU, as on Grace Hopper and POWER9.
const GPU_DISTANCE: u8 = 80;

/// The NUMA nodes of `cpus`, or their high-bandwidth memory. For one whose memory is not allowed, or that has none, the
/// nearest that is stands in.
pub(super) fn give(topology: &Topology, offer: &Offer, cpus: &CpuSet) -> Vec<u32> {
    let of_node = |node: &NumaNode| {
        if offer.terms.hbm {
            return high_bandwidth(topology, node).intersection(&offer.memory);
        }
        offer.memory.iter().min_by_key(|&other| topology.distance(&[node], Some(other))).into_iter().collect()
    };
    NodeSet::union(&topology.nodes_of(cpus).into_iter().map(of_node).collect::<Vec<_>>()).iter().collect()
}

/// The nodes with memory and no CPUs that are nearest to `node`, apart from the GPUs' own.
fn high_bandwidth(topology: &Topology, node: &NumaNode) -> NodeSet {
    let is_plain_memory = |other: &NumaNode| topology.memory_only.contains(other.id);
    let with_distances = topology.numa_nodes.iter().zip(node.distances.iter().copied());
    let candidates = with_distances.filter(|&(other, distance)| is_plain_memory(other) && distance < GPU_DISTANCE);
    let least = candidates.clone().map(|(_, distance)| distance).min();
    candidates.filter(|&(_, distance)| Some(distance) == least).map(|(other, _)| other.id).collect()
}

/// Refuses a rank that asks for high-bandwidth memory, unless each of its NUMA nodes has some.
pub(super) fn check(topology: &Topology, offer: &Offer, cpus: &CpuSet) -> Result<()> {
    if !offer.terms.hbm {
        return Ok(());
    }
    let nodes = topology.nodes_of(cpus);
    let lacks = |node: &&&NumaNode| !high_bandwidth(topology, node).intersects(&offer.memory);
    let why = match nodes.iter().find(lacks) {
        None if !nodes.is_empty() => return Ok(()),
        None => "the kernel's files do not tell this node's NUMA nodes".into(),
        Some(_) if topology.numa_nodes.iter().all(|node| !node.cpus.is_empty()) => {
            "every NUMA node here has CPUs".into()
        }
        Some(node) if node.distances.is_empty() => "the kernel's files do not tell the NUMA distances".into(),
        Some(node) => match high_bandwidth(topology, node) {
            nearest if nearest.is_empty() => {
                "the NUMA nodes with no CPUs are empty, have offline CPUs, or are GPUs' own".into()
            }
            nearest => format!("its cgroup does not allow NUMA node {nearest}"),
        },
    };
    Err(Error::argument(format!("local rank {} gets no high-bandwidth memory: {why}", offer.position)))
}
