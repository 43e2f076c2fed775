//! The distances between some devices and the NICs, and the NIC that each device gets.

use super::layout::Layout;
use super::nic::{Nic, Place};
use crate::model::{Access, Certainty, Code, Device, Distance, Node, Note, Unit};

const OF_ONE_DEVICE: [Code; 2] = [Code::NIC_DOWN, Code::NIC_DENIED];

#[derive(Clone, Debug)]
struct Row {
    place: Place,
    nearest: Vec<usize>,
    /// The device's own part of `nearest`.
    share: Vec<usize>,
    /// That a nearer NIC cannot be used.
    note: Option<Note>,
}

/// The distances between a list's devices and the node's NICs. No getter makes a system call or allocates.
///
#[doc = include_str!("../../docs/rustdoc/locality.md")]
#[derive(Clone, Debug)]
pub struct Locality {
    pub(crate) devices: Vec<Device>,
    certainty: Certainty,
    layout: Layout,
    /// The nearest NICs of each of the node's cards.
    ties: Vec<Vec<usize>>,
    rows: Vec<Row>,
    notes: Vec<Note>,
    /// How many of `notes` are the list's.
    list_notes: usize,
}

/// A rank's NICs, and the notes that concern them.
pub(crate) struct Allotment<'a> {
    pub nics: Vec<&'a Nic>,
    pub notes: Vec<Note>,
}

impl Locality {
    /// Every RDMA and Slingshot NIC, by name. Methods name one by its position here.
    pub fn nics(&self) -> &[Nic] {
        &self.layout.nics
    }

    /// What lies between a device and a NIC.
    pub fn distance(&self, ordinal: usize, nic: usize) -> Option<Distance> {
        Some(self.rows.get(ordinal)?.place.distance(&self.layout.nics.get(nic)?.place))
    }

    /// What lies between two devices on PCI. Links such as NVLink do not show in the kernel's files.
    pub fn device_distance(&self, ordinal: usize, other: usize) -> Option<Distance> {
        let (ours, theirs) = (self.rows.get(ordinal)?, self.rows.get(other)?);
        let is_one_card = self.devices[ordinal].pci.is_some() && self.devices[ordinal].pci == self.devices[other].pci;
        Some(if is_one_card { Distance::Pix } else { ours.place.distance(&theirs.place) })
    }

    /// What lies between two NICs.
    pub fn nic_distance(&self, nic: usize, other: usize) -> Option<Distance> {
        Some(self.layout.nics.get(nic)?.place.distance(&self.layout.nics.get(other)?.place))
    }

    /// The NICs that tie for closest to a device, among those fit for traffic.
    pub fn nearest(&self, ordinal: usize) -> &[usize] {
        self.rows.get(ordinal).map_or(&[], |row| &row.nearest)
    }

    /// The NIC that a device should use. A tie is spread evenly over the node's devices, whatever the masks hide.
    /// Where it has several NICs for each device this is the first of them, and a plan and a binding have them all.
    pub fn nic(&self, ordinal: usize) -> Option<&Nic> {
        self.layout.nics.get(*self.rows.get(ordinal)?.share.first()?)
    }

    /// The list's certainty, which is at best `Assumed` if a system error hid a file about the NICs.
    pub fn certainty(&self) -> Certainty {
        self.certainty
    }

    /// The list's notes, then those on the NICs and on the PCI tree.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The NICs for one rank's devices, which may be parts of those in the list.
    pub(crate) fn allot(&self, devices: &[Device], node: &Node) -> Allotment<'_> {
        let general = self.notes[self.list_notes..].iter().filter(|note| !OF_ONE_DEVICE.contains(&note.code));
        let mut allotment = Allotment { nics: Vec::new(), notes: general.cloned().collect() };
        for device in devices {
            let row = Row::new(&device.unit, node, &self.layout, &self.ties);
            for nic in row.share.iter().map(|&nic| &self.layout.nics[nic]) {
                if allotment.nics.iter().all(|known| known.name != nic.name) {
                    allotment.nics.push(nic);
                }
            }
            allotment.notes.extend(row.note);
        }
        allotment
    }

    /// `own_notes` are those on the layout. `devices`, `list_notes` and `certainty` are the list's.
    pub(crate) fn new(
        layout: Layout,
        own_notes: Vec<Note>,
        node: &Node,
        devices: &[Device],
        list_notes: &[Note],
        certainty: Certainty,
    ) -> Self {
        // Hidden cards count too, so that ranks with different masks spread over the NICs alike.
        let ties: Vec<Vec<usize>> = layout.cards.iter().map(|place| layout.nearest(place)).collect();
        let rows: Vec<Row> = devices.iter().map(|device| Row::new(&device.unit, node, &layout, &ties)).collect();
        let mut notes = [list_notes, &own_notes].concat();
        notes.extend(rows.iter().filter_map(|row| row.note.clone()));
        if !layout.nics.iter().any(Nic::is_fit) {
            notes.push(Note::info(Code::NO_NIC, why_none_is_fit(&layout.nics)));
        }
        Self { devices: devices.to_vec(), certainty, layout, ties, rows, notes, list_notes: list_notes.len() }
    }
}

impl Row {
    /// `ties` has the nearest NICs of each of the node's cards.
    fn new(unit: &Unit, node: &Node, layout: &Layout, ties: &[Vec<usize>]) -> Self {
        let (place, nearest) = match unit.card(node) {
            Some(card) => (layout.cards[card].clone(), ties[card].clone()),
            None => (Place::default(), layout.nearest(&Place::default())),
        };
        if nearest.is_empty() {
            return Self { place, nearest, share: Vec::new(), note: None };
        }
        let (position, sharers) = unit.position_among(node, |card| ties[card] == nearest);
        let share: Vec<usize> = nearest[position % nearest.len()..].iter().copied().step_by(sharers).collect();
        Self { note: detour_note(unit, &place, &layout.nics, &layout.nics[share[0]]), place, nearest, share }
    }
}

fn detour_note(unit: &Unit, place: &Place, nics: &[Nic], chosen: &Nic) -> Option<Note> {
    let distance = |nic: &Nic| place.distance(&nic.place);
    let lost =
        nics.iter().filter(|nic| !nic.adapter.is_usable() && nic.adapter.grade.driver == chosen.adapter.grade.driver);
    let nearer = lost.filter(|nic| distance(nic) < distance(chosen)).min_by_key(|nic| distance(nic))?;
    let (code, fate) =
        if nearer.is_active() { (Code::NIC_DENIED, refusal(nearer)) } else { (Code::NIC_DOWN, "is down") };
    let (nearer, chosen, distance) = (nearer.name(), chosen.name(), distance(chosen));
    Some(Note::warning(code, format!("{nearer}, the nearest NIC to {unit}, {fate}, so it gets {chosen} ({distance})")))
}

fn why_none_is_fit(nics: &[Nic]) -> String {
    match nics.iter().find(|nic| nic.is_active() && !nic.is_accessible()) {
        Some(nic) => format!("this process can open no NIC that is fit for traffic ({} {})", nic.name(), refusal(nic)),
        None => "no RDMA or Slingshot NIC is up".into(),
    }
}

fn refusal(nic: &Nic) -> &'static str {
    match nic.adapter.access {
        Access::Denied => "is denied by a device cgroup",
        Access::Forbidden => "is denied by its device node's permissions",
        _ => "has no device node here, as in a container",
    }
}
