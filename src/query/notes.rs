//! A list's doubts and notes. They are made last, when the runtime has had its say.

use std::cmp::Reverse;

use super::reconcile::{Finding, Outcome};
use crate::advice;
use crate::backend::Context;
use crate::model::{Certainty, Code, DeviceInfo, Doubt, Note, Runtime, Severity};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, count_of};

/// The doubts that stand.
pub(super) fn doubts(context: Context, outcome: &Outcome) -> Vec<Doubt> {
    let Context { runtime, node, prediction, .. } = context;
    let unsettling = match &outcome.finding {
        Finding::NotAsked => None,
        Finding::NoneFound => {
            let (title, predicted) = (runtime.title(), count_of(prediction.visible.len(), "GPU"));
            let message = format!("{title} was asked and found no GPU, though the kernel's files suggest {predicted}");
            Some(Doubt::unknown(Code::RUNTIME_FAILED, message))
        }
        Finding::Failed(why) => Some(Doubt::new(Certainty::Unknown, failure(runtime, why))),
        Finding::Listed { .. }
        | Finding::StartedOtherwise
        | Finding::FailedAsPredicted(_)
        | Finding::FailedOnVariable(..) => {
            return doubts_once_settled(context, outcome);
        }
    };
    prediction.all_doubts(node).cloned().chain(unsettling).collect()
}

/// After a successful probe, drops the prediction's assumptions and lowers its remaining doubts to info.
fn doubts_once_settled(Context { node, prediction, .. }: Context, outcome: &Outcome) -> Vec<Doubt> {
    let revision = outcome.revision.as_ref();
    let mut doubts: Vec<Doubt> =
        outcome.assumptions.iter().map(|note| Doubt::new(Certainty::Assumed, note.clone())).collect();
    let is_relevant =
        |doubt: &&Doubt| doubt.certainty == Certainty::Unknown && outcome.finding != Finding::StartedOtherwise;
    for doubt in prediction.all_doubts(node).filter(is_relevant) {
        // A revision raises its lasting doubts anew.
        if !doubt.survives_probe || revision.is_none() {
            let note = Note { severity: Severity::Info, ..doubt.note.clone() };
            doubts.push(Doubt { certainty: Certainty::Exact, note, ..doubt.clone() });
        }
    }
    if let Some(revision) = revision {
        doubts.extend_from_slice(&revision.prediction.doubts);
    } else if outcome.finding == Finding::StartedOtherwise {
        doubts.extend(prediction.doubts.iter().filter(|doubt| doubt.survives_probe).cloned());
    }
    if node.had_io_error {
        let message = "a system error hid some of the kernel's files, so the indices and parts are assumed";
        doubts.push(Doubt::assumed(Code::BAD_KERNEL_FILE, message));
    }
    doubts
}

/// All the notes, the most severe first. `others` are on how the list was got.
pub(super) fn notes(
    context: Context,
    outcome: &Outcome,
    doubts: Vec<Doubt>,
    others: impl Iterator<Item = Note>,
) -> Vec<Note> {
    // The advice has the note on an unknown order, with its fix.
    let mut notes: Vec<Note> =
        doubts.into_iter().map(|doubt| doubt.note).filter(|note| note.code != Code::ORDER_UNKNOWN).collect();
    if outcome.finding != Finding::StartedOtherwise {
        notes.extend(advice::notes(context).into_iter().filter_map(|note| if_it_stands(note, context, outcome)));
    }
    notes.extend(on_the_reply(context, outcome));
    notes.extend(others);
    notes.compact_sort_by_key(|note| Reverse(note.severity));
    notes
}

/// A piece of advice on the prediction, unless the runtime has shown it to be wrong.
fn if_it_stands(note: Note, context: Context, outcome: &Outcome) -> Option<Note> {
    let is_listed = matches!(outcome.finding, Finding::Listed { .. });
    if note.code == Code::NO_GPU && !outcome.devices.is_empty()
        || note.code == Code::UNKNOWN_DEVICE && outcome.revision.is_some()
    {
        return None;
    }
    // An unpredictable order is a mistake only if a mask's numbers picked other GPUs than nvidia-smi's.
    if note.code == Code::ORDER_UNKNOWN
        && is_listed
        && (agrees(context, outcome) || context.prediction.stages.is_empty())
    {
        return Some(Note { severity: Severity::Info, fix: None, ..note });
    }
    Some(note)
}

fn agrees(context: Context, outcome: &Outcome) -> bool {
    DeviceInfo::are_same(&outcome.devices, &context.prediction.visible)
}

fn on_the_reply(context: Context, outcome: &Outcome) -> Vec<Note> {
    let Context { runtime, node, prediction, .. } = context;
    let mut notes = Vec::new();
    if let Finding::Listed { others: others @ 1.. } = outcome.finding {
        let others = count_of(others as usize, "device");
        let message = format!("{} also has {others} of another type, such as a CPU", runtime.title());
        notes.push(Note::info(Code::OTHER_DEVICES, message));
    }
    notes.extend(outcome.revision.as_ref().and_then(|revision| revision.note.clone()));
    match &outcome.finding {
        Finding::Listed { .. } => {
            let source = match runtime {
                Runtime::Sycl => "Level Zero itself gave the list that SYCL's selector is applied to".into(),
                _ => format!("{} itself gave this list", runtime.title()),
            };
            notes.push(if agrees(context, outcome) || prediction.certainty(node) == Certainty::Unknown {
                Note::info(Code::PROBED, source)
            } else {
                Note::warning(
                    Code::PROBED,
                    format!("{source}, which is not the predicted one that other notes describe"),
                )
            });
        }
        Finding::StartedOtherwise => notes.push(started_otherwise(context, outcome)),
        Finding::FailedAsPredicted(why) => notes.push(Note::info(Code::PROBED, failure(runtime, why).message())),
        Finding::FailedOnVariable(why, variable) => notes.push(failure(runtime, why).with_variable(variable)),
        // The last two are doubts.
        Finding::NotAsked | Finding::NoneFound | Finding::Failed(_) => {}
    }
    notes
}

fn started_otherwise(Context { runtime, prediction, .. }: Context, outcome: &Outcome) -> Note {
    let indices = |devices: &[DeviceInfo]| match devices {
        [] => "no GPU".into(),
        _ => format!("index {}", abbreviated_list(devices.iter().map(|device| device.label().unwrap_or("?".into())))),
    };
    let message = format!(
        "{} has already started in this process and shows {}, while the variables as they are now suggest {}; a mask \
         that is changed after the start affects only child processes",
        runtime.title(),
        indices(&outcome.devices),
        indices(&prediction.visible)
    );
    Note::warning(Code::RUNTIME_STARTED, message)
}

pub(super) fn failure(runtime: Runtime, why: &str) -> Note {
    Note::error(Code::RUNTIME_FAILED, format!("{} was asked, and did not start: {why}", runtime.title()))
}
