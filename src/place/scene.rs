//! All that a rank knows of its node and of itself when it is placed.

use crate::model::{
    Allowance, Card, CpuSet, Device, Env, Home, Node, Note, Overlay, Processors, Runtime, Severity, Vendor,
};
use crate::vendor;

pub(crate) struct Scene<'a> {
    pub runtime: Runtime,
    /// At least one, by ordinal.
    pub devices: Vec<Device>,
    /// The parts that a mask could cut those devices into. Each has the ordinal of its card.
    pub tiles: Vec<Device>,
    /// A card is one device however many tiles it has.
    pub counts_cards: bool,
    pub node: &'a Node,
    /// One for each of the node's cards.
    pub homes: Vec<Home>,
    pub processors: Processors,
    pub env: &'a Env,
    pub process: Process,
    /// The notes on all this, which a pick repeats.
    pub notes: Vec<Note>,
}

pub(crate) struct Process {
    pub id: u32,
    pub host: Vec<u8>,
    pub boot: Option<String>,
    pub affinity: CpuSet,
    pub allowance: Allowance,
}

impl Scene<'_> {
    pub(super) fn home(&self, device: &Device) -> Home {
        device.unit.card(self.node).map(|card| self.homes[card].clone()).unwrap_or_default()
    }

    /// The device's position among all the node's that are near the same CPUs, hidden ones too, and their number.
    pub(super) fn position_at_home(&self, device: &Device) -> (usize, usize) {
        let home = self.home(device);
        device.unit.position_among(self.node, |card| self.homes[card].cpus == home.cpus)
    }

    /// How many devices of this kind the whole node has.
    pub(super) fn node_devices(&self) -> usize {
        node_devices(self.node, vendor::of_runtime(self.runtime).vendor(), &self.devices, self.counts_cards)
    }

    /// The same, if each tile counts.
    pub(super) fn node_tiles(&self) -> usize {
        node_devices(self.node, vendor::of_runtime(self.runtime).vendor(), &self.devices, false)
    }

    /// A filter above the runtime's makes the picked ordinal mean another device.
    pub(super) fn filter_warnings(&self) -> impl Iterator<Item = Note> {
        vendor::filters_above(self.runtime, self.env).map(|note| Note { severity: Severity::Warning, ..note })
    }
}

/// How many devices of the kind that `visible` holds the whole node has. Where the runtime `counts_cards`, and no
/// mask has split one, a card is one device however many tiles it has.
pub(super) fn node_devices(node: &Node, vendor: Option<Vendor>, visible: &[Device], counts_cards: bool) -> usize {
    let cards = vendor.map_or(&[][..], |vendor| node.cards_of(vendor));
    let is_whole = |device: &Device| {
        let tiles = device.unit.card(node).map_or(0, |card| node.cards[card].parts.len());
        device.part().is_none() && device.tiles().len() == tiles
    };
    let count =
        if counts_cards && visible.iter().all(is_whole) { cards.len() } else { cards.iter().map(Card::devices).sum() };
    count.max(visible.len())
}

/// Moves each card that a topology file lists to the NUMA node that the file gives it.
pub(crate) fn homes_by_file(homes: &mut [Home], cards: &[Card], overlay: &Overlay, processors: &Processors) {
    for (home, card) in homes.iter_mut().zip(cards) {
        let listed = overlay.routes.iter().find(|(pci, _)| *pci == card.pci);
        let Some(numa) = listed.and_then(|(_, route)| route.numa) else { continue };
        // Some files repeat one mask for all their NUMA nodes, which says nothing.
        let is_its_own = |cpus: &CpuSet| overlay.cpus.iter().all(|(other, its)| *other == numa || its != cpus);
        let by_file = overlay.cpus.iter().find(|(id, cpus)| *id == numa && is_its_own(cpus)).map(|(_, cpus)| cpus);
        let by_kernel = processors.nodes.iter().find(|node| node.id == numa).map(|node| &node.cpus);
        if let Some(cpus) = by_file.into_iter().chain(by_kernel).find(|cpus| !cpus.is_empty()) {
            *home = Home { numa: Some(numa), cpus: cpus.clone() };
        }
    }
}
