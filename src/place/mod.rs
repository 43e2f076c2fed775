//! Placement: which GPUs, CPUs, memory and NICs each rank of a node gets.
//!
//! The tool's `plan`, `pick` and `run` and the library's picks and plans all take the same two steps:
//!
//! ```text
//! let request = Request::resolve(inputs, &options, purpose)?;   // reads the launcher's variables, once
//! let placement = place(&request, peers, &states)?;             // decides, or refuses
//! ```
//!
//! The callers differ only in what they know about the other ranks ([`Peers`]) and about the devices
//! ([`DeviceStates`]). Everything here is a pure function: it reads no file and does not know the `List` type.

pub(crate) mod bind;
mod choices;
mod cpus;
mod devices;
mod division;
pub(crate) mod enclosing_run;
mod job;
mod kokkos;
#[cfg(feature = "cli")]
mod late;
pub(crate) mod launcher;
mod links;
mod memory;
mod notes;
pub(crate) mod offer;
mod options;
pub(crate) mod peers;
mod pick;
mod placement;
mod plan;
mod preferences;
mod rank;
mod request;
pub(crate) mod sharing;
pub(crate) mod slurm;
mod solver;
mod states;

pub(crate) use choices::Unlisted;
pub use launcher::Launcher;
pub(crate) use launcher::is_launcher_variable;
pub(crate) use links::LinkWidth;
pub use options::{Bind, PickOptions, Policy};
pub(crate) use options::{parse_count, parse_cpus};
pub use pick::Pick;
pub(crate) use placement::{Peers, place};
pub(crate) use request::{Inputs, Purpose, Request, Resources};
pub(crate) use states::DeviceStates;
#[cfg(feature = "cli")]
pub(crate) use {
    job::JobDevices, late::KeptPlace, launcher::Rank, plan::Assignment, rank::RankIdentity, states::Claim,
};

use crate::advice::allocation::{SLURM_LISTS, SLURM_OTHER_NODE};

/// The variables that bear on a pick.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    launcher::all_variables().chain(kokkos::VARIABLES).chain(SLURM_LISTS).chain([SLURM_OTHER_NODE, notes::NIC_POLICY])
}
