//! Invented nodes, so that visdev can be tried on a machine with no GPU.
//!
//! Each has two sockets, and a PCIe switch for every two cards and their NIC. A back end adds its own files.

use std::fmt::Display;

use super::pci;
use super::tree::{Entry, Tree};
use crate::model::PciAddress;

/// On each socket.
const CORES: u32 = 32;

#[derive(Default)]
pub(crate) struct Example(Tree);

/// The place of one card.
pub(crate) struct Slot {
    pub number: u32,
    pub pci: PciAddress,
}

impl Slot {
    /// Digits that look like a serial number. Each `salt` gives others.
    pub(crate) fn serial(&self, salt: u32) -> u64 {
        (u64::from(self.number + salt) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

impl Example {
    /// Adds `count` cards that are bound to `driver`, and has `describe` write each one's own files.
    pub(crate) fn with_cards(mut self, count: u32, driver: &str, describe: fn(&mut Self, &Slot)) -> Tree {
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
    pub(crate) fn add(&mut self, path: &str) -> &mut Entry {
        if !self.0.contains_key(path) {
            if let Some((folder, name)) = path.rsplit_once('/') {
                self.add(folder).names.get_or_insert_default().push(name.to_owned());
            }
        }
        self.0.entry(path.to_owned()).or_default()
    }

    pub(crate) fn write(&mut self, path: &str, text: impl Display) {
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
