//! The results: one rank's pick, and a whole node's plan.

use std::sync::Arc;

use super::launcher::{Launcher, Rank};
use super::options::Policy;
use crate::model::{CpuSet, Device, Note};
use crate::text::Text;

/// A rank's devices, CPUs and memory, and the rank's place in its job.
///
#[doc = include_str!("../../docs/rustdoc/pick.md")]
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "some fields are for the tool and for JSON"))]
pub struct Pick {
    pub(crate) devices: Vec<Device>,
    /// If they are not the list's own, only a mask of their own can show them.
    pub(crate) is_listed: bool,
    pub(crate) cpus: CpuSet,
    /// The same, for getters to lend.
    pub(crate) cpu_list: Option<Text>,
    pub(crate) memory: Vec<u32>,
    pub(crate) nics: Vec<Text>,
    pub(crate) is_far: bool,
    pub(crate) affinity: Option<Text>,
    pub(crate) host: Text,
    pub(crate) boot: Option<Text>,
    pub(crate) job: Option<Text>,
    pub(crate) rank: Rank,
    pub(crate) node_devices: usize,
    pub(crate) policy: Policy,
    pub(crate) may_share: bool,
    /// The ordinals of every local rank's devices in turn, with `None` for one that the list lacks.
    pub(crate) lineup: Arc<[Option<usize>]>,
    pub(crate) notes: Vec<Note>,
}

/// What each of a node's ranks would get. Its `Display` is the table of `visdev plan`.
///
#[doc = include_str!("../../docs/rustdoc/plan.md")]
#[doc(alias = "visdev_plan")]
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) picks: Vec<Pick>,
    pub(crate) notes: Vec<Note>,
}

impl Plan {
    /// One pick for each local rank, in order. Each can be [bound](crate::List::bind).
    pub fn picks(&self) -> &[Pick] {
        &self.picks
    }

    /// The names of the NICs that a rank's devices should use.
    pub fn nics(&self, local_rank: usize) -> impl Iterator<Item = &str> {
        self.picks.get(local_rank).into_iter().flat_map(|pick| &pick.nics).map(Text::as_str)
    }

    /// The list's notes, then those on the ranks and on their NICs.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

impl Pick {
    /// The device, or the first of several. Its ordinal is the one to give the runtime.
    ///
    /// # Panics
    /// If the options asked for no device.
    pub fn device(&self) -> &Device {
        &self.devices[0]
    }

    /// All of the rank's devices.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    #[cfg(feature = "cli")]
    pub(crate) fn keys(&self) -> Vec<crate::model::Key> {
        self.devices.iter().map(crate::model::Key::of).collect()
    }

    /// The rank's share of the CPUs near its devices, as in `48-55,112-119`.
    pub fn cpus(&self) -> Option<&str> {
        self.cpu_list.as_ref().map(Text::as_str)
    }

    /// The NUMA nodes whose memory goes with those CPUs, ascending.
    pub fn memory(&self) -> &[u32] {
        &self.memory
    }

    /// The CPUs that the rank was bound to when it picked, or those that the options gave.
    pub fn affinity(&self) -> Option<&str> {
        self.affinity.as_ref().map(Text::as_str)
    }

    /// The kernel's boot id, which is the same in all of a node's containers.
    pub fn boot(&self) -> Option<&str> {
        self.boot.as_ref().map(Text::as_str)
    }

    /// The scheduler's name for the job, with the step if the ranks are Slurm's own tasks.
    pub fn job(&self) -> Option<&str> {
        self.job.as_ref().map(Text::as_str)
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
