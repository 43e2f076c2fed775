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
use crate::model::sieve::Sieve;

/// Whether `name` bears on a pick or a binding.
pub(crate) fn is_placement_variable(name: &[u8]) -> bool {
    const GROUPS: [&[&str]; 3] = [&kokkos::VARIABLES, &bind::TRANSPORT_VARIABLES, &[topology_file::VARIABLE]];
    const KNOWN: Sieve = Sieve::of(GROUPS[0]).and(GROUPS[1]).and(GROUPS[2]);
    launcher::is_launcher_variable(name)
        || KNOWN.passes(name) && GROUPS.iter().any(|names| names.iter().any(|known| known.as_bytes() == name))
}
