//! Devices: the things that a runtime shows to a program.
//!
//! A back end describes each device as a [`DeviceInfo`], and applies the masks to a list of those. `query` then turns
//! each visible one into the public [`Device`], by adding the ordinal and the locality. A [`Key`] identifies a device
//! across processes whose masks differ.

use std::fmt;
use std::sync::Arc;

use super::identifiers::{PciAddress, Uuid, UuidStyle};
use super::location::Location;
use super::node::{Gpu, Node};
use super::runtime::Vendor;
use crate::text::{NulString, is_printable, parse_decimal, with_part};

/// A GPU, or a part of one, that the runtime will show. The getters never make a system call or allocate.
///
/// `Display` writes a description for people, such as `ordinal 0: NVIDIA A100, index 3 (0000:48:00.0)`.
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
    // The remaining fields are formatted in advance, so that the Rust and C getters can return references.
    pub(crate) key: Option<NulString>,
    pub(crate) pci: Option<NulString>,
    pub(crate) uuid: Option<NulString>,
    pub(crate) name: Option<NulString>,
    pub(crate) cpus: Option<NulString>,
    pub(crate) device_node: Option<NulString>,
}

impl Device {
    /// Builds the device at `ordinal` of a list. `location` is the location of the device's card.
    pub(crate) fn new(ordinal: usize, info: DeviceInfo, location: &Location) -> Self {
        let pci = info.pci.map(NulString::new);
        Self {
            ordinal: Some(ordinal),
            numa: location.numa,
            key: format_key(&info, pci.as_ref().map(NulString::as_str)),
            pci,
            uuid: info.uuid.map(NulString::new),
            name: info.name.as_ref().map(NulString::new),
            cpus: (!location.cpus.is_empty()).then(|| NulString::new(&location.cpus)),
            device_node: info.device_node.as_ref().map(NulString::new),
            info,
        }
    }

    /// Builds a device that another rank uses, and that is not in the caller's list.
    pub(crate) fn hidden(info: DeviceInfo, location: &Location) -> Self {
        Self { ordinal: None, ..Self::new(0, info, location) }
    }

    /// Returns the device's position in the list, which is the number that the runtime's API takes.
    ///
    /// A [hidden](Self::is_hidden) device has no ordinal, and returns `usize::MAX`. For another rank's device, use
    /// [`Pick::ordinal`](crate::Pick::ordinal), which returns an `Option`.
    pub fn ordinal(&self) -> usize {
        self.ordinal.unwrap_or(usize::MAX)
    }

    /// Returns whether this is another rank's device in a [`Plan`](crate::Plan), and is not in the caller's list.
    pub fn is_hidden(&self) -> bool {
        self.ordinal.is_none()
    }

    /// Returns the position of the device's card among the vendor's cards, in order of PCI address, or `None` if the
    /// card is unknown. No mask or cgroup changes the index.
    #[doc(alias = "visdev_index")]
    pub fn index(&self) -> Option<u32> {
        self.info.index
    }

    /// Returns the number of the Intel tile, AMD partition or NVIDIA MIG GPU instance, or `None` for a whole card.
    #[doc(alias = "visdev_part")]
    pub fn part(&self) -> Option<u32> {
        self.info.part
    }

    /// Returns a string that identifies the device on its node, whatever the masks are.
    ///
    /// The key is the card's PCI address, followed by `/PART` for a part, and then by `/INSTANCE` for a MIG compute
    /// instance: for example `0000:18:00.0/1`. A device with no known address has its UUID as its key, and a device
    /// with neither has no key. Compare keys with [`keys_collide`].
    #[doc(alias = "visdev_key")]
    pub fn key(&self) -> Option<&str> {
        self.key.as_ref().map(NulString::as_str)
    }

    /// Returns the PCI address of the device's card, such as `0000:c1:00.0`, or `None` if the address is unknown.
    #[doc(alias = "visdev_pci")]
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(NulString::as_str)
    }

    /// Returns the UUID in the form that the vendor's mask or tools use, or `None` if no UUID is known.
    #[doc(alias = "visdev_uuid")]
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_ref().map(NulString::as_str)
    }

    /// Returns the UUID as the runtime's API returns it. For an AMD UUID, the bytes are its 16 hex digits in ASCII.
    #[doc(alias = "visdev_uuid_bytes")]
    pub fn uuid_bytes(&self) -> Option<&[u8; 16]> {
        self.info.uuid.as_ref().map(|uuid| &uuid.bytes)
    }

    /// Returns the device's vendor, or `None` for a vendor that visdev does not know.
    #[doc(alias = "visdev_vendor")]
    pub fn vendor(&self) -> Option<Vendor> {
        self.info.vendor
    }

    /// Returns the product name. If that is unknown, returns the name of the architecture, or else `None`.
    #[doc(alias = "visdev_name")]
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(NulString::as_str)
    }

    /// Returns the NUMA node of the device's card, or `None` if the kernel does not report one.
    #[doc(alias = "visdev_numa")]
    pub fn numa(&self) -> Option<u32> {
        self.numa
    }

    /// Returns the CPUs that are local to the device, such as `16-31,80-95`, or `None` if they are unknown. The list is
    /// not limited to the job's cpuset.
    #[doc(alias = "visdev_cpus")]
    pub fn cpus(&self) -> Option<&str> {
        self.cpus.as_ref().map(NulString::as_str)
    }

    /// Returns the file that a container needs in order to use the device, such as `/dev/nvidia2` or
    /// `/dev/dri/renderD128`.
    #[doc(alias = "visdev_device_node")]
    pub fn device_node(&self) -> Option<&str> {
        self.device_node.as_ref().map(NulString::as_str)
    }

    /// Returns the number that nvidia-smi gives the device's card, or `None` for another vendor's device. nvidia-smi
    /// counts only the GPUs that the process may use.
    #[doc(alias = "visdev_nvml_index")]
    pub fn nvml_index(&self) -> Option<u32> {
        self.info.nvml_index
    }

    /// Returns whether the device is the integrated graphics of a desktop or laptop processor.
    #[doc(alias = "visdev_is_integrated")]
    pub fn is_integrated(&self) -> bool {
        self.info.is_integrated
    }

    /// Returns the tiles that the device includes, if the runtime shows a multi-tile card as one device. Otherwise the
    /// slice is empty.
    #[doc(alias = "visdev_tile")]
    pub fn tiles(&self) -> &[u32] {
        &self.info.tiles
    }
}

/// Builds the text of [`Device::key`]. `pci` is `info.pci`, already formatted.
fn format_key(info: &DeviceInfo, pci: Option<&str>) -> Option<NulString> {
    // A MIG instance whose part number is unknown must not get the key of the whole card, so it falls back to its UUID.
    let is_unknown_part = info.part.is_none() && info.is_mig_instance();
    match (pci, info.part, info.instance) {
        (Some(pci), Some(part), Some(instance)) => Some(NulString::new(format_args!("{pci}/{part}/{instance}"))),
        (Some(pci), Some(part), None) => Some(NulString::new(format_args!("{pci}/{part}"))),
        (Some(pci), None, _) if !is_unknown_part => Some(NulString::new(pci)),
        _ => info.uuid.map(NulString::new),
    }
}

/// A card, or a part of one, that a runtime can show as one device. Masks select from a list of these.
///
/// A field with the name of a getter of [`Device`] has the same meaning as that getter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct DeviceInfo {
    pub vendor: Option<Vendor>,
    pub pci: Option<PciAddress>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    /// The MIG compute instance, if a MIG GPU instance is divided further.
    pub instance: Option<u32>,
    pub tiles: Vec<u32>,
    pub uuid: Option<Uuid>,
    pub name: Option<Arc<str>>,
    /// The PCI device id, or 0 if it was not read.
    pub pci_device_id: u16,
    pub device_node: Option<Arc<str>>,
    pub nvml_index: Option<u32>,
    pub is_integrated: bool,
    /// For AMD, the number of the GPU's directory in KFD's topology. XGMI links refer to a GPU by this number.
    pub kfd_node: Option<u32>,
    /// If the device is an SR-IOV virtual function, the address of the physical card.
    pub physical_function: Option<PciAddress>,
    /// The number that would select the device in a mask, if no cgroup or container hid any GPU. Advice uses this to
    /// recognise a mask that was written with the host's numbering.
    pub host_number: usize,
}

impl DeviceInfo {
    /// Describes the whole of `gpu` as one device. `host_number` is left at 0.
    pub(crate) fn from_gpu(node: &Node, vendor: Vendor, gpu: &Gpu) -> Self {
        let mut device = Self {
            vendor: Some(vendor),
            pci: gpu.pci,
            index: gpu.pci.and_then(|pci| node.card_index(vendor, pci)),
            part: gpu.part,
            uuid: gpu.uuid,
            name: gpu.name.clone(),
            ..Self::default()
        };
        device.copy_kernel_details(gpu);
        device
    }

    pub(crate) fn is_mig_instance(&self) -> bool {
        self.uuid.is_some_and(|uuid| uuid.style == UuidStyle::Mig)
    }

    /// Copies from `gpu` the facts that come only from the kernel's files, and that a probe does not report.
    pub(crate) fn copy_kernel_details(&mut self, gpu: &Gpu) {
        self.pci_device_id = gpu.pci_device_id;
        self.is_integrated = gpu.is_integrated;
        self.device_node = gpu.device_node.clone();
        self.nvml_index = gpu.nvidia.and_then(|nvidia| nvidia.nvml_index);
        self.kfd_node = gpu.amd.map(|amd| amd.kfd_node);
        self.physical_function = gpu.physical_function;
    }

    /// Returns one device for each of the node's GPUs that this process may use, in the runtime's order.
    pub(crate) fn from_accessible_gpus(node: &Node, vendor: Vendor) -> Vec<Self> {
        let mut devices = Vec::with_capacity(node.gpus.len());
        for (host_number, gpu) in node.gpus.iter().enumerate().filter(|(_, gpu)| gpu.is_granted()) {
            devices.push(Self { host_number, ..Self::from_gpu(node, vendor, gpu) });
        }
        devices
    }

    /// Returns a value that is equal only for the same device. The UUID is not suitable for this: partitions can share
    /// a UUID, and some UUIDs depend on the mask.
    pub(crate) fn identity(&self) -> (Option<PciAddress>, Option<u32>, &[u32]) {
        (self.pci, self.part, &self.tiles)
    }

    /// Returns whether two lists have the same devices in the same order.
    pub(crate) fn are_same<'a>(one: impl IntoIterator<Item = &'a Self>, other: &'a [Self]) -> bool {
        one.into_iter().map(Self::identity).eq(other.iter().map(Self::identity))
    }

    /// Returns the index and the part as tables and topology strings write them, such as `3` or `3.1`. Returns `None`
    /// if the index is unknown.
    pub(crate) fn index_label(&self) -> Option<String> {
        self.index.map(|index| with_part(index, self.part))
    }

    /// Returns the position in `node.cards` of the device's card.
    pub(crate) fn card_position(&self, node: &Node) -> Option<usize> {
        node.card_position(self.vendor?, self.pci?)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name().map_or(String::new(), |name| format!("{name}, "));
        let ordinal = self.ordinal.map_or("hidden".into(), |ordinal| format!("ordinal {ordinal}"));
        f.pad(&format!("{ordinal}: {name}{}", self.info))
    }
}

/// Writes the device as a message names it, such as `index 3.1 (0000:18:00.0)`.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.index_label(), self.pci, self.uuid) {
            (Some(label), Some(pci), _) => write!(f, "index {label} ({pci})"),
            (_, _, Some(uuid)) => write!(f, "{uuid}"),
            (_, _, None) => f.write_str(self.name.as_deref().unwrap_or("an unnamed device")),
        }
    }
}

/// Identifies a device on its node. Placement, claims and `visdev check` compare devices by key.
///
/// A key is a path from the card down to the device. Keys sort as text, so a card comes just before its parts. Two keys
/// *collide* if their devices share hardware, which is when one path starts with the other.
///
/// ```text
/// 0000:18:00.0                a whole card
/// 0000:18:00.0/1              part 1 of that card
/// 0000:18:00.0/1/0            MIG compute instance 0 of that part
/// 0000:18:00.0/0000:18:00.3   an SR-IOV virtual function of that card
/// ```
///
/// A virtual function's key starts with the physical card's address, so that the two collide. Users see the key without
/// that prefix, both from `Display` and from [`Device::key`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<str>);

impl Key {
    /// Returns the device's key. A device with neither an address nor a UUID gets the key `ordinal-N`.
    pub(crate) fn from_device(device: &Device) -> Self {
        Self(match (device.key(), device.info.physical_function) {
            (Some(key), None) => key.into(),
            (Some(key), Some(card)) => format!("{card}/{key}").into(),
            (None, _) => format!("ordinal-{}", device.ordinal()).into(),
        })
    }

    /// Parses the text from [`Self::as_str`]. Any text is accepted that is printable ASCII and not empty.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        (!text.is_empty() && is_printable(text)).then(|| Self(text.into()))
    }

    /// Returns the full key, including the physical card's address for a virtual function.
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the first component of the key, which identifies the card.
    pub(crate) fn card(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// Returns whether the key is that of a whole card.
    pub(crate) fn is_whole_card(&self) -> bool {
        !self.0.contains('/')
    }

    /// Returns the key as users see it, without the physical card's address for a virtual function.
    pub(crate) fn as_public_str(&self) -> &str {
        match self.0.split_once('/') {
            // Only a virtual function has a PCI address, and thus a colon, after the first slash.
            Some((_, rest)) if rest.contains(':') => rest,
            _ => &self.0,
        }
    }

    /// Returns the number of the tile, partition or MIG GPU instance, if the key has one.
    pub(crate) fn part(&self) -> Option<u32> {
        parse_decimal(self.as_public_str().split('/').nth(1)?)
    }

    /// Returns the number of the MIG compute instance, if the key has one.
    pub(crate) fn instance(&self) -> Option<u32> {
        parse_decimal(self.as_public_str().split('/').nth(2)?)
    }

    /// Returns whether the two keys are the same device, or one is a part of the other.
    pub(crate) fn collides(&self, other: &Self) -> bool {
        keys_collide(&self.0, &other.0)
    }

    pub(crate) fn collides_with_any(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.collides(other))
    }

    /// Returns whether `other` is this device, or a part of this device.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.collides(other)
    }
}

#[cfg(feature = "cli")]
impl serde::Serialize for Key {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

#[cfg(feature = "cli")]
impl<'de> serde::Deserialize<'de> for Key {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("a key is not printable"))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_public_str())
    }
}

/// Returns whether two [keys](crate::Device::key) from one host name the same device, or a device and a part of it.
///
/// ```
/// assert!(visdev::keys_collide("0000:18:00.0", "0000:18:00.0/1"));
/// assert!(!visdev::keys_collide("0000:18:00.0/0", "0000:18:00.0/1"));
/// ```
pub fn keys_collide(one: &str, other: &str) -> bool {
    let (shorter, longer) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    longer.strip_prefix(shorter).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Splits `sorted`, which must be sorted by key, into groups in which every key collides with the group's first key.
///
/// For cards `A` and `B`, the keys `A`, `A/0`, `A/1`, `B/0`, `B/1` give the groups `[A, A/0, A/1]`, `[B/0]` and
/// `[B/1]`.
pub(crate) fn group_colliding_keys<T>(sorted: &[T], key: impl Fn(&T) -> &str) -> Vec<&[T]> {
    let mut groups = Vec::new();
    let mut rest = sorted;
    while let [first, ..] = rest {
        let length = rest.iter().take_while(|other| keys_collide(key(first), key(other))).count();
        groups.push(&rest[..length]);
        rest = &rest[length..];
    }
    groups
}
