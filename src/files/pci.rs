//! Reads the sysfs files of PCI functions, and builds the paths of GPUs' device nodes.
//!
//! These files have the same format for every vendor. The back ends use this module for single cards. The functions at
//! the end scan the whole PCI bus, which also finds the GPUs that have no driver.

use std::sync::Arc;

use super::error::ReadError;
use super::reader::Reader;
use crate::model::{CpuSet, Doubt, Location, PciAddress, Vendor};
use crate::text::{parse_decimal, parse_hex};

/// The directory with a symbolic link for each PCI function, named by its address.
pub(crate) const DEVICES: &str = "/sys/bus/pci/devices";
/// The directory with a subdirectory for each PCI driver, which lists the functions that are bound to that driver.
pub(crate) const DRIVERS: &str = "/sys/bus/pci/drivers";

/// Returns the path of the file `name` in a PCI function's sysfs directory.
pub(crate) fn file_path(pci: PciAddress, name: &str) -> String {
    format!("{DEVICES}/{pci}/{name}")
}

/// Returns the path of a PCI function's sysfs directory.
pub(crate) fn directory_path(pci: PciAddress) -> String {
    format!("{DEVICES}/{pci}")
}

/// Reads a 16-bit id such as `0x0bd6`, from a file such as `vendor` or `device`.
pub(crate) fn read_id(reader: &mut Reader, path: &str) -> Result<u16, ReadError> {
    reader.read_value(path, |text| parse_hex(text.strip_prefix("0x")?)?.try_into().ok())
}

/// Returns the name of the driver that a PCI function is bound to, or `None` if it has no driver.
pub(crate) fn read_driver(reader: &mut Reader, pci: PciAddress) -> Option<String> {
    reader.read_link_name(&file_path(pci, "driver"))
}

/// Parses a `numa_node` file. Returns `None` for invalid text, and `Some(None)` for -1, which the kernel writes when it
/// does not know the NUMA node, as in most virtual machines.
pub(super) fn parse_numa_node(text: &str) -> Option<Option<u32>> {
    if text == "-1" { Some(None) } else { parse_decimal::<u16>(text).map(|node| Some(node.into())) }
}

/// Returns whether a product name from a kernel file is safe to show: not too long, and with no control characters.
pub(crate) fn is_valid_product_name(text: &str) -> bool {
    text.len() <= 256 && !text.bytes().any(|byte| byte.is_ascii_control())
}

/// The directory of the render nodes, which are the device nodes of AMD's and Intel's GPUs.
pub(crate) const DRI: &str = "/dev/dri";
/// The directory in which udev links to each render node by PCI address.
pub(crate) const DRI_BY_PATH: &str = "/dev/dri/by-path";

/// Returns the path of an NVIDIA GPU's device node.
pub(crate) fn nvidia_node_path(minor: u32) -> String {
    format!("/dev/nvidia{minor}")
}

/// Returns the path of a render node.
pub(crate) fn render_node_path(minor: u32) -> String {
    format!("/dev/dri/renderD{minor}")
}

/// Returns the PCI address in the name of a link in /dev/dri/by-path, such as `pci-0000:18:00.0-render`.
pub(crate) fn render_link_address(name: &str) -> Option<PciAddress> {
    PciAddress::parse(name.strip_suffix("-render")?.rsplit('-').next()?)
}

/// Reads a card's NUMA node and local CPUs, but not its PCI path. Adds to `doubts` if a file is unreadable or garbled.
///
/// The kernel derives a card's CPUs from its NUMA node. If one of the `known` locations is on the same NUMA node, its
/// CPUs are copied, which saves reading a file.
pub(crate) fn read_location<'a>(
    reader: &mut Reader,
    pci: PciAddress,
    mut known: impl Iterator<Item = &'a Location>,
    doubts: &mut Vec<Doubt>,
) -> Location {
    let numa_file = file_path(pci, "numa_node");
    let numa =
        read_optional(reader, &numa_file, parse_numa_node, "that card's NUMA node is left out", doubts).flatten();
    let cpus = match known.find(|other| numa.is_some() && other.numa == numa && !other.cpus.is_empty()) {
        Some(neighbour) => neighbour.cpus.clone(),
        None => {
            let cpu_file = file_path(pci, "local_cpulist");
            read_optional(reader, &cpu_file, CpuSet::parse, "that card's CPUs are left out", doubts).unwrap_or_default()
        }
    };
    Location { pci: Some(pci), numa, cpus, ..Location::default() }
}

/// Reads a card's product name from `name_file` in its sysfs directory. Returns `None` if the file is missing or empty.
/// Adds to `doubts` if the file is unreadable or garbled.
pub(crate) fn read_product_name(
    reader: &mut Reader,
    pci: PciAddress,
    name_file: &str,
    doubts: &mut Vec<Doubt>,
) -> Option<Arc<str>> {
    let parse = |text: &str| is_valid_product_name(text).then(|| Arc::<str>::from(text));
    read_optional(reader, &file_path(pci, name_file), parse, "that card's product name is left out", doubts)
        .filter(|name| !name.is_empty())
}

/// Reads a file that the list of devices does not depend on.
///
/// A missing file is normal: for example, a kernel without NUMA has no `numa_node`. Any other error adds a doubt, whose
/// message ends with `consequence`.
fn read_optional<T>(
    reader: &mut Reader,
    path: &str,
    parse: fn(&str) -> Option<T>,
    consequence: &str,
    doubts: &mut Vec<Doubt>,
) -> Option<T> {
    match reader.read_value(path, parse) {
        Ok(value) => return Some(value),
        Err(ReadError::Missing) => {}
        Err(error) => doubts.push(error.to_assumed_doubt(path, consequence)),
    }
    None
}

/// Returns the address of the physical card if `pci` is an SR-IOV virtual function, and otherwise `None`.
pub(crate) fn read_physical_function(reader: &mut Reader, pci: PciAddress) -> Option<PciAddress> {
    // Nearly all cards are at device 0, function 0, where no GPU has a virtual function. Save the system call for
    // those.
    if (pci.device, pci.function) == (0, 0) {
        return None;
    }
    PciAddress::parse(&reader.read_link_name(&file_path(pci, "physfn"))?)
}

/// A GPU that was found by scanning the PCI bus.
#[derive(Clone, Debug)]
pub(crate) struct BusGpu {
    pub pci: PciAddress,
    pub vendor: Vendor,
    /// The driver that the GPU is bound to, which need not be a GPU driver. For example, it may be `vfio-pci`.
    pub driver: Option<String>,
    /// Whether the GPU has "fallen off the bus", which means that it no longer responds.
    pub has_fallen_off: bool,
}

/// Returns the address of every PCI function on the node, in the kernel's order.
pub(crate) fn list_functions(reader: &mut Reader) -> Vec<PciAddress> {
    reader.list(DEVICES).unwrap_or_default().iter().filter_map(|name| PciAddress::parse(name)).collect()
}

/// Returns the vendor of a PCI function, or `None` if that is not one of the GPU vendors.
pub(crate) fn read_gpu_vendor(reader: &mut Reader, pci: PciAddress) -> Option<Vendor> {
    Vendor::from_pci_id(read_id(reader, &file_path(pci, "vendor")).ok()?.into())
}

/// Returns whether the PCI class of a function is that of a GPU.
pub(crate) fn is_gpu(reader: &mut Reader, pci: PciAddress, vendor: Vendor) -> bool {
    let class = reader.read_text(&file_path(pci, "class")).unwrap_or_default();
    let is_display_controller = class.starts_with("0x03");
    // AMD's MI300 has the class "processing accelerator". Intel's devices of that class are not GPUs.
    let is_amd_accelerator = vendor == Vendor::Amd && class.starts_with("0x12");
    is_display_controller || is_amd_accelerator
}

/// Returns every GPU on the PCI bus, with or without a driver, in order of address.
///
/// The scan reads hundreds of files, so a plain query does not call this function.
pub(crate) fn scan_for_gpus(reader: &mut Reader) -> Vec<BusGpu> {
    let mut gpus: Vec<BusGpu> = Vec::new();
    for pci in list_functions(reader) {
        let Some(vendor) = read_gpu_vendor(reader, pci) else { continue };
        if !is_gpu(reader, pci, vendor) {
            continue;
        }
        let driver = read_driver(reader, pci);
        // Skip unbound virtual functions. A card can have dozens, which are reserved for virtual machines.
        if driver.is_none() && reader.exists(&file_path(pci, "physfn")) {
            continue;
        }
        let gpu = BusGpu { pci, vendor, driver, has_fallen_off: has_fallen_off(reader, pci) };
        gpus.insert(gpus.partition_point(|other| other.pci < pci), gpu);
    }
    gpus
}

/// Returns whether a GPU no longer responds, in which case its PCI configuration space reads as all ones.
///
/// A suspended GPU is not tested. Its configuration space can also read as all ones, and the read could wake the GPU.
pub(crate) fn has_fallen_off(reader: &mut Reader, pci: PciAddress) -> bool {
    let is_suspended =
        reader.read_text(&file_path(pci, "power/runtime_status")).is_ok_and(|status| status.starts_with("suspend"));
    !is_suspended && reader.read_8_bytes(&file_path(pci, "config"), 0) == Ok([0xff; 8])
}
