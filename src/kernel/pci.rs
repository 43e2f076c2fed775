//! Facts that every PCI function has.

use super::files::{Fault, Reader};
use crate::model::cpus::CpuSet;
use crate::model::digits::{decimal, hex};
use crate::model::node::{Access, Card, Site};
use crate::model::note::Doubt;
use crate::model::pci::PciAddress;
use crate::model::words::Vendor;

pub(super) const DEVICES: &str = "/sys/bus/pci/devices";

pub(super) fn folder(pci: PciAddress) -> String {
    // With room for a file's name.
    let mut folder = String::with_capacity(64);
    pci.with_text(|pci| [DEVICES, "/", pci].into_iter().for_each(|part| folder.push_str(part)));
    folder
}

/// A file such as `device`, which holds `0x0bd6`.
pub(super) fn id(reader: &mut Reader, path: &str) -> Result<u16, Fault> {
    reader.value(path, |text| hex(text.strip_prefix("0x")?)?.try_into().ok())
}

pub(super) fn parse_numa_node(text: &str) -> Option<Option<u32>> {
    if text == "-1" { Some(None) } else { decimal::<u16>(text).map(|node| Some(node.into())) }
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
    let mut site = Site::default();
    let mut files = Details { path: folder(card.pci), reader, doubts: &mut site.doubts };
    site.numa = files.read("/numa_node", parse_numa_node, "that card's NUMA node is left out").flatten();
    let read_cpus = || files.read("/local_cpulist", CpuSet::parse, "that card's CPUs are left out");
    site.cpus = site.numa.and_then(known).or_else(read_cpus).unwrap_or_default();
    if card.vendor == Vendor::Amd {
        let parse = |name: &str| is_name(name).then(|| (!name.is_empty()).then(|| name.into()));
        site.name = files.read("/product_name", parse, "that card's product name is left out").flatten();
    }
    site
}

/// The files in a card's folder that a list can do without.
struct Details<'a, 'b> {
    path: String,
    reader: &'a mut Reader<'b>,
    doubts: &'a mut Vec<Doubt>,
}

impl Details<'_, '_> {
    fn read<T>(&mut self, file: &str, parse: fn(&str) -> Option<T>, lost: &str) -> Option<T> {
        let folder = self.path.len();
        self.path.push_str(file);
        let outcome = self.reader.value(&self.path, parse);
        if let Some(fault) = outcome.as_ref().err().filter(|&&fault| fault != Fault::Missing) {
            self.doubts.push(fault.blurs(&self.path, lost));
        }
        self.path.truncate(folder);
        outcome.ok()
    }
}

pub(super) fn is_name(text: &str) -> bool {
    text.len() <= 256 && !text.bytes().any(|byte| byte.is_ascii_control())
}
