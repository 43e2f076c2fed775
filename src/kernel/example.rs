//! Invented nodes, so that visdev can be tried on a machine with no GPU.
//!
//! Each has two sockets, and a PCIe switch for every two cards and their NIC.

use std::fmt::Display;

use super::amd::KFD_NODES;
use super::files::{Entry, Tree};
use super::intel::BY_PATH;
use crate::model::words::Vendor;

pub(crate) fn tree(vendor: Vendor) -> Tree {
    let mut files = Builder::default();
    let cards = if vendor == Vendor::Amd { 8 } else { 4 };
    if vendor == Vendor::Amd {
        files.write(&format!("{KFD_NODES}/0/properties"), "cpu_cores_count 64\nsimd_count 0");
    }
    for card in 0..cards {
        let (switch, socket) = (card / 2, card * 2 / cards);
        let (pci, folder) = files.function(switch, 1 + card % 2, socket);
        match vendor {
            Vendor::Nvidia => files.nvidia(card, &pci, &folder),
            Vendor::Amd => files.amd(card, bus(switch, 1 + card % 2), &pci, &folder),
            Vendor::Intel => files.intel(card, &pci, &folder),
        }
        if card % 2 == 0 {
            files.nic(switch, socket);
        }
    }
    files.0
}

fn bus(switch: u32, port: u32) -> u32 {
    0x10 + 0x30 * switch + 4 * port
}

/// Digits that look like a serial number.
fn serial(card: u32) -> u64 {
    (u64::from(card) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn place(switch: u32, port: u32) -> (String, String) {
    let [root, upstream, downstream, own] = [bus(switch, 0), bus(switch, 0) + 1, bus(switch, 0) + 2, bus(switch, port)];
    let pci = format!("0000:{own:02x}:00.0");
    let bridges = format!("0000:{root:02x}:01.0/0000:{upstream:02x}:00.0/0000:{downstream:02x}:{port:02x}.0");
    (format!("/sys/devices/pci0000:{root:02x}/{bridges}/{pci}"), pci)
}

#[derive(Default)]
struct Builder(Tree);

impl Builder {
    /// Adds the path, and its name to each folder above it.
    fn add(&mut self, path: &str) -> &mut Entry {
        if let Some((folder, name)) = path.rsplit_once('/').filter(|_| !self.0.contains_key(path)) {
            self.add(folder).names.get_or_insert_default().push(name.to_owned());
        }
        self.0.entry(path.to_owned()).or_default()
    }

    fn write(&mut self, path: &str, text: impl Display) {
        self.add(path).data = Some(format!("{text}\n").into_bytes());
    }

    fn function(&mut self, switch: u32, port: u32, socket: u32) -> (String, String) {
        let (place, pci) = place(switch, port);
        let folder = format!("/sys/bus/pci/devices/{pci}");
        self.add(&folder).link = Some(place);
        self.write(&format!("{folder}/numa_node"), socket);
        self.write(&format!("{folder}/local_cpulist"), format_args!("{}-{}", 32 * socket, 32 * socket + 31));
        (pci, folder)
    }

    fn nvidia(&mut self, card: u32, pci: &str, folder: &str) {
        let digits = format!("{:016x}{:016x}", serial(card), serial(card + 8));
        let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-");
        let information =
            format!("Model: NVIDIA A100-SXM4-80GB\nGPU UUID: GPU-{uuid}\nDevice Minor: {card}\nGPU Excluded: No");
        self.write(&format!("/proc/driver/nvidia/gpus/{pci}/information"), information);
        self.write(&format!("{folder}/device"), "0x20b2");
        self.add(&format!("/proc/driver/nvidia/capabilities/gpu{card}/mig")).names = Some(Vec::new());
        for path in [
            &format!("/sys/bus/pci/drivers/nvidia/{pci}"),
            &format!("/dev/nvidia{card}"),
            "/dev/nvidiactl",
            "/dev/nvidia-uvm",
        ] {
            self.add(path);
        }
    }

    fn amd(&mut self, card: u32, bus: u32, pci: &str, folder: &str) {
        let (location, minor, id) = (bus << 8, 128 + card, serial(card));
        let properties = format!(
            "simd_count 440\ngfx_target_version 90010\ndevice_id 29704\nlocation_id {location}\ndomain 0\n\
             drm_render_minor {minor}\nunique_id {id}"
        );
        self.write(&format!("{KFD_NODES}/{}/properties", card + 1), properties);
        self.write(&format!("{folder}/product_name"), "AMD Instinct MI250X");
        for path in [&format!("/sys/bus/pci/drivers/amdgpu/{pci}"), &format!("/dev/dri/renderD{minor}"), "/dev/kfd"] {
            self.add(path);
        }
    }

    fn intel(&mut self, card: u32, pci: &str, folder: &str) {
        self.write(&format!("{folder}/device"), "0x0bd6");
        self.write(&format!("{folder}/revision"), "0x2f");
        self.add(&format!("/sys/bus/pci/drivers/i915/{pci}"));
        self.add(&format!("{BY_PATH}/pci-{pci}-render"));
        for tile in 0..2 {
            self.add(&format!("{folder}/drm/card{card}/gt/gt{tile}"));
        }
    }

    fn nic(&mut self, switch: u32, socket: u32) {
        let folder = format!("/sys/class/infiniband/mlx5_{switch}");
        self.add(&folder).link = Some(format!("{}/infiniband/mlx5_{switch}", place(switch, 3).0));
        self.write(&format!("{folder}/device/numa_node"), socket);
        for (file, text) in [("state", "4: ACTIVE"), ("rate", "200 Gb/sec (4X HDR)"), ("link_layer", "InfiniBand")] {
            self.write(&format!("{folder}/ports/1/{file}"), text);
        }
    }
}
