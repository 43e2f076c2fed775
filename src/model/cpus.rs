//! Sets of CPUs, in the kernel's list form.

use std::ops::Range;

use super::digits::{push_number, read_number};
use super::sort::Arrange;

/// Ascending ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CpuSet(Vec<Range<u32>>);

impl CpuSet {
    pub(crate) fn from_ranges(mut ranges: Vec<Range<u32>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.arrange_by(|range| range.start);
        ranges.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    pub(crate) fn from_cpus(cpus: impl IntoIterator<Item = u32>) -> Self {
        Self::from_ranges(cpus.into_iter().map(|cpu| cpu..cpu + 1).collect())
    }

    /// Reads `0-7,64-71`. The kernel writes nothing for a NUMA node without CPUs.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let cpu = |digits: &[u8]| u16::try_from(read_number::<10>(digits.trim_ascii())?).ok().map(u32::from);
        let mut ranges = Vec::new();
        for span in text.as_bytes().split_inclusive(|&byte| byte == b',') {
            let span = span.strip_suffix(b",").unwrap_or(span);
            let (first, last) = match span.iter().position(|&byte| byte == b'-') {
                Some(dash) => (cpu(&span[..dash])?, cpu(&span[dash + 1..])?),
                None => (cpu(span)?, cpu(span)?),
            };
            ranges.push((first <= last).then_some(first..last + 1)?);
        }
        Some(Self::from_ranges(ranges))
    }

    /// The inverse of `parse`.
    pub(crate) fn text(&self) -> String {
        let mut text = String::with_capacity(24);
        for range in &self.0 {
            text.extend((!text.is_empty()).then_some(','));
            push_number::<10>(&mut text, range.start);
            if range.len() > 1 {
                text.push('-');
                push_number::<10>(&mut text, range.end - 1);
            }
        }
        text
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many CPUs are in both sets.
    pub(crate) fn overlap(&self, other: &Self) -> usize {
        let within = |range: &Range<u32>| -> usize {
            let first = other.0.partition_point(|theirs| theirs.end <= range.start);
            let touching = other.0[first..].iter().take_while(|theirs| theirs.start < range.end);
            touching.map(|theirs| (theirs.start.max(range.start)..theirs.end.min(range.end)).len()).sum()
        };
        self.0.iter().map(within).sum()
    }

    /// Piece `position` when each range is cut into `pieces`, which keeps a core's threads together.
    /// Ranges too short to cut, as in `0,2,4,6`, are dealt out as one sequence.
    pub(crate) fn share(&self, position: usize, pieces: usize) -> Self {
        let cut = |length: usize| length * position / pieces..length * (position + 1) / pieces;
        let (mut ranges, mut loose) = (Vec::new(), Vec::new());
        for range in &self.0 {
            if range.len() < pieces {
                loose.extend(range.clone());
            } else {
                let piece = cut(range.len());
                ranges.push(range.start + piece.start as u32..range.start + piece.end as u32);
            }
        }
        ranges.extend(loose[cut(loose.len())].iter().map(|&cpu| cpu..cpu + 1));
        Self::from_ranges(ranges)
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
        assert_eq!(set("8-9,0-3,4,2").text(), "0-4,8-9");
        assert_eq!(CpuSet::parse("3-1"), None);
        assert_eq!(CpuSet::parse("0-4000000000"), None);
    }

    #[test]
    fn shares_keep_threads_together() {
        assert_eq!(set("48-63,112-127").share(1, 2).text(), "56-63,120-127");
        assert_eq!(set("0,2,4,6").share(0, 2).text(), "0,2");
    }

    #[test]
    fn overlap_counts_common_cpus() {
        assert_eq!(set("0-7,16-23").overlap(&set("6-17,23,40")), 5);
    }
}
