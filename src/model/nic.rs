//! One of the node's NICs.

use super::location::Location;
use super::node::Access;
use super::pci::PciAddress;
use crate::text::NulString;

/// An InfiniBand, RoCE, EFA or Slingshot NIC.
#[derive(Clone, Debug)]
pub struct Nic {
    pub(crate) name: NulString,
    /// The address in `location`, for getters to lend.
    pub(crate) pci: Option<NulString>,
    pub(crate) location: Location,
    pub(crate) transport: Transport,
    /// The first port that is up.
    pub(crate) active_port: Option<u32>,
    /// What this process may do with its device node.
    pub(crate) access: Access,
    /// The physical function, if this is a virtual one.
    pub(crate) parent: Option<PciAddress>,
    /// The NIC is marked as a function that only manages the NVLink switches.
    pub(crate) manages_nvlink: bool,
    pub(crate) grade: NicKind,
    pub(crate) is_fit: bool,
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
pub(crate) struct NicKind {
    /// In Gb/s.
    pub rate: u32,
    pub link_layer: String,
    pub driver: String,
}

impl Nic {
    /// Its name, such as `mlx5_0` or `cxi2`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its PCI address.
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(NulString::as_str)
    }

    /// Whether a port of it is up.
    pub fn is_active(&self) -> bool {
        self.active_port.is_some()
    }

    /// Whether this process may open it. A container or a device cgroup may withhold a NIC that sysfs still lists.
    pub fn is_accessible(&self) -> bool {
        self.access == Access::Granted
    }

    /// Whether it is fit for traffic: active, accessible, and of the kind with the most bandwidth in all or matched by
    /// the NIC filter.
    pub fn is_fit(&self) -> bool {
        self.is_fit
    }

    /// Up, and open to this process.
    pub(crate) fn is_usable(&self) -> bool {
        self.is_active() && self.is_accessible()
    }

    /// In a word or two.
    pub(crate) fn why_unfit(&self) -> Option<&'static str> {
        if !self.is_active() {
            Some("down")
        } else if !self.is_accessible() {
            Some("denied")
        } else {
            (!self.is_fit).then_some("not used")
        }
    }
}
