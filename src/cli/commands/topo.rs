//! `visdev topo`.

use clap::ArgMatches;

use crate::cli::output::{self, Failure, Status};
use crate::cli::summary::heading;
use crate::cli::{arguments, picture};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let list = arguments::query(matches)?.run()?;
    let locality = list.locality()?;
    if matches.get_flag("json") {
        output::print_json(locality)?;
    } else {
        let is_svg = matches.get_flag("svg");
        output::print(if is_svg { picture::draw(&list, None)? } else { format!("{}\n{locality}", heading(&list)) })?;
        output::warn(locality.notes(), &["replay", "flat-topology", "no-nic"]);
    }
    Ok(Status::Success)
}
