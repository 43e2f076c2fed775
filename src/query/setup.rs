//! A query's options, settled against the environment and checked.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Query;
use crate::error::{Error, Result};
use crate::kernel::files::{Files, under};
use crate::kernel::topology_file;
use crate::model::digits::decimal;
use crate::model::env::{Env, Variables};
use crate::model::note::Note;
use crate::model::text::{quoted, shown_path};
use crate::model::variables::{ZE_DRIVERS, is_gpu_variable};
use crate::model::words::{Probe, Runtime};
use crate::node_file::NodeFile;
use crate::place::{is_placement_variable, pattern};
use crate::probe::Launch;
use crate::sys;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Setup<'a> {
    pub files: Files,
    pub runtime: Runtime,
    pub probe: Probe,
    /// The variables that the answer goes by.
    pub env: Env,
    pub nic_filter: Option<&'a str>,
    /// Says which variables a replay uses.
    pub replay: Option<Note>,
    /// A node file whose recorded replies still hold.
    pub recorded: Option<&'a NodeFile>,
    timeout: Duration,
    surroundings: Surroundings<'a>,
}

/// The whole environment, read once.
struct Surroundings<'a> {
    handed_in: Option<&'a Variables>,
    own: Variables,
    is_privileged: bool,
}

impl Surroundings<'_> {
    /// A variable that steers visdev itself. Whoever starts a set-uid program must not be able to.
    fn setting(&self, name: &str) -> Option<OsString> {
        let value =
            self.handed_in.into_iter().chain([&self.own]).find_map(|variables| variables.get(name.as_bytes()))?;
        (!value.is_empty() && !self.is_privileged).then(|| sys::os_string(value))
    }

    fn parsed<T>(&self, given: Option<T>, name: &str, parse: fn(&str) -> Result<T>) -> Result<Option<T>> {
        let Some(value) = self.setting(name).filter(|_| given.is_none()) else { return Ok(given) };
        parse(&value.to_string_lossy()).map(Some).map_err(|error| Error::argument(format!("{name}: {error}")))
    }
}

pub(crate) fn parse_timeout(text: &str) -> Result<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let number = decimal::<u64>;
    let milliseconds = number(whole).zip(number(fraction).and(number(&format!("{fraction:0<3.3}"))));
    let timeout = milliseconds
        .map(|(whole, fraction)| Duration::from_secs(whole).saturating_add(Duration::from_millis(fraction)));
    timeout
        .filter(|timeout| !timeout.is_zero())
        .ok_or_else(|| Error::argument(format!("{} is not a number of seconds above 0", quoted(text))))
}

fn matters(name: &[u8]) -> bool {
    is_gpu_variable(name) || is_placement_variable(name)
}

impl<'a> Setup<'a> {
    pub(super) fn new(query: &'a Query) -> Result<Self> {
        let surroundings = Surroundings {
            handed_in: query.env.as_ref(),
            own: sys::environment(),
            is_privileged: sys::is_privileged(),
        };
        let mut env = Env::filtered(query.env.as_ref().unwrap_or(&surroundings.own), matters);
        if surroundings.is_privileged {
            env.retain(|name| name != topology_file::VARIABLE);
        }

        let (files, is_this_node) = match (&query.node, query.root.as_deref()) {
            (Some(_), Some(_)) => return Err(Error::argument("a root and a node file cannot be used together")),
            (Some(node), None) => (Files::Recorded(node.files.clone()), false),
            (None, root) => match root.or(surroundings.setting("VISDEV_ROOT").as_deref().map(Path::new)) {
                Some(root) => (Files::Live(checked_root(root)?), false),
                None => (Files::Live(PathBuf::new()), true),
            },
        };
        let chosen_probe = surroundings.parsed(query.probe, "VISDEV_PROBE", str::parse)?;
        if chosen_probe == Some(Probe::InProcess) && (query.env.is_some() || query.node.is_some()) {
            return Err(Error::argument(
                "the probe mode in-process sees only this process's own environment; use auto to ask \"what if\"",
            ));
        }
        let replay = query.node.as_ref().map(|node| node.replay(&mut env));
        env.check()?;
        if let Some(filter) = &query.nic_filter {
            pattern::compile(filter, false)?;
        }
        let runtime = surroundings.parsed(query.runtime, "VISDEV_RUNTIME", str::parse)?;
        let timeout = surroundings.parsed(query.probe_timeout, "VISDEV_PROBE_TIMEOUT", parse_timeout)?;
        Ok(Self {
            files,
            runtime: runtime.or(query.node.as_ref().map(|node| node.runtime)).unwrap_or_default(),
            probe: chosen_probe.unwrap_or(if is_this_node { Probe::Auto } else { Probe::Never }),
            recorded: query
                .node
                .as_ref()
                .filter(|node| chosen_probe.is_none() && node.env.gpu_variables() == env.gpu_variables()),
            env,
            nic_filter: query.nic_filter.as_deref(),
            replay,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT),
            surroundings,
        })
    }

    /// The child gets the GPU variables that the answer goes by, and the rest of the environment to find its libraries.
    #[cold]
    pub(super) fn launch(&self) -> Launch {
        let Surroundings { handed_in, own, is_privileged } = &self.surroundings;
        let mut env = Variables::default();
        for (name, value) in self.env.gpu_variables() {
            if !is_privileged || !ZE_DRIVERS.contains(&name) {
                env.push(name.as_bytes(), value);
            }
        }
        for (name, value) in handed_in.iter().chain([&own]).flat_map(|variables| variables.iter()) {
            if !is_privileged && !is_gpu_variable(name) && env.get(name).is_none() {
                env.push(name, value);
            }
        }
        Launch {
            env,
            helper: self.surroundings.setting("VISDEV_HELPER"),
            search_path: self.surroundings.setting("PATH"),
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
