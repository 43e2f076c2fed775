//! The notes on a plan.

use std::collections::{BTreeMap, BTreeSet};

use super::job::JobDevices;
use super::offer::Offer;
use super::options::{Bind, PickOptions, Policy};
use super::plan::Assignment;
use crate::advice::allocation::{SLURM_LISTS, may_be_outside_slurms_gpus, slurm_gpu_count};
use crate::backend::Context;
use crate::model::{Code, Device, Env, Note};
use crate::text::{abbreviated_list, count_of, quoted};
use crate::topology::Topology;

pub(super) const NIC_POLICY: &str = "MPICH_OFI_NIC_POLICY";

/// What has gone amiss for these ranks.
pub(super) fn on_ranks(topology: &Topology, offers: &[Offer], plan: &[Assignment]) -> Vec<Note> {
    let named = |is_hit: &dyn Fn(usize) -> bool| {
        let hit: Vec<&Offer> = (0..offers.len()).filter(|&rank| is_hit(rank)).map(|rank| &offers[rank]).collect();
        let noun = if hit.len() == 1 { "local rank" } else { "local ranks" };
        Some((format!("{noun} {}", abbreviated_list(hit.iter().map(|offer| offer.position))), *hit.first()?))
    };
    let mut notes = Vec::new();
    let is_far =
        |rank: usize| offers[rank].terms.policy == Policy::Closest && plan[rank].is_far(topology, &offers[rank]);
    if let Some((who, first)) = named(&is_far) {
        let message =
            format!("no free GPU is near CPUs {}, so a far one goes to {who}", quoted(first.affinity.to_string()));
        notes.push(Note::warning(Code::NO_NEAR_GPU, message));
    }
    if let Some((who, _)) = named(&|rank| plan[rank].has_far_cpus) {
        let message = format!("the job has no CPU left near the GPU of {who}, so the nearest others are taken");
        notes.push(Note::info(Code::FEW_CPUS, message));
    }
    if let Some((who, _)) = named(&|rank| plan[rank].shares_cores && !offers[rank].has_cpu_list()) {
        let message = format!("there are more ranks than cores near the GPU of {who}, so cores are shared");
        notes.push(Note::info(Code::FEW_CPUS, message));
    }
    notes
}

pub(super) fn on_job(job: &JobDevices, context: Context) -> Vec<Note> {
    let mut ranks_by_card = BTreeMap::new();
    for (key, model) in job.in_use() {
        ranks_by_card.entry(key.card()).or_insert((0, model)).0 += 1;
    }
    let crowding = ranks_by_card.into_values().find_map(|(ranks, model)| (context.backend.check_sharing)(model, ranks));
    unlike_models(job).into_iter().chain(crowding).collect()
}

/// Under this policy, which is the default on Frontier, Cray MPICH aborts a rank whose CPUs span NUMA nodes.
pub(super) fn spanning_numa_nodes(
    topology: &Topology,
    env: &Env,
    offers: &[Offer],
    plan: &[Assignment],
) -> Option<Note> {
    env.get(NIC_POLICY).filter(|policy| policy.eq_ignore_ascii_case(b"NUMA"))?;
    let spans = |(offer, assignment): &(&Offer, &Assignment)| {
        offer.terms.binds_cpus && topology.nodes_of(&assignment.cpus).len() > 1
    };
    let (offer, assignment) = offers.iter().zip(plan).find(spans)?;
    let message = format!(
        "local rank {} gets CPUs {} on several NUMA nodes, so Cray MPICH will abort under {NIC_POLICY}=NUMA; set that to \
         GPU, or ask for fewer cores with --cores-per-rank",
        offer.position,
        quoted(assignment.cpus.to_string())
    );
    Some(Note::warning(Code::SPANS_NUMA_NODES, message).with_variable(NIC_POLICY))
}

/// Warns if all that is known of the job's GPUs is their number, and the rank sees more.
pub(super) fn more_than_allotted(context: Context, listed: &[Device]) -> Option<Note> {
    let has_list = SLURM_LISTS.iter().any(|name| context.env.has(name));
    let allotted = slurm_gpu_count(context.env).filter(|_| !has_list && may_be_outside_slurms_gpus(context))?;
    let cards = BTreeSet::from_iter(listed.iter().map(|device| device.info.pci)).len();
    let message = format!(
        "Slurm gave this job {} here, but it sees {cards} and nothing tells which are its own, so it may take another \
         job's; keep the mask that Slurm sets, and leave out --gpu-bind=none",
        count_of(allotted, "GPU")
    );
    (cards > allotted).then(|| Note::warning(Code::NOT_ALLOTTED, message))
}

/// For a rank that counts cores where the node does not name them.
pub(super) fn guessed_cores(topology: &Topology, options: &PickOptions) -> Option<Note> {
    let message = "this node's files do not tell which CPUs share a core, so two ranges of equal length are taken for \
                   each other's threads, and any other CPU for a core";
    (topology.are_cores_guessed && (options.no_smt || options.cores_per_rank.is_some()))
        .then(|| Note::warning(Code::CORES_UNKNOWN, message))
}

/// Warns if the rank's new mask will hide devices that Slurm gave to this rank alone, and no option asked for that.
pub(super) fn dropped(options: &PickOptions, count: usize, seen: usize) -> Option<Note> {
    let is_unasked =
        options.bind == Some(Bind::Only) && options.devices.is_none() && options.devices_per_rank.is_none();
    let message = format!("Slurm gave this rank {seen} devices, and it keeps {count}; pass --devices-per-rank {seen}");
    (is_unasked && count < seen).then(|| Note::warning(Code::DEVICES_DROPPED, message))
}

/// The slowest GPU sets the pace of a job.
fn unlike_models(job: &JobDevices) -> Option<Note> {
    let mut models = BTreeSet::new();
    models.extend(job.in_use().map(|(_, model)| model).filter(|model| !model.is_empty()));
    let message = format!(
        "the ranks get unlike GPUs: {}; a mask, or --devices with name:, keeps to one model",
        abbreviated_list(models.iter().map(quoted))
    );
    (job.ranks > 1 && models.len() > 1).then(|| Note::warning(Code::UNLIKE_MODELS, message))
}
