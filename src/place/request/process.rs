//! What a request knows about its own process: which rank the process is ([`RankIdentity`]), which CPUs and memory it
//! may use ([`ProcessResources`]), and the defaults that follow from its launcher.

use crate::backend::variables;
use crate::model::{Code, CpuSet, Env, Error, NodeSet, Note, Result};
use crate::place::launcher::{self, Launcher, Rank};
use crate::place::offer::PoolKind;
use crate::place::options::{Bind, PickOptions, Policy};
use crate::place::{kokkos, slurm};
use crate::text::{escaped, quoted};
use crate::topology::Topology;

/// What the operating system says about a rank's process. The caller reads this, since placement reads no files.
#[derive(Default)]
pub(crate) struct ProcessResources {
    /// The process id.
    pub pid: u32,
    /// The host name.
    pub host: Vec<u8>,
    /// The kernel's boot id.
    pub boot: Option<String>,
    /// The CPUs that the process runs on now. Empty if they are not known.
    pub affinity: CpuSet,
    /// Whether the affinity leaves out some CPU that the cgroup allows.
    pub is_bound: bool,
    /// The CPUs that the process may be bound to, which are those that its cgroup allows.
    pub cpuset: CpuSet,
    /// The NUMA nodes whose memory the process may use.
    pub memory: NodeSet,
    /// Warnings about what could not be read.
    pub notes: Vec<Note>,
}

impl ProcessResources {
    /// Returns whether the process is bound to some of the CPUs of its cpuset.
    pub(super) fn is_bound_in_cpuset(&self) -> bool {
        self.is_bound && self.affinity.intersects(&self.cpuset)
    }

    /// Returns an error if a `--cpus` list names a CPU that the process may not be bound to.
    pub(super) fn check_cpu_list(&self, list: &CpuSet, topology: &Topology) -> Result<()> {
        let forbidden = list.difference(&self.cpuset);
        if forbidden.is_empty() || self.cpuset.is_empty() {
            return Ok(());
        }
        let owner = if forbidden.intersects(&topology.online) { "this process's cgroup" } else { "this node" };
        let (forbidden, allowed) = (quoted(forbidden.to_string()), quoted(self.cpuset.to_string()));
        Err(Error::argument(format!("the list of CPUs names {forbidden}, but {owner} has only {allowed}")))
    }
}

/// Which rank a process is, according to the options and the launcher's variables.
#[derive(Default)]
pub(crate) struct RankIdentity {
    /// The numbers that placement uses: those in the options if there are any, and otherwise the launcher's.
    pub rank: Rank,
    /// The launcher's own numbers, whatever the options say.
    pub(super) by_launcher: Rank,
    /// The launcher's task that the process is, which decides what the scheduler's per-task requests give it. Has no
    /// launcher if the process may be one of several workers that a task has started and numbered.
    pub(super) task: Rank,
    /// Whether the process is a task of a Slurm step, and not a batch script or a rank of an MPI launcher.
    pub(super) is_slurm_task: bool,
    /// Notes on the launcher's variables, such as that two launchers disagree.
    pub(super) notes: Vec<Note>,
}

/// A rank's position among all the ranks that its launcher has started on the node.
#[derive(Clone, Copy)]
pub(in crate::place) struct NodePosition {
    pub local_rank: usize,
    /// Only a lower bound unless `is_size_known`, and may then differ from rank to rank.
    pub local_size: usize,
    pub is_size_known: bool,
}

impl RankIdentity {
    /// Returns an error if a launcher's variable is invalid, or if the local rank is not below the local size.
    pub(crate) fn read(options: &PickOptions, env: &Env) -> Result<Self> {
        let mut notes = Vec::new();
        let by_launcher = match options.local_rank {
            // The caller does not rely on the launcher, so a fault in the launcher's variables does not matter.
            Some(_) => launcher::detect(env, &mut Vec::new()).unwrap_or_default(),
            None => launcher::detect(env, &mut notes)?,
        };
        let mut rank = match options.local_rank {
            Some(local_rank) => Rank { launcher: None, is_numbered: true, local_rank, local_size: None, ..by_launcher },
            None if options.policy == Some(Policy::Kokkos) => rank_for_kokkos(by_launcher, env, &mut notes)?,
            None => by_launcher,
        };
        let offer_count = options.offers.as_ref().map(|offers| offers.len().try_into().unwrap_or(u32::MAX));
        rank.local_size = offer_count.or(options.local_size).or(rank.local_size);
        if let Some(size) = rank.local_size.filter(|&size| rank.local_rank >= size) {
            let message = format!("the local rank is {}, but the local size is only {size}", rank.local_rank);
            return Err(Error::argument(message));
        }
        let task = match communicator_size(options, by_launcher) {
            // If the launcher gives no local size, the communicator's size is the best lower bound.
            Some(size) => {
                let local_size = by_launcher.local_size.unwrap_or(size.max(by_launcher.local_rank + 1));
                Rank { local_size: Some(local_size), ..by_launcher }
            }
            None => rank,
        };
        Ok(Self { rank, by_launcher, task, is_slurm_task: task.is_slurm_task(env), notes })
    }

    /// Returns the identity of local rank 0 in a preview for `ranks` ranks.
    pub(super) fn for_preview(ranks: u32) -> Self {
        let rank = Rank { is_numbered: true, local_size: Some(ranks), ..Rank::default() };
        Self { rank, task: rank, ..Self::default() }
    }

    /// Returns the launcher's numbers if the caller's group of `group_size` ranks may be only some of the node's ranks.
    ///
    /// For example, eight ranks split `MPI_COMM_WORLD` into two halves, and each half picks by itself. Both halves
    /// number their ranks 0 to 3, so only the launcher's numbers, 0 to 7, keep the halves on different GPUs.
    pub(super) fn node_position_if_partial_group(&self, group_size: u32) -> Option<NodePosition> {
        let by_launcher = self.by_launcher;
        let may_have_more_ranks = by_launcher.local_size.is_none_or(|size| size > group_size);
        (by_launcher.has_peers() && may_have_more_ranks).then(|| NodePosition {
            local_rank: by_launcher.local_rank(),
            local_size: by_launcher.min_local_size().max(group_size as usize),
            is_size_known: by_launcher.local_size.is_some(),
        })
    }

    /// Returns how many of its `visible` devices the rank takes by default: one, or all that the scheduler gives each
    /// task.
    pub(super) fn default_device_count(&self, options: &PickOptions, visible: usize, env: &Env) -> usize {
        if implies_one_device(options) {
            return 1;
        }
        let ranks = self.task.min_local_size();
        if self.is_slurm_task {
            return slurm::gpus_per_task(env, ranks).unwrap_or(1).min(visible);
        }
        match self.task.launcher {
            // An MPI launcher in a batch script starts the tasks in srun's place, and they see all of the job's GPUs.
            // Slurm's count of GPUs is then that of the launcher's own step. Passing 0 tasks ignores that count.
            Some(Launcher::OpenMpi | Launcher::Hydra | Launcher::Mvapich | Launcher::Mvapich2) => {
                slurm::gpus_per_task(env, 0).filter(|per_task| visible >= per_task * ranks).unwrap_or(1)
            }
            // Flux gives every task at least one GPU, so a mask that the tasks have in common has one for each of them.
            // A smaller mask must therefore be this task's own.
            Some(Launcher::Flux) if self.may_have_own_mask(options, env) => match launcher::flux_tasks_per_node(env) {
                Some(tasks) if *tasks.end() == 1 || visible < *tasks.start() => visible,
                _ => 1,
            },
            _ => 1,
        }
    }

    /// Returns whether the rank is a task of Flux that should keep all the GPUs in its mask, if they are its alone.
    pub(super) fn may_have_own_mask(&self, options: &PickOptions, env: &Env) -> bool {
        let has_mask = variables::mask_names().iter().any(|name| env.has(name));
        self.task.launcher == Some(Launcher::Flux)
            && has_mask
            && options.devices_per_rank.is_none()
            && !implies_one_device(options)
    }

    /// Decides whether the affinity or the `cpuset` shows the job's CPUs, for a process that is bound to part of its
    /// cpuset.
    ///
    /// The affinity counts with no launcher, and under Flux, torchrun or DeepSpeed. It also counts under any launcher
    /// if Slurm has made no cpuset for the job, which shows in a `SLURM_CPUS_ON_NODE` that is smaller than the cpuset.
    /// Otherwise the cpuset counts, because the binding by an MPI launcher or by srun shows only one rank's CPUs.
    /// If `SLURM_CPUS_ON_NODE` may count either cores or threads, the result is [`PoolKind::CpusetOrHalf`], which
    /// leaves the decision until all the offers are known.
    pub(super) fn pool_kind(&self, env: &Env, topology: &Topology, cpuset: &CpuSet) -> PoolKind {
        let fewer_slurm_cpus = slurm::cpus_on_node(env).filter(|&cpus| cpus < cpuset.len());
        let may_count_cores = fewer_slurm_cpus.is_some_and(|cpus| cpus == topology.cores_of(cpuset).len());
        let lacks_slurm_cpuset = fewer_slurm_cpus.is_some() && !may_count_cores;
        if env.has(launcher::FLUX_JOB) || lacks_slurm_cpuset {
            return PoolKind::JobAffinity;
        }
        match self.by_launcher.launcher {
            Some(Launcher::Flux | Launcher::Torchrun | Launcher::DeepSpeed) => PoolKind::JobAffinity,
            Some(_) if may_count_cores => PoolKind::CpusetOrHalf,
            Some(_) => PoolKind::Cpuset,
            None => PoolKind::OwnAffinity,
        }
    }

    /// Returns the scheduler's name for the job, or `None` outside a job. The name includes the step only for Slurm's
    /// own tasks, since the ranks of another launcher may lie in several steps.
    pub(crate) fn job(&self, env: &Env) -> Option<String> {
        const MAX_CHARS: usize = 64;
        let name = match slurm::job_and_step(env) {
            Some(step) if self.is_slurm_task => step,
            _ => String::from_utf8_lossy(env.first_set(&launcher::JOB_IDS)?.1).into_owned(),
        };
        Some(escaped(name).chars().take(MAX_CHARS).collect())
    }
}

/// Returns the local size in the options if they number the launcher's own ranks anew, as visdev_mpi.h does with the
/// numbers of a communicator. Returns `None` if the options may number workers that one task has started.
///
/// Only a communicator's ranks have a `comm_rank`, and a communicator has no more ranks than the launcher has started.
fn communicator_size(options: &PickOptions, by_launcher: Rank) -> Option<u32> {
    let is_renumbered = by_launcher.is_numbered && options.local_rank.is_some() && options.comm_rank.is_some();
    let fits =
        |&size: &u32| size <= 1 || (by_launcher.has_peers() && by_launcher.local_size.is_none_or(|all| size <= all));
    options.local_size.filter(|size| is_renumbered && fits(size))
}

/// Returns whether an option makes the default one device, whatever the scheduler gives each task.
fn implies_one_device(options: &PickOptions) -> bool {
    options.devices.is_some() || options.policy == Some(Policy::Kokkos) || options.bind == Some(Bind::Rank)
}

/// Returns the rank that Kokkos will find. Kokkos knows fewer launchers than visdev, so that may differ from
/// `detected`.
fn rank_for_kokkos(detected: Rank, env: &Env, notes: &mut Vec<Note>) -> Result<Rank> {
    let by_kokkos = kokkos::detect_rank(env)?.unwrap_or_default();
    if by_kokkos.local_rank == detected.local_rank {
        return Ok(detected);
    }
    let message = format!("{detected}, but Kokkos uses local rank {}", by_kokkos.local_rank);
    notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
    Ok(by_kokkos)
}
