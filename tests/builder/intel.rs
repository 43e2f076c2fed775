//! Writes the files of Intel cards, for the driver i915 or xe.

use super::drm;
use super::machine::Device;
use super::tree::Tree;

const ARC_B580: &str = "e20b";
const LUNAR_LAKE: &str = "64a0";
const METEOR_LAKE: &str = "7d55";
const DATA_CENTER_MAX: [&str; 3] = ["0bd5", "0bd6", "0bda"];

pub fn write_gpu(tree: &Tree, folder: &str, gpu: &Device) {
    let card = drm::write_nodes(tree, folder, gpu);
    for tile in 0..gpu.tiles {
        if gpu.driver.as_deref() == Some("xe") {
            tree.write(&format!("{folder}/tile{tile}/gt{tile}/gtidle/name"), format!("gt{tile}-rc"));
        } else {
            tree.write(&format!("{card}/gt/gt{tile}/id"), tile);
        }
    }
    // These products have a second GT (a group of engines), which handles media and is not a tile.
    if [ARC_B580, LUNAR_LAKE].contains(&gpu.pci_device.as_str()) {
        tree.write(&format!("{folder}/tile0/gt1/gtidle/name"), "gt1-mc");
    } else if gpu.pci_device == METEOR_LAKE {
        tree.write(&format!("{card}/gt/gt1/id"), 1);
    }
    if gpu.prelim {
        tree.write(&format!("{card}/prelim_uapi_version"), "2.0");
    }
    if let Some(id) = &gpu.csc_unique_id {
        tree.write(&format!("{card}/prelim_csc_unique_id"), id);
    }
    if let Some(serial) = &gpu.pmt_serial {
        for _ in 0..gpu.pmt_nodes.unwrap_or(gpu.tiles + 1) {
            write_telemetry_node(tree, folder, serial);
        }
    }
    write_simulated(tree, gpu);
}

/// Writes a telemetry node that holds the card's serial number. The node belongs to the upstream port of the card's own
/// PCI switch, which is two levels above the card.
fn write_telemetry_node(tree: &Tree, card_folder: &str, serial: &str) {
    const CLASS: &str = "sys/class/intel_pmt";
    let name = format!("telem{}", 1 + tree.count(CLASS));
    let folder = format!("{}/intel_pmt/{name}", card_folder.rsplitn(3, '/').last().unwrap());
    let serial = u64::from_str_radix(serial, 16).unwrap().to_be_bytes();
    tree.write_in(&folder, &[("guid", &"0x41fe79a5"), ("offset", &0)]);
    tree.write_bytes(&format!("{folder}/telem"), &[&[0; 64], &serial[..]].concat());
    tree.link(&format!("{CLASS}/{name}"), &folder);
}

/// Writes the description of the card that the simulated driver in tests/oracles/intel/shim.c reads.
fn write_simulated(tree: &Tree, gpu: &Device) {
    let Device { render_minor, pci_device, tiles, .. } = gpu;
    let (driver, revision, integrated) = (gpu.driver.as_deref().unwrap(), gpu.revision(), u8::from(gpu.integrated));
    let has_render_engine = u8::from(!DATA_CENTER_MAX.contains(&pci_device.as_str()));
    let (has_media_gt, graphics_version) = match pci_device.as_str() {
        ARC_B580 => (1, "20.1.0"),
        LUNAR_LAKE => (1, "20.4.4"),
        _ => (0, "0.0.0"),
    };
    let card = format!("{driver} {render_minor} {pci_device} {revision} {tiles} {integrated}");
    let engines = format!("{has_render_engine} {has_media_gt} {graphics_version}");
    tree.write(&format!("simulated/intel/renderD{render_minor}"), format!("{card} {engines}"));
}
