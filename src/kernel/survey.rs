//! Which vendors have cards on the node. The drivers' folders list them, denied ones too, with no scan of the bus.

use super::amd::KFD_NODES;
use super::files::{Fault, Reader};
use super::intel::{BY_PATH, render_link_address};
use super::{nvidia, pci};
use crate::model::code::Code;
use crate::model::node::{Card, Node};
use crate::model::note::Doubt;
use crate::model::pci::PciAddress;
use crate::model::sort::Arrange;
use crate::model::words::Vendor;

const DRIVERS: [(Vendor, &str); 4] =
    [(Vendor::Nvidia, "nvidia"), (Vendor::Amd, "amdgpu"), (Vendor::Intel, "i915"), (Vendor::Intel, "xe")];

#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// The vendors of which there is any sign, in the order in which `auto` prefers them.
    pub vendors: Vec<Vendor>,
    pub(super) cards: Vec<Card>,
    /// The Intel cards bound to xe rather than i915, ascending.
    pub(super) xe: Vec<PciAddress>,
    /// Each with the vendor that it concerns, or with none if it concerns all.
    doubts: Vec<(Option<Vendor>, Doubt)>,
}

impl Survey {
    pub(crate) fn take(reader: &mut Reader) -> Self {
        let mut survey = Self::default();
        for (vendor, driver) in DRIVERS {
            survey.read_driver(reader, vendor, driver);
        }
        if survey.cards.is_empty() {
            survey.look_further(reader);
        }
        survey.vendors.arrange();
        survey.vendors.dedup();
        survey.cards.arrange_by(|card| (card.vendor, card.pci));
        survey.xe.arrange();
        survey
    }

    fn read_driver(&mut self, reader: &mut Reader, vendor: Vendor, driver: &str) {
        let path = ["/sys/bus/pci/drivers/", driver].concat();
        let is_present = match reader.list(&path) {
            Ok(names) => {
                let before = self.cards.len();
                for pci in names.iter().filter_map(|name| PciAddress::parse(name)) {
                    self.cards.push(Card { vendor, pci, parts: Vec::new(), excluded: false });
                    self.xe.extend((driver == "xe").then_some(pci));
                }
                self.cards.len() > before || vendor == Vendor::Nvidia && reader.exists(nvidia::PROC)
            }
            Err(Fault::Missing) => match vendor {
                Vendor::Nvidia => reader.exists(nvidia::PROC),
                Vendor::Amd => reader.exists(KFD_NODES),
                Vendor::Intel => false,
            },
            Err(fault) => {
                self.doubts.push((Some(vendor), fault.unsettles(&path)));
                true
            }
        };
        self.vendors.extend(is_present.then_some(vendor));
    }

    /// Before saying "no GPU", looks for the signs of one that the drivers' folders do not show.
    fn look_further(&mut self, reader: &mut Reader) {
        if !["/sys/devices", "/sys/class", "/sys/bus"].iter().any(|path| reader.exists(path)) {
            self.doubts
                .push((None, Doubt::unknown(Code::NoKernelFiles, "there is no readable /sys to list GPUs from")));
        }
        if !self.vendors.is_empty() {
            return;
        }
        if reader.exists("/dev/nvidiactl") || nvidia::is_jetson(reader) {
            self.vendors.push(Vendor::Nvidia);
        } else if reader.exists("/dev/kfd") && !reader.exists("/sys/bus/pci/drivers/amdgpu") {
            self.vendors.push(Vendor::Amd);
        }
        // The bus is scanned only where CUDA would load its module on first use, or where no driver is listed at all.
        let scan = reader.exists("/usr/bin/nvidia-modprobe") || !reader.exists("/sys/bus/pci/drivers");
        let names = reader.list(if scan { pci::DEVICES } else { BY_PATH }).unwrap_or_default();
        for pci in
            names.iter().filter_map(|name| if scan { PciAddress::parse(name) } else { render_link_address(name) })
        {
            if let Some(vendor) = unlisted_gpu(reader, pci) {
                let message = format!("{pci} is an {} GPU that no driver lists", vendor.title());
                self.doubts.push((Some(vendor), Doubt::unknown(Code::NoKernelFiles, message)));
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
            doubts.push(Doubt::unknown(Code::NoKernelFiles, "under WSL the kernel's files do not show the GPUs"));
        }
        Node { vendors: self.vendors.clone(), cards: self.cards.clone(), doubts, ..Node::default() }
    }
}

/// The vendor of the function at `pci`, if it is a GPU that no foreign driver, such as nouveau or vfio, has taken.
fn unlisted_gpu(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    let folder = pci::folder(pci);
    let vendor = Vendor::from_pci_id(pci::id(reader, &format!("{folder}/vendor")).ok()?.into())?;
    match reader.link_name(&format!("{folder}/driver")) {
        Some(driver) => DRIVERS.contains(&(vendor, &driver)),
        // Only NVIDIA's libraries load their kernel module themselves.
        None => {
            vendor == Vendor::Nvidia
                && reader.text(&format!("{folder}/class")).is_ok_and(|class| class.starts_with("0x03"))
        }
    }
    .then_some(vendor)
}
