//! Device UUIDs, and the ways that tools spell them.

use std::fmt;

use super::digits::{hex, hex_digit, hex_pair};

/// How the 16 bytes are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Style {
    /// `GPU-` and 8-4-4-4-12 digits.
    Nvidia,
    /// `MIG-` and 8-4-4-4-12 digits.
    Mig,
    /// `GPU-` and the bytes themselves, which HIP fills with hex digits in ASCII.
    Amd,
    /// 8-4-4-4-12 digits.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uuid {
    pub style: Style,
    /// As the runtime's own API returns them.
    pub bytes: [u8; 16],
}

impl Uuid {
    /// `None` for bytes that stand for "no UUID".
    pub(crate) fn new(style: Style, bytes: [u8; 16]) -> Option<Self> {
        let real = if style == Style::Amd {
            bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        } else {
            bytes != [0; 16]
        };
        real.then_some(Self { style, bytes })
    }

    pub(crate) fn amd(unique_id: u64) -> Option<Self> {
        let bytes = std::array::from_fn(|at| hex_digit((unique_id >> (60 - 4 * at)) as u8));
        (unique_id != 0).then_some(Self { style: Style::Amd, bytes })
    }

    /// The inverse of `Display`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (style, digits) = match text.split_at_checked(4)? {
            ("GPU-", digits) if digits.len() == 16 => return Self::amd(hex(digits)?),
            ("GPU-", digits) => (Style::Nvidia, digits),
            ("MIG-", digits) => (Style::Mig, digits),
            _ => (Style::Plain, text),
        };
        if !digits.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
            return None;
        }
        let number =
            digits.split('-').try_fold(0u128, |all, group| Some(all << (4 * group.len()) | u128::from(hex(group)?)))?;
        Self::new(style, number.to_be_bytes())
    }

    /// Whether some tool's spelling starts with these lower-case digits. `product` is the PCI device id.
    pub(crate) fn starts_with(&self, digits: &str, product: u16) -> bool {
        let begins =
            |spelling: &mut dyn Iterator<Item = u8>| digits.bytes().all(|digit| spelling.next() == Some(digit));
        let mut raw = self.bytes.into_iter().flat_map(hex_pair);
        if self.style != Style::Amd {
            return begins(&mut raw);
        }
        let (head, tail) = self.bytes.split_at(2);
        let middle =
            b"ff".iter().copied().chain(product.to_be_bytes().into_iter().flat_map(hex_pair)).chain(*b"0000100080");
        let mut amd_smi = head.iter().copied().chain(middle).chain(tail.iter().copied());
        // The other spellings count from a whole first group on: their digits would make short prefixes ambiguous.
        begins(&mut self.bytes.into_iter()) || digits.len() >= 8 && (begins(&mut raw) || begins(&mut amd_smi))
    }

    /// In the form that the vendor's mask or tools use.
    pub(crate) fn text(self) -> String {
        // With room for the NUL of a C string.
        let mut text = Vec::with_capacity(41);
        text.extend_from_slice(match self.style {
            Style::Nvidia | Style::Amd => b"GPU-",
            Style::Mig => b"MIG-",
            Style::Plain => b"",
        });
        if self.style == Style::Amd {
            text.extend_from_slice(&self.bytes);
        } else {
            for (at, byte) in self.bytes.into_iter().enumerate() {
                if matches!(at, 4 | 6 | 8 | 10) {
                    text.push(b'-');
                }
                text.extend_from_slice(&hex_pair(byte));
            }
        }
        String::from_utf8(text).unwrap_or_default()
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_reads_back() {
        let digits = "8932f937-d72c-4106-c12f-20bd9faed9f6";
        for text in [format!("GPU-{digits}"), format!("MIG-{digits}"), digits.into(), "GPU-00a74de452e6b438".into()] {
            assert_eq!(Uuid::parse(&text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn placeholders_are_no_uuid() {
        assert_eq!(Uuid::parse("GPU-????????-????-????-????-????????????"), None);
        assert_eq!(Uuid::parse("GPU-XX"), None);
        assert_eq!(Uuid::amd(0), None);
    }
}
