//! A pick as the one line of JSON that `check` reads.

use std::cmp::Reverse;

use crate::model::Note;
use crate::place::Pick;

/// Slurm cuts a longer line into pieces, between which other ranks' output can land.
const LONGEST_LINE: usize = 1000;

/// The pick with as many of its notes as fit on its line, and the notes that do not.
///
/// # Errors
/// Those of `serde_json`, which a pick does not give.
pub fn fit_to_line(pick: &Pick) -> serde_json::Result<(Pick, Vec<&Note>)> {
    let mut fitted = Pick { notes: Vec::new(), ..pick.clone() };
    // Each piece takes one more byte, for the line end or a comma.
    let mut length = serde_json::to_string(&fitted)?.len() + 1;
    if length > LONGEST_LINE {
        // Some nodes number their CPUs so that a list of them has no ranges.
        fitted.affinity = None;
        length = serde_json::to_string(&fitted)?.len() + 1;
    }
    // The gravest go first, and among equals the pick's own, which follow the list's.
    let mut by_urgency: Vec<(usize, &Note)> = pick.notes().iter().enumerate().collect();
    by_urgency.sort_by_key(|&(position, note)| Reverse((note.severity(), position)));
    let (mut kept, mut left_out) = (Vec::new(), Vec::new());
    for (position, note) in by_urgency {
        let with_it = length + serde_json::to_string(note)?.len() + 1;
        if with_it <= LONGEST_LINE {
            length = with_it;
            kept.push(position);
        } else {
            left_out.push(note);
        }
    }
    kept.sort_unstable();
    fitted.notes = kept.into_iter().map(|position| pick.notes()[position].clone()).collect();
    Ok((fitted, left_out))
}
