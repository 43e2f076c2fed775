//! A rank's place in its job, from the variables of the launcher that started it.

use std::ops::RangeInclusive;

use super::{enclosing_run, slurm};
use crate::backend::variables::masks;
use crate::model::{Code, Env, Error, Note, Result, named_enum};
use crate::text::{count_of, parse_decimal, quoted};

named_enum! {
    /// The launcher that gave a rank its local rank.
    Launcher, "launcher" {
        /// PyTorch's `torchrun`.
        Torchrun = "torchrun",
        /// Open MPI.
        OpenMpi = "open-mpi",
        /// MVAPICH2.
        Mvapich2 = "mvapich2",
        /// Hydra, the launcher of MPICH and of the libraries derived from it.
        Hydra = "hydra",
        /// IBM's `jsrun`.
        Jsrun = "jsrun",
        /// HPE's PALS.
        Pals = "pals",
        /// Cray PMI.
        CrayPmi = "cray-pmi",
        /// Flux.
        Flux = "flux",
        /// Slurm's `srun`.
        Slurm = "slurm",
        /// DeepSpeed's own launcher.
        DeepSpeed = "deepspeed",
        /// MVAPICH 3's `mpirun_rsh`.
        Mvapich = "mvapich",
    }
}

/// A process's place in its job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rank {
    pub launcher: Option<Launcher>,
    /// A launcher or the caller gave the local rank.
    pub is_numbered: bool,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub rank: Option<u32>,
    pub size: Option<u32>,
}

/// Local rank, local size, rank and size; "" where the launcher has none. The innermost launchers come first.
const LAUNCHERS: [(Launcher, [&str; 4]); 11] = [
    (Launcher::Torchrun, ["LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", "WORLD_SIZE"]),
    (Launcher::DeepSpeed, ["LOCAL_RANK", "LOCAL_SIZE", "RANK", "WORLD_SIZE"]),
    (
        Launcher::OpenMpi,
        ["OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ),
    (
        Launcher::Mvapich2,
        ["MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    ),
    (
        Launcher::Mvapich,
        ["MVP_COMM_WORLD_LOCAL_RANK", "MVP_COMM_WORLD_LOCAL_SIZE", "MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE"],
    ),
    (Launcher::Hydra, ["MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE"]),
    (
        Launcher::Jsrun,
        ["JSM_NAMESPACE_LOCAL_RANK", "JSM_NAMESPACE_LOCAL_SIZE", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"],
    ),
    (Launcher::Pals, ["PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_RANKID", ""]),
    (Launcher::CrayPmi, ["PMI_LOCAL_RANK", "PMI_LOCAL_SIZE", "PMI_RANK", "PMI_SIZE"]),
    (Launcher::Flux, ["FLUX_TASK_LOCAL_ID", "", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"]),
    (Launcher::Slurm, ["SLURM_LOCALID", "", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"]),
];

pub(super) const FLUX_JOB: &str = "FLUX_JOB_ID";
const FLUX_NODES: &str = "FLUX_JOB_NNODES";
/// Only the real torchrun sets this, and no script that imitates it.
pub(crate) const TORCHRUN_ID: &str = "TORCHELASTIC_RUN_ID";
/// The number of torchrun's node, and how many nodes there are.
const TORCHRUN_NODES: [&str; 2] = ["GROUP_RANK", "GROUP_WORLD_SIZE"];
/// The schedulers' names for a job. Flux often runs inside one of the others.
pub(super) const JOBS: [&str; 4] = [FLUX_JOB, slurm::JOB, "PBS_JOBID", "LSB_JOBID"];

/// Variables that hold a rank: the generic ones of PMIx, PMI and PyTorch, and then those of launchers whose local rank
/// is not there, or is not known to visdev.
const OTHER_RANKS: [&str; 14] = [
    "PMIX_RANK", "PMI_RANK", "PMI_ID", "LOCAL_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK",
    "JSM_NAMESPACE_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "ALPS_APP_PE", "MPT_LRANK", "MP_CHILD",
    "HOROVOD_LOCAL_RANK",
];

/// The variables that a launcher, a scheduler or `visdev run` sets to tell a process its place in a job.
pub(super) fn all_variables() -> impl Iterator<Item = &'static str> {
    const OTHERS: [&[&str]; 6] = [
        &slurm::VARIABLES,
        &OTHER_RANKS,
        &JOBS,
        &[FLUX_NODES, TORCHRUN_ID],
        &TORCHRUN_NODES,
        &enclosing_run::VARIABLES,
    ];
    let in_table = LAUNCHERS.into_iter().flat_map(|(_, names)| names).filter(|name| !name.is_empty());
    in_table.chain(OTHERS.into_iter().flatten().copied())
}

pub(crate) fn is_launcher_variable(name: &str) -> bool {
    all_variables().any(|known| known == name)
}

pub(crate) fn variables(launcher: Launcher) -> [&'static str; 4] {
    LAUNCHERS.iter().find(|(known, _)| *known == launcher).map_or([""; 4], |&(_, names)| names)
}

/// No fixed order is always right, since a launcher started by a lone rank inherits that rank's "0 of 1".
/// So a launcher with one rank on the node yields to one with more.
pub(crate) fn detect(env: &Env, notes: &mut Vec<Note>) -> Result<Rank> {
    let mut lone: Vec<Rank> = Vec::new();
    for (at, &(launcher, _)) in LAUNCHERS.iter().enumerate() {
        let Some(rank) = read(env, launcher)?.filter(|rank| !rank.is_echo(env)) else { continue };
        if rank.is_alone() {
            lone.push(rank);
            continue;
        }
        // An outer launcher's variables are only compared, so a fault in them is no error.
        let mut outer_ones = LAUNCHERS[at + 1..].iter().filter_map(|&(outer, _)| read(env, outer).ok()?);
        if let Some(outer) =
            outer_ones.find(|outer| !outer.is_alone() && !outer.is_echo(env) && !outer.agrees_with(&rank))
        {
            let message = format!("{rank}, but {outer}; the first is taken for the inner launcher");
            notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
        }
        return Ok(rank);
    }
    let is_explained = |rank| lone.iter().any(|known| known.rank == Some(rank));
    if let Some(warning) = unknown_launcher(env, is_explained) {
        notes.push(warning);
    } else if lone.is_empty() {
        let message = "no launcher's variables are set, so the local rank is taken to be 0";
        notes.push(Note::info(Code::NO_LAUNCHER, message));
    }
    Ok(lone.first().copied().unwrap_or_default())
}

/// The warning for a rank that seems to be alone on its node, though some variable makes it a later one. `is_explained`
/// says that a known launcher accounts for that number.
fn unknown_launcher(env: &Env, is_explained: impl Fn(u32) -> bool) -> Option<Note> {
    let later = |&name: &&'static str| {
        Some((name, number(env, name).ok()??)).filter(|&(_, rank)| rank > 0 && !is_explained(rank))
    };
    let (name, rank) = OTHER_RANKS.iter().find_map(later)?;
    let message = format!(
        "{name} is {rank}, but no known launcher gives a local rank, so it is taken to be 0 and the node's ranks may \
         share a device; pass --local-rank and --local-size"
    );
    Some(Note::warning(Code::NO_LAUNCHER, message).with_variable(name))
}

/// The outermost launcher that gives the very numbers of `rank`, as it does if a script has copied them.
pub(crate) fn source_of(rank: Rank, env: &Env) -> Option<Launcher> {
    let is_source = |its: &Rank| its.is_same_rank(&rank) && its.local_size == rank.local_size;
    LAUNCHERS.iter().rev().find_map(|&(launcher, _)| read(env, launcher).ok()?.filter(is_source)?.launcher)
}

/// What one launcher says, if it is there.
pub(super) fn read(env: &Env, launcher: Launcher) -> Result<Option<Rank>> {
    match launcher {
        // Too many scripts set a LOCAL_RANK of their own for it to be trusted alone.
        Launcher::Torchrun | Launcher::DeepSpeed if !env.has(variables(launcher)[1]) => Ok(None),
        Launcher::Torchrun => Ok(read_variables(env, launcher)?.map(|rank| rank.with_real_local_rank(env))),
        // LOCAL_SIZE may be any program's variable, so nonsense in it is no error.
        Launcher::DeepSpeed => Ok(read_variables(env, launcher).unwrap_or(None)),
        Launcher::Slurm => Ok(read_variables(env, launcher)?.map(|rank| rank.without_dead_tasks(env))),
        // Slurm's plug-in for a Cray copies its numbers into these, so they count the dead tasks too.
        Launcher::CrayPmi => {
            let (own, slurms) = (read_variables(env, launcher)?, read_variables(env, Launcher::Slurm).unwrap_or(None));
            Ok(own.map(
                |own| if slurms.is_some_and(|its| its.agrees_with(&own)) { own.without_dead_tasks(env) } else { own },
            ))
        }
        _ => read_variables(env, launcher),
    }
}

fn read_variables(env: &Env, launcher: Launcher) -> Result<Option<Rank>> {
    let names = variables(launcher);
    let Some(local_rank) = number(env, names[0])? else { return Ok(None) };
    let (size_name, local_size) = match launcher {
        Launcher::Slurm => slurm::local_size(env, number)?,
        Launcher::Flux if number(env, FLUX_NODES)? == Some(1) => (names[3], number(env, names[3])?),
        _ => (names[1], number(env, names[1])?),
    };
    let (rank, size) = (number(env, names[2])?, number(env, names[3])?);
    for (rank, size, rank_name, size_name) in
        [(Some(local_rank), local_size, names[0], size_name), (rank, size, names[2], names[3])]
    {
        if let Some((rank, size)) = rank.zip(size).filter(|(rank, size)| rank >= size) {
            return Err(Error::input(format!("{rank_name} is {rank}, but {size_name} allows only {size} ranks")));
        }
    }
    Ok(Some(Rank { launcher: Some(launcher), is_numbered: true, local_rank, local_size, rank, size }))
}

/// For `explain`: the warning that PyTorch's `LOCAL_RANK` is beyond the `visible` GPUs.
pub(crate) fn ordinal_note(env: &Env, visible: usize) -> Option<Note> {
    let name = variables(Launcher::Torchrun)[0];
    let rank = number(env, name).ok()??;
    let message = format!(
        "{name} is {rank}, but the process sees only {}, so set_device({name}) fails with \"invalid device ordinal\"; \
         start one worker for each visible GPU, or widen the mask",
        count_of(visible, "GPU")
    );
    (1..=rank as usize)
        .contains(&visible)
        .then(|| Note::warning(Code::INVALID_DEVICE_ORDINAL, message).with_variable(name))
}

/// The fewest and the most tasks that Flux may have put on a node.
pub(super) fn flux_tasks_per_node(env: &Env) -> Option<RangeInclusive<usize>> {
    let [tasks, nodes] = [variables(Launcher::Flux)[3], FLUX_NODES].map(|name| Some(number(env, name).ok()?? as usize));
    Some(tasks?.checked_div(nodes?)?..=tasks?.div_ceil(nodes?))
}

pub(super) fn number(env: &Env, name: &str) -> Result<Option<u32>> {
    let Some(value) = env.get(name) else { return Ok(None) };
    // MPI's ranks are ints, so a larger number is no rank.
    if let Some(number) = std::str::from_utf8(value).ok().and_then(|text| parse_decimal::<i32>(text.trim())) {
        return Ok(Some(number.unsigned_abs()));
    }
    let shown = if value.is_empty() { "empty".into() } else { quoted(value) };
    Err(Error::input(format!("{name} is {shown}, but must be a whole number from 0 up")))
}

impl Rank {
    /// A launcher that gives no local size may have any number of ranks here, unless its whole job has one.
    pub(super) fn is_alone(&self) -> bool {
        let is_batch_script = self.launcher == Some(Launcher::Slurm) && self.size.is_none();
        self.local_rank == 0 && self.local_size.or(self.size).map_or(is_batch_script, |size| size == 1)
    }

    /// Whether the ranks are the tasks of a Slurm step. A batch script has a task's variables too.
    pub(super) fn is_slurm_task(&self, env: &Env) -> bool {
        let is_in_step = slurm::job_and_step(env).is_some() || self.local_size > Some(1);
        let is_slurms = matches!(read(env, Launcher::Slurm), Ok(Some(its)) if its.agrees_with(self));
        matches!(self.launcher, Some(Launcher::Slurm | Launcher::CrayPmi)) && is_in_step && is_slurms
    }

    /// Whether its local rank is only a copy of another launcher's, which has the local size too. Job scripts make such
    /// copies for an MPI library, and on a Cray Slurm makes one for PALS. Flux never has a variable for the size.
    fn is_echo(&self, env: &Env) -> bool {
        let fewest = if self.launcher == Some(Launcher::Pals) { 1 } else { 2 };
        let says_more = |&(other, _): &(Launcher, _)| matches!(read(env, other), Ok(Some(its)) if its.local_size >= Some(fewest) && its.is_same_rank(self));
        self.local_size.is_none() && self.launcher != Some(Launcher::Flux) && LAUNCHERS.iter().any(says_more)
    }

    fn is_same_rank(&self, other: &Self) -> bool {
        self.local_rank == other.local_rank && self.rank.zip(other.rank).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// `torchrun --virtual-local-rank` gives every worker the local rank 0 and a mask of one GPU. The worker's rank in
    /// the job still tells which of its node's workers it is.
    fn with_real_local_rank(self, env: &Env) -> Self {
        let real = || {
            let [node, nodes] = TORCHRUN_NODES.map(|name| number(env, name).ok()?);
            let local_size = self.local_size.filter(|size| size.checked_mul(nodes.unwrap_or(0)) == self.size)?;
            self.rank?.checked_sub(node?.checked_mul(local_size)?).filter(|&rank| rank < local_size)
        };
        let has_one_gpu = || masks().iter().any(|name| env.get(name).is_some_and(|mask| !mask.contains(&b',')));
        Self { local_rank: real().filter(|_| self.local_rank == 0 && has_one_gpu()).unwrap_or(self.local_rank), ..self }
    }

    fn without_dead_tasks(self, env: &Env) -> Self {
        if slurm::is_pty(env) && self.local_rank == 0 && self.rank.is_none_or(|rank| rank == 0) {
            return Self { local_size: Some(1), size: self.size.map(|_| 1), ..self };
        }
        self
    }

    fn agrees_with(&self, other: &Self) -> bool {
        self.local_rank == other.local_rank
            && self.local_size.zip(other.local_size).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl std::fmt::Display for Rank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} gives local rank {}", self.launcher.map_or("the caller", Launcher::as_str), self.local_rank)?;
        match self.local_size {
            Some(size) => write!(f, " of {size}"),
            None => Ok(()),
        }
    }
}
