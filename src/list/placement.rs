//! A list's picks and plans. This file gathers what placement needs from the list and from the process, and `place/`
//! does the rest.

use std::io;
use std::path::PathBuf;

use super::{List, Plan};
use crate::backend::Context;
use crate::files::{Files, Reader, cpus, process};
use crate::model::{Code, CpuSet, Device, DeviceInfo, Env, Error, ErrorKind, Note, Result};
use crate::place::offer::{self, Offer};
use crate::place::{
    self, Bind, DeviceStates, Inputs, LinkWidth, Peers, Pick, PickOptions, Purpose, Request, Resources, Unlisted, place,
};
use crate::sys;
use crate::text::{count_of, escaped, escaped_keeping_letters};

/// The CPUs that the calling thread may run on, as [`PickOptions::cpus`] takes them. `None` off Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().ok().map(|cpus| cpus.to_string())
}

impl List {
    /// Chooses this rank's devices among the visible ones, with its CPUs and memory.
    ///
    /// If the options have the other ranks' [offers](PickOptions::offers), the node's ranks are placed together.
    /// Otherwise the rank decides alone, from its local rank and the devices that it sees.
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
    /// [`Refused`](crate::ErrorKind::Refused) if the list is empty, or ranks would share a device, or this one cannot
    /// know which of its devices is free;
    /// [`UnknownList`](crate::ErrorKind::UnknownList); [`Input`](crate::ErrorKind::Input) for a bad launcher or Kokkos variable;
    /// [`Argument`](crate::ErrorKind::Argument) for options that do not fit; and those of [`List::find`].
    #[doc(alias = "visdev_pick_open")]
    pub fn pick(&self, options: &PickOptions) -> Result<Pick> {
        let Some(lines) = &options.offers else {
            let request = self.request(options, Purpose::Pick)?;
            return Ok(place(&request, request.assumed_peers(), &DeviceStates::default())?.own_pick());
        };
        let (request, offers) = self.request_and_offers(options, lines)?;
        Ok(place(&request, Peers::Exchanged(&offers), &DeviceStates::default())?.own_pick())
    }

    /// One line that tells the other local ranks what this one can take. Gather all of theirs, as over MPI, and hand
    /// them to [`PickOptions::offers`]. Only the same version of visdev is sure to read it.
    ///
    /// ```
    /// # let gather = |own: String| [own];
    /// let (gpus, options) = (visdev::visible()?, visdev::PickOptions::new());
    /// // A rank that has no offer still takes part, so that none is left waiting.
    /// let offers = gather(gpus.offer(&options).unwrap_or_else(|error| format!("failed: {error}")));
    /// println!("{:?}", gpus.pick(&options.offers(offers)).map(|pick| pick.ordinal()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`List::pick`], except that nothing is refused for sharing yet.
    #[doc(alias = "visdev_offer")]
    pub fn offer(&self, options: &PickOptions) -> Result<String> {
        Ok(self.request(options, Purpose::GroupPick)?.offer_line())
    }

    /// The picks of a node's `ranks` ranks.
    ///
    /// If the options have the ranks' [offers](PickOptions::offers), these are the real ranks, and the caller's own pick
    /// is what [`List::pick`] gives. [`Plan`] has an example. Otherwise the plan is a preview of what each rank would get
    /// if all saw this list, and no launcher's variables are read.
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
    /// [`Refused`](crate::ErrorKind::Refused) if ranks would share a device and may not; otherwise as [`List::pick`]
    /// and [`List::locality`].
    #[doc(alias = "visdev_plan_open")]
    pub fn plan(&self, ranks: u32, options: &PickOptions) -> Result<Plan> {
        match &options.offers {
            Some(lines) if ranks > 0 && lines.len() == ranks as usize => self.plan_of_real_ranks(lines, options),
            Some(lines) => {
                let (ranks, offers) = (count_of(ranks as usize, "rank"), count_of(lines.len(), "offer"));
                Err(Error::argument(format!("the plan is for {ranks}, but the options have {offers}")))
            }
            None => self.preview(ranks, options, |_| DeviceStates::default()),
        }
    }

    fn plan_of_real_ranks(&self, lines: &[String], options: &PickOptions) -> Result<Plan> {
        let (request, offers) = self.request_and_offers(options, lines)?;
        let placement = place(&request, Peers::Exchanged(&offers), &DeviceStates::default())?;
        Ok(Plan::new(self, placement.real_picks(), placement.notes()))
    }

    /// The plan of ranks that are not running. `states` gives the states of the devices in their offers.
    pub(crate) fn preview(
        &self,
        ranks: u32,
        options: &PickOptions,
        states: impl FnOnce(&[Offer]) -> DeviceStates,
    ) -> Result<Plan> {
        if ranks == 0 {
            return Err(Error::argument("a plan needs at least one rank"));
        }
        self.topology_with_nics()?;
        let (options, mut env) = (options.clone().bind(options.bind.unwrap_or(Bind::Only)), self.env.clone());
        env.retain(|name| !place::is_launcher_variable(name));
        let request = self.resolve(&options, &env, self.unbound_resources(&options), Purpose::Preview(ranks))?;
        let offers = request.preview_offers()?;
        let placement = place(&request, Peers::Exchanged(&offers), &states(&offers))?;
        Ok(Plan::new(self, placement.preview_picks(), placement.notes()))
    }

    fn request_and_offers(&self, options: &PickOptions, lines: &[String]) -> Result<(Request<'_>, Vec<Offer>)> {
        match (self.request(options, Purpose::GroupPick), read_offers(lines)) {
            // An empty offer carries no cause, so the rank that has failed reports its own.
            (Err(own_cause), _) if lines.iter().any(String::is_empty) => Err(own_cause),
            (request, offers) => offers.and_then(|offers| Ok((request?, offers))),
        }
    }

    /// The request of this process.
    pub(crate) fn request(&self, options: &PickOptions, purpose: Purpose) -> Result<Request<'_>> {
        self.resolve(options, &self.env, self.resources(options), purpose)
    }

    fn resolve<'a>(
        &'a self,
        options: &PickOptions,
        env: &'a Env,
        resources: Resources,
        purpose: Purpose,
    ) -> Result<Request<'a>> {
        let inputs = Inputs {
            context: Context::new(&self.node, self.runtime, env, &self.prediction),
            topology: self.topology(),
            listed: self.devices_to_pick_from(),
            // Only the binding `only` writes a mask that can show such a device.
            unlisted: if options.bind == Some(Bind::Only) { self.unlisted_devices() } else { Unlisted::default() },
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

    fn devices_to_pick_from(&self) -> Result<&[Device]> {
        self.require_known("no device can be picked")?;
        if self.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("no GPU is visible to pick from{}", self.reason())));
        }
        Ok(self)
    }

    /// The devices that only a new mask can show.
    pub(crate) fn unlisted_devices(&self) -> Unlisted {
        let topology = self.topology();
        let device = |ordinal: usize, info: DeviceInfo| {
            let card = info.card(&self.node);
            let location = card.and_then(|card| self.node.cards[card].location.as_ref());
            Device::new(ordinal, info, location.unwrap_or(topology.location(card)))
        };
        let mut tiles = Vec::new();
        for card in self {
            let of_card = (self.context().backend.tiles)(&self.node, &card.info);
            tiles.extend(of_card.into_iter().map(|tile| device(card.ordinal(), tile)));
        }
        let spares = (self.len()..).zip(&self.spares).map(|(ordinal, instance)| device(ordinal, instance.clone()));
        Unlisted { tiles, spare_instances: spares.collect() }
    }

    /// The resources of a process that is not bound to any CPUs.
    fn unbound_resources(&self, options: &PickOptions) -> Resources {
        let (topology, mut reader) = (self.topology(), Reader::new(&self.files));
        // A root and a node file stand for another node, on which this process's cgroup means nothing.
        let (cpus, memory) = if self.files.is_own_node() {
            let cpus = options.ask_cpuset.and_then(|ask| ask()).or_else(|| process::cgroup_cpus(&mut reader));
            (cpus, process::cgroup_memory(&mut reader))
        } else {
            (None, None)
        };
        Resources {
            id: std::process::id(),
            host: sys::host_name(),
            boot: cpus::boot_id(&mut reader),
            affinity: CpuSet::default(),
            is_bound: false,
            cpus: cpus.unwrap_or_else(|| topology.online.clone()),
            memory: memory.unwrap_or_else(|| topology.memory.clone()),
            notes: Vec::from_iter(reader.io_error_note()),
        }
    }

    fn resources(&self, options: &PickOptions) -> Resources {
        let mut resources = self.unbound_resources(options);
        let affinity = sys::affinity().unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::Unsupported {
                let message =
                    format!("the kernel does not tell this process its CPUs, so it counts as unbound: {error}");
                resources.notes.push(Note::warning(Code::NO_AFFINITY, message));
            }
            CpuSet::default()
        });
        // Even on another node, it is the real cgroup that tells whether the process is bound.
        let allowed = if self.files.is_own_node() {
            // Under `isolcpus`, no process starts with the isolated CPUs in its affinity.
            resources.cpus.difference(&self.topology().isolated)
        } else {
            let own_files = Files::Live(PathBuf::new());
            let mut reader = Reader::new(&own_files);
            let allowed = process::cgroup_cpus(&mut reader).or_else(|| cpus::online(&mut reader));
            resources.notes.extend(reader.io_error_note());
            allowed.unwrap_or_default()
        };
        Resources { is_bound: !affinity.is_empty() && !allowed.difference(&affinity).is_empty(), affinity, ..resources }
    }
}

/// Reads the offers that the caller has gathered. If one rank has failed, all fail with the same message.
fn read_offers(lines: &[String]) -> Result<Vec<Offer>> {
    let Some((rank, cause)) = offer::first_failure(lines) else { return offer::read(lines) };
    let who = format!("local rank {rank} got no device on {}", escaped(sys::host_name()));
    let message = cause.map_or(who.clone(), |cause| format!("{who}: {}", escaped_keeping_letters(cause)));
    Err(Error::new(ErrorKind::Refused, message))
}
