//! The public options of a pick and of a plan. [`PickOptions`] only records what the caller has asked for, and
//! `request/` fills in the defaults.

use crate::model::{CpuSet, Error, Result, Selector, named_enum};
use crate::text::quoted;

named_enum! {
    /// The rule that says which device each local rank prefers.
    #[derive(Default)]
    Policy, "policy" {
        /// Each rank prefers the device at its local rank modulo the number of devices. Four ranks on two devices get
        /// 0, 1, 0 and 1.
        #[default]
        RoundRobin = "round-robin",
        /// Where ranks outnumber devices, consecutive ranks share a device. Four ranks on two devices get 0, 0, 1 and
        /// 1. Needs the local size.
        Block = "block",
        /// Minimises the total NUMA distance between the CPUs that the ranks are bound to and the ranks' devices.
        Closest = "closest",
        /// Each rank gets the device that Kokkos would choose from its `KOKKOS_` variables.
        Kokkos = "kokkos",
        /// With fewer ranks than devices, spreads the ranks evenly over the sockets, then the NUMA nodes, and then the
        /// cards. Needs the local size.
        Spread = "spread",
    }
}

// Each `match` on a policy lists every variant, here and elsewhere, so that the compiler shows what a new policy must
// decide. Also review the comparisons such as `== Policy::Kokkos`. Finally, there are two assumptions, which both hold
// if rank r prefers slot r when there are enough:
//
// - For ranks that take several devices, `DeviceLayout::split_into_sets` puts the best sets in the first slots. A
//   policy that prefers later slots, as `spread` does, may get worse sets.
// - If the policy `keeps_repeats`, `sharing::check_device_counts` looks for repeats only in the map's first slots.
impl Policy {
    /// Returns which of `slots` slots this policy prefers for a local rank, ignoring locality. A slot is one device, or
    /// one set of devices if each rank takes several.
    ///
    /// `Closest` and `Spread` depend on locality, so `gpus/costs.rs` does not call this function for them.
    pub(super) fn preferred_slot(self, local_rank: usize, local_size: Option<usize>, slots: usize) -> usize {
        match self {
            Self::Block => {
                let ranks = local_size.unwrap_or(local_rank + 1);
                local_rank * slots / ranks.max(slots)
            }
            Self::RoundRobin | Self::Kokkos | Self::Closest | Self::Spread => local_rank % slots,
        }
    }

    /// Returns whether a repeat in a device map counts as a slot of its own. With `--devices 0,0,1,1`, round robin
    /// gives GPU 0 to local ranks 0 and 1. A policy that chooses by locality treats that map as `0,1`.
    pub(super) fn keeps_repeats(self) -> bool {
        match self {
            Self::RoundRobin | Self::Block | Self::Kokkos => true,
            Self::Closest | Self::Spread => false,
        }
    }

    /// Returns whether the device that a rank prefers depends on how many ranks the node has.
    pub(super) fn needs_local_size(self) -> bool {
        match self {
            Self::Block | Self::Spread => true,
            Self::RoundRobin | Self::Closest | Self::Kokkos => false,
        }
    }
}

named_enum! {
    /// Which devices a rank's program sees after [`List::bind`](crate::List::bind) has set the masks, such as
    /// `CUDA_VISIBLE_DEVICES`.
    #[derive(Default)]
    Bind, "binding" {
        /// Shows only the rank's own devices, starting at ordinal 0.
        #[default]
        Only = "only",
        /// Keeps every device visible, in the same order. The masks are normally left alone. They are rewritten only if
        /// their numbers would name the wrong GPUs, as on a node where a GPU does not work.
        None = "none",
        /// Keeps every device visible, with the rank's own first.
        First = "first",
        /// Gives all ranks one mask, in which ordinal r is local rank r's device.
        Rank = "rank",
    }
}

/// The options of [`List::pick`](crate::List::pick) and [`List::plan`](crate::List::plan).
///
/// Start from [`PickOptions::new`], and chain the methods for the options that you need. No method can fail: the pick
/// or the plan reports an invalid value.
#[derive(Clone, Debug, Default)]
pub struct PickOptions {
    // The method with the same name describes each field that has no comment. `None` means that the option was not
    // given.
    pub(crate) policy: Option<Policy>,
    pub(crate) devices: Option<Vec<Selector>>,
    pub(crate) share: bool,
    /// The N of `--share=N`: the most ranks and programs that may be on one device. Overrides `share`.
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
    /// Whether `--bind-cpus` was given, so that the rank will run on the CPUs that it gets and not on its present ones.
    pub(crate) binds_cpus: bool,
    /// The tool's function that asks the kernel for the cpuset, by widening its own affinity for a moment. The library
    /// must not change its host's affinity, so it leaves this `None` and reads the cgroup's files.
    pub(crate) ask_cpuset: Option<fn() -> Option<CpuSet>>,
}

impl PickOptions {
    /// Returns the default options. Ranks take the visible devices round robin by the launcher's local rank, and no
    /// device is shared. Ranks that are bound to CPUs get near GPUs if they have exchanged offers, as over MPI.
    ///
    /// `visdev run` has the same defaults, except for [`bind`](Self::bind): `run` uses [`Bind::Only`], but here no
    /// binding is set, so a pick has only devices that are visible already.
    ///
    /// Inside `visdev run`, a pick with no [`policy`](Self::policy) and no [`devices`](Self::devices) keeps the devices
    /// that `run` has chosen.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the rule that says which device each local rank prefers.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Restricts the choice to these visible devices, in this order. Use this for a fixed map from local rank to
    /// device, or to name a single device. A selector by name selects every device that it matches.
    #[must_use]
    pub fn devices(self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        Self { devices: Some(selectors.into_iter().collect()), ..self }
    }

    /// Sets whether several ranks may use one device. By default, a pick that would have to share a device is refused.
    #[must_use]
    pub fn share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// Sets this rank's number on its node, in place of the launcher's. The launcher's local size is then not used
    /// either.
    ///
    /// The process then counts as a worker that a task has started, so the scheduler's requests for each task, such as
    /// `--gpus-per-task`, do not apply. They do apply to the rank of a communicator, which also sets
    /// [`local_size`](Self::local_size) and [`comm_rank`](Self::comm_rank).
    #[must_use]
    pub fn local_rank(self, rank: u32) -> Self {
        Self { local_rank: Some(rank), ..self }
    }

    /// Sets the number of ranks on this node, in place of the launcher's.
    #[must_use]
    pub fn local_size(self, size: u32) -> Self {
        Self { local_size: Some(size), ..self }
    }

    /// Sets the number under which [`Plan::find`](crate::Plan::find) finds this rank, such as its rank in an MPI
    /// communicator. The number travels in the rank's [offer](crate::List::offer).
    ///
    /// The default is the launcher's rank in the job or, with no launcher, the local rank.
    #[must_use]
    pub fn comm_rank(self, rank: u32) -> Self {
        Self { comm_rank: Some(rank), ..self }
    }

    /// Sets the rank's CPUs, as in `0-7,64-71`. [`Policy::Closest`] uses these CPUs in place of the calling thread's
    /// affinity. The rank keeps the CPUs, or divides them with the other ranks that have the same list.
    ///
    /// You may also give one list for each local rank, in order and separated by `;`, as in `0-7;8-15`. Each rank then
    /// knows the others' CPUs, and the ranks get different devices without exchanging offers.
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

    /// Gives each rank exactly this number of cores: its device's share of the CPUs first, and then the nearest cores
    /// that the job does not use. The pick fails if the job has too few cores.
    #[must_use]
    pub fn cores_per_rank(self, count: u32) -> Self {
        Self { cores_per_rank: Some(count), ..self }
    }

    /// Sets whether each rank gets only one hardware thread of each of its cores.
    #[must_use]
    pub fn no_smt(self, no_smt: bool) -> Self {
        Self { no_smt, ..self }
    }

    /// Sets whether each rank gets high-bandwidth memory, which is that of the nearest NUMA node with no CPUs. A GPU's
    /// own memory does not count. The pick fails on a node that has no such memory.
    #[must_use]
    pub fn hbm(self, hbm: bool) -> Self {
        Self { hbm, ..self }
    }

    /// Says how the pick will be [bound](crate::List::bind). By default, a pick is made for a program that passes the
    /// ordinal to the runtime, and a plan for ranks that are not running is made for [`Bind::Only`].
    ///
    /// Under [`Bind::Only`] a rank may get a device that only its new mask will show, and that is not in the list:
    /// a tile of a card that ranks would otherwise share, or a MIG instance that the runtime leaves unused.
    #[must_use]
    pub fn bind(self, bind: Bind) -> Self {
        Self { bind: Some(bind), ..self }
    }

    /// Supplies every local rank's [offer](crate::List::offer), in the order of the local ranks. The ranks are then
    /// placed together, whatever their masks are, and all of them are refused if they cannot avoid sharing.
    ///
    /// A rank that could not make an offer sends `failed: ` and the cause in its place, or an empty string. The pick
    /// then fails on all the node's ranks, with a message that names that rank and the cause.
    #[must_use]
    pub fn offers(self, offers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { offers: Some(offers.into_iter().map(Into::into).collect()), ..self }
    }
}

/// Parses the value of [`PickOptions::cpus`], which is one list of CPUs, or several separated by `;`.
pub(crate) fn parse_cpus(text: &str) -> Result<Vec<CpuSet>> {
    let parse_list = |list: &str| match CpuSet::parse(list.trim()) {
        Some(cpus) if !cpus.is_empty() => Ok(cpus),
        _ => Err(Error::argument(format!(
            "{} is not a list of CPUs such as 0-7,64-71 (the highest CPU number is 65535)",
            quoted(list)
        ))),
    };
    text.split(';').map(parse_list).collect()
}

/// Parses a rank, or a number of ranks or devices, from a flag of the tool or an option of the C API.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) unless the number fits in a C int and is not negative.
pub(crate) fn parse_count(text: &str) -> Result<u32> {
    let count = text.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok());
    count.ok_or_else(|| Error::argument(format!("{} is not a whole number from 0 up", quoted(text))))
}
