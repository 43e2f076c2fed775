//! What the first rank of a meeting does for the whole step.

use std::collections::BTreeMap;
use std::time::Duration;

use super::reservation::{Planned, Situation};
use super::{Placer, Warning};
use crate::cli::ledger::{self, Entry, Step, StepRank};
use crate::cli::meeting::{Decision, Guest, Verdict};
use crate::model::{ErrorKind, Result};
use crate::place::offer::{self, Offer};
use crate::place::{KeptPlace, Peers, Request, place};
use crate::text::abbreviated_list;

impl Placer<'_> {
    /// Plans for the `guests`, this rank among them, and reserves their devices. The meeting has ended `timeout` after
    /// the last arrival if some rank is missing.
    pub(super) fn place_step(&mut self, guests: &[Guest], timeout: Duration) -> Decision {
        let mut lines = vec![String::new(); guests[0].size];
        guests.iter().for_each(|guest| lines[guest.rank].clone_from(&guest.offer));
        let (request, entries) = (self.request, Vec::from_iter(guests.iter().map(|guest| &guest.entry)));
        let outcome = offer::read(&lines).and_then(|offers| {
            let mut gpus = self.read_gpus(&offers, &entries);
            self.reserve(&mut gpus, &entries, |situation| plan_step(request, guests, &offers, situation))
        });
        let mut decision = outcome.unwrap_or_else(|error| {
            let refusal =
                Verdict::Refused { message: error.to_string(), is_bad_input: error.kind() != ErrorKind::Refused };
            Decision { verdicts: guests.iter().map(|guest| (guest.rank, refusal.clone())).collect(), job: None }
        });

        // The lowest rank gives the warnings that hold for the whole step. A ledger is each rank's own matter.
        let recorded_in =
            self.claimant.ledger().filter(|_| self.claimant.will_claim()).and_then(|ledger| ledger.identity());
        let has_failed = |rank: usize| guests.iter().any(|guest| guest.rank == rank && guest.has_failed);
        let absent: Vec<usize> = (0..lines.len()).filter(|&rank| lines[rank].is_empty() || has_failed(rank)).collect();
        let mut on_step = Some(absent_ranks(&absent, timeout));
        for (&rank, verdict) in &mut decision.verdicts {
            let Verdict::Placed { ledger, warnings, .. } = verdict else { continue };
            *ledger = recorded_in;
            if let Some(absence) = on_step.take_if(|_| !has_failed(rank)) {
                let (own, common) =
                    std::mem::take(&mut self.warnings).into_iter().partition(|it| matches!(it, Warning::NoClaims(_)));
                self.warnings = own;
                warnings.extend::<Vec<Warning>>(common);
                warnings.extend(absence);
            }
        }
        decision
    }
}

fn plan_step(
    request: &Request,
    guests: &[Guest],
    offers: &[Offer],
    situation: &Situation,
) -> Result<Planned<Decision>> {
    let (record, own) = (situation.record, &guests[0].entry);
    let is_of_step = |rank: &StepRank| own.step.is_some_and(|own| own.step == rank.step);
    let running: Vec<&Entry> =
        record.claims(own.root).filter(|claim| claim.step.as_ref().is_some_and(is_of_step)).collect();

    // These ranks arrived just after an earlier meeting had ended, or have given up on this one and placed themselves.
    let is_late = |guest: &Guest| guest.entry.step.is_some_and(|rank| record.kept_place(rank).is_some());
    let has_placed_itself = |guest: &Guest| running.iter().any(|claim| claim.id == guest.entry.id);
    if guests.iter().any(|guest| is_late(guest) || has_placed_itself(guest)) {
        let verdicts = guests.iter().map(|guest| (guest.rank, Verdict::Late)).collect();
        return Ok(Planned { result: Decision { verdicts, job: None }, claims: Vec::new(), kept_places: None });
    }

    let by_rank: BTreeMap<usize, &Guest> = guests.iter().map(|guest| (guest.rank, guest)).collect();
    let is_running = |rank: usize| running.iter().any(|claim| claim.step.is_some_and(|its| its.local_rank == rank));
    let missing: Vec<usize> =
        (0..guests[0].size).filter(|rank| !by_rank.contains_key(rank) && !is_running(*rank)).collect();
    let offers = with_missing_ranks(request, offers, &missing, situation);
    let placement = place(request, Peers::Exchanged(&offers), &situation.states)?;

    let (mut verdicts, mut claims, mut places) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (offer, assignment) in placement.ranks() {
        let Some(guest) = by_rank.get(&offer.local_rank()) else {
            places.push(KeptPlace::new(offer, assignment));
            continue;
        };
        let keys: Vec<_> = placement.job.keys_of(guest.rank).cloned().collect();
        let warnings = Vec::from_iter(situation.busy_warning(keys.iter()).filter(|_| !offer.may_share()));
        verdicts.insert(guest.rank, Verdict::Placed { assignment: assignment.clone(), ledger: None, warnings });
        // A guest that only picks is gone in a moment, so its claim is no obstacle to anybody.
        if guest.will_claim || !guests[0].will_claim {
            claims.push(Entry { keys, ..guest.entry.clone() });
        }
    }
    let name = own.step.filter(|_| !places.is_empty()).map(|rank| rank.step);
    let kept_places = name.map(|name| Step { name, planned_at: ledger::now(), job: placement.job.clone(), places });
    Ok(Planned { result: Decision { verdicts, job: Some(placement.job) }, claims, kept_places })
}

/// The `present` offers, with the expected offers of as many of the `missing` ranks as fit. So missing ranks never cause a
/// refusal.
fn with_missing_ranks(request: &Request, present: &[Offer], missing: &[usize], situation: &Situation) -> Vec<Offer> {
    let expected = request.expected_offers(present, missing);
    let with_first = |count: usize| {
        let mut offers = [present, &expected[..count]].concat();
        offers.sort_by_key(Offer::local_rank);
        offers
    };
    let fits = |&count: &usize| place(request, Peers::Exchanged(&with_first(count)), &situation.states).is_ok();
    let counts: Vec<usize> = (1..=expected.len()).collect();
    with_first(if counts.last().is_none_or(fits) { counts.len() } else { counts.partition_point(fits) })
}

fn absent_ranks(absent: &[usize], timeout: Duration) -> Option<Warning> {
    let message = format!(
        "local {} {} made no offer within {} s, so the others are placed without that; start ranks that need no GPU \
         with `visdev run --devices-per-rank 0`, and pass `--meet never` where ranks work at their own pace",
        if absent.len() == 1 { "rank" } else { "ranks" },
        abbreviated_list(absent),
        timeout.as_secs_f64()
    );
    (!absent.is_empty()).then_some(Warning::NoMeeting(message))
}
