//! What a list gives a rank, and a whole node's ranks.

use std::io;
use std::path::PathBuf;

use super::List;
use crate::files::{Files, Reader, cgroup, processors};
use crate::model::{Code, CpuSet, Device, Env, Error, ErrorKind, Note, Result, Unit};
use crate::place::{self, Bind, Pick, PickOptions, Placer, Plan, Process, Rank, offer, sharing};
use crate::{sys, vendor};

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
        let process = self.unbound_process(&mut notes);
        self.placer_for(&options, &env, (rank, process), notes)?.imagine()
    }

    pub(crate) fn placer<'a>(&'a self, options: &'a PickOptions) -> Result<Placer<'a>> {
        let mut notes = Vec::new();
        let rank = Rank::new(options, &self.env, &mut notes)?;
        let process = self.process(&mut notes);
        self.placer_for(options, &self.env, (rank, process), notes)
    }

    fn placer_for<'a>(
        &'a self,
        options: &'a PickOptions,
        env: &'a Env,
        (rank, process): (Rank, Process),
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
        if let Some(spares) = self.spares.as_ref().filter(|_| !unlisted.is_empty() && rank.at_least() > 1) {
            notes.retain(|note| note.code != spares.warning || !note.is_complaint());
        }
        let topology = self.topology();
        notes.extend(topology.warnings.iter().cloned().chain(own_notes));
        let situation = vendor::situation(&self.machine.node, self.runtime, env, &self.prediction);
        Placer::new(situation, topology, options, (self, unlisted), (rank, process), notes)
    }

    /// What only a new mask can show: the tiles of cards that are one device each, with their cards' ordinals, and the
    /// instances that the runtime leaves unused, with the ordinals that follow the list's.
    pub(crate) fn unlisted_devices(&self) -> Vec<Device> {
        let (node, mut reader) = (&self.machine.node, Reader::new(&self.machine.files));
        let mut units: Vec<(Unit, usize)> = Vec::new();
        for card in self {
            units.extend(
                self.situation().backend.parts(node, &card.unit).into_iter().map(|tile| (tile, card.ordinal())),
            );
        }
        units.extend(self.spares.iter().flat_map(|spares| spares.units.clone()).zip(self.len()..));
        let device = |(unit, ordinal): (Unit, usize)| {
            let site = unit.card(node).map(|card| self.machine.site(&mut reader, card));
            Device::new(ordinal, unit, site)
        };
        units.into_iter().map(device).collect()
    }

    /// A root and a node file stand for another node, on which this process's cgroup means nothing.
    fn unbound_process(&self, notes: &mut Vec<Note>) -> Process {
        let (topology, mut reader) = (self.topology(), Reader::new(&self.machine.files));
        let is_here = reader.is_own_node();
        let (cpus, memory) =
            if is_here { (cgroup::cpus(&mut reader), cgroup::memory(&mut reader)) } else { (None, None) };
        let boot = processors::boot_id(&mut reader);
        notes.extend(reader.mishap_note());
        Process {
            id: std::process::id(),
            host: sys::host_name(),
            boot,
            affinity: CpuSet::default(),
            is_bound: false,
            cpus: cpus.unwrap_or_else(|| topology.online.clone()),
            memory: memory.unwrap_or_else(|| topology.memory.clone()),
        }
    }

    fn process(&self, notes: &mut Vec<Note>) -> Process {
        let process = self.unbound_process(notes);
        let affinity = sys::affinity().unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::Unsupported {
                let message =
                    format!("the kernel does not tell this process its CPUs, so it counts as unbound: {error}");
                notes.push(Note::warning(Code::NO_AFFINITY, message));
            }
            CpuSet::default()
        });
        // Even on another node, it is the real cgroup that tells whether the process is bound.
        let allowed = if Reader::new(&self.machine.files).is_own_node() {
            process.cpus.clone()
        } else {
            let own_files = Files::Live(PathBuf::new());
            let mut reader = Reader::new(&own_files);
            let allowed = cgroup::cpus(&mut reader).or_else(|| processors::online(&mut reader));
            notes.extend(reader.mishap_note());
            allowed.unwrap_or_default()
        };
        Process { is_bound: !affinity.is_empty() && !allowed.without(&affinity).is_empty(), affinity, ..process }
    }
}
