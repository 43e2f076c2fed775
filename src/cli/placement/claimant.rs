//! A process's own dealings with the ledger: its entry, the claim that it has inherited, and the claim that it makes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, io};

use super::{Action, Warning};
use crate::cli::ledger::{self, Entry, Ledger, Lock, Process, Record, StepRank};
use crate::list::List;
use crate::model::{Change, Key};
use crate::place::{PickOptions, RankIdentity, Request, launcher};
use crate::text::{fnv1a, join, parse_decimal};

/// Names the claim that a program runs under, after the claims around that one.
pub const CLAIM_VARIABLE: &str = "VISDEV_CLAIM";

/// The variables in which launchers name a step.
const STEP_NAMES: [&str; 5] = ["SLURM_STEP_ID", "PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", launcher::TORCHRUN_ID];

/// What a ledger's entries are tagged with. `None` for a node file, whose GPUs are not here.
pub fn root_hash(list: &List) -> Option<u64> {
    Some(fnv1a(list.files.root()?.as_os_str().as_encoded_bytes()))
}

pub struct Claimant {
    /// This process's entry, with no devices yet.
    pub(super) entry: Entry,
    /// `Ok(None)` for a node file, and for a process that only reads where no ledger exists yet.
    ledger: Result<Option<Ledger>, String>,
    wants_claim: bool,
    /// The claim that `VISDEV_CLAIM` names, if it is alive.
    inherited: Option<Entry>,
    /// The devices of an inherited claim that the request lies outside of. That claim may be waiting for this process.
    pub(super) ancestors_devices: Vec<Key>,
    /// The entry is among the ledger's claims.
    pub(super) has_claim: bool,
}

impl Claimant {
    pub(super) fn new(list: &List, action: Action) -> Self {
        let (id, root) = (ledger::new_id(), root_hash(list));
        let (holder, ledger) = match action {
            _ if root.is_none() => (None, Ok(None)),
            Action::Claim { holder, .. } => (Some(holder), Ledger::create(id).map(Some)),
            Action::Pick | Action::DryRun => (None, Ledger::open()),
        };
        let entry = Entry {
            id,
            root: root.unwrap_or_default(),
            process: Process::new(holder.unwrap_or_else(std::process::id)),
            within: env::var(CLAIM_VARIABLE).unwrap_or_default().split(',').filter_map(parse_decimal).collect(),
            launch: launch_hash(list),
            step: None,
            keys: Vec::new(),
            is_unseen: false,
        };
        let ledger = ledger.map_err(|error| error.to_string());
        let mut claimant = Self {
            entry,
            ledger,
            wants_claim: holder.is_some(),
            inherited: None,
            ancestors_devices: Vec::new(),
            has_claim: false,
        };
        if !claimant.entry.within.is_empty() {
            claimant.inherited = claimant.read().scope_of(&claimant.entry).cloned();
        }
        claimant
    }

    /// Whether the process runs inside a claim, and no launcher has started it since that claim was made.
    pub(super) fn has_inherited_launch(&self) -> bool {
        self.inherited.as_ref().is_some_and(|claim| claim.launch == self.entry.launch)
    }

    /// Settles which claim the request lies within, and which step it belongs to.
    pub(super) fn join(&mut self, request: &Request, step_name: Option<u64>) {
        // A request that names only devices outside the inherited claim competes with the user's other jobs.
        let is_offered = |key: &Key| request.own_offer.offered_keys().any(|its| its.collides(key));
        let outside =
            self.inherited.take_if(|claim| request.own_offer.count() > 0 && !claim.keys.iter().any(is_offered));
        self.ancestors_devices = outside.map(|claim| claim.keys).unwrap_or_default();
        if self.inherited.is_none() {
            self.entry.within.clear();
        }
        self.entry.step = step_name.map(|step| StepRank { step, local_rank: request.rank.number() });
    }

    pub(super) fn is_inside_claim(&self) -> bool {
        self.inherited.is_some()
    }

    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref().ok()?.as_ref()
    }

    /// Why there is no usable ledger.
    pub(super) fn lacks_ledger(&self) -> Option<&str> {
        self.ledger.as_ref().err().map(String::as_str)
    }

    /// Whether the process is going to record a claim.
    pub(super) fn will_claim(&self) -> bool {
        self.wants_claim && self.ledger().is_some()
    }

    /// Makes the ledger again if it has been removed.
    pub(super) fn reopen_if_removed(&mut self) {
        if self.ledger().is_some_and(Ledger::is_removed) {
            self.ledger = Ledger::create(self.entry.id).map(Some).map_err(|error| error.to_string());
        }
    }

    pub(super) fn read(&self) -> Record {
        self.ledger().map(Ledger::read).unwrap_or_default()
    }

    pub(super) fn has_kept_place(&self) -> bool {
        let Some((rank, ledger)) = self.entry.step.zip(self.ledger()) else { return false };
        // Most steps have no kept place, and finding that out needs no look at any process.
        ledger.read_stored().kept_place(rank).is_some() && ledger.read().kept_place(rank).is_some()
    }

    /// Lets `change` alter the record in one atomic step. A process that claims nothing only alters its own copy.
    ///
    /// A process goes on without a lock that stays taken, unless it is a waiter, which `insists` on it and gets `None`.
    pub(super) fn update<T>(
        &mut self,
        insists: bool,
        warnings: &mut Vec<Warning>,
        mut change: impl FnMut(&mut Record) -> T,
    ) -> Option<T> {
        // A waiter comes back anyway, and must keep an eye on its timeout.
        let (patience, mut problems) = (if insists { ledger::PATIENCE / 25 } else { ledger::PATIENCE }, Vec::new());
        let mut checked_change = |record: &mut Record| {
            problems.extend(record.damage.take().map(|why| {
                Warning::NoClaims(format!(
                    "the earlier claims are lost, so another program may be on the same device: {why}"
                ))
            }));
            change(record)
        };
        let stored = self.ledger().filter(|_| self.wants_claim).map(|ledger| match ledger.lock(Lock::Record, patience)? {
            Some(_locked) => ledger.update(&mut checked_change).map(Some),
            None if insists => Ok(None),
            None => {
                let message =
                    "another process has kept the ledger locked for 5 s, and may be stopped; going on without the lock";
                warnings.push(Warning::NoClaims(message.into()));
                ledger.update(&mut checked_change).map(Some)
            }
        });
        let outcome = match stored {
            Some(Ok(outcome)) => outcome,
            None => Some(checked_change(&mut self.read())),
            Some(Err::<_, io::Error>(error)) => {
                let outcome = checked_change(&mut self.read());
                self.ledger = Err(error.to_string());
                Some(outcome)
            }
        };
        problems.extend(self.lacks_ledger().map(Warning::no_ledger));
        problems.into_iter().for_each(|problem| problem.add_to(warnings));
        outcome
    }

    /// The variable that tells the program of its claim.
    pub fn variables(&self) -> Change {
        let claims = self.entry.within.iter().chain([&self.entry.id]);
        if self.has_claim { Change::default().with(CLAIM_VARIABLE, join(claims, ",")) } else { Change::default() }
    }

    /// Lets the program that this process becomes show that it is alive to readers in other PID namespaces.
    pub fn keep_over_exec(&self) {
        // With no descriptor left, the claim is still seen from the process's own namespace.
        let _ = self.ledger().filter(|_| self.has_claim).map(Ledger::keep_over_exec);
    }

    /// Gives the devices back while their holder goes on running.
    pub fn release(&mut self) {
        let id = self.entry.id;
        self.update(false, &mut Vec::new(), |record| record.remove(id));
    }
}

/// A hash of the launcher's variables. A process and its child have the same hash unless a new launcher started the child.
fn launch_hash(list: &List) -> u64 {
    let mut hasher = DefaultHasher::new();
    RankIdentity::read(&PickOptions::new(), &list.env).ok().map(|identity| identity.rank).hash(&mut hasher);
    STEP_NAMES.map(env::var_os).hash(&mut hasher);
    hasher.finish()
}
