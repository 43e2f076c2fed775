//! The command line's definition. The man pages and the shell completions are generated from it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, StyledStr, TypedValueParser};
use clap::{Arg, ArgAction, Command, ValueHint, value_parser};

use crate::model::{Runtime, Shell};
use crate::place::parse_count;
use crate::place::{Bind, Policy};
use crate::probe::Probe;
use crate::query::parse_timeout;
use crate::report::example_names;
use crate::text::one_of;
use crate::vendor::layers;

type Details = fn(Command) -> Command;

const COMMANDS: [(&str, &str, Details); 11] = [
    ("list", "List the visible GPUs", list),
    ("explain", "Show what each mask does, token by token, and how to mend it", explain),
    ("verify", "Compare the prediction with the real runtime's answer", verify),
    ("env", "Print shell lines for the plainest masks that give this list, or a part of it", env),
    ("capture", "Print this node and its GPU variables as a file for --node", capture),
    ("topo", "Show the distances between GPUs and NICs, with NUMA nodes and CPUs", topo),
    ("string", "Print the topology string for a tuning cache", string),
    ("plan", "Show each rank's devices, CPUs, memory and NICs before a job is submitted", plan),
    ("pick", "Choose this rank's devices", pick),
    ("run", "Bind this rank to its devices, then run a program in visdev's place", run),
    ("check", "Check the picks of a whole job, in its output or its logs", check),
];

pub fn command() -> Command {
    Command::new("visdev")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Shows which GPUs CUDA, HIP, ROCr, Level Zero or SYCL will give a process, in which order and why")
        .after_help(
            "With no command, visdev lists. With no GPU at hand, try: visdev list --node example:nvidia\n\
             Exit status: 0 for success, 1 for a finding, 2 for bad usage or input.",
        )
        .args_conflicts_with_subcommands(true)
        .args(list_arguments())
        // Only the command that is used gets its arguments built, since `run` starts once for every rank.
        .subcommands(COMMANDS.iter().map(|&(name, about, details)| Command::new(name).about(about).defer(details)))
}

fn list(command: Command) -> Command {
    command.args(list_arguments())
}

fn explain(command: Command) -> Command {
    query(command).after_help("Exits with 1 if there is a warning or an error.").arg(json())
}

fn verify(command: Command) -> Command {
    command
        .after_help("Exits with 1 if they differ, and with 2 if there is no runtime to ask.")
        .arg(json())
        .args(query_arguments(Runtime::NAMES).into_iter().filter(|argument| argument.get_id() != "probe"))
}

fn env(command: Command) -> Command {
    const SHELLS: [&str; 8] = ["sh", "bash", "zsh", "ksh", "dash", "csh", "tcsh", "fish"];
    query(command)
        .after_help("Example: eval \"$(visdev env --devices 0-1)\"")
        .arg(devices("Keep only these visible devices, in this order"))
        .arg(layer())
        .arg(flag("uuid", "Name the devices by UUID, where the runtime takes one"))
        .arg(
            option("shell", "SHELL", "The shell to print for, by its name or its path [default: sh]")
                .value_parser(Words { offered: SHELLS.to_vec(), is_read: |path| named_shell(path).is_ok() })
                .conflicts_with("json"),
        )
        .arg(json())
}

fn capture(command: Command) -> Command {
    query(command)
        .after_help("Example: visdev capture > node.json")
        .arg(json().help("No effect: a node file is always JSON"))
}

fn topo(command: Command) -> Command {
    query(command).arg(nic_filter()).arg(svg("Draw the node, as SVG")).arg(json())
}

fn string(command: Command) -> Command {
    let grid = option("grid", "SIZES", "The process grid, as in 1,1,2,2").required(true).value_delimiter(',');
    query(command)
        .arg(grid.value_parser(value_parser!(u32).range(1..)))
        .arg(flag("quda", "Print QUDA's own string, byte for byte"))
        .arg(json())
}

fn plan(command: Command) -> Command {
    let cpus = "The CPUs of each rank, separated by ; as in 0-7;8-15, or one list for all [default: unbound]";
    query(command)
        .after_help(
            "Example: visdev plan --ranks 8 --node node.json\n\
             Exits with 1 if there is no device, or if ranks would share one.",
        )
        .arg(count("ranks", "The number of ranks on the node").required(true))
        .args(placement_arguments())
        .arg(option("cpus", "CPUS", cpus))
        .arg(nic_filter())
        .arg(svg("Draw the ranks on the node, as SVG"))
        .arg(json())
}

fn pick(command: Command) -> Command {
    query(command)
        .after_help("Exits with 1 if there is no device to pick, or if ranks would share one.")
        .args(pick_arguments())
        .arg(json())
}

fn run(command: Command) -> Command {
    let memory = "Take memory from the rank's NUMA nodes, by this policy [default: bind]";
    let program =
        Arg::new("command").value_name("CMD").help("The program and its arguments").required(true).num_args(1..);
    query(command)
        .after_help(
            "Example: mpirun visdev run --nic -- ./app\n\
             Exits with 127 if the program is not found, and 126 if it cannot be run.",
        )
        .args(pick_arguments())
        .arg(flag("wait", "Wait until a device is free, if the process has no other local ranks"))
        .arg(layer())
        .arg(
            keyword("bind-memory", "POLICY", &["bind", "preferred", "interleave"], memory)
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("bind"),
        )
        .arg(flag("nic", "Also point UCX at the rank's nearest NICs, and NCCL at all that are fit for traffic"))
        .arg(nic_filter().requires("nic"))
        .arg(flag("verbose", "Print the devices, CPUs, memory and NICs that are in force on standard error"))
        .arg(flag("dry-run", "Print the binding, the variables and the command, and run nothing"))
        .arg(
            program
                .trailing_var_arg(true)
                .value_hint(ValueHint::CommandWithArguments)
                .value_parser(value_parser!(OsString)),
        )
}

fn check(command: Command) -> Command {
    let files = Arg::new("files").value_name("FILE").help("The job's logs, or - [default: the standard input]");
    command
        .after_help(
            "Example: srun visdev pick --json | visdev check\n\
             Exits with 1 if ranks share a device, or if picks are missing or cut.",
        )
        .arg(flag("share", "Accept ranks that share devices evenly"))
        .arg(flag("strict", "Also fail if a rank has no CPU near its device"))
        .arg(
            files
                .num_args(1..)
                .action(ArgAction::Append)
                .value_hint(ValueHint::FilePath)
                .value_parser(value_parser!(PathBuf)),
        )
        .arg(json())
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn option(name: &'static str, value: &'static str, help: impl Into<StyledStr>) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help.into())
}

fn choice<T: FromStr>(name: &'static str, value: &'static str, words: &[&'static str], help: &'static str) -> Arg {
    option(name, value, help).value_parser(Words { offered: words.to_vec(), is_read: |text| text.parse::<T>().is_ok() })
}

/// An option that takes just these words.
fn keyword(name: &'static str, value: &'static str, words: &[&'static str], help: &'static str) -> Arg {
    option(name, value, help).value_parser(Words { offered: words.to_vec(), is_read: |_| false })
}

/// Offers some words to the help and the completions, and takes whatever else the library reads. So a flag takes what a
/// variable and C take.
#[derive(Clone)]
struct Words {
    offered: Vec<&'static str>,
    is_read: fn(&str) -> bool,
}

impl TypedValueParser for Words {
    type Value = String;

    fn parse_ref(&self, command: &Command, argument: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        let is_offered = |text: &str| self.offered.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
        match value.to_str() {
            Some(text) if is_offered(text) || (self.is_read)(text) => Ok(text.to_owned()),
            _ => PossibleValuesParser::new(&self.offered).parse_ref(command, argument, value),
        }
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(self.offered.iter().map(PossibleValue::new)))
    }
}

/// A shell by its name, by its path as in `$SHELL`, or as `$0` of a login shell has it.
pub fn named_shell(path: &str) -> crate::model::Result<Shell> {
    path.rsplit('/').next().unwrap_or_default().trim_start_matches('-').parse()
}

fn json() -> Arg {
    flag("json", "Print one line of JSON")
}

fn svg(help: &'static str) -> Arg {
    flag("svg", help).conflicts_with("json")
}

fn devices(help: &'static str) -> Arg {
    let forms = "LIST is ordinals, ranges of them, index:N[.P], keys, PCI addresses, UUIDs or name:REGEX, parted by \
                 commas or blanks";
    option("devices", "LIST", help).long_help(format!("{help}.\n{forms}"))
}

fn nic_filter() -> Arg {
    option("nic-filter", "REGEX", "Use the NICs whose names match, in place of the kind with the most bandwidth")
}

fn query(command: Command) -> Command {
    command.args(query_arguments(Runtime::NAMES))
}

fn list_arguments() -> Vec<Arg> {
    [json()].into_iter().chain(query_arguments(&[Runtime::NAMES, &["all"]].concat())).collect()
}

fn query_arguments(runtimes: &[&'static str]) -> [Arg; 5] {
    let path = |argument: Arg, hint| argument.value_parser(value_parser!(PathBuf)).value_hint(hint);
    let node = format!("A file from `visdev capture`, or {}", one_of(&example_names()));
    let probe = "When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]";
    [
        choice::<Runtime>("runtime", "RUNTIME", runtimes, "Whose view to give [default: $VISDEV_RUNTIME, else auto]"),
        path(option("node", "FILE", node), ValueHint::FilePath),
        path(option("root", "DIR", "A folder that stands for / [default: $VISDEV_ROOT]"), ValueHint::DirPath)
            .conflicts_with("node"),
        choice::<Probe>("probe", "MODE", &["auto", "always", "never", "in-process"], probe),
        option(
            "probe-timeout",
            "SECONDS",
            "How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]",
        )
        .value_parser(parse_timeout),
    ]
    .map(|argument| argument.help_heading("Node options"))
}

fn layer() -> Arg {
    let help =
        "On AMD, whose mask to write; hip leaves ROCr's alone [default: rocr, but for `run` hip if that mask is set]";
    keyword("layer", "LAYER", &layers().collect::<Vec<_>>(), help)
}

fn count(name: &'static str, help: &'static str) -> Arg {
    option(name, "N", help).value_parser(parse_count)
}

fn placement_arguments() -> [Arg; 9] {
    let policies = ["round-robin", "block", "closest", "spread", "kokkos"];
    let policy = "How to choose [default: round-robin, or closest if only that gives bound ranks near GPUs]";
    let each = "Give each rank this many neighbouring devices; 0 for a rank that needs none [default: 1, or what Slurm \
                gives each task]";
    let bind = "Show only the rank's devices, leave the masks alone, put its own first, or put rank r's at ordinal r \
                [default: only]";
    [
        choice::<Policy>("policy", "POLICY", &policies, policy),
        devices("Choose among these visible devices: a map by local rank, or a single one"),
        count("devices-per-rank", each),
        flag("share", "Let ranks and programs share a device"),
        choice::<Bind>("bind", "HOW", &["only", "none", "first", "rank"], bind),
        flag("bind-cpus", "Have `run` bind the program to the rank's share of the CPUs near its devices"),
        count("cores-per-rank", "Give each rank only the first N cores of its share"),
        flag("no-smt", "Keep one hardware thread of each core"),
        flag("hbm", "Give each rank the memory of the nearest NUMA node with no CPUs, for `run --bind-memory`"),
    ]
}

fn pick_arguments() -> impl Iterator<Item = Arg> {
    let cpus =
        "This rank's CPUs, as in 0-7,64-71, or all local ranks' separated by ;. Ranks with the same list divide it";
    let meet = "Whether the node's ranks are placed together; auto does so when a launcher has started several \
                [default: auto]";
    placement_arguments().into_iter().chain([
        count("local-rank", "This rank's number on its node [default: the launcher's]"),
        count("local-size", "The number of ranks on this node [default: the launcher's]"),
        option("cpus", "CPUS", cpus),
        keyword("meet", "WHEN", &["auto", "always", "never"], meet),
        option("meet-timeout", "SECONDS", "How long after the last arrival to wait for other ranks [default: 2]")
            .value_parser(parse_timeout),
    ])
}
