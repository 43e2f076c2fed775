//! `visdev status`: which GPUs are free, who has the others, and who is waiting.

use std::fmt;

use serde::Serialize;

use super::gpu_use::{GpuUse, Health};
use super::ledger::Ledger;
use super::placement::{Warning, root_hash};
use super::processes::ProcFolder;
use super::sys::process::user_name;
use crate::list::List;
use crate::model::{Code, Device, Key, Note, named_enum};
use crate::output::json::FORMAT;
use crate::output::table::{aligned, cell, name_cell};
use crate::text::{count_of, join, quoted};

named_enum! {
    /// What `visdev run` makes of a GPU.
    State, "state" {
        /// Placement takes free GPUs first.
        Free = "free",
        /// Somebody else is on it, or it is kept for a late rank. It is taken only if too few are free.
        Busy = "busy",
        /// A program of this user's holds it.
        Claimed = "claimed",
        /// The GPU does not work, and is never taken.
        Unusable = "unusable",
    }
}

/// What `visdev status` prints, as text through `Display` or as JSON.
#[derive(Serialize)]
pub struct GpuStatus<'a> {
    format: u32,
    devices: Vec<Row<'a>>,
    queue: Vec<Waiting>,
    pub notes: Vec<Note>,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    device: &'a Device,
    state: State,
    processes: Vec<Process>,
    #[serde(skip)]
    is_kept: bool,
}

/// A process in another PID namespace has no id here, and its user may not be known.
#[derive(Serialize, PartialEq)]
struct Process {
    pid: Option<u32>,
    user: Option<String>,
}

#[derive(Serialize)]
struct Waiting {
    pid: Option<u32>,
    devices: usize,
}

impl<'a> GpuStatus<'a> {
    pub fn read(list: &'a List) -> Self {
        let (root, mut warnings) = (root_hash(list), Vec::new());
        let ledger = root.and_then(|_| {
            let unreadable = |error| warnings.push(Warning::NoClaims(format!("your claims cannot be read: {error}")));
            Ledger::open().map_err(unreadable).ok()?
        });
        let (mut record, root) = (ledger.as_ref().map(Ledger::read).unwrap_or_default(), root.unwrap_or_default());
        warnings
            .extend(record.damage.take().map(|why| Warning::NoClaims(format!("your claims cannot be read: {why}"))));
        let claims = Vec::from_iter(record.claims(root));

        let health = Health::read(list, &[]);
        warnings.extend(
            health
                .nvml_failure
                .iter()
                .map(|why| Warning::ProbeFailed(format!("the GPUs' MIG modes are not known; {why}"))),
        );
        let mut in_use = if list.files.is_recorded() { GpuUse::default() } else { GpuUse::read(list, root) };
        if list.iter().any(|device| Key::from_device(device).collides_with_any(&in_use.hints)) {
            let failure = in_use.check_hints(list).err();
            warnings.extend(
                failure.map(|why| Warning::ProbeFailed(format!("it is not known which GPUs are in use; {why}"))),
            );
        }
        in_use.forget_own_processes(&[], &claims);

        let mut notes = list.notes().to_vec();
        let row = |device: &'a Device| {
            let key = Key::from_device(device);
            let holders = Vec::from_iter(claims.iter().filter(|claim| key.collides_with_any(&claim.keys)));
            let uses = Vec::from_iter(in_use.uses.iter().filter(|it| it.key.collides(&key)));
            let is_kept = record.kept_devices(root).any(|kept| kept.collides(&key));
            let defect = health.unusable.iter().find(|(its, _)| its.collides(&key));
            notes.extend(defect.map(|(_, cause)| {
                Note::warning(Code::GPU_UNUSABLE, format!("{} cannot be used, since {cause}", quoted(key.public())))
            }));
            let state = match defect {
                Some(_) => State::Unusable,
                None if !holders.is_empty() => State::Claimed,
                None if !uses.is_empty() || is_kept => State::Busy,
                None => State::Free,
            };
            let own = holders.iter().map(|claim| (claim.process.id(), Some(crate::sys::user())));
            let user_of = |id: Option<u32>| ProcFolder::new(&list.files.root()?, id?).user();
            let mut processes = Vec::new();
            for (pid, user) in
                own.chain(uses.iter().map(|it| (it.process, it.claimed_by.or_else(|| user_of(it.process)))))
            {
                if pid.is_none() || processes.iter().all(|known: &Process| known.pid != pid) {
                    processes.push(Process { pid, user: user.map(user_name) });
                }
            }
            Row { device, state, processes, is_kept }
        };
        let devices = list.iter().map(row).collect();
        notes.extend(warnings.iter().map(Warning::note));

        let is_waiting = |id| ledger.as_ref().is_some_and(|ledger| ledger.is_alive(id));
        let waiters = record.queue.iter().filter(|waiter| waiter.entry.root == root && is_waiting(waiter.entry.id));
        let queue = waiters.map(|waiter| Waiting { pid: waiter.entry.process.id(), devices: waiter.count }).collect();
        Self { format: FORMAT, devices, queue, notes }
    }
}

impl fmt::Display for GpuStatus<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_PROCESSES: usize = 4;
        let mut rows = vec![["ORDINAL", "INDEX", "PCI", "NAME", "STATE", "PROCESSES"].map(String::from).to_vec()];
        for Row { device, state, processes, is_kept } in &self.devices {
            let describe = |Process { pid, user }: &Process| {
                format!("{} ({})", pid.map_or("?".into(), |id| id.to_string()), user.as_deref().unwrap_or("?"))
            };
            let mut users: Vec<String> = processes.iter().take(MOST_PROCESSES).map(describe).collect();
            users.extend(
                (processes.len() > MOST_PROCESSES).then(|| format!("and {} more", processes.len() - MOST_PROCESSES)),
            );
            users.extend(is_kept.then(|| "kept for a late rank".into()));
            let users = cell((!users.is_empty()).then(|| join(users, ", ")));
            rows.push(vec![
                device.ordinal().to_string(),
                cell(device.info.label()),
                cell(device.pci()),
                name_cell(device),
                state.to_string(),
                users,
            ]);
        }
        if !self.devices.is_empty() {
            f.write_str(&aligned(&rows))?;
        }
        if self.queue.is_empty() {
            return Ok(());
        }
        let mut rows = vec![["POSITION", "PID", "WAITS FOR"].map(String::from).to_vec()];
        for (position, Waiting { pid, devices }) in (1..).zip(&self.queue) {
            rows.push(vec![position.to_string(), cell(*pid), count_of(*devices, "GPU")]);
        }
        write!(f, "\nYour queue:\n{}", aligned(&rows))
    }
}
