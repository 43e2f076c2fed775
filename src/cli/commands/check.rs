//! `visdev check`.

use std::fs::File;
use std::io::{BufReader, IsTerminal, stdin};
use std::path::{Path, PathBuf};

use clap::ArgMatches;

use crate::cli::check::{Job, Rules, judge};
use crate::cli::output::{self, Failure, Status};

const BUFFER: usize = 64 << 10;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let mut job = Job::default();
    match matches.get_many::<PathBuf>("files") {
        Some(mut paths) => paths.try_for_each(|path| read(&mut job, path))?,
        None if stdin().is_terminal() => {
            let advice = "check reads files or its standard input, as in: srun visdev pick --json | visdev check";
            return Err(Failure::bad_input(advice));
        }
        None => read(&mut job, Path::new("-"))?,
    }
    let verdict = judge(job, Rules { may_share: matches.get_flag("share"), is_strict: matches.get_flag("strict") });
    if matches.get_flag("json") {
        output::print_json(&verdict)?;
    } else {
        output::print(&verdict)?;
    }
    Ok(Status::finding_if(!verdict.ok))
}

fn read(job: &mut Job, path: &Path) -> Result<(), Failure> {
    if path == Path::new("-") {
        return Ok(job.read(None, BufReader::with_capacity(BUFFER, stdin()))?);
    }
    let name = path.to_string_lossy();
    let file = File::open(path).map_err(|error| Failure::bad_input(format!("{name}: {error}")))?;
    Ok(job.read(Some(&name), BufReader::with_capacity(BUFFER, file))?)
}
