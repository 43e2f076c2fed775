//! NICs, and where devices sit in the PCI tree.

use super::cpus::CpuSet;
use super::node::Access;
use super::pci::PciAddress;
use super::word::words;

words! {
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

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub name: String,
    pub pci: Option<PciAddress>,
    pub route: Route,
    pub transport: Transport,
    /// The first port that is up.
    pub active_port: Option<u32>,
    /// What this process may do with its device node.
    pub access: Access,
    /// The physical function, if this is a virtual one.
    pub parent: Option<PciAddress>,
    pub grade: Grade,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    /// InfiniBand and RoCE.
    Verbs,
    Efa,
    Slingshot,
}

/// What tells the fabric's NICs from storage and management ones, since sysfs gives no role. Better sorts later.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Grade {
    /// In Gb/s.
    pub rate: u32,
    pub link_layer: String,
    pub driver: String,
}

/// The way from the CPU to a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Route {
    /// The root bus and then each bridge, or nothing if the way is not known. A switch is two bridges.
    pub hops: Vec<String>,
    pub numa: Option<u32>,
}

/// The routes that a topology file gives, where the kernel of a virtual machine sees no switches.
#[derive(Default)]
pub(crate) struct Overlay {
    /// The file's path, fit to show.
    pub path: String,
    pub routes: Vec<(PciAddress, Route)>,
    /// The CPUs that it gives for its NUMA nodes.
    pub cpus: Vec<(u32, CpuSet)>,
}

/// The variables that lead to NCCL's files.
pub(crate) mod nccl {
    pub(crate) const TOPOLOGY_FILE: &str = "NCCL_TOPO_FILE";
    pub(crate) const USER_FILE: &str = "NCCL_CONF_FILE";
    pub(crate) const HOME: &str = "HOME";
    pub(crate) const PATHS: [&str; 3] = [TOPOLOGY_FILE, USER_FILE, HOME];
}

impl Adapter {
    pub(crate) fn is_active(&self) -> bool {
        self.active_port.is_some()
    }

    /// Up, and open to this process.
    pub(crate) fn is_usable(&self) -> bool {
        self.is_active() && self.access == Access::Granted
    }
}

impl Route {
    pub(crate) fn distance(&self, other: &Self) -> Distance {
        let shared = self.hops.iter().zip(&other.hops).take_while(|(ours, theirs)| ours == theirs).count();
        match shared {
            // Two unknown nodes are not the same node.
            0 if self.numa.is_some() && self.numa == other.numa => Distance::Node,
            0 => Distance::Sys,
            1 => Distance::Phb,
            _ if self.hops.len().max(other.hops.len()) <= shared + 1 => Distance::Pix,
            _ => Distance::Pxb,
        }
    }
}
