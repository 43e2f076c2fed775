//! `visdev pick`.

use clap::ArgMatches;
use visdev::Pick;

use crate::arguments;
use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let pick = arguments::query(matches)?.run()?.pick(&options)?;
    if matches.get_flag("json") {
        output::print_json(&pick)?;
    } else {
        output::print(summary(&pick) + "\n")?;
        output::warn(pick.notes(), &["no-launcher", "may-share"]);
    }
    Ok(Status::Success)
}

pub fn summary(pick: &Pick) -> String {
    let device = pick.device();
    let size = pick.local_size().map_or(String::new(), |size| format!(" of {size}"));
    let launcher = pick.launcher().map_or(String::new(), |launcher| format!(" ({launcher})"));
    let index = device
        .index()
        .map(|index| device.part().map_or(format!("index {index}"), |part| format!("index {index}.{part}")));
    let facts: Vec<&str> = [index.as_deref(), device.key(), device.uuid()].into_iter().flatten().collect();
    format!(
        "{}: local rank {}{size}{launcher} gets ordinal {}: {}",
        pick.host(),
        pick.local_rank(),
        device.ordinal(),
        facts.join(", ")
    )
}
