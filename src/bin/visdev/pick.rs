//! `visdev pick`.

use clap::ArgMatches;
use visdev::{Note, Pick};

use crate::arguments;
use crate::output::{self, Failure, Status};

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let options = arguments::pick_options(matches)?;
    let pick = arguments::query(matches)?.run()?.pick(&options)?;
    if matches.get_flag("json") {
        let (line, left_out) = json_line(&pick).map_err(Failure::bad_input)?;
        output::print(line)?;
        output::warn(left_out, &[]);
    } else {
        output::print(summary(&pick) + "\n")?;
        output::warn(pick.notes(), &["no-launcher", "may-share"]);
    }
    Ok(Status::Success)
}

/// Slurm cuts a longer line into pieces, between which other ranks' output can land.
const LONGEST_LINE: usize = 1000;

/// The pick's line, with as many of its notes as fit, and the notes that do not.
fn json_line(pick: &Pick) -> serde_json::Result<(String, Vec<&Note>)> {
    let whole = serde_json::to_string(pick)?;
    let head = whole.split(",\"notes\":[").next().unwrap_or_default();
    let mut room = LONGEST_LINE.saturating_sub(head.len() + ",\"notes\":[]}\n".len());
    // The gravest go first, and among equals the pick's own, which follow the list's.
    let mut wanted: Vec<(usize, &Note)> = pick.notes().iter().enumerate().collect();
    wanted.sort_by_key(|&(position, note)| std::cmp::Reverse((note.severity(), position)));
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for (position, note) in wanted {
        let text = serde_json::to_string(note)?;
        match room.checked_sub(text.len() + 1) {
            Some(rest) => {
                room = rest;
                kept.push((position, text));
            }
            None => left_out.push(note),
        }
    }
    kept.sort();
    let notes: Vec<String> = kept.into_iter().map(|(_, text)| text).collect();
    Ok((format!("{head},\"notes\":[{}]}}\n", notes.join(",")), left_out))
}

pub fn summary(pick: &Pick) -> String {
    let device = pick.device();
    let size = pick.local_size().map_or(String::new(), |size| format!(" of {size}"));
    let launcher = pick.launcher().map_or(String::new(), |launcher| format!(" ({launcher})"));
    let index = device
        .index()
        .map(|index| device.part().map_or(format!("index {index}"), |part| format!("index {index}.{part}")));
    let facts: Vec<&str> = [index.as_deref(), device.key(), device.uuid()].into_iter().flatten().collect();
    format!(
        "{}: local rank {}{size}{launcher} gets ordinal {}: {}",
        pick.host(),
        pick.local_rank(),
        device.ordinal(),
        facts.join(", ")
    )
}
