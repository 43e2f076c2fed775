//! The rank that a pick is for, from the options and the launchers' variables.

use super::launcher::{self, Launcher, Rank};
use super::options::{Bind, PickOptions, Policy};
use super::{kokkos, slurm};
use crate::model::{Code, CpuSet, Env, Error, Note, Result};
use crate::text::escaped;

/// What a rank knows of its own process.
#[derive(Default)]
pub(crate) struct Resources {
    pub id: u32,
    pub host: Vec<u8>,
    pub boot: Option<String>,
    /// Empty if it is not known.
    pub affinity: CpuSet,
    /// Its affinity leaves out some CPU that its cgroup allows.
    pub is_bound: bool,
    /// The CPUs and the NUMA nodes that it may be bound to.
    pub cpus: CpuSet,
    pub memory: CpuSet,
}

impl Rank {
    pub(crate) fn new(options: &PickOptions, env: &Env, notes: &mut Vec<Note>) -> Result<Self> {
        let mut rank = match options.local_rank {
            Some(local_rank) => {
                let job = launcher::detect(env, &mut Vec::new()).unwrap_or_default();
                Self { launcher: None, is_numbered: true, local_rank, local_size: None, ..job }
            }
            None if options.policy == Some(Policy::Kokkos) => as_kokkos_sees_it(env, notes)?,
            None => launcher::detect(env, notes)?,
        };
        let offered = options.offers.as_ref().map(|offers| offers.len().try_into().unwrap_or(u32::MAX));
        rank.local_size = offered.or(options.local_size).or(rank.local_size);
        if let Some(size) = rank.local_size.filter(|&size| rank.local_rank >= size) {
            let message = format!("the local rank is {}, but the local size is only {size}", rank.local_rank);
            return Err(Error::argument(message));
        }
        Ok(rank)
    }

    pub(crate) fn number(&self) -> usize {
        self.local_rank as usize
    }

    /// How many ranks the node has. It is 1 for a process that nothing has numbered.
    pub(crate) fn ranks_on_node(&self) -> Option<usize> {
        self.local_size.map(|size| size as usize).or((!self.is_numbered).then_some(1))
    }

    /// The fewest ranks that the node can have.
    pub(crate) fn at_least(&self) -> usize {
        self.ranks_on_node().unwrap_or(self.number() + 1)
    }

    /// The local rank and size that its wish goes by when offers are gathered. Those are the launcher's if the caller
    /// numbers only some of the node's ranks, as over a split communicator.
    pub(super) fn on_whole_node(&self, options: &PickOptions, env: &Env) -> (usize, Option<usize>) {
        let by_launcher = launcher::detect(env, &mut Vec::new()).unwrap_or_default();
        match options.local_size.filter(|_| by_launcher.is_numbered && !options.is_tool) {
            Some(size) if by_launcher.local_size.is_none_or(|all| all > size) && !by_launcher.is_alone() => {
                (by_launcher.number(), Some(by_launcher.at_least().max(size as usize)))
            }
            _ => (self.number(), self.ranks_on_node()),
        }
    }

    /// How many devices it takes of the `seen` ones. In the tool those are all that Slurm was asked to give each task.
    pub(super) fn device_count(&self, options: &PickOptions, seen: usize, env: &Env) -> usize {
        if let Some(count) = options.devices_per_rank {
            return count as usize;
        }
        let wants_one =
            options.devices.is_some() || options.policy == Some(Policy::Kokkos) || options.bind == Some(Bind::Rank);
        let Some(per_task) = slurm::gpus_per_task(env).filter(|_| options.is_tool && !wants_one) else { return 1 };
        match self.launcher {
            _ if self.is_slurm_task(env) => per_task.min(seen),
            // An MPI launcher in a batch script starts the tasks in srun's place, and they see the whole job's.
            Some(Launcher::OpenMpi | Launcher::Hydra | Launcher::Mvapich | Launcher::Mvapich2)
                if seen >= per_task * self.at_least() =>
            {
                per_task
            }
            _ => 1,
        }
    }

    /// Whether nothing but a binding marks its job's CPUs. An MPI launcher's own binding marks only a rank's.
    pub(super) fn has_cpus_by_binding(&self, env: &Env) -> bool {
        let launcher = launcher::detect(env, &mut Vec::new()).unwrap_or_default().launcher;
        env.has(launcher::FLUX_JOB)
            || matches!(launcher, None | Some(Launcher::Flux | Launcher::Torchrun | Launcher::DeepSpeed))
    }

    /// The scheduler's job, and its step if the ranks are that step's tasks. Another launcher's may lie in several.
    pub(crate) fn job(&self, env: &Env) -> Option<String> {
        const LONGEST: usize = 64;
        let job = match slurm::job_and_step(env).filter(|_| self.is_slurm_task(env)) {
            Some(step) => step,
            None => String::from_utf8_lossy(env.first_of(&launcher::JOBS)?.1).into_owned(),
        };
        Some(escaped(job).chars().take(LONGEST).collect())
    }
}

fn as_kokkos_sees_it(env: &Env, notes: &mut Vec<Note>) -> Result<Rank> {
    let ours = launcher::detect(env, notes)?;
    let theirs = kokkos::rank(env)?.unwrap_or_default();
    if theirs.local_rank == ours.local_rank {
        return Ok(ours);
    }
    let message = format!("{ours}, but Kokkos goes by local rank {}", theirs.local_rank);
    notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
    Ok(theirs)
}
