//! `visdev list`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};
use crate::cli::summary::heading;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let lists = if arguments::wants_all_runtimes(matches) {
        arguments::query_for_any_runtime(matches)?.run_all()?
    } else {
        vec![arguments::query(matches)?.run()?]
    };
    for (position, list) in lists.iter().enumerate() {
        if matches.get_flag("json") {
            output::print_json(list)?;
        } else {
            let replay = list.notes().iter().find(|note| note.code() == "replay");
            let replay = replay.map_or(String::new(), |note| format!("({})\n", note.message()));
            output::print(format_args!("{}{}\n{list}{replay}", if position == 0 { "" } else { "\n" }, heading(list)))?;
            output::warn(list.notes(), if lists.len() == 1 { &["other-vendor", "other-devices"] } else { &[] });
        }
    }
    Ok(Status::Success)
}
