//! The input of `visdev check`.
#![no_main]

#[path = "../../src/bin/visdev/check/input.rs"]
mod input;
#[path = "../../src/bin/visdev/check/report.rs"]
mod report;
#[path = "../../src/bin/visdev/check/text.rs"]
mod text;
#[path = "../../src/bin/visdev/words.rs"]
mod words;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(job) = input::read(data) {
        assert!(!report::judge(job).to_string().contains(|c: char| c.is_control() && c != '\n'));
    }
});
