//! What each device costs a rank under its policy.

use super::closest;
use crate::model::Processors;
use crate::place::offer::{Offer, Spot};
use crate::place::options::Policy;

/// One cost for each of `spots`. `leaders` has an entry for each rank, which is the same where the offered devices are.
pub(super) fn costs(
    offer: &Offer,
    spots: &[&Spot],
    rank: usize,
    leaders: &[usize],
    processors: &Processors,
) -> Vec<u8> {
    if offer.terms.policy == Policy::Closest {
        return closest::distances(&offer.affinity, spots, processors);
    }
    let bundles = bundles(spots, offer.terms.count, offer.terms.is_map);
    let wished = match offer.terms.policy {
        Policy::Block => rank * bundles.len() / leaders.len().max(bundles.len()),
        Policy::Spread => {
            let alike = |ranks: &[usize]| ranks.iter().filter(|&&leader| leader == leaders[rank]).count();
            let firsts: Vec<&Spot> = bundles.iter().map(|bundle| spots[bundle[0]]).collect();
            let chosen = spread(&firsts, alike(leaders));
            chosen[alike(&leaders[..rank]) % chosen.len()]
        }
        _ => rank % bundles.len(),
    };
    (0..spots.len()).map(|at| u8::from(!bundles[wished].contains(&at))).collect()
}

/// Groups of `count` neighbours, in the order of the list: on one card if possible, else near the same CPUs, else
/// next to each other by index. A map is cut up as it stands. Some devices may be left over.
fn bundles(spots: &[&Spot], count: usize, is_map: bool) -> Vec<Vec<usize>> {
    let mut rest: Vec<usize> = (0..spots.len()).collect();
    if is_map || count == 1 {
        return rest.chunks_exact(count).map(<[usize]>::to_vec).collect();
    }
    rest.sort_unstable_by_key(|&at| (spots[at].index, spots[at].part, at));
    let bonds: [fn(&Spot, &Spot) -> bool; 3] = [|a, b| a.card() == b.card(), |a, b| a.home == b.home, |_, _| true];
    let mut by_start = vec![Vec::new(); spots.len()];
    for are_bound in bonds {
        let mut left_over = Vec::new();
        for run in rest.chunk_by(|&a, &b| are_bound(spots[a], spots[b])) {
            for bundle in run.chunks(count) {
                match bundle.iter().min() {
                    Some(&start) if bundle.len() == count => by_start[start] = bundle.to_vec(),
                    _ => left_over.extend_from_slice(bundle),
                }
            }
        }
        rest = left_over;
    }
    by_start.into_iter().filter(|bundle| !bundle.is_empty()).collect()
}

/// Ascending positions for `ranks` ranks: as even as possible over the NUMA nodes, and then over the cards.
fn spread(spots: &[&Spot], ranks: usize) -> Vec<usize> {
    let all = 0..spots.len();
    if ranks >= spots.len() {
        return all.collect();
    }
    // Counting with the bits reversed gives 0, 2, 1, 3, which keeps ranks off neighbours that may share a switch.
    let turn = |at: usize| spots[..at].iter().filter(|other| other.home == spots[at].home).count().reverse_bits();
    let turns: Vec<usize> = all.clone().map(turn).collect();
    let (mut at_home, mut on_card) = (vec![0; spots.len()], vec![0; spots.len()]);
    let mut is_taken = vec![false; spots.len()];
    for _ in 0..ranks {
        let free = all.clone().filter(|&at| !is_taken[at]);
        let Some(next) = free.min_by_key(|&at| (at_home[at], on_card[at], turns[at])) else { break };
        is_taken[next] = true;
        for at in all.clone() {
            at_home[at] += usize::from(spots[at].home == spots[next].home);
            on_card[at] += usize::from(spots[at].card() == spots[next].card());
        }
    }
    all.filter(|&at| is_taken[at]).collect()
}
