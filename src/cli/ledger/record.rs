//! The contents of the ledger's `record` file: the claims, the queue, and the places that are kept for late ranks.
//!
//! # These types are a file format
//!
//! Different versions of visdev can run on one node at the same time. They read and rewrite the same record, they read
//! other users' records, and a rank sends its [`Entry`] to the first rank of a meeting. So never rename or remove a
//! JSON field, and never change its type or meaning. To rename a field in Rust, keep the JSON name with
//! `#[serde(rename)]`.
//!
//! To add a field, here or in a type that these types contain:
//!
//! 1. Give the field `#[serde(default)]`. Otherwise a record that an older version has written fails to parse, and is
//!    replaced by an empty record, which loses every claim.
//! 2. Make sure that the default is safe at any time. An older version ignores the unknown field when it reads the
//!    record, and drops the field from every entry when it next writes the record.
//!
//! A field that only the current process needs gets `#[serde(skip)]` instead.
//!
//! # Nested claims
//!
//! Suppose that `visdev run --gpus 2 -- mpirun -n 2 visdev run -- ./app` is running. The record has three claims:
//!
//! | Id | Process | GPUs | `enclosing_ids` |
//! |---|---|---|---|
//! | 70 | mpirun | 0, 1 | none |
//! | 71 | rank 0 | 0 | 70 |
//! | 72 | rank 1 | 1 | 70 |
//!
//! An entry competes only with the entries that have the same innermost live enclosing claim. Claims 71 and 72 compete
//! with each other, which keeps the two ranks apart, but neither competes with claim 70. A new job of the same user has
//! no enclosing claim, so it competes with claim 70 and stays off both GPUs. If mpirun dies while its ranks live on,
//! claims 71 and 72 have no live enclosing claim any more, and the new job competes with them instead.

use std::fs;
use std::sync::LazyLock;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::cli::sys::process::{ProcessStatus, exists};
use crate::model::Key;
use crate::place::{JobDevices, KeptPlace};
use crate::text::fnv1a;

/// The most claims with [`Entry::is_presumed_ended`] that stay in the record. The oldest are removed first.
const MAX_PRESUMED_ENDED: usize = 256;

/// The size of the queue, in bytes of JSON, at which it takes no more waiters. That is several thousand waiters. The
/// limit leaves room for the claims in a record of 4 MiB, and a larger record could not be read.
const MAX_QUEUE_SIZE: usize = 3 << 20;

/// The random id of a claim or a queue entry. The id is also the offset of the entry's liveness lock in the lock file.
pub type EntryId = u64;

/// Returns the time in seconds since 1970, which is the same for all processes on the node.
pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// Returns whether `time`, a value of [`unix_time`], is less than a minute from now. Kept places and NVML's cached
/// answers expire after that long.
pub fn is_recent(time: u64) -> bool {
    unix_time().abs_diff(time) < 60
}

/// Everything in one user's `record` file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The claims, oldest first. Other modules use [`Self::live_claims`].
    pub(super) claims: Vec<Entry>,
    /// The processes that are waiting for GPUs, in order of arrival.
    pub queue: Vec<Waiter>,
    #[serde(rename = "steps")]
    pub partial_steps: Vec<PartialStep>,
    /// Why the stored record could not be read. If this is set, the record has started out empty.
    #[serde(skip)]
    pub read_error: Option<String>,
}

/// A claim, or a process's request for a claim.
///
/// Other processes and other versions of visdev read this type as JSON. See the top of this file before changing it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    /// A hash of the root directory, which is `/` unless `--root` is given, or of the node that `VISDEV_NODE` names.
    /// Each root has its own devices, so entries with different hashes never compete.
    #[serde(rename = "root")]
    pub root_hash: u64,
    /// The process that holds the claim. The claim ends when this process does.
    pub process: ProcessIdentity,
    /// The claims that this entry is nested in, outermost first, from `VISDEV_CLAIM`.
    #[serde(rename = "within")]
    pub enclosing_ids: Vec<EntryId>,
    /// A hash of the launcher's variables in the process's environment. A descendant with a different hash has been
    /// started by a new launcher, and one with the same hash has only inherited the variables.
    #[serde(rename = "launch")]
    pub launcher_hash: u64,
    /// The job step that the process is a rank of. `None` if the process is alone, or its step cannot be identified.
    #[serde(rename = "step")]
    pub step_rank: Option<StepRank>,
    /// For a claim, the claimed devices. For a waiter, all the devices that the waiter could use.
    pub keys: Vec<Key>,
    /// Whether this reader cannot see the process, and nobody holds the liveness lock. This reader then ignores the
    /// claim. But the process may only have closed the lock's descriptor, so the claim stays in the record for readers
    /// that can see the process.
    #[serde(skip)]
    pub is_presumed_ended: bool,
}

impl Entry {
    /// Returns whether the entry belongs to a rank of the job step `step_id`.
    pub fn is_in_step(&self, step_id: u64) -> bool {
        self.step_id() == Some(step_id)
    }

    pub fn step_id(&self) -> Option<u64> {
        self.step_rank.map(|rank| rank.step_id)
    }
}

/// One rank of one job step. A job step is one run of a launcher, such as `srun` or `mpirun`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepRank {
    /// The hash that all of the step's local ranks compute in `meeting::step_id`.
    #[serde(rename = "step")]
    pub step_id: u64,
    pub local_rank: usize,
}

/// A process in the queue.
#[derive(Clone, Serialize, Deserialize)]
pub struct Waiter {
    pub entry: Entry,
    /// How many of the entry's devices the process needs.
    #[serde(rename = "count")]
    pub device_count: usize,
}

/// A job step that was planned while some of its ranks were missing.
///
/// If only ranks 0 to 2 of 4 come to the meeting, the plan still has a place for rank 3, and the place is stored here.
/// Rank 3 takes the place when it starts. Until then, or for a minute at most, other jobs treat its GPU as busy.
#[derive(Clone, Serialize, Deserialize)]
pub struct PartialStep {
    #[serde(rename = "name")]
    pub step_id: u64,
    /// When the plan was made, from [`unix_time`].
    pub planned_at: u64,
    /// The devices of all of the step's local ranks.
    pub job: JobDevices,
    /// The places of the ranks that have not started yet.
    pub places: Vec<KeptPlace>,
}

impl PartialStep {
    fn kept_devices(&self) -> impl Iterator<Item = &Key> {
        self.places.iter().flat_map(|place| self.job.keys_of(place.local_rank))
    }
}

impl Record {
    /// Removes the claims of processes that have ended, and the partial steps that are no longer needed. `is_locked`
    /// returns whether an entry's liveness lock is held.
    pub fn remove_ended_claims(&mut self, is_locked: impl Fn(EntryId) -> bool) {
        self.claims.retain_mut(|claim| {
            let state = claim.process.state();
            let is_invisible = matches!(state, ProcessState::Hidden | ProcessState::Unknown);
            claim.is_presumed_ended = is_invisible && !is_locked(claim.id);
            state != ProcessState::Ended
        });

        // No reader may ever see the processes of a container that has exited, so their claims must not pile up.
        let presumed_ended = self.claims.iter().filter(|claim| claim.is_presumed_ended).count();
        let mut excess = presumed_ended.saturating_sub(MAX_PRESUMED_ENDED);
        self.claims.retain(|claim| {
            if claim.is_presumed_ended && excess > 0 {
                excess -= 1;
                return false;
            }
            true
        });

        let has_claims = |step: &PartialStep| self.claims.iter().any(|claim| claim.is_in_step(step.step_id));
        self.partial_steps.retain(|step| is_recent(step.planned_at) && !step.places.is_empty() && has_claims(step));
    }

    /// Returns the claims with this `root_hash`, except those that are presumed to have ended.
    pub fn live_claims(&self, root_hash: u64) -> impl Iterator<Item = &Entry> {
        self.claims.iter().filter(move |claim| claim.root_hash == root_hash && !claim.is_presumed_ended)
    }

    /// Returns the live claims that `entry` is nested in, outermost first.
    pub fn enclosing_claims<'a>(&'a self, entry: &Entry) -> impl DoubleEndedIterator<Item = &'a Entry> {
        entry.enclosing_ids.iter().filter_map(|&id| self.live_claims(entry.root_hash).find(|claim| claim.id == id))
    }

    /// Returns the innermost live claim that `entry` is nested in, if there is one.
    pub fn enclosing_claim(&self, entry: &Entry) -> Option<&Entry> {
        self.enclosing_claims(entry).next_back()
    }

    /// Returns whether two entries have the same innermost live enclosing claim, or both have none.
    pub fn are_nested_alike(&self, one: &Entry, other: &Entry) -> bool {
        let enclosing_id = |entry| self.enclosing_claim(entry).map(|claim| claim.id);
        enclosing_id(one) == enclosing_id(other)
    }

    /// Returns whether two entries compete for devices, as the example at the top of this file explains. Which devices
    /// the entries name makes no difference here.
    pub fn compete(&self, one: &Entry, other: &Entry) -> bool {
        one.id != other.id && one.root_hash == other.root_hash && self.are_nested_alike(one, other)
    }

    /// Returns the live claims that compete with `entry`.
    pub fn competing_claims<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        self.live_claims(entry.root_hash).filter(move |claim| self.compete(claim, entry))
    }

    /// Returns the devices that are kept for the late ranks of any job step with this `root_hash`.
    pub fn kept_devices(&self, root_hash: u64) -> impl Iterator<Item = &Key> {
        self.partial_steps
            .iter()
            .filter(move |step| self.live_claims(root_hash).any(|claim| claim.is_in_step(step.step_id)))
            .flat_map(PartialStep::kept_devices)
    }

    /// Returns the devices that are kept for the late ranks of other job steps that compete with `entry`.
    pub fn devices_kept_for_other_steps<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Key> {
        let competes = |step: &&PartialStep| {
            !entry.is_in_step(step.step_id) && self.competing_claims(entry).any(|claim| claim.is_in_step(step.step_id))
        };
        self.partial_steps.iter().filter(competes).flat_map(PartialStep::kept_devices)
    }

    /// Returns the place that is kept for `rank`, if there is one, together with the devices of the rank's whole step.
    pub fn kept_place(&self, rank: StepRank) -> Option<(&KeptPlace, &JobDevices)> {
        let step = self.partial_steps.iter().find(|step| step.step_id == rank.step_id)?;
        let place = step.places.iter().find(|place| place.local_rank == rank.local_rank)?;
        Some((place, &step.job))
    }

    /// Adds a claim. Also removes the claim's process from the queue, and any place that was kept for its rank.
    pub fn add_claim(&mut self, claim: Entry) {
        self.remove(claim.id);
        if let Some(rank) = claim.step_rank {
            for step in self.partial_steps.iter_mut().filter(|step| step.step_id == rank.step_id) {
                step.places.retain(|place| place.local_rank != rank.local_rank);
            }
        }
        self.claims.push(claim);
    }

    /// Adds `waiter` to the end of the queue, or updates it in place if it is in the queue already. Returns false if
    /// the queue is full.
    pub fn enqueue(&mut self, waiter: &Waiter) -> bool {
        if let Some(existing) = self.queue.iter_mut().find(|other| other.entry.id == waiter.entry.id) {
            existing.clone_from(waiter);
            return true;
        }
        let has_room = serde_json::to_vec(&self.queue).is_ok_and(|json| json.len() < MAX_QUEUE_SIZE);
        if has_room {
            self.queue.push(waiter.clone());
        }
        has_room
    }

    /// Removes the claim or the waiter with this id, if there is one.
    pub fn remove(&mut self, id: EntryId) {
        self.claims.retain(|claim| claim.id != id);
        self.queue.retain(|waiter| waiter.entry.id != id);
    }
}

/// Identifies a process. The kernel reuses PIDs, but no two processes since boot have had all three fields in common.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProcessIdentity {
    #[serde(rename = "id")]
    pid: u32,
    /// When the process started, in clock ticks since boot.
    start_time: u64,
    /// A hash of the PID namespace and the time namespace in which the two numbers above are valid, or 0 if unknown.
    namespaces: u64,
}

/// What the current process can find out about the process of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProcessState {
    Running,
    /// Stopped by a signal or a debugger.
    Stopped,
    Ended,
    /// Some process has the PID, but `/proc` does not show that process, as under the mount option `hidepid`.
    Hidden,
    /// The process is in another namespace, or the namespaces are not known, so its PID means nothing here.
    Unknown,
}

/// A hash of the current process's PID namespace and time namespace. `None` if `/proc` is missing, or belongs to
/// another PID namespace.
static OWN_NAMESPACES: LazyLock<Option<u64>> = LazyLock::new(|| {
    let read_link = |path: &str| fs::read_link(path).ok().map(|target| target.into_os_string().into_encoded_bytes());
    let is_own_proc = read_link("/proc/self")? == std::process::id().to_string().as_bytes();
    let namespaces = [read_link("/proc/self/ns/pid")?, read_link("/proc/self/ns/time").unwrap_or_default()];
    is_own_proc.then_some(fnv1a(&namespaces.concat()))
});

impl ProcessIdentity {
    /// Reads the identity of a running process in the current PID namespace.
    pub fn read(pid: u32) -> Self {
        match (*OWN_NAMESPACES, ProcessStatus::read(pid)) {
            (Some(namespaces), Some(status)) => Self { pid, start_time: status.start_time, namespaces },
            _ => Self { pid, start_time: 0, namespaces: 0 },
        }
    }

    /// Returns the PID, or `None` if the PID may mean a different process in the current namespace.
    pub fn pid(&self) -> Option<u32> {
        (*OWN_NAMESPACES == Some(self.namespaces)).then_some(self.pid)
    }

    pub(super) fn state(&self) -> ProcessState {
        let Some(pid) = self.pid() else { return ProcessState::Unknown };
        match ProcessStatus::read(pid) {
            // The PID has been reused.
            Some(status) if status.start_time != self.start_time => ProcessState::Ended,
            // A process also shows as a zombie when only its main thread has exited.
            Some(status) if status.is_zombie && status.threads <= 1 => ProcessState::Ended,
            Some(status) if status.is_stopped => ProcessState::Stopped,
            Some(_) => ProcessState::Running,
            None if exists(pid) => ProcessState::Hidden,
            None => ProcessState::Ended,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.state() == ProcessState::Stopped
    }

    /// Returns whether all of the process's threads have been killed or are exiting, so its devices will soon be free.
    pub fn is_exiting(&self) -> bool {
        let Some(pid) = self.pid() else { return false };
        let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else { return !exists(pid) };
        threads.flatten().all(|thread| {
            let status = ProcessStatus::read(format!("{pid}/task/{}", thread.file_name().to_string_lossy()));
            status.is_none_or(|status| status.is_exiting)
        })
    }
}
