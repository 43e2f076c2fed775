//! `visdev run`.

use std::ffi::OsString;

use clap::ArgMatches;

use crate::cli::binding::Binding;
use crate::cli::output::{self, Failure, Status};
use crate::cli::placement::{self, Purpose};
use crate::cli::summary::binding_summary;
use crate::cli::{arguments, sys};
use crate::model::Shell;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let purpose = if matches.get_flag("dry-run") { Purpose::DryRun } else { Purpose::Run };
    let pick = placement::pick(matches, &list, &options, purpose)?;
    let mut change = list.bind(&pick, arguments::word(matches, "bind")?.unwrap_or_default())?;
    if matches.get_flag("nic") {
        change = change.then(list.bind_nic(&pick)?);
    }
    let binding = Binding::new(matches, &pick)?;
    let change = change.then(binding.openmp_change());
    let command: Vec<&OsString> = matches.get_many("command").into_iter().flatten().collect();

    let mut remarks = if options.binds_cpus { vec!["few-cpus"] } else { Vec::new() };
    let notes = pick.notes().iter().chain(change.notes());
    if purpose == Purpose::DryRun {
        let quoted = command.iter().map(|word| shell_word(word.as_encoded_bytes()));
        let words: Vec<String> = binding.as_numactl().into_iter().chain(quoted).collect();
        let (summary, script) = (binding_summary(&pick, &binding, &change), change.script(Shell::Sh));
        output::print(format_args!("# {summary}\n{script}exec {}\n", words.join(" ")))?;
        remarks.extend(["no-launcher", "may-share", "peers-hidden", "kept-variable", "flat-topology"]);
        output::warn(notes, &remarks);
        return Ok(Status::Success);
    }
    output::warn(notes, &remarks);
    binding.apply()?;
    if matches.get_flag("verbose") {
        output::to_stderr(&format!("visdev: {}\n", binding_summary(&pick, &binding, &change)));
    }
    let error = sys::process::exec(&command, &change);
    let status = if error.kind() == std::io::ErrorKind::NotFound { Status::NotFound } else { Status::CannotRun };
    Err(Failure { status, message: format!("cannot run {}: {error}", shell_word(command[0].as_encoded_bytes())) })
}

/// A word that a shell reads back as these bytes, and that holds nothing for a terminal to obey.
fn shell_word(word: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,:/+@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return String::from_utf8_lossy(word).into_owned();
    }
    let is_text = |byte: &u8| matches!(byte, b' '..=b'~' | b'\n');
    let piece = |run: &[u8]| {
        if is_text(&run[0]) {
            format!("'{}'", String::from_utf8_lossy(run).replace('\'', "'\\''"))
        } else {
            format!("\"$(printf '{}')\"", run.iter().map(|byte| format!("\\{byte:03o}")).collect::<Vec<_>>().concat())
        }
    };
    if word.is_empty() { "''".into() } else { word.chunk_by(|a, b| is_text(a) == is_text(b)).map(piece).collect() }
}
