//! Numbers as C's `strtol` family reads them.

/// The number at the start of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Number {
    negative: bool,
    /// `None` beyond 64 bits.
    magnitude: Option<u64>,
    /// The bytes taken, leading white space included.
    pub length: usize,
    /// It has the `0b` prefix, which only builds against glibc 2.38 or later know.
    pub binary: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Decimal,
    /// `strtol`'s base 0: hex after `0x`, binary after `0b`, octal after `0`.
    ByPrefix,
}

/// C's `isspace`, which unlike Rust's takes the vertical tab.
pub(crate) fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

impl Number {
    pub(crate) fn read(text: &[u8], base: Base) -> Option<Self> {
        let mut at = text.iter().take_while(|byte| is_space(byte)).count();
        let negative = text.get(at) == Some(&b'-');
        at += usize::from(matches!(text.get(at), Some(b'+' | b'-')));
        let (radix, prefix) = match (base, &text[at..]) {
            (Base::ByPrefix, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, 2),
            (Base::ByPrefix, [b'0', b'b' | b'B', b'0' | b'1', ..]) => (2, 2),
            (Base::ByPrefix, [b'0', ..]) => (8, 0),
            _ => (10, 0),
        };
        let start = at + prefix;
        let (mut length, mut magnitude) = (start, Some(0u64));
        for digit in text[start..].iter().map_while(|&byte| char::from(byte).to_digit(radix)) {
            magnitude = magnitude.and_then(|sum| sum.checked_mul(radix.into())?.checked_add(digit.into()));
            length += 1;
        }
        (length > start).then_some(Self { negative, magnitude, length, binary: radix == 2 })
    }

    /// As `strtol`, which saturates.
    pub(crate) fn signed(self) -> i64 {
        let magnitude = i128::from(self.magnitude.unwrap_or(u64::MAX));
        (if self.negative { -magnitude } else { magnitude }).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// As `std::stoul`, which wraps a negative number and throws beyond 64 bits.
    pub(crate) fn unsigned(self) -> Option<u64> {
        self.magnitude.map(|magnitude| if self.negative { magnitude.wrapping_neg() } else { magnitude })
    }
}

/// The integers that a C++ stream extracts when one comma is skipped after each, as in QUDA and Kokkos.
pub(crate) fn stream_integers(mut text: &[u8]) -> impl Iterator<Item = i32> {
    std::iter::from_fn(move || {
        let number = Number::read(text, Base::Decimal)?;
        text = &text[number.length..];
        text = text.strip_prefix(b",").unwrap_or(text);
        i32::try_from(number.signed()).ok()
    })
    .fuse()
}
