//! Every process that claims, uses or has open a GPU.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serializer;

use super::folder::{OpenNode, ProcFolder};
use super::view::Viewer;
use crate::backend;
use crate::cli::gpu_use::drivers::{Kfd, kfd_id};
use crate::cli::ledger::{Ledger, other_users_claims};
use crate::cli::placement::root_hash;
use crate::cli::print;
use crate::cli::sys::process::{exists, user_name};
use crate::list::List;
use crate::model::{Code, Device, DeviceInfo, Error, Gpu, Key, Location, Note, Result, Vendor};
use crate::output::json::FORMAT;
use crate::probe::Probe;
use crate::query::Query;
use crate::text::{escaped_path, parse_decimal};

/// Its `Display` is the text of `visdev ps`.
#[derive(serde::Serialize)]
pub struct Survey {
    format: u32,
    /// How many processes may have GPUs open unseen.
    pub(super) unreadable: usize,
    /// `/proc` hides other users' processes, so they cannot even be counted.
    pub(super) hidden: bool,
    pub(super) processes: Vec<Row>,
    /// The vendor and the index of each card, by its address.
    #[serde(skip)]
    pub(super) cards: Vec<(String, Vendor, u32)>,
}

#[derive(serde::Serialize)]
pub struct Row {
    pub pid: u32,
    pub user: Option<String>,
    pub command: String,
    pub job: Option<String>,
    /// By ordinal. This and `uses` are `None` where they cannot be known.
    #[serde(serialize_with = "public_keys_if_known")]
    pub sees: Option<Vec<Key>>,
    #[serde(serialize_with = "public_keys")]
    pub open: Vec<Key>,
    #[serde(serialize_with = "public_keys_if_known")]
    pub uses: Option<Vec<Key>>,
    #[serde(serialize_with = "public_keys")]
    pub claims: Vec<Key>,
    /// How many of its descendants are folded into it.
    #[serde(skip)]
    pub forks: usize,
    #[serde(skip)]
    parent: Option<u32>,
    #[serde(skip)]
    descriptors: Vec<OpenNode>,
}

fn public_keys<S: Serializer>(keys: &[Key], to: S) -> std::result::Result<S::Ok, S::Error> {
    to.collect_seq(keys.iter().map(Key::public))
}

fn public_keys_if_known<S: Serializer>(keys: &Option<Vec<Key>>, to: S) -> std::result::Result<S::Ok, S::Error> {
    match keys {
        Some(keys) => public_keys(keys, to),
        None => to.serialize_none(),
    }
}

/// A GPU as a descriptor or KFD names it.
struct KnownGpu {
    key: Key,
    vendor: Vendor,
    device_node: String,
    kfd_id: Option<u64>,
}

struct Claim {
    key: Key,
    holder: Option<u32>,
    user: u32,
}

/// What is read once for all the processes.
struct Surroundings {
    viewer: Viewer,
    root: PathBuf,
    gpus: Vec<KnownGpu>,
    /// For each process in KFD's account, the ids of the GPUs that it uses.
    kfd: Option<BTreeMap<u32, Vec<u64>>>,
    claims: Vec<Claim>,
    user_names: RefCell<BTreeMap<u32, String>>,
}

pub fn survey(root: Option<PathBuf>) -> Result<Survey> {
    let query = Query { root, probe: Some(Probe::Never), ignores_masks: true, ..Query::new() };
    let lists: Vec<Rc<List>> = query.run_all()?.into_iter().map(Rc::new).collect();
    let root = lists[0].files.root().unwrap_or_default();
    let around = Surroundings {
        viewer: Viewer::new(query, &root),
        gpus: lists.iter().flat_map(|list| known_gpus(list, &root)).collect(),
        kfd: Kfd::with_own_ids(&root).map(|kfd| kfd.processes().map(|id| (id, kfd.used_by(id))).collect()),
        claims: read_claims(&lists[0]),
        user_names: RefCell::default(),
        root,
    };
    lists.iter().for_each(|list| around.viewer.remember(list));

    let (mut processes, mut unreadable) = (Vec::new(), 0);
    for folder in around.folders()? {
        let open = folder.open_nodes();
        let is_denied = open.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        unreadable += usize::from(is_denied && folder.has_program());
        processes.extend(around.row(&folder, open.unwrap_or_default(), is_denied));
    }
    // These are held from another PID namespace.
    unreadable += around.claims.iter().filter(|claim| claim.holder.is_none()).count();

    let node = &lists[0].node;
    let cards = node
        .cards
        .iter()
        .filter_map(|card| Some((card.pci.to_string(), card.vendor, node.index(card.vendor, card.pci)?)));
    let hidden = around.viewer.hides_processes;
    Ok(Survey { format: FORMAT, unreadable, hidden, processes: without_forks(processes), cards: cards.collect() })
}

/// Every user's claims.
fn read_claims(list: &List) -> Vec<Claim> {
    let root = root_hash(list).unwrap_or_default();
    let ledger = Ledger::open().map_err(|error| error.to_string());
    let record = ledger.as_ref().ok().and_then(Option::as_ref).map(Ledger::read).unwrap_or_default();
    if let Some(why) = ledger.as_ref().err().or(record.damage.as_ref()) {
        print::warn([&Note::warning(Code::NO_CLAIMS, format!("your claims cannot be read: {why}"))], &[]);
    }
    let (others, mut claims, mut seen) = (other_users_claims(root), Vec::new(), BTreeSet::new());
    let own = record.claims(root).map(|entry| (entry, crate::sys::user()));
    for (entry, user) in own.chain(others.iter().map(|(entry, user)| (entry, *user))) {
        // A process that has run `exec visdev run` has claimed its device twice.
        let holder = entry.process.id();
        let keys = entry.keys.iter().filter(|&key| holder.is_none() || seen.insert((holder, key)));
        claims.extend(keys.map(|key| Claim { key: key.clone(), holder, user }));
    }
    claims
}

fn known_gpus(list: &List, root: &Path) -> Vec<KnownGpu> {
    let known = |gpu: &Gpu| {
        let key =
            Key::from_device(&Device::new(0, DeviceInfo::from_gpu(&list.node, list.vendor()?, gpu), Location::UNKNOWN));
        let kfd_id = gpu.amd.and_then(|amd| kfd_id(root, amd.kfd_node));
        Some(KnownGpu { key, vendor: list.vendor()?, device_node: gpu.device_node.as_deref()?.into(), kfd_id })
    };
    list.node.gpus.iter().filter_map(known).collect()
}

impl Surroundings {
    /// By id. A claim is held by a real process, even if it is on a GPU under a root.
    fn folders(&self) -> Result<Vec<ProcFolder>> {
        let proc = self.root.join("proc");
        let entries = proc
            .read_dir()
            .map_err(|error| Error::input(format!("{} cannot be read: {error}", escaped_path(&proc))))?;
        let ids = entries.flatten().filter_map(|entry| parse_decimal(entry.file_name().to_str()?));
        let mut folders: BTreeMap<u32, ProcFolder> = ids.map(|id| (id, ProcFolder::new(&self.root, id))).collect();
        // KFD's account names processes that `/proc` hides.
        for &id in self.kfd.iter().flat_map(BTreeMap::keys).filter(|_| self.viewer.hides_processes) {
            folders.entry(id).or_insert(ProcFolder::new(&self.root, id));
        }
        for id in self.claims.iter().filter_map(|claim| claim.holder) {
            folders.entry(id).or_insert(ProcFolder::new(Path::new("/"), id));
        }
        Ok(folders.into_values().collect())
    }

    /// `None` if the process has nothing to do with a GPU.
    fn row(&self, folder: &ProcFolder, descriptors: Vec<OpenNode>, is_denied: bool) -> Option<Row> {
        let own_claims = || self.claims.iter().filter(|claim| claim.holder == Some(folder.id));
        let claims: Vec<Key> = own_claims().map(|claim| claim.key.clone()).collect();
        let by_kfd = self.kfd.as_ref().map(|kfd| kfd.get(&folder.id).map_or(&[][..], Vec::as_slice));
        let is_used_by_kfd = |gpu: &KnownGpu| Some(by_kfd.as_ref()?.contains(&gpu.kfd_id?));
        // KFD lets a process use only what it has open, and tells that of other users' too.
        let is_open = |gpu: &&KnownGpu| {
            descriptors.iter().any(|node| node.path == gpu.device_node) || is_used_by_kfd(gpu) == Some(true)
        };
        let open: Vec<&KnownGpu> = self.gpus.iter().filter(is_open).collect();
        let is_claimed = |gpu: &&KnownGpu| claims.iter().any(|key| key.collides(&gpu.key));
        // A desktop's programs have its integrated GPU open, so the usual order of the vendors counts.
        let vendor = open.first().copied().or(self.gpus.iter().find(is_claimed)).map(|gpu| gpu.vendor);
        if vendor.is_none() && claims.is_empty() {
            return None;
        }

        let is_used = |gpu: &KnownGpu| match gpu.vendor {
            Vendor::Nvidia => None,
            Vendor::Amd => is_used_by_kfd(gpu),
            Vendor::Intel => {
                let own = descriptors.iter().filter(|node| node.path == gpu.device_node);
                own.filter_map(|node| folder.is_using(node)).reduce(|one, other| one || other)
            }
        };
        let uses: Option<Vec<Option<Key>>> =
            open.iter().map(|gpu| Some(is_used(gpu)?.then(|| gpu.key.clone()))).collect();
        let runtime = Some(vendor.map(backend::main_runtime).unwrap_or_default());
        let view = if is_denied { None } else { self.viewer.view(folder, &descriptors, runtime).ok() };
        let (devices, job) = view.map_or((None, None), |view| (view.devices, view.job));
        let key = |(ordinal, info)| Key::from_device(&Device::new(ordinal, info, Location::UNKNOWN));
        // People know a job by its number, which its environment has even if its cgroup does not.
        let cgroups = folder.cgroups();
        let job =
            if cgroups.slurm_unique_id().is_some() { job.or(cgroups.slurm_job()) } else { cgroups.slurm_job().or(job) };
        let user = folder.user().or_else(|| own_claims().next().map(|claim| claim.user));
        let row = Row {
            pid: folder.id,
            user: user.map(|id| self.user_names.borrow_mut().entry(id).or_insert_with(|| user_name(id)).clone()),
            command: folder.command(),
            job: job.or_else(|| cgroups.container()),
            sees: devices.map(|devices| devices.into_iter().enumerate().map(key).collect()),
            open: open.iter().map(|gpu| gpu.key.clone()).collect(),
            uses: uses.map(|keys| keys.into_iter().flatten().collect()),
            claims,
            forks: 0,
            parent: folder.parent(),
            descriptors,
        };
        (folder.exists() || self.viewer.hides_processes && exists(folder.id)).then_some(row)
    }
}

impl Row {
    /// Whether it has only what it inherited, as a data loader's worker does.
    fn is_fork_of(&self, parent: &Self) -> bool {
        let has_its_own = !self.claims.is_empty()
            || self.uses.iter().flatten().any(|key| !parent.uses.iter().flatten().any(|its| its == key));
        let has_the_same = self.open == parent.open && (self.sees.is_none() || self.sees == parent.sees);
        has_the_same && !has_its_own && (self.descriptors == parent.descriptors || self.command == parent.command)
    }
}

fn without_forks(mut rows: Vec<Row>) -> Vec<Row> {
    let forked_from = |&at: &usize| {
        let parent = rows.binary_search_by_key(&rows[at].parent?, |row| row.pid).ok()?;
        rows[at].is_fork_of(&rows[parent]).then_some(parent)
    };
    // Ids that were used again meanwhile could make a circle.
    let first_of = |at| std::iter::successors(Some(at), forked_from).take(rows.len()).last().unwrap_or(at);
    let firsts: Vec<usize> = (0..rows.len()).map(first_of).collect();
    for (at, &first) in firsts.iter().enumerate() {
        rows[first].forks += usize::from(first != at);
    }
    rows.into_iter().enumerate().filter(|&(at, _)| firsts[at] == at).map(|(_, row)| row).collect()
}
