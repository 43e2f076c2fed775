//! Where a card or a NIC sits in the node, and how two of them are connected.
//!
//! `files` reads a [`Location`] for each card and NIC, and `topology` compares them with [`Location::distance`]. A
//! [`Link`] is a direct connection between GPUs, which bypasses PCI. The back ends read the links.

use std::fmt;

use super::id_set::CpuSet;
use super::identifiers::PciAddress;
use super::macros::named_enum;

named_enum! {
    /// How far apart two PCI devices are, in the terms of `nvidia-smi topo -m`. A shorter distance compares as less.
    #[derive(PartialOrd, Ord)]
    Distance, "distance" {
        /// The path between the devices crosses at most one PCIe switch.
        Pix = "PIX",
        /// The path crosses several PCIe switches, but no host bridge.
        Pxb = "PXB",
        /// The path crosses a PCIe host bridge.
        Phb = "PHB",
        /// The path crosses the interconnect between two host bridges of one NUMA node.
        Node = "NODE",
        /// The path crosses the interconnect between NUMA nodes, or the devices' NUMA nodes are unknown.
        Sys = "SYS",
    }
}

/// The place of a card or a NIC in the PCI tree and among the NUMA nodes. Unknown facts are `None` or empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Location {
    pub pci: Option<PciAddress>,
    pub numa: Option<u32>,
    /// The CPUs that are local to a card. Not read for a NIC.
    pub cpus: CpuSet,
    /// The path from the root of the PCI tree to the device: the root bus and then each bridge, without the device
    /// itself. A PCIe switch appears as two bridges, its upstream port and one of its downstream ports.
    pub pci_path: Vec<String>,
    /// The path according to NCCL's topology file, or `None` if no such file lists the device.
    pub pci_path_from_file: Option<Vec<String>>,
}

/// One NUMA node.
#[derive(Clone, Debug, Hash)]
pub(crate) struct NumaNode {
    /// The kernel's number for the NUMA node.
    pub id: u32,
    /// Empty for a NUMA node that has only memory.
    pub cpus: CpuSet,
    /// The kernel's distance to each NUMA node, in ascending order of id. Empty if the distances are unknown.
    pub distances: Vec<u8>,
    /// The socket that holds the CPUs. visdev numbers the sockets from 0, in the order in which it finds them.
    pub socket: Option<u32>,
}

impl Location {
    /// The location of a device about which nothing is known.
    pub(crate) const UNKNOWN: &Self =
        &Self { pci: None, numa: None, cpus: CpuSet::EMPTY, pci_path: Vec::new(), pci_path_from_file: None };

    /// Returns the distance between two devices, from the length of the common start of their PCI paths.
    ///
    /// In this example, `R` is a root bus, `P` and `Q` are root ports, `U` and `V` are upstream ports of switches, and
    /// `D1` to `D3` are downstream ports. The distance from a GPU with the path `R P U D1` is:
    ///
    /// ```text
    /// R P U D2        PIX   both devices are one bridge below the last common bridge
    /// R P U D2 V D3   PXB   one device is further down, behind a second switch
    /// R Q             PHB   only the root bus is common
    /// another root    NODE if the devices are on the same NUMA node, and otherwise SYS
    /// ```
    pub(crate) fn distance(&self, other: &Self) -> Distance {
        // Paths from the topology file cannot be compared with paths from the kernel.
        let (our_path, their_path) = match (&self.pci_path_from_file, &other.pci_path_from_file) {
            (Some(ours), Some(theirs)) => (ours, theirs),
            _ => (&self.pci_path, &other.pci_path),
        };
        let common_length = our_path.iter().zip(their_path).take_while(|(ours, theirs)| ours == theirs).count();
        match common_length {
            // Two unknown NUMA nodes do not count as the same NUMA node.
            0 if self.numa.is_some() && self.numa == other.numa => Distance::Node,
            0 => Distance::Sys,
            1 => Distance::Phb,
            _ if our_path.len().max(their_path.len()) <= common_length + 1 => Distance::Pix,
            _ => Distance::Pxb,
        }
    }
}

named_enum! {
    /// The technology of a [`Link`].
    LinkKind, "kind of link" {
        /// NVIDIA's NVLink.
        NvLink = "nvlink",
        /// AMD's XGMI, or Infinity Fabric.
        Xgmi = "xgmi",
    }
}

/// A connection from one device to another that bypasses PCI, such as NVLink.
///
/// `Display` writes the kind and the count, such as `NV2` or `XGMI4`, as `visdev topo` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub(crate) peer: usize,
    pub(crate) kind: LinkKind,
    pub(crate) count: Option<u32>,
    pub(crate) is_switched: bool,
}

impl Link {
    /// Returns the ordinal of the device at the other end.
    pub fn peer(&self) -> usize {
        self.peer
    }

    /// Returns the link's technology.
    pub fn kind(&self) -> LinkKind {
        self.kind
    }

    /// Returns the number of parallel links, or `None` if the kernel does not report it, as for some AMD GPUs.
    pub fn count(&self) -> Option<u32> {
        self.count
    }

    /// Returns whether the link goes through switches. If so, [`count`](Self::count) is the device's total number of
    /// links, which all of its peers share.
    pub fn is_switched(&self) -> bool {
        self.is_switched
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            LinkKind::NvLink => "NV",
            LinkKind::Xgmi => "XGMI",
        })?;
        self.count.map_or(Ok(()), |count| write!(f, "{count}"))
    }
}

/// How the devices of two ranks are connected, from [`Plan::link`](crate::Plan::link).
///
/// Its `Display` is `same`, `nvlink`, `xgmi`, or a distance such as `PIX` or `SYS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Connection {
    /// The two ranks use the same device.
    Same,
    /// The devices have a direct link, or a link through NVSwitches.
    Link(LinkKind),
    /// No direct link is known. The value is the distance between the devices over PCI.
    Pci(Distance),
}

impl Connection {
    /// Returns the name that `Display`, C and the other languages use.
    pub fn as_str(self) -> &'static str {
        self.with_nul().trim_end_matches('\0')
    }

    /// Returns the name with a terminating NUL, for the C ABI.
    pub(crate) fn with_nul(self) -> &'static str {
        match self {
            Self::Same => "same\0",
            Self::Link(kind) => kind.with_nul(),
            Self::Pci(distance) => distance.with_nul(),
        }
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
