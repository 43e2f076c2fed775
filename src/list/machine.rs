//! A node with its files at hand, so that what few callers need is read only when they ask.

use once_cell::race::OnceBox;

use crate::files::{Files, Reader, site};
use crate::model::{Card, Device, Node, Site};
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

    /// `describe` of each card, hidden ones too. Those of vendors that have none of `devices` are left unread.
    pub(super) fn for_each_card<T: Default>(
        &self,
        reader: &mut Reader,
        devices: &[Device],
        describe: impl Fn(&mut Reader, &Card, &Site) -> T,
    ) -> Vec<T> {
        let mut described = Vec::new();
        for (at, card) in self.node.cards.iter().enumerate() {
            if devices.iter().any(|device| device.vendor() == Some(card.vendor)) {
                let site = self.site(reader, at);
                described.push(describe(reader, card, site));
            } else {
                described.push(T::default());
            }
        }
        described
    }
}
