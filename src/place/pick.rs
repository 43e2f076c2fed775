//! One rank's pick, which is the result of placement as users see it.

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
    pub(crate) devices: Vec<Device>,
    /// All the devices are in the list. If they are not, only a new mask can show them.
    pub(crate) is_listed: bool,
    pub(crate) cpus: CpuSet,
    /// `cpus` as text, which the getters lend.
    pub(crate) cpu_list: Option<NulString>,
    pub(crate) memory: Vec<u32>,
    pub(crate) nics: Vec<NulString>,
    pub(crate) is_far: bool,
    pub(crate) affinity: Option<NulString>,
    pub(crate) host: NulString,
    pub(crate) boot: Option<NulString>,
    pub(crate) job: Option<NulString>,
    pub(crate) rank: Rank,
    pub(crate) node_devices: usize,
    pub(crate) policy: Policy,
    pub(crate) may_share: bool,
    pub(crate) sharers: Option<usize>,
    /// The number under which a plan finds this rank.
    pub(crate) comm_rank: u32,
    /// The ordinals of every local rank's devices in turn, with `None` for a device that the list lacks.
    pub(crate) ordinals_by_rank: Arc<[Option<usize>]>,
    /// The node's devices that do not work, which no mask should show.
    pub(crate) unusable: Vec<Key>,
    pub(crate) notes: Vec<Note>,
}

impl Pick {
    /// The ordinal to give the runtime, as in `cudaSetDevice`: that of the rank's device, or of the first of several.
    ///
    /// For another rank's pick in a [`Plan`](crate::Plan), this is the ordinal in the *caller's* list. `None` if the
    /// caller cannot see that device, or if the rank has no device.
    #[doc(alias = "visdev_pick_ordinal")]
    pub fn ordinal(&self) -> Option<usize> {
        self.devices.first()?.ordinal
    }

    /// The device, or the first of several.
    ///
    /// # Panics
    /// If the rank has no device, because it asked for none. [`Pick::ordinal`] and [`Pick::devices`] never panic.
    pub fn device(&self) -> &Device {
        &self.devices[0]
    }

    /// How many of the plan's ranks use this pick's first device, counting this rank. A card and one of its tiles count
    /// as the same device.
    ///
    /// `None` if the rank has no device, or if it picked alone and cannot tell what the node's other ranks take.
    #[doc(alias = "visdev_pick_sharers")]
    pub fn sharers(&self) -> Option<usize> {
        self.sharers
    }

    /// All of the rank's devices.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The rank's share of the CPUs near its devices, as in `48-55,112-119`.
    pub fn cpus(&self) -> Option<&str> {
        self.cpu_list.as_ref().map(NulString::as_str)
    }

    /// The NUMA nodes whose memory goes with those CPUs, ascending.
    pub fn memory(&self) -> &[u32] {
        &self.memory
    }

    /// The CPUs that the rank was bound to when it picked, or those that the options gave.
    pub fn affinity(&self) -> Option<&str> {
        self.affinity.as_ref().map(NulString::as_str)
    }

    /// The kernel's boot id, which is the same in all of a node's containers.
    pub fn boot(&self) -> Option<&str> {
        self.boot.as_ref().map(NulString::as_str)
    }

    /// The scheduler's name for the job, with the step if the ranks are Slurm's own tasks.
    pub fn job(&self) -> Option<&str> {
        self.job.as_ref().map(NulString::as_str)
    }

    /// Whether none of the CPUs that the rank will run on is near any of its devices.
    pub fn is_far(&self) -> bool {
        self.is_far
    }

    /// The node's host name.
    pub fn host(&self) -> &str {
        self.host.as_str()
    }

    /// Where the local rank came from. `None` if the caller gave it, or if there is no launcher.
    pub fn launcher(&self) -> Option<Launcher> {
        self.rank.launcher
    }

    /// The rank's number on its node.
    pub fn local_rank(&self) -> u32 {
        self.rank.local_rank
    }

    /// The number of ranks on the node.
    pub fn local_size(&self) -> Option<u32> {
        self.rank.local_size
    }

    /// The rank's number in the job.
    pub fn rank(&self) -> Option<u32> {
        self.rank.rank
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> Option<u32> {
        self.rank.size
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
