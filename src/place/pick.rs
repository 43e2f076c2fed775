//! One device for this rank.

use super::closest::{self, Neighbourhood};
use super::kokkos;
use super::launcher::{self, Ranks};
use super::selector::Selector;
use crate::advice::selector_note;
use crate::error::{Error, ErrorKind, Result};
use crate::list::List;
use crate::model::code::Code;
use crate::model::cpus::CpuSet;
use crate::model::device::Device;
use crate::model::note::Note;
use crate::model::sort::Arrange;
use crate::model::text::{Text, counted, quoted, visible};
use crate::model::words::{Launcher, Policy, Severity};
use crate::sys;

/// How [`List::pick`] chooses.
#[derive(Clone, Debug, Default)]
pub struct PickOptions {
    policy: Policy,
    devices: Option<Vec<Selector>>,
    share: bool,
    local_rank: Option<u32>,
    local_size: Option<u32>,
    cpus: Option<String>,
}

impl PickOptions {
    /// Round robin over all visible devices, by the launcher's local rank, refusing to share.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rule for choosing.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Chooses among these visible devices, in this order: an explicit map, or a single device.
    #[must_use]
    pub fn devices(self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        Self { devices: Some(selectors.into_iter().collect()), ..self }
    }

    /// Lets ranks share a device.
    #[must_use]
    pub fn share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// This rank's number on its node, in place of the launcher's. The launcher's local size is then not used either.
    #[must_use]
    pub fn local_rank(self, rank: u32) -> Self {
        Self { local_rank: Some(rank), ..self }
    }

    /// The number of ranks on this node, in place of the launcher's.
    #[must_use]
    pub fn local_size(self, size: u32) -> Self {
        Self { local_size: Some(size), ..self }
    }

    /// The CPUs for [`Policy::Closest`], as in `0-7,64-71`, in place of the calling thread's affinity.
    ///
    /// Give every local rank's, in order and parted by `;`, and the ranks are placed together, without collisions.
    #[must_use]
    pub fn cpus(self, cpus: impl Into<String>) -> Self {
        Self { cpus: Some(cpus.into()), ..self }
    }
}

/// A rank's device, and the rank's place in its job.
#[derive(Clone, Debug)]
pub struct Pick {
    device: Device,
    pub(crate) host: Text,
    ranks: Ranks,
    node_devices: usize,
    pub(super) policy: Policy,
    pub(crate) notes: Vec<Note>,
}

impl Pick {
    /// The device. Its ordinal is the one to give the runtime.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The node's host name.
    pub fn host(&self) -> &str {
        self.host.as_str()
    }

    /// Where the local rank came from. `None` if the caller gave it, or if there is no launcher.
    pub fn launcher(&self) -> Option<Launcher> {
        self.ranks.launcher
    }

    /// The rank's number on its node.
    pub fn local_rank(&self) -> u32 {
        self.ranks.local_rank
    }

    /// The number of ranks on the node.
    pub fn local_size(&self) -> Option<u32> {
        self.ranks.local_size
    }

    /// The rank's number in the job.
    pub fn rank(&self) -> Option<u32> {
        self.ranks.rank
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> Option<u32> {
        self.ranks.size
    }

    /// How many such devices the whole node has, hidden ones too.
    pub fn node_devices(&self) -> usize {
        self.node_devices
    }

    /// The list's notes, then the pick's own.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

/// Whether two [keys](Device::key) from one host are the same device, or a card and a part of it.
///
/// ```
/// assert!(visdev::keys_collide("0000:18:00.0", "0000:18:00.0/1"));
/// assert!(!visdev::keys_collide("0000:18:00.0/0", "0000:18:00.0/1"));
/// ```
pub fn keys_collide(one: &str, other: &str) -> bool {
    one.strip_prefix(other)
        .or_else(|| other.strip_prefix(one))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The CPUs that the calling thread may run on, as [`PickOptions::cpus`] takes them. `None` off Linux.
pub fn affinity() -> Option<String> {
    sys::affinity().map(|cpus| CpuSet::from_cpus(cpus).text())
}

impl List {
    /// Chooses this rank's device among the visible ones.
    ///
    /// ```
    /// # use visdev::{NodeFile, PickOptions, Query};
    /// let env = [("ROCR_VISIBLE_DEVICES", "4,5,6,7"), ("MPI_LOCALRANKID", "1"), ("MPI_LOCALNRANKS", "4")];
    /// let gpus = Query::new().node(NodeFile::open("example:amd")?).env(env).run()?;
    /// let pick = gpus.pick(&PickOptions::new())?;
    /// assert_eq!((pick.device().ordinal(), pick.device().index()), (1, Some(5)));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Refused`](ErrorKind::Refused) if the list is empty or ranks are sure to share a device;
    /// [`UnknownList`](ErrorKind::UnknownList); [`Input`](ErrorKind::Input) for a bad launcher or Kokkos variable;
    /// [`Argument`](ErrorKind::Argument) for options that do not fit; and those of [`List::find`].
    #[doc(alias = "visdev_pick_open")]
    pub fn pick(&self, options: &PickOptions) -> Result<Pick> {
        let mut notes = self.notes().to_vec();
        let ranks = self.ranks(options, &mut notes)?;
        let cpus = options.cpus.as_deref().map(parse_cpus).transpose()?;
        self.require_known("no device can be picked")?;
        if self.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("no GPU is visible to pick from{}", self.reason())));
        }
        let candidates = self.candidates(options)?;
        let (rank, count) = (ranks.local_rank as usize, candidates.len());
        let at = match options.policy {
            Policy::RoundRobin => rank % count,
            Policy::Block => {
                let missing = || Error::argument("the block policy needs the local size, which no launcher gave");
                let size = ranks.local_size.or((rank == 0).then_some(1)).ok_or_else(missing)?;
                (rank as u64 * count as u64 / u64::from(size).max(count as u64)) as usize
            }
            Policy::Closest => self.closest(&candidates, cpus, rank, &mut notes)?,
            Policy::Kokkos => kokkos::choose(&self.env, count, ranks.local_rank, std::process::id())?,
        };
        let node_devices = self.node_devices();
        if !options.share {
            notes.extend(check_sharing(ranks, candidates.clone(), node_devices)?);
        }
        self.warn_of_filters(options.policy, &mut notes);
        let (device, host) = (self[candidates[at]].clone(), Text::new(visible(sys::host_name())));
        Ok(Pick { device, host, ranks, node_devices, policy: options.policy, notes })
    }

    fn ranks(&self, options: &PickOptions, notes: &mut Vec<Note>) -> Result<Ranks> {
        let mut ranks = match options.local_rank {
            Some(local_rank) => {
                let job = launcher::detect(&self.env, &mut Vec::new()).unwrap_or_default();
                Ranks { launcher: None, local_rank, local_size: None, ..job }
            }
            None => launcher::detect(&self.env, notes)?,
        };
        if options.policy == Policy::Kokkos && options.local_rank.is_none() {
            let theirs = kokkos::ranks(&self.env)?.unwrap_or_default();
            if theirs.local_rank != ranks.local_rank {
                let message = format!("{ranks}, but Kokkos goes by local rank {}", theirs.local_rank);
                notes.push(Note::warning(Code::LaunchersDisagree, message));
                ranks = theirs;
            }
        }
        ranks.local_size = options.local_size.or(ranks.local_size);
        match ranks.local_size.filter(|&size| ranks.local_rank >= size) {
            Some(size) => Err(Error::argument(format!(
                "the local rank is {}, but the local size is only {size}",
                ranks.local_rank
            ))),
            None => Ok(ranks),
        }
    }

    /// The ordinals that the policy chooses among: at least one, perhaps with repeats.
    fn candidates(&self, options: &PickOptions) -> Result<Vec<usize>> {
        match (&options.devices, options.policy) {
            (Some(_), Policy::Kokkos) => {
                Err(Error::argument(format!("the kokkos policy takes its devices from {}", kokkos::VISIBLE)))
            }
            (None, Policy::Kokkos) => kokkos::candidates(&self.env, self.len()),
            (Some(selectors), _) if selectors.is_empty() => {
                Err(Error::argument("the list of devices to pick from is empty"))
            }
            (Some(selectors), _) => selectors.iter().map(|selector| self.find(selector).map(Device::ordinal)).collect(),
            (None, _) => Ok((0..self.len()).collect()),
        }
    }

    fn closest(
        &self,
        candidates: &[usize],
        cpus: Option<Vec<CpuSet>>,
        rank: usize,
        notes: &mut Vec<Note>,
    ) -> Result<usize> {
        let devices: Vec<Neighbourhood> =
            candidates.iter().map(|&ordinal| Neighbourhood::of(self, &self[ordinal].unit)).collect();
        let cpus = cpus.unwrap_or_else(|| vec![CpuSet::from_cpus(sys::affinity().unwrap_or_default())]);
        let (own, at) = match &cpus[..] {
            [own] => (own, closest::alone(&devices, own, rank)),
            all if rank < all.len() => (&all[rank], closest::together(&devices, all)[rank]),
            all => {
                return Err(Error::argument(format!(
                    "CPUs are given for {} ranks, but the local rank is {rank}",
                    all.len()
                )));
            }
        };
        if !closest::is_near(&devices[at], own) {
            let message = format!("no free GPU is near CPUs {}, so this rank takes a far one", quoted(own.text()));
            notes.push(Note::warning(Code::NoNearGpu, message));
        }
        Ok(at)
    }

    /// A filter above the runtime's makes the picked ordinal mean another device.
    fn warn_of_filters(&self, policy: Policy, notes: &mut Vec<Note>) {
        notes.retain(|note| note.code != Code::FiltersAgain);
        notes.extend(selector_note(self.runtime, &self.env).map(|note| Note { severity: Severity::Warning, ..note }));
        if let Some(value) = self.env.get(kokkos::VISIBLE).filter(|_| policy != Policy::Kokkos) {
            let message = format!(
                "{} is {}, so Kokkos filters the list again; unset it, or use the kokkos policy",
                kokkos::VISIBLE,
                quoted(value)
            );
            notes.push(Note::warning(Code::FiltersAgain, message).about(kokkos::VISIBLE));
        }
    }
}

pub(crate) fn parse_cpus(text: &str) -> Result<Vec<CpuSet>> {
    let one = |list: &str| {
        let refusal =
            || Error::argument(format!("{} is no list of CPUs such as 0-7,64-71 (the highest is 65535)", quoted(list)));
        CpuSet::parse(list.trim()).filter(|cpus| !cpus.is_empty()).ok_or_else(refusal)
    };
    text.split(';').map(one).collect()
}

/// Refuses where sharing is certain. Where devices are hidden, the scheduler may have given each rank its own.
fn check_sharing(ranks: Ranks, mut candidates: Vec<usize>, node_devices: usize) -> Result<Option<Note>> {
    candidates.arrange();
    candidates.dedup();
    let at_least = ranks.local_size.unwrap_or(ranks.local_rank.saturating_add(1)) as usize;
    if at_least <= candidates.len() {
        return Ok(None);
    }
    let ranks = format!("{}{at_least} ranks", if ranks.local_size.is_some() { "" } else { "at least " });
    if at_least > node_devices {
        let message =
            format!("{ranks} would share this node's {}; run fewer, or ask to share", counted(node_devices, "device"));
        return Err(Error::new(ErrorKind::Refused, message));
    }
    let message = format!(
        "this node has {ranks} and this one sees {}, so they share unless each was given its own; `visdev check` tells",
        counted(candidates.len(), "device")
    );
    Ok(Some(Note::info(Code::MayShare, message)))
}
