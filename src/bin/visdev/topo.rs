//! `visdev topo`.

use clap::ArgMatches;
use visdev::__tool::heading;

use crate::arguments;
use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let list = arguments::query(matches)?.run()?;
    let locality = list.locality()?;
    if matches.get_flag("json") {
        output::print_json(locality)?;
    } else {
        output::print(format_args!("{}\n{locality}", heading(&list)))?;
        output::warn(locality.notes(), &["replay", "flat-topology", "no-nic"]);
    }
    Ok(Status::Success)
}
