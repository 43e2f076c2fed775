//! What one rank brings to a plan, and the line of text that carries it to the others.
//!
//! ```text
//! offer1;closest;1;0;0;0-19;0-79;0-1 0000:06:00.0;0;;0;0-19,40-59;0 0000:07:00.0;1;;0;0-19,40-59;0
//! ```
//! The first word has the terms, the affinity and the allowance, and each further word a device.

use std::fmt;
use std::rc::Rc;

use super::options::Policy;
use crate::model::{Allowance, CpuSet, Home, limits};
use crate::text::{decimal, is_printable};

const VERSION: &str = "offer1";

#[derive(Clone)]
pub(super) struct Offer {
    /// The devices that it can take, in its own order. A map may repeat one.
    pub spots: Rc<[Spot]>,
    pub terms: Terms,
    /// The CPUs that it is bound to; none if that is not known.
    pub affinity: CpuSet,
    pub allowance: Allowance,
}

/// A device, as every rank can know it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Spot {
    pub key: String,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub home: Home,
    /// A tile of an offered card, which is taken only if that keeps ranks from sharing.
    pub is_reserve: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Terms {
    pub policy: Policy,
    /// How many devices it takes.
    pub count: usize,
    /// The user gave the devices and their order.
    pub is_map: bool,
    pub may_share: bool,
}

/// Whether two [keys](crate::Device::key) from one host are the same device, or a card and a part of it.
///
/// ```
/// assert!(visdev::keys_collide("0000:18:00.0", "0000:18:00.0/1"));
/// assert!(!visdev::keys_collide("0000:18:00.0/0", "0000:18:00.0/1"));
/// ```
pub fn keys_collide(one: &str, other: &str) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    longer.strip_prefix(shorter).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Two of these ranks whose keys collide, and the first one's key.
pub(super) fn first_collision(mut users: Vec<(&str, usize)>) -> Option<(usize, usize, &str)> {
    // A card sorts just before its parts.
    users.sort_unstable();
    let pair = users.windows(2).find(|pair| keys_collide(pair[0].0, pair[1].0))?;
    Some((pair[0].1, pair[1].1, pair[0].0))
}

impl Spot {
    /// The key of its card.
    pub(super) fn card(&self) -> &str {
        self.key.split('/').next().unwrap_or_default()
    }

    pub(super) fn is_whole(&self) -> bool {
        !self.key.contains('/')
    }

    fn parse(word: &str) -> Option<Self> {
        let [key, index, part, numa, cpus, is_reserve] = fields(word)?;
        let number = |text: &str| if text.is_empty() { Some(None) } else { decimal(text).map(Some) };
        let home = Home { numa: number(numa)?, cpus: CpuSet::parse(cpus)? };
        let key = (!key.is_empty() && is_printable(key.as_bytes())).then(|| key.to_owned())?;
        Some(Self { key, index: number(index)?, part: number(part)?, home, is_reserve: flag(is_reserve)? })
    }
}

impl Offer {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        let [version, policy, count, is_map, may_share, affinity, cpus, memory] = fields(words.next()?)?;
        let terms = Terms {
            policy: policy.parse().ok()?,
            count: decimal(count)?,
            is_map: flag(is_map)?,
            may_share: flag(may_share)?,
        };
        let allowance = Allowance { cpus: CpuSet::parse(cpus)?, memory: CpuSet::parse(memory)? };
        let spots: Vec<Spot> = words.take(limits::SELECTION).map(Spot::parse).collect::<Option<_>>()?;
        let offered = spots.iter().filter(|spot| !spot.is_reserve).count();
        let offer = Self { spots: spots.into(), terms, affinity: CpuSet::parse(affinity)?, allowance };
        (version == VERSION && (1..=offered).contains(&terms.count)).then_some(offer)
    }
}

fn fields<const N: usize>(word: &str) -> Option<[&str; N]> {
    word.splitn(N + 1, ';').collect::<Vec<_>>().try_into().ok()
}

fn flag(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then(|| text == "1")
}

/// The inverse of `parse`.
impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Terms { policy, count, is_map, may_share } = self.terms;
        write!(f, "{VERSION};{policy};{count};{};{}", u8::from(is_map), u8::from(may_share))?;
        write!(f, ";{};{};{}", self.affinity, self.allowance.cpus, self.allowance.memory)?;
        for Spot { key, index, part, home, is_reserve } in &*self.spots {
            let [index, part, numa] =
                [index, part, &home.numa].map(|fact| fact.map_or(String::new(), |n| n.to_string()));
            write!(f, " {key};{index};{part};{numa};{};{}", home.cpus, u8::from(*is_reserve))?;
        }
        Ok(())
    }
}
