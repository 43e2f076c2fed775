//! A node with its files at hand, so that what few callers need is read only when they ask.

use once_cell::race::OnceBox;

use crate::kernel::files::{Files, Reader};
use crate::kernel::pci;
use crate::model::device::Unit;
use crate::model::node::{Node, Site};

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

    pub(crate) fn card_of(&self, unit: &Unit) -> Option<usize> {
        self.node.card(unit.vendor?, unit.pci?)
    }

    pub(crate) fn site(&self, card: usize) -> &Site {
        self.site_with(&mut Reader::new(&self.files), card)
    }

    pub(crate) fn site_with(&self, reader: &mut Reader, card: usize) -> &Site {
        let known = |numa| {
            let mut read = self.sites.iter().filter_map(OnceBox::get);
            read.find(|site| site.numa == Some(numa) && !site.cpus.is_empty()).map(|site| site.cpus.clone())
        };
        self.sites[card].get_or_init(|| Box::new(pci::site(reader, &self.node.cards[card], known)))
    }

    /// The unit's position, in index order, among the devices on those of its vendor's cards that `is_peer` accepts,
    /// and how many they are. Parts count singly if the unit is one.
    pub(crate) fn position_among(&self, unit: &Unit, is_peer: impl Fn(usize) -> bool) -> (usize, usize) {
        let Some((own, vendor)) = self.card_of(unit).zip(unit.vendor) else { return (0, 1) };
        let (mut position, mut count) = (0, 0);
        for at in self.node.span_of(vendor).filter(|&at| at == own || is_peer(at)) {
            let card = &self.node.cards[at];
            if at == own {
                position = count + card.parts.partition_point(|&part| Some(part) < unit.part);
            }
            count += if unit.tiles.is_empty() { card.devices() } else { 1 };
        }
        (position, count.max(position + 1))
    }
}
