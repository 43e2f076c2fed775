//! The list of visible GPUs, and look-ups in it.

mod binding;
pub(crate) mod machine;
pub(crate) mod placement;
mod topology;

use std::ops::Deref;
use std::sync::Arc;

use once_cell::race::OnceBox;

use machine::Machine;

use crate::advice::normal;
use crate::backend::Situation;
use crate::grammar::{Naming, Wanted};
use crate::model::{
    Certainty, Change, Device, Env, Error, ErrorKind, Note, Prediction, Result, Runtime, Selector, Source, Spares,
    Startup, Unit, Vendor,
};
use crate::place::{lookup, topology_string};
use crate::text::join;
use crate::topology::{Locality, Topology};
use crate::vendor;

/// The devices that one runtime will show, in the order of its ordinals.
///
/// A list derefs to a slice of [`Device`]. It never changes, and threads can share it.
///
#[doc = include_str!("../docs/rustdoc/list.md")]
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
    pub(crate) spares: Option<Spares>,
    pub(crate) layer: Option<Runtime>,
    pub(crate) nic_filter: Option<String>,
    pub(crate) topology: OnceBox<Arc<Topology>>,
    pub(crate) locality: OnceBox<Locality>,
}

impl List {
    /// Whose view this is. `None` if [`Runtime::Auto`] found no sign of a GPU.
    pub fn runtime(&self) -> Option<Runtime> {
        (self.runtime != Runtime::Auto).then_some(self.runtime)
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
        lookup::by_selector(self.known_devices()?, selector)
    }

    /// The device with this [index](Device::index). `part` may be left out if only one part of the card is visible.
    ///
    /// # Errors
    /// As [`List::find`].
    #[doc(alias = "visdev_find_index")]
    pub fn find_index(&self, index: u32, part: Option<u32>) -> Result<&Device> {
        lookup::by_index(self.known_devices()?, index, part)
    }

    /// The device whose UUID the runtime's API gives as these bytes.
    ///
    /// # Errors
    /// As [`List::find`]. Partitions can share a UUID.
    #[doc(alias = "visdev_find_uuid_bytes")]
    pub fn find_uuid_bytes(&self, bytes: &[u8; 16]) -> Result<&Device> {
        lookup::by_uuid_bytes(self.known_devices()?, bytes)
    }

    fn known_devices(&self) -> Result<&[Device]> {
        self.require_known("no device can be looked up")?;
        Ok(&self.devices)
    }

    /// The plainest environment that gives this list: one mask written, the vendor's others cleared, the order pinned.
    ///
    /// # Errors
    /// As [`List::narrow`].
    #[doc(alias = "visdev_normal_form")]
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
        normal::write(self.situation(), &self.wanted(self.units_at(ordinals)?, Naming::Plainest))
    }

    /// As [`List::narrow`], but naming the devices by UUID where the runtime takes one.
    ///
    /// # Errors
    /// As [`List::narrow`].
    #[doc(alias = "visdev_narrow_by_uuid")]
    pub fn narrow_by_uuid(&self, ordinals: &[usize]) -> Result<Change> {
        normal::write(self.situation(), &self.wanted(self.units_at(ordinals)?, Naming::Uuids))
    }

    fn units_at(&self, ordinals: &[usize]) -> Result<Vec<&Unit>> {
        self.require_known("no mask can be written")?;
        if self.startup == Startup::Fails {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("there is no list to write a mask for{}", self.reason()),
            ));
        }
        lookup::distinct_units(self, ordinals)
    }

    fn wanted<'a>(&self, units: Vec<&'a Unit>, naming: Naming) -> Wanted<'a> {
        let is_confirmed = Unit::are_same(self.iter().map(|device| &device.unit), &self.prediction.visible);
        let trusts_numbers = self.machine.node.is_settled() || is_confirmed;
        Wanted { runtime: self.runtime, units, naming, layer: self.layer, is_binding: false, trusts_numbers }
    }

    /// The process grid and the order of the devices, as in `,topo=1x1x2x2,order=3:1:0.1`.
    ///
    /// It depends on the list alone, not on how the masks spelt it, and is at most 96 bytes long.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) for a grid that is empty, has a 0 or leaves no room for the order;
    /// [`UnknownList`](ErrorKind::UnknownList).
    #[doc(alias = "visdev_topology_string")]
    pub fn topology_string(&self, grid: &[u32]) -> Result<String> {
        topology_string::check_grid(grid)?;
        self.require_known("there is no topology string")?;
        topology_string::own(grid, self)
    }

    /// QUDA's own string, byte for byte, so that existing caches stay valid. Like QUDA, it reads the mask, not the list.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) unless the grid is four sizes above 0;
    /// [`Input`](ErrorKind::Input) for a mask on which QUDA aborts.
    #[doc(alias = "visdev_quda_topology_string")]
    pub fn quda_topology_string(&self, grid: &[u32]) -> Result<String> {
        topology_string::check_grid(grid)?;
        let backend = self.situation().backend;
        topology_string::quda(grid, backend.variables().quda_masks, backend.quda_verbatim(self.runtime), &self.env)
    }

    pub(crate) fn situation(&self) -> Situation<'_> {
        vendor::situation(&self.machine.node, self.runtime, &self.env, &self.prediction)
    }

    pub(crate) fn vendor(&self) -> Option<Vendor> {
        vendor::of_runtime(self.runtime).vendor()
    }

    fn require_known(&self, consequence: &str) -> Result<()> {
        if self.certainty == Certainty::Unknown {
            let message = format!("the visible GPUs are not known, so {consequence}{}", self.reason());
            return Err(Error::new(ErrorKind::UnknownList, message));
        }
        Ok(())
    }

    /// The first complaints, as the end of a sentence.
    fn reason(&self) -> String {
        let complaints = self.notes.iter().filter(|note| note.is_complaint()).take(3);
        let reasons = join(complaints.map(Note::message), "; ");
        if reasons.is_empty() { reasons } else { format!(": {reasons}") }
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
