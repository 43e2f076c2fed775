//! The built-in nodes `example:nvidia`, `example:amd` and `example:intel`, for trying visdev without a GPU.
//!
//! An example is a [`Recording`] of invented kernel files, so the real back ends read it as they would read a capture.
//! Each example has two sockets. Every two cards share a PCIe switch with one InfiniBand NIC.

use std::fmt::Display;

use super::pci;
use super::reader::{RecordedEntry, Recording};
use crate::model::{PciAddress, Uuid, UuidStyle, Vendor};

const CORES_PER_SOCKET: u32 = 32;

const KFD_NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";

/// Builds the vendor's example: four A100s, four MI250Xs (which are eight GPUs), or four two-tile Data Center GPU Max
/// cards.
pub(super) fn build(vendor: Vendor) -> Recording {
    let mut files = Example::default();
    match vendor {
        Vendor::Nvidia => files.with_cards(4, "nvidia", add_nvidia_gpu),
        Vendor::Amd => {
            files.write(&format!("{KFD_NODES}/0/properties"), "cpu_cores_count 64\nsimd_count 0");
            files.add("/dev/kfd");
            files.with_cards(8, "amdgpu", add_amd_gpu)
        }
        Vendor::Intel => files.with_cards(4, "i915", add_intel_gpu),
    }
}

/// Adds the files of one A100.
fn add_nvidia_gpu(files: &mut Example, slot: &Slot) {
    let Slot { number, pci } = *slot;
    let bytes = (u128::from(slot.serial(0)) << 64 | u128::from(slot.serial(8))).to_be_bytes();
    let uuid = Uuid { style: UuidStyle::Nvidia, bytes };
    let information =
        format!("Model: NVIDIA A100-SXM4-80GB\nGPU UUID: {uuid}\nDevice Minor: {number}\nGPU Excluded: No");
    files.write(&format!("/proc/driver/nvidia/gpus/{pci}/information"), information);
    files.write("/sys/module/nvidia/version", "570.133.20");
    for (file, id) in [("device", "0x20b2"), ("subsystem_device", "0x1463"), ("revision", "0xa1")] {
        files.write(&pci::file_path(pci, file), id);
    }
    files.add(&format!("/proc/driver/nvidia/capabilities/gpu{number}/mig")).names = Some(Vec::new());
    for path in [&pci::nvidia_node_path(number), "/dev/nvidiactl", "/dev/nvidia-uvm"] {
        files.add(path);
    }
}

/// Adds the files of one GPU of an MI250X.
fn add_amd_gpu(files: &mut Example, slot: &Slot) {
    // KFD's node 0 is the CPU.
    let directory = format!("{KFD_NODES}/{}", slot.number + 1);
    let location = u32::from(slot.pci.bus) << 8;
    let minor = 128 + slot.number;
    let id = slot.serial(0);
    let properties = format!(
        "simd_count 440\ngfx_target_version 90010\ndevice_id 29704\nlocation_id {location}\ndomain 0\n\
         drm_render_minor {minor}\nunique_id {id}"
    );
    files.write(&format!("{directory}/properties"), properties);
    files.write(&pci::file_path(slot.pci, "product_name"), "AMD Instinct MI250X");
    files.add(&pci::render_node_path(minor));
    // Each GPU has four XGMI links to the other GPU in its package, and one link to each neighbouring package.
    let peers = [(slot.number ^ 1, 4), ((slot.number + 2) % 8, 1), ((slot.number + 6) % 8, 1)];
    for (link, (peer, count)) in peers.iter().enumerate() {
        let properties =
            format!("type 11\nnode_to {}\nweight 15\nmin_bandwidth 50000\nmax_bandwidth {}", peer + 1, count * 50000);
        files.write(&format!("{directory}/io_links/{link}/properties"), properties);
    }
}

/// Adds the files of one Data Center GPU Max.
fn add_intel_gpu(files: &mut Example, &Slot { number, pci }: &Slot) {
    files.write(&pci::file_path(pci, "device"), "0x0bd6");
    files.write(&pci::file_path(pci, "revision"), "0x2f");
    files.add(&format!("{}/pci-{pci}-render", pci::DRI_BY_PATH));
    files.add(&pci::file_path(pci, &format!("drm/renderD{}", 128 + number)));
    for tile in 0..2 {
        files.add(&pci::file_path(pci, &format!("drm/card{number}/gt/gt{tile}")));
    }
}

/// An example node under construction.
#[derive(Default)]
struct Example(Recording);

/// The index and the address of one card.
struct Slot {
    number: u32,
    pci: PciAddress,
}

impl Slot {
    /// Returns a made-up serial number for the card. Different values of `salt` give different numbers.
    fn serial(&self, salt: u32) -> u64 {
        (u64::from(self.number + salt) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl Example {
    /// Adds the CPUs, the NICs and `count` cards that are bound to `driver`, and returns the finished recording.
    /// `add_gpu_files` adds the vendor-specific files of one card.
    fn with_cards(mut self, count: u32, driver: &str, add_gpu_files: fn(&mut Self, &Slot)) -> Recording {
        self.add_cpus();
        for number in 0..count {
            let switch = number / 2;
            let socket = number * 2 / count;
            let (sysfs_path, pci) = device_at_port(switch, 1 + number % 2);
            self.add(&pci::directory_path(pci)).link = Some(sysfs_path);
            self.add(&format!("{}/{driver}/{pci}", pci::DRIVERS));
            self.write(&pci::file_path(pci, "numa_node"), socket);
            self.write(&pci::file_path(pci, "local_cpulist"), cpus_of(socket));
            add_gpu_files(&mut self, &Slot { number, pci });
            if number % 2 == 0 {
                self.add_nic(switch, socket);
            }
        }
        self.0
    }

    /// Returns the entry for `path`. If the path is new, creates it and its missing parent directories.
    fn add(&mut self, path: &str) -> &mut RecordedEntry {
        if !self.0.contains_key(path) {
            if let Some((directory, name)) = path.rsplit_once('/') {
                self.add(directory).names.get_or_insert_default().push(name.to_owned());
            }
        }
        self.0.entry(path.to_owned()).or_default()
    }

    /// Adds a file that holds `text` and a newline.
    fn write(&mut self, path: &str, text: impl Display) {
        self.add(path).data = Some(format!("{text}\n").into_bytes());
    }

    fn add_cpus(&mut self) {
        self.write("/sys/devices/system/node/online", "0-1");
        for socket in 0..2 {
            self.write(&format!("/sys/devices/system/node/node{socket}/cpulist"), cpus_of(socket));
            for cpu in CORES_PER_SOCKET * socket..CORES_PER_SOCKET * (socket + 1) {
                let directory = format!("/sys/devices/system/cpu/cpu{cpu}/topology");
                self.write(&format!("{directory}/package_cpus_list"), cpus_of(socket));
                self.write(&format!("{directory}/thread_siblings_list"), cpu);
            }
        }
    }

    fn add_nic(&mut self, switch: u32, socket: u32) {
        let directory = format!("/sys/class/infiniband/mlx5_{switch}");
        self.add(&directory).link = Some(format!("{}/infiniband/mlx5_{switch}", device_at_port(switch, 3).0));
        self.write(&format!("{directory}/device/numa_node"), socket);
        for (file, text) in [("state", "4: ACTIVE"), ("rate", "200 Gb/sec (4X HDR)"), ("link_layer", "InfiniBand")] {
            self.write(&format!("{directory}/ports/1/{file}"), text);
        }
    }
}

/// Returns the list of a socket's CPUs, such as `32-63`.
fn cpus_of(socket: u32) -> String {
    format!("{}-{}", CORES_PER_SOCKET * socket, CORES_PER_SOCKET * (socket + 1) - 1)
}

/// Returns the sysfs path and the PCI address of the device that is plugged into `port` of `switch`.
fn device_at_port(switch: u32, port: u32) -> (String, PciAddress) {
    let root = 0x10 + 0x30 * switch;
    let (upstream, downstream) = (root + 1, root + 2);
    let pci = PciAddress { domain: 0, bus: (root + 4 * port) as u8, device: 0, function: 0 };
    let bridges = format!("0000:{root:02x}:01.0/0000:{upstream:02x}:00.0/0000:{downstream:02x}:{port:02x}.0");
    (format!("/sys/devices/pci0000:{root:02x}/{bridges}/{pci}"), pci)
}
