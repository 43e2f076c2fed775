//! NICs, and where devices sit in the PCI tree.

use super::pci::PciAddress;
use super::words::Distance;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub name: String,
    pub pci: Option<PciAddress>,
    pub route: Route,
    pub transport: Transport,
    /// The first port that is up.
    pub active_port: Option<u32>,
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
