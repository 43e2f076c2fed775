//! Every GPU on the PCI bus, whether a driver has it or not. This reads hundreds of files, so only `explain` asks.

use super::pci;
use super::reader::Reader;
use crate::model::{PciAddress, Vendor};

#[derive(Clone, Debug)]
pub(crate) struct BusGpu {
    pub pci: PciAddress,
    pub vendor: Vendor,
    pub driver: Option<String>,
    /// It no longer answers.
    pub has_fallen_off: bool,
}

pub(crate) fn functions(reader: &mut Reader) -> Vec<PciAddress> {
    reader.list(pci::DEVICES).unwrap_or_default().iter().filter_map(|name| PciAddress::parse(name)).collect()
}

/// The vendor of the function at `pci`, if that is one that makes GPUs.
pub(crate) fn vendor(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    Vendor::from_pci_id(pci::id(reader, &pci::file(pci, "vendor")).ok()?.into())
}

/// Whether it is a display controller, or an accelerator as AMD's MI300 is. Intel's of that class are no GPUs.
pub(crate) fn is_gpu(reader: &mut Reader, pci: PciAddress, vendor: Vendor) -> bool {
    let class = reader.text(&pci::file(pci, "class")).unwrap_or_default();
    class.starts_with("0x03") || vendor == Vendor::Amd && class.starts_with("0x12")
}

/// In the order of their addresses.
pub(crate) fn gpus(reader: &mut Reader) -> Vec<BusGpu> {
    let mut gpus: Vec<BusGpu> = Vec::new();
    for pci in functions(reader) {
        let Some(vendor) = vendor(reader, pci).filter(|&vendor| is_gpu(reader, pci, vendor)) else { continue };
        let driver = pci::driver(reader, pci);
        // A card has dozens of virtual functions that wait for a virtual machine.
        if driver.is_some() || !reader.exists(&pci::file(pci, "physfn")) {
            let gpu = BusGpu { pci, vendor, driver, has_fallen_off: has_fallen_off(reader, pci) };
            gpus.insert(gpus.partition_point(|other| other.pci < pci), gpu);
        }
    }
    gpus
}

/// Its configuration then reads as all ones. So does that of a sleeping GPU, which the read could wake.
pub(crate) fn has_fallen_off(reader: &mut Reader, pci: PciAddress) -> bool {
    let is_asleep =
        reader.text(&pci::file(pci, "power/runtime_status")).is_ok_and(|status| status.starts_with("suspend"));
    !is_asleep && reader.read_word(&pci::file(pci, "config"), 0) == Ok([0xff; 8])
}
