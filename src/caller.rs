//! The process that calls visdev: its `VISDEV_` settings, and how it runs a probe.
//!
//! A query may be about another environment or another process. The [`Caller`] is always the process that visdev
//! itself runs in. query/ creates the caller and uses it to ask the runtime. The list then keeps the caller, so that
//! it can ask NVML later without reading the environment again. probe/ starts the child process itself.

use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use crate::backend::variables;
use crate::files::Process;
use crate::model::{Code, Env, Error, Note, RawEnvironment, Result};
use crate::probe::{ChildOptions, OnWait, PROBE_CHILD_VARIABLE, Probe, ProbeRequest, Reply};
use crate::text::quoted;
use crate::{backend, probe, sys};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// A longer timeout is cut to this, so that computing the deadline cannot overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The options of a query that say how to run a probe's child process.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProbeOptions {
    /// How long the child process may take. The default comes from `VISDEV_PROBE_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// The program to start as the child process, unless `VISDEV_HELPER` names one.
    pub helper: Option<OsString>,
    /// A callback that runs when the child process is slow to answer.
    pub on_wait: Option<OnWait>,
}

/// The calling process, with everything that it needs to run a probe.
#[derive(Debug)]
pub(crate) struct Caller {
    /// When to ask the real runtime. With `Never`, a query may still use a reply that a node file has recorded.
    pub probe: Probe,
    /// The calling process. Its environment starts with the variables from `Query::env`, which override the later ones.
    process: Process,
    /// Whether the query's GPU variables come from someone else: from another process, or from the user who started a
    /// set-uid program. A variable that makes the runtime load code is then not passed to the child process.
    distrusts_variables: bool,
    /// Whether this process is itself the child process of a probe, and so must not start another.
    is_probe_child: bool,
    // `ProbeOptions` describes the remaining fields.
    helper: Option<OsString>,
    timeout: Duration,
    on_wait: Option<OnWait>,
}

impl Caller {
    /// Creates a caller whose probe mode is `Never`, until the query has chosen one. `overrides` are the variables from
    /// [`Query::env`](crate::Query::env). Fails if `VISDEV_PROBE_TIMEOUT` is needed and invalid.
    pub(crate) fn new(
        mut process: Process,
        overrides: Option<&RawEnvironment>,
        is_about_other_process: bool,
        options: &ProbeOptions,
    ) -> Result<Self> {
        let is_probe_child = process.environ.iter().any(|(name, _)| name == PROBE_CHILD_VARIABLE);
        process.environ.splice(..0, overrides.into_iter().flatten().cloned());
        let mut caller = Self {
            probe: Probe::Never,
            distrusts_variables: process.is_privileged || is_about_other_process,
            process,
            is_probe_child,
            helper: options.helper.clone(),
            timeout: DEFAULT_TIMEOUT,
            on_wait: options.on_wait,
        };
        if let Some(timeout) = caller.option(options.timeout, "VISDEV_PROBE_TIMEOUT", parse_timeout)? {
            caller.timeout = timeout.min(MAX_TIMEOUT);
        }
        Ok(caller)
    }

    /// Returns the value of an environment variable that configures visdev itself, or `None` if it is unset or empty.
    ///
    /// In a set-uid program the result is always `None`, since the user who starts the program must not control it.
    pub(crate) fn setting(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.process.environ.iter().find(|(candidate, _)| candidate == name)?;
        if value.is_empty() || self.process.is_privileged { None } else { Some(value) }
    }

    /// Returns the `given` value of an option. If there is none, parses the environment variable `name` instead.
    pub(crate) fn option<T>(&self, given: Option<T>, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        if given.is_some() {
            return Ok(given);
        }
        let Some(value) = self.setting(name) else { return Ok(None) };
        parse(&value.to_string_lossy()).map(Some).map_err(|error| Error::argument(format!("{name}: {error}")))
    }

    /// Prepares the environment and the deadline of a probe's child process. Nothing is started, but the timeout
    /// begins.
    ///
    /// The child gets the GPU variables of `env`, which the query is about. It gets all other variables from the
    /// caller, so that it finds the same libraries, unless the caller is a set-uid program.
    pub(crate) fn prepare_launch(&self, env: &Env) -> ChildOptions {
        let mut environ: RawEnvironment = vec![(PROBE_CHILD_VARIABLE.into(), "1".into())];
        for (name, value) in variables::gpu_variables(env) {
            let is_unsafe = self.distrusts_variables && variables::loads_code(name);
            if !is_unsafe {
                environ.push((name.into(), sys::os_string(value)));
            }
        }
        if !self.process.is_privileged {
            for (name, value) in &self.process.environ {
                let is_new = environ.iter().all(|(added, _)| added != name);
                if is_new && !variables::is_gpu_variable(&name.to_string_lossy()) {
                    environ.push((name.clone(), value.clone()));
                }
            }
        }
        ChildOptions {
            environ,
            helper: self.setting("VISDEV_HELPER").or(self.helper.as_deref()).map(OsStr::to_owned),
            search_path: self.setting("PATH").map(OsStr::to_owned),
            deadline: Instant::now() + self.timeout,
            on_wait: self.on_wait,
        }
    }

    /// Runs a probe, in this process if the mode is `InProcess` and otherwise in a child process.
    ///
    /// A runtime that fails to start still gives a reply. The error is a note on why the probe itself did not work.
    pub(crate) fn ask(&self, request: ProbeRequest, launch: &ChildOptions) -> std::result::Result<Reply, Note> {
        // A preloaded library that uses visdev also runs in the child, and would otherwise start children without end.
        if self.is_probe_child {
            let message =
                format!("cannot probe {}: this process is itself the child process of a probe", request.title());
            return Err(Note::warning(Code::PROBE_FAILED, message));
        }
        if self.probe == Probe::InProcess { Ok(backend::probe(request)) } else { probe::ask_child(request, launch) }
    }
}

/// Parses a timeout in seconds, such as `2.5`. The command line, `VISDEV_PROBE_TIMEOUT` and the C ABI all use this.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) unless the text is a finite number above 0.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration> {
    match text.trim().parse::<f64>() {
        Ok(seconds) if seconds.is_finite() && seconds > 0.0 => {
            Ok(Duration::from_secs_f64(seconds.min(MAX_TIMEOUT.as_secs_f64())))
        }
        _ => Err(Error::argument(format!("{} is not a number of seconds greater than 0", quoted(text)))),
    }
}
