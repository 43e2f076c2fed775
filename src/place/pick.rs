//! The public [`Pick`], which is one rank's result as users see it. `placement.rs` makes a pick from an assignment, and
//! `bind.rs` turns a pick into environment variables.

use std::sync::Arc;

use super::launcher::{Launcher, Rank};
use super::options::Policy;
use crate::model::{CpuSet, Device, Key, Note};
use crate::text::NulString;

/// A rank's devices, CPUs and memory, and the rank's place in its job.
///
/// ```rust
/// use visdev::{Bind, NodeFile, PickOptions, Query};
///
/// let launcher = [("OMPI_COMM_WORLD_LOCAL_RANK", "2"), ("OMPI_COMM_WORLD_LOCAL_SIZE", "4")];
/// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env(launcher).run()?;
/// let pick = gpus.pick(&PickOptions::new())?;
/// assert_eq!((pick.device().ordinal(), pick.cpus(), pick.memory()), (2, Some("32-47"), &[1][..]));
/// assert!(gpus.bind(&pick, Bind::Only)?.set().any(|variable| variable == ("CUDA_VISIBLE_DEVICES", "2")));
/// # Ok::<(), visdev::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pick {
    // The method with the same name describes each field that has no comment.
    pub(crate) devices: Vec<Device>,
    /// Whether all the devices are in the list. If they are not, only a new mask can show them.
    pub(crate) is_listed: bool,
    pub(crate) cpus: CpuSet,
    /// `cpus` as text, which [`Pick::cpus`] and the C API borrow.
    pub(crate) cpu_list: Option<NulString>,
    pub(crate) memory: Vec<u32>,
    /// The names of the NICs that go with the devices.
    pub(crate) nics: Vec<NulString>,
    pub(crate) is_far: bool,
    pub(crate) affinity: Option<NulString>,
    pub(crate) host: NulString,
    pub(crate) boot: Option<NulString>,
    pub(crate) job: Option<NulString>,
    /// All of the rank's numbers, and its launcher.
    pub(crate) rank: Rank,
    /// The launcher whose variables the process has, even if options have numbered the rank.
    pub(crate) detected_launcher: Option<Launcher>,
    pub(crate) node_devices: usize,
    /// The policy in the rank's options, or the default.
    pub(crate) policy: Policy,
    /// Whether the options, or Slurm's, allow the rank to share a device. Also true for a rank that an enclosing `run`
    /// has placed, because that `run` has already checked for sharing.
    pub(crate) may_share: bool,
    pub(crate) sharers: Option<usize>,
    /// The number under which a plan finds this rank.
    pub(crate) comm_rank: u32,
    /// For `--bind rank`, the ordinals of every local rank's devices in turn, with `None` for a device that the list
    /// lacks.
    pub(crate) ordinals_by_rank: Arc<[Option<usize>]>,
    /// The node's devices that do not work, which no mask should show.
    pub(crate) unusable: Vec<Key>,
    pub(crate) notes: Vec<Note>,
}

impl Pick {
    /// Returns the ordinal to pass to the runtime, as in `cudaSetDevice`. If the rank has several devices, this is the
    /// ordinal of the first.
    ///
    /// For another rank's pick in a [`Plan`](crate::Plan), this is the ordinal in the *caller's* list. `None` if the
    /// caller cannot see that device, or if the rank has no device.
    #[doc(alias = "visdev_pick_ordinal")]
    pub fn ordinal(&self) -> Option<usize> {
        self.devices.first()?.ordinal
    }

    /// Returns the rank's device, or the first if it has several.
    ///
    /// # Panics
    /// If the rank has no device, because it asked for none. [`Pick::ordinal`] and [`Pick::devices`] never panic.
    pub fn device(&self) -> &Device {
        &self.devices[0]
    }

    /// Returns how many of the plan's ranks use this pick's first device, counting this rank. A card and one of its
    /// tiles count as the same device.
    ///
    /// `None` if the rank has no device, or if it picked alone and cannot tell what the node's other ranks take.
    #[doc(alias = "visdev_pick_sharers")]
    pub fn sharers(&self) -> Option<usize> {
        self.sharers
    }

    /// Returns all of the rank's devices. The slice is empty if the rank asked for none.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// Returns the CPUs that the rank should run on, as in `48-55,112-119`. These are normally its share of the CPUs
    /// near its devices. `None` if the node's CPUs are not known.
    pub fn cpus(&self) -> Option<&str> {
        self.cpu_list.as_ref().map(NulString::as_str)
    }

    /// Returns the NUMA nodes whose memory the rank should use, in ascending order.
    pub fn memory(&self) -> &[u32] {
        &self.memory
    }

    /// Returns the CPUs that the rank was bound to when it picked, or the CPUs that the options gave it. `None` if
    /// neither is known.
    pub fn affinity(&self) -> Option<&str> {
        self.affinity.as_ref().map(NulString::as_str)
    }

    /// Returns the kernel's boot id, which identifies the node even across containers. `None` if it cannot be read.
    pub fn boot(&self) -> Option<&str> {
        self.boot.as_ref().map(NulString::as_str)
    }

    /// Returns the scheduler's name for the job, or `None` outside a job. For a task of Slurm, the name includes the
    /// step, as in `11.0`.
    pub fn job(&self) -> Option<&str> {
        self.job.as_ref().map(NulString::as_str)
    }

    /// Returns whether none of the rank's CPUs is near any of its devices. The CPUs that count are those in
    /// [`affinity`](Self::affinity), or all that the cgroup allows if the rank is not bound. Only under the tool's
    /// `--bind-cpus` do those in [`cpus`](Self::cpus) count instead.
    pub fn is_far(&self) -> bool {
        self.is_far
    }

    /// Returns the node's host name.
    pub fn host(&self) -> &str {
        self.host.as_str()
    }

    /// Returns the launcher that gave the local rank. `None` if the caller gave the local rank, or if there is no
    /// launcher.
    pub fn launcher(&self) -> Option<Launcher> {
        self.rank.launcher
    }

    /// Returns the rank's number on its node.
    pub fn local_rank(&self) -> u32 {
        self.rank.local_rank
    }

    /// Returns the number of ranks on the node, or `None` if neither the launcher nor the options give it.
    pub fn local_size(&self) -> Option<u32> {
        self.rank.local_size
    }

    /// Returns the rank's number in the whole job, or `None` if the launcher does not give it.
    pub fn rank(&self) -> Option<u32> {
        self.rank.job_rank
    }

    /// Returns the number of ranks in the whole job, or `None` if the launcher does not give it.
    pub fn size(&self) -> Option<u32> {
        self.rank.job_size
    }

    /// Returns how many devices the whole node has, including those that this rank cannot see. Cards or tiles are
    /// counted, whichever the rank's own devices are.
    pub fn node_devices(&self) -> usize {
        self.node_devices
    }

    /// Returns the notes on the list, followed by the notes on the pick itself.
    ///
    /// In a plan, another rank's pick and a previewed pick have only the notes about that rank. The plan has the rest.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}
