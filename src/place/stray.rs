//! Signs that some launcher which visdev does not know has made this a later rank.

use crate::model::{Code, Env, Note};
use crate::text::decimal;

/// Variables that hold a rank: the generic ones of PMIx, PMI and PyTorch, and then those of launchers whose local rank
/// is not there, or is not known to visdev.
pub(super) const VARIABLES: [&str; 14] = [
    "PMIX_RANK", "PMI_RANK", "PMI_ID", "LOCAL_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK",
    "JSM_NAMESPACE_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "ALPS_APP_PE", "MPT_LRANK", "MP_CHILD",
    "HOROVOD_LOCAL_RANK",
];

/// For a rank that seems to be alone on its node. `is_explained` says that a known launcher accounts for that number.
pub(super) fn warning(env: &Env, is_explained: impl Fn(u32) -> bool) -> Option<Note> {
    let later = |&name: &&'static str| {
        let rank: u32 = decimal(std::str::from_utf8(env.get(name)?).ok()?.trim())?;
        (rank > 0 && !is_explained(rank)).then_some((name, rank))
    };
    let (name, rank) = VARIABLES.iter().find_map(later)?;
    let message = format!(
        "{name} is {rank}, but no known launcher gives a local rank, so it is taken to be 0 and the node's ranks may \
         share a device; pass --local-rank and --local-size"
    );
    Some(Note::warning(Code::NO_LAUNCHER, message).about(name))
}
