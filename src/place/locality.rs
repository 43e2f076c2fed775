//! Which NIC is nearest to which GPU.

use super::pattern;
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::files::Reader;
use crate::kernel::nic;
use crate::kernel::topology_file::{self, Overlay};
use crate::list::List;
use crate::model::code::Code;
use crate::model::device::Device;
use crate::model::fabric::{Adapter, Grade, Route};
use crate::model::node::Card;
use crate::model::note::Note;
use crate::model::pci::PciAddress;
use crate::model::sort::Arrange;
use crate::model::text::{Text, quoted, some_of};
use crate::model::words::Distance;

/// An InfiniBand, RoCE, EFA or Slingshot NIC.
#[derive(Clone, Debug)]
pub struct Nic {
    pub(super) adapter: Adapter,
    pub(crate) name: Text,
    pub(crate) pci: Option<Text>,
    is_fit: bool,
    place: Place,
}

impl Nic {
    fn new(adapter: Adapter, is_fit: bool) -> Self {
        let place = Place { pci: adapter.pci, kernel: adapter.route.clone(), file: None };
        Self { name: Text::new(&adapter.name), pci: adapter.pci.map(Text::new), is_fit, place, adapter }
    }

    /// Its name, such as `mlx5_0` or `cxi2`.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Its PCI address.
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_ref().map(Text::as_str)
    }

    /// Whether a port of it is up.
    pub fn is_active(&self) -> bool {
        self.adapter.active_port.is_some()
    }

    /// Whether it is fit for traffic: active, and of the node's commonest kind or matched by the NIC filter.
    pub fn is_fit(&self) -> bool {
        self.is_fit
    }
}

/// A device's route by the kernel, and by the topology file if that lists it.
#[derive(Clone, Debug, Default)]
struct Place {
    pci: Option<PciAddress>,
    kernel: Route,
    file: Option<Route>,
}

impl Place {
    fn distance(&self, other: &Self) -> Distance {
        let (ours, theirs) = self.file.as_ref().zip(other.file.as_ref()).unwrap_or((&self.kernel, &other.kernel));
        ours.distance(theirs)
    }
}

#[derive(Clone, Debug)]
struct Row {
    place: Place,
    nearest: Vec<usize>,
    nic: Option<usize>,
    /// That a nearer NIC is down.
    note: Option<Note>,
}

/// The distances between a list's devices and the node's NICs. No getter makes a system call or allocates.
#[derive(Clone, Debug)]
pub struct Locality {
    pub(crate) devices: Vec<Device>,
    #[cfg(feature = "serde")]
    pub(crate) certainty: crate::Certainty,
    nics: Vec<Nic>,
    rows: Vec<Row>,
    notes: Vec<Note>,
    /// How many of `notes` are the list's.
    list_notes: usize,
}

impl Locality {
    /// Every RDMA and Slingshot NIC, by name. Methods name one by its position here.
    pub fn nics(&self) -> &[Nic] {
        &self.nics
    }

    /// What lies between a device and a NIC.
    pub fn distance(&self, ordinal: usize, nic: usize) -> Option<Distance> {
        Some(self.rows.get(ordinal)?.place.distance(&self.nics.get(nic)?.place))
    }

    /// What lies between two devices on PCI. Links such as NVLink do not show in the kernel's files.
    pub fn device_distance(&self, ordinal: usize, other: usize) -> Option<Distance> {
        let (ours, theirs) = (self.rows.get(ordinal)?, self.rows.get(other)?);
        let is_one_card = self.devices[ordinal].pci.is_some() && self.devices[ordinal].pci == self.devices[other].pci;
        Some(if is_one_card { Distance::Pix } else { ours.place.distance(&theirs.place) })
    }

    /// What lies between two NICs.
    pub fn nic_distance(&self, nic: usize, other: usize) -> Option<Distance> {
        Some(self.nics.get(nic)?.place.distance(&self.nics.get(other)?.place))
    }

    /// The NICs that tie for closest to a device, among those fit for traffic.
    pub fn nearest(&self, ordinal: usize) -> &[usize] {
        self.rows.get(ordinal).map_or(&[], |row| &row.nearest)
    }

    /// The NIC that a device should use. A tie is spread evenly over the node's devices, whatever the masks hide.
    pub fn nic(&self, ordinal: usize) -> Option<&Nic> {
        self.nics.get(self.rows.get(ordinal)?.nic?)
    }

    /// The list's notes, then those on the NICs and on the PCI tree.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The notes that concern one device.
    pub(super) fn notes_for(&self, ordinal: usize) -> Vec<Note> {
        let general =
            self.notes[self.list_notes..].iter().filter(|note| ![Code::NicDown, Code::NoNic].contains(&note.code));
        general.chain(&self.rows[ordinal].note).cloned().collect()
    }

    pub(crate) fn read(list: &List, reader: &mut Reader) -> Result<Self> {
        let mut notes = list.notes().to_vec();
        let adapters = nic::adapters(reader, &mut notes);
        let fit = fitness(&adapters, list.nic_filter.as_deref())?;
        let mut nics: Vec<Nic> =
            adapters.into_iter().zip(fit).map(|(adapter, is_fit)| Nic::new(adapter, is_fit)).collect();
        let mut cards = card_places(list, reader);
        if !list.is_empty() && !has_switches(&cards, &nics) {
            notes.extend(match topology_file::read(reader, &list.env)? {
                Some(overlay) => Some(apply_overlay(&overlay, &mut cards, &mut nics)),
                None => flat_note(&cards, &nics),
            });
        }

        // Hidden cards count too, so that ranks with different masks spread over the NICs alike.
        let ties: Vec<Vec<usize>> = cards.iter().map(|place| nearest(place, &nics)).collect();
        let row = |device: &Device| {
            let (place, nearest) = match list.machine.card_of(&device.unit) {
                Some(card) => (cards[card].clone(), ties[card].clone()),
                None => (Place::default(), nearest(&Place::default(), &nics)),
            };
            let (position, _) = list.machine.position_among(&device.unit, |card| ties[card] == nearest);
            let nic = position.checked_rem(nearest.len()).map(|at| nearest[at]);
            Row { note: nic.and_then(|nic| down_note(device, &place, &nics, &nics[nic])), place, nearest, nic }
        };
        let rows: Vec<Row> = list.iter().map(row).collect();
        notes.extend(rows.iter().filter_map(|row| row.note.clone()));
        if !nics.iter().any(Nic::is_fit) {
            notes.push(Note::info(Code::NoNic, "no RDMA or Slingshot NIC is up"));
        }
        Ok(Self {
            devices: list.to_vec(),
            #[cfg(feature = "serde")]
            certainty: list.certainty(),
            nics,
            rows,
            notes,
            list_notes: list.notes().len(),
        })
    }
}

/// A place for each of the node's cards. Those of vendors that are not in the list are left unread.
fn card_places(list: &List, reader: &mut Reader) -> Vec<Place> {
    let place = |(at, card): (usize, &Card)| {
        if !list.iter().any(|device| device.vendor() == Some(card.vendor)) {
            return Place::default();
        }
        let numa = list.machine.site_with(reader, at).numa;
        Place { pci: Some(card.pci), kernel: nic::route(reader, card.pci, numa), file: None }
    };
    list.machine.node.cards.iter().enumerate().map(place).collect()
}

fn apply_overlay(overlay: &Overlay, cards: &mut [Place], nics: &mut [Nic]) -> Note {
    for place in cards.iter_mut().chain(nics.iter_mut().map(|nic| &mut nic.place)) {
        place.file = overlay.routes.iter().find(|(pci, _)| Some(*pci) == place.pci).map(|(_, route)| route.clone());
    }
    if cards.iter().any(|place| place.file.is_some()) {
        Note::info(Code::FlatTopology, format!("the PCI tree is flat, so distances come from {}", overlay.path))
    } else {
        Note::warning(
            Code::FlatTopology,
            format!("the PCI tree is flat, and {} lists none of these GPUs", overlay.path),
        )
    }
}

/// Storage and management NICs can be as near as the fabric's, and sysfs gives no role, so the commonest kind wins.
fn fitness(adapters: &[Adapter], filter: Option<&str>) -> Result<Vec<bool>> {
    let is_active = |adapter: &&Adapter| adapter.active_port.is_some();
    if let Some(filter) = filter {
        let regex = pattern::compile(filter, false)?;
        let fit: Vec<bool> =
            adapters.iter().map(|adapter| is_active(&adapter) && regex.is_match(adapter.name.as_bytes())).collect();
        let active = some_of(adapters.iter().filter(is_active).map(|adapter| &adapter.name));
        let message = format!(
            "the NIC filter {} matches no NIC that is up ({})",
            quoted(filter),
            if active.is_empty() { "none is" } else { &active }
        );
        return if fit.contains(&true) { Ok(fit) } else { Err(Error::new(ErrorKind::NotFound, message)) };
    }
    // Virtual functions would outvote their parents. In a virtual machine there are no parents to see.
    let is_usable = |adapter: &&Adapter| {
        is_active(adapter)
            && adapter
                .parent
                .is_none_or(|parent| !adapters.iter().filter(is_active).any(|other| other.pci == Some(parent)))
    };
    let mut grades: Vec<&Grade> = adapters.iter().filter(is_usable).map(|adapter| &adapter.grade).collect();
    grades.arrange();
    let commonest = grades.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len()).map(|alike| alike[0]);
    Ok(adapters.iter().map(|adapter| is_usable(&adapter) && Some(&adapter.grade) == commonest).collect())
}

fn has_switches(cards: &[Place], nics: &[Nic]) -> bool {
    cards.iter().any(|card| nics.iter().any(|nic| card.distance(&nic.place) < Distance::Phb))
}

/// A tree with no bridges says nothing, unless its root buses tell the NICs apart, as on AWS's p4d.
fn flat_note(cards: &[Place], nics: &[Nic]) -> Option<Note> {
    let shares_root =
        |card: &Place| nics.iter().map(|nic| card.distance(&nic.place) == Distance::Phb).collect::<Vec<_>>();
    let is_flat = cards
        .iter()
        .filter(|card| card.pci.is_some())
        .all(|card| card.kernel.hops.len() <= 1 && shares_root(card).windows(2).all(|pair| pair[0] == pair[1]));
    let message =
        format!("the PCI tree is flat, as in a virtual machine; {} can supply the real one", topology_file::VARIABLE);
    (is_flat && !nics.is_empty()).then(|| Note::info(Code::FlatTopology, message))
}

fn nearest(place: &Place, nics: &[Nic]) -> Vec<usize> {
    let fit = || (0..nics.len()).filter(|&at| nics[at].is_fit);
    let least = fit().map(|at| place.distance(&nics[at].place)).min();
    fit().filter(|&at| Some(place.distance(&nics[at].place)) == least).collect()
}

fn down_note(device: &Device, place: &Place, nics: &[Nic], chosen: &Nic) -> Option<Note> {
    let distance = place.distance(&chosen.place);
    let is_alike = |nic: &&Nic| !nic.is_active() && nic.adapter.grade.driver == chosen.adapter.grade.driver;
    let down = nics
        .iter()
        .filter(is_alike)
        .filter(|nic| place.distance(&nic.place) < distance)
        .min_by_key(|nic| place.distance(&nic.place))?;
    let message = format!(
        "{}, the nearest NIC to {}, is down, so it gets {} ({distance})",
        down.name(),
        device.unit,
        chosen.name()
    );
    Some(Note::warning(Code::NicDown, message))
}
