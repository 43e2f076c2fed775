//! The layout of a node: its CPUs, NUMA nodes, GPU cards and NICs, and how near they are to each other.
//!
//! A list reads its [`Topology`] on first use, since a plain query does not need one. place/ uses the topology to
//! choose each rank's CPUs, memory and NICs, and the public [`Locality`] is a view of it for one list's devices.
//!
//! - This file has the `Topology`, and the questions about cards, CPUs and NUMA nodes.
//! - read.rs reads a topology. It is the only file here that does any I/O.
//! - nics.rs decides which NICs may carry traffic and which ones each device gets, and has the `Locality`.
//! - transport.rs writes the variables that point UCX, NCCL and libfabric at those NICs.
//!
//! Throughout this module, a `card` is a position in [`Topology::cards`], and a `nic` is a position in
//! [`Topology::nics`]. A card of `None` stands for a device whose card is not known.

mod nics;
mod read;
pub(crate) mod transport;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use nics::Locality;
pub(crate) use read::read;

use crate::model::{CpuSet, Distance, Error, Location, Nic, NodeSet, Note, NumaNode, PciAddress};

/// The distance from a NUMA node to itself, in the units of ACPI's distance table, which `numactl -H` prints.
pub(crate) const LOCAL_NUMA_DISTANCE: u8 = 10;
/// The distance that the kernel assumes between two different NUMA nodes, if the firmware has no table.
const REMOTE_NUMA_DISTANCE: u8 = 20;

/// The hardware of a whole node, including the cards that the masks hide.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topology {
    // CPUs and memory.
    /// The NUMA nodes, sorted by id.
    pub numa_nodes: Vec<NumaNode>,
    /// The hardware threads of each core. The cores of one NUMA node are next to each other.
    pub cores: Vec<CpuSet>,
    /// The CPUs that are online.
    pub online: CpuSet,
    /// The CPUs that `isolcpus` keeps from the kernel's scheduler.
    pub isolated: CpuSet,
    /// Whether `cores` was inferred from the CPUs' numbers, because the kernel's files do not list the cores.
    pub are_cores_guessed: bool,
    /// The NUMA nodes that have memory.
    pub memory: NodeSet,
    /// The NUMA nodes that have memory and no CPUs, not even offline ones, and that do not stand for a device.
    pub memory_only: NodeSet,

    // GPUs.
    /// The location of every card of every vendor, in the same order as `Node::cards`.
    pub cards: Vec<Location>,
    /// The devices that ranks could use, including those that a mask hides, sorted by card and then by part.
    pub devices: Vec<CardPart>,

    // NICs.
    /// Every RDMA and Slingshot NIC, including those that are down, sorted by name.
    pub nics: Vec<Nic>,
    /// For each card, the NICs that its devices choose from. See [`Topology::find_nic_pools`].
    pub nic_pools: Vec<Vec<usize>>,

    // Problems.
    /// Warnings about files that could not be read. Every placement reports these.
    pub warnings: Vec<Note>,
    /// Whether a system error hid one of the files. `warnings` names the file.
    pub had_io_error: bool,
    /// Notes on the NICs and on the PCI tree, which matter only to a caller that uses the NICs.
    pub nic_notes: Vec<Note>,
    /// The reason why no NIC can be chosen: NCCL's topology file is malformed, or the NIC filter matches nothing.
    pub nic_error: Option<Error>,
}

/// One of the node's devices: a whole card, or one part of a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CardPart {
    /// The card's position in [`Topology::cards`].
    pub card: usize,
    /// The tile, partition or MIG GPU instance. `None` for a card that is not divided.
    pub part: Option<u32>,
}

impl Topology {
    /// Returns the position in `cards` of the card at `pci`.
    pub(crate) fn find_card(&self, pci: Option<PciAddress>) -> Option<usize> {
        self.cards.iter().position(|card| card.pci.is_some() && card.pci == pci)
    }

    /// Returns the location of a card, or the unknown location for `None`.
    pub(crate) fn location(&self, card: Option<usize>) -> &Location {
        card.map_or(Location::UNKNOWN, |card| &self.cards[card])
    }

    /// Returns the positions in `devices` of the entries that overlap this `part` of the card at `pci`. A whole card,
    /// for which the part is `None`, overlaps all of its parts.
    pub(crate) fn overlapping_devices(
        &self,
        pci: Option<PciAddress>,
        part: Option<u32>,
    ) -> impl Iterator<Item = usize> {
        let card = self.find_card(pci);
        (0..self.devices.len()).filter(move |&position| {
            let other = self.devices[position];
            Some(other.card) == card && (part.is_none() || other.part.is_none() || part == other.part)
        })
    }

    /// Returns the distance on PCI between the cards at two addresses. Two parts of one card count as `Pix`.
    pub(crate) fn pci_distance(&self, one: Option<PciAddress>, other: Option<PciAddress>) -> Distance {
        if one.is_some() && one == other {
            return Distance::Pix;
        }
        self.location(self.find_card(one)).distance(self.location(self.find_card(other)))
    }

    /// Returns the CPUs of all the NUMA nodes, or the online CPUs if the NUMA nodes list none.
    pub(crate) fn all_cpus(&self) -> CpuSet {
        let numa_cpus = CpuSet::union(self.numa_nodes.iter().map(|node| &node.cpus));
        if numa_cpus.is_empty() { self.online.clone() } else { numa_cpus }
    }

    /// Returns the NUMA nodes that contain at least one of `cpus`.
    pub(crate) fn numa_nodes_of(&self, cpus: &CpuSet) -> Vec<&NumaNode> {
        self.numa_nodes.iter().filter(|node| node.cpus.intersects(cpus)).collect()
    }

    /// Returns the shortest distance from any of `nodes` to the NUMA node with the id `target`. A distance that is not
    /// known counts as remote.
    pub(crate) fn numa_distance(&self, nodes: &[&NumaNode], target: Option<u32>) -> u8 {
        // `NumaNode::distances` is indexed by position in `numa_nodes`, and not by id.
        let column = self.numa_nodes.iter().position(|node| Some(node.id) == target);
        let distance_from = |node: &&NumaNode| {
            if Some(node.id) == target {
                return LOCAL_NUMA_DISTANCE;
            }
            column.and_then(|column| node.distances.get(column)).copied().unwrap_or(REMOTE_NUMA_DISTANCE)
        };
        nodes.iter().map(distance_from).min().unwrap_or(REMOTE_NUMA_DISTANCE)
    }

    /// Groups `cpus` by core. CPUs that belong to no known core are grouped by a guess, and come last.
    ///
    /// For example, if CPUs N and N + 64 share a core, then `0,1,64` gives the two groups `0,64` and `1`.
    pub(crate) fn cores_of(&self, cpus: &CpuSet) -> Vec<CpuSet> {
        let mut cores: Vec<CpuSet> =
            self.cores.iter().filter(|core| core.intersects(cpus)).map(|core| core.intersection(cpus)).collect();
        let ungrouped = cpus.difference(&CpuSet::union(&cores));
        cores.extend(ungrouped.guess_cores());
        cores
    }

    /// Returns `cpus` without hyperthreads, by keeping only the lowest CPU of each core.
    pub(crate) fn first_threads(&self, cpus: &CpuSet) -> CpuSet {
        self.cores_of(cpus).iter().filter_map(|core| core.iter().next()).collect()
    }

    /// Returns the CPU socket that a card is attached to, if that is known.
    pub(crate) fn socket(&self, location: &Location) -> Option<u32> {
        self.numa_nodes.iter().find(|node| Some(node.id) == location.numa)?.socket
    }

    /// Returns the CPUs that count as near a card: the card's own, and those of the NUMA nodes on the card's socket
    /// that have no GPU.
    ///
    /// For example, a socket has NUMA nodes 0 to 3, with one GPU on node 1 and one on node 3. The first GPU is near the
    /// CPUs of nodes 0, 1 and 2, and the second is near those of nodes 0, 2 and 3.
    pub(crate) fn near_cpus(&self, location: &Location) -> CpuSet {
        let socket = self.socket(location);
        let is_on_socket = |node: &NumaNode| socket.is_some() && node.socket == socket;
        let has_gpu = |node: &NumaNode| self.devices.iter().any(|device| self.cards[device.card].numa == Some(node.id));
        let nodes_without_gpu = self.numa_nodes.iter().filter(|node| is_on_socket(node) && !has_gpu(node));
        CpuSet::union(nodes_without_gpu.map(|node| &node.cpus).chain([&location.cpus]))
    }

    /// Returns a hash of the CPUs and the cards. Ranks compare these hashes to check that they see the same hardware,
    /// and would therefore compute the same placement.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.numa_nodes, &self.cores, &self.devices).hash(&mut hasher);
        for card in &self.cards {
            (card.pci, card.numa, &card.cpus).hash(&mut hasher);
        }
        hasher.finish()
    }
}
