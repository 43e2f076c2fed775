//! Facts that every PCI function has.

use super::files::{Fault, Reader};
use crate::model::cpus::CpuSet;
use crate::model::node::{Access, Card, Site};
use crate::model::pci::PciAddress;
use crate::model::text::{decimal, hex};
use crate::model::words::Vendor;

pub(super) fn folder(pci: PciAddress) -> String {
    format!("/sys/bus/pci/devices/{pci}")
}

/// A file such as `device`, which holds `0x0bd6`.
pub(super) fn id(reader: &mut Reader, path: &str) -> Result<u16, Fault> {
    reader.value(path, |text| hex(text.strip_prefix("0x")?)?.try_into().ok())
}

pub(super) fn numa_node(reader: &mut Reader, path: &str) -> Result<Option<u32>, Fault> {
    reader
        .value(path, |text| if text == "-1" { Some(None) } else { decimal::<u16>(text).map(|node| Some(node.into())) })
}

/// What the test of a device node says about access, or the fault if it says nothing.
pub(super) fn access(outcome: Result<(), Fault>) -> Result<Access, Fault> {
    match outcome {
        Ok(()) => Ok(Access::Granted),
        Err(Fault::Denied) => Ok(Access::Denied),
        Err(Fault::Forbidden) => Ok(Access::Forbidden),
        Err(Fault::Missing) => Ok(Access::Absent),
        Err(other) => Err(other),
    }
}

/// A missing file is no fault here: kernels without NUMA, and most cards, lack one or another.
pub(crate) fn site(reader: &mut Reader, card: &Card) -> Site {
    let folder = folder(card.pci);
    let mut site = Site::default();

    let path = [&folder, "/numa_node"].concat();
    match numa_node(reader, &path) {
        Ok(numa) => site.numa = numa,
        Err(Fault::Missing) => {}
        Err(fault) => site.doubts.push(fault.blurs(&path, "that card's NUMA node is left out")),
    }
    let path = [&folder, "/local_cpulist"].concat();
    match reader.value(&path, CpuSet::parse) {
        Ok(cpus) => site.cpus = cpus,
        Err(Fault::Missing) => {}
        Err(fault) => site.doubts.push(fault.blurs(&path, "that card's CPUs are left out")),
    }
    if card.vendor == Vendor::Amd {
        let path = [&folder, "/product_name"].concat();
        match reader.value(&path, |name| is_name(name).then(|| name.to_owned())) {
            Ok(name) => site.name = Some(name).filter(|name| !name.is_empty()),
            Err(Fault::Missing) => {}
            Err(fault) => site.doubts.push(fault.blurs(&path, "that card's product name is left out")),
        }
    }
    site
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() <= 256 && !text.contains(['\n', '\t'])
}
