//! The one entry point of placement, [`place`], and the picks that are made from its result.
//!
//! `place` collects one offer for each known rank, has `assignment.rs` compute what each rank gets, and has
//! `sharing.rs` check the result.
//!
//! # Without an exchange
//!
//! A rank that has exchanged no offers must still keep off its peers' GPUs. [`Request::assumed_peers`] chooses one of
//! two ways. Take local rank 2 of 4, on a node with four GPUs:
//!
//! - The rank sees all four GPUs, so its peers probably do too ([`Peers::Assumed`]). The rank makes up three more
//!   offers from its own, places all four, and keeps its own result, which is GPU 2. Each peer does the same. They all
//!   compute the same assignments, so no two ranks take the same GPU. Only a rank whose GPU another program has claimed
//!   computes different assignments (see [`without_claims_of_peers`]). That rank moves to a spare GPU. If there is
//!   none, it is refused, unless it is going to claim: it may then take the GPU of a peer that has not started.
//! - The rank's mask shows only GPU 3, so its peers probably have other masks ([`Peers::Unknown`]). The rank places
//!   only its own offer, and gets GPU 3.
//!
//! Either guess may be wrong, so `sharing::check_without_exchange` also compares the numbers of ranks and devices. If
//! the mask showed two GPUs, the rank could not tell which of them is its own. The rank would be refused, unless
//! Slurm's counts show that both GPUs are its own, or it is going to claim its GPU.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;
use std::sync::Arc;

use super::assignment::{Assignment, JobDevices, assign};
use super::index::{ByOffer, CandidateIndex, OfferIndex, Position};
use super::launcher::Rank;
use super::node_devices::count_node_devices;
use super::offer::{self, Candidate, Offer, RankSettings};
use super::options::{Bind, Policy};
use super::pick::Pick;
use super::request::{Request, RunTarget};
use super::states::DeviceStates;
use super::{gpus, notes, sharing};
use crate::model::{CpuSet, Device, DeviceInfo, Error, Key, Note, Result};
use crate::text::{NulString, escaped};

/// What a rank knows about its peers, which are the other ranks on its node.
#[derive(Clone, Copy)]
pub(crate) enum Peers<'a> {
    /// The offers of all the ranks, this one included, from a meeting or from MPI.
    ///
    /// The caller may also make offers up, for a preview or for ranks that have missed a meeting. `place` trusts and
    /// checks those like any others.
    Exchanged(&'a [Offer]),
    /// Only how many ranks there are, this one included. They are assumed to see the same GPUs as this rank.
    Assumed(usize),
    /// Nothing, so this rank is placed by itself.
    Unknown,
}

/// What every known rank of the node gets.
pub(crate) struct Placement<'a> {
    /// The request of the rank that has called `place`.
    request: &'a Request<'a>,
    offers: Cow<'a, [Offer]>,
    assignments: ByOffer<Assignment>,
    /// The requesting rank.
    own: OfferIndex,
    /// Which devices the job's ranks on this node use.
    pub job: JobDevices,
    /// Notes for the requesting rank, on the risks of what it does not know about its peers.
    peer_notes: Vec<Note>,
}

/// Places the requesting rank and its peers, or refuses.
///
/// With [`Peers::Exchanged`], every rank's assignment is checked, so a rank that would share makes all the ranks fail.
/// Otherwise only the requesting rank's assignment is checked, and its peers may succeed while it fails.
pub(crate) fn place<'a>(request: &'a Request<'a>, peers: Peers<'a>, states: &DeviceStates) -> Result<Placement<'a>> {
    // 1. Collect the offers.
    let (offers, own): (Cow<[Offer]>, OfferIndex) = match peers {
        Peers::Exchanged(offers) => (with_private_masks_kept(offers), find_own_offer(request, offers)?),
        Peers::Assumed(ranks) => {
            (offers_without_exchange(request, Some(ranks))?.into(), OfferIndex::new(request.rank.local_rank()))
        }
        Peers::Unknown => (offers_without_exchange(request, None)?.into(), OfferIndex::new(0)),
    };
    let is_exchanged = matches!(peers, Peers::Exchanged(_));

    // 2. Refuse what cannot work, whatever the assignments are.
    if !is_exchanged || request.node_position.is_some() {
        sharing::check_devices_from_run(request)?;
    }
    let mut peer_notes = Vec::new();
    if !is_exchanged {
        peer_notes.extend(notes::guess_hidden_peers(request.context, request.listed, request.rank));
        peer_notes.extend(sharing::check_without_exchange(request, &offers, states.will_claim)?);
    }
    for offer in offers.iter() {
        sharing::check_allowed_devices(offer, states)?;
    }

    // 3. Assign devices, CPUs and memory.
    let states_to_avoid =
        if is_exchanged { Cow::Borrowed(states) } else { without_claims_of_peers(request, &offers, own, states) };
    let assignments = assign(request.topology, &offers, &states_to_avoid);

    // 4. Check the result. Without an exchange the peers' offers are only guesses, so they are not checked.
    let checked = if is_exchanged { 0..offers.len() } else { own.get()..own.get() + 1 };
    let explain = |refusal| sharing::mention_integrated_gpu(refusal, request);
    sharing::check_against_programs(&offers[checked.clone()], &assignments.as_slice()[checked.clone()], states)
        .map_err(explain)?;
    // A rank that claims may take the device of an assumed peer, since the peer will see the claim.
    if is_exchanged || !states.will_claim {
        sharing::check_against_peers(&offers, assignments.as_slice(), &checked, states).map_err(explain)?;
    }
    for rank in checked.map(OfferIndex::new) {
        assignments[rank].check_cores_and_memory(request.topology, &offers, rank)?;
    }
    if let (true, Some(position)) = (is_exchanged, request.node_position) {
        peer_notes.extend(sharing::partial_group_warning(request, &offers, own, position));
    }

    let job = JobDevices::new(&offers, &assignments, states, is_exchanged);
    Ok(Placement { request, offers, assignments, own, job, peer_notes })
}

impl Request<'_> {
    /// Returns what a rank that exchanges no offers may assume about its peers.
    ///
    /// The peers are assumed to see the same devices only if that is likely: this rank sees enough devices for all of
    /// them, or sees the whole node. It must also be possible to predict which devices the peers will take.
    pub(crate) fn assumed_peers(&self) -> Peers<'static> {
        let RankSettings { policy, device_count, .. } = self.settings;
        let ranks = self.rank.min_local_size().max(self.cpu_lists.len());
        let eligible = self.eligible.primary_count();
        let fits_all_ranks = self.settings.may_share() || ranks * device_count <= self.eligible.count_by_tiles();
        let sees_enough = eligible > device_count && fits_all_ranks;
        let sees_whole_node = eligible >= count_node_devices(self.context, self.listed, false);
        let is_predictable = match policy {
            Policy::RoundRobin | Policy::Block | Policy::Spread => true,
            Policy::Closest => self.knows_all_affinities(),
            Policy::Kokkos => self.kokkos_slot.is_none(),
        };
        let can_assume = (sees_enough || sees_whole_node) && is_predictable && self.run_target != RunTarget::ThisRank;
        if ranks == 1 || can_assume { Peers::Assumed(ranks) } else { Peers::Unknown }
    }

    /// Returns whether the rank knows every local rank's CPUs without an exchange: it is the only rank, or `--cpus` has
    /// a list for each rank.
    fn knows_all_affinities(&self) -> bool {
        self.rank.ranks_on_node() == Some(1) || self.cpu_lists.len() >= self.rank.min_local_size().max(2)
    }
}

/// Finds the requesting rank among the exchanged offers. Returns an error if the caller has gathered them in the wrong
/// order.
fn find_own_offer(request: &Request, offers: &[Offer]) -> Result<OfferIndex> {
    let local_rank = request.rank.local_rank();
    let is_own = |offer: &Offer| offer.local_rank == local_rank && offer.has_same_candidates(&request.own_offer);
    let own = offers.iter().position(is_own).map(OfferIndex::new);
    own.ok_or_else(|| {
        Error::argument(format!(
            "offer {local_rank} is not this rank's own; gather the offers in the order of the local ranks"
        ))
    })
}

/// Makes each rank with `keeps_own_mask` take all its devices, if no other rank sees any of them.
///
/// Flux may give each task GPUs of its own, or give all the tasks the job's GPUs. Only all the offers together tell
/// which.
fn with_private_masks_kept(offers: &[Offer]) -> Cow<'_, [Offer]> {
    if !offers.iter().any(|offer| offer.settings.keeps_own_mask) || !offer::are_complete(offers) {
        return Cow::Borrowed(offers);
    }
    let primary_candidates = |offer: &Offer| {
        CandidateIndex::all(offer.candidates.len()).filter(|&index| !offer.candidates[index].is_fallback_tile).collect()
    };
    let masks: ByOffer<Vec<CandidateIndex>> = offers.iter().map(primary_candidates).collect();
    let overlapping: BTreeSet<OfferIndex> =
        gpus::shared_devices(offers, masks.iter()).into_iter().flat_map(|device| device.ranks).collect();
    let mut offers = offers.to_vec();
    for (rank, offer) in masks.indices().zip(&mut offers) {
        if offer.settings.keeps_own_mask && !overlapping.contains(&rank) {
            offer.settings.device_count = masks[rank].len();
        }
    }
    Cow::Owned(offers)
}

/// Returns the offers that a rank places if it has exchanged none. With `assumed_ranks`, there is one offer for each of
/// that many local ranks. Without, there is only the rank's own offer.
///
/// The offers are adjusted so that no rank does anything that its peers could not predict.
fn offers_without_exchange(request: &Request, assumed_ranks: Option<usize>) -> Result<Vec<Offer>> {
    let known_size = request.rank.ranks_on_node();
    let own_rank = request.rank.local_rank();
    let (local_ranks, local_size) = match assumed_ranks {
        Some(ranks) => (0..ranks, known_size.is_some().then_some(ranks)),
        // A size of 1 would say that the node has no other ranks, but their CPUs must be left alone.
        None => (own_rank..own_rank + 1, known_size.filter(|&size| size > 1)),
    };
    let offer_of = |local_rank: usize| {
        let mut offer;
        if local_rank == own_rank {
            offer = Offer { local_size, ..request.own_offer.clone() };
            // Under `--bind rank` all ranks must write the same mask. They would not if claims moved them one by one.
            offer.settings.is_pinned |= request.bind == Some(Bind::Rank) && known_size != Some(1);
        } else {
            offer = request.assumed_offer(local_rank, local_size)?;
            // A single `--cpus` list may be this rank's alone, so the peers' CPUs are not known.
            if request.cpu_lists.len() == 1 {
                offer.pool = CpuSet::default();
            }
        }
        // A rank that moved to a near GPU could land on the GPU of a peer whose CPUs it does not know.
        offer.settings.prefers_near &= request.knows_all_affinities();
        Ok(offer)
    };
    local_ranks.map(offer_of).collect()
}

/// Returns the states that a rank with assumed peers must be placed around.
///
/// Suppose that ranks 0 and 1 have not met, and rank 0 has started and claimed GPU 0. Rank 1 must not treat that claim
/// as another job's: it would move its assumed rank 0 to another GPU, which could change rank 1's own result. So the
/// claims on the devices that the job would get with no claims are left out, unless there is no room on this rank's own
/// devices.
fn without_claims_of_peers<'a>(
    request: &Request,
    offers: &[Offer],
    own: OfferIndex,
    states: &'a DeviceStates,
) -> Cow<'a, DeviceStates> {
    if states.claims.is_empty() || offers.len() == 1 {
        return Cow::Borrowed(states);
    }
    let mut filtered = DeviceStates { claims: Vec::new(), ..states.clone() };
    let without_claims = assign(request.topology, offers, &filtered);
    let mut job_keys: Vec<Key> = Vec::new();
    for (offer, assignment) in offers.iter().zip(without_claims.iter()) {
        job_keys.extend(offer.keys(&assignment.devices).cloned());
    }
    // There is room on a device if the job's other ranks on that device can account for all the claims on it.
    let has_room = |key: &Key| {
        let users = states.claims_on(key).count() + 1;
        request.settings.allows(users) && users <= job_keys.iter().filter(|other| other.collides(key)).count()
    };
    if !offers[own].keys(&without_claims[own].devices).all(has_room) {
        return Cow::Borrowed(states);
    }
    filtered.claims.extend(states.claims.iter().filter(|claim| !claim.key.collides_with_any(&job_keys)).cloned());
    Cow::Owned(filtered)
}

impl Placement<'_> {
    /// Returns the requesting rank's pick, with all its notes.
    pub(crate) fn own_pick(&self) -> Pick {
        let mut pick = self.request.pick(&self.assignments[self.own], &self.job);
        pick.notes.extend_from_slice(&self.peer_notes);
        // The other ranks know this rank by the number in its exchanged offer.
        pick.comm_rank = self.offers[self.own].comm_rank;
        pick
    }

    /// Returns each rank's offer, with what the rank gets.
    pub(crate) fn ranks(&self) -> impl Iterator<Item = (&Offer, &Assignment)> {
        self.offers.iter().zip(self.assignments.iter())
    }

    /// Returns the picks of ranks that are running, as opposed to those of a preview, in the order of their offers.
    ///
    /// A peer's device has its ordinal in the requesting rank's list, or is hidden if that list lacks the device.
    pub(crate) fn picks_of_running_ranks(&self) -> Vec<Pick> {
        let request = self.request;
        let listed: BTreeMap<Key, &Device> =
            request.listed.iter().map(|device| (Key::from_device(device), device)).collect();
        let to_device = |candidate: &Candidate| match listed.get(&candidate.key) {
            Some(&device) => device.clone(),
            None => {
                let info = DeviceInfo { vendor: request.context.vendor(), ..candidate.info() };
                Device::hidden(info, candidate.location(request.topology))
            }
        };
        let mut picks = self.picks(to_device, |offer| cpu_text(&offer.affinity));
        picks[self.own.get()] = self.own_pick();
        picks
    }

    /// Returns the picks of the ranks of a preview, by local rank.
    pub(crate) fn preview_picks(&self) -> Vec<Pick> {
        let to_device = |candidate: &Candidate| self.request.eligible_device(candidate);
        self.picks(to_device, |offer| cpu_text(self.request.cpu_list(offer.local_rank)?))
    }

    /// Returns the notes on the placement as a whole.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let mut notes = self.request.notes_on(&self.offers, &self.assignments, &self.job);
        notes.extend_from_slice(&self.peer_notes);
        notes
    }

    /// Returns one pick for each offer. `affinity_of` gives the text for `Pick::affinity`.
    fn picks(
        &self,
        to_device: impl Fn(&Candidate) -> Device,
        affinity_of: impl Fn(&Offer) -> Option<NulString>,
    ) -> Vec<Pick> {
        let request = self.request;
        let mut builder = PickBuilder::new(request, &self.job);
        let to_pick = |(offer, assignment): (&Offer, &Assignment)| Pick {
            rank: Rank { local_rank: offer.local_rank as u32, job_rank: offer.job_rank, ..request.rank },
            notes: notes::on_ranks(request.topology, from_ref(offer), from_ref(assignment)),
            affinity: affinity_of(offer),
            ..builder.build(offer, assignment, &to_device)
        };
        self.ranks().map(to_pick).collect()
    }
}

impl Request<'_> {
    /// Returns this rank's pick for an assignment, which another rank may have computed.
    pub(crate) fn pick(&self, assignment: &Assignment, job: &JobDevices) -> Pick {
        let affinity = self.cpu_list(self.rank.local_rank()).unwrap_or(&self.resources.affinity);
        Pick {
            notes: self.notes_on(from_ref(&self.own_offer), from_ref(assignment), job),
            affinity: cpu_text(affinity),
            ..PickBuilder::new(self, job)
                .build(&self.own_offer, assignment, |candidate| self.eligible_device(candidate))
        }
    }

    /// Returns the full device for a candidate in an offer that this request has made.
    fn eligible_device(&self, candidate: &Candidate) -> Device {
        self.eligible.find(&candidate.key).expect("a request offers only its eligible devices").clone()
    }

    /// Returns the request's own notes, then the notes on the given ranks, and then the notes on the job.
    fn notes_on(&self, offers: &[Offer], assignments: &[Assignment], job: &JobDevices) -> Vec<Note> {
        let mut notes = [self.notes.clone(), notes::on_ranks(self.topology, offers, assignments)].concat();
        let visible: Vec<Key> = self.listed.iter().chain(&self.eligible.devices).map(Key::from_device).collect();
        if job.in_use().any(|(key, _)| !key.collides_with_any(&visible)) {
            notes.push(notes::hidden_peers(self.context));
        }
        notes.extend(notes::on_job(job, self.context));
        notes.extend(notes::spanning_numa_nodes(self.topology, self.context.env, offers, assignments));
        notes
    }
}

/// Makes the picks of one job's ranks, and computes only once what those picks have in common.
struct PickBuilder<'a> {
    request: &'a Request<'a>,
    job: &'a JobDevices,
    ordinals_by_rank: Arc<[Option<usize>]>,
    /// A cache of the number of ranks on each device.
    ranks_by_device: BTreeMap<Key, usize>,
}

impl<'a> PickBuilder<'a> {
    fn new(request: &'a Request<'a>, job: &'a JobDevices) -> Self {
        // The mask of `--bind rank` must also have entries for ranks that were not placed, as far as there are devices.
        let rank = request.rank;
        let devices_per_rank = request.settings.device_count.max(1);
        let working =
            request.listed.iter().filter(|device| !Key::from_device(device).collides_with_any(&job.unusable)).count();
        let min_ranks = if !job.is_exchanged {
            rank.ranks_on_node().unwrap_or(rank.min_local_size().max(working / devices_per_rank))
        } else if job.is_complete {
            0
        } else {
            rank.min_local_size().min(request.eligible.primary_count().min(working) / devices_per_rank)
        };
        let ordinals_by_rank = job.ordinals_by_rank(request.listed, min_ranks);
        Self { request, job, ordinals_by_rank, ranks_by_device: BTreeMap::new() }
    }

    /// Returns a pick that has the requesting rank's numbers, no notes and no affinity. The caller overrides those.
    fn build(&mut self, offer: &Offer, assignment: &Assignment, to_device: impl Fn(&Candidate) -> Device) -> Pick {
        let Self { request, job, .. } = *self;
        let topology = request.topology;
        let candidates = || assignment.devices.iter().map(|&index| &offer.candidates[index]);
        let devices: Vec<Device> = candidates().map(to_device).collect();
        let is_listed = devices.iter().all(|device| request.is_listed(device));
        let has_unlisted_tiles = !is_listed && !devices.iter().any(Device::is_hidden);
        let mut nics = Vec::new();
        for nic in
            candidates().flat_map(|device| topology.nics_for_device(topology.find_card(device.pci), device.key.part()))
        {
            if !nics.contains(&topology.nics[nic].name) {
                nics.push(topology.nics[nic].name.clone());
            }
        }
        let knows_all_ranks = job.is_exchanged || request.rank.ranks_on_node() == Some(job.ranks);
        let sharers = match candidates().next() {
            Some(first) if knows_all_ranks => {
                Some(*self.ranks_by_device.entry(first.key.clone()).or_insert_with_key(|key| job.ranks_on(key)))
            }
            _ => None,
        };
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
            job: request.job_name.as_ref().map(NulString::new),
            rank: request.rank,
            detected_launcher: request.detected_launcher,
            node_devices: count_node_devices(request.context, request.listed, has_unlisted_tiles),
            policy: offer.settings.policy,
            may_share: offer.settings.may_share(),
            sharers,
            comm_rank: offer.comm_rank,
            ordinals_by_rank: self.ordinals_by_rank.clone(),
            unusable: job.unusable.clone(),
            notes: Vec::new(),
        }
    }
}

/// Returns the CPUs as text such as `0-7,64-71`, or `None` if there are none.
fn cpu_text(cpus: &CpuSet) -> Option<NulString> {
    (!cpus.is_empty()).then(|| NulString::new(cpus))
}
