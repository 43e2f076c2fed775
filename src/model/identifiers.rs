//! The two hardware identifiers of a GPU, its PCI address and its UUID, with their parsing and printing.
//!
//! Neither is enough to identify a device, which is why devices have keys. See "Identity" in `docs/reasons.md`.

use std::borrow::Cow;
use std::fmt;

use crate::text::parse_hex;

/// The address of a PCI function, such as `0000:c1:00.0`. Addresses sort by domain, bus, device and function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PciAddress {
    /// Needs more than 16 bits for a device behind Intel's Volume Management Device (VMD).
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// The domain in a probe's reply, if the runtime did not report one.
    pub(crate) const UNKNOWN_DOMAIN: u32 = u32::MAX;

    /// Returns `None` if the bus is above 255, the device above 31 or the function above 7.
    pub(crate) fn new(domain: u32, bus: u32, device: u32, function: u32) -> Option<Self> {
        if bus > 255 || device > 31 || function > 7 {
            return None;
        }
        Some(Self { domain, bus: bus as u8, device: device as u8, function: function as u8 })
    }

    /// Parses `domain:bus:device.function`. The fields are in hex, of either case and any width.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        let field = |digits| u32::try_from(parse_hex(digits)?).ok();
        Self::new(field(domain)?, field(bus)?, field(device)?, field(function)?)
    }

    /// Returns the address of function 0 of the same PCI device.
    pub(crate) fn first_function(self) -> Self {
        Self { function: 0, ..self }
    }

    /// Returns the bus and device numbers. A runtime and the kernel agree on these two for a card, even where they
    /// report different domains or functions.
    pub(crate) fn bus_and_device(self) -> (u8, u8) {
        (self.bus, self.device)
    }
}

/// Writes the address as the kernel does.
impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{}", self.domain, self.bus, self.device, self.function)
    }
}

/// How a UUID is written as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UuidStyle {
    /// An NVIDIA GPU: `GPU-8932f937-d72c-4106-c12f-20bd9faed9f6`.
    Nvidia,
    /// An NVIDIA MIG instance: `MIG-8932f937-d72c-4106-c12f-20bd9faed9f6`.
    Mig,
    /// An AMD GPU: `GPU-f2a74de452e6b438`. The UUID's bytes are the 16 hex digits of this 64-bit number, in ASCII.
    Amd,
    /// An Intel or OpenCL device: `8932f937-d72c-4106-c12f-20bd9faed9f6`.
    Plain,
}

/// A device's UUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Uuid {
    pub style: UuidStyle,
    /// The bytes that the runtime's API returns.
    pub bytes: [u8; 16],
}

/// The number of hex digits in each dash-separated group of a standard UUID.
const GROUP_LENGTHS: [usize; 5] = [8, 4, 4, 4, 12];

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
    /// The prefixes that a UUID can have in a mask.
    pub(crate) const PREFIXES: [&str; 2] = [UuidStyle::Nvidia.prefix(), UuidStyle::Mig.prefix()];

    /// Returns `None` if `bytes` is a placeholder for a missing UUID: all zeros or, for AMD, anything but lower-case
    /// hex digits.
    pub(crate) fn new(style: UuidStyle, bytes: [u8; 16]) -> Option<Self> {
        let is_real = if style == UuidStyle::Amd {
            bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        } else {
            bytes != [0; 16]
        };
        is_real.then_some(Self { style, bytes })
    }

    /// Builds an AMD UUID from the GPU's 64-bit `unique_id`. Returns `None` for 0, which means that the GPU has none.
    pub(crate) fn from_amd_id(number: u64) -> Option<Self> {
        let bytes = format!("{number:016x}").into_bytes().try_into().ok()?;
        (number != 0).then_some(Self { style: UuidStyle::Amd, bytes })
    }

    /// Returns whether `text` starts with `GPU-` or `MIG-`.
    pub(crate) fn has_prefix(text: &[u8]) -> bool {
        Self::PREFIXES.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
    }

    /// Parses a whole UUID in any [`UuidStyle`]. Returns `None` for other text, and for a placeholder.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let styles = [UuidStyle::Nvidia, UuidStyle::Mig, UuidStyle::Plain];
        let (style, digits) = styles.into_iter().find_map(|style| Some((style, text.strip_prefix(style.prefix())?)))?;
        // AMD uses the same prefix as NVIDIA, so only the length tells their UUIDs apart.
        if style == UuidStyle::Nvidia && digits.len() == 16 {
            return Self::from_amd_id(parse_hex(digits)?);
        }
        if !digits.split('-').map(str::len).eq(GROUP_LENGTHS) {
            return None;
        }
        let mut number = 0u128;
        for group in digits.split('-') {
            number = (number << (4 * group.len())) | u128::from(parse_hex(group)?);
        }
        Self::new(style, number.to_be_bytes())
    }

    /// Returns the 16 bytes as 32 hex digits. Generic tools such as clinfo print every UUID in this way.
    pub(crate) fn bytes_in_hex(&self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.bytes))
    }

    /// Returns the hex digits that clinfo and amd-smi print for an AMD UUID, or an empty list for any other UUID.
    /// `product` is the GPU's PCI device id, which amd-smi mixes into the UUID.
    pub(crate) fn other_spellings(&self, product: u16) -> Vec<String> {
        if self.style != UuidStyle::Amd {
            return Vec::new();
        }
        let digits = self.digits();
        // clinfo prints HIP's bytes in hex, although those bytes are already hex digits in ASCII.
        let clinfo = self.bytes_in_hex();
        let amd_smi = format!("{}ff{product:04x}0000100080{}", &digits[..2], &digits[2..]);
        vec![clinfo, amd_smi]
    }

    /// Returns the hex digits that `Display` writes, without the prefix and the dashes.
    pub(crate) fn digits(&self) -> Cow<'_, str> {
        if self.style == UuidStyle::Amd { String::from_utf8_lossy(&self.bytes) } else { self.bytes_in_hex().into() }
    }
}

/// Writes the UUID in the form that the vendor's mask or tools use.
impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = self.style.prefix();
        let hex = self.digits();
        if self.style == UuidStyle::Amd {
            return write!(f, "{prefix}{hex}");
        }
        write!(f, "{prefix}{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_written_as_the_kernel_does() {
        for (typed, written) in [("0:C1:0.7", "0000:c1:00.7"), ("00010002:ab:1f.0", "10002:ab:1f.0")] {
            assert_eq!(PciAddress::parse(typed).unwrap().to_string(), written);
        }
    }

    #[test]
    fn other_text_is_no_address() {
        for text in ["", "c1:00.0", "0:c1:00", "0:c1:00.", "0:c1:20.0", "0:c1:00.8", "0:c1:00.0.0", "0:+1:00.0"] {
            assert_eq!(PciAddress::parse(text), None, "{text}");
        }
    }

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
        assert_eq!(Uuid::from_amd_id(0), None);
    }
}
