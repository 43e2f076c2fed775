//! One-line summaries of a list and of a pick, as text and as JSON.
//!
//! Every rank of a job prints its pick, and the launcher merges the output. So a pick must fit on one line, which for
//! the JSON takes some care: see [`pick_json_line`].

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::files::example_names;
use crate::list::List;
use crate::model::{Certainty, Device, Error, Node, Note, Result, Startup};
use crate::output::json::{JsonStr, PickLine};
use crate::place::Pick;
use crate::text::{count_of, join};

/// The longest line of JSON, in bytes. Slurm cuts a longer line into pieces, and other ranks' output can land between
/// them.
const MAX_LINE_LENGTH: usize = 1000;

/// Returns the first line of most commands' output, such as `cuda: 4 GPUs visible (certainty: exact, source: kernel)`.
pub fn heading(list: &List) -> String {
    let Some(runtime) = list.runtime() else {
        if list.certainty() == Certainty::Unknown {
            return "It is unknown whether this machine has a GPU.".into();
        }
        let examples = example_names();
        let first = &examples[0];
        let others = examples[1..].join(", ");
        return format!("This machine has no GPU. To try an example node: visdev list --node {first} (or {others})");
    };
    let gpus = match (list.startup(), list.certainty()) {
        (Startup::Fails, _) => "fails at start-up".into(),
        (_, Certainty::Unknown) if list.is_empty() => "GPUs not known".into(),
        (_, Certainty::Unknown) => format!("possibly {}", count_of(list.len(), "GPU")),
        _ => format!("{} visible", count_of(list.len(), "GPU")),
    };
    format!("{runtime}: {gpus} (certainty: {}, source: {})", list.certainty(), list.source())
}

/// Returns the line of `visdev pick`, such as `node7: local rank 1 of 4 (slurm) gets ordinal 1: index 1, 0000:46:00.0`.
pub fn pick_summary(pick: &Pick) -> String {
    let size = pick.local_size().map_or(String::new(), |size| format!(" of {size}"));
    let launcher = pick.launcher().map_or(String::new(), |launcher| format!(" ({launcher})"));
    let describe = |device: &Device| {
        let index = device.info.index_label().map(|label| format!("index {label}"));
        let names = join([index.as_deref(), device.key(), device.uuid()].into_iter().flatten(), ", ");
        format!("ordinal {}: {names}", device.ordinal())
    };
    let devices =
        if pick.devices().is_empty() { "no device".into() } else { join(pick.devices().iter().map(describe), " and ") };
    format!("{}: local rank {}{size}{launcher} gets {devices}", pick.host(), pick.local_rank())
}

/// Returns the line of `visdev pick --json`, and the notes that did not fit on the line. `pick` comes from `list`.
///
/// If the line is longer than [`MAX_LINE_LENGTH`], details are dropped one by one until it fits. The notes then fill
/// the space that is left.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if the devices' keys alone are too long.
pub fn pick_json_line<'a>(list: &List, pick: &'a Pick) -> Result<(String, Vec<&'a Note>)> {
    let mut line = PickLine { notes: Some(Vec::new()), ..PickLine::from_pick(pick) };
    if !fits(&line) && line.keys.is_some() {
        line.keys =
            Some(shortened_keys(pick.devices(), &list.node).into_iter().map(|key| key.map(JsonStr::from)).collect());
    }
    // CPU lists go next. Some nodes number their CPUs alternately, so a list has no ranges and is very long.
    if !fits(&line) {
        line.affinity = None;
    }
    if !fits(&line) {
        if let Some(device) = &mut line.device {
            device.cpus = None;
        }
    }
    if !fits(&line) {
        if let Some(device) = &mut line.device {
            device.name = None;
        }
    }
    if !fits(&line) {
        let devices = count_of(pick.devices().len(), "device");
        return Err(Error::argument(format!(
            "cannot print the pick as JSON: with {devices}, the line would be longer than {MAX_LINE_LENGTH} bytes"
        )));
    }

    // Try the most severe notes first. Among equally severe notes, try the later ones first, because the pick's own
    // notes come after the list's. The notes that fit are printed in their original order.
    let mut by_priority: Vec<usize> = (0..pick.notes.len()).collect();
    by_priority.sort_by_key(|&index| Reverse((pick.notes[index].severity(), index)));
    let notes_at = |indices: &BTreeSet<usize>| Some(indices.iter().map(|&index| &pick.notes[index]).collect());
    let mut included = BTreeSet::new();
    let mut left_out = Vec::new();
    for index in by_priority {
        included.insert(index);
        line.notes = notes_at(&included);
        if !fits(&line) {
            included.remove(&index);
            left_out.push(&pick.notes[index]);
        }
    }
    line.notes = notes_at(&included);
    Ok((to_json_line(&line), left_out))
}

fn to_json_line(line: &PickLine<Device, &Note>) -> String {
    serde_json::to_string(line).expect("a pick is plain data") + "\n"
}

fn fits(line: &PickLine<Device, &Note>) -> bool {
    to_json_line(line).len() <= MAX_LINE_LENGTH
}

/// Returns the keys of `devices`, but with the card's key in place of the keys of its parts if all the parts are there.
/// A card collides with exactly the same keys as all its parts together, so `visdev check` finds the same sharing.
fn shortened_keys<'a>(devices: &'a [Device], node: &Node) -> Vec<Option<&'a str>> {
    let has_whole_card = |device: &Device| {
        let is_picked =
            |part: &u32| devices.iter().any(|other| other.pci() == device.pci() && other.part() == Some(*part));
        device.part().is_some()
            && device.info.card_position(node).is_some_and(|card| node.cards[card].parts.iter().all(is_picked))
    };
    let mut keys = Vec::new();
    for key in devices.iter().map(|device| if has_whole_card(device) { device.pci() } else { device.key() }) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys
}
