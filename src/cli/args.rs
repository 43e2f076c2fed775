//! The commands and their arguments, as clap parses them. Options that several commands share are in `options.rs`.
//!
//! The doc comments on clap's structs and fields are the text of `--help`. The man pages and the shell completions in
//! `packaging/share` are generated from them too, so run `make generated` after any change.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};

use super::options::{
    LayerArg, NameParser, NicFilterArg, NodeArgs, PidArg, PlacementArgs, ProbeArg, QueryArgs, RankArgs, RuntimeArg,
    WaitArgs, devices_help, parse_shell,
};
use super::sys::binding::MemoryPolicy;
use crate::model::{Runtime, Shell};
use crate::place::parse_count;

/// The paragraph of the help that explains the two ways of numbering GPUs.
const NUMBERING_HELP: &str = "\
    An ordinal is a GPU's number in the program, once the masks have applied: cuda:0 is ordinal 0.\n\
    An index is its card's place on the node, by PCI address, whatever the masks are.";

/// Shows which GPUs CUDA, HIP, ROCr, Level Zero or SYCL will give a process, in which order and why
#[derive(Parser)]
#[command(
    name = "visdev",
    version,
    args_conflicts_with_subcommands = true,
    after_help = format!(
        "{NUMBERING_HELP}\n\n\
         With no command, visdev lists. With no GPU at hand, try: visdev list --node example:nvidia\n\
         Exit status: 0 for success, 1 for a finding, 2 for bad usage or input."
    )
)]
pub struct Cli {
    #[command(flatten)]
    pub list: ListArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

// With `defer`, clap builds the arguments of the chosen command only. Start-up time matters, since every rank runs
// visdev.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the visible GPUs
    List(ListArgs),
    /// Account for every GPU: what each mask does, why one is missing, and how to fix it
    Explain(ExplainArgs),
    /// Show which GPUs are free, who has the others, and who is waiting
    Status(StatusArgs),
    /// Show which processes see, have open, use and claim which GPUs
    Ps(PsArgs),
    /// Compare the prediction with the real runtime's answer
    Verify(VerifyArgs),
    /// Print shell lines for the plainest masks that give this list, or a part of it
    Env(EnvArgs),
    /// Print this node and its GPU variables as a file for --node
    Capture(CaptureArgs),
    /// Show the links and distances between GPUs and NICs, with NUMA nodes and CPUs
    Topo(TopoArgs),
    /// Print the topology string for a tuning cache
    String(StringArgs),
    /// Show each rank's devices, CPUs, memory and NICs before a job is submitted
    Plan(PlanArgs),
    /// Choose this rank's devices
    Pick(PickArgs),
    /// Bind this rank to its devices, then run a program in visdev's place
    Run(RunArgs),
    /// Check the picks of a whole job, in its output or its logs
    Check(CheckArgs),
    /// Claim devices for the parent process, as Python's visdev.claim() does
    #[command(hide = true)]
    Claim(ClaimArgs),
}

#[derive(Args)]
#[command(after_help = NUMBERING_HELP)]
pub struct ListArgs {
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
    /// Whose view to give; nvidia, amd, rocm and intel work too [default: $VISDEV_RUNTIME, else auto]
    #[arg(long, help_heading = "Node options", display_order = 91)]
    #[arg(value_parser = NameParser::new(&[Runtime::NAMES, &["all"]].concat(), RuntimeChoice::parse))]
    pub runtime: Option<RuntimeChoice>,
    #[command(flatten)]
    pub node: NodeArgs,
    #[command(flatten)]
    pub probe: ProbeArg,
    #[command(flatten)]
    pub process: PidArg,
}

/// The value of `--runtime` for `list`, which is the only command that also accepts `all`.
#[derive(Clone, Copy)]
pub enum RuntimeChoice {
    One(Runtime),
    All,
}

impl RuntimeChoice {
    pub fn parse(text: &str) -> Option<Self> {
        if text.trim().eq_ignore_ascii_case("all") { Some(Self::All) } else { text.parse().ok().map(Self::One) }
    }
}

#[derive(Args)]
#[command(after_help = "It asks the real runtime, unless there is a root, a node file or a --probe mode.\n\
                        Exits with 1 if there is a warning or an error.")]
pub struct ExplainArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub process: PidArg,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "A GPU is free, busy (somebody else is on it), claimed (by your `visdev run`) or unusable.")]
pub struct StatusArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "It starts no runtime. Only root can read other users' processes.")]
pub struct PsArgs {
    /// A folder that stands for /, with the processes in its proc [default: $VISDEV_ROOT]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub root: Option<PathBuf>,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Exits with 1 if they differ, and with 2 if there is no runtime to ask.")]
pub struct VerifyArgs {
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub runtime: RuntimeArg,
    #[command(flatten)]
    pub node: NodeArgs,
}

#[derive(Args)]
#[command(after_help = "Example: eval \"$(visdev env --devices 0-1)\"")]
pub struct EnvArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// Keep only these visible devices, in this order
    #[arg(long, value_name = "LIST", long_help = devices_help("Keep only these visible devices, in this order"))]
    pub devices: Option<String>,
    #[command(flatten)]
    pub layer: LayerArg,
    /// Name the devices by UUID, where the runtime takes one
    #[arg(long)]
    pub uuid: bool,
    /// The shell to print for, by its name or its path [default: sh]
    #[arg(long, conflicts_with = "json")]
    #[arg(value_parser = NameParser::new(&["sh", "bash", "zsh", "ksh", "dash", "csh", "tcsh", "fish"], parse_shell))]
    pub shell: Option<Shell>,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example: visdev capture > node.json")]
pub struct CaptureArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// No effect: a node file is always JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct TopoArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub process: PidArg,
    #[command(flatten)]
    pub nics: NicFilterArg,
    /// Draw the node, as SVG
    #[arg(long, conflicts_with = "json")]
    pub svg: bool,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct StringArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// The process grid, as in 1,1,2,2 or 1.1.2.2 or 1x1x2x2
    #[arg(long, value_name = "SIZES", required = true, action = clap::ArgAction::Set, num_args = 1..)]
    pub grid: Vec<String>,
    /// Print QUDA's own string, byte for byte
    #[arg(long)]
    pub quda: bool,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example: visdev plan --ranks 8 --node node.json\n\
                        Exits with 1 if there is no device, or if ranks would share one.")]
pub struct PlanArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// The number of ranks on the node
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub ranks: u32,
    #[command(flatten)]
    pub placement: PlacementArgs,
    /// The CPUs of each rank, separated by ; as in 0-7;8-15, or one list for all [default: unbound]
    #[arg(long)]
    pub cpus: Option<String>,
    #[command(flatten)]
    pub nics: NicFilterArg,
    /// Draw the ranks on the node, as SVG
    #[arg(long, conflicts_with = "json")]
    pub svg: bool,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Exits with 1 if there is no device to pick, or if ranks would share one.")]
pub struct PickArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub rank: RankArgs,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(
    after_help = "Examples: mpirun visdev run --nic -- ./app\n          visdev run --wait --gpus 2 -- python train.py\n\
                        Exits with 127 if the program is not found, and 126 if it cannot be run."
)]
pub struct RunArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub rank: RankArgs,
    #[command(flatten)]
    pub wait: WaitArgs,
    #[command(flatten)]
    pub layer: LayerArg,
    /// Take memory from the rank's NUMA nodes, by this policy [default: bind]
    #[arg(long, value_name = "POLICY", value_parser = NameParser::<MemoryPolicy>::listing(MemoryPolicy::NAMES))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "bind")]
    pub bind_memory: Option<MemoryPolicy>,
    /// Also point UCX at the rank's nearest NICs, and NCCL at all that are fit for traffic
    #[arg(long)]
    pub nic: bool,
    /// Use the NICs whose names match, in place of the kind with the most bandwidth
    #[arg(long, value_name = "REGEX", requires = "nic")]
    pub nic_filter: Option<String>,
    /// Print the devices, CPUs, memory and NICs that are in force on standard error
    #[arg(long)]
    pub verbose: bool,
    /// Print the binding, the variables and the command, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
#[command(after_help = "Example: srun visdev pick --json | visdev check\n\
                        Exits with 1 if ranks share a device, or if picks are missing or cut.")]
pub struct CheckArgs {
    /// Accept ranks that share devices evenly
    #[arg(long)]
    pub share: bool,
    /// Also fail if a rank has no CPU near its device
    #[arg(long)]
    pub strict: bool,
    /// Check each job or step by itself, as for the logs of a job array
    #[arg(long)]
    pub each_job: bool,
    /// The job's logs, or - [default: the standard input]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct ClaimArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub rank: RankArgs,
    #[command(flatten)]
    pub wait: WaitArgs,
    #[command(flatten)]
    pub layer: LayerArg,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use clap::CommandFactory;
    use clap_complete::Shell;

    use super::Cli;

    /// Asserts that a file in `packaging/share` has the `generated` contents. Under `make generated`, rewrites it
    /// first.
    fn assert_up_to_date(path: &str, generated: &[u8]) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("packaging/share").join(path);
        if std::env::var_os("VISDEV_REGENERATE").is_some() {
            std::fs::write(&path, generated).unwrap();
        }
        let is_current = std::fs::read(&path).is_ok_and(|committed| committed == generated);
        assert!(is_current, "{} is stale: run `make generated`", path.display());
    }

    #[test]
    fn the_man_pages_are_up_to_date() {
        let mut program = Cli::command().disable_help_subcommand(true);
        program.build();
        for command in program.get_subcommands().filter(|command| !command.is_hide_set()).chain([&program]) {
            let page = clap_mangen::Man::new(command.clone()).source("visdev");
            let mut text = Vec::new();
            page.render(&mut text).unwrap();
            assert_up_to_date(&format!("man/man1/{}", page.get_filename()), &text);
        }
    }

    #[test]
    fn the_completions_are_up_to_date() {
        let files = [
            (Shell::Bash, "bash-completion/completions/visdev"),
            (Shell::Zsh, "zsh/site-functions/_visdev"),
            (Shell::Fish, "fish/vendor_completions.d/visdev.fish"),
        ];
        for (shell, path) in files {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "visdev", &mut text);
            assert_up_to_date(path, &text);
        }
    }

    /// `tests/data/interface.txt` lists every flag that has been released, and released flags must keep working.
    #[test]
    fn every_promised_flag_is_there_and_every_flag_is_promised() {
        let mut program = Cli::command().disable_help_flag(true);
        let mut flags = BTreeSet::new();
        program.build();
        for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
            for argument in command.get_arguments() {
                for name in argument.get_long_and_visible_aliases().into_iter().flatten() {
                    let flag = format!("{} --{name}", command.get_name());
                    if argument.get_action().takes_values() {
                        flags.extend(
                            argument.get_possible_values().iter().map(|value| format!("{flag} {}", value.get_name())),
                        );
                        flags.insert(format!("{flag} VALUE"));
                    }
                    if argument.get_num_args().is_some_and(|count| count.min_values() == 0) {
                        flags.insert(flag);
                    }
                }
            }
        }
        let lines = include_str!("../../tests/data/interface.txt").lines().filter(|line| !line.starts_with('#'));
        let promised: BTreeSet<String> = lines.filter_map(|line| Some(line.split_once(" flag ")?.1.into())).collect();
        let gone: Vec<_> = promised.difference(&flags).collect();
        assert!(gone.is_empty(), "released flags have gone or changed: {gone:#?}");
        let new: Vec<_> = flags.difference(&promised).collect();
        assert!(new.is_empty(), "add these flags to tests/data/interface.txt: {new:#?}");
    }
}
