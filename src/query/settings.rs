//! A query's options, settled against the environment and checked.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::options::Query;
use super::relevant::RelevantNames;
use crate::advice::allocation;
use crate::backend::variables;
use crate::caller::Caller;
use crate::files::{Files, NodeFile, Process, nccl, under};
use crate::model::{Certainty, Code, Doubt, Env, Error, Note, Result, Runtime, Source};
use crate::place::is_launcher_variable;
use crate::probe::{Probe, Reply};
use crate::text::escaped_path;
use crate::{backend, place, sys};

pub(super) struct Settings<'a> {
    pub files: Files,
    pub runtime: Runtime,
    pub caller: Arc<Caller>,
    /// The runtime is asked wherever the node has GPUs for it, though nobody has chosen the mode `always`.
    pub prefers_runtime: bool,
    /// The query is about this very process, so a runtime that has started in it has the last word.
    pub asks_started_runtime: bool,
    /// The variables that the answer goes by.
    pub env: Env,
    pub nic_filter: Option<&'a str>,
    pub layer: Option<Runtime>,
    /// Says which variables a replay uses.
    pub replay: Option<Note>,
    /// Those of a node file, if they still hold.
    pub recorded_replies: &'a [(Runtime, Reply)],
    /// The process that is asked about, if that is not the caller.
    pub other_process: Option<&'a Process>,
}

/// A site may set `VISDEV_PROBE` to `in-process` for all its users, and that must not keep them from asking "what if".
fn chosen_probe(query: &Query, caller: &Caller) -> Result<Option<Probe>> {
    let chosen = caller.option(query.probe, "VISDEV_PROBE", str::parse)?;
    if chosen != Some(Probe::InProcess) || query.is_about_this_process() {
        return Ok(chosen);
    }
    if query.probe.is_some() {
        let message = "the probe mode in-process sees only this process's own environment; use auto to ask \"what if\"";
        return Err(Error::argument(message));
    }
    Ok(query.node.is_none().then_some(Probe::Auto))
}

impl<'a> Settings<'a> {
    pub(super) fn new(query: &'a Query, process: Process) -> Result<Self> {
        let other_process = query.process.as_ref();
        let asked_about = other_process.unwrap_or(&process);
        let relevant = RelevantNames::new();
        let mut env = Env::filtered(query.env.as_ref().unwrap_or(&asked_about.environ), |name| relevant.contains(name));
        if process.is_privileged {
            env.retain(|name| !nccl::PATHS.contains(&name));
        }
        place::slurm::forget_inherited_pty(&mut env, sys::lacks_terminal);
        allocation::forget_own_node_name(&mut env, sys::host_name);
        if query.node.is_some() && query.env.is_none() {
            // The caller's job has GPUs of the node that it runs on, and not of the captured one.
            env.retain(|name| !allocation::SLURM_LISTS.contains(&name));
        }

        let mut caller = Caller::new(process, query.env.as_ref(), other_process.is_some(), &query.probe_options)?;
        let files = match (&query.node, query.root.as_deref()) {
            (Some(_), Some(_)) => return Err(Error::argument("a root and a node file cannot be used together")),
            (Some(node), None) => Files::Recorded(node.files.clone()),
            (None, root) => match root.or(caller.setting("VISDEV_ROOT").map(Path::new)) {
                Some(root) => Files::Live(checked_root(root)?),
                None => Files::Live(PathBuf::new()),
            },
        };
        let is_like_a_child = other_process.is_none_or(|other| {
            other.files.is_none() && other.allowed.is_none() && Doubt::certainty(&other.doubts) == Certainty::Exact
        });
        let can_ask = files.is_own_node() && is_like_a_child;
        let chosen_probe = chosen_probe(query, &caller)?;
        caller.probe = chosen_probe.unwrap_or(if can_ask { Probe::Auto } else { Probe::Never });

        let replay = query.node.as_ref().map(|node| replay(node, &mut env));
        if query.ignores_masks {
            env.retain(|name| variables::mask(name).is_none());
        }
        env.check()?;
        let nic_filter = query.nic_filter.as_ref().map(|filter| filter.as_deref().map_err(Error::clone)).transpose()?;
        if let Some(layer) = query.layer {
            backend::check_layer(layer)?;
        }
        let runtime = caller.option(query.runtime, "VISDEV_RUNTIME", str::parse)?;
        Ok(Self {
            files: other_process.and_then(|other| other.files.clone()).unwrap_or(files),
            runtime: runtime.or(query.node.as_ref().map(|node| node.runtime)).unwrap_or_default(),
            asks_started_runtime: caller.probe != Probe::Never && query.is_about_this_process(),
            caller: Arc::new(caller),
            prefers_runtime: query.prefers_runtime && chosen_probe.is_none(),
            recorded_replies: match &query.node {
                Some(node) if chosen_probe.is_none() && was_captured_under(node, &env) => &node.replies,
                _ => &[],
            },
            env,
            nic_filter,
            layer: query.layer,
            replay,
            other_process,
        })
    }

    /// Where a list comes from, given whether a runtime's reply went into it.
    pub(super) fn source(&self, has_reply: bool) -> Source {
        match self.replay {
            Some(_) if !has_reply || self.caller.probe == Probe::Never => Source::File,
            _ if has_reply => Source::Runtime,
            _ => Source::Kernel,
        }
    }
}

/// Absolute, since NICs may be read after the working directory has changed.
fn checked_root(root: &Path) -> Result<PathBuf> {
    let refusal =
        |why: &dyn std::fmt::Display| Error::input(format!("the root {} cannot be used: {why}", escaped_path(root)));
    // The final dot makes a file fail the test.
    match sys::exists(&under(root, "/.")) {
        Ok(()) if root.is_absolute() => Ok(root.into()),
        Ok(()) => std::path::absolute(root).map_err(|error| refusal(&error)),
        Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => Err(refusal(&"it is not a folder")),
        Err(error) => Err(refusal(&error)),
    }
}

/// Adds the captured variables to the caller's, and says whose masks apply.
/// Masks go together, as do a launcher's variables: one of the caller's sets all the captured ones aside.
fn replay(file: &NodeFile, env: &mut Env) -> Note {
    let has_masks = env.iter().any(|(name, _)| variables::mask(variables::meant_name(name).unwrap_or(name)).is_some());
    let has_launcher = env.iter().any(|(name, _)| is_launcher_variable(name));
    for (name, value) in file.env.iter() {
        let is_set_aside = has_masks && variables::is_gpu_variable(name) || has_launcher && is_launcher_variable(name);
        if !is_set_aside && !env.has(name) {
            env.set(name, value);
        }
    }
    let message = if file.is_example {
        "this is an invented example node, not a real machine"
    } else if has_masks {
        "this is a captured node, under the caller's own masks and not the captured ones"
    } else if was_captured_under(file, env) {
        "this is a captured node, under the captured variables"
    } else {
        "this is a captured node, under the captured masks and the caller's other GPU variables"
    };
    Note::info(Code::REPLAY, message)
}

/// Whether `env` has the captured GPU variables and no others, so that the recorded replies still hold.
fn was_captured_under(file: &NodeFile, env: &Env) -> bool {
    let has_all_of =
        |one: &Env, other| variables::gpu_variables(other).all(|(name, value)| one.get(name) == Some(value));
    has_all_of(env, &file.env) && has_all_of(&file.env, env)
}
