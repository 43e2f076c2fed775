//! `visdev string`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};

#[derive(serde::Serialize)]
struct Report<'a> {
    format: u32,
    string: &'a str,
}

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let list = arguments::query(matches)?.run()?;
    let grid: Vec<u32> = matches.get_many("grid").into_iter().flatten().copied().collect();
    let string =
        if matches.get_flag("quda") { list.quda_topology_string(&grid)? } else { list.topology_string(&grid)? };
    if matches.get_flag("json") {
        output::print_json(&Report { format: 1, string: &string })?;
    } else {
        output::print(string + "\n")?;
    }
    output::warn(list.notes(), &[]);
    Ok(Status::Success)
}
