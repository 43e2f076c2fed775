//! One function for each command, except `run`, which has a file of its own.
//!
//! Each function converts the command's arguments, calls the library, and prints text or JSON. With text, the notes go
//! to standard error through [`warn`], whose second argument lists the informational notes that matter for that
//! command.

use std::fs::File;
use std::io::{IsTerminal, stdin, stdout};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};

use serde::Serialize;

use super::args::{
    CaptureArgs, CheckArgs, ClaimArgs, EnvArgs, ExplainArgs, ListArgs, PickArgs, PlanArgs, PsArgs, RuntimeChoice,
    StatusArgs, StringArgs, TopoArgs, VerifyArgs,
};
use super::check::{PickLog, Rules, evaluate, evaluate_each_job};
use super::diagnosis::{Verification, exclusive_mode_note, missing_gpu_notes};
use super::gpu_health::GpuHealth;
use super::options::parse_grid;
use super::picture;
use super::placement::{self, Action};
use super::print::{ExitStatus, Failure, notes_with_fixes, print, print_json, warn};
use super::process_view::query_for_pid;
use super::ps::ProcessTable;
use super::status::GpuStatus;
use super::summary::{heading, pick_json_line, pick_summary};
use super::sys::process::parent_id;
use super::warning::Warning;
use crate::files::NODE_VARIABLE;
use crate::list::List;
use crate::model::{Change, Code, Device, Note, Selector, Severity, pattern};
use crate::output::json::FORMAT_VERSION;
use crate::output::table::DistanceMatrix;
use crate::place::{PickOptions, parse_cpus};
use crate::probe::Probe;
use crate::query::Query;

pub fn list(args: ListArgs) -> Result<ExitStatus, Failure> {
    let query = Query { probe: args.probe.probe, ..args.node.query()? };
    let pid = args.process.pid;
    // The library reads `VISDEV_RUNTIME` itself, but only this command can honour the value `all`.
    let choice_from_env = || RuntimeChoice::parse(&std::env::var("VISDEV_RUNTIME").ok()?);
    let lists = match args.runtime {
        Some(RuntimeChoice::One(runtime)) => vec![query_for_pid(query.runtime(runtime), pid)?.run()?],
        Some(RuntimeChoice::All) => list_all_vendors(query, pid)?,
        None if matches!(choice_from_env(), Some(RuntimeChoice::All)) => list_all_vendors(query, pid)?,
        None => vec![query_for_pid(query, pid)?.run()?],
    };
    // The notes about other vendors' GPUs are needless when those GPUs are listed too.
    let info_codes: &[Code] = match lists.len() {
        1 => &[Code::OTHER_PROCESS, Code::OTHER_VENDOR, Code::OTHER_DEVICES],
        _ => &[Code::OTHER_PROCESS],
    };
    for (position, list) in lists.iter().enumerate() {
        if args.json {
            print_json(list)?;
        } else {
            let separator = if position == 0 { "" } else { "\n" };
            // A list from `--node` says so below the table. For `VISDEV_NODE`, `warn` prints that note.
            let replay_note =
                list.notes().iter().find(|note| note.code == Code::REPLAY && list.node_variable.is_none());
            let footer = replay_note.map_or(String::new(), |note| format!("({})\n", note.message()));
            print(format_args!("{separator}{}\n{list}{footer}", heading(list)))?;
            warn(list.notes(), info_codes);
        }
    }
    Ok(ExitStatus::Success)
}

/// Returns one list for each vendor on the node, for this process or for the process `pid`.
fn list_all_vendors(query: Query, pid: Option<u32>) -> crate::Result<Vec<List>> {
    if pid.is_none() {
        return query.run_all();
    }
    // The caller's own lists only tell which runtimes to ask about.
    let own_lists = Query { ignores_node_variable: true, ..query.clone() }.probe(Probe::Never).run_all()?;
    own_lists.iter().map(|list| query_for_pid(query.clone().runtime(list.runtime), pid)?.run()).collect()
}

pub fn explain(args: ExplainArgs) -> Result<ExitStatus, Failure> {
    let query = query_for_pid(Query { prefers_runtime: true, ..args.query.query()? }, args.process.pid)?;
    let list = query.run()?;
    let mut findings = missing_gpu_notes(&query, &list)?;
    findings.extend(exclusive_mode_note(&list));
    let mut explanation = list.explain().color(wants_color());
    explanation.extra_notes = &findings;
    if args.json {
        print_json(&explanation)?;
    } else {
        print(explanation)?;
    }
    Ok(ExitStatus::finding_if(explanation.notes().iter().any(Note::is_problem)))
}

/// Returns whether to print in colour: only to a capable terminal, and not if `NO_COLOR` has a value.
fn wants_color() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

pub fn status(args: StatusArgs) -> Result<ExitStatus, Failure> {
    let list = args.query.query()?.run()?;
    let status = GpuStatus::read(&list);
    if args.json {
        print_json(&status)?;
    } else {
        print(format_args!("{}\n{status}", heading(&list)))?;
        warn(&status.notes, &[Code::REPLAY]);
    }
    Ok(ExitStatus::Success)
}

pub fn ps(args: PsArgs) -> Result<ExitStatus, Failure> {
    let table = ProcessTable::read(args.root)?;
    if args.json {
        print_json(&table)?;
    } else {
        print(table)?;
    }
    if std::env::var_os(NODE_VARIABLE).is_some_and(|value| !value.is_empty()) {
        let message =
            "`ps` ignores VISDEV_NODE and shows only real GPUs; `visdev status` shows the claims on that node";
        warn([&Note::info(Code::REPLAY, message)], &[Code::REPLAY]);
    }
    Ok(ExitStatus::Success)
}

pub fn verify(args: VerifyArgs) -> Result<ExitStatus, Failure> {
    let query = Query { runtime: args.runtime.runtime, ..args.node.query()? };
    let predicted = query.clone().probe(Probe::Never).run()?;
    let query = query.probe(Probe::Always);
    let probed = query.run()?;
    let verification = Verification::new(&predicted, &probed, &query)?;
    if args.json {
        print_json(&verification)?;
    } else {
        print(&verification)?;
        let errors = probed.notes().iter().filter(|note| note.severity() == Severity::Error);
        warn(errors.chain(&verification.faults), &[Code::GPU_MISSING]);
    }
    Ok(ExitStatus::finding_if(!verification.agree))
}

/// The JSON of `visdev env` and `visdev claim`.
#[derive(Serialize)]
struct EnvJson<'a> {
    format: u32,
    #[serde(flatten)]
    change: &'a Change,
    notes: &'a [Note],
}

pub fn env(args: EnvArgs) -> Result<ExitStatus, Failure> {
    let selectors = args.devices.as_deref().map(Selector::parse_list).transpose()?;
    let list = Query { layer: args.layer.layer, ..args.query.query()? }.run()?;
    let ordinals: Vec<usize> = match selectors {
        Some(selectors) => {
            let mut ordinals = Vec::new();
            for selector in &selectors {
                ordinals.extend(list.find_all(selector)?.into_iter().map(Device::ordinal));
            }
            ordinals
        }
        None => (0..list.len()).collect(),
    };
    let change = if args.uuid { list.narrow_by_uuid(&ordinals)? } else { list.narrow(&ordinals)? };
    if args.json {
        print_json(&EnvJson { format: FORMAT_VERSION, change: &change, notes: change.notes() })?;
    } else {
        print(change.script(args.shell.unwrap_or_default()))?;
    }
    // The printed masks reproduce the current list, even if a faulty mask gave that list. So report the fault too.
    warn(list.notes().iter().chain(change.notes()), &[]);
    Ok(ExitStatus::Success)
}

pub fn capture(args: CaptureArgs) -> Result<ExitStatus, Failure> {
    print(args.query.query()?.capture()?.to_json() + "\n")?;
    Ok(ExitStatus::Success)
}

pub fn topo(args: TopoArgs) -> Result<ExitStatus, Failure> {
    let query = Query { nic_filter: args.nics.nic_filter.map(pattern::validate), ..args.query.query()? };
    let list = query_for_pid(query, args.process.pid)?.run()?;
    let locality = list.locality()?;
    let links = list.all_links();
    let matrix = DistanceMatrix { locality, links: &links.by_ordinal, note: links.note.as_ref() };
    if args.json {
        print_json(&matrix)?;
    } else {
        print(if args.svg { picture::draw(&list, None)? } else { format!("{}\n{matrix}", heading(&list)) })?;
        let info_codes = [Code::REPLAY, Code::OTHER_PROCESS, Code::FLAT_TOPOLOGY, Code::NO_NIC, Code::LINKS_UNKNOWN];
        warn(matrix.notes(), &info_codes);
    }
    Ok(ExitStatus::Success)
}

/// The JSON of `visdev string`.
#[derive(Serialize)]
struct StringJson<'a> {
    format: u32,
    string: &'a str,
}

pub fn string(args: StringArgs) -> Result<ExitStatus, Failure> {
    let grid = parse_grid(&args.grid.join(" "))?;
    let list = args.query.query()?.run()?;
    let string = if args.quda { list.quda_topology_string(&grid)? } else { list.topology_string(&grid)? };
    if args.json {
        print_json(&StringJson { format: FORMAT_VERSION, string: &string })?;
    } else {
        print(string + "\n")?;
    }
    warn(list.notes(), &[]);
    Ok(ExitStatus::Success)
}

pub fn plan(args: PlanArgs) -> Result<ExitStatus, Failure> {
    let options = PickOptions { cpus: args.cpus.as_deref().map(parse_cpus), ..args.placement.pick_options()? };
    let list = Query { nic_filter: args.nics.nic_filter.map(pattern::validate), ..args.query.query()? }.run()?;
    if list.is_empty()
        && list.node.vendors.is_empty()
        && list.node.files_show_all_gpus()
        && options.devices_per_rank != Some(0)
    {
        let message = "cannot make a plan, because this node has no GPU, as is usual for a login node\n\
                       run `visdev capture > node.json` on a compute node and pass --node node.json, \
                       or try --node example:nvidia";
        return Err(Failure { status: ExitStatus::Finding, message: message.into() });
    }
    // A plan assumes an idle node, so it ignores claims and running programs. It still avoids GPUs that do not work.
    let mut health_notes = Vec::new();
    let result = list.preview(args.ranks, &options, |offers| {
        let health = GpuHealth::read(&list, offers);
        health_notes = health.warnings(offers).iter().map(Warning::to_note).collect();
        health.idle_states()
    });
    let mut plan = result.inspect_err(|_| warn(notes_with_fixes(&list).chain(&health_notes), &[]))?;
    plan.notes.extend(health_notes);
    if args.json {
        print_json(&plan)?;
    } else {
        print(if args.svg { picture::draw(&list, Some(&plan))? } else { format!("{}\n{plan}", heading(&list)) })?;
        warn(plan.notes(), &[Code::REPLAY, Code::FEW_CPUS, Code::FLAT_TOPOLOGY]);
    }
    Ok(ExitStatus::Success)
}

pub fn pick(args: PickArgs) -> Result<ExitStatus, Failure> {
    let options = args.rank.pick_options()?;
    let list = args.query.query()?.run()?;
    let (pick, _) = placement::pick(&list, &options, args.rank.meeting_options(), Action::Pick)
        .inspect_err(|_| warn(notes_with_fixes(&list), &[]))?;
    if args.json {
        let (line, notes_left_out) = pick_json_line(&list, &pick)?;
        print(line)?;
        warn(notes_left_out, &[]);
    } else {
        print(pick_summary(&pick) + "\n")?;
        warn(pick.notes(), &[Code::NO_LAUNCHER, Code::MAY_SHARE, Code::PEERS_HIDDEN]);
    }
    Ok(ExitStatus::Success)
}

pub fn check(args: CheckArgs) -> Result<ExitStatus, Failure> {
    let mut log = PickLog::default();
    if args.files.is_empty() {
        if stdin().is_terminal() {
            let advice =
                "no input to check; pass log files, or use a pipe, as in: srun visdev pick --json | visdev check";
            return Err(Failure::bad_input(advice));
        }
        log.read(None, stdin())?;
    }
    for path in &args.files {
        if path == Path::new("-") {
            log.read(None, stdin())?;
        } else {
            let name = path.to_string_lossy();
            log.read(Some(&name), File::open(path).map_err(|error| Failure::bad_input(format!("{name}: {error}")))?)?;
        }
    }
    let rules = Rules { may_share: args.share, is_strict: args.strict };
    let verdicts = if args.each_job { evaluate_each_job(log, rules) } else { vec![evaluate(log, rules)] };
    for (position, verdict) in verdicts.iter().enumerate() {
        if args.json {
            print_json(verdict)?;
        } else if args.each_job {
            print(format_args!("{}{}\n{verdict}", if position == 0 { "" } else { "\n" }, verdict.job_heading()))?;
        } else {
            print(verdict)?;
        }
    }
    Ok(ExitStatus::finding_if(verdicts.iter().any(|verdict| !verdict.ok)))
}

/// `visdev claim`, the hidden command behind Python's `visdev.claim()`. It claims devices for its parent process.
///
/// The command prints one line of JSON, as `visdev env --json` does, with the variables that the parent should set. It
/// then waits on its standard input. If a line arrives, the command releases the devices. If the input ends first, the
/// claim stays until the parent exits. A line or the end of the input also cancels a wait in the queue.
pub fn claim(args: ClaimArgs) -> Result<ExitStatus, Failure> {
    // The thread sends one message: true for a line, and false for the end of the input.
    let (sender, got_line) = mpsc::channel();
    std::thread::spawn(move || sender.send(stdin().lines().next().is_some()));

    let options = args.rank.pick_options()?;
    let list = Query { layer: args.layer.layer, ..args.query.query()? }.run()?;
    let sleep = |time| got_line.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    let action = Action::Claim { holder_pid: parent_id(), wait: args.wait.wait_options(&sleep) };
    let (pick, mut claim) = placement::pick(&list, &options, args.rank.meeting_options(), action)?;

    let printed = list.bind(&pick, options.bind.unwrap_or_default()).map_err(Failure::from).and_then(|change| {
        let notes = [pick.notes(), change.notes()].concat();
        print_json(&EnvJson { format: FORMAT_VERSION, change: &change.then(claim.variables()), notes: &notes })
    });
    // A parent that was never told about its devices must not keep them.
    if printed.is_err() || got_line.recv() == Ok(true) {
        claim.release();
    }
    printed.map(|()| ExitStatus::Success)
}
