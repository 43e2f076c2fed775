//! The options of a query, first as the user gives them and then as the query uses them.
//!
//! [`Query`] is the public builder, in which any option may be missing. [`Settings::new`] fills the gaps from the
//! `VISDEV_` variables and the defaults, and checks the result. The steps of a query see only the [`Settings`].
//!
//! A query involves up to two environments. The *caller* is the process that runs visdev, and its environment
//! configures visdev itself (see caller.rs). [`Settings::env`] is the environment that the question is about. That is
//! the caller's own, unless the query has [`Query::env`], a node file, or another process (`--pid`).
//!
//! The node is the first of these that is given (see [`choose_node`] and [`choose_files`]):
//!
//! 1. The option [`Query::node`] or [`Query::root`]. Giving both is an error.
//! 2. `VISDEV_NODE`, which names a node file or an example, or `VISDEV_ROOT`. Setting both is an error. `ps` and
//!    `--pid` ignore `VISDEV_NODE`, because they inspect real processes.
//! 3. This machine.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::advice::{allocation, remarks};
use crate::backend::variables;
use crate::caller::{Caller, ProbeOptions};
use crate::files::{FileSource, NODE_VARIABLE, NodeFile, Process, nccl, path_under_root};
use crate::mask::{Spelling, nearest_spelling};
use crate::model::{Certainty, Code, Doubt, Env, Error, Note, RawEnvironment, Result, Runtime, Source, pattern};
use crate::place::is_launcher_variable;
use crate::probe::{Probe, Reply};
use crate::text::escaped_path;
use crate::topology::transport;
use crate::{backend, place, sys};

/// A builder for a [`List`](crate::List): set any options, and then call [`Query::run`].
///
/// By default a query is about this process on this node. An option that you do not set comes from its `VISDEV_`
/// environment variable, if it has one, and otherwise has the default that its method describes.
///
/// ```
/// use visdev::{Probe, Query};
///
/// let from_the_files_alone = Query::new().probe(Probe::Never).run()?;
/// println!("{} GPUs ({})", from_the_files_alone.len(), from_the_files_alone.certainty());
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_options")]
#[derive(Clone, Debug, Default)]
pub struct Query {
    // The methods of the same names describe these options. `None` means that the option was not given.
    pub(crate) runtime: Option<Runtime>,
    pub(crate) root: Option<PathBuf>,
    pub(crate) node: Option<NodeFile>,
    pub(crate) probe: Option<Probe>,
    pub(crate) probe_options: ProbeOptions,
    pub(crate) env: Option<RawEnvironment>,
    /// The pattern, or the error that `run` will return for it. The setter checks the pattern so that `run` does not
    /// refer to the regex crate. The linker can then leave that crate out of a program that only lists GPUs.
    pub(crate) nic_filter: Option<Result<String>>,
    /// On AMD, the runtime whose mask to write: ROCr, or HIP, which runs on top of ROCr.
    pub(crate) layer: Option<Runtime>,

    // The public Rust API cannot set the remaining options.
    /// The process to answer for, in place of the calling process.
    pub(crate) process: Option<Process>,
    /// Whether to ask the runtime even if the prediction is certain, unless the user has chosen a probe mode.
    /// `visdev explain` sets this.
    pub(crate) prefers_runtime: bool,
    /// Whether to answer as if no mask were set.
    pub(crate) ignores_masks: bool,
    /// Whether to ignore `VISDEV_NODE`, as `ps` and `--pid` must because they inspect real processes.
    pub(crate) ignores_node_variable: bool,
}

impl Query {
    /// Creates a query about this process on this node.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the runtime whose devices to list. The default is `VISDEV_RUNTIME`, or else [`Runtime::Auto`].
    #[must_use]
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// Reads `/sys`, `/proc` and `/dev` under this directory, as if it were `/`. The default is `VISDEV_ROOT`.
    ///
    /// This option cannot be combined with [`Query::node`].
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// Answers for a recorded node in place of this one. The default is the file or the example that `VISDEV_NODE`
    /// names, unless the query has a [root](Query::root).
    ///
    /// The variables that were recorded with the node apply too. But if the query's environment sets any mask, all
    /// the recorded GPU variables are ignored.
    #[must_use]
    pub fn node(self, node: NodeFile) -> Self {
        Self { node: Some(node), ..self }
    }

    /// Sets when to ask the real runtime for its devices.
    ///
    /// The default is `VISDEV_PROBE`. If that is not set, the default is [`Probe::Never`] for a query with a root or a
    /// node file, and [`Probe::Auto`] for any other.
    ///
    /// A node file may hold the runtime's recorded reply. The query uses that reply only if no mode is chosen, either
    /// here or with `VISDEV_PROBE`. So an explicit [`Probe::Never`] gives the prediction from the recorded files alone.
    #[must_use]
    pub fn probe(self, probe: Probe) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// Sets how long to wait for the child process that asks the runtime. The default is `VISDEV_PROBE_TIMEOUT`, or
    /// else 15 seconds.
    #[must_use]
    pub fn probe_timeout(self, timeout: Duration) -> Self {
        Self { probe_options: ProbeOptions { timeout: Some(timeout), ..self.probe_options }, ..self }
    }

    /// Answers for these environment variables in place of the process's own. Use this to find out what a mask would
    /// do. If a name occurs twice, the later value counts.
    ///
    /// The process's `VISDEV_` settings and its library path still apply, unless you give them here too.
    #[must_use]
    pub fn env<K: AsRef<OsStr>, V: AsRef<OsStr>>(self, variables: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut env: RawEnvironment =
            variables.into_iter().map(|(name, value)| (name.as_ref().into(), value.as_ref().into())).collect();
        // A look-up in a `RawEnvironment` takes the first match, as `getenv` does.
        env.reverse();
        Self { env: Some(env), ..self }
    }

    /// Chooses the NICs that may carry the job's traffic, by a regular expression for their names.
    ///
    /// By default, visdev groups the NICs by driver, link layer and rate, and uses the group with the most total
    /// bandwidth. An invalid pattern makes [`Query::run`] fail.
    #[must_use]
    pub fn nic_filter(self, pattern: impl Into<String>) -> Self {
        Self { nic_filter: Some(pattern::validate(pattern.into())), ..self }
    }

    /// Chooses which of AMD's two masks [`List::narrow`](crate::List::narrow), [`List::bind`](crate::List::bind) and
    /// the normal form write. This option has no effect on the lists of other vendors.
    ///
    /// The default is [`Runtime::Rocr`]. With [`Runtime::Hip`], `ROCR_VISIBLE_DEVICES` is left as it is.
    #[must_use]
    pub fn layer(self, layer: Runtime) -> Self {
        Self { layer: Some(layer), ..self }
    }
}

/// The node file that a query is about.
struct ChosenNode<'a> {
    file: Cow<'a, NodeFile>,
    /// The value of `VISDEV_NODE`, if the file comes from that variable and not from an option.
    variable: Option<PathBuf>,
}

/// The options of a [`Query`], checked and with the defaults filled in.
///
/// Four fields decide whether the runtime is asked for its devices: `caller.probe`, `prefers_runtime`,
/// `recorded_replies` and `asks_started_runtime`. The first three follow from the first row that matches the query:
///
/// | Query                                        | `caller.probe` | Also set           | The runtime is asked       |
/// |----------------------------------------------|----------------|--------------------|----------------------------|
/// | a process that may have other access to GPUs | `Never`        |                    | never                      |
/// | the user chose a mode                        | that mode      |                    | as that mode says          |
/// | a node file, with its recorded GPU variables | `Never`        | `recorded_replies` | never: its reply is reused |
/// | any other node file, or a root               | `Never`        |                    | never                      |
/// | `visdev explain`                             | `Auto`         | `prefers_runtime`  | also if the node has a GPU |
/// | any other                                    | `Auto`         |                    | if the list is a guess     |
///
/// `Never` means that no runtime is started or called. It does not rule out a reply that a node file has recorded.
/// `VISDEV_PROBE=in-process` counts as `Auto` for another environment or process, and as no choice for a node file.
///
/// With `asks_started_runtime`, a runtime that has already started in this process is asked before any of the above.
pub(super) struct Settings<'a> {
    /// Where to read the kernel's files: under a directory, which is normally `/`, or from a recording.
    pub files: FileSource,
    /// The requested runtime, which may still be `Auto`.
    pub runtime: Runtime,
    /// The calling process, with the probe mode and everything else that is needed to run a probe.
    pub caller: Arc<Caller>,
    /// Whether to double-check even a certain prediction with a probe, on any node that has GPUs. Set for
    /// `visdev explain`, unless the user has chosen a probe mode.
    pub prefers_runtime: bool,
    /// Whether to ask a runtime that has already started in this process. True if the query is about this process
    /// as it is, and the probe mode is not `Never`.
    pub asks_started_runtime: bool,
    /// The variables that the question is about. Only the variables that visdev understands are kept.
    pub env: Env,
    pub nic_filter: Option<&'a str>,
    /// See [`Query::layer`].
    pub layer: Option<Runtime>,
    /// For a query with a node file, the note `replay`, which says so. `None` for any other query.
    pub node_file_note: Option<Note>,
    /// The runtimes' replies from the node file. Empty if the user has chosen a probe mode, or if the GPU variables
    /// differ from the recorded ones.
    pub recorded_replies: Vec<(Runtime, Reply)>,
    /// The value of `VISDEV_NODE`, if the query is about the node that this variable names.
    pub node_variable: Option<PathBuf>,
    /// The process that the query is about, if that is not the calling process.
    pub other_process: Option<&'a Process>,
}

impl<'a> Settings<'a> {
    /// Resolves and checks the options of `query`. `process` is the calling process.
    pub(super) fn new(query: &'a Query, process: Process) -> Result<Self> {
        let other_process = query.process.as_ref();
        let mut env = select_variables(query, &process);
        let mut caller = Caller::new(process, query.env.as_ref(), other_process.is_some(), &query.probe_options)?;
        let chosen_node = choose_node(query, &caller)?;
        let node = chosen_node.as_ref().map(|chosen| &*chosen.file);
        let files = choose_files(query, node, &caller)?;
        if node.is_some() && query.env.is_none() {
            // Slurm's lists of allocated GPUs are about the node that the caller runs on, and not the recorded node.
            env.retain(|name| !allocation::SLURM_LISTS.contains(&name));
        }

        let chosen_probe = chosen_probe_mode(query, node, &caller)?;
        caller.probe = match chosen_probe {
            // A probe runs in a child of this process, so it would list the caller's GPUs as the other process's.
            _ if other_process.is_some_and(|other| !has_callers_access(other)) => Probe::Never,
            Some(mode) => mode,
            None if files.is_own_node() => Probe::Auto,
            None => Probe::Never,
        };

        let node_file_note = chosen_node.as_ref().map(|chosen| merge_recorded_variables(chosen, &mut env));
        if query.ignores_masks {
            env.retain(|name| variables::find_mask(name).is_none());
        }
        env.validate()?;

        let nic_filter = match &query.nic_filter {
            Some(Ok(pattern)) => Some(pattern.as_str()),
            Some(Err(error)) => return Err(error.clone()),
            None => None,
        };
        if let Some(layer) = query.layer {
            backend::check_layer(layer)?;
        }
        let chosen_runtime = caller.option(query.runtime, "VISDEV_RUNTIME", str::parse)?;
        let recorded_runtime = node.map(|file| file.runtime);
        let recorded_replies = match node {
            Some(file) if chosen_probe.is_none() && has_recorded_variables(file, &env) => file.replies.clone(),
            _ => Vec::new(),
        };
        Ok(Self {
            // Another process may see other files, as it does in a container.
            files: other_process.and_then(|other| other.files.clone()).unwrap_or(files),
            runtime: chosen_runtime.or(recorded_runtime).unwrap_or_default(),
            asks_started_runtime: caller.probe != Probe::Never && is_about_this_process(query, node),
            caller: Arc::new(caller),
            prefers_runtime: query.prefers_runtime && chosen_probe.is_none(),
            recorded_replies,
            node_variable: chosen_node.and_then(|chosen| chosen.variable),
            env,
            nic_filter,
            layer: query.layer,
            node_file_note,
            other_process,
        })
    }

    /// Returns the source of a list. `uses_reply` says whether a runtime's reply decided the list.
    pub(super) fn source(&self, uses_reply: bool) -> Source {
        let has_node_file = self.node_file_note.is_some();
        let is_reply_recorded = has_node_file && self.caller.probe == Probe::Never;
        if uses_reply && !is_reply_recorded {
            Source::Runtime
        } else if has_node_file {
            Source::File
        } else {
            Source::Kernel
        }
    }
}

/// Returns the variables that the query is about, without those that visdev does not use or must not trust.
fn select_variables(query: &Query, calling_process: &Process) -> Env {
    let subject = query.process.as_ref().unwrap_or(calling_process);
    let environ = query.env.as_ref().unwrap_or(&subject.environ);
    let known_names = KnownNames::new();
    let mut env = Env::from_raw(environ, |name| known_names.contains(name));
    if calling_process.is_privileged {
        // Whoever starts a set-uid program must not choose which files it opens.
        env.retain(|name| !nccl::PATH_VARIABLES.contains(&name));
    }
    place::slurm::forget_inherited_pty(&mut env, sys::lacks_terminal);
    allocation::forget_own_node_name(&mut env, sys::host_name);
    env
}

/// Returns whether the query is about this process as it is, and not about other variables, another process or a node
/// file.
fn is_about_this_process(query: &Query, node: Option<&NodeFile>) -> bool {
    query.env.is_none() && node.is_none() && query.process.is_none() && !query.ignores_masks
}

/// Returns the node file from the query's option, or else opens the one that `VISDEV_NODE` names. `None` if the query
/// is about a real directory tree.
fn choose_node<'a>(query: &'a Query, caller: &Caller) -> Result<Option<ChosenNode<'a>>> {
    if let Some(file) = &query.node {
        return Ok(Some(ChosenNode { file: Cow::Borrowed(file), variable: None }));
    }
    if query.root.is_some() || query.ignores_node_variable {
        return Ok(None);
    }
    let Some(value) = caller.setting(NODE_VARIABLE) else { return Ok(None) };
    if caller.setting("VISDEV_ROOT").is_some() {
        return Err(Error::argument(
            "VISDEV_NODE and VISDEV_ROOT are both set, and each names a node; unset one of them",
        ));
    }
    // A script with Windows line ends leaves a carriage return at the end of the value.
    let path = PathBuf::from(value.to_str().map_or(value, |text| text.trim().as_ref()));
    match NodeFile::open(&path) {
        Ok(file) => Ok(Some(ChosenNode { file: Cow::Owned(file), variable: Some(path) })),
        Err(error) => Err(Error::new(error.kind(), format!("{NODE_VARIABLE}: {error}"))),
    }
}

/// Returns where to read the kernel's files: from the node file, under the root directory, or under `/`.
fn choose_files(query: &Query, node: Option<&NodeFile>, caller: &Caller) -> Result<FileSource> {
    if let Some(file) = node {
        if query.root.is_some() {
            return Err(Error::argument("a root directory and a node file cannot be used together"));
        }
        return Ok(FileSource::Recorded(file.files.clone()));
    }
    match query.root.as_deref().or(caller.setting("VISDEV_ROOT").map(Path::new)) {
        Some(root) => Ok(FileSource::Live(check_root(root)?)),
        None => Ok(FileSource::Live(PathBuf::new())),
    }
}

/// Checks that `root` is a directory, and returns its absolute path. The path must be absolute because a list reads
/// some files later, when the working directory may have changed.
fn check_root(root: &Path) -> Result<PathBuf> {
    let unusable = |reason: &dyn Display| {
        Error::input(format!("the root directory {} cannot be used: {reason}", escaped_path(root)))
    };
    // With "/." appended, the test fails for a regular file.
    match sys::exists(&path_under_root(root, "/.")) {
        Ok(()) if root.is_absolute() => Ok(root.into()),
        Ok(()) => std::path::absolute(root).map_err(|error| unusable(&error)),
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Err(unusable(&"it is not a directory")),
        Err(error) => Err(unusable(&error)),
    }
}

/// Returns whether `other` is known to see the same files, and to have access to the same GPUs, as the caller.
fn has_callers_access(other: &Process) -> bool {
    other.files.is_none()
        && other.allowed_device_nodes.is_none()
        && Doubt::lowest_certainty(&other.doubts) == Certainty::Exact
}

/// Returns the probe mode that the user chose, with an option or with `VISDEV_PROBE`. `None` means the default.
///
/// `in-process` can answer only for this process. For any other query, the option is an error, and the variable gives
/// `Auto`, or `None` for a node file.
fn chosen_probe_mode(query: &Query, node: Option<&NodeFile>, caller: &Caller) -> Result<Option<Probe>> {
    let chosen = caller.option(query.probe, "VISDEV_PROBE", str::parse)?;
    if chosen != Some(Probe::InProcess) || is_about_this_process(query, node) {
        return Ok(chosen);
    }
    // A runtime in this process reads this process's environment, so it cannot answer this query.
    if query.probe.is_some() {
        let message = "the probe mode in-process cannot answer for another environment, process or node, because the \
                       runtime would read this process's own environment; use the probe mode auto";
        return Err(Error::argument(message));
    }
    // The mode came from `VISDEV_PROBE`, which a site may set for all its users. Fall back, and do not fail.
    Ok(if node.is_some() { None } else { Some(Probe::Auto) })
}

/// Adds a node file's variables to `env`, and returns the note that the query is about a node file.
///
/// A variable that `env` already has keeps its value. Masks affect each other, so the two sets are never mixed: if
/// `env` has any mask, even a misspelt one, no recorded GPU variable is added. Launcher variables work in the same way.
fn merge_recorded_variables(ChosenNode { file, variable }: &ChosenNode, env: &mut Env) -> Note {
    let is_mask = |name: &str| variables::find_mask(variables::intended_name(name).unwrap_or(name)).is_some();
    let has_masks = env.iter().any(|(name, _)| is_mask(name));
    let has_launcher = env.iter().any(|(name, _)| is_launcher_variable(name));
    for (name, value) in file.env.iter() {
        let is_overridden = (has_masks && variables::is_gpu_variable(name))
            || (has_launcher && is_launcher_variable(name))
            || env.has(name);
        if !is_overridden {
            env.set(name, value);
        }
    }
    // Only a file that has GPU variables leaves the user unsure about which variables apply.
    let which_variables = if variables::gpu_variables(&file.env).next().is_none() {
        ""
    } else if has_masks {
        "; your own masks apply, and the captured GPU variables are ignored"
    } else if has_recorded_variables(file, env) {
        "; the captured GPU variables apply"
    } else {
        "; the captured GPU variables apply, except those that you set"
    };
    match variable {
        Some(value) => {
            let node = escaped_path(value);
            let message =
                format!("{NODE_VARIABLE} is set, so this describes {node} and not this machine{which_variables}");
            Note::info(Code::REPLAY, message).with_variable(NODE_VARIABLE)
        }
        None if file.is_example => Note::info(Code::REPLAY, "this is an invented example node, not a real machine"),
        None => Note::info(Code::REPLAY, format!("this describes a captured node, not this machine{which_variables}")),
    }
}

/// Returns whether `env` has exactly the GPU variables of the node file, so that the recorded replies are still valid.
fn has_recorded_variables(file: &NodeFile, env: &Env) -> bool {
    let includes =
        |outer: &Env, inner| variables::gpu_variables(inner).all(|(name, value)| outer.get(name) == Some(value));
    includes(env, &file.env) && includes(&file.env, env)
}

/// Decides which environment variables a query keeps in [`Settings::env`]. A query keeps a variable if its name is in
/// `names`, starts with one of `prefixes`, or is a misspelling of a GPU variable's name.
///
/// To make visdev read a new variable from `Settings::env`, add the name to one of the lists that [`KnownNames::new`]
/// collects. visdev's own settings, such as `VISDEV_PROBE` and `VISDEV_NODE`, need no entry, because
/// [`Caller::setting`] reads them from the caller's whole environment.
///
/// On a cluster, environment modules and the launcher set hundreds of variables. Comparing each of them with about 150
/// known names takes as long as reading the GPUs, so `filter` rules out most of them first.
struct KnownNames {
    names: Vec<&'static str>,
    /// A bit set that only speeds up the search in `names`. The length of a name chooses one of the 64 integers, and
    /// the name's last byte chooses a bit in that integer.
    ///
    /// For example, `CUDA_VISIBLE_DEVICES` has 20 bytes and ends with `S` (83), so it sets bit 83 % 64 = 19 of
    /// `filter[20]`. If a variable's bit is clear, the variable cannot be in `names`.
    filter: [u64; 64],
    /// Any name that starts with one of these prefixes is known too.
    prefixes: Vec<&'static str>,
    /// Misspelt names of GPU variables are kept, so that a note can point out the mistake.
    spellings: Vec<&'static Spelling>,
}

impl KnownNames {
    fn new() -> Self {
        let mut names = variables::mask_names();
        names.extend(variables::other_variables().chain(place::variables()));
        names.extend([&transport::VARIABLES[..], &nccl::PATH_VARIABLES, &remarks::GRAPHICS_VARIABLES].concat());
        let mut filter = [0; 64];
        for name in &names {
            filter[Self::filter_index(name)] |= Self::filter_bit(name);
        }
        Self { names, filter, prefixes: variables::prefixes().collect(), spellings: variables::spellings().collect() }
    }

    fn contains(&self, name: &str) -> bool {
        let passes_filter = self.filter[Self::filter_index(name)] & Self::filter_bit(name) != 0;
        if passes_filter && self.names.contains(&name) {
            return true;
        }
        if self.prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            return true;
        }
        nearest_spelling(name, self.spellings.iter().copied()).is_some() && variables::is_gpu_variable(name)
    }

    fn filter_index(name: &str) -> usize {
        name.len() % 64
    }

    fn filter_bit(name: &str) -> u64 {
        let last_byte = name.bytes().last().unwrap_or(0);
        1 << (last_byte % 64)
    }
}
