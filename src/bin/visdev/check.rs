//! `visdev check`.

use std::io::{BufReader, IsTerminal, stdin};

use clap::ArgMatches;

use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    if stdin().is_terminal() {
        let advice = "check reads picks from standard input, as in: srun visdev pick --json | visdev check";
        return Err(Failure::bad_input(advice));
    }
    let verdict = visdev::__tool::check(BufReader::with_capacity(1 << 16, stdin()))?;
    if matches.get_flag("json") {
        output::print_json(&verdict)?;
    } else {
        output::print(&verdict)?;
    }
    Ok(Status::finding_if(!verdict.ok))
}
