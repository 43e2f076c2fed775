//! The one entry point of placement, [`place`], and the picks that are made from its result.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::launcher::Rank;
use super::offer::{self, Candidate, Claim, Offer, Terms};
use super::options::{Bind, Policy};
use super::pick::Pick;
use super::plan::{Assignment, plan};
use super::request::{Request, cpu_list_of};
use super::{bind, notes, peers, sharing};
use crate::model::{CpuSet, Device, DeviceInfo, Error, Key, Note, Result};
use crate::text::{Text, escaped};

/// What a rank knows about the other ranks on its node.
#[derive(Clone, Copy)]
pub(crate) enum Peers<'a> {
    /// The offers of all the ranks, this one included, from a meeting or from MPI.
    Exchanged(&'a [Offer]),
    /// Only how many ranks there are. They are assumed to see the same GPUs as this rank.
    Assumed(usize),
    /// Nothing, so this rank is planned by itself.
    Unknown,
}

/// What is known about the programs that are running. The library knows nothing, which is the default.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claims<'a> {
    /// The devices that other programs hold.
    pub held: &'a [Claim],
    /// The rank is going to claim its own devices, which keeps it apart from ranks that it knows nothing about.
    pub will_claim: bool,
}

/// What every known rank of the node gets.
pub(crate) struct Placement<'a> {
    request: &'a Request<'a>,
    offers: Cow<'a, [Offer]>,
    /// One for each offer.
    assignments: Vec<Assignment>,
    /// The position of the requesting rank's own offer.
    own: usize,
    /// Whether the offers are those of all the ranks that the caller asks about, so that sharers can be counted.
    knows_all_ranks: bool,
    ordinals_by_rank: Arc<[Option<usize>]>,
    /// Notes for the requesting rank, on how much it knows about the others.
    notes: Vec<Note>,
}

/// Places the requesting rank and its peers, or refuses.
///
/// Ranks that have exchanged offers compute the same result, so either all of them are refused or none is. A rank that
/// has not is refused only for its own devices.
pub(crate) fn place<'a>(request: &'a Request<'a>, peers: Peers<'a>, claims: Claims) -> Result<Placement<'a>> {
    let (offers, own): (Cow<[Offer]>, usize) = match peers {
        Peers::Exchanged(offers) => (offers.into(), own_position(request, offers)?),
        Peers::Assumed(ranks) => (assumed_offers(request, ranks)?.into(), request.rank.number()),
        // A size of 1 would say that the node has no other ranks, whose CPUs must be left alone.
        Peers::Unknown => (vec![lone_offer(request, request.rank.ranks_on_node().filter(|&size| size > 1))].into(), 0),
    };
    let is_exchanged = matches!(peers, Peers::Exchanged(_));
    let mut notes = if is_exchanged { Vec::new() } else { judge_lone_rank(request, &offers, claims.will_claim)? };

    let obstacles =
        if is_exchanged { claims.held.to_vec() } else { claims_of_strangers(request, &offers, own, claims) };
    let assignments = plan(request.topology, &offers, &obstacles);

    let judged = if is_exchanged { 0..offers.len() } else { own..own + 1 };
    sharing::check_together(&offers[judged.clone()], &assignments[judged.clone()], claims.held)?;
    judged.into_iter().try_for_each(|rank| assignments[rank].check(request.topology, &offers[rank]))?;

    if is_exchanged {
        notes.extend(sharing::beside_missing_ranks(&offers, own).filter(|_| request.is_partial_group));
        let seen: Vec<Key> = request.listed.iter().chain(&request.choices.devices).map(Key::of).collect();
        if sharing::keys_of(&offers, &assignments).iter().any(|key| !seen.iter().any(|its| its.collides(key))) {
            notes.push(peers::note(request.context));
        }
    }
    let ranks_in_mask = ranks_in_mask(request, &offers, is_exchanged);
    Ok(Placement {
        request,
        ordinals_by_rank: bind::ordinals_by_rank(&offers, &assignments, request.listed, ranks_in_mask),
        knows_all_ranks: is_exchanged || request.rank.ranks_on_node() == Some(offers.len()),
        offers,
        assignments,
        own,
        notes,
    })
}

impl Request<'_> {
    /// What a rank that exchanges no offers may assume about the others.
    ///
    /// The others are assumed to see the same devices only if that is likely: this rank sees enough devices for all of
    /// them, or sees the whole node. It must also be possible to tell which devices they will take.
    pub(crate) fn assumed_peers(&self) -> Peers<'static> {
        let Terms { policy, count, may_share, .. } = self.terms;
        let (ranks, seen) = (self.rank.min_local_size().max(self.cpu_lists.len()), self.choices.card_count());
        let sees_enough = seen > count && (may_share || ranks * count <= self.choices.by_tiles());
        let sees_all = seen >= peers::node_devices(self.context, self.listed, false);
        let is_predictable = (policy != Policy::Closest || self.knows_all_bindings()) && self.kokkos_choice.is_none();
        if ranks == 1 || (sees_enough || sees_all) && is_predictable && !self.is_placed {
            Peers::Assumed(ranks)
        } else {
            Peers::Unknown
        }
    }

    /// Whether a rank that exchanges no offers knows the CPUs of every local rank.
    fn knows_all_bindings(&self) -> bool {
        self.rank.ranks_on_node() == Some(1) || self.cpu_lists.len() >= self.rank.min_local_size().max(2)
    }
}

fn own_position(request: &Request, offers: &[Offer]) -> Result<usize> {
    let number = request.rank.number();
    let own = offers.iter().position(|offer| offer.position == number && offer.has_devices_of(&request.own_offer));
    own.ok_or_else(|| Error::argument(format!("offer {number} is not this rank's own")))
}

/// The rank's own offer, for a plan that is made with no exchange.
fn lone_offer(request: &Request, size: Option<usize>) -> Offer {
    let mut offer = Offer { size, ..request.own_offer.clone() };
    offer.terms.prefers_near &= request.knows_all_bindings();
    // Under `--bind rank` all ranks must write the same mask, which they would not if claims moved them one by one.
    offer.terms.is_pinned |= request.bind == Some(Bind::Rank) && request.rank.ranks_on_node() != Some(1);
    offer
}

fn assumed_offers(request: &Request, ranks: usize) -> Result<Vec<Offer>> {
    let size = request.rank.ranks_on_node().map(|_| ranks);
    let offer_of = |number: usize| {
        if number == request.rank.number() {
            return Ok(lone_offer(request, size));
        }
        let mut offer = request.assumed_offer(number, size)?;
        offer.terms.prefers_near &= request.knows_all_bindings();
        match request.cpu_lists.len() {
            0 => offer.pool = request.own_offer.pool.clone(),
            // A single list may be this rank's alone, so the others' CPUs are not known.
            1 => offer.pool = CpuSet::default(),
            _ => {}
        }
        Ok(offer)
    };
    (0..ranks).map(offer_of).collect()
}

/// Refuses a rank that exchanges no offers and might share a device unasked, or else returns the notes on that risk.
fn judge_lone_rank(request: &Request, offers: &[Offer], will_claim: bool) -> Result<Vec<Note>> {
    let mut notes = Vec::from_iter(peers::guess(request.context, request.listed, request.rank));
    if !request.terms.may_share && request.terms.count > 0 {
        let is_by_itself = offers.len() == 1 && request.rank.min_local_size() > 1 && !will_claim;
        let risk = sharing::check_alone(request, will_claim)?;
        notes.extend(risk.or_else(|| sharing::by_own_choice(&offers[0]).filter(|_| is_by_itself)));
    }
    Ok(notes)
}

/// The claims that a rank with no exchanged offers must plan around.
///
/// A claim on the device of an assumed peer is probably that peer's own, since the peer may have started already. Such
/// claims are left out, unless they leave no room on this rank's own devices.
fn claims_of_strangers(request: &Request, offers: &[Offer], own: usize, claims: Claims) -> Vec<Claim> {
    if claims.held.is_empty() {
        return Vec::new();
    }
    let on_idle_node = plan(request.topology, offers, &[]);
    let planned = sharing::keys_of(offers, &on_idle_node);
    let has_room = offers[own].keys(&on_idle_node[own].devices).all(|key| {
        let room = if request.terms.may_share { planned.iter().filter(|other| other.collides(key)).count() } else { 1 };
        offer::claims_on([key], claims.held).count() < room
    });
    let is_strangers = |claim: &&Claim| !has_room || !planned.iter().any(|key| key.collides(&claim.key));
    claims.held.iter().filter(is_strangers).cloned().collect()
}

/// For how many ranks the mask of `--bind rank` must have a place, beyond those that have a device in the plan.
fn ranks_in_mask(request: &Request, offers: &[Offer], is_exchanged: bool) -> usize {
    let (rank, count) = (request.rank, request.terms.count.max(1));
    if !is_exchanged {
        rank.ranks_on_node().unwrap_or(rank.min_local_size().max(request.listed.len() / count))
    } else if offer::are_complete(offers) {
        0
    } else {
        // Ranks that are late keep their places.
        rank.min_local_size().min(request.choices.card_count() / count)
    }
}

impl Placement<'_> {
    /// The requesting rank's pick, with all its notes.
    pub(crate) fn own_pick(&self) -> Pick {
        let (request, own) = (self.request, self.own);
        let on_rank = notes::on_ranks(&self.offers, &self.assignments, own..own + 1);
        let on_job = notes::on_job(&self.offers, &self.assignments, request.context);
        let devices = self.candidates(own).filter_map(|device| request.choices.device(&device.key)).cloned().collect();
        Pick {
            notes: [&request.notes[..], &on_rank, &self.notes, &on_job].concat(),
            affinity: cpu_text(
                cpu_list_of(&request.cpu_lists, request.rank.number()).unwrap_or(&request.resources.affinity),
            ),
            ..self.pick(own, request.rank, devices, &mut BTreeMap::new())
        }
    }

    /// The picks of real ranks, by local rank. The other ranks' devices have their ordinals in this rank's list.
    pub(crate) fn real_picks(&self) -> Vec<Pick> {
        let request = self.request;
        let listed: BTreeMap<Key, &Device> = request.listed.iter().map(|device| (Key::of(device), device)).collect();
        let as_seen_here = |device: &Candidate| match listed.get(&device.key) {
            Some(&listed) => listed.clone(),
            None => {
                let info = DeviceInfo { vendor: request.context.vendor(), ..device.info() };
                Device::hidden(info, request.topology.location(request.topology.card_at(device.pci)))
            }
        };
        let mut picks = self.picks(as_seen_here, |offer| cpu_text(&offer.affinity));
        picks[self.own] = self.own_pick();
        picks
    }

    /// The picks of the ranks of a preview, by local rank.
    pub(crate) fn preview_picks(&self) -> Vec<Pick> {
        let choices = &self.request.choices;
        let device =
            |device: &Candidate| choices.device(&device.key).expect("a preview offers only its choices").clone();
        self.picks(device, |offer| cpu_text(cpu_list_of(&self.request.cpu_lists, offer.position)?))
    }

    /// The notes on the plan as a whole.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let (request, all_ranks) = (self.request, 0..self.offers.len());
        let on_ranks = notes::on_ranks(&self.offers, &self.assignments, all_ranks);
        let on_job = notes::on_job(&self.offers, &self.assignments, request.context);
        [&request.notes[..], &on_ranks, &self.notes, &on_job].concat()
    }

    fn picks(&self, device: impl Fn(&Candidate) -> Device, affinity: impl Fn(&Offer) -> Option<Text>) -> Vec<Pick> {
        let mut sharers = BTreeMap::new();
        let pick = |(at, offer): (usize, &Offer)| {
            let rank = Rank { local_rank: offer.position as u32, rank: offer.job_rank, ..self.request.rank };
            Pick {
                notes: notes::on_ranks(&self.offers, &self.assignments, at..at + 1),
                affinity: affinity(offer),
                ..self.pick(at, rank, self.candidates(at).map(&device).collect(), &mut sharers)
            }
        };
        self.offers.iter().enumerate().map(pick).collect()
    }

    /// The devices that the rank with the offer at position `at` gets.
    fn candidates(&self, at: usize) -> impl Iterator<Item = &Candidate> {
        self.assignments[at].devices.iter().map(move |&position| &self.offers[at].devices[position])
    }

    /// A pick with no notes and no affinity. `sharers` caches the number of ranks on each device.
    fn pick(&self, at: usize, rank: Rank, devices: Vec<Device>, sharers: &mut BTreeMap<Key, usize>) -> Pick {
        let (request, offer, assignment) = (self.request, &self.offers[at], &self.assignments[at]);
        let is_listed = devices.iter().all(|device| request.is_listed(device));
        let count_ranks_on = |key: &Key| {
            (0..self.offers.len()).filter(|&other| self.candidates(other).any(|its| its.key.collides(key))).count()
        };
        let first_device = self.candidates(at).next().filter(|_| self.knows_all_ranks);
        let has_unlisted_tiles = !is_listed && !devices.iter().any(Device::is_hidden);
        Pick {
            devices,
            is_listed,
            cpu_list: cpu_text(&assignment.cpus),
            cpus: assignment.cpus.clone(),
            memory: assignment.memory.clone(),
            nics: assignment.nics.iter().map(|&nic| request.topology.nics[nic].name.clone()).collect(),
            is_far: assignment.is_far,
            affinity: None,
            host: Text::new(escaped(&request.resources.host)),
            boot: request.resources.boot.as_ref().map(Text::new),
            job: request.job.as_ref().map(Text::new),
            rank,
            node_devices: peers::node_devices(request.context, request.listed, has_unlisted_tiles),
            policy: offer.terms.policy,
            may_share: offer.terms.may_share,
            sharers: first_device.map(|device| *sharers.entry(device.key.clone()).or_insert_with_key(count_ranks_on)),
            comm_rank: offer.comm_rank,
            ordinals_by_rank: self.ordinals_by_rank.clone(),
            notes: Vec::new(),
        }
    }
}

fn cpu_text(cpus: &CpuSet) -> Option<Text> {
    (!cpus.is_empty()).then(|| Text::new(cpus))
}
