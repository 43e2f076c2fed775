//! Works out which GPUs another running process sees, for `--pid` and for the SEES column of `visdev ps`.
//!
//! The prediction uses the process's own environment and files, from `/proc`. Two things can still make it wrong:
//!
//! - Access to a GPU can only be tested as the caller, and the process may be in a cgroup that allows different GPUs.
//! - `/proc` shows the environment that the process started with, and a program can change its masks afterwards.
//!
//! So the prediction is compared with the GPUs that the process has open, in [`Evidence::check`]. For example, a
//! process has `CUDA_VISIBLE_DEVICES=0`, which predicts `/dev/nvidia0`, but has only `/dev/nvidia2` open. If the
//! process is in the caller's cgroup, it must have changed its mask, and its GPUs are reported as unknown. If the
//! process is in another cgroup, such as a Slurm job's, that cgroup is assumed to allow only `/dev/nvidia2`, which is
//! then the mask's GPU 0.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::procfs::{Cgroups, OpenDevice, ProcDir};
use super::sys::process::exists;
use crate::backend::{self, variables};
use crate::files::Process;
use crate::list::List;
use crate::model::{
    Access, Certainty, Code, DeviceInfo, Doubt, Env, Error, Node, Note, Prediction, RawEnvironment, Result, Runtime,
};
use crate::place::{PickOptions, RankIdentity, is_launcher_variable};
use crate::probe::Probe;
use crate::query::Query;
use crate::sys;
use crate::text::{abbreviated_list, quoted};

/// Applies `--pid`: returns `query` changed to answer for the process `pid`, or unchanged if `pid` is `None`.
pub fn query_for_pid(query: Query, pid: Option<u32>) -> Result<Query> {
    let Some(pid) = pid else { return Ok(query) };
    let query = Query { ignores_node_variable: true, ..query };
    let base_query = Query { probe: Some(Probe::Never), ignores_masks: true, ..query.clone() };
    let root = base_query
        .root_dir()?
        .ok_or(Error::argument("--pid cannot be used with a node file, which records no processes"))?;
    let proc_dir = ProcDir::new(&root, pid);
    let open = proc_dir.open_devices().unwrap_or_default();
    let inspector = Inspector::new(base_query, &root);
    let ProcessView { mut process, unmasked, .. } = inspector.inspect(&proc_dir, &open, query.runtime)?;
    process.doubts.insert(0, Doubt::new(Certainty::Exact, describe_process(&proc_dir, &unmasked, &open)));
    Ok(Query { process: Some(process), ..query })
}

/// What one process sees.
pub struct ProcessView {
    /// The process's environment, files and allowed devices, as a [`Query`] takes them.
    process: Process,
    /// The list that the process would have if it had no masks.
    unmasked: Rc<List>,
    /// The process's devices, by ordinal. `None` if they are not known.
    pub devices: Option<Vec<DeviceInfo>>,
    /// The batch job that the process's environment names, if any.
    pub job: Option<String>,
}

/// Inspects any number of processes. The kernel's GPU files are read only once for all the processes that see the same
/// files, because reading those of NVIDIA's driver takes a lock in the driver.
pub struct Inspector {
    base_query: Query,
    root: PathBuf,
    own_cgroups: Cgroups,
    /// Whether `/proc` hides other users' processes from the caller.
    pub proc_hides_processes: bool,
    /// The unmasked lists that have been read so far.
    cache: RefCell<Vec<(CacheKey, Rc<List>)>>,
}

/// Everything that an unmasked list depends on.
#[derive(PartialEq)]
struct CacheKey {
    runtime: Option<Runtime>,
    /// `None` for a process that sees the caller's files.
    file_system: Option<FileSystem>,
    /// The GPU variables that are not masks, such as `CUDA_DEVICE_ORDER`.
    other_variables: Env,
}

/// Identifies the files of a container or a chroot, by the targets of two links in `/proc/PID`.
#[derive(PartialEq)]
struct FileSystem {
    mount_namespace: Option<PathBuf>,
    root: Option<PathBuf>,
}

impl Inspector {
    /// `base_query` must never probe, and must ignore masks. `root` is the directory that stands for `/`.
    pub fn new(base_query: Query, root: &Path) -> Self {
        let read_own = |file: &str| fs::read_to_string(root.join("proc/self").join(file)).unwrap_or_default();
        let has_hidepid =
            read_own("mountinfo").lines().any(|mount| mount.contains(" - proc ") && mount.contains("hidepid="));
        // Root and the members of the mount's group see every process in spite of `hidepid`, so try to read process 1.
        let proc_hides_processes = has_hidepid && ProcDir::new(root, 1).user().is_none();
        let own_cgroups = Cgroups(read_own("cgroup"));
        Self { base_query, root: root.into(), own_cgroups, proc_hides_processes, cache: RefCell::default() }
    }

    /// Adds an unmasked list of the caller's own to the cache, for processes that see the same files as the caller.
    pub fn add_to_cache(&self, list: &Rc<List>) {
        let other_variables = non_mask_variables(&list.env);
        let key = CacheKey { runtime: Some(list.runtime), file_system: None, other_variables };
        self.cache.borrow_mut().push((key, list.clone()));
    }

    /// Works out what a process sees under `runtime`. `open` are the devices that the process has open. Fails if the
    /// process's environment cannot be read.
    pub fn inspect(&self, proc_dir: &ProcDir, open: &[OpenDevice], runtime: Option<Runtime>) -> Result<ProcessView> {
        let environ = self.read_environ(proc_dir)?;
        let is_environ_wiped = environ.is_none();
        // In the caller's own cgroup, the caller's access to a device is the process's too.
        let other_cgroups = Some(proc_dir.cgroups()).filter(|other| other.has_other_device_group(&self.own_cgroups));
        let allowed = other_cgroups.and_then(|cgroups| cgroups.allowed_device_nodes(&self.root));
        let files = proc_dir.separate_files();
        let mut process = Process {
            environ: environ.unwrap_or_default(),
            files,
            allowed_device_nodes: allowed,
            ..Process::default()
        };
        let env =
            Env::from_raw(&process.environ, |name| variables::is_gpu_variable(name) || is_launcher_variable(name));
        let job = RankIdentity::read(&PickOptions::new(), &env).unwrap_or_default().job(&env);
        let unmasked = self.unmasked_list(proc_dir, &process, &env, runtime)?;

        let evidence = Evidence {
            own_cgroups: &self.own_cgroups,
            proc_dir,
            open,
            unmasked: &unmasked,
            env: &env,
            has_job_variables: job.is_some(),
        };
        let caveat = if is_environ_wiped { Some(Caveat::EnvironWiped) } else { evidence.check(&mut process) };
        process.doubts.extend(caveat.map(|caveat| caveat.to_doubt(proc_dir.pid)));
        let (node, prediction) = evidence.predict(&process);
        let is_known = prediction.certainty(&node) != Certainty::Unknown
            && Doubt::lowest_certainty(&process.doubts) != Certainty::Unknown;
        Ok(ProcessView { process, devices: is_known.then_some(prediction.visible), job, unmasked })
    }

    /// Returns the process's environment, or `None` if the process has wiped it. An error explains to the user why the
    /// process cannot be read.
    fn read_environ(&self, proc_dir: &ProcDir) -> Result<Option<RawEnvironment>> {
        let pid = proc_dir.pid;
        let problem = match proc_dir.environ() {
            _ if !proc_dir.exists() && self.proc_hides_processes && exists(pid) => {
                "is hidden, because /proc is mounted with hidepid; run visdev as its user or as root".into()
            }
            _ if !proc_dir.exists() => return Err(Error::input(format!("there is no process {pid}"))),
            _ if proc_dir.status_field("State") == Some("Z") => "has ended".into(),
            Ok(environ) => return Ok(environ),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                "cannot be read: it is another user's process, or is protected; run visdev as its user or as root"
                    .into()
            }
            Err(_) if !proc_dir.has_command_line() => "has no environment: it is a kernel thread, or has ended".into(),
            Err(error) => format!("cannot be read: {error}"),
        };
        Err(Error::input(format!("process {pid} {problem}")))
    }

    /// Returns the list that the process would have with no masks and with the caller's access, from the cache if
    /// possible.
    fn unmasked_list(
        &self,
        proc_dir: &ProcDir,
        process: &Process,
        env: &Env,
        runtime: Option<Runtime>,
    ) -> Result<Rc<List>> {
        let file_system = process
            .files
            .is_some()
            .then(|| FileSystem { mount_namespace: proc_dir.read_link("ns/mnt"), root: proc_dir.read_link("root") });
        let key = CacheKey { runtime, file_system, other_variables: non_mask_variables(env) };
        if let Some((_, list)) = self.cache.borrow().iter().find(|(cached, _)| *cached == key) {
            return Ok(list.clone());
        }
        let process = Some(Process { allowed_device_nodes: None, ..process.clone() });
        let list = Rc::new(Query { process, runtime, ..self.base_query.clone() }.run()?);
        self.cache.borrow_mut().push((key, list.clone()));
        Ok(list)
    }
}

fn non_mask_variables(env: &Env) -> Env {
    let mut env = env.clone();
    env.retain(|name| variables::is_gpu_variable(name) && variables::find_mask(name).is_none());
    env
}

/// A reason why the prediction for another process is not exact. [`Caveat::to_doubt`] describes each one.
#[derive(Clone, Copy)]
enum Caveat {
    EnvironWiped,
    CallerIsConfined,
    ProcessMayBeConfined,
    ContradictedByOpenGpus,
    AssumedSameAccess,
    AssumedConfinedToOpenGpus,
}

impl Caveat {
    fn to_doubt(self, pid: u32) -> Doubt {
        let unknown = |reason: &str| Doubt::unknown(Code::OTHER_PROCESS, format!("process {pid}: {reason}"));
        let assumed = |reason: &str| Doubt::assumed(Code::OTHER_PROCESS, format!("process {pid}: {reason}"));
        match self {
            Self::EnvironWiped => {
                unknown("its environment is empty or overwritten (as by setproctitle), so its masks are not known")
            }
            Self::CallerIsConfined => unknown(
                "visdev's own cgroup denies access to GPUs that the process may be able to use; run visdev inside the \
                 process's job, or outside any job",
            ),
            Self::ProcessMayBeConfined => unknown(
                "its job's cgroup may deny access to some GPUs, which would change the GPU numbers; run visdev inside \
                 the job",
            ),
            Self::ContradictedByOpenGpus => unknown(
                "the GPUs that it has open do not match the masks that it started with, so it has changed its masks, \
                 or a cgroup or container limits its GPUs",
            ),
            Self::AssumedSameAccess => assumed("visdev assumes that the process may open the same GPUs as visdev"),
            Self::AssumedConfinedToOpenGpus => {
                assumed("visdev assumes that its cgroup allows only the GPUs that it has open")
            }
        }
    }
}

/// The facts about one process that the prediction is checked against.
struct Evidence<'a> {
    /// The caller's cgroups.
    own_cgroups: &'a Cgroups,
    proc_dir: &'a ProcDir,
    open: &'a [OpenDevice],
    unmasked: &'a List,
    env: &'a Env,
    has_job_variables: bool,
}

impl Evidence<'_> {
    /// Applies the masks to the GPUs that `process` is allowed. Also returns the node, with the other GPUs taken away.
    fn predict(&self, process: &Process) -> (Node, Prediction) {
        let mut node = self.unmasked.node.clone();
        process.restrict_access(&mut node);
        let prediction = backend::predict(&node, self.unmasked.runtime, self.env);
        (node, prediction)
    }

    /// Returns the reason to doubt the prediction, if there is one. If the process's cgroup seems to allow only the
    /// GPUs that the process has open, this also restricts `process` to those GPUs.
    fn check(&self, process: &mut Process) -> Option<Caveat> {
        let cgroups = self.proc_dir.cgroups();
        let is_in_other_cgroup = cgroups.has_other_device_group(self.own_cgroups);
        let may_be_allowed = |device_node: Option<&str>| match (&process.allowed_device_nodes, device_node) {
            (Some(allowed), Some(device_node)) => allowed.iter().any(|path| path == device_node),
            _ => true,
        };
        let mut denied_to_caller = self.unmasked.node.gpus.iter().filter(|gpu| gpu.access == Access::Denied);
        if is_in_other_cgroup && denied_to_caller.any(|gpu| may_be_allowed(gpu.device_node.as_deref())) {
            return Some(Caveat::CallerIsConfined);
        }

        // The process is in a cgroup whose list of allowed devices could not be read, as always under cgroup v2.
        let may_be_confined = is_in_other_cgroup && process.allowed_device_nodes.is_none();
        let open_gpus = open_gpu_paths(self.unmasked, self.open);
        let (_, prediction) = self.predict(process);
        let predicted_gpus: BTreeSet<&str> =
            prediction.visible.iter().filter_map(|device| device.device_node.as_deref()).collect();

        if open_gpus.is_empty() {
            // There is nothing to compare the prediction with.
            if may_be_confined && (self.has_job_variables || cgroups.slurm_job().is_some()) {
                return Some(Caveat::ProcessMayBeConfined);
            }
            let may_have_other_access = may_be_confined || self.proc_dir.user().is_some_and(|user| user != sys::user());
            return may_have_other_access.then_some(Caveat::AssumedSameAccess);
        }
        if open_gpus == predicted_gpus {
            return None;
        }
        if !may_be_confined {
            // A runtime that has started has all its visible GPUs open. Having further GPUs open proves nothing.
            let has_started_runtime = self.open.iter().any(OpenDevice::shows_started_runtime);
            let lacks_predicted_gpu = has_started_runtime && !predicted_gpus.is_subset(&open_gpus);
            let is_contradicted = predicted_gpus.is_disjoint(&open_gpus) || lacks_predicted_gpu;
            return is_contradicted.then_some(Caveat::ContradictedByOpenGpus);
        }

        // ROCr and the vendors' management libraries open every GPU that the process may use. So assume that the cgroup
        // allows exactly the open GPUs, unless the masks would then select a different number of GPUs.
        let confined = Process {
            allowed_device_nodes: Some(open_gpus.iter().map(|&path| path.into()).collect()),
            ..process.clone()
        };
        if prediction.is_masked() {
            let (_, confined_prediction) = self.predict(&confined);
            if confined_prediction.visible.len() != prediction.visible.len() {
                return Some(Caveat::ContradictedByOpenGpus);
            }
        }
        *process = confined;
        Some(Caveat::AssumedConfinedToOpenGpus)
    }
}

/// Returns the paths of the `open` devices that are GPUs of the list's vendor.
fn open_gpu_paths<'a>(list: &List, open: &'a [OpenDevice]) -> BTreeSet<&'a str> {
    let is_gpu = |&path: &&str| list.node.gpus.iter().any(|gpu| gpu.device_node.as_deref() == Some(path));
    open.iter().map(|device| device.path.as_str()).filter(is_gpu).collect()
}

/// Returns the note that tells the user which process the answer is about, and which GPUs that process has open.
fn describe_process(proc_dir: &ProcDir, list: &List, open: &[OpenDevice]) -> Note {
    let paths = open_gpu_paths(list, open);
    let gpus = list.node.gpus.iter().filter(|gpu| gpu.device_node.as_deref().is_some_and(|path| paths.contains(path)));
    let names = abbreviated_list(gpus.filter_map(|gpu| Some(DeviceInfo::from_gpu(&list.node, list.vendor()?, gpu))));
    let message = format!(
        "these are the GPUs of process {} ({}), based on the environment that it started with; it has {} open",
        proc_dir.pid,
        quoted(proc_dir.command()),
        if names.is_empty() { "no GPU" } else { &names }
    );
    Note::info(Code::OTHER_PROCESS, message)
}
