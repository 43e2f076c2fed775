//! The distances between a list's devices and the NICs, and the NIC that each device gets.

use std::sync::Arc;

use super::Topology;
use crate::model::{Certainty, Device, Distance, Location, Nic, Note};

/// The distances between a list's devices and the node's NICs. No getter makes a system call or allocates.
///
/// ```rust
/// use visdev::{Distance, NodeFile, Query};
///
/// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "3")]).run()?;
/// let locality = gpus.locality()?;
/// assert_eq!(locality.nic(0).map(|nic| nic.name()), Some("mlx5_1"));
/// assert_eq!([0, 1].map(|nic| locality.distance(0, nic)), [Some(Distance::Sys), Some(Distance::Pix)]);
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Locality {
    pub(crate) devices: Vec<Device>,
    certainty: Certainty,
    topology: Arc<Topology>,
    /// One for each device.
    rows: Vec<Row>,
    notes: Vec<Note>,
}

#[derive(Clone, Debug)]
struct Row {
    card: Option<usize>,
    nearest: Vec<usize>,
    nic: Option<usize>,
}

impl Locality {
    /// `devices`, `notes` and `certainty` are the list's.
    pub(crate) fn new(topology: Arc<Topology>, devices: &[Device], notes: &[Note], certainty: Certainty) -> Self {
        let row = |device: &Device| {
            let card = topology.card_at(device.info.pci);
            let nic = topology.nics_of(card, device.part()).first().copied();
            Row { card, nearest: topology.nics_nearest_to(topology.location(card)), nic }
        };
        let on_nics = topology.notes_on_nics(devices.iter().map(|device| &device.info));
        Self {
            devices: devices.to_vec(),
            certainty: if topology.had_io_error { certainty.weakest(Certainty::Assumed) } else { certainty },
            rows: devices.iter().map(row).collect(),
            notes: [notes, &topology.warnings, &on_nics].concat(),
            topology,
        }
    }

    fn location(&self, ordinal: usize) -> Option<&Location> {
        Some(self.topology.location(self.rows.get(ordinal)?.card))
    }

    /// Every RDMA and Slingshot NIC, by name. Methods name one by its position here.
    pub fn nics(&self) -> &[Nic] {
        &self.topology.nics
    }

    /// What lies between a device and a NIC.
    pub fn distance(&self, ordinal: usize, nic: usize) -> Option<Distance> {
        Some(self.location(ordinal)?.distance(&self.nics().get(nic)?.location))
    }

    /// What lies between two devices on PCI. [`List::links`](crate::List::links) has NVLink and XGMI.
    pub fn device_distance(&self, ordinal: usize, other: usize) -> Option<Distance> {
        Some(self.topology.distance_between(self.devices.get(ordinal)?.info.pci, self.devices.get(other)?.info.pci))
    }

    /// What lies between two NICs.
    pub fn nic_distance(&self, nic: usize, other: usize) -> Option<Distance> {
        Some(self.nics().get(nic)?.location.distance(&self.nics().get(other)?.location))
    }

    /// The NICs that tie for closest to a device, among those fit for traffic.
    pub fn nearest(&self, ordinal: usize) -> &[usize] {
        self.rows.get(ordinal).map_or(&[], |row| &row.nearest)
    }

    /// The NIC that a device should use. A tie is spread evenly over the node's devices, whatever the masks hide.
    /// Where it has several NICs for each device this is the first of them, and a plan and a binding have them all.
    pub fn nic(&self, ordinal: usize) -> Option<&Nic> {
        self.nics().get(self.rows.get(ordinal)?.nic?)
    }

    /// The list's certainty, which is at best `Assumed` if a system error hid a file about the NICs.
    pub fn certainty(&self) -> Certainty {
        self.certainty
    }

    /// The list's notes, then those on the NICs and on the PCI tree.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
