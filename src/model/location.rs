//! Where a card or a NIC sits: in the PCI tree, and among the NUMA nodes.

use super::id_set::CpuSet;
use super::pci::PciAddress;
use super::word::named_enum;

named_enum! {
    /// What lies between two PCI devices, nearest first.
    #[derive(PartialOrd, Ord)]
    Distance, "distance" {
        /// At most one PCIe switch.
        Pix = "PIX",
        /// Several PCIe switches.
        Pxb = "PXB",
        /// A PCIe host bridge.
        Phb = "PHB",
        /// The link between host bridges of one NUMA node.
        Node = "NODE",
        /// The link between NUMA nodes.
        Sys = "SYS",
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    pub pci: Option<PciAddress>,
    pub numa: Option<u32>,
    /// The CPUs that a card is attached to.
    pub cpus: CpuSet,
    /// The root bus and then each bridge, or nothing if the way is not known. A switch is two bridges.
    pub hops: Vec<String>,
    /// The same by the topology file, if that lists it.
    pub hops_by_file: Option<Vec<String>>,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct NumaNode {
    pub id: u32,
    pub cpus: CpuSet,
    /// To each of the NUMA nodes, in their order. Empty if the kernel does not say.
    pub distances: Vec<u8>,
    pub socket: Option<u32>,
}

impl Location {
    pub(crate) const UNKNOWN: &Self =
        &Self { pci: None, numa: None, cpus: CpuSet::EMPTY, hops: Vec::new(), hops_by_file: None };

    pub(crate) fn distance(&self, other: &Self) -> Distance {
        let by_file = self.hops_by_file.as_ref().zip(other.hops_by_file.as_ref());
        let (ours, theirs) = by_file.unwrap_or((&self.hops, &other.hops));
        let shared = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
        match shared {
            // Two unknown nodes are not the same node.
            0 if self.numa.is_some() && self.numa == other.numa => Distance::Node,
            0 => Distance::Sys,
            1 => Distance::Phb,
            _ if ours.len().max(theirs.len()) <= shared + 1 => Distance::Pix,
            _ => Distance::Pxb,
        }
    }
}
