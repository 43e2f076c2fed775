//! `visdev pick`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};
use crate::cli::pick_line::pick_line;
use crate::cli::placement::{self, Purpose};
use crate::cli::summary::pick_summary;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let pick = placement::pick(matches, &list, &options, Purpose::Pick)?;
    if matches.get_flag("json") {
        let (line, left_out) = pick_line(&list, &pick)?;
        output::print(line)?;
        output::warn(left_out, &[]);
    } else {
        output::print(pick_summary(&pick) + "\n")?;
        output::warn(pick.notes(), &["no-launcher", "may-share", "peers-hidden"]);
    }
    Ok(Status::Success)
}
