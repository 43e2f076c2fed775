//! Numbers that are digits alone. `str::parse` would take a sign too.

use std::str::FromStr;

pub(crate) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn decimal<T: FromStr>(text: &str) -> Option<T> {
    if is_digits(text) { text.parse().ok() } else { None }
}

pub(crate) fn hex(text: &str) -> Option<u64> {
    if text.starts_with('+') { None } else { u64::from_str_radix(text, 16).ok() }
}

/// A hash that is the same in every build, as std's need not be.
pub(crate) fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_digits_alone() {
        assert_eq!(["12", "+1", "-1", "", "a"].map(decimal::<i32>), [Some(12), None, None, None, None]);
        assert_eq!(["fF", "+f", "-f", ""].map(hex), [Some(255), None, None, None]);
    }

    #[test]
    fn a_number_that_does_not_fit_is_none() {
        assert_eq!(["000255", "256"].map(decimal::<u8>), [Some(255), None]);
        assert_eq!(["18446744073709551615", "18446744073709551616"].map(decimal::<u64>), [Some(u64::MAX), None]);
    }
}
