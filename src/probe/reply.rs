//! What a runtime answered, and the versioned text that carries it from the child and in node files.
//!
//! ```text
//! visdev-probe 1
//! device<TAB>pci=0000:c1:00.0<TAB>uuid=GPU-69d412a01a01f9e1<TAB>name=...
//! listed<TAB>version=12080
//! ```
//! The last line is `listed`, or `failed`, `crashed` or `absent` with a tab and the cause. Unknown fields are skipped,
//! but an unknown kind of line is not, so what is new must be a field.

use std::fmt::{self, Display};

use crate::model::{DeviceInfo, Note, PciAddress, Uuid, limits};
use crate::text::{escaped, join, parse_decimal, with_part};

/// What a probe found out, or the reply that ends it early.
pub(crate) type Probed<T = Listing> = Result<T, Reply>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Listed(Listing),
    /// The runtime returned an error other than "no device".
    Failed(Failure),
    /// It killed the child.
    Crashed(Failure),
    /// Its library could not be loaded.
    Absent(String),
}

/// Why a runtime gave no list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// One of the runtime's functions returned an error status.
    Status { function: String, status: i32 },
    /// Any other cause, as a sentence.
    Other(String),
}

impl Failure {
    /// Parses what `Display` writes, such as `cuInit returned 101` or `hsa_init returned 0x1008`.
    fn parse(text: &str) -> Self {
        let text = escaped(text);
        let as_status = text.split_once(" returned ").and_then(|(function, number)| {
            let status =
                number.strip_prefix("0x").map_or_else(|| number.parse(), |digits| i32::from_str_radix(digits, 16));
            Some(Self::Status { function: function.into(), status: status.ok()? })
        });
        as_status.unwrap_or(Self::Other(text))
    }

    /// Returns the name of the function that failed and its status, if that is the cause.
    pub(crate) fn status(&self) -> Option<(&str, i32)> {
        match self {
            Self::Status { function, status } => Some((function, *status)),
            Self::Other(_) => None,
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // ROCr and Level Zero document their statuses in hexadecimal, and CUDA and HIP their small ones in decimal.
            Self::Status { function, status: status @ 0x1000.. } => write!(f, "{function} returned {status:#x}"),
            Self::Status { function, status } => write!(f, "{function} returned {status}"),
            Self::Other(cause) => f.write_str(cause),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// In the runtime's order, with what it reports of each. An address may have a partition in it.
    pub devices: Vec<DeviceInfo>,
    /// How many devices it has that are not GPUs.
    pub others: u32,
    /// HIP before ROCm 6.2 gives all partitions of a card one address.
    pub hides_partitions: bool,
    /// The runtime's version, in its own numbering.
    pub version: Option<u32>,
    /// MIG instances that NVML shows and CUDA does not. Each is a field `unused` of the last line.
    pub unused: Vec<DeviceInfo>,
    /// If NVML was asked in the runtime's place. The last line then has the field `cards`, and a field `card` for each.
    pub cards: Option<Vec<NvmlCard>>,
    /// What was assumed in making this list, if visdev applied the top mask by itself. A child's reply has none.
    pub assumptions: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NvmlCard {
    pub pci: PciAddress,
    pub uuid: Option<Uuid>,
    pub is_in_mig_mode: bool,
    /// The card's compute mode lets only one process use it at a time.
    pub is_exclusive: bool,
    /// The GPU at the far end of each active NVLink that leads to one.
    pub nvlinks: Vec<PciAddress>,
    /// How many lead to switches.
    pub switch_links: u32,
    /// The id of each compute process, with its MIG GPU instance if it is on one.
    pub processes: Vec<(u32, Option<u32>)>,
}

impl NvmlCard {
    /// A card with no links and no processes.
    pub(crate) fn new(pci: PciAddress, uuid: Option<Uuid>, is_in_mig_mode: bool) -> Self {
        Self {
            pci,
            uuid,
            is_in_mig_mode,
            is_exclusive: false,
            nvlinks: Vec::new(),
            switch_links: 0,
            processes: Vec::new(),
        }
    }

    /// In a virtual machine the driver's PCI domain can differ from the kernel's, so the UUID counts too.
    pub(crate) fn is_that_of(&self, device: &DeviceInfo) -> bool {
        device.pci == Some(self.pci) || device.uuid.is_some() && device.uuid == self.uuid
    }

    pub(crate) fn parse(fields: &str) -> Option<Self> {
        let value = |name| fields.split(' ').find_map(|field| field.strip_prefix(name));
        let process = |text: &str| match text.split_once('.') {
            Some((id, instance)) => Some((parse_decimal(id)?, Some(parse_decimal(instance)?))),
            None => Some((parse_decimal(text)?, None)),
        };
        Some(Self {
            pci: PciAddress::parse(value("pci=")?)?,
            uuid: value("uuid=").and_then(Uuid::parse),
            is_in_mig_mode: value("mig=")? == "1",
            is_exclusive: value("exclusive=") == Some("1"),
            nvlinks: value("nvlinks=")?.split_terminator(',').map(PciAddress::parse).collect::<Option<_>>()?,
            switch_links: parse_decimal(value("switch-links=")?)?,
            processes: value("processes=")
                .unwrap_or_default()
                .split_terminator(',')
                .map(process)
                .collect::<Option<_>>()?,
        })
    }
}

/// The inverse of `parse`.
impl Display for NvmlCard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mig, nvlinks) = (u8::from(self.is_in_mig_mode), join(&self.nvlinks, ","));
        write!(f, "pci={} mig={mig} nvlinks={nvlinks} switch-links={}", self.pci, self.switch_links)?;
        if self.is_exclusive {
            f.write_str(" exclusive=1")?;
        }
        if !self.processes.is_empty() {
            write!(
                f,
                " processes={}",
                join(self.processes.iter().map(|&(id, instance)| with_part(id, instance)), ",")
            )?;
        }
        self.uuid.map_or(Ok(()), |uuid| write!(f, " uuid={uuid}"))
    }
}

impl From<Vec<DeviceInfo>> for Listing {
    fn from(devices: Vec<DeviceInfo>) -> Self {
        Self { devices, ..Self::default() }
    }
}

impl Reply {
    pub(crate) const HEADER: &str = "visdev-probe 1\n";

    #[cfg(not(target_os = "linux"))]
    pub(super) fn not_on_linux() -> Self {
        Self::Absent("visdev loads runtimes on Linux only".into())
    }

    /// Reads a whole reply, header included.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut listing = Listing::default();
        for line in text.strip_prefix(Self::HEADER)?.split_inclusive('\n') {
            let line = line.strip_suffix('\n')?;
            let (kind, rest) = line.split_once('\t').unwrap_or((line, ""));
            match kind {
                "device" if listing.devices.len() < limits::PROBED_DEVICES => {
                    listing.devices.push(parse_device(rest, '\t')?)
                }
                "others" => listing.others = parse_decimal(rest)?,
                "hides-partitions" => listing.hides_partitions = true,
                "listed" => {
                    let version = rest.split('\t').find_map(|field| parse_decimal(field.strip_prefix("version=")?));
                    let unused = rest.split('\t').filter_map(|field| parse_device(field.strip_prefix("unused=")?, ' '));
                    let unused = unused.take(limits::PROBED_DEVICES).collect();
                    let cards = rest.split('\t').filter_map(|field| NvmlCard::parse(field.strip_prefix("card=")?));
                    let has_cards = rest.split('\t').any(|field| field.starts_with("cards="));
                    let cards = has_cards.then(|| cards.take(limits::PROBED_DEVICES).collect());
                    return Some(Self::Listed(Listing { version, unused, cards, ..listing }));
                }
                "failed" => return Some(Self::Failed(Failure::parse(rest))),
                "crashed" => return Some(Self::Crashed(Failure::parse(rest))),
                "absent" => return Some(Self::Absent(escaped(rest))),
                _ => return None,
            }
        }
        None
    }
}

fn parse_device(fields: &str, separator: char) -> Option<DeviceInfo> {
    let mut device = DeviceInfo::default();
    let small = |text| parse_decimal::<u32>(text).filter(|&number| number < 4 * limits::PARTS);
    for field in fields.split_terminator(separator) {
        match field.split_once('=')? {
            ("vendor", text) => device.vendor = Some(text.parse().ok()?),
            ("pci", text) => device.pci = Some(PciAddress::parse(text)?),
            ("uuid", text) => device.uuid = Some(Uuid::parse(text)?),
            ("part", text) => device.part = Some(small(text)?),
            ("instance", text) => device.instance = Some(small(text)?),
            ("tiles", text) => device.tiles = text.split(',').map(small).collect::<Option<_>>()?,
            ("name", text) => device.name = Some(escaped(text).into()),
            _ => {}
        }
    }
    Some(device)
}

/// All but the header, which the child sends before it loads the runtime.
impl Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listing = match self {
            Self::Listed(listing) => listing,
            Self::Failed(why) => return writeln!(f, "failed\t{why}"),
            Self::Crashed(why) => return writeln!(f, "crashed\t{why}"),
            Self::Absent(why) => return writeln!(f, "absent\t{why}"),
        };
        for device in &listing.devices {
            let name = field("name", device.name.as_ref());
            let line = ["device".into()].into_iter().chain(identity(device)).chain(name);
            writeln!(f, "{}", join(line, "\t"))?;
        }
        if listing.hides_partitions {
            f.write_str("hides-partitions\n")?;
        }
        let unused = listing.unused.iter().map(|device| format!("unused={}", join(identity(device), " ")));
        let last = ["listed".into()].into_iter().chain(field("version", listing.version)).chain(unused);
        let cards = listing.cards.iter().flatten().map(|card| format!("card={card}"));
        let last = last.chain(field("cards", listing.cards.as_ref().map(Vec::len))).chain(cards);
        writeln!(f, "others\t{}\n{}", listing.others, join(last, "\t"))
    }
}

/// The fields that tell a device from the others. They hold no space.
fn identity(device: &DeviceInfo) -> impl Iterator<Item = String> {
    let tiles = (!device.tiles.is_empty()).then(|| join(&device.tiles, ","));
    let fields = [
        field("vendor", device.vendor),
        field("pci", device.pci),
        field("uuid", device.uuid),
        field("part", device.part),
        field("instance", device.instance),
        field("tiles", tiles),
    ];
    fields.into_iter().flatten()
}

fn field(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{name}={value}"))
}
