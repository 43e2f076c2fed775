//! Selectors: the ways in which a user can name a device, such as `2`, `index:3`, `GPU-8932f937` or `name:A100`.
//!
//! Selectors are visdev's own syntax for its options and look-ups. They are not masks, and are much more tolerant.
//! Parsing has three steps: [`split_list`] splits a list into entries, [`normalize`] removes spaces and case, and
//! [`Form::parse`] recognises the form. `lookup.rs` then finds the device, and reports a missing or ambiguous one.

use std::fmt;
use std::str::FromStr;

use regex::bytes::Regex;

use super::device::DeviceInfo;
use super::error::{Error, Result};
use super::identifiers::{PciAddress, Uuid};
use super::runtime::Vendor;
use super::{limits, pattern};
use crate::text::{is_digits, parse_decimal, parse_hex, quoted, with_part};

/// The name of a device, in one of the forms below. Case is ignored, and so are spaces around the selector or next to
/// its punctuation.
///
/// | Form | Examples |
/// |---|---|
/// | ordinal | `2` |
/// | index, with a part if the card has several | `index:3`, `index:0.1` |
/// | key | `0000:18:00.0/1` |
/// | PCI address | `0000:e3:00.0`, `e3:00.0`, `00000000:E3:00.0`, `e3:00` |
/// | UUID, or a unique prefix of one, as any vendor's tool or clinfo prints it | `GPU-8932f937`, `0xf2a74de452e6b438` |
/// | device node | `/dev/nvidia2`, `/dev/dri/renderD128`, `renderD128` |
/// | regular expression, searched for in the name | `name:RTX.*90` |
///
/// A number of up to seven digits is an ordinal. To give such a short UUID prefix with no letter in it, put `GPU-` in
/// front. With the `serde` feature, a selector is represented as a string.
///
/// ```
/// let selector: visdev::Selector = " Index: 1.1 ".parse()?;
/// assert_eq!(selector.to_string(), "index:1.1");
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector(Form);

/// A parsed selector.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Ordinal(usize),
    /// A card's index, and optionally a part.
    Index(u32, Option<u32>),
    Address(Address),
    /// A UUID or the start of one: the prefix (`GPU-`, `MIG-`, `0x` or none), and then lower-case hex digits with any
    /// dashes. The prefix does not restrict which kind of device matches.
    Uuid(&'static str, String),
    /// The full path of a device node.
    DeviceNode(String),
    /// A regular expression that is known to compile.
    Name(String),
}

/// A PCI address or a key. A field that is `None` matches any value.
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
    /// Parses a list of selectors that are separated by commas or spaces, such as `0-2,GPU-8932`.
    ///
    /// A range of ordinals, such as `0-3`, or of indices, such as `index:0-3`, is expanded. A range may count down:
    /// `2-0` gives 2, 1 and 0.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if an entry is not a selector, or the list has more than 65,536
    /// selectors.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let mut selectors = Vec::new();
        for entry in split_list(text) {
            let room = limits::SELECTED_DEVICES - selectors.len();
            let too_many = || {
                let limit = limits::SELECTED_DEVICES;
                Error::argument(format!("{} makes the list name more than {limit} devices", quoted(entry)))
            };
            let normalized = normalize(entry);
            let (range, selector_for): (_, fn(usize) -> Self) = match normalized.strip_prefix("index:") {
                Some(range) => (range, |index| Self(Form::Index(index as u32, None))),
                None => (normalized.as_str(), Self::from),
            };
            match parse_range(range) {
                Some((first, last)) if first.abs_diff(last) >= room => return Err(too_many()),
                Some((first, last)) if first > last => selectors.extend((last..=first).rev().map(selector_for)),
                Some((first, last)) => selectors.extend((first..=last).map(selector_for)),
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

    /// Returns whether this is a `name:` selector.
    pub(crate) fn is_pattern(&self) -> bool {
        matches!(self.0, Form::Name(_))
    }

    /// Returns the positions in `devices` of all the devices that the selector matches.
    pub(crate) fn matching_positions<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<usize> {
        let name_pattern = if let Form::Name(text) = &self.0 { Some(NamePattern::new(text)) } else { None };
        self.positions_by(devices, &|device| name_pattern.as_ref().is_some_and(|pattern| pattern.matches(device)))
    }

    /// Parses any form except `name:`. Returns `None` for invalid text, or for several selectors.
    ///
    /// `advice` uses only this function and [`Self::identifier_positions`]. Neither refers to the regex crate, so the
    /// linker can leave that crate out of a static program that only lists GPUs.
    pub(crate) fn parse_identifier(text: &str) -> Option<Self> {
        let form = Form::parse(&normalize(text))?;
        if split_at_spaces(text).len() > 1 { None } else { Some(Self(form)) }
    }

    /// Returns the positions of the matching devices, for a selector from [`Self::parse_identifier`].
    pub(crate) fn identifier_positions<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<usize> {
        self.positions_by(devices, &|_| false)
    }

    /// Returns the positions of the matching devices. `matches_name` is called only for a `name:` selector.
    fn positions_by<'a>(
        &self,
        devices: impl IntoIterator<Item = &'a DeviceInfo>,
        matches_name: &dyn Fn(&DeviceInfo) -> bool,
    ) -> Vec<usize> {
        let mut positions = Vec::new();
        for (position, device) in devices.into_iter().enumerate() {
            let is_match = match &self.0 {
                Form::Ordinal(ordinal) => position == *ordinal,
                Form::Index(index, part) => device.index == Some(*index) && (part.is_none() || device.part == *part),
                Form::Address(address) => address.matches(device),
                Form::Uuid(prefix, digits) => matches_uuid(prefix, &digits.replace('-', ""), device),
                Form::DeviceNode(path) => device.device_node.as_deref() == Some(path),
                Form::Name(_) => matches_name(device),
            };
            if is_match {
                positions.push(position);
            }
        }
        positions
    }
}

/// The number of hex digits before the first dash of a UUID.
const UUID_FIRST_GROUP: usize = 8;
/// The length of a whole UUID with its dashes, but without a prefix.
const UUID_LENGTH: usize = 36;

/// Returns whether `digits`, which has no dashes, is the start of the device's UUID in any tool's spelling.
fn matches_uuid(prefix: &str, digits: &str, device: &DeviceInfo) -> bool {
    let Some(uuid) = device.uuid else { return false };
    // rocm-smi writes an AMD UUID as a number with `0x` in front, and drops leading zeros.
    if prefix == "0x" && parse_hex(digits).and_then(Uuid::from_amd_id) == Some(uuid) {
        return true;
    }
    if uuid.digits().starts_with(digits) {
        return true;
    }
    // The other spellings need a whole first group. Otherwise they would make short prefixes ambiguous.
    digits.len() >= UUID_FIRST_GROUP
        && uuid.other_spellings(device.pci_device_id).iter().any(|other| other.starts_with(digits))
}

/// The compiled regular expression of a `name:` selector. The match ignores case, and is tried with and without spaces,
/// so that `name:rtx4090` matches "GeForce RTX 4090". A field is `None` if that variant does not compile.
struct NamePattern {
    as_typed: Option<Regex>,
    without_spaces: Option<Regex>,
}

impl NamePattern {
    fn new(text: &str) -> Self {
        let compile = |text: &str| pattern::compile(text, true).ok();
        Self { as_typed: compile(text), without_spaces: compile(&text.split_whitespace().collect::<String>()) }
    }

    fn matches(&self, device: &DeviceInfo) -> bool {
        let Some(name) = &device.name else { return false };
        let finds =
            |regex: &Option<Regex>, name: &str| regex.as_ref().is_some_and(|regex| regex.is_match(name.as_bytes()));
        finds(&self.as_typed, name) || finds(&self.without_spaces, &name.replace(' ', ""))
    }
}

/// Removes all white space, and converts to lower case.
fn normalize(text: &str) -> String {
    text.split_whitespace().collect::<String>().to_ascii_lowercase()
}

/// Parses an ordinal. A number of eight or more digits is rejected, because it is read as the start of a UUID.
fn parse_ordinal(text: &str) -> Option<usize> {
    if text.len() < UUID_FIRST_GROUP { parse_decimal(text) } else { None }
}

/// Parses a range of ordinals, such as `0-3`, into its first and last numbers. A last number that overflows becomes
/// `usize::MAX`, so that the caller reports the range as too long.
fn parse_range(text: &str) -> Option<(usize, usize)> {
    let (first, last) = text.split_once('-')?;
    if !is_digits(last) {
        return None;
    }
    Some((parse_ordinal(first)?, parse_decimal(last).unwrap_or(usize::MAX)))
}

/// Parses the path or the file name of a device node, in lower case, and returns the real path. For example,
/// `renderd128` gives `/dev/dri/renderD128`.
fn parse_device_node(text: &str) -> Option<String> {
    let number_after = |directory: &str, stem: &str| {
        let file_name = text.strip_prefix(directory).unwrap_or(text);
        parse_decimal::<u32>(file_name.strip_prefix(stem)?)
    };
    if let Some(number) = number_after("/dev/", "nvidia") {
        return Some(format!("/dev/nvidia{number}"));
    }
    number_after("/dev/dri/", "renderd").map(|number| format!("/dev/dri/renderD{number}"))
}

impl Form {
    /// Parses any form except `name:`. `text` must come from [`normalize`].
    fn parse(text: &str) -> Option<Self> {
        if let Some(numbers) = text.strip_prefix("index:") {
            let (index, part) = split_at_dot(numbers);
            return Some(Self::Index(parse_decimal(index)?, parse_optional(part, parse_decimal)?));
        }
        if let Some(path) = parse_device_node(text) {
            return Some(Self::DeviceNode(path));
        }
        if text.contains(':') {
            return Address::parse(text).map(Self::Address);
        }
        if let Some(ordinal) = parse_ordinal(text) {
            return Some(Self::Ordinal(ordinal));
        }
        let mut prefixes = Uuid::PREFIXES.into_iter().chain(["0x"]);
        let prefix = prefixes.find(|prefix| text.starts_with(&prefix.to_ascii_lowercase())).unwrap_or("");
        let digits = &text[prefix.len()..];
        let looks_like_uuid = digits.starts_with(|c: char| c.is_ascii_hexdigit())
            && digits.len() <= UUID_LENGTH
            && digits.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        // A range such as `0-3` also consists of hex digits and a dash.
        (looks_like_uuid && parse_range(text).is_none()).then(|| Self::Uuid(prefix, digits.to_owned()))
    }
}

/// Splits `text` at its first dot. The second value is `None` if there is no dot.
fn split_at_dot(text: &str) -> (&str, Option<&str>) {
    match text.split_once('.') {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

/// Parses a field that may be omitted. Returns `Some(None)` if the field is omitted, and `None` if it is invalid.
fn parse_optional<T>(text: Option<&str>, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    match text {
        Some(text) => parse(text).map(Some),
        None => Some(None),
    }
}

impl Address {
    /// Parses `[domain:]bus:device[.function][/part[/instance]]`. The bus and the device must have two digits each.
    fn parse(text: &str) -> Option<Self> {
        let hex = |text: &str| u32::try_from(parse_hex(text)?).ok();
        let mut components = text.split('/');
        let (before_dot, function) = split_at_dot(components.next()?);
        // The domain is optional, so the fields are taken from the right.
        let mut fields = before_dot.rsplit(':');
        let device = fields.next()?;
        let bus = fields.next()?;
        if device.len() != 2 || bus.len() != 2 {
            return None;
        }
        let domain = parse_optional(fields.next(), hex)?;
        let function = parse_optional(function, hex)?;
        let part = parse_optional(components.next(), parse_decimal)?;
        let instance = parse_optional(components.next(), parse_decimal)?;
        if fields.next().is_some() || components.next().is_some() {
            return None;
        }
        // `PciAddress` checks the ranges of the numbers.
        let pci = PciAddress::new(0, hex(bus)?, hex(device)?, function.unwrap_or(0))?;
        Some(Self {
            domain,
            bus: pci.bus,
            device: pci.device,
            function: function.map(|_| pci.function),
            part,
            instance,
        })
    }

    fn matches(&self, device: &DeviceInfo) -> bool {
        let Some(pci) = device.pci else { return false };
        // AMD's runtimes report partition N as PCI function N of the card, so `c1:00.2` also matches partition 2.
        let is_amd_partition = |function: u8| {
            device.vendor == Some(Vendor::Amd)
                && self.part.is_none()
                && function > 0
                && device.part == Some(function.into())
        };
        pci.bus_and_device() == (self.bus, self.device)
            && self.domain.is_none_or(|domain| domain == pci.domain)
            && self.function.is_none_or(|function| function == pci.function || is_amd_partition(function))
            && (self.part.is_none() || self.part == device.part)
            && (self.instance.is_none() || self.instance == device.instance)
    }
}

/// Selects the device with this ordinal.
impl From<usize> for Selector {
    fn from(ordinal: usize) -> Self {
        Self(Form::Ordinal(ordinal))
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some(pattern) = strip_name_prefix(text) {
            return pattern::compile(pattern.trim(), true).map(|_| Self(Form::Name(pattern.trim().to_owned())));
        }
        if split_at_spaces(text).len() > 1 {
            return Err(Error::argument(format!(
                "{} contains several selectors, but only one is allowed here",
                quoted(text)
            )));
        }
        Self::parse_identifier(text).ok_or_else(|| {
            let forms = "an ordinal, index:N, a PCI address, a key, a UUID, a device node or name:REGEX";
            Error::argument(format!("{} is not a valid selector: give {forms}", quoted(text)))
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

/// Splits a list of selectors into its entries, at commas and at spaces.
fn split_list(text: &str) -> impl Iterator<Item = &str> {
    split_at_commas(text).flat_map(split_at_spaces)
}

/// Splits `text` at commas, except those that are escaped or inside brackets, as in `name:A\d{2,3}`.
fn split_at_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let mut is_escaped = false;
    text.split(move |c| {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => return true,
            _ => {}
        }
        false
    })
}

/// Splits `text` at the spaces that separate selectors. The result always has at least one entry, which may be blank.
///
/// ```text
/// 0 1                 two entries
/// index: 1            one entry, as is "0 - 3", because the space is next to punctuation
/// 0 /dev/nvidia1      two entries, because this slash starts a path
/// name:RTX 4090       one entry, because a regular expression may contain spaces
/// name:A100 name:H100 two entries
/// ```
fn split_at_spaces(text: &str) -> Vec<&str> {
    let mut entries = Vec::new();
    let mut entry_start = 0;
    let mut word_end = 0;
    for word in text.split_inclusive(char::is_whitespace) {
        let word_start = word_end;
        word_end += word.len();
        if word.trim().is_empty() {
            continue;
        }
        let entry = text[entry_start..word_start].trim_end();
        if entry.is_empty() {
            entry_start = word_start;
        } else if !continues_entry(entry, &text[word_start..]) {
            entries.push(entry);
            entry_start = word_start;
        }
    }
    entries.push(&text[entry_start..]);
    entries
}

/// Returns whether the first word of `rest` belongs to `entry`, which is the text before the space.
fn continues_entry(entry: &str, rest: &str) -> bool {
    const PUNCTUATION: [char; 4] = [':', '-', '.', '/'];
    if entry.ends_with(PUNCTUATION) {
        return true;
    }
    if strip_name_prefix(rest).is_some() {
        return false;
    }
    let starts_with_punctuation = rest.starts_with(PUNCTUATION) && !rest.starts_with("/dev/");
    starts_with_punctuation || strip_name_prefix(entry).is_some()
}

/// Returns the regular expression of a `name:` selector, or `None` if `text` does not start with `name:`.
fn strip_name_prefix(text: &str) -> Option<&str> {
    let (kind, rest) = text.trim_start().split_at_checked("name".len())?;
    if kind.eq_ignore_ascii_case("name") { rest.trim_start().strip_prefix(':') } else { None }
}
