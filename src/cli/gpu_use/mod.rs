//! What a node's GPUs are doing apart from this user's claims: which are broken, and who else is using them.
//!
//! All of this is read before the ledger is locked, since a driver can take seconds to answer.

pub mod drivers;
mod health;
mod nvml;

pub use health::Health;

use super::ledger::{Entry, other_users_claims};
use super::processes::{ProcFolder, RUNTIME_NODES};
use super::sys::process::ancestors_of;
use crate::list::List;
use crate::model::{Device, DeviceInfo, Key, Location, Severity};
use crate::probe::NvmlQuestion;

/// A process that is on a device.
#[derive(Clone)]
pub struct Use {
    pub key: Key,
    /// `None` if the process has no id in this PID namespace.
    pub process: Option<u32>,
    /// The process's user, if another user's ledger has told it. Otherwise the driver has reported the process.
    pub claimed_by: Option<u32>,
}

impl Use {
    /// As in "process 4711 is using it".
    pub fn describe(&self) -> String {
        let process = self.process.map_or("a process".into(), |id| format!("process {id}"));
        match self.claimed_by {
            Some(_) => format!("{process} of another user has claimed it"),
            None => format!("{process} is using it"),
        }
    }
}

/// Who is on the node's GPUs, by the other users' ledgers and by the drivers' own accounts.
#[derive(Default)]
pub struct GpuUse {
    pub uses: Vec<Use>,
    /// The devices that some process has opened, and may be using.
    pub hints: Vec<Key>,
    /// NVML has been asked about the hints, or cannot be.
    pub are_hints_checked: bool,
}

impl GpuUse {
    /// Reads what costs no more than a few files.
    pub fn read(list: &List, root: u64) -> Self {
        let mut gpu_use = drivers::read(list);
        for (claim, user) in other_users_claims(root) {
            let as_use = |key| Use { key, process: claim.process.id(), claimed_by: Some(user) };
            gpu_use.uses.extend(claim.keys.iter().cloned().map(as_use));
        }
        gpu_use
    }

    /// As if the driver had shown some process on each of these devices.
    pub fn with_processes_on<'a>(keys: impl Iterator<Item = &'a Key>) -> Self {
        Self {
            uses: keys.map(|key| Use { key: key.clone(), process: None, claimed_by: None }).collect(),
            ..Self::default()
        }
    }

    /// Asks NVML which of the hinted GPUs have compute processes. An error says why NVML has failed.
    pub fn check_hints(&mut self, list: &List) -> Result<(), String> {
        if std::mem::replace(&mut self.are_hints_checked, true) {
            return Ok(());
        }
        let cards = match list.ask_nvml(NvmlQuestion::Processes) {
            Ok(cards) => cards,
            Err((severity, why)) => return if severity == Severity::Info { Ok(()) } else { Err(why) },
        };
        for gpu in node_gpus(list) {
            let processes = cards.iter().filter(|card| card.is_that_of(&gpu.info)).flat_map(|card| &card.processes);
            self.uses.extend(processes.map(|&(id, part)| Use {
                key: Key::from_device(&Device::new(0, DeviceInfo { part, ..gpu.info.clone() }, Location::UNKNOWN)),
                process: drivers::has_host_ids(list).then_some(id),
                claimed_by: None,
            }));
        }
        Ok(())
    }

    /// Forgets the processes that do not make a device busy for the `ranks` of one step, given the user's `claims`:
    ///
    /// - the ranks' own ancestors, such as a Python script that has started CUDA and then starts its workers;
    /// - the programs of the step's other ranks;
    /// - the user's MPS server;
    /// - a claim's program on the claim's own card, since the claim says exactly which part of the card that is.
    pub fn forget_own_processes(&mut self, ranks: &[&Entry], claims: &[&Entry]) {
        if self.uses.iter().all(|it| it.claimed_by.is_some()) {
            return;
        }
        let with_ancestors = |id: u32| [id].into_iter().chain(ancestors_of(id).map(|ancestor| ancestor.id));
        let mut ancestors: Vec<u32> =
            ranks.iter().filter_map(|rank| rank.process.id()).flat_map(with_ancestors).collect();
        ancestors.sort_unstable();
        ancestors.dedup();
        let step = ranks.first().and_then(|rank| rank.step).map(|rank| rank.step);
        let is_own = |key: &Key, id: u32| {
            let family: Vec<u32> = with_ancestors(id).collect();
            let covers = |claim: &&Entry| {
                let is_of_step = step.is_some() && claim.step.map(|rank| rank.step) == step;
                let is_on_card = claim.keys.iter().any(|its| its.card() == key.card());
                (is_of_step || is_on_card) && claim.process.id().is_some_and(|holder| family.contains(&holder))
            };
            ancestors.contains(&id) || claims.iter().any(covers) || is_own_mps_server(id)
        };
        // In a container the driver's process ids mean nothing. Any of them may then be an ancestor that runs on a GPU.
        let may_be_ancestor =
            self.uses.iter().any(|it| it.process.is_none()) && ancestors.iter().any(|&id| has_started_runtime(id));
        self.uses.retain(|it| match it.process {
            _ if it.claimed_by.is_some() => true,
            Some(id) => !is_own(&it.key, id),
            None if may_be_ancestor => {
                self.hints.push(it.key.clone());
                false
            }
            None => true,
        });
    }
}

fn is_own_mps_server(id: u32) -> bool {
    let folder = ProcFolder::new("/".as_ref(), id);
    // The kernel cuts the name `nvidia-cuda-mps-server` short.
    folder.text("comm").starts_with("nvidia-cuda-mps") && folder.user() == Some(crate::sys::user())
}

fn has_started_runtime(id: u32) -> bool {
    let open = ProcFolder::new("/".as_ref(), id).open_nodes().unwrap_or_default();
    open.iter().any(|node| RUNTIME_NODES.contains(&node.path.as_str()))
}

/// Every GPU of the list's vendor that this process may open, whatever the masks are.
fn node_gpus(list: &List) -> Vec<Device> {
    let gpus = list.vendor().map(|vendor| DeviceInfo::accessible(&list.node, vendor)).unwrap_or_default();
    gpus.into_iter().enumerate().map(|(ordinal, info)| Device::new(ordinal, info, Location::UNKNOWN)).collect()
}
