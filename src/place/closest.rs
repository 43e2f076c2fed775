//! The `closest` policy: devices by their nearness to a rank's CPUs.

use crate::list::List;
use crate::model::cpus::CpuSet;
use crate::model::device::Unit;
use crate::model::sort::Arrange;

/// The CPUs near a device, and its even share of them among the node's devices that have the same ones.
pub(super) struct Neighbourhood {
    all: CpuSet,
    share: CpuSet,
}

impl Neighbourhood {
    pub(super) fn of(list: &List, unit: &Unit) -> Self {
        let machine = &list.machine;
        let all = machine.card_of(unit).map(|card| machine.site(card).cpus.clone()).unwrap_or_default();
        let (position, sharers) = machine.position_among(unit, |card| machine.site(card).cpus == all);
        Self { share: all.share(position, sharers), all }
    }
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

pub(super) fn is_near(device: &Neighbourhood, cpus: &CpuSet) -> bool {
    device.all.overlap(cpus) > 0
}

/// For a rank that knows only its own CPUs. Its local rank breaks a tie.
pub(super) fn alone(devices: &[Neighbourhood], cpus: &CpuSet, local_rank: usize) -> usize {
    let tie = preferences(devices, cpus).into_iter().find(|tie| !tie.is_empty());
    tie.map_or(local_rank % devices.len(), |tie| tie[local_rank % tie.len()])
}

/// A device for every rank, with no more sharing than their number forces.
pub(super) fn together(devices: &[Neighbourhood], ranks: &[CpuSet]) -> Vec<usize> {
    let wishes: Vec<[Vec<usize>; 2]> = ranks.iter().map(|cpus| preferences(devices, cpus)).collect();
    let capacity = ranks.len().div_ceil(devices.len());
    let everything: Vec<usize> = (0..devices.len()).collect();
    let mut load = vec![0; devices.len()];
    let mut chosen = vec![None; ranks.len()];
    for round in 0..3 {
        let options = |rank: usize| wishes[rank].get(round).unwrap_or(&everything);
        // The ranks with least choice go first.
        let mut waiting: Vec<usize> = (0..ranks.len()).filter(|&rank| chosen[rank].is_none()).collect();
        waiting.arrange_by(|&rank| options(rank).len());
        for rank in waiting {
            chosen[rank] = options(rank).iter().copied().filter(|&at| load[at] < capacity).min_by_key(|&at| load[at]);
            chosen[rank].iter().for_each(|&at| load[at] += 1);
        }
    }
    chosen.into_iter().flatten().collect()
}
