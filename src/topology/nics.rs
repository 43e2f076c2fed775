//! Which NICs are fit for a job's traffic, and which of those each device gets.

use super::Topology;
use crate::model::{
    Access, Code, DeviceInfo, Distance, Error, ErrorKind, Location, Nic, NicKind, Note, Result, pattern,
};
use crate::text::{abbreviated_list, quoted};

/// A NIC is fit if it is usable and matches `filter`, or with none is of the fabric's kind.
pub(super) fn mark_fit(nics: &mut [Nic], filter: Option<&str>) -> Result<()> {
    match filter {
        Some(filter) => set_fit(nics, by_name(nics, filter)?),
        None => mark_fit_by_kind(nics),
    }
    Ok(())
}

pub(super) fn mark_fit_by_kind(nics: &mut [Nic]) {
    set_fit(nics, by_kind(nics));
}

fn set_fit(nics: &mut [Nic], fit: Vec<bool>) {
    nics.iter_mut().zip(fit).for_each(|(nic, is_fit)| nic.is_fit = is_fit);
}

fn by_name(nics: &[Nic], filter: &str) -> Result<Vec<bool>> {
    let regex = pattern::compile(filter, false)?;
    let matches = |nic: &Nic| nic.is_active() && regex.is_match(nic.name().as_bytes());
    // A filter is right even in a container that can open none of its NICs.
    if nics.iter().any(matches) {
        return Ok(nics.iter().map(|nic| matches(nic) && nic.is_usable()).collect());
    }
    let active = abbreviated_list(nics.iter().filter(|nic| nic.is_active()).map(|nic| nic.name()));
    let active = if active.is_empty() { "none is" } else { &active };
    let message = format!("the NIC filter {} matches no NIC that is up ({active})", quoted(filter));
    Err(Error::new(ErrorKind::NotFound, message))
}

/// Storage and management NICs can be as near as the fabric's, and as many. Since sysfs gives no role, the fabric is
/// taken to be the kind with the most bandwidth in all.
fn by_kind(nics: &[Nic]) -> Vec<bool> {
    let is_usable_at = |pci| nics.iter().any(|nic| nic.is_usable() && nic.location.pci == Some(pci));
    // Virtual functions would outvote their parents. A virtual machine or a container may have no parent to use.
    let counts = |nic: &Nic| nic.is_usable() && !nic.manages_nvlink && !nic.parent.is_some_and(is_usable_at);
    let grades: Vec<&NicKind> = nics.iter().filter(|nic| counts(nic)).map(|nic| &nic.grade).collect();
    // Where no rate is known, the commonest kind wins.
    let bandwidth =
        |grade: &NicKind| grades.iter().filter(|&&other| other == grade).count() as u64 * u64::from(grade.rate.max(1));
    let fabric = grades.iter().copied().max_by_key(|&grade| (bandwidth(grade), grade));
    nics.iter().map(|nic| counts(nic) && Some(&nic.grade) == fabric).collect()
}

impl Topology {
    /// The fit NICs that tie for closest to `gpu`. A tie is not broken by the deepest common bridge, since on a
    /// DGX A100 that would leave a NIC idle.
    pub(super) fn nics_nearest_to(&self, gpu: &Location) -> Vec<usize> {
        let fit = self.nics.iter().enumerate().filter(|(_, nic)| nic.is_fit());
        let distances: Vec<(usize, Distance)> = fit.map(|(at, nic)| (at, gpu.distance(&nic.location))).collect();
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
                tie.iter().copied().filter(|&nic| domain(&self.nics[nic].location) == domain(card)).collect();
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
    fn detour_note(&self, device: &DeviceInfo) -> Option<Note> {
        let card = self.card_at(device.pci);
        let chosen = &self.nics[*self.nics_of(card, device.part).first()?];
        let distance = |nic: &Nic| self.location(card).distance(&nic.location);
        let is_lost = |nic: &&Nic| !nic.is_usable() && nic.grade.driver == chosen.grade.driver;
        let nearer = self.nics.iter().filter(is_lost).min_by_key(|nic| distance(nic))?;
        if distance(nearer) >= distance(chosen) {
            return None;
        }
        let (code, fate) =
            if nearer.is_active() { (Code::NIC_DENIED, refusal(nearer)) } else { (Code::NIC_DOWN, "is down") };
        let (nearer, chosen, distance) = (nearer.name(), chosen.name(), distance(chosen));
        Some(Note::warning(
            code,
            format!("{nearer}, the nearest NIC to {device}, {fate}, so it gets {chosen} ({distance})"),
        ))
    }

    /// The notes on the NICs of these devices, each once.
    pub(crate) fn notes_on_nics<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<Note> {
        let mut notes = self.nic_notes.clone();
        for note in devices.into_iter().filter_map(|device| self.detour_note(device)) {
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
        None if nics.iter().any(|nic| nic.manages_nvlink) => {
            "the NICs that are up only manage the NVLink switches".into()
        }
        None => "no RDMA or Slingshot NIC is up".into(),
    }
}

fn refusal(nic: &Nic) -> &'static str {
    match nic.access {
        Access::Denied => "is denied by a device cgroup",
        Access::Forbidden => "is denied by its device node's permissions",
        _ => "has no device node here, as in a container",
    }
}
