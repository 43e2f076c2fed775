//! One of the node's NICs.

use crate::model::{Access, Adapter, Location};
use crate::text::Text;

/// An InfiniBand, RoCE, EFA or Slingshot NIC.
#[derive(Clone, Debug)]
pub struct Nic {
    pub(super) adapter: Adapter,
    pub(crate) name: Text,
    pub(crate) pci: Option<Text>,
    is_fit: bool,
}

impl Nic {
    pub(super) fn new(adapter: Adapter, is_fit: bool) -> Self {
        Self { name: Text::new(&adapter.name), pci: adapter.location.pci.map(Text::new), is_fit, adapter }
    }

    pub(crate) fn location(&self) -> &Location {
        &self.adapter.location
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
