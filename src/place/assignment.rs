//! Computes each rank's [`Assignment`] from the offers and the states of the devices: first its GPUs (`gpus/`), then
//! its CPUs (`cpus/`), and then its memory (here).
//!
//! The same input gives the same result on every rank, and nothing alters the result afterwards. In a meeting, only the
//! first rank computes the assignments. It sends each other rank its own assignment and a summary, [`JobDevices`]. Both
//! types are also stored in the ledger, so their field names are part of a file format.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::index::{ByOffer, CandidateIndex, OfferIndex};
use super::offer::{self, Offer};
use super::states::DeviceStates;
use super::{cpus, gpus};
use crate::model::{CpuSet, Device, Error, Key, NodeSet, NumaNode, Result};
use crate::topology::Topology;

/// Firmware puts a GPU's own memory at least this far from every CPU, as on Grace Hopper and POWER9.
const GPU_MEMORY_DISTANCE: u8 = 80;

/// What one rank gets.
#[derive(Clone)]
#[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Assignment {
    /// Candidates of the rank's own offer, in ascending order.
    pub(super) devices: Vec<CandidateIndex>,
    pub(super) cpus: CpuSet,
    /// NUMA nodes, in ascending order.
    pub(super) memory: Vec<u32>,
    /// Whether the rank gets far CPUs because the job has none left near any of the rank's devices.
    pub(super) has_far_cpus: bool,
    /// Whether another rank has a thread of one of this rank's cores.
    pub(super) shares_cores: bool,
}

/// Returns one assignment for each offer. This function refuses nobody: ranks that cannot be kept apart share devices
/// evenly, and the caller checks whether they may.
pub(super) fn assign(topology: &Topology, offers: &[Offer], states: &DeviceStates) -> ByOffer<Assignment> {
    // Ranks that see the node differently could disagree on what is near, and so on who gets which GPU. An empty
    // topology makes them agree.
    let do_ranks_agree = offers.iter().all(|offer| offer.topology_fingerprint == offers[0].topology_fingerprint);
    let empty_topology = Topology::default();
    let gpus_by_offer = gpus::assign_gpus(if do_ranks_agree { topology } else { &empty_topology }, offers, states);

    let cpus_by_offer = cpus::assign_cpus(topology, offers, &gpus_by_offer);
    let shared_cores = cpus::shared_cores(topology, &cpus_by_offer);
    let mut assignments = ByOffer::new();
    for ((offer, devices), cpus) in offers.iter().zip(gpus_by_offer).zip(cpus_by_offer) {
        assignments.push(Assignment {
            memory: assign_memory(topology, offer, &cpus),
            has_far_cpus: !offer.pool_kind.is_explicit()
                && cpus.is_known_disjoint(&near_cpus(topology, offer, &devices)),
            shares_cores: cpus.intersects(&shared_cores),
            devices,
            cpus,
        });
    }
    assignments
}

impl Assignment {
    /// Returns an error if `rank`, whose assignment this is, does not get the cores or the memory that it asks for.
    pub(super) fn check_cores_and_memory(&self, topology: &Topology, offers: &[Offer], rank: OfferIndex) -> Result<()> {
        cpus::check_core_count(topology, offers, rank, &self.cpus)?;
        check_high_bandwidth_memory(topology, &offers[rank], &self.cpus)
    }

    /// Returns whether none of the CPUs that the rank will run on is near any of its devices.
    pub(super) fn is_far(&self, topology: &Topology, offer: &Offer) -> bool {
        let cpus = if offer.settings.binds_cpus { &self.cpus } else { &offer.affinity };
        cpus.is_known_disjoint(&near_cpus(topology, offer, &self.devices))
    }
}

/// Returns the CPUs that are near at least one of the given devices of `offer`.
fn near_cpus(topology: &Topology, offer: &Offer, devices: &[CandidateIndex]) -> CpuSet {
    let cards = devices.iter().filter_map(|&device| topology.find_card(offer.candidates[device].pci));
    CpuSet::union(&cards.map(|card| topology.near_cpus(&topology.cards[card])).collect::<Vec<_>>())
}

/// Returns the NUMA nodes whose memory goes with `cpus`.
///
/// For each NUMA node of `cpus`, that is the nearest node whose memory the rank may use, which is normally the node
/// itself. Under `--hbm` it is the nearest high-bandwidth memory instead.
fn assign_memory(topology: &Topology, offer: &Offer, cpus: &CpuSet) -> Vec<u32> {
    let memory_for = |node: &NumaNode| {
        if offer.settings.hbm {
            return high_bandwidth_nodes(topology, node).intersection(&offer.memory);
        }
        let nearest = offer.memory.iter().min_by_key(|&other| topology.numa_distance(&[node], Some(other)));
        NodeSet::from_iter(nearest)
    };
    let by_node: Vec<NodeSet> = topology.numa_nodes_of(cpus).into_iter().map(memory_for).collect();
    NodeSet::union(&by_node).iter().collect()
}

/// Returns the nodes nearest to `node` that have memory and no CPUs, as on a Xeon Max. A GPU's own memory does not
/// count.
fn high_bandwidth_nodes(topology: &Topology, node: &NumaNode) -> NodeSet {
    let with_distances = topology.numa_nodes.iter().zip(node.distances.iter().copied());
    let memory_only = with_distances
        .filter(|&(other, distance)| topology.memory_only.contains(other.id) && distance < GPU_MEMORY_DISTANCE);
    let least = memory_only.clone().map(|(_, distance)| distance).min();
    memory_only.filter(|&(_, distance)| Some(distance) == least).map(|(other, _)| other.id).collect()
}

/// Returns an error if the rank asks for high-bandwidth memory, and some NUMA node of `cpus` has none that the rank may
/// use.
fn check_high_bandwidth_memory(topology: &Topology, offer: &Offer, cpus: &CpuSet) -> Result<()> {
    if !offer.settings.hbm {
        return Ok(());
    }
    let nodes = topology.numa_nodes_of(cpus);
    let node_without = nodes.iter().find(|node| !high_bandwidth_nodes(topology, node).intersects(&offer.memory));
    let reason = match node_without {
        None if !nodes.is_empty() => return Ok(()),
        None => "the kernel's files do not show this node's NUMA nodes".into(),
        Some(_) if topology.numa_nodes.iter().all(|node| !node.cpus.is_empty()) => {
            "every NUMA node here has CPUs".into()
        }
        Some(node) if node.distances.is_empty() => "the kernel's files do not show the NUMA distances".into(),
        Some(node) => {
            let nearest = high_bandwidth_nodes(topology, node);
            if nearest.is_empty() {
                "the NUMA nodes with no CPUs are empty, have offline CPUs, or hold a GPU's own memory".into()
            } else {
                format!("the rank's cgroup does not allow NUMA node {nearest}")
            }
        }
    };
    Err(Error::argument(format!("local rank {} gets no high-bandwidth memory: {reason}", offer.local_rank)))
}

/// The devices of all of a node's ranks, which is all that one rank needs to know about the others' assignments.
///
/// The first rank of a meeting sends this summary to the others. Sending all the offers would make the traffic grow
/// with the square of the number of ranks.
#[derive(Clone)]
#[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct JobDevices {
    /// The key and the model of each device that some rank could have taken, in the order of the offers.
    offered: Vec<(Key, String)>,
    /// For each local rank, the positions in `offered` of its devices. A rank that was not placed has none.
    by_rank: Vec<Vec<usize>>,
    /// How many ranks were placed.
    pub(super) ranks: usize,
    /// Whether the ranks have exchanged offers, and have not merely assumed each other's.
    pub(super) is_exchanged: bool,
    /// Whether every rank of the node was placed.
    pub(super) is_complete: bool,
    /// The node's devices that do not work.
    pub(super) unusable: Vec<Key>,
}

impl JobDevices {
    pub(super) fn new(offers: &[Offer], assignments: &[Assignment], states: &DeviceStates, is_exchanged: bool) -> Self {
        let mut offered = Vec::new();
        let mut position_by_key = BTreeMap::new();
        let mut by_rank = Vec::new();
        let mut previous: Option<&Offer> = None;
        for (offer, assignment) in offers.iter().zip(assignments) {
            // Most offers have the same candidates as the one before, and so add no device.
            if !previous.is_some_and(|previous| offer.has_same_candidates(previous)) {
                for device in offer.candidates.iter() {
                    position_by_key.entry(&device.key).or_insert_with(|| {
                        offered.push((device.key.clone(), device.model.clone()));
                        offered.len() - 1
                    });
                }
            }
            previous = Some(offer);
            by_rank.resize(by_rank.len().max(offer.local_rank + 1), Vec::new());
            by_rank[offer.local_rank] = offer.keys(&assignment.devices).map(|key| position_by_key[key]).collect();
        }
        let is_complete = offer::are_complete(offers);
        Self { offered, by_rank, ranks: offers.len(), is_exchanged, is_complete, unusable: states.unusable.clone() }
    }

    /// Returns the key and the model of each of a rank's devices. The data may come from another process, so a number
    /// that is out of range is ignored.
    fn devices_of(&self, local_rank: usize) -> impl Iterator<Item = &(Key, String)> {
        self.by_rank.get(local_rank).into_iter().flatten().filter_map(|&position| self.offered.get(position))
    }

    pub(crate) fn keys_of(&self, local_rank: usize) -> impl Iterator<Item = &Key> {
        self.devices_of(local_rank).map(|(key, _)| key)
    }

    /// Returns the key and the model of every rank's devices in turn. A shared device appears once for each of its
    /// ranks.
    pub(super) fn in_use(&self) -> impl Iterator<Item = &(Key, String)> {
        (0..self.by_rank.len()).flat_map(|local_rank| self.devices_of(local_rank))
    }

    /// Returns how many ranks use this device, its card, or a part of it.
    pub(super) fn ranks_on(&self, key: &Key) -> usize {
        (0..self.by_rank.len()).filter(|&local_rank| self.keys_of(local_rank).any(|used| used.collides(key))).count()
    }

    /// Returns what `--bind rank` needs: the ordinals in `listed` of every local rank's devices in turn, with `None`
    /// for a device that is not in `listed`.
    ///
    /// The result goes up to the last rank that has a device, or covers `min_ranks` ranks if that is more. A rank that
    /// is missing, or that has no device, is given unused devices, so that the later ranks keep their positions. For
    /// example, if rank 0 has ordinal 2, rank 1 is missing and rank 2 has ordinal 0, the result is `[2, 1, 0]`.
    pub(super) fn ordinals_by_rank(&self, listed: &[Device], min_ranks: usize) -> Arc<[Option<usize>]> {
        let listed_keys: Vec<Key> = listed.iter().map(Key::from_device).collect();
        let ordinal_by_key: BTreeMap<&Key, usize> = listed_keys.iter().zip(0..).collect();
        let ordinal_of = |key: &Key| ordinal_by_key.get(key).copied();

        // The unused ordinals, each once: first those that were offered, and then the rest of the list.
        let mut used: BTreeSet<usize> = self.in_use().filter_map(|(key, _)| ordinal_of(key)).collect();
        let mut unused = (self.offered.iter().map(|(key, _)| key).chain(&listed_keys))
            .filter(|key| !key.collides_with_any(&self.unusable))
            .filter_map(ordinal_of)
            .filter(|&ordinal| used.insert(ordinal))
            .fuse();

        let (ranks, devices_per_rank) = match self.by_rank.iter().rposition(|devices| !devices.is_empty()) {
            Some(last) => (min_ranks.max(last + 1), self.by_rank[last].len()),
            None => (min_ranks, 0),
        };
        let mut ordinals = Vec::new();
        for local_rank in 0..ranks {
            let len_before = ordinals.len();
            ordinals.extend(self.keys_of(local_rank).map(ordinal_of));
            if ordinals.len() == len_before {
                ordinals.extend((0..devices_per_rank).map(|_| unused.next()));
            }
        }
        ordinals.into()
    }
}
