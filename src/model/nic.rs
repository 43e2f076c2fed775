//! What the kernel's files say about a NIC.

use super::location::Location;
use super::node::Access;
use super::pci::PciAddress;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub name: String,
    pub location: Location,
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
