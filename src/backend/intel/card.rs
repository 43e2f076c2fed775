//! The files of one Intel card: its product, its tiles and what goes into its UUID.

use super::products::Family;
use super::search::is_behind_vmd;
use super::serial::{Telemetry, firmware_serial};
use super::{XE, products};
use crate::files::{ReadError, Reader, number_after, pci};
use crate::model::{Access, Card, Code, Doubt, Gpu, IntelGpu, PciAddress, Serial, limits};
use crate::text::parse_hex;

pub(super) struct CardFiles<'a, 'b> {
    reader: &'a mut Reader<'b>,
    doubts: &'a mut Vec<Doubt>,
    pci: PciAddress,
    is_xe: bool,
    is_excluded: bool,
    /// The names in its `drm` folder, once listed.
    drm: Option<Vec<String>>,
}

impl<'a, 'b> CardFiles<'a, 'b> {
    pub(super) fn new(reader: &'a mut Reader<'b>, doubts: &'a mut Vec<Doubt>, card: &Card) -> Self {
        Self { reader, doubts, pci: card.pci, is_xe: card.driver == Some(XE), is_excluded: card.excluded, drm: None }
    }

    pub(super) fn read(&mut self, device_node: Option<String>, telemetry: &mut Telemetry) -> Gpu {
        let access = match &device_node {
            Some(_) if self.is_excluded => Access::Excluded,
            Some(path) => self.reader.access(path).unwrap_or(Access::Granted),
            None => Access::Absent,
        };
        let known_doubts = self.doubts.len();
        let product = self.product();
        let family = Family::of(product, self.pci);
        let tiles = if family == Family::PonteVecchio { self.tiles() } else { 1 };
        let mut facts = IntelGpu { tiles, revision: None, serial: None };
        if access == Access::Granted {
            self.check_support(product, family);
            facts.revision = self.revision();
            facts.serial = self.serial(family, telemetry);
        } else {
            // A card that the driver skips has no bearing on the list.
            self.doubts.truncate(known_doubts);
        }
        let name = (product != 0).then(|| products::name(product).into());
        let device_node = device_node.map(|path| self.render_node(path).into());
        let is_integrated = products::is_integrated_address(self.pci);
        Gpu { name, product, device_node, is_integrated, intel: Some(facts), ..Gpu::new(Some(self.pci), access) }
    }

    /// The node that `path` is, or that it leads to if it is a link in /dev/dri/by-path.
    fn render_node(&mut self, path: String) -> String {
        if !path.starts_with(pci::BY_PATH) {
            return path;
        }
        let listed = self.drm.iter().flatten().find_map(|name| number_after("renderD", name));
        listed.or_else(|| number_after("renderD", &self.reader.link_name(&path)?)).map_or(path, pci::render_node)
    }

    /// The N of the entry `<prefix>N` in the card's `drm` folder.
    pub(super) fn drm_number(&mut self, prefix: &str) -> Option<u32> {
        let folder = pci::file(self.pci, "drm");
        let names = self.drm.get_or_insert_with(|| self.reader.list(&folder).unwrap_or_default());
        let number = names.iter().find_map(|name| number_after(prefix, name));
        if number.is_none() {
            self.doubts.push(ReadError::Missing.unknown(&format!("{folder}/{prefix}*")));
        }
        number
    }

    fn drm_card_file(&mut self, name: &str) -> Option<String> {
        let card = self.drm_number("card")?;
        Some(pci::file(self.pci, &format!("drm/card{card}/{name}")))
    }

    /// The PCI device id, or 0.
    fn product(&mut self) -> u16 {
        let path = pci::file(self.pci, "device");
        let from_uevent =
            |text: &str| parse_hex(text.lines().find_map(|line| line.strip_prefix("PCI_ID=8086:"))?)?.try_into().ok();
        let product = match pci::id(self.reader, &path) {
            Err(ReadError::Missing) => self.reader.value(&pci::file(self.pci, "uevent"), from_uevent),
            outcome => outcome,
        };
        product.unwrap_or_else(|error| {
            self.doubts.push(error.unknown(&path));
            0
        })
    }

    fn revision(&mut self) -> Option<u16> {
        let path = pci::file(self.pci, "revision");
        let revision = pci::id(self.reader, &path);
        if let Err(error) = revision {
            self.doubts.push(error.assumed(&path, "that card's UUID is left out"));
        }
        revision.ok()
    }

    /// Only Max has several tiles. Elsewhere a second GT is for media, and on xe GTs are never counted.
    /// A module option or SR-IOV can lower the count, so it is not taken from the device id.
    fn tiles(&mut self) -> u32 {
        let (path, prefix) = if self.is_xe {
            (pci::folder(self.pci), "tile")
        } else {
            let Some(path) = self.drm_card_file("gt") else { return 1 };
            (path, "gt")
        };
        let is_whole =
            |tiles: &[u32], count| (1..=limits::PARTS).contains(&count) && tiles.iter().copied().eq(0..count);
        let error = match self.reader.numbered(&path, prefix) {
            Ok(tiles) if is_whole(&tiles, tiles.len() as u32) => return tiles.len() as u32,
            Ok(_) => ReadError::Garbled,
            Err(error) => error,
        };
        self.doubts.push(error.unknown(&path));
        1
    }

    fn check_support(&mut self, product: u16, family: Family) {
        let reason = if product != 0 && !products::is_supported(product, family) {
            format!("its device id, {product:04x}, is not one that every Level Zero driver supports")
        } else if is_behind_vmd(self.pci) {
            "its PCI domain has five digits, as behind VMD, and Level Zero takes it for another".into()
        } else if self.is_xe && family != Family::Integrated && self.has_small_bar() {
            "it has a small BAR, which Level Zero refuses on the xe driver".into()
        } else {
            return;
        };
        self.doubts.push(Doubt::unknown(
            Code::UNKNOWN_PRODUCT,
            format!("{} may be left out or misplaced: {reason}", self.pci),
        ));
    }

    /// Whether BAR 2, the window on the card's memory, has the 256 MiB that it gets when it cannot be resized.
    fn has_small_bar(&mut self) -> bool {
        let size = |text: &str| {
            let mut bounds = text.lines().nth(2)?.split(' ').map(|field| parse_hex(field.strip_prefix("0x")?));
            let (start, end) = (bounds.next()??, bounds.next()??);
            end.checked_sub(start).filter(|&size| size > 0)
        };
        self.reader.value(&pci::file(self.pci, "resource"), size).is_ok_and(|size| size < 256 << 20)
    }

    fn serial(&mut self, family: Family, telemetry: &mut Telemetry) -> Option<Serial> {
        let outcome = match family {
            Family::PonteVecchio => telemetry.serial(self.reader, self.pci),
            Family::Dg2 if !self.is_xe => {
                let path = self.drm_card_file("prelim_csc_unique_id")?;
                firmware_serial(self.reader, &path)
            }
            _ => return None,
        };
        outcome.unwrap_or_else(|doubt| {
            self.doubts.push(*doubt);
            None
        })
    }
}
