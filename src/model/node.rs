//! What the kernel's files say about a node.

use std::any::Any;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::cpus::CpuSet;
use super::note::{Doubt, Note};
use super::pci::PciAddress;
use super::runtime::Vendor;
use super::uuid::Uuid;
use super::verdict::{Certainty, Startup};

/// Every vendor's cards, and one vendor's GPUs in full.
#[derive(Debug, Default)]
pub(crate) struct Node {
    /// The vendors of which there is any sign.
    pub vendors: Vec<Vendor>,
    /// By vendor, then by address.
    pub cards: Vec<Card>,
    /// The chosen vendor's GPUs, in the order in which its runtime finds them. Denied ones are included.
    pub gpus: Vec<Gpu>,
    pub blocker: Option<Blocker>,
    pub facts: Facts,
    pub doubts: Vec<Doubt>,
    /// A system error hid some of its files.
    pub had_mishap: bool,
}

/// Why the runtime can reach no GPU, whatever the masks are.
#[derive(Debug)]
pub(crate) struct Blocker {
    pub note: Note,
    /// A runtime that merely says "no device" has started.
    pub startup: Startup,
}

/// A PCI function bound to a GPU driver.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub vendor: Vendor,
    pub pci: PciAddress,
    /// The kernel driver whose folder lists it.
    pub driver: Option<&'static str>,
    /// Its tiles, partitions or GPU instances, ascending; none for a whole card.
    pub parts: Vec<u32>,
    /// No process can use it.
    pub excluded: bool,
}

#[derive(Debug)]
pub(crate) struct Gpu {
    /// The card's address, unless a device cgroup hides that too.
    pub pci: Option<PciAddress>,
    /// The partition, where the kernel shows each as a GPU.
    pub part: Option<u32>,
    pub uuid: Option<Uuid>,
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0 if it was not needed.
    pub product: u16,
    pub access: Access,
    /// The path of its device node.
    pub device_node: Option<String>,
    /// There are none where the files do not show the GPU to this process.
    pub facts: Facts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Granted,
    /// By a device cgroup (EPERM).
    Denied,
    /// By the device node's owner and mode (EACCES).
    Forbidden,
    /// It has no device node here, as in a container.
    Absent,
    /// By the driver's own configuration.
    Excluded,
}

/// What a back end has read for its own later use, in a type that only it knows.
#[derive(Debug, Default)]
pub(crate) struct Facts(Option<Box<dyn Any + Send + Sync>>);

// Back ends keep plain data here, and programs rely on a list being unwind safe.
impl UnwindSafe for Facts {}
impl RefUnwindSafe for Facts {}

/// Where a card sits. It is read apart from the rest, since only visible cards need it.
#[derive(Debug, Default)]
pub(crate) struct Site {
    pub numa: Option<u32>,
    pub cpus: CpuSet,
    pub name: Option<Arc<str>>,
    pub doubts: Vec<Doubt>,
}

impl Facts {
    pub(crate) fn new(facts: impl Any + Send + Sync) -> Self {
        Self(Some(Box::new(facts)))
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }

    pub(crate) fn get_mut<T: Any>(&mut self) -> Option<&mut T> {
        self.0.as_mut()?.downcast_mut()
    }
}

impl Gpu {
    /// A GPU of which nothing else is known.
    pub(crate) fn new(pci: Option<PciAddress>, access: Access) -> Self {
        Self { pci, part: None, uuid: None, name: None, product: 0, access, device_node: None, facts: Facts::default() }
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.access == Access::Granted
    }
}

impl Node {
    /// The positions in `cards` of one vendor's.
    pub(crate) fn span_of(&self, vendor: Vendor) -> Range<usize> {
        let start = self.cards.partition_point(|card| card.vendor < vendor);
        start..self.cards.partition_point(|card| card.vendor <= vendor)
    }

    pub(crate) fn cards_of(&self, vendor: Vendor) -> &[Card] {
        &self.cards[self.span_of(vendor)]
    }

    fn search(&self, vendor: Vendor, pci: PciAddress) -> Result<usize, usize> {
        self.cards.binary_search_by_key(&(vendor, pci), |card| (card.vendor, card.pci))
    }

    /// The position in `cards`.
    pub(crate) fn card(&self, vendor: Vendor, pci: PciAddress) -> Option<usize> {
        self.search(vendor, pci).ok()
    }

    /// The card's position among its vendor's.
    pub(crate) fn index(&self, vendor: Vendor, pci: PciAddress) -> Option<u32> {
        self.card(vendor, pci).map(|card| (card - self.span_of(vendor).start) as u32)
    }

    /// Whether the card at `pci` is known to have parts.
    pub(crate) fn is_split(&self, vendor: Vendor, pci: PciAddress) -> bool {
        self.card(vendor, pci).is_some_and(|card| !self.cards[card].parts.is_empty())
    }

    /// The card at `pci`, which is added if it is new.
    pub(crate) fn card_mut(&mut self, vendor: Vendor, pci: PciAddress) -> &mut Card {
        let at = self.search(vendor, pci).unwrap_or_else(|at| {
            self.cards.insert(at, Card::new(vendor, pci, None));
            at
        });
        &mut self.cards[at]
    }

    /// Whether the files settle which GPUs there are before any mask.
    pub(crate) fn is_settled(&self) -> bool {
        self.doubts.iter().all(|doubt| doubt.certainty != Certainty::Unknown)
    }
}

impl Card {
    pub(crate) fn new(vendor: Vendor, pci: PciAddress, driver: Option<&'static str>) -> Self {
        Self { vendor, pci, driver, parts: Vec::new(), excluded: false }
    }

    pub(crate) fn add_part(&mut self, part: u32) {
        if let Err(at) = self.parts.binary_search(&part) {
            self.parts.insert(at, part);
        }
    }

    /// How many devices it makes when each part counts.
    pub(crate) fn devices(&self) -> usize {
        if self.excluded { 0 } else { self.parts.len().max(1) }
    }
}
