//! How `pick` and `run` place a rank: it meets the others, plans with them, and claims its devices.

use std::io::{self, IsTerminal};
use std::time::Duration;

use super::claims::{Claims, obstacles};
use super::meeting::{self, Meeting};
use super::options::RankArgs;
use super::print;
use crate::list::List;
use crate::model::{Code, Error, ErrorKind, Note, Result};
use crate::place::offer::claims_on;
use crate::place::{Claim, Pick, PickOptions, Placer};

/// Each lost race means that another process has made its claim, and no node has so many.
const MOST_RACES: usize = 100_000;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Pick,
    DryRun,
    Run,
}

pub fn pick(args: &RankArgs, list: &List, options: &PickOptions, purpose: Purpose) -> Result<Pick> {
    let (placer, claims) = (list.placer(options), Claims::open(list, purpose == Purpose::Run));
    let mut notes = Vec::new();
    // A rank that has failed still comes, so that the others need not wait for it.
    let offer = || placer.as_ref().ok()?.offer_line().ok();
    let meeting =
        meeting::attend(args, list, options, offer, claims.as_ref().ok().and_then(Option::as_ref), &mut notes);
    let (placer, meeting) = (placer?, meeting.as_ref());

    let will_claim = purpose != Purpose::Pick && !list.files.is_recorded();
    let outcome = claims.and_then(|claims| match claims {
        Some(claims) if purpose == Purpose::Run => claim(&placer, meeting, claims, options.waits),
        Some(claims) => Ok(plan(&placer, meeting, &obstacles(&claims.read()?), will_claim)),
        None => Ok(plan(&placer, meeting, &[], will_claim)),
    });
    let (outcome, is_claimed) = match outcome {
        Ok(outcome) => (outcome, will_claim),
        Err(error) => {
            let message = format!("devices cannot be claimed here, so another program may be on the same one: {error}");
            notes.push(Note::warning(Code::NO_CLAIMS, message));
            (plan(&placer, meeting, &[], false), false)
        }
    };
    let mut pick = outcome.inspect_err(|_| print::warn(&notes, &[]))?;
    // Claims keep the ranks of an unknown launcher apart.
    pick.notes.retain(|note| !(is_claimed && note.code == Code::NO_LAUNCHER && note.is_problem()));
    pick.notes.append(&mut notes);
    Ok(pick)
}

/// Ranks that have met go by the claims as they were at the end of their meeting, so that all make the same plan.
fn plan(placer: &Placer, meeting: Option<&Meeting>, claims: &[Claim], will_claim: bool) -> Result<Pick> {
    match meeting {
        Some(meeting) => placer.together(&meeting.offers, &meeting.claims),
        None => placer.alone(claims, will_claim),
    }
}

/// The outer error says that claims cannot be made, and the inner one that the rank is refused.
fn claim(placer: &Placer, meeting: Option<&Meeting>, file: Claims, waits: bool) -> io::Result<Result<Pick>> {
    let is_blocked =
        |pick: &Pick, claims: &[Claim]| !pick.may_share && claims_on(&pick.keys(), claims).next().is_some();
    let planned_together = meeting.map(|meeting| (meeting, plan(placer, Some(meeting), &[], true)));
    let (mut races, mut has_waited) = (0, false);
    while races < MOST_RACES {
        let locks = file.read()?;
        let claims = obstacles(&locks);
        let outcome = match &planned_together {
            Some((meeting, Ok(pick))) if is_blocked(pick, &claims) => placer.again(&meeting.offers, pick, &claims),
            Some((_, outcome)) => outcome.clone(),
            None => placer.alone(&claims, true),
        };
        let pick = match outcome {
            Ok(pick) => pick,
            Err(refusal) if !waits || placer.alone(&[], true).is_err() => return Ok(Err(refusal)),
            Err(refusal) if !placer.is_only_rank() => {
                let message = format!("{refusal}. Only a process with no other local ranks can wait");
                return Ok(Err(Error::new(ErrorKind::Refused, message)));
            }
            Err(_) => {
                if !std::mem::replace(&mut has_waited, true) && io::stderr().is_terminal() {
                    print::to_stderr("visdev: waiting for a free device\n");
                }
                while obstacles(&file.read()?) == claims {
                    std::thread::sleep(PAUSE);
                }
                continue;
            }
        };
        if file.take(&pick.keys(), &locks)? {
            // A rival that read other locks may have taken another level. Of two such, at least one sees the other here.
            if pick.may_share || !is_blocked(&pick, &obstacles(&file.read()?)) {
                file.keep();
                return Ok(Ok(pick));
            }
            file.release()?;
        }
        races += 1;
    }
    Err(io::Error::other("another kind of program has locked the file"))
}
