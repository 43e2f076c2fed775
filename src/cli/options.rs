//! The options that several commands share, and what they become in the library.
//!
//! The structs have plain comments, since clap would take a doc comment for the command's description.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};

use super::meeting::Meet;
use super::placement::Wait;
use super::print::to_stderr;
use super::sys::binding::cpuset;
use super::words::Words;
use crate::backend::{LAYERS, parse_layer};
use crate::caller::{ProbeOptions, parse_timeout};
use crate::files::{NodeFile, example_names};
use crate::model::{Error, Result, Runtime, Selector};
use crate::place::{Bind, PickOptions, Policy, parse_count, parse_cpus};
use crate::probe::Probe;
use crate::query::Query;
use crate::text::{join_with_or, quoted};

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
    pub fn query(&self) -> Result<Query> {
        Ok(Query { runtime: self.runtime.runtime, probe: self.probe.probe, ..self.node.query()? })
    }
}

#[derive(Args)]
pub struct RuntimeArg {
    /// Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]
    #[arg(long, value_parser = Words::<Runtime>::of(Runtime::NAMES), help_heading = "Node options", display_order = 91)]
    pub runtime: Option<Runtime>,
}

#[derive(Args)]
pub struct NodeArgs {
    #[arg(help = format!("A file from `visdev capture`, or {}", join_with_or(&example_names())))]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Node options", display_order = 92)]
    node: Option<PathBuf>,
    /// A folder that stands for / [default: $VISDEV_ROOT]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Node options", display_order = 93)]
    #[arg(conflicts_with = "node")]
    root: Option<PathBuf>,
    /// How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout, help_heading = "Node options", display_order = 95)]
    probe_timeout: Option<Duration>,
}

impl NodeArgs {
    pub fn query(&self) -> Result<Query> {
        let node = self.node.as_ref().map(NodeFile::open).transpose()?;
        Ok(Query {
            node,
            root: self.root.clone(),
            probe_options: ProbeOptions { timeout: self.probe_timeout, helper: None, on_wait: Some(say_waiting) },
            ..Query::new()
        })
    }
}

fn say_waiting(who: &str, seconds: &str) {
    if stderr().is_terminal() {
        to_stderr(&format!("visdev: waiting for {who} to answer, for {seconds} s at most\n"));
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
    #[arg(value_parser = Words::<Probe>::of(Probe::NAMES))]
    pub probe: Option<Probe>,
}

#[derive(Args)]
pub struct LayerArg {
    /// On AMD, whose mask to write; hip leaves ROCr's alone [default: rocr, but for `run` hip if that mask is set]
    #[arg(long, value_parser = Words::<Runtime>::new(&LAYERS, |text| parse_layer(text).ok()))]
    pub layer: Option<Runtime>,
}

#[derive(Args)]
pub struct NicFilterArg {
    /// Use the NICs whose names match, in place of the kind with the most bandwidth
    #[arg(long, value_name = "REGEX")]
    pub nic_filter: Option<String>,
}

const DEVICES: &str = "Choose among these visible devices: a map by local rank, or a single one";

pub fn devices_help(start: &str) -> String {
    format!(
        "{start}.\nLIST is ordinals, ranges of them, index:N[.P], keys, PCI addresses, UUIDs, device nodes or name:REGEX, \
         separated by commas or spaces"
    )
}

// For `plan`, `pick` and `run`, so that the first two show what `run` would do.
#[derive(Args)]
pub struct PlacementArgs {
    /// How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]
    #[arg(long, value_parser = Words::<Policy>::of(&["round-robin", "block", "closest", "spread", "kokkos"]))]
    policy: Option<Policy>,
    #[arg(long, value_name = "LIST", help = DEVICES, long_help = devices_help(DEVICES))]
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
    #[arg(long, value_name = "HOW", value_parser = Words::<Bind>::of(Bind::NAMES))]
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

fn parse_share_limit(text: &str) -> Result<u32> {
    let limit = parse_count(text).ok().filter(|&limit| limit > 0);
    limit.ok_or_else(|| Error::argument(format!("{} is not a whole number from 1 up", quoted(text))))
}

impl PlacementArgs {
    pub fn options(&self) -> Result<PickOptions> {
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

// For `pick` and `run`, which are one of a node's ranks.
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
    #[arg(long, value_name = "WHEN", value_parser = Words::<Meet>::of(Meet::NAMES))]
    pub meet: Option<Meet>,
    /// How long after the last arrival to wait for other ranks [default: 2]
    #[arg(long, value_name = "SECONDS", value_parser = parse_timeout)]
    pub meet_timeout: Option<Duration>,
}

impl RankArgs {
    pub fn has_bind(&self) -> bool {
        self.placement.bind.is_some()
    }

    pub fn options(&self) -> Result<PickOptions> {
        let Self { local_rank, local_size, .. } = *self;
        Ok(PickOptions {
            local_rank,
            local_size,
            cpus: self.cpus.as_deref().map(parse_cpus),
            ..self.placement.options()?
        })
    }
}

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
    pub fn wait<'a>(&self, pause: &'a dyn Fn(Duration) -> bool) -> Option<Wait<'a>> {
        (self.wait || self.wait_timeout.is_some()).then_some(Wait { timeout: self.wait_timeout, pause })
    }
}

/// Unlike a probe's, this timeout may be 0, and may be days long.
fn parse_wait_timeout(text: &str) -> Result<Duration> {
    let timeout = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    timeout.ok_or_else(|| Error::argument(format!("{} is not a number of seconds from 0 up", quoted(text))))
}
