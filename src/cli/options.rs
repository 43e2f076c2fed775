//! The command-line options that several commands share, the parsers of their values, and their conversion to the
//! library's `Query` and `PickOptions`. `args.rs` combines these groups into commands.
//!
//! The doc comments on the fields are the text of `--help` and of the man pages. The structs themselves have `//`
//! comments, because clap would take a doc comment for the description of the command.

use std::ffi::OsStr;
use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Args, Command, ValueHint};

use super::meeting::{self, MeetMode, MeetingOptions};
use super::placement::WaitOptions;
use super::print::to_stderr;
use super::sys::binding::cpuset;
use crate::backend::{LAYERS, parse_layer};
use crate::caller::{ProbeOptions, parse_timeout};
use crate::files::{NodeFile, example_names};
use crate::model::{Error, Result, Runtime, Selector, Shell};
use crate::place::{Bind, PickOptions, Policy, parse_count, parse_cpus};
use crate::probe::Probe;
use crate::query::Query;
use crate::text::{join_with_or, parse_decimal, quoted};

// The headings under which `--help` groups the options.
pub const GPUS_HEADING: &str = "Which GPUs";
const SHARING_HEADING: &str = "Waiting and sharing";
pub const CPUS_HEADING: &str = "CPUs, memory and NICs";
const RANKS_HEADING: &str = "Ranks and launchers";
pub const NODE_HEADING: &str = "Another node";
const ADVANCED_HEADING: &str = "Advanced";

// The options that say which node, and whose view of it, a command is about.
#[derive(Args)]
pub struct QueryArgs {
    #[command(flatten)]
    runtime: RuntimeArg,
    #[command(flatten)]
    node: NodeArgs,
    #[command(flatten)]
    probe: ProbeArg,
}

impl QueryArgs {
    /// Returns the query that the options describe. Fails if the file of `--node` cannot be read.
    pub fn query(&self) -> Result<Query> {
        Ok(Query { runtime: self.runtime.runtime, probe: self.probe.probe, ..self.node.query()? })
    }
}

/// The help for each value of `--runtime`.
pub const RUNTIME_MEANINGS: &[(&str, &str)] = &[
    ("auto", "choose the runtime that matches the node's GPUs"),
    ("cuda", "NVIDIA's CUDA (or write nvidia)"),
    ("hip", "AMD's HIP (or write amd or rocm)"),
    ("rocr", "AMD's ROCr, the layer below HIP"),
    ("level-zero", "Intel's Level Zero (or write intel)"),
    ("sycl", "SYCL on Intel GPUs"),
    ("opencl", "OpenCL, with the GPUs of every platform"),
    ("all", "print one list for each vendor"),
];

#[derive(Args)]
pub struct RuntimeArg {
    /// The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]
    #[arg(long, value_parser = NameParser::<Runtime>::listing(Runtime::NAMES).with_meanings(RUNTIME_MEANINGS))]
    #[arg(help_heading = GPUS_HEADING)]
    pub runtime: Option<Runtime>,
}

// Where the node's files come from. `list` and `verify` use these without the rest of `QueryArgs`.
#[derive(Args)]
pub struct NodeArgs {
    #[arg(help = NODE_HELP, long_help = node_long_help())]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = NODE_HEADING)]
    node: Option<PathBuf>,
    /// Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]
    ///
    /// Use this option for a copy of another node's files.
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "node")]
    #[arg(verbatim_doc_comment, help_heading = NODE_HEADING, hide_short_help = true)]
    root: Option<PathBuf>,
    /// How long to wait for the real runtime to answer
    ///
    /// [default: $VISDEV_PROBE_TIMEOUT, or 15]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    #[arg(verbatim_doc_comment, help_heading = ADVANCED_HEADING, hide_short_help = true, display_order = 91)]
    probe_timeout: Option<Duration>,
}

const NODE_HELP: &str = "Use a recorded or example node instead of this machine [default: $VISDEV_NODE]";

fn node_long_help() -> String {
    format!(
        "{NODE_HELP}\n\nFILE is a file from `visdev capture`, or one of the built-in examples:\n{}.",
        join_with_or(&example_names())
    )
}

impl NodeArgs {
    /// Returns the query that the options describe. Fails if the file of `--node` cannot be read.
    pub fn query(&self) -> Result<Query> {
        let node = self.node.as_ref().map(NodeFile::open).transpose()?;
        Ok(Query {
            node,
            root: self.root.clone(),
            probe_options: ProbeOptions { timeout: self.probe_timeout, helper: None, on_wait: Some(report_slow_probe) },
            ..Query::new()
        })
    }
}

/// Tells a user at a terminal why nothing is happening. The library calls this when a probe is slow.
fn report_slow_probe(library: &str, seconds: &str) {
    if stderr().is_terminal() {
        to_stderr(&format!("visdev: waiting for {library} to answer (timeout: {seconds} s)\n"));
    }
}

#[derive(Args)]
pub struct PidArg {
    /// Show the GPUs of this running process, from its environment and its open files
    #[arg(long, conflicts_with = "node", value_parser = parse_count, help_heading = GPUS_HEADING)]
    pub pid: Option<u32>,
}

#[derive(Args)]
pub struct ProbeArg {
    /// When to probe, which means asking the real runtime (such as CUDA) for its GPUs
    ///
    /// Without a probe, visdev predicts the GPUs from the kernel's files, which is much faster.
    /// [default: $VISDEV_PROBE, or auto; with --node or --root, never]
    #[arg(long, value_name = "MODE")]
    #[arg(verbatim_doc_comment, help_heading = ADVANCED_HEADING, hide_short_help = true, display_order = 90)]
    #[arg(value_parser = NameParser::<Probe>::listing(Probe::NAMES).with_meanings(&[
        ("auto", "probe in a child process, if the kernel's files are not enough"),
        ("always", "always probe, in a child process"),
        ("never", "use only the kernel's files"),
        ("in-process", "like auto, but start the runtime in visdev's own process"),
    ]))]
    pub probe: Option<Probe>,
}

#[derive(Args)]
pub struct LayerArg {
    /// Which environment variable selects the GPUs on an AMD node
    ///
    /// [default: rocr; for `run`, hip if HIP_VISIBLE_DEVICES is already set]
    #[arg(long, verbatim_doc_comment, help_heading = ADVANCED_HEADING, hide_short_help = true)]
    #[arg(value_parser = NameParser::<Runtime>::new(&LAYERS, |text| parse_layer(text).ok()).with_meanings(&[
        ("rocr", "set ROCR_VISIBLE_DEVICES, which also applies to OpenCL and OpenMP"),
        ("hip", "set HIP_VISIBLE_DEVICES, and leave ROCR_VISIBLE_DEVICES unchanged"),
    ]))]
    pub layer: Option<Runtime>,
}

pub const NIC_FILTER_HELP: &str = "\
Use only the network cards (NICs) whose names match this regular expression

By default, visdev uses the kind of NIC that has the most total bandwidth.";

#[derive(Args)]
pub struct NicFilterArg {
    #[arg(long, value_name = "REGEX", help_heading = CPUS_HEADING)]
    #[arg(help = "Use only the network cards (NICs) whose names match", long_help = NIC_FILTER_HELP)]
    pub nic_filter: Option<String>,
}

/// The part of the long help of `--devices` that describes the list.
pub const LIST_SYNTAX_HELP: &str = "\
Separate the GPUs with commas or spaces. Name each GPU in one of these ways:
  2 or 0-3        device numbers (ordinals) among the GPUs that are visible now
  index:3         the card's position on the node; index:3.1 is its tile or part 1
  0000:18:00.0    the PCI address; 0000:18:00.0/1 is the card's part 1
  GPU-8932f937    the UUID, or the start of the UUID
  /dev/nvidia2    the device node
  name:RTX.*90    all GPUs whose names match a regular expression";

const DEVICES_HELP: &str = "Choose only among these GPUs, as in 0,2 [default: all visible GPUs]";

fn devices_long_help() -> String {
    format!(
        "{DEVICES_HELP}\n\n\
         By default, local rank 0 gets the first of these GPUs, rank 1 the second, and so on.\n\
         To give several of the GPUs to one program, also pass --gpus.\n\n\
         {LIST_SYNTAX_HELP}"
    )
}

// How devices and CPUs are chosen. `plan` and `pick` take the same options as `run`, so they can show what `run` would
// do.
#[derive(Args)]
pub struct PlacementArgs {
    /// Give each rank or program N GPUs [default: 1]
    ///
    /// visdev prefers GPUs with fast links between them. Use 0 for a rank that needs no GPU.
    /// If the job asked Slurm for a number of GPUs per task, that number is the default.
    #[arg(long, visible_alias = "gpus", value_name = "N", value_parser = parse_count)]
    #[arg(verbatim_doc_comment, help_heading = GPUS_HEADING)]
    devices_per_rank: Option<u32>,
    #[arg(long, value_name = "LIST", help = DEVICES_HELP, long_help = devices_long_help(), help_heading = GPUS_HEADING)]
    devices: Option<String>,
    /// Which GPUs the program can see [default: only]
    #[arg(long, value_name = "HOW", help_heading = GPUS_HEADING)]
    #[arg(value_parser = NameParser::<Bind>::listing(Bind::NAMES).with_meanings(&[
        ("only", "only its own GPUs, numbered from 0"),
        ("none", "the same GPUs as before; VISDEV_ORDINAL has the number of its own GPU"),
        ("first", "all GPUs, with its own GPUs first"),
        ("rank", "the same GPUs on all ranks, with local rank N's GPU as device N"),
    ]))]
    bind: Option<Bind>,
    /// Which rank gets which GPU
    ///
    /// The default is round-robin, or closest if the launcher has bound the ranks to CPUs and
    /// closest leaves fewer ranks far from their GPUs.
    #[arg(long, verbatim_doc_comment, help_heading = GPUS_HEADING)]
    #[arg(value_parser = NameParser::<Policy>::listing(&["round-robin", "block", "closest", "spread", "kokkos"])
        .with_meanings(&[
            ("round-robin", "in turn; 6 ranks that share 4 GPUs get 0,1,2,3,0,1"),
            ("block", "neighbouring ranks share; 6 ranks on 4 GPUs get 0,0,1,2,2,3"),
            ("closest", "each rank gets a GPU near the CPUs that the rank is bound to"),
            ("spread", "with fewer ranks than GPUs, use different sockets and NUMA nodes"),
            ("kokkos", "each rank gets the GPU that Kokkos would choose"),
        ]))]
    policy: Option<Policy>,
    /// Let several ranks or programs use the same GPU
    ///
    /// --share=N allows at most N of your ranks and programs on each GPU. The `=` is required.
    /// Without this option, visdev refuses to put two of them on one GPU.
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, value_parser = parse_share_limit)]
    #[arg(verbatim_doc_comment, help_heading = SHARING_HEADING)]
    share: Option<Option<u32>>,
    /// Bind each rank to CPUs near its GPUs
    ///
    /// The job's CPUs are divided among the GPUs, and the result replaces the launcher's
    /// binding. Only `run` applies the binding; `plan` and `pick` choose as `run` would.
    #[arg(long, verbatim_doc_comment, help_heading = CPUS_HEADING, display_order = 0)]
    bind_cpus: bool,
    /// Give each rank exactly N cores; implies --bind-cpus
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = CPUS_HEADING)]
    cores_per_rank: Option<u32>,
    /// Use one hardware thread of each core (no hyperthreading); implies --bind-cpus
    #[arg(long, help_heading = CPUS_HEADING)]
    no_smt: bool,
    /// Use the CPUs' high-bandwidth memory (HBM), as on a Xeon Max
    ///
    /// Selects the nearest NUMA nodes that have memory but no CPUs. For `run`, this option
    /// implies --bind-memory.
    #[arg(long, verbatim_doc_comment, help_heading = CPUS_HEADING, hide_short_help = true)]
    hbm: bool,
}

/// Parses the N of `--share=N`.
fn parse_share_limit(text: &str) -> Result<u32> {
    match parse_count(text) {
        Ok(limit) if limit > 0 => Ok(limit),
        _ => Err(Error::argument(format!("{} must be a whole number, 1 or more", quoted(text)))),
    }
}

impl PlacementArgs {
    pub fn pick_options(&self) -> Result<PickOptions> {
        Ok(PickOptions {
            policy: self.policy,
            devices: self.devices.as_deref().map(Selector::parse_list).transpose()?,
            devices_per_rank: self.devices_per_rank,
            share: self.share.is_some(),
            share_limit: self.share.flatten(),
            bind: Some(self.bind.unwrap_or_default()),
            binds_cpus: self.bind_cpus || self.cores_per_rank.is_some() || self.no_smt,
            ask_cpuset: Some(cpuset),
            cores_per_rank: self.cores_per_rank,
            no_smt: self.no_smt,
            hbm: self.hbm,
            ..PickOptions::new()
        })
    }
}

// The options of a command that runs as one of a node's ranks: `pick`, `run` and `claim`.
#[derive(Args)]
pub struct RankArgs {
    #[command(flatten)]
    placement: PlacementArgs,
    /// This rank's number on its node, counted from 0 [default: from the launcher]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = RANKS_HEADING)]
    local_rank: Option<u32>,
    /// The number of ranks on this node [default: from the launcher]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = RANKS_HEADING)]
    local_size: Option<u32>,
    /// The CPUs that this rank may use, as in 0-7,64-71
    ///
    /// Ranks that are given the same list divide its CPUs among them. You can also give one
    /// list for each local rank, as in '0-7;8-15'. To bind the program, also pass --bind-cpus.
    #[arg(long, verbatim_doc_comment, help_heading = CPUS_HEADING, hide_short_help = true)]
    cpus: Option<String>,
    /// When the ranks on a node meet to choose their GPUs together [default: auto]
    ///
    /// In a meeting, the ranks exchange their visible GPUs and their CPUs over a local socket.
    #[arg(long, value_name = "WHEN", verbatim_doc_comment, help_heading = RANKS_HEADING, hide_short_help = true)]
    #[arg(value_parser = NameParser::<MeetMode>::listing(MeetMode::NAMES).with_meanings(&[
        ("auto", "if a launcher has started several ranks on the node"),
        ("always", "also without a launcher, if you pass --local-rank and --local-size"),
        ("never", "each rank chooses alone; use this if ranks start at different times"),
    ]))]
    meet: Option<MeetMode>,
    /// How long a meeting waits for missing ranks [default: 2]
    ///
    /// The time is counted from the arrival of the latest rank.
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    #[arg(verbatim_doc_comment, help_heading = RANKS_HEADING, hide_short_help = true)]
    meet_timeout: Option<Duration>,
}

impl RankArgs {
    /// Returns whether the user has given `--bind`, even with its default value.
    pub fn has_bind_option(&self) -> bool {
        self.placement.bind.is_some()
    }

    pub fn meeting_options(&self) -> MeetingOptions {
        MeetingOptions {
            mode: self.meet.unwrap_or(MeetMode::Auto),
            timeout: self.meet_timeout.unwrap_or(meeting::DEFAULT_TIMEOUT),
        }
    }

    pub fn pick_options(&self) -> Result<PickOptions> {
        let Self { local_rank, local_size, .. } = *self;
        Ok(PickOptions {
            local_rank,
            local_size,
            cpus: self.cpus.as_deref().map(parse_cpus),
            ..self.placement.pick_options()?
        })
    }
}

// The options of the queue, for `run` and `claim`.
#[derive(Args)]
pub struct WaitArgs {
    /// Wait in a queue until enough GPUs are free
    ///
    /// Your programs are served in order of arrival, and `visdev status` shows the queue.
    /// A rank that has other ranks on its node cannot wait. Queue the whole job instead:
    ///   visdev run --wait --gpus 4 -- mpirun -n 4 visdev run -- ./app
    #[arg(long, verbatim_doc_comment, help_heading = SHARING_HEADING, display_order = 0)]
    wait: bool,
    /// Like --wait, but give up and exit with 1 after this time
    #[arg(long, value_name = "SECONDS", value_parser = parse_wait_timeout)]
    #[arg(help_heading = SHARING_HEADING, display_order = 0)]
    wait_timeout: Option<Duration>,
}

impl WaitArgs {
    /// Returns how to wait, or `None` if neither option is given. See [`WaitOptions::sleep`] for `sleep`.
    pub fn wait_options<'a>(&self, sleep: &'a dyn Fn(Duration) -> bool) -> Option<WaitOptions<'a>> {
        (self.wait || self.wait_timeout.is_some()).then_some(WaitOptions { timeout: self.wait_timeout, sleep })
    }
}

/// Parses the seconds of `--wait-timeout`. Unlike the other timeouts, this one may be 0, and may be days long.
fn parse_wait_timeout(text: &str) -> Result<Duration> {
    let timeout = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    timeout.ok_or_else(|| Error::argument(format!("{} must be a number of seconds, 0 or more", quoted(text))))
}

/// A clap parser for an option whose value is one of a few names.
///
/// The help and the shell completions show only the `listed` names, but `parse` decides what is accepted. So an option
/// accepts the same aliases as the matching environment variable and C function, such as `nvidia` for `--runtime cuda`.
#[derive(Clone)]
pub struct NameParser<T> {
    listed: Vec<&'static str>,
    meanings: &'static [(&'static str, &'static str)],
    parse: fn(&str) -> Option<T>,
}

impl<T> NameParser<T> {
    pub fn new(listed: &[&'static str], parse: fn(&str) -> Option<T>) -> Self {
        Self { listed: listed.to_vec(), meanings: &[], parse }
    }

    /// Sets the text that `--help` prints beside each name. `meanings` has pairs of a name and its text.
    pub fn with_meanings(self, meanings: &'static [(&'static str, &'static str)]) -> Self {
        Self { meanings, ..self }
    }
}

impl<T: FromStr> NameParser<T> {
    /// Returns a parser that accepts whatever `T::from_str` accepts.
    pub fn listing(listed: &[&'static str]) -> Self {
        Self::new(listed, |text| text.parse().ok())
    }
}

impl<T: Clone + Send + Sync + 'static> TypedValueParser for NameParser<T> {
    type Value = T;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> clap::error::Result<T> {
        value.to_str().and_then(self.parse).ok_or_else(|| {
            // Let clap write its usual error, which shows the listed names.
            let result = PossibleValuesParser::new(&self.listed).parse_ref(command, argument, value);
            result.expect_err("`parse` accepts every listed name")
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.listed.iter().map(|&name| match self.meanings.iter().find(|(other, _)| *other == name) {
            Some(&(_, meaning)) => PossibleValue::new(name).help(meaning),
            None => PossibleValue::new(name),
        })))
    }
}

/// Parses `--shell`: a name (`bash`), a path as in `$SHELL` (`/bin/bash`), or the `$0` of a login shell (`-bash`).
pub fn parse_shell(path: &str) -> Option<Shell> {
    path.rsplit('/').next()?.trim_start_matches('-').parse().ok()
}

/// Parses the sizes of `--grid`, in the forms that QUDA, Grid and their users write: `1,1,2,2`, `1.1.2.2`, `1x1x2x2` or
/// `1 1 2 2`.
pub fn parse_grid(text: &str) -> Result<Vec<u32>> {
    // Only the first kind of separator counts. So `1.5,2`, where the dot may be a decimal point, is an error.
    let sizes: Vec<&str> = match text.chars().find(|&character| ",.xX×".contains(character)) {
        Some(separator) => text.split(separator).collect(),
        None => text.split_whitespace().collect(),
    };
    let sizes: Option<Vec<u32>> =
        sizes.iter().map(|size| parse_decimal(size.trim()).filter(|&size| size > 0)).collect();
    sizes.ok_or_else(|| {
        Error::argument(format!(
            "--grid is {}, but must be a list of sizes that are 1 or more, as in 1,1,2,2 or 1x1x2x2",
            quoted(text)
        ))
    })
}
