//! The NICs that each device gets.

use super::layout::Topology;
use super::nic::Nic;
use crate::model::{Access, Code, Distance, Location, Note, Unit};

impl Topology {
    /// The fit NICs that tie for closest to `gpu`. A tie is not broken by the deepest common bridge, since on a
    /// DGX A100 that would leave a NIC idle.
    pub(super) fn nics_nearest_to(&self, gpu: &Location) -> Vec<usize> {
        let fit = self.nics.iter().enumerate().filter(|(_, nic)| nic.is_fit());
        let distances: Vec<(usize, Distance)> = fit.map(|(at, nic)| (at, gpu.distance(nic.location()))).collect();
        let least = distances.iter().map(|&(_, distance)| distance).min();
        distances.into_iter().filter(|&(_, distance)| Some(distance) == least).map(|(at, _)| at).collect()
    }

    /// For each card, its nearest NICs. Of those it keeps to the ones in its own PCI domain, unless that would crowd the
    /// domain's cards on fewer NICs than the whole tie has for them.
    pub(super) fn find_nic_pools(&self) -> Vec<Vec<usize>> {
        let ties: Vec<Vec<usize>> = self.cards.iter().map(|card| self.nics_nearest_to(card)).collect();
        let domain = |location: &Location| location.pci.map(|pci| pci.domain);
        let pool = |(card, tie): (&Location, &Vec<usize>)| {
            let own: Vec<usize> =
                tie.iter().copied().filter(|&nic| domain(self.nics[nic].location()) == domain(card)).collect();
            let rivals = || self.cards.iter().zip(&ties).filter(|&(_, its)| its == tie);
            let (all, in_domain) =
                (rivals().count(), rivals().filter(|(other, _)| domain(other) == domain(card)).count());
            if own.len() * all >= tie.len().min(all) * in_domain { own } else { tie.clone() }
        };
        self.cards.iter().zip(&ties).map(pool).collect()
    }

    /// A device's share of the NICs that are nearest to it. Hidden devices count too, so that ranks with different
    /// masks spread over the NICs alike. Parts count singly if the device is one.
    pub(crate) fn nics_of(&self, card: Option<usize>, part: Option<u32>) -> Vec<usize> {
        let Some(card) = card else { return self.nics_nearest_to(Location::UNKNOWN) };
        let nearest = &self.nic_pools[card];
        let mut sharers = self.devices.clone();
        sharers.retain(|&(other, _)| self.nic_pools[other] == *nearest);
        if part.is_none() && sharers.iter().any(|&(other, its_part)| other == card && its_part.is_some()) {
            sharers.dedup_by_key(|&mut (other, _)| other);
        }
        let position = sharers.partition_point(|&other| other < (card, part));
        let first = position.checked_rem(nearest.len()).unwrap_or(0);
        nearest[first..].iter().copied().step_by(sharers.len().max(position + 1)).collect()
    }

    /// The warning that a device's nearest NIC cannot be used.
    fn detour_note(&self, unit: &Unit) -> Option<Note> {
        let card = self.card_at(unit.pci);
        let chosen = &self.nics[*self.nics_of(card, unit.part).first()?];
        let distance = |nic: &Nic| self.location(card).distance(nic.location());
        let is_lost = |nic: &&Nic| !nic.adapter.is_usable() && nic.adapter.grade.driver == chosen.adapter.grade.driver;
        let nearer = self.nics.iter().filter(is_lost).min_by_key(|nic| distance(nic))?;
        if distance(nearer) >= distance(chosen) {
            return None;
        }
        let (code, fate) =
            if nearer.is_active() { (Code::NIC_DENIED, refusal(nearer)) } else { (Code::NIC_DOWN, "is down") };
        let (nearer, chosen, distance) = (nearer.name(), chosen.name(), distance(chosen));
        Some(Note::warning(
            code,
            format!("{nearer}, the nearest NIC to {unit}, {fate}, so it gets {chosen} ({distance})"),
        ))
    }

    /// The notes on the NICs of these devices, each once.
    pub(crate) fn notes_on_nics<'a>(&self, units: impl IntoIterator<Item = &'a Unit>) -> Vec<Note> {
        let mut notes = self.nic_notes.clone();
        for note in units.into_iter().filter_map(|unit| self.detour_note(unit)) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        if !self.nics.iter().any(Nic::is_fit) {
            notes.push(Note::info(Code::NO_NIC, why_none_is_fit(&self.nics)));
        }
        notes
    }
}

fn why_none_is_fit(nics: &[Nic]) -> String {
    match nics.iter().find(|nic| nic.is_active() && !nic.is_accessible()) {
        Some(nic) => format!("this process can open no NIC that is fit for traffic ({} {})", nic.name(), refusal(nic)),
        None => "no RDMA or Slingshot NIC is up".into(),
    }
}

fn refusal(nic: &Nic) -> &'static str {
    match nic.adapter.access {
        Access::Denied => "is denied by a device cgroup",
        Access::Forbidden => "is denied by its device node's permissions",
        _ => "has no device node here, as in a container",
    }
}
