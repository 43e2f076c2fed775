//! Writes the sysfs files of PCI functions, of the bridges above them, and of their drivers.

use super::cpus;
use super::machine::{Device, Kind};
use super::tree::Tree;

const NVIDIA: &str = "10de";
const AMD: &str = "1002";
const INTEL: &str = "8086";

pub fn hex(digits: &str) -> u32 {
    u32::from_str_radix(digits, 16).unwrap()
}

fn vendor_id(device: &Device) -> &str {
    match (&device.pci_vendor, device.vendor.as_str()) {
        (Some(id), _) => id,
        (None, "nvidia") => NVIDIA,
        (None, "amd") => AMD,
        (None, "intel") => INTEL,
        (None, _) => panic!("{} has no pci_vendor", device.pci),
    }
}

fn driver(device: &Device) -> &str {
    match (&device.driver, device.kind, vendor_id(device)) {
        (Some(driver), ..) => driver,
        (None, Kind::Gpu, NVIDIA) => "nvidia",
        (None, Kind::Gpu, AMD) => "amdgpu",
        (None, _, NVIDIA) => "nvidia-nvswitch",
        (None, _, "15b3") => "mlx5_core",
        (None, _, "17db") => "cxi_core",
        (None, ..) => "other",
    }
}

/// Writes a PCI function with the given ids into `folder`. The function takes its NUMA node, CPUs and revision from
/// `device`.
fn write_function(tree: &Tree, folder: &str, device: &Device, [vendor, product, class]: [&str; 3]) {
    let (revision, cpus) = (device.revision(), device.cpus.as_deref().unwrap());
    let ids = [("vendor", vendor), ("device", product), ("revision", revision), ("class", class)];
    for (file, id) in ids.into_iter().chain([("subsystem_vendor", vendor), ("subsystem_device", "0000")]) {
        tree.write(&format!("{folder}/{file}"), format!("0x{id}"));
    }
    tree.write_in(folder, &[("numa_node", &device.numa), ("local_cpulist", &cpus), ("local_cpus", &cpus::mask(cpus))]);

    let mut config = [0; 64];
    config[..4].copy_from_slice(&(hex(product) << 16 | hex(vendor)).to_le_bytes());
    config[8..12].copy_from_slice(&(hex(class) << 8 | hex(revision)).to_le_bytes());
    tree.write_bytes(&format!("{folder}/config"), &config);
    tree.link(&format!("sys/bus/pci/devices/{}", folder.rsplit('/').next().unwrap()), folder);
}

/// Writes the device and the bridges above it, and returns its folder.
pub fn write_device(tree: &Tree, device: &Device) -> String {
    let (pci, vendor) = (&device.pci, vendor_id(device));
    let own_bus = [format!("pci{}", pci.rsplit_once(':').unwrap().0)];
    let path = if device.path.is_empty() { &own_bus[..] } else { &device.path };
    let mut folder = match &device.sysfs_parent {
        Some(parent) => format!("sys/devices/{parent}/{}", path[0]),
        None => format!("sys/devices/{}", path[0]),
    };
    for bridge in &path[1..] {
        folder += &format!("/{bridge}");
        let maker = if [AMD, INTEL].contains(&vendor) { vendor } else { "1000" };
        // VMD puts a second root bus among the bridges.
        if !bridge.starts_with("pci") {
            write_function(tree, &folder, device, [maker, "c010", "060400"]);
        }
    }
    folder += &format!("/{pci}");
    if device.model.contains("Radeon RX") || device.model.contains("GeForce") {
        let audio = format!("{}1", &folder[..folder.len() - 1]);
        write_function(tree, &audio, device, [vendor, "ab28", "040300"]);
    }
    let class = device.class.as_deref().unwrap_or(if vendor == NVIDIA { "030200" } else { "038000" });
    write_function(tree, &folder, device, [vendor, &device.pci_device, class]);

    let driver = driver(device);
    let (class, ids) = (hex(class), format!("{vendor}:{}", device.pci_device).to_uppercase());
    tree.write(
        &format!("{folder}/uevent"),
        format!("DRIVER={driver}\nPCI_CLASS={class:X}\nPCI_ID={ids}\nPCI_SLOT_NAME={pci}"),
    );
    let driver = format!("sys/bus/pci/drivers/{driver}");
    for control in ["bind", "unbind", "uevent"] {
        tree.write_bytes(&format!("{driver}/{control}"), b"");
    }
    tree.link(&format!("{driver}/{pci}"), &folder);
    tree.link(&format!("{folder}/driver"), &driver);
    folder
}
