//! Works out which rank a request is for, from the options and from the launcher's variables.

use super::launcher::{self, Launcher, Rank};
use super::offer::PoolKind;
use super::options::{Bind, PickOptions, Policy};
use super::{kokkos, slurm};
use crate::backend::variables;
use crate::model::{Code, CpuSet, Env, Error, Note, Result};
use crate::text::escaped;
use crate::topology::Topology;

/// Who a process is in its job.
#[derive(Default)]
pub(crate) struct RankIdentity {
    /// The numbers that placement uses: the options' if they give any, and otherwise the launcher's.
    pub rank: Rank,
    /// The launcher's own numbers, whatever the options say.
    pub(super) by_launcher: Rank,
    /// The process is a task of a Slurm step, and not a batch script or a rank of an MPI launcher.
    pub(super) is_slurm_task: bool,
    pub(super) notes: Vec<Note>,
}

impl RankIdentity {
    pub(crate) fn read(options: &PickOptions, env: &Env) -> Result<Self> {
        let mut notes = Vec::new();
        let by_launcher = match options.local_rank {
            // The caller does not rely on the launcher, so a fault in the launcher's variables does not matter.
            Some(_) => launcher::detect(env, &mut Vec::new()).unwrap_or_default(),
            None => launcher::detect(env, &mut notes)?,
        };
        let mut rank = match options.local_rank {
            Some(local_rank) => Rank { launcher: None, is_numbered: true, local_rank, local_size: None, ..by_launcher },
            None if options.policy == Some(Policy::Kokkos) => as_kokkos_sees_it(by_launcher, env, &mut notes)?,
            None => by_launcher,
        };
        let offered = options.offers.as_ref().map(|offers| offers.len().try_into().unwrap_or(u32::MAX));
        rank.local_size = offered.or(options.local_size).or(rank.local_size);
        if let Some(size) = rank.local_size.filter(|&size| rank.local_rank >= size) {
            let message = format!("the local rank is {}, but the local size is only {size}", rank.local_rank);
            return Err(Error::argument(message));
        }
        Ok(Self { rank, by_launcher, is_slurm_task: rank.is_slurm_task(env), notes })
    }

    /// The first of `ranks` ranks that are not running yet.
    pub(super) fn hypothetical(ranks: u32) -> Self {
        let rank = Rank { is_numbered: true, local_size: Some(ranks), ..Rank::default() };
        Self { rank, ..Self::default() }
    }

    /// The launcher's local rank and size, if the caller's group of `group_size` ranks may be only some of the node's.
    ///
    /// For example, eight ranks split `MPI_COMM_WORLD` into two halves, and each half picks by itself. Both halves
    /// number their ranks 0 to 3, so only the launcher's numbers, 0 to 7, keep the halves on different GPUs.
    pub(super) fn beyond_group(&self, group_size: u32) -> Option<(usize, usize)> {
        let by_launcher = self.by_launcher;
        let may_be_larger = by_launcher.local_size.is_none_or(|size| size > group_size);
        (by_launcher.has_peers() && may_be_larger)
            .then(|| (by_launcher.number(), by_launcher.min_local_size().max(group_size as usize)))
    }

    /// How many of the `seen` devices the rank takes by default: one, or all that the scheduler gives each task.
    pub(super) fn default_device_count(&self, options: &PickOptions, seen: usize, env: &Env) -> usize {
        let ranks = self.rank.min_local_size();
        match self.rank.launcher {
            _ if wants_one_device(options) => 1,
            _ if self.is_slurm_task => slurm::gpus_per_task(env, ranks).unwrap_or(1).min(seen),
            // An MPI launcher in a batch script starts the tasks in srun's place, and they see all of the job's GPUs.
            // Slurm's count of GPUs is then that of the launcher's own step, so it says nothing.
            Some(Launcher::OpenMpi | Launcher::Hydra | Launcher::Mvapich | Launcher::Mvapich2) => {
                slurm::gpus_per_task(env, 0).filter(|per_task| seen >= per_task * ranks).unwrap_or(1)
            }
            // Flux gives every task at least one GPU, so a mask that the tasks have in common has one for each of them.
            Some(Launcher::Flux) if self.may_have_own_mask(options, env) => launcher::flux_tasks_per_node(env)
                .filter(|tasks| *tasks.end() == 1 || seen < *tasks.start())
                .map_or(1, |_| seen),
            _ => 1,
        }
    }

    /// Whether the rank is a task of Flux whose mask may have GPUs that are its alone, which it then keeps.
    pub(super) fn may_have_own_mask(&self, options: &PickOptions, env: &Env) -> bool {
        let has_mask = variables::masks().iter().any(|name| env.has(name));
        self.rank.launcher == Some(Launcher::Flux)
            && has_mask
            && options.devices_per_rank.is_none()
            && !wants_one_device(options)
    }

    /// What marks the job's CPUs, if its process is bound to fewer than the `cpuset` has.
    ///
    /// An MPI launcher's binding marks only one rank's CPUs. So does Slurm's, unless Slurm makes no cpuset for the job.
    pub(super) fn pool_kind(&self, env: &Env, topology: &Topology, cpuset: &CpuSet) -> PoolKind {
        let slurms_cpus = slurm::cpus_on_node(env).filter(|&cpus| cpus < cpuset.len());
        let may_count_cores = slurms_cpus.is_some_and(|cpus| cpus == topology.cores_of(cpuset).len());
        match self.by_launcher.launcher {
            _ if env.has(launcher::FLUX_JOB) || slurms_cpus.is_some() && !may_count_cores => PoolKind::JobAffinity,
            Some(Launcher::Flux | Launcher::Torchrun | Launcher::DeepSpeed) => PoolKind::JobAffinity,
            Some(_) if may_count_cores => PoolKind::CpusetOrHalf,
            Some(_) => PoolKind::Cpuset,
            None => PoolKind::OwnAffinity,
        }
    }

    /// The scheduler's name for the job. It includes the step only for Slurm's own tasks, since the ranks of another
    /// launcher may lie in several steps.
    pub(crate) fn job(&self, env: &Env) -> Option<String> {
        const LONGEST: usize = 64;
        let job = match slurm::job_and_step(env).filter(|_| self.is_slurm_task) {
            Some(step) => step,
            None => String::from_utf8_lossy(env.first_of(&launcher::JOBS)?.1).into_owned(),
        };
        Some(escaped(job).chars().take(LONGEST).collect())
    }
}

impl Rank {
    pub(crate) fn number(&self) -> usize {
        self.local_rank as usize
    }

    /// How many ranks the node has, if that is known. A process that nothing has numbered is the only one.
    pub(crate) fn ranks_on_node(&self) -> Option<usize> {
        self.local_size.map(|size| size as usize).or((!self.is_numbered).then_some(1))
    }

    /// The fewest ranks that the node can have.
    pub(crate) fn min_local_size(&self) -> usize {
        self.ranks_on_node().unwrap_or(self.number() + 1)
    }

    /// Whether the node has, or may have, other ranks of the same launch.
    pub(super) fn has_peers(&self) -> bool {
        self.is_numbered && !self.is_alone()
    }
}

fn wants_one_device(options: &PickOptions) -> bool {
    options.devices.is_some() || options.policy == Some(Policy::Kokkos) || options.bind == Some(Bind::Rank)
}

/// Kokkos knows fewer launchers than visdev, so it may find another local rank.
fn as_kokkos_sees_it(ours: Rank, env: &Env, notes: &mut Vec<Note>) -> Result<Rank> {
    let theirs = kokkos::rank(env)?.unwrap_or_default();
    if theirs.local_rank == ours.local_rank {
        return Ok(ours);
    }
    let message = format!("{ours}, but Kokkos goes by local rank {}", theirs.local_rank);
    notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
    Ok(theirs)
}
