//! A capture that was printed through a launcher, which puts a label such as `0: ` or `[1,0]<stdout>:` on each line.

use crate::text::quoted;

const LONGEST_LABEL: usize = 100;
const START: &str = "{\"format\"";

/// The label of the first line that opens a JSON object after one.
pub(super) fn find(text: &str) -> Option<&str> {
    let mut labels = text.lines().filter_map(|line| Some(line.split_once('{')?.0));
    let label = labels.next()?;
    (label.len() <= LONGEST_LABEL && label.trim_end().ends_with([':', ']', '>'])).then_some(label)
}

/// The lines with this label, without it. They are joined, since Slurm cuts a long line into several.
pub(super) fn strip(text: &str, label: &str) -> Result<String, String> {
    // The MPI launchers label each piece that they read, within a line too. Slurm's `4: ` may be a kernel file's text.
    let without_repeats = |line: &str| if label.starts_with('[') { line.replace(label, "") } else { line.to_owned() };
    let other = text.lines().filter_map(|line| Some(line.split_once(START)?.0)).find(|&other| other != label);
    match other {
        Some(other) => Err(format!(
            "it holds several ranks' captures, with the labels {} and {}; keep one rank's lines",
            quoted(label),
            quoted(other)
        )),
        None => Ok(text.lines().filter_map(|line| line.strip_prefix(label)).map(without_repeats).collect()),
    }
}
