//! The environment that ties a program to its rank's devices: how a pick is written into variables, and read back.
//!
//! `List::bind` calls `visible_ordinals` to learn which devices the masks must show, has the back end write the masks,
//! and then calls `add_rank_variables` for the `VISDEV_` variables.
//!
//! A program that `visdev run` has started may make a pick of its own. [`EnclosingRun`] reads the `VISDEV_` variables
//! back, so that this pick agrees with what `run` has chosen. There are two cases:
//!
//! ```text
//! mpirun -n 4 visdev run --bind first -- ./app              run placed each rank: the pick returns run's devices
//! visdev run --devices-per-rank 4 -- mpirun -n 4 ./app      run placed the launcher: the ranks divide its devices
//! ```

use super::kokkos;
use super::launcher::{Launcher, Rank};
use super::options::{Bind, Policy};
use super::pick::Pick;
use crate::backend;
use crate::model::{
    Change, CpuSet, Device, Env, Error, ErrorKind, Key, MaskTarget, NodeSet, Result, Runtime, TargetSet,
};
use crate::text::parse_decimal;

const KEY: &str = "VISDEV_KEY";
const LOCAL_RANK: &str = "VISDEV_LOCAL_RANK";
const LOCAL_SIZE: &str = "VISDEV_LOCAL_SIZE";
const LAUNCHER: &str = "VISDEV_LAUNCHER";
pub(crate) const CPUS: &str = "VISDEV_CPUS";
pub(crate) const NUMA: &str = "VISDEV_NUMA";
/// The variables that [`EnclosingRun`] reads.
pub(super) const RUN_VARIABLES: [&str; 6] = [KEY, LOCAL_RANK, LOCAL_SIZE, LAUNCHER, CPUS, NUMA];

/// Returns the ordinals of `list` that the program will see under a binding, in their new order.
///
/// With four devices, and local ranks 0 and 1 on ordinals 3 and 2, rank 1 gets `[2]` under `only`, `[0, 1, 2, 3]` under
/// `none`, `[2, 0, 1, 3]` under `first`, and `[3, 2]` under `rank`. A rank with no device sees none under any binding.
///
/// Returns an error if no mask can express the result.
pub(crate) fn visible_ordinals(pick: &Pick, bind: Bind, list: &[Device], runtime: Runtime) -> Result<Vec<usize>> {
    let own: Vec<usize> = pick.devices().iter().map(Device::ordinal).collect();
    if own.is_empty() {
        return Ok(own);
    }
    let working =
        list.iter().filter(|device| !Key::from_device(device).collides_with_any(&pick.unusable)).map(Device::ordinal);
    let ordinals = match bind {
        Bind::Only => return Ok(own),
        Bind::None => return Ok(working.collect()),
        Bind::First => own.iter().copied().chain(working.filter(|ordinal| !own.contains(ordinal))).collect(),
        Bind::Rank => ordinals_in_rank_order(pick, list.len())?,
    };
    if !backend::for_runtime(runtime).keeps_order && !ordinals.is_sorted() {
        let title = runtime.display_name();
        return Err(refusal(
            bind,
            &format!("{title} has no way to set an order of devices; use the binding `none`, and read VISDEV_ORDINAL"),
        ));
    }
    Ok(ordinals)
}

/// Returns the ordinals for `--bind rank`, under which local rank r uses device r modulo the number of devices.
///
/// A mask cannot repeat a device. So ranks on ordinals `[3, 2, 3, 2]` get the mask `[3, 2]`, and `[3, 3, 2, 2]` is
/// refused.
fn ordinals_in_rank_order(pick: &Pick, list_len: usize) -> Result<Vec<usize>> {
    let too_few_error =
        || refusal(Bind::Rank, "this rank does not see a device for each rank; give all ranks the same mask");
    let by_rank: Option<Vec<usize>> =
        pick.ordinals_by_rank.iter().map(|ordinal| ordinal.filter(|&ordinal| ordinal < list_len)).collect();
    let by_rank = by_rank.ok_or_else(too_few_error)?;
    let mut seen = TargetSet::new(list_len);
    let until_repeat: Vec<usize> =
        by_rank.iter().copied().take_while(|&ordinal| seen.insert(MaskTarget::whole(ordinal))).collect();
    if until_repeat.len() < by_rank.len() && !pick.may_share {
        return Err(too_few_error());
    }
    if !until_repeat.iter().cycle().take(by_rank.len()).eq(&by_rank) {
        return Err(refusal(
            Bind::Rank,
            "a mask cannot repeat a device, so ranks that share devices must use the round-robin policy",
        ));
    }
    Ok(until_repeat)
}

/// Returns the error for a binding that cannot be made.
pub(crate) fn refusal(bind: Bind, reason: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("the binding `{bind}` cannot be made: {reason}"))
}

/// Adds the `VISDEV_` variables, which tell the program its rank, devices, CPUs and memory, to `masks`. `masks` is the
/// change that makes the runtime show the ordinals in `visible`.
pub(crate) fn add_rank_variables(pick: &Pick, bind: Bind, visible: &[usize], masks: Change, env: &Env) -> Change {
    let devices = pick.devices();
    // The pick has applied Kokkos's variables already. Left set, they would select from the new, different list.
    let must_unset = |name: &&str| bind != Bind::None && pick.policy == Policy::Kokkos && env.has(name);
    let new_ordinals = devices.iter().filter_map(|device| visible.iter().position(|&old| old == device.ordinal()));
    // If one device lacks a property, the whole list is left empty. The n-th entry of every list is thus the same
    // device.
    let for_all_devices = |property: fn(&Device) -> Option<String>| {
        devices.iter().map(property).collect::<Option<Vec<_>>>().unwrap_or_default()
    };
    masks
        .with_unset(kokkos::VARIABLES.into_iter().filter(must_unset))
        .with_list("VISDEV_ORDINAL", new_ordinals)
        .with_set(LOCAL_RANK, pick.local_rank())
        .with_list(LOCAL_SIZE, pick.rank.ranks_on_node())
        .with_list(LAUNCHER, pick.detected_launcher)
        .with_list(KEY, for_all_devices(|device| device.key().map(str::to_owned)))
        .with_list("VISDEV_INDEX", for_all_devices(|device| Some(device.index()?.to_string())))
        .with_list("VISDEV_UUID", for_all_devices(|device| device.uuid().map(str::to_owned)))
        .with_list("VISDEV_PCI", for_all_devices(|device| device.pci().map(str::to_owned)))
        .with_list(NUMA, pick.memory())
        .with_list(CPUS, pick.cpus())
}

/// What the `visdev run` around this process has chosen. A field is `None` if its variable is unset or invalid.
pub(crate) struct EnclosingRun<'a> {
    /// The run's devices that are visible now, in the run's order. Empty if the run was asked for no device.
    pub devices: Vec<&'a Device>,
    pub(super) cpus: Option<CpuSet>,
    pub(super) memory: Option<NodeSet>,
    /// The numbers with which `run` placed its program, and the launcher that started `run`.
    local_rank: Option<u32>,
    local_size: Option<u32>,
    launcher: Option<Launcher>,
}

impl<'a> EnclosingRun<'a> {
    /// Returns `None` outside `visdev run`. Also returns `None` if none of the run's devices is in `listed`, as when
    /// the variables come from another node.
    pub(crate) fn read(env: &Env, listed: &'a [Device]) -> Option<Self> {
        let text = |name| Some(std::str::from_utf8(env.get(name)?).ok()?.trim());
        let mut devices: Vec<&Device> = Vec::new();
        for key in text(KEY).unwrap_or_default().split(',') {
            let Some(device) = listed.iter().find(|device| device.key() == Some(key.trim())) else { continue };
            if !devices.contains(&device) {
                devices.push(device);
            }
        }
        let was_given_no_device = listed.is_empty() && !env.has(KEY) && env.has(LOCAL_SIZE);
        if devices.is_empty() && !was_given_no_device {
            return None;
        }
        Some(Self {
            devices,
            cpus: text(CPUS).and_then(CpuSet::parse).filter(|cpus| !cpus.is_empty()),
            memory: text(NUMA).and_then(NodeSet::parse).filter(|nodes| !nodes.is_empty()),
            local_rank: text(LOCAL_RANK).and_then(parse_decimal),
            local_size: text(LOCAL_SIZE).and_then(parse_decimal),
            launcher: text(LAUNCHER).and_then(|name| name.parse().ok()),
        })
    }

    /// Returns whether `run` placed this very rank, and not a launcher or a script that has started the rank since.
    pub(super) fn has_placed(&self, rank: Rank) -> bool {
        if !rank.has_peers() {
            // No launcher has started ranks since: this is run's program, or the only process that the program has
            // started.
            return true;
        }
        let has_same_size = match rank.local_size {
            Some(size) => self.local_size.is_none_or(|run_size| run_size == size),
            // This rank has peers. If `run` had none, it ran before the launcher.
            None => self.local_size != Some(1),
        };
        // An inner launcher can repeat the outer numbers by chance, as in `mpirun -n 2 visdev run -- torchrun
        // --nproc-per-node 2`. But job scripts also copy the outer numbers into another launcher's variables. The two
        // cases look the same, so the devices are divided wherever there are enough of them, which is safe in both.
        let has_other_launcher = self.launcher != rank.launcher;
        let can_be_divided = self.devices.len() >= rank.min_local_size().max(2);
        self.local_rank == Some(rank.local_rank) && has_same_size && !(has_other_launcher && can_be_divided)
    }
}
