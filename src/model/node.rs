//! What the kernel's files say about a node.

use std::ops::Range;
use std::sync::Arc;

use super::Location;
use super::certainty::{Certainty, Startup};
use super::note::{Doubt, Note};
use super::pci::PciAddress;
use super::runtime::Vendor;
use super::uuid::Uuid;

/// Every vendor's cards, and one vendor's GPUs in full.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// The vendors of which there is any sign.
    pub vendors: Vec<Vendor>,
    /// By vendor, then by address.
    pub cards: Vec<Card>,
    /// The chosen vendor's GPUs, in the order in which its runtime finds them. Denied ones are included.
    pub gpus: Vec<Gpu>,
    pub blocker: Option<Blocker>,
    pub doubts: Vec<Doubt>,
    /// A system error hid some of its files.
    pub had_io_error: bool,
    /// The first number of the version of NVIDIA's driver. It is read only if the order depends on it.
    pub nvidia_driver: Option<u32>,
    pub has_mps_daemon: bool,
    /// Level Zero reads a file in place of its mask.
    pub has_mask_file: bool,
    /// Level Zero finds the GPUs in the order of a folder listing, which nobody promises.
    pub is_in_listed_order: bool,
}

/// Why the runtime can reach no GPU, whatever the masks are.
#[derive(Clone, Debug)]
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
    /// A list reads this, and the name, only for the cards that it shows.
    pub location: Option<Location>,
    /// The product name in its own PCI folder, which only AMD's have.
    pub name: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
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
    pub device_node: Option<Arc<str>>,
    /// It is the graphics of a desktop or laptop processor.
    pub is_integrated: bool,
    /// For an SR-IOV virtual function, the address of its card.
    pub physical_function: Option<PciAddress>,
    /// The runtime was asked with no mask, and did not show it.
    pub is_left_out: bool,
    // What only its vendor's files say. There is none where they do not show the GPU to this process.
    pub nvidia: Option<NvidiaGpu>,
    pub amd: Option<AmdGpu>,
    pub intel: Option<IntelGpu>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "lowercase"))]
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

#[derive(Clone, Copy, Debug)]
pub(crate) struct NvidiaGpu {
    /// The N of /dev/nvidiaN. It is the lowest that was free when the card was found, and so no ordinal.
    pub minor: u32,
    /// Device, subsystem and revision ids, where there are files for them. They are read only if the order depends on
    /// them.
    pub model: Option<[Option<u16>; 3]>,
    /// The driver's list of MIG instances could be read.
    pub is_mig_listed: bool,
    /// nvidia-smi's number for it.
    pub nvml_index: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct AmdGpu {
    pub kfd_node: u32,
    /// The address that the runtimes report, with the partition in its function bits.
    pub location: PciAddress,
    /// KFD's `gfx_target_version`.
    pub gfx_version: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct IntelGpu {
    pub tiles: u32,
    pub revision: Option<u16>,
    /// Takes the place of the PCI facts in the UUID.
    pub serial: Option<Serial>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Serial {
    pub bytes: [u8; 8],
    /// It is used only while the card has fewer sub-device objects than this.
    pub sources: usize,
}

impl Gpu {
    /// A GPU of which nothing else is known.
    pub(crate) fn new(pci: Option<PciAddress>, access: Access) -> Self {
        Self {
            pci,
            part: None,
            uuid: None,
            name: None,
            product: 0,
            access,
            device_node: None,
            is_integrated: false,
            physical_function: None,
            is_left_out: false,
            nvidia: None,
            amd: None,
            intel: None,
        }
    }

    pub(crate) fn is_granted(&self) -> bool {
        self.access == Access::Granted
    }
}

impl Node {
    /// The positions in `cards` of one vendor's.
    pub(crate) fn card_range(&self, vendor: Vendor) -> Range<usize> {
        let start = self.cards.partition_point(|card| card.vendor < vendor);
        start..self.cards.partition_point(|card| card.vendor <= vendor)
    }

    pub(crate) fn cards_of(&self, vendor: Vendor) -> &[Card] {
        &self.cards[self.card_range(vendor)]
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
        self.card(vendor, pci).map(|card| (card - self.card_range(vendor).start) as u32)
    }

    /// Whether the card at `pci` is known to have parts.
    pub(crate) fn has_parts(&self, vendor: Vendor, pci: PciAddress) -> bool {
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

    /// The GPU that is this part of the card at `pci`, or else the whole card.
    pub(crate) fn gpu(&self, pci: Option<PciAddress>, part: Option<u32>) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| pci.is_some() && gpu.pci == pci && (gpu.part.is_none() || gpu.part == part))
    }

    pub(crate) fn is_integrated(&self, card: &Card) -> bool {
        self.gpus.iter().any(|gpu| gpu.is_integrated && gpu.pci == Some(card.pci))
    }

    /// Those of the cards that have been read.
    pub(crate) fn locations(&self) -> impl Iterator<Item = &Location> {
        self.cards.iter().filter_map(|card| card.location.as_ref())
    }

    /// Whether the files settle which GPUs there are before any mask.
    pub(crate) fn are_gpus_known(&self) -> bool {
        self.doubts.iter().all(|doubt| doubt.certainty != Certainty::Unknown)
    }
}

impl Card {
    pub(crate) fn new(vendor: Vendor, pci: PciAddress, driver: Option<&'static str>) -> Self {
        Self { vendor, pci, driver, parts: Vec::new(), excluded: false, location: None, name: None }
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
