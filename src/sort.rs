//! One stable sort for the whole library.
//!
//! The standard library compiles 3 to 6 kB of code for each place that sorts, which added up to 5% of `libvisdev.so`.
//! Here every caller sorts positions through the same copy of that code. Use the standard sort where speed matters more.

use std::cmp::Ordering;

pub(crate) trait CompactSort<T> {
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    fn compact_sort(&mut self)
    where
        T: Ord;
}

impl<T> CompactSort<T> for [T] {
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        let swaps = swaps_that_sort(self.len(), &|one, other| key(&self[one]).cmp(&key(&self[other])));
        swaps.into_iter().enumerate().for_each(|(at, other)| self.swap(at, other));
    }

    fn compact_sort(&mut self)
    where
        T: Ord,
    {
        let swaps = swaps_that_sort(self.len(), &|one, other| self[one].cmp(&self[other]));
        swaps.into_iter().enumerate().for_each(|(at, other)| self.swap(at, other));
    }
}

/// For each position in turn, the position to swap it with. `compare` takes the positions of two unsorted items.
#[inline(never)]
fn swaps_that_sort(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources: Vec<usize> = (0..length).collect();
    sources.sort_by(|&one, &other| compare(one, other));
    for at in 0..length {
        // An earlier swap has moved the wanted item, so follow it to where it is now.
        while sources[at] < at {
            sources[at] = sources[sources[at]];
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
