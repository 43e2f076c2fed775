//! Sets of CPUs, of NUMA nodes and of GPUs, written in the kernel's list format, as in `0-7,64-71`.
//!
//! The three kinds share one implementation, [`IdSet`], but are distinct types, so that they cannot be mixed up.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::text::parse_decimal;

/// A set of logical CPUs (hardware threads), by the kernel's CPU numbers.
pub(crate) type CpuSet = IdSet<Cpus>;
/// A set of NUMA nodes, by the kernel's node numbers.
pub(crate) type NodeSet = IdSet<NumaNodes>;
/// A set of the node's GPUs, by their positions in `Topology::devices`.
pub(crate) type GpuSet = IdSet<Gpus>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cpus;
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NumaNodes;
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Gpus;

/// A set of numbers, stored as ascending ranges with gaps between them. `Kind` only tells the kinds of set apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct IdSet<Kind>(Vec<Range<u32>>, PhantomData<Kind>);

impl<Kind> IdSet<Kind> {
    pub(crate) const EMPTY: Self = Self(Vec::new(), PhantomData);

    pub(crate) fn from_ranges(mut ranges: Vec<Range<u32>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges, PhantomData)
    }

    /// Reads `0-7,64-71`. The kernel writes nothing for a NUMA node without CPUs.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let cpu = |digits: &str| parse_decimal::<u16>(digits.trim_ascii()).map(u32::from);
        let mut ranges = Vec::new();
        for span in text.split_terminator(',') {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let (first, last) = (cpu(first)?, cpu(last)?);
            if first > last {
                return None;
            }
            ranges.push(first..last + 1);
        }
        Some(Self::from_ranges(ranges))
    }

    /// Reads a mask of 32-bit words in hex, the highest first, as in `000000ff,ffff0000`.
    pub(crate) fn from_mask(text: &str) -> Option<Self> {
        let mut cpus = Vec::new();
        for (at, word) in text.rsplit(',').enumerate() {
            let (first, bits) = (u16::try_from(32 * at).ok()?, u32::from_str_radix(word, 16).ok()?);
            cpus.extend((0..32).filter(|bit| bits >> bit & 1 == 1).map(|bit| u32::from(first) + bit));
        }
        Some(cpus.into_iter().collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub(crate) fn contains(&self, cpu: u32) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= cpu)).is_some_and(|range| range.contains(&cpu))
    }

    /// The ranges that both sets have, ascending.
    fn common(&self, other: &Self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().flat_map(|ours| {
            let first = other.0.partition_point(|theirs| theirs.end <= ours.start);
            let touching = other.0[first..].iter().take_while(|theirs| theirs.start < ours.end);
            touching.map(|theirs| theirs.start.max(ours.start)..theirs.end.min(ours.end))
        })
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        Self(self.common(other).collect(), PhantomData)
    }

    pub(crate) fn difference(&self, other: &Self) -> Self {
        let starts = [0].into_iter().chain(other.0.iter().map(|range| range.end));
        let ends = other.0.iter().map(|range| range.start).chain([u32::MAX]);
        self.intersection(&Self(starts.zip(ends).map(|(start, end)| start..end).collect(), PhantomData))
    }

    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Kind: 'a,
    {
        Self::from_ranges(sets.into_iter().flat_map(|set| set.0.iter().cloned()).collect())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many CPUs are in both sets.
    pub(crate) fn intersection_len(&self, other: &Self) -> usize {
        self.common(other).map(|range| range.len()).sum()
    }

    /// Whether both sets are known, and have nothing in common.
    pub(crate) fn is_known_disjoint(&self, other: &Self) -> bool {
        !self.is_empty() && !other.is_empty() && !self.intersects(other)
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        let next_after = |cpu: u32| other.0.get(other.0.partition_point(|theirs| theirs.end <= cpu));
        self.0.iter().any(|ours| next_after(ours.start).is_some_and(|theirs| theirs.start < ours.end))
    }
}

impl CpuSet {
    /// A guess at the cores, for where the kernel names no thread siblings: two ranges of equal length are each
    /// other's threads, and otherwise each CPU is a core.
    pub(crate) fn guess_cores(&self) -> Vec<Self> {
        match &self.0[..] {
            [low, high] if low.len() == high.len() => {
                low.clone().zip(high.clone()).map(|(one, other)| Self::from_iter([one, other])).collect()
            }
            _ => self.iter().map(|cpu| Self::from_iter([cpu])).collect(),
        }
    }
}

impl<Kind> FromIterator<u32> for IdSet<Kind> {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::from_ranges(cpus.into_iter().map(|cpu| cpu..cpu + 1).collect())
    }
}

#[cfg(feature = "cli")]
impl serde::Serialize for CpuSet {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for CpuSet {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?).ok_or_else(|| serde::de::Error::custom("a list of CPUs is garbled"))
    }
}

/// The inverse of `parse`.
impl<Kind> fmt::Display for IdSet<Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if position == 0 { "" } else { "," }, range.start)?;
            if range.len() > 1 {
                write!(f, "-{}", range.end - 1)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> CpuSet {
        CpuSet::parse(text).unwrap()
    }

    #[test]
    fn lists_are_sorted_and_merged() {
        assert_eq!(set("8-9,0-3,4,2").to_string(), "0-4,8-9");
        assert_eq!(CpuSet::parse("3-1"), None);
        assert_eq!(CpuSet::parse("0-4000000000"), None);
    }

    #[test]
    fn sets_are_intersected_and_subtracted() {
        assert_eq!(set("0-7,16-23").intersection(&set("6-17,23,40")).to_string(), "6-7,16-17,23");
        assert_eq!(set("0-7,16-23").difference(&set("0,6-17,23,40")).to_string(), "1-5,18-22");
    }

    #[test]
    fn overlap_counts_common_cpus() {
        assert_eq!(set("0-7,16-23").intersection_len(&set("6-17,23,40")), 5);
    }
}
