//! Places all the local ranks of a job step together, by means of a meeting.
//!
//! Every rank calls [`Placer::place_with_peers`]. In the first rank to arrive, the meeting then calls
//! [`Placer::decide_for_step`], which plans for all the ranks and records all their claims at once.
//!
//! The plan also covers ranks that miss the meeting. Suppose that a node has four GPUs and rank 3 of 4 is slow to
//! start. After the timeout, the first rank assumes that rank 3 will offer what ranks 0 to 2 did, and plans for all
//! four. It records three claims, and a kept place on the fourth GPU. Rank 3 later finds that place in the ledger,
//! skips the meeting, and claims the place ([`Placer::place_alone`]).

use std::collections::BTreeMap;
use std::time::Duration;

use super::claim::IfLocked;
use super::placer::{Availability, GpuSnapshot, Placer, Proposal};
use crate::cli::ledger::{self, Entry, Ledger, PartialStep};
use crate::cli::meeting::{CheckIn, Decision, Meeting, MeetingOptions, Reply, Response};
use crate::cli::sys::locks::FileId;
use crate::cli::warning::Warning;
use crate::model::{Error, ErrorKind, Result};
use crate::place::offer::{self, Offer};
use crate::place::{Assignment, DeviceStates, JobDevices, KeptPlace, Peers, Pick, Request, place};
use crate::text::abbreviated_list;

impl Placer<'_> {
    /// Attends the step's meeting and takes the place that it gives. If there is no meeting, or the meeting fails, the
    /// rank places itself.
    ///
    /// `request_error` is set if this rank's own request was invalid. The rank then only checks in, so that the other
    /// ranks do not wait for it, and returns that error.
    pub(super) fn place_with_peers(&mut self, options: MeetingOptions, request_error: Option<Error>) -> Result<Pick> {
        let request = self.request;
        let meeting = if self.claim.has_kept_place() {
            None
        } else {
            Meeting::for_rank(options, request.rank, self.claim.entry.step_id())
        };
        let result = meeting.map(|meeting| {
            let check_in = CheckIn {
                local_rank: request.rank.local_rank(),
                local_size: request.rank.min_local_size(),
                offer: request.offer_line(),
                has_failed: request_error.is_some(),
                will_claim: self.claim.will_claim(),
                entry: self.claim.entry.clone(),
            };
            meeting.attend(check_in, |check_ins| self.decide_for_step(check_ins, options.timeout))
        });
        if let Some(error) = request_error {
            self.warnings.clear();
            return Err(error);
        }
        match result {
            None => {}
            Some(Err(reason)) => self.warnings.push(Warning::no_meeting(&reason)),
            Some(Ok(Response { reply, job })) => match (reply, job) {
                (Reply::Placed { assignment, ledger, warnings }, Some(job))
                    if request.is_valid_assignment(&assignment, &job) =>
                {
                    // The first rank does not know whether this rank accepts a busy device.
                    let is_wanted = |warning: &Warning| !(self.accepts_busy && matches!(warning, Warning::Busy(_)));
                    self.warnings.extend(warnings.into_iter().filter(is_wanted));
                    return self.accept_assignment(&assignment, &job, ledger);
                }
                (Reply::Placed { .. }, _) => {
                    self.warnings.push(Warning::no_meeting("the first rank sent an invalid message"))
                }
                (Reply::Refused { message, is_bad_input }, _) => {
                    let kind = if is_bad_input { ErrorKind::Argument } else { ErrorKind::Refused };
                    return Err(Error::new(kind, message));
                }
                (Reply::PlaceYourself, _) => {}
            },
        }
        self.place_alone()
    }

    /// Takes the place that the first rank has sent. `recorded_in` is the ledger in which the first rank has recorded
    /// the claim, if any.
    ///
    /// That ledger is not this rank's if each rank is in a container with its own `/dev/shm`. This rank then records
    /// the claim in its own ledger, or places itself if the devices are claimed there.
    fn accept_assignment(
        &mut self,
        assignment: &Assignment,
        job: &JobDevices,
        recorded_in: Option<FileId>,
    ) -> Result<Pick> {
        let request = self.request;
        let pick = request.pick(assignment, job);
        if !self.claim.will_claim() {
            self.claim.warn_if_no_ledger(&mut self.warnings);
            return Ok(pick);
        }
        let is_in_own_ledger = recorded_in.is_some() && recorded_in == self.claim.ledger().and_then(Ledger::identity);
        if !is_in_own_ledger {
            let own = self.claim.entry.clone();
            let has_room = self.claim.update(IfLocked::WriteAnyway, &mut self.warnings, |record| {
                // Only claims are checked here, because the first rank has already looked at the GPUs.
                let states = Availability::new(record, &own, &GpuSnapshot::default(), true).states;
                let has_room = request.has_room(assignment, &states);
                if has_room {
                    Proposal::for_one_process(pick.clone(), &own).apply_to(record);
                }
                has_room
            });
            if has_room != Some(true) {
                return self.place_alone();
            }
        }
        self.claim.mark_placed();
        Ok(pick)
    }

    /// Plans for all the ranks that have checked in, and claims their devices. Runs in the first rank only, whose own
    /// check-in is at index 0. `timeout` is the meeting's timeout, for the warning about missing ranks.
    fn decide_for_step(&mut self, check_ins: &[CheckIn], timeout: Duration) -> Decision {
        // The offers by local rank. The line of a missing rank stays empty.
        let mut offer_lines = vec![String::new(); check_ins[0].local_size];
        for check_in in check_ins {
            offer_lines[check_in.local_rank].clone_from(&check_in.offer);
        }
        let request = self.request;
        let entries: Vec<&Entry> = check_ins.iter().map(|check_in| &check_in.entry).collect();
        let result = offer::parse_lines(&offer_lines).and_then(|offers| {
            let mut gpus = self.read_gpus(&offers, &entries);
            self.plan_and_claim(&mut gpus, &entries, |availability| {
                plan_step(request, check_ins, &offers, availability)
            })
        });
        let mut decision = result.unwrap_or_else(|error| {
            let is_bad_input = error.kind() != ErrorKind::Refused;
            same_reply_for_all(check_ins, Reply::Refused { message: error.to_string(), is_bad_input })
        });

        let recorded_in = if self.claim.will_claim() { self.claim.ledger().and_then(Ledger::identity) } else { None };
        let absent_ranks: Vec<usize> = (0..offer_lines.len()).filter(|&rank| offer_lines[rank].is_empty()).collect();
        let mut failed_ranks: Vec<usize> =
            check_ins.iter().filter(|check_in| check_in.has_failed).map(|check_in| check_in.local_rank).collect();
        failed_ranks.sort_unstable();
        let mut has_chosen_reporter = false;
        for (&rank, reply) in &mut decision.replies {
            let Reply::Placed { ledger, warnings, .. } = reply else { continue };
            *ledger = recorded_in;
            // The lowest rank that has not failed prints the warnings about the whole step, so the user sees them once.
            // Warnings about the ledger stay with the first rank, because each rank may have a different ledger.
            if !has_chosen_reporter && !failed_ranks.contains(&rank) {
                has_chosen_reporter = true;
                for warning in std::mem::take(&mut self.warnings) {
                    match warning {
                        Warning::LedgerProblem(_) => self.warnings.push(warning),
                        _ => warnings.push(warning),
                    }
                }
                warnings.extend(absent_ranks_warning(&absent_ranks, timeout));
                warnings.extend(failed_ranks_warning(&failed_ranks));
            }
        }
        decision
    }
}

fn same_reply_for_all(check_ins: &[CheckIn], reply: Reply) -> Decision {
    Decision { replies: check_ins.iter().map(|check_in| (check_in.local_rank, reply.clone())).collect(), job: None }
}

/// Makes the plan for a whole step, with the ledger locked. `offers` are those of the ranks in `check_ins`.
fn plan_step(
    request: &Request,
    check_ins: &[CheckIn],
    offers: &[Offer],
    availability: &Availability,
) -> Result<Proposal<Decision>> {
    let record = availability.record;
    let first_rank = &check_ins[0];
    let step_id = first_rank.entry.step_id();
    let is_in_this_step = |claim: &&Entry| step_id.is_some_and(|step_id| claim.is_in_step(step_id));
    let step_claims: Vec<&Entry> = record.live_claims(first_rank.entry.root_hash).filter(is_in_this_step).collect();

    // A rank has a kept place if it arrived just as an earlier meeting ended. A rank has a claim if it gave up on this
    // meeting and placed itself. In either case a new plan could contradict the ledger, so every rank places itself.
    let has_kept_place = |entry: &Entry| entry.step_rank.is_some_and(|rank| record.kept_place(rank).is_some());
    let has_claim = |entry: &Entry| step_claims.iter().any(|claim| claim.id == entry.id);
    let is_placed = |check_in: &CheckIn| has_kept_place(&check_in.entry) || has_claim(&check_in.entry);
    // `availability` has only the claims that compete with the first rank, so a rank inside another enclosing claim
    // must make its own claim. Ranks that do not claim stay in one plan, since nothing else would keep them apart.
    let claims_elsewhere =
        |check_in: &CheckIn| check_in.will_claim && !record.are_nested_alike(&check_in.entry, &first_rank.entry);
    if check_ins.iter().any(|check_in| is_placed(check_in) || claims_elsewhere(check_in)) {
        let result = same_reply_for_all(check_ins, Reply::PlaceYourself);
        return Ok(Proposal { result, claims: Vec::new(), partial_step: None });
    }

    let by_rank: BTreeMap<usize, &CheckIn> = check_ins.iter().map(|check_in| (check_in.local_rank, check_in)).collect();
    let is_running = |local_rank: usize| {
        step_claims.iter().any(|claim| claim.step_rank.is_some_and(|rank| rank.local_rank == local_rank))
    };
    let missing_ranks: Vec<usize> =
        (0..first_rank.local_size).filter(|&rank| !by_rank.contains_key(&rank) && !is_running(rank)).collect();
    let offers = add_expected_offers(request, offers, &missing_ranks, &availability.states);
    let placement = place(request, Peers::Exchanged(&offers), &availability.states)?;

    let mut replies = BTreeMap::new();
    let mut claims = Vec::new();
    let mut places = Vec::new();
    for (offer, assignment) in placement.ranks() {
        let Some(check_in) = by_rank.get(&offer.local_rank()) else {
            places.push(KeptPlace::new(offer, assignment));
            continue;
        };
        let keys: Vec<_> = placement.job.keys_of(check_in.local_rank).cloned().collect();
        let warnings = Vec::from_iter(availability.busy_warning(&keys, false));
        replies.insert(check_in.local_rank, Reply::Placed { assignment: assignment.clone(), ledger: None, warnings });
        // A rank that does not claim is left out of a record that will be stored. If the first rank stores nothing, all
        // the ranks are listed, so that `plan_and_claim` still checks whether their devices may be busy.
        if check_in.will_claim || !first_rank.will_claim {
            claims.push(Entry { keys, ..check_in.entry.clone() });
        }
    }
    let partial_step = match step_id {
        Some(step_id) if !places.is_empty() => {
            Some(PartialStep { step_id, planned_at: ledger::unix_time(), job: placement.job.clone(), places })
        }
        _ => None,
    };
    Ok(Proposal { result: Decision { replies, job: Some(placement.job) }, claims, partial_step })
}

/// Returns the `present` offers together with the offers that the `missing_ranks` are expected to make, by local rank.
///
/// Only as many missing ranks are added as can be placed, so a missing rank never gets the step refused. With 4 GPUs, 2
/// ranks present and 6 missing, the first 2 of the missing ranks are added. A binary search finds that number.
fn add_expected_offers(
    request: &Request,
    present: &[Offer],
    missing_ranks: &[usize],
    states: &DeviceStates,
) -> Vec<Offer> {
    let expected = request.expected_offers(present, missing_ranks);
    let with_expected = |count: usize| {
        let mut offers = [present, &expected[..count]].concat();
        offers.sort_by_key(Offer::local_rank);
        offers
    };
    let fits = |count: usize| place(request, Peers::Exchanged(&with_expected(count)), states).is_ok();
    if expected.is_empty() || fits(expected.len()) {
        return with_expected(expected.len());
    }
    let counts: Vec<usize> = (1..=expected.len()).collect();
    with_expected(counts.partition_point(|&count| fits(count)))
}

/// Returns the warning about ranks that did not check in, or `None` if there are none.
fn absent_ranks_warning(absent_ranks: &[usize], timeout: Duration) -> Option<Warning> {
    if absent_ranks.is_empty() {
        return None;
    }
    Some(Warning::NoMeeting(format!(
        "{} did not check in within {} s, so the other ranks stopped waiting; if a rank needs no GPU, \
         start it with `visdev run --devices-per-rank 0`; if ranks start at different times, pass `--meet never`",
        describe_ranks(absent_ranks),
        timeout.as_secs_f64()
    )))
}

/// Returns the warning about ranks that came in time but whose own request was invalid, or `None` if there are none.
fn failed_ranks_warning(failed_ranks: &[usize]) -> Option<Warning> {
    if failed_ranks.is_empty() {
        return None;
    }
    Some(Warning::NoMeeting(format!(
        "{} did not check in with a valid request, and will not start; each such rank prints its own error",
        describe_ranks(failed_ranks)
    )))
}

/// Returns text such as "local rank 1" or "local ranks 0, 2".
fn describe_ranks(ranks: &[usize]) -> String {
    format!("local {} {}", if ranks.len() == 1 { "rank" } else { "ranks" }, abbreviated_list(ranks))
}
