//! `visdev run`.

use std::ffi::OsString;

use clap::ArgMatches;

use crate::cli::binding::Binding;
use crate::cli::output::{self, Failure, Status};
use crate::cli::summary::binding_summary;
use crate::cli::{arguments, meeting, sys};
use crate::model::Shell;
use crate::place::Policy;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let needs_meeting = arguments::word(matches, "policy")? == Some(Policy::Closest) && !matches.contains_id("cpus");
    let pick = meeting::pick(matches, &list, &options, needs_meeting)?;
    let mut change = list.bind(&pick, arguments::word(matches, "bind")?.unwrap_or_default())?;
    if matches.get_flag("nic") {
        change = change.then(list.bind_nic(&pick)?);
    }
    let binding = Binding::new(matches, &pick)?;
    let command: Vec<&OsString> = matches.get_many("command").into_iter().flatten().collect();

    // A rank that is moved to its GPU is no longer far from it, and only then do its CPUs matter.
    let (moot, mut remarks) = if binding.moves_cpus() { ("no-near-gpu", vec!["few-cpus"]) } else { ("", Vec::new()) };
    let notes = pick.notes().iter().chain(change.notes()).filter(|note| note.code() != moot);
    if matches.get_flag("dry-run") {
        let quoted = command.iter().map(|word| shell_word(word.as_encoded_bytes()));
        let words: Vec<String> = binding.as_numactl().into_iter().chain(quoted).collect();
        let (summary, script) = (binding_summary(&pick, &change), change.script(Shell::Sh));
        output::print(format_args!("# {summary}\n{script}exec {}\n", words.join(" ")))?;
        remarks.extend(["no-launcher", "may-share", "peers-hidden", "kept-variable", "flat-topology"]);
        output::warn(notes, &remarks);
        return Ok(Status::Success);
    }
    output::warn(notes, &remarks);
    binding.apply()?;
    if matches.get_flag("verbose") {
        output::to_stderr(&format!("visdev: {}\n", binding_summary(&pick, &change)));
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
