//! Chooses sets of GPUs that are well linked, for ranks that take several.
//!
//! On a Frontier node, GPUs 0 and 1 have four XGMI links between them, as do 2 and 3, while 1 and 2 have none. If GPU 0
//! is taken, a rank that asks for two GPUs therefore gets 2 and 3, and not 1 and 2.

use std::fmt;

use crate::model::{Device, Key, Link};
use crate::text::parse_decimal;

/// How many links run side by side between two cards.
#[derive(Clone)]
pub(crate) struct LinkWidth {
    pub(super) one: Key,
    pub(super) other: Key,
    pub(super) width: u32,
}

impl LinkWidth {
    /// Each link among `cards` once. `links` has each card's links, whose peers are positions in `cards`.
    ///
    /// The result is empty if all the pairs are linked alike, as through NVSwitches, since no set is then the best.
    pub(crate) fn among(cards: &[&Device], links: &[Option<Vec<Link>>]) -> Vec<Self> {
        let mut widths = Vec::new();
        for (at, (card, links)) in cards.iter().zip(links).enumerate() {
            for link in links.iter().flatten().filter(|link| link.peer > at) {
                widths.push(Self {
                    one: Key::from_device(card),
                    other: Key::from_device(cards[link.peer]),
                    width: link.count.unwrap_or(1),
                });
            }
        }
        let pairs = cards.len() * cards.len().saturating_sub(1) / 2;
        if widths.len() == pairs && widths.iter().all(|link| link.width == widths[0].width) {
            widths.clear();
        }
        widths
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (one, rest) = text.split_once('~')?;
        let (other, width) = rest.split_once('~')?;
        Some(Self { one: Key::parse(one)?, other: Key::parse(other)?, width: parse_decimal(width)? })
    }
}

/// The inverse of `parse`.
impl fmt::Display for LinkWidth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}~{}~{}", self.one.as_str(), self.other.as_str(), self.width)
    }
}

/// The width of the link between each pair of devices, indexed by the devices' numbers.
pub(super) struct LinkMatrix(Vec<Vec<u32>>);

impl LinkMatrix {
    /// `None` if none of the links is between two of these devices.
    pub(super) fn new<'a>(keys: &[&Key], links: impl Iterator<Item = &'a LinkWidth>) -> Option<Self> {
        let (number, mut matrix) = (|key: &Key| keys.iter().position(|known| *known == key), None);
        for link in links {
            let Some((one, other)) = number(&link.one).zip(number(&link.other)) else { continue };
            let Self(widths) = matrix.get_or_insert_with(|| Self(vec![vec![0; keys.len()]; keys.len()]));
            (widths[one][other], widths[other][one]) = (link.width, link.width);
        }
        matrix
    }

    /// How many links lead from `device` to the devices of `set`.
    fn towards(&self, set: &[usize], device: usize) -> u64 {
        set.iter().map(|&its| u64::from(self.0[its][device])).sum()
    }

    /// How many ends of links lie inside `set`.
    pub(super) fn inside(&self, set: &[usize]) -> u64 {
        set.iter().map(|&device| self.towards(set, device)).sum()
    }

    /// The set of `count` of `devices` with the most links inside it. The `usual` set wins a tie.
    ///
    /// A set is grown from each device in turn, always by the device with the most links to it. Trying every set would
    /// take too long with 16 GPUs or more.
    pub(super) fn best_set(&self, devices: &[usize], count: usize, usual: Vec<usize>) -> Vec<usize> {
        let mut best = usual;
        for &seed in devices {
            let mut set = vec![seed];
            while set.len() < count {
                let others = devices.iter().copied().rev().filter(|device| !set.contains(device));
                let Some(next) = others.max_by_key(|&device| self.towards(&set, device)) else { break };
                set.push(next);
            }
            if self.inside(&set) > self.inside(&best) {
                best = set;
            }
        }
        best
    }
}
