//! Simulated nodes in temporary folders. A node is either a machine from tests/machines, or a small node that a test
//! describes itself, such as `Node::nvidia(4)`.
//!
//! On a small node, card N is on PCI bus 0x10 + N, and every byte of its UUID is 0xa0 + N. Card 2 is therefore
//! `0000:12:00.0` and `GPU-a2a2...`. Cards 2S and 2S + 1 share PCI switch S, which is on NUMA node S modulo 4. There
//! are four NUMA nodes, each with 16 cores of two hyperthreads: NUMA node 0 has the CPUs `0-15,64-79`.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use visdev::{List, Query};

use super::parse_env;
use crate::builder::machine::{Device, Kind, Machine, NumaNode, Port};
use crate::builder::{self, tree::Tree};

/// The folder in which AMD's driver describes each CPU and GPU.
pub const KFD_NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

/// A simulated node. Its folder is deleted when the `Node` is dropped.
pub struct Node {
    folder: tempfile::TempDir,
    tree: Tree,
}

impl Node {
    pub fn from_machine(machine: &Machine) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let tree = Tree::new(folder.path());
        builder::build(machine, &tree);
        Self { folder, tree }
    }

    /// Builds the machine that `tests/machines/NAME.json` describes.
    pub fn named(name: &str) -> Self {
        Self::from_machine(&Machine::load(name).unwrap())
    }

    /// Builds a small node with no GPU.
    pub fn new() -> Self {
        let node = Self::from_machine(&with_four_numa_nodes(Vec::new()));
        node.make("sys/bus/pci/drivers");
        node
    }

    pub fn nvidia(cards: u32) -> Self {
        let node = Self::new();
        (0..cards).for_each(|card| node.add_nvidia(card, "NVIDIA A100", 0x20b0));
        node
    }

    /// Builds a node with two different models. Only the driver knows their default order, so the list is unknown
    /// without a probe.
    pub fn mixed_nvidia() -> Self {
        let node = Self::nvidia(1);
        node.add_nvidia(1, "NVIDIA RTX 3090", 0x2204);
        node
    }

    /// Builds a node with one whole GPU, and one GPU with the MIG GPU instances 1 and 2.
    pub fn mig() -> Self {
        let node = Self::nvidia(2);
        node.make("proc/driver/nvidia/capabilities/gpu14/mig/gi1")
            .make("proc/driver/nvidia/capabilities/gpu14/mig/gi2");
        node
    }

    pub fn amd(cards: u32) -> Self {
        let node = Self::new();
        (0..cards).for_each(|card| node.add_amd(card, Self::unique_id(card), 90010));
        node
    }

    /// Builds a node with two cards of four partitions each. The partitions of a card share its UUID.
    pub fn partitioned_amd() -> Self {
        let node = Self::new();
        for card in 0..2 {
            for part in 0..4 {
                node.add(Device { partition: Some(part), ..node.next_amd(card, Self::unique_id(card), 90402) });
            }
        }
        node
    }

    pub fn intel(cards: u32, tiles: u32) -> Self {
        let node = Self::new();
        (0..cards).for_each(|card| node.add_intel(card, &Self::pci(card), 0x0bd6, "i915", tiles));
        node
    }

    /// Adds one InfiniBand NIC to each of the first `count` PCI switches. The NICs are `mlx5_0`, `mlx5_1` and so on.
    pub fn with_nics(self, count: u32) -> Self {
        (0..count).for_each(|nic| self.add_nic(&format!("mlx5_{nic}"), nic, nic, "ACTIVE", 200));
        self
    }

    /// Joins the AMD cards 1 and 3 by two XGMI links.
    pub fn with_a_link(self) -> Self {
        for (from, to) in [(2, 4), (4, 2)] {
            let properties = format!("type 11\nnode_to {to}\nweight 15\nmin_bandwidth 50000\nmax_bandwidth 100000");
            self.write(&format!("{KFD_NODES}/{from}/io_links/1/properties"), properties);
        }
        self
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.tree.path(path)
    }

    /// Prepares a query of this node with no variables except `env`.
    pub fn query(&self, env: &str) -> Query {
        Query::new().root(self.root()).env(parse_env(env))
    }

    pub fn list(&self, env: &str) -> List {
        self.query(env).run().unwrap()
    }

    /// Returns the card's PCI address.
    pub fn pci(card: u32) -> String {
        format!("{:04x}:{:02x}:00.0", card / 128, 0x10 + card % 128)
    }

    /// Returns the card's folder in sysfs, relative to the node's root.
    pub fn card(card: u32) -> String {
        format!("sys/bus/pci/devices/{}", Self::pci(card))
    }

    /// Returns an AMD card's `unique_id`, from which ROCr makes the UUID.
    pub fn unique_id(card: u32) -> u64 {
        u64::from_be_bytes([0xa0u8.wrapping_add(card as u8); 8]) ^ u64::from(card / 256)
    }

    pub fn nvidia_uuid(card: u32) -> String {
        let pair = format!("{0:02x}{0:02x}", 0xa0 + card);
        format!("GPU-{pair}{pair}-{pair}-{pair}-{pair}-{pair}{pair}{pair}")
    }

    /// Creates a folder and its parents.
    pub fn make(&self, path: &str) -> &Self {
        self.tree.make(path);
        self
    }

    /// Writes `text` and a newline to a file, and creates the file's folder if necessary.
    pub fn write(&self, path: &str, text: impl Display) -> &Self {
        self.tree.write(path, text);
        self
    }

    /// Replaces every `from` in a file with `to`. Fails the test if there is none.
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = fs::read_to_string(self.path(path)).unwrap();
        assert_contains!(text, from, "{path} has no {from}");
        self.write(path, text.replace(from, to).trim_end())
    }

    /// Makes KFD report that the process with the id `process` has memory on the card.
    pub fn put_process_on_amd_card(&self, process: u32, card: u32) {
        let gpu_id =
            std::fs::read_to_string(self.path(&format!("sys/class/kfd/kfd/topology/nodes/{}/gpu_id", card + 1)));
        self.write(&format!("sys/class/kfd/kfd/proc/{process}/vram_{}", gpu_id.unwrap().trim()), 60_000_000_000u64);
    }

    /// Makes the card's PCI configuration space read as all ones, as it does once a GPU has fallen off the bus.
    pub fn knock_off_the_bus(&self, card: u32) {
        std::fs::write(self.path(&format!("{}/config", Self::card(card))), [0xff; 64]).unwrap();
    }

    pub fn remove(&self, path: &str) -> &Self {
        self.tree.remove(path);
        self
    }

    pub fn add(&self, device: Device) {
        builder::build(&with_four_numa_nodes(vec![device]), &self.tree);
    }

    /// Adds an NVIDIA card with the minor number 15 - `card`. The minor numbers thus run opposite to the PCI addresses,
    /// as they may on a real node.
    pub fn add_nvidia(&self, card: u32, model: &str, product: u16) {
        let (uuid, minor) = (Self::nvidia_uuid(card), 15 - card);
        self.add(Device { model: model.into(), uuid, minor, ..gpu("nvidia", card, &Self::pci(card), product) });
    }

    /// Describes an AMD GPU with the next free KFD node, without adding it. The first GPU is KFD node 1, with render
    /// node 128. `gfx` is its `gfx_target_version`.
    pub fn next_amd(&self, card: u32, unique_id: u64, gfx: u32) -> Device {
        let kfd_node = self.tree.count(KFD_NODES).max(1) as u32;
        Device {
            model: "AMD Instinct MI250X".into(),
            kfd_node,
            render_minor: 127 + kfd_node,
            unique_id: unique_id.to_string(),
            gfx_target_version: gfx,
            ..gpu("amd", card, &Self::pci(card), 0x7408)
        }
    }

    pub fn add_amd(&self, card: u32, unique_id: u64, gfx: u32) {
        self.add(self.next_amd(card, unique_id, gfx));
    }

    pub fn add_intel(&self, card: u32, pci: &str, product: u16, driver: &str, tiles: u32) {
        self.add(intel_gpu(card, pci, product, driver, tiles));
    }

    pub fn add_nic(&self, name: &str, number: u32, switch: u32, state: &str, rate: u32) {
        let place = behind_switch(switch, 0x10 + number % 16, &format!("0000:{:02x}:00.0", 0xa0 + number));
        self.add(rdma_nic(name, state, rate, place));
    }
}

fn with_four_numa_nodes(devices: Vec<Device>) -> Machine {
    let cpus = |first: i32| format!("{first}-{},{}-{}", first + 15, first + 64, first + 79);
    let numa = (0..4).map(|node| NumaNode { node, cpus: cpus(16 * node), ..NumaNode::default() }).collect();
    Machine { devices, numa, ..Machine::default() }
}

/// Describes a PCI function. `place` is its root bus, the bridges above it and its own address, separated by slashes.
pub fn pci_function(place: &str, numa: i32) -> Device {
    let mut path: Vec<String> = place.split('/').map(str::to_owned).collect();
    let pci = path.pop().unwrap();
    Device { pci, path, numa, pci_vendor: Some("1000".into()), pci_device: "c010".into(), ..Device::default() }
}

fn behind_switch(switch: u32, port: u32, pci: &str) -> Device {
    let domain = format!("{switch:04x}");
    let bridges = format!("{domain}:f0:01.0/{domain}:f1:00.0/{domain}:f2:{port:02x}.0");
    pci_function(&format!("pci{domain}:f0/{bridges}/{pci}"), (switch % 4) as i32)
}

fn gpu(vendor: &str, card: u32, pci: &str, product: u16) -> Device {
    Device {
        kind: Kind::Gpu,
        vendor: vendor.into(),
        pci_vendor: None,
        pci_device: format!("{product:04x}"),
        revision: Some("2f".into()),
        ..behind_switch(card / 2, card % 16, pci)
    }
}

pub fn intel_gpu(card: u32, pci: &str, product: u16, driver: &str, tiles: u32) -> Device {
    Device { driver: Some(driver.into()), tiles, render_minor: 128 + card, ..gpu("intel", card, pci, product) }
}

/// Turns the PCI function `place` into an NVIDIA A100.
pub fn a100(card: u32, place: Device) -> Device {
    let (vendor, model, uuid) = ("nvidia".into(), "A100".into(), Node::nvidia_uuid(card));
    Device { kind: Kind::Gpu, vendor, model, uuid, minor: card, pci_vendor: None, ..place }
}

/// Turns the PCI function `place` into an InfiniBand NIC with one port. `rate` is in Gb/s.
pub fn rdma_nic(name: &str, state: &str, rate: u32, place: Device) -> Device {
    let rate = format!("{rate} Gb/sec (4X HDR)");
    Device {
        kind: Kind::Nic,
        name: name.into(),
        subsystem: "infiniband".into(),
        pci_vendor: Some("15b3".into()),
        ports: vec![Port { port: 1, state: state.into(), rate, link_layer: "InfiniBand".into() }],
        ..place
    }
}
