//! One device of a list.

use super::node::Site;
use super::runtime::Vendor;
use super::unit::Unit;
use super::uuid::Style;
use crate::text::Text;

/// A GPU, or a part of one, that the runtime will show. No getter makes a system call or allocates.
///
#[doc = include_str!("../../docs/rustdoc/device.md")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub(crate) unit: Unit,
    ordinal: usize,
    numa: Option<u32>,
    pub(crate) key: Option<Text>,
    pub(crate) pci: Option<Text>,
    pub(crate) uuid: Option<Text>,
    pub(crate) name: Option<Text>,
    pub(crate) cpus: Option<Text>,
}

impl Device {
    pub(crate) fn new(ordinal: usize, mut unit: Unit, site: Option<&Site>) -> Self {
        // The card's own product name says more than an architecture does.
        unit.name = site.and_then(|site| site.name.clone()).or(unit.name);
        let pci = unit.pci.map(Text::new);
        Self {
            ordinal,
            numa: site.and_then(|site| site.numa),
            key: key(&unit, pci.as_ref().map(Text::as_str)),
            pci,
            uuid: unit.uuid.map(Text::new),
            name: unit.name.as_ref().map(Text::new),
            cpus: site.filter(|site| !site.cpus.is_empty()).map(|site| Text::new(&site.cpus)),
            unit,
        }
    }

    /// Its position in the list, which is the number that the runtime's API takes.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Its card's position, by PCI address, among the vendor's cards. No mask or cgroup changes it.
    #[doc(alias = "visdev_index")]
    pub fn index(&self) -> Option<u32> {
        self.unit.index
    }

    /// The tile, partition or GPU instance. A whole card has none.
    #[doc(alias = "visdev_part")]
    pub fn part(&self) -> Option<u32> {
        self.unit.part
    }

    /// Its identity on the node: the PCI address, then `/part`, and `/compute instance` if a part is split again.
    /// A device with no address has its UUID as key.
    #[doc(alias = "visdev_key")]
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(Text::as_str)
    }

    /// Its card's PCI address, as in `0000:c1:00.0`.
    #[doc(alias = "visdev_pci")]
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(Text::as_str)
    }

    /// Its UUID, in the form that the vendor's mask or tools use.
    #[doc(alias = "visdev_uuid")]
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_ref().map(Text::as_str)
    }

    /// Its UUID as the runtime's API returns it. For a UUID of 16 hex digits, these are those digits in ASCII.
    #[doc(alias = "visdev_uuid_bytes")]
    pub fn uuid_bytes(&self) -> Option<&[u8; 16]> {
        self.unit.uuid.as_ref().map(|uuid| &uuid.bytes)
    }

    /// Its maker, if that is one that visdev knows.
    #[doc(alias = "visdev_vendor")]
    pub fn vendor(&self) -> Option<Vendor> {
        self.unit.vendor
    }

    /// Its product name, or failing that its architecture.
    #[doc(alias = "visdev_name")]
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(Text::as_str)
    }

    /// Its NUMA node.
    #[doc(alias = "visdev_numa")]
    pub fn numa(&self) -> Option<u32> {
        self.numa
    }

    /// The CPUs near it, as in `16-31,80-95`, whatever the job's cpuset is.
    #[doc(alias = "visdev_cpus")]
    pub fn cpus(&self) -> Option<&str> {
        self.cpus.as_ref().map(Text::as_str)
    }

    /// The tiles kept when the runtime shows a card of several as one device; otherwise empty.
    #[doc(alias = "visdev_tile")]
    pub fn tiles(&self) -> &[u32] {
        &self.unit.tiles
    }
}

/// `pci` is its address in writing.
fn key(unit: &Unit, pci: Option<&str>) -> Option<Text> {
    // An instance whose place on the card is unknown must not pass for the card.
    let is_unplaced = unit.part.is_none() && unit.uuid.is_some_and(|uuid| uuid.style == Style::Instance);
    match (pci, unit.part, unit.instance) {
        (Some(pci), Some(part), Some(instance)) => Some(Text::new(format_args!("{pci}/{part}/{instance}"))),
        (Some(pci), Some(part), None) => Some(Text::new(format_args!("{pci}/{part}"))),
        (Some(pci), None, _) if !is_unplaced => Some(Text::new(pci)),
        _ => unit.uuid.map(Text::new),
    }
}
