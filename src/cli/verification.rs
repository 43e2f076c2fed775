//! A prediction beside the real runtime's answer.

use std::fmt;

use super::summary::heading;
use crate::advice::remarks;
use crate::list::List;
use crate::model::{Certainty, Code, Device, Error, Note, Result, Source};
use crate::output::json;
use crate::text::join;

/// Why a runtime was not asked, or gave no answer.
const NO_ANSWER: [Code; 4] = [Code::NO_HELPER, Code::NO_RUNTIME, Code::PROBE_FAILED, Code::PROBE_UNSAFE];

/// Its `Display` is the text of `visdev verify`.
#[derive(serde::Serialize)]
pub struct Verification<'a> {
    format: u32,
    /// Whether the two lists have the same devices in the same order.
    pub agree: bool,
    predicted: &'a List,
    probed: &'a List,
    /// What is wrong with the node, if the lists differ.
    #[serde(skip)]
    pub ailments: Vec<Note>,
}

impl<'a> Verification<'a> {
    /// Compares two lists of one query, made with and without the probe. `missing` tells of the GPUs that the runtime
    /// lacks.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if no runtime answered.
    pub fn new(predicted: &'a List, probed: &'a List, missing: impl FnOnce() -> Result<Vec<Note>>) -> Result<Self> {
        if probed.source() != Source::Runtime {
            let failure_notes = probed.notes().iter().filter(|note| NO_ANSWER.contains(&note.code));
            let causes = join(failure_notes.map(Note::message), "; ");
            let cause = if causes.is_empty() { "no runtime shows a GPU" } else { &causes };
            return Err(Error::input(format!("nothing was verified, for there is no runtime to ask: {cause}")));
        }
        let agree = predicted.startup() == probed.startup()
            && predicted.len() == probed.len()
            && predicted.iter().zip(probed).all(|(predicted, probed)| is_same(predicted, probed));
        let mut ailments = Vec::new();
        if !agree {
            ailments = remarks::on_the_bus(probed.context(), probed.bus(), probed);
            ailments.retain(|note| note.code == Code::OFF_THE_BUS);
            ailments.extend(missing()?);
        }
        Ok(Self { format: json::FORMAT, agree, predicted, probed, ailments })
    }
}

/// A UUID that the files did not give is no prediction.
fn is_same(predicted: &Device, probed: &Device) -> bool {
    (predicted.key(), predicted.tiles()) == (probed.key(), probed.tiles())
        && predicted.uuid().is_none_or(|uuid| probed.uuid() == Some(uuid))
}

fn cell(device: Option<&Device>) -> String {
    let Some(device) = device else { return "-".into() };
    let tiles = if device.tiles().is_empty() { String::new() } else { format!(" tiles {:?}", device.tiles()) };
    format!("{} {}{tiles}", device.key().or(device.name()).unwrap_or("?"), device.uuid().unwrap_or("(no UUID)"))
}

impl fmt::Display for Verification<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agree, predicted, probed, .. } = *self;
        writeln!(f, "predicted  {}\nprobed     {}", heading(predicted), heading(probed))?;
        let rows = predicted.len().max(probed.len());
        let width = predicted.iter().map(|device| cell(Some(device)).len()).fold("PREDICTED".len(), usize::max);
        if rows > 0 {
            writeln!(f, "\nORDINAL  {:width$}      PROBED", "PREDICTED")?;
        }
        for ordinal in 0..rows {
            let (ours, theirs) = (predicted.get(ordinal), probed.get(ordinal));
            let sign = if ours.zip(theirs).is_some_and(|(ours, theirs)| is_same(ours, theirs)) { "==" } else { "!=" };
            writeln!(f, "{ordinal:<7}  {:width$}  {sign}  {}", cell(ours), cell(theirs))?;
        }
        let verdict = if agree {
            "The prediction agrees with the runtime."
        } else if !self.ailments.is_empty() || probed.has_runtime_failed {
            "The runtime lacks GPUs that the kernel's files show. `visdev explain` gives the cause and the cure."
        } else if predicted.certainty() == Certainty::Unknown {
            "The runtime differs from the prediction, which was only a guess; visdev asks the runtime here."
        } else {
            "The runtime differs from the prediction. Please report this, with the output of `visdev capture`."
        };
        writeln!(f, "\n{verdict}")
    }
}
