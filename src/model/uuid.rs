//! Device UUIDs, and the ways that tools spell them.

use std::borrow::Cow;
use std::fmt;

use crate::text::parse_hex;

/// How the 16 bytes are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UuidStyle {
    /// NVIDIA's for a GPU: `GPU-` and 8-4-4-4-12 digits.
    Nvidia,
    /// NVIDIA's for a MIG instance: `MIG-` and 8-4-4-4-12 digits.
    Mig,
    /// AMD's: `GPU-` and a 64-bit number. The bytes are that number's 16 hex digits in ASCII.
    Amd,
    /// 8-4-4-4-12 digits alone, as Intel and OpenCL have it.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uuid {
    pub style: UuidStyle,
    /// As the runtime's own API returns them.
    pub bytes: [u8; 16],
}

const GROUPS: [usize; 5] = [8, 4, 4, 4, 12];

impl UuidStyle {
    pub(crate) const fn prefix(self) -> &'static str {
        match self {
            Self::Nvidia | Self::Amd => "GPU-",
            Self::Mig => "MIG-",
            Self::Plain => "",
        }
    }
}

impl Uuid {
    /// What a UUID starts with in a mask.
    pub(crate) const PREFIXES: [&str; 2] = [UuidStyle::Nvidia.prefix(), UuidStyle::Mig.prefix()];

    /// `None` for bytes that stand for "no UUID".
    pub(crate) fn new(style: UuidStyle, bytes: [u8; 16]) -> Option<Self> {
        let is_real = if style == UuidStyle::Amd {
            bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        } else {
            bytes != [0; 16]
        };
        is_real.then_some(Self { style, bytes })
    }

    /// 0 stands for "no UUID".
    pub(crate) fn from_number(number: u64) -> Option<Self> {
        let bytes = format!("{number:016x}").into_bytes().try_into().ok()?;
        (number != 0).then_some(Self { style: UuidStyle::Amd, bytes })
    }

    pub(crate) fn has_prefix(text: &[u8]) -> bool {
        Self::PREFIXES.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
    }

    /// The inverse of `Display`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let styles = [UuidStyle::Nvidia, UuidStyle::Mig, UuidStyle::Plain];
        let (style, digits) = styles.into_iter().find_map(|style| Some((style, text.strip_prefix(style.prefix())?)))?;
        if style == UuidStyle::Nvidia && digits.len() == 16 {
            return Self::from_number(parse_hex(digits)?);
        }
        if !digits.split('-').map(str::len).eq(GROUPS) {
            return None;
        }
        let mut number = 0u128;
        for group in digits.split('-') {
            number = number << (4 * group.len()) | u128::from(parse_hex(group)?);
        }
        Self::new(style, number.to_be_bytes())
    }

    /// The bytes in hex, as tools print any UUID that they do not know better.
    pub(crate) fn bytes_in_hex(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.bytes))
    }

    /// The digits of an AMD UUID as clinfo and amd-smi print it. `product` is the GPU's PCI device id.
    pub(crate) fn other_spellings(&self, product: u16) -> Vec<String> {
        if self.style != UuidStyle::Amd {
            return Vec::new();
        }
        let digits = self.digits();
        // clinfo prints in hex the bytes that HIP returns, though they are hex digits already.
        vec![self.bytes_in_hex(), format!("{}ff{product:04x}0000100080{}", &digits[..2], &digits[2..])]
    }

    /// Its own digits, with no prefix and no dash.
    pub(crate) fn digits(&self) -> Cow<'_, str> {
        if self.style == UuidStyle::Amd { String::from_utf8_lossy(&self.bytes) } else { self.bytes_in_hex().into() }
    }
}

/// In the form that the vendor's mask or tools use.
impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, all) = (self.style.prefix(), self.digits());
        if self.style == UuidStyle::Amd {
            return write!(f, "{prefix}{all}");
        }
        write!(f, "{prefix}{}-{}-{}-{}-{}", &all[..8], &all[8..12], &all[12..16], &all[16..20], &all[20..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_reads_back() {
        let digits = "8932f937-d72c-4106-c12f-20bd9faed9f6";
        let grouped =
            [UuidStyle::Nvidia, UuidStyle::Mig, UuidStyle::Plain].map(|style| format!("{}{digits}", style.prefix()));
        for text in grouped.into_iter().chain(["GPU-00a74de452e6b438".into()]) {
            assert_eq!(Uuid::parse(&text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn placeholders_are_no_uuid() {
        assert_eq!(Uuid::parse("GPU-????????-????-????-????-????????????"), None);
        assert_eq!(Uuid::parse("GPU-XX"), None);
        assert_eq!(Uuid::from_number(0), None);
    }
}
