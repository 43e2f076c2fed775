//! The checks that refuse a rank, so that no device is shared unless the user has asked for that.
//!
//! The solver always produces a result, and shares devices if it must. `place` then checks the result with
//! [`check_against_programs`] and [`check_against_peers`]. That is enough for ranks that have exchanged offers. A rank
//! that has not cannot see the whole result, so [`check_without_exchange`] also judges from the numbers of ranks and
//! devices. "Who is refused" in docs/placement.md has the rules.

use std::ops::Range;

use super::assignment::Assignment;
use super::gpus::{self, SharedDevice};
use super::index::{OfferIndex, Position};
use super::node_devices::count_node_devices;
use super::offer::{self, Offer};
use super::options::Policy;
use super::request::{NodePosition, Request, RunTarget};
use super::slurm;
use super::states::DeviceStates;
use crate::model::{Code, Device, Error, ErrorKind, Key, Note, Result, group_colliding_keys};
use crate::sort::CompactSort;
use crate::text::{count_of, quoted};

/// Refuses a rank that has too few devices left without those that do not work or lie outside an enclosing claim.
pub(super) fn check_allowed_devices(offer: &Offer, states: &DeviceStates) -> Result<()> {
    let (allowed, forbidden): (Vec<&Key>, Vec<&Key>) = offer.primary_keys().partition(|key| states.is_allowed(key));
    if allowed.len() >= offer.settings.device_count {
        return Ok(());
    }
    let cause = match forbidden.iter().find(|key| key.collides_with_any(&states.unusable)) {
        Some(key) => format!("{} does not work; `visdev status` shows the reason", quoted(key.as_public_str())),
        None => "the outer `visdev run` has claimed too few; pass a higher --gpus to the outer command".into(),
    };
    let needed = count_of(offer.settings.device_count, "device");
    Err(refusal(format!(
        "local rank {} needs {needed} but can use only {}, because {cause}",
        offer.local_rank,
        allowed.len()
    )))
}

/// Refuses all the given ranks if the running programs leave no room on some rank's device.
pub(super) fn check_against_programs(
    offers: &[Offer],
    assignments: &[Assignment],
    states: &DeviceStates,
) -> Result<()> {
    for (offer, assignment) in offers.iter().zip(assignments) {
        let has_room = |key: &Key| offer.settings.allows(states.load(key).programs + 1);
        if let Some(key) = offer.keys(&assignment.devices).find(|key| !has_room(key)) {
            return Err(no_free_device_error(offer, key, states));
        }
    }
    Ok(())
}

/// Refuses if one of the `checked` ranks has a device with more ranks and programs on it than that rank allows.
/// `checked` is a range of positions in `offers`.
pub(super) fn check_against_peers(
    offers: &[Offer],
    assignments: &[Assignment],
    checked: &Range<usize>,
    states: &DeviceStates,
) -> Result<()> {
    for SharedDevice { key, ranks } in gpus::shared_devices(offers, assignments.iter().map(|each| &each.devices)) {
        let users = ranks.len() + states.load(key).programs;
        let mut checked_offers = ranks.iter().filter(|rank| checked.contains(&rank.get())).map(|&rank| &offers[rank]);
        let Some(over_limit) = checked_offers.find(|offer| !offer.settings.allows(users)) else { continue };
        // If a program holds one of the rank's devices, that is the likely cause, so the message names the program.
        if let Some(claimed) = over_limit.primary_keys().find(|key| states.load(key).programs > 0) {
            return Err(no_free_device_error(over_limit, claimed, states));
        }
        // A device is not "usable" if it does not work, or lies outside an enclosing claim.
        let allowed = over_limit.primary_keys().filter(|key| states.is_allowed(key)).count();
        let noun = if allowed < over_limit.primary_keys().count() { "usable device" } else { "device" };
        let situation = format!("with {} on {}", count_of(offers.len(), "rank"), count_of(allowed, noun));
        if let Some(limit @ 2..) = over_limit.settings.share_limit {
            let device = quoted(key.as_public_str());
            return Err(refusal(format!(
                "{situation}, {users} would share {device}, but the limit is {limit}; start fewer ranks, or raise \
                 --share"
            )));
        }
        let sharing = describe_sharing(offers[ranks[0]].local_rank, offers[ranks[1]].local_rank, key.as_public_str());
        return Err(too_many_ranks_error(&format!("{situation}, visdev would have to let {sharing}")));
    }
    Ok(())
}

/// Returns the refusal of a rank for which there is no room on the device `key`, nor on any other that it could take.
fn no_free_device_error(offer: &Offer, key: &Key, states: &DeviceStates) -> Error {
    let device = quoted(key.as_public_str());
    let holder = match states.claims_on(key).next().map(|claim| claim.holder) {
        Some(Some(process)) => format!("process {process} holds {device}"),
        Some(None) => format!("a process in another container holds {device}"),
        None => format!("{device} is busy, or is reserved for a program that is earlier in the queue"),
    };
    let is_only_rank = offer.min_local_size() == 1;
    let cause = match offer.settings.device_count {
        _ if offer.settings.is_pinned => {
            format!("{holder}, and the rank cannot move, as its program may choose the device")
        }
        1 if is_only_rank => format!("no device is free: {holder}"),
        1 => format!("no device is free for local rank {}: {holder}", offer.local_rank),
        _ => format!("too few devices are free: {holder}"),
    };
    let queue =
        if is_only_rank { "queue with --wait" } else { "queue the job with `visdev run --wait --gpus N -- LAUNCHER`" };
    refusal(format!("{cause}\n{queue}, or {} --share", if offer.settings.may_share() { "raise" } else { "pass" }))
}

/// Adds a second line to a refusal if an integrated GPU was skipped, since the refusal then counts fewer GPUs than the
/// user sees. A refusal that has a second line already is returned as it is.
pub(super) fn mention_integrated_gpu(error: Error, request: &Request) -> Error {
    let is_skipped =
        |device: &&Device| device.is_integrated() && request.eligible.find(&Key::from_device(device)).is_none();
    let Some(skipped) = request.listed.iter().find(is_skipped) else { return error };
    if request.settings.has_device_map || error.to_string().contains('\n') {
        return error;
    }
    refusal(format!(
        "{error}\nordinal {} is an integrated GPU, which is used only if --devices names it",
        skipped.ordinal()
    ))
}

/// Refuses ranks that need more devices than `visdev run` gave their launcher, as in
/// `visdev run --gpus 2 -- mpirun -n 4`.
pub(super) fn check_devices_from_run(request: &Request) -> Result<()> {
    let settings = request.settings;
    let devices = request.eligible.count_by_tiles();
    let ranks = request.own_offer.local_size.unwrap_or(request.rank.min_local_size());
    if request.run_target != RunTarget::Launcher || settings.may_share() || ranks * settings.device_count <= devices {
        return Ok(());
    }
    let ranks = describe_ranks(ranks, settings.device_count);
    let devices = count_of(devices, "device");
    Err(too_many_ranks_error(&format!("{ranks} would share the {devices} that `visdev run` gave their launcher")))
}

/// Returns a warning if only some of the node's ranks have exchanged offers, and another group may pick the same
/// device.
///
/// The groups stay apart if there are enough devices for all, and the policy gives each of the launcher's local ranks a
/// different device. A rank that sees only as many devices as it needs has probably been given its own, unless the node
/// has too few devices for that.
pub(super) fn partial_group_warning(
    request: &Request,
    offers: &[Offer],
    own: OfferIndex,
    position: NodePosition,
) -> Option<Note> {
    let Offer { local_size, settings, candidates, .. } = &offers[own];
    let size = local_size.filter(|&size| size > offers.len())?;
    let devices = offer::primary_count(candidates);
    let needed = size * settings.device_count;
    let may_have_own_devices = devices <= settings.device_count && needed <= devices_on_node(request);
    if settings.may_share() || may_have_own_devices {
        return None;
    }
    let keeps_groups_apart = match settings.policy {
        Policy::RoundRobin | Policy::Block | Policy::Kokkos => true,
        Policy::Spread => position.is_size_known,
        Policy::Closest => false,
    };
    let (cause, fix) = if needed > devices {
        (format!("this rank sees only {}", count_of(devices, "device")), "")
    } else if keeps_groups_apart {
        return None;
    } else {
        let cause = format!("the {} policy does not know the other ranks", settings.policy);
        (cause, "; use the round-robin policy, or let all the node's ranks pick together")
    };
    let or_more = if position.is_size_known { "" } else { " or more" };
    let message = format!(
        "this group has only {} of the node's {size}{or_more} ranks, and {cause}, so another group may pick the same \
         device{fix}",
        offers.len()
    );
    Some(Note::warning(Code::MAY_SHARE, message))
}

/// Checks a rank that has exchanged no offers. `offers` has the rank's own offer, and any that it assumes.
///
/// Returns a refusal if the rank would probably share a device against its options, a note if it merely might, and
/// `None` if it is safe or may share. `will_claim` says whether the rank is going to claim its devices.
pub(super) fn check_without_exchange(request: &Request, offers: &[Offer], will_claim: bool) -> Result<Option<Note>> {
    if request.settings.may_share() || request.settings.device_count == 0 {
        return Ok(None);
    }
    if let Some(note) = check_device_counts(request, will_claim)? {
        return Ok(Some(note));
    }
    let ignores_peers = offers.len() == 1 && request.rank.min_local_size() > 1;
    Ok(if ignores_peers && !will_claim { unpredictable_choice_note(&offers[0]) } else { None })
}

/// Compares the number of local ranks with the number of devices, for a rank that has exchanged no offers and may not
/// share.
///
/// Take 4 ranks that each need one GPU, on a node with 8 GPUs, and with no counts from Slurm:
///
/// | The rank sees | Result |
/// |---|---|
/// | 4 GPUs or more | accepted, since round robin keeps the ranks apart |
/// | 2 or 3 GPUs | refused, since it cannot know which are its own; only a warning if it `will_claim` |
/// | 1 GPU | accepted, since each rank has probably been given its own; an info note unless it `will_claim` |
///
/// With 9 ranks, the rank is refused whatever it sees.
fn check_device_counts(request: &Request, will_claim: bool) -> Result<Option<Note>> {
    let Request { rank, eligible, context, .. } = request;
    let ranks = rank.min_local_size();
    let per_rank = request.settings.device_count;
    let needed = ranks * per_rank;
    let at_least = if rank.ranks_on_node().is_some() { "" } else { "at least " };
    let all_ranks = format!("{at_least}{}", describe_ranks(ranks, per_rank));

    let on_node = devices_on_node(request);
    if needed > on_node {
        return Err(too_many_ranks_error(&format!(
            "{all_ranks} would share this node's {}",
            count_of(on_node, "device")
        )));
    }

    let visible = eligible.primary_count();
    let situation = format!("this node has {all_ranks} and this rank sees {}", count_of(visible, "device"));
    // Every policy that keeps repeats gives the ranks the map's first entries, in order, if the map is long enough.
    let mapped = &eligible.device_map[..needed.min(eligible.device_map.len())];
    let first_repeat = (0..mapped.len()).find_map(|later| {
        let earlier = mapped[..later].iter().position(|&device| device == mapped[later])?;
        Some((earlier, later))
    });
    let risk = if let Some((earlier, later)) = first_repeat.filter(|_| request.settings.policy.keeps_repeats()) {
        let key = eligible.candidates[mapped[earlier]].key.as_public_str();
        format!(
            "the list of devices repeats a device, so {}",
            describe_sharing(earlier / per_rank, later / per_rank, key)
        )
    } else if first_repeat.is_some() && needed > eligible.count_by_tiles() {
        // The policy ignores the repeats, but they show that all the ranks were given this one list.
        format!("the list of devices has only {} for {all_ranks}", count_of(visible, "distinct device"))
    } else if needed <= eligible.count_by_tiles() || slurm::has_private_gpus(context.env, ranks, request.listed.len()) {
        return Ok(None);
    } else if visible > per_rank {
        format!("{situation}, so the rank cannot know which are its own")
    } else if will_claim {
        return Ok(None);
    } else {
        let message =
            format!("{situation}, so the ranks share unless each was given its own; run `visdev check` to find out");
        return Ok(Some(Note::info(Code::MAY_SHARE, message)));
    };
    // A claim keeps the ranks apart, even if they would choose the same device.
    if will_claim {
        return Ok(Some(Note::warning(Code::MAY_SHARE, format!("{risk}; this rank takes only unclaimed devices"))));
    }
    Err(refusal(format!(
        "{risk}; place the ranks together with visdev_mpi.h or a meeting (--meet), or allow sharing (--share)"
    )))
}

/// Returns how many ranks the node has devices for, if each rank takes one. Counts tiles if the rank may take a tile.
fn devices_on_node(request: &Request) -> usize {
    let has_tiles = request.eligible.devices.iter().any(|device| !request.is_listed(device));
    count_node_devices(request.context, request.listed, has_tiles).max(request.eligible.count_by_tiles())
}

/// Returns an info note if the rank's policy ignores the local rank, so that a peer could make the same choice.
fn unpredictable_choice_note(offer: &Offer) -> Option<Note> {
    let basis = match offer.settings.policy {
        Policy::Closest if offer.candidates.len() > offer.settings.device_count => "its own CPUs",
        Policy::Kokkos => "Kokkos's variables",
        Policy::Closest | Policy::RoundRobin | Policy::Block | Policy::Spread => return None,
    };
    let message = format!(
        "this rank chose its device using only {basis}, so another rank may choose the same device; to prevent that, \
         place the ranks together with visdev_mpi.h or a meeting (--meet)"
    );
    Some(Note::info(Code::MAY_SHARE, message))
}

/// Checks the keys that one node's ranks have picked, by local rank. Refuses if a key is empty, which means that the
/// rank has no device, or if two ranks share a device and may not.
pub(crate) fn check_keys(keys: &[&str], may_share: bool) -> Result<()> {
    if let Some(local_rank) = keys.iter().position(|key| key.is_empty()) {
        return Err(refusal(format!("local rank {local_rank} got no device")));
    }
    let mut uses: Vec<(&str, usize)> = keys.iter().copied().zip(0..).collect();
    uses.compact_sort();
    match group_colliding_keys(&uses, |(key, _)| key).into_iter().find(|group| group.len() > 1) {
        Some(&[(key, one), (_, other), ..]) if !may_share => Err(refusal(describe_sharing(one, other, key))),
        _ => Ok(()),
    }
}

fn describe_ranks(ranks: usize, devices_each: usize) -> String {
    let ranks = count_of(ranks, "rank");
    if devices_each == 1 { ranks } else { format!("{ranks} of {devices_each} devices each") }
}

fn describe_sharing(one: usize, other: usize, key: &str) -> String {
    format!("local ranks {one} and {other} share {}", quoted(key))
}

fn too_many_ranks_error(situation: &str) -> Error {
    refusal(format!("too few GPUs: {situation}; start fewer ranks, or allow sharing (--share)"))
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Refused, message)
}
