//! `visdev check`: the picks of a whole job, as a launcher gathered them.

mod input;
mod report;
mod text;

use std::io::IsTerminal;

use clap::ArgMatches;

use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    if std::io::stdin().is_terminal() {
        return Err(Failure::bad_input(
            "check reads picks from standard input, as in: srun visdev pick --json | visdev check",
        ));
    }
    let job = input::read(std::io::BufReader::with_capacity(1 << 16, std::io::stdin())).map_err(Failure::bad_input)?;
    let report = report::judge(job);
    if matches.get_flag("json") {
        output::print_json(&report)?;
    } else {
        output::print(&report)?;
    }
    Ok(Status::finding_if(!report.ok))
}
