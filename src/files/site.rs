//! Where a card sits: its NUMA node and its CPUs.

use std::sync::Arc;

use super::fault::Fault;
use super::pci;
use super::reader::Reader;
use crate::model::{CpuSet, Doubt, PciAddress, Site};

/// A missing file is no fault here, since kernels without NUMA, and most cards, lack one or another.
/// The kernel derives a card's CPUs from its NUMA node, so they are read only for a node that `known_cpus` lacks.
pub(crate) fn read(
    reader: &mut Reader,
    pci: PciAddress,
    name_file: Option<&str>,
    known_cpus: impl Fn(u32) -> Option<CpuSet>,
) -> Site {
    let mut files = Details { reader, folder: pci::folder(pci), doubts: Vec::new() };
    let numa = files.read("numa_node", pci::parse_numa_node, "that card's NUMA node is left out").flatten();
    let cpus = match numa.and_then(known_cpus) {
        Some(cpus) => cpus,
        None => files.read("local_cpulist", CpuSet::parse, "that card's CPUs are left out").unwrap_or_default(),
    };
    let parse_name = |text: &str| pci::is_name(text).then(|| Arc::<str>::from(text));
    let name = name_file.and_then(|file| files.read(file, parse_name, "that card's product name is left out"));
    Site { numa, cpus, name: name.filter(|name| !name.is_empty()), doubts: files.doubts }
}

/// The files in a card's folder that a list can do without.
struct Details<'a, 'b> {
    reader: &'a mut Reader<'b>,
    folder: String,
    doubts: Vec<Doubt>,
}

impl Details<'_, '_> {
    fn read<T>(&mut self, file: &str, parse: fn(&str) -> Option<T>, lost: &str) -> Option<T> {
        let path = [&self.folder, "/", file].concat();
        match self.reader.value(&path, parse) {
            Ok(value) => return Some(value),
            Err(Fault::Missing) => {}
            Err(fault) => self.doubts.push(fault.blurs(&path, lost)),
        }
        None
    }
}
