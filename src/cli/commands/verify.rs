//! `visdev verify`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};
use crate::cli::verification::Verification;
use crate::model::Severity;
use crate::probe::Probe;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let query = arguments::query(matches)?;
    let predicted = query.clone().probe(Probe::Never).run()?;
    let probed = query.probe(Probe::Always).run()?;
    let verification = Verification::new(&predicted, &probed)?;
    if matches.get_flag("json") {
        output::print_json(&verification)?;
    } else {
        output::print(&verification)?;
        output::warn(probed.notes().iter().filter(|note| note.severity() == Severity::Error), &[]);
    }
    Ok(Status::finding_if(!verification.agree))
}
