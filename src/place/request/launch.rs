//! How a rank was started, and the settings that follow from that and from its options.
//!
//! `Request::resolve` reads a [`Launch`] first. The launch combines the launcher's numbers (`process.rs`) with what an
//! enclosing `visdev run` has chosen (`bind.rs`). For a pick with default options, there are three cases:
//!
//! | Command | [`RunTarget`] | A rank of `./app` |
//! |---|---|---|
//! | `mpirun -n 4 ./app` | `Other` | chooses among the visible GPUs |
//! | `visdev run --gpus 4 -- mpirun -n 4 ./app` | `Launcher` | chooses among run's four GPUs |
//! | `mpirun -n 4 visdev run -- ./app` | `ThisRank` | gets exactly the GPU and CPUs that `run` gave it |
//!
//! Two questions tell the cases apart. `is_limited_to_devices_of` asks whether the run counts at all, and `run_target`
//! asks whom it has placed. Both use `EnclosingRun::has_placed`, which compares a rank's numbers with run's.

use super::process::{NodePosition, RankIdentity};
use crate::backend::Context;
use crate::model::{Device, Env, Result};
use crate::place::bind::EnclosingRun;
use crate::place::launcher::Rank;
use crate::place::offer::{PoolKind, RankSettings};
use crate::place::options::{Bind, PickOptions, Policy};
use crate::place::slurm;

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A pick for this process. The local rank and size count all the ranks of the node.
    Pick,
    /// A pick for a member of a group whose offers the caller exchanges, such as an MPI communicator. The local rank
    /// and size count the group's ranks on the node, and the size may be left to the number of offers.
    GroupPick,
    /// A new program, which `visdev run` is about to start.
    Run,
    /// A preview for this many ranks that are not running, as `visdev plan` shows.
    Preview(u32),
}

/// Whom an enclosing `visdev run` has placed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::place) enum RunTarget {
    /// This very rank, whose pick then repeats run's result.
    ThisRank,
    /// This rank's launcher, so that all the node's ranks divide run's devices.
    Launcher,
    /// No run counts, or it has placed a program that now starts another `run` or numbers its own workers.
    Other,
}

/// Which rank a process is, and what has been decided for it already.
pub(super) struct Launch<'a> {
    pub purpose: Purpose,
    pub identity: RankIdentity,
    /// The rank's position among all the node's ranks. `Some` only if the rank exchanges offers with a group that may
    /// be only some of those ranks.
    pub node_position: Option<NodePosition>,
    /// The enclosing `visdev run`, if the rank chooses only among that run's devices.
    pub run: Option<EnclosingRun<'a>>,
    pub run_target: RunTarget,
}

impl<'a> Launch<'a> {
    /// Reads the variables of the launcher and of `visdev run`. Returns an error if the launcher's are invalid.
    pub(super) fn read(options: &PickOptions, purpose: Purpose, env: &Env, listed: &'a [Device]) -> Result<Self> {
        let identity = match purpose {
            Purpose::Preview(ranks) => RankIdentity::for_preview(ranks),
            Purpose::Pick | Purpose::GroupPick | Purpose::Run => RankIdentity::read(options, env)?,
        };
        let node_position = match options.local_size {
            Some(group_size) if purpose == Purpose::GroupPick => identity.node_position_if_partial_group(group_size),
            _ => None,
        };
        let run = EnclosingRun::read(env, listed).filter(|run| is_limited_to_devices_of(run, options, &identity));
        let run_target = run.as_ref().map_or(RunTarget::Other, |run| run_target(run, &identity, purpose));
        Ok(Self { purpose, identity, node_position, run, run_target })
    }

    /// Returns the enclosing `visdev run` if it has placed this very rank. The rank's pick then repeats run's result.
    pub(super) fn run_that_placed_rank(&self) -> Option<&EnclosingRun<'a>> {
        self.run.as_ref().filter(|_| self.run_target == RunTarget::ThisRank)
    }

    /// Returns how many devices the rank takes, if it sees `visible` devices.
    pub(super) fn device_count(&self, options: &PickOptions, visible: usize, env: &Env) -> usize {
        match (options.devices_per_rank, self.run_that_placed_rank()) {
            (Some(count), _) => count as usize,
            (None, Some(run)) => run.devices.len(),
            (None, None) => self.identity.default_device_count(options, visible.max(1), env),
        }
    }

    /// Returns whether the rank may offer fallback tiles.
    pub(super) fn may_use_tiles(&self, device_count: usize) -> bool {
        // Without a local size, the lower ranks will have taken whole cards, so this rank cannot take a tile.
        let will_know_size = self.identity.rank.ranks_on_node().is_some() || self.purpose == Purpose::GroupPick;
        device_count == 1 && self.run_target != RunTarget::ThisRank && will_know_size
    }

    /// Returns the options with all their defaults filled in. `binding` is the kind of pool that goes with the
    /// process's CPU affinity, or `None` if the process is not bound.
    pub(super) fn settings(
        &self,
        options: &PickOptions,
        device_count: usize,
        binding: Option<PoolKind>,
        context: Context,
    ) -> RankSettings {
        let Self { purpose, ref identity, .. } = *self;
        let is_placed_by_run = self.run_target == RunTarget::ThisRank;
        let env = context.env;
        let policy = options.policy.unwrap_or_default();
        // A rank that `run` has placed has passed run's check for sharing already.
        let share_limit = if is_placed_by_run { None } else { share_limit(options, env, identity.task, purpose) };
        // Slurm's variables do not reduce the CPUs that the user or an enclosing `run` has named.
        let follows_slurm = options.cpus.is_none() && !is_placed_by_run;
        let is_partial_group = self.node_position.is_some();
        RankSettings {
            policy,
            device_count,
            cores: options.cores_per_rank.map(|cores| cores as usize),
            slurm_cpus: if follows_slurm && identity.is_slurm_task { slurm::cpus_per_task(env) } else { None },
            has_device_map: has_device_map(options),
            share_limit,
            prefers_near: self.prefers_near(options, share_limit != Some(1), binding, context),
            is_pinned: options.bind == Some(Bind::None) || policy == Policy::Kokkos,
            // A partial group's offers cannot show that no other task has the same mask.
            keeps_own_mask: !is_placed_by_run && !is_partial_group && identity.may_have_own_mask(options, env),
            binds_cpus: options.binds_cpus,
            no_smt: options.no_smt || (follows_slurm && slurm::wants_no_smt(env)),
            hbm: options.hbm,
        }
    }

    /// Returns whether the rank may get a GPU near its CPUs in place of its round-robin GPU.
    fn prefers_near(
        &self,
        options: &PickOptions,
        may_share: bool,
        binding: Option<PoolKind>,
        context: Context,
    ) -> bool {
        let is_choice_open = options.policy.is_none() && options.devices.is_none();
        // Groups that pick separately stay apart only as long as each rank takes its round-robin device.
        let is_whole_node = self.node_position.is_none();
        // A rank that is not bound is equally near to every GPU. `--bind-cpus` replaces an affinity, which then still
        // says where the rank will run only if the new CPUs are taken from that affinity.
        let knows_own_cpus =
            options.cpus.is_some() || binding.is_some_and(|pool| pool.is_affinity() || !options.binds_cpus);
        let can_bind_any_gpu = match options.bind {
            // With no binding, the program takes the ordinal from its pick.
            None | Some(Bind::Only) => true,
            Some(Bind::First) => context.backend.keeps_order,
            // A mask cannot repeat a device, so ranks that share under `rank` must go round robin.
            Some(Bind::Rank) => context.backend.keeps_order && !may_share,
            Some(Bind::None) => false,
        };
        is_choice_open && is_whole_node && knows_own_cpus && can_bind_any_gpu
    }
}

/// Returns whether the rank chooses only among the devices of an enclosing `visdev run`.
fn is_limited_to_devices_of(run: &EnclosingRun, options: &PickOptions, identity: &RankIdentity) -> bool {
    // A program that numbers its own workers, and was given one device, cannot mean the workers to divide that device.
    let is_worker_of_program =
        !identity.by_launcher.has_peers() && run.devices.len() == 1 && !run.has_placed(identity.rank);
    options.devices.is_none() && options.policy.is_none() && !is_worker_of_program
}

/// Returns whom `run` has placed, as seen from this rank.
fn run_target(run: &EnclosingRun, identity: &RankIdentity, purpose: Purpose) -> RunTarget {
    let by_launcher = identity.by_launcher;
    let is_this_rank = match purpose {
        // A group numbers its own ranks, so only the launcher's numbers can be compared with run's.
        Purpose::GroupPick if by_launcher.has_peers() => run.has_placed(by_launcher),
        Purpose::GroupPick | Purpose::Pick => run.has_placed(identity.rank),
        // A `run` or a preview places new programs.
        Purpose::Run | Purpose::Preview(_) => false,
    };
    if is_this_rank {
        RunTarget::ThisRank
    } else if by_launcher.has_peers() && !run.has_placed(by_launcher) {
        RunTarget::Launcher
    } else {
        RunTarget::Other
    }
}

pub(super) fn has_device_map(options: &PickOptions) -> bool {
    options.devices.is_some() || options.policy == Some(Policy::Kokkos)
}

/// Returns how many of the user's ranks and programs may be on one device. `None` allows any number.
fn share_limit(options: &PickOptions, env: &Env, rank: Rank, purpose: Purpose) -> Option<usize> {
    if let Some(limit) = options.share_limit {
        Some(limit as usize)
    } else if options.share {
        None
    } else if !slurm::was_asked_to_share(env, rank.min_local_size()) {
        Some(1)
    } else if purpose == Purpose::Run {
        // Only `run` knows how many programs are on a device, so only `run` can enforce Slurm's number.
        slurm::tasks_per_gpu(env).map(|tasks| tasks as usize)
    } else {
        None
    }
}
