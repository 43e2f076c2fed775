//! Which vendors have cards on the node. The drivers' folders list them, denied ones too, with no scan of the bus.

use crate::backend;
use crate::backend::{Backend, DriverState};
use crate::files::{ReadError, Reader, bus, pci};
use crate::model::{Card, Code, Doubt, Node, PciAddress, Runtime, Vendor};
use crate::sort::CompactSort;

#[derive(Default)]
pub(super) struct Inventory {
    /// The vendors of which there is any sign, in the order in which `auto` prefers them.
    pub vendors: Vec<Vendor>,
    cards: Vec<Card>,
    /// Each with the vendor that it concerns, or with none if it concerns all.
    doubts: Vec<(Option<Vendor>, Doubt)>,
    had_io_error: bool,
}

impl Inventory {
    /// Looks for every vendor, but for a card whose module is not loaded only if `runtime` could be its own.
    pub(super) fn take(reader: &mut Reader, runtime: Runtime) -> Self {
        let mut inventory = Self::default();
        for vendor in backend::vendors() {
            for driver in backend::for_vendor(vendor).drivers {
                inventory.read_driver(reader, vendor, driver);
            }
        }
        let mut doubts = Vec::new();
        if inventory.cards.is_empty()
            && !["/sys/devices", "/sys/class", "/sys/bus"].iter().any(|path| reader.exists(path))
        {
            doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "there is no readable /sys to list GPUs from"));
        }
        if inventory.vendors.is_empty() {
            inventory.look_further(reader);
        } else {
            inventory.look_for_unloaded_modules(reader, runtime);
        }
        inventory.had_io_error = reader.doubt_io_errors(&mut doubts);
        inventory.doubts.extend(doubts.into_iter().map(|doubt| (None, doubt)));
        inventory.vendors = backend::vendors().filter(|vendor| inventory.vendors.contains(vendor)).collect();
        inventory.cards.compact_sort_by_key(|card| (card.vendor, card.pci));
        inventory
    }

    fn read_driver(&mut self, reader: &mut Reader, vendor: Vendor, driver: &'static str) {
        let path = [pci::DRIVERS, "/", driver].concat();
        let is_present = match reader.list(&path) {
            Ok(names) => {
                let before = self.cards.len();
                let addresses = names.iter().filter_map(|name| PciAddress::parse(name));
                self.cards.extend(addresses.map(|pci| Card::new(vendor, pci, Some(driver))));
                self.cards.len() > before || (backend::for_vendor(vendor).detect)(reader, DriverState::IdleDriver)
            }
            Err(ReadError::Missing) => (backend::for_vendor(vendor).detect)(reader, DriverState::NoDriver),
            // The reader raises a doubt of its own, for every runtime.
            Err(ReadError::Unreadable) => true,
            Err(error) => {
                self.doubts.push((Some(vendor), error.unknown(&path)));
                true
            }
        };
        if is_present {
            self.vendors.push(vendor);
        }
    }

    /// Before saying "no GPU", looks for the signs of one that the drivers' folders do not show.
    fn look_further(&mut self, reader: &mut Reader) {
        self.vendors.extend(
            backend::vendors().find(|&vendor| (backend::for_vendor(vendor).detect)(reader, DriverState::NoVendor)),
        );
        for pci in suspects(reader) {
            if let Some(vendor) = unlisted_gpu(reader, pci) {
                self.add_unlisted(vendor, pci);
            }
        }
    }

    /// Beside another vendor's GPU there may be a card whose runtime will load its module on first use.
    fn look_for_unloaded_modules(&mut self, reader: &mut Reader, runtime: Runtime) {
        for vendor in backend::vendors() {
            let backend = backend::for_vendor(vendor);
            let is_wanted = runtime == Runtime::Auto || backend.runtimes.contains(&runtime);
            if !is_wanted || self.vendors.contains(&vendor) || !has_module_loader(reader, backend) {
                continue;
            }
            for pci in bus::functions(reader) {
                if unlisted_gpu(reader, pci) == Some(vendor) {
                    self.add_unlisted(vendor, pci);
                }
            }
        }
    }

    fn add_unlisted(&mut self, vendor: Vendor, pci: PciAddress) {
        let message = format!("{pci} is an {} GPU that no driver lists", vendor.title());
        self.doubts.push((Some(vendor), Doubt::unknown(Code::NO_KERNEL_FILES, message)));
        self.vendors.push(vendor);
    }

    /// The node before `vendor`'s own files are read.
    pub(super) fn node_for(&self, reader: &mut Reader, vendor: Option<Vendor>) -> Node {
        let concerning = self.doubts.iter().filter(|(concerned, _)| concerned.is_none() || *concerned == vendor);
        let mut doubts: Vec<Doubt> = concerning.map(|(_, doubt)| doubt.clone()).collect();
        let has_cards = self.cards.iter().any(|card| vendor.is_none_or(|vendor| vendor == card.vendor));
        if !has_cards && reader.exists("/dev/dxg") {
            doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "under WSL the kernel's files do not show the GPUs"));
        }
        let (vendors, cards) = (self.vendors.clone(), self.cards.clone());
        Node { vendors, cards, doubts, had_io_error: self.had_io_error, ..Node::default() }
    }
}

/// The PCI functions that could be GPUs. The whole bus is scanned only where a runtime would load its module on first
/// use, or where no driver is listed at all.
fn suspects(reader: &mut Reader) -> Vec<PciAddress> {
    if backend::ALL.iter().any(|&backend| has_module_loader(reader, backend)) || !reader.exists(pci::DRIVERS) {
        bus::functions(reader)
    } else {
        reader.list(pci::BY_PATH).unwrap_or_default().iter().filter_map(|name| pci::render_link_address(name)).collect()
    }
}

fn has_module_loader(reader: &mut Reader, backend: &Backend) -> bool {
    backend.module_loader.is_some_and(|path| reader.exists(path))
}

/// The vendor of the function at `pci`, if it is a GPU that no foreign driver, such as vfio, has taken.
fn unlisted_gpu(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    let vendor = bus::vendor(reader, pci)?;
    let backend = backend::for_vendor(vendor);
    let is_gpu = match pci::driver(reader, pci) {
        Some(driver) => backend.drivers.contains(&driver.as_str()),
        None if backend.module_loader.is_none() => false,
        None => bus::is_gpu(reader, pci, vendor),
    };
    is_gpu.then_some(vendor)
}
