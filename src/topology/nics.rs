//! Chooses the NICs of each device, and presents the result as the public [`Locality`].
//!
//! The choice has three steps:
//!
//! 1. Decide which NICs are *fit*, which means that they may carry the job's traffic: [`mark_fit_by_kind`], or
//!    [`mark_fit_by_name`] if the user gave a filter.
//! 2. Give each card a *pool* of the fit NICs that are nearest to it: [`Topology::find_nic_pools`].
//! 3. Share out each pool among the devices that have that pool: `Topology::nics_for_device`.
//!
//! read.rs runs the first two steps when it reads a topology. No step looks at the masks, so ranks with different masks
//! agree on every device's NICs without talking to each other.

use std::sync::Arc;

use super::{CardPart, Topology};
use crate::model::{
    Access, Certainty, Code, Device, DeviceInfo, Distance, Error, ErrorKind, Location, Nic, NicKind, Note, Result,
    pattern,
};
use crate::text::{abbreviated_list, quoted};

/// Marks the NICs of the job's fabric as fit, and all the others as unfit.
///
/// Storage and management NICs can be as near to a GPU as the fabric's NICs, and as many, and sysfs does not give a
/// NIC's role. So the NICs are grouped by kind (rate, link layer and driver), and the fabric is assumed to be the kind
/// with the most total bandwidth. If two kinds have the same total, the faster kind wins.
///
/// For example, four InfiniBand NICs of 200 Gb/s (800 in total) win over six Ethernet NICs of 100 Gb/s (600 in total).
pub(super) fn mark_fit_by_kind(nics: &mut [Nic]) {
    // A virtual function is left out if its physical function is usable, or the many virtual functions would win. A
    // virtual machine or a container may have only the virtual functions.
    let has_usable_parent = |nic: &Nic| {
        nic.physical_function.is_some()
            && nics.iter().any(|other| other.is_usable() && other.location.pci == nic.physical_function)
    };
    let is_candidate = |nic: &Nic| nic.is_usable() && !nic.manages_nvlink && !has_usable_parent(nic);

    let kinds: Vec<&NicKind> = nics.iter().filter(|nic| is_candidate(nic)).map(|nic| &nic.kind).collect();
    let total_bandwidth = |kind: &NicKind| {
        let count = kinds.iter().filter(|&&other| other == kind).count();
        // An unknown rate counts as 1, so that the most common kind wins if no rate is known.
        count as u64 * u64::from(kind.rate.max(1))
    };
    let fabric = kinds.iter().copied().max_by_key(|&kind| (total_bandwidth(kind), kind));

    let are_fit: Vec<bool> = nics.iter().map(|nic| is_candidate(nic) && Some(&nic.kind) == fabric).collect();
    for (nic, is_fit) in nics.iter_mut().zip(are_fit) {
        nic.is_eligible = is_fit;
    }
}

/// Marks the usable NICs whose names match the regular expression `filter` as fit, and all the others as unfit. For
/// example, `mlx5_[01]$` selects mlx5_0 and mlx5_1.
///
/// Fails if the filter matches no NIC that is up. Matching only NICs that the process cannot open is no error, since
/// the filter is still right in a container that has none of the NICs' device nodes.
pub(super) fn mark_fit_by_name(nics: &mut [Nic], filter: &str) -> Result<()> {
    let regex = pattern::compile(filter, false)?;
    let is_match = |nic: &Nic| nic.is_active() && regex.is_match(nic.name().as_bytes());
    if !nics.iter().any(is_match) {
        let active = abbreviated_list(nics.iter().filter(|nic| nic.is_active()).map(|nic| nic.name()));
        let active = if active.is_empty() { "no NIC is up" } else { &active };
        let message = format!("the NIC filter {} matches no NIC that is up ({active})", quoted(filter));
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    for nic in nics {
        nic.is_eligible = is_match(nic) && nic.is_usable();
    }
    Ok(())
}

impl Topology {
    /// Returns all the fit NICs that have the shortest distance to `gpu`.
    ///
    /// A tie is not broken by the deepest shared PCI bridge. On a DGX A100, that would give two GPUs the same NIC and
    /// leave the neighbouring NIC idle.
    fn nearest_nics(&self, gpu: &Location) -> Vec<usize> {
        let mut nearest = Vec::new();
        let mut shortest: Option<Distance> = None;
        for (position, nic) in self.nics.iter().enumerate().filter(|(_, nic)| nic.is_fit()) {
            let distance = gpu.distance(&nic.location);
            if shortest.is_none_or(|shortest| distance < shortest) {
                shortest = Some(distance);
                nearest.clear();
            }
            if shortest == Some(distance) {
                nearest.push(position);
            }
        }
        nearest
    }

    /// Returns each card's pool, which holds the NICs that the card's devices choose from.
    ///
    /// A pool starts as the card's nearest NICs. It is narrowed to the NICs in the card's own PCI domain, unless that
    /// would crowd the domain's cards. The domain must have either one NIC for each of its cards, or as many NICs per
    /// card as there are without the narrowing. Only cards with the same nearest NICs are counted.
    ///
    /// For example, NICs 0 to 3 are all equally near to cards A and B in domain 0, and to cards C and D in domain 1.
    /// Without the narrowing there is one NIC per card.
    ///
    /// | NICs in domain 0 | NICs in domain 1 | Pool of A and B                 | Pool of C and D |
    /// |------------------|------------------|---------------------------------|-----------------|
    /// | 0, 1             | 2, 3             | 0, 1                            | 2, 3            |
    /// | 0                | 1, 2, 3          | 0, 1, 2, 3 (one NIC is too few) | 1, 2, 3         |
    pub(super) fn find_nic_pools(&self) -> Vec<Vec<usize>> {
        let domain = |location: &Location| location.pci.map(|pci| pci.domain);
        let nearest_by_card: Vec<Vec<usize>> = self.cards.iter().map(|card| self.nearest_nics(card)).collect();
        let mut pools = Vec::with_capacity(self.cards.len());
        for (card, nearest) in self.cards.iter().zip(&nearest_by_card) {
            let mut domain_nics = nearest.clone();
            domain_nics.retain(|&nic| domain(&self.nics[nic].location) == domain(card));

            // Count the cards that compete for these NICs, including this card.
            let mut card_count = 0;
            let mut domain_card_count = 0;
            for (other, other_nearest) in self.cards.iter().zip(&nearest_by_card) {
                if other_nearest == nearest {
                    card_count += 1;
                    domain_card_count += usize::from(domain(other) == domain(card));
                }
            }

            // This is `domain_nics / domain_card_count >= min(nearest / card_count, 1)`, without the divisions.
            let has_enough = domain_nics.len() * card_count >= nearest.len().min(card_count) * domain_card_count;
            pools.push(if has_enough { domain_nics } else { nearest.clone() });
        }
        pools
    }

    /// Returns the NICs of one device, which is a `part` of a card or, with `None`, the whole card.
    ///
    /// The devices that have the same pool share it round-robin, in the order of `self.devices`. Hidden devices take
    /// their turn too, so the result does not depend on the masks.
    ///
    /// | Pool       | Devices    | Result                                   |
    /// |------------|------------|------------------------------------------|
    /// | 0, 1       | A, B       | A gets 0, and B gets 1                   |
    /// | 0, 1       | A, B, C, D | A and C get 0, and B and D get 1         |
    /// | 0, 1, 2, 3 | A, B       | A gets 0 and 2, and B gets 1 and 3       |
    ///
    /// If the device is a whole card that has parts, each card takes one turn. For example, with the pool `0, 1` and
    /// two cards of two tiles, the four tiles get 0, 1, 0 and 1, while the two whole cards get 0 and 1.
    pub(crate) fn nics_for_device(&self, card: Option<usize>, part: Option<u32>) -> Vec<usize> {
        let Some(card) = card else { return self.nearest_nics(Location::UNKNOWN) };
        let pool = &self.nic_pools[card];
        if pool.is_empty() {
            return Vec::new();
        }
        let mut sharers = self.devices.clone();
        sharers.retain(|other| self.nic_pools[other.card] == *pool);
        let has_parts = sharers.iter().any(|other| other.card == card && other.part.is_some());
        if part.is_none() && has_parts {
            sharers.dedup_by_key(|other| other.card);
        }

        // The device itself may be missing from `sharers`, as an integrated GPU is beside a discrete one. It then takes
        // the position at which it would be inserted.
        let position = sharers.partition_point(|&other| other < CardPart { card, part });
        let sharer_count = sharers.len().max(position + 1);
        pool[position % pool.len()..].iter().copied().step_by(sharer_count).collect()
    }

    /// Returns the notes on the NICs of `devices`, without duplicates, after the notes on the node's NICs in general.
    pub(crate) fn nic_notes_for<'a>(&self, devices: impl IntoIterator<Item = &'a DeviceInfo>) -> Vec<Note> {
        let mut notes = self.nic_notes.clone();
        for note in devices.into_iter().filter_map(|device| self.unusable_nearer_nic_note(device)) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        if !self.nics.iter().any(Nic::is_fit) {
            notes.push(Note::info(Code::NO_NIC, no_fit_nic_reason(&self.nics)));
        }
        notes
    }

    /// Returns a warning if `device` gets a farther NIC because a nearer one, with the same driver, is down or denied.
    fn unusable_nearer_nic_note(&self, device: &DeviceInfo) -> Option<Note> {
        let card = self.find_card(device.pci);
        let chosen = &self.nics[*self.nics_for_device(card, device.part).first()?];
        let distance_to = |nic: &Nic| self.location(card).distance(&nic.location);
        let unusable_nics = self.nics.iter().filter(|nic| !nic.is_usable() && nic.kind.driver == chosen.kind.driver);
        let unusable = unusable_nics.min_by_key(|nic| distance_to(nic))?;
        let distance = distance_to(chosen);
        if distance_to(unusable) >= distance {
            return None;
        }
        let (code, problem) = if unusable.is_active() {
            (Code::NIC_DENIED, denial_reason(unusable))
        } else {
            (Code::NIC_DOWN, "is down")
        };
        let message = format!(
            "{}, the nearest NIC to {device}, {problem}, so that GPU gets {} ({distance})",
            unusable.name(),
            chosen.name()
        );
        Some(Note::warning(code, message))
    }
}

/// Returns the message for a node on which no NIC is fit.
fn no_fit_nic_reason(nics: &[Nic]) -> String {
    if let Some(nic) = nics.iter().find(|nic| nic.is_active() && !nic.is_accessible()) {
        format!("this process cannot open any NIC that can carry traffic ({} {})", nic.name(), denial_reason(nic))
    } else if nics.iter().any(|nic| nic.manages_nvlink) {
        "the NICs that are up only manage the NVLink switches".into()
    } else {
        "no RDMA or Slingshot NIC is up".into()
    }
}

/// Returns why the process cannot open a NIC, as a phrase that follows the NIC's name.
fn denial_reason(nic: &Nic) -> &'static str {
    match nic.access {
        Access::Denied => "is denied by a device cgroup",
        Access::Forbidden => "is denied by its device node's permissions",
        _ => "has no device node here, as in a container",
    }
}

/// The distances between a list's devices and the node's NICs, and the NIC that each device should use.
///
/// [`List::locality`](crate::List::locality) returns this. The methods name a device by its ordinal, and a NIC by its
/// position in [`Locality::nics`]. They return `None`, or an empty slice, if there is no such device or NIC. None of
/// them makes a system call or allocates.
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
    /// A copy of the list's devices.
    pub(crate) devices: Vec<Device>,
    certainty: Certainty,
    topology: Arc<Topology>,
    /// One row for each device, by ordinal.
    rows: Vec<Row>,
    notes: Vec<Note>,
}

/// The facts about one device, computed in advance so that the getters need not allocate.
#[derive(Clone, Debug)]
struct Row {
    /// The position of the device's card in `Topology::cards`.
    card: Option<usize>,
    /// The positions of the nearest fit NICs.
    nearest: Vec<usize>,
    /// The position of the first NIC that the device gets.
    nic: Option<usize>,
}

impl Locality {
    /// Creates the locality of a list, from that list's devices, notes and certainty.
    pub(crate) fn new(topology: Arc<Topology>, devices: &[Device], list_notes: &[Note], certainty: Certainty) -> Self {
        let make_row = |device: &Device| {
            let card = topology.find_card(device.info.pci);
            let nic = topology.nics_for_device(card, device.part()).first().copied();
            Row { card, nearest: topology.nearest_nics(topology.location(card)), nic }
        };
        let nic_notes = topology.nic_notes_for(devices.iter().map(|device| &device.info));
        Self {
            devices: devices.to_vec(),
            certainty: if topology.had_io_error { certainty.weakest(Certainty::Assumed) } else { certainty },
            rows: devices.iter().map(make_row).collect(),
            notes: [list_notes, &topology.warnings, &nic_notes].concat(),
            topology,
        }
    }

    /// Returns every RDMA and Slingshot NIC of the node, sorted by name. This includes NICs that cannot be used.
    pub fn nics(&self) -> &[Nic] {
        &self.topology.nics
    }

    /// Returns the distance between a device and a NIC.
    pub fn distance(&self, ordinal: usize, nic: usize) -> Option<Distance> {
        let device_location = self.topology.location(self.rows.get(ordinal)?.card);
        Some(device_location.distance(&self.nics().get(nic)?.location))
    }

    /// Returns the distance between two devices on PCI. For NVLink and XGMI, see [`List::links`](crate::List::links).
    pub fn device_distance(&self, ordinal: usize, other: usize) -> Option<Distance> {
        Some(self.topology.pci_distance(self.devices.get(ordinal)?.info.pci, self.devices.get(other)?.info.pci))
    }

    /// Returns the distance between two NICs.
    pub fn nic_distance(&self, nic: usize, other: usize) -> Option<Distance> {
        Some(self.nics().get(nic)?.location.distance(&self.nics().get(other)?.location))
    }

    /// Returns the positions of all the NICs that have the shortest distance to a device. Only NICs that are
    /// [fit for traffic](Nic::is_fit) count.
    pub fn nearest(&self, ordinal: usize) -> &[usize] {
        self.rows.get(ordinal).map_or(&[], |row| &row.nearest)
    }

    /// Returns the NIC that a device should use, or `None` if no NIC is fit for traffic.
    ///
    /// NICs that are equally near are spread evenly over all the node's devices, including those that the masks hide.
    /// If that gives a device several NICs, this method returns the first. [`Plan::nics`](crate::Plan::nics) and
    /// [`List::bind_nic`](crate::List::bind_nic) give all of them.
    pub fn nic(&self, ordinal: usize) -> Option<&Nic> {
        self.nics().get(self.rows.get(ordinal)?.nic?)
    }

    /// Returns the list's certainty, but at best `Assumed` if a system error hid one of the files on the topology.
    pub fn certainty(&self) -> Certainty {
        self.certainty
    }

    /// Returns the list's notes, followed by the notes on the NICs and on the PCI tree.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
