//! A node's CPUs, memory, cards and NICs, and what is near what. It is read on first use, and all the rest is pure.

mod locality;
mod nics;
mod read;
pub(crate) mod transport;

use std::hash::{DefaultHasher, Hash, Hasher};

pub use locality::Locality;
pub(crate) use read::read;

use crate::model::{CpuSet, Distance, Error, Location, Nic, NodeSet, Note, NumaNode, PciAddress};

/// The distance from a NUMA node to itself, in ACPI's units.
pub(crate) const LOCAL: u8 = 10;
/// What the kernel takes for any other, where the firmware gives no table.
const REMOTE: u8 = 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Topology {
    /// Ascending.
    pub numa_nodes: Vec<NumaNode>,
    /// The threads of each core, node by node.
    pub cores: Vec<CpuSet>,
    pub online: CpuSet,
    /// The CPUs that `isolcpus` keeps from the kernel's scheduler.
    pub isolated: CpuSet,
    /// The kernel's files do not name the cores, so they are inferred from the CPUs' numbers.
    pub are_cores_guessed: bool,
    /// The NUMA nodes that have memory.
    pub memory: NodeSet,
    /// The NUMA nodes that have memory and no CPUs, not even offline ones, and that do not stand for a device.
    pub memory_only: NodeSet,
    /// One for each of the node's cards.
    pub cards: Vec<Location>,
    /// The devices that ranks may take, hidden ones too, in the order of their indices: a card's position, and a part.
    pub devices: Vec<(usize, Option<u32>)>,
    pub nics: Vec<Nic>,
    /// For each card, the NICs that it takes its share of.
    pub nic_pools: Vec<Vec<usize>>,
    /// What could not be read. It bears on every placement.
    pub warnings: Vec<Note>,
    /// A system error hid one of the files. `warnings` names the file.
    pub had_io_error: bool,
    /// The notes on the NICs and on the PCI tree.
    pub nic_notes: Vec<Note>,
    /// Why no NIC can be chosen: the topology file is broken, or the filter matches none.
    pub nic_error: Option<Error>,
}

impl Topology {
    pub(crate) fn card_at(&self, pci: Option<PciAddress>) -> Option<usize> {
        self.cards.iter().position(|card| card.pci.is_some() && card.pci == pci)
    }

    pub(crate) fn location(&self, card: Option<usize>) -> &Location {
        card.map_or(Location::UNKNOWN, |card| &self.cards[card])
    }

    /// The positions in `devices` of one part of the card at `pci`, or else of the whole card.
    pub(crate) fn devices_at(&self, pci: Option<PciAddress>, part: Option<u32>) -> impl Iterator<Item = usize> {
        let card = self.card_at(pci);
        let is_covered = move |&at: &usize| {
            let (its_card, its_part) = self.devices[at];
            Some(its_card) == card && part.zip(its_part).is_none_or(|(one, other)| one == other)
        };
        (0..self.devices.len()).filter(is_covered)
    }

    /// What lies on PCI between the cards at two addresses.
    pub(crate) fn distance_between(&self, one: Option<PciAddress>, other: Option<PciAddress>) -> Distance {
        if one.is_some() && one == other {
            return Distance::Pix;
        }
        self.location(self.card_at(one)).distance(self.location(self.card_at(other)))
    }

    pub(crate) fn all_cpus(&self) -> CpuSet {
        let on_nodes = CpuSet::union(self.numa_nodes.iter().map(|node| &node.cpus));
        if on_nodes.is_empty() { self.online.clone() } else { on_nodes }
    }

    /// The NUMA nodes that hold some of `cpus`.
    pub(crate) fn nodes_of(&self, cpus: &CpuSet) -> Vec<&NumaNode> {
        self.numa_nodes.iter().filter(|node| node.cpus.intersects(cpus)).collect()
    }

    /// From the nearest of `nodes` to the NUMA node `to`.
    pub(crate) fn distance(&self, nodes: &[&NumaNode], to: Option<u32>) -> u8 {
        let column = self.numa_nodes.iter().position(|node| Some(node.id) == to);
        let from = |node: &&NumaNode| match column.and_then(|column| node.distances.get(column)) {
            _ if Some(node.id) == to => LOCAL,
            Some(&distance) => distance,
            None => REMOTE,
        };
        nodes.iter().map(from).min().unwrap_or(REMOTE)
    }

    /// The cores that have a thread among `cpus`, each with just those threads.
    pub(crate) fn cores_of(&self, cpus: &CpuSet) -> Vec<CpuSet> {
        let mut cores: Vec<CpuSet> =
            self.cores.iter().filter(|core| core.intersects(cpus)).map(|core| core.intersection(cpus)).collect();
        cores.extend(cpus.difference(&CpuSet::union(&cores)).guess_cores());
        cores
    }

    /// One hardware thread of each core among `cpus`.
    pub(crate) fn first_threads(&self, cpus: &CpuSet) -> CpuSet {
        self.cores_of(cpus).iter().filter_map(|core| core.iter().next()).collect()
    }

    pub(crate) fn socket(&self, location: &Location) -> Option<u32> {
        self.numa_nodes.iter().find(|node| Some(node.id) == location.numa)?.socket
    }

    /// The CPUs that count as near a card: its own, and those of the NUMA nodes on its socket that have no GPU.
    pub(crate) fn near_cpus(&self, location: &Location) -> CpuSet {
        let socket = self.socket(location);
        let has_gpu = |node: &NumaNode| self.devices.iter().any(|&(card, _)| self.cards[card].numa == Some(node.id));
        let spare = self.numa_nodes.iter().filter(|node| socket.is_some() && node.socket == socket && !has_gpu(node));
        CpuSet::union(spare.map(|node| &node.cpus).chain([&location.cpus]))
    }

    /// The same for two ranks if they would choose devices alike.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.numa_nodes, &self.cores, &self.devices).hash(&mut hasher);
        for card in &self.cards {
            (card.pci, card.numa, &card.cpus).hash(&mut hasher);
        }
        hasher.finish()
    }
}
