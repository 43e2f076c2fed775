//! The ranks that should have a pick and have none.

use std::collections::BTreeMap;

use super::job::{LoggedPick, TextId};
use super::verdict::MOST_NAMED;

/// How many the jobs lack, and the first of them. Each job counts its ranks from 0.
pub(super) fn in_jobs(picks: &mut [LoggedPick], sizes: &BTreeMap<Option<TextId>, Option<u32>>) -> (usize, Vec<u32>) {
    picks.sort_unstable_by_key(|pick| pick.job);
    let (mut count, mut first) = (0, Vec::new());
    for of_one_job in picks.chunk_by(|a, b| a.job == b.job) {
        let (missing, named) = in_job(of_one_job, sizes[&of_one_job[0].job]);
        count += missing;
        first.extend(named.into_iter().take(MOST_NAMED - first.len()));
    }
    (count, first)
}

/// How many one job lacks, and the first of them. With no `size`, the highest rank shows how many there are at least.
/// A pick that does not say its rank stands for some rank, though not a known one.
fn in_job(picks: &[LoggedPick], size: Option<u32>) -> (usize, Vec<u32>) {
    let mut ranks: Vec<u32> = picks.iter().filter_map(|pick| pick.rank).collect();
    let unnumbered = picks.len() - ranks.len();
    ranks.sort_unstable();
    ranks.dedup();
    let size = size.or(ranks.last().copied().map(|last| last.saturating_add(1))).unwrap_or(0);
    let missing = (size as usize).saturating_sub(ranks.partition_point(|&rank| rank < size) + unnumbered);
    let named = if unnumbered == 0 { missing.min(MOST_NAMED) } else { 0 };
    (missing, (0..size).filter(|rank| ranks.binary_search(rank).is_err()).take(named).collect())
}

/// How many one node lacks. Each of its containers may have a launcher of its own, which counts from 0 again.
pub(super) fn on_node(picks: &[LoggedPick]) -> usize {
    let mut numbers: Vec<(u32, u32)> =
        picks.iter().filter_map(|pick| Some((pick.local_size?, pick.local_rank))).collect();
    numbers.sort_unstable();
    let lacking = |of_one_size: &[(u32, u32)]| {
        let launchers = of_one_size.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(0);
        (launchers * of_one_size[0].0 as usize).saturating_sub(of_one_size.len())
    };
    numbers.chunk_by(|a, b| a.0 == b.0).map(lacking).sum()
}
