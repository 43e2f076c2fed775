//! A pick as the one line of JSON that `check` reads.

use std::cmp::Reverse;

use serde::Serialize;

use super::check::line::are_apart;
use crate::list::List;
use crate::model::{Device, Error, Node, Note, Result};
use crate::place::Pick;

/// Slurm cuts a longer line into pieces, between which other ranks' output can land.
const LONGEST_LINE: usize = 1000;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    pick: Pick,
    /// In place of the pick's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<Vec<Option<&'a str>>>,
    /// Whether the rank is far from its devices, where the line's lists of CPUs would not show that.
    #[serde(skip_serializing_if = "Option::is_none")]
    far: Option<bool>,
}

impl Line<'_> {
    fn text(&self) -> String {
        serde_json::to_string(self).expect("a pick is plain data") + "\n"
    }

    fn fits(&self) -> bool {
        self.text().len() <= LONGEST_LINE
    }
}

/// The line for a pick from `list`, with as much as fits, and the notes that do not.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) if the keys alone are too many.
pub fn pick_line<'a>(list: &List, pick: &'a Pick) -> Result<(String, Vec<&'a Note>)> {
    let is_far = pick.devices().iter().all(|device| are_apart(pick.affinity(), device.cpus()));
    // The line has only the first device's CPUs.
    let far = (are_apart(pick.affinity(), pick.device().cpus()) != is_far).then_some(is_far);
    let mut line = Line { pick: Pick { notes: Vec::new(), ..pick.clone() }, keys: None, far };
    if !line.fits() && pick.devices().len() > 1 {
        line.pick.devices.truncate(1);
        line.keys = Some(folded_keys(pick.devices(), &list.machine.node));
    }
    // Some nodes number their CPUs so that a list of them has no ranges.
    if !line.fits() {
        line.far = is_far.then_some(true);
        line.pick.affinity = None;
    }
    if !line.fits() {
        line.pick.devices[0].cpus = None;
    }
    if !line.fits() {
        line.pick.devices[0].name = None;
    }
    if !line.fits() {
        let count = pick.devices().len();
        return Err(Error::argument(format!("{count} devices are too many for a pick's line of {LONGEST_LINE} bytes")));
    }

    // The gravest go first, and among equals the pick's own, which follow the list's.
    let mut by_urgency: Vec<usize> = (0..pick.notes.len()).collect();
    by_urgency.sort_by_key(|&position| Reverse((pick.notes[position].severity(), position)));
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for position in by_urgency {
        let at = kept.partition_point(|&other| other < position);
        line.pick.notes.insert(at, pick.notes[position].clone());
        if line.fits() {
            kept.insert(at, position);
        } else {
            line.pick.notes.remove(at);
            left_out.push(&pick.notes[position]);
        }
    }
    Ok((line.text(), left_out))
}

/// The devices' keys, in which a card stands for its parts if they are all there. It collides with just what they do.
fn folded_keys<'a>(devices: &'a [Device], node: &Node) -> Vec<Option<&'a str>> {
    let has_whole_card = |device: &Device| {
        let is_there =
            |part: &u32| devices.iter().any(|other| other.pci() == device.pci() && other.part() == Some(*part));
        device.part().is_some()
            && device.unit.card(node).is_some_and(|card| node.cards[card].parts.iter().all(is_there))
    };
    let mut keys = Vec::new();
    for key in devices.iter().map(|device| if has_whole_card(device) { device.pci() } else { device.key() }) {
        if !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys
}
