//! Numbers as text. `core` does this too, but with a dozen functions to page in, which a first call feels.

/// Digits alone, unlike `str::parse`, which takes a sign.
pub(crate) fn decimal<T: TryFrom<u64>>(text: &str) -> Option<T> {
    read_number::<10>(text.as_bytes())?.try_into().ok()
}

/// Hex digits alone.
pub(crate) fn hex(text: &str) -> Option<u64> {
    read_number::<16>(text.as_bytes())
}

pub(crate) fn read_number<const BASE: u32>(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |number, &digit| {
        number.checked_mul(BASE.into())?.checked_add(char::from(digit).to_digit(BASE)?.into())
    })
}

/// The lower-case hex digit for the lowest four bits.
pub(crate) fn hex_digit(bits: u8) -> u8 {
    b"0123456789abcdef"[usize::from(bits & 15)]
}

pub(crate) fn hex_pair(byte: u8) -> [u8; 2] {
    [hex_digit(byte >> 4), hex_digit(byte)]
}

pub(crate) fn push_number<const BASE: u32>(text: &mut String, number: u32) {
    if number >= BASE {
        push_number::<BASE>(text, number / BASE);
    }
    text.extend(char::from_digit(number % BASE, BASE));
}

/// `format!("{before}{number}{after}")`.
pub(crate) fn with_number(before: &str, number: u32, after: &str) -> String {
    let mut text = String::with_capacity(before.len() + 4 + after.len());
    text.push_str(before);
    push_number::<10>(&mut text, number);
    text.push_str(after);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_digits_alone() {
        assert_eq!(["12", "+1", "", "a"].map(decimal::<u32>), [Some(12), None, None, None]);
        assert_eq!(["fF", "+f", ""].map(hex), [Some(255), None, None]);
    }

    #[test]
    fn a_number_that_does_not_fit_is_none() {
        assert_eq!(["000255", "256"].map(decimal::<u8>), [Some(255), None]);
        assert_eq!(["18446744073709551615", "18446744073709551616"].map(decimal::<u64>), [Some(u64::MAX), None]);
    }

    #[test]
    fn numbers_are_written_as_format_would() {
        for number in [0, 9, 10, 15, 16, 128, u32::MAX] {
            let mut text = with_number("<", number, ">");
            push_number::<16>(&mut text, number);
            assert_eq!(text, format!("<{number}>{number:x}"));
        }
    }
}
