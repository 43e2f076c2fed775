//! The plan of ranks that know each other's offers, and of ranks that are only imagined.

use std::ops::Range;
use std::sync::Arc;

use super::launcher::Ranks;
use super::menu::{self, Menu};
use super::offer::Offer;
use super::options::{PickOptions, Policy, parse_cpus};
use super::pick::Pick;
use super::plan::{self, Seat, cpus};
use super::ranks::{Rank, check_limit};
use super::scene::Scene;
use super::sharing::{self, Crowd};
use super::{kokkos, peers};
use crate::model::{Code, CpuSet, Device, Error, ErrorKind, Note, Result};
use crate::text::{Text, counted, quoted, some_of, visible};

/// A plan, with what it was made from.
pub(super) struct Outcome {
    offers: Vec<Offer>,
    pub seats: Vec<Seat>,
    /// The ordinal in this process's list of each rank's devices in turn, or `None` for one that it does not have.
    pub lineup: Arc<[Option<usize>]>,
}

/// The line that tells the other ranks what this one can take.
pub(crate) fn offer(scene: &Scene, rank: &Rank, options: &PickOptions) -> Result<String> {
    Ok(own_menu(scene, rank, options)?.offer(scene, rank.own_cpus(&scene.process.affinity)).to_string())
}

/// Kokkos's choice is not ours to move.
fn own_menu<'a>(scene: &'a Scene, rank: &Rank, options: &PickOptions) -> Result<Menu<'a>> {
    let menu = Menu::new(scene, options)?;
    if options.policy != Policy::Kokkos {
        return Ok(menu);
    }
    let menu = Crowd::new(scene, &menu, rank).menu;
    let fixed = kokkos::fixed_choice(scene.env, menu.devices.len(), scene.process.id)?;
    Ok(menu.only(&[fixed.unwrap_or(rank.number() % menu.devices.len())]))
}

/// This rank's part of the plan. `lines` has every local rank's offer.
pub(crate) fn choose(scene: &Scene, rank: Rank, options: &PickOptions, lines: &[String]) -> Result<Pick> {
    let menu = own_menu(scene, &rank, options)?;
    let offers = read_offers(lines)?;
    if offers[rank.number()].spots != menu.spots {
        return Err(Error::argument(format!("offer {} is not this rank's own", rank.number())));
    }
    let outcome = Outcome::new(offers, &menu, scene);
    let mut notes = Vec::new();
    if let Some(collision) = outcome.collision().filter(|_| !outcome.offers.iter().all(|offer| offer.terms.may_share)) {
        if !options.refuses_only_as_alone {
            return Err(sharing::refusal(&collision));
        }
        Crowd::new(scene, &Menu::new(scene, options)?, &rank).verdict(scene, &rank)?;
        notes.push(Note::warning(Code::MAY_SHARE, format!("{collision}, since the ranks see too few devices")));
    }
    if outcome.lineup.contains(&None) {
        notes.push(peers::note(scene.node));
    }
    let mut pick = finish(scene, &menu, &outcome, rank, options, notes)?;
    if scene.tiles.contains(pick.device()) {
        pick.node_devices = scene.node_tiles();
    }
    Ok(pick)
}

/// # Errors
/// [`Refused`](ErrorKind::Refused) for an empty offer, and [`Input`](ErrorKind::Input) for a garbled one.
#[cfg(feature = "cli")]
pub(crate) fn check_offers(lines: &[String]) -> Result<()> {
    read_offers(lines).map(drop)
}

fn read_offers(lines: &[String]) -> Result<Vec<Offer>> {
    let mut offers = Vec::new();
    for (rank, line) in lines.iter().enumerate() {
        if line.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("local rank {rank} got no device")));
        }
        let garbled = || Error::input(format!("the offer of local rank {rank} is garbled, or from another version"));
        offers.push(Offer::parse(line).ok_or_else(garbled)?);
    }
    check_limit(offers.iter().map(|offer| offer.terms.count).sum(), 1)?;
    Ok(offers)
}

/// The picks of `size` ranks that all see what this process sees, and the notes on them all.
pub(crate) fn imagine(scene: &Scene, size: u32, options: &PickOptions) -> Result<(Vec<Pick>, Vec<Note>)> {
    let count = size as usize;
    if count == 0 {
        return Err(Error::argument("a plan needs at least one rank"));
    }
    check_limit(count, options.count())?;
    let bindings = match options.cpus.as_deref().map(parse_cpus).transpose()? {
        None => vec![CpuSet::default(); count],
        Some(given) if given.len() == 1 => vec![given[0].clone(); count],
        Some(given) if given.len() == count => given,
        Some(given) => {
            return Err(Error::argument(format!("CPUs are given for {} ranks, but the plan has {count}", given.len())));
        }
    };
    let mut menu = Menu::new(scene, options)?;
    if options.policy == Policy::Kokkos {
        if let Some(at) = kokkos::foreseen_choice(scene.env, menu.cards().devices.len())? {
            menu = menu.cards().only(&[at]);
        }
    }
    let outcome = Outcome::new(bindings.into_iter().map(|cpus| menu.offer(scene, cpus)).collect(), &menu, scene);
    if let Some(collision) = outcome.collision().filter(|_| !options.share) {
        let (ranks, devices) = (counted(count, "rank"), counted(menu.cards().distinct(), "device"));
        return Err(sharing::refusal(&format!("with {ranks} on {devices}, {collision}")));
    }
    let ranks = |local_rank| Ranks { local_rank, local_size: Some(size), ..Ranks::default() };
    let picks = (0..size).map(|rank| outcome.pick(scene, &menu, ranks(rank), options)).collect::<Result<_>>()?;
    Ok((picks, surround(scene, options, outcome.notes(0..count))))
}

/// The pick of a real rank, with all its notes.
pub(super) fn finish(
    scene: &Scene,
    menu: &Menu,
    outcome: &Outcome,
    rank: Rank,
    options: &PickOptions,
    on_sharing: Vec<Note>,
) -> Result<Pick> {
    let mut pick = outcome.pick(scene, menu, rank.ranks, options)?;
    pick.notes = surround(scene, options, [rank.notes, pick.notes, on_sharing].concat());
    pick.dropped = sharing::dropped(scene, rank.ranks, options);
    Ok(pick)
}

/// The list's notes, then `own`, then the warnings on filters.
fn surround(scene: &Scene, options: &PickOptions, own: Vec<Note>) -> Vec<Note> {
    // A pick says more gravely what the list says of filters above it.
    let mut notes: Vec<Note> = scene.notes.iter().filter(|note| note.code != Code::FILTERS_AGAIN).cloned().collect();
    notes.extend(own);
    notes.extend(scene.filter_warnings());
    if options.policy != Policy::Kokkos {
        notes.extend(kokkos::filter_warning(scene.env));
    }
    notes
}

impl Outcome {
    /// `menu` is this process's own.
    pub(super) fn new(offers: Vec<Offer>, menu: &Menu, scene: &Scene) -> Self {
        let seats = plan::plan(&offers, &scene.processors);
        let known: Vec<(String, &Device)> =
            menu.devices.iter().copied().chain(&scene.devices).map(|device| (menu::key(device), device)).collect();
        let spots = seats.iter().zip(&offers).flat_map(|(seat, offer)| seat.spots(offer));
        let lineup = spots.map(|spot| Some(known.iter().find(|(key, _)| *key == spot.key)?.1.ordinal())).collect();
        Self { offers, seats, lineup }
    }

    /// Two ranks that share a device, as a clause.
    pub(super) fn collision(&self) -> Option<String> {
        let choices: Vec<Vec<usize>> = self.seats.iter().map(|seat| seat.positions.clone()).collect();
        let (one, other, key) = plan::collision(&self.offers, &choices)?;
        Some(sharing::clause(one, other, key))
    }

    /// `menu` is that rank's.
    fn pick(&self, scene: &Scene, menu: &Menu, ranks: Ranks, options: &PickOptions) -> Result<Pick> {
        let rank = ranks.local_rank as usize;
        let (Seat { positions, grant }, offer) = (&self.seats[rank], &self.offers[rank]);
        let devices: Vec<Device> = positions.iter().map(|&at| menu.devices[at].clone()).collect();
        if let Some(at) = (1..devices.len()).find(|&at| devices[..at].contains(&devices[at])) {
            return Err(Error::argument(format!("the map gives local rank {rank} {} twice", devices[at].unit)));
        }
        let text = |cpus: &CpuSet| (!cpus.is_empty()).then(|| Text::new(cpus));
        Ok(Pick {
            devices,
            cpus: text(&grant.cpus),
            memory: cpus::memory(&grant.cpus, &offer.allowance, &scene.processors),
            affinity: text(&offer.affinity),
            host: Text::new(visible(&scene.process.host)),
            boot: scene.process.boot.as_ref().map(Text::new),
            ranks,
            node_devices: scene.node_devices(),
            policy: options.policy,
            may_share: options.share,
            lineup: self.lineup.clone(),
            dropped: None,
            notes: self.notes_under(options.policy, rank..rank + 1),
        })
    }

    fn notes(&self, ranks: Range<usize>) -> Vec<Note> {
        self.notes_under(self.offers[0].terms.policy, ranks)
    }

    /// What has gone amiss for some of `ranks`.
    fn notes_under(&self, policy: Policy, ranks: Range<usize>) -> Vec<Note> {
        let named = |is_hit: &dyn Fn(usize) -> bool| {
            let hit: Vec<usize> = ranks.clone().filter(|&rank| is_hit(rank)).collect();
            let noun = if hit.len() == 1 { "local rank" } else { "local ranks" };
            (!hit.is_empty()).then(|| (format!("{noun} {}", some_of(&hit)), hit[0]))
        };
        let mut notes = Vec::new();
        if let Some((who, first)) =
            named(&|rank| policy == Policy::Closest && self.seats[rank].is_far(&self.offers[rank]))
        {
            let cpus = quoted(self.offers[first].affinity.to_string());
            let message = format!("no free GPU is near CPUs {cpus}, so a far one goes to {who}");
            notes.push(Note::warning(Code::NO_NEAR_GPU, message));
        }
        if let Some((who, _)) = named(&|rank| self.seats[rank].grant.is_far) {
            let message = format!("the cgroup allows no CPU near the GPU of {who}, so the nearest others are taken");
            notes.push(Note::info(Code::FEW_CPUS, message));
        }
        if let Some((who, _)) = named(&|rank| self.seats[rank].grant.is_shared) {
            let message = format!("there are more ranks than cores near the GPU of {who}, so cores are shared");
            notes.push(Note::info(Code::FEW_CPUS, message));
        }
        notes
    }
}
