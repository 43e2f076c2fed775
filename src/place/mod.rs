//! Ranks' places among some devices: launchers, the plan and bindings.
//!
//! All of it is pure. A topology and a rank make an offer, `plan` turns offers and claims into each rank's devices,
//! CPUs, memory and NICs, and `placer` gathers or imagines the offers and makes picks of the result.

pub(crate) mod bind;
mod choices;
mod cpus;
mod devices;
mod division;
mod kokkos;
pub(crate) mod launcher;
mod memory;
mod notes;
pub(crate) mod offer;
mod options;
pub(crate) mod peers;
mod pick;
mod placer;
mod plan;
mod preferences;
mod rank;
pub(crate) mod sharing;
pub(crate) mod slurm;
mod solver;

pub use launcher::Launcher;
pub(crate) use launcher::{Rank, is_launcher_variable};
#[cfg(feature = "cli")]
pub(crate) use offer::Claim;
#[cfg(any(feature = "capi", feature = "cli"))]
pub(crate) use options::parse_count;
#[cfg(feature = "capi")]
pub(crate) use options::parse_cpus;
pub use options::{Bind, PickOptions, Policy};
pub use pick::{Pick, Plan};
pub(crate) use placer::Placer;
pub(crate) use rank::Resources;

/// Whether `name` bears on a pick.
pub(crate) fn is_placement_variable(name: &str) -> bool {
    is_launcher_variable(name) || kokkos::VARIABLES.contains(&name)
}
