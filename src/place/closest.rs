//! The `closest` policy: devices by their nearness to a rank's CPUs.

use crate::model::{Code, CpuSet, Error, Node, Note, Result, Unit};
use crate::text::quoted;

/// The CPUs near a device, and its even share of them among the node's devices that have the same ones.
pub(super) struct Neighbourhood {
    all: CpuSet,
    share: CpuSet,
}

impl Neighbourhood {
    /// `card_cpus` has the CPUs near each of the node's cards.
    pub(super) fn of(unit: &Unit, node: &Node, card_cpus: &[CpuSet]) -> Self {
        let all = unit.card(node).map(|card| card_cpus[card].clone()).unwrap_or_default();
        let (position, sharers) = unit.position_among(node, |card| card_cpus[card] == all);
        Self { share: all.share(position, sharers), all }
    }
}

/// A position in `devices`. `cpus` are the rank's own, or those of every local rank.
pub(super) fn choose(devices: &[Neighbourhood], cpus: &[CpuSet], rank: usize, notes: &mut Vec<Note>) -> Result<usize> {
    let (own, at) = match cpus {
        [own] => (own, alone(devices, own, rank)),
        all if rank < all.len() => (&all[rank], together(devices, all)[rank]),
        all => {
            return Err(Error::argument(format!(
                "CPUs are given for {} ranks, but the local rank is {rank}",
                all.len()
            )));
        }
    };
    if devices[at].all.overlap(own) == 0 {
        let message = format!("no free GPU is near CPUs {}, so this rank takes a far one", quoted(own.to_string()));
        notes.push(Note::warning(Code::NO_NEAR_GPU, message));
    }
    Ok(at)
}

/// The devices that suit a rank: the best, then those on its NUMA node. Either may be empty.
fn preferences(devices: &[Neighbourhood], cpus: &CpuSet) -> [Vec<usize>; 2] {
    let those = |suits: &dyn Fn(&Neighbourhood) -> bool| {
        (0..devices.len()).filter(|&at| suits(&devices[at])).collect::<Vec<_>>()
    };
    // A rank bound widely covers several shares, which then tie even if a cpuset has trimmed some.
    let mut best = those(&|device| 2 * device.share.overlap(cpus) > device.share.len());
    if best.is_empty() {
        let most = devices.iter().map(|device| device.share.overlap(cpus)).max().unwrap_or(0);
        best = those(&|device| most > 0 && device.share.overlap(cpus) == most);
    }
    [best, those(&|device| device.all.overlap(cpus) > 0)]
}

/// For a rank that knows only its own CPUs. Its local rank breaks a tie.
fn alone(devices: &[Neighbourhood], cpus: &CpuSet, local_rank: usize) -> usize {
    let tie = preferences(devices, cpus).into_iter().find(|tie| !tie.is_empty());
    tie.map_or(local_rank % devices.len(), |tie| tie[local_rank % tie.len()])
}

/// A device for every rank, with no more sharing than their number forces.
fn together(devices: &[Neighbourhood], ranks: &[CpuSet]) -> Vec<usize> {
    let wishes: Vec<[Vec<usize>; 2]> = ranks.iter().map(|cpus| preferences(devices, cpus)).collect();
    let capacity = ranks.len().div_ceil(devices.len());
    let everything: Vec<usize> = (0..devices.len()).collect();
    let mut load = vec![0; devices.len()];
    let mut chosen = vec![None; ranks.len()];
    for round in 0..3 {
        let options = |rank: usize| wishes[rank].get(round).unwrap_or(&everything);
        // The ranks with least choice go first.
        let mut waiting: Vec<usize> = (0..ranks.len()).filter(|&rank| chosen[rank].is_none()).collect();
        waiting.sort_by_key(|&rank| options(rank).len());
        for rank in waiting {
            chosen[rank] = options(rank).iter().copied().filter(|&at| load[at] < capacity).min_by_key(|&at| load[at]);
            if let Some(at) = chosen[rank] {
                load[at] += 1;
            }
        }
    }
    chosen.into_iter().flatten().collect()
}
