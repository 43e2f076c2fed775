//! What a ledger holds: the claims, the queue, and the places that are kept for late ranks.
//!
//! Claims can be nested. Suppose that `visdev run --gpus 4 -- mpirun -n 4 visdev run -- ./app` has started. The outer
//! claim keeps the user's other jobs off the four GPUs. The ranks' claims lie *within* it, and only keep the ranks apart.
//! So each entry has a *scope*, the innermost live claim around it, and competes only with entries of the same scope.

use serde::{Deserialize, Serialize};

use super::process::{Life, Process};
use super::{Id, is_recent};
use crate::model::Key;
use crate::place::{JobDevices, KeptPlace};

/// How many claims are kept that seem to have ended, but whose processes the reader cannot see.
const MOST_UNSEEN: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub(super) claims: Vec<Entry>,
    /// In the order of arrival.
    pub queue: Vec<Waiter>,
    pub steps: Vec<Step>,
    /// Why the stored record could not be read, so that this one has started empty.
    #[serde(skip)]
    pub damage: Option<String>,
}

/// A claim, or a request for one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: Id,
    /// A hash of the folder that stands for `/`. Each `--root` has devices of its own.
    pub root: u64,
    pub process: Process,
    /// The claims around this one, the outermost first.
    pub within: Vec<Id>,
    /// A hash of what its launcher has told the process, which shows whether a new launcher has started a descendant.
    pub launch: u64,
    pub step: Option<StepRank>,
    /// The claimed devices. For a waiter, all the devices that it could use.
    pub keys: Vec<Key>,
    /// The process cannot be seen, and nobody holds its lock. It has probably ended, but may have closed the lock's
    /// descriptor, so the claim is left in the record for readers that can see the process.
    #[serde(skip)]
    pub is_unseen: bool,
}

/// A rank of a job step.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepRank {
    /// The name of the step's meeting.
    pub step: u64,
    pub local_rank: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Waiter {
    pub entry: Entry,
    /// How many devices it waits for.
    pub count: usize,
}

/// A job step whose plan has places for ranks that were missing.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    /// The name of its meeting.
    pub name: u64,
    pub planned_at: u64,
    pub job: JobDevices,
    pub places: Vec<KeptPlace>,
}

impl Entry {
    fn is_of_step(&self, name: u64) -> bool {
        self.step.is_some_and(|its| its.step == name)
    }
}

impl Step {
    fn kept_devices(&self) -> impl Iterator<Item = &Key> {
        self.places.iter().flat_map(|place| self.job.keys_of(place.local_rank))
    }
}

impl Record {
    /// Removes the claims whose processes have ended, and the places that are no longer kept. `holds_lock` says whether
    /// an entry's lock is still held.
    pub fn drop_ended_claims(&mut self, holds_lock: impl Fn(Id) -> bool) {
        self.claims.retain_mut(|claim| {
            let life = claim.process.life();
            claim.is_unseen = matches!(life, Life::Hidden | Life::Unknown) && !holds_lock(claim.id);
            life != Life::Ended
        });
        let mut unseen = self.claims.iter().filter(|claim| claim.is_unseen).count();
        self.claims.retain(|claim| {
            let is_too_old = claim.is_unseen && unseen > MOST_UNSEEN;
            unseen -= usize::from(is_too_old);
            !is_too_old
        });
        let has_ranks = |step: &Step| self.claims.iter().any(|claim| claim.is_of_step(step.name));
        self.steps.retain(|step| is_recent(step.planned_at) && !step.places.is_empty() && has_ranks(step));
    }

    /// The live claims on the devices under `root`.
    pub fn claims(&self, root: u64) -> impl Iterator<Item = &Entry> {
        self.claims.iter().filter(move |claim| claim.root == root && !claim.is_unseen)
    }

    /// The innermost live claim around `entry`.
    pub fn scope_of(&self, entry: &Entry) -> Option<&Entry> {
        entry.within.iter().rev().find_map(|&id| self.claims(entry.root).find(|claim| claim.id == id))
    }

    /// Whether two entries compete for devices.
    pub fn are_rivals(&self, one: &Entry, other: &Entry) -> bool {
        let scope = |entry| self.scope_of(entry).map(|claim| claim.id);
        one.id != other.id && one.root == other.root && scope(one) == scope(other)
    }

    /// The live claims that are in the way of `entry`.
    pub fn rival_claims<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        self.claims(entry.root).filter(move |claim| self.are_rivals(claim, entry))
    }

    /// The devices under `root` that are kept for late ranks.
    pub fn kept_devices(&self, root: u64) -> impl Iterator<Item = &Key> {
        self.steps
            .iter()
            .filter(move |step| self.claims(root).any(|claim| claim.is_of_step(step.name)))
            .flat_map(Step::kept_devices)
    }

    /// The devices that are kept for the late ranks of steps that compete with `entry`.
    pub fn kept_from<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Key> {
        let is_rival = |step: &&Step| {
            !entry.is_of_step(step.name) && self.rival_claims(entry).any(|claim| claim.is_of_step(step.name))
        };
        self.steps.iter().filter(is_rival).flat_map(Step::kept_devices)
    }

    /// The place that is kept for a rank, with the devices of the rank's job.
    pub fn kept_place(&self, rank: StepRank) -> Option<(&KeptPlace, &JobDevices)> {
        let step = self.steps.iter().find(|step| step.name == rank.step)?;
        Some((step.places.iter().find(|place| place.local_rank == rank.local_rank)?, &step.job))
    }

    /// Adds a claim. The claim ends its process's wait, and uses up the place that was kept for its rank.
    pub fn add_claim(&mut self, claim: Entry) {
        self.remove(claim.id);
        for step in self.steps.iter_mut().filter(|step| claim.is_of_step(step.name)) {
            step.places.retain(|place| claim.step.is_none_or(|rank| rank.local_rank != place.local_rank));
        }
        self.claims.push(claim);
    }

    /// Removes a claim or a waiter.
    pub fn remove(&mut self, id: Id) {
        self.claims.retain(|claim| claim.id != id);
        self.queue.retain(|waiter| waiter.entry.id != id);
    }
}
