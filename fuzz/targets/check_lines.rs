//! The input of `visdev check`.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(verdict) = visdev::__tool::check(data) {
        assert!(!verdict.to_string().contains(|c: char| c.is_control() && c != '\n'));
    }
});
