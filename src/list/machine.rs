//! A node with its files at hand, so that what few callers need is read only when they ask.

use once_cell::race::OnceBox;

use crate::files::{Files, Reader, nic, site};
use crate::model::{Card, Location, Node, Site};
use crate::vendor;

#[derive(Debug)]
pub(crate) struct Machine {
    pub files: Files,
    pub node: Node,
    /// One for each card. These cells never block, so a fork cannot leave one locked.
    sites: Vec<OnceBox<Site>>,
}

impl Machine {
    pub(crate) fn new(files: Files, node: Node) -> Self {
        Self { files, sites: node.cards.iter().map(|_| OnceBox::new()).collect(), node }
    }

    /// Where the card at this position in `node.cards` sits. It is read once.
    pub(crate) fn site(&self, reader: &mut Reader, card: usize) -> &Site {
        let known_cpus = |numa| {
            let mut read = self.sites.iter().filter_map(OnceBox::get);
            read.find(|site| site.numa == Some(numa) && !site.cpus.is_empty()).map(|site| site.cpus.clone())
        };
        let Card { vendor, pci, .. } = self.node.cards[card];
        self.sites[card].get_or_init(|| Box::new(site::read(reader, pci, vendor::of(vendor).name_file(), known_cpus)))
    }

    /// Where the kernel has each card, hidden ones too.
    pub(super) fn locations(&self, reader: &mut Reader) -> Vec<Location> {
        let mut locations = Vec::new();
        for (at, card) in self.node.cards.iter().enumerate() {
            let Site { numa, cpus, .. } = self.site(reader, at);
            let hops = nic::hops_to(reader, card.pci);
            locations.push(Location { pci: Some(card.pci), numa: *numa, cpus: cpus.clone(), hops, hops_by_file: None });
        }
        locations
    }
}
