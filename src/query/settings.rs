//! A query's options, settled against the environment and checked.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::options::Query;
use crate::backend::variables;
use crate::files::{Files, NodeFile, Process, nccl, under};
use crate::model::{Code, Env, Environ, Error, Note, Result, Runtime, Source, pattern};
use crate::place::is_launcher_variable;
use crate::probe::{CHILD_MARK, Launch, Probe, Reply};
use crate::text::{quoted, shown_path};
use crate::topology::transport;
use crate::{backend, place, sys};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Settings<'a> {
    pub files: Files,
    pub runtime: Runtime,
    pub probe: Probe,
    /// The variables that the answer goes by.
    pub env: Env,
    pub nic_filter: Option<&'a str>,
    pub layer: Option<Runtime>,
    /// Says which variables a replay uses.
    pub replay: Option<Note>,
    /// Those of a node file, if they still hold.
    pub recorded_replies: &'a [(Runtime, Reply)],
    timeout: Duration,
    variables: Variables<'a>,
}

/// Where visdev's own settings come from: the variables that were handed in, and then the process's.
struct Variables<'a> {
    handed_in: Option<&'a Environ>,
    process: Process,
}

impl Variables<'_> {
    /// Those that were handed in come first, and so count.
    fn iter(&self) -> impl Iterator<Item = &(OsString, OsString)> {
        self.handed_in.into_iter().flatten().chain(&self.process.environ)
    }

    /// A variable that steers visdev itself. Whoever starts a set-uid program must not be able to.
    fn setting(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.iter().find(|(known, _)| known == name)?;
        if value.is_empty() || self.process.is_privileged { None } else { Some(value) }
    }

    /// The option that was `given`, or else the one in the variable `name`.
    fn option<T>(&self, given: Option<T>, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        if given.is_some() {
            return Ok(given);
        }
        let Some(value) = self.setting(name) else { return Ok(None) };
        parse(&value.to_string_lossy()).map(Some).map_err(|error| Error::argument(format!("{name}: {error}")))
    }
}

/// Reads seconds, for a flag, a variable and C alike.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) unless they are a finite number above 0.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration> {
    let seconds = text.trim().parse::<f64>().ok().filter(|seconds| seconds.is_finite() && *seconds > 0.0);
    match seconds {
        Some(seconds) => Ok(Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT.as_secs_f64()))),
        None => Err(Error::argument(format!("{} is not a number of seconds above 0", quoted(text)))),
    }
}

/// A site may set `VISDEV_PROBE` to `in-process` for all its users, and that must not keep them from asking "what if".
fn chosen_probe(query: &Query, variables: &Variables) -> Result<Option<Probe>> {
    let chosen = variables.option(query.probe, "VISDEV_PROBE", str::parse)?;
    if chosen != Some(Probe::InProcess) || query.env.is_none() && query.node.is_none() {
        return Ok(chosen);
    }
    if query.probe.is_some() {
        let message = "the probe mode in-process sees only this process's own environment; use auto to ask \"what if\"";
        return Err(Error::argument(message));
    }
    Ok(query.node.is_none().then_some(Probe::Auto))
}

/// Whether a variable bears on a list, a pick or a binding.
fn matters(name: &str) -> bool {
    variables::is_gpu_variable(name)
        || place::is_placement_variable(name)
        || transport::VARIABLES.contains(&name)
        || nccl::PATHS.contains(&name)
}

impl<'a> Settings<'a> {
    pub(super) fn new(query: &'a Query, process: Process) -> Result<Self> {
        let variables = Variables { handed_in: query.env.as_ref(), process };
        let mut env = Env::filtered(query.env.as_ref().unwrap_or(&variables.process.environ), matters);
        if variables.process.is_privileged {
            env.retain(|name| !nccl::PATHS.contains(&name));
        }
        place::slurm::forget_inherited_pty(&mut env, sys::lacks_terminal);

        let (files, is_this_node) = match (&query.node, query.root.as_deref()) {
            (Some(_), Some(_)) => return Err(Error::argument("a root and a node file cannot be used together")),
            (Some(node), None) => (Files::Recorded(node.files.clone()), false),
            (None, root) => match root.or(variables.setting("VISDEV_ROOT").map(Path::new)) {
                Some(root) => (Files::Live(checked_root(root)?), false),
                None => (Files::Live(PathBuf::new()), true),
            },
        };
        let chosen_probe = chosen_probe(query, &variables)?;
        let replay = query.node.as_ref().map(|node| replay(node, &mut env));
        env.check()?;
        if let Some(filter) = &query.nic_filter {
            pattern::compile(filter, false)?;
        }
        if let Some(layer) = query.layer {
            backend::check_layer(layer)?;
        }
        let runtime = variables.option(query.runtime, "VISDEV_RUNTIME", str::parse)?;
        let timeout = variables.option(query.probe_timeout, "VISDEV_PROBE_TIMEOUT", parse_timeout)?;
        Ok(Self {
            files,
            runtime: runtime.or(query.node.as_ref().map(|node| node.runtime)).unwrap_or_default(),
            probe: chosen_probe.unwrap_or(if is_this_node { Probe::Auto } else { Probe::Never }),
            recorded_replies: match &query.node {
                Some(node) if chosen_probe.is_none() && was_captured_under(node, &env) => &node.replies,
                _ => &[],
            },
            env,
            nic_filter: query.nic_filter.as_deref(),
            layer: query.layer,
            replay,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT),
            variables,
        })
    }

    /// Where a list comes from, given whether a runtime's reply went into it.
    pub(super) fn source(&self, has_reply: bool) -> Source {
        match self.replay {
            Some(_) if !has_reply || self.probe == Probe::Never => Source::File,
            _ if has_reply => Source::Runtime,
            _ => Source::Kernel,
        }
    }

    /// An absolute folder that a variable names.
    pub(super) fn folder(&self, name: &str) -> Option<&Path> {
        self.variables.setting(name).map(Path::new).filter(|folder| folder.is_absolute())
    }

    pub(super) fn is_probe_child(&self) -> bool {
        self.variables.process.environ.iter().any(|(name, _)| name == CHILD_MARK)
    }

    /// The child gets the GPU variables that the answer goes by, and the rest of the environment to find its libraries.
    pub(super) fn launch(&self) -> Launch {
        let is_privileged = self.variables.process.is_privileged;
        let mut environ: Environ = vec![(CHILD_MARK.into(), "1".into())];
        for (name, value) in variables::gpu_variables(&self.env) {
            if !(is_privileged && variables::loads_code(name)) {
                environ.push((name.into(), sys::os_string(value)));
            }
        }
        for (name, value) in self.variables.iter() {
            let is_new = environ.iter().all(|(known, _)| known != name);
            if !is_privileged && is_new && !variables::is_gpu_variable(&name.to_string_lossy()) {
                environ.push((name.clone(), value.clone()));
            }
        }
        Launch {
            environ,
            helper: self.variables.setting("VISDEV_HELPER").map(OsStr::to_owned),
            search_path: self.variables.setting("PATH").map(OsStr::to_owned),
            deadline: Instant::now() + self.timeout,
        }
    }
}

/// Absolute, since NICs may be read after the working directory has changed.
fn checked_root(root: &Path) -> Result<PathBuf> {
    let refusal =
        |why: &dyn std::fmt::Display| Error::input(format!("the root {} cannot be used: {why}", shown_path(root)));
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
