//! Writes the names of GPUs and ranks, so that `content.rs` and `links.rs` use the same names.

use crate::text::{join, with_part};

/// Returns `GPU3` for the card with index 3, or `GPU3.1` for part 1 of that card.
pub fn gpu_name(index: u32, part: Option<u32>) -> String {
    format!("GPU{}", with_part(index, part))
}

/// Names the cards with these ascending indices, as in `GPU0-GPU3,GPU8`.
pub fn gpu_ranges(indices: impl IntoIterator<Item = u32>) -> String {
    ranges(indices.into_iter().map(|index| index as usize), |index| gpu_name(index as u32, None))
}

/// Returns "rank 3" or "ranks 0-2", or `None` for no ranks.
pub fn name_ranks(ranks: &[usize]) -> Option<String> {
    match ranks {
        [] => None,
        [rank] => Some(format!("rank {rank}")),
        _ => Some(format!("ranks {}", number_ranges(ranks.iter().copied()))),
    }
}

/// Writes ascending numbers with ranges, as in `0-3,8`.
pub fn number_ranges(numbers: impl Iterator<Item = usize>) -> String {
    ranges(numbers, |number| number.to_string())
}

/// Joins the names of ascending numbers with commas. Three or more consecutive numbers are written as a range.
fn ranges(numbers: impl Iterator<Item = usize>, name: impl Fn(usize) -> String) -> String {
    let numbers: Vec<usize> = numbers.collect();
    let span = |run: &[usize]| match *run {
        [first, _, .., last] => format!("{}-{}", name(first), name(last)),
        _ => join(run.iter().copied().map(&name), ","),
    };
    join(numbers.chunk_by(|a, b| a + 1 == *b).map(span), ",")
}
