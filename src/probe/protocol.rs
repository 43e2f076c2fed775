//! The request for a probe, the reply, and the text format of the reply.
//!
//! The text carries a reply from the child process to its parent, and node files store the same text. The writer and
//! the reader may be different releases of visdev, so the format must stay compatible in both directions. This is the
//! reply for one GPU, with `<TAB>` for a tab:
//!
//! ```text
//! visdev-probe 1
//! device<TAB>vendor=nvidia<TAB>pci=0000:c1:00.0<TAB>uuid=GPU-8932f937-d72c-4106-c12f-20bd9faed9f6<TAB>name=NVIDIA A100
//! others<TAB>0
//! listed<TAB>version=12080
//! ```
//!
//! The first word of each line after the header says what kind of line it is:
//!
//! | Line | Meaning |
//! |---|---|
//! | `device` | one GPU, with its fields |
//! | `hides-partitions` | see [`Listing::hides_partitions`] |
//! | `others` | the number of devices that are not GPUs |
//! | `listed` | the last line of a successful reply, with the optional fields `version`, `unused`, `cards` and `card` |
//! | `failed`, `crashed`, `absent` | the last line of any other reply, with the cause after a tab |
//!
//! A reader skips an unknown field, but rejects an unknown kind of line. So anything new must be added as a field.

use std::ffi::OsString;
use std::fmt::{self, Display};
use std::path::Path;
use std::time::Instant;

use crate::model::{DeviceInfo, Note, PciAddress, RawEnvironment, Runtime, Uuid, limits};
use crate::text::{escaped, join, parse_decimal, with_part};

// The request.

/// Which runtime a probe asks, and for what. These values reach a child process on its command line.
#[derive(Clone, Copy)]
pub(crate) struct ProbeRequest<'a> {
    pub runtime: Runtime,
    pub mode: ProbeMode,
    /// The directory where the vendor's software is installed, if a variable such as `ROCM_PATH` names one.
    pub install_dir: Option<&'a Path>,
}

impl ProbeRequest<'_> {
    /// Returns the name of the library that is asked, such as `CUDA` or `NVML`, for use in a message.
    pub(crate) fn title(&self) -> &'static str {
        if matches!(self.mode, ProbeMode::Nvml(_)) { "NVML" } else { self.runtime.display_name() }
    }
}

/// What a probe asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeMode {
    /// The runtime's devices.
    Devices,
    /// CUDA's devices, some of which may be MIG instances. NVML is then asked where each instance is on its card.
    DevicesWithMig,
    /// NVIDIA's cards, as NVML (the library behind nvidia-smi) shows them. CUDA is not started.
    Nvml(NvmlQuestion),
}

/// What NVML is asked about each card, in addition to the card's address, UUID and MIG mode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NvmlQuestion {
    /// The card's compute mode. This question takes the fewest calls.
    Modes,
    /// The card's NVLinks.
    Links,
    /// The compute processes that are using the card.
    Processes,
}

impl ProbeMode {
    /// Each mode with its argument on the child's command line. The child may be another release of visdev, so these
    /// arguments must never change.
    const ARGUMENTS: [(Self, &str); 5] = [
        (Self::Devices, ""),
        (Self::DevicesWithMig, "mig"),
        (Self::Nvml(NvmlQuestion::Modes), "nvml-modes"),
        (Self::Nvml(NvmlQuestion::Links), "nvml"),
        (Self::Nvml(NvmlQuestion::Processes), "nvml-processes"),
    ];

    pub(super) fn as_argument(self) -> &'static str {
        Self::ARGUMENTS.iter().find(|(mode, _)| *mode == self).map_or("", |(_, argument)| argument)
    }

    /// Parses the child's argument. An unknown argument, which may come from a later release, means `Devices`.
    pub(super) fn from_argument(argument: &str) -> Self {
        Self::ARGUMENTS.iter().find(|(_, known)| *known == argument).map_or(Self::Devices, |&(mode, _)| mode)
    }
}

/// A callback that runs a probe in the way that the query's options say. The callback returns `None` if the options
/// forbid probes. Otherwise it returns the reply, or a note that says why there is no reply.
pub(crate) type Prober<'a> = &'a dyn Fn(ProbeRequest) -> Option<Result<Reply, Note>>;

/// The environment variable that is set in a probe's child process. A preloaded library may call visdev in the child
/// too, and this variable keeps that call from starting yet another child.
pub(crate) const PROBE_CHILD_VARIABLE: &str = "VISDEV_IS_PROBE_CHILD";

/// How to start the child process, and how long to wait for it.
pub(crate) struct ChildOptions {
    /// The child's whole environment.
    pub environ: RawEnvironment,
    /// The program to start, from `VISDEV_HELPER` or from the query's options. With `None`, a helper is searched for.
    pub helper: Option<OsString>,
    /// The value of `PATH`, for that search.
    pub search_path: Option<OsString>,
    /// When to kill a child that has not finished.
    pub deadline: Instant,
    pub on_wait: Option<OnWait>,
}

/// A callback that is called once if the child has not finished after a second, so that the tool can tell the user.
/// `runtime` is the name of the library that is being asked, and `timeout_seconds` is the longest that the wait can
/// take.
pub(crate) type OnWait = fn(runtime: &str, timeout_seconds: &str);

// The reply.

/// The result of a probe, or of one step of a probe. The error is the reply with which the probe ends early, and is
/// never [`Reply::Listed`].
pub(crate) type ProbeResult<T = Listing> = Result<T, Reply>;

/// What happened when a runtime was asked for its devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    /// The runtime started and listed its devices. The runtime's "no device" error gives an empty listing.
    Listed(Listing),
    /// The runtime returned any other error.
    Failed(Failure),
    /// The child process died while it was running the runtime's code.
    Crashed(Failure),
    /// The runtime's library could not be loaded, or lacks a function. The string says why.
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

/// The contents of a successful reply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Listing {
    /// The GPUs, in the order of their ordinals, exactly as the runtime describes them. For example, the PCI address of
    /// an AMD partition still has the partition's number in place of the PCI function.
    pub devices: Vec<DeviceInfo>,
    /// How many of the runtime's devices are not GPUs.
    pub non_gpu_count: u32,
    /// Whether the runtime gives all the partitions of a card the same address, as HIP does before ROCm 6.2.
    pub hides_partitions: bool,
    /// The runtime's version, in the runtime's own encoding. CUDA 12.8 is 12080.
    pub version: Option<u32>,
    /// The MIG instances that NVML shows and CUDA does not. In the text, each is a field `unused` of the last line.
    pub unused_instances: Vec<DeviceInfo>,
    /// The answer to [`ProbeMode::Nvml`], and `None` for the other modes. In the text, the last line has the number of
    /// cards in the field `cards`, and then a field `card` for each.
    pub cards: Option<Vec<NvmlCard>>,
    /// What visdev assumed if it applied HIP's mask to ROCr's list itself. These notes are not part of the text.
    pub assumptions: Vec<Note>,
}

impl From<Vec<DeviceInfo>> for Listing {
    fn from(devices: Vec<DeviceInfo>) -> Self {
        Self { devices, ..Self::default() }
    }
}

/// What NVML says about one of NVIDIA's cards. The fields that the [`NvmlQuestion`] did not ask for are empty or false.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NvmlCard {
    pub pci: PciAddress,
    pub uuid: Option<Uuid>,
    pub is_in_mig_mode: bool,
    /// Whether the card's compute mode lets only one process use the card at a time.
    pub is_exclusive: bool,
    /// The far end of each active NVLink that leads to a GPU. A GPU appears once for each link to it.
    pub nvlinks: Vec<PciAddress>,
    /// The number of active NVLinks that lead to NVSwitches.
    pub switch_links: u32,
    /// The id of each compute process, with the id of the MIG GPU instance if the process runs on one.
    pub processes: Vec<(u32, Option<u32>)>,
    /// The error status (`nvmlReturn_t`) if NVML could not list the processes. `processes` is then empty.
    pub processes_error: Option<i32>,
}

impl NvmlCard {
    /// Creates a card with no links and no processes.
    pub(crate) fn new(pci: PciAddress, uuid: Option<Uuid>, is_in_mig_mode: bool) -> Self {
        Self {
            pci,
            uuid,
            is_in_mig_mode,
            is_exclusive: false,
            nvlinks: Vec::new(),
            switch_links: 0,
            processes: Vec::new(),
            processes_error: None,
        }
    }

    /// Returns whether `device` is this card or a part of this card. An equal UUID counts too, because in a virtual
    /// machine the driver's PCI domain can differ from the kernel's.
    pub(crate) fn is_card_of(&self, device: &DeviceInfo) -> bool {
        device.pci == Some(self.pci) || (device.uuid.is_some() && device.uuid == self.uuid)
    }
}

// The text format.

impl Reply {
    /// The first line of the text, which has the version of the format.
    pub(crate) const HEADER: &str = "visdev-probe 1\n";

    /// Parses a whole reply, including the header. Returns `None` if the text is malformed or cut short.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut listing = Listing::default();
        for line in text.strip_prefix(Self::HEADER)?.split_inclusive('\n') {
            let line = line.strip_suffix('\n')?;
            let (kind, rest) = line.split_once('\t').unwrap_or((line, ""));
            match kind {
                "device" if listing.devices.len() < limits::PROBED_DEVICES => {
                    listing.devices.push(parse_device(rest, '\t')?)
                }
                "others" => listing.non_gpu_count = parse_decimal(rest)?,
                "hides-partitions" => listing.hides_partitions = true,
                "listed" => {
                    parse_listed_line(rest, &mut listing);
                    return Some(Self::Listed(listing));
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

/// Writes the reply without the header. The child sends the header earlier, before it loads the runtime.
impl Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listing = match self {
            Self::Listed(listing) => listing,
            Self::Failed(cause) => return writeln!(f, "failed\t{cause}"),
            Self::Crashed(cause) => return writeln!(f, "crashed\t{cause}"),
            Self::Absent(cause) => return writeln!(f, "absent\t{cause}"),
        };
        for device in &listing.devices {
            f.write_str("device")?;
            for field in identity_fields(device).chain(format_field("name", device.name.as_ref())) {
                write!(f, "\t{field}")?;
            }
            f.write_str("\n")?;
        }
        if listing.hides_partitions {
            f.write_str("hides-partitions\n")?;
        }
        writeln!(f, "others\t{}", listing.non_gpu_count)?;

        f.write_str("listed")?;
        if let Some(version) = listing.version {
            write!(f, "\tversion={version}")?;
        }
        for instance in &listing.unused_instances {
            write!(f, "\tunused={}", join(identity_fields(instance), " "))?;
        }
        if let Some(cards) = &listing.cards {
            write!(f, "\tcards={}", cards.len())?;
            for card in cards {
                write!(f, "\tcard={card}")?;
            }
        }
        f.write_str("\n")
    }
}

/// Parses the fields of the `listed` line into `listing`. A malformed field is skipped.
fn parse_listed_line(fields: &str, listing: &mut Listing) {
    let values = |name: &'static str| fields.split('\t').filter_map(move |field| field.strip_prefix(name));
    listing.version = values("version=").find_map(parse_decimal);
    listing.unused_instances =
        values("unused=").filter_map(|value| parse_device(value, ' ')).take(limits::PROBED_DEVICES).collect();
    if values("cards=").next().is_some() {
        listing.cards = Some(values("card=").filter_map(NvmlCard::parse).take(limits::PROBED_DEVICES).collect());
    }
}

/// Parses a device's `name=value` fields. The separator is a tab in a `device` line, and a space in an `unused` field.
/// Returns `None` if a field has no `=`, or a known field has an invalid value.
fn parse_device(fields: &str, separator: char) -> Option<DeviceInfo> {
    let mut device = DeviceInfo::default();
    let parse_id = |text| parse_decimal::<u32>(text).filter(|&id| id < 4 * limits::PARTS_PER_CARD);
    for field in fields.split_terminator(separator) {
        match field.split_once('=')? {
            ("vendor", text) => device.vendor = Some(text.parse().ok()?),
            ("pci", text) => device.pci = Some(PciAddress::parse(text)?),
            ("uuid", text) => device.uuid = Some(Uuid::parse(text)?),
            ("part", text) => device.part = Some(parse_id(text)?),
            ("instance", text) => device.instance = Some(parse_id(text)?),
            ("tiles", text) => device.tiles = text.split(',').map(parse_id).collect::<Option<_>>()?,
            ("name", text) => device.name = Some(escaped(text).into()),
            _ => {}
        }
    }
    Some(device)
}

/// Returns all of a device's fields except the name. None of these fields contains a space, so spaces can separate
/// them.
fn identity_fields(device: &DeviceInfo) -> impl Iterator<Item = String> {
    let tiles = (!device.tiles.is_empty()).then(|| join(&device.tiles, ","));
    let fields = [
        format_field("vendor", device.vendor),
        format_field("pci", device.pci),
        format_field("uuid", device.uuid),
        format_field("part", device.part),
        format_field("instance", device.instance),
        format_field("tiles", tiles),
    ];
    fields.into_iter().flatten()
}

fn format_field(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("{name}={value}"))
}

impl Failure {
    /// Returns the name of the function that failed and its status, if that is the cause.
    pub(crate) fn status(&self) -> Option<(&str, i32)> {
        match self {
            Self::Status { function, status } => Some((function, *status)),
            Self::Other(_) => None,
        }
    }

    /// Parses what `Display` writes, such as `cuInit returned 101` or `hsa_init returned 0x1008`.
    fn parse(text: &str) -> Self {
        let text = escaped(text);
        if let Some((function, number)) = text.split_once(" returned ") {
            let status = match number.strip_prefix("0x") {
                Some(hex_digits) => i32::from_str_radix(hex_digits, 16),
                None => number.parse(),
            };
            if let Ok(status) = status {
                return Self::Status { function: function.into(), status };
            }
        }
        Self::Other(text)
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

impl NvmlCard {
    /// Parses what `Display` writes. In this example, process 4711 runs on MIG GPU instance 2:
    ///
    /// ```text
    /// pci=0000:07:00.0 mig=1 nvlinks= switch-links=0 exclusive=1 processes=4711.2
    /// ```
    ///
    /// The fields `exclusive`, `processes`, `processes-error` and `uuid` are optional.
    pub(crate) fn parse(fields: &str) -> Option<Self> {
        let value = |name| fields.split(' ').find_map(|field| field.strip_prefix(name));
        let parse_process = |text: &str| match text.split_once('.') {
            Some((pid, gpu_instance)) => Some((parse_decimal(pid)?, Some(parse_decimal(gpu_instance)?))),
            None => Some((parse_decimal(text)?, None)),
        };
        let processes = value("processes=").unwrap_or_default();
        Some(Self {
            pci: PciAddress::parse(value("pci=")?)?,
            uuid: value("uuid=").and_then(Uuid::parse),
            is_in_mig_mode: value("mig=")? == "1",
            is_exclusive: value("exclusive=") == Some("1"),
            nvlinks: value("nvlinks=")?.split_terminator(',').map(PciAddress::parse).collect::<Option<_>>()?,
            switch_links: parse_decimal(value("switch-links=")?)?,
            processes: processes.split_terminator(',').map(parse_process).collect::<Option<_>>()?,
            processes_error: value("processes-error=").and_then(|status| status.parse().ok()),
        })
    }
}

impl Display for NvmlCard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mig = u8::from(self.is_in_mig_mode);
        let nvlinks = join(&self.nvlinks, ",");
        write!(f, "pci={} mig={mig} nvlinks={nvlinks} switch-links={}", self.pci, self.switch_links)?;
        if self.is_exclusive {
            f.write_str(" exclusive=1")?;
        }
        if !self.processes.is_empty() {
            let processes = self.processes.iter().map(|&(pid, gpu_instance)| with_part(pid, gpu_instance));
            write!(f, " processes={}", join(processes, ","))?;
        }
        if let Some(status) = self.processes_error {
            write!(f, " processes-error={status}")?;
        }
        if let Some(uuid) = self.uuid {
            write!(f, " uuid={uuid}")?;
        }
        Ok(())
    }
}
