//! The one-line summaries that the tool prints.

use super::binding::Binding;
use crate::files::example_names;
use crate::list::List;
use crate::model::{Certainty, Change, Device, Startup};
use crate::output::table::cell;
use crate::place::Pick;
use crate::text::{count_of, join};
use crate::topology::transport;

/// What a list amounts to.
pub fn heading(list: &List) -> String {
    let Some(runtime) = list.runtime() else {
        if list.certainty() == Certainty::Unknown {
            return "It is unknown whether this machine has a GPU.".into();
        }
        let examples = example_names();
        let (first, others) = (&examples[0], examples[1..].join(", "));
        return format!("This machine has no GPU. To see an invented one: visdev list --node {first} (or {others})");
    };
    let outcome = match (list.startup(), list.certainty()) {
        (Startup::Fails, _) => "fails at start-up".into(),
        (_, Certainty::Unknown) if list.is_empty() => "GPUs not known".into(),
        (_, Certainty::Unknown) => format!("a guess of {}", count_of(list.len(), "GPU")),
        _ => format!("{} visible", count_of(list.len(), "GPU")),
    };
    format!("{runtime}: {outcome} (certainty: {}, source: {})", list.certainty(), list.source())
}

/// Which rank got which devices.
pub fn pick_summary(pick: &Pick) -> String {
    let size = pick.local_size().map_or(String::new(), |size| format!(" of {size}"));
    let launcher = pick.launcher().map_or(String::new(), |launcher| format!(" ({launcher})"));
    let describe = |device: &Device| {
        let index = device.info.label().map(|label| format!("index {label}"));
        let facts = join([index.as_deref(), device.key(), device.uuid()].into_iter().flatten(), ", ");
        format!("ordinal {}: {facts}", device.ordinal())
    };
    let devices =
        if pick.devices().is_empty() { "no device".into() } else { join(pick.devices().iter().map(describe), " and ") };
    format!("{}: local rank {}{size}{launcher} gets {devices}", pick.host(), pick.local_rank())
}

/// The same with the CPUs and memory that are in force, and the NICs that `change` names.
pub fn binding_summary(pick: &Pick, binding: &Binding, change: &Change) -> String {
    let nics = change.set().find(|&(name, _)| name == transport::NAMES).map(|(_, names)| names);
    let dropped = join(binding.openmp_change().unset().map(|name| format!("; {name} unset")), "");
    format!("{}; {binding}; NICs {}{dropped}", pick_summary(pick), cell(nics))
}
