//! `visdev plan`.

use clap::ArgMatches;
use visdev::__tool::heading;

use crate::arguments;
use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let plan = list.plan(arguments::value(matches, "ranks").unwrap_or_default(), &options)?;
    if matches.get_flag("json") {
        output::print_json(&plan)?;
    } else {
        output::print(format_args!("{}\n{plan}", heading(&list)))?;
        output::warn(plan.notes(), &["replay", "few-cpus", "flat-topology"]);
    }
    Ok(Status::Success)
}
