//! A rank's place in its job, from the variables of the launcher that started it.

use super::{slurm, stray};
use crate::model::{Code, Env, Error, Note, Result, words};
use crate::text::{decimal, quoted};

words! {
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
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ranks {
    pub launcher: Option<Launcher>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub rank: Option<u32>,
    pub size: Option<u32>,
}

/// Local rank, local size, rank and size; "" where the launcher has none. The innermost launchers come first.
const LAUNCHERS: [(Launcher, [&str; 4]); 10] = [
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

pub(crate) fn is_launcher_variable(name: &str) -> bool {
    let is_in_table = !name.is_empty() && LAUNCHERS.iter().any(|(_, names)| names.contains(&name));
    is_in_table || slurm::VARIABLES.contains(&name) || stray::VARIABLES.contains(&name)
}

pub(super) fn variables(launcher: Launcher) -> [&'static str; 4] {
    LAUNCHERS.iter().find(|(known, _)| *known == launcher).map_or([""; 4], |&(_, names)| names)
}

/// No fixed order is always right, since a launcher started by a lone rank inherits that rank's "0 of 1".
/// So a launcher with one rank on the node yields to one with more.
pub(super) fn detect(env: &Env, notes: &mut Vec<Note>) -> Result<Ranks> {
    let mut lone: Vec<Ranks> = Vec::new();
    for (at, &(launcher, _)) in LAUNCHERS.iter().enumerate() {
        let Some(ranks) = read(env, launcher)?.filter(|ranks| !ranks.is_echo(env)) else { continue };
        if ranks.is_alone() {
            lone.push(ranks);
            continue;
        }
        // An outer launcher's variables are only compared, so a fault in them is no error.
        let mut outer_ones = LAUNCHERS[at + 1..].iter().filter_map(|&(outer, _)| read(env, outer).ok()?);
        if let Some(outer) = outer_ones.find(|outer| !outer.is_alone() && !outer.agrees_with(&ranks)) {
            let message = format!("{ranks}, but {outer}; the first is taken for the inner launcher");
            notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
        }
        return Ok(ranks);
    }
    let is_explained = |rank| lone.iter().any(|known| known.rank == Some(rank));
    if let Some(warning) = stray::warning(env, is_explained) {
        notes.push(warning);
    } else if lone.is_empty() {
        let message = "no launcher's variables are set, so the local rank is taken to be 0";
        notes.push(Note::info(Code::NO_LAUNCHER, message));
    }
    Ok(lone.first().copied().unwrap_or_default())
}

/// The launchers that give these local numbers, the innermost first.
#[cfg(feature = "cli")]
pub(super) fn agreeing_with(ranks: Ranks, env: &Env) -> impl Iterator<Item = Launcher> {
    let agrees = move |&launcher: &Launcher| matches!(read(env, launcher), Ok(Some(its)) if its.agrees_with(&ranks));
    LAUNCHERS.iter().map(|&(launcher, _)| launcher).filter(agrees)
}

/// What one launcher says, if it is there.
pub(super) fn read(env: &Env, launcher: Launcher) -> Result<Option<Ranks>> {
    match launcher {
        // Too many scripts set a LOCAL_RANK of their own for it to be trusted alone.
        Launcher::Torchrun | Launcher::DeepSpeed if !env.has(variables(launcher)[1]) => Ok(None),
        // LOCAL_SIZE may be any program's variable, so nonsense in it is no error.
        Launcher::DeepSpeed => Ok(read_variables(env, launcher).unwrap_or(None)),
        Launcher::Slurm => Ok(read_variables(env, launcher)?.map(|ranks| ranks.without_dead_tasks(env))),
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

fn read_variables(env: &Env, launcher: Launcher) -> Result<Option<Ranks>> {
    let names = variables(launcher);
    let Some(local_rank) = number(env, names[0])? else { return Ok(None) };
    let (size_name, local_size) =
        if launcher == Launcher::Slurm { slurm::local_size(env, number)? } else { (names[1], number(env, names[1])?) };
    let (rank, size) = (number(env, names[2])?, number(env, names[3])?);
    for (rank, size, rank_name, size_name) in
        [(Some(local_rank), local_size, names[0], size_name), (rank, size, names[2], names[3])]
    {
        if let Some((rank, size)) = rank.zip(size).filter(|(rank, size)| rank >= size) {
            return Err(Error::input(format!("{rank_name} is {rank}, but {size_name} allows only {size} ranks")));
        }
    }
    Ok(Some(Ranks { launcher: Some(launcher), local_rank, local_size, rank, size }))
}

pub(super) fn number(env: &Env, name: &str) -> Result<Option<u32>> {
    let Some(value) = env.get(name) else { return Ok(None) };
    // MPI's ranks are ints, so a larger number is no rank.
    if let Some(number) = std::str::from_utf8(value).ok().and_then(|text| decimal::<i32>(text.trim())) {
        return Ok(Some(number.unsigned_abs()));
    }
    let shown = if value.is_empty() { "empty".into() } else { quoted(value) };
    Err(Error::input(format!("{name} is {shown}, but must be a whole number from 0 up")))
}

impl Ranks {
    /// A launcher that gives no local size may have any number of ranks here, unless its whole job has one.
    fn is_alone(&self) -> bool {
        let is_batch_script = self.launcher == Some(Launcher::Slurm) && self.size.is_none();
        self.local_rank == 0 && self.local_size.or(self.size).map_or(is_batch_script, |size| size == 1)
    }

    /// On a Cray, Slurm sets PALS's rank but not its size, which Cray PMI's variables or its own then have.
    fn is_echo(&self, env: &Env) -> bool {
        let says_more =
            |other| matches!(read(env, other), Ok(Some(its)) if its.local_size.is_some() && its.is_same_rank(self));
        self.launcher == Some(Launcher::Pals)
            && self.local_size.is_none()
            && [Launcher::CrayPmi, Launcher::Slurm].into_iter().any(says_more)
    }

    fn is_same_rank(&self, other: &Self) -> bool {
        self.local_rank == other.local_rank && self.rank.zip(other.rank).is_none_or(|(ours, theirs)| ours == theirs)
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

impl std::fmt::Display for Ranks {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} gives local rank {}", self.launcher.map_or("the caller", Launcher::as_str), self.local_rank)?;
        match self.local_size {
            Some(size) => write!(f, " of {size}"),
            None => Ok(()),
        }
    }
}
