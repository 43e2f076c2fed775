//! Lets a pick inside a program that `visdev run` started agree with what `run` has chosen.
//!
//! `run` leaves its choice in variables, and the pick compares the rank that they name with its own:
//!
//! ```text
//! mpirun -n 4 visdev run --bind first -- ./app              run placed each rank: the pick returns run's devices
//! visdev run --devices-per-rank 4 -- mpirun -n 4 ./app      run placed the launcher: the ranks divide its devices
//! ```

use super::launcher::{Launcher, Rank};
use crate::model::{CpuSet, Device, Env, NodeSet};
use crate::text::parse_decimal;

pub(super) const KEY: &str = "VISDEV_KEY";
pub(super) const LOCAL_RANK: &str = "VISDEV_LOCAL_RANK";
pub(super) const LOCAL_SIZE: &str = "VISDEV_LOCAL_SIZE";
pub(super) const LAUNCHER: &str = "VISDEV_LAUNCHER";
pub(crate) const CPUS: &str = "VISDEV_CPUS";
pub(crate) const NUMA: &str = "VISDEV_NUMA";
pub(super) const VARIABLES: [&str; 6] = [KEY, LOCAL_RANK, LOCAL_SIZE, LAUNCHER, CPUS, NUMA];

/// What the `visdev run` around this process has chosen.
pub(crate) struct EnclosingRun<'a> {
    /// The run's devices that are visible now, in the run's order. Empty if the run was asked for no device.
    pub devices: Vec<&'a Device>,
    pub(super) cpus: Option<CpuSet>,
    pub(super) memory: Option<NodeSet>,
    local_rank: Option<u32>,
    local_size: Option<u32>,
    launcher: Option<Launcher>,
}

impl<'a> EnclosingRun<'a> {
    /// `None` outside `run`. Also `None` if none of its devices is visible, as when the variables come from another node.
    pub(crate) fn read(env: &Env, listed: &'a [Device]) -> Option<Self> {
        let text = |name| Some(std::str::from_utf8(env.get(name)?).ok()?.trim());
        let mut devices: Vec<&Device> = Vec::new();
        for key in text(KEY).unwrap_or_default().split(',') {
            let device = listed.iter().find(|device| device.key() == Some(key.trim()));
            devices.extend(device.filter(|device| !devices.contains(device)));
        }
        let was_given_no_device = listed.is_empty() && !env.has(KEY) && env.has(LOCAL_SIZE);
        (!devices.is_empty() || was_given_no_device).then(|| Self {
            devices,
            cpus: text(CPUS).and_then(CpuSet::parse).filter(|cpus| !cpus.is_empty()),
            memory: text(NUMA).and_then(NodeSet::parse).filter(|nodes| !nodes.is_empty()),
            local_rank: text(LOCAL_RANK).and_then(parse_decimal),
            local_size: text(LOCAL_SIZE).and_then(parse_decimal),
            launcher: text(LAUNCHER).and_then(|name| name.parse().ok()),
        })
    }

    /// Whether `run` placed this very rank, and not a launcher or a script that has started the rank since.
    pub(super) fn has_placed(&self, rank: Rank) -> bool {
        if !rank.has_peers() {
            // No launcher has started ranks since: this is run's program, or the only process that it has started.
            return true;
        }
        let has_same_size = match rank.local_size {
            Some(size) => self.local_size.is_none_or(|its| its == size),
            None => !self.was_alone(),
        };
        // An inner launcher can repeat the outer numbers by chance, as in `mpirun -n 2 visdev run -- torchrun
        // --nproc-per-node 2`. But job scripts also copy the outer numbers into another launcher's variables. The two
        // cases look the same, so the devices are divided wherever there are enough of them, which is safe in both.
        let has_other_launcher = self.launcher.is_some() && self.launcher != rank.launcher;
        let can_be_divided = self.devices.len() >= rank.min_local_size().max(2);
        self.local_rank == Some(rank.local_rank) && has_same_size && !(has_other_launcher && can_be_divided)
    }

    /// Whether `run` saw no other ranks, as when it stands in front of the launcher.
    fn was_alone(&self) -> bool {
        self.local_size == Some(1)
    }
}
