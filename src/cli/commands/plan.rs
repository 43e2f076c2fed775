//! `visdev plan`.

use clap::ArgMatches;

use crate::cli::output::{self, Failure, Status};
use crate::cli::summary::heading;
use crate::cli::{arguments, picture};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let plan = list.plan(arguments::value(matches, "ranks").unwrap_or_default(), &options)?;
    if matches.get_flag("json") {
        output::print_json(&plan)?;
    } else {
        let is_svg = matches.get_flag("svg");
        output::print(if is_svg { picture::draw(&list, Some(&plan))? } else { format!("{}\n{plan}", heading(&list)) })?;
        output::warn(plan.notes(), &["replay", "few-cpus", "flat-topology"]);
    }
    Ok(Status::Success)
}
