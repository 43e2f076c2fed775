//! A machine description, as the files in tests/machines hold it. docs/testing.md describes the fields.

use std::collections::BTreeMap;

use serde::Deserialize;

pub const MACHINES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/machines");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub devices: Vec<Device>,
    pub numa: Vec<NumaNode>,
    /// The version of NVIDIA's driver.
    pub driver: Option<String>,
    pub links: Links,
    /// Text that replaces a file, or `None` to remove it.
    pub files: BTreeMap<String, Option<String>>,
}

/// NVLink or XGMI.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Links {
    /// How many join each pair of GPUs, in the order of `devices`.
    pub matrix: Vec<Vec<u32>>,
    /// They go to switches, and a row's numbers are that GPU's total.
    pub switched: bool,
}

impl Links {
    /// The other GPUs that the one at `position` has a row for, with their counts.
    pub fn of<'a>(&self, position: usize, gpus: &[&'a Device]) -> Vec<(&'a Device, u32)> {
        let row = gpus.iter().copied().zip(self.matrix.get(position).cloned().unwrap_or_default());
        row.enumerate().filter(|&(other, _)| other != position).map(|(_, link)| link).collect()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NumaNode {
    pub node: i32,
    pub cpus: String,
    /// With this, each of its CPUs gets its topology files.
    pub socket: Option<u32>,
    /// How many neighbouring CPUs make a core. By default a second range has the second threads.
    pub threads: Option<usize>,
    /// To each NUMA node, as the kernel lists them.
    pub distances: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Gpu,
    Mig,
    Nic,
    #[default]
    Other,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Denial {
    #[default]
    Cgroup,
    Mode,
    Missing,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Device {
    pub kind: Kind,
    pub vendor: String,
    pub model: String,
    pub pci: String,
    /// The root bus, and then each bridge above the device.
    pub path: Vec<String>,
    /// What lies between /sys/devices and the root bus.
    pub sysfs_parent: Option<String>,
    pub pci_vendor: Option<String>,
    pub pci_device: String,
    pub revision: Option<String>,
    pub class: Option<String>,
    pub driver: Option<String>,
    pub numa: i32,
    pub cpus: Option<String>,
    pub accessible: Option<bool>,
    pub denied_by: Denial,

    // NVIDIA
    pub uuid: String,
    pub minor: u32,
    pub excluded: bool,
    pub mig_enabled: bool,
    /// It did not start, so the driver has no UUID for it and leaves it out.
    pub failed: bool,
    pub arch: Option<u32>,
    pub sms: Option<u32>,
    pub gi: u32,
    pub ci: u32,

    // AMD and Intel
    pub render_minor: u32,
    pub by_path: Option<bool>,

    // AMD
    pub kfd_node: u32,
    /// In decimal.
    pub unique_id: String,
    pub gfx_target_version: u32,
    pub partition: Option<u32>,

    // Intel
    pub tiles: u32,
    pub integrated: bool,
    pub prelim: bool,
    pub csc_unique_id: Option<String>,
    pub pmt_serial: Option<String>,
    pub pmt_nodes: Option<u32>,

    // NICs
    pub name: String,
    pub subsystem: String,
    pub netdev: Option<String>,
    pub ports: Vec<Port>,
}

#[derive(Clone, Deserialize)]
pub struct Port {
    pub port: u32,
    pub state: String,
    pub rate: String,
    pub link_layer: String,
}

impl Machine {
    /// Reads a JSON file, or the one of this name in tests/machines.
    pub fn load(name: &str) -> Result<Self, String> {
        let path = if name.ends_with(".json") { name.into() } else { format!("{MACHINES}/{name}.json") };
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        serde_json::from_str(&text).map_err(|error| format!("{path}: {error}"))
    }

    /// A machine that names none has 16 CPUs on each NUMA node up to its devices' last.
    pub fn numa_nodes(&self) -> Vec<NumaNode> {
        if !self.numa.is_empty() {
            return self.numa.clone();
        }
        let last = self.devices.iter().map(|device| device.numa).fold(0, i32::max);
        let cpus = |node| format!("{}-{}", 16 * node, 16 * node + 15);
        (0..=last).map(|node| NumaNode { node, cpus: cpus(node), ..NumaNode::default() }).collect()
    }

    pub fn devices_of(&self, vendor: &str) -> Vec<&Device> {
        self.devices.iter().filter(|device| device.vendor == vendor).collect()
    }
}

impl Device {
    pub fn denial(&self) -> Option<Denial> {
        (self.accessible == Some(false)).then_some(self.denied_by)
    }

    pub fn revision(&self) -> &str {
        self.revision.as_deref().unwrap_or("00")
    }
}
