//! The environment that ties a program to its rank's device.

use super::kokkos;
use super::options::Policy;
use super::pick::Pick;
use crate::model::{Change, Env, words};

words! {
    /// What a binding does to the masks.
    #[derive(Default)]
    Bind, "binding" {
        /// Leaves the rank its one device, as ordinal 0.
        #[default]
        Only = "only",
        /// Leaves the masks alone, so the rank's peers stay visible.
        None = "none",
    }
}

const ORDINAL: &str = "VISDEV_ORDINAL";

pub(crate) fn among_peers(pick: &Pick) -> Change {
    Change::default().with(ORDINAL, pick.device().ordinal())
}

/// `narrowed` is the change that leaves the picked device alone visible.
pub(crate) fn alone(pick: &Pick, narrowed: Change, env: &Env) -> Change {
    // Kokkos's variables have had their say, and would now point past the one device left.
    let spent = kokkos::VARIABLES.into_iter().filter(|name| pick.policy == Policy::Kokkos && env.has(name));
    narrowed.without(spent).with(ORDINAL, 0)
}
