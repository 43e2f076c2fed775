//! Notes, fixes and the normal form. Pure: it reads the records of the mask rules, and asks those rules "what if".

mod access;
mod blame;
mod case;
pub(crate) mod fate;
mod intent;
mod masks;
mod meaning;
pub(crate) mod normal;
mod variables;

use crate::backend::Situation;
use crate::model::{Change, Env, Note};
use crate::vendor;

pub(crate) use access::gpu_noun;

/// Everything worth saying about the environment and the node, doubts aside.
pub(crate) fn notes(situation: Situation) -> Vec<Note> {
    let mut notes = findings(situation);
    if notes.iter().any(|note| note.fix.is_some()) {
        let repair = repair(situation, &notes).map(Box::new);
        for note in notes.iter_mut().filter(|note| note.fix.is_some()) {
            note.fix = repair.clone();
        }
    }
    notes.extend(access::notes(situation));
    notes.extend(vendor::filters_above(situation.runtime, situation.env));
    notes
}

/// What is wrong with the variables, in the order in which to mend it. Each fix here is a single step.
fn findings(situation: Situation) -> Vec<Note> {
    let mut notes = situation.backend.check_modifiers(situation);
    notes.extend(variables::findings(situation));
    let mistake = masks::finding(situation);
    let are_masks_sound = mistake.is_none();
    notes.extend(mistake);
    notes.extend(situation.backend.advise(situation, are_masks_sound));
    notes
}

/// Takes steps until no warning is left, since mending one layer can uncover the next. `None` if one has no cure.
fn repair(situation: Situation, first: &[Note]) -> Option<Change> {
    const MOST_STEPS: usize = 24;
    let mut env = situation.env.clone();
    let mut complaint = first.iter().find(|note| note.is_complaint()).cloned();
    for _ in 0..MOST_STEPS {
        env = env.changed(complaint?.fix()?);
        let prediction = vendor::predict(situation.node, situation.runtime, &env);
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
    let mut change = Change::default();
    for (name, value) in after.iter().filter(|&(name, value)| before.get(name) != Some(value)) {
        change = change.with(name, String::from_utf8_lossy(value));
    }
    let mut gone: Vec<&str> = before.iter().map(|(name, _)| name).filter(|name| !after.has(name)).collect();
    gone.sort_unstable();
    change.without(gone)
}
