//! The commands and their arguments, as clap parses them. Options that several commands share are in `options.rs`.
//!
//! The doc comments on clap's structs and fields are the text of `--help`. The man pages and the shell completions in
//! `packaging/share` are generated from them too, so run `make generated` after any change.
//!
//! `-h` prints only the first paragraph of each doc comment, and leaves out the options with `hide_short_help`.
//! `--help` and the man pages have everything. clap is built without text wrapping, so a text of several lines needs
//! `verbatim_doc_comment`, which keeps its line breaks. Headings are printed in the order of their first options, so
//! the order of the fields matters.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};

use super::options::{
    CPUS_HEADING, GPUS_HEADING, LIST_SYNTAX_HELP, LayerArg, NIC_FILTER_HELP, NODE_HEADING, NameParser, NicFilterArg,
    NodeArgs, PidArg, PlacementArgs, ProbeArg, QueryArgs, RUNTIME_MEANINGS, RankArgs, RuntimeArg, WaitArgs,
    parse_shell,
};
use super::sys::binding::MemoryPolicy;
use crate::model::{Runtime, Shell};
use crate::place::parse_count;

/// Predicts which GPUs a program will see, and gives each program or MPI rank a GPU of its own
#[derive(Parser)]
#[command(name = "visdev", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "\
Without a command, visdev runs `list`. For details and examples, run `visdev COMMAND --help`.
To try visdev on a machine with no GPU, first run: export VISDEV_NODE=example:nvidia")]
#[command(after_long_help = "\
Exit status: 0 for success, 1 if visdev finds a problem or refuses, 2 for bad usage or input.

Without a command, visdev runs `list`. For details and examples, run `visdev COMMAND --help`.
To try visdev on a machine with no GPU, first run: export VISDEV_NODE=example:nvidia

Examples:
  visdev explain                   # find out why a GPU is missing
  visdev run --wait -- ./app       # wait for a free GPU, and run a program on it
  mpirun -n 4 visdev run -- ./app  # give each of 4 ranks its own GPU")]
pub struct Cli {
    #[command(flatten)]
    pub list: ListArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

// The commonest commands come first. With `defer`, clap builds the arguments of the chosen command only. Start-up time
// matters, since every rank runs visdev.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the GPUs that a program will see
    ///
    /// The list takes into account the masks, which are environment variables such as
    /// CUDA_VISIBLE_DEVICES that hide or reorder GPUs. Each GPU has two numbers:
    ///   ORDINAL  its device number in the program, as in cuda:0 or cudaSetDevice(0)
    ///   INDEX    its card's position on the node, by PCI address; no mask changes the index
    #[command(verbatim_doc_comment)]
    List(ListArgs),
    /// Explain why each GPU is visible or missing, and how to fix a problem
    ///
    /// Shows the effect of each mask, which is an environment variable such as
    /// CUDA_VISIBLE_DEVICES. This command also asks the real runtime (CUDA, HIP or Level Zero)
    /// for its GPUs, unless you pass --node, --root or another --probe mode.
    #[command(verbatim_doc_comment)]
    Explain(ExplainArgs),
    /// Run a program, or each rank of a job, on a GPU of its own
    ///
    /// Chooses a free GPU, hides the other GPUs, and starts the program, which sees its GPU as
    /// device 0. visdev claims (reserves) the GPU until the program ends, so that other
    /// `visdev run` commands avoid that GPU.
    ///
    /// In a parallel job, put `visdev run` after the launcher, such as srun or mpirun.
    #[command(verbatim_doc_comment)]
    Run(RunArgs),
    /// Show which GPUs are free, who uses the others, and your waiting programs
    ///
    /// Each GPU is in one of these states:
    ///   free      visdev has found no claim and no process on the GPU
    ///   claimed   one of your `visdev run` commands has reserved the GPU
    ///   busy      another program is using the GPU, or the GPU is reserved for another user
    ///             or for a rank that has not started yet
    ///   unusable  the GPU has fallen off the PCI bus, or is in MIG mode with no instance
    #[command(verbatim_doc_comment)]
    Status(StatusArgs),
    /// List the processes that use GPUs
    ///
    /// For each process, shows which GPUs the process can see, has open, is using and has
    /// claimed with `visdev run`. This command starts no GPU runtime. Only root can read other
    /// users' processes.
    #[command(verbatim_doc_comment)]
    Ps(PsArgs),
    /// Print shell commands that select GPUs
    ///
    /// The commands set and unset environment variables such as CUDA_VISIBLE_DEVICES, so that
    /// programs see only the GPUs that --devices names. Without --devices, the commands select
    /// the GPUs that are visible now, with the simplest possible variables.
    ///
    /// To apply the commands to your shell, pass them to `eval`. If visdev fails, it prints
    /// `false;`, so that the `eval` fails too.
    #[command(verbatim_doc_comment)]
    Env(EnvArgs),
    /// Show how GPUs, NICs, NUMA nodes and CPUs are connected
    Topo(TopoArgs),
    /// Show in advance which GPUs, CPUs, memory and NICs each rank would get
    ///
    /// Shows what `visdev run` would do for the ranks of one idle node, and starts nothing. On a
    /// login node, pass --node with a file that `visdev capture` wrote on a compute node.
    #[command(verbatim_doc_comment)]
    Plan(PlanArgs),
    /// Choose the GPUs for this rank and print them, without running a program
    ///
    /// Chooses GPUs as `visdev run` does, but claims (reserves) nothing. The result is called a
    /// pick. To test a job's settings, start this command with the job's launcher.
    #[command(verbatim_doc_comment)]
    Pick(PickArgs),
    /// Check from a job's output that no two ranks share a GPU
    ///
    /// Reads the lines (picks) that `visdev pick --json` has printed for the job's ranks, and
    /// ignores all other output.
    #[command(verbatim_doc_comment)]
    Check(CheckArgs),
    /// Compare visdev's prediction with the GPUs that the real runtime reports
    ///
    /// visdev normally predicts the list of GPUs from the kernel's files. This command also
    /// starts the runtime (such as CUDA) in a child process, and prints both lists.
    #[command(verbatim_doc_comment)]
    Verify(VerifyArgs),
    /// Record this node in a file, for use with --node on another machine
    ///
    /// Prints a node file, which is JSON with the node's hardware and the environment variables
    /// that affect GPUs.
    #[command(verbatim_doc_comment)]
    Capture(CaptureArgs),
    /// Print a key for an autotuning cache, from a process grid and the order of the GPUs
    String(StringArgs),
    /// Claim devices for the parent process, as Python's visdev.claim() does
    #[command(hide = true)]
    Claim(ClaimArgs),
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev list                           # the GPUs that are visible in this shell
  CUDA_VISIBLE_DEVICES=3,1 visdev list  # the effect of a mask
  visdev list --node example:amd        # an example node, which needs no GPU")]
pub struct ListArgs {
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
    /// The GPU runtime that the program uses [default: $VISDEV_RUNTIME, or auto]
    #[arg(long, help_heading = GPUS_HEADING)]
    #[arg(value_parser = NameParser::new(&[Runtime::NAMES, &["all"]].concat(), RuntimeChoice::parse)
        .with_meanings(RUNTIME_MEANINGS))]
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
#[command(after_long_help = "\
Exits with 1 if there is a warning or an error.

Examples:
  visdev explain                           # check the settings of this shell
  CUDA_VISIBLE_DEVICES=0,7 visdev explain  # check a mask")]
pub struct ExplainArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub process: PidArg,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev status        # show the state of each GPU
  watch visdev status  # follow the queue")]
pub struct StatusArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev ps         # print a table
  visdev ps --json  # print the same data for a script")]
pub struct PsArgs {
    /// Read /proc, /sys and /dev under this directory instead of / [default: $VISDEV_ROOT]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = NODE_HEADING)]
    pub root: Option<PathBuf>,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Exits with 1 if the two lists differ, and with 2 if no runtime answers.")]
pub struct VerifyArgs {
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub runtime: RuntimeArg,
    #[command(flatten)]
    pub node: NodeArgs,
}

const ENV_DEVICES_HELP: &str = "Select these GPUs, in this order, as in 0,2 [default: all visible GPUs]";

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  eval \"$(visdev env --devices 0,1)\" || exit  # use the first two visible GPUs
  visdev env --devices 2 --uuid               # select GPU 2 by its UUID
  visdev env --devices 1,0 --shell fish       # print commands for the fish shell")]
pub struct EnvArgs {
    #[arg(long, value_name = "LIST", help_heading = GPUS_HEADING)]
    #[arg(help = ENV_DEVICES_HELP, long_help = format!("{ENV_DEVICES_HELP}\n\n{LIST_SYNTAX_HELP}"))]
    pub devices: Option<String>,
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub layer: LayerArg,
    /// Write UUIDs instead of numbers, if the runtime accepts UUIDs
    #[arg(long)]
    pub uuid: bool,
    /// The name or path of your shell [default: sh]
    #[arg(long, conflicts_with = "json")]
    #[arg(value_parser = NameParser::new(&["sh", "bash", "zsh", "ksh", "dash", "csh", "tcsh", "fish"], parse_shell))]
    pub shell: Option<Shell>,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev capture > node.json              # on a compute node
  visdev plan --ranks 4 --node node.json  # later, on any machine")]
pub struct CaptureArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// Has no effect, because a node file is always JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev topo                   # print a table of links and distances
  visdev topo --svg > topo.svg  # draw the node")]
pub struct TopoArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub process: PidArg,
    #[command(flatten)]
    pub nics: NicFilterArg,
    /// Print a picture of the node, in SVG format
    #[arg(long, conflicts_with = "json")]
    pub svg: bool,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Examples:
  visdev string --grid 1,1,2,2         # prints ,topo=1x1x2x2,order=0:1:2:3 with 4 GPUs
  visdev string --grid 1,1,2,2 --quda  # the format of the QUDA library")]
pub struct StringArgs {
    #[command(flatten)]
    pub query: QueryArgs,
    /// The number of processes in each dimension, as in 1,1,2,2 or 1.1.2.2 or 1x1x2x2
    #[arg(long, value_name = "SIZES", required = true, action = clap::ArgAction::Set, num_args = 1..)]
    pub grid: Vec<String>,
    /// Print exactly the string that the QUDA library uses, so that its caches stay valid
    #[arg(long)]
    pub quda: bool,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Exits with 1 if there is no GPU, or if ranks would share a GPU without --share.

Examples:
  visdev plan --ranks 4 --node node.json  # 4 ranks on a recorded node
  visdev plan --ranks 2 --gpus 2          # 2 ranks with 2 GPUs each
  visdev plan --ranks 8 --share           # more ranks than GPUs")]
pub struct PlanArgs {
    /// The number of ranks on one node
    #[arg(long, short = 'n', value_name = "N", value_parser = parse_count)]
    pub ranks: u32,
    #[command(flatten)]
    pub placement: PlacementArgs,
    /// The CPUs that the ranks may use [default: the ranks are not bound]
    ///
    /// Give one list for all ranks, as in 0-15, or one list for each rank, as in '0-7;8-15'.
    #[arg(long, verbatim_doc_comment, help_heading = CPUS_HEADING)]
    pub cpus: Option<String>,
    #[command(flatten)]
    pub nics: NicFilterArg,
    #[command(flatten)]
    pub query: QueryArgs,
    /// Print a picture of the node and its ranks, in SVG format
    #[arg(long, conflicts_with = "json")]
    pub svg: bool,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
Exits with 1 if no GPU is available, or if ranks would share a GPU without --share.

Examples:
  mpirun -n 4 visdev pick                        # show each rank's GPU
  mpirun -n 4 visdev pick --json | visdev check  # check the whole job
  visdev pick --local-rank 1 --local-size 4      # one rank, without a launcher")]
pub struct PickArgs {
    #[command(flatten)]
    pub rank: RankArgs,
    #[command(flatten)]
    pub query: QueryArgs,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_long_help = "\
The exit status is that of the program. If the program does not start, the status is 1 if visdev
refuses (as when too few GPUs are left), 2 for bad usage or input, 126 if the program cannot be
executed, and 127 if the program is not found.

Examples:
  visdev run -- ./app                                # run on a free GPU
  visdev run --wait --gpus 2 -- python3 train.py     # wait for 2 free GPUs
  mpirun -n 4 visdev run --bind-cpus --nic -- ./app  # a GPU, CPUs and NICs for each rank")]
pub struct RunArgs {
    #[command(flatten)]
    pub rank: RankArgs,
    #[command(flatten)]
    pub wait: WaitArgs,
    #[command(flatten)]
    pub query: QueryArgs,
    #[command(flatten)]
    pub layer: LayerArg,
    /// Bind the program's memory to the rank's NUMA nodes
    ///
    /// A policy must follow an `=`, as in --bind-memory=preferred.
    #[arg(long, value_name = "POLICY", verbatim_doc_comment, help_heading = CPUS_HEADING, display_order = 0)]
    #[arg(value_parser = NameParser::<MemoryPolicy>::listing(MemoryPolicy::NAMES).with_meanings(&[
        ("bind", "use only the rank's NUMA nodes (the policy if none is given)"),
        ("preferred", "use other NUMA nodes too, when the rank's nodes are full"),
        ("interleave", "spread the pages evenly over the rank's NUMA nodes"),
    ]))]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "bind")]
    pub bind_memory: Option<MemoryPolicy>,
    /// Select the network cards (NICs) nearest to the rank's GPUs
    ///
    /// Sets UCX_NET_DEVICES to the nearest usable NICs. Sets NCCL_IB_HCA to all usable NICs,
    /// because NCCL needs the same list on every rank. A variable that is already set is kept.
    #[arg(long, verbatim_doc_comment, help_heading = CPUS_HEADING, display_order = 0)]
    pub nic: bool,
    #[arg(long, value_name = "REGEX", requires = "nic", help_heading = CPUS_HEADING, hide_short_help = true)]
    #[arg(help = "With --nic, use only the NICs whose names match")]
    #[arg(long_help = format!("{NIC_FILTER_HELP}\nThis option needs --nic."))]
    pub nic_filter: Option<String>,
    /// Print the program's GPUs, CPUs, memory and NICs on standard error
    #[arg(long)]
    pub verbose: bool,
    /// Print what would be done, as a shell script, and run nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The program to run, and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
#[command(after_long_help = "\
Exits with 1 if ranks share a GPU, or if some ranks' picks are missing or damaged.

Examples:
  mpirun -n 4 visdev pick --json | visdev check  # check a launcher's settings
  visdev check job.log                           # check a finished job
  visdev check --each-job slurm-*.out            # check the jobs of a job array")]
pub struct CheckArgs {
    /// Allow ranks to share GPUs, if they share the GPUs evenly
    #[arg(long)]
    pub share: bool,
    /// Also fail if a rank has no CPU near its GPU
    #[arg(long)]
    pub strict: bool,
    /// Check each job or job step separately, for jobs that ran at different times
    #[arg(long)]
    pub each_job: bool,
    /// The files with the job's output, or - for standard input [default: standard input]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Print the result as one line of JSON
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
