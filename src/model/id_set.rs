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

/// Marks an [`IdSet`] as a set of CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cpus;
/// Marks an [`IdSet`] as a set of NUMA nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NumaNodes;
/// Marks an [`IdSet`] as a set of GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Gpus;

/// A set of numbers, stored as ascending ranges with gaps between them. `Kind` only tells the kinds of set apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct IdSet<Kind>(Vec<Range<u32>>, PhantomData<Kind>);

impl<Kind> IdSet<Kind> {
    pub(crate) const EMPTY: Self = Self(Vec::new(), PhantomData);

    /// Builds a set from ranges in any order. Ranges that overlap or are adjacent are merged.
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

    /// Parses a list such as `0-7,64-71`. Returns `None` if the list is malformed or has a number above 65535.
    ///
    /// An empty string gives the empty set. The kernel writes that for a NUMA node with no CPUs.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let parse_id = |digits: &str| parse_decimal::<u16>(digits.trim_ascii()).map(u32::from);
        let mut ranges = Vec::new();
        for span in text.split_terminator(',') {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let (first, last) = (parse_id(first)?, parse_id(last)?);
            if first > last {
                return None;
            }
            ranges.push(first..last + 1);
        }
        Some(Self::from_ranges(ranges))
    }

    /// Parses a bitmap of 32-bit words in hex, with the most significant word first. `000000ff,ffff0000` is 16-39.
    pub(crate) fn from_hex_bitmap(text: &str) -> Option<Self> {
        let mut ids = Vec::new();
        for (position, word) in text.rsplit(',').enumerate() {
            let first_id = u32::from(u16::try_from(32 * position).ok()?);
            let bits = u32::from_str_radix(word, 16).ok()?;
            ids.extend((0..32).filter(|bit| (bits >> bit) & 1 == 1).map(|bit| first_id + bit));
        }
        Some(ids.into_iter().collect())
    }

    /// Returns the numbers in ascending order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    pub(crate) fn contains(&self, id: u32) -> bool {
        self.first_range_ending_after(id).is_some_and(|range| range.contains(&id))
    }

    /// Returns the range that contains `id`, or otherwise the first range above `id`.
    fn first_range_ending_after(&self, id: u32) -> Option<&Range<u32>> {
        self.0.get(self.0.partition_point(|range| range.end <= id))
    }

    /// Returns the ranges of numbers that are in both sets, in ascending order.
    fn common_ranges(&self, other: &Self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().flat_map(|ours| {
            let first = other.0.partition_point(|theirs| theirs.end <= ours.start);
            let overlapping = other.0[first..].iter().take_while(|theirs| theirs.start < ours.end);
            overlapping.map(|theirs| theirs.start.max(ours.start)..theirs.end.min(ours.end))
        })
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        Self(self.common_ranges(other).collect(), PhantomData)
    }

    /// Returns the numbers that are in this set but not in `other`.
    pub(crate) fn difference(&self, other: &Self) -> Self {
        // The complement of `other` consists of the gaps before, between and after its ranges.
        let gap_starts = [0].into_iter().chain(other.0.iter().map(|range| range.end));
        let gap_ends = other.0.iter().map(|range| range.start).chain([u32::MAX]);
        let complement = Self(gap_starts.zip(gap_ends).map(|(start, end)| start..end).collect(), PhantomData);
        self.intersection(&complement)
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

    /// Returns how many numbers are in both sets, without allocating.
    pub(crate) fn intersection_len(&self, other: &Self) -> usize {
        self.common_ranges(other).map(|range| range.len()).sum()
    }

    /// Returns whether the sets have nothing in common. An empty set stands for "unknown" here, and gives `false`.
    pub(crate) fn is_known_disjoint(&self, other: &Self) -> bool {
        !self.is_empty() && !other.is_empty() && !self.intersects(other)
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        self.intersection_len(other) == self.len()
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        self.0
            .iter()
            .any(|ours| other.first_range_ending_after(ours.start).is_some_and(|theirs| theirs.start < ours.end))
    }
}

impl CpuSet {
    /// Guesses which CPUs share a core. This is the fallback when the kernel does not list thread siblings.
    ///
    /// In a set of two ranges of equal length, such as `0-15,64-79`, the second range is assumed to hold the first
    /// one's hyperthreads, so the cores are `0,64`, `1,65` and so on. In any other set, each CPU is its own core.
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
    fn from_iter<I: IntoIterator<Item = u32>>(ids: I) -> Self {
        Self::from_ranges(ids.into_iter().map(|id| id..id + 1).collect())
    }
}

#[cfg(feature = "cli")]
impl serde::Serialize for CpuSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for CpuSet {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("a list of CPUs is malformed"))
    }
}

/// Writes the list format that [`IdSet::parse`] reads.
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
