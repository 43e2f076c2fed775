//! Step 6 of a query: collects the doubts that set the list's certainty, and the notes that the user sees.
//!
//! The back ends' doubts and the notes from advice/ describe the prediction, and know nothing of the runtime's reply.
//! This module corrects both in the light of the [`Verdict`], and adds the notes on the reply itself.
//! [`remaining_doubts`] and [`all_notes`] are the entry points. Every rule that depends on a note's code is in
//! [`apply_code_rules`].
//!
//! # What happens to the prediction's doubts
//!
//! | Verdict                                           | `Assumed` doubts | `Unknown` doubts  | Doubts added    |
//! |---------------------------------------------------|------------------|-------------------|-----------------|
//! | `Predicted`                                       | remain           | remain            | none            |
//! | `FoundNoGpu`, `FailedUnexplained`                 | remain           | remain            | one `Unknown`   |
//! | `Listed`, `FailedAsPredicted`, `FailedOnVariable` | are dropped      | become info notes | (1), (2), (3)   |
//! | `StaleMasks`                                      | are dropped      | are dropped       | (1), (3), (4)   |
//!
//! A doubt that becomes an info note no longer lowers the certainty. It only tells the user why a probe was needed.
//!
//! 1. What the back end had to assume to get its list of devices, as `Assumed` doubts. A failure has none.
//! 2. The doubts of the revised prediction, if the back end made one.
//! 3. An `Assumed` doubt if an I/O error hid one of the kernel's files.
//! 4. The prediction's doubts about SYCL.
//!
//! visdev probes only Level Zero, and always predicts what `ONEAPI_DEVICE_SELECTOR`, SYCL's selector, does to Level
//! Zero's list. A list of SYCL's devices therefore keeps its doubts about SYCL, which have the flag `survives_probe`.
//! With a revision, these doubts come back through (2), because the revision applies the selector again. `StaleMasks`
//! has no revision, and so needs (4). After a failure with no revision, they are treated like any other doubt.
//!
//! The doubt `order-unknown` lowers the certainty like any other, but its note is always dropped. The user gets the
//! note of the same code, with a fix, from `backend/nvidia/advice.rs`.

use std::cmp::Reverse;

use super::ask::start_failure_note;
use super::reconcile::Verdict;
use crate::advice;
use crate::backend::Context;
use crate::model::{Certainty, Code, DeviceInfo, Doubt, Note, Runtime, Severity};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, count_of};

/// Returns the doubts about the list's devices that remain after the verdict.
pub(super) fn remaining_doubts(context: Context, verdict: &Verdict) -> Vec<Doubt> {
    let Context { runtime, node, prediction, .. } = context;
    let new_doubt = match verdict {
        // For the first four verdicts, the reply decides which devices the process gets.
        Verdict::Listed { assumptions, .. } | Verdict::StaleMasks { assumptions, .. } => {
            return doubts_after_reply(context, verdict, assumptions);
        }
        Verdict::FailedAsPredicted { .. } | Verdict::FailedOnVariable { .. } => {
            return doubts_after_reply(context, verdict, &[]);
        }
        // In the other cases all of the prediction's doubts remain, and a surprising reply adds one more.
        Verdict::Predicted => None,
        Verdict::FoundNoGpu => {
            let title = runtime.display_name();
            let predicted = count_of(prediction.visible.len(), "GPU");
            let message =
                format!("{title} found no GPU when visdev probed it, but the kernel's files suggest {predicted}");
            Some(Doubt::unknown(Code::RUNTIME_FAILED, message))
        }
        Verdict::FailedUnexplained { reason } => {
            Some(Doubt::new(Certainty::Unknown, start_failure_note(runtime, reason)))
        }
    };
    prediction.all_doubts(node).cloned().chain(new_doubt).collect()
}

/// Returns the doubts of a list whose devices the runtime's reply has decided. These are the last two rows of the table
/// in the module's comment. `assumptions` has what the back end assumed to get its list of devices.
fn doubts_after_reply(context: Context, verdict: &Verdict, assumptions: &[Note]) -> Vec<Doubt> {
    let Context { node, prediction, .. } = context;
    let mut doubts: Vec<Doubt> = assumptions.iter().map(|note| Doubt::new(Certainty::Assumed, note.clone())).collect();

    if verdict.has_stale_masks() {
        // The prediction is about other masks than the runtime read, so its other doubts say nothing about this list.
        doubts.extend(prediction.doubts.iter().filter(|doubt| doubt.survives_probe).cloned());
    } else {
        // The prediction's assumptions are dropped. The doubts that made it a guess tell the user why the runtime had
        // to be asked, so they stay as info notes that do not lower the certainty.
        let revision = verdict.revision();
        for doubt in prediction.all_doubts(node) {
            // The revision has its own copy of each doubt about SYCL, which is added below.
            let is_repeated_by_revision = doubt.survives_probe && revision.is_some();
            if doubt.certainty == Certainty::Unknown && !is_repeated_by_revision {
                let note = Note { severity: Severity::Info, ..doubt.note.clone() };
                doubts.push(Doubt { certainty: Certainty::Exact, note, ..doubt.clone() });
            }
        }
        if let Some(revision) = revision {
            doubts.extend_from_slice(&revision.prediction.doubts);
        }
    }

    if node.had_io_error {
        let message = "some of the kernel's files could not be read, so the devices' indices may be wrong";
        doubts.push(Doubt::assumed(Code::BAD_KERNEL_FILE, message));
    }
    doubts
}

/// Returns all of a list's notes, the most severe first.
///
/// `query_notes` are notes on how the query ran, such as a probe that timed out or the use of a node file.
pub(super) fn all_notes(
    context: Context,
    verdict: &Verdict,
    doubts: Vec<Doubt>,
    query_notes: impl Iterator<Item = Note>,
) -> Vec<Note> {
    let mut notes = Vec::new();
    for doubt in doubts {
        notes.extend(apply_code_rules(doubt.note, Origin::Doubt, context, verdict));
    }
    // Advice on the current masks is of no use if the runtime has read other masks.
    if !verdict.has_stale_masks() {
        for note in advice::notes(context) {
            notes.extend(apply_code_rules(note, Origin::Advice, context, verdict));
        }
    }
    add_reply_notes(&mut notes, context, verdict);
    notes.extend(query_notes);
    notes.compact_sort_by_key(|note| Reverse(note.severity));
    notes
}

/// Where a note comes from.
#[derive(Clone, Copy)]
enum Origin {
    /// The note describes a doubt.
    Doubt,
    /// The note is advice on the prediction, from `advice::notes`.
    Advice,
}

/// Applies every rule that drops a note, or changes its severity, because of its code. Returns `None` to drop the note.
fn apply_code_rules(note: Note, origin: Origin, context: Context, verdict: &Verdict) -> Option<Note> {
    match origin {
        // The advice has a note with the same code, which also has the fix. The user needs only one of the two.
        Origin::Doubt if note.code == Code::ORDER_UNKNOWN => None,

        // The kernel's files showed no GPU, but the runtime has found one.
        Origin::Advice if note.code == Code::NO_GPU && !verdict.devices(context.prediction).is_empty() => None,

        // The kernel's files may not know a UUID that the runtime does, such as that of a MIG instance. A revision that
        // has checked the mask against the reply has a note of its own if an entry really names no device.
        Origin::Advice
            if note.code == Code::UNKNOWN_DEVICE
                && verdict.revision().is_some_and(|revision| revision.has_checked_mask) =>
        {
            None
        }

        // The order could not be predicted, but the reply shows that it did no harm. There is nothing to fix.
        Origin::Advice if note.code == Code::ORDER_UNKNOWN && is_order_harmless(context, verdict) => {
            Some(Note { severity: Severity::Info, fix: None, ..note })
        }

        _ => Some(note),
    }
}

/// Returns whether the reply shows that CUDA's order of the GPUs did not mislead the user: either there is no mask, or
/// the mask selected the predicted GPUs, which are the ones that nvidia-smi's numbers would suggest.
fn is_order_harmless(context: Context, verdict: &Verdict) -> bool {
    let Verdict::Listed { devices, .. } = verdict else { return false };
    DeviceInfo::are_same(devices, &context.prediction.visible) || context.prediction.stages.is_empty()
}

/// Adds the notes that tell the user what the runtime replied.
fn add_reply_notes(notes: &mut Vec<Note>, context: Context, verdict: &Verdict) {
    let runtime = context.runtime;
    let revision_note = verdict.revision().and_then(|revision| revision.note.clone());
    match verdict {
        Verdict::Listed { devices, non_gpu_count, .. } => {
            if *non_gpu_count > 0 {
                let others = count_of(*non_gpu_count as usize, "device");
                let message = format!("{} also has {others} of another type, such as a CPU", runtime.display_name());
                notes.push(Note::info(Code::OTHER_DEVICES, message));
            }
            notes.extend(revision_note);
            notes.push(probed_note(context, devices));
        }
        Verdict::StaleMasks { devices, .. } => notes.push(stale_masks_note(context, devices)),
        Verdict::FailedAsPredicted { reason, .. } => {
            notes.extend(revision_note);
            // Another note names the cause, so the failure itself is only information.
            notes.push(Note::info(Code::PROBED, start_failure_note(runtime, reason).message()));
        }
        Verdict::FailedOnVariable { reason, variable } => {
            notes.push(start_failure_note(runtime, reason).with_variable(variable));
        }
        // `remaining_doubts` has already described these two replies.
        Verdict::FoundNoGpu | Verdict::FailedUnexplained { .. } => {}
        Verdict::Predicted => {}
    }
}

/// Returns the note that the runtime itself listed `devices`. It is a warning if a confident prediction was wrong.
fn probed_note(context: Context, devices: &[DeviceInfo]) -> Note {
    let Context { runtime, node, prediction, .. } = context;
    let source = match runtime {
        Runtime::Sycl => "visdev got the devices from Level Zero itself, and applied SYCL's selector to them".into(),
        _ => format!("this list comes from {} itself", runtime.display_name()),
    };
    if DeviceInfo::are_same(devices, &prediction.visible) || prediction.certainty(node) == Certainty::Unknown {
        Note::info(Code::PROBED, source)
    } else {
        Note::warning(
            Code::PROBED,
            format!("{source}; the list differs from the prediction, which the other notes describe"),
        )
    }
}

/// Returns the warning that the runtime has already started with `devices`, which the current masks do not give.
fn stale_masks_note(context: Context, devices: &[DeviceInfo]) -> Note {
    let indices = |devices: &[DeviceInfo]| match devices {
        [] => "no GPU".into(),
        _ => format!(
            "index {}",
            abbreviated_list(devices.iter().map(|device| device.index_label().unwrap_or("?".into())))
        ),
    };
    let message = format!(
        "{} has already started in this process and shows {}, but the current environment variables would give {}; \
         changing a mask after the runtime has started affects only child processes",
        context.runtime.display_name(),
        indices(devices),
        indices(&context.prediction.visible)
    );
    Note::warning(Code::RUNTIME_STARTED, message)
}
