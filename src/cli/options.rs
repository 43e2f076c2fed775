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

#[derive(Args)]
pub struct RuntimeArg {
    /// Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]
    #[arg(long, value_parser = NameParser::<Runtime>::listing(Runtime::NAMES))]
    #[arg(help_heading = "Node options", display_order = 91)]
    pub runtime: Option<Runtime>,
}

// Where the node's files come from. `list` and `verify` use these without the rest of `QueryArgs`.
#[derive(Args)]
pub struct NodeArgs {
    #[arg(help = format!("A file from `visdev capture`, or {} [default: $VISDEV_NODE]", join_with_or(&example_names())))]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(help_heading = "Node options", display_order = 92)]
    node: Option<PathBuf>,
    /// A folder that stands for / [default: $VISDEV_ROOT]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Node options", display_order = 93)]
    #[arg(conflicts_with = "node")]
    root: Option<PathBuf>,
    /// How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    #[arg(help_heading = "Node options", display_order = 95)]
    probe_timeout: Option<Duration>,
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
        to_stderr(&format!("visdev: waiting for {library} to answer, for {seconds} s at most\n"));
    }
}

#[derive(Args)]
pub struct PidArg {
    /// Answer for this running process, by its environment and its files
    #[arg(long, conflicts_with = "node", value_parser = parse_count, help_heading = "Node options", display_order = 96)]
    pub pid: Option<u32>,
}

#[derive(Args)]
pub struct ProbeArg {
    /// When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]
    #[arg(long, value_name = "MODE", help_heading = "Node options", display_order = 94)]
    #[arg(value_parser = NameParser::<Probe>::listing(Probe::NAMES))]
    pub probe: Option<Probe>,
}

#[derive(Args)]
pub struct LayerArg {
    /// On AMD, whose mask to write; hip leaves ROCr's alone [default: rocr, but for `run` hip if that mask is set]
    #[arg(long, value_parser = NameParser::<Runtime>::new(&LAYERS, |text| parse_layer(text).ok()))]
    pub layer: Option<Runtime>,
}

#[derive(Args)]
pub struct NicFilterArg {
    /// Use the NICs whose names match, in place of the kind with the most bandwidth
    #[arg(long, value_name = "REGEX")]
    pub nic_filter: Option<String>,
}

const DEVICES_HELP: &str = "Choose among these visible devices: a map by local rank, or a single one";

/// Returns the long help of a `--devices` option: `summary`, followed by the syntax of the list.
pub fn devices_help(summary: &str) -> String {
    format!(
        "{summary}.\nLIST is ordinals, ranges of them, index:N[.P], keys, PCI addresses, UUIDs, device nodes or \
         name:REGEX, separated by commas or spaces"
    )
}

// How devices and CPUs are chosen. `plan` and `pick` take the same options as `run`, so they can show what `run` would
// do.
#[derive(Args)]
pub struct PlacementArgs {
    /// How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]
    #[arg(long, value_parser = NameParser::<Policy>::listing(&["round-robin", "block", "closest", "spread", "kokkos"]))]
    policy: Option<Policy>,
    #[arg(long, value_name = "LIST", help = DEVICES_HELP, long_help = devices_help(DEVICES_HELP))]
    devices: Option<String>,
    /// Give each rank this many devices, as well linked as possible; 0 for a rank that needs none [default: 1, or what
    /// Slurm gives each task]
    #[arg(long, visible_alias = "gpus", value_name = "N", value_parser = parse_count)]
    devices_per_rank: Option<u32>,
    /// Let ranks and programs share a device; with =N, at most N of yours on each
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, value_parser = parse_share_limit)]
    share: Option<Option<u32>>,
    /// Show only the rank's devices, leave the masks alone, put its own first, or put rank r's at ordinal r [default:
    /// only]
    #[arg(long, value_name = "HOW", value_parser = NameParser::<Bind>::listing(Bind::NAMES))]
    bind: Option<Bind>,
    /// Have `run` bind the program to the rank's share of the CPUs near its devices
    #[arg(long)]
    bind_cpus: bool,
    /// Give each rank exactly N cores, those of its share first; implies --bind-cpus
    #[arg(long, value_name = "N", value_parser = parse_count)]
    cores_per_rank: Option<u32>,
    /// Keep one hardware thread of each core; implies --bind-cpus
    #[arg(long)]
    no_smt: bool,
    /// Give each rank the memory of the nearest NUMA node with no CPUs; in `run` it implies --bind-memory
    #[arg(long)]
    hbm: bool,
}

/// Parses the N of `--share=N`.
fn parse_share_limit(text: &str) -> Result<u32> {
    match parse_count(text) {
        Ok(limit) if limit > 0 => Ok(limit),
        _ => Err(Error::argument(format!("{} is not a whole number from 1 up", quoted(text)))),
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
    /// This rank's number on its node [default: the launcher's]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    local_rank: Option<u32>,
    /// The number of ranks on this node [default: the launcher's]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    local_size: Option<u32>,
    /// This rank's CPUs, as in 0-7,64-71, or all local ranks' separated by ;. Ranks with the same list divide it
    #[arg(long)]
    cpus: Option<String>,
    /// Whether the node's ranks are placed together; auto does so when a launcher has started several [default: auto]
    #[arg(long, value_name = "WHEN", value_parser = NameParser::<MeetMode>::listing(MeetMode::NAMES))]
    meet: Option<MeetMode>,
    /// How long after the last arrival to wait for other ranks [default: 2]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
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
    /// Queue until enough devices are free, first come, first served; not for a rank with other local ranks
    #[arg(long)]
    wait: bool,
    /// As --wait, but exit with 1 if the devices are not free after so long
    #[arg(long, value_name = "SECONDS", value_parser = parse_wait_timeout)]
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
    timeout.ok_or_else(|| Error::argument(format!("{} is not a number of seconds from 0 up", quoted(text))))
}

/// A clap parser for an option whose value is one of a few names.
///
/// The help and the shell completions show only the `listed` names, but `parse` decides what is accepted. So an option
/// accepts the same aliases as the matching environment variable and C function, such as `nvidia` for `--runtime cuda`.
#[derive(Clone)]
pub struct NameParser<T> {
    listed: Vec<&'static str>,
    parse: fn(&str) -> Option<T>,
}

impl<T> NameParser<T> {
    pub fn new(listed: &[&'static str], parse: fn(&str) -> Option<T>) -> Self {
        Self { listed: listed.to_vec(), parse }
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
            result.expect_err("each word that is offered is read")
        })
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.listed.iter().map(PossibleValue::new)))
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
        Error::argument(format!("--grid is {}, but must be sizes from 1 up, as in 1,1,2,2 or 1x1x2x2", quoted(text)))
    })
}
