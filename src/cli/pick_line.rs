//! Shortens a pick's line of JSON until a launcher leaves it whole.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::list::List;
use crate::model::{Device, Error, Node, Note, Result};
use crate::output::pick_line::{PickLine, Word};
use crate::place::Pick;

/// Slurm cuts a longer line into pieces, between which other ranks' output can land.
const LONGEST_LINE: usize = 1000;

fn text(line: &PickLine<Device, &Note>) -> String {
    serde_json::to_string(line).expect("a pick is plain data") + "\n"
}

fn fits(line: &PickLine<Device, &Note>) -> bool {
    text(line).len() <= LONGEST_LINE
}

/// The line for a pick from `list`, with as much as fits, and the notes that do not.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if the keys alone are too many.
pub fn pick_line<'a>(list: &List, pick: &'a Pick) -> Result<(String, Vec<&'a Note>)> {
    let mut line = PickLine { notes: Some(Vec::new()), ..PickLine::of(pick) };
    if !fits(&line) && line.keys.is_some() {
        line.keys = Some(folded_keys(pick.devices(), &list.node).into_iter().map(|key| key.map(Word::from)).collect());
    }
    // Some nodes number their CPUs so that a list of them has no ranges.
    if !fits(&line) {
        line.affinity = None;
    }
    if let (false, Some(device)) = (fits(&line), &mut line.device) {
        device.cpus = None;
    }
    if let (false, Some(device)) = (fits(&line), &mut line.device) {
        device.name = None;
    }
    if !fits(&line) {
        let count = pick.devices().len();
        return Err(Error::argument(format!("{count} devices are too many for a pick's line of {LONGEST_LINE} bytes")));
    }

    // The most severe go first, and among equals the pick's own, which follow the list's.
    let mut by_urgency: Vec<usize> = (0..pick.notes.len()).collect();
    by_urgency.sort_by_key(|&position| Reverse((pick.notes[position].severity(), position)));
    let notes_at = |positions: &BTreeSet<usize>| Some(positions.iter().map(|&at| &pick.notes[at]).collect());
    let (mut kept, mut left_out) = (BTreeSet::new(), Vec::new());
    for position in by_urgency {
        kept.insert(position);
        line.notes = notes_at(&kept);
        if !fits(&line) {
            kept.remove(&position);
            left_out.push(&pick.notes[position]);
        }
    }
    line.notes = notes_at(&kept);
    Ok((text(&line), left_out))
}

/// The devices' keys, in which a card stands for its parts if they are all there. It collides with just what they do.
fn folded_keys<'a>(devices: &'a [Device], node: &Node) -> Vec<Option<&'a str>> {
    let has_whole_card = |device: &Device| {
        let is_there =
            |part: &u32| devices.iter().any(|other| other.pci() == device.pci() && other.part() == Some(*part));
        device.part().is_some()
            && device.info.card(node).is_some_and(|card| node.cards[card].parts.iter().all(is_there))
    };
    let mut keys = Vec::new();
    for key in devices.iter().map(|device| if has_whole_card(device) { device.pci() } else { device.key() }) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys
}
