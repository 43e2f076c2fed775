//! The description of a machine, which is parsed from a JSON file in tests/machines. docs/testing.md describes the
//! fields.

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
    /// For each path, the text that replaces the file, or `None` to remove the file.
    pub files: BTreeMap<String, Option<String>>,
}

/// The NVLink or XGMI links between the machine's GPUs.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Links {
    /// The number of links between each pair of GPUs, in the order of `devices`.
    pub matrix: Vec<Vec<u32>>,
    /// Whether the links go to switches. Each number in a GPU's row is then that GPU's total number of links.
    pub switched: bool,
}

impl Links {
    /// Returns every other GPU with its number of links to the GPU at `position`. The result is empty if the matrix has
    /// no row for that GPU.
    pub fn peers_of<'a>(&self, position: usize, gpus: &[&'a Device]) -> Vec<(&'a Device, u32)> {
        let row = gpus.iter().copied().zip(self.matrix.get(position).cloned().unwrap_or_default());
        row.enumerate().filter(|&(other, _)| other != position).map(|(_, link)| link).collect()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct NumaNode {
    pub node: i32,
    pub cpus: String,
    /// The socket that the NUMA node is on. The CPUs get their topology files only if this is set.
    pub socket: Option<u32>,
    /// How many consecutive CPUs form a core; the default is 1. If `cpus` has two ranges, this is ignored, and the
    /// second range holds the first one's hyperthreads.
    pub threads: Option<usize>,
    /// The distance to each NUMA node, as the kernel lists them, such as `10 32`.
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

/// The reason why a process cannot open a device node: a device cgroup, the file's mode, or a missing file.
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
    /// The folders between /sys/devices and the root bus, such as `VMBUS:01` in a virtual machine.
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
    /// Whether the GPU failed to initialise, so that the driver has no UUID for it and leaves it out.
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
    /// KFD's `unique_id`, in decimal.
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
    /// Reads a description. `name` is either a path that ends in `.json`, or the name of a machine in tests/machines.
    pub fn load(name: &str) -> Result<Self, String> {
        let path = if name.ends_with(".json") { name.into() } else { format!("{MACHINES}/{name}.json") };
        let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;
        serde_json::from_str(&text).map_err(|error| format!("{path}: {error}"))
    }

    /// Returns the NUMA nodes. If the description lists none, the machine has NUMA nodes up to the highest one that a
    /// device is on, with 16 CPUs each.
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
