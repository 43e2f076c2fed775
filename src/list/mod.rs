//! The [`List`] of visible GPUs, which is the result of a query and the centre of the public API.
//!
//! query/ creates a list. Besides the devices, the list keeps everything that they were worked out from (the node, the
//! environment and the prediction), so that its methods can answer further questions. Most methods only gather
//! arguments, and leave the work to advice/, place/ or topology/. The methods are spread over these files:
//!
//! - This file has the getters, the look-ups, the writing of masks, and the links and the topology.
//! - placement.rs chooses a rank's devices, and gives the variables that bind the rank to them.
//! - topology_string.rs makes keys for tuning caches.
//!
//! plan.rs has the [`Plan`] that `List::plan` returns. `List::explain` is in output/explain.rs.

pub(crate) mod placement;
mod plan;
mod topology_string;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use once_cell::race::OnceBox;
pub use plan::Plan;

use crate::backend::Context;
use crate::caller::Caller;
use crate::files::pci::BusGpu;
use crate::files::{FileSource, Reader, pci};
use crate::mask::MaskRequest;
use crate::model::{
    Certainty, Change, Device, DeviceInfo, Env, Error, ErrorKind, Link, Node, Note, Prediction, Result, Runtime,
    Selector, Severity, Source, Stage, Startup, Vendor, lookup,
};
use crate::probe::{NvmlCard, NvmlQuestion, Probe, ProbeRequest, Reply};
use crate::text::{count_of, join, quoted};
use crate::topology::{Locality, Topology};
use crate::{advice, backend, topology};

/// The GPUs that one runtime will show a process, in the order in which the runtime numbers them.
///
/// Get a list from [`visible`](crate::visible) or [`Query::run`](crate::Query::run). A list dereferences to a slice of
/// [`Device`], so you can index it and iterate over it. A device has two numbers:
///
/// - Its *ordinal* is its position in the list. This is the number to pass to `cudaSetDevice` or `hipSetDevice`, and it
///   depends on the *masks*, which are variables such as `CUDA_VISIBLE_DEVICES`.
/// - Its *index* is the position of its card among the vendor's cards, in PCI order. No mask changes the index.
///
/// A list may be a prediction, so check its [`certainty`](List::certainty), and show its [`notes`](List::notes) to the
/// user. A list is a snapshot that never changes, and threads can share it.
///
/// | To do this | Call |
/// |---|---|
/// | look up a device by index, UUID or PCI address | [`find`](List::find) |
/// | write a mask that shows some of the devices | [`narrow`](List::narrow) |
/// | choose the devices of an MPI rank | [`pick`](List::pick), then [`bind`](List::bind) for a child process |
/// | see the devices of all the ranks of a node | [`plan`](List::plan) |
/// | find the NIC that is nearest to a device | [`locality`](List::locality) |
/// | tell the user why a GPU is missing | [`explain`](List::explain) |
///
/// # Example
///
/// The mask `3,1` gives index 3 the ordinal 0, and index 1 the ordinal 1:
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
    // The result of the query. The public getters describe most of these fields.
    /// The runtime whose devices these are. It is `Auto` only if the node shows no sign of a GPU.
    pub(crate) runtime: Runtime,
    pub(crate) source: Source,
    /// Whether the runtime itself listed the devices, either now or when the node file was captured.
    pub(crate) is_probed: bool,
    /// Whether the masks in `env` do not, or may not, describe this list, because the runtime started under other
    /// masks.
    pub(crate) are_masks_stale: bool,
    /// Whether the runtime was asked, and failed or found no GPU although the prediction did not expect that.
    pub(crate) has_runtime_failed: bool,
    pub(crate) certainty: Certainty,
    pub(crate) startup: Startup,
    pub(crate) devices: Vec<Device>,
    pub(crate) notes: Vec<Note>,

    // What the result was worked out from.
    /// Where to read any further files of the kernel.
    pub(crate) files: FileSource,
    /// The value of `VISDEV_NODE`, if the list is of the node that this variable names. That node stands in for the
    /// machine, so the tool lets processes meet and claim GPUs on it, which it does not do for the option `--node`.
    pub(crate) node_variable: Option<PathBuf>,
    pub(crate) node: Node,
    /// The variables that the query was about.
    pub(crate) env: Env,
    /// The prediction, as revised by the runtime's reply if the back end revised it.
    pub(crate) prediction: Prediction,
    /// MIG instances that the runtime leaves unused. It would show any one of them if a mask named only that one.
    pub(crate) spares: Vec<DeviceInfo>,

    // The query's options that later calls need.
    pub(crate) layer: Option<Runtime>,
    pub(crate) nic_filter: Option<String>,
    pub(crate) caller: Arc<Caller>,

    // Caches that are filled on first use. A `OnceBox` has no lock, so a fork cannot leave one locked in the child.
    pub(crate) topology: OnceBox<Arc<Topology>>,
    pub(crate) locality: OnceBox<Locality>,
    pub(crate) links: OnceBox<Links>,
    pub(crate) bus_gpus: OnceBox<Vec<BusGpu>>,
}

/// The NVLinks or XGMI links among some devices.
#[derive(Clone, Debug)]
pub(crate) struct Links {
    /// The links of each device, or `None` for a device whose links are not known.
    pub by_ordinal: Vec<Option<Vec<Link>>>,
    /// The reason why some links are not known.
    pub note: Option<Note>,
}

impl List {
    /// Returns the runtime whose devices these are, or `None` if [`Runtime::Auto`] found no sign of a GPU.
    pub fn runtime(&self) -> Option<Runtime> {
        (self.runtime != Runtime::Auto).then_some(self.runtime)
    }

    /// Returns where the list came from: the kernel's files, the runtime itself, or a node file.
    pub fn source(&self) -> Source {
        self.source
    }

    /// Returns how far the list can be trusted. If the list is not exact, [`List::notes`] says why.
    pub fn certainty(&self) -> Certainty {
        self.certainty
    }

    /// Returns whether the runtime will start. Some invalid masks make a runtime fail or crash at start-up.
    pub fn startup(&self) -> Startup {
        self.startup
    }

    /// Returns the errors, warnings and remarks about the masks and the node, the most severe first.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Returns the one visible device that `selector` names.
    ///
    /// # Errors
    /// - [`NotFound`](ErrorKind::NotFound) if no visible device matches.
    /// - [`Ambiguous`](ErrorKind::Ambiguous) if several devices match. The message lists them.
    /// - [`UnknownList`](ErrorKind::UnknownList) if the list's certainty is [`Certainty::Unknown`].
    #[doc(alias = "visdev_find")]
    pub fn find(&self, selector: &Selector) -> Result<&Device> {
        self.look_up(|devices| lookup::by_selector(devices, selector))
    }

    /// Works like [`List::find`], except that a selector by name returns all the devices that it matches.
    pub(crate) fn find_all(&self, selector: &Selector) -> Result<Vec<&Device>> {
        self.look_up(|devices| lookup::all_by_selector(devices, selector))
    }

    /// Returns the visible device with this [index](Device::index).
    ///
    /// `part` selects a partition, tile or MIG instance of the card. It may be `None` if only one part is visible.
    ///
    /// # Errors
    /// Fails as [`List::find`] does.
    #[doc(alias = "visdev_find_index")]
    pub fn find_index(&self, index: u32, part: Option<u32>) -> Result<&Device> {
        self.look_up(|devices| lookup::by_index(devices, index, part))
    }

    /// Returns the visible device with this UUID, given as the 16 raw bytes that the runtime's API returns.
    ///
    /// # Errors
    /// Fails as [`List::find`] does. The partitions of a card can share one UUID, which is then ambiguous.
    #[doc(alias = "visdev_find_uuid_bytes")]
    pub fn find_uuid_bytes(&self, bytes: &[u8; 16]) -> Result<&Device> {
        self.look_up(|devices| lookup::by_uuid_bytes(devices, bytes))
    }

    /// Returns the simplest setting of the environment variables that gives this same list.
    ///
    /// The change sets one mask, unsets the vendor's other masks, and fixes what the mask's numbers mean, as with
    /// `CUDA_DEVICE_ORDER`. visdev does not apply the change: you apply it, for example to a child process.
    ///
    /// # Errors
    /// Fails as [`List::narrow`] does.
    #[doc(alias = "visdev_normal_form")]
    pub fn normal_form(&self) -> Result<Change> {
        self.narrow(&(0..self.len()).collect::<Vec<_>>())
    }

    /// Returns the change of environment variables that shows only the devices with these ordinals, in this order.
    ///
    /// The change is in [normal form](List::normal_form).
    ///
    /// # Errors
    /// - [`UnknownList`](ErrorKind::UnknownList) if the list's certainty is [`Certainty::Unknown`].
    /// - [`Refused`](ErrorKind::Refused) if the runtime cannot start.
    /// - [`Argument`](ErrorKind::Argument) if an ordinal is repeated, or is not in the list.
    /// - [`Unsupported`](ErrorKind::Unsupported) if no mask can name the devices.
    #[doc(alias = "visdev_narrow")]
    pub fn narrow(&self, ordinals: &[usize]) -> Result<Change> {
        let request = self.mask_request(self.devices_for_mask(ordinals)?);
        advice::normal_form(self.context(), &request)
    }

    /// Works like [`List::narrow`], but names the devices by UUID if the runtime's mask accepts UUIDs.
    ///
    /// # Errors
    /// Fails as [`List::narrow`] does.
    #[doc(alias = "visdev_narrow_by_uuid")]
    pub fn narrow_by_uuid(&self, ordinals: &[usize]) -> Result<Change> {
        let request = MaskRequest { prefers_uuids: true, ..self.mask_request(self.devices_for_mask(ordinals)?) };
        advice::normal_form(self.context(), &request)
    }

    /// Returns the devices with these ordinals, after checking that a mask can be written from this list.
    fn devices_for_mask(&self, ordinals: &[usize]) -> Result<Vec<&DeviceInfo>> {
        self.require_known("no mask can be written")?;
        if self.startup == Startup::Fails {
            let message =
                format!("no mask can be written, because the runtime does not start{}", self.problems_suffix());
            return Err(Error::new(ErrorKind::Refused, message));
        }
        lookup::by_distinct_ordinals(self, ordinals)
    }

    /// Returns the request for a mask that shows `devices`, and decides whether that mask may safely use numbers.
    fn mask_request<'a>(&self, devices: Vec<&'a DeviceInfo>) -> MaskRequest<'a> {
        // The runtime's own list can confirm the predicted numbering, but only if it came from the current masks.
        let is_comparable = self.is_probed && !self.are_masks_stale;
        let probed: Option<Vec<_>> = is_comparable.then(|| self.iter().map(|device| device.info.clone()).collect());
        let trusts_numbers = match &probed {
            // Predict again, since `self.prediction` may have been revised to match the runtime's list.
            Some(probed) => backend::predict(&self.node, self.runtime, &self.env).is_numbering_confirmed_by(probed),
            None => self.node.files_show_all_gpus(),
        };
        MaskRequest {
            runtime: self.runtime,
            are_masks_stale: self.are_masks_stale,
            devices,
            prefers_uuids: false,
            layer: self.layer,
            is_binding: false,
            probed,
            trusts_numbers,
        }
    }

    /// Returns the distances between the devices and the node's NICs, and the NIC that each device should use.
    ///
    /// The first call reads the kernel's files. Later calls return the cached result.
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
    /// - [`Input`](ErrorKind::Input) if NCCL's topology file is needed and is malformed.
    /// - [`NotFound`](ErrorKind::NotFound) if the [NIC filter](crate::Query::nic_filter) matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        let topology = self.topology_with_nics()?;
        Ok(self.locality.get_or_init(|| Box::new(Locality::new(topology.clone(), self, &self.notes, self.certainty))))
    }

    /// Returns the node's topology, which the first call reads.
    pub(crate) fn topology(&self) -> &Arc<Topology> {
        self.topology.get_or_init(|| {
            let mut reader = Reader::new(&self.files);
            Box::new(Arc::new(topology::read(&mut reader, self.context(), self.nic_filter.as_deref())))
        })
    }

    /// Returns the node's topology, or an error if no NIC can be chosen. This is for callers that need the NICs.
    pub(crate) fn topology_with_nics(&self) -> Result<&Arc<Topology>> {
        let topology = self.topology();
        match &topology.nic_error {
            Some(error) => Err(error.clone()),
            None => Ok(topology),
        }
    }

    /// Returns every GPU on the PCI bus, with or without a driver. The first call scans the bus.
    pub(crate) fn bus_gpus(&self) -> &[BusGpu] {
        self.bus_gpus.get_or_init(|| Box::new(pci::scan_for_gpus(&mut Reader::new(&self.files))))
    }

    /// Returns the NVLinks or XGMI links from one device to the list's other devices.
    ///
    /// Returns `None` if there is no such ordinal, or if the links are not known, as for Intel's GPUs. The first call
    /// reads the links of all the devices. For NVIDIA's GPUs it asks NVML, if the query's [`Probe`] mode allows that.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let gpus = Query::new().node(NodeFile::open("example:amd")?).env([("HIP_VISIBLE_DEVICES", "0,1")]).run()?;
    /// let link = gpus.links(0).unwrap()[0];
    /// assert_eq!((link.peer(), link.to_string()), (1, "XGMI4".into()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    #[doc(alias = "visdev_link")]
    pub fn links(&self, ordinal: usize) -> Option<&[Link]> {
        self.all_links().by_ordinal.get(ordinal)?.as_deref()
    }

    /// Returns the links among all the list's devices, which the first call reads.
    pub(crate) fn all_links(&self) -> &Links {
        self.links.get_or_init(|| {
            let devices: Vec<&DeviceInfo> = self.iter().map(|device| &device.info).collect();
            Box::new(self.read_links(&mut Reader::new(&self.files), &devices))
        })
    }

    /// Reads the links among `devices`, which need not be visible. The result numbers the devices by their positions in
    /// `devices`, and not by their ordinals.
    fn read_links(&self, reader: &mut Reader, devices: &[&DeviceInfo]) -> Links {
        let backend = self.context().backend;
        let result = match backend.probe_links {
            None => Ok((backend.read_links)(reader, devices)),
            // A single device has no links, so no child process is needed.
            Some(_) if devices.len() < 2 => Ok(vec![Some(Vec::new()); devices.len()]),
            Some(probe_links) => probe_links(reader, &|request| self.run_probe(request), devices),
        };
        match result {
            Ok(by_ordinal) => Links { by_ordinal, note: reader.take_io_error_note() },
            Err(note) => Links { by_ordinal: vec![None; devices.len()], note: Some(note) },
        }
    }

    /// Reads the links of every accessible GPU, so that `reader` records the files for a capture. Hidden GPUs count
    /// too, since the capture may be replayed under other masks.
    pub(crate) fn record_all_links(&self, reader: &mut Reader) {
        let backend = self.context().backend;
        let devices = Vec::from_iter(&self.prediction.unmasked);
        (backend.read_links)(reader, &devices);
        if let Some(probe_links) = backend.probe_links {
            if !self.node.gpus.is_empty() {
                let _ = probe_links(reader, &|request| self.run_probe(request), &devices);
            }
        }
    }

    /// Asks NVML about every card that the process may use. See [`backend::ask_nvml`] for the error.
    pub(crate) fn ask_nvml(&self, question: NvmlQuestion) -> std::result::Result<Vec<NvmlCard>, (Severity, String)> {
        backend::ask_nvml(&mut Reader::new(&self.files), &|request| self.run_probe(request), question)
    }

    /// Runs a further probe with this list's variables. Returns `None` if the query's options forbid probes.
    fn run_probe(&self, request: ProbeRequest) -> Option<std::result::Result<Reply, Note>> {
        if self.caller.probe == Probe::Never {
            return None;
        }
        Some(self.caller.ask(request, &self.caller.prepare_launch(&self.env)))
    }

    /// Returns the prediction with its inputs, in the form that advice/ and place/ take.
    pub(crate) fn context(&self) -> Context<'_> {
        Context::new(&self.node, self.runtime, &self.env, &self.prediction)
    }

    /// Returns the runtime's vendor. Returns `None` for OpenCL, and if the node shows no sign of a GPU.
    pub(crate) fn vendor(&self) -> Option<Vendor> {
        self.context().vendor()
    }

    /// Runs a look-up in the devices. If the list is empty, the error also says why.
    fn look_up<'a, T>(&'a self, find: impl FnOnce(&'a [Device]) -> Result<T>) -> Result<T> {
        find(self.known_devices()?).map_err(|error| match self.is_empty() {
            true => Error::new(error.kind(), format!("{error}{}", self.why_empty_suffix())),
            false => error,
        })
    }

    /// Returns the reason why the list is empty, as the end of a sentence: `: this node has no GPU`.
    fn why_empty_suffix(&self) -> String {
        let problems = self.problems_suffix();
        if !problems.is_empty() {
            return problems;
        }
        let hides_all = |stage: &&Stage| stage.kept().is_empty();
        if self.node.gpus.is_empty() {
            format!(": this node has no {}", advice::gpu_noun(self.vendor()))
        } else if self.prediction.unmasked.is_empty() {
            let gpus = count_of(self.node.gpus.len(), "GPU");
            format!(
                ": the node has {gpus}, but a cgroup or a container denies this process access; ask the scheduler \
                 for a GPU"
            )
        } else if let Some(Stage { variable, value, .. }) = self.prediction.all_stages().find(hides_all) {
            let value = if value.is_empty() { "set but empty".into() } else { quoted(value) };
            format!(": {variable} is {value}, which hides every GPU; unset it, or name a GPU in it")
        } else {
            "; run `visdev explain` to see why".into()
        }
    }

    /// Returns the devices for a look-up, or an error if the list is only a guess.
    fn known_devices(&self) -> Result<&[Device]> {
        self.require_known("no device can be looked up")?;
        Ok(&self.devices)
    }

    /// Fails if the list is only a guess. `consequence` tells the user what therefore cannot be done.
    fn require_known(&self, consequence: &str) -> Result<()> {
        if self.certainty == Certainty::Unknown {
            let message = format!("the visible GPUs are not known, so {consequence}{}", self.problems_suffix());
            return Err(Error::new(ErrorKind::UnknownList, message));
        }
        Ok(())
    }

    /// Returns the list's first three errors or warnings as the end of an error message: `: first; second; third`.
    /// Returns an empty string if there are none.
    fn problems_suffix(&self) -> String {
        let problems = self.notes.iter().filter(|note| note.is_problem()).take(3);
        let messages = join(problems.map(Note::message), "; ");
        if messages.is_empty() { messages } else { format!(": {messages}") }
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
