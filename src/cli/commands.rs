//! Each command converts its arguments, calls the library and prints. `run` and `claim` do more, and have files
//! of their own.

use std::fs::File;
use std::io::{IsTerminal, stdin, stdout};
use std::path::Path;

use serde::Serialize;

use super::args::{
    CaptureArgs, CheckArgs, EnvArgs, ExplainArgs, ListArgs, PickArgs, PlanArgs, PsArgs, Runtimes, StatusArgs,
    StringArgs, TopoArgs, VerifyArgs,
};
use super::check::{Job, Rules, judge};
use super::gpu_use::Health;
use super::pick_line::pick_line;
use super::placement::{self, Action, Warning, health_warnings};
use super::print::{Failure, Status, print, print_json, warn};
use super::processes::{asking_about, survey};
use super::status::GpuStatus;
use super::summary::{heading, pick_summary};
use super::verification::Verification;
use super::words::parse_grid;
use super::{missing, picture};
use crate::list::List;
use crate::model::{Change, Code, Device, Note, Selector, Severity, pattern};
use crate::output::json::FORMAT;
use crate::output::table::Matrix;
use crate::place::{PickOptions, parse_cpus};
use crate::probe::Probe;
use crate::query::Query;

pub fn list(args: ListArgs) -> Result<Status, Failure> {
    let query = Query { probe: args.probe.probe, ..args.node.query()? };
    let by_variable = || Runtimes::parse(&std::env::var("VISDEV_RUNTIME").ok()?);
    let lists = match args.runtime {
        Some(Runtimes::One(runtime)) => vec![asking_about(query.runtime(runtime), args.process.pid)?.run()?],
        Some(Runtimes::All) => every_vendors_list(query, args.process.pid)?,
        None if matches!(by_variable(), Some(Runtimes::All)) => every_vendors_list(query, args.process.pid)?,
        None => vec![asking_about(query, args.process.pid)?.run()?],
    };
    for (position, list) in lists.iter().enumerate() {
        if args.json {
            print_json(list)?;
        } else {
            let replay = list.notes().iter().find(|note| note.code == Code::REPLAY);
            let replay = replay.map_or(String::new(), |note| format!("({})\n", note.message()));
            print(format_args!("{}{}\n{list}{replay}", if position == 0 { "" } else { "\n" }, heading(list)))?;
            warn(
                list.notes(),
                if lists.len() == 1 {
                    &[Code::OTHER_PROCESS, Code::OTHER_VENDOR, Code::OTHER_DEVICES]
                } else {
                    &[Code::OTHER_PROCESS]
                },
            );
        }
    }
    Ok(Status::Success)
}

fn every_vendors_list(query: Query, process: Option<u32>) -> crate::Result<Vec<List>> {
    if process.is_none() {
        return query.run_all();
    }
    let own = query.clone().probe(Probe::Never).run_all()?;
    own.iter().map(|list| asking_about(query.clone().runtime(list.runtime), process)?.run()).collect()
}

pub fn explain(args: ExplainArgs) -> Result<Status, Failure> {
    let query = asking_about(Query { prefers_runtime: true, ..args.query.query()? }, args.process.pid)?;
    let list = query.run()?;
    let mut findings = missing::notes(&query, &list)?;
    findings.extend(missing::exclusive_gpus(&list));
    let mut explanation = list.explain().color(wants_color());
    explanation.findings = &findings;
    if args.json {
        print_json(&explanation)?;
    } else {
        print(explanation)?;
    }
    Ok(Status::finding_if(explanation.notes().iter().any(Note::is_problem)))
}

fn wants_color() -> bool {
    let variable = |name| std::env::var_os(name).unwrap_or_default();
    stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
}

pub fn status(args: StatusArgs) -> Result<Status, Failure> {
    let list = args.query.query()?.run()?;
    let status = GpuStatus::read(&list);
    if args.json {
        print_json(&status)?;
    } else {
        print(format_args!("{}\n{status}", heading(&list)))?;
        warn(&status.notes, &[Code::REPLAY]);
    }
    Ok(Status::Success)
}

pub fn ps(args: PsArgs) -> Result<Status, Failure> {
    let survey = survey(args.root)?;
    if args.json {
        print_json(&survey)?;
    } else {
        print(survey)?;
    }
    Ok(Status::Success)
}

pub fn verify(args: VerifyArgs) -> Result<Status, Failure> {
    let query = Query { runtime: args.runtime.runtime, ..args.node.query()? };
    let predicted = query.clone().probe(Probe::Never).run()?;
    let query = query.probe(Probe::Always);
    let probed = query.run()?;
    let verification = Verification::new(&predicted, &probed, || missing::notes(&query, &probed))?;
    if args.json {
        print_json(&verification)?;
    } else {
        print(&verification)?;
        let errors = probed.notes().iter().filter(|note| note.severity() == Severity::Error);
        warn(errors.chain(&verification.ailments), &[Code::GPU_MISSING]);
    }
    Ok(Status::finding_if(!verification.agree))
}

#[derive(Serialize)]
pub struct EnvJson<'a> {
    pub format: u32,
    #[serde(flatten)]
    pub change: &'a Change,
    pub notes: &'a [Note],
}

pub fn env(args: EnvArgs) -> Result<Status, Failure> {
    let selectors = args.devices.as_deref().map(Selector::parse_list).transpose()?;
    let list = Query { layer: args.layer.layer, ..args.query.query()? }.run()?;
    let ordinals: Vec<usize> = match selectors {
        Some(selectors) => {
            let found: Vec<Vec<&Device>> =
                selectors.iter().map(|selector| list.find_all(selector)).collect::<Result<_, _>>()?;
            found.into_iter().flatten().map(Device::ordinal).collect()
        }
        None => (0..list.len()).collect(),
    };
    let change = if args.uuid { list.narrow_by_uuid(&ordinals)? } else { list.narrow(&ordinals)? };
    if args.json {
        print_json(&EnvJson { format: FORMAT, change: &change, notes: change.notes() })?;
    } else {
        print(change.script(args.shell.unwrap_or_default()))?;
    }
    // The normal form keeps the list that a faulty mask gave, so its user should hear of the fault.
    warn(list.notes().iter().chain(change.notes()), &[]);
    Ok(Status::Success)
}

pub fn capture(args: CaptureArgs) -> Result<Status, Failure> {
    print(args.query.query()?.capture()?.to_json() + "\n")?;
    Ok(Status::Success)
}

pub fn topo(args: TopoArgs) -> Result<Status, Failure> {
    let query = Query { nic_filter: args.nics.nic_filter.map(pattern::checked), ..args.query.query()? };
    let list = asking_about(query, args.process.pid)?.run()?;
    let (locality, links) = (list.locality()?, list.all_links());
    let matrix = Matrix { locality, links: &links.by_ordinal, note: links.note.as_ref() };
    if args.json {
        print_json(&matrix)?;
    } else {
        print(if args.svg { picture::draw(&list, None)? } else { format!("{}\n{matrix}", heading(&list)) })?;
        let remarks = [Code::REPLAY, Code::OTHER_PROCESS, Code::FLAT_TOPOLOGY, Code::NO_NIC, Code::LINKS_UNKNOWN];
        warn(matrix.notes(), &remarks);
    }
    Ok(Status::Success)
}

#[derive(Serialize)]
struct StringJson<'a> {
    format: u32,
    string: &'a str,
}

pub fn string(args: StringArgs) -> Result<Status, Failure> {
    let grid = parse_grid(&args.grid.join(" "))?;
    let list = args.query.query()?.run()?;
    let string = if args.quda { list.quda_topology_string(&grid)? } else { list.topology_string(&grid)? };
    if args.json {
        print_json(&StringJson { format: FORMAT, string: &string })?;
    } else {
        print(string + "\n")?;
    }
    warn(list.notes(), &[]);
    Ok(Status::Success)
}

pub fn plan(args: PlanArgs) -> Result<Status, Failure> {
    let options = PickOptions { cpus: args.cpus.as_deref().map(parse_cpus), ..args.placement.options()? };
    let list = Query { nic_filter: args.nics.nic_filter.map(pattern::checked), ..args.query.query()? }.run()?;
    let mut warnings = Vec::new();
    let mut plan = list
        .preview(args.ranks, &options, |offers| {
            let health = Health::read(&list, offers);
            warnings = health_warnings(&health, offers);
            health.states()
        })
        .inspect_err(|_| warn(&Vec::from_iter(warnings.iter().map(Warning::note)), &[]))?;
    plan.notes.extend(warnings.iter().map(Warning::note));
    if args.json {
        print_json(&plan)?;
    } else {
        print(if args.svg { picture::draw(&list, Some(&plan))? } else { format!("{}\n{plan}", heading(&list)) })?;
        warn(plan.notes(), &[Code::REPLAY, Code::FEW_CPUS, Code::FLAT_TOPOLOGY]);
    }
    Ok(Status::Success)
}

pub fn pick(args: PickArgs) -> Result<Status, Failure> {
    let options = args.rank.options()?;
    let list = args.query.query()?.run()?;
    let (pick, _) = placement::pick(&args.rank, &list, &options, Action::Pick)?;
    if args.json {
        let (line, left_out) = pick_line(&list, &pick)?;
        print(line)?;
        warn(left_out, &[]);
    } else {
        print(pick_summary(&pick) + "\n")?;
        warn(pick.notes(), &[Code::NO_LAUNCHER, Code::MAY_SHARE, Code::PEERS_HIDDEN]);
    }
    Ok(Status::Success)
}

pub fn check(args: CheckArgs) -> Result<Status, Failure> {
    let mut job = Job::default();
    if args.files.is_empty() {
        if stdin().is_terminal() {
            let advice = "check reads files or its standard input, as in: srun visdev pick --json | visdev check";
            return Err(Failure::bad_input(advice));
        }
        job.read(None, stdin())?;
    }
    for path in &args.files {
        if path == Path::new("-") {
            job.read(None, stdin())?;
        } else {
            let name = path.to_string_lossy();
            job.read(Some(&name), File::open(path).map_err(|error| Failure::bad_input(format!("{name}: {error}")))?)?;
        }
    }
    let verdict = judge(job, Rules { may_share: args.share, is_strict: args.strict });
    if args.json {
        print_json(&verdict)?;
    } else {
        print(&verdict)?;
    }
    Ok(Status::finding_if(!verdict.ok))
}
