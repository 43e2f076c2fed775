//! The notes on a request and on a placement. None of them changes what a rank gets.
//!
//! `request/` and `placement.rs` call these functions. A function that returns an `Option` returns `None` if its note
//! does not apply. docs/notes.md describes each code. The notes on the risk of sharing are in `sharing.rs`, with the
//! refusals.

use std::collections::{BTreeMap, BTreeSet};

use super::assignment::{Assignment, JobDevices};
use super::launcher::{self, Rank};
use super::node_devices::count_node_devices;
use super::offer::Offer;
use super::options::{Bind, PickOptions, Policy};
use crate::advice::allocation::{SLURM_LISTS, may_be_outside_slurms_gpus, slurm_gpu_count};
use crate::backend::Context;
use crate::model::{Code, Device, Env, Note};
use crate::text::{abbreviated_list, count_of, quoted};
use crate::topology::Topology;

/// The variable that tells Cray MPICH how to choose a rank's NIC.
pub(super) const NIC_POLICY: &str = "MPICH_OFI_NIC_POLICY";

/// Returns the notes on ranks that get a far GPU, far CPUs or shared cores. Each note names all the ranks that it
/// affects.
pub(super) fn on_ranks(topology: &Topology, offers: &[Offer], assignments: &[Assignment]) -> Vec<Note> {
    let ranks_where = |applies: &dyn Fn(&Offer, &Assignment) -> bool| -> Vec<&Offer> {
        let ranks = offers.iter().zip(assignments);
        ranks.filter(|(offer, assignment)| applies(offer, assignment)).map(|(offer, _)| offer).collect()
    };
    let mut notes = Vec::new();

    let with_far_gpu = ranks_where(&|offer, assignment| {
        offer.settings.policy == Policy::Closest && assignment.is_far(topology, offer)
    });
    if let Some(first) = with_far_gpu.first() {
        let ranks = name_ranks(&with_far_gpu);
        let message = format!(
            "no free GPU is near CPUs {}, so a distant GPU is used for {ranks}",
            quoted(first.affinity.to_string())
        );
        notes.push(Note::warning(Code::NO_NEAR_GPU, message));
    }
    let with_far_cpus = ranks_where(&|_, assignment| assignment.has_far_cpus);
    if !with_far_cpus.is_empty() {
        let ranks = name_ranks(&with_far_cpus);
        let message = format!("the job has no CPU left near the GPU of {ranks}, so more distant CPUs are used");
        notes.push(Note::info(Code::FEW_CPUS, message));
    }
    let with_shared_cores = ranks_where(&|offer, assignment| assignment.shares_cores && !offer.pool_kind.is_explicit());
    if !with_shared_cores.is_empty() {
        let ranks = name_ranks(&with_shared_cores);
        let message = format!("there are more ranks than cores near the GPU of {ranks}, so cores are shared");
        notes.push(Note::info(Code::FEW_CPUS, message));
    }
    notes
}

/// Returns text such as "local rank 3" or "local ranks 1, 2".
fn name_ranks(offers: &[&Offer]) -> String {
    let noun = if offers.len() == 1 { "local rank" } else { "local ranks" };
    format!("{noun} {}", abbreviated_list(offers.iter().map(|offer| offer.local_rank)))
}

/// Returns the notes on the job as a whole: that its GPUs are of different models, or that one card has more ranks than
/// its vendor advises.
pub(super) fn on_job(job: &JobDevices, context: Context) -> Vec<Note> {
    let mut ranks_by_card = BTreeMap::new();
    for (key, model) in job.in_use() {
        let (ranks, _) = ranks_by_card.entry(key.card()).or_insert((0, model));
        *ranks += 1;
    }
    let overloaded =
        ranks_by_card.into_values().find_map(|(ranks, model)| (context.backend.check_sharing)(model, ranks));
    different_models(job).into_iter().chain(overloaded).collect()
}

/// Warns if the ranks get different models of GPU, since the slowest GPU sets the pace of a job.
fn different_models(job: &JobDevices) -> Option<Note> {
    let mut models = BTreeSet::new();
    models.extend(job.in_use().map(|(_, model)| model).filter(|model| !model.is_empty()));
    let message = format!(
        "the ranks get different GPU models: {}; to use only one model, set a mask or pass --devices name:MODEL",
        abbreviated_list(models.iter().map(quoted))
    );
    (job.ranks > 1 && models.len() > 1).then(|| Note::warning(Code::UNLIKE_MODELS, message))
}

/// Warns if a rank will be bound to CPUs on several NUMA nodes under `MPICH_OFI_NIC_POLICY=NUMA`. That setting is the
/// default on Frontier, and makes Cray MPICH abort such a rank.
pub(super) fn spanning_numa_nodes(
    topology: &Topology,
    env: &Env,
    offers: &[Offer],
    assignments: &[Assignment],
) -> Option<Note> {
    if !env.get(NIC_POLICY)?.eq_ignore_ascii_case(b"NUMA") {
        return None;
    }
    let spans_nodes = |(offer, assignment): &(&Offer, &Assignment)| {
        offer.settings.binds_cpus && topology.numa_nodes_of(&assignment.cpus).len() > 1
    };
    let (offer, assignment) = offers.iter().zip(assignments).find(spans_nodes)?;
    let message = format!(
        "local rank {} gets CPUs {} on several NUMA nodes, so Cray MPICH will abort under {NIC_POLICY}=NUMA; set the \
         variable to GPU, or ask for fewer cores with --cores-per-rank",
        offer.local_rank,
        quoted(assignment.cpus.to_string())
    );
    Some(Note::warning(Code::SPANS_NUMA_NODES, message).with_variable(NIC_POLICY))
}

/// Warns if Slurm tells only how many GPUs the job has, not which, and the rank sees more than that.
pub(super) fn more_than_allocated(context: Context, listed: &[Device]) -> Option<Note> {
    let allocated = slurm_gpu_count(context.env)?;
    let has_gpu_list = SLURM_LISTS.iter().any(|name| context.env.has(name));
    if has_gpu_list || !may_be_outside_slurms_gpus(context) {
        return None;
    }
    let cards = BTreeSet::from_iter(listed.iter().map(|device| device.info.pci)).len();
    let message = format!(
        "Slurm gave this job {} on this node, but the process sees {cards}, so it may take another job's GPU; keep the \
         mask that Slurm sets, and do not use --gpu-bind=none",
        count_of(allocated, "GPU")
    );
    (cards > allocated).then(|| Note::warning(Code::NOT_ALLOTTED, message))
}

/// Warns if an option counts cores, but the node's files do not say which CPUs are hyperthreads of one core.
pub(super) fn guessed_cores(topology: &Topology, options: &PickOptions) -> Option<Note> {
    let message = "the kernel's files do not show which CPUs share a core; in a list such as 0-15,64-79, the second \
                   range is assumed to be the hyperthreads of the first, and otherwise each CPU counts as one core";
    let counts_cores = options.no_smt || options.cores_per_rank.is_some();
    (topology.are_cores_guessed && counts_cores).then(|| Note::warning(Code::CORES_UNKNOWN, message))
}

/// Warns if the rank keeps only `kept` of the `given` devices that Slurm gave to it alone, its new mask will hide the
/// rest, and no option has asked for that.
pub(super) fn dropped_devices(options: &PickOptions, kept: usize, given: usize) -> Option<Note> {
    let is_by_default =
        options.bind == Some(Bind::Only) && options.devices.is_none() && options.devices_per_rank.is_none();
    let message = format!(
        "Slurm gave this rank {given} devices, but the rank uses only {kept}; to use all, pass --devices-per-rank \
         {given}"
    );
    (is_by_default && kept < given).then(|| Note::warning(Code::DEVICES_DROPPED, message))
}

/// Returns the note that the rank cannot see its peers' GPUs, which direct transfers between the GPUs may need.
pub(super) fn hidden_peers(context: Context) -> Note {
    let binding = if context.backend.keeps_order {
        "`visdev run --bind first`"
    } else {
        "`visdev run --bind none` with VISDEV_ORDINAL"
    };
    let cause = if context.node.gpus.iter().all(|gpu| gpu.is_granted()) { "a mask" } else { "a cgroup or a container" };
    let fix = "request GPUs per node instead of per task";
    let message = format!("{cause} hides other ranks' GPUs, which can break GPU IPC; {fix}, and use {binding}");
    Note::info(Code::PEERS_HIDDEN, message)
}

/// Returns [`hidden_peers`] for a rank that does not know its peers' devices, if it sees fewer than they probably use.
pub(super) fn guess_hidden_peers(context: Context, visible: &[Device], rank: Rank) -> Option<Note> {
    let mut ranks = rank.min_local_size();
    // With no local size, even local rank 0 of a job with several ranks probably has a peer.
    if rank.local_size.is_none() && rank.job_size.is_some_and(|size| size > 1) {
        ranks = ranks.max(2);
    }
    let in_use = slurm_gpu_count(context.env).unwrap_or(ranks).min(count_node_devices(context, visible, false));
    (ranks > 1 && (1..in_use).contains(&visible.len())).then(|| hidden_peers(context))
}

/// Returns the note on hidden peers for `explain`, which has a list but no pick.
pub(crate) fn hidden_peers_of_list(context: Context, visible: &[Device]) -> Option<Note> {
    guess_hidden_peers(context, visible, launcher::detect(context.env, &mut Vec::new()).ok()?)
}
