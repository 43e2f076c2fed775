//! Whole node files.
#![no_main]

mod exercise;

use visdev::{NodeFile, Query};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(node) = NodeFile::from_json(data) {
        assert_eq!(NodeFile::from_json(node.to_json().as_bytes()).as_ref(), Ok(&node));
        Query::new().node(node).env([("", ""); 0]).run_all().unwrap().iter().for_each(exercise::exercise);
    }
});
