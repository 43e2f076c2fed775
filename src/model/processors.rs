//! A node's CPUs and memory, and where its cards sit among them.

use super::cpus::CpuSet;

#[derive(Clone, Debug, Default)]
pub(crate) struct Processors {
    /// Ascending.
    pub nodes: Vec<NumaNode>,
    /// The threads of each core, node by node.
    pub cores: Vec<CpuSet>,
}

#[derive(Clone, Debug)]
pub(crate) struct NumaNode {
    pub id: u32,
    pub cpus: CpuSet,
    /// To each of the NUMA nodes, in their order. Empty if the kernel does not say.
    pub distances: Vec<u8>,
}

/// The CPUs and the NUMA nodes' memory that a process may be bound to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Allowance {
    pub cpus: CpuSet,
    pub memory: CpuSet,
}

/// The NUMA node and the CPUs that a card is near.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Home {
    pub numa: Option<u32>,
    pub cpus: CpuSet,
}

impl Processors {
    /// The distance from a NUMA node to itself, in ACPI's units.
    pub(crate) const LOCAL: u8 = 10;
    /// What the kernel takes for any other, where the firmware gives no table.
    pub(crate) const REMOTE: u8 = 20;

    /// The NUMA nodes that hold some of `cpus`.
    pub(crate) fn nodes_of(&self, cpus: &CpuSet) -> Vec<&NumaNode> {
        self.nodes.iter().filter(|node| node.cpus.overlap(cpus) > 0).collect()
    }

    /// From the nearest of `nodes` to the NUMA node `to`.
    pub(crate) fn distance(&self, nodes: &[&NumaNode], to: Option<u32>) -> u8 {
        let column = self.nodes.iter().position(|node| Some(node.id) == to);
        let from = |node: &&NumaNode| match column.and_then(|column| node.distances.get(column)) {
            _ if Some(node.id) == to => Self::LOCAL,
            Some(&distance) => distance,
            None => Self::REMOTE,
        };
        nodes.iter().map(from).min().unwrap_or(Self::REMOTE)
    }

    /// The cores that have a thread among `cpus`, each with just those threads.
    pub(crate) fn cores_of(&self, cpus: &CpuSet) -> Vec<CpuSet> {
        let mut cores: Vec<CpuSet> =
            self.cores.iter().filter(|core| core.overlap(cpus) > 0).map(|core| core.within(cpus)).collect();
        let known = CpuSet::union(&cores);
        cores.extend(cpus.iter().filter(|&cpu| !known.contains(cpu)).collect::<CpuSet>().guess_cores());
        cores
    }
}
