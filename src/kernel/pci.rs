//! Facts that every PCI function has.

use std::fmt::Write;

use super::files::{Fault, Reader};
use crate::model::cpus::CpuSet;
use crate::model::node::{Access, Card, Site};
use crate::model::pci::PciAddress;
use crate::model::text::{decimal, hex};
use crate::model::words::Vendor;

pub(super) const DEVICES: &str = "/sys/bus/pci/devices";

pub(super) fn folder(pci: PciAddress) -> String {
    let mut folder = String::with_capacity(64);
    let _ = write!(folder, "{DEVICES}/{pci}");
    folder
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
/// The kernel derives a card's CPUs from its NUMA node, so they are read only for a node that `known` lacks.
pub(crate) fn site(reader: &mut Reader, card: &Card, known: impl Fn(u32) -> Option<CpuSet>) -> Site {
    reader.enter(DEVICES);
    let folder = folder(card.pci);
    let mut site = Site::default();

    let path = [&folder, "/numa_node"].concat();
    match numa_node(reader, &path) {
        Ok(numa) => site.numa = numa,
        Err(Fault::Missing) => {}
        Err(fault) => site.doubts.push(fault.blurs(&path, "that card's NUMA node is left out")),
    }
    let path = [&folder, "/local_cpulist"].concat();
    match site.numa.and_then(known).map_or_else(|| reader.value(&path, CpuSet::parse), Ok) {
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
    text.len() <= 256 && !text.contains(|c: char| c.is_ascii_control())
}
