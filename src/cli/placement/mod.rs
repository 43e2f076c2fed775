//! Chooses this rank's devices for `visdev run`, `pick` and `claim`, given the node's other ranks and programs.
//!
//! The library's `place` function makes every plan, but knows only what it is passed. This module gathers the inputs
//! and records the result. The other ranks' offers come from the `meeting`, the user's other programs from the
//! `ledger`, broken GPUs from `gpu_health`, and everybody else's programs from `gpu_usage`.
//!
//! **If a job step's ranks meet, one process plans for all of them and claims all their devices in one atomic step.**
//! Two such jobs that start at the same moment therefore never interleave. Ranks that do not meet claim one at a time,
//! so they still avoid claimed devices, but another job may claim a device between two of them.
//!
//! [`pick`] is the entry point. The first row that matches the process gives its path:
//!
//! | The process | Path | File |
//! |---|---|---|
//! | has `--wait`, and is its node's only rank | The process queues until enough devices are free. | `queue.rs` |
//! | meets the other local ranks | The first rank to arrive plans and claims for all. | `step.rs` |
//! | has no meeting, misses it, or sees it fail | The process plans and claims for itself. | `placer.rs` |
//!
//! `Placer::place_with_peers` chooses between the last two paths. Neither path joins the queue, even if the rank has
//! `--wait`. Both wait up to 30 s for a claim whose holder is already exiting.
//!
//! Each path is a method of the `Placer`, and reaches the ledger through the [`ClaimHandle`] in `claim.rs`.

mod claim;
mod placer;
mod queue;
mod step;

pub use claim::ClaimHandle;
use placer::{Placer, can_wait};
pub use queue::WaitOptions;

use super::ledger;
use super::meeting::{self, MeetingOptions};
use super::print;
use super::warning::Warning;
use crate::list::List;
use crate::model::{Code, Note, Result};
use crate::place::{Pick, PickOptions, Purpose, RankIdentity};

/// What the command is going to do with its pick.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// `visdev pick`: print the pick, and record nothing.
    Pick,
    /// `visdev run --dry-run`: plan as `run` would, but record nothing.
    DryRun,
    /// `visdev run` or `visdev claim`: claim the devices for the process `holder_pid`. `wait` is set under `--wait`.
    Claim { holder_pid: u32, wait: Option<WaitOptions<'a>> },
}

/// Chooses this rank's devices, and claims them if `action` says so. Returns the pick, and the handle of the claim.
///
/// On success the warnings are among the pick's notes. On failure they are printed here.
pub fn pick(
    list: &List,
    options: &PickOptions,
    meeting: MeetingOptions,
    action: Action,
) -> Result<(Pick, ClaimHandle)> {
    // `purpose` tells the library whether the pick is only printed, or is used to start a program.
    let (purpose, holder_pid, wait) = match action {
        Action::Pick => (Purpose::Pick, None, None),
        Action::DryRun => (Purpose::Run, None, None),
        Action::Claim { holder_pid, wait } => (Purpose::Run, Some(holder_pid), wait),
    };
    let mut claim = ClaimHandle::new(list, holder_pid);

    // If an MPI rank under `visdev run` starts another `visdev run`, the inner one inherits "rank 3 of 8", although no
    // peers are coming to meet it. Such a process is treated as rank 0 of 1, unless flags number it.
    let launcher_rank = RankIdentity::read(options, &list.env)?.rank;
    let is_rank_inherited =
        claim.has_inherited_launcher_variables() && options.local_rank.is_none() && options.local_size.is_none();
    let options = &if is_rank_inherited { options.clone().local_rank(0).local_size(1) } else { options.clone() };

    let (request, request_error) = match list.request(options, purpose) {
        Ok(request) => (request, None),
        // The rank still checks in, asking for no device, so that the other ranks do not have to wait for it.
        Err(error) => {
            let PickOptions { local_rank, local_size, .. } = *options;
            let no_device = PickOptions { local_rank, local_size, ..PickOptions::new().devices_per_rank(0) };
            (list.request(&no_device, purpose).map_err(|_| error.clone())?, Some(error))
        }
    };
    claim.set_request(&request, meeting::step_id(meeting.mode, list, request.rank));

    let mut placer = Placer {
        list,
        request: &request,
        claim: &mut claim,
        accepts_busy: options.share_limit.is_some() || request.own_offer.may_share(),
        pretends_to_claim: matches!(action, Action::DryRun) && ledger::root_hash(list).is_some(),
        warnings: Vec::new(),
    };
    let result = match (wait, request_error) {
        (Some(wait), None) => match placer.claim.ledger_error() {
            Some(reason) => Err(queue::no_ledger_error(reason)),
            None if can_wait(&request) => placer.wait_in_queue(wait),
            None => placer.place_with_peers(meeting, None).map_err(queue::explain_that_ranks_cannot_wait),
        },
        (_, request_error) => placer.place_with_peers(meeting, request_error),
    };

    let mut notes: Vec<Note> = placer.warnings.iter().map(Warning::to_note).collect();
    let mut pick = result.inspect_err(|_| print::warn(&notes, &[]))?;
    // Claims keep the ranks of an unknown launcher apart, so the library's warning that they may collide does not
    // apply.
    let claims_or_pretends_to =
        !matches!(action, Action::Pick) && ledger::root_hash(list).is_some() && claim.ledger_error().is_none();
    if claims_or_pretends_to {
        pick.notes.retain(|note| !(note.code == Code::NO_LAUNCHER && note.is_problem()));
    }
    pick.notes.append(&mut notes);
    if is_rank_inherited {
        // A pick that the program makes later compares the pick's numbers with the launcher's variables.
        pick.rank = launcher_rank;
    }
    Ok((pick, claim))
}
