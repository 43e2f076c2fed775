//! Finds a process's rank from the environment variables of the launcher that started it. Start at [`detect`].
//!
//! Launchers nest, and a process inherits the variables of all of them. `detect` therefore tries the launchers in the
//! order of [`LAUNCHERS`], and takes the first one that may have several ranks on the node. Here are three examples:
//!
//! ```text
//! mpirun -n 4 ./app, in a batch script
//!     Open MPI says local rank 2 of 4, and Slurm says 0, which is the batch script's. Open MPI wins.
//! torchrun --nproc-per-node 1 script.py, whose script runs mpirun -n 4 ./app
//!     torchrun comes first in the table, but says 0 of 1. A launcher with a single rank yields, so Open MPI wins.
//! srun -n 4 ./wrapper, which exports OMPI_COMM_WORLD_LOCAL_RANK=$SLURM_LOCALID
//!     Open MPI says 2 with no size, and Slurm says 2 of 4. The first is only a copy, so Slurm wins.
//! ```
//!
//! To add a launcher, add a variant to [`Launcher`] and an entry to `LAUNCHERS`. `slurm.rs` reads Slurm's other
//! variables.

use std::fmt;
use std::ops::RangeInclusive;

use super::slurm;
use crate::backend::variables::mask_names;
use crate::model::{Code, Env, Error, Note, Result, named_enum};
use crate::text::{count_of, parse_decimal, quoted};

named_enum! {
    /// The program that started a rank, and whose environment variables give the rank's local rank.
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

/// A process's numbers in its job. The default describes a process that no launcher has started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rank {
    /// Where the local rank came from. `None` if the caller gave it, or if there is no launcher.
    pub launcher: Option<Launcher>,
    /// Whether a launcher or the caller gave the local rank. If not, the process counts as the node's only rank.
    pub is_numbered: bool,
    /// The rank's number on its node.
    pub local_rank: u32,
    /// The number of ranks on the node.
    pub local_size: Option<u32>,
    /// The rank's number in the whole job.
    pub job_rank: Option<u32>,
    /// The number of ranks in the whole job.
    pub job_size: Option<u32>,
}

/// The names of the variables in which one launcher gives the fields of [`Rank`]. A name is "" if there is no such
/// variable.
struct RankVariables {
    local_rank: &'static str,
    local_size: &'static str,
    job_rank: &'static str,
    job_size: &'static str,
}

impl RankVariables {
    fn for_launcher(launcher: Launcher) -> Self {
        let [local_rank, local_size, job_rank, job_size] = variables(launcher);
        Self { local_rank, local_size, job_rank, job_size }
    }
}

/// Each launcher's variables for the local rank, the local size, the rank and the size, with "" where it has none. A
/// launcher that usually runs inside another comes before that one.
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
/// Only the real torchrun sets this variable. Scripts that imitate torchrun do not.
pub(crate) const TORCHRUN_ID: &str = "TORCHELASTIC_RUN_ID";
/// The number of this node in a torchrun job.
const TORCHRUN_NODE: &str = "GROUP_RANK";
/// How many nodes a torchrun job has.
const TORCHRUN_NODES: &str = "GROUP_WORLD_SIZE";
/// The variables in which schedulers name a job. Flux comes first, because it often runs inside one of the others.
pub(super) const JOB_IDS: [&str; 4] = [FLUX_JOB, slurm::JOB, "PBS_JOBID", "LSB_JOBID"];

/// Variables that show that a process is one of several ranks, even if no launcher in the table gives a local rank. The
/// generic variables of PMIx, PMI and PyTorch come first.
const OTHER_RANKS: [&str; 14] = [
    "PMIX_RANK", "PMI_RANK", "PMI_ID", "LOCAL_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK",
    "JSM_NAMESPACE_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "ALPS_APP_PE", "MPT_LRANK", "MP_CHILD",
    "HOROVOD_LOCAL_RANK",
];

/// Returns the names of the variables that launchers and schedulers set to tell a process its place in a job.
pub(super) fn all_variables() -> impl Iterator<Item = &'static str> {
    const OTHERS: [&[&str]; 4] =
        [&slurm::VARIABLES, &OTHER_RANKS, &JOB_IDS, &[FLUX_NODES, TORCHRUN_ID, TORCHRUN_NODE, TORCHRUN_NODES]];
    let in_table = LAUNCHERS.into_iter().flat_map(|(_, names)| names).filter(|name| !name.is_empty());
    in_table.chain(OTHERS.into_iter().flatten().copied())
}

/// Returns the launcher's variables for the local rank, the local size, the rank and the size, with "" where it has
/// none.
pub(crate) fn variables(launcher: Launcher) -> [&'static str; 4] {
    LAUNCHERS.iter().find(|(known, _)| *known == launcher).map_or([""; 4], |&(_, names)| names)
}

/// Returns the process's rank according to the innermost launcher, or the default if there is no launcher. Adds to
/// `notes` if the result is doubtful. Returns an error if a variable that the result depends on is invalid.
///
/// No fixed order of launchers is always right, since a launcher that a single rank has started passes on that rank's
/// "0 of 1". So a launcher with one rank on the node yields to a launcher with more.
pub(crate) fn detect(env: &Env, notes: &mut Vec<Note>) -> Result<Rank> {
    let mut single_ranks: Vec<Rank> = Vec::new();
    for (position, &(launcher, _)) in LAUNCHERS.iter().enumerate() {
        let Some(rank) = read_rank(env, launcher)? else { continue };
        if rank.is_incomplete_copy(env) {
            continue;
        }
        if rank.is_alone_on_node() {
            single_ranks.push(rank);
            continue;
        }
        // An outer launcher's variables are only compared, so a fault in them is no error.
        let mut outer_ranks = LAUNCHERS[position + 1..].iter().filter_map(|&(outer, _)| try_read_rank(env, outer));
        let disagrees =
            |outer: &Rank| !outer.is_alone_on_node() && !outer.is_incomplete_copy(env) && !outer.agrees_on_node(&rank);
        if let Some(outer) = outer_ranks.find(disagrees) {
            let message = format!(
                "{rank}, but {outer}; visdev assumes that the first is the inner launcher, and uses its numbers"
            );
            notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
        }
        return Ok(rank);
    }
    if let Some(warning) = unknown_launcher_warning(env, &single_ranks) {
        notes.push(warning);
    } else if single_ranks.is_empty() {
        let message = "no launcher's variables are set, so the local rank is assumed to be 0";
        notes.push(Note::info(Code::NO_LAUNCHER, message));
    }
    Ok(single_ranks.first().copied().unwrap_or_default())
}

/// Warns if the process seems to be alone on its node, but some variable gives it a rank above 0 that none of the
/// `known` launchers accounts for. An unknown launcher may then have started several ranks here.
fn unknown_launcher_warning(env: &Env, known: &[Rank]) -> Option<Note> {
    for name in OTHER_RANKS {
        let Some(number) = valid_number(env, name) else { continue };
        if number > 0 && !known.iter().any(|known| known.job_rank == Some(number)) {
            let message = format!(
                "{name} is {number}, but no known launcher gives a local rank, so local rank 0 is assumed and the \
                 node's ranks may share a device; pass --local-rank and --local-size"
            );
            return Some(Note::warning(Code::NO_LAUNCHER, message).with_variable(name));
        }
    }
    None
}

/// Returns the outermost launcher that gives the same numbers as `rank`. If a script has copied one launcher's numbers
/// into another's variables, this is the launcher that really started the process.
pub(crate) fn original_launcher(rank: Rank, env: &Env) -> Option<Launcher> {
    let mut outermost_first = LAUNCHERS.iter().rev().filter_map(|&(launcher, _)| try_read_rank(env, launcher));
    outermost_first.find(|other| other.is_same_process(&rank) && other.local_size == rank.local_size)?.launcher
}

/// Returns the rank that one launcher gives, corrected for that launcher's quirks. Returns `None` if the launcher's
/// variables are not set, and an error if they are invalid.
pub(super) fn read_rank(env: &Env, launcher: Launcher) -> Result<Option<Rank>> {
    match launcher {
        // Too many scripts set a LOCAL_RANK of their own for it to be trusted without the local size.
        Launcher::Torchrun | Launcher::DeepSpeed if !env.has(RankVariables::for_launcher(launcher).local_size) => {
            Ok(None)
        }
        Launcher::Torchrun => Ok(parse_variables(env, launcher)?.map(|rank| rank.with_real_local_rank(env))),
        // LOCAL_SIZE may be any program's variable, so an invalid value is no error.
        Launcher::DeepSpeed => Ok(parse_variables(env, launcher).unwrap_or(None)),
        Launcher::Slurm => Ok(parse_variables(env, launcher)?.map(|rank| rank.corrected_for_pty(env))),
        Launcher::CrayPmi => {
            let Some(rank) = parse_variables(env, launcher)? else { return Ok(None) };
            // Slurm's plug-in for a Cray copies Slurm's numbers into these variables, which then need the same
            // correction.
            let by_slurm = parse_variables(env, Launcher::Slurm).unwrap_or(None);
            let is_from_slurm = by_slurm.is_some_and(|by_slurm| by_slurm.agrees_on_node(&rank));
            Ok(Some(if is_from_slurm { rank.corrected_for_pty(env) } else { rank }))
        }
        _ => parse_variables(env, launcher),
    }
}

/// Like [`read_rank`], but treats invalid variables as unset.
fn try_read_rank(env: &Env, launcher: Launcher) -> Option<Rank> {
    read_rank(env, launcher).ok()?
}

/// Parses one launcher's variables as they are. Returns `None` if the local rank is not set.
fn parse_variables(env: &Env, launcher: Launcher) -> Result<Option<Rank>> {
    let names = RankVariables::for_launcher(launcher);
    let Some(local_rank) = parse_number(env, names.local_rank)? else { return Ok(None) };
    let (local_size_name, local_size) = match launcher {
        Launcher::Slurm => slurm::local_size(env, parse_number)?,
        // Flux has no variable for the local size, but in a job with one node that is the job's size.
        Launcher::Flux if parse_number(env, FLUX_NODES)? == Some(1) => {
            (names.job_size, parse_number(env, names.job_size)?)
        }
        _ => (names.local_size, parse_number(env, names.local_size)?),
    };
    let job_rank = parse_number(env, names.job_rank)?;
    let job_size = parse_number(env, names.job_size)?;
    check_rank_below_size(names.local_rank, Some(local_rank), local_size_name, local_size)?;
    check_rank_below_size(names.job_rank, job_rank, names.job_size, job_size)?;
    Ok(Some(Rank { launcher: Some(launcher), is_numbered: true, local_rank, local_size, job_rank, job_size }))
}

fn check_rank_below_size(rank_name: &str, rank: Option<u32>, size_name: &str, size: Option<u32>) -> Result<()> {
    match (rank, size) {
        (Some(rank), Some(size)) if rank >= size => {
            let ranks = count_of(size as usize, "rank");
            Err(Error::input(format!("{rank_name} is {rank}, but {size_name} allows only {ranks}")))
        }
        _ => Ok(()),
    }
}

/// Returns a warning for `explain` if PyTorch's `LOCAL_RANK` is too high to be an ordinal of the `visible` GPUs.
pub(crate) fn ordinal_note(env: &Env, visible: usize) -> Option<Note> {
    let name = RankVariables::for_launcher(Launcher::Torchrun).local_rank;
    let local_rank = valid_number(env, name)?;
    if visible == 0 || (local_rank as usize) < visible {
        return None;
    }
    let message = format!(
        "{name} is {local_rank}, but the process sees only {}, so set_device({name}) fails with \
         \"invalid device ordinal\"; start one worker for each visible GPU, or add GPUs to the mask",
        count_of(visible, "GPU")
    );
    Some(Note::warning(Code::INVALID_DEVICE_ORDINAL, message).with_variable(name))
}

/// Returns the fewest and the most tasks that Flux may have put on a node. Ten tasks on four nodes give `2..=3`.
pub(super) fn flux_tasks_per_node(env: &Env) -> Option<RangeInclusive<usize>> {
    let tasks = valid_number(env, RankVariables::for_launcher(Launcher::Flux).job_size)? as usize;
    let nodes = valid_number(env, FLUX_NODES)? as usize;
    Some(tasks.checked_div(nodes)?..=tasks.div_ceil(nodes))
}

/// Parses a variable that holds a rank or a size. Returns `None` if the variable is unset, and an error if it is
/// invalid.
pub(super) fn parse_number(env: &Env, name: &str) -> Result<Option<u32>> {
    let Some(value) = env.get(name) else { return Ok(None) };
    // MPI's ranks are ints, so a larger number is no rank.
    if let Some(number) = std::str::from_utf8(value).ok().and_then(|text| parse_decimal::<i32>(text.trim())) {
        return Ok(Some(number.unsigned_abs()));
    }
    let shown = if value.is_empty() { "empty".into() } else { quoted(value) };
    Err(Error::input(format!("{name} is {shown}, but must be a whole number from 0 up")))
}

/// Like [`parse_number`], but treats an invalid variable as unset.
fn valid_number(env: &Env, name: &str) -> Option<u32> {
    parse_number(env, name).ok()?
}

impl Rank {
    /// Returns the local rank as a `usize`.
    pub(crate) fn local_rank(&self) -> usize {
        self.local_rank as usize
    }

    /// Returns how many ranks the node has, if that is known. A process that nothing has numbered is the only one.
    pub(crate) fn ranks_on_node(&self) -> Option<usize> {
        match self.local_size {
            Some(size) => Some(size as usize),
            None if self.is_numbered => None,
            None => Some(1),
        }
    }

    /// Returns the fewest ranks that the node can have.
    pub(crate) fn min_local_size(&self) -> usize {
        self.ranks_on_node().unwrap_or(self.local_rank() + 1)
    }

    /// Returns whether the node has, or may have, other ranks of the same launch.
    pub(super) fn has_peers(&self) -> bool {
        self.is_numbered && !self.is_alone_on_node()
    }

    /// Returns whether the numbers show that this is the node's only rank. A launcher that gives no local size may have
    /// any number of ranks here, unless its whole job has one.
    fn is_alone_on_node(&self) -> bool {
        if self.local_rank != 0 {
            return false;
        }
        match self.local_size.or(self.job_size) {
            Some(size) => size == 1,
            // A Slurm batch script has a local rank but no size.
            None => self.launcher == Some(Launcher::Slurm),
        }
    }

    /// Returns whether the rank is a task of a Slurm step. A batch script has a task's variables too, but is in no
    /// step.
    pub(super) fn is_slurm_task(&self, env: &Env) -> bool {
        let is_in_step = slurm::job_and_step(env).is_some() || self.local_size.is_some_and(|size| size > 1);
        let agrees_with_slurm =
            try_read_rank(env, Launcher::Slurm).is_some_and(|by_slurm| by_slurm.agrees_on_node(self));
        matches!(self.launcher, Some(Launcher::Slurm | Launcher::CrayPmi)) && is_in_step && agrees_with_slurm
    }

    /// Returns whether this rank has no local size, and only repeats the local rank of another launcher that has one.
    ///
    /// Job scripts make such copies for an MPI library, and on a Cray, Slurm makes one for PALS. Flux never has a
    /// variable for the local size, so its rank never counts as a copy.
    fn is_incomplete_copy(&self, env: &Env) -> bool {
        if self.local_size.is_some() || self.launcher == Some(Launcher::Flux) {
            return false;
        }
        // Another launcher's "0 of 1" may be inherited, and so proves nothing, except for PALS.
        let min_size = if self.launcher == Some(Launcher::Pals) { 1 } else { 2 };
        let mut others = LAUNCHERS.iter().filter_map(|&(launcher, _)| try_read_rank(env, launcher));
        others.any(|other| other.local_size.is_some_and(|size| size >= min_size) && other.is_same_process(self))
    }

    /// Returns whether the local ranks are equal, and so are the ranks in the job where both are known.
    fn is_same_process(&self, other: &Self) -> bool {
        self.local_rank == other.local_rank && are_equal_if_known(self.job_rank, other.job_rank)
    }

    /// Returns whether the local ranks are equal, and so are the local sizes where both are known.
    fn agrees_on_node(&self, other: &Self) -> bool {
        self.local_rank == other.local_rank && are_equal_if_known(self.local_size, other.local_size)
    }

    /// Undoes `torchrun --virtual-local-rank`, which gives every worker the local rank 0 and a mask of one GPU.
    fn with_real_local_rank(self, env: &Env) -> Self {
        let has_one_gpu = || mask_names().iter().any(|name| env.get(name).is_some_and(|mask| !mask.contains(&b',')));
        match self.local_rank_from_job_rank(env) {
            Some(local_rank) if self.local_rank == 0 && has_one_gpu() => Self { local_rank, ..self },
            _ => self,
        }
    }

    /// Computes a torchrun worker's local rank from its rank in the job. With 4 workers on each node, rank 6 on node 1
    /// is local rank 2. Returns `None` unless the numbers show that all nodes have equally many workers.
    fn local_rank_from_job_rank(&self, env: &Env) -> Option<u32> {
        let local_size = self.local_size?;
        let nodes = valid_number(env, TORCHRUN_NODES).unwrap_or(0);
        if local_size.checked_mul(nodes) != self.job_size {
            return None;
        }
        let first_on_node = valid_number(env, TORCHRUN_NODE)?.checked_mul(local_size)?;
        self.job_rank?.checked_sub(first_on_node).filter(|&local_rank| local_rank < local_size)
    }

    /// Makes task 0 of `srun --pty` the only rank, since the step's other tasks end at once.
    fn corrected_for_pty(self, env: &Env) -> Self {
        if slurm::is_pty(env) && self.local_rank == 0 && self.job_rank.is_none_or(|job_rank| job_rank == 0) {
            return Self { local_size: Some(1), job_size: self.job_size.map(|_| 1), ..self };
        }
        self
    }
}

fn are_equal_if_known(one: Option<u32>, other: Option<u32>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// Writes a clause for a message, such as "slurm gives local rank 2 of 4".
impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gives local rank {}", self.launcher.map_or("the caller", Launcher::as_str), self.local_rank)?;
        match self.local_size {
            Some(size) => write!(f, " of {size}"),
            None => Ok(()),
        }
    }
}
