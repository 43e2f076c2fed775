//! The hardware of a node, as the kernel's files describe it: cards, GPUs and NICs.
//!
//! `query` first fills in a [`Node`]'s cards for every vendor, which is cheap. It then chooses a runtime, and only that
//! vendor's back end reads its [`Gpu`]s. Masks play no part here: see `prediction.rs` for those. A [`Nic`] is not part
//! of a `Node`, because only `topology` reads the NICs, when they are first needed.

use std::ops::Range;
use std::sync::Arc;

use super::identifiers::{PciAddress, Uuid};
use super::location::Location;
use super::note::{Certainty, Doubt, Note, Startup};
use super::runtime::Vendor;
use crate::text::NulString;

/// The cards of every vendor, and the GPUs of the chosen vendor.
#[derive(Clone, Debug, Default)]
pub(crate) struct Node {
    /// The vendors for which a card or a driver's file was found.
    pub vendors: Vec<Vendor>,
    /// Sorted by vendor and then by PCI address, which the look-ups below rely on.
    pub cards: Vec<Card>,
    /// The chosen vendor's GPUs, in the order in which its runtime finds them. Includes the GPUs that this process may
    /// not use.
    pub gpus: Vec<Gpu>,
    /// Set if the runtime cannot use any GPU.
    pub blocker: Option<Blocker>,
    /// What the kernel's files left uncertain.
    pub doubts: Vec<Doubt>,
    /// Whether a file could not be read because of an I/O error, such as EMFILE. The node may then be incomplete.
    pub had_io_error: bool,
    /// The major version of NVIDIA's driver, such as 570. Read only if the order of the GPUs depends on the version.
    pub nvidia_driver_major: Option<u32>,
    /// Whether a control daemon of NVIDIA's Multi-Process Service (MPS) appears to be running.
    pub has_mps_daemon: bool,
    /// Whether Level Zero takes its mask from a file, instead of from `ZE_AFFINITY_MASK`.
    pub has_mask_file: bool,
    /// Whether Level Zero finds the GPUs in the order of a directory listing. The kernel does not guarantee that order.
    pub is_in_directory_order: bool,
}

/// A reason why the runtime cannot use any GPU, whatever the masks are, such as a missing `/dev/kfd`.
#[derive(Clone, Debug)]
pub(crate) struct Blocker {
    /// The explanation for the user.
    pub note: Note,
    /// Whether the runtime fails to start, or starts and reports that it has no device.
    pub startup: Startup,
}

/// A PCI function that is bound to a GPU driver.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    pub vendor: Vendor,
    pub pci: PciAddress,
    /// The kernel driver whose directory in /sys/bus/pci/drivers lists the card, or `None` if the card was found in
    /// another way.
    pub driver: Option<&'static str>,
    /// The numbers of the card's tiles, partitions or MIG GPU instances, ascending. Empty if the card is not divided.
    pub parts: Vec<u32>,
    /// Whether no process can use the card, for example because the driver is configured to exclude it.
    pub is_excluded: bool,
    /// `None` if not read. To save system calls, a query reads `location` and `name` only for visible cards.
    pub location: Option<Location>,
    /// The product name from the card's sysfs directory. Only AMD's cards have such a file.
    pub name: Option<Arc<str>>,
}

/// One GPU as the kernel driver lists it: a card, or a partition of an AMD card.
#[derive(Clone, Debug)]
pub(crate) struct Gpu {
    /// The card's address, or `None` if a device cgroup hides even the address.
    pub pci: Option<PciAddress>,
    /// The partition number, if the driver lists each partition as a GPU.
    pub part: Option<u32>,
    pub uuid: Option<Uuid>,
    /// The product name.
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0 if it was not read.
    pub pci_device_id: u16,
    /// Whether this process may use the GPU.
    pub access: Access,
    /// The path of the GPU's file in /dev.
    pub device_node: Option<Arc<str>>,
    /// Whether the GPU is the integrated graphics of a desktop or laptop processor.
    pub is_integrated: bool,
    /// If the GPU is an SR-IOV virtual function, the address of the physical card.
    pub physical_function: Option<PciAddress>,
    /// Whether the real runtime was probed with no mask set, and did not list this GPU.
    pub is_missing_from_probe: bool,
    // Vendor-specific facts. At most one of these is set, and none if the driver hides the GPU from this process.
    pub nvidia: Option<NvidiaGpu>,
    pub amd: Option<AmdGpu>,
    pub intel: Option<IntelGpu>,
}

/// Whether this process may open the device node of a GPU or a NIC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "lowercase"))]
pub(crate) enum Access {
    /// The process may read and write the device node.
    Granted,
    /// A device cgroup denies access (EPERM).
    Denied,
    /// The device node's owner and mode forbid access (EACCES).
    Forbidden,
    /// The device node does not exist, as in a container that was not given the device.
    Absent,
    /// The driver is configured to exclude the GPU.
    Excluded,
}

/// The facts that only an NVIDIA GPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NvidiaGpu {
    /// The N of /dev/nvidiaN. The driver takes the lowest free number when it finds a card, so N need not match the
    /// index or the ordinal.
    pub minor: u32,
    /// The PCI device, subsystem and revision ids, each `None` if its file is missing. Read only if the order of the
    /// GPUs depends on whether they are all the same model.
    pub model_ids: Option<[Option<u16>; 3]>,
    /// Whether the driver's list of MIG instances could be read.
    pub is_mig_list_readable: bool,
    /// The number that nvidia-smi gives the GPU.
    pub nvml_index: Option<u32>,
}

/// The facts that only an AMD GPU has. They come from KFD, the compute interface of AMD's kernel driver.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AmdGpu {
    /// The number of the GPU's directory in KFD's `topology/nodes`.
    pub kfd_node: u32,
    /// The PCI address that the runtimes report. For a partition, the function number is the partition number.
    pub reported_address: PciAddress,
    /// KFD's `gfx_target_version`, such as 90010 for gfx90a.
    pub gfx_version: u32,
}

/// The facts that only an Intel GPU has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IntelGpu {
    /// The number of tiles.
    pub tiles: u32,
    /// The PCI revision id, which is part of the UUID.
    pub revision: Option<u16>,
    /// If the serial number is readable, Level Zero builds the UUID from it, instead of from the PCI ids and address.
    pub serial: Option<IntelSerial>,
}

/// The serial number of an Intel card.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IntelSerial {
    pub bytes: [u8; 8],
    /// How many telemetry nodes the card has, or `usize::MAX` if the serial number came from the firmware. Level Zero
    /// uses the serial number only if this count is greater than the card's number of sub-devices.
    pub telemetry_nodes: usize,
}

impl Gpu {
    /// Returns a GPU with only its address and access filled in.
    pub(crate) fn new(pci: Option<PciAddress>, access: Access) -> Self {
        Self {
            pci,
            part: None,
            uuid: None,
            name: None,
            pci_device_id: 0,
            access,
            device_node: None,
            is_integrated: false,
            physical_function: None,
            is_missing_from_probe: false,
            nvidia: None,
            amd: None,
            intel: None,
        }
    }

    /// Returns whether this process may use the GPU.
    pub(crate) fn is_granted(&self) -> bool {
        self.access == Access::Granted
    }
}

impl Node {
    /// Returns the positions in `cards` of the vendor's cards.
    pub(crate) fn card_range(&self, vendor: Vendor) -> Range<usize> {
        let start = self.cards.partition_point(|card| card.vendor < vendor);
        start..self.cards.partition_point(|card| card.vendor <= vendor)
    }

    pub(crate) fn cards_of(&self, vendor: Vendor) -> &[Card] {
        &self.cards[self.card_range(vendor)]
    }

    /// Returns the card's position in `cards`, or as an error the position at which to insert the card.
    fn binary_search(&self, vendor: Vendor, pci: PciAddress) -> Result<usize, usize> {
        self.cards.binary_search_by_key(&(vendor, pci), |card| (card.vendor, card.pci))
    }

    /// Returns the card's position in `cards`, which counts the cards of all vendors.
    pub(crate) fn card_position(&self, vendor: Vendor, pci: PciAddress) -> Option<usize> {
        self.binary_search(vendor, pci).ok()
    }

    /// Returns the card's index: its position among the cards of its own vendor.
    pub(crate) fn card_index(&self, vendor: Vendor, pci: PciAddress) -> Option<u32> {
        self.card_position(vendor, pci).map(|position| (position - self.card_range(vendor).start) as u32)
    }

    /// Returns whether the card at `pci` is known to be divided into parts.
    pub(crate) fn has_parts(&self, vendor: Vendor, pci: PciAddress) -> bool {
        self.card_position(vendor, pci).is_some_and(|position| !self.cards[position].parts.is_empty())
    }

    /// Returns the card at `pci`, and first adds the card if the node does not have it yet.
    pub(crate) fn find_or_add_card(&mut self, vendor: Vendor, pci: PciAddress) -> &mut Card {
        let position = self.binary_search(vendor, pci).unwrap_or_else(|position| {
            self.cards.insert(position, Card::new(vendor, pci, None));
            position
        });
        &mut self.cards[position]
    }

    /// Returns the GPU that holds `part` of the card at `pci`: either that partition, or the whole card. Returns `None`
    /// if there is no such GPU, or if `pci` is `None`.
    pub(crate) fn find_gpu(&self, pci: Option<PciAddress>, part: Option<u32>) -> Option<&Gpu> {
        let pci = pci?;
        self.gpus.iter().find(|gpu| gpu.pci == Some(pci) && (gpu.part.is_none() || gpu.part == part))
    }

    /// Returns whether the card is an integrated GPU. Always `false` for a vendor other than the chosen one.
    pub(crate) fn is_integrated(&self, card: &Card) -> bool {
        self.gpus.iter().any(|gpu| gpu.is_integrated && gpu.pci == Some(card.pci))
    }

    /// Returns the cards' locations that have been read so far.
    pub(crate) fn locations(&self) -> impl Iterator<Item = &Location> {
        self.cards.iter().filter_map(|card| card.location.as_ref())
    }

    /// Returns whether the kernel's files are enough to tell which GPUs the runtime finds when no mask is set. They
    /// are not enough under MIG or WSL, for example.
    pub(crate) fn files_show_all_gpus(&self) -> bool {
        self.doubts.iter().all(|doubt| doubt.certainty != Certainty::Unknown)
    }
}

impl Card {
    pub(crate) fn new(vendor: Vendor, pci: PciAddress, driver: Option<&'static str>) -> Self {
        Self { vendor, pci, driver, parts: Vec::new(), is_excluded: false, location: None, name: None }
    }

    /// Adds a part, unless the card has it already.
    pub(crate) fn add_part(&mut self, part: u32) {
        if let Err(position) = self.parts.binary_search(&part) {
            self.parts.insert(position, part);
        }
    }

    /// Returns how many devices the card provides, if each part is a device.
    pub(crate) fn device_count(&self) -> usize {
        if self.is_excluded { 0 } else { self.parts.len().max(1) }
    }
}

/// An InfiniBand, RoCE, EFA or Slingshot network adapter.
#[derive(Clone, Debug)]
pub struct Nic {
    pub(crate) name: NulString,
    /// `location.pci` as text, so that a getter can return a reference.
    pub(crate) pci: Option<NulString>,
    pub(crate) location: Location,
    pub(crate) transport: Transport,
    /// The number of the first port that is up, or `None` if all ports are down.
    pub(crate) active_port: Option<u32>,
    /// Whether this process may open the NIC's device node.
    pub(crate) access: Access,
    /// If the NIC is an SR-IOV virtual function, the address of its physical function.
    pub(crate) physical_function: Option<PciAddress>,
    /// Whether the NIC is marked as only managing the NVLink switches, so that it carries no traffic.
    pub(crate) manages_nvlink: bool,
    /// The rate, link layer and driver, by which NICs are compared.
    pub(crate) kind: NicKind,
    /// Whether visdev may choose this NIC for a rank. `topology` decides this after all NICs are read.
    pub(crate) is_eligible: bool,
}

/// The software interface through which a NIC is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    /// InfiniBand and RoCE.
    Verbs,
    /// Amazon's Elastic Fabric Adapter.
    Efa,
    /// HPE's Slingshot, with the `cxi` driver.
    Slingshot,
}

/// The properties that tell the NICs of the compute fabric from those for storage or management, since sysfs does not
/// state a NIC's role. A faster kind compares as greater.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NicKind {
    /// The rate of the active port, in Gb/s, or 0 if unknown.
    pub rate: u32,
    /// `InfiniBand` or `Ethernet`, as sysfs has it. Empty if unknown.
    pub link_layer: String,
    /// The kernel driver, such as `mlx5_core`.
    pub driver: String,
}

impl Nic {
    /// Returns the NIC's name, such as `mlx5_0` or `cxi2`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Returns the NIC's PCI address, or `None` if the address is unknown.
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(NulString::as_str)
    }

    /// Returns whether at least one of the NIC's ports is up.
    pub fn is_active(&self) -> bool {
        self.active_port.is_some()
    }

    /// Returns whether this process may open the NIC. A container or a device cgroup can deny access to a NIC that
    /// sysfs still lists.
    pub fn is_accessible(&self) -> bool {
        self.access == Access::Granted
    }

    /// Returns whether visdev may choose this NIC for a rank's traffic.
    ///
    /// The NIC must be active and accessible. If a NIC filter is set, the NIC must match the filter. Otherwise it must
    /// be of the kind (rate, link layer and driver) that has the most total bandwidth on the node.
    pub fn is_fit(&self) -> bool {
        self.is_eligible
    }

    /// Returns whether the NIC is both active and accessible.
    pub(crate) fn is_usable(&self) -> bool {
        self.is_active() && self.is_accessible()
    }

    /// Returns a short reason why visdev will not choose this NIC, or `None` if the NIC is eligible.
    pub(crate) fn ineligible_reason(&self) -> Option<&'static str> {
        if !self.is_active() {
            Some("down")
        } else if !self.is_accessible() {
            Some("denied")
        } else if !self.is_eligible {
            Some("not used")
        } else {
            None
        }
    }
}
