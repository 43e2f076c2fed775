//! `visdev status`: shows which GPUs are free, who has the others, and which of the user's programs are waiting.
//!
//! The states come from the same sources that `visdev run` uses: the `ledger`, `gpu_health` and `gpu_usage`. This
//! command claims nothing. `docs/shared-server.md` has an example of the output.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::gpu_health::GpuHealth;
use super::gpu_usage::GpuUsage;
use super::ledger::{self, Entry, Ledger};
use super::procfs::ProcDir;
use super::sys::process::user_name;
use super::warning::Warning;
use crate::list::List;
use crate::model::{Code, Device, Key, Note, named_enum};
use crate::output::json::FORMAT_VERSION;
use crate::output::table::{cell, format_table, name_cell};
use crate::text::{count_of, join, quoted};

named_enum! {
    /// How `visdev run` treats a GPU.
    State, "state" {
        /// Nobody is using the GPU. Free GPUs are taken first.
        Free = "free",
        /// Somebody else is using the GPU, or the GPU is kept for a late rank. It is taken only if too few are free.
        Busy = "busy",
        /// One of the user's own programs has claimed the GPU.
        Claimed = "claimed",
        /// The GPU does not work, and is never taken.
        Unusable = "unusable",
    }
}

/// The output of `visdev status`. `Display` gives the text, and `Serialize` gives the JSON.
#[derive(Serialize)]
pub struct GpuStatus<'a> {
    format: u32,
    devices: Vec<DeviceRow<'a>>,
    /// The user's waiting programs, from the front of the queue.
    queue: Vec<QueueRow>,
    pub notes: Vec<Note>,
}

#[derive(Serialize)]
struct DeviceRow<'a> {
    #[serde(flatten)]
    device: &'a Device,
    state: State,
    processes: Vec<Process>,
    #[serde(skip)]
    is_kept_for_late_rank: bool,
}

/// A process that has claimed a device or is using it.
#[derive(Serialize)]
struct Process {
    /// `None` for a process in another PID namespace.
    pid: Option<u32>,
    /// The login name, or `None` if the process's user is not known.
    user: Option<String>,
}

#[derive(Serialize)]
struct QueueRow {
    /// `None` for a process in another PID namespace.
    pid: Option<u32>,
    /// How many devices the process is waiting for.
    devices: usize,
    /// The process's command line, or `None` for a process in another PID namespace.
    command: Option<String>,
}

impl<'a> GpuStatus<'a> {
    /// Reads the state of each device in `list`. Whatever cannot be read becomes a warning in `notes`.
    pub fn read(list: &'a List) -> Self {
        let mut warnings = Vec::new();
        let root_hash = ledger::root_hash(list);
        // Under `--node` there are no claims.
        let opened = if root_hash.is_some() { Ledger::open() } else { Ok(None) };
        let ledger = opened.unwrap_or_else(|error| {
            warnings.push(Warning::claims_unreadable(error));
            None
        });
        let root_hash = root_hash.unwrap_or_default();
        let record = ledger.as_ref().map(Ledger::read).unwrap_or_default();
        warnings.extend(record.read_error.as_ref().map(Warning::claims_unreadable));
        let claims: Vec<&Entry> = record.live_claims(root_hash).collect();

        let health = GpuHealth::read(list, &[]);
        if let Some(reason) = &health.nvml_error {
            warnings.push(Warning::ProbeFailed(format!("cannot read the GPUs' MIG modes: {reason}")));
        }
        let mut usage = if list.files.is_recorded() { GpuUsage::default() } else { GpuUsage::read(list, root_hash) };
        if list.iter().any(|device| Key::from_device(device).collides_with_any(&usage.maybe_busy)) {
            if let Err(reason) = usage.ask_nvml(list) {
                warnings.push(Warning::usage_unknown(&reason));
            }
        }
        usage.remove_own_processes(&[], &claims);

        let mut notes = list.notes().to_vec();
        let mut devices = Vec::new();
        for device in list {
            let key = Key::from_device(device);
            let is_kept_for_late_rank = record.kept_devices(root_hash).any(|kept| kept.collides(&key));
            let state = if let Some(gpu) = health.unusable.iter().find(|gpu| gpu.key.collides(&key)) {
                let message = format!("{} cannot be used, because {}", quoted(key.as_public_str()), gpu.reason);
                notes.push(Note::warning(Code::GPU_UNUSABLE, message));
                State::Unusable
            } else if claims.iter().any(|claim| key.collides_with_any(&claim.keys)) {
                State::Claimed
            } else if is_kept_for_late_rank || usage.processes.iter().any(|process| process.key.collides(&key)) {
                State::Busy
            } else {
                State::Free
            };
            let processes = processes_on(&key, list, &claims, &usage);
            devices.push(DeviceRow { device, state, processes, is_kept_for_late_rank });
        }
        notes.extend(warnings.iter().map(Warning::to_note));

        let mut queue = Vec::new();
        for waiter in &record.queue {
            let entry = &waiter.entry;
            if entry.root_hash == root_hash
                && ledger.as_ref().is_some_and(|ledger| ledger.is_liveness_lock_held(entry.id))
            {
                let pid = entry.process.pid();
                // A waiter is a process of this machine, even if the GPUs are those of `--root` or `VISDEV_NODE`.
                let command = pid.map(|pid| ProcDir::new(Path::new("/"), pid).command());
                queue.push(QueueRow { pid, devices: waiter.device_count, command });
            }
        }
        Self { format: FORMAT_VERSION, devices, queue, notes }
    }
}

/// Returns the processes on the device `key`: first the holders of the user's own `claims`, and then everybody else.
/// Each PID is listed once.
fn processes_on(key: &Key, list: &List, claims: &[&Entry], usage: &GpuUsage) -> Vec<Process> {
    let mut processes: Vec<Process> = Vec::new();
    let mut add = |pid: Option<u32>, user: Option<u32>| {
        if pid.is_none() || processes.iter().all(|listed| listed.pid != pid) {
            processes.push(Process { pid, user: user.map(user_name) });
        }
    };
    for claim in claims.iter().filter(|claim| key.collides_with_any(&claim.keys)) {
        add(claim.process.pid(), Some(crate::sys::user()));
    }
    for process in usage.processes.iter().filter(|process| process.key.collides(key)) {
        let user = process.claiming_user.or_else(|| ProcDir::new(&list.files.canonical_root()?, process.pid?).user());
        add(process.pid, user);
    }
    processes
}

impl DeviceRow<'_> {
    /// Returns the text of the PROCESSES column, such as `4711 (alice), 5230 (bob)`.
    fn processes_cell(&self) -> String {
        const MAX_SHOWN: usize = 4;
        let mut items = Vec::new();
        for Process { pid, user } in self.processes.iter().take(MAX_SHOWN) {
            let pid = pid.map_or("?".into(), |pid| pid.to_string());
            items.push(format!("{pid} ({})", user.as_deref().unwrap_or("?")));
        }
        if self.processes.len() > MAX_SHOWN {
            items.push(format!("and {} more", self.processes.len() - MAX_SHOWN));
        }
        if self.is_kept_for_late_rank {
            items.push("reserved for a late rank".into());
        }
        cell((!items.is_empty()).then(|| join(items, ", ")))
    }
}

impl fmt::Display for GpuStatus<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.devices.is_empty() {
            let mut table = vec![["ORDINAL", "INDEX", "PCI", "NAME", "STATE", "PROCESSES"].map(String::from).to_vec()];
            for row in &self.devices {
                table.push(vec![
                    row.device.ordinal().to_string(),
                    cell(row.device.info.index_label()),
                    cell(row.device.pci()),
                    name_cell(row.device),
                    row.state.to_string(),
                    row.processes_cell(),
                ]);
            }
            f.write_str(&format_table(&table))?;
        }
        if !self.queue.is_empty() {
            let mut table = vec![["POSITION", "PID", "WAITS FOR", "COMMAND"].map(String::from).to_vec()];
            for (position, row) in (1..).zip(&self.queue) {
                let gpus = count_of(row.devices, "GPU");
                table.push(vec![position.to_string(), cell(row.pid), gpus, cell(row.command.as_ref())]);
            }
            write!(f, "\nYour queue:\n{}", format_table(&table))?;
        }
        Ok(())
    }
}
