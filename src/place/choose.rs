//! One device for one rank, by a policy.

use super::closest::Neighbourhood;
use super::launcher::Ranks;
use super::options::{PickOptions, Policy};
use super::pick::Pick;
use super::ranks::Rank;
use super::{closest, kokkos, lookup, sharing};
use crate::model::{Code, CpuSet, Device, Env, Error, Node, Note, Result, Runtime, Severity};
use crate::text::{Text, visible};
use crate::vendor;

/// What a rank chooses from.
pub(crate) struct Offer<'a> {
    pub runtime: Runtime,
    /// At least one.
    pub devices: &'a [Device],
    /// The notes on those devices, which the pick repeats.
    pub notes: &'a [Note],
    pub node: &'a Node,
    /// How many such devices the whole node has.
    pub node_devices: usize,
    /// The CPUs near each of the node's cards. Only [`Policy::Closest`] needs them.
    pub card_cpus: Vec<CpuSet>,
}

/// What a policy may need to know of the calling process.
pub(crate) struct Process {
    pub id: u32,
    pub host: Vec<u8>,
    /// Only [`Policy::Closest`] needs it.
    pub affinity: CpuSet,
}

pub(crate) fn choose(offer: &Offer, rank: Rank, options: &PickOptions, env: &Env, process: Process) -> Result<Pick> {
    let Rank { ranks, cpus, notes: rank_notes } = rank;
    // A pick says more gravely what the list says of filters above it.
    let mut notes: Vec<Note> = offer.notes.iter().filter(|note| note.code != Code::FILTERS_AGAIN).cloned().collect();
    notes.extend(rank_notes);

    let candidates = candidates(offer.devices, options, env)?;
    let at = match options.policy {
        Policy::RoundRobin => ranks.local_rank as usize % candidates.len(),
        Policy::Block => block(ranks, candidates.len())?,
        Policy::Closest => {
            let near = |&ordinal: &usize| Neighbourhood::of(&offer.devices[ordinal].unit, offer.node, &offer.card_cpus);
            let devices: Vec<Neighbourhood> = candidates.iter().map(near).collect();
            let cpus = cpus.unwrap_or(vec![process.affinity]);
            closest::choose(&devices, &cpus, ranks.local_rank as usize, &mut notes)?
        }
        Policy::Kokkos => kokkos::choose(env, candidates.len(), ranks.local_rank, process.id)?,
    };
    if !options.share {
        notes.extend(sharing::check(ranks, &candidates, offer.node_devices)?);
    }
    notes.extend(filter_warnings(offer.runtime, options.policy, env));
    Ok(Pick {
        device: offer.devices[candidates[at]].clone(),
        host: Text::new(visible(process.host)),
        ranks,
        node_devices: offer.node_devices,
        policy: options.policy,
        notes,
    })
}

/// The ordinals that the policy chooses among: at least one, perhaps with repeats.
fn candidates(devices: &[Device], options: &PickOptions, env: &Env) -> Result<Vec<usize>> {
    match (&options.devices, options.policy) {
        (Some(_), Policy::Kokkos) => {
            Err(Error::argument(format!("the kokkos policy takes its devices from {}", kokkos::VISIBLE)))
        }
        (None, Policy::Kokkos) => kokkos::candidates(env, devices.len()),
        (Some(selectors), _) if selectors.is_empty() => {
            Err(Error::argument("the list of devices to pick from is empty"))
        }
        (Some(selectors), _) => {
            selectors.iter().map(|selector| Ok(lookup::by_selector(devices, selector)?.ordinal())).collect()
        }
        (None, _) => Ok((0..devices.len()).collect()),
    }
}

fn block(ranks: Ranks, count: usize) -> Result<usize> {
    let size = match ranks.local_size {
        Some(size) => u64::from(size),
        None if ranks.local_rank == 0 => 1,
        None => return Err(Error::argument("the block policy needs the local size, which no launcher gave")),
    };
    Ok((u64::from(ranks.local_rank) * count as u64 / size.max(count as u64)) as usize)
}

/// A filter above the runtime's makes the picked ordinal mean another device.
fn filter_warnings(runtime: Runtime, policy: Policy, env: &Env) -> Vec<Note> {
    let mut notes: Vec<Note> =
        vendor::filters_above(runtime, env).map(|note| Note { severity: Severity::Warning, ..note }).collect();
    if policy != Policy::Kokkos {
        notes.extend(kokkos::filter_warning(env));
    }
    notes
}
