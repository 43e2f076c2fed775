//! The input of `visdev check`.
#![no_main]

use std::io::Read;

use visdev::__tool::{Job, Rules, judge};

fn verdict(log: impl std::io::BufRead, rules: Rules) -> Option<String> {
    let mut job = Job::default();
    job.read(None, log).ok()?;
    Some(judge(job, rules).to_string())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, shift, log @ ..] = data else { return };
    let rules = Rules { may_share: choice & 1 != 0, is_strict: choice & 2 != 0 };
    let Some(text) = verdict(log, rules) else { return };
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    // A long start of the first line puts the log across the edge of a window, and must change nothing.
    if choice & 4 != 0 {
        let blanks = vec![b' '; (usize::from(choice >> 3) << 15 | 1 << 15) - 4 * usize::from(*shift)];
        assert_eq!(verdict(blanks.chain(log), rules), Some(text));
    }
});
