//! Something that a runtime shows as one device: a card, or a part of one.

use std::fmt;
use std::sync::Arc;

use super::node::{Gpu, Node};
use super::pci::PciAddress;
use super::runtime::Vendor;
use super::uuid::Uuid;
use crate::text::dotted;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unit {
    pub vendor: Option<Vendor>,
    pub pci: Option<PciAddress>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    /// The compute instance, where a part is split again.
    pub instance: Option<u32>,
    /// The tiles kept, when a card of several is one device.
    pub tiles: Vec<u32>,
    pub uuid: Option<Uuid>,
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0.
    pub product: u16,
    /// The number that a mask would need for it with no cgroup or container in the way.
    pub host_number: usize,
}

impl Unit {
    pub(crate) fn of(node: &Node, vendor: Vendor, gpu: &Gpu) -> Self {
        let Gpu { pci, part, uuid, product, .. } = *gpu;
        let (index, name) = (pci.and_then(|pci| node.index(vendor, pci)), gpu.name.clone());
        Self { vendor: Some(vendor), pci, index, part, uuid, name, product, ..Self::default() }
    }

    /// A unit for each GPU that this process may use.
    pub(crate) fn granted(node: &Node, vendor: Vendor) -> Vec<Self> {
        let mut units = Vec::with_capacity(node.gpus.len());
        for (host_number, gpu) in node.gpus.iter().enumerate().filter(|(_, gpu)| gpu.is_granted()) {
            units.push(Self { host_number, ..Self::of(node, vendor, gpu) });
        }
        units
    }

    /// What tells it from every other device. UUIDs cannot: partitions can share one, and some vary with the mask.
    pub(crate) fn identity(&self) -> (Option<PciAddress>, Option<u32>, &[u32]) {
        (self.pci, self.part, &self.tiles)
    }

    /// Whether two sequences hold the same devices in the same order.
    pub(crate) fn are_same<'a>(one: impl IntoIterator<Item = &'a Self>, other: &'a [Self]) -> bool {
        one.into_iter().map(Self::identity).eq(other.iter().map(Self::identity))
    }

    /// `index[.part]`, as tables and topology strings write it.
    pub(crate) fn label(&self) -> Option<String> {
        self.index.map(|index| dotted(index, self.part))
    }

    /// Its card's position in `node.cards`.
    pub(crate) fn card(&self, node: &Node) -> Option<usize> {
        node.card(self.vendor?, self.pci?)
    }
}

/// For use in a sentence: `index 3.1 (0000:18:00.0)`.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.label(), self.pci, self.uuid) {
            (Some(label), Some(pci), _) => write!(f, "index {label} ({pci})"),
            (_, _, Some(uuid)) => write!(f, "{uuid}"),
            (_, _, None) => f.write_str(self.name.as_deref().unwrap_or("an unnamed device")),
        }
    }
}
