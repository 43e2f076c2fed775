//! The plan: from each local rank's offer to its devices, CPUs and memory. The same offers give the same plan.

mod assignment;
pub(super) mod closest;
pub(super) mod cpus;
mod devices;
mod wishes;

use super::offer::{Offer, Spot};
use crate::model::{CpuSet, Processors};
use cpus::{Grant, Pool};

pub(super) use devices::collision;

/// What one rank gets.
pub(super) struct Seat {
    /// Its devices, as ascending positions in its offer.
    pub positions: Vec<usize>,
    pub grant: Grant,
}

pub(super) fn plan(offers: &[Offer], processors: &Processors) -> Vec<Seat> {
    let chosen = devices::choose(offers, processors);

    // A rank claims a share of the CPUs near each of its devices, but only one of the same CPUs.
    let mut claims: Vec<(Option<u32>, Option<u32>, usize, usize)> = Vec::new();
    for (rank, positions) in chosen.iter().enumerate() {
        let spots = &offers[rank].spots;
        for (nth, &at) in positions.iter().enumerate() {
            if positions[..nth].iter().all(|&earlier| spots[earlier].home != spots[at].home) {
                claims.push((spots[at].index, spots[at].part, rank, at));
            }
        }
    }
    claims.sort_unstable();
    let pool = |&(_, _, rank, at): &(_, _, usize, usize)| {
        Pool::near(&offers[rank].spots[at].home, &offers[rank].allowance, processors)
    };
    let grants = cpus::divide(&claims.iter().map(pool).collect::<Vec<_>>(), processors);

    let mut seats: Vec<Seat> =
        chosen.into_iter().map(|positions| Seat { positions, grant: Grant::default() }).collect();
    for (&(_, _, rank, _), grant) in claims.iter().zip(grants) {
        seats[rank].grant.add(&grant);
    }
    seats
}

impl Seat {
    pub(super) fn spots<'a>(&'a self, offer: &'a Offer) -> impl Iterator<Item = &'a Spot> {
        self.positions.iter().map(|&at| &offer.spots[at])
    }

    /// Whether its CPUs are known, and none of them is near any of its devices.
    pub(super) fn is_far(&self, offer: &Offer) -> bool {
        let near = CpuSet::union(self.spots(offer).map(|spot| &spot.home.cpus));
        !offer.affinity.is_empty() && !near.is_empty() && near.overlap(&offer.affinity) == 0
    }
}
