//! What the kernel's files say about a node.

use std::sync::Arc;

use super::cpus::CpuSet;
use super::digits::{push_number, with_number};
use super::note::{Doubt, Note};
use super::pci::PciAddress;
use super::uuid::Uuid;
use super::words::{Certainty, Vendor};

/// Every vendor's cards, and one vendor's GPUs in full.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// The vendors of which there is any sign.
    pub vendors: Vec<Vendor>,
    /// By vendor, then by address.
    pub cards: Vec<Card>,
    /// The chosen vendor's GPUs, in the order in which its runtime finds them. Denied ones are included.
    pub gpus: Vec<Gpu>,
    /// Why the runtime cannot start, whatever the masks are.
    pub blocker: Option<Note>,
    /// An NVIDIA MPS daemon is running.
    pub mps: bool,
    /// A file takes the place of Level Zero's mask.
    pub mask_file: bool,
    /// The order of `gpus` is that of a folder listing, which nobody promises.
    pub listed_order: bool,
    pub doubts: Vec<Doubt>,
}

/// A PCI function bound to a GPU driver.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub vendor: Vendor,
    pub pci: PciAddress,
    /// Its tiles, partitions or MIG GPU instances, ascending; none for a whole card.
    pub parts: Vec<u32>,
    /// No process can use it.
    pub excluded: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    /// The card's address. A device cgroup hides it on AMD.
    pub pci: Option<PciAddress>,
    /// The AMD partition.
    pub part: Option<u32>,
    pub uuid: Option<Uuid>,
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0 if it was not needed.
    pub product: u16,
    pub access: Access,
    /// The path of its device node.
    pub device_node: Option<String>,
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

#[derive(Clone, Debug)]
pub(crate) enum Facts {
    /// The files do not show the GPU to this process.
    Hidden,
    Nvidia(NvidiaFacts),
    Amd(AmdFacts),
    Intel(IntelFacts),
}

#[derive(Clone, Debug)]
pub(crate) struct NvidiaFacts {
    pub minor: u32,
    /// Device, subsystem and revision ids. Read only where the order depends on them.
    pub model: Option<[u16; 3]>,
    /// The driver's list of MIG instances could be read.
    pub mig_listed: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct AmdFacts {
    /// The address that the runtimes report, with the partition in its function bits.
    pub location: PciAddress,
    /// Major * 10000 + minor * 100 + step.
    pub gfx: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct IntelFacts {
    pub family: IntelFamily,
    pub tiles: u32,
    pub revision: Option<u16>,
    /// Takes the place of the PCI facts in the UUID.
    pub serial: Option<Serial>,
}

/// In the order of Level Zero's driver handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum IntelFamily {
    CrescentIsland,
    Battlemage,
    /// Data Center GPU Max.
    PonteVecchio,
    Dg2,
    Dg1,
    Unlisted,
    Integrated,
}

#[derive(Clone, Debug)]
pub(crate) struct Serial {
    pub bytes: [u8; 8],
    /// It is used only while the card has fewer sub-device objects than this.
    pub sources: usize,
}

/// Where a card sits. Read apart from the rest, since only visible cards need it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub numa: Option<u32>,
    pub cpus: CpuSet,
    pub name: Option<Arc<str>>,
    pub doubts: Vec<Doubt>,
}

impl Gpu {
    pub(crate) fn hidden(pci: Option<PciAddress>, access: Access) -> Self {
        Self { pci, part: None, uuid: None, name: None, product: 0, access, device_node: None, facts: Facts::Hidden }
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.access == Access::Granted
    }
}

impl Node {
    /// The positions in `cards` of one vendor's.
    pub(crate) fn span_of(&self, vendor: Vendor) -> std::ops::Range<usize> {
        self.cards.partition_point(|card| card.vendor < vendor)
            ..self.cards.partition_point(|card| card.vendor <= vendor)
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

    /// The card at `pci`, which is added if it is new.
    pub(crate) fn card_mut(&mut self, vendor: Vendor, pci: PciAddress) -> &mut Card {
        let at = self.search(vendor, pci).unwrap_or_else(|at| {
            self.cards.insert(at, Card { vendor, pci, parts: Vec::new(), excluded: false });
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

/// An AMD architecture as compilers name it: 90010 is `gfx90a`.
pub(crate) fn gfx_name(gfx: u32) -> String {
    if gfx == 0 {
        "an unstated architecture".into()
    } else {
        let mut name = with_number("gfx", gfx / 10000, "");
        push_number::<16>(&mut name, gfx / 100 % 100);
        push_number::<16>(&mut name, gfx % 100);
        name
    }
}
