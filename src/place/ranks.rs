//! The rank that a pick is for, from the options and the launchers' variables.

use super::launcher::Ranks;
use super::options::{PickOptions, Policy, parse_cpus};
use super::{kokkos, launcher};
use crate::model::{Code, CpuSet, Env, Error, Note, Result};

/// A rank that is ready to choose.
pub(crate) struct Rank {
    pub(super) ranks: Ranks,
    /// Its own CPUs, or every local rank's, if the options gave them.
    pub(super) cpus: Option<Vec<CpuSet>>,
    pub(super) notes: Vec<Note>,
}

impl Rank {
    pub(crate) fn new(options: &PickOptions, env: &Env) -> Result<Self> {
        let mut notes = Vec::new();
        let mut ranks = match options.local_rank {
            Some(local_rank) => {
                let job = launcher::detect(env, &mut Vec::new()).unwrap_or_default();
                Ranks { launcher: None, local_rank, local_size: None, ..job }
            }
            None if options.policy == Policy::Kokkos => as_kokkos_sees_it(env, &mut notes)?,
            None => launcher::detect(env, &mut notes)?,
        };
        ranks.local_size = options.local_size.or(ranks.local_size);
        if let Some(size) = ranks.local_size.filter(|&size| ranks.local_rank >= size) {
            let message = format!("the local rank is {}, but the local size is only {size}", ranks.local_rank);
            return Err(Error::argument(message));
        }
        Ok(Self { ranks, cpus: options.cpus.as_deref().map(parse_cpus).transpose()?, notes })
    }
}

fn as_kokkos_sees_it(env: &Env, notes: &mut Vec<Note>) -> Result<Ranks> {
    let ours = launcher::detect(env, notes)?;
    let theirs = kokkos::ranks(env)?.unwrap_or_default();
    if theirs.local_rank == ours.local_rank {
        return Ok(ours);
    }
    let message = format!("{ours}, but Kokkos goes by local rank {}", theirs.local_rank);
    notes.push(Note::warning(Code::LAUNCHERS_DISAGREE, message));
    Ok(theirs)
}
