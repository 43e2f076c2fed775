//! Notes, fixes and the normal form. Pure: it reads the mask rules' records, and asks those rules "what if".

mod access;
mod blame;
pub(crate) mod fate;
mod intent;
mod masks;
mod meaning;
pub(crate) mod normal;
mod order;
mod variables;

pub(crate) use variables::selector_note;

use crate::mask;
use crate::model::change::Change;
use crate::model::env::Env;
use crate::model::node::Node;
use crate::model::note::Note;
use crate::model::prediction::Prediction;
use crate::model::sort::Arrange;
use crate::model::variables::readers;
use crate::model::words::{Runtime, Vendor};

#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub node: &'a Node,
    pub runtime: Runtime,
    pub env: &'a Env,
    pub prediction: &'a Prediction,
}

impl Situation<'_> {
    /// The first vendor other than the runtime's that has GPUs here and reads `mask`.
    fn other_reader(&self, mask: &str) -> Option<Vendor> {
        let mut readers = readers(mask).iter().copied();
        readers.find(|&vendor| Some(vendor) != self.runtime.vendor() && self.node.vendors.contains(&vendor))
    }
}

/// Everything worth saying about the environment and the node, doubts aside.
pub(crate) fn notes(situation: Situation) -> Vec<Note> {
    let mut notes = findings(situation);
    if notes.iter().any(|note| note.fix.is_some()) {
        let repair = repair(situation, &notes);
        notes.iter_mut().for_each(|note| note.fix = note.fix.as_ref().and(repair.clone()));
    }
    notes.extend(access::notes(situation));
    notes.extend(selector_note(situation.runtime, situation.env));
    notes
}

/// What is wrong with the variables, in the order in which to mend it. Each fix here is a single step.
fn findings(situation: Situation) -> Vec<Note> {
    let mut notes = variables::findings(situation);
    notes.extend(masks::finding(situation).or_else(|| order::ignored(situation)));
    notes.extend(order::unknown(situation));
    notes.extend(order::remarks(situation));
    notes
}

/// Takes steps until no warning is left, since mending one layer can uncover the next. `None` if one has no cure.
fn repair(situation: Situation, first: &[Note]) -> Option<Change> {
    const MOST_STEPS: usize = 24;
    let mut env = situation.env.clone();
    let mut complaint = first.iter().find(|note| note.is_complaint()).cloned();
    for _ in 0..MOST_STEPS {
        env = env.changed(&complaint?.fix?);
        let prediction = mask::predict(situation.node, situation.runtime, &env);
        complaint = findings(Situation { env: &env, prediction: &prediction, ..situation })
            .into_iter()
            .find(Note::is_complaint);
        if complaint.is_none() {
            // An override that only the runtime understands is a warning that no step can mend.
            let is_open =
                prediction.doubts.iter().any(|doubt| doubt.note.is_complaint() && doubt.note.variable.is_some());
            return (!is_open).then(|| difference(situation.env, &env));
        }
    }
    None
}

fn difference(before: &Env, after: &Env) -> Change {
    let written = after.iter().filter(|&(name, value)| before.get(name) != Some(value));
    let change =
        written.fold(Change::default(), |change, (name, value)| change.with(name, String::from_utf8_lossy(value)));
    let mut gone: Vec<&str> = before.iter().map(|(name, _)| name).filter(|name| !after.has(name)).collect();
    gone.arrange();
    change.without(gone)
}
