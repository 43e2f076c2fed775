//! A device of a list, and what is known of a device before it has its place in one.

use std::fmt;
use std::sync::Arc;

use super::Location;
use super::node::{Gpu, Node};
use super::pci::PciAddress;
use super::runtime::Vendor;
use super::uuid::{Uuid, UuidStyle};
use crate::text::{NulString, with_part};

/// A GPU, or a part of one, that the runtime will show. No getter makes a system call or allocates.
///
/// Its `Display` is for people, as in `ordinal 0: NVIDIA A100, index 3 (0000:48:00.0)`.
///
/// ```rust
/// use visdev::{NodeFile, Query};
///
/// // By default, Level Zero shows each tile as a device, and its mask counts tiles.
/// let gpus = Query::new().node(NodeFile::open("example:intel")?).env([("ZE_AFFINITY_MASK", "3")]).run()?;
/// let tile = &gpus[0];
/// assert_eq!((tile.ordinal(), tile.index(), tile.part()), (0, Some(1), Some(1)));
/// assert_eq!((tile.pci(), tile.key()), (Some("0000:18:00.0"), Some("0000:18:00.0/1")));
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub(crate) info: DeviceInfo,
    /// `None` for another rank's device that is not in the caller's list.
    pub(crate) ordinal: Option<usize>,
    numa: Option<u32>,
    pub(crate) key: Option<NulString>,
    pub(crate) pci: Option<NulString>,
    pub(crate) uuid: Option<NulString>,
    pub(crate) name: Option<NulString>,
    pub(crate) cpus: Option<NulString>,
    pub(crate) device_node: Option<NulString>,
}

impl Device {
    pub(crate) fn new(ordinal: usize, info: DeviceInfo, location: &Location) -> Self {
        let pci = info.pci.map(NulString::new);
        Self {
            ordinal: Some(ordinal),
            numa: location.numa,
            key: key(&info, pci.as_ref().map(NulString::as_str)),
            pci,
            uuid: info.uuid.map(NulString::new),
            name: info.name.as_ref().map(NulString::new),
            cpus: (!location.cpus.is_empty()).then(|| NulString::new(&location.cpus)),
            device_node: info.device_node.as_ref().map(NulString::new),
            info,
        }
    }

    /// Another rank's device that the caller cannot see.
    pub(crate) fn hidden(info: DeviceInfo, location: &Location) -> Self {
        Self { ordinal: None, ..Self::new(0, info, location) }
    }

    /// The device's position in the list, which is the number that the runtime's API takes.
    ///
    /// A [hidden](Self::is_hidden) device has none, and gives `usize::MAX`. For another rank's device, use
    /// [`Pick::ordinal`](crate::Pick::ordinal), which is an `Option`.
    pub fn ordinal(&self) -> usize {
        self.ordinal.unwrap_or(usize::MAX)
    }

    /// Whether this is another rank's device in a [`Plan`](crate::Plan), and the caller's list does not have it.
    pub fn is_hidden(&self) -> bool {
        self.ordinal.is_none()
    }

    /// Its card's position, by PCI address, among the vendor's cards. No mask or cgroup changes it.
    #[doc(alias = "visdev_index")]
    pub fn index(&self) -> Option<u32> {
        self.info.index
    }

    /// Intel's tile, AMD's partition or NVIDIA's MIG GPU instance. A whole card has none.
    #[doc(alias = "visdev_part")]
    pub fn part(&self) -> Option<u32> {
        self.info.part
    }

    /// Its identity on the node: the PCI address, then `/part`, and `/compute instance` if a part is split again.
    /// A device with no address has its UUID as key.
    #[doc(alias = "visdev_key")]
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(NulString::as_str)
    }

    /// Its card's PCI address, as in `0000:c1:00.0`.
    #[doc(alias = "visdev_pci")]
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(NulString::as_str)
    }

    /// Its UUID, in the form that the vendor's mask or tools use.
    #[doc(alias = "visdev_uuid")]
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_ref().map(NulString::as_str)
    }

    /// Its UUID as the runtime's API returns it. For a UUID of 16 hex digits, these are those digits in ASCII.
    #[doc(alias = "visdev_uuid_bytes")]
    pub fn uuid_bytes(&self) -> Option<&[u8; 16]> {
        self.info.uuid.as_ref().map(|uuid| &uuid.bytes)
    }

    /// Its maker, if that is one that visdev knows.
    #[doc(alias = "visdev_vendor")]
    pub fn vendor(&self) -> Option<Vendor> {
        self.info.vendor
    }

    /// Its product name, or failing that its architecture.
    #[doc(alias = "visdev_name")]
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(NulString::as_str)
    }

    /// Its NUMA node.
    #[doc(alias = "visdev_numa")]
    pub fn numa(&self) -> Option<u32> {
        self.numa
    }

    /// The CPUs near it, as in `16-31,80-95`, whatever the job's cpuset is.
    #[doc(alias = "visdev_cpus")]
    pub fn cpus(&self) -> Option<&str> {
        self.cpus.as_ref().map(NulString::as_str)
    }

    /// The file that a container needs for it, such as `/dev/nvidia2` or `/dev/dri/renderD128`.
    #[doc(alias = "visdev_device_node")]
    pub fn device_node(&self) -> Option<&str> {
        self.device_node.as_ref().map(NulString::as_str)
    }

    /// The number that nvidia-smi gives its card here, which counts only the GPUs that the process may use.
    #[doc(alias = "visdev_nvml_index")]
    pub fn nvml_index(&self) -> Option<u32> {
        self.info.nvml_index
    }

    /// Whether it is the graphics of a desktop or laptop processor.
    #[doc(alias = "visdev_is_integrated")]
    pub fn is_integrated(&self) -> bool {
        self.info.is_integrated
    }

    /// The tiles kept when the runtime shows a card of several as one device; otherwise empty.
    #[doc(alias = "visdev_tile")]
    pub fn tiles(&self) -> &[u32] {
        &self.info.tiles
    }
}

/// `pci` is its address in writing.
fn key(info: &DeviceInfo, pci: Option<&str>) -> Option<NulString> {
    // An instance whose place on the card is unknown must not pass for the card.
    let is_unplaced = info.part.is_none() && info.is_mig_instance();
    match (pci, info.part, info.instance) {
        (Some(pci), Some(part), Some(instance)) => Some(NulString::new(format_args!("{pci}/{part}/{instance}"))),
        (Some(pci), Some(part), None) => Some(NulString::new(format_args!("{pci}/{part}"))),
        (Some(pci), None, _) if !is_unplaced => Some(NulString::new(pci)),
        _ => info.uuid.map(NulString::new),
    }
}

/// Something that a runtime shows as one device: a card, or a part of one. Masks choose among these.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceInfo {
    pub vendor: Option<Vendor>,
    pub pci: Option<PciAddress>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    /// The MIG compute instance, where a GPU instance is split again.
    pub instance: Option<u32>,
    /// The tiles kept, when a card of several is one device.
    pub tiles: Vec<u32>,
    pub uuid: Option<Uuid>,
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0.
    pub product: u16,
    pub device_node: Option<Arc<str>>,
    pub nvml_index: Option<u32>,
    pub is_integrated: bool,
    /// On AMD, the number of its folder in KFD's topology, by which XGMI links name it.
    pub kfd_node: Option<u32>,
    /// For an SR-IOV virtual function, the address of its card.
    pub physical_function: Option<PciAddress>,
    /// The number that a mask would need for it with no cgroup or container in the way.
    pub host_number: usize,
}

impl DeviceInfo {
    pub(crate) fn from_gpu(node: &Node, vendor: Vendor, gpu: &Gpu) -> Self {
        let Gpu { pci, part, uuid, .. } = *gpu;
        let (index, name) = (pci.and_then(|pci| node.index(vendor, pci)), gpu.name.clone());
        let mut device = Self { vendor: Some(vendor), pci, index, part, uuid, name, ..Self::default() };
        device.copy_kernel_details(gpu);
        device
    }

    pub(crate) fn is_mig_instance(&self) -> bool {
        self.uuid.is_some_and(|uuid| uuid.style == UuidStyle::Mig)
    }

    /// Takes what only the kernel's files say, and no runtime.
    pub(crate) fn copy_kernel_details(&mut self, gpu: &Gpu) {
        (self.product, self.is_integrated) = (gpu.product, gpu.is_integrated);
        (self.device_node, self.nvml_index) = (gpu.device_node.clone(), gpu.nvidia.and_then(|facts| facts.nvml_index));
        self.kfd_node = gpu.amd.map(|facts| facts.kfd_node);
        self.physical_function = gpu.physical_function;
    }

    /// A device for each GPU that this process may use.
    pub(crate) fn accessible(node: &Node, vendor: Vendor) -> Vec<Self> {
        let mut devices = Vec::with_capacity(node.gpus.len());
        for (host_number, gpu) in node.gpus.iter().enumerate().filter(|(_, gpu)| gpu.is_granted()) {
            devices.push(Self { host_number, ..Self::from_gpu(node, vendor, gpu) });
        }
        devices
    }

    /// What tells it from every other device. UUIDs cannot: partitions can share one, and some vary with the mask.
    pub(crate) fn identity(&self) -> (Option<PciAddress>, Option<u32>, &[u32]) {
        (self.pci, self.part, &self.tiles)
    }

    /// Whether two sequences hold the same devices in the same order.
    pub(crate) fn are_same<'a>(one: impl IntoIterator<Item = &'a Self>, other: &'a [Self]) -> bool {
        one.into_iter().map(Self::identity).eq(other.iter().map(Self::identity))
    }

    /// `index[.part]`, as tables and topology strings write it.
    pub(crate) fn label(&self) -> Option<String> {
        self.index.map(|index| with_part(index, self.part))
    }

    /// Its card's position in `node.cards`.
    pub(crate) fn card(&self, node: &Node) -> Option<usize> {
        node.card(self.vendor?, self.pci?)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().map_or(String::new(), |name| format!("{name}, "));
        let place = self.ordinal.map_or("hidden".into(), |ordinal| format!("ordinal {ordinal}"));
        f.pad(&format!("{place}: {name}{}", self.info))
    }
}

/// For use in a sentence: `index 3.1 (0000:18:00.0)`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.label(), self.pci, self.uuid) {
            (Some(label), Some(pci), _) => write!(f, "index {label} ({pci})"),
            (_, _, Some(uuid)) => write!(f, "{uuid}"),
            (_, _, None) => f.write_str(self.name.as_deref().unwrap_or("an unnamed device")),
        }
    }
}
