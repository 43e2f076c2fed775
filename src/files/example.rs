//! Invented nodes, so that visdev can be tried on a machine with no GPU.
//!
//! Each has two sockets, and a PCIe switch for every two cards and their NIC.

use std::fmt::Display;

use super::reader::Recording;
use super::{Entry, pci};
use crate::model::{PciAddress, Uuid, UuidStyle, Vendor};

/// On each socket.
const CORES: u32 = 32;

const KFD_NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// Four A100s, the eight GPUs of four MI250Xs, or four Data Center GPU Max cards of two tiles.
pub(crate) fn files(vendor: Vendor) -> Recording {
    let mut files = Example::default();
    match vendor {
        Vendor::Nvidia => files.with_cards(4, "nvidia", describe_nvidia),
        Vendor::Amd => {
            files.write(&format!("{KFD_NODES}/0/properties"), "cpu_cores_count 64\nsimd_count 0");
            files.add("/dev/kfd");
            files.with_cards(8, "amdgpu", describe_amd)
        }
        Vendor::Intel => files.with_cards(4, "i915", describe_intel),
    }
}

fn describe_nvidia(files: &mut Example, slot: &Slot) {
    let Slot { number, pci } = *slot;
    let bytes = (u128::from(slot.serial(0)) << 64 | u128::from(slot.serial(8))).to_be_bytes();
    let uuid = Uuid { style: UuidStyle::Nvidia, bytes };
    let information =
        format!("Model: NVIDIA A100-SXM4-80GB\nGPU UUID: {uuid}\nDevice Minor: {number}\nGPU Excluded: No");
    files.write(&format!("/proc/driver/nvidia/gpus/{pci}/information"), information);
    files.write("/sys/module/nvidia/version", "570.133.20");
    for (file, id) in [("device", "0x20b2"), ("subsystem_device", "0x1463"), ("revision", "0xa1")] {
        files.write(&pci::file(pci, file), id);
    }
    files.add(&format!("/proc/driver/nvidia/capabilities/gpu{number}/mig")).names = Some(Vec::new());
    for path in [&pci::nvidia_node(number), "/dev/nvidiactl", "/dev/nvidia-uvm"] {
        files.add(path);
    }
}

fn describe_amd(files: &mut Example, slot: &Slot) {
    let (location, minor, id) = (u32::from(slot.pci.bus) << 8, 128 + slot.number, slot.serial(0));
    let properties = format!(
        "simd_count 440\ngfx_target_version 90010\ndevice_id 29704\nlocation_id {location}\ndomain 0\n\
         drm_render_minor {minor}\nunique_id {id}"
    );
    files.write(&format!("{KFD_NODES}/{}/properties", slot.number + 1), properties);
    files.write(&pci::file(slot.pci, "product_name"), "AMD Instinct MI250X");
    files.add(&pci::render_node(minor));
    // Four links join the two GPUs of a package, and one each of them to the next package on either side.
    for (link, (peer, count)) in
        [(slot.number ^ 1, 4), ((slot.number + 2) % 8, 1), ((slot.number + 6) % 8, 1)].iter().enumerate()
    {
        let properties =
            format!("type 11\nnode_to {}\nweight 15\nmin_bandwidth 50000\nmax_bandwidth {}", peer + 1, count * 50000);
        files.write(&format!("{KFD_NODES}/{}/io_links/{link}/properties", slot.number + 1), properties);
    }
}

fn describe_intel(files: &mut Example, &Slot { number, pci }: &Slot) {
    files.write(&pci::file(pci, "device"), "0x0bd6");
    files.write(&pci::file(pci, "revision"), "0x2f");
    files.add(&format!("{}/pci-{pci}-render", pci::BY_PATH));
    files.add(&pci::file(pci, &format!("drm/renderD{}", 128 + number)));
    for tile in 0..2 {
        files.add(&pci::file(pci, &format!("drm/card{number}/gt/gt{tile}")));
    }
}

#[derive(Default)]
struct Example(Recording);

/// The place of one card.
struct Slot {
    number: u32,
    pci: PciAddress,
}

impl Slot {
    /// Digits that look like a serial number. Each `salt` gives others.
    fn serial(&self, salt: u32) -> u64 {
        (u64::from(self.number + salt) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl Example {
    /// Adds `count` cards that are bound to `driver`, and has `describe` write each one's own files.
    fn with_cards(mut self, count: u32, driver: &str, describe: fn(&mut Self, &Slot)) -> Recording {
        self.add_cpus();
        for number in 0..count {
            let (switch, socket) = (number / 2, number * 2 / count);
            let (place, pci) = place(switch, 1 + number % 2);
            self.add(&pci::folder(pci)).link = Some(place);
            self.add(&format!("{}/{driver}/{pci}", pci::DRIVERS));
            self.write(&pci::file(pci, "numa_node"), socket);
            self.write(&pci::file(pci, "local_cpulist"), cpus_of(socket));
            describe(&mut self, &Slot { number, pci });
            if number % 2 == 0 {
                self.add_nic(switch, socket);
            }
        }
        self.0
    }

    /// Adds the path, and its name to each folder above it.
    fn add(&mut self, path: &str) -> &mut Entry {
        if !self.0.contains_key(path) {
            if let Some((folder, name)) = path.rsplit_once('/') {
                self.add(folder).names.get_or_insert_default().push(name.to_owned());
            }
        }
        self.0.entry(path.to_owned()).or_default()
    }

    fn write(&mut self, path: &str, text: impl Display) {
        self.add(path).data = Some(format!("{text}\n").into_bytes());
    }

    fn add_cpus(&mut self) {
        self.write("/sys/devices/system/node/online", "0-1");
        for socket in 0..2 {
            self.write(&format!("/sys/devices/system/node/node{socket}/cpulist"), cpus_of(socket));
            for cpu in CORES * socket..CORES * (socket + 1) {
                let folder = format!("/sys/devices/system/cpu/cpu{cpu}/topology");
                self.write(&format!("{folder}/package_cpus_list"), cpus_of(socket));
                self.write(&format!("{folder}/thread_siblings_list"), cpu);
            }
        }
    }

    fn add_nic(&mut self, switch: u32, socket: u32) {
        let folder = format!("/sys/class/infiniband/mlx5_{switch}");
        self.add(&folder).link = Some(format!("{}/infiniband/mlx5_{switch}", place(switch, 3).0));
        self.write(&format!("{folder}/device/numa_node"), socket);
        for (file, text) in [("state", "4: ACTIVE"), ("rate", "200 Gb/sec (4X HDR)"), ("link_layer", "InfiniBand")] {
            self.write(&format!("{folder}/ports/1/{file}"), text);
        }
    }
}

fn cpus_of(socket: u32) -> String {
    format!("{}-{}", CORES * socket, CORES * (socket + 1) - 1)
}

/// The sysfs path and the address of what is plugged into a port of a switch.
fn place(switch: u32, port: u32) -> (String, PciAddress) {
    let root = 0x10 + 0x30 * switch;
    let (upstream, downstream) = (root + 1, root + 2);
    let pci = PciAddress { domain: 0, bus: (root + 4 * port) as u8, device: 0, function: 0 };
    let bridges = format!("0000:{root:02x}:01.0/0000:{upstream:02x}:00.0/0000:{downstream:02x}:{port:02x}.0");
    (format!("/sys/devices/pci0000:{root:02x}/{bridges}/{pci}"), pci)
}
