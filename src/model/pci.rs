//! PCI addresses.

use std::fmt;

use super::digits::{hex_digit, hex_pair, read_number};

/// Ordered by domain, bus, device and function. Domains pass 16 bits behind VMD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl PciAddress {
    /// Stands in a probe's reply for a domain that the runtime did not give.
    pub(crate) const UNKNOWN_DOMAIN: u32 = u32::MAX;

    pub(crate) fn new(domain: u32, bus: u32, device: u32, function: u32) -> Option<Self> {
        let [bus, device, function] = [bus, device, function].map(|field| u8::try_from(field).ok());
        Some(Self { domain, bus: bus?, device: device.filter(|&d| d < 32)?, function: function.filter(|&f| f < 8)? })
    }

    /// From the packed bus, device and function that KFD and HSA report.
    pub(crate) fn from_location(domain: u32, location: u16) -> Self {
        let [bus, slot] = location.to_be_bytes();
        Self { domain, bus, device: slot >> 3, function: slot & 7 }
    }

    /// Reads `domain:bus:device.function`, in hex of either case and any width.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut rest = text.as_bytes();
        let mut field = |end: Option<u8>| {
            let length = end.map_or(Some(rest.len()), |end| rest.iter().position(|&byte| byte == end))?;
            let digits = &rest[..length];
            rest = rest.get(length + 1..).unwrap_or_default();
            u32::try_from(read_number::<16>(digits)?).ok()
        };
        Self::new(field(Some(b':'))?, field(Some(b':'))?, field(Some(b'.'))?, field(None)?)
    }

    pub(crate) fn first_function(self) -> Self {
        Self { function: 0, ..self }
    }

    /// Hands `take` the address as the kernel writes it.
    pub(crate) fn with_text<T>(self, take: impl FnOnce(&str) -> T) -> T {
        let unused = (self.domain.leading_zeros() / 4).min(4) as usize;
        take(std::str::from_utf8(&self.padded()[unused..]).unwrap_or_default())
    }

    fn padded(self) -> [u8; 16] {
        let [a, b, c, d] = self.domain.to_be_bytes();
        let mut text = *b"00000000:00:00.0";
        for (at, byte) in [(0, a), (2, b), (4, c), (6, d), (9, self.bus), (12, self.device)] {
            [text[at], text[at + 1]] = hex_pair(byte);
        }
        text[15] = hex_digit(self.function);
        text
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_text(|text| f.write_str(text))
    }
}

#[cfg(test)]
mod tests {
    use super::PciAddress;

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
}
