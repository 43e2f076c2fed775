//! `visdev env`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::definition::named_shell;
use crate::cli::output::{self, Failure, Status};
use crate::model::{Change, Device, Note, Shell};

#[derive(serde::Serialize)]
struct Report<'a> {
    format: u32,
    #[serde(flatten)]
    change: &'a Change,
    notes: &'a [Note],
}

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let selectors = arguments::selectors(matches)?;
    let list = arguments::query(matches)?.run()?;
    let ordinals: Vec<usize> = match selectors {
        Some(selectors) => {
            selectors.iter().map(|selector| list.find(selector).map(Device::ordinal)).collect::<Result<_, _>>()?
        }
        None => (0..list.len()).collect(),
    };
    let change = if matches.get_flag("uuid") { list.narrow_by_uuid(&ordinals)? } else { list.narrow(&ordinals)? };
    if matches.get_flag("json") {
        output::print_json(&Report { format: 1, change: &change, notes: change.notes() })?;
    } else {
        let shell = named_shell(&arguments::value(matches, "shell").unwrap_or(Shell::Sh.to_string()))?;
        output::print(change.script(shell))?;
    }
    // The normal form keeps the list that a faulty mask gave, so its user should hear of the fault.
    output::warn(list.notes().iter().chain(change.notes()), &[]);
    Ok(Status::Success)
}
