//! Decides whether a prediction will do, and asks the runtime where it will not.

use super::draft::Draft;
use super::setup::Setup;
use super::survey::Survey;
use crate::files::Reader;
use crate::list::List;
use crate::model::{Certainty, Code, Note, Runtime};
use crate::probe::{Launch, Probe, Reply, Request};
use crate::{probe, vendor};

/// The list, and the runtime's reply if there was one.
pub(super) fn list(setup: &Setup, reader: &mut Reader, survey: &Survey, runtime: Runtime) -> (List, Option<Reply>) {
    let mut draft = Draft::predict(reader, survey, runtime, &setup.env);
    let wants_reply = match setup.probe {
        Probe::Always => true,
        Probe::Auto | Probe::InProcess => draft.certainty() == Certainty::Unknown,
        Probe::Never => !setup.recorded_replies.is_empty(),
    };
    let reply = match draft.runtime {
        _ if !wants_reply => None,
        Runtime::Auto => ask_each_vendor(&mut draft, setup, reader, survey),
        _ => ask(&mut draft, setup, &setup.launch()),
    };
    (draft.finish(setup, reader), reply)
}

/// Where not even the vendor is known, as under WSL, the first runtime that has a GPU is the one.
fn ask_each_vendor(draft: &mut Draft, setup: &Setup, reader: &mut Reader, survey: &Survey) -> Option<Reply> {
    // All of them together get one timeout.
    let launch = setup.launch();
    let mut troubles = Vec::new();
    for runtime in vendor::vendors().map(vendor::main_runtime) {
        let mut tried = Draft::predict(reader, survey, runtime, &setup.env);
        let reply = ask(&mut tried, setup, &launch);
        if tried.has_gpu_from_runtime() {
            *draft = tried;
            return reply;
        }
        troubles.extend(tried.notes.into_iter().filter(|note| Code::PROBE_TROUBLES.contains(&note.code)));
    }
    troubles.dedup();
    draft.notes.extend(troubles);
    None
}

fn ask(draft: &mut Draft, setup: &Setup, launch: &Launch) -> Option<Reply> {
    let (runtime, backend) = (draft.runtime, vendor::of_runtime(draft.runtime));
    let home = backend.variables().home.and_then(|name| setup.folder(name));
    let request = Request { runtime, hint: backend.probe_hint(&draft.node, &draft.doubts), home };
    let outcome = match (setup.probe, backend.lethal_variable(&setup.env)) {
        (Probe::Never, _) => Ok(setup.recorded_replies.iter().find(|(asked, _)| *asked == runtime)?.1.clone()),
        _ if setup.is_probe_child() => {
            let message =
                format!("{} is not asked, since this process is itself the child of a probe", runtime.title());
            Err(Note::warning(Code::PROBE_FAILED, message))
        }
        (Probe::InProcess, Some(variable)) => {
            let message = format!("{variable} can crash {}, so it is not started in this process", runtime.title());
            Err(Note::warning(Code::PROBE_UNSAFE, message).about(variable))
        }
        (Probe::InProcess, None) => Ok(vendor::probe(request)),
        (Probe::Auto | Probe::Always, _) => probe::ask_child(request, launch),
    };
    match outcome {
        Ok(reply) => {
            draft.accept(&reply, &setup.env);
            Some(reply)
        }
        Err(trouble) => {
            draft.notes.push(trouble);
            None
        }
    }
}
