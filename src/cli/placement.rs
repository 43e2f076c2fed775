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
use crate::place::{
    self, Bind, Claim, Peers, Pick, PickOptions, Policy, Purpose, RankIdentity, Request, place, sharing,
};

/// Each lost race means that another process has made its claim, and no node has so many.
const MOST_RACES: usize = 100_000;
const PAUSE: Duration = Duration::from_millis(50);

/// What the command does with its pick.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Pick,
    DryRun,
    Run { waits: bool },
}

pub fn pick(args: &RankArgs, list: &List, options: &PickOptions, action: Action) -> Result<Pick> {
    let request = list.request(options, if action == Action::Pick { Purpose::Pick } else { Purpose::Run });
    let claims = Claims::open(list, matches!(action, Action::Run { .. }));
    let mut notes = Vec::new();
    // A rank that has failed still comes, so that the others need not wait for it.
    let rank = request
        .as_ref()
        .map(|request| request.rank)
        .or_else(|_| RankIdentity::read(options, &list.env).map(|it| it.rank))?;
    let offer = || request.as_ref().ok().map(Request::offer_line);
    let meeting = meeting::attend(args, list, rank, offer, claims.as_ref().ok().and_then(Option::as_ref), &mut notes);
    let (request, meeting) = (request?, meeting.as_ref());

    let will_claim = action != Action::Pick && !list.files.is_recorded();
    let outcome = claims.and_then(|claims| match (claims, action) {
        (Some(claims), Action::Run { waits }) => claim(&request, options, meeting, claims, waits),
        (Some(claims), _) => Ok(plan(&request, meeting, &obstacles(&claims.read()?), will_claim)),
        (None, _) => Ok(plan(&request, meeting, &[], will_claim)),
    });
    let (outcome, is_claimed) = match outcome {
        Ok(outcome) => (outcome, will_claim),
        Err(error) => {
            let message = format!("devices cannot be claimed here, so another program may be on the same one: {error}");
            notes.push(Note::warning(Code::NO_CLAIMS, message));
            (plan(&request, meeting, &[], false), false)
        }
    };
    let mut pick = outcome.inspect_err(|_| print::warn(&notes, &[]))?;
    // Claims keep the ranks of an unknown launcher apart.
    pick.notes.retain(|note| !(is_claimed && note.code == Code::NO_LAUNCHER && note.is_problem()));
    pick.notes.append(&mut notes);
    Ok(pick)
}

/// Ranks that have met go by the claims as they were at the end of their meeting, so that all make the same plan.
fn plan(request: &Request, meeting: Option<&Meeting>, held: &[Claim], will_claim: bool) -> Result<Pick> {
    let (peers, held) = match meeting {
        Some(meeting) => (Peers::Exchanged(&meeting.offers), &meeting.claims[..]),
        None => (request.assumed_peers(), held),
    };
    Ok(place(request, peers, place::Claims { held, will_claim })?.own_pick())
}

/// The outer error says that claims cannot be made, and the inner one that the rank is refused.
fn claim(
    request: &Request,
    options: &PickOptions,
    meeting: Option<&Meeting>,
    file: Claims,
    waits: bool,
) -> io::Result<Result<Pick>> {
    let is_blocked =
        |pick: &Pick, claims: &[Claim]| !pick.may_share && claims_on(&pick.keys(), claims).next().is_some();
    let is_only_rank = request.rank.ranks_on_node() == Some(1);
    // Other programs of the queue may come to run beside one that waits.
    let peers = if waits && is_only_rank { Peers::Unknown } else { request.assumed_peers() };
    let alone = |peers, held: &[Claim]| Ok(place(request, peers, place::Claims { held, will_claim: true })?.own_pick());
    let may_move = !matches!(options.bind, Some(Bind::None | Bind::Rank)) && options.policy != Some(Policy::Kokkos);
    let planned_together = meeting.map(|meeting| plan(request, Some(meeting), &[], true));
    let (mut races, mut has_waited) = (0, false);
    while races < MOST_RACES {
        let locks = file.read()?;
        let claims = obstacles(&locks);
        let outcome = match &planned_together {
            Some(Ok(pick)) if is_blocked(pick, &claims) && may_move => alone(Peers::Unknown, &claims),
            Some(Ok(pick)) if is_blocked(pick, &claims) => Err(sharing::cannot_move(&pick.keys(), &claims)),
            Some(outcome) => outcome.clone(),
            None => alone(peers, &claims),
        };
        let pick = match outcome {
            Ok(pick) => pick,
            Err(refusal) if !waits || alone(peers, &[]).is_err() => return Ok(Err(refusal)),
            Err(refusal) if !is_only_rank => {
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
