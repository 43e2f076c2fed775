//! Where a node's cards and NICs sit, by the kernel's PCI tree or by a topology file.

use super::fitness::fitness;
use super::nic::{Nic, Place};
use crate::model::{Adapter, Code, Distance, Note, Overlay, PciAddress, Result, Route, nccl};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// One for each of the node's cards.
    pub(super) cards: Vec<Place>,
    pub(super) nics: Vec<Nic>,
}

impl Layout {
    /// `routes` has an entry for each of the node's cards, which is `None` for one that does not matter.
    pub(crate) fn new(
        routes: Vec<Option<(PciAddress, Route)>>,
        adapters: Vec<Adapter>,
        filter: Option<&str>,
    ) -> Result<Self> {
        let fit = fitness(&adapters, filter)?;
        let nics = adapters.into_iter().zip(fit).map(|(adapter, is_fit)| Nic::new(adapter, is_fit)).collect();
        let place = |route| match route {
            Some((pci, route)) => Place::new(Some(pci), route),
            None => Place::default(),
        };
        Ok(Self { cards: routes.into_iter().map(place).collect(), nics })
    }

    /// Each card's route, and each NIC with its route.
    #[cfg(feature = "cli")]
    pub(crate) fn routes(&self) -> (impl Iterator<Item = &Route>, impl Iterator<Item = (&Nic, &Route)>) {
        fn route(place: &Place) -> &Route {
            place.by_file.as_ref().unwrap_or(&place.by_kernel)
        }
        (self.cards.iter().map(route), self.nics.iter().map(|nic| (nic, route(&nic.place))))
    }

    /// Whether some card shares a switch with some NIC. If none does, a virtual machine may be hiding them.
    pub(crate) fn has_switches(&self) -> bool {
        self.cards.iter().any(|card| self.nics.iter().any(|nic| card.distance(&nic.place) < Distance::Phb))
    }

    /// Takes the routes that the file has, and says so.
    pub(crate) fn apply(&mut self, overlay: &Overlay) -> Note {
        for place in self.cards.iter_mut().chain(self.nics.iter_mut().map(|nic| &mut nic.place)) {
            let listed = overlay.routes.iter().find(|(pci, _)| Some(*pci) == place.pci);
            place.by_file = listed.map(|(_, route)| route.clone());
        }
        let path = &overlay.path;
        if self.cards.iter().any(|place| place.by_file.is_some()) {
            Note::info(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, so distances come from {path}"))
        } else {
            Note::warning(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, and {path} lists none of these GPUs"))
        }
    }

    /// A tree with no bridges says nothing, unless its root buses tell the NICs apart, as on AWS's p4d. Real nodes also
    /// give each device a root port of its own, so such a tree is flat only if it leaves a choice of NICs wide open.
    pub(crate) fn flat_note(&self) -> Option<Note> {
        let says_nothing = |card: &Place| {
            let distances: Vec<Distance> = self.nics.iter().map(|nic| card.distance(&nic.place)).collect();
            let all_tie = distances.windows(2).all(|pair| pair[0] == pair[1]);
            match card.by_kernel.hops.len() {
                0 | 1 => all_tie || !distances.contains(&Distance::Phb),
                2 => all_tie && distances.len() > 1,
                _ => false,
            }
        };
        if self.nics.is_empty() || !self.cards.iter().filter(|card| card.pci.is_some()).all(says_nothing) {
            return None;
        }
        let variable = nccl::TOPOLOGY_FILE;
        let message = format!("the PCI tree is flat, as in a virtual machine; {variable} can supply the real one");
        Some(Note::info(Code::FLAT_TOPOLOGY, message))
    }

    /// The fit NICs that tie for closest to `place`. A tie is not broken by the deepest common bridge, since on a
    /// DGX A100 that would leave a NIC idle.
    pub(super) fn nearest(&self, place: &Place) -> Vec<usize> {
        let fit = self.nics.iter().enumerate().filter(|(_, nic)| nic.is_fit());
        let distances: Vec<(usize, Distance)> = fit.map(|(at, nic)| (at, place.distance(&nic.place))).collect();
        let least = distances.iter().map(|&(_, distance)| distance).min();
        distances.into_iter().filter(|&(_, distance)| Some(distance) == least).map(|(at, _)| at).collect()
    }
}
