//! The rank that a pick is for, from the options and the launchers' variables.

use super::launcher::Ranks;
use super::options::{PickOptions, Policy, parse_cpus};
use super::{kokkos, launcher};
use crate::model::{Code, CpuSet, Env, Error, Note, Result, limits};

/// A rank that is ready to choose.
pub(crate) struct Rank {
    pub(super) ranks: Ranks,
    /// How many ranks the node has. It is 1 for a process that nothing has numbered.
    pub(super) size: Option<usize>,
    /// Its own CPUs, or every local rank's, or none, as the options gave them.
    pub(super) cpus: Vec<CpuSet>,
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
        let offered = options.offers.as_ref().map(|offers| offers.len().try_into().unwrap_or(u32::MAX));
        ranks.local_size = offered.or(options.local_size).or(ranks.local_size);
        if let Some(size) = ranks.local_size.filter(|&size| ranks.local_rank >= size) {
            let message = format!("the local rank is {}, but the local size is only {size}", ranks.local_rank);
            return Err(Error::argument(message));
        }
        let is_unnumbered = ranks.launcher.is_none() && options.local_rank.is_none();
        let size = ranks.local_size.map(|size| size as usize).or(is_unnumbered.then_some(1));
        let cpus = options.cpus.as_deref().map(parse_cpus).transpose()?.unwrap_or_default();
        let rank = Self { ranks, size, cpus, notes };
        check_limit(rank.at_least().max(rank.cpus.len()), options.count())?;
        Ok(rank)
    }

    pub(super) fn number(&self) -> usize {
        self.ranks.local_rank as usize
    }

    /// The fewest ranks that the node can have.
    pub(crate) fn at_least(&self) -> usize {
        self.size.unwrap_or(self.number() + 1)
    }

    /// The CPUs that the options give this rank, or else `affinity`.
    pub(super) fn own_cpus(&self, affinity: &CpuSet) -> CpuSet {
        match &self.cpus[..] {
            [own] => own.clone(),
            all => all.get(self.number()).unwrap_or(affinity).clone(),
        }
    }

    #[cfg(feature = "cli")]
    pub(crate) fn step(&self, env: &Env) -> super::step::Step {
        super::step::of(self.ranks, self.size.map(|size| size as u32), env)
    }
}

pub(super) fn check_limit(ranks: usize, devices_each: usize) -> Result<()> {
    if ranks.saturating_mul(devices_each) <= limits::RANKS {
        return Ok(());
    }
    let each = if devices_each > 1 { format!(" of {devices_each} devices each") } else { String::new() };
    Err(Error::argument(format!("{ranks} ranks{each} are over the limit of {} for one node", limits::RANKS)))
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
