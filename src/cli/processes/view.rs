//! What another process sees. Its environment and its files can be read, but access is tested as the caller, and a
//! program can change its mask once it runs. Its open descriptors are the evidence for both.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::cgroups::Cgroups;
use super::folder::{OpenNode, ProcFolder, RUNTIME_NODES};
use crate::files::Process;
use crate::list::List;
use crate::model::{Certainty, Code, DeviceInfo, Doubt, Error, Note, Result};
use crate::place::{PickOptions, RankIdentity};
use crate::probe::Probe;
use crate::query::Query;
use crate::sys;
use crate::text::{decimal, quoted, some_of};

/// The query, about the process `id` if there is one.
pub fn asking_about(query: Query, id: Option<u32>) -> Result<Query> {
    let Some(id) = id else { return Ok(query) };
    let own = Query { probe: Some(Probe::Never), ignores_masks: true, ..query.clone() };
    let root = own.root_folder()?.ok_or(Error::argument("a node file holds no processes"))?;
    let process = describe(&query, &root, &ProcFolder::new(&root, id))?;
    Ok(Query { process: Some(process), ..query })
}

pub fn describe(query: &Query, root: &Path, folder: &ProcFolder) -> Result<Process> {
    let (id, environ) = (folder.id, folder.environ());
    let (files, open) = (folder.files(), folder.open_nodes().unwrap_or_default());
    // This comes after the reads, so that a process that ends meanwhile is not taken for one with nothing open.
    if !folder.exists() {
        return Err(Error::input(format!("there is no process {id}")));
    }
    let environ = match environ {
        _ if folder.status("State").is_some_and(|state| state == "Z") => Err("has ended".into()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err("cannot be read: it is another user's, or protected; ask as that user or as root".into())
        }
        Err(_) if !folder.has_program() => Err("runs no program: it is a kernel thread, or has ended".into()),
        Err(error) => Err(format!("cannot be read: {error}")),
        Ok(environ) => Ok(environ),
    };
    let environ = environ.map_err(|why: String| Error::input(format!("process {id} {why}")))?;

    let cgroups = Cgroups(folder.text("cgroup"));
    let is_wiped = environ.is_none();
    let mut process = Process {
        environ: environ.unwrap_or_default(),
        files,
        allowed: cgroups.allowed_nodes(root),
        ..Process::default()
    };
    let predict =
        |process: &Process| Query { process: Some(process.clone()), probe: Some(Probe::Never), ..query.clone() }.run();
    let list = predict(&process)?;
    let (open_gpus, shown) = (gpus_among(&list, &open), device_nodes(&list));

    let own_cgroups = Cgroups(fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default());
    let may_be_confined = process.allowed.is_none()
        && cgroups.deciding_group().is_some_and(|group| Some(group) != own_cgroups.deciding_group());
    let has_started = open.iter().any(|node| RUNTIME_NODES.contains(&node.path.as_str()));
    let is_other_users =
        folder.status("Uid").and_then(|user| decimal(&user)).is_some_and(|user: u32| user != sys::user());
    let changed_mask =
        "its open descriptors contradict the masks that it started with, so it has changed them, or is confined";

    let doubt = if is_wiped {
        Some((
            Certainty::Unknown,
            "its environment is empty or has been wiped, as by setproctitle, so its masks are not known",
        ))
    } else if open_gpus.is_empty() {
        if may_be_confined && (cgroups.slurm_job().is_some() || job_in(&list).is_some()) {
            Some((
                Certainty::Unknown,
                "its job's cgroup may deny it GPUs, and so shift the numbers; ask from inside the job",
            ))
        } else {
            (may_be_confined || is_other_users)
                .then_some((Certainty::Assumed, "it is taken to have the caller's access to the GPUs"))
        }
    } else if open_gpus == shown {
        None
    } else if may_be_confined {
        // A runtime's management library opens every GPU that the process may use, and so does ROCr.
        let confined =
            Process { allowed: Some(open_gpus.iter().map(|&path| path.into()).collect()), ..process.clone() };
        if !list.prediction.is_masked() || predict(&confined)?.len() == list.len() {
            process = confined;
            Some((Certainty::Assumed, "its cgroup is taken to allow just the GPUs that it has open"))
        } else {
            Some((Certainty::Unknown, changed_mask))
        }
    } else {
        let is_contradicted = shown.is_disjoint(&open_gpus) || has_started && !shown.is_subset(&open_gpus);
        is_contradicted.then_some((Certainty::Unknown, changed_mask))
    };

    process.doubts.push(Doubt::new(Certainty::Exact, introduction(folder, &list, &open_gpus)));
    process.doubts.extend(doubt.map(|(certainty, why)| {
        let make = if certainty == Certainty::Unknown { Doubt::unknown } else { Doubt::assumed };
        make(Code::OTHER_PROCESS, format!("process {id}: {why}"))
    }));
    Ok(process)
}

/// The scheduler's job that the list's environment names.
pub fn job_in(list: &List) -> Option<String> {
    RankIdentity::read(&PickOptions::new(), &list.env).unwrap_or_default().job(&list.env)
}

/// Those of the `open` nodes that are GPUs of the list's vendor.
fn gpus_among<'a>(list: &List, open: &'a [OpenNode]) -> BTreeSet<&'a str> {
    let is_gpu = |&path: &&str| list.node.gpus.iter().any(|gpu| gpu.device_node.as_deref() == Some(path));
    open.iter().map(|node| node.path.as_str()).filter(is_gpu).collect()
}

fn device_nodes(list: &List) -> BTreeSet<&str> {
    list.iter().filter_map(|device| device.device_node()).collect()
}

fn introduction(folder: &ProcFolder, list: &List, open: &BTreeSet<&str>) -> Note {
    let gpus = list.node.gpus.iter().filter(|gpu| gpu.device_node.as_deref().is_some_and(|path| open.contains(path)));
    let open = some_of(gpus.filter_map(|gpu| Some(DeviceInfo::of(&list.node, list.vendor()?, gpu))));
    let message = format!(
        "this is the view of process {} ({}), by the environment that it started with; it has {} open",
        folder.id,
        quoted(folder.command()),
        if open.is_empty() { "no GPU" } else { &open }
    );
    Note::info(Code::OTHER_PROCESS, message)
}
