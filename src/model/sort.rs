//! A stable sort that is compiled once. Each use of `std`'s adds some 4 kB to a library that every rank loads.

use std::cmp::Ordering;

pub(crate) trait Arrange<T> {
    fn arrange_with(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn arrange_by<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.arrange_with(|one, other| key(one).cmp(&key(other)));
    }

    fn arrange(&mut self)
    where
        T: Ord + Copy,
    {
        self.arrange_by(|&item| item);
    }
}

impl<T> Arrange<T> for [T] {
    fn arrange_with(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        for (one, other) in swaps(self.len(), &|a, b| compare(&self[a], &self[b])) {
            self.swap(one, other);
        }
    }
}

/// The swaps that put `length` items in order.
#[inline(never)]
fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    if (1..length).all(|at| compare(at - 1, at).is_le()) {
        return Vec::new();
    }
    let mut sources: Vec<usize> = (0..length).collect();
    sources.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    let mut swaps = Vec::with_capacity(length);
    for start in 0..length {
        let mut at = start;
        while sources[at] != start {
            let source = std::mem::replace(&mut sources[at], at);
            swaps.push((at, source));
            at = source;
        }
        sources[at] = at;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use super::Arrange;

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn agrees_with_the_stable_sort_of_std(mut items: Vec<(u8, u8)>) {
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0 % 8);
            items.arrange_by(|item| item.0 % 8);
            proptest::prop_assert_eq!(items, expected);
        }
    }
}
