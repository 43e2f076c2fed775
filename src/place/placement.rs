//! The one entry point of placement, [`place`], and the picks that are made from its result.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;
use std::sync::Arc;

use super::job::JobDevices;
use super::launcher::Rank;
use super::offer::{self, Candidate, Offer, Terms};
use super::options::{Bind, Policy};
use super::pick::Pick;
use super::plan::{Assignment, plan};
use super::request::{Request, cpu_list_of};
use super::states::DeviceStates;
use super::{devices, notes, peers, sharing};
use crate::model::{CpuSet, Device, DeviceInfo, Error, Key, Note, Result};
use crate::text::{NulString, escaped};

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

/// What every known rank of the node gets.
pub(crate) struct Placement<'a> {
    request: &'a Request<'a>,
    offers: Cow<'a, [Offer]>,
    /// One for each offer.
    assignments: Vec<Assignment>,
    /// The position of the requesting rank's own offer.
    own: usize,
    pub job: JobDevices,
    /// Notes for the requesting rank, on how much it knows about the others.
    notes: Vec<Note>,
}

/// Places the requesting rank and its peers, or refuses.
///
/// Where the ranks have exchanged offers, either all of them are refused or none is. A rank that has not exchanged offers
/// is refused only for its own devices.
pub(crate) fn place<'a>(request: &'a Request<'a>, peers: Peers<'a>, states: &DeviceStates) -> Result<Placement<'a>> {
    let (offers, own): (Cow<[Offer]>, usize) = match peers {
        Peers::Exchanged(offers) => (with_own_masks_kept(offers), own_position(request, offers)?),
        Peers::Assumed(ranks) => (assumed_offers(request, ranks)?.into(), request.rank.number()),
        // A size of 1 would say that the node has no other ranks, whose CPUs must be left alone.
        Peers::Unknown => (vec![lone_offer(request, request.rank.ranks_on_node().filter(|&size| size > 1))].into(), 0),
    };
    let is_exchanged = matches!(peers, Peers::Exchanged(_));
    if !is_exchanged || request.is_partial_group {
        sharing::check_behind_run(request)?;
    }
    let mut notes = if is_exchanged { Vec::new() } else { judge_lone_rank(request, &offers, states.will_claim)? };
    offers.iter().try_for_each(|offer| sharing::check_open(offer, states))?;

    let obstacles =
        if is_exchanged { Cow::Borrowed(states) } else { without_claims_of_peers(request, &offers, own, states) };
    let assignments = plan(request.topology, &offers, &obstacles);

    let judged = if is_exchanged { 0..offers.len() } else { own..own + 1 };
    sharing::check_together(&offers[judged.clone()], &assignments[judged.clone()], states)
        .map_err(|refusal| sharing::with_integrated_gpu(refusal, request))?;
    judged.into_iter().try_for_each(|rank| assignments[rank].check(request.topology, &offers, rank))?;

    notes.extend(sharing::beside_missing_ranks(&offers, own).filter(|_| is_exchanged && request.is_partial_group));
    let job = JobDevices::new(&offers, &assignments, states, is_exchanged);
    Ok(Placement { request, offers, assignments, own, job, notes })
}

impl Request<'_> {
    /// What a rank that exchanges no offers may assume about the others.
    ///
    /// The others are assumed to see the same devices only if that is likely: this rank sees enough devices for all of
    /// them, or sees the whole node. It must also be possible to tell which devices they will take.
    pub(crate) fn assumed_peers(&self) -> Peers<'static> {
        let Terms { policy, count, .. } = self.terms;
        let (ranks, seen) = (self.rank.min_local_size().max(self.cpu_lists.len()), self.choices.card_count());
        let sees_enough = seen > count && (self.terms.may_share() || ranks * count <= self.choices.by_tiles());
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

/// Flux may give each task GPUs of its own, or all the tasks the job's GPUs. Only the offers together tell which.
fn with_own_masks_kept(offers: &[Offer]) -> Cow<'_, [Offer]> {
    let mut offers = Cow::Borrowed(offers);
    if offers.iter().any(|offer| offer.terms.keeps_own_mask) && offer::are_complete(&offers) {
        let all_cards =
            |offer: &Offer| (0..offer.devices.len()).filter(|&at| !offer.devices[at].is_fallback_tile).collect();
        let cards: Vec<Vec<usize>> = offers.iter().map(all_cards).collect();
        let overlapping: BTreeSet<usize> =
            devices::shared(&offers, &cards).into_iter().flat_map(|(_, ranks)| ranks).collect();
        for (rank, offer) in offers.to_mut().iter_mut().enumerate() {
            if offer.terms.keeps_own_mask && !overlapping.contains(&rank) {
                offer.terms.count = cards[rank].len();
            }
        }
    }
    offers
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
        // A single list may be this rank's alone, so the others' CPUs are not known.
        if request.cpu_lists.len() == 1 {
            offer.pool = CpuSet::default();
        }
        Ok(offer)
    };
    (0..ranks).map(offer_of).collect()
}

/// Refuses a rank that exchanges no offers and might share a device unasked, or else returns the notes on that risk.
fn judge_lone_rank(request: &Request, offers: &[Offer], will_claim: bool) -> Result<Vec<Note>> {
    let mut notes = Vec::from_iter(peers::guess(request.context, request.listed, request.rank));
    if !request.terms.may_share() && request.terms.count > 0 {
        let is_by_itself = offers.len() == 1 && request.rank.min_local_size() > 1 && !will_claim;
        let risk = sharing::check_alone(request, will_claim)?;
        notes.extend(risk.or_else(|| sharing::by_own_choice(&offers[0]).filter(|_| is_by_itself)));
    }
    Ok(notes)
}

/// The states that a rank with no exchanged offers must plan around.
///
/// A claim on the device of an assumed peer is probably that peer's own, since the peer may have started already. Such
/// claims are left out, unless they leave no room on this rank's own devices.
fn without_claims_of_peers<'a>(
    request: &Request,
    offers: &[Offer],
    own: usize,
    states: &'a DeviceStates,
) -> Cow<'a, DeviceStates> {
    if states.claims.is_empty() || offers.len() == 1 {
        return Cow::Borrowed(states);
    }
    let mut strangers = DeviceStates { claims: Vec::new(), ..states.clone() };
    let unclaimed = plan(request.topology, offers, &strangers);
    let planned: Vec<Key> =
        offers.iter().zip(&unclaimed).flat_map(|(offer, its)| offer.keys(&its.devices)).cloned().collect();
    let has_room = offers[own].keys(&unclaimed[own].devices).all(|key| {
        let users = states.claims_on(key).count() + 1;
        request.terms.allows(users) && users <= planned.iter().filter(|other| other.collides(key)).count()
    });
    if !has_room {
        return Cow::Borrowed(states);
    }
    strangers.claims.extend(states.claims.iter().filter(|claim| !claim.key.collides_with_any(&planned)).cloned());
    Cow::Owned(strangers)
}

impl Placement<'_> {
    /// The requesting rank's pick, with all its notes.
    pub(crate) fn own_pick(&self) -> Pick {
        let mut pick = self.request.pick(&self.assignments[self.own], &self.job);
        pick.notes.extend_from_slice(&self.notes);
        // The other ranks know this one by the number that its exchanged offer has.
        Pick { comm_rank: self.offers[self.own].comm_rank, ..pick }
    }

    /// Each rank's offer, with what the rank gets.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = (&Offer, &Assignment)> {
        self.offers.iter().zip(&self.assignments)
    }

    /// The picks of real ranks, by local rank. The other ranks' devices have their ordinals in this rank's list.
    pub(crate) fn real_picks(&self) -> Vec<Pick> {
        let request = self.request;
        let listed: BTreeMap<Key, &Device> =
            request.listed.iter().map(|device| (Key::from_device(device), device)).collect();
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
        let device = |device: &Candidate| self.request.offered_device(device);
        self.picks(device, |offer| cpu_text(cpu_list_of(&self.request.cpu_lists, offer.position)?))
    }

    /// The notes on the plan as a whole.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let mut notes = self.request.notes_on(&self.offers, &self.assignments, &self.job);
        notes.extend_from_slice(&self.notes);
        notes
    }

    fn picks(
        &self,
        device: impl Fn(&Candidate) -> Device,
        affinity: impl Fn(&Offer) -> Option<NulString>,
    ) -> Vec<Pick> {
        let (request, mut maker) = (self.request, PickMaker::new(self.request, &self.job));
        let pick = |(offer, assignment): (&Offer, &Assignment)| Pick {
            rank: Rank { local_rank: offer.position as u32, rank: offer.job_rank, ..request.rank },
            notes: notes::on_ranks(request.topology, from_ref(offer), from_ref(assignment)),
            affinity: affinity(offer),
            ..maker.pick(offer, assignment, &device)
        };
        self.offers.iter().zip(&self.assignments).map(pick).collect()
    }
}

impl Request<'_> {
    /// This rank's pick, from what a plan has assigned to it. The plan may have been made by another rank.
    pub(crate) fn pick(&self, assignment: &Assignment, job: &JobDevices) -> Pick {
        let affinity = cpu_list_of(&self.cpu_lists, self.rank.number()).unwrap_or(&self.resources.affinity);
        Pick {
            notes: self.notes_on(from_ref(&self.own_offer), from_ref(assignment), job),
            affinity: cpu_text(affinity),
            ..PickMaker::new(self, job).pick(&self.own_offer, assignment, |device| self.offered_device(device))
        }
    }

    fn offered_device(&self, device: &Candidate) -> Device {
        self.choices.device(&device.key).expect("a request offers only its choices").clone()
    }

    /// The request's own notes, then those on these ranks, and then those on the job.
    fn notes_on(&self, offers: &[Offer], assignments: &[Assignment], job: &JobDevices) -> Vec<Note> {
        let mut notes = [self.notes.clone(), notes::on_ranks(self.topology, offers, assignments)].concat();
        let seen: Vec<Key> = self.listed.iter().chain(&self.choices.devices).map(Key::from_device).collect();
        if job.in_use().any(|(key, _)| !key.collides_with_any(&seen)) {
            notes.push(peers::note(self.context));
        }
        notes.extend(notes::on_job(job, self.context));
        notes.extend(notes::spanning_numa_nodes(self.topology, self.context.env, offers, assignments));
        notes
    }
}

/// Makes the picks of one job's ranks, and works out what they have in common only once.
struct PickMaker<'a> {
    request: &'a Request<'a>,
    job: &'a JobDevices,
    ordinals_by_rank: Arc<[Option<usize>]>,
    /// The number of ranks on each device that has been asked about.
    sharers: BTreeMap<Key, usize>,
}

impl<'a> PickMaker<'a> {
    fn new(request: &'a Request<'a>, job: &'a JobDevices) -> Self {
        // The mask of `--bind rank` has a place for ranks that are not in the plan too, as far as the devices go.
        let (rank, count) = (request.rank, request.terms.count.max(1));
        let usable =
            request.listed.iter().filter(|device| !Key::from_device(device).collides_with_any(&job.unusable)).count();
        let ranks_in_mask = match job {
            JobDevices { is_exchanged: false, .. } => {
                rank.ranks_on_node().unwrap_or(rank.min_local_size().max(usable / count))
            }
            JobDevices { is_complete: true, .. } => 0,
            _ => rank.min_local_size().min(request.choices.card_count().min(usable) / count),
        };
        let ordinals_by_rank = job.ordinals_by_rank(request.listed, ranks_in_mask);
        Self { request, job, ordinals_by_rank, sharers: BTreeMap::new() }
    }

    /// A pick with the requesting rank's numbers, and with no notes and no affinity.
    fn pick(&mut self, offer: &Offer, assignment: &Assignment, device: impl Fn(&Candidate) -> Device) -> Pick {
        let (request, job, topology) = (self.request, self.job, self.request.topology);
        let candidates = || assignment.devices.iter().map(|&at| &offer.devices[at]);
        let devices: Vec<Device> = candidates().map(device).collect();
        let is_listed = devices.iter().all(|device| request.is_listed(device));
        let has_unlisted_tiles = !is_listed && !devices.iter().any(Device::is_hidden);
        let mut nics = Vec::new();
        for nic in candidates().flat_map(|device| topology.nics_of(topology.card_at(device.pci), device.key.part())) {
            if !nics.contains(&topology.nics[nic].name) {
                nics.push(topology.nics[nic].name.clone());
            }
        }
        let knows_all_ranks = job.is_exchanged || request.rank.ranks_on_node() == Some(job.ranks);
        let first_key = candidates().next().filter(|_| knows_all_ranks).map(|device| device.key.clone());
        Pick {
            devices,
            is_listed,
            cpu_list: cpu_text(&assignment.cpus),
            cpus: assignment.cpus.clone(),
            memory: assignment.memory.clone(),
            nics,
            is_far: assignment.is_far(topology, offer),
            affinity: None,
            host: NulString::new(escaped(&request.resources.host)),
            boot: request.resources.boot.as_ref().map(NulString::new),
            job: request.job.as_ref().map(NulString::new),
            rank: request.rank,
            node_devices: peers::node_devices(request.context, request.listed, has_unlisted_tiles),
            policy: offer.terms.policy,
            may_share: offer.terms.may_share(),
            sharers: first_key.map(|key| *self.sharers.entry(key).or_insert_with_key(|key| job.ranks_on(key))),
            comm_rank: offer.comm_rank,
            ordinals_by_rank: self.ordinals_by_rank.clone(),
            unusable: job.unusable.clone(),
            notes: Vec::new(),
        }
    }
}

fn cpu_text(cpus: &CpuSet) -> Option<NulString> {
    (!cpus.is_empty()).then(|| NulString::new(cpus))
}
