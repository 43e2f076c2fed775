//! Works out which GPUs another process sees.
//!
//! The process's environment and files can be read. But access to the GPUs is tested as the caller, and a program can
//! change its mask once it runs. The process's open descriptors are the evidence for both.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::cgroups::Cgroups;
use super::folder::{OpenNode, ProcFolder, RUNTIME_NODES};
use crate::backend::{self, variables};
use crate::cli::sys::process::exists;
use crate::files::Process;
use crate::list::List;
use crate::model::{
    Access, Certainty, Code, DeviceInfo, Doubt, Env, Environ, Error, Node, Note, Prediction, Result, Runtime,
};
use crate::place::{PickOptions, RankIdentity, is_launcher_variable};
use crate::probe::Probe;
use crate::query::Query;
use crate::sys;
use crate::text::{abbreviated_list, quoted};

/// The query, about the process `id` if there is one.
pub fn asking_about(query: Query, id: Option<u32>) -> Result<Query> {
    let Some(id) = id else { return Ok(query) };
    let own = Query { probe: Some(Probe::Never), ignores_masks: true, ..query.clone() };
    let root = own.root_folder()?.ok_or(Error::argument("a node file holds no processes"))?;
    let folder = ProcFolder::new(&root, id);
    let open = folder.open_nodes().unwrap_or_default();
    let View { mut process, unmasked, .. } = Viewer::new(own, &root).view(&folder, &open, query.runtime)?;
    process.doubts.insert(0, Doubt::new(Certainty::Exact, introduction(&folder, &unmasked, &open)));
    Ok(Query { process: Some(process), ..query })
}

/// What one process sees.
pub struct View {
    process: Process,
    /// The list with no mask, for a process with these files and these other variables.
    unmasked: Rc<List>,
    /// The process's devices by ordinal. `None` if they are not known.
    pub devices: Option<Vec<DeviceInfo>>,
    /// The scheduler's job that its environment names.
    pub job: Option<String>,
}

/// Looks at any number of processes. The kernel's files are read once for all the processes that have the same ones,
/// since reading those of NVIDIA's driver takes a lock in the driver.
pub struct Viewer {
    query: Query,
    root: PathBuf,
    own_cgroups: Cgroups,
    /// Whether `/proc` hides other users' processes from the caller.
    pub hides_processes: bool,
    known: RefCell<Vec<(NodeSource, Rc<List>)>>,
}

/// All that the reading of a node depends on.
#[derive(PartialEq)]
struct NodeSource {
    runtime: Option<Runtime>,
    /// The mount namespace and the root folder of a process that has files of its own.
    files: Option<(Option<PathBuf>, Option<PathBuf>)>,
    /// The GPU variables that are not masks.
    modifiers: Env,
}

impl Viewer {
    /// `query` must not probe, and must ignore masks.
    pub fn new(query: Query, root: &Path) -> Self {
        let own = |file: &str| fs::read_to_string(root.join("proc/self").join(file)).unwrap_or_default();
        // Root, and the members of the mount's group, see every process in spite of the option.
        let has_hidepid =
            own("mountinfo").lines().any(|mount| mount.contains(" - proc ") && mount.contains("hidepid="));
        let hides_processes = has_hidepid && ProcFolder::new(root, 1).user().is_none();
        Self {
            query,
            root: root.into(),
            own_cgroups: Cgroups(own("cgroup")),
            hides_processes,
            known: RefCell::default(),
        }
    }

    /// Saves reading the node again for processes that have the caller's files. `list` was made with no mask.
    pub fn remember(&self, list: &Rc<List>) {
        let source = NodeSource { runtime: Some(list.runtime), files: None, modifiers: modifiers(&list.env) };
        self.known.borrow_mut().push((source, list.clone()));
    }

    pub fn view(&self, folder: &ProcFolder, open: &[OpenNode], runtime: Option<Runtime>) -> Result<View> {
        let environ = self.environ(folder)?;
        let is_wiped = environ.is_none();
        let allowed = folder.cgroups().allowed_nodes(&self.root);
        let mut process =
            Process { environ: environ.unwrap_or_default(), files: folder.files(), allowed, ..Process::default() };
        let env =
            Env::filtered(&process.environ, |name| variables::is_gpu_variable(name) || is_launcher_variable(name));
        let job = RankIdentity::read(&PickOptions::new(), &env).unwrap_or_default().job(&env);
        let unmasked = self.unmasked_list(folder, &process, &env, runtime)?;

        let evidence =
            Evidence { viewer: self, folder, open, unmasked: &unmasked, env: &env, is_in_job: job.is_some() };
        let doubt = if is_wiped { Some(WIPED) } else { evidence.judge(&mut process) };
        process.doubts.extend(doubt.map(|(certainty, why)| {
            let make = if certainty == Certainty::Unknown { Doubt::unknown } else { Doubt::assumed };
            make(Code::OTHER_PROCESS, format!("process {}: {why}", folder.id))
        }));
        let (node, prediction) = evidence.predict(&process);
        let is_known =
            [prediction.certainty(&node), Doubt::certainty(&process.doubts)].iter().all(|&it| it != Certainty::Unknown);
        Ok(View { process, devices: is_known.then_some(prediction.visible), job, unmasked })
    }

    /// `None` if the process has wiped its environment.
    fn environ(&self, folder: &ProcFolder) -> Result<Option<Environ>> {
        let (id, environ) = (folder.id, folder.environ());
        let why = match environ {
            _ if !folder.exists() && self.hides_processes && exists(id) => {
                "is hidden, since /proc is mounted with hidepid; ask as its user or as root".into()
            }
            _ if !folder.exists() => return Err(Error::input(format!("there is no process {id}"))),
            _ if folder.status("State") == Some("Z") => "has ended".into(),
            Ok(environ) => return Ok(environ),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                "cannot be read: it is another user's, or protected; ask as that user or as root".into()
            }
            Err(_) if !folder.has_program() => "runs no program: it is a kernel thread, or has ended".into(),
            Err(error) => format!("cannot be read: {error}"),
        };
        Err(Error::input(format!("process {id} {why}")))
    }

    fn unmasked_list(
        &self,
        folder: &ProcFolder,
        process: &Process,
        env: &Env,
        runtime: Option<Runtime>,
    ) -> Result<Rc<List>> {
        let files = process.files.as_ref().map(|_| (folder.link("ns/mnt"), folder.link("root")));
        let source = NodeSource { runtime, files, modifiers: modifiers(env) };
        if let Some((_, list)) = self.known.borrow().iter().find(|(known, _)| *known == source) {
            return Ok(list.clone());
        }
        let process = Some(Process { allowed: None, ..process.clone() });
        let list = Rc::new(Query { process, runtime, ..self.query.clone() }.run()?);
        self.known.borrow_mut().push((source, list.clone()));
        Ok(list)
    }
}

fn modifiers(env: &Env) -> Env {
    let mut env = env.clone();
    env.retain(|name| variables::is_gpu_variable(name) && variables::mask(name).is_none());
    env
}

/// How far a process's list can be trusted, and why no further.
type Reservation = (Certainty, &'static str);

const WIPED: Reservation =
    (Certainty::Unknown, "its environment is empty or has been wiped, as by setproctitle, so its masks are not known");
const CALLER_CONFINED: Reservation = (
    Certainty::Unknown,
    "the caller's own cgroup denies GPUs that the process's may allow; ask from inside its job, or from outside any job",
);
const MAY_BE_CONFINED: Reservation =
    (Certainty::Unknown, "its job's cgroup may deny it GPUs, and so shift the numbers; ask from inside the job");
const CONTRADICTED: Reservation = (
    Certainty::Unknown,
    "its open descriptors contradict the masks that it started with, so it has changed them, or is confined",
);
const SAME_ACCESS: Reservation = (Certainty::Assumed, "it is assumed to have the caller's access to the GPUs");
const CONFINED_TO_OPEN: Reservation =
    (Certainty::Assumed, "its cgroup is assumed to allow just the GPUs that it has open");

/// What shows whether a process's masks tell its GPUs.
struct Evidence<'a> {
    viewer: &'a Viewer,
    folder: &'a ProcFolder,
    open: &'a [OpenNode],
    unmasked: &'a List,
    env: &'a Env,
    is_in_job: bool,
}

impl Evidence<'_> {
    fn predict(&self, process: &Process) -> (Node, Prediction) {
        let mut node = self.unmasked.node.clone();
        process.restrict(&mut node);
        let prediction = backend::predict(&node, self.unmasked.runtime, self.env);
        (node, prediction)
    }

    /// Restricts `process` to the GPUs that it has open, if its cgroup seems to do that.
    fn judge(&self, process: &mut Process) -> Option<Reservation> {
        let cgroups = self.folder.cgroups();
        let is_in_other_cgroup =
            cgroups.deciding_group().is_some_and(|group| Some(group) != self.viewer.own_cgroups.deciding_group());
        let may_be_allowed = |path: Option<&str>| {
            process.allowed.as_ref().zip(path).is_none_or(|(allowed, path)| allowed.iter().any(|its| its == path))
        };
        let mut denied_to_caller = self.unmasked.node.gpus.iter().filter(|gpu| gpu.access == Access::Denied);
        if is_in_other_cgroup && denied_to_caller.any(|gpu| may_be_allowed(gpu.device_node.as_deref())) {
            return Some(CALLER_CONFINED);
        }

        let may_be_confined = is_in_other_cgroup && process.allowed.is_none();
        let (open_gpus, (_, prediction)) = (gpus_among(self.unmasked, self.open), self.predict(process));
        let shown: BTreeSet<&str> =
            prediction.visible.iter().filter_map(|device| device.device_node.as_deref()).collect();
        if open_gpus.is_empty() {
            if may_be_confined && (self.is_in_job || cgroups.slurm_job().is_some()) {
                return Some(MAY_BE_CONFINED);
            }
            return (may_be_confined || self.folder.user().is_some_and(|user| user != sys::user()))
                .then_some(SAME_ACCESS);
        }
        if open_gpus == shown {
            return None;
        }
        if !may_be_confined {
            let has_started = self.open.iter().any(|node| RUNTIME_NODES.contains(&node.path.as_str()));
            return (shown.is_disjoint(&open_gpus) || has_started && !shown.is_subset(&open_gpus))
                .then_some(CONTRADICTED);
        }
        // A runtime's management library opens every GPU that the process may use, and so does ROCr.
        let confined =
            Process { allowed: Some(open_gpus.iter().map(|&path| path.into()).collect()), ..process.clone() };
        if prediction.is_masked() && self.predict(&confined).1.visible.len() != prediction.visible.len() {
            return Some(CONTRADICTED);
        }
        *process = confined;
        Some(CONFINED_TO_OPEN)
    }
}

/// Those of the `open` nodes that are GPUs of the list's vendor.
fn gpus_among<'a>(list: &List, open: &'a [OpenNode]) -> BTreeSet<&'a str> {
    let is_gpu = |&path: &&str| list.node.gpus.iter().any(|gpu| gpu.device_node.as_deref() == Some(path));
    open.iter().map(|node| node.path.as_str()).filter(is_gpu).collect()
}

fn introduction(folder: &ProcFolder, list: &List, open: &[OpenNode]) -> Note {
    let open = gpus_among(list, open);
    let gpus = list.node.gpus.iter().filter(|gpu| gpu.device_node.as_deref().is_some_and(|path| open.contains(path)));
    let open = abbreviated_list(gpus.filter_map(|gpu| Some(DeviceInfo::from_gpu(&list.node, list.vendor()?, gpu))));
    let message = format!(
        "this is the view of process {} ({}), by the environment that it started with; it has {} open",
        folder.id,
        quoted(folder.command()),
        if open.is_empty() { "no GPU" } else { &open }
    );
    Note::info(Code::OTHER_PROCESS, message)
}
