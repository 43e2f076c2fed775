//! Who is refused, so that no device is shared unasked.

use super::offer::{self, Claim, Offer, claims_on};
use super::options::Policy;
use super::plan::Assignment;
use super::request::Request;
use super::{devices, peers, slurm};
use crate::model::{Code, Error, ErrorKind, Key, Note, Result};
#[cfg(feature = "capi")]
use crate::sort::CompactSort;
use crate::text::{counted, quoted, some_of};

/// For ranks that know each other's offers: all are refused if the plan gives one of them a device that is not its own.
pub(super) fn check_together(offers: &[Offer], plan: &[Assignment], claims: &[Claim]) -> Result<()> {
    for (offer, assignment) in offers.iter().zip(plan) {
        check_free(offer, assignment, claims)?;
    }
    for (key, ranks) in devices::shared(offers, plan.iter().map(|assignment| &assignment.devices)) {
        let Some(&unwilling) = ranks.iter().find(|&&rank| !offers[rank].terms.may_share) else { continue };
        let (one, other) = (offers[ranks[0]].position, offers[ranks[1]].position);
        let seen = offer::card_count(&offers[unwilling].devices);
        let crowd = format!("with {} on {}", counted(offers.len(), "rank"), counted(seen, "device"));
        let held = holders(offers[unwilling].devices.iter().map(|device| &device.key), claims);
        let held = if held.is_empty() { held } else { format!(", since {held}") };
        return Err(too_many(&format!("{crowd}, {}{held}", clause(one, other, key.as_str()))));
    }
    Ok(())
}

/// Refuses a rank whose device a running program holds.
pub(super) fn check_free(offer: &Offer, assignment: &Assignment, claims: &[Claim]) -> Result<()> {
    if offer.terms.may_share || claims_on(offer.keys(&assignment.devices), claims).next().is_none() {
        return Ok(());
    }
    if offer.terms.is_pinned {
        return Err(cannot_move(offer.keys(&assignment.devices), claims));
    }
    let held = holders(offer.devices.iter().map(|device| &device.key), claims);
    let lack = if offer.terms.count == 1 { "no device is" } else { "too few devices are" };
    Err(Error::new(
        ErrorKind::Refused,
        format!("{lack} free for local rank {}: {held}; free one, or pass --share", offer.position),
    ))
}

pub(crate) fn cannot_move<'a>(keys: impl IntoIterator<Item = &'a Key>, claims: &[Claim]) -> Error {
    let held = holders(keys, claims);
    Error::new(
        ErrorKind::Refused,
        format!("{held}, and another device would mislead the program; free it, or pass --share"),
    )
}

/// The devices of all the ranks in turn.
pub(super) fn keys_of<'a>(offers: &'a [Offer], plan: &'a [Assignment]) -> Vec<&'a Key> {
    offers.iter().zip(plan).flat_map(|(offer, assignment)| offer.keys(&assignment.devices)).collect()
}

/// For a caller that has gathered only some of the node's offers. Preferences keep such groups apart while there is a
/// device for each rank.
pub(super) fn beside_missing_ranks(offers: &[Offer], own: usize) -> Option<Note> {
    let Offer { size, terms, devices, .. } = &offers[own];
    let (size, seen) = (size.filter(|&size| size > offers.len())?, offer::card_count(devices));
    let message = format!(
        "only {} of this node's {size} ranks pick together, and this one sees {}, so another group may pick the same",
        offers.len(),
        counted(seen, "device")
    );
    (!terms.may_share && seen > terms.count && size * terms.count > seen)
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

fn holders<'a>(keys: impl IntoIterator<Item = &'a Key>, claims: &[Claim]) -> String {
    some_of(claims_on(keys, claims).map(|Claim { key, holder }| match holder {
        Some(process) => format!("process {process} holds {}", quoted(key.as_str())),
        None => format!("a process in another container holds {}", quoted(key.as_str())),
    }))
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
    if request.is_behind_run && needed > choices.by_tiles() {
        let devices = counted(choices.by_tiles(), "device");
        return Err(too_many(&format!("{all_ranks} would share the {devices} that `visdev run` gave their launcher")));
    }
    let has_tiles = choices.devices.iter().any(|device| !request.is_listed(device));
    let node_devices = peers::node_devices(*context, request.listed, has_tiles).max(choices.by_tiles());
    if needed > node_devices {
        return Err(too_many(&format!("{all_ranks} would share this node's {}", counted(node_devices, "device"))));
    }
    let crowd = format!("this node has {all_ranks} and this one sees {}", counted(choices.card_count(), "device"));
    let taken = &choices.map[..needed.min(choices.map.len())];
    let repeated = (0..taken.len()).find_map(|at| Some((taken[..at].iter().position(|&its| its == taken[at])?, at)));
    let doubt = match repeated {
        Some((one, other)) => {
            let key = choices.candidates[taken[one]].key.as_str();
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
    Err(Error::new(
        ErrorKind::Refused,
        format!("{doubt}; place the ranks together, by visdev_mpi.h or a meeting, or ask to share"),
    ))
}

fn clause(one: usize, other: usize, key: &str) -> String {
    format!("local ranks {one} and {other} share {}", quoted(key))
}

fn too_many(clause: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("{clause}; run fewer, or ask to share"))
}

#[cfg(feature = "capi")]
fn no_device(rank: usize) -> Error {
    Error::new(ErrorKind::Refused, format!("local rank {rank} got no device"))
}

/// Checks the keys that one node's ranks have picked, by local rank. An empty key is that of a rank with no device.
#[cfg(feature = "capi")]
pub(crate) fn check_keys(keys: &[&str], may_share: bool) -> Result<()> {
    if let Some(rank) = keys.iter().position(|key| key.is_empty()) {
        return Err(no_device(rank));
    }
    let mut users: Vec<(&str, usize)> = keys.iter().copied().zip(0..).collect();
    users.compact_sort();
    match crate::model::colliding(&users, |(key, _)| key).into_iter().find(|run| run.len() > 1) {
        Some(&[(key, one), (_, other), ..]) if !may_share => {
            Err(Error::new(ErrorKind::Refused, clause(one, other, key)))
        }
        _ => Ok(()),
    }
}
