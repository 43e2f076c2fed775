//! `visdev pick`.

use clap::ArgMatches;
use visdev::__tool::{fit_to_line, pick_summary};

use crate::output::{self, Failure, Status};
use crate::{arguments, meeting};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let pick = meeting::pick(matches, &arguments::query(matches)?.run()?, &options, false)?;
    if matches.get_flag("json") {
        let (fitted, left_out) = fit_to_line(&pick).map_err(Failure::bad_input)?;
        output::print_json(&fitted)?;
        output::warn(left_out, &[]);
    } else {
        output::print(pick_summary(&pick) + "\n")?;
        output::warn(pick.notes(), &["no-launcher", "may-share", "peers-hidden"]);
    }
    Ok(Status::Success)
}
