//! PCI addresses.

use std::fmt;

use crate::text::parse_hex;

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

    /// Reads `domain:bus:device.function`, in hex of either case and any width.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        let field = |digits| u32::try_from(parse_hex(digits)?).ok();
        Self::new(field(domain)?, field(bus)?, field(device)?, field(function)?)
    }

    pub(crate) fn first_function(self) -> Self {
        Self { function: 0, ..self }
    }

    /// The bus and the device, which two reports of one card share even if they disagree on the rest.
    pub(crate) fn slot(self) -> (u8, u8) {
        (self.bus, self.device)
    }
}

/// As the kernel writes it.
impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{}", self.domain, self.bus, self.device, self.function)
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
