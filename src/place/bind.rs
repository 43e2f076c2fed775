//! The environment that ties a program to its rank's devices.

use super::enclosing_run::{CPUS, KEY, LAUNCHER, LOCAL_RANK, LOCAL_SIZE, NUMA};
use super::kokkos;
use super::options::{Bind, Policy};
use super::pick::Pick;
use crate::backend;
use crate::model::{Change, Device, Env, Error, ErrorKind, Key, MaskTarget, Result, Runtime, TargetSet};

/// The ordinals of `list` that a binding shows, in their new order.
pub(crate) fn order(pick: &Pick, bind: Bind, list: &[Device], runtime: Runtime) -> Result<Vec<usize>> {
    let own: Vec<usize> = pick.devices().iter().map(Device::ordinal).collect();
    let usable =
        list.iter().filter(|device| !Key::from_device(device).collides_with_any(&pick.unusable)).map(Device::ordinal);
    let order = match bind {
        _ if own.is_empty() => return Ok(own),
        Bind::Only => return Ok(own),
        Bind::None => return Ok(usable.collect()),
        Bind::First => own.iter().copied().chain(usable.filter(|ordinal| !own.contains(ordinal))).collect(),
        Bind::Rank => by_rank(pick, list.len())?,
    };
    if !backend::for_runtime(runtime).keeps_order && !order.is_sorted() {
        let title = runtime.title();
        return Err(refusal(bind, &format!("{title} has no way to set an order; bind none, and read VISDEV_ORDINAL")));
    }
    Ok(order)
}

/// A mask cannot repeat a device. So ranks can share only if they go round, as programs do that count modulo.
fn by_rank(pick: &Pick, visible: usize) -> Result<Vec<usize>> {
    let ordinals: Option<Vec<usize>> =
        pick.ordinals_by_rank.iter().map(|ordinal| ordinal.filter(|&at| at < visible)).collect();
    let unseen = || refusal(Bind::Rank, "this rank does not see a device for each rank; give all ranks one mask");
    let ordinals = ordinals.ok_or_else(unseen)?;
    let mut seen = TargetSet::new(visible);
    let order: Vec<usize> = ordinals.iter().copied().take_while(|&at| seen.insert(MaskTarget::whole(at))).collect();
    if order.len() < ordinals.len() && !pick.may_share {
        return Err(unseen());
    }
    if !order.iter().cycle().take(ordinals.len()).eq(&ordinals) {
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
    masks
        .without(kokkos::VARIABLES.into_iter().filter(is_spent))
        .with_list("VISDEV_ORDINAL", ordinals)
        .with(LOCAL_RANK, pick.local_rank())
        .with_list(LOCAL_SIZE, pick.rank.ranks_on_node())
        .with_list(LAUNCHER, pick.launcher())
        .with_list(KEY, facts(|device| device.key().map(str::to_owned)))
        .with_list("VISDEV_INDEX", facts(|device| Some(device.index()?.to_string())))
        .with_list("VISDEV_UUID", facts(|device| device.uuid().map(str::to_owned)))
        .with_list("VISDEV_PCI", facts(|device| device.pci().map(str::to_owned)))
        .with_list(NUMA, pick.memory())
        .with_list(CPUS, pick.cpus())
}
