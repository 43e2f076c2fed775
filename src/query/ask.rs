//! Decides whether the prediction will do, and asks the runtime where it will not. The first of these that applies:
//!
//! 1. A runtime that has started in this process is asked in place.
//! 2. If the kernel's files settle the list, nothing is asked.
//! 3. Otherwise a child process asks the runtime.

use std::path::Path;

use super::notes;
use super::settings::Settings;
use crate::backend;
use crate::backend::{Context, variables};
use crate::files::Process;
use crate::model::{Certainty, Code, Env, Note, Runtime, Severity};
use crate::probe::{Launch, Probe, ProbeRequest, Reply};

pub(super) struct Answer {
    /// Who was asked. For `Auto`, it is the first runtime that has a GPU.
    pub runtime: Runtime,
    pub reply: Option<Reply>,
    /// Why a runtime was not asked, or gave no answer.
    pub failure_notes: Vec<Note>,
    /// Set if the reply is that of a runtime which had already started in this process.
    pub started: Option<Started>,
}

#[derive(Clone, Copy)]
pub(super) struct Started {
    /// Some GPU variable is no longer what the process began with, or may not be.
    pub have_variables_changed: bool,
}

pub(super) fn ask(settings: &Settings, context: Context) -> Answer {
    if let Some(answer) = settings.asks_started_runtime.then(|| ask_in_place(context)).flatten() {
        return answer;
    }
    let is_unknown = context.prediction.certainty(context.node) == Certainty::Unknown;
    let is_wanted = match settings.caller.probe {
        Probe::Always => true,
        Probe::Auto | Probe::InProcess => is_unknown || settings.prefers_runtime && !context.node.gpus.is_empty(),
        Probe::Never => !settings.recorded_replies.is_empty(),
    };
    match context.runtime {
        runtime if !is_wanted => Answer { runtime, reply: None, failure_notes: Vec::new(), started: None },
        Runtime::Auto => ask_each_vendor(settings, context),
        _ => ask_one(settings, context, &settings.caller.launch(context.env)),
    }
}

/// The answer of a runtime that has started in this process. Where no file names a vendor, any vendor's will do.
fn ask_in_place(context: Context) -> Option<Answer> {
    let runtime = match context.runtime {
        Runtime::Auto => {
            backend::main_runtime(backend::vendors().find(|&vendor| (backend::for_vendor(vendor).has_started)())?)
        }
        runtime => (context.backend.has_started)().then_some(runtime)?,
    };
    let context = Context::new(context.node, runtime, context.env, context.prediction);
    let changed = changed_variables(context.env);
    let reply =
        (context.backend.ask_started)(context, changed.as_deref())?.map_or_else(|failure| failure, Reply::Listed);
    let started = Some(Started { have_variables_changed: changed.is_none_or(|names| !names.is_empty()) });
    Some(Answer { runtime, reply: Some(reply), failure_notes: Vec::new(), started })
}

/// The names of the GPU variables that have been set, changed or unset since the process began, if that is known.
fn changed_variables(now: &Env) -> Option<Vec<String>> {
    let initial = Env::filtered(&Process::initial_environ()?, variables::is_gpu_variable);
    let names = variables::gpu_variables(now).chain(initial.iter()).map(|(name, _)| name);
    Some(names.filter(|name| now.get(name) != initial.get(name)).map(str::to_owned).collect())
}

/// For where not even the vendor is known, as under WSL.
fn ask_each_vendor(settings: &Settings, context: Context) -> Answer {
    // All of them together get one timeout.
    let launch = settings.caller.launch(context.env);
    let mut failure_notes = Vec::new();
    for runtime in backend::vendors().map(backend::main_runtime) {
        let context = Context::new(context.node, runtime, context.env, context.prediction);
        let answer = ask_one(settings, context, &launch);
        match (&answer.reply, (context.backend.crashing_variable)(context.env)) {
            (Some(Reply::Listed(listing)), _) if !listing.devices.is_empty() => return answer,
            (Some(Reply::Failed(why) | Reply::Crashed(why)), Some(variable)) => {
                failure_notes.push(notes::failure(runtime, &why.to_string()).with_variable(variable));
            }
            _ => failure_notes.extend(answer.failure_notes),
        }
    }
    failure_notes.dedup();
    Answer { runtime: Runtime::Auto, reply: None, failure_notes, started: None }
}

fn ask_one(settings: &Settings, context: Context, launch: &Launch) -> Answer {
    let runtime = context.runtime;
    let (reply, failure_note) = match reply(settings, context, launch) {
        Ok(Some(Reply::Absent(why))) => {
            let note = no_library(settings, context, &why);
            (Some(Reply::Absent(why)), Some(note))
        }
        Ok(reply) => (reply, None),
        Err(note) => (None, Some(note)),
    };
    Answer { runtime, reply, failure_notes: failure_note.into_iter().collect(), started: None }
}

/// `None` if a node file has none for this runtime.
fn reply(settings: &Settings, context: Context, launch: &Launch) -> Result<Option<Reply>, Note> {
    let Context { backend, runtime, env, .. } = context;
    let home = backend.install_dir_variable.and_then(|name| settings.caller.setting(name));
    let home = home.map(Path::new).filter(|folder| folder.is_absolute());
    let request = ProbeRequest { runtime, mode: (backend.probe_mode)(context), home };
    match (settings.caller.probe, (backend.crashing_variable)(env)) {
        (Probe::Never, _) => {
            Ok(settings.recorded_replies.iter().find(|(asked, _)| *asked == runtime).map(|(_, reply)| reply.clone()))
        }
        (Probe::InProcess, Some(variable)) => {
            let message = format!("{variable} can crash {}, so it is not started in this process", runtime.title());
            Err(Note::warning(Code::PROBE_UNSAFE, message).with_variable(variable))
        }
        _ => settings.caller.ask(request, launch).map(Some),
    }
}

fn no_library(settings: &Settings, context: Context, why: &str) -> Note {
    let Context { runtime, node, prediction, .. } = context;
    let is_harmless = settings.prefers_runtime
        && !context.backend.is_library_part_of_driver
        && prediction.certainty(node) != Certainty::Unknown;
    let mut message = format!("{} could not be asked: {why}", runtime.title());
    if context.vendor().is_some_and(|vendor| node.vendors.contains(&vendor)) {
        message = format!("{message}; {}", context.backend.missing_library_advice);
    }
    Note::new(if is_harmless { Severity::Info } else { Severity::Warning }, Code::NO_RUNTIME, message)
}
