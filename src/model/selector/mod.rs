//! Selectors: the ways that people and tools name a device.

mod entries;
pub(crate) mod lookup;

use std::fmt;
use std::str::FromStr;

use entries::{between_spaces, entries, pattern_of};
use regex::bytes::Regex;

use super::error::{Error, Result};
use super::pci::PciAddress;
use super::uuid::Uuid;
use super::{DeviceInfo, Vendor, limits, pattern};
use crate::text::{is_digits, parse_decimal, parse_hex, quoted, with_part};

/// Names one device. Case does not matter, nor do spaces around it or beside its punctuation.
///
/// | Form | Examples |
/// |---|---|
/// | ordinal | `2` |
/// | index, with a part if the card has several | `index:3`, `index:0.1` |
/// | key | `0000:18:00.0/1` |
/// | PCI address | `0000:e3:00.0`, `e3:00.0`, `00000000:E3:00.0`, `e3:00` |
/// | UUID, or a unique start of one, as any vendor's tool or clinfo prints it | `GPU-8932f937`, `0xf2a74de452e6b438` |
/// | device node | `/dev/nvidia2`, `/dev/dri/renderD128`, `renderD128` |
/// | regular expression, searched for in the name | `name:RTX.*90` |
///
/// Up to seven digits are an ordinal; put `GPU-` before a shorter UUID prefix that has no letter.
/// Under the `serde` feature a selector is its text.
///
/// ```
/// let selector: visdev::Selector = " Index: 1.1 ".parse()?;
/// assert_eq!(selector.to_string(), "index:1.1");
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector(Form);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Ordinal(usize),
    Index(u32, Option<u32>),
    Address(Address),
    /// Lower-case hex digits, with any dashes, after a prefix that says nothing about which device is meant.
    Uuid(&'static str, String),
    DeviceNode(String),
    Name(String),
}

/// A PCI address or a key. What is left out matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Address {
    domain: Option<u32>,
    bus: u8,
    device: u8,
    function: Option<u8>,
    part: Option<u32>,
    instance: Option<u32>,
}

impl Selector {
    /// Reads selectors and ranges of ordinals that are separated by commas or spaces, such as `0-2,GPU-8932`.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for an entry that is no selector, or for more than 65,536 of them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut selectors = Vec::new();
        for entry in entries(text) {
            let room = limits::SELECTION - selectors.len();
            let too_many = || {
                Error::argument(format!(
                    "with {}, the list names more than {} devices",
                    quoted(entry),
                    limits::SELECTION
                ))
            };
            match range(&squeezed(entry)) {
                Some((first, last)) if first.abs_diff(last) >= room => return Err(too_many()),
                Some((first, last)) if first > last => selectors.extend((last..=first).rev().map(Self::from)),
                Some((first, last)) => selectors.extend((first..=last).map(Self::from)),
                None if room == 0 => return Err(too_many()),
                None => selectors.push(entry.parse()?),
            }
        }
        Ok(selectors)
    }

    pub(crate) fn is_ordinal(&self) -> bool {
        matches!(self.0, Form::Ordinal(_))
    }

    pub(crate) fn is_uuid(&self) -> bool {
        matches!(self.0, Form::Uuid(..))
    }

    pub(crate) fn is_pattern(&self) -> bool {
        matches!(self.0, Form::Name(_))
    }

    /// The positions of the devices that it matches.
    pub(crate) fn positions<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<usize> {
        let name_pattern = if let Form::Name(text) = &self.0 { Some(NamePattern::new(text)) } else { None };
        self.positions_by(devices, &|device| name_pattern.as_ref().is_some_and(|pattern| pattern.matches(device)))
    }

    /// Reads any form but a pattern. The advice on masks uses this and [`Self::identifier_positions`], so that a static
    /// program that only lists GPUs is not linked to the regex crate.
    pub(crate) fn parse_identifier(text: &str) -> Option<Self> {
        Form::parse(&squeezed(text)).filter(|_| between_spaces(text).len() <= 1).map(Self)
    }

    /// As [`Self::positions`], for a selector that is no pattern.
    pub(crate) fn identifier_positions<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<usize> {
        self.positions_by(devices, &|_| false)
    }

    fn positions_by<'a>(
        &self,
        devices: impl IntoIterator<Item = &'a DeviceInfo>,
        has_name: &dyn Fn(&DeviceInfo) -> bool,
    ) -> Vec<usize> {
        let matches = |at: usize, device: &DeviceInfo| match &self.0 {
            Form::Ordinal(ordinal) => at == *ordinal,
            Form::Index(index, part) => device.index == Some(*index) && (part.is_none() || device.part == *part),
            Form::Address(address) => address.matches(device),
            Form::Uuid(prefix, digits) => starts_uuid(prefix, &digits.replace('-', ""), device),
            Form::DeviceNode(path) => device.device_node.as_deref() == Some(path),
            Form::Name(_) => has_name(device),
        };
        devices.into_iter().enumerate().filter(|&(at, device)| matches(at, device)).map(|(at, _)| at).collect()
    }
}

fn starts_uuid(prefix: &str, digits: &str, device: &DeviceInfo) -> bool {
    const FIRST_GROUP: usize = 8;
    let Some(uuid) = device.uuid else { return false };
    // A tool that writes `0x` drops leading zeros.
    let is_whole_number = prefix == "0x" && parse_hex(digits).and_then(Uuid::from_number) == Some(uuid);
    // Other spellings count only from a whole first group on, since their digits would make short starts ambiguous.
    let starts_other = || {
        digits.len() >= FIRST_GROUP
            && uuid.other_spellings(device.product).iter().any(|other| other.starts_with(digits))
    };
    is_whole_number || uuid.digits().starts_with(digits) || starts_other()
}

/// A pattern as it was typed, and without its spaces, for the name without its own.
struct NamePattern {
    typed: Option<Regex>,
    squeezed: Option<Regex>,
}

impl NamePattern {
    fn new(text: &str) -> Self {
        let compile = |text: &str| pattern::compile(text, true).ok();
        Self { typed: compile(text), squeezed: compile(&text.split_whitespace().collect::<String>()) }
    }

    fn matches(&self, device: &DeviceInfo) -> bool {
        let Some(name) = &device.name else { return false };
        let finds =
            |regex: &Option<Regex>, name: &str| regex.as_ref().is_some_and(|regex| regex.is_match(name.as_bytes()));
        finds(&self.typed, name) || finds(&self.squeezed, &name.replace(' ', ""))
    }
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_ascii_lowercase()
}

/// Eight digits are the first group of a UUID.
fn ordinal(text: &str) -> Option<usize> {
    if text.len() < 8 { parse_decimal(text) } else { None }
}

fn range(text: &str) -> Option<(usize, usize)> {
    let (first, last) = text.split_once('-')?;
    if is_digits(last) { Some((ordinal(first)?, parse_decimal(last).unwrap_or(usize::MAX))) } else { None }
}

/// The path of an NVIDIA GPU's node or of a render node, from that path or its name in lower case.
fn device_node(text: &str) -> Option<String> {
    let number =
        |folder: &str, name: &str| parse_decimal::<u32>(text.strip_prefix(folder).unwrap_or(text).strip_prefix(name)?);
    let nvidia = number("/dev/", "nvidia").map(|number| format!("/dev/nvidia{number}"));
    nvidia.or(number("/dev/dri/", "renderd").map(|number| format!("/dev/dri/renderD{number}")))
}

impl Form {
    fn parse(text: &str) -> Option<Self> {
        if let Some(index) = text.strip_prefix("index:") {
            let (index, part) = index.split_once('.').map_or((index, None), |(index, part)| (index, Some(part)));
            return Some(Self::Index(parse_decimal(index)?, optional(part, parse_decimal)?));
        }
        if let Some(path) = device_node(text) {
            return Some(Self::DeviceNode(path));
        }
        if text.contains(':') {
            return Address::parse(text).map(Self::Address);
        }
        if let Some(ordinal) = ordinal(text) {
            return Some(Self::Ordinal(ordinal));
        }
        let mut prefixes = Uuid::PREFIXES.into_iter().chain(["0x"]);
        let prefix = prefixes.find(|prefix| text.starts_with(&prefix.to_ascii_lowercase())).unwrap_or("");
        let digits = &text[prefix.len()..];
        let is_uuid = digits.starts_with(|c: char| c.is_ascii_hexdigit())
            && digits.len() <= 36
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        (is_uuid && range(text).is_none()).then(|| Self::Uuid(prefix, digits.to_owned()))
    }
}

/// `None` if the text is there but does not parse.
fn optional<T>(text: Option<&str>, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    match text {
        Some(text) => parse(text).map(Some),
        None => Some(None),
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let field = |text: &str| u32::try_from(parse_hex(text)?).ok();
        let mut pieces = text.split('/');
        let address = pieces.next()?;
        let (slot, function) =
            address.split_once('.').map_or((address, None), |(slot, function)| (slot, Some(function)));
        let mut fields = slot.rsplit(':');
        let (device, bus) = (fields.next()?, fields.next()?);
        if device.len() != 2 || bus.len() != 2 {
            return None;
        }
        let (domain, function) = (optional(fields.next(), field)?, optional(function, field)?);
        let pci = PciAddress::new(0, field(bus)?, field(device)?, function.unwrap_or(0))?;
        let (part, instance) = (optional(pieces.next(), parse_decimal)?, optional(pieces.next(), parse_decimal)?);
        let parsed =
            Self { domain, bus: pci.bus, device: pci.device, function: function.map(|_| pci.function), part, instance };
        (fields.next().is_none() && pieces.next().is_none()).then_some(parsed)
    }

    fn matches(&self, device: &DeviceInfo) -> bool {
        let Some(pci) = device.pci else { return false };
        // AMD's runtimes report a partition as a PCI function of its card.
        let partition = device.part.filter(|&part| part > 0 && device.vendor == Some(Vendor::Amd));
        let is_function =
            |function: u8| function == pci.function || self.part.is_none() && partition == Some(function.into());
        pci.slot() == (self.bus, self.device)
            && self.domain.is_none_or(|domain| domain == pci.domain)
            && self.function.is_none_or(is_function)
            && (self.part.is_none() || self.part == device.part)
            && (self.instance.is_none() || self.instance == device.instance)
    }
}

/// The device at this ordinal.
impl From<usize> for Selector {
    fn from(ordinal: usize) -> Self {
        Self(Form::Ordinal(ordinal))
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(pattern) = pattern_of(text) {
            return pattern::compile(pattern.trim(), true).map(|_| Self(Form::Name(pattern.trim().to_owned())));
        }
        if between_spaces(text).len() > 1 {
            return Err(Error::argument(format!("{} is several selectors, where one is wanted", quoted(text))));
        }
        Self::parse_identifier(text).ok_or_else(|| {
            let forms = "an ordinal, index:N, a PCI address, a key, a UUID, a device node or name:REGEX";
            Error::argument(format!("{} is no selector: give {forms}", quoted(text)))
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Ordinal(ordinal) => write!(f, "{ordinal}"),
            Form::Index(index, part) => write!(f, "index:{}", with_part(index, *part)),
            Form::Uuid(prefix, digits) => write!(f, "{prefix}{digits}"),
            Form::DeviceNode(path) => f.write_str(path),
            Form::Name(pattern) => write!(f, "name:{pattern}"),
            Form::Address(Address { domain, bus, device, function, part, instance }) => {
                if let Some(domain) = domain {
                    write!(f, "{domain:04x}:")?;
                }
                write!(f, "{bus:02x}:{device:02x}")?;
                if let Some(function) = function {
                    write!(f, ".{function}")?;
                }
                for number in part.iter().chain(instance) {
                    write!(f, "/{number}")?;
                }
                Ok(())
            }
        }
    }
}
