//! `visdev ps`: finds every process that has a GPU open, uses one or claims one, and prints them as a table or as JSON.
//!
//! [`ProcessTable::read`] goes through `/proc`, and fills in four sets of GPUs for each process:
//!
//! | Column | Meaning | Source |
//! |---|---|---|
//! | SEES | the GPUs that the process's masks leave | `process_view.rs` |
//! | OPEN | the GPUs whose device nodes the process has open | `/proc/PID/fd`, and KFD on AMD |
//! | USES | the GPUs on which the process has work or memory | KFD on AMD, `fdinfo` on Intel, nothing on NVIDIA |
//! | CLAIMS | the GPUs that `visdev run` has claimed for the process | every user's ledger |
//!
//! No GPU runtime is started, and NVML is not asked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Serialize, Serializer};

use super::gpu_usage::{KfdProcesses, kfd_gpu_id};
use super::ledger::{Ledger, other_users_claims, root_hash};
use super::print;
use super::process_view::Inspector;
use super::procfs::{OpenDevice, ProcDir};
use super::sys::process::{exists, user_name};
use super::warning::Warning;
use crate::backend;
use crate::list::List;
use crate::model::{Device, DeviceInfo, Error, Gpu, Key, Location, Result, Vendor, keys_collide};
use crate::output::json::FORMAT_VERSION;
use crate::output::table::{cell, format_table};
use crate::probe::Probe;
use crate::query::Query;
use crate::text::{count_of, escaped_path, join, parse_decimal, with_part};

const LEGEND: &str = "\
GPUs are shown by index, which is their position on the node. \"-\" means none, and \"?\" means not known.
SEES    the GPUs that are visible to the process, in the order of its device numbers
OPEN    the GPUs whose device files the process has open
USES    the GPUs on which the process has work or memory (not available for NVIDIA GPUs)
CLAIMS  the GPUs that `visdev run` has reserved for the process
";

/// The output of `visdev ps`. `Display` gives the text, and `Serialize` gives the JSON.
#[derive(Serialize)]
pub struct ProcessTable {
    format: u32,
    /// The number of processes whose descriptors could not be read, and which may therefore have GPUs open.
    unreadable: usize,
    /// Whether `/proc` hides other users' processes, so that they cannot even be counted.
    hidden: bool,
    /// The processes, in order of PID.
    processes: Vec<Row>,
    #[serde(skip)]
    cards: Vec<IndexedCard>,
}

/// A card with its index, by which the table names the card's GPUs.
struct IndexedCard {
    pci_address: String,
    vendor: Vendor,
    index: u32,
}

/// One process. The table at the top of this file explains `sees`, `open`, `uses` and `claims`.
#[derive(Serialize)]
struct Row {
    pid: u32,
    user: Option<String>,
    command: String,
    /// The process's batch job, or else its pod or container.
    job: Option<String>,
    /// The devices by ordinal, or `None` if they are not known.
    #[serde(serialize_with = "serialize_optional_keys")]
    sees: Option<Vec<Key>>,
    #[serde(serialize_with = "serialize_keys")]
    open: Vec<Key>,
    /// `None` if the driver does not tell.
    #[serde(serialize_with = "serialize_optional_keys")]
    uses: Option<Vec<Key>>,
    #[serde(serialize_with = "serialize_keys")]
    claims: Vec<Key>,
    /// The number of descendants that [`merge_forks`] has merged into this row.
    #[serde(skip)]
    fork_count: usize,
    #[serde(skip)]
    parent_pid: Option<u32>,
    #[serde(skip)]
    descriptors: Vec<OpenDevice>,
}

/// Serializes keys in the form that users see, rather than in the form that the ledger stores.
fn serialize_keys<S: Serializer>(keys: &[Key], serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.collect_seq(keys.iter().map(Key::as_public_str))
}

fn serialize_optional_keys<S: Serializer>(
    keys: &Option<Vec<Key>>,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    match keys {
        Some(keys) => serialize_keys(keys, serializer),
        None => serializer.serialize_none(),
    }
}

impl ProcessTable {
    /// Reads all the processes. `root` is the value of `--root`.
    pub fn read(root: Option<PathBuf>) -> Result<Self> {
        let query =
            Query { root, probe: Some(Probe::Never), ignores_masks: true, ignores_node_variable: true, ..Query::new() };
        let lists: Vec<Rc<List>> = query.run_all()?.into_iter().map(Rc::new).collect();
        let scanner = Scanner::new(query, &lists);

        let mut rows = Vec::new();
        let mut unreadable = 0;
        for proc_dir in scanner.list_processes()? {
            let open = proc_dir.open_devices();
            let is_denied = open.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
            if is_denied && proc_dir.has_command_line() {
                unreadable += 1;
            }
            rows.extend(scanner.read_row(&proc_dir, open.unwrap_or_default(), is_denied));
        }
        // The holders of these claims are in another PID namespace.
        unreadable += scanner.claims.iter().filter(|claim| claim.holder_pid.is_none()).count();

        let node = &lists[0].node;
        let cards = node.cards.iter().filter_map(|card| {
            let index = node.card_index(card.vendor, card.pci)?;
            Some(IndexedCard { pci_address: card.pci.to_string(), vendor: card.vendor, index })
        });
        let hidden = scanner.inspector.proc_hides_processes;
        Ok(Self { format: FORMAT_VERSION, unreadable, hidden, processes: merge_forks(rows), cards: cards.collect() })
    }
}

/// One of the node's GPUs, with the names by which a descriptor and KFD refer to it.
struct NodeGpu {
    key: Key,
    vendor: Vendor,
    device_node: String,
    kfd_gpu_id: Option<u64>,
}

/// One device of a claim, of any user.
struct ClaimedDevice {
    key: Key,
    /// `None` if the holder is in another PID namespace.
    holder_pid: Option<u32>,
    user: u32,
}

/// The data that is read once, and then used for every process.
struct Scanner {
    inspector: Inspector,
    root: PathBuf,
    /// The GPUs of all vendors, in the usual order of the vendors.
    gpus: Vec<NodeGpu>,
    /// For each PID that KFD lists, the ids of the GPUs that the process uses. `None` if KFD's list is not available.
    kfd_usage: Option<BTreeMap<u32, Vec<u64>>>,
    claims: Vec<ClaimedDevice>,
    /// A cache of login names, by user id.
    user_names: RefCell<BTreeMap<u32, String>>,
}

impl Scanner {
    /// `lists` are the unmasked lists that `query` has given, one for each vendor.
    fn new(query: Query, lists: &[Rc<List>]) -> Self {
        let root = lists[0].files.canonical_root().unwrap_or_default();
        let inspector = Inspector::new(query, &root);
        for list in lists {
            inspector.add_to_cache(list);
        }
        let gpus = lists.iter().flat_map(|list| node_gpus(list, &root)).collect();
        let kfd_usage = KfdProcesses::open_if_on_host(&root)
            .map(|kfd| kfd.pids().map(|pid| (pid, kfd.gpu_ids_used_by(pid))).collect());
        Self { inspector, root, gpus, kfd_usage, claims: read_claims(&lists[0]), user_names: RefCell::default() }
    }

    /// Returns the processes to look at, in order of PID.
    fn list_processes(&self) -> Result<Vec<ProcDir>> {
        let proc = self.root.join("proc");
        let entries = proc
            .read_dir()
            .map_err(|error| Error::input(format!("{} cannot be read: {error}", escaped_path(&proc))))?;
        let pids = entries.flatten().filter_map(|entry| parse_decimal(entry.file_name().to_str()?));
        let mut processes: BTreeMap<u32, ProcDir> = pids.map(|pid| (pid, ProcDir::new(&self.root, pid))).collect();
        if self.inspector.proc_hides_processes {
            // KFD also lists the processes that `/proc` hides.
            for &pid in self.kfd_usage.iter().flat_map(BTreeMap::keys) {
                processes.entry(pid).or_insert(ProcDir::new(&self.root, pid));
            }
        }
        // The holder of a claim is in the real `/proc`, even if the claimed GPU is under `--root`.
        for pid in self.claims.iter().filter_map(|claim| claim.holder_pid) {
            processes.entry(pid).or_insert(ProcDir::new(Path::new("/"), pid));
        }
        Ok(processes.into_values().collect())
    }

    /// Returns the row of a process, or `None` if the process has nothing to do with a GPU or has exited in the
    /// meantime. `is_denied` says that the process's `descriptors` could not be read.
    fn read_row(&self, proc_dir: &ProcDir, descriptors: Vec<OpenDevice>, is_denied: bool) -> Option<Row> {
        let pid = proc_dir.pid;
        let held_claims = || self.claims.iter().filter(|claim| claim.holder_pid == Some(pid));
        let claims: Vec<Key> = held_claims().map(|claim| claim.key.clone()).collect();
        // A process can use a GPU only if it has the GPU open, and KFD shows such use for other users' processes too.
        let is_open = |gpu: &&NodeGpu| {
            descriptors.iter().any(|device| device.path == gpu.device_node)
                || self.kfd_shows_use(pid, gpu) == Some(true)
        };
        let open: Vec<&NodeGpu> = self.gpus.iter().filter(is_open).collect();
        // SEES is for one vendor. A desktop's programs all have the integrated GPU open, so the first vendor is taken.
        let is_claimed = |gpu: &&NodeGpu| claims.iter().any(|key| key.collides(&gpu.key));
        let vendor = open.first().copied().or(self.gpus.iter().find(is_claimed)).map(|gpu| gpu.vendor);
        if vendor.is_none() && claims.is_empty() {
            return None;
        }

        let uses = self.used_gpus(proc_dir, &open, &descriptors);
        let runtime = Some(vendor.map(backend::main_runtime).unwrap_or_default());
        let view = if is_denied { None } else { self.inspector.inspect(proc_dir, &descriptors, runtime).ok() };
        let (devices, job_from_env) = view.map_or((None, None), |view| (view.devices, view.job));
        // Users know a job by its number. If the cgroup has Slurm's unique id instead, only the environment has the
        // number.
        let cgroups = proc_dir.cgroups();
        let job = match cgroups.slurm_unique_id() {
            Some(_) => job_from_env.or(cgroups.slurm_job()),
            None => cgroups.slurm_job().or(job_from_env),
        };
        let user = proc_dir.user().or_else(|| held_claims().next().map(|claim| claim.user));
        let to_key = |(ordinal, info)| Key::from_device(&Device::new(ordinal, info, Location::UNKNOWN));
        let row = Row {
            pid,
            user: user.map(|id| self.user_names.borrow_mut().entry(id).or_insert_with(|| user_name(id)).clone()),
            command: proc_dir.command(),
            job: job.or_else(|| cgroups.container()),
            sees: devices.map(|devices| devices.into_iter().enumerate().map(to_key).collect()),
            open: open.iter().map(|gpu| gpu.key.clone()).collect(),
            uses,
            claims,
            fork_count: 0,
            parent_pid: proc_dir.parent_pid(),
            descriptors,
        };
        let is_still_running = proc_dir.exists() || (self.inspector.proc_hides_processes && exists(pid));
        is_still_running.then_some(row)
    }

    /// Returns which of its `open` GPUs the process uses, or `None` if that is not known for one of them.
    fn used_gpus(&self, proc_dir: &ProcDir, open: &[&NodeGpu], descriptors: &[OpenDevice]) -> Option<Vec<Key>> {
        let mut used = Vec::new();
        for gpu in open {
            let is_used = match gpu.vendor {
                Vendor::Nvidia => return None,
                Vendor::Amd => self.kfd_shows_use(proc_dir.pid, gpu)?,
                Vendor::Intel => {
                    let of_this_gpu = descriptors.iter().filter(|device| device.path == gpu.device_node);
                    of_this_gpu.filter_map(|device| proc_dir.is_using(device)).reduce(|one, other| one || other)?
                }
            };
            if is_used {
                used.push(gpu.key.clone());
            }
        }
        Some(used)
    }

    /// Returns whether KFD shows a queue or memory of the process on the GPU, or `None` if KFD cannot tell.
    fn kfd_shows_use(&self, pid: u32, gpu: &NodeGpu) -> Option<bool> {
        let gpu_id = gpu.kfd_gpu_id?;
        Some(self.kfd_usage.as_ref()?.get(&pid).is_some_and(|gpu_ids| gpu_ids.contains(&gpu_id)))
    }
}

/// Returns the claimed devices of all users. Prints a warning if the user's own ledger cannot be read.
fn read_claims(list: &List) -> Vec<ClaimedDevice> {
    let root_hash = root_hash(list).unwrap_or_default();
    let ledger = Ledger::open().map_err(|error| error.to_string());
    let record = match &ledger {
        Ok(Some(ledger)) => ledger.read(),
        _ => Default::default(),
    };
    if let Some(reason) = ledger.as_ref().err().or(record.read_error.as_ref()) {
        print::warn([&Warning::claims_unreadable(reason).to_note()], &[]);
    }
    let other_claims = other_users_claims(root_hash);
    let own_claims = record.live_claims(root_hash).map(|claim| (claim, crate::sys::user()));
    let mut devices = Vec::new();
    let mut seen = BTreeSet::new();
    for (claim, user) in own_claims.chain(other_claims.iter().map(|(claim, user)| (claim, *user))) {
        let holder_pid = claim.process.pid();
        for key in &claim.keys {
            // A script under `visdev run` that ends with `exec visdev run` has two claims on one device. List only one.
            if holder_pid.is_none() || seen.insert((holder_pid, key)) {
                devices.push(ClaimedDevice { key: key.clone(), holder_pid, user });
            }
        }
    }
    devices
}

/// Returns the GPUs of the list's vendor that have a device node.
fn node_gpus(list: &List, root: &Path) -> Vec<NodeGpu> {
    let Some(vendor) = list.vendor() else { return Vec::new() };
    let convert = |gpu: &Gpu| {
        let device = Device::new(0, DeviceInfo::from_gpu(&list.node, vendor, gpu), Location::UNKNOWN);
        let kfd_gpu_id = gpu.amd.and_then(|amd| kfd_gpu_id(root, amd.kfd_node));
        let device_node = gpu.device_node.as_deref()?.into();
        Some(NodeGpu { key: Key::from_device(&device), vendor, device_node, kfd_gpu_id })
    };
    list.node.gpus.iter().filter_map(convert).collect()
}

impl Row {
    /// Returns whether this process has only the GPUs that it inherited from `parent`, as a data loader's worker does.
    fn is_fork_of(&self, parent: &Self) -> bool {
        let is_used_by_parent = |key: &Key| parent.uses.as_ref().is_some_and(|uses| uses.contains(key));
        let adds_nothing = self.claims.is_empty() && self.uses.iter().flatten().all(is_used_by_parent);
        let has_same_gpus = self.open == parent.open && (self.sees.is_none() || self.sees == parent.sees);
        adds_nothing && has_same_gpus && (self.descriptors == parent.descriptors || self.command == parent.command)
    }
}

/// Removes the rows that are only forks of their parents, and counts them in the row of the original process. A
/// training script with 8 data loader workers becomes one row, which ends with "(and 8 forks)". `rows` must be sorted
/// by PID.
fn merge_forks(mut rows: Vec<Row>) -> Vec<Row> {
    let forked_from = |&index: &usize| {
        let parent = rows.binary_search_by_key(&rows[index].parent_pid?, |row| row.pid).ok()?;
        rows[index].is_fork_of(&rows[parent]).then_some(parent)
    };
    // The chain of parents has a limit, because PIDs that were reused during the scan could form a cycle.
    let original_of = |index| std::iter::successors(Some(index), forked_from).take(rows.len()).last().unwrap_or(index);
    let originals: Vec<usize> = (0..rows.len()).map(original_of).collect();
    for (index, &original) in originals.iter().enumerate() {
        if original != index {
            rows[original].fork_count += 1;
        }
    }
    rows.into_iter().enumerate().filter(|&(index, _)| originals[index] == index).map(|(_, row)| row).collect()
}

impl ProcessTable {
    /// Returns a GPU's name in the table: `2` for card 2, `2.1` for its part 1, and `amd:2` on a node of several
    /// vendors.
    fn gpu_label(&self, key: &Key) -> String {
        let Some(card) = self.cards.iter().find(|card| keys_collide(&card.pci_address, key.as_public_str())) else {
            return key.to_string();
        };
        let label = with_part(card.index, key.part());
        let has_one_vendor = self.cards.iter().all(|other| other.vendor == card.vendor);
        if has_one_vendor { label } else { format!("{}:{label}", card.vendor) }
    }

    /// Returns the text of a cell that lists GPUs: `?` if they are not known, and `-` if there are none.
    fn gpu_cell(&self, keys: Option<&[Key]>) -> String {
        const MAX_SHOWN: usize = 8;
        let Some(keys) = keys else { return "?".into() };
        let labels = join(keys.iter().take(MAX_SHOWN).map(|key| self.gpu_label(key)), ",");
        match keys.len() {
            0 => "-".into(),
            1..=MAX_SHOWN => labels,
            count => format!("{labels},+{}", count - MAX_SHOWN),
        }
    }
}

fn command_cell(row: &Row) -> String {
    const MAX_CHARACTERS: usize = 60;
    let mut text: String = row.command.chars().take(MAX_CHARACTERS).collect();
    if text.is_empty() {
        text += "?";
    }
    if text.len() < row.command.len() {
        text += "...";
    }
    if row.fork_count > 0 {
        text += &format!(" (and {})", count_of(row.fork_count, "fork"));
    }
    text
}

impl fmt::Display for ProcessTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table =
            vec![["PID", "USER", "JOB", "SEES", "OPEN", "USES", "CLAIMS", "COMMAND"].map(String::from).to_vec()];
        for row in &self.processes {
            table.push(vec![
                row.pid.to_string(),
                row.user.clone().unwrap_or("?".into()),
                cell(row.job.as_ref()),
                self.gpu_cell(row.sees.as_deref()),
                self.gpu_cell(Some(&row.open)),
                self.gpu_cell(row.uses.as_deref()),
                self.gpu_cell(Some(&row.claims)),
                command_cell(row),
            ]);
        }
        match (self.processes.len(), self.unreadable) {
            (0, 0) if !self.hidden => writeln!(f, "No process has claimed or opened a GPU.")?,
            (0, _) => writeln!(f, "Among the processes that can be read, none has claimed or opened a GPU.")?,
            _ => write!(f, "{}\n{LEGEND}", format_table(&table))?,
        }
        if self.hidden {
            writeln!(
                f,
                "Other users' processes are hidden, because /proc is mounted with hidepid; root can see them."
            )?;
        }
        let processes = match self.unreadable {
            0 => return Ok(()),
            1 => "1 process".into(),
            count => format!("{count} processes"),
        };
        writeln!(f, "{processes} could not be read; reading another user's process needs root's full privileges.")
    }
}
