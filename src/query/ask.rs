//! Step 3 of a query: decides whether to ask the real runtime for its devices, and asks it.
//!
//! The default probe mode follows the first of these rules that applies:
//!
//! 1. If the runtime has already started in this process, call the runtime directly. It read the masks when it started,
//!    so a prediction from the current variables could be wrong.
//! 2. If the prediction is not a guess, ask nothing. Starting a runtime is far slower than reading the kernel's files.
//! 3. Otherwise start the runtime in a child process, where a crash cannot harm the caller.
//!
//! A query with a node file starts nothing by default, and uses the file's recorded reply in place of a probe. The
//! comment on [`Settings`] has a table of all the cases.
//!
//! [`ask_runtime`] is the entry point. This module only collects the reply, and reconcile.rs decides what it means.

use std::path::Path;

use super::options::Settings;
use crate::backend;
use crate::backend::{Context, variables};
use crate::files::Process;
use crate::model::{Certainty, Code, Env, Note, Runtime, Severity};
use crate::probe::{ChildOptions, Probe, ProbeRequest, Reply};

/// The runtime's reply, if there is one, and the circumstances in which the runtime gave it.
pub(super) struct Answer {
    /// The runtime that the answer is about. This differs from the query's runtime only if that was still `Auto`, and
    /// asking has shown which vendor is present.
    pub runtime: Runtime,
    /// `None` if the runtime was not asked, or if the probe itself failed, as on a timeout.
    pub reply: Option<Reply>,
    /// Notes for the user on why a runtime that should have been asked gave no list.
    pub failure_notes: Vec<Note>,
    /// Whether the runtime had already started in this process.
    pub was_already_started: bool,
    /// Whether the runtime had already started, and a GPU variable has changed, or may have, since the process began.
    pub changed_since_start: bool,
}

impl Answer {
    fn without_reply(runtime: Runtime) -> Self {
        Self { runtime, reply: None, failure_notes: Vec::new(), was_already_started: false, changed_since_start: false }
    }
}

/// Asks the runtime for its devices, if the probe mode and the prediction call for that.
pub(super) fn ask_runtime(settings: &Settings, context: Context) -> Answer {
    if settings.asks_started_runtime {
        if let Some(answer) = ask_started_runtime(context) {
            return answer;
        }
    }
    if !should_probe(settings, context) {
        Answer::without_reply(context.runtime)
    } else if context.runtime == Runtime::Auto {
        probe_each_vendor(settings, context)
    } else {
        probe_one_runtime(settings, context, &settings.caller.prepare_launch(context.env))
    }
}

/// Returns whether to get a reply from a runtime that has not started yet.
fn should_probe(settings: &Settings, context: Context) -> bool {
    match settings.caller.probe {
        Probe::Always => true,
        Probe::Auto | Probe::InProcess => {
            let is_guess = context.prediction.certainty(context.node) == Certainty::Unknown;
            is_guess || (settings.prefers_runtime && !context.node.gpus.is_empty())
        }
        // Nothing is started in this mode, but a reply that a node file has recorded takes the place of a probe.
        Probe::Never => !settings.recorded_replies.is_empty(),
    }
}

/// Asks a runtime that has already started in this process. For `Runtime::Auto`, any vendor's runtime will do.
///
/// Returns `None` if no such runtime has started, or if its back end says that the prediction is still right.
fn ask_started_runtime(context: Context) -> Option<Answer> {
    let runtime = if context.runtime == Runtime::Auto {
        let vendor = backend::vendors().find(|&vendor| (backend::for_vendor(vendor).has_started)())?;
        backend::main_runtime(vendor)
    } else if (context.backend.has_started)() {
        context.runtime
    } else {
        return None;
    };
    let context = Context::new(context.node, runtime, context.env, context.prediction);
    let changed = changed_variables(context.env);
    let reply = match (context.backend.ask_started)(context, changed.as_deref())? {
        Ok(listing) => Reply::Listed(listing),
        Err(failure) => failure,
    };
    Some(Answer {
        runtime,
        reply: Some(reply),
        failure_notes: Vec::new(),
        was_already_started: true,
        changed_since_start: changed.is_none_or(|names| !names.is_empty()),
    })
}

/// Returns the names of the GPU variables that have been set, changed or unset since the process began. Returns `None`
/// if the process's initial environment cannot be read.
fn changed_variables(current: &Env) -> Option<Vec<String>> {
    let initial = Env::from_raw(&Process::initial_environ()?, variables::is_gpu_variable);
    let names = variables::gpu_variables(current).chain(initial.iter()).map(|(name, _)| name);
    Some(names.filter(|name| current.get(name) != initial.get(name)).map(str::to_owned).collect())
}

/// Probes each vendor's main runtime in turn, and returns the first answer that lists a GPU.
///
/// This is for a node whose kernel files do not even show the vendor, as under WSL. If no runtime lists a GPU, a mask
/// may be the cause. The answer is then that of the first installed runtime that has a mask, so that the mask gets
/// checked. That is done only if nothing failed, because a runtime that failed may be the one that has the GPUs.
fn probe_each_vendor(settings: &Settings, context: Context) -> Answer {
    // `ChildOptions` holds a deadline, so all the probes share one timeout.
    let child_options = settings.caller.prepare_launch(context.env);
    let mut failure_notes = Vec::new();
    let mut masked_answer = None;
    let mut has_failure = false;
    for runtime in backend::vendors().map(backend::main_runtime) {
        let context = Context::new(context.node, runtime, context.env, context.prediction);
        let answer = probe_one_runtime(settings, context, &child_options);
        match &answer.reply {
            Some(Reply::Listed(listing)) if !listing.devices.is_empty() => return answer,
            Some(Reply::Listed(_)) => {
                if !context.node.files_show_all_gpus()
                    && backend::predict(context.node, runtime, context.env).is_masked()
                {
                    masked_answer.get_or_insert(answer);
                }
            }
            Some(Reply::Failed(failure) | Reply::Crashed(failure)) => {
                has_failure = true;
                // A runtime may fail just because its vendor has no GPU here. So a failure is reported only if one of
                // the user's variables could be the cause.
                if let Some(variable) = (context.backend.crashing_variable)(context.env) {
                    failure_notes.push(start_failure_note(runtime, &failure.to_string()).with_variable(variable));
                }
            }
            Some(Reply::Absent(_)) => failure_notes.extend(answer.failure_notes),
            None => {
                has_failure |= !answer.failure_notes.is_empty();
                failure_notes.extend(answer.failure_notes);
            }
        }
    }
    if let Some(answer) = masked_answer.filter(|_| !has_failure) {
        return answer;
    }
    failure_notes.dedup();
    Answer { failure_notes, ..Answer::without_reply(Runtime::Auto) }
}

/// Probes `context.runtime`. The answer has a note if the probe failed, or if the runtime's library is missing.
fn probe_one_runtime(settings: &Settings, context: Context, child_options: &ChildOptions) -> Answer {
    let mut answer = Answer::without_reply(context.runtime);
    match get_reply(settings, context, child_options) {
        Ok(reply) => answer.reply = reply,
        Err(note) => answer.failure_notes.push(note),
    }
    if let Some(Reply::Absent(reason)) = &answer.reply {
        answer.failure_notes.push(missing_library_note(settings, context, reason));
    }
    answer
}

/// Gets a reply from a child process, from this process or from a node file, as the probe mode says.
///
/// Returns `Ok(None)` if the node file has no reply for this runtime. The error is a note on why the probe failed.
fn get_reply(settings: &Settings, context: Context, child_options: &ChildOptions) -> Result<Option<Reply>, Note> {
    let Context { backend, runtime, env, .. } = context;
    let caller = &settings.caller;
    if caller.probe == Probe::Never {
        let recorded = settings.recorded_replies.iter().find(|(recorded_runtime, _)| *recorded_runtime == runtime);
        return Ok(recorded.map(|(_, reply)| reply.clone()));
    }
    if caller.probe == Probe::InProcess {
        if let Some(variable) = (backend.crashing_variable)(env) {
            let message = format!(
                "{variable} can crash {0}, so visdev does not start {0} in this process",
                runtime.display_name()
            );
            return Err(Note::warning(Code::PROBE_UNSAFE, message).with_variable(variable));
        }
    }
    let install_dir = backend.install_dir_variable.and_then(|name| caller.setting(name));
    let install_dir = install_dir.map(Path::new).filter(|dir| dir.is_absolute());
    let request = ProbeRequest { runtime, mode: (backend.probe_mode)(context), install_dir };
    caller.ask(request, child_options).map(Some)
}

/// Returns the note that the runtime's library could not be loaded.
fn missing_library_note(settings: &Settings, context: Context, reason: &str) -> Note {
    let Context { backend, runtime, node, prediction, .. } = context;
    // Nothing is wrong if the probe was only a double check of a good prediction, and the user's program may well bring
    // its own copy of the library.
    let is_harmless = settings.prefers_runtime
        && !backend.is_library_part_of_driver
        && prediction.certainty(node) != Certainty::Unknown;
    let mut message = format!("{} could not be asked: {reason}", runtime.display_name());
    if context.vendor().is_some_and(|vendor| node.vendors.contains(&vendor)) {
        message = format!("{message}; {}", backend.missing_library_advice);
    }
    Note::new(if is_harmless { Severity::Info } else { Severity::Warning }, Code::NO_RUNTIME, message)
}

/// Returns the error note that the runtime was loaded, but failed to start.
pub(super) fn start_failure_note(runtime: Runtime, reason: &str) -> Note {
    Note::error(
        Code::RUNTIME_FAILED,
        format!("{} failed to start when visdev probed it: {reason}", runtime.display_name()),
    )
}
