//! What a list gives a rank: a device, the variables that bind it, and a NIC.
//! This reads what `place` and `fabric` need.

use super::List;
use crate::fabric::{Layout, Locality, transport};
use crate::files::{Reader, nic, topology_file};
use crate::model::{Card, Certainty, Change, CpuSet, Error, ErrorKind, Note, Result, Site};
use crate::place::{Bind, Offer, Pick, PickOptions, Policy, Process, Rank};
use crate::{place, sys, vendor};

/// The CPUs that the calling thread may run on, as [`PickOptions::cpus`] takes them. `None` off Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().map(|cpus| cpus.to_string())
}

impl List {
    /// Chooses this rank's device among the visible ones.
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
    /// [`Refused`](ErrorKind::Refused) if the list is empty or ranks are sure to share a device;
    /// [`UnknownList`](ErrorKind::UnknownList); [`Input`](ErrorKind::Input) for a bad launcher or Kokkos variable;
    /// [`Argument`](ErrorKind::Argument) for options that do not fit; and those of [`List::find`].
    #[doc(alias = "visdev_pick_open")]
    pub fn pick(&self, options: &PickOptions) -> Result<Pick> {
        let rank = Rank::new(options, &self.env)?;
        self.require_known("no device can be picked")?;
        if self.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("no GPU is visible to pick from{}", self.reason())));
        }
        let (mut card_cpus, mut affinity) = (Vec::new(), CpuSet::default());
        let mut notes = self.notes.clone();
        if options.policy == Policy::Closest {
            let mut reader = Reader::new(&self.machine.files);
            card_cpus = self.machine.for_each_card(&mut reader, self, |_, _, site| site.cpus.clone());
            notes.extend(mishap_note(&mut reader));
            affinity = sys::affinity().unwrap_or_default();
        }
        let node = &self.machine.node;
        let node_devices = place::node_devices(node, self.vendor(), self, self.prediction.counts_cards);
        let offer = Offer { runtime: self.runtime, devices: self, notes: &notes, node, node_devices, card_cpus };
        let process = Process { id: std::process::id(), host: sys::host_name(), affinity };
        place::choose(&offer, rank, options, &self.env, process)
    }

    /// The variables that `visdev run` sets for a pick from this list, `VISDEV_ORDINAL` among them.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) for another list's pick, and those of [`List::narrow`].
    #[doc(alias = "visdev_bind")]
    pub fn bind(&self, pick: &Pick, bind: Bind) -> Result<Change> {
        let ordinal = self.ordinal_of(pick)?;
        Ok(match bind {
            Bind::Only => place::bind::alone(pick, self.narrow(&[ordinal])?, &self.env),
            Bind::None => place::bind::among_peers(pick),
        })
    }

    /// The variables that point UCX, NCCL and libfabric at the picked device's NIC. Those already set are kept.
    ///
    /// # Errors
    /// [`Argument`](ErrorKind::Argument) for another list's pick, and those of [`List::locality`].
    #[doc(alias = "visdev_bind_nic")]
    pub fn bind_nic(&self, pick: &Pick) -> Result<Change> {
        let ordinal = self.ordinal_of(pick)?;
        Ok(transport::bind(self.locality()?, ordinal, &self.env))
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
    /// [`Input`](ErrorKind::Input) for a missing or broken topology file;
    /// [`NotFound`](ErrorKind::NotFound) if the NIC filter matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        self.locality.get_or_init(|| Box::new(self.read_locality())).as_ref().map_err(Clone::clone)
    }

    fn read_locality(&self) -> Result<Locality> {
        let mut reader = Reader::new(&self.machine.files);
        let mut notes = Vec::new();
        let adapters = nic::adapters(&mut reader, &mut notes);
        let route =
            |reader: &mut Reader, card: &Card, site: &Site| Some((card.pci, nic::route(reader, card.pci, site.numa)));
        let routes = self.machine.for_each_card(&mut reader, self, route);
        let mut layout = Layout::new(routes, adapters, self.nic_filter.as_deref())?;
        if !self.is_empty() && !layout.has_switches() {
            match topology_file::read(&mut reader, &self.env, vendor::topology_file())? {
                Some(overlay) => notes.push(layout.apply(&overlay)),
                None => notes.extend(layout.flat_note()),
            }
        }
        let mut certainty = self.certainty;
        if let Some(note) = mishap_note(&mut reader) {
            certainty = certainty.weakest(Certainty::Assumed);
            notes.push(note);
        }
        Ok(Locality::new(layout, notes, &self.machine.node, self, &self.notes, certainty))
    }

    fn ordinal_of(&self, pick: &Pick) -> Result<usize> {
        let ordinal = pick.device().ordinal();
        if self.get(ordinal) != Some(pick.device()) {
            return Err(Error::argument("the pick was made from another list"));
        }
        Ok(ordinal)
    }
}

/// The warning that a system error hid something that was read after the list was made.
fn mishap_note(reader: &mut Reader) -> Option<Note> {
    let mut doubts = Vec::new();
    reader.doubt_mishaps(&mut doubts);
    doubts.pop().map(|doubt| doubt.note)
}
