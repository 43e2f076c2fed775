//! The methods of [`List`] that place ranks on devices: `pick`, `offer`, `plan`, `bind` and `bind_nic`.
//!
//! The algorithm is in place/, which reads no file and knows no `List`. This file connects the two. It gathers the
//! list's devices and the process's CPUs and memory into a [`Request`], calls [`place()`], and wraps the result.
//!
//! The methods differ in what they know about the other ranks of the node:
//!
//! - `pick` without offers knows at most their number, and assumes that they see the same devices.
//! - `pick` and `plan` with offers know each rank's devices and CPUs, from the line that its `offer` returned.
//! - `plan` without offers is a preview. The ranks do not exist yet, so their offers are simulated.

use std::io;
use std::path::PathBuf;

use super::{List, Plan};
use crate::backend::Context;
use crate::files::{FileSource, Reader, cpus, nccl, process};
use crate::mask::MaskRequest;
use crate::model::{Change, Code, CpuSet, Device, DeviceInfo, Env, Error, ErrorKind, Note, Result};
use crate::place::offer::{self, Offer};
use crate::place::{
    self, Bind, DeviceStates, LinkWidth, Peers, Pick, PickOptions, ProcessResources, Purpose, Request, RequestInputs,
    UnlistedDevices, bind, place,
};
use crate::text::{count_of, escaped, escaped_keeping_letters};
use crate::topology::transport;
use crate::{advice, sys};

/// Returns the CPUs that the calling thread may run on, as a list such as `0-7,64-71`.
///
/// [`PickOptions::cpus`] takes this format. Returns `None` if the affinity cannot be read, as on any system but Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().ok().map(|cpus| cpus.to_string())
}

impl List {
    /// Chooses this rank's devices from the visible ones, together with the CPUs and the memory that suit them.
    ///
    /// This method only chooses, and changes nothing in the process. Pass [`Pick::ordinal`] to the runtime, or use
    /// [`List::bind`] to get the variables for a child process.
    ///
    /// If the options have the [offers](PickOptions::offers) of all the node's ranks, the ranks are placed together.
    /// Otherwise this rank decides alone, from its local rank and the devices that it sees.
    ///
    /// ```
    /// match visdev::visible()?.pick(&visdev::PickOptions::new()) {
    ///     Ok(pick) => println!("local rank {} gets ordinal {:?}", pick.local_rank(), pick.ordinal()),
    ///     Err(refusal) => eprintln!("{refusal}"),
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Refused`](ErrorKind::Refused) if the list is empty, if ranks would share a device although the options do
    ///   not allow that, or if this rank cannot tell which of its devices is free.
    /// - [`UnknownList`](ErrorKind::UnknownList) if the list's certainty is `Unknown`.
    /// - [`Input`](ErrorKind::Input) if a variable of the launcher or of Kokkos is invalid.
    /// - [`Argument`](ErrorKind::Argument) if the options contradict each other or do not fit the node.
    /// - The errors of [`List::find`], if the options name devices.
    #[doc(alias = "visdev_pick_open")]
    pub fn pick(&self, options: &PickOptions) -> Result<Pick> {
        let Some(offer_lines) = &options.offers else {
            let request = self.request(options, Purpose::Pick)?;
            let placement = place(&request, request.assumed_peers(), &DeviceStates::default());
            return Ok(placement.map_err(|error| self.with_mask_mistake(error))?.own_pick());
        };
        let (request, offers) = self.request_and_offers(options, offer_lines)?;
        let placement = place(&request, Peers::Exchanged(&offers), &DeviceStates::default());
        Ok(placement.map_err(|error| self.with_mask_mistake(error))?.own_pick())
    }

    /// Adds the list's first mistake in a mask to a refusal. Such a mistake often explains why there are too few GPUs,
    /// and a program may print nothing but the error.
    fn with_mask_mistake(&self, error: Error) -> Error {
        match self.notes().iter().find(|note| note.is_problem() && note.fix().is_some()) {
            Some(note) if error.kind() == ErrorKind::Refused => {
                Error::new(error.kind(), format!("{error}; but first check this warning: {}", note.message()))
            }
            _ => error,
        }
    }

    /// Returns this rank's *offer*: one line of text that describes the devices and the CPUs that the rank can use.
    ///
    /// Gather the offers of all the node's ranks, for example with MPI, and pass them to [`PickOptions::offers`]. The
    /// format is private, and only the same version of visdev is sure to read it.
    ///
    /// ```
    /// # let gather = |own: String| [own];
    /// let (gpus, options) = (visdev::visible()?, visdev::PickOptions::new());
    /// // A rank that has no offer must still take part, so that no other rank waits for it.
    /// let offers = gather(gpus.offer(&options).unwrap_or_else(|error| format!("failed: {error}")));
    /// println!("{:?}", gpus.pick(&options.offers(offers)).map(|pick| pick.ordinal()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails as [`List::pick`] does, except that sharing is not checked until the offers are compared.
    #[doc(alias = "visdev_offer")]
    pub fn offer(&self, options: &PickOptions) -> Result<String> {
        Ok(self.request(options, Purpose::GroupPick)?.offer_line())
    }

    /// Returns the picks of all the ranks of a node. `ranks` is the number of those ranks.
    ///
    /// If the options have the ranks' [offers](PickOptions::offers), the plan is for those running ranks, and the
    /// caller's own pick in it is the one that [`List::pick`] returns. Otherwise the plan is a preview of what each
    /// rank would get if all the ranks saw this list. A preview ignores the launcher's variables. [`Plan`] has an
    /// example of each kind.
    ///
    /// ```
    /// match visdev::visible()?.plan(2, &visdev::PickOptions::new().policy(visdev::Policy::Spread)) {
    ///     Ok(plan) => print!("{plan}"),
    ///     Err(refusal) => eprintln!("{refusal}"),
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// - [`Refused`](ErrorKind::Refused) if ranks would share a device although the options do not allow that.
    /// - [`Argument`](ErrorKind::Argument) if `ranks` is 0, or differs from the number of offers.
    /// - The other errors of [`List::pick`] and, for a preview, those of [`List::locality`].
    #[doc(alias = "visdev_plan_open")]
    pub fn plan(&self, ranks: u32, options: &PickOptions) -> Result<Plan> {
        let Some(offer_lines) = &options.offers else {
            return self.preview(ranks, options, |_| DeviceStates::default());
        };
        if ranks == 0 || offer_lines.len() != ranks as usize {
            let ranks = count_of(ranks as usize, "rank");
            let offers = count_of(offer_lines.len(), "offer");
            return Err(Error::argument(format!("the plan is for {ranks}, but the options have {offers}")));
        }
        let (request, offers) = self.request_and_offers(options, offer_lines)?;
        let placement = place(&request, Peers::Exchanged(&offers), &DeviceStates::default())
            .map_err(|error| self.with_mask_mistake(error))?;
        Ok(Plan::new(self, placement.picks_of_running_ranks(), placement.notes()))
    }

    /// Returns the plan for ranks that are not running yet.
    ///
    /// `device_states` is a callback that receives the simulated ranks' offers, and returns which of their devices are
    /// claimed, busy or unusable.
    pub(crate) fn preview(
        &self,
        ranks: u32,
        options: &PickOptions,
        device_states: impl FnOnce(&[Offer]) -> DeviceStates,
    ) -> Result<Plan> {
        if ranks == 0 {
            return Err(Error::argument("a plan needs at least one rank"));
        }
        // A preview shows each rank's NICs, so it fails if none can be chosen.
        self.topology_with_nics()?;
        // The simulated ranks are new processes. They can be given masks of their own, and they have neither this
        // process's rank nor its CPU affinity.
        let options = options.clone().bind(options.bind.unwrap_or(Bind::Only));
        let mut env = self.env.clone();
        env.retain(|name| !place::is_launcher_variable(name));
        let resources = self.unbound_resources(&options);

        let request = self.resolve_request(&options, &env, resources, Purpose::Preview(ranks))?;
        let offers = request.preview_offers()?;
        let placement = place(&request, Peers::Exchanged(&offers), &device_states(&offers))?;
        Ok(Plan::new(self, placement.preview_picks(), placement.notes()))
    }

    /// Returns this rank's request, and the parsed offers of all the node's ranks.
    ///
    /// If both fail, the error about the offers normally comes first, so that all the ranks report the same error.
    fn request_and_offers(&self, options: &PickOptions, offer_lines: &[String]) -> Result<(Request<'_>, Vec<Offer>)> {
        let request = self.request(options, Purpose::GroupPick);
        let offers = parse_offers(offer_lines);
        match (request, offers) {
            (Ok(request), Ok(offers)) => Ok((request, offers)),
            // An empty offer says that a rank has failed, but not why. So a rank that has failed reports its own error.
            (Err(own_error), _) if offer_lines.iter().any(String::is_empty) => Err(own_error),
            (_, Err(offers_error)) => Err(offers_error),
            (Err(own_error), Ok(_)) => Err(own_error),
        }
    }

    /// Returns the placement request of this process, with its real environment and CPU affinity.
    pub(crate) fn request(&self, options: &PickOptions, purpose: Purpose) -> Result<Request<'_>> {
        self.resolve_request(options, &self.env, self.current_resources(options), purpose)
    }

    /// Gathers everything that place/ needs from the list, and resolves `options` against it.
    fn resolve_request<'a>(
        &'a self,
        options: &PickOptions,
        env: &'a Env,
        resources: ProcessResources,
        purpose: Purpose,
    ) -> Result<Request<'a>> {
        let inputs = RequestInputs {
            context: Context::new(&self.node, self.runtime, env, &self.prediction),
            topology: self.topology(),
            listed: self.devices_to_pick_from(),
            // A rank can use an unlisted device only if it gets a new mask, which only `Bind::Only` always writes.
            unlisted: if options.bind == Some(Bind::Only) {
                self.unlisted_devices()
            } else {
                UnlistedDevices::default()
            },
            // This callback reads only the kernel's files, and never starts a probe.
            read_links: &|cards| {
                let infos = Vec::from_iter(cards.iter().map(|card| &card.info));
                let links = (self.context().backend.read_links)(&mut Reader::new(&self.files), &infos);
                LinkWidth::among(cards, &links)
            },
            list_notes: &self.notes,
            resources,
        };
        Request::resolve(inputs, options, purpose)
    }

    /// Returns the list's devices, or an error if the list is empty or only a guess.
    fn devices_to_pick_from(&self) -> Result<&[Device]> {
        self.require_known("no device can be picked")?;
        if self.is_empty() {
            let message = format!("no GPU is visible to pick from{}", self.why_empty_suffix());
            return Err(Error::new(ErrorKind::Refused, message));
        }
        Ok(self)
    }

    /// Returns the devices that are not in the list, but that a new mask could show.
    ///
    /// These are the tiles of Intel cards that the list shows whole, and the spare MIG instances. A tile gets the
    /// ordinal of its card, and the spare instances are numbered on from the end of the list.
    fn unlisted_devices(&self) -> UnlistedDevices {
        let topology = self.topology();
        let make_device = |ordinal: usize, info: DeviceInfo| {
            let card = info.card_position(&self.node);
            let cached_location = card.and_then(|card| self.node.cards[card].location.as_ref());
            Device::new(ordinal, info, cached_location.unwrap_or(topology.location(card)))
        };
        let mut tiles = Vec::new();
        for card in self {
            let card_tiles = (self.context().backend.tiles)(&self.node, &card.info);
            tiles.extend(card_tiles.into_iter().map(|tile| make_device(card.ordinal(), tile)));
        }
        let spares = (self.len()..).zip(&self.spares).map(|(ordinal, spare)| make_device(ordinal, spare.clone()));
        UnlistedDevices { tiles, spare_instances: spares.collect() }
    }

    /// Returns the CPUs and the memory that this process's cgroup allows, as if the process had no CPU affinity.
    fn unbound_resources(&self, options: &PickOptions) -> ProcessResources {
        let topology = self.topology();
        let mut reader = Reader::new(&self.files);
        let mut cgroup_cpus = None;
        let mut cgroup_memory = None;
        // A root directory or a node file describes another node, where this process's cgroup means nothing.
        if self.files.is_own_node() {
            cgroup_cpus = options.ask_cpuset.and_then(|ask| ask()).or_else(|| process::cgroup_cpus(&mut reader));
            cgroup_memory = process::cgroup_memory(&mut reader);
        }
        ProcessResources {
            pid: std::process::id(),
            host: sys::host_name(),
            boot: cpus::boot_id(&mut reader),
            affinity: CpuSet::default(),
            is_bound: false,
            cpuset: cgroup_cpus.unwrap_or_else(|| topology.online.clone()),
            memory: cgroup_memory.unwrap_or_else(|| topology.memory.clone()),
            notes: Vec::from_iter(reader.take_io_error_note()),
        }
    }

    /// Returns the resources of this process, including its CPU affinity.
    ///
    /// The process counts as *bound* if its affinity leaves out a CPU that an unbound process would have. For example,
    /// in a cgroup with CPUs 0-63, the affinity 0-7 is bound and the affinity 0-63 is not.
    fn current_resources(&self, options: &PickOptions) -> ProcessResources {
        let mut resources = self.unbound_resources(options);
        match sys::affinity() {
            Ok(affinity) => resources.affinity = affinity,
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
            Err(error) => {
                let message =
                    format!("cannot read this process's CPU affinity, so the process counts as unbound: {error}");
                resources.notes.push(Note::warning(Code::NO_AFFINITY, message));
            }
        }
        let unbound_affinity = if self.files.is_own_node() {
            // Under `isolcpus`, no process starts with the isolated CPUs in its affinity.
            resources.cpuset.difference(&self.topology().isolated)
        } else {
            // The list is about another node, but the affinity is real, so compare it with the real cgroup.
            let own_files = FileSource::Live(PathBuf::new());
            let mut reader = Reader::new(&own_files);
            let allowed = process::cgroup_cpus(&mut reader).or_else(|| cpus::read_online_cpus(&mut reader));
            resources.notes.extend(reader.take_io_error_note());
            allowed.unwrap_or_default()
        };
        resources.is_bound = !resources.affinity.is_empty() && !unbound_affinity.is_subset(&resources.affinity);
        resources
    }

    /// Returns the environment variables that make a new process use the devices of `pick`.
    ///
    /// These are the variables that `visdev run` sets: the masks, and `VISDEV_ORDINAL` and the other variables that
    /// describe the pick. `bind` says which devices the masks leave visible, and in which order.
    ///
    /// # Errors
    /// - [`Argument`](ErrorKind::Argument) if the pick has a device that is not from this list.
    /// - [`Refused`](ErrorKind::Refused) if no mask can give the order that `bind` asks for.
    /// - The errors of [`List::narrow`].
    #[doc(alias = "visdev_bind")]
    pub fn bind(&self, pick: &Pick, bind: Bind) -> Result<Change> {
        self.check_pick_is_from_list(pick)?;
        if !pick.is_listed && bind != Bind::Only {
            return Err(bind::refusal(
                bind,
                "the pick has a tile or a MIG instance that needs a mask of its own; use the binding `only`",
            ));
        }
        let order = bind::visible_ordinals(pick, bind, self, self.runtime)?;
        // The runtime skips a GPU that does not work, so the numbers in the current masks would name other GPUs.
        let are_masks_stale = self.are_masks_stale || !pick.unusable.is_empty();
        let write_masks = |devices| {
            let request = MaskRequest { is_binding: true, are_masks_stale, ..self.mask_request(devices) };
            advice::normal_form(self.context(), &request)
        };
        let masks = if bind == Bind::Only || pick.devices().is_empty() {
            write_masks(pick.devices().iter().map(|device| &device.info).collect())?
        } else if bind == Bind::None && !are_masks_stale {
            Change::default()
        } else {
            write_masks(self.devices_for_mask(&order)?)?
        };
        Ok(bind::add_rank_variables(pick, bind, &order, masks, &self.env))
    }

    /// Returns the environment variables that make a new process use the NICs of `pick`.
    ///
    /// UCX gets the NICs of the picked devices, and `VISDEV_NIC` has their names. NCCL gets all the node's NICs that
    /// are [fit for traffic](crate::Nic::is_fit), since it needs the same list in every rank. If a transport's variable
    /// is already set, in the environment or in NCCL's configuration files, it is left as it is.
    ///
    /// # Errors
    /// - [`Argument`](ErrorKind::Argument) if the pick has a device that is not from this list.
    /// - The errors of [`List::locality`].
    #[doc(alias = "visdev_bind_nic")]
    pub fn bind_nic(&self, pick: &Pick) -> Result<Change> {
        self.check_pick_is_from_list(pick)?;
        let topology = self.topology_with_nics()?;
        let nccl_note = self.reason_to_leave_nccl_unset();
        let rank_nics: Vec<_> =
            pick.nics.iter().filter_map(|name| topology.nics.iter().find(|nic| nic.name == *name)).collect();
        let notes = topology.nic_notes_for(pick.devices().iter().map(|device| &device.info));
        Ok(transport::bind(&rank_nics, notes, &topology.nics, &self.env, nccl_note))
    }

    /// Returns a note if one of NCCL's configuration files sets `NCCL_IB_HCA`, or may set it.
    fn reason_to_leave_nccl_unset(&self) -> Option<Note> {
        let variable = transport::NCCL_IB_HCA;
        let mut reader = Reader::new(&self.files);
        if let Some(file) = nccl::read_setting(&mut reader, &self.env, variable).and_then(|setting| setting.file) {
            return Some(transport::kept_variable_note(variable, &format!("in {file}")));
        }
        // A file that could not be read just now may hold the site's choice, which NCCL will find.
        let io_error = reader.take_io_error_note()?;
        Some(Note::warning(Code::BAD_KERNEL_FILE, format!("{}, so {variable} is not set", io_error.message())))
    }

    /// Fails unless every device of `pick` is in this list, or is one of this list's unlisted devices.
    fn check_pick_is_from_list(&self, pick: &Pick) -> Result<()> {
        if pick.devices().iter().any(Device::is_hidden) {
            return Err(Error::argument(
                "the pick belongs to another rank, and has a device that this list does not show",
            ));
        }
        let unlisted = if pick.is_listed { UnlistedDevices::default() } else { self.unlisted_devices() };
        for device in pick.devices() {
            let is_in_list = self.get(device.ordinal()) == Some(device);
            if !is_in_list && !unlisted.iter().any(|other| other == device) {
                return Err(Error::argument("the pick was made from another list"));
            }
        }
        Ok(())
    }
}

/// Parses the offers that the caller has gathered. If any line reports a failure, the error describes the first one.
fn parse_offers(lines: &[String]) -> Result<Vec<Offer>> {
    let Some((local_rank, cause)) = offer::first_failure(lines) else { return offer::parse_lines(lines) };
    let mut message = format!("local rank {local_rank} got no device on {}", escaped(sys::host_name()));
    if let Some(cause) = cause {
        message = format!("{message}: {}", escaped_keeping_letters(cause));
    }
    Err(Error::new(ErrorKind::Refused, message))
}
