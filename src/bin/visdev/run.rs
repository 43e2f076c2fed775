//! `visdev run`.

use std::ffi::OsString;

use clap::ArgMatches;
use visdev::__tool::pick_summary;
use visdev::Shell;

use crate::output::{self, Failure, Status};
use crate::{arguments, sys};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let list = arguments::query(matches)?.run()?;
    let pick = list.pick(&options)?;
    let mut change = list.bind(&pick, arguments::word(matches, "bind")?.unwrap_or_default())?;
    if matches.get_flag("nic") {
        change = change.then(list.bind_nic(&pick)?);
    }
    let command: Vec<&OsString> = matches.get_many("command").into_iter().flatten().collect();
    let notes = pick.notes().iter().chain(change.notes());
    if matches.get_flag("dry-run") {
        let words: Vec<String> = command.iter().map(|word| shell_word(word.as_encoded_bytes())).collect();
        output::print(format_args!(
            "# {}\n{}exec {}\n",
            pick_summary(&pick),
            change.script(Shell::Sh),
            words.join(" ")
        ))?;
        output::warn(notes, &["no-launcher", "may-share", "kept-variable", "flat-topology"]);
        return Ok(Status::Success);
    }
    output::warn(notes, &[]);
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
