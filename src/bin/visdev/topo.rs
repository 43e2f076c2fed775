//! `visdev topo`.

use clap::ArgMatches;

use crate::output::{self, Failure, Status};
use crate::{arguments, list};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let list = arguments::query(matches)?.run()?;
    let locality = list.locality()?;
    if matches.get_flag("json") {
        output::print_json(locality)?;
    } else {
        output::print(format_args!("{}\n{locality}", list::heading(&list)))?;
        output::warn(locality.notes(), &["replay", "flat-topology", "no-nic"]);
    }
    Ok(Status::Success)
}
