//! The normal form: the plainest environment that shows some chosen devices.

use crate::backend::Situation;
use crate::grammar::Wanted;
use crate::model::{Change, Result, Unit};
use crate::vendor::names;

/// Clears misspelt variables and the masks that no other vendor's GPUs need, and has the back end write its own.
pub(crate) fn write(situation: Situation, wanted: &Wanted) -> Result<Change> {
    let env = situation.env;
    let masks = names::masks().into_iter().filter(|name| env.has(name) && situation.other_reader(name).is_none());
    let misspelt = env.iter().map(|(name, _)| name).filter(|name| names::meant_name(name).is_some());
    let mut cleared = Change::default().without(masks).without(misspelt);
    if !Unit::are_same(wanted.units.iter().copied(), &situation.prediction.visible) {
        for backend in situation.backends {
            cleared = cleared.then(backend.refit_above(situation.runtime, env));
        }
    }
    situation.backend.normal_form(situation, wanted, cleared)
}
