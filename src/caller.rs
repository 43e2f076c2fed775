//! The process that asks: its own settings for visdev, and how it starts a probe.

use std::ffi::{OsStr, OsString};
use std::time::{Duration, Instant};

use crate::backend::variables;
use crate::files::Process;
use crate::model::{Code, Env, Environ, Error, Note, Result};
use crate::probe::{CHILD_MARK, Launch, OnWait, Probe, ProbeRequest, Reply};
use crate::text::quoted;
use crate::{backend, probe, sys};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// A list keeps this, so that it can ask NVML later without reading the environment again.
#[derive(Debug)]
pub(crate) struct Caller {
    pub probe: Probe,
    /// With the variables that were handed in first, so that those count.
    process: Process,
    /// The GPU variables are another process's, or a set-uid program's, so none of them may load code.
    distrusts_variables: bool,
    is_probe_child: bool,
    helper: Option<OsString>,
    timeout: Duration,
    on_wait: Option<OnWait>,
}

/// The options of a query that say how to start a probe.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProbeOptions {
    /// How long the child process may take. The default comes from `VISDEV_PROBE_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// The program to start as the child process, unless `VISDEV_HELPER` names one.
    pub helper: Option<OsString>,
    /// Called when the child process is slow to answer.
    pub on_wait: Option<OnWait>,
}

impl Caller {
    /// Creates a caller whose `probe` is still to be chosen. `overrides` are the variables from [`Query::env`](crate::Query::env).
    pub(crate) fn new(
        mut process: Process,
        overrides: Option<&Environ>,
        is_about_other_process: bool,
        options: &ProbeOptions,
    ) -> Result<Self> {
        let is_probe_child = process.environ.iter().any(|(name, _)| name == CHILD_MARK);
        process.environ.splice(..0, overrides.into_iter().flatten().cloned());
        let caller = Self {
            probe: Probe::Never,
            distrusts_variables: process.is_privileged || is_about_other_process,
            process,
            is_probe_child,
            helper: options.helper.clone(),
            timeout: DEFAULT_TIMEOUT,
            on_wait: options.on_wait,
        };
        let timeout = caller.option(options.timeout, "VISDEV_PROBE_TIMEOUT", parse_timeout)?;
        Ok(Self { timeout: timeout.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT), ..caller })
    }

    /// A variable that steers visdev itself. Whoever starts a set-uid program must not be able to.
    pub(crate) fn setting(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.process.environ.iter().find(|(known, _)| known == name)?;
        if value.is_empty() || self.process.is_privileged { None } else { Some(value) }
    }

    /// The option that was `given`, or else the one in the variable `name`.
    pub(crate) fn option<T>(&self, given: Option<T>, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        if given.is_some() {
            return Ok(given);
        }
        let Some(value) = self.setting(name) else { return Ok(None) };
        parse(&value.to_string_lossy()).map(Some).map_err(|error| Error::argument(format!("{name}: {error}")))
    }

    /// The child gets the GPU variables of `env`, and the rest of the caller's environment to find its libraries.
    pub(crate) fn launch(&self, env: &Env) -> Launch {
        let mut environ: Environ = vec![(CHILD_MARK.into(), "1".into())];
        for (name, value) in variables::gpu_variables(env) {
            if !(self.distrusts_variables && variables::loads_code(name)) {
                environ.push((name.into(), sys::os_string(value)));
            }
        }
        for (name, value) in &self.process.environ {
            let is_new = environ.iter().all(|(known, _)| known != name);
            if !self.process.is_privileged && is_new && !variables::is_gpu_variable(&name.to_string_lossy()) {
                environ.push((name.clone(), value.clone()));
            }
        }
        Launch {
            environ,
            helper: self.setting("VISDEV_HELPER").or(self.helper.as_deref()).map(OsStr::to_owned),
            search_path: self.setting("PATH").map(OsStr::to_owned),
            deadline: Instant::now() + self.timeout,
            on_wait: self.on_wait,
        }
    }

    /// The reply of a real runtime, or a note on why there is none.
    pub(crate) fn ask(&self, request: ProbeRequest, launch: &Launch) -> std::result::Result<Reply, Note> {
        if self.is_probe_child {
            let message =
                format!("{} is not asked, since this process is itself the child of a probe", request.title());
            return Err(Note::warning(Code::PROBE_FAILED, message));
        }
        if self.probe == Probe::InProcess { Ok(backend::probe(request)) } else { probe::ask_child(request, launch) }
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
