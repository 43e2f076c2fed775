//! `visdev claim`, the hidden command behind Python's `visdev.claim()`. It claims devices for its parent process.
//!
//! The command prints one line of JSON with the variables that bind the parent, as `visdev env --json` does. It then stays
//! until it reads a line, and gives the devices back. If its input ends first, the claim lasts as long as the parent.
//! A line or the end of the input also ends a wait in the queue.

use std::io::stdin;
use std::sync::mpsc::{self, RecvTimeoutError};

use super::args::ClaimArgs;
use super::commands::EnvJson;
use super::placement::{self, Action};
use super::print::{Failure, Status, print_json};
use super::sys::process::parent_id;
use crate::output::json::FORMAT;
use crate::query::Query;

pub fn claim(args: ClaimArgs) -> Result<Status, Failure> {
    let (sender, input) = mpsc::channel();
    std::thread::spawn(move || sender.send(stdin().lines().next().is_some()));

    let options = args.rank.options()?;
    let list = Query { layer: args.layer.layer, ..args.query.query()? }.run()?;
    let pause = |time| input.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    let action = Action::Claim { holder: parent_id(), wait: args.wait.wait(&pause) };
    let (pick, mut claimant) = placement::pick(&args.rank, &list, &options, action)?;

    let told = list.bind(&pick, options.bind.unwrap_or_default()).map_err(Failure::from).and_then(|change| {
        let notes = [pick.notes(), change.notes()].concat();
        print_json(&EnvJson { format: FORMAT, change: &change.then(claimant.variables()), notes: &notes })
    });
    if told.is_err() || input.recv() == Ok(true) {
        claimant.release();
    }
    told.map(|()| Status::Success)
}
