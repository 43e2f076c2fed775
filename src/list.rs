//! The list of visible GPUs, and look-ups in it.

use std::ops::Deref;

use once_cell::race::OnceBox;

use crate::advice::Situation;
use crate::advice::normal::{self, Naming};
use crate::error::{Error, ErrorKind, Result};
use crate::kernel::files::Reader;
use crate::machine::Machine;
use crate::model::change::Change;
use crate::model::device::{Device, Unit};
use crate::model::env::Env;
use crate::model::note::Note;
use crate::model::prediction::{Hierarchy, Prediction};
use crate::model::text::{counted, join, quoted, some_of};
use crate::model::words::{Certainty, Runtime, Source, Startup};
use crate::place::locality::Locality;
use crate::place::selector::Selector;

/// The devices that one runtime will show, in the order of its ordinals.
///
/// A list derefs to a slice of [`Device`]. It never changes, and threads can share it.
#[doc(alias = "visdev_list")]
#[derive(Debug)]
pub struct List {
    /// `Auto` where there is no sign of a GPU.
    pub(crate) runtime: Runtime,
    pub(crate) source: Source,
    pub(crate) certainty: Certainty,
    pub(crate) startup: Startup,
    pub(crate) devices: Vec<Device>,
    pub(crate) notes: Vec<Note>,
    pub(crate) machine: Machine,
    pub(crate) env: Env,
    pub(crate) prediction: Prediction,
    pub(crate) nic_filter: Option<String>,
    pub(crate) locality: OnceBox<Result<Locality>>,
}

impl List {
    /// Whose view this is. `None` if [`Runtime::Auto`] found no sign of a GPU.
    pub fn runtime(&self) -> Option<Runtime> {
        Some(self.runtime).filter(|&runtime| runtime != Runtime::Auto)
    }

    /// Where the list came from.
    pub fn source(&self) -> Source {
        self.source
    }

    /// How far it can be trusted.
    pub fn certainty(&self) -> Certainty {
        self.certainty
    }

    /// Whether the runtime will start.
    pub fn startup(&self) -> Startup {
        self.startup
    }

    /// Mistakes, assumptions and remarks, the gravest first.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The one device that `selector` names.
    ///
    /// # Errors
    /// [`NotFound`](ErrorKind::NotFound); [`Ambiguous`](ErrorKind::Ambiguous), which lists the candidates;
    /// [`UnknownList`](ErrorKind::UnknownList).
    #[doc(alias = "visdev_find")]
    pub fn find(&self, selector: &Selector) -> Result<&Device> {
        self.only(&selector.positions(self.iter().map(|device| &device.unit)), || quoted(selector.to_string()))
    }

    /// The device with this [index](Device::index). `part` may be left out if only one part of the card is visible.
    ///
    /// # Errors
    /// As [`List::find`].
    #[doc(alias = "visdev_find_index")]
    pub fn find_index(&self, index: u32, part: Option<u32>) -> Result<&Device> {
        let matches =
            self.iter().filter(|device| device.index() == Some(index) && (part.is_none() || device.part() == part));
        self.only(&matches.map(Device::ordinal).collect::<Vec<_>>(), || {
            format!("index {}", join([index].into_iter().chain(part), "."))
        })
    }

    /// The device whose UUID the runtime's API gives as these bytes.
    ///
    /// # Errors
    /// As [`List::find`]. AMD's partitions can share a UUID.
    #[doc(alias = "visdev_find_uuid_bytes")]
    pub fn find_uuid_bytes(&self, bytes: &[u8; 16]) -> Result<&Device> {
        let matches = self.iter().filter(|device| device.uuid_bytes() == Some(bytes));
        self.only(&matches.map(Device::ordinal).collect::<Vec<_>>(), || {
            format!("the UUID {:032x}", u128::from_be_bytes(*bytes))
        })
    }

    fn only(&self, ordinals: &[usize], name: impl Fn() -> String) -> Result<&Device> {
        self.require_known("no device can be looked up")?;
        match *ordinals {
            [ordinal] => Ok(&self[ordinal]),
            [] => Err(Error::new(
                ErrorKind::NotFound,
                format!("{} matches none of the {} visible", name(), counted(self.len(), "device")),
            )),
            _ => {
                let candidate = |&ordinal: &usize| match &self[ordinal] {
                    device @ Device { uuid: Some(uuid), .. } => {
                        format!("ordinal {ordinal} = {} {}", device.unit, uuid.as_str())
                    }
                    device => format!("ordinal {ordinal} = {}", device.unit),
                };
                Err(Error::new(
                    ErrorKind::Ambiguous,
                    format!("{} is ambiguous: {}", name(), some_of(ordinals.iter().map(candidate))),
                ))
            }
        }
    }

    /// The plainest environment that gives this list: one mask written, the vendor's others cleared, the order pinned.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let env = [("ROCR_VISIBLE_DEVICES", "2,3"), ("HIP_VISIBLE_DEVICES", "1")];
    /// let gpus = Query::new().node(NodeFile::open("example:amd")?).env(env).run()?;
    /// assert!(gpus.normal_form()?.set().eq([("ROCR_VISIBLE_DEVICES", "3")]));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`List::narrow`].
    pub fn normal_form(&self) -> Result<Change> {
        self.narrow(&(0..self.len()).collect::<Vec<_>>())
    }

    /// The normal form of a list of just these devices, in this order.
    ///
    /// # Errors
    /// [`UnknownList`](ErrorKind::UnknownList); [`Refused`](ErrorKind::Refused) if the runtime cannot start;
    /// [`Argument`](ErrorKind::Argument) for an ordinal that is repeated or not in the list;
    /// [`Unsupported`](ErrorKind::Unsupported) if no mask can name the devices.
    #[doc(alias = "visdev_narrow")]
    pub fn narrow(&self, ordinals: &[usize]) -> Result<Change> {
        self.write_mask(ordinals, Naming::Plainest)
    }

    /// As [`List::narrow`], but naming the devices by UUID where the runtime takes one.
    ///
    /// # Errors
    /// As [`List::narrow`].
    #[doc(alias = "visdev_narrow_by_uuid")]
    pub fn narrow_by_uuid(&self, ordinals: &[usize]) -> Result<Change> {
        self.write_mask(ordinals, Naming::Uuids)
    }

    fn write_mask(&self, ordinals: &[usize], naming: Naming) -> Result<Change> {
        self.require_known("no mask can be written")?;
        if self.startup == Startup::Fails {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("there is no list to write a mask for{}", self.reason()),
            ));
        }
        let mut seen = vec![false; self.len()];
        let unit = |&ordinal: &usize| match seen.get_mut(ordinal).map(|seen| std::mem::replace(seen, true)) {
            Some(false) => Ok(&self[ordinal].unit),
            Some(true) => {
                Err(Error::argument(format!("ordinal {ordinal} is named twice, and a mask can hold it only once")))
            }
            None => Err(self.no_such_ordinal(ordinal)),
        };
        let units: Vec<&Unit> = ordinals.iter().map(unit).collect::<Result<_>>()?;
        let is_confirmed =
            self.iter().map(|device| device.unit.identity()).eq(self.prediction.visible.iter().map(Unit::identity));
        let situation =
            Situation { node: &self.machine.node, runtime: self.runtime, env: &self.env, prediction: &self.prediction };
        normal::write(situation, &units, naming, is_confirmed)
    }

    /// The distances to the node's NICs. The first call reads them, and later ones cost nothing.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "3")]).run()?;
    /// assert_eq!(gpus.locality()?.nic(0).map(|nic| nic.name()), Some("mlx5_1"));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Input`](ErrorKind::Input) for a missing or broken topology file;
    /// [`NotFound`](ErrorKind::NotFound) if the NIC filter matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        let read = || Box::new(Locality::read(self, &mut Reader::new(&self.machine.files)));
        self.locality.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    /// How many devices of the kind shown the whole node has.
    pub(crate) fn node_devices(&self) -> usize {
        let cards = self.runtime.vendor().map_or(&[][..], |vendor| self.machine.node.cards_of(vendor));
        let is_whole = |device: &Device| {
            let tiles = self.machine.card_of(&device.unit).map_or(0, |card| self.machine.node.cards[card].parts.len());
            device.part().is_none() && device.tiles().len() == tiles
        };
        let counts_cards = self.prediction.hierarchy == Some(Hierarchy::Composite) && self.iter().all(is_whole);
        let count = if counts_cards { cards.len() } else { cards.iter().map(|card| card.devices()).sum() };
        count.max(self.len())
    }

    pub(crate) fn no_such_ordinal(&self, ordinal: impl std::fmt::Display) -> Error {
        Error::argument(format!("there is no ordinal {ordinal}: the list has {}", counted(self.len(), "device")))
    }

    pub(crate) fn require_known(&self, consequence: &str) -> Result<()> {
        if self.certainty == Certainty::Unknown {
            return Err(Error::new(
                ErrorKind::UnknownList,
                format!("the visible GPUs are not known, so {consequence}{}", self.reason()),
            ));
        }
        Ok(())
    }

    /// The first complaints, as the end of a sentence.
    pub(crate) fn reason(&self) -> String {
        let complaints = self.notes.iter().filter(|note| note.is_complaint()).take(3);
        Some(join(complaints.map(Note::message), "; "))
            .filter(|text| !text.is_empty())
            .map_or(String::new(), |text| format!(": {text}"))
    }
}

impl Deref for List {
    type Target = [Device];

    fn deref(&self) -> &[Device] {
        &self.devices
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a Device;
    type IntoIter = std::slice::Iter<'a, Device>;

    fn into_iter(self) -> Self::IntoIter {
        self.devices.iter()
    }
}
