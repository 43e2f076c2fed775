//! The command line's definition. The man pages and the shell completions are generated from it.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, ValueHint, value_parser};

const RUNTIMES: [&str; 6] = ["auto", "cuda", "hip", "rocr", "level-zero", "opencl"];

pub fn command() -> Command {
    Command::new("visdev")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Shows which GPUs CUDA, HIP, ROCr or Level Zero will give a process, in which order and why")
        .after_help(
            "With no command, visdev lists. With no GPU at hand, try: visdev list --node example:nvidia\n\
             Exit status: 0 for success, 1 for a finding, 2 for bad usage or input.",
        )
        .args_conflicts_with_subcommands(true)
        .args(list_arguments())
        .subcommands([
            Command::new("list").about("List the visible GPUs").args(list_arguments()),
            query("explain", "Show what each mask does, token by token, and how to mend it")
                .after_help("Exits with 1 if there is a warning or an error.")
                .arg(json()),
            Command::new("verify")
                .about("Compare the prediction with the real runtime's answer")
                .after_help("Exits with 1 if they differ, and with 2 if there is no runtime to ask.")
                .arg(json())
                .args(query_arguments(&RUNTIMES).into_iter().filter(|argument| argument.get_id() != "probe")),
            query("env", "Print shell lines for the plainest masks that give this list, or a part of it")
                .after_help("Example: eval \"$(visdev env --devices 0-1)\"")
                .arg(devices("Keep only these visible devices, in this order"))
                .arg(flag("uuid", "Name the devices by UUID, where the runtime takes one"))
                .arg(choice("shell", "SHELL", &["sh", "csh"], "The syntax to print [default: sh]").conflicts_with("json"))
                .arg(json()),
            query("capture", "Print this node and its GPU variables as a file for --node")
                .after_help("Example: visdev capture > node.json")
                .arg(json().help("Accepted for uniformity; a node file is always JSON")),
            query("topo", "Show the distances between GPUs and NICs, with NUMA nodes and CPUs").arg(nic_filter()).arg(json()),
            query("string", "Print the topology string for a tuning cache")
                .arg(
                    option("grid", "SIZES", "The process grid, as in 1,1,2,2")
                        .required(true)
                        .value_delimiter(',')
                        .value_parser(value_parser!(u32).range(1..)),
                )
                .arg(flag("quda", "Print QUDA's own string, byte for byte"))
                .arg(json()),
            query("pick", "Choose this rank's device")
                .after_help("Exits with 1 if there is no device to pick, or if ranks are sure to share one.")
                .args(pick_arguments())
                .arg(json()),
            query("run", "Bind this rank to its device, then run a program in visdev's place")
                .after_help("Example: mpirun visdev run --nic -- ./app\nExits with 127 if the program is not found, and 126 if it cannot be run.")
                .args(pick_arguments())
                .arg(choice("bind", "HOW", &["only", "none"], "Leave the rank its one device, or leave the masks alone [default: only]"))
                .arg(flag("nic", "Also point UCX, NCCL and libfabric at the nearest NIC"))
                .arg(nic_filter().requires("nic"))
                .arg(flag("dry-run", "Print the variables and the command, and run nothing"))
                .arg(
                    Arg::new("command")
                        .value_name("CMD")
                        .help("The program and its arguments")
                        .required(true)
                        .num_args(1..)
                        .trailing_var_arg(true)
                        .value_hint(ValueHint::CommandWithArguments)
                        .value_parser(value_parser!(OsString)),
                ),
            Command::new("check")
                .about("Check the picks of a whole job, read from standard input")
                .after_help("Example: srun visdev pick --json | visdev check\nExits with 1 if ranks share a device, or if picks are missing or cut.")
                .arg(json()),
        ])
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

fn choice(name: &'static str, value: &'static str, words: &[&'static str], help: &'static str) -> Arg {
    option(name, value, help).value_parser(words.to_vec())
}

fn json() -> Arg {
    flag("json", "Print one line of JSON")
}

fn devices(help: &'static str) -> Arg {
    let forms =
        "LIST is ordinals, ranges of them, index:N[.P], keys, PCI addresses, UUIDs or name:REGEX, parted by commas";
    option("devices", "LIST", help).long_help(format!("{help}.\n{forms}"))
}

fn nic_filter() -> Arg {
    option("nic-filter", "REGEX", "Use the NICs whose names match, in place of the commonest kind")
}

fn query(name: &'static str, about: &'static str) -> Command {
    Command::new(name).about(about).args(query_arguments(&RUNTIMES))
}

fn list_arguments() -> Vec<Arg> {
    [json()].into_iter().chain(query_arguments(&[&RUNTIMES[..], &["all"]].concat())).collect()
}

fn query_arguments(runtimes: &[&'static str]) -> [Arg; 5] {
    let path = |argument: Arg, hint| argument.value_parser(value_parser!(PathBuf)).value_hint(hint);
    let probe = "When to ask the real runtime [default: $VISDEV_PROBE, else auto; never with --root or --node]";
    [
        choice("runtime", "RUNTIME", runtimes, "Whose view to give [default: $VISDEV_RUNTIME, else auto]"),
        path(
            option("node", "FILE", "A file from `visdev capture`, or example:nvidia, example:amd or example:intel"),
            ValueHint::FilePath,
        ),
        path(option("root", "DIR", "A folder that stands for / [default: $VISDEV_ROOT]"), ValueHint::DirPath)
            .conflicts_with("node"),
        choice("probe", "MODE", &["auto", "always", "never", "in-process"], probe),
        option(
            "probe-timeout",
            "SECONDS",
            "How long the runtime may take to answer [default: $VISDEV_PROBE_TIMEOUT, else 15]",
        )
        .value_parser(seconds),
    ]
    .map(|argument| argument.help_heading("Node options"))
}

fn seconds(text: &str) -> Result<std::time::Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| std::time::Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("not a number of seconds above 0")
}

fn pick_arguments() -> [Arg; 6] {
    let number = |name, help| option(name, "N", help).value_parser(value_parser!(u32).range(..=i64::from(i32::MAX)));
    [
        choice(
            "policy",
            "POLICY",
            &["round-robin", "block", "closest", "kokkos"],
            "How to choose [default: round-robin]",
        ),
        devices("Choose among these visible devices: a map by local rank, or a single one"),
        flag("share", "Let ranks share a device"),
        number("local-rank", "This rank's number on its node [default: the launcher's]"),
        number("local-size", "The number of ranks on this node [default: the launcher's]"),
        option(
            "cpus",
            "CPUS",
            "For closest: this rank's CPUs, as in 0-7,64-71, or all local ranks' parted by ; [default: its affinity]",
        ),
    ]
}
