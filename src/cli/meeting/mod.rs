//! The meeting, in which the ranks of one job step on one node exchange their offers.

#[cfg(target_os = "linux")]
mod name;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod socket;

use std::time::Duration;

use super::claims::Claims;
use super::options::RankArgs;
use crate::list::List;
use crate::model::{Code, Note, limits, words};
use crate::place::offer::{self, Offer};
use crate::place::{Claim, Rank};
use crate::text::{escaped, some_of};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

words! {
    /// When ranks meet.
    Meet, "meeting mode" {
        /// If a launcher has started several, and their step can be told for sure.
        Auto = "auto",
        /// Also if they are numbered by flags alone.
        Always = "always",
        /// Each decides alone.
        Never = "never",
    }
}

/// What all who came have learnt.
pub struct Meeting {
    pub offers: Vec<Offer>,
    /// As they were at its end.
    pub claims: Vec<Claim>,
}

/// `None` if there is no meeting to go to, or if it fails, which adds a warning to `notes`.
pub fn attend(
    args: &RankArgs,
    list: &List,
    rank: Rank,
    offer: impl FnOnce() -> Option<String>,
    claims: Option<&Claims>,
    notes: &mut Vec<Note>,
) -> Option<Meeting> {
    let mode = args.meet.unwrap_or(Meet::Auto);
    // A node file's ranks are not running here.
    let is_wanted = mode == Meet::Always || mode == Meet::Auto && rank.launcher.is_some() && !list.files.is_recorded();
    if !is_wanted || rank.ranks_on_node().is_some_and(|size| size == 1 || size > limits::RANKS) {
        return None;
    }
    let timeout = args.meet_timeout.unwrap_or(DEFAULT_TIMEOUT);
    let outcome = match rank.local_size {
        None if mode == Meet::Auto => return None,
        None => Err("no launcher gives the local size; pass --local-size".into()),
        Some(_) => exchange(list, rank, mode == Meet::Always, offer, claims, timeout)?,
    };
    let read = |(lines, claims): (Vec<String>, _)| {
        let offers = offer::read(&lines).map_err(|error| error.to_string())?;
        notes.extend(absence_note(&lines, rank.number(), timeout));
        Ok::<_, String>(Meeting { offers, claims })
    };
    match outcome.and_then(read) {
        Ok(meeting) => Some(meeting),
        Err(why) => {
            let message = format!("the ranks could not meet, so this one decides alone: {}", escaped(why));
            notes.push(Note::warning(Code::NO_MEETING, message));
            None
        }
    }
}

/// Only the lowest rank that came gives it.
fn absence_note(lines: &[String], own: usize, timeout: Duration) -> Option<Note> {
    let missing: Vec<usize> = (0..lines.len()).filter(|&rank| lines[rank].is_empty()).collect();
    let message = format!(
        "local {} {} made no offer within {} s, so the others are placed without that; start ranks that need no GPU \
         with `visdev run --devices-per-rank 0`, and pass `--meet never` where ranks work at their own pace",
        if missing.len() == 1 { "rank" } else { "ranks" },
        some_of(&missing),
        timeout.as_secs_f64()
    );
    (!missing.is_empty() && lines[..own].iter().all(String::is_empty)).then(|| Note::warning(Code::NO_MEETING, message))
}

/// Each rank's offer and the claims, or why there are none.
type Outcome = Result<(Vec<String>, Vec<Claim>), String>;

/// `None` if the step cannot be told for sure, unless the user `insists`.
#[cfg(target_os = "linux")]
fn exchange(
    list: &List,
    rank: Rank,
    insists: bool,
    offer: impl FnOnce() -> Option<String>,
    claims: Option<&Claims>,
    timeout: Duration,
) -> Option<Outcome> {
    let name = name::of(list, rank, insists)?;
    // Whoever cannot read the claims now hears of that when it makes its own.
    let locks = || claims.and_then(|claims| claims.read().ok()).unwrap_or_default();
    let inherited = locks().iter().filter(|lock| lock.is_inherited).map(|lock| lock.start).collect();
    let own = protocol::Guest {
        rank: rank.number(),
        size: rank.min_local_size(),
        inherited,
        offer: offer().unwrap_or_default(),
    };
    Some(super::sys::process::surviving_closed_pipes(|| protocol::attend(&name, own, locks, timeout)))
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &List, _: Rank, insists: bool, _: impl Sized, _: Option<&Claims>, _: Duration) -> Option<Outcome> {
    insists.then(|| Err("ranks meet on Linux only".into()))
}
