//! Builds the kernel's files for an invented node in a temporary folder.
//!
//! Card N sits on bus 0x10 + N, and every byte of its UUID is 0xa0 + N. Cards 2S and 2S + 1 share switch S, and
//! each switch has a NUMA node of its own unless the test says otherwise.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use visdev::{List, Query};

use super::vars;

const KFD: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

pub struct Node {
    folder: tempfile::TempDir,
    kfd_nodes: u32,
}

impl Node {
    /// A machine with no GPU.
    pub fn new() -> Self {
        let node = Self { folder: tempfile::tempdir().unwrap(), kfd_nodes: 0 };
        node.make("sys/devices").make("sys/bus/pci/drivers");
        node
    }

    pub fn nvidia(cards: u32) -> Self {
        let node = Self::new();
        (0..cards).for_each(|card| node.add_nvidia(card, "NVIDIA A100", 0x20b0));
        node
    }

    /// Two models, whose default order only the driver knows.
    pub fn mixed_nvidia() -> Self {
        let node = Self::nvidia(1);
        node.add_nvidia(1, "NVIDIA RTX 3090", 0x2204);
        node
    }

    pub fn amd(cards: u32) -> Self {
        let mut node = Self::new();
        (0..cards).for_each(|card| node.add_amd(card, 0, Self::unique_id(card), 90010));
        node
    }

    /// Two cards of four partitions, which share their card's UUID.
    pub fn partitioned_amd() -> Self {
        let mut node = Self::new();
        for (card, part) in (0..2).flat_map(|card| (0..4).map(move |part| (card, part))) {
            node.add_amd(card, part, Self::unique_id(card), 90402);
            node.write(&format!("{}/current_compute_partition", Self::card(card)), "QPX");
        }
        node
    }

    pub fn intel(cards: u32, tiles: u32) -> Self {
        let node = Self::new();
        (0..cards).for_each(|card| node.add_intel(card, &Self::pci(card), 0x0bd6, "i915", tiles));
        node
    }

    /// Adds an InfiniBand NIC to each of the first switches.
    pub fn with_nics(self, count: u32) -> Self {
        (0..count).for_each(|nic| self.add_nic(&format!("mlx5_{nic}"), nic, nic, "4: ACTIVE", 200));
        self
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path.trim_start_matches('/'))
    }

    pub fn query(&self, env: &str) -> Query {
        Query::new().root(self.root()).env(vars(env))
    }

    pub fn list(&self, env: &str) -> List {
        self.query(env).run().unwrap()
    }

    pub fn pci(card: u32) -> String {
        format!("{:04x}:{:02x}:00.0", card / 128, 0x10 + card % 128)
    }

    pub fn card(card: u32) -> String {
        format!("sys/bus/pci/devices/{}", Self::pci(card))
    }

    pub fn unique_id(card: u32) -> u64 {
        u64::from_be_bytes([0xa0u8.wrapping_add(card as u8); 8]) ^ u64::from(card / 256)
    }

    pub fn nvidia_uuid(card: u32) -> String {
        let pair = format!("{0:02x}{0:02x}", 0xa0 + card);
        format!("GPU-{pair}{pair}-{pair}-{pair}-{pair}-{pair}{pair}{pair}")
    }

    pub fn make(&self, path: &str) -> &Self {
        fs::create_dir_all(self.path(path)).unwrap();
        self
    }

    pub fn write(&self, path: &str, text: impl Display) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), format!("{text}\n")).unwrap();
        self
    }

    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = fs::read_to_string(self.path(path)).unwrap();
        assert!(text.contains(from), "{path} has no {from}");
        self.write(path, text.replace(from, to).trim_end())
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        if !self.path(path).is_symlink() {
            std::os::unix::fs::symlink("../".repeat(path.matches('/').count()) + target, self.path(path)).unwrap();
        }
    }

    fn behind_switch(switch: u32, pci: &str) -> String {
        format!(
            "sys/devices/pci{switch:04x}:f0/{switch:04x}:f0:01.0/{switch:04x}:f1:00.0/{switch:04x}:f2:0{}.0/{pci}",
            &pci[6..7]
        )
    }

    /// Adds a PCI function at `place`, which ends with its address.
    pub fn add_function(&self, place: &str, driver: &str, numa: i32) {
        let pci = place.rsplit('/').next().unwrap();
        let first = 16 * (numa.max(0) % 4);
        self.write(&format!("{place}/numa_node"), numa);
        self.write(&format!("{place}/local_cpulist"), format!("{first}-{},{}-{}", first + 15, first + 64, first + 79));
        self.link(&format!("sys/bus/pci/devices/{pci}"), place);
        self.link(&format!("sys/bus/pci/drivers/{driver}/{pci}"), place);
        self.link(&format!("{place}/driver"), &format!("sys/bus/pci/drivers/{driver}"));
    }

    fn add_card(&self, card: u32, pci: &str, driver: &str, vendor: u16, product: u16) -> String {
        let place = Self::behind_switch(card / 2, pci);
        self.add_function(&place, driver, (card / 2 % 4) as i32);
        for (file, id) in [("vendor", vendor), ("device", product), ("subsystem_device", 1), ("revision", 0x2f)] {
            self.write(&format!("{place}/{file}"), format!("{id:#06x}"));
        }
        place
    }

    /// Minors run against the order of addresses, as they may on a real node.
    pub fn add_nvidia(&self, card: u32, model: &str, product: u16) {
        let (pci, uuid, minor) = (Self::pci(card), Self::nvidia_uuid(card), 15 - card);
        self.add_card(card, &pci, "nvidia", 0x10de, product);
        let information = format!(
            "Model: \t\t {model}\nIRQ:   \t\t 40\nGPU UUID: \t {uuid}\nBus Location: \t {pci}\nDevice Minor: \t {minor}\nGPU Excluded:\t No"
        );
        self.write(&format!("proc/driver/nvidia/gpus/{pci}/information"), information);
        self.write("proc/driver/nvidia/params", "ModifyDeviceFiles: 1")
            .make(&format!("proc/driver/nvidia/capabilities/gpu{minor}/mig"));
        self.write(&format!("dev/nvidia{minor}"), "").write("dev/nvidiactl", "").write("dev/nvidia-uvm", "");
    }

    /// The first GPU is KFD node 1, with render node 128.
    pub fn add_amd(&mut self, card: u32, part: u32, unique_id: u64, gfx: u32) {
        let place = self.add_card(card, &Self::pci(card), "amdgpu", 0x1002, 0x7408);
        self.kfd_nodes += 1;
        let (location, domain, minor) = ((0x10 + card % 128) << 8 | part, card / 128, 127 + self.kfd_nodes);
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 440\ngfx_target_version {gfx}\nvendor_id 4098\ndevice_id 29704\nlocation_id {location}\n\
             domain {domain}\ndrm_render_minor {minor}\nunique_id {unique_id}\nmax_engine_clk_ccompute 2000"
        );
        self.write(&format!("{KFD}/0/properties"), "cpu_cores_count 64\nsimd_count 0\nmax_engine_clk_ccompute 2000");
        self.write(&format!("{KFD}/{}/properties", self.kfd_nodes), properties);
        self.write(&format!("{place}/product_name"), "AMD Instinct MI250X")
            .write("dev/kfd", "")
            .write(&format!("dev/dri/renderD{minor}"), "");
    }

    pub fn add_intel(&self, card: u32, pci: &str, product: u16, driver: &str, tiles: u32) {
        let place = self.add_card(card, pci, driver, 0x8086, product);
        let render = format!("renderD{}", 128 + card);
        self.make(&format!("{place}/drm/{render}"))
            .make(&format!("{place}/drm/card{card}"))
            .write(&format!("dev/dri/{render}"), "");
        self.link(&format!("dev/dri/by-path/pci-{pci}-render"), &format!("dev/dri/{render}"));
        for tile in 0..tiles {
            self.make(&if driver == "xe" {
                format!("{place}/tile{tile}/gt{tile}")
            } else {
                format!("{place}/drm/card{card}/gt/gt{tile}")
            });
        }
    }

    pub fn add_nic(&self, name: &str, number: u32, switch: u32, state: &str, rate: u32) {
        let place = Self::behind_switch(switch, &format!("0000:{:02x}:00.0", 0xa0 + number));
        let place = place.replace(":f2:0", ":f2:1");
        self.add_function(&place, "mlx5_core", (switch % 4) as i32);
        self.add_rdma(name, &place, state, rate);
    }

    pub fn add_class_device(&self, class: &str, name: &str, place: &str) -> String {
        let folder = format!("{place}/{class}/{name}");
        self.link(&format!("{folder}/device"), place);
        self.link(&format!("sys/class/{class}/{name}"), &folder);
        folder
    }

    pub fn add_rdma(&self, name: &str, place: &str, state: &str, rate: u32) {
        let port = self.add_class_device("infiniband", name, place) + "/ports/1";
        self.write(&format!("{port}/state"), state).write(&format!("{port}/link_layer"), "InfiniBand");
        self.write(&format!("{port}/rate"), format!("{rate} Gb/sec (4X HDR)"));
    }
}
