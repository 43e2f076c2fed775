//! Which vendors have cards on the node. The drivers' folders list them, denied ones too, with no scan of the bus.

use crate::backend::Clue;
use crate::files::{Fault, Reader, drm, pci};
use crate::model::{Card, Code, Doubt, Node, PciAddress, Vendor};
use crate::vendor;

#[derive(Default)]
pub(super) struct Survey {
    /// The vendors of which there is any sign, in the order in which `auto` prefers them.
    pub vendors: Vec<Vendor>,
    cards: Vec<Card>,
    /// Each with the vendor that it concerns, or with none if it concerns all.
    doubts: Vec<(Option<Vendor>, Doubt)>,
}

impl Survey {
    pub(super) fn take(reader: &mut Reader) -> Self {
        let mut survey = Self::default();
        for vendor in vendor::vendors() {
            for driver in vendor::of(vendor).drivers() {
                survey.read_driver(reader, vendor, driver);
            }
        }
        if survey.cards.is_empty() && !["/sys/devices", "/sys/class", "/sys/bus"].iter().any(|path| reader.exists(path))
        {
            let doubt = Doubt::unknown(Code::NO_KERNEL_FILES, "there is no readable /sys to list GPUs from");
            survey.doubts.push((None, doubt));
        }
        if survey.vendors.is_empty() {
            survey.look_further(reader);
        }
        survey.vendors.sort_unstable();
        survey.vendors.dedup();
        survey.cards.sort_unstable_by_key(|card| (card.vendor, card.pci));
        survey
    }

    fn read_driver(&mut self, reader: &mut Reader, vendor: Vendor, driver: &'static str) {
        let path = [pci::DRIVERS, "/", driver].concat();
        let is_present = match reader.list(&path) {
            Ok(names) => {
                let before = self.cards.len();
                let addresses = names.iter().filter_map(|name| PciAddress::parse(name));
                self.cards.extend(addresses.map(|pci| Card::new(vendor, pci, Some(driver))));
                self.cards.len() > before || vendor::of(vendor).detect(reader, Clue::IdleDriver)
            }
            Err(Fault::Missing) => vendor::of(vendor).detect(reader, Clue::NoDriver),
            Err(fault) => {
                self.doubts.push((Some(vendor), fault.unsettles(&path)));
                true
            }
        };
        if is_present {
            self.vendors.push(vendor);
        }
    }

    /// Before saying "no GPU", looks for the signs of one that the drivers' folders do not show.
    fn look_further(&mut self, reader: &mut Reader) {
        self.vendors.extend(vendor::vendors().find(|&vendor| vendor::of(vendor).detect(reader, Clue::NoVendor)));
        for pci in suspects(reader) {
            if let Some(vendor) = unlisted_gpu(reader, pci) {
                let message = format!("{pci} is an {} GPU that no driver lists", vendor.title());
                self.doubts.push((Some(vendor), Doubt::unknown(Code::NO_KERNEL_FILES, message)));
                self.vendors.push(vendor);
            }
        }
    }

    /// The node before `vendor`'s own files are read.
    pub(super) fn node_for(&self, reader: &mut Reader, vendor: Option<Vendor>) -> Node {
        let concerning = self.doubts.iter().filter(|(concerned, _)| concerned.is_none() || *concerned == vendor);
        let mut doubts: Vec<Doubt> = concerning.map(|(_, doubt)| doubt.clone()).collect();
        let has_cards = self.cards.iter().any(|card| vendor.is_none_or(|vendor| vendor == card.vendor));
        if !has_cards && reader.exists("/dev/dxg") {
            doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "under WSL the kernel's files do not show the GPUs"));
        }
        Node { vendors: self.vendors.clone(), cards: self.cards.clone(), doubts, ..Node::default() }
    }
}

/// The PCI functions that could be GPUs. The whole bus is scanned only where a runtime would load its module on first
/// use, or where no driver is listed at all.
fn suspects(reader: &mut Reader) -> Vec<PciAddress> {
    let has_loader = vendor::ALL.iter().filter_map(|backend| backend.module_loader()).any(|path| reader.exists(path));
    if has_loader || !reader.exists(pci::DRIVERS) {
        reader.list(pci::DEVICES).unwrap_or_default().iter().filter_map(|name| PciAddress::parse(name)).collect()
    } else {
        reader.list(drm::BY_PATH).unwrap_or_default().iter().filter_map(|name| drm::render_link_address(name)).collect()
    }
}

/// The vendor of the function at `pci`, if it is a GPU that no foreign driver, such as vfio, has taken.
fn unlisted_gpu(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    const DISPLAY_CLASS: &str = "0x03";
    let vendor = Vendor::from_pci_id(pci::id(reader, &pci::file(pci, "vendor")).ok()?.into())?;
    let backend = vendor::of(vendor);
    let is_gpu = match pci::driver(reader, pci) {
        Some(driver) => backend.drivers().contains(&driver.as_str()),
        None if backend.module_loader().is_none() => false,
        None => reader.text(&pci::file(pci, "class")).is_ok_and(|class| class.starts_with(DISPLAY_CLASS)),
    };
    is_gpu.then_some(vendor)
}
