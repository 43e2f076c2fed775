//! One device of a list.

use std::fmt;
use std::sync::Arc;

use super::node::{Gpu, Site};
use super::pci::PciAddress;
use super::text::Text;
use super::uuid::Uuid;
use super::words::Vendor;

/// Something that a runtime shows as one device: a card, or a part of one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unit {
    pub vendor: Option<Vendor>,
    pub pci: Option<PciAddress>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    /// The MIG compute instance.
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
    pub(crate) fn of(vendor: Vendor, gpu: &Gpu, index: Option<u32>, host_number: usize) -> Self {
        let Gpu { pci, part, uuid, product, .. } = *gpu;
        Self {
            vendor: Some(vendor),
            pci,
            index,
            part,
            uuid,
            name: gpu.name.clone(),
            product,
            host_number,
            ..Self::default()
        }
    }

    /// What tells it from every other device. UUIDs cannot: AMD partitions share them, and Intel's vary with the mask.
    pub(crate) fn identity(&self) -> (Option<PciAddress>, Option<u32>, &[u32]) {
        (self.pci, self.part, &self.tiles)
    }

    /// `pci` is its address in writing.
    fn key(&self, pci: Option<&Text>) -> Option<Text> {
        // A MIG instance whose place on the card is unknown must not pass for the card.
        let unplaced = self.part.is_none() && self.uuid.is_some_and(|uuid| uuid.style == super::uuid::Style::Mig);
        match (pci.filter(|_| !unplaced).map(Text::as_str), self.part, self.instance) {
            (Some(pci), Some(part), Some(instance)) => Some(Text::new(format_args!("{pci}/{part}/{instance}"))),
            (Some(pci), Some(part), None) => Some(Text::new(format_args!("{pci}/{part}"))),
            (Some(pci), None, _) => Some(Text::copied(pci)),
            (None, ..) => self.uuid.map(Text::new),
        }
    }
}

/// For use in a sentence: `index 3.1 (0000:18:00.0)`.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.index.zip(self.pci), self.part, self.uuid) {
            (Some((index, pci)), Some(part), _) => write!(f, "index {index}.{part} ({pci})"),
            (Some((index, pci)), None, _) => write!(f, "index {index} ({pci})"),
            (None, _, Some(uuid)) => write!(f, "{uuid}"),
            (None, _, None) => f.write_str(self.name.as_deref().unwrap_or("an unnamed device")),
        }
    }
}

/// A GPU, or a part of one, that the runtime will show. No getter makes a system call or allocates.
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
        let pci = unit.pci.map(|pci| pci.with_text(Text::copied));
        Self {
            ordinal,
            numa: site.and_then(|site| site.numa),
            key: unit.key(pci.as_ref()),
            pci,
            uuid: unit.uuid.map(Uuid::text).map(Text::owned),
            name: unit.name.as_deref().map(Text::copied),
            cpus: site.filter(|site| !site.cpus.is_empty()).map(|site| Text::owned(site.cpus.text())),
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

    /// The Intel tile, AMD partition or MIG GPU instance. A whole card has none.
    #[doc(alias = "visdev_part")]
    pub fn part(&self) -> Option<u32> {
        self.unit.part
    }

    /// Its identity on the node: the PCI address, then `/part`, and for MIG `/compute instance`.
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

    /// Its UUID as the runtime's API returns it. On AMD these are hex digits in ASCII.
    #[doc(alias = "visdev_uuid_bytes")]
    pub fn uuid_bytes(&self) -> Option<&[u8; 16]> {
        self.unit.uuid.as_ref().map(|uuid| &uuid.bytes)
    }

    /// Its maker. OpenCL can show devices of others than the three.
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

    /// The tiles kept when Level Zero shows a card of several as one device; otherwise empty.
    #[doc(alias = "visdev_tile")]
    pub fn tiles(&self) -> &[u32] {
        &self.unit.tiles
    }
}
