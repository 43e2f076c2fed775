//! Decides whether a prediction will do, and asks the runtime where it will not.

use super::notes;
use super::settings::Settings;
use crate::backend::Context;
use crate::model::{Certainty, Code, Note, Runtime};
use crate::probe::{Launch, Probe, Reply, Request};
use crate::{backend, probe};

pub(super) struct Answer {
    /// Who was asked. For `Auto`, it is the first runtime that has a GPU.
    pub runtime: Runtime,
    pub reply: Option<Reply>,
    /// Why a runtime was not asked, or gave no answer.
    pub troubles: Vec<Note>,
}

pub(super) fn ask(settings: &Settings, context: Context) -> Answer {
    let is_wanted = match settings.probe {
        Probe::Always => true,
        Probe::Auto | Probe::InProcess => context.prediction.certainty(context.node) == Certainty::Unknown,
        Probe::Never => !settings.recorded_replies.is_empty(),
    };
    match context.runtime {
        runtime if !is_wanted => Answer { runtime, reply: None, troubles: Vec::new() },
        Runtime::Auto => ask_each_vendor(settings, context),
        _ => ask_one(settings, context, &settings.launch()),
    }
}

/// For where not even the vendor is known, as under WSL.
fn ask_each_vendor(settings: &Settings, context: Context) -> Answer {
    // All of them together get one timeout.
    let launch = settings.launch();
    let mut troubles = Vec::new();
    for runtime in backend::vendors().map(backend::main_runtime) {
        let context = Context::new(context.node, runtime, context.env, context.prediction);
        let answer = ask_one(settings, context, &launch);
        match (&answer.reply, context.backend.lethal_variable(context.env)) {
            (Some(Reply::Listed(listing)), _) if !listing.devices.is_empty() => return answer,
            (Some(Reply::Failed(why) | Reply::Crashed(why)), Some(variable)) => {
                troubles.push(notes::failure(runtime, why).about(variable));
            }
            _ => troubles.extend(answer.troubles),
        }
    }
    troubles.dedup();
    Answer { runtime: Runtime::Auto, reply: None, troubles }
}

fn ask_one(settings: &Settings, context: Context, launch: &Launch) -> Answer {
    let runtime = context.runtime;
    let (reply, trouble) = match reply(settings, context, launch) {
        Ok(Some(Reply::Absent(why))) => {
            let note = Note::warning(Code::NO_RUNTIME, format!("{} could not be asked: {why}", runtime.title()));
            (Some(Reply::Absent(why)), Some(note))
        }
        Ok(reply) => (reply, None),
        Err(note) => (None, Some(note)),
    };
    Answer { runtime, reply, troubles: trouble.into_iter().collect() }
}

/// `None` if a node file has none for this runtime.
fn reply(settings: &Settings, context: Context, launch: &Launch) -> Result<Option<Reply>, Note> {
    let Context { backend, runtime, env, .. } = context;
    let home = backend.descriptor().home.and_then(|name| settings.folder(name));
    let request = Request { runtime, hint: backend.probe_hint(context), home };
    match (settings.probe, backend.lethal_variable(env)) {
        (Probe::Never, _) => {
            Ok(settings.recorded_replies.iter().find(|(asked, _)| *asked == runtime).map(|(_, reply)| reply.clone()))
        }
        _ if settings.is_probe_child() => {
            let message =
                format!("{} is not asked, since this process is itself the child of a probe", runtime.title());
            Err(Note::warning(Code::PROBE_FAILED, message))
        }
        (Probe::InProcess, Some(variable)) => {
            let message = format!("{variable} can crash {}, so it is not started in this process", runtime.title());
            Err(Note::warning(Code::PROBE_UNSAFE, message).about(variable))
        }
        (Probe::InProcess, None) => Ok(Some(backend::probe(request))),
        (Probe::Auto | Probe::Always, _) => probe::ask_child(request, launch).map(Some),
    }
}
