//! Intel's GPUs, found as compute-runtime's `Drm::discoverDevices` finds them.

use super::files::{Fault, LOCAL, Reader, numbered};
use super::{Survey, intel_products, pci};
use crate::model::code::Code;
use crate::model::digits::{decimal, hex};
use crate::model::limits;
use crate::model::node::{Access, Facts, Gpu, IntelFacts, IntelFamily, Node, Serial};
use crate::model::note::Doubt;
use crate::model::pci::PciAddress;
use crate::model::sort::Arrange;
use crate::model::words::Vendor;

pub(super) const BY_PATH: &str = "/dev/dri/by-path";
const TELEMETRY: &str = "/sys/class/intel_pmt";
const INTEGRATED: PciAddress = PciAddress { domain: 0, bus: 0, device: 2, function: 0 };

pub(super) fn has_discrete_card(survey: &Survey) -> bool {
    survey.cards.iter().any(|card| card.vendor == Vendor::Intel && card.pci.first_function() != INTEGRATED)
}

/// The address in a name such as `pci-0000:18:00.0-render`.
pub(super) fn render_link_address(name: &str) -> Option<PciAddress> {
    PciAddress::parse(name.strip_suffix("-render")?.rsplit('-').next()?)
}

#[inline(never)]
pub(super) fn read(reader: &mut Reader, node: &mut Node, survey: &Survey) {
    // If that folder has any entry, the driver tries its links alone; otherwise renderD128 to renderD191.
    let links = reader.list(BY_PATH).unwrap_or_else(|fault| {
        node.doubts
            .extend((fault != Fault::Missing).then(|| fault.blurs(BY_PATH, "Level Zero is assumed to do without it")));
        Vec::new()
    });
    node.listed_order = !links.is_empty();
    let mut linked: Vec<(PciAddress, usize)> =
        links.iter().enumerate().filter_map(|(at, name)| Some((render_link_address(name)?, at))).collect();
    linked.arrange();

    let mut found = Vec::new();
    let mut telemetry = None;
    reader.enter(pci::DEVICES);
    for at in node.span_of(Vendor::Intel) {
        let pci = node.cards[at].pci;
        let is_xe = survey.xe.binary_search(&pci).is_ok();
        let mut card = CardFiles { reader, doubts: &mut node.doubts, pci, folder: pci::folder(pci), is_xe, drm: None };
        let device_node = if links.is_empty() {
            let minor = card.drm_number("renderD").filter(|minor| (128..192).contains(minor));
            minor.map(|minor| (minor as usize, format!("/dev/dri/renderD{minor}")))
        } else {
            let link = linked.binary_search_by_key(&pci, |&(pci, _)| pci).ok().map(|found| linked[found].1);
            link.map(|link| (link, format!("{BY_PATH}/{}", links[link])))
        };
        let (turn, device_node) = device_node.unzip();
        let gpu = card.read(device_node, &mut telemetry);
        if let Facts::Intel(IntelFacts { tiles: tiles @ 2.., .. }) = gpu.facts {
            node.cards[at].parts = (0..tiles).collect();
        }
        found.push((turn, gpu));
    }
    found.arrange_by(|(turn, _)| *turn);
    node.gpus = found.into_iter().map(|(_, gpu)| gpu).collect();
    node.doubts.extend(unlisted_card(reader, node, &linked));
    if node.gpus.iter().any(Gpu::is_granted) {
        find_overrides(reader, node);
    }
}

/// A render node whose card is Intel's must be in the drivers' folders.
fn unlisted_card(reader: &mut Reader, node: &Node, linked: &[(PciAddress, usize)]) -> Option<Doubt> {
    let mut strangers =
        linked.iter().map(|&(pci, _)| pci).filter(|&pci| Vendor::ALL.iter().all(|&v| node.card(v, pci).is_none()));
    let is_ours = |driver: String| driver == "i915" || driver == "xe";
    let pci = strangers.find(|&pci| reader.link_name(&format!("{}/driver", pci::folder(pci))).is_some_and(is_ours))?;
    Some(Doubt::unknown(Code::BadKernelFile, format!("{pci} has a render node, but its driver does not list it")))
}

fn find_overrides(reader: &mut Reader, node: &mut Node) {
    const LEGACY: &str = "libze_intel_gpu_legacy1.so.1";
    if let Some(file) = ["neo.config", "igdrcl.config"].iter().find(|file| reader.exists(&[LOCAL, file].concat())) {
        let message = format!("Level Zero reads the working directory's {file} in place of ZE_AFFINITY_MASK");
        node.doubts.push(Doubt::unknown(Code::DriverOverride, message));
        node.mask_file = true;
    }
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    if let Some(folder) = folders.iter().find(|folder| reader.exists(&format!("{folder}/{LEGACY}"))) {
        let message =
            format!("{folder}/{LEGACY} is installed, and each Level Zero driver applies the mask to its own cards");
        node.doubts.push(Doubt::unknown(Code::DriverOverride, message));
    }
}

/// The telemetry nodes, ascending, each with its place in the device tree.
type Telemetry = Vec<(u32, String)>;

struct CardFiles<'a, 'b> {
    reader: &'a mut Reader<'b>,
    doubts: &'a mut Vec<Doubt>,
    pci: PciAddress,
    folder: String,
    is_xe: bool,
    /// The names in its `drm` folder, once listed.
    drm: Option<Vec<String>>,
}

impl CardFiles<'_, '_> {
    fn read(&mut self, device_node: Option<String>, telemetry: &mut Option<Telemetry>) -> Gpu {
        let access = device_node
            .as_ref()
            .map_or(Access::Absent, |path| pci::access(self.reader.usable(path)).unwrap_or(Access::Absent));
        let known_doubts = self.doubts.len();
        let product = self.product();
        let family = match intel_products::family(product) {
            IntelFamily::Unlisted if self.pci.first_function() == INTEGRATED => IntelFamily::Integrated,
            family => family,
        };
        let tiles = if family == IntelFamily::PonteVecchio { self.tiles() } else { 1 };
        let mut facts = IntelFacts { family, tiles, revision: None, serial: None };
        if access == Access::Granted {
            self.check_support(product, family);
            facts.revision = self.detail("revision", "that card's UUID is left out", pci::id);
            facts.serial = match family {
                IntelFamily::PonteVecchio => self.telemetry_serial(telemetry),
                IntelFamily::Dg2 if !self.is_xe => self.firmware_serial(),
                _ => None,
            };
        } else {
            // A card that the driver skips has no bearing on the list.
            self.doubts.truncate(known_doubts);
        }
        let name = (product != 0).then(|| intel_products::name(product).into());
        Gpu { name, product, device_node, facts: Facts::Intel(facts), ..Gpu::hidden(Some(self.pci), access) }
    }

    fn detail<T>(&mut self, file: &str, lost: &str, read: fn(&mut Reader, &str) -> Result<T, Fault>) -> Option<T> {
        let path = format!("{}/{file}", self.folder);
        read(self.reader, &path).map_err(|fault| self.doubts.push(fault.blurs(&path, lost))).ok()
    }

    fn product(&mut self) -> u16 {
        let path = format!("{}/device", self.folder);
        let from_uevent =
            |text: &str| hex(text.lines().find_map(|line| line.strip_prefix("PCI_ID=8086:"))?)?.try_into().ok();
        let product = match pci::id(self.reader, &path) {
            Err(Fault::Missing) => self.reader.value(&format!("{}/uevent", self.folder), from_uevent),
            outcome => outcome,
        };
        product.map_err(|fault| self.doubts.push(fault.unsettles(&path))).unwrap_or(0)
    }

    fn drm_number(&mut self, prefix: &str) -> Option<u32> {
        let names =
            self.drm.get_or_insert_with(|| self.reader.list(&format!("{}/drm", self.folder)).unwrap_or_default());
        let number = names.iter().find_map(|name| numbered(name, prefix));
        if number.is_none() {
            self.doubts.push(Fault::Missing.unsettles(&format!("{}/drm/{prefix}*", self.folder)));
        }
        number
    }

    /// Only Max has several tiles. Elsewhere a second GT is for media, and on xe GTs are never counted.
    fn tiles(&mut self) -> u32 {
        let (path, prefix) = if self.is_xe {
            (self.folder.clone(), "tile")
        } else {
            let Some(card) = self.drm_number("card") else { return 1 };
            (format!("{}/drm/card{card}/gt", self.folder), "gt")
        };
        let count = self.reader.numbered(&path, prefix).and_then(|tiles| {
            let count = tiles.len() as u32;
            ((1..=limits::PARTS).contains(&count) && tiles.into_iter().eq(0..count))
                .then_some(count)
                .ok_or(Fault::Garbled)
        });
        count.map_err(|fault| self.doubts.push(fault.unsettles(&path))).unwrap_or(1)
    }

    fn check_support(&mut self, product: u16, family: IntelFamily) {
        let is_listed = match family {
            IntelFamily::Integrated => intel_products::is_current_integrated(product),
            family => family != IntelFamily::Unlisted,
        };
        let reason = if !is_listed && product != 0 {
            format!("its device id, {product:04x}, is not one that every Level Zero driver supports")
        } else if self.is_xe && family != IntelFamily::Integrated && self.has_small_bar() {
            "it has a small BAR, which Level Zero refuses on the xe driver".into()
        } else {
            return;
        };
        self.doubts.push(Doubt::unknown(Code::UnknownProduct, format!("{} may be left out: {reason}", self.pci)));
    }

    /// Whether BAR 2, the window on the card's memory, has the 256 MiB that it gets when it cannot be resized.
    fn has_small_bar(&mut self) -> bool {
        let size = |text: &str| {
            let mut bounds = text.lines().nth(2)?.split(' ').map(|field| hex(field.strip_prefix("0x")?));
            let (start, end) = (bounds.next()??, bounds.next()??);
            end.checked_sub(start).filter(|&size| size > 0)
        };
        self.reader.value(&format!("{}/resource", self.folder), size).is_ok_and(|size| size < 256 << 20)
    }

    /// A file that the driver could not read either leaves the PCI form of the UUID; a garbled one leaves doubt too.
    fn serial_file<T>(&mut self, path: &str, outcome: Result<T, Fault>) -> Option<T> {
        if let Err(fault @ (Fault::Garbled | Fault::TooLarge | Fault::Unreadable)) = outcome {
            self.doubts.push(fault.blurs(path, "that card's UUID is assumed to come from its PCI address"));
        }
        outcome.ok()
    }

    fn firmware_serial(&mut self) -> Option<Serial> {
        let card = self.drm_number("card")?;
        let path = format!("{}/drm/card{card}/prelim_csc_unique_id", self.folder);
        let outcome = self.reader.value(&path, |text| hex(text.trim_start_matches("0x")));
        self.serial_file(&path, outcome).map(|id| Serial { bytes: id.to_le_bytes(), sources: usize::MAX })
    }

    /// Telemetry is readable by root alone as a rule, so users and root get different UUIDs for one card.
    fn telemetry_serial(&mut self, telemetry: &mut Option<Telemetry>) -> Option<Serial> {
        const SERIAL_GUID: u64 = 0x41fe79a5;
        const SERIAL_AT: u64 = 64;
        let reader = &mut *self.reader;
        let telemetry = telemetry.get_or_insert_with(|| {
            let numbers = reader.numbered(TELEMETRY, "telem").unwrap_or_default();
            numbers.into_iter().filter_map(|n| Some((n, reader.link(&format!("{TELEMETRY}/telem{n}"))?))).collect()
        });
        telemetry.first()?;
        let place = reader.link(&self.folder)?;
        let grandparent = place.trim_start_matches(['.', '/']).rsplitn(3, '/').nth(2)?;
        let mut own = telemetry.iter().filter(|(_, place)| place.contains(grandparent));
        let folder = format!("{TELEMETRY}/telem{}", own.next()?.0);
        let sources = 1 + own.count();

        let [guid, offset, data] = ["guid", "offset", "telem"].map(|file| format!("{folder}/{file}"));
        let outcome = self.reader.value(&guid, |text| hex(text.strip_prefix("0x")?));
        self.serial_file(&guid, outcome).filter(|&guid| guid == SERIAL_GUID)?;
        let outcome = self.reader.value(&offset, decimal::<u32>);
        let at = SERIAL_AT + u64::from(self.serial_file(&offset, outcome)?);
        let outcome = self.reader.read_word(&data, at);
        self.serial_file(&data, outcome).map(|bytes| Serial { bytes, sources })
    }
}
