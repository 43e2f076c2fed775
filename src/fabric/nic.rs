//! A NIC, and its place in the PCI tree.

use crate::model::{Access, Adapter, Distance, PciAddress, Route};
use crate::text::Text;

/// An InfiniBand, RoCE, EFA or Slingshot NIC.
#[derive(Clone, Debug)]
pub struct Nic {
    pub(super) adapter: Adapter,
    pub(crate) name: Text,
    pub(crate) pci: Option<Text>,
    is_fit: bool,
    pub(super) place: Place,
}

impl Nic {
    pub(super) fn new(adapter: Adapter, is_fit: bool) -> Self {
        let place = Place::new(adapter.pci, adapter.route.clone());
        Self { name: Text::new(&adapter.name), pci: adapter.pci.map(Text::new), is_fit, place, adapter }
    }

    /// Its name, such as `mlx5_0` or `cxi2`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its PCI address.
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(Text::as_str)
    }

    /// Whether a port of it is up.
    pub fn is_active(&self) -> bool {
        self.adapter.is_active()
    }

    /// Whether this process may open it. A container or a device cgroup may withhold a NIC that sysfs still lists.
    pub fn is_accessible(&self) -> bool {
        self.adapter.access == Access::Granted
    }

    /// Whether it is fit for traffic: active, accessible, and of the kind with the most bandwidth in all or matched by
    /// the NIC filter.
    pub fn is_fit(&self) -> bool {
        self.is_fit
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

/// A device's route by the kernel, and by the topology file if that lists it.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    pub pci: Option<PciAddress>,
    pub by_kernel: Route,
    pub by_file: Option<Route>,
}

impl Place {
    pub(super) fn new(pci: Option<PciAddress>, by_kernel: Route) -> Self {
        Self { pci, by_kernel, by_file: None }
    }

    pub(super) fn distance(&self, other: &Self) -> Distance {
        match (&self.by_file, &other.by_file) {
            (Some(ours), Some(theirs)) => ours.distance(theirs),
            _ => self.by_kernel.distance(&other.by_kernel),
        }
    }
}
