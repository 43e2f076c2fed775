//! The options of a pick and of a plan.

use crate::model::{CpuSet, Error, Result, Selector, named_enum};
use crate::text::quoted;

named_enum! {
    /// How a rank's device is chosen.
    #[derive(Default)]
    Policy, "policy" {
        /// Local rank modulo the number of devices.
        #[default]
        RoundRobin = "round-robin",
        /// Neighbouring ranks share a device. Needs the local size.
        Block = "block",
        /// The least distance between the ranks' CPUs and their devices.
        Closest = "closest",
        /// The device that Kokkos would choose from its `KOKKOS_` variables.
        Kokkos = "kokkos",
        /// With fewer ranks than devices, as even as possible over the sockets, the NUMA nodes and the cards. Needs the
        /// local size.
        Spread = "spread",
    }
}

impl Policy {
    /// The position among `slots` GPUs, or groups of GPUs, that this policy prefers for `rank`, ignoring locality.
    pub(super) fn preferred_slot(self, rank: usize, size: Option<usize>, slots: usize) -> usize {
        if self == Self::Block { rank * slots / size.unwrap_or(rank + 1).max(slots) } else { rank % slots }
    }
}

named_enum! {
    /// What a binding does to the masks.
    #[derive(Default)]
    Bind, "binding" {
        /// Leaves the rank its own devices, from ordinal 0.
        #[default]
        Only = "only",
        /// Leaves the masks alone, so the rank's peers stay visible.
        None = "none",
        /// Keeps every device visible, with the rank's own first.
        First = "first",
        /// Gives all ranks one mask, in which ordinal r is local rank r's device.
        Rank = "rank",
    }
}

/// How [`List::pick`](crate::List::pick) and [`List::plan`](crate::List::plan) choose.
#[derive(Clone, Debug, Default)]
pub struct PickOptions {
    pub(crate) policy: Option<Policy>,
    pub(crate) devices: Option<Vec<Selector>>,
    pub(crate) share: bool,
    /// The N of `--share=N`.
    pub(crate) share_limit: Option<u32>,
    pub(crate) local_rank: Option<u32>,
    pub(crate) local_size: Option<u32>,
    pub(crate) comm_rank: Option<u32>,
    /// The builder cannot fail, so a list that does not parse is kept as the error that a pick will return.
    pub(crate) cpus: Option<Result<Vec<CpuSet>>>,
    pub(crate) devices_per_rank: Option<u32>,
    pub(crate) cores_per_rank: Option<u32>,
    pub(crate) no_smt: bool,
    pub(crate) hbm: bool,
    pub(crate) bind: Option<Bind>,
    pub(crate) offers: Option<Vec<String>>,
    /// `--bind-cpus` was given, so the rank will run on the CPUs that it gets and not on its present ones.
    pub(crate) binds_cpus: bool,
    /// The tool's way to ask the kernel for the cpuset. The library may not change an affinity, so it reads the cgroup's files.
    pub(crate) ask_cpuset: Option<fn() -> Option<CpuSet>>,
}

impl PickOptions {
    /// The defaults, which are those of `visdev run`: round robin over the visible devices by the launcher's local
    /// rank, near GPUs for ranks that are bound to CPUs, and no sharing.
    ///
    /// Inside `visdev run`, a pick with no [`policy`](Self::policy) and no [`devices`](Self::devices) keeps the devices
    /// that `run` has chosen.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rule for choosing.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Chooses among these visible devices, in this order: an explicit map, or a single device. A selector by name
    /// stands for every device that it matches.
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

    /// The number under which [`Plan::find`](crate::Plan::find) finds this rank, such as its rank in an MPI
    /// communicator. It travels in the rank's [offer](crate::List::offer).
    ///
    /// The default is the launcher's rank in the job or, with no launcher, the local rank.
    #[must_use]
    pub fn comm_rank(self, rank: u32) -> Self {
        Self { comm_rank: Some(rank), ..self }
    }

    /// The rank's CPUs, as in `0-7,64-71`. [`Policy::Closest`] goes by them in place of the calling thread's affinity,
    /// and the rank keeps them, or divides them with the ranks that have the same list.
    ///
    /// Give every local rank's, in order and separated by `;`, and the ranks are placed together, without collisions.
    #[must_use]
    pub fn cpus(self, cpus: impl Into<String>) -> Self {
        Self { cpus: Some(parse_cpus(&cpus.into())), ..self }
    }

    /// Gives each rank this many devices, which are as well linked as possible. A rank that needs no GPU may ask for 0.
    ///
    /// The default is one, or as many as Slurm was asked to give each task.
    #[must_use]
    pub fn devices_per_rank(self, count: u32) -> Self {
        Self { devices_per_rank: Some(count), ..self }
    }

    /// Gives each rank exactly this number of cores: its own share first, and then the nearest that the job does not use. It is
    /// an error if the job has too few.
    #[must_use]
    pub fn cores_per_rank(self, count: u32) -> Self {
        Self { cores_per_rank: Some(count), ..self }
    }

    /// Keeps one hardware thread of each core.
    #[must_use]
    pub fn no_smt(self, no_smt: bool) -> Self {
        Self { no_smt, ..self }
    }

    /// Gives each rank the high-bandwidth memory: that of the nearest NUMA node with no CPUs, and never a GPU's own.
    /// A node that has none is an error.
    #[must_use]
    pub fn hbm(self, hbm: bool) -> Self {
        Self { hbm, ..self }
    }

    /// How the pick will be [bound](crate::List::bind). By default a pick is made for a program that passes the
    /// ordinal to the runtime, and a plan of hypothetical ranks is made for [`Bind::Only`].
    ///
    /// Under [`Bind::Only`] a rank may get a device that only its new mask will show, and that is not in the list:
    /// a tile of a card that ranks would otherwise share, or an instance that the runtime leaves unused.
    #[must_use]
    pub fn bind(self, bind: Bind) -> Self {
        Self { bind: Some(bind), ..self }
    }

    /// Every local rank's [offer](crate::List::offer), in order. The ranks are then placed together, whatever their
    /// masks are, and all refuse if they cannot avoid sharing.
    ///
    /// A rank that could not make an offer sends `failed: ` and the cause in its place, or an empty string. The pick
    /// then fails on all the node's ranks, with a message that names that rank and the cause.
    #[must_use]
    pub fn offers(self, offers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { offers: Some(offers.into_iter().map(Into::into).collect()), ..self }
    }
}

/// Reads the value of [`PickOptions::cpus`].
pub(crate) fn parse_cpus(text: &str) -> Result<Vec<CpuSet>> {
    let one = |list: &str| match CpuSet::parse(list.trim()) {
        Some(cpus) if !cpus.is_empty() => Ok(cpus),
        _ => Err(Error::argument(format!(
            "{} is no list of CPUs such as 0-7,64-71 (the highest is 65535)",
            quoted(list)
        ))),
    };
    text.split(';').map(one).collect()
}

/// Reads a rank, or a number of ranks or devices, for a flag and C alike.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) unless it fits in a C int and is not negative.
pub(crate) fn parse_count(text: &str) -> Result<u32> {
    let count = text.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok());
    count.ok_or_else(|| Error::argument(format!("{} is not a whole number from 0 up", quoted(text))))
}
