//! Files that every PCI function has.

use super::fault::Fault;
use super::reader::Reader;
use crate::model::PciAddress;
use crate::text::{decimal, hex};

pub(crate) const DEVICES: &str = "/sys/bus/pci/devices";
pub(crate) const DRIVERS: &str = "/sys/bus/pci/drivers";

/// The path of one of a function's files.
pub(crate) fn file(pci: PciAddress, name: &str) -> String {
    format!("/sys/bus/pci/devices/{pci}/{name}")
}

pub(crate) fn folder(pci: PciAddress) -> String {
    format!("/sys/bus/pci/devices/{pci}")
}

/// A file such as `device`, which holds `0x0bd6`.
pub(crate) fn id(reader: &mut Reader, path: &str) -> Result<u16, Fault> {
    reader.value(path, |text| hex(text.strip_prefix("0x")?)?.try_into().ok())
}

/// The name of the driver that the function is bound to.
pub(crate) fn driver(reader: &mut Reader, pci: PciAddress) -> Option<String> {
    reader.link_name(&file(pci, "driver"))
}

/// The kernel writes -1 where it does not know the node, as in most virtual machines.
pub(super) fn parse_numa_node(text: &str) -> Option<Option<u32>> {
    if text == "-1" { Some(None) } else { decimal::<u16>(text).map(|node| Some(node.into())) }
}

/// Whether a product name from a kernel file is fit to show.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= 256 && !text.bytes().any(|byte| byte.is_ascii_control())
}
