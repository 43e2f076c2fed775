//! Every process that claims, uses or has open a GPU.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serializer;

use super::cgroups::Cgroups;
use super::folder::{OpenNode, ProcFolder};
use super::view::{describe, job_in};
use crate::backend;
use crate::cli::gpu_use::drivers::{Kfd, kfd_id};
use crate::cli::ledger::{Ledger, other_users_claims};
use crate::cli::placement::root_hash;
use crate::cli::print;
use crate::list::List;
use crate::model::{Certainty, Code, Device, DeviceInfo, Error, Gpu, Key, Location, Note, Result, Vendor};
use crate::output::json::FORMAT;
use crate::place::Claim;
use crate::probe::Probe;
use crate::query::Query;
use crate::text::{decimal, shown_path};

/// Its `Display` is the text of `visdev ps`.
#[derive(serde::Serialize)]
pub struct Survey {
    format: u32,
    /// How many processes may have GPUs open unseen.
    pub(super) unreadable: usize,
    pub(super) processes: Vec<Row>,
    /// The vendor and the index of each card, by its address.
    #[serde(skip)]
    pub(super) cards: Vec<(String, Vendor, u32)>,
}

#[derive(serde::Serialize)]
pub struct Row {
    pub pid: u32,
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

/// What is read once for all the processes.
struct Surroundings {
    query: Query,
    root: PathBuf,
    gpus: Vec<KnownGpu>,
    kfd: Option<Kfd>,
    claims: Vec<Claim>,
}

pub fn survey(root: Option<PathBuf>) -> Result<Survey> {
    let query = Query { root, probe: Some(Probe::Never), ..Query::new() };
    let lists = Query { ignores_masks: true, ..query.clone() }.run_all()?;
    let root = lists[0].files.root().unwrap_or_default();
    let claims = read_claims(&lists[0]);
    let gpus = lists.iter().flat_map(|list| known_gpus(list, &root)).collect();
    let around = Surroundings { query, gpus, kfd: Kfd::with_own_ids(&root), claims, root };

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
    Ok(Survey { format: FORMAT, unreadable, processes: without_forks(processes), cards: cards.collect() })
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
    for entry in record.claims(root).chain(others.iter().map(|(entry, _)| entry)) {
        // A process that has run `exec visdev run` has claimed its device twice.
        let holder = entry.process.id();
        let keys = entry.keys.iter().filter(|&key| holder.is_none() || seen.insert((holder, key)));
        claims.extend(keys.map(|key| Claim { key: key.clone(), holder }));
    }
    claims
}

fn known_gpus(list: &List, root: &Path) -> Vec<KnownGpu> {
    let known = |gpu: &Gpu| {
        let key = Key::of(&Device::new(0, DeviceInfo::of(&list.node, list.vendor()?, gpu), Location::UNKNOWN));
        let kfd_id = gpu.amd.and_then(|amd| kfd_id(root, amd.kfd_node));
        Some(KnownGpu { key, vendor: list.vendor()?, device_node: gpu.device_node.as_deref()?.into(), kfd_id })
    };
    list.node.gpus.iter().filter_map(known).collect()
}

impl Surroundings {
    /// By id. A claim is held by a real process, even if it is on a GPU under a root.
    fn folders(&self) -> Result<Vec<ProcFolder>> {
        let proc = self.root.join("proc");
        let entries =
            proc.read_dir().map_err(|error| Error::input(format!("{} cannot be read: {error}", shown_path(&proc))))?;
        let ids = entries.flatten().filter_map(|entry| decimal(entry.file_name().to_str()?));
        let mut folders: BTreeMap<u32, ProcFolder> = ids.map(|id| (id, ProcFolder::new(&self.root, id))).collect();
        for id in self.claims.iter().filter_map(|claim| claim.holder) {
            folders.entry(id).or_insert(ProcFolder::new(Path::new("/"), id));
        }
        Ok(folders.into_values().collect())
    }

    /// `None` if the process has nothing to do with a GPU.
    fn row(&self, folder: &ProcFolder, descriptors: Vec<OpenNode>, is_denied: bool) -> Option<Row> {
        let claims = self.claims.iter().filter(|claim| claim.holder == Some(folder.id));
        let claims: Vec<Key> = claims.map(|claim| claim.key.clone()).collect();
        let by_kfd = self.kfd.as_ref().map(|kfd| kfd.used_by(folder.id));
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
        let list = if is_denied { None } else { self.list_of(folder, vendor) };
        let cgroups = Cgroups(folder.text("cgroup"));
        let row = Row {
            pid: folder.id,
            command: folder.command(),
            job: cgroups.slurm_job().or(list.as_ref().and_then(job_in)).or(cgroups.container()),
            sees: list
                .filter(|list| list.certainty() != Certainty::Unknown)
                .map(|list| list.iter().map(Key::of).collect()),
            open: open.iter().map(|gpu| gpu.key.clone()).collect(),
            uses: uses.map(|keys| keys.into_iter().flatten().collect()),
            claims,
            forks: 0,
            parent: folder.parent(),
            descriptors,
        };
        folder.exists().then_some(row)
    }

    fn list_of(&self, folder: &ProcFolder, vendor: Option<Vendor>) -> Option<List> {
        let query = self.query.clone().runtime(vendor.map(backend::main_runtime).unwrap_or_default());
        let process = describe(&query, &self.root, folder).ok()?;
        Query { process: Some(process), ..query }.run().ok()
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
