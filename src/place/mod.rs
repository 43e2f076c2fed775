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

/// Whether `name` bears on a pick or a binding.
pub(crate) fn is_placement_variable(name: &[u8]) -> bool {
    let is_among = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
    launcher::is_launcher_variable(name)
        || is_among(&kokkos::VARIABLES)
        || is_among(&bind::TRANSPORT_VARIABLES)
        || is_among(&[topology_file::VARIABLE])
}
