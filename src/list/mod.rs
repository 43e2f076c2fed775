//! The list of visible GPUs, and look-ups in it.

mod binding;
mod links;
pub(crate) mod placement;
mod plan;
mod topology_string;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use links::Links;
use once_cell::race::OnceBox;
pub use plan::Plan;

use crate::backend::{Context, sycl};
use crate::caller::Caller;
use crate::files::bus::BusGpu;
use crate::files::{Files, Reader, bus};
use crate::mask::MaskRequest;
use crate::model::{
    Certainty, Change, Device, DeviceInfo, Env, Error, ErrorKind, Node, Note, Prediction, Result, Runtime, Selector,
    Source, Startup, Vendor, lookup,
};
use crate::text::join;
use crate::topology::{Locality, Topology};
use crate::{advice, backend, topology};

/// The devices that one runtime will show, in the order of its ordinals.
///
/// A list derefs to a slice of [`Device`]. It never changes, and threads can share it.
///
/// ```rust
/// use visdev::{Certainty, NodeFile, Query};
///
/// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "3,1")]).run()?;
/// assert_eq!((gpus.len(), gpus.certainty()), (2, Certainty::Exact));
/// assert_eq!(gpus.find(&"index:1".parse()?)?.ordinal(), 1);
/// assert_eq!(gpus.topology_string(&[1, 1, 1, 2])?, ",topo=1x1x1x2,order=3:1");
/// assert!(gpus.narrow(&[1])?.set().any(|variable| variable == ("CUDA_VISIBLE_DEVICES", "1")));
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_list")]
#[derive(Clone, Debug)]
pub struct List {
    /// `Auto` where there is no sign of a GPU.
    pub(crate) runtime: Runtime,
    pub(crate) source: Source,
    /// The devices are those that the runtime itself listed, now or when it was captured.
    pub(crate) is_probed: bool,
    /// The runtime started before the variables last changed, or for another reason they do not describe this list.
    pub(crate) are_masks_stale: bool,
    /// The runtime was asked, and failed or found no GPU although the prediction did not expect that.
    pub(crate) has_runtime_failed: bool,
    pub(crate) certainty: Certainty,
    pub(crate) startup: Startup,
    pub(crate) devices: Vec<Device>,
    pub(crate) notes: Vec<Note>,
    pub(crate) files: Files,
    pub(crate) node: Node,
    pub(crate) env: Env,
    pub(crate) prediction: Prediction,
    /// MIG instances that the runtime leaves unused, each of which it would show if a mask named no other.
    pub(crate) spares: Vec<DeviceInfo>,
    pub(crate) layer: Option<Runtime>,
    pub(crate) nic_filter: Option<String>,
    pub(crate) caller: Arc<Caller>,
    /// These are read on first use. Their cells never block, so a fork cannot leave one locked.
    pub(crate) topology: OnceBox<Arc<Topology>>,
    pub(crate) locality: OnceBox<Locality>,
    pub(crate) links: OnceBox<Links>,
    pub(crate) bus: OnceBox<Vec<BusGpu>>,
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

    /// Mistakes, assumptions and remarks, the most severe first.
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

    /// The selected device, or every matching device for a selector by name.
    pub(crate) fn find_all(&self, selector: &Selector) -> Result<Vec<&Device>> {
        lookup::for_map(self.known_devices()?, selector)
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
        advice::normal_form(self.context(), &self.wanted(self.devices_at(ordinals)?, false))
    }

    /// As [`List::narrow`], but naming the devices by UUID where the runtime takes one.
    ///
    /// # Errors
    /// As [`List::narrow`].
    #[doc(alias = "visdev_narrow_by_uuid")]
    pub fn narrow_by_uuid(&self, ordinals: &[usize]) -> Result<Change> {
        advice::normal_form(self.context(), &self.wanted(self.devices_at(ordinals)?, true))
    }

    fn devices_at(&self, ordinals: &[usize]) -> Result<Vec<&DeviceInfo>> {
        self.require_known("no mask can be written")?;
        if self.startup == Startup::Fails {
            return Err(Error::new(
                ErrorKind::Refused,
                format!("there is no list to write a mask for{}", self.reason()),
            ));
        }
        lookup::distinct(self, ordinals)
    }

    fn wanted<'a>(&self, devices: Vec<&'a DeviceInfo>, prefers_uuids: bool) -> MaskRequest<'a> {
        // A list that came from other masks says nothing about what the numbers in a new mask count.
        let is_comparable = self.is_probed && !self.are_masks_stale;
        let probed: Option<Vec<_>> = is_comparable.then(|| self.iter().map(|device| device.info.clone()).collect());
        let trusts_numbers = match &probed {
            Some(probed) => backend::predict(&self.node, self.runtime, &self.env).is_numbering_confirmed_by(probed),
            None => self.node.are_gpus_known(),
        };
        let (runtime, layer, are_masks_stale) = (self.runtime, self.layer, self.are_masks_stale);
        MaskRequest {
            runtime,
            are_masks_stale,
            devices,
            prefers_uuids,
            layer,
            is_binding: false,
            probed,
            trusts_numbers,
        }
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
        topology_string::with_order(grid, topology_string::order(self))
    }

    /// What this rank contributes to [`List::node_topology_string`]: the order of the devices that `visdev run` gave it,
    /// or else of the whole list. A list that is only a guess contributes nothing.
    pub(crate) fn rank_order(&self) -> String {
        let listed = self.known_devices().unwrap_or_default();
        match crate::place::enclosing_run::EnclosingRun::read(&self.env, listed) {
            Some(run) => topology_string::order(run.devices),
            None => topology_string::order(listed),
        }
    }

    /// The topology string of a node whose ranks have no plan, from each local rank's [order](List::rank_order).
    ///
    /// If the ranks all have the same order, this is the list's own string. Otherwise the orders follow each other, so
    /// that four ranks with the masks `0`, `5`, `3` and `6` give `order=0:5:3:6`.
    pub(crate) fn node_topology_string(&self, orders: &[&str], grid: &[u32]) -> Result<String> {
        let own_string = self.topology_string(grid)?;
        let orders: Vec<&str> = orders.iter().copied().filter(|order| !order.is_empty()).collect();
        orders.iter().try_for_each(|order| topology_string::check_order(order))?;
        if orders.iter().all(|order| *order == orders[0]) && (orders.is_empty() || !self.is_empty()) {
            return Ok(own_string);
        }
        topology_string::with_order(grid, orders.join(":"))
    }

    /// QUDA's own string, byte for byte, so that existing caches stay valid. Like QUDA, it reads the mask, not the list.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) unless the grid is four sizes above 0;
    /// [`Input`](ErrorKind::Input) for a mask on which QUDA aborts.
    #[doc(alias = "visdev_quda_topology_string")]
    pub fn quda_topology_string(&self, grid: &[u32]) -> Result<String> {
        topology_string::check_grid(grid)?;
        let copied = if self.runtime == Runtime::Sycl { &sycl::QUDA_COPIES[..] } else { &[] };
        topology_string::quda(grid, self.context().backend.quda_masks, copied, &self.env)
    }

    /// The distances to the node's NICs. The first call reads them, and later ones cost nothing.
    ///
    /// ```
    /// let gpus = visdev::visible()?;
    /// for gpu in &gpus {
    ///     println!("{:?}", gpus.locality()?.nic(gpu.ordinal()).map(|nic| nic.name()));
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) for a broken topology file;
    /// [`NotFound`](crate::ErrorKind::NotFound) if the NIC filter matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        let topology = self.topology_with_nics()?;
        Ok(self.locality.get_or_init(|| Box::new(Locality::new(topology.clone(), self, &self.notes, self.certainty))))
    }

    pub(crate) fn topology(&self) -> &Arc<Topology> {
        self.topology.get_or_init(|| {
            let mut reader = Reader::new(&self.files);
            Box::new(Arc::new(topology::read(&mut reader, self.context(), self.nic_filter.as_deref())))
        })
    }

    /// For a caller that cannot do without the choice of NICs.
    pub(crate) fn topology_with_nics(&self) -> Result<&Arc<Topology>> {
        let topology = self.topology();
        topology.nic_error.clone().map_or(Ok(topology), Err)
    }

    /// Every GPU on the PCI bus.
    pub(crate) fn bus(&self) -> &[BusGpu] {
        self.bus.get_or_init(|| Box::new(bus::gpus(&mut Reader::new(&self.files))))
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context::new(&self.node, self.runtime, &self.env, &self.prediction)
    }

    pub(crate) fn vendor(&self) -> Option<Vendor> {
        self.context().vendor()
    }

    fn require_known(&self, consequence: &str) -> Result<()> {
        if self.certainty == Certainty::Unknown {
            let message = format!("the visible GPUs are not known, so {consequence}{}", self.reason());
            return Err(Error::new(ErrorKind::UnknownList, message));
        }
        Ok(())
    }

    /// The first problems, as the end of a sentence.
    fn reason(&self) -> String {
        let problems = self.notes.iter().filter(|note| note.is_problem()).take(3);
        let reasons = join(problems.map(Note::message), "; ");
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

impl IntoIterator for List {
    type Item = Device;
    type IntoIter = std::vec::IntoIter<Device>;

    fn into_iter(self) -> Self::IntoIter {
        self.devices.into_iter()
    }
}
