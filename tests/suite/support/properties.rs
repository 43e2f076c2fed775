//! Helpers for property tests, which check a rule on many random inputs.

use proptest::sample::subsequence;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Generates a `ROCR=...` setting that selects some of the first `cards` GPUs, in any order.
pub fn rocr_masks(cards: usize) -> impl Strategy<Value = String> + Clone {
    let ordinals: Vec<String> = (0..cards).map(|card| card.to_string()).collect();
    subsequence(ordinals, 1..=cards).prop_shuffle().prop_map(|ordinals| format!("ROCR={}", ordinals.join(",")))
}

/// Runs `test` on `cases` random values from `strategy`. The seed is fixed, so every run has the same values.
pub fn check_property<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config { cases, rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
