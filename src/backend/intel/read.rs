//! Finds Intel's GPUs in the kernel's files, in the same way as compute-runtime's `Drm::discoverDevices`.
//!
//! The driver opens a card through the card's render node, such as /dev/dri/renderD128. [`read`] first works out which
//! render nodes the driver will try, and in which order ([`Discovery`]). It then reads each card's product, tiles and
//! the ingredients of its UUID ([`CardReader`]). Whatever the files leave open is recorded in `node.doubts`.

use std::ops::Range;

use super::products::{self, Family, KERNEL_DRIVERS, XE};
use super::variables::MASK;
use crate::files::{LOCAL_PREFIX, ReadError, Reader, number_after, pci};
use crate::model::{Access, Card, Code, Doubt, Gpu, IntelGpu, IntelSerial, Node, PciAddress, Vendor, limits};
use crate::sort::CompactSort;
use crate::text::{escaped, parse_decimal, parse_hex};

/// Fills in `node.gpus` with one GPU for each of Intel's cards, in the order in which the driver finds the cards.
pub(super) fn read(reader: &mut Reader, node: &mut Node) {
    let discovery = Discovery::read(reader, &mut node.doubts);
    let uses_links = matches!(discovery, Discovery::ByLink(_));
    let mut found = Vec::new();
    let mut telemetry = Telemetry::default();
    for position in node.card_range(Vendor::Intel) {
        let card = &mut node.cards[position];
        card.is_excluded = uses_links && is_behind_vmd(card.pci);
        let mut card_reader = CardReader::new(reader, &mut node.doubts, card);
        let candidate = discovery.candidate_for(&mut card_reader);
        let order = candidate.as_ref().map(|candidate| candidate.order);
        let gpu = card_reader.read_gpu(candidate.map(|candidate| candidate.path), &mut telemetry);
        if let Some(IntelGpu { tiles: tile_count @ 2.., .. }) = gpu.intel {
            card.parts = (0..tile_count).collect();
        }
        found.push((order, gpu));
    }
    found.compact_sort_by_key(|(order, _)| *order);
    node.gpus = found.into_iter().map(|(_, gpu)| gpu).collect();
    node.doubts.extend(unlisted_card_doubt(reader, node, &discovery));

    // A missing device node is the sign of a container, and only a container renames render nodes.
    if uses_links && node.gpus.iter().any(|gpu| gpu.access == Access::Absent) {
        let is_granted = |pci| node.find_gpu(Some(pci), None).is_some_and(Gpu::is_granted);
        let mut links = discovery.links().iter().filter(|&&(pci, _)| is_granted(pci));
        let doubt = links.find_map(|(_, link)| renamed_node_doubt(reader, &link.path));
        node.doubts.extend(doubt);
    }

    node.is_in_directory_order = uses_links;
    if node.gpus.iter().any(Gpu::is_granted) {
        let config_file = config_file_doubt(reader);
        node.has_mask_file = config_file.is_some();
        node.doubts.extend(config_file.into_iter().chain(legacy_driver_doubt(reader)));
    }
}

/// Returns a doubt if one of Intel's cards has a link in /dev/dri/by-path, but is missing from /sys/bus/pci/drivers.
fn unlisted_card_doubt(reader: &mut Reader, node: &Node, discovery: &Discovery) -> Option<Doubt> {
    for &(pci, _) in discovery.links() {
        let is_listed = node.vendors.iter().any(|&vendor| node.card_position(vendor, pci).is_some());
        if !is_listed && pci::read_driver(reader, pci).is_some_and(|driver| KERNEL_DRIVERS.contains(&driver.as_str())) {
            let message = format!("{pci} has a render node, but its driver does not list it");
            return Some(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
        }
    }
    None
}

/// Returns a doubt if `link` points to a render node whose name differs from its minor number. If a container renames a
/// render node and keeps the host's links, a link leads to another card than the one that the link is named for.
fn renamed_node_doubt(reader: &mut Reader, link: &str) -> Option<Doubt> {
    let minor = reader.device_minor(link)?;
    let number_in_name = number_after("renderD", &reader.read_link_name(link)?)?;
    if number_in_name == minor {
        return None;
    }
    let message = format!("{} leads to a render node that has been renamed", escaped(link));
    Some(Doubt::unknown(Code::BAD_KERNEL_FILE, message))
}

/// Returns a doubt if the working directory has a configuration file for the driver. The driver reads such a file in
/// place of the environment, even if the file is empty.
fn config_file_doubt(reader: &mut Reader) -> Option<Doubt> {
    let file =
        ["neo.config", "igdrcl.config"].into_iter().find(|file| reader.exists(&format!("{LOCAL_PREFIX}{file}")))?;
    let message = format!("Level Zero reads {file} in the working directory, and ignores {MASK}");
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message))
}

/// Returns a doubt if Intel's second driver, for older GPUs, is installed.
fn legacy_driver_doubt(reader: &mut Reader) -> Option<Doubt> {
    let directories = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let mut paths = directories.into_iter().map(|directory| format!("{directory}/libze_intel_gpu_legacy1.so.1"));
    let path = paths.find(|path| reader.exists(path))?;
    let message = format!("{path} is installed, and each Level Zero driver applies the mask to its own cards");
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message))
}

/// Returns whether a card is behind Intel's Volume Management Device (VMD), which gives the card a PCI domain of five
/// hex digits. The driver skips such a card's link in /dev/dri/by-path. Where there are no links, the driver finds the
/// card, but drops the first digit of the domain.
fn is_behind_vmd(pci: PciAddress) -> bool {
    pci.domain > 0xffff
}

/// The values of N for which the driver tries /dev/dri/renderDN, where there are no links.
const RENDER_NUMBERS: Range<u32> = 128..192;

/// How the driver looks for cards on this node.
enum Discovery {
    /// If /dev/dri/by-path has any entry, the driver tries only the links there, and cannot see a card without a link.
    /// Each link's name has the address of its card.
    ByLink(Vec<(PciAddress, Candidate)>),
    /// Otherwise the driver tries the render nodes themselves. It identifies a render node's card by the minor device
    /// number and not by the name, because a container can give one render node the name of another.
    ByRenderNode(Vec<RenderNode>),
}

/// A path that the driver tries to open.
#[derive(Clone)]
struct Candidate {
    /// The driver tries the candidates in ascending `order`.
    order: usize,
    path: String,
}

/// A device node /dev/dri/renderDN.
struct RenderNode {
    /// The N in the name, which equals `minor` unless a container has renamed the render node.
    number_in_name: u32,
    minor: u32,
}

impl Discovery {
    fn read(reader: &mut Reader, doubts: &mut Vec<Doubt>) -> Self {
        let names = match reader.list(pci::DRI_BY_PATH) {
            Ok(names) => names,
            Err(ReadError::Missing | ReadError::Unreadable) => Vec::new(),
            Err(error) => {
                doubts
                    .push(error.to_assumed_doubt(pci::DRI_BY_PATH, "Level Zero is assumed not to use that directory"));
                Vec::new()
            }
        };
        if names.is_empty() {
            return Self::ByRenderNode(list_render_nodes(reader, doubts));
        }
        let mut links = Vec::new();
        for (order, name) in names.iter().enumerate() {
            if let Some(pci) = pci::render_link_address(name) {
                links.push((pci, Candidate { order, path: format!("{}/{name}", pci::DRI_BY_PATH) }));
            }
        }
        Self::ByLink(links)
    }

    /// Returns the path by which the driver reaches `card`, or `None` if the driver will not find the card.
    fn candidate_for(&self, card: &mut CardReader) -> Option<Candidate> {
        match self {
            Self::ByLink(links) => links.iter().find(|(pci, _)| *pci == card.pci).map(|(_, link)| link.clone()),
            Self::ByRenderNode(render_nodes) => {
                let minor = card.drm_number("renderD")?;
                let number = match render_nodes.iter().find(|render_node| render_node.minor == minor) {
                    Some(render_node) => render_node.number_in_name,
                    // Another card's render node has taken this card's usual name.
                    None if render_nodes.iter().any(|render_node| render_node.number_in_name == minor) => return None,
                    None => minor,
                };
                let is_tried = RENDER_NUMBERS.contains(&number);
                is_tried.then(|| Candidate { order: number as usize, path: pci::render_node_path(number) })
            }
        }
    }

    /// Returns the links in /dev/dri/by-path that lead to render nodes, of any vendor.
    fn links(&self) -> &[(PciAddress, Candidate)] {
        match self {
            Self::ByLink(links) => links,
            Self::ByRenderNode(_) => &[],
        }
    }
}

/// Lists the render nodes that the driver tries. A file that is not a device node has no minor number, and is skipped.
fn list_render_nodes(reader: &mut Reader, doubts: &mut Vec<Doubt>) -> Vec<RenderNode> {
    let mut render_nodes: Vec<RenderNode> = Vec::new();
    for number in reader.list_numbers(pci::DRI, "renderD").unwrap_or_default() {
        if !RENDER_NUMBERS.contains(&number) {
            continue;
        }
        let Some(minor) = reader.device_minor(&pci::render_node_path(number)) else { continue };
        if let Some(earlier) = render_nodes.iter().find(|render_node| render_node.minor == minor) {
            let message = format!(
                "{} and {} are the same device",
                pci::render_node_path(earlier.number_in_name),
                pci::render_node_path(number)
            );
            doubts.push(Doubt::unknown(Code::BAD_KERNEL_FILE, message));
        }
        render_nodes.push(RenderNode { number_in_name: number, minor });
    }
    render_nodes
}

/// Reads the sysfs files of one card, and records a doubt for each file that it needs and cannot read.
struct CardReader<'a, 'b> {
    reader: &'a mut Reader<'b>,
    doubts: &'a mut Vec<Doubt>,
    pci: PciAddress,
    /// Whether the card's kernel driver is xe, and not i915.
    is_xe: bool,
    /// Whether Level Zero skips the card because the card is behind VMD.
    is_excluded: bool,
    /// A cache of the names in the card's `drm` directory, such as `card0` and `renderD128`.
    drm_entries: Option<Vec<String>>,
}

impl<'a, 'b> CardReader<'a, 'b> {
    fn new(reader: &'a mut Reader<'b>, doubts: &'a mut Vec<Doubt>, card: &Card) -> Self {
        let is_xe = card.driver == Some(XE);
        Self { reader, doubts, pci: card.pci, is_xe, is_excluded: card.is_excluded, drm_entries: None }
    }

    /// Reads the card's GPU. `path` is what the driver opens for this card, or `None` if the driver will not find it.
    fn read_gpu(&mut self, path: Option<String>, telemetry: &mut Telemetry) -> Gpu {
        let access = match &path {
            Some(_) if self.is_excluded => Access::Excluded,
            Some(path) => self.reader.access(path).unwrap_or(Access::Granted),
            None => Access::Absent,
        };
        let earlier_doubt_count = self.doubts.len();
        let product = self.device_id();
        let family = Family::from_device_id(product, self.pci);
        // Only a Data Center GPU Max has several tiles.
        let tiles = if family == Family::PonteVecchio { self.tile_count() } else { 1 };
        let mut intel = IntelGpu { tiles, revision: None, serial: None };
        if access == Access::Granted {
            self.check_support(product, family);
            intel.revision = self.revision();
            intel.serial = self.serial(family, telemetry);
        } else {
            // The driver skips this card, so doubts about the card's files do not affect the list.
            self.doubts.truncate(earlier_doubt_count);
        }
        let name = (product != 0).then(|| products::name(product).into());
        let device_node = path.map(|path| self.resolve_link(path).into());
        let is_integrated = products::is_integrated_address(self.pci);
        Gpu {
            name,
            pci_device_id: product,
            device_node,
            is_integrated,
            intel: Some(intel),
            ..Gpu::new(Some(self.pci), access)
        }
    }

    /// If `path` is a link in /dev/dri/by-path, returns the render node that the link leads to. Otherwise returns
    /// `path`.
    fn resolve_link(&mut self, path: String) -> String {
        if !path.starts_with(pci::DRI_BY_PATH) {
            return path;
        }
        // The cached directory saves a system call.
        let cached = self.drm_entries.iter().flatten().find_map(|name| number_after("renderD", name));
        let number = cached.or_else(|| number_after("renderD", &self.reader.read_link_name(&path)?));
        number.map_or(path, pci::render_node_path)
    }

    /// Returns the N of the entry `<prefix>N` in the card's `drm` directory.
    fn drm_number(&mut self, prefix: &str) -> Option<u32> {
        let directory = pci::file_path(self.pci, "drm");
        let names = self.drm_entries.get_or_insert_with(|| self.reader.list(&directory).unwrap_or_default());
        let number = names.iter().find_map(|name| number_after(prefix, name));
        if number.is_none() {
            self.doubts.push(ReadError::Missing.to_unknown_doubt(&format!("{directory}/{prefix}*")));
        }
        number
    }

    /// Returns the path of the file `drm/cardN/<name>` in the card's directory.
    fn drm_card_file(&mut self, name: &str) -> Option<String> {
        let number = self.drm_number("card")?;
        Some(pci::file_path(self.pci, &format!("drm/card{number}/{name}")))
    }

    /// Returns the PCI device id, or 0 if the id cannot be read. The file `uevent` is the fallback for the file
    /// `device`.
    fn device_id(&mut self) -> u16 {
        let path = pci::file_path(self.pci, "device");
        let parse_uevent = |text: &str| {
            let digits = text.lines().find_map(|line| line.strip_prefix("PCI_ID=8086:"))?;
            parse_hex(digits)?.try_into().ok()
        };
        let result = match pci::read_id(self.reader, &path) {
            Err(ReadError::Missing) => self.reader.read_value(&pci::file_path(self.pci, "uevent"), parse_uevent),
            result => result,
        };
        result.unwrap_or_else(|error| {
            self.doubts.push(error.to_unknown_doubt(&path));
            0
        })
    }

    /// Returns the PCI revision, which is a part of the UUID.
    fn revision(&mut self) -> Option<u16> {
        let path = pci::file_path(self.pci, "revision");
        let revision = pci::read_id(self.reader, &path);
        if let Err(error) = revision {
            self.doubts.push(error.to_assumed_doubt(&path, "that card's UUID is left out"));
        }
        revision.ok()
    }

    /// Counts the tiles of a Data Center GPU Max. Returns 1 if the files do not say.
    ///
    /// The device id does not give the count, because a module option or SR-IOV can lower it. xe has a directory
    /// `tileN` for each tile. i915 has a directory `gtN` for each GT, which is the kernel's name for a group of
    /// engines. On a Max each GT is a tile, but on other products the second GT is a media engine.
    fn tile_count(&mut self) -> u32 {
        let (directory, prefix) = if self.is_xe {
            (pci::directory_path(self.pci), "tile")
        } else {
            let Some(directory) = self.drm_card_file("gt") else { return 1 };
            (directory, "gt")
        };
        let error = match self.reader.list_numbers(&directory, prefix) {
            Ok(numbers) => {
                let count = numbers.len() as u32;
                if (1..=limits::PARTS_PER_CARD).contains(&count) && numbers.iter().copied().eq(0..count) {
                    return count;
                }
                ReadError::Garbled
            }
            Err(error) => error,
        };
        self.doubts.push(error.to_unknown_doubt(&directory));
        1
    }

    /// Records a doubt if some version of the driver may skip the card, or may put the card elsewhere in the list.
    fn check_support(&mut self, product: u16, family: Family) {
        let reason = if product != 0 && !products::is_supported(product, family) {
            format!("not every Level Zero driver supports its device id, {product:04x}")
        } else if is_behind_vmd(self.pci) {
            "its PCI domain has five digits (as behind Intel VMD), so Level Zero misreads its address".into()
        } else if self.is_xe && family != Family::Integrated && self.has_small_bar() {
            "it has a small BAR (PCI memory window), which Level Zero does not support with the xe driver".into()
        } else {
            return;
        };
        let message = format!("{} may be missing from the list or have another ordinal: {reason}", self.pci);
        self.doubts.push(Doubt::unknown(Code::UNKNOWN_PRODUCT, message));
    }

    /// Returns whether BAR 2, the PCI address range that maps the card's memory, is at most 256 MiB. BAR 2 gets that
    /// size on a machine without resizable BARs.
    fn has_small_bar(&mut self) -> bool {
        // Each line of the file `resource` starts with the first and the last address of one BAR.
        let parse_last_offset = |text: &str| {
            let mut fields = text.lines().nth(2)?.split(' ').map(|field| parse_hex(field.strip_prefix("0x")?));
            let (first, last) = (fields.next()??, fields.next()??);
            last.checked_sub(first).filter(|&offset| offset > 0)
        };
        self.reader
            .read_value(&pci::file_path(self.pci, "resource"), parse_last_offset)
            .is_ok_and(|offset| offset < 256 << 20)
    }

    /// Returns the serial number that the driver puts in the card's UUID, or `None` if the UUID comes from the card's
    /// PCI ids and address. Only two product families have a serial number.
    fn serial(&mut self, family: Family, telemetry: &mut Telemetry) -> Option<IntelSerial> {
        let result = match family {
            Family::PonteVecchio => telemetry.serial(self.reader, self.pci),
            Family::Dg2 if !self.is_xe => {
                let path = self.drm_card_file("prelim_csc_unique_id")?;
                firmware_serial(self.reader, &path)
            }
            _ => return None,
        };
        result.unwrap_or_else(|doubt| {
            self.doubts.push(*doubt);
            None
        })
    }
}

/// The result of reading a file that leads to a serial number. `Ok(None)` means that the driver cannot read the file
/// either, and so uses no serial number. An error means that visdev cannot tell what the driver will read.
type SerialResult<T> = Result<Option<T>, Box<Doubt>>;

fn to_serial_result<T>(path: &str, result: Result<T, ReadError>) -> SerialResult<T> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(ReadError::Missing | ReadError::Denied | ReadError::Forbidden) => Ok(None),
        Err(error) => {
            Err(Box::new(error.to_assumed_doubt(path, "that card's UUID is assumed to come from its PCI address")))
        }
    }
}

/// Reads the serial number of an Arc A or Flex card. Only Intel's out-of-tree i915 has the file.
fn firmware_serial(reader: &mut Reader, path: &str) -> SerialResult<IntelSerial> {
    let id = to_serial_result(path, reader.read_value(path, |text| parse_hex(text.trim_start_matches("0x"))))?;
    Ok(id.map(|id| IntelSerial { bytes: id.to_le_bytes(), telemetry_nodes: usize::MAX }))
}

/// The directory of Intel's Platform Monitoring Technology. Each entry `telemN` is one source of telemetry data.
const TELEMETRY: &str = "/sys/class/intel_pmt";
/// The `guid` of the data layout that has a serial number, and the offset of the serial number in that layout.
const SERIAL_GUID: u64 = 0x41fe79a5;
const SERIAL_OFFSET: u64 = 64;

/// Reads the serial numbers of Data Center GPU Max cards from [`TELEMETRY`].
#[derive(Default)]
struct Telemetry {
    /// A cache that all cards share: for each entry `telemN` in ascending order, N and the entry's path in
    /// /sys/devices.
    entries: Option<Vec<(u32, String)>>,
}

impl Telemetry {
    /// Reads the serial number of `card`. Usually only root may read the data, so root and other users get different
    /// UUIDs for the same card.
    fn serial(&mut self, reader: &mut Reader, card: PciAddress) -> SerialResult<IntelSerial> {
        let numbers = self.entry_numbers(reader, card).unwrap_or_default();
        let Some(first) = numbers.first() else { return Ok(None) };
        let [guid_path, offset_path, data_path] =
            ["guid", "offset", "telem"].map(|file| format!("{TELEMETRY}/telem{first}/{file}"));

        let guid = reader.read_value(&guid_path, |text| parse_hex(text.strip_prefix("0x")?));
        if to_serial_result(&guid_path, guid)? != Some(SERIAL_GUID) {
            return Ok(None);
        }
        let offset = reader.read_value(&offset_path, parse_decimal::<u32>);
        let Some(offset) = to_serial_result(&offset_path, offset)? else { return Ok(None) };
        let bytes = to_serial_result(&data_path, reader.read_8_bytes(&data_path, SERIAL_OFFSET + u64::from(offset)))?;
        Ok(bytes.map(|bytes| IntelSerial { bytes, telemetry_nodes: numbers.len() }))
    }

    /// Returns the N of each entry `telemN` that belongs to `card`. A card has a PCI switch of its own, and the card's
    /// entries are below the switch's upstream port, which is the card's grandparent in /sys/devices.
    fn entry_numbers(&mut self, reader: &mut Reader, card: PciAddress) -> Option<Vec<u32>> {
        let entries = self.entries.get_or_insert_with(|| {
            let numbers = reader.list_numbers(TELEMETRY, "telem").unwrap_or_default();
            let with_path = |number| Some((number, reader.read_link(&format!("{TELEMETRY}/telem{number}"))?));
            numbers.into_iter().filter_map(with_path).collect()
        });
        if entries.is_empty() {
            return None;
        }
        let card_path = reader.read_link(&pci::directory_path(card))?;
        let grandparent = card_path.trim_start_matches(['.', '/']).rsplitn(3, '/').nth(2)?;
        Some(entries.iter().filter(|(_, path)| path.contains(grandparent)).map(|&(number, _)| number).collect())
    }
}
