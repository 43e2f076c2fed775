//! Which devices each rank gets.

use super::assignment::{self, Demand};
use super::wishes;
use crate::model::Processors;
use crate::place::offer::{Offer, Spot, first_collision};

/// Every way to use so many cards, whole or by tiles, is tried. No node has more cards with tiles.
const MOST_CONTESTED: usize = 8;

/// For each rank, positions in its offer.
type Choices = Vec<Vec<usize>>;

pub(super) fn choose(offers: &[Offer], processors: &Processors) -> Choices {
    let table = Table::new(offers, processors);
    let as_offered = table.assign(|spot| !spot.is_reserve).unwrap_or_default();
    if collision(offers, &as_offered).is_none() {
        return as_offered;
    }
    let is_apart = |choices: &Choices| collision(offers, choices).is_none();

    // Where one rank sees a card and another a tile of it, the card can serve only one of those kinds.
    let contested = table.cards_where(|spot| !spot.is_whole() && !spot.is_reserve);
    if (1..=MOST_CONTESTED).contains(&contested.len()) {
        let attempt = |by_tiles: u32| {
            let suits = |spot: &Spot| match contested.iter().position(|&card| card == spot.card()) {
                Some(card) => spot.is_whole() == (by_tiles >> card & 1 == 0),
                None => true,
            };
            table.assign(|spot| !spot.is_reserve && suits(spot))
        };
        if let Some(choices) = (0..1 << contested.len()).filter_map(attempt).find(is_apart) {
            return choices;
        }
    }

    // A card that only one rank sees is its own, and stays whole.
    let mut split = table.cards_where(|spot| spot.is_reserve);
    split.retain(|&card| offers.iter().filter(|offer| offer.spots.iter().any(|spot| spot.card() == card)).count() > 1);
    if split.is_empty() {
        return as_offered;
    }
    let by_tiles = table.assign(|spot| if split.contains(&spot.card()) { !spot.is_whole() } else { !spot.is_reserve });
    by_tiles.filter(is_apart).unwrap_or(as_offered)
}

/// Two ranks that share a device, and its key.
pub(in crate::place) fn collision<'a>(offers: &'a [Offer], choices: &[Vec<usize>]) -> Option<(usize, usize, &'a str)> {
    let mut users = Vec::new();
    for (rank, positions) in choices.iter().enumerate() {
        users.extend(positions.iter().map(|&at| (offers[rank].spots[at].key.as_str(), rank)));
    }
    first_collision(users)
}

/// The offers, with one number for each device that any of them has. A map's repeat of a device gets a number of its
/// own, since the user has asked for it.
struct Table<'a> {
    offers: &'a [Offer],
    processors: &'a Processors,
    /// The key that each number stands for.
    keys: Vec<&'a str>,
    /// For each rank, the first rank that offers the same devices.
    leaders: Vec<usize>,
    /// For each such leader, the number of each device in its offer.
    numbers: Vec<Vec<usize>>,
}

impl<'a> Table<'a> {
    fn new(offers: &'a [Offer], processors: &'a Processors) -> Self {
        let mut table = Self { offers, processors, keys: Vec::new(), leaders: Vec::new(), numbers: Vec::new() };
        for (rank, offer) in offers.iter().enumerate() {
            let leads = |&other: &usize| table.leaders[other] == other && offers[other].spots == offer.spots;
            let leader = (0..rank).find(leads).unwrap_or(rank);
            let numbers = if leader == rank { table.number(&offer.spots) } else { Vec::new() };
            table.leaders.push(leader);
            table.numbers.push(numbers);
        }
        table
    }

    fn number(&mut self, spots: &'a [Spot]) -> Vec<usize> {
        let mut is_taken = vec![false; self.keys.len()];
        let mut numbers = Vec::new();
        for spot in spots {
            match (0..is_taken.len()).find(|&known| !is_taken[known] && self.keys[known] == spot.key) {
                Some(known) => {
                    is_taken[known] = true;
                    numbers.push(known);
                }
                None => {
                    numbers.push(self.keys.len());
                    self.keys.push(&spot.key);
                }
            }
        }
        numbers
    }

    /// The cards that some rank offers whole, and of which some rank offers such a part.
    fn cards_where(&self, is_such_a_part: fn(&Spot) -> bool) -> Vec<&'a str> {
        let leading = self.offers.iter().enumerate().filter(|&(rank, _)| self.leaders[rank] == rank);
        let parts = leading.flat_map(|(_, offer)| offer.spots.iter()).filter(|spot| is_such_a_part(spot));
        let mut cards: Vec<&str> = parts.map(Spot::card).collect();
        cards.sort_unstable();
        cards.dedup();
        cards.retain(|card| self.keys.contains(card));
        cards
    }

    /// The best choices among the devices that `is_open` accepts. `None` if that leaves some rank too few.
    fn assign(&self, is_open: impl Fn(&Spot) -> bool) -> Option<Choices> {
        let (mut demands, mut open_positions) = (Vec::new(), Vec::new());
        for (rank, offer) in self.offers.iter().enumerate() {
            let open: Vec<usize> = (0..offer.spots.len()).filter(|&at| is_open(&offer.spots[at])).collect();
            if open.len() < offer.terms.count {
                return None;
            }
            let spots: Vec<&Spot> = open.iter().map(|&at| &offer.spots[at]).collect();
            let costs = wishes::costs(offer, &spots, rank, &self.leaders, self.processors);
            let numbers = open.iter().map(|&at| self.numbers[self.leaders[rank]][at]);
            demands.push(Demand { options: numbers.zip(costs).collect(), count: offer.terms.count });
            open_positions.push(open);
        }
        let taken = assignment::solve(&demands, self.keys.len());
        Some(
            taken.iter().zip(&open_positions).map(|(taken, open)| taken.iter().map(|&at| open[at]).collect()).collect(),
        )
    }
}
