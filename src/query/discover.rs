//! Reads the hardware from the kernel's files, for steps 1 and 5 of a query.
//!
//! A query should take less than a millisecond, so the files are read in three rounds, each narrower than the last:
//!
//! 1. [`Inventory::read`] finds out which vendors have cards, and at which PCI addresses.
//! 2. [`read_node`] has one vendor's back end read that vendor's GPUs into a [`Node`].
//! 3. [`locate_devices`] reads the NUMA node, the CPUs and the name of only the cards that turned out to be visible.

use crate::backend;
use crate::backend::{Backend, DriverState};
use crate::files::{ReadError, Reader, pci};
use crate::model::{Card, Code, Device, DeviceInfo, Doubt, Env, Location, Node, PciAddress, Runtime, Vendor};
use crate::sort::CompactSort;

/// The vendors and the cards of a node.
///
/// The cards come from the drivers' directories, such as /sys/bus/pci/drivers/nvidia. Listing those is much cheaper
/// than scanning the PCI bus, and also shows the cards that a device cgroup denies to this process.
#[derive(Default)]
pub(super) struct Inventory {
    /// The vendors that may have a GPU on the node, in the order in which `Runtime::Auto` prefers them.
    pub vendors: Vec<Vendor>,
    /// The cards that a driver lists, sorted by vendor and PCI address.
    cards: Vec<Card>,
    doubts: Vec<VendorDoubt>,
    /// Whether a system error, such as a lack of file descriptors, hid one of the files.
    had_io_error: bool,
}

/// A doubt about the inventory, and the vendor whose lists it affects.
struct VendorDoubt {
    /// `None` if the doubt affects every vendor.
    vendor: Option<Vendor>,
    doubt: Doubt,
}

impl Inventory {
    /// Looks for the cards of every vendor. `runtime` only limits the costly search for cards that have no driver yet.
    pub(super) fn read(reader: &mut Reader, runtime: Runtime) -> Self {
        let mut inventory = Self::default();
        for vendor in backend::vendors() {
            for driver in backend::for_vendor(vendor).drivers {
                inventory.read_driver_dir(reader, vendor, driver);
            }
        }

        let mut general_doubts = Vec::new();
        if inventory.cards.is_empty() && !has_sysfs(reader) {
            general_doubts
                .push(Doubt::unknown(Code::NO_KERNEL_FILES, "cannot list the GPUs: /sys is missing or unreadable"));
        }
        if inventory.vendors.is_empty() {
            inventory.look_for_any_gpu(reader);
        } else {
            inventory.look_for_unloaded_modules(reader, runtime);
        }
        inventory.had_io_error = reader.report_io_errors(&mut general_doubts);
        inventory.doubts.extend(general_doubts.into_iter().map(|doubt| VendorDoubt { vendor: None, doubt }));

        // Put the vendors in the order of preference, each once.
        inventory.vendors = backend::vendors().filter(|vendor| inventory.vendors.contains(vendor)).collect();
        inventory.cards.compact_sort_by_key(|card| (card.vendor, card.pci));
        inventory
    }

    /// Adds the cards in one driver's directory. Also adds the vendor, unless it is clear that it has no GPU here.
    fn read_driver_dir(&mut self, reader: &mut Reader, vendor: Vendor, driver: &'static str) {
        let path = [pci::DRIVERS, "/", driver].concat();
        let detect = backend::for_vendor(vendor).detect;
        let may_have_gpu = match reader.list(&path) {
            Ok(names) => {
                let count_before = self.cards.len();
                let addresses = names.iter().filter_map(|name| PciAddress::parse(name));
                self.cards.extend(addresses.map(|pci| Card::new(vendor, pci, Some(driver))));
                self.cards.len() > count_before || detect(reader, DriverState::IdleDriver)
            }
            Err(ReadError::Missing) => detect(reader, DriverState::NoDriver),
            // The reader remembers this error, and `Inventory::read` turns it into a doubt for every vendor.
            Err(ReadError::Unreadable) => true,
            Err(error) => {
                self.doubts.push(VendorDoubt { vendor: Some(vendor), doubt: error.to_unknown_doubt(&path) });
                true
            }
        };
        if may_have_gpu {
            self.vendors.push(vendor);
        }
    }

    /// Looks for a GPU that the drivers' directories do not show. This is the last check before answering "no GPU".
    fn look_for_any_gpu(&mut self, reader: &mut Reader) {
        let is_detected = |&vendor: &Vendor| (backend::for_vendor(vendor).detect)(reader, DriverState::NoVendor);
        self.vendors.extend(backend::vendors().find(is_detected));
        for pci in possible_gpu_addresses(reader) {
            if let Some(vendor) = usable_gpu_vendor(reader, pci) {
                self.add_unlisted_gpu(vendor, pci);
            }
        }
    }

    /// Looks for the cards of a further vendor whose kernel module is not loaded yet.
    ///
    /// Such a card may still work, if its runtime loads the module on first use, as CUDA does with nvidia-modprobe. The
    /// search scans the whole PCI bus, so it is made only for a vendor that `runtime` could belong to.
    fn look_for_unloaded_modules(&mut self, reader: &mut Reader, runtime: Runtime) {
        for vendor in backend::vendors() {
            let backend = backend::for_vendor(vendor);
            let is_wanted = runtime == Runtime::Auto || backend.runtimes.contains(&runtime);
            if !is_wanted || self.vendors.contains(&vendor) || !has_module_loader(reader, backend) {
                continue;
            }
            for pci in pci::list_functions(reader) {
                if usable_gpu_vendor(reader, pci) == Some(vendor) {
                    self.add_unlisted_gpu(vendor, pci);
                }
            }
        }
    }

    /// Records a GPU that no driver lists. The files say too little about such a GPU, so the prediction is a guess.
    fn add_unlisted_gpu(&mut self, vendor: Vendor, pci: PciAddress) {
        let message = format!("{pci} is an {} GPU, but no driver lists it in /sys", vendor.display_name());
        self.doubts.push(VendorDoubt { vendor: Some(vendor), doubt: Doubt::unknown(Code::NO_KERNEL_FILES, message) });
        self.vendors.push(vendor);
    }

    /// Returns a node with all the cards and the doubts that affect `vendor`. The back end then fills in the GPUs.
    fn initial_node(&self, reader: &mut Reader, vendor: Option<Vendor>) -> Node {
        let relevant = self.doubts.iter().filter(|entry| entry.vendor.is_none() || entry.vendor == vendor);
        let mut doubts: Vec<Doubt> = relevant.map(|entry| entry.doubt.clone()).collect();
        let has_cards = self.cards.iter().any(|card| vendor.is_none_or(|vendor| vendor == card.vendor));
        // Under WSL, every GPU is behind the one device node /dev/dxg.
        if !has_cards && reader.exists("/dev/dxg") {
            doubts.push(Doubt::unknown(Code::NO_KERNEL_FILES, "under WSL the kernel's files do not show the GPUs"));
        }
        Node {
            vendors: self.vendors.clone(),
            cards: self.cards.clone(),
            doubts,
            had_io_error: self.had_io_error,
            ..Node::default()
        }
    }
}

fn has_sysfs(reader: &mut Reader) -> bool {
    ["/sys/devices", "/sys/class", "/sys/bus"].iter().any(|path| reader.exists(path))
}

/// Returns whether the program that loads the vendor's kernel module on demand is installed.
fn has_module_loader(reader: &mut Reader, backend: &Backend) -> bool {
    backend.module_loader.is_some_and(|path| reader.exists(path))
}

/// Returns the PCI addresses at which to look for a GPU that no driver lists.
///
/// Scanning the whole bus is slow, so it is done only if a runtime could load its module on demand, or if there is no
/// directory of drivers at all. Otherwise the addresses are those that have a render node in /dev/dri/by-path.
fn possible_gpu_addresses(reader: &mut Reader) -> Vec<PciAddress> {
    if backend::ALL.iter().any(|&backend| has_module_loader(reader, backend)) || !reader.exists(pci::DRIVERS) {
        return pci::list_functions(reader);
    }
    let links = reader.list(pci::DRI_BY_PATH).unwrap_or_default();
    links.iter().filter_map(|name| pci::render_link_address(name)).collect()
}

/// Returns the vendor of the PCI function at `pci`, if the function is a GPU that the vendor's runtime could use.
///
/// Such a GPU either has its vendor's driver, or has no driver and could get one on demand. A GPU that is bound to
/// another driver, such as vfio, does not count.
fn usable_gpu_vendor(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    let vendor = pci::read_gpu_vendor(reader, pci)?;
    let backend = backend::for_vendor(vendor);
    let is_usable_gpu = match pci::read_driver(reader, pci) {
        Some(driver) => backend.drivers.contains(&driver.as_str()),
        None => backend.module_loader.is_some() && pci::is_gpu(reader, pci, vendor),
    };
    is_usable_gpu.then_some(vendor)
}

/// Reads the GPUs that `runtime` could use. Returns the node, and the runtime with `Auto` resolved.
///
/// `Auto` becomes the main runtime of the first vendor in the inventory. But a vendor that has only an integrated GPU
/// is skipped if a later vendor may have a discrete GPU. If the inventory has no vendor, the runtime stays `Auto`.
pub(super) fn read_node(reader: &mut Reader, inventory: &Inventory, runtime: Runtime, env: &Env) -> (Runtime, Node) {
    if runtime == Runtime::Auto {
        for (position, &vendor) in inventory.vendors.iter().enumerate() {
            let runtime = backend::main_runtime(vendor);
            let node = read_vendor(reader, inventory, runtime, env);
            let has_discrete_gpu = |vendor: &Vendor| (backend::for_vendor(*vendor).has_discrete_gpu)(&node);
            // An I/O error may have hidden a discrete GPU.
            let may_be_discrete = node.had_io_error || has_discrete_gpu(&vendor);
            let later_vendors = &inventory.vendors[position + 1..];
            if may_be_discrete || !later_vendors.iter().any(has_discrete_gpu) {
                return (runtime, node);
            }
        }
    }
    (runtime, read_vendor(reader, inventory, runtime, env))
}

/// Reads the GPUs of the runtime's own vendor. No other vendor's files are read, since reading one can take a lock in
/// that vendor's driver.
fn read_vendor(reader: &mut Reader, inventory: &Inventory, runtime: Runtime, env: &Env) -> Node {
    let backend = backend::for_runtime(runtime);
    let mut node = inventory.initial_node(reader, backend.vendor);
    if backend.vendor.is_none_or(|vendor| inventory.vendors.contains(&vendor)) {
        (backend.read)(reader, &mut node, env);
    }
    for gpu in &mut node.gpus {
        gpu.physical_function = gpu.pci.and_then(|function| pci::read_physical_function(reader, function));
    }
    node.had_io_error |= reader.report_io_errors(&mut node.doubts);
    node
}

/// Turns the `visible` devices into the list's [`Device`]s, by adding each one's ordinal, location and product name.
///
/// A card's location and name are cached in `node`, so they are read once even if several of its parts are visible. A
/// problem with those files is added to `doubts`.
pub(super) fn locate_devices(
    reader: &mut Reader,
    node: &mut Node,
    visible: &[DeviceInfo],
    doubts: &mut Vec<Doubt>,
) -> Vec<Device> {
    let mut devices = Vec::with_capacity(visible.len());
    for (ordinal, info) in visible.iter().enumerate() {
        let Some(card_position) = info.card_position(node) else {
            devices.push(Device::new(ordinal, info.clone(), Location::UNKNOWN));
            continue;
        };
        if let Card { vendor, pci, location: None, .. } = node.cards[card_position] {
            let location = pci::read_location(reader, pci, node.locations(), doubts);
            let name_file = backend::for_vendor(vendor).name_file;
            let card = &mut node.cards[card_position];
            card.name = name_file.and_then(|file| pci::read_product_name(reader, pci, file, doubts));
            card.location = Some(location);
        }
        let card = &node.cards[card_position];
        // Prefer the card's product name, since the device's own name may be just an architecture, such as gfx90a.
        let info = DeviceInfo { name: card.name.clone().or(info.name.clone()), ..info.clone() };
        devices.push(Device::new(ordinal, info, card.location.as_ref().unwrap_or(Location::UNKNOWN)));
    }
    devices
}
