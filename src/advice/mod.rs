//! Finds mistakes in the GPU variables, and works out how to fix them.
//!
//! A back end predicts what a runtime does with a mask, even if the result is nonsense. This module asks whether the
//! user wanted that result. No function here reads a file or asks a runtime. Other modules call:
//!
//! - [`notes`], which checks the variables for every query. Start reading there.
//! - [`normal_form()`], which writes the masks for `visdev env` and for binding.
//! - [`remarks`] and [`tokens`], for the further text of `visdev explain` and `visdev verify`.
//! - [`allocation`], which tells placement which GPUs belong to the job.
//!
//! # Finding a mistake
//!
//! Every mask is read twice, once as the runtime reads it and once as a person would. Take `CUDA_VISIBLE_DEVICES=0-2`
//! on a node with four GPUs:
//!
//! 1. What the runtime did is already in the prediction. The prediction has a *stage* for each mask, and the stage has
//!    a *token* for each comma-separated entry. CUDA stops reading `0-2` at the dash, and keeps only GPU 0.
//! 2. What the user meant comes from `intent.rs`, a lenient parser that also knows ranges, quotes and words such as
//!    `all`. That parser reads `0-2` as a range, which names GPUs 0, 1 and 2.
//! 3. `masks.rs` compares the two lists. The lists differ, so `masks.rs` finds the first token that went wrong, and
//!    writes the warning "CUDA has no ranges such as `0-2`". It also writes the intended GPUs in CUDA's own syntax,
//!    `CUDA_VISIBLE_DEVICES=0,1,2`. That change is one *step* towards a fix.
//!
//! Masks can be stacked. ROCr applies `ROCR_VISIBLE_DEVICES` first, and HIP then applies `HIP_VISIBLE_DEVICES` to the
//! GPUs that are left. The mask that is applied first is called the *lower* mask, and the other the *upper* mask.
//!
//! # Building a fix
//!
//! One mistake can hide another, so one step may not be enough. [`complete_fix`] applies the step to a copy of the
//! environment, predicts again, and runs all the checks again, until no warning is left. Take the misspelt name
//! `CUDA_VISIBLE_DEVICE=0-2`:
//!
//! | Environment                  | First warning       | Step                                     |
//! |------------------------------|---------------------|------------------------------------------|
//! | `CUDA_VISIBLE_DEVICE=0-2`    | `misspelt-variable` | move the value to `CUDA_VISIBLE_DEVICES` |
//! | `CUDA_VISIBLE_DEVICES=0-2`   | `mask-range`        | set the value to `0,1,2`                 |
//! | `CUDA_VISIBLE_DEVICES=0,1,2` | none                |                                          |
//!
//! The fix is the difference between the first environment and the last one, which is
//! `export CUDA_VISIBLE_DEVICES=0,1,2; unset CUDA_VISIBLE_DEVICE`. So every fix from [`notes`] has passed the checks
//! that found the mistake. If some warning has no step, [`notes`] gives no fix at all.
//!
//! A fix that a back end writes after a probe does not come through here, and is not checked. For example,
//! `backend/nvidia/revise.rs` removes the repeated entries from a mask that CUDA has rejected.
//!
//! To add a check, return a note from one of the functions that [`check_variables`] calls, and attach a step that
//! corrects only that one mistake.
//!
//! # The normal form
//!
//! Many environments give the same list. The *normal form* of a list is the standard one among them: where possible a
//! single mask with plain numbers or UUIDs, with the other masks unset, and with explicit values for the variables that
//! decide what the numbers mean. For example, the normal form of `ROCR_VISIBLE_DEVICES=4,5,6,7 HIP_VISIBLE_DEVICES=3,1`
//! sets `ROCR_VISIBLE_DEVICES=7,5` and unsets HIP's masks. `visdev env` prints the normal form of the current list, and
//! a rank is bound to its GPUs with the normal form of just those GPUs.
//!
//! A fix gives the GPUs that the user meant, whereas a normal form gives the GPUs that its caller lists.
//!
//! # The other files
//!
//! - `variables.rs` checks for variables that are misspelt, or that the runtime does not read.
//! - `allocation.rs` checks the list against the GPUs that Slurm or a container runtime gave to the job.
//! - `sycl/` does for SYCL's selector, `ONEAPI_DEVICE_SELECTOR`, what `intent.rs` and `masks.rs` do for a mask.
//! - `tokens.rs` describes a token in words.
//! - `remarks.rs` has the notes that never have a fix, such as those about the node.

pub(crate) mod allocation;
mod intent;
mod masks;
mod normal_form;
pub(crate) mod remarks;
mod sycl;
pub(crate) mod tokens;
mod variables;

pub(crate) use normal_form::normal_form;
pub(crate) use remarks::gpu_noun;

use crate::backend::{self, Context};
use crate::model::{Change, Env, Note};
use crate::sort::CompactSort;

/// Returns the notes on the environment and on the node. The doubts about the prediction are not included.
///
/// All notes that have a fix share the same fix, which corrects every mistake at once.
pub(crate) fn notes(context: Context) -> Vec<Note> {
    let mut notes = check_variables(context);
    if notes.iter().any(|note| note.fix.is_some()) {
        let fix = complete_fix(context, &notes).map(Box::new);
        for note in notes.iter_mut().filter(|note| note.fix.is_some()) {
            note.fix = fix.clone();
        }
    }
    notes.extend(remarks::node_notes(context));
    notes.extend(backend::sycl::filter_note(context.runtime, context.env));
    notes
}

/// Runs every check on the variables, and returns the notes in the order in which to fix the mistakes. The `fix` of
/// each returned note is a single step.
fn check_variables(context: Context) -> Vec<Note> {
    let mut notes = (context.backend.check_other_variables)(context);
    notes.extend(variables::check(context));
    let mask_mistake = masks::check(context);
    let are_masks_valid = mask_mistake.is_none();
    notes.extend(mask_mistake);

    // The next two checks need the list that the masks leave, before SYCL's selector filters that list.
    let has_selector = context.prediction.sycl_selector.is_some();
    let level_zero = has_selector.then(|| sycl::predict_level_zero(context, context.env));
    let before_selector = Context { prediction: level_zero.as_ref().unwrap_or(context.prediction), ..context };
    notes.extend(sycl::check(before_selector, are_masks_valid));
    notes.extend((context.backend.advise)(before_selector, are_masks_valid));

    notes.extend(allocation::check(context));
    notes
}

/// Applies one step after another until no warning or error is left, and returns the sum of the steps. `notes` is the
/// result of [`check_variables`] for `context`.
///
/// Returns `None` if a mistake has no step, if the steps do not come to an end, or if the corrected environment still
/// has a variable whose effect visdev cannot predict.
fn complete_fix(context: Context, notes: &[Note]) -> Option<Change> {
    const MAX_STEPS: usize = 24;
    let mut env = context.env.clone();
    let mut problem = notes.iter().find(|note| note.is_problem())?.clone();
    for _ in 0..MAX_STEPS {
        env = env.with_change(problem.fix()?);
        let prediction = backend::predict(context.node, context.runtime, &env);
        let new_notes = check_variables(Context { env: &env, prediction: &prediction, ..context });
        if let Some(next_problem) = new_notes.into_iter().find(Note::is_problem) {
            problem = next_problem;
            continue;
        }
        // A variable whose effect only the real runtime knows gives a warning too, and no step removes that warning.
        let has_unpredictable_variable =
            prediction.doubts.iter().any(|doubt| doubt.note.is_problem() && doubt.note.variable.is_some());
        return (!has_unpredictable_variable).then(|| difference(context.env, &env));
    }
    None
}

/// Returns the change that turns the environment `before` into the environment `after`.
fn difference(before: &Env, after: &Env) -> Change {
    let mut change = Change::default();
    for (name, value) in after.iter().filter(|&(name, value)| before.get(name) != Some(value)) {
        change = change.with_set(name, String::from_utf8_lossy(value));
    }
    let mut removed: Vec<&str> = before.iter().map(|(name, _)| name).filter(|name| !after.has(name)).collect();
    removed.compact_sort();
    change.with_unset(removed)
}
