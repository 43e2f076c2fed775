//! A PCI function's files, and its render node.

use std::sync::Arc;

use super::error::ReadError;
use super::reader::Reader;
use crate::model::{CpuSet, Doubt, Location, PciAddress};
use crate::text::{parse_decimal, parse_hex};

pub(crate) const DEVICES: &str = "/sys/bus/pci/devices";
pub(crate) const DRIVERS: &str = "/sys/bus/pci/drivers";

/// The path of one of a function's files.
pub(crate) fn file(pci: PciAddress, name: &str) -> String {
    format!("{DEVICES}/{pci}/{name}")
}

pub(crate) fn folder(pci: PciAddress) -> String {
    format!("{DEVICES}/{pci}")
}

/// A file such as `device`, which holds `0x0bd6`.
pub(crate) fn id(reader: &mut Reader, path: &str) -> Result<u16, ReadError> {
    reader.value(path, |text| parse_hex(text.strip_prefix("0x")?)?.try_into().ok())
}

/// The name of the driver that the function is bound to.
pub(crate) fn driver(reader: &mut Reader, pci: PciAddress) -> Option<String> {
    reader.link_name(&file(pci, "driver"))
}

/// The kernel writes -1 where it does not know the node, as in most virtual machines.
pub(super) fn parse_numa_node(text: &str) -> Option<Option<u32>> {
    if text == "-1" { Some(None) } else { parse_decimal::<u16>(text).map(|node| Some(node.into())) }
}

/// Whether a product name from a kernel file is fit to show.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= 256 && !text.bytes().any(|byte| byte.is_ascii_control())
}

pub(crate) const DRI: &str = "/dev/dri";
pub(crate) const BY_PATH: &str = "/dev/dri/by-path";

pub(crate) fn nvidia_node(minor: u32) -> String {
    format!("/dev/nvidia{minor}")
}

pub(crate) fn render_node(minor: u32) -> String {
    format!("/dev/dri/renderD{minor}")
}

/// The address in a name such as `pci-0000:18:00.0-render`.
pub(crate) fn render_link_address(name: &str) -> Option<PciAddress> {
    PciAddress::parse(name.strip_suffix("-render")?.rsplit('-').next()?)
}

/// A card's NUMA node and CPUs. The kernel derives the CPUs from the NUMA node, so they are read only for a node that
/// no `known` location is on.
pub(crate) fn locate<'a>(
    reader: &mut Reader,
    pci: PciAddress,
    mut known: impl Iterator<Item = &'a Location>,
    doubts: &mut Vec<Doubt>,
) -> Location {
    let (numa_file, cpu_file) = (file(pci, "numa_node"), file(pci, "local_cpulist"));
    let numa = detail(reader, &numa_file, parse_numa_node, "that card's NUMA node is left out", doubts).flatten();
    let cpus = match known.find(|other| numa.is_some() && other.numa == numa && !other.cpus.is_empty()) {
        Some(neighbour) => neighbour.cpus.clone(),
        None => detail(reader, &cpu_file, CpuSet::parse, "that card's CPUs are left out", doubts).unwrap_or_default(),
    };
    Location { pci: Some(pci), numa, cpus, ..Location::default() }
}

pub(crate) fn product_name(
    reader: &mut Reader,
    pci: PciAddress,
    name_file: &str,
    doubts: &mut Vec<Doubt>,
) -> Option<Arc<str>> {
    let parse = |text: &str| is_name(text).then(|| Arc::<str>::from(text));
    detail(reader, &file(pci, name_file), parse, "that card's product name is left out", doubts)
        .filter(|name| !name.is_empty())
}

/// A file that a list can do without. Kernels without NUMA, and most cards, lack one or another.
fn detail<T>(
    reader: &mut Reader,
    path: &str,
    parse: fn(&str) -> Option<T>,
    lost: &str,
    doubts: &mut Vec<Doubt>,
) -> Option<T> {
    match reader.value(path, parse) {
        Ok(value) => return Some(value),
        Err(ReadError::Missing) => {}
        Err(error) => doubts.push(error.assumed(path, lost)),
    }
    None
}

/// The card that an SR-IOV virtual function belongs to. No GPU has a virtual function at device 0, function 0 of a bus,
/// which is where nearly all cards are, so those cost no system call.
pub(crate) fn physical_function(reader: &mut Reader, pci: PciAddress) -> Option<PciAddress> {
    if (pci.device, pci.function) == (0, 0) {
        return None;
    }
    PciAddress::parse(&reader.link_name(&file(pci, "physfn"))?)
}
