//! This process's access to the ledger: its own entry, the claim that it runs inside, and the claim that it makes.
//!
//! The ledger may be missing, locked or not writable, and some commands only read it. [`ClaimHandle`] deals with these
//! cases, so the rest of `placement` can always read and update a record.

use std::time::Duration;
use std::{env, io};

use crate::cli::ledger::{self, CLAIM_VARIABLE, Entry, Ledger, Lock, ProcessIdentity, Record, StepRank};
use crate::cli::warning::Warning;
use crate::list::List;
use crate::model::{Change, Key};
use crate::place::{PickOptions, RankIdentity, Request, launcher};
use crate::text::{join, parse_decimal};

/// The environment variables in which launchers identify a job step.
const STEP_VARIABLES: [&str; 5] =
    ["SLURM_STEP_ID", "PMIX_NAMESPACE", "PALS_APID", "FLUX_JOB_ID", launcher::TORCHRUN_ID];

/// How long a waiter lets a single other process hold the record's lock before it gives up. A waiter tries again later
/// anyway, and must watch its own timeout.
const WAITER_LOCK_TIMEOUT: Duration = Duration::from_millis(200);

/// What [`ClaimHandle::update`] does if another process does not release the record's lock.
#[derive(Clone, Copy)]
pub(super) enum IfLocked {
    /// Once a single holder has kept the lock for 5 s, give a warning and write without the lock.
    WriteAnyway,
    /// Once a single holder has kept the lock for 0.2 s, change nothing and return `None`.
    GiveUp,
}

/// The open ledger, and this process's claim in it, which may not have been made yet.
///
/// Whether a handle can claim depends on the command and on the ledger:
///
/// | Case | `wants_claim` | `ledger` | [`Self::update`] changes |
/// |---|---|---|---|
/// | `run` or `claim` | true | `Ok(Some(_))` | the stored record |
/// | `pick` or `run --dry-run` | false | `Ok(Some(_))` | a copy of the record |
/// | the same, if the user has no ledger yet | false | `Ok(None)` | an empty record |
/// | any command with `--node` | false | `Ok(None)` | an empty record |
/// | the ledger cannot be opened, or a write has failed | either | `Err(_)` | an empty record |
///
/// [`Self::will_claim`] is true in the first row only. A failed write moves the handle from the first row to the last.
/// So `wants_claim` is what the command asks for, `will_claim` is what is still possible, and `is_recorded` is what has
/// happened.
///
/// A handle goes through these steps:
///
/// 1. [`Self::new`] opens the ledger and finds the inherited claims.
/// 2. [`Self::set_request`] completes `entry`.
/// 3. [`Self::update`] stores the claim. After a meeting, the first rank has usually stored the claim instead.
/// 4. [`Self::mark_placed`] sets `is_recorded`, if the handle can still claim.
/// 5. [`Self::variables`] and [`Self::keep_lock_across_exec`] pass a recorded claim on to the program.
///
/// Dropping the handle does not end the claim. The claim lasts until its holder exits, or [`Self::release`] is called.
pub struct ClaimHandle {
    /// This process's entry. Its `keys` stay empty: the record gets a copy that has the devices.
    pub(super) entry: Entry,
    /// The ledger, or why it cannot be used. `Ok(None)` under `--node`, and for a command that only reads when the
    /// user has no ledger yet.
    ledger: Result<Option<Ledger>, String>,
    /// Whether the command makes a claim, rather than only reading the ledger.
    wants_claim: bool,
    /// The claims that `VISDEV_CLAIM` names and that were live when the handle was made, outermost first.
    inherited_claims: Vec<Entry>,
    /// The devices of the inherited claims that the request lies outside of. The ancestors that hold these devices are
    /// probably waiting for this process to end.
    pub(super) ancestor_devices: Vec<Key>,
    /// Whether this process's claim has been written to the ledger.
    is_recorded: bool,
}

impl ClaimHandle {
    /// Opens the ledger, and finds the claim that this process runs inside. `holder_pid` is the process to claim
    /// devices for, or `None` for a command that only reads the ledger.
    pub(super) fn new(list: &List, holder_pid: Option<u32>) -> Self {
        let id = ledger::new_id();
        let root_hash = ledger::root_hash(list);
        let (holder_pid, ledger) = match (root_hash, holder_pid) {
            // Under `--node`, nothing is claimed. The GPUs of `VISDEV_NODE` do have a root hash, and are claimed.
            (None, _) => (None, Ok(None)),
            (Some(_), Some(pid)) => (Some(pid), Ledger::create(id).map(Some)),
            (Some(_), None) => (None, Ledger::open()),
        };
        let entry = Entry {
            id,
            root_hash: root_hash.unwrap_or_default(),
            process: ProcessIdentity::read(holder_pid.unwrap_or_else(std::process::id)),
            enclosing_ids: env::var(CLAIM_VARIABLE).unwrap_or_default().split(',').filter_map(parse_decimal).collect(),
            launcher_hash: launcher_hash(list),
            step_rank: None,
            keys: Vec::new(),
            is_presumed_ended: false,
        };
        let mut handle = Self {
            entry,
            ledger: ledger.map_err(|error| error.to_string()),
            wants_claim: holder_pid.is_some(),
            inherited_claims: Vec::new(),
            ancestor_devices: Vec::new(),
            is_recorded: false,
        };
        if !handle.entry.enclosing_ids.is_empty() {
            handle.inherited_claims = handle.read_record().enclosing_claims(&handle.entry).cloned().collect();
        }
        handle
    }

    /// Returns whether this process runs inside a claim, and has the same launcher variables as that claim's holder.
    /// The variables then describe the holder, and not this process.
    pub(super) fn has_inherited_launcher_variables(&self) -> bool {
        self.inherited_claims.last().is_some_and(|claim| claim.launcher_hash == self.entry.launcher_hash)
    }

    /// Completes the entry once the request is known, with the claims that it is nested in and with its job step.
    ///
    /// Suppose that a script holds GPUs 0 and 1, and runs visdev with a mask that shows only GPU 3. That request is not
    /// nested in the script's claim, and competes with the user's other jobs. But if the script itself runs inside a
    /// claim of GPUs 0 to 3, the request is nested in that claim.
    pub(super) fn set_request(&mut self, request: &Request, step_id: Option<u64>) {
        let offer = &request.own_offer;
        let is_offered = |key: &Key| offer.offered_keys().any(|offered| offered.collides(key));
        let is_outside = |claim: &&Entry| offer.device_count() > 0 && !claim.keys.iter().any(is_offered);
        for claim in self.inherited_claims.iter().rev().take_while(is_outside) {
            self.ancestor_devices.extend_from_slice(&claim.keys);
            self.entry.enclosing_ids.retain(|&id| id != claim.id);
        }
        if !self.inherited_claims.iter().any(|claim| self.entry.enclosing_ids.contains(&claim.id)) {
            self.entry.enclosing_ids.clear();
        }
        self.entry.step_rank = step_id.map(|step_id| StepRank { step_id, local_rank: request.rank.local_rank() });
    }

    /// Returns whether the entry is nested in a claim that is still live. A waiter may outlive the claim around it.
    pub(super) fn is_nested(&self) -> bool {
        !self.entry.enclosing_ids.is_empty() && self.read_record().enclosing_claim(&self.entry).is_some()
    }

    pub(super) fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref().ok()?.as_ref()
    }

    /// Returns the reason why the ledger could not be opened or written, if that has happened.
    pub(super) fn ledger_error(&self) -> Option<&str> {
        self.ledger.as_ref().err().map(String::as_str)
    }

    /// Returns whether the command makes a claim, and has a working ledger to record the claim in.
    pub(super) fn will_claim(&self) -> bool {
        self.wants_claim && self.ledger().is_some()
    }

    /// Notes that the rank has been placed, which means that its claim is in the ledger if it makes one.
    pub(super) fn mark_placed(&mut self) {
        self.is_recorded = self.will_claim();
    }

    /// Creates the ledger again if it has been deleted.
    pub(super) fn reopen_if_removed(&mut self) {
        if self.ledger().is_some_and(Ledger::is_removed) {
            self.ledger = Ledger::create(self.entry.id).map(Some).map_err(|error| error.to_string());
        }
    }

    /// Returns the record without the claims that have ended. Without a ledger, the record is empty.
    pub(super) fn read_record(&self) -> Record {
        self.ledger().map(Ledger::read).unwrap_or_default()
    }

    /// Returns whether the step's meeting has already ended, and has kept a place for this rank.
    pub(super) fn has_kept_place(&self) -> bool {
        let (Some(rank), Some(ledger)) = (self.entry.step_rank, self.ledger()) else { return false };
        // Usually there is no such place, and the stored record shows that without the cost of checking any process.
        ledger.read_stored().kept_place(rank).is_some() && ledger.read().kept_place(rank).is_some()
    }

    /// Calls `change` on the record and stores the result, in one atomic step. `change` may be called more than once.
    /// Returns what `change` returns, or `None` if the lock could not be taken under [`IfLocked::GiveUp`].
    ///
    /// If the command only reads, or the ledger cannot be written, `change` gets a copy that is then thrown away. A
    /// result of `Some` therefore does not mean that anything was stored. Problems with the ledger are only added to
    /// `warnings`, so a caller that needs a stored claim, as the queue does, must then check [`Self::ledger_error`].
    pub(super) fn update<T>(
        &mut self,
        if_locked: IfLocked,
        warnings: &mut Vec<Warning>,
        mut change: impl FnMut(&mut Record) -> T,
    ) -> Option<T> {
        let mut read_errors = Vec::new();
        let mut change = |record: &mut Record| {
            read_errors.extend(record.read_error.take());
            change(record)
        };
        let result = match self.ledger() {
            Some(ledger) if self.wants_claim => match lock_and_update(ledger, if_locked, warnings, &mut change) {
                Ok(result) => result,
                Err(error) => {
                    let result = change(&mut self.read_record());
                    self.ledger = Err(error.to_string());
                    Some(result)
                }
            },
            _ => Some(change(&mut self.read_record())),
        };
        for reason in read_errors {
            let message = format!(
                "the record of your claimed GPUs is lost, so another program may be using the same GPU: {reason}"
            );
            Warning::LedgerProblem(message).add_to(warnings);
        }
        self.warn_if_no_ledger(warnings);
        result
    }

    pub(super) fn warn_if_no_ledger(&self, warnings: &mut Vec<Warning>) {
        if let Some(reason) = self.ledger_error() {
            Warning::no_ledger(reason).add_to(warnings);
        }
    }

    /// Returns the change that sets `VISDEV_CLAIM` for the program. The change is empty if no claim was made.
    pub fn variables(&self) -> Change {
        if !self.is_recorded {
            return Change::default();
        }
        let ids = self.entry.enclosing_ids.iter().chain([&self.entry.id]);
        Change::default().with_set(CLAIM_VARIABLE, join(ids, ","))
    }

    /// Lets the program inherit the claim's liveness lock, which shows readers in other PID namespaces that the program
    /// is alive.
    pub fn keep_lock_across_exec(&self) {
        if let (true, Some(ledger)) = (self.is_recorded, self.ledger()) {
            // If no descriptor is free, readers in the same PID namespace still see the claim.
            let _ = ledger.keep_open_across_exec();
        }
    }

    /// Ends the claim although its holder is still running.
    pub fn release(&mut self) {
        let id = self.entry.id;
        self.update(IfLocked::WriteAnyway, &mut Vec::new(), |record| record.remove(id));
    }
}

/// Takes the record's lock and updates the record. Returns `None` if it gives up on the lock.
fn lock_and_update<T>(
    ledger: &Ledger,
    if_locked: IfLocked,
    warnings: &mut Vec<Warning>,
    change: impl FnMut(&mut Record) -> T,
) -> io::Result<Option<T>> {
    let timeout = match if_locked {
        IfLocked::WriteAnyway => ledger::LOCK_TIMEOUT,
        IfLocked::GiveUp => WAITER_LOCK_TIMEOUT,
    };
    // The guard holds the lock until this function returns.
    let guard = ledger.lock(Lock::Record, timeout)?;
    match (&guard, if_locked) {
        (Some(_), _) => {}
        (None, IfLocked::GiveUp) => return Ok(None),
        (None, IfLocked::WriteAnyway) => {
            let message = "another visdev process has kept the ledger (the record of claimed GPUs) locked for 5 s, \
                           and may be stopped; continuing without the lock";
            Warning::LedgerProblem(message.into()).add_to(warnings);
        }
    }
    ledger.update(change).map(Some)
}

/// Returns a hash of the launcher's variables. A child has its parent's hash, unless a new launcher started the child.
fn launcher_hash(list: &List) -> u64 {
    let rank = RankIdentity::read(&PickOptions::new(), &list.env).map(|identity| identity.rank).unwrap_or_default();
    let launcher = rank.launcher.map(|launcher| launcher.to_string().into());
    let numbers = [rank.is_numbered.then_some(rank.local_rank), rank.local_size, rank.job_rank, rank.job_size]
        .map(|number| number.map(|number| number.to_string().into()));
    ledger::stable_hash([launcher].into_iter().chain(numbers).chain(STEP_VARIABLES.map(env::var_os)))
}
