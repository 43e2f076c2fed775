//! The meeting, in which the ranks of one job step on one node exchange their offers.

#[cfg(target_os = "linux")]
mod name;
#[cfg(target_os = "linux")]
mod protocol;
#[cfg(target_os = "linux")]
mod socket;

use std::time::Duration;

use clap::ArgMatches;

use crate::cli::arguments;
use crate::list::List;
use crate::list::meeting::{pick_after, step};
use crate::model::Result;
use crate::place::step::Step;
use crate::place::{Pick, PickOptions};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// This rank's pick, after a meeting if `--meet` asks for one. Under `auto` there is one if `is_needed`.
pub fn pick(matches: &ArgMatches, list: &List, options: &PickOptions, is_needed: bool) -> Result<Pick> {
    let mode = arguments::keyword(matches, "meet").unwrap_or("auto".into());
    // A node file's ranks are not running here.
    let is_wanted = mode == "always" || mode == "auto" && is_needed && !matches.contains_id("node");
    if !is_wanted {
        return list.pick(options);
    }
    let step = step(list, options)?;
    let offers = match step.local_size {
        Some(1) => return list.pick(options),
        None => Err("no launcher gives the local size; pass --local-size".into()),
        Some(size) => {
            // A rank that has failed still comes, so that the others need not wait for it.
            let offer = list.offer(options);
            let timeout = arguments::value(matches, "meet-timeout").unwrap_or(DEFAULT_TIMEOUT);
            let offers = exchange(&step, size, offer.as_deref().unwrap_or_default(), timeout);
            offer?;
            offers
        }
    };
    pick_after(list, options, offers, mode == "always")
}

#[cfg(target_os = "linux")]
fn exchange(step: &Step, size: u32, offer: &str, timeout: Duration) -> std::result::Result<Vec<String>, String> {
    let own = protocol::Guest { rank: step.local_rank as usize, size: size as usize, offer: offer.to_owned() };
    crate::cli::sys::process::surviving_closed_pipes(|| protocol::attend(&name::of(step), own, timeout))
}

#[cfg(not(target_os = "linux"))]
fn exchange(_: &Step, _: u32, _: &str, _: Duration) -> std::result::Result<Vec<String>, String> {
    Err("ranks meet on Linux only".into())
}
