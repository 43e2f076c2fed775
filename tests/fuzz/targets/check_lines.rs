//! The input of `visdev check`.
#![no_main]

use tempfile::NamedTempFile;

/// What the program prints on a log, unless it takes that for bad input.
fn verdict(log: &[u8], flags: &[&str]) -> Option<String> {
    let (input, output) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    std::fs::write(&input, log).unwrap();
    rustix::stdio::dup2_stdin(&input).unwrap();
    rustix::stdio::dup2_stdout(&output).unwrap();
    let status = visdev::__main([&["visdev", "check", "/dev/stdin"], flags].concat().iter().map(Into::into).collect());
    (status <= 1).then(|| std::fs::read_to_string(&output).unwrap())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, shift, log @ ..] = data else { return };
    let flags: &[&str] = [&[][..], &["--share"], &["--strict"], &["--share", "--strict"]][usize::from(choice & 3)];
    let Some(text) = verdict(log, flags) else { return };
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'));
    // A long start of the first line puts the log across the edge of a window, and must change nothing.
    if choice & 4 != 0 {
        let blanks = vec![b' '; (usize::from(choice >> 3) << 15 | 1 << 15) - 4 * usize::from(*shift)];
        assert_eq!(verdict(&[&blanks, log].concat(), flags), Some(text));
    }
});
