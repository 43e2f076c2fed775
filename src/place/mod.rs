//! Ranks' places among some devices: launchers, the plan, bindings, look-ups and topology strings.
//!
//! All of it is pure. The devices, the environment and the facts about the process are handed in. Every placement is
//! made by `plan`, from one offer for each rank. `together` has real offers, and `alone` has to invent the others'.

mod alone;
pub(crate) mod bind;
mod kokkos;
mod launcher;
pub(crate) mod lookup;
mod menu;
mod offer;
mod options;
pub(crate) mod peers;
mod pick;
mod plan;
mod ranks;
mod scene;
mod sharing;
pub(crate) mod slurm;
#[cfg(feature = "cli")]
pub(crate) mod step;
mod stray;
pub(crate) mod together;
pub(crate) mod topology_string;

pub(crate) use alone::choose as choose_alone;
pub use launcher::Launcher;
pub(crate) use launcher::is_launcher_variable;
pub use offer::keys_collide;
#[cfg(any(feature = "capi", feature = "cli"))]
pub use options::parse_count;
#[cfg(feature = "capi")]
pub(crate) use options::parse_cpus;
pub use options::{Bind, PickOptions, Policy};
pub use pick::{Pick, Plan};
pub(crate) use ranks::Rank;
pub(crate) use scene::{Process, Scene, homes_by_file};
#[cfg(feature = "capi")]
pub(crate) use sharing::check_keys;

/// Whether `name` bears on a pick.
pub(crate) fn is_placement_variable(name: &str) -> bool {
    is_launcher_variable(name) || kokkos::VARIABLES.contains(&name)
}
