//! Who is refused, so that no device is shared unasked.

use super::offer::{self, Offer};
use super::options::Policy;
use super::plan::Assignment;
use super::request::Request;
use super::states::DeviceStates;
use super::{devices, peers, slurm};
use crate::model::{Code, Device, Error, ErrorKind, Key, Note, Result};
use crate::sort::CompactSort;
use crate::text::{count_of, quoted};

/// Refuses a rank that has too few devices to choose from once those that cannot be taken are left out.
pub(super) fn check_open(offer: &Offer, states: &DeviceStates) -> Result<()> {
    let cards = offer.devices.iter().filter(|device| !device.is_fallback_tile).map(|device| &device.key);
    let (open, closed): (Vec<&Key>, Vec<&Key>) = cards.partition(|key| states.is_open(key));
    if open.len() >= offer.terms.count {
        return Ok(());
    }
    let cause = match closed.iter().find(|key| key.collides_with_any(&states.unusable)) {
        Some(key) => format!("{} does not work; `visdev status` tells why", quoted(key.public())),
        None => "the `visdev run` around it has claimed no more; give that one a higher --gpus".into(),
    };
    let (rank, needed, left) = (offer.position, count_of(offer.terms.count, "device"), open.len());
    Err(refusal(format!("local rank {rank} needs {needed} and can take {left}, since {cause}")))
}

/// Refuses all these ranks if the plan puts more ranks and programs on one rank's device than that rank allows.
pub(super) fn check_together(offers: &[Offer], plan: &[Assignment], states: &DeviceStates) -> Result<()> {
    for (offer, assignment) in offers.iter().zip(plan) {
        let has_room = |key: &Key| offer.terms.allows(states.load(key).programs + 1);
        if let Some(key) = offer.keys(&assignment.devices).find(|key| !has_room(key)) {
            return Err(not_free(offer, key, states));
        }
    }
    for (key, ranks) in devices::shared(offers, plan.iter().map(|assignment| &assignment.devices)) {
        let users = ranks.len() + states.load(key).programs;
        let Some(unwilling) = ranks.iter().map(|&rank| &offers[rank]).find(|offer| !offer.terms.allows(users)) else {
            continue;
        };
        let keys = || unwilling.devices.iter().filter(|device| !device.is_fallback_tile).map(|device| &device.key);
        if let Some(held) = keys().find(|key| states.load(key).programs > 0) {
            return Err(not_free(unwilling, held, states));
        }
        let (usable, seen) = (keys().filter(|key| states.is_open(key)).count(), keys().count());
        let devices = count_of(usable, if usable < seen { "usable device" } else { "device" });
        let crowd = format!("with {} on {devices}", count_of(offers.len(), "rank"));
        return Err(match unwilling.terms.limit {
            Some(limit @ 2..) => refusal(format!(
                "{crowd}, {users} share {}, but at most {limit} may; run fewer, or raise --share",
                quoted(key.public())
            )),
            _ => too_many(&format!(
                "{crowd}, {}",
                clause(offers[ranks[0]].position, offers[ranks[1]].position, key.public())
            )),
        });
    }
    Ok(())
}

/// The refusal of a rank for which there is no room on the device `key`, nor on any other that it could take.
fn not_free(offer: &Offer, key: &Key, states: &DeviceStates) -> Error {
    let device = quoted(key.public());
    let held = match states.claims_on(key).next().map(|claim| claim.holder) {
        Some(Some(process)) => format!("process {process} holds {device}"),
        Some(None) => format!("a process in another container holds {device}"),
        None => format!("{device} is busy, or is for an earlier waiter"),
    };
    let is_only_rank = offer.size.unwrap_or(offer.rank + 1) == 1;
    let cause = match offer.terms.count {
        _ if offer.terms.is_pinned => format!("{held}, and another device would mislead the program"),
        1 if is_only_rank => format!("no device is free: {held}"),
        1 => format!("no device is free for local rank {}: {held}", offer.position),
        _ => format!("too few devices are free: {held}"),
    };
    let queue =
        if is_only_rank { "queue with --wait" } else { "queue the job with `visdev run --wait --gpus N -- LAUNCHER`" };
    refusal(format!("{cause}\n{queue}, or {} --share", if offer.terms.may_share() { "raise" } else { "pass" }))
}

/// Adds to a refusal why the list has more GPUs than the refusal counts.
pub(super) fn with_integrated_gpu(refused: Error, request: &Request) -> Error {
    let is_skipped =
        |device: &&Device| device.is_integrated() && request.choices.device(&Key::from_device(device)).is_none();
    match request
        .listed
        .iter()
        .find(is_skipped)
        .filter(|_| !request.terms.is_map && !refused.to_string().contains('\n'))
    {
        Some(device) => refusal(format!(
            "{refused}\nordinal {} is an integrated GPU, which gets a rank only if --devices names it",
            device.ordinal()
        )),
        None => refused,
    }
}

/// Refuses ranks that outnumber the devices which a `visdev run` in front of their launcher has given them.
pub(super) fn check_behind_run(request: &Request) -> Result<()> {
    let (terms, devices) = (request.terms, request.choices.by_tiles());
    let ranks = request.own_offer.size.unwrap_or(request.rank.min_local_size());
    if !request.is_behind_run || terms.may_share() || ranks * terms.count <= devices {
        return Ok(());
    }
    let each = if terms.count == 1 { String::new() } else { format!(" of {} devices each", terms.count) };
    let devices = count_of(devices, "device");
    Err(too_many(&format!("{ranks} ranks{each} would share the {devices} that `visdev run` gave their launcher")))
}

/// For a caller that has gathered only some of the node's offers. Preferences keep such groups apart while there is a
/// device for each rank.
pub(super) fn beside_missing_ranks(offers: &[Offer], own: usize) -> Option<Note> {
    let Offer { size, terms, devices, .. } = &offers[own];
    let (size, seen) = (size.filter(|&size| size > offers.len())?, offer::card_count(devices));
    let message = format!(
        "only {} of this node's {size} ranks pick together, and this one sees {}, so another group may pick the same",
        offers.len(),
        count_of(seen, "device")
    );
    (!terms.may_share() && seen > terms.count && size * terms.count > seen)
        .then(|| Note::warning(Code::MAY_SHARE, message))
}

/// For a rank alone that does not go by its number.
pub(super) fn by_own_choice(offer: &Offer) -> Option<Note> {
    let basis = match offer.terms.policy {
        Policy::Closest if offer.devices.len() > offer.terms.count => "its own CPUs",
        Policy::Kokkos => "Kokkos's variables",
        _ => return None,
    };
    let message = format!("this rank chose by {basis} alone, so another may choose the same; a meeting prevents that");
    Some(Note::info(Code::MAY_SHARE, message))
}

/// Judges a rank that has not met the others and may not share.
///
/// The rank is refused if the local ranks outnumber the devices that exist for them. It is also refused if it cannot
/// tell which of its devices the others will take, unless it `will_claim` its devices: the claim then keeps the ranks
/// apart, and the result is only a warning.
pub(super) fn check_alone(request: &Request, will_claim: bool) -> Result<Option<Note>> {
    let Request { rank, choices, context, .. } = request;
    let (ranks, count) = (rank.min_local_size(), request.terms.count);
    let needed = ranks * count;
    let bound = if rank.ranks_on_node().is_some() { "" } else { "at least " };
    let each = if count == 1 { String::new() } else { format!(" of {count} devices each") };
    let all_ranks = format!("{bound}{ranks} ranks{each}");
    let has_tiles = choices.devices.iter().any(|device| !request.is_listed(device));
    let node_devices = peers::node_devices(*context, request.listed, has_tiles).max(choices.by_tiles());
    if needed > node_devices {
        return Err(too_many(&format!("{all_ranks} would share this node's {}", count_of(node_devices, "device"))));
    }
    let crowd = format!("this node has {all_ranks} and this one sees {}", count_of(choices.card_count(), "device"));
    let taken = &choices.map[..needed.min(choices.map.len())];
    let repeated = (0..taken.len()).find_map(|at| Some((taken[..at].iter().position(|&its| its == taken[at])?, at)));
    let doubt = match repeated {
        Some((one, other)) => {
            let key = choices.candidates[taken[one]].key.public();
            format!("the map repeats a device, so {}", clause(one / count, other / count, key))
        }
        None if needed <= choices.by_tiles() || slurm::are_its_own(context.env, ranks, choices.card_count()) => {
            return Ok(None);
        }
        None if choices.card_count() > count => format!("{crowd}, so it cannot know which are its own"),
        None if will_claim => return Ok(None),
        None => {
            let message = format!("{crowd}, so they share unless each was given its own; `visdev check` tells");
            return Ok(Some(Note::info(Code::MAY_SHARE, message)));
        }
    };
    if will_claim {
        return Ok(Some(Note::warning(Code::MAY_SHARE, format!("{doubt}; it takes only what is free"))));
    }
    Err(refusal(format!("{doubt}; place the ranks together, by visdev_mpi.h or a meeting, or ask to share")))
}

fn clause(one: usize, other: usize, key: &str) -> String {
    format!("local ranks {one} and {other} share {}", quoted(key))
}

fn too_many(clause: &str) -> Error {
    refusal(format!("{clause}; run fewer, or ask to share"))
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::Refused, message)
}

/// Checks the keys that one node's ranks have picked, by local rank. An empty key is that of a rank with no device.
pub(crate) fn check_keys(keys: &[&str], may_share: bool) -> Result<()> {
    if let Some(rank) = keys.iter().position(|key| key.is_empty()) {
        return Err(refusal(format!("local rank {rank} got no device")));
    }
    let mut users: Vec<(&str, usize)> = keys.iter().copied().zip(0..).collect();
    users.compact_sort();
    match crate::model::colliding(&users, |(key, _)| key).into_iter().find(|run| run.len() > 1) {
        Some(&[(key, one), (_, other), ..]) if !may_share => Err(refusal(clause(one, other, key))),
        _ => Ok(()),
    }
}
