//! Selectors, lists of them, and lists of CPUs.
#![no_main]

use std::sync::LazyLock;

use visdev::{List, NodeFile, PickOptions, Policy, Query, Selector};

static LIST: LazyLock<List> =
    LazyLock::new(|| Query::new().node(NodeFile::open("example:amd").unwrap()).env([("", ""); 0]).run().unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    for selector in Selector::parse_list(text).unwrap_or_default().into_iter().take(4) {
        let _ = LIST.find(&selector);
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
    let _ = LIST.pick(&PickOptions::new().policy(Policy::Closest).cpus(text));
});
