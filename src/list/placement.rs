//! What a list gives a rank, and a whole node's ranks.

use std::io;
use std::path::PathBuf;

use super::List;
use crate::backend::Context;
use crate::files::{Files, Reader, cpus, process};
use crate::model::{Code, CpuSet, Device, DeviceInfo, Env, Error, ErrorKind, Note, Result};
use crate::place::{self, Bind, Pick, PickOptions, Placer, Plan, Rank, Resources, offer, sharing};
use crate::sys;

/// The CPUs that the calling thread may run on, as [`PickOptions::cpus`] takes them. `None` off Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().ok().map(|cpus| cpus.to_string())
}

impl List {
    /// Chooses this rank's devices among the visible ones, with its CPUs and memory.
    ///
    /// Unless the options have the other ranks' [offers](PickOptions::offers), it goes by its local rank and by what it
    /// sees itself.
    ///
    /// ```
    /// match visdev::visible()?.pick(&visdev::PickOptions::new()) {
    ///     Ok(pick) => println!("local rank {} gets ordinal {}", pick.local_rank(), pick.device().ordinal()),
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
        let placer = self.placer(options)?;
        let Some(lines) = &options.offers else { return placer.alone(&[], false) };
        match lines.iter().position(String::is_empty) {
            Some(failed) => Err(sharing::no_device(failed)),
            None => placer.together(&offer::read(lines)?, &[]),
        }
    }

    /// One line that tells the other local ranks what this one can take. Gather all of theirs, as over MPI, and hand
    /// them to [`PickOptions::offers`]. Only the same version of visdev is sure to read it.
    ///
    /// ```
    /// # let gather = |own: String| [own];
    /// let (gpus, options) = (visdev::visible()?, visdev::PickOptions::new());
    /// // A rank that has no offer still takes part, so that none is left waiting.
    /// let offers = gather(gpus.offer(&options).unwrap_or_default());
    /// println!("{:?}", gpus.pick(&options.offers(offers)).map(|pick| pick.device().ordinal()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`List::pick`], except that nothing is refused for sharing yet.
    #[doc(alias = "visdev_offer")]
    pub fn offer(&self, options: &PickOptions) -> Result<String> {
        let mut options = options.clone();
        options.is_for_offer = true;
        self.placer(&options)?.offer_line()
    }

    /// What each of `ranks` ranks would get if all saw this list. No launcher's variables are read.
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
        if ranks == 0 {
            return Err(Error::argument("a plan needs at least one rank"));
        }
        self.topology_with_nics()?;
        let (options, mut env) = (options.clone().bind(options.bind.unwrap_or(Bind::Only)), self.env.clone());
        env.retain(|name| !place::is_launcher_variable(name));
        let (rank, mut notes) = (Rank { is_numbered: true, local_size: Some(ranks), ..Rank::default() }, Vec::new());
        let resources = self.unbound_resources(&mut notes);
        self.placer_for(&options, &env, (rank, resources), notes)?.imagine()
    }

    pub(crate) fn placer<'a>(&'a self, options: &'a PickOptions) -> Result<Placer<'a>> {
        let mut notes = Vec::new();
        let rank = Rank::new(options, &self.env, &mut notes)?;
        let resources = self.resources(&mut notes);
        self.placer_for(options, &self.env, (rank, resources), notes)
    }

    fn placer_for<'a>(
        &'a self,
        options: &'a PickOptions,
        env: &'a Env,
        (rank, resources): (Rank, Resources),
        own_notes: Vec<Note>,
    ) -> Result<Placer<'a>> {
        let mut notes = Vec::new();
        if options.devices_per_rank != Some(0) {
            self.require_known("no device can be picked")?;
            if self.is_empty() {
                return Err(Error::new(ErrorKind::Refused, format!("no GPU is visible to pick from{}", self.reason())));
            }
            notes.clone_from(&self.notes);
        }
        let unlisted = if options.bind == Some(Bind::Only) { self.unlisted_devices() } else { Vec::new() };
        // That the runtime leaves instances unused is no fault once ranks are dealt one each.
        if !self.spares.is_empty() && !unlisted.is_empty() && rank.at_least() > 1 {
            notes.retain(|note| note.code != Code::MIG_ENABLED || !note.is_problem());
        }
        let topology = self.topology();
        notes.extend(topology.warnings.iter().cloned().chain(own_notes));
        let context = Context::new(&self.node, self.runtime, env, &self.prediction);
        Placer::new(context, topology, options, (self, unlisted), (rank, resources), notes)
    }

    /// What only a new mask can show: the tiles of cards that are one device each, with their cards' ordinals, and the
    /// instances that the runtime leaves unused, with the ordinals that follow the list's.
    pub(crate) fn unlisted_devices(&self) -> Vec<Device> {
        let topology = self.topology();
        let device = |(info, ordinal): (DeviceInfo, usize)| {
            let card = info.card(&self.node);
            let location = card.and_then(|card| self.node.cards[card].location.as_ref());
            Device::new(ordinal, info, location.unwrap_or(topology.location(card)))
        };
        let mut unlisted = Vec::new();
        for card in self {
            let tiles = self.context().backend.tiles(&self.node, &card.info);
            unlisted.extend(tiles.into_iter().map(|tile| (tile, card.ordinal())));
        }
        unlisted.extend(self.spares.iter().cloned().zip(self.len()..));
        unlisted.into_iter().map(device).collect()
    }

    /// A root and a node file stand for another node, on which this process's cgroup means nothing.
    fn unbound_resources(&self, notes: &mut Vec<Note>) -> Resources {
        let (topology, mut reader) = (self.topology(), Reader::new(&self.files));
        let is_here = self.files.is_own_node();
        let (cpus, memory) = if is_here {
            (process::cgroup_cpus(&mut reader), process::cgroup_memory(&mut reader))
        } else {
            (None, None)
        };
        let boot = cpus::boot_id(&mut reader);
        notes.extend(reader.io_error_note());
        Resources {
            id: std::process::id(),
            host: sys::host_name(),
            boot,
            affinity: CpuSet::default(),
            is_bound: false,
            cpus: cpus.unwrap_or_else(|| topology.online.clone()),
            memory: memory.unwrap_or_else(|| topology.memory.clone()),
        }
    }

    fn resources(&self, notes: &mut Vec<Note>) -> Resources {
        let resources = self.unbound_resources(notes);
        let affinity = sys::affinity().unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::Unsupported {
                let message =
                    format!("the kernel does not tell this process its CPUs, so it counts as unbound: {error}");
                notes.push(Note::warning(Code::NO_AFFINITY, message));
            }
            CpuSet::default()
        });
        // Even on another node, it is the real cgroup that tells whether the process is bound.
        let allowed = if self.files.is_own_node() {
            resources.cpus.clone()
        } else {
            let own_files = Files::Live(PathBuf::new());
            let mut reader = Reader::new(&own_files);
            let allowed = process::cgroup_cpus(&mut reader).or_else(|| cpus::online(&mut reader));
            notes.extend(reader.io_error_note());
            allowed.unwrap_or_default()
        };
        Resources { is_bound: !affinity.is_empty() && !allowed.without(&affinity).is_empty(), affinity, ..resources }
    }
}
