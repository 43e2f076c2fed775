//! A stable sort that adds little machine code for each caller.
//!
//! The standard library compiles 3 to 6 kB of code for each place that sorts, which would be 5% of `libvisdev.so`.
//! Here, all callers share one copy of the standard sort, which sorts positions and compares them through a `dyn`
//! callback. Use the standard sort directly where speed matters more than size.

use std::cmp::Ordering;

/// Replacements for the slice methods `sort_by_key` and `sort`, with the same results.
pub(crate) trait CompactSort<T> {
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    fn compact_sort(&mut self)
    where
        T: Ord;
}

impl<T> CompactSort<T> for [T] {
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let swaps = swaps_that_sort(self.len(), &|one, other| key(&self[one]).cmp(&key(&self[other])));
        swaps.into_iter().enumerate().for_each(|(position, other)| self.swap(position, other));
    }

    fn compact_sort(&mut self)
    where
        T: Ord,
    {
        let swaps = swaps_that_sort(self.len(), &|one, other| self[one].cmp(&self[other]));
        swaps.into_iter().enumerate().for_each(|(position, other)| self.swap(position, other));
    }
}

/// Returns the swaps that sort a slice of `length` items: for each position in turn, the position to swap it with.
/// `compare` takes the positions of two items in the unsorted slice.
///
/// For `[c, a, b]`, sorting the positions gives `[1, 2, 0]`, which says where each item of the result comes from.
/// Position 0 swaps with 1, giving `[a, c, b]`, and position 1 swaps with 2, giving `[a, b, c]`. Position 2 needs the
/// item that started at 0, which those swaps have moved to 1 and then to 2. The result is therefore `[1, 2, 2]`.
#[inline(never)]
fn swaps_that_sort(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources: Vec<usize> = (0..length).collect();
    sources.sort_by(|&one, &other| compare(one, other));
    for position in 0..length {
        // If the item started at an earlier position, a swap has moved it. Follow the swaps to where the item is now.
        while sources[position] < position {
            sources[position] = sources[sources[position]];
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::CompactSort;

    proptest::proptest! {
        #[test]
        fn it_sorts_as_the_standard_stable_sort_does(mut items: Vec<(u8, u8)>) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0 % 8);
            items.compact_sort_by_key(|item| item.0 % 8);
            assert_eq!(items, expected);
            expected.sort();
            items.compact_sort();
            assert_eq!(items, expected);
        }
    }
}
