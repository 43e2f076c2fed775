//! `visdev capture`.

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    output::print(arguments::query(matches)?.capture()?.to_json() + "\n")?;
    Ok(Status::Success)
}
