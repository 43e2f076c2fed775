//! The environment that ties a program to its rank's devices.

use super::kokkos;
use super::options::{Bind, Policy};
use super::pick::Pick;
use crate::model::{Change, Choice, Chosen, Device, Env, Error, ErrorKind, Result, Runtime};
use crate::vendor;

/// The ordinals of `list` that a binding shows, in their new order.
pub(crate) fn order(pick: &Pick, bind: Bind, list: &[Device], runtime: Runtime) -> Result<Vec<usize>> {
    let own: Vec<usize> = pick.devices().iter().map(Device::ordinal).collect();
    let order = match bind {
        Bind::Only => return Ok(own),
        Bind::None => return Ok((0..list.len()).collect()),
        Bind::First => own.iter().copied().chain((0..list.len()).filter(|ordinal| !own.contains(ordinal))).collect(),
        Bind::Rank => by_rank(pick, list.len())?,
    };
    if !vendor::of_runtime(runtime).keeps_order() && !order.is_sorted() {
        let title = runtime.title();
        return Err(refusal(bind, &format!("{title} has no way to set an order; bind none, and read VISDEV_ORDINAL")));
    }
    Ok(order)
}

/// A mask cannot repeat a device. So ranks can share only if they go round, as programs do that count modulo.
fn by_rank(pick: &Pick, visible: usize) -> Result<Vec<usize>> {
    let lineup: Option<Vec<usize>> = pick.lineup.iter().map(|ordinal| ordinal.filter(|&at| at < visible)).collect();
    let lineup = lineup.ok_or_else(|| refusal(Bind::Rank, "this rank cannot see every other rank's device"))?;
    let mut seen = Chosen::among(visible);
    let order: Vec<usize> = lineup.iter().copied().take_while(|&at| seen.insert(Choice::whole(at))).collect();
    if order.len() < lineup.len() && !pick.may_share {
        return Err(refusal(Bind::Rank, "this rank does not see a device for each rank; give all ranks one mask"));
    }
    if !order.iter().cycle().take(lineup.len()).eq(&lineup) {
        return Err(refusal(Bind::Rank, "a mask cannot repeat a device, so ranks that share must go round robin"));
    }
    Ok(order)
}

pub(crate) fn refusal(bind: Bind, why: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("the binding `{bind}` cannot be made: {why}"))
}

/// Adds what tells the program of its place. `masks` is the change that shows `order`.
pub(crate) fn complete(pick: &Pick, bind: Bind, order: &[usize], masks: Change, env: &Env) -> Change {
    let devices = pick.devices();
    // Kokkos's variables have had their say, and would now count in another list.
    let is_spent = |name: &&str| bind != Bind::None && pick.policy == Policy::Kokkos && env.has(name);
    let ordinals = devices.iter().filter_map(|device| order.iter().position(|&shown| shown == device.ordinal()));
    // A list of facts is all or nothing, so that its entries stay in step with the others'.
    let facts =
        |fact: fn(&Device) -> Option<String>| devices.iter().map(fact).collect::<Option<Vec<_>>>().unwrap_or_default();
    let mut change = masks
        .without(kokkos::VARIABLES.into_iter().filter(is_spent))
        .with_list("VISDEV_ORDINAL", ordinals)
        .with("VISDEV_LOCAL_RANK", pick.local_rank())
        .with_list("VISDEV_INDEX", facts(|device| Some(device.index()?.to_string())))
        .with_list("VISDEV_UUID", facts(|device| device.uuid().map(str::to_owned)))
        .with_list("VISDEV_PCI", facts(|device| device.pci().map(str::to_owned)))
        .with_list("VISDEV_NUMA", pick.memory())
        .with_list("VISDEV_CPUS", pick.cpus());
    if bind == Bind::Only {
        change.notes.extend(pick.dropped.clone());
    }
    change
}
