//! `visdev explain`.

use std::io::IsTerminal;

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};
use crate::model::Severity;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let list = arguments::query(matches)?.run()?;
    if matches.get_flag("json") {
        output::print_json(&list.explain())?;
    } else {
        output::print(list.explain().color(wants_color()))?;
    }
    Ok(Status::finding_if(list.notes().iter().any(|note| note.severity() != Severity::Info)))
}

fn wants_color() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    std::io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}
