//! Assigns devices, CPUs, memory and NICs to the ranks of one node, given their offers and the claims of running
//! programs. The same input gives the same result on every rank, and nothing alters the result afterwards.

use super::offer::{Claim, Offer};
use super::{cpus, devices, memory};
use crate::model::{CpuSet, Result};
use crate::topology::Topology;

/// What one rank gets.
pub(super) struct Assignment {
    /// Ascending positions in its offer.
    pub devices: Vec<usize>,
    pub cpus: CpuSet,
    pub memory: Vec<u32>,
    /// Positions in the topology.
    pub nics: Vec<usize>,
    /// None of the CPUs that it will run on is near any of its devices.
    pub is_far: bool,
    /// None of the CPUs that it gets is, since the job has none left there.
    pub has_far_cpus: bool,
    /// Another rank has a thread of one of its cores.
    pub shares_cores: bool,
}

impl Assignment {
    /// Refuses a rank that gets less than the cores or the memory that it asks for.
    pub(super) fn check(&self, topology: &Topology, offer: &Offer) -> Result<()> {
        cpus::check(topology, offer, &self.cpus)?;
        memory::check(topology, offer, &self.cpus)
    }
}

/// One assignment for each offer. Where ranks cannot be kept apart they share evenly, and the caller judges that.
pub(super) fn plan(topology: &Topology, offers: &[Offer], claims: &[Claim]) -> Vec<Assignment> {
    // Ranks that see the node differently could disagree on what is near, and so on who gets what.
    let is_agreed = offers.iter().all(|offer| offer.topology == offers[0].topology);
    let unknown = Topology::default();
    let chosen = devices::choose(if is_agreed { topology } else { &unknown }, offers, claims);

    let given = cpus::give(topology, offers, &chosen, claims);
    let shares_cores = cpus::on_shared_cores(topology, &given);
    let near: Vec<CpuSet> = topology.cards.iter().map(|card| topology.near_cpus(card)).collect();
    let mut assignments = Vec::new();
    for (((offer, devices), cpus), shares_cores) in offers.iter().zip(chosen).zip(given).zip(shares_cores) {
        let (mut nics, mut near_cpus) = (Vec::new(), CpuSet::default());
        for device in devices.iter().map(|&at| &offer.devices[at]) {
            let card = topology.card_at(device.pci);
            near_cpus = CpuSet::union([&near_cpus].into_iter().chain(card.map(|card| &near[card])));
            for nic in topology.nics_of(card, device.key.part()) {
                if !nics.contains(&nic) {
                    nics.push(nic);
                }
            }
        }
        assignments.push(Assignment {
            memory: memory::give(topology, offer, &cpus),
            is_far: if offer.terms.binds_cpus { &cpus } else { &offer.affinity }.is_apart_from(&near_cpus),
            has_far_cpus: !offer.terms.has_cpu_list && cpus.is_apart_from(&near_cpus),
            devices,
            cpus,
            nics,
            shares_cores,
        });
    }
    assignments
}
