//! A rank's place among some devices: look-ups, launchers, policies and topology strings.
//!
//! All of it is pure. The devices, the environment and the facts about the process are handed in.

pub(crate) mod bind;
mod choose;
mod closest;
mod kokkos;
mod launcher;
pub(crate) mod lookup;
mod options;
mod pick;
mod ranks;
mod sharing;
pub(crate) mod topology_string;

pub use bind::Bind;
pub(crate) use choose::{Offer, Process, choose};
pub use launcher::Launcher;
pub(crate) use launcher::is_launcher_variable;
#[cfg(any(feature = "capi", feature = "cli"))]
pub use options::parse_count;
#[cfg(feature = "capi")]
pub(crate) use options::parse_cpus;
pub use options::{PickOptions, Policy};
pub use pick::Pick;
pub(crate) use ranks::Rank;
#[cfg(feature = "capi")]
pub(crate) use sharing::check_keys;
pub use sharing::keys_collide;
pub(crate) use sharing::node_devices;

/// Whether `name` bears on a pick.
pub(crate) fn is_placement_variable(name: &str) -> bool {
    is_launcher_variable(name) || kokkos::VARIABLES.contains(&name)
}
