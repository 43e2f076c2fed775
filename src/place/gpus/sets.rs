//! Chooses sets of GPUs by where they sit and how they are linked. `costs.rs` makes a rank prefer the chosen devices.
//!
//! [`DeviceLayout::split_into_sets`] finds GPUs that belong together, for ranks that take several. It first groups the
//! devices by location: parts of one card, then GPUs on one NUMA node, and then whatever is left. It regroups them by
//! their links only if that gives the worst-linked rank more links.
//!
//! On a Frontier node, GPUs 0 and 1 sit on one NUMA node, and GPUs 2 and 3 on another. If GPU 0 is claimed, a rank that
//! asks for two GPUs therefore gets 2 and 3, and not 1 and 2. GPUs 2 and 3 also have four XGMI links between them,
//! which no other pair exceeds, so the links change nothing.
//!
//! [`DeviceLayout::spread`] finds GPUs that are far apart, for the policy `spread`. Frontier has two GPUs on each of
//! its four NUMA nodes, so four ranks get GPUs 0, 2, 4 and 6.

use crate::model::{Key, Location};
use crate::place::index::{ByDevice, DeviceId};
use crate::place::offer::Candidate;
use crate::place::states::{LinkWidth, Load};
use crate::sort::CompactSort;
use crate::topology::Topology;

/// Where the offered devices sit on the node, how they are linked, and how heavily they are used.
pub(super) struct DeviceLayout<'a> {
    topology: &'a Topology,
    pub devices: ByDevice<&'a Candidate>,
    pub locations: ByDevice<&'a Location>,
    loads: ByDevice<Load>,
    /// `None` if no link between two of the devices is known.
    links: Option<LinkMatrix>,
}

/// What sets of devices are needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SetShape {
    /// How many devices each rank takes.
    pub set_size: usize,
    /// How many ranks need a set. Unless `is_rank_count_known`, this is only a lower bound.
    pub ranks: usize,
    pub is_rank_count_known: bool,
}

/// How many of the devices that `spread` has chosen so far are close to one device. Compared in the order of the
/// fields.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct ChosenNearby {
    on_socket: usize,
    on_numa_node: usize,
    on_card: usize,
}

impl<'a> DeviceLayout<'a> {
    pub(super) fn new<'b>(
        topology: &'a Topology,
        devices: &ByDevice<&'a Candidate>,
        loads: &ByDevice<Load>,
        links: impl Iterator<Item = &'b LinkWidth>,
    ) -> Self {
        Self {
            topology,
            devices: devices.clone(),
            locations: devices.iter().map(|device| device.location(topology)).collect(),
            loads: loads.clone(),
            links: LinkMatrix::new(devices, links),
        }
    }

    /// Returns whether two devices have the same NUMA node and the same local CPUs.
    fn are_neighbours(&self, one: DeviceId, other: DeviceId) -> bool {
        let (one, other) = (self.locations[one], self.locations[other]);
        one.numa == other.numa && one.cpus == other.cpus
    }

    fn are_on_one_card(&self, one: DeviceId, other: DeviceId) -> bool {
        self.devices[one].key.card() == self.devices[other].key.card()
    }

    /// Splits `devices` into sets of `shape.set_size`, and returns the sets one after another. Devices that do not fill
    /// a set are left out.
    ///
    /// Devices that other programs are using are also left out, as long as the rest are enough for all the ranks. The
    /// best sets come first, one for each rank, and those sets are in the order of `devices`.
    pub(super) fn split_into_sets(&self, devices: &[DeviceId], shape: SetShape) -> Vec<DeviceId> {
        let SetShape { set_size, ranks, is_rank_count_known } = shape;
        let mut loads: Vec<Load> = devices.iter().map(|&device| self.loads[device]).collect();
        loads.compact_sort();
        let highest_needed = loads[(ranks * set_size).min(devices.len()) - 1];
        let least_loaded: Vec<DeviceId> =
            devices.iter().copied().filter(|&device| self.loads[device] <= highest_needed).collect();

        let mut sets = self.sets_by_location(&least_loaded, set_size);
        // Without a local size, `ranks` differs from rank to rank, but every rank must arrive at the same order.
        let sets_in_use = if is_rank_count_known { ranks.min(sets.len()) } else { 1 };
        if let Some(links) = &self.links {
            // The slowest rank sets a job's pace, so neighbours are separated only if the worst-linked rank gains.
            let by_links = self.sets_by_links(links, least_loaded, set_size);
            let worst = |sets: &[Vec<DeviceId>]| sets[..sets_in_use].iter().map(|set| links.score(set)).min();
            if worst(&by_links) > worst(&sets) {
                sets = by_links;
            }
        }
        sort_in_order_of(&mut sets[..sets_in_use], devices);
        sets.concat()
    }

    /// Splits the devices into sets by taking the best-linked set out of the remaining devices again and again.
    fn sets_by_links(&self, links: &LinkMatrix, mut remaining: Vec<DeviceId>, set_size: usize) -> Vec<Vec<DeviceId>> {
        let mut sets = Vec::new();
        while let Some(by_location) = self.sets_by_location(&remaining, set_size).into_iter().next() {
            let best = links.best_set(&remaining, set_size, by_location);
            remaining.retain(|device| !best.contains(device));
            sets.push(best);
        }
        sets
    }

    /// Splits the devices into sets by where they sit, in three passes: sets on one card, then sets near the same CPUs,
    /// and then sets that are merely consecutive by PCI address. The sets of each pass are in the order of `devices`.
    fn sets_by_location(&self, devices: &[DeviceId], set_size: usize) -> Vec<Vec<DeviceId>> {
        let mut remaining = devices.to_vec();
        remaining.compact_sort_by_key(|&device| (self.devices[device].pci, self.devices[device].key.part()));
        let passes: [fn(&Self, DeviceId, DeviceId) -> bool; 3] =
            [Self::are_on_one_card, Self::are_neighbours, |_, _, _| true];
        let mut sets = Vec::new();
        for belong_together in passes {
            let mut new_sets = Vec::new();
            let mut left_over = Vec::new();
            for group in remaining.chunk_by(|&one, &other| belong_together(self, one, other)) {
                let full_sets = group.chunks_exact(set_size);
                left_over.extend_from_slice(full_sets.remainder());
                new_sets.extend(full_sets.map(<[DeviceId]>::to_vec));
            }
            sort_in_order_of(&mut new_sets, devices);
            sets.append(&mut new_sets);
            remaining = left_over;
        }
        sets
    }

    /// Chooses one of `devices` for each of `ranks` ranks, as evenly as possible over the sockets, then over the NUMA
    /// nodes, and then over the cards. Returns ascending positions in `devices`, which are all the positions if there
    /// are too few.
    pub(super) fn spread(&self, devices: &[DeviceId], ranks: usize) -> Vec<usize> {
        let positions = 0..devices.len();
        if ranks >= devices.len() {
            return positions.collect();
        }
        // Ties are broken by a device's number among its neighbours, with the bits reversed. Four neighbours are then
        // taken in the order 0, 2, 1, 3, which keeps two ranks off adjacent GPUs that may share a PCIe switch.
        let tie_breaker = |position: usize| {
            let earlier = devices[..position].iter();
            earlier.filter(|&&other| self.are_neighbours(other, devices[position])).count().reverse_bits()
        };
        let tie_breakers: Vec<usize> = positions.clone().map(tie_breaker).collect();
        let sockets: Vec<_> = devices.iter().map(|&device| self.topology.socket(self.locations[device])).collect();

        let mut chosen_nearby = vec![ChosenNearby::default(); devices.len()];
        let mut is_chosen = vec![false; devices.len()];
        for _ in 0..ranks {
            let free = positions.clone().filter(|&position| !is_chosen[position]);
            let Some(next) = free.min_by_key(|&position| (chosen_nearby[position], tie_breakers[position])) else {
                break;
            };
            is_chosen[next] = true;
            for (position, nearby) in chosen_nearby.iter_mut().enumerate() {
                nearby.on_socket += usize::from(sockets[position] == sockets[next]);
                nearby.on_numa_node += usize::from(self.are_neighbours(devices[position], devices[next]));
                nearby.on_card += usize::from(self.are_on_one_card(devices[position], devices[next]));
            }
        }
        positions.filter(|&position| is_chosen[position]).collect()
    }
}

/// Sorts the sets by how early any of their members appears in `order`.
fn sort_in_order_of(sets: &mut [Vec<DeviceId>], order: &[DeviceId]) {
    sets.compact_sort_by_key(|set| order.iter().position(|device| set.contains(device)));
}

/// The number of links between each pair of devices.
struct LinkMatrix(ByDevice<ByDevice<u32>>);

impl LinkMatrix {
    /// Returns `None` if none of the links is between two of these devices.
    fn new<'a>(devices: &ByDevice<&Candidate>, links: impl Iterator<Item = &'a LinkWidth>) -> Option<Self> {
        let id_of = |key: &Key| devices.indices().find(|&device| devices[device].key == *key);
        let mut matrix = None;
        for link in links {
            let (Some(one), Some(other)) = (id_of(&link.one), id_of(&link.other)) else { continue };
            let Self(widths) =
                matrix.get_or_insert_with(|| Self(vec![vec![0; devices.len()].into(); devices.len()].into()));
            widths[one][other] = link.width;
            widths[other][one] = link.width;
        }
        matrix
    }

    /// Returns how many links lead from `device` to the members of `set`.
    fn links_to_set(&self, device: DeviceId, set: &[DeviceId]) -> u64 {
        set.iter().map(|&member| u64::from(self.0[member][device])).sum()
    }

    /// Returns how well the members of `set` are linked to each other: twice the number of links inside the set.
    fn score(&self, set: &[DeviceId]) -> u64 {
        set.iter().map(|&device| self.links_to_set(device, set)).sum()
    }

    /// Returns a set of `set_size` of the `devices` with as high a score as it can find. The set `default` wins a tie.
    ///
    /// The search is greedy: it starts from each device in turn, and keeps adding the device with the most links to the
    /// set. Trying every set would take too long with 16 GPUs or more.
    fn best_set(&self, devices: &[DeviceId], set_size: usize, default: Vec<DeviceId>) -> Vec<DeviceId> {
        let mut best = default;
        for &first in devices {
            let mut set = vec![first];
            while set.len() < set_size {
                // `max_by_key` returns the last of equal items, so `rev` makes the earliest device win a tie.
                let others = devices.iter().copied().rev().filter(|device| !set.contains(device));
                let Some(next) = others.max_by_key(|&device| self.links_to_set(device, &set)) else { break };
                set.push(next);
            }
            if self.score(&set) > self.score(&best) {
                best = set;
            }
        }
        best
    }
}
