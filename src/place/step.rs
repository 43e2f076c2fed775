//! What tells the ranks of one job step from those of another on the same node.

use super::launcher::{self, Launcher, Ranks};
use crate::model::Env;

/// A rank's place in its step, and the variables that mark the step.
pub struct Step {
    /// The rank's number on its node.
    pub local_rank: u32,
    /// How many ranks the step has there.
    pub local_size: Option<u32>,
    /// For each launcher that has some, the variables that together name its step.
    pub names: Vec<&'static [&'static str]>,
    /// The variables that a launcher gave this rank, and so does not itself have with the same values.
    pub own: Vec<&'static str>,
}

/// A script may copy its launcher's numbers into other variables or into flags, so every launcher that agrees counts.
pub(super) fn of(ranks: Ranks, local_size: Option<u32>, env: &Env) -> Step {
    let agreeing: Vec<Launcher> = launcher::agreeing_with(ranks, env).collect();
    Step {
        local_rank: ranks.local_rank,
        local_size,
        names: agreeing.iter().map(|&launcher| names(launcher)).filter(|names| !names.is_empty()).collect(),
        own: agreeing.last().map(|&outermost| launcher::variables(outermost).to_vec()).unwrap_or_default(),
    }
}

fn names(launcher: Launcher) -> &'static [&'static str] {
    match launcher {
        Launcher::Slurm => &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        Launcher::OpenMpi | Launcher::Jsrun => &["PMIX_NAMESPACE"],
        Launcher::Pals | Launcher::CrayPmi => &["PALS_APID"],
        Launcher::Flux => &["FLUX_JOB_ID", "FLUX_URI"],
        Launcher::Torchrun | Launcher::DeepSpeed | Launcher::Mvapich2 | Launcher::Hydra => &[],
    }
}
