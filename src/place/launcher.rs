//! A rank's place in its job, from the variables of the launcher that started it.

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
const LAUNCHERS: [(Launcher, [&str; 4]); 9] = [
    (Launcher::Torchrun, ["LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK", "WORLD_SIZE"]),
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
const SLURM_TASKS: &str = "SLURM_GTIDS";
const SLURM_TASKS_PER_NODE: &str = "SLURM_STEP_TASKS_PER_NODE";
const SLURM_NODE: &str = "SLURM_NODEID";

pub(crate) fn is_launcher_variable(name: &str) -> bool {
    let is_in_table = !name.is_empty() && LAUNCHERS.iter().any(|(_, names)| names.contains(&name));
    is_in_table || [SLURM_TASKS, SLURM_TASKS_PER_NODE, SLURM_NODE].contains(&name)
}

/// No fixed order is always right, since a launcher started by a lone rank inherits that rank's "0 of 1".
/// So a launcher with one rank on the node yields to one with more.
pub(super) fn detect(env: &Env, notes: &mut Vec<Note>) -> Result<Ranks> {
    let mut lone = None;
    for (at, &(launcher, _)) in LAUNCHERS.iter().enumerate() {
        let Some(ranks) = read(env, launcher)? else { continue };
        if ranks.is_alone() {
            lone = lone.or(Some(ranks));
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
    if lone.is_none() {
        notes
            .push(Note::info(Code::NO_LAUNCHER, "no launcher's variables are set, so the local rank is taken to be 0"));
    }
    Ok(lone.unwrap_or_default())
}

/// What one launcher says, if it is there.
pub(super) fn read(env: &Env, launcher: Launcher) -> Result<Option<Ranks>> {
    let names = LAUNCHERS.iter().find(|(known, _)| *known == launcher).map_or([""; 4], |&(_, names)| names);
    // Too many scripts set a LOCAL_RANK of their own for it to be trusted alone.
    if launcher == Launcher::Torchrun && !env.has(names[1]) {
        return Ok(None);
    }
    let Some(local_rank) = number(env, names[0])? else { return Ok(None) };
    let (size_name, local_size) =
        if launcher == Launcher::Slurm { slurm_local_size(env)? } else { (names[1], number(env, names[1])?) };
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

/// Slurm has no variable for it: count the node's tasks, or look the node up in a list such as `4(x2),3`.
fn slurm_local_size(env: &Env) -> Result<(&'static str, Option<u32>)> {
    let garbled = |name, value| Error::input(format!("{name} is {}, which Slurm would not write", quoted(value)));
    if let Some(tasks) = env.get(SLURM_TASKS).filter(|tasks| !tasks.is_empty()) {
        let ids: Option<Vec<u32>> = String::from_utf8_lossy(tasks).split(',').map(decimal).collect();
        return Ok((SLURM_TASKS, Some(ids.ok_or_else(|| garbled(SLURM_TASKS, tasks))?.len() as u32)));
    }
    let (Some(counts), Some(mut node)) = (env.get(SLURM_TASKS_PER_NODE), number(env, SLURM_NODE)?) else {
        return Ok(("", None));
    };
    for run in String::from_utf8_lossy(counts).split(',') {
        let (count, nodes) = run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        let (count, nodes) =
            decimal::<i32>(count).zip(decimal::<u32>(nodes)).ok_or_else(|| garbled(SLURM_TASKS_PER_NODE, counts))?;
        match node.checked_sub(nodes) {
            Some(rest) => node = rest,
            None => return Ok((SLURM_TASKS_PER_NODE, Some(count.unsigned_abs()))),
        }
    }
    Err(Error::input(format!("{SLURM_NODE} is beyond the nodes in {SLURM_TASKS_PER_NODE}, {}", quoted(counts))))
}

impl Ranks {
    fn is_alone(&self) -> bool {
        self.local_rank == 0 && self.local_size.is_none_or(|size| size == 1)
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
