//! The plan of a rank that has not met the others, and so takes them to see what it sees.

use super::menu::Menu;
use super::offer::{Offer, Spot, Terms};
use super::options::{PickOptions, Policy};
use super::pick::Pick;
use super::plan::closest;
use super::plan::cpus::{self, Grant, Pool};
use super::ranks::Rank;
use super::scene::Scene;
use super::sharing::Crowd;
use super::together::{self, Outcome};
use super::{kokkos, peers};
use crate::model::{Code, CpuSet, Device, Error, Note, Result, limits};

pub(crate) fn choose(scene: &Scene, rank: Rank, options: &PickOptions) -> Result<Pick> {
    let affinity = rank.own_cpus(&scene.process.affinity);
    let crowd = Crowd::new(scene, &Menu::new(scene, options)?, &rank);
    let menu = &crowd.menu;
    let knows_all_cpus = options.policy == Policy::Closest && rank.cpus.len() > 1;
    let size = if knows_all_cpus { rank.cpus.len() } else { assumed_size(&rank, menu)? };
    if rank.number() >= size {
        return Err(Error::argument(format!(
            "CPUs are given for {size} ranks, but the local rank is {}",
            rank.number()
        )));
    }
    let narrowed = match options.policy {
        Policy::Closest if !knows_all_cpus => favourites(scene, menu, &affinity),
        Policy::Kokkos => match kokkos::fixed_choice(scene.env, menu.devices.len(), scene.process.id)? {
            Some(at) => menu.only(&[at]),
            None => menu.clone(),
        },
        _ => menu.clone(),
    };
    let is_guess = narrowed.devices.len() < menu.devices.len();
    let mut notes = Vec::from_iter(crowd.verdict(scene, &rank)?);

    let cpus_of = |other: usize| if knows_all_cpus { rank.cpus[other].clone() } else { affinity.clone() };
    let offers: Vec<Offer> = (0..size).map(|other| narrowed.offer(scene, cpus_of(other))).collect();
    let mut outcome = Outcome::new(offers, &narrowed, scene);
    let own: Vec<&Device> = outcome.seats[rank.number()].positions.iter().map(|&at| narrowed.devices[at]).collect();
    if !options.share && !is_guess && menu.distinct() < menu.devices.len() {
        if let Some(collision) = outcome.collision() {
            notes = vec![Note::warning(Code::MAY_SHARE, format!("the map repeats a device, so {collision}"))];
        }
    }
    if is_guess {
        outcome.lineup = lineup_around(&own, menu, rank.number(), size).into();
        if options.policy == Policy::Closest && rank.at_least() > 1 && !options.share && notes.is_empty() {
            let message =
                "this rank chose by its own CPUs alone, so another may choose the same; a meeting prevents that";
            notes.push(Note::info(Code::MAY_SHARE, message));
        }
    }
    // Where the others may be anywhere, only the devices' own shares are sure to be apart.
    if is_guess || rank.size.is_none() || scene.devices.len() < scene.node_devices() || crowd.may_have_others() {
        outcome.seats[rank.number()].grant = shares(scene, &own);
    }
    notes.extend(peers::guess(scene.node, &scene.devices, scene.node_devices(), rank.ranks, scene.env));
    let mut pick = together::finish(scene, &narrowed, &outcome, rank, options, notes)?;
    pick.node_devices = crowd.node_devices;
    Ok(pick)
}

/// With no local size, there may be a rank for every device.
fn assumed_size(rank: &Rank, menu: &Menu) -> Result<usize> {
    let Terms { policy, count, .. } = menu.terms;
    if rank.size.is_none() && rank.number() > 0 && matches!(policy, Policy::Block | Policy::Spread) {
        return Err(Error::argument(format!("the {policy} policy needs the local size, which no launcher gave")));
    }
    Ok(rank.size.unwrap_or(rank.at_least().max(menu.devices.len().min(limits::RANKS) / count)))
}

/// The devices among which a rank that knows only its own CPUs goes by its number. Those near the same CPUs each have
/// an even share of them, and best is a device whose share holds the rank. Next come the least distant.
fn favourites<'a>(scene: &Scene, menu: &Menu<'a>, cpus: &CpuSet) -> Menu<'a> {
    let share = |(device, spot): (&&Device, &Spot)| {
        let (position, sharers) = scene.position_at_home(device);
        spot.home.cpus.share(position, sharers)
    };
    let shares: Vec<CpuSet> = menu.devices.iter().zip(&*menu.spots).map(share).collect();
    let those = |suits: &dyn Fn(usize) -> bool| (0..shares.len()).filter(|&at| suits(at)).collect::<Vec<_>>();
    // A rank bound widely covers several shares, which then tie even if a cpuset has trimmed some.
    let mut best = those(&|at| 2 * shares[at].overlap(cpus) > shares[at].len());
    if best.is_empty() {
        let most = shares.iter().map(|share| share.overlap(cpus)).max().unwrap_or(0);
        best = those(&|at| most > 0 && shares[at].overlap(cpus) == most);
    }
    let distances = closest::distances(cpus, &menu.spots.iter().collect::<Vec<_>>(), &scene.processors);
    for reach in 0..=u8::MAX {
        if best.len() < menu.terms.count {
            best = those(&|at| distances[at] <= reach);
        }
    }
    Menu { terms: Terms { policy: Policy::RoundRobin, ..menu.terms }, ..menu.only(&best) }
}

/// The ordinals of all the ranks' devices, for all that this one knows: its own in their place, and the rest in order.
fn lineup_around(own: &[&Device], menu: &Menu, rank: usize, size: usize) -> Vec<Option<usize>> {
    let mut order: Vec<usize> = menu.devices.iter().map(|device| device.ordinal()).collect();
    for (nth, device) in own.iter().enumerate() {
        let to = (rank * own.len() + nth) % order.len();
        if let Some(from) = order.iter().position(|&ordinal| ordinal == device.ordinal()) {
            order.swap(from, to);
        }
    }
    order.into_iter().map(Some).cycle().take(size * own.len()).collect()
}

/// One share for each device, of as many as the node has near the same CPUs.
fn shares(scene: &Scene, devices: &[&Device]) -> Grant {
    let mut grant = Grant::default();
    for device in devices {
        let pool = Pool::near(&scene.home(device), &scene.process.allowance, &scene.processors);
        let (position, sharers) =
            if pool.is_far { device.unit.position_among(scene.node, |_| true) } else { scene.position_at_home(device) };
        grant.add(&cpus::divide(&vec![pool; sharers], &scene.processors)[position]);
    }
    grant
}
