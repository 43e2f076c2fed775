//! PCI addresses.

use std::fmt;

use super::text::hex;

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
        let field = |text| u32::try_from(hex(text)?).ok();
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        Self::new(field(domain)?, field(bus)?, field(device)?, field(function)?)
    }

    pub(crate) fn first_function(self) -> Self {
        Self { function: 0, ..self }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // By hand, since padded formatting is a tenth of the work of making a list.
        let digit = |number: u32, place: u32| b"0123456789abcdef"[(number >> (4 * place) & 15) as usize];
        let mut text = *b"00000000:00:00.0";
        for (end, number, width) in
            [(7, self.domain, 8), (10, self.bus.into(), 2), (13, self.device.into(), 2), (15, self.function.into(), 1)]
        {
            (0..width).for_each(|place| text[end - place as usize] = digit(number, place));
        }
        let unused = (self.domain.leading_zeros() / 4).min(4) as usize;
        f.write_str(std::str::from_utf8(&text[unused..]).unwrap_or_default())
    }
}
