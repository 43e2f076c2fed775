//! From a list to a rank's place in it: selectors, launchers, policies, NICs and topology strings.

pub(crate) mod bind;
mod closest;
mod kokkos;
pub(crate) mod launcher;
pub(crate) mod locality;
pub(crate) mod pattern;
pub(crate) mod pick;
pub(crate) mod selector;
mod topology_string;

use crate::kernel::topology_file;
use crate::model::names::Names;

/// Whether `name` bears on a pick or a binding.
pub(crate) fn is_placement_variable(name: &[u8]) -> bool {
    const OTHERS: Names = Names::of(&[&kokkos::VARIABLES, &bind::TRANSPORT_VARIABLES, &[topology_file::VARIABLE]]);
    launcher::is_launcher_variable(name) || OTHERS.contains(name)
}
