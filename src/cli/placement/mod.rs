//! How `run` and `pick` place a rank, among the node's other ranks and the programs that are running.
//!
//! **A job step is placed once, by one process, and its devices are reserved in one atomic step.** The ranks meet, the
//! first of them plans for all while it holds the ledger's lock, and the others are told the result. A rank that has no
//! peers, or that misses the meeting, does the same for itself alone.

mod claimant;
mod queue;
mod reservation;
mod step;
mod warning;

use std::time::Duration;

pub use claimant::{CLAIM_VARIABLE, Claimant, root_hash};
pub use warning::{Warning, health_warnings};

use super::meeting::{self, Guest, Verdict};
use super::options::RankArgs;
use super::print;
use crate::list::List;
use crate::model::{Code, Error, ErrorKind, Note, Result};
use crate::place::{Pick, PickOptions, Purpose, RankIdentity, Request};

/// What the command does with its pick.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// Shows the pick, and records nothing.
    Pick,
    /// Shows what `run` would do, and records nothing.
    DryRun,
    /// Claims the devices for the process `holder`.
    Claim { holder: u32, wait: Option<Wait<'a>> },
}

/// How a process waits in the queue.
#[derive(Clone, Copy)]
pub struct Wait<'a> {
    pub timeout: Option<Duration>,
    /// Sleeps for so long, and says whether to go on waiting.
    pub pause: &'a dyn Fn(Duration) -> bool,
}

/// One rank on its way to a pick.
struct Placer<'a> {
    list: &'a List,
    request: &'a Request<'a>,
    claimant: &'a mut Claimant,
    /// The user has allowed sharing, so a busy device is no reason to wait or to warn.
    accepts_busy: bool,
    /// The plan is to be that of a process that claims, although nothing is recorded.
    is_dry_run: bool,
    warnings: Vec<Warning>,
}

/// Places this rank. The claimant holds the claim, if one was made.
pub fn pick(args: &RankArgs, list: &List, options: &PickOptions, action: Action) -> Result<(Pick, Claimant)> {
    let mut claimant = Claimant::new(list, action);
    let launched = RankIdentity::read(options, &list.env)?.rank;
    // Inside a claim, the launcher's variables describe the claim's holder, unless a new launcher has set them.
    let is_lone = claimant.has_inherited_launch() && options.local_rank.is_none() && options.local_size.is_none();
    let options = &if is_lone { options.clone().local_rank(0).local_size(1) } else { options.clone() };
    let purpose = if matches!(action, Action::Pick) { Purpose::Pick } else { Purpose::Run };

    let (request, failure) = match list.request(options, purpose) {
        Ok(request) => (request, None),
        // A rank that has failed still comes to the meeting, with no device, so that the others need not wait for it.
        Err(error) => {
            let PickOptions { local_rank, local_size, .. } = *options;
            let no_device = PickOptions { local_rank, local_size, ..PickOptions::new().devices_per_rank(0) };
            (list.request(&no_device, purpose).map_err(|_| error.clone())?, Some(error))
        }
    };
    claimant.join(&request, meeting::step_name(args, list, request.rank));

    let accepts_busy = options.share_limit.is_some() || request.own_offer.may_share();
    let is_dry_run = matches!(action, Action::DryRun) && !list.files.is_recorded();
    let mut placer =
        Placer { list, request: &request, claimant: &mut claimant, accepts_busy, is_dry_run, warnings: Vec::new() };
    let outcome = match (action, failure) {
        (Action::Claim { wait: Some(_), .. }, None) if placer.claimant.lacks_ledger().is_some() => {
            Err(queue::no_ledger(placer.claimant.lacks_ledger().unwrap_or_default()))
        }
        (Action::Claim { wait: Some(wait), .. }, None) if request.rank.ranks_on_node() == Some(1) => placer.wait(wait),
        (Action::Claim { wait: Some(_), .. }, None) => {
            placer.place_with_peers(args, None).map_err(queue::rank_cannot_wait)
        }
        (_, failure) => placer.place_with_peers(args, failure),
    };

    let mut notes: Vec<Note> = placer.warnings.iter().map(Warning::note).collect();
    let mut pick = outcome.inspect_err(|_| print::warn(&notes, &[]))?;
    // Claims keep the ranks of an unknown launcher apart.
    let is_kept_apart =
        !matches!(action, Action::Pick) && !list.files.is_recorded() && claimant.lacks_ledger().is_none();
    pick.notes.retain(|note| !(is_kept_apart && note.code == Code::NO_LAUNCHER && note.is_problem()));
    pick.notes.append(&mut notes);
    if is_lone {
        // A pick inside the program compares these numbers with its launcher's.
        pick.rank = launched;
    }
    Ok((pick, claimant))
}

impl Placer<'_> {
    /// Goes to the step's meeting if there is one. A rank whose own request has met with a `failure` gets no further.
    fn place_with_peers(&mut self, args: &RankArgs, failure: Option<Error>) -> Result<Pick> {
        let (request, entry) = (self.request, self.claimant.entry.clone());
        let is_late = self.claimant.has_kept_place();
        let guest = || Guest {
            rank: request.rank.number(),
            size: request.rank.min_local_size(),
            offer: request.offer_line(),
            has_failed: failure.is_some(),
            will_claim: self.claimant.will_claim(),
            entry: entry.clone(),
        };
        let invitation = meeting::invitation(args, request.rank, entry.step).filter(|_| !is_late);
        let answer = invitation
            .map(|invitation| (invitation, guest()))
            .map(|(invitation, own)| invitation.attend(own, |guests, timeout| self.place_step(guests, timeout)));
        if let Some(error) = failure {
            self.warnings.clear();
            return Err(error);
        }
        match answer {
            Some(Ok((Verdict::Placed { assignment, ledger, warnings }, Some(job))))
                if request.has_offered(&assignment, &job) =>
            {
                self.warnings.extend(warnings);
                return self.accept(&assignment, &job, ledger);
            }
            Some(Ok((Verdict::Refused { message, is_bad_input }, _))) => {
                return Err(Error::new(if is_bad_input { ErrorKind::Argument } else { ErrorKind::Refused }, message));
            }
            Some(Ok((Verdict::Late, _))) | None => {}
            Some(Ok((Verdict::Placed { .. }, _))) => {
                self.warnings.push(Warning::no_meeting("the first rank sent a garbled message"))
            }
            Some(Err(why)) => self.warnings.push(Warning::no_meeting(&why)),
        }
        self.place_alone()
    }
}
