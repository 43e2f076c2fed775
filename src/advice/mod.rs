//! Notes, fixes and the normal form. Pure: it reads the records of the mask rules, and asks those rules "what if".

pub(crate) mod allocation;
mod blame;
pub(crate) mod fate;
mod intent;
mod masks;
mod meaning;
mod node;
pub(crate) mod remarks;
mod variables;

pub(crate) use node::gpu_noun;

use crate::backend;
use crate::backend::{Context, sycl};
use crate::mask::MaskRequest;
use crate::model::{Change, DeviceInfo, Env, Note, Result};
use crate::sort::CompactSort;

/// Everything worth saying about the environment and the node, doubts aside.
pub(crate) fn notes(context: Context) -> Vec<Note> {
    let mut notes = findings(context);
    if notes.iter().any(|note| note.fix.is_some()) {
        let repair = repair(context, &notes).map(Box::new);
        for note in notes.iter_mut().filter(|note| note.fix.is_some()) {
            note.fix = repair.clone();
        }
    }
    notes.extend(node::notes(context));
    notes.extend(sycl::filter_note(context.runtime, context.env));
    notes
}

/// The plainest environment that shows the wanted devices. It clears misspelt variables and the masks that no other
/// vendor's GPUs need, and has the back end write its own.
pub(crate) fn normal_form(context: Context, wanted: &MaskRequest) -> Result<Change> {
    let env = context.env;
    let masks =
        backend::variables::masks().into_iter().filter(|name| env.has(name) && context.other_reader(name).is_none());
    let misspelt = env.iter().map(|(name, _)| name).filter(|name| backend::variables::meant_name(name).is_some());
    let mut cleared = Change::default().without(masks).without(misspelt);
    if !DeviceInfo::are_same(wanted.devices.iter().copied(), &context.prediction.visible) {
        cleared = cleared.then(sycl::refit_to_other(context.runtime, env));
    }
    (context.backend.normal_form)(context, wanted, cleared)
}

/// What is wrong with the variables, in the order in which to fix it. Each fix here is a single step.
fn findings(context: Context) -> Vec<Note> {
    let mut notes = (context.backend.check_other_variables)(context);
    notes.extend(variables::findings(context));
    let mistake = masks::finding(context);
    let are_masks_valid = mistake.is_none();
    notes.extend(mistake);
    notes.extend((context.backend.advise)(context, are_masks_valid));
    notes.extend(allocation::note(context));
    notes
}

/// Takes steps until no warning is left, since fixing one layer can uncover the next. `None` if one has no cure.
fn repair(context: Context, first: &[Note]) -> Option<Change> {
    const MOST_STEPS: usize = 24;
    let mut env = context.env.clone();
    let mut problem = first.iter().find(|note| note.is_problem()).cloned();
    for _ in 0..MOST_STEPS {
        env = env.changed(problem?.fix()?);
        let prediction = backend::predict(context.node, context.runtime, &env);
        problem =
            findings(Context { env: &env, prediction: &prediction, ..context }).into_iter().find(Note::is_problem);
        if problem.is_none() {
            // An override that only the runtime understands is a warning that no step can fix.
            let is_open =
                prediction.doubts.iter().any(|doubt| doubt.note.is_problem() && doubt.note.variable.is_some());
            return (!is_open).then(|| difference(context.env, &env));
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
    gone.compact_sort();
    change.without(gone)
}
