//! Assigns devices, CPUs and memory to the ranks of one node, given their offers and the states of the devices.
//! The same input gives the same result on every rank, and nothing alters the result afterwards.

use super::offer::Offer;
use super::states::DeviceStates;
use super::{cpus, devices, memory};
use crate::model::{CpuSet, Result};
use crate::topology::Topology;

/// What one rank gets.
#[derive(Clone)]
#[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Assignment {
    /// Ascending positions in its offer.
    pub(super) devices: Vec<usize>,
    pub(super) cpus: CpuSet,
    pub(super) memory: Vec<u32>,
    /// The job has no CPU left near any of its devices, so it gets others.
    pub(super) has_far_cpus: bool,
    /// Another rank has a thread of one of its cores.
    pub(super) shares_cores: bool,
}

impl Assignment {
    /// Refuses a rank that gets less than the cores or the memory that it asks for.
    pub(super) fn check(&self, topology: &Topology, offers: &[Offer], rank: usize) -> Result<()> {
        cpus::check(topology, offers, rank, &self.cpus)?;
        memory::check(topology, &offers[rank], &self.cpus)
    }

    /// Whether none of the CPUs that the rank will run on is near any of its devices.
    pub(super) fn is_far(&self, topology: &Topology, offer: &Offer) -> bool {
        let cpus = if offer.terms.binds_cpus { &self.cpus } else { &offer.affinity };
        cpus.is_known_disjoint(&near_cpus(topology, offer, &self.devices))
    }
}

/// One assignment for each offer. Where ranks cannot be kept apart they share evenly, and the caller judges that.
pub(super) fn plan(topology: &Topology, offers: &[Offer], states: &DeviceStates) -> Vec<Assignment> {
    // Ranks that see the node differently could disagree on what is near, and so on who gets what.
    let is_agreed = offers.iter().all(|offer| offer.topology == offers[0].topology);
    let unknown = Topology::default();
    let chosen = devices::choose(if is_agreed { topology } else { &unknown }, offers, states);

    let given = cpus::give(topology, offers, &chosen);
    let shares_cores = cpus::on_shared_cores(topology, &given);
    let mut assignments = Vec::new();
    for (((offer, devices), cpus), shares_cores) in offers.iter().zip(chosen).zip(given).zip(shares_cores) {
        assignments.push(Assignment {
            memory: memory::give(topology, offer, &cpus),
            has_far_cpus: !offer.has_cpu_list() && cpus.is_known_disjoint(&near_cpus(topology, offer, &devices)),
            devices,
            cpus,
            shares_cores,
        });
    }
    assignments
}

/// The CPUs that are near some of the devices at these positions in `offer`.
fn near_cpus(topology: &Topology, offer: &Offer, positions: &[usize]) -> CpuSet {
    let cards = positions.iter().filter_map(|&at| topology.card_at(offer.devices[at].pci));
    CpuSet::union(&cards.map(|card| topology.near_cpus(&topology.cards[card])).collect::<Vec<_>>())
}
