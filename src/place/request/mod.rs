//! A rank's request: its options, resolved once against the launcher's variables, the visible devices and the node.
//!
//! [`PickOptions`] holds what the user typed, most of it optional. A [`Request`] holds what that means for this
//! process, with every default filled in, and never changes. A request makes the rank's own [`Offer`], and also the
//! offers that the other ranks are assumed to make when none are exchanged. Start at [`Request::resolve`].
//!
//! `launch.rs` fills in the settings, `eligible.rs` finds the devices to choose from, and this file makes the offers.

mod eligible;
mod launch;
mod process;

use self::eligible::EligibleDevices;
pub(crate) use self::eligible::UnlistedDevices;
pub(crate) use self::launch::Purpose;
pub(super) use self::launch::RunTarget;
use self::launch::{Launch, has_device_map};
pub(super) use self::process::NodePosition;
pub(crate) use self::process::{ProcessResources, RankIdentity};
use super::bind::EnclosingRun;
use super::index::Position;
use super::launcher::{Launcher, Rank};
use super::offer::{self, Offer, PoolKind, RankSettings};
use super::options::{Bind, PickOptions, Policy};
use super::states::LinkWidth;
use super::{kokkos, notes, slurm};
use crate::advice::allocation::Allocation;
use crate::backend::{Context, sycl};
use crate::model::{Code, CpuSet, Device, DeviceInfo, Error, GpuSet, Note, Result, Severity};
use crate::text::count_of;
use crate::topology::Topology;

/// Everything that a request is resolved against, apart from the options.
pub(crate) struct RequestInputs<'a, 'b> {
    pub context: Context<'a>,
    pub topology: &'a Topology,
    /// The visible devices by ordinal, or the reason why none can be picked: the list is empty, or is only a guess. The
    /// error does not matter to a rank that takes no device.
    pub listed: Result<&'a [Device]>,
    pub unlisted: UnlistedDevices,
    /// Reads the links among the given cards from the kernel's files. Called only if the links can change the result.
    pub read_links: &'b dyn Fn(&[&Device]) -> Vec<LinkWidth>,
    /// The notes on the list, which the pick repeats.
    pub list_notes: &'a [Note],
    pub resources: ProcessResources,
}

/// One rank's resolved request.
pub(crate) struct Request<'a> {
    pub(super) context: Context<'a>,
    pub(super) topology: &'a Topology,
    /// The visible devices, by ordinal.
    pub(super) listed: &'a [Device],
    pub(super) eligible: EligibleDevices,
    pub(super) resources: ProcessResources,
    pub rank: Rank,
    /// The launcher whose variables the process has, even if options have numbered the rank.
    pub(super) detected_launcher: Option<Launcher>,
    /// The scheduler's name for the job.
    pub(super) job_name: Option<String>,
    pub(super) settings: RankSettings,
    /// How the pick will be bound. `None` if the program passes the pick's ordinal to the runtime itself.
    pub(super) bind: Option<Bind>,
    /// The option `cpus`: no list, one list for all the ranks, or one for each local rank.
    pub(super) cpu_lists: Vec<CpuSet>,
    /// The position in `eligible.device_map` that Kokkos's variables select, if they do not use the local rank.
    pub(super) kokkos_slot: Option<usize>,
    pub(super) run_target: RunTarget,
    /// `Some` if the group that exchanges offers may be only some of the node's ranks.
    pub(super) node_position: Option<NodePosition>,
    /// The list's notes and the notes on the request itself, which the rank's own pick and the plan both repeat.
    pub(super) notes: Vec<Note>,
    pub own_offer: Offer,
}

impl<'a> Request<'a> {
    /// Resolves the options. Returns an error if they, or the launcher's variables, are invalid, or if the rank has too
    /// few devices to choose from. Sharing is not checked until `place`.
    pub(crate) fn resolve(inputs: RequestInputs<'a, '_>, options: &PickOptions, purpose: Purpose) -> Result<Self> {
        let RequestInputs { context, topology, ref resources, .. } = inputs;
        let env = context.env;
        let listed = inputs.listed.clone().unwrap_or_default();

        // 1. Which rank is this, and has a `visdev run` around it chosen its devices already?
        let launch = Launch::read(options, purpose, env, listed)?;
        let rank = launch.identity.rank;

        // 2. How many devices does the rank take, and which may it choose from?
        let device_count = launch.device_count(options, listed.len(), env);
        let allocation = Allocation::from_env(context)?;
        let eligible = eligible_devices(&inputs, options, allocation.as_ref(), &launch, device_count)?;
        let cpu_lists = options.cpus.clone().transpose()?.unwrap_or_default();
        check_options(options, rank, device_count, &eligible, &cpu_lists)?;

        // 3. With which settings?
        let binding =
            resources.is_bound_in_cpuset().then(|| launch.identity.pool_kind(env, topology, &resources.cpuset));
        let settings = launch.settings(options, device_count, binding, context);
        let kokkos_slot = match purpose {
            _ if settings.policy != Policy::Kokkos || device_count == 0 => None,
            Purpose::Preview(_) => kokkos::fixed_slot_in_preview(env, eligible.device_map.len())?,
            _ => kokkos::fixed_slot(env, eligible.device_map.len(), resources.pid)?,
        };

        // 4. What does the rank offer?
        let job_gpus = job_gpus(topology, listed, allocation.as_ref());
        let template =
            OfferTemplate { eligible: &eligible, settings, kokkos_slot, cpu_lists: &cpu_lists, resources, job_gpus };
        let own_offer = template.own_offer(&inputs, options, &launch, binding, allocation.as_ref())?;

        let is_placed_by_run = launch.run_that_placed_rank().is_some();
        Ok(Self {
            context,
            topology,
            listed,
            eligible,
            rank,
            detected_launcher: rank.launcher.or(launch.identity.by_launcher.launcher),
            job_name: launch.identity.job(env),
            settings,
            bind: options.bind,
            cpu_lists,
            kokkos_slot,
            run_target: launch.run_target,
            node_position: launch.node_position,
            notes: request_notes(&inputs, options, &launch.identity, settings, is_placed_by_run),
            own_offer,
            resources: inputs.resources,
        })
    }

    /// Returns the rank's offer as the line that is exchanged in a meeting or over MPI.
    pub(crate) fn offer_line(&self) -> String {
        Offer { topology_fingerprint: self.topology.fingerprint(), ..self.own_offer.clone() }.to_string()
    }

    /// Returns the offer that another local rank would make if it saw the same devices and had the same options.
    pub(super) fn assumed_offer(&self, local_rank: usize, local_size: Option<usize>) -> Result<Offer> {
        let template = OfferTemplate {
            eligible: &self.eligible,
            settings: self.settings,
            kokkos_slot: self.kokkos_slot,
            cpu_lists: &self.cpu_lists,
            resources: &self.resources,
            job_gpus: self.own_offer.job_gpus.clone(),
        };
        let numbers = OfferNumbers { local_rank, policy_rank: local_rank, local_size, is_size_from_offers: false };
        let mut offer = template.offer(numbers)?;
        // The other rank counts as unbound unless `--cpus` has a list for it.
        offer.settings.prefers_near &= self.cpu_list(local_rank).is_some();
        offer.links = self.own_offer.links.clone();
        if self.cpu_lists.is_empty() {
            offer.pool = self.own_offer.pool.clone();
            offer.pool_kind = self.own_offer.pool_kind;
        }
        Ok(offer)
    }

    /// Returns the offers that the ranks of a [preview](Purpose::Preview) would exchange.
    pub(crate) fn preview_offers(&self) -> Result<Vec<Offer>> {
        let size = self.rank.min_local_size();
        let lists = self.cpu_lists.len();
        if lists > 1 && lists != size {
            return Err(Error::argument(format!("CPUs are given for {lists} ranks, but the plan has {size}")));
        }
        for list in &self.cpu_lists {
            self.resources.check_cpu_list(list, self.topology)?;
        }
        (0..size).map(|local_rank| self.assumed_offer(local_rank, Some(size))).collect()
    }

    /// Returns whether the process sees the device now. An eligible device that is not listed needs a new mask.
    pub(super) fn is_listed(&self, device: &Device) -> bool {
        self.listed.get(device.ordinal()) == Some(device)
    }

    /// Returns the CPUs that the option `cpus` gives to a local rank, if any.
    pub(super) fn cpu_list(&self, local_rank: usize) -> Option<&CpuSet> {
        cpu_list_for(&self.cpu_lists, local_rank)
    }
}

/// Returns the devices that the rank may choose from: those of the enclosing `run`, or else those that the options
/// select.
fn eligible_devices(
    inputs: &RequestInputs,
    options: &PickOptions,
    allocation: Option<&Allocation>,
    launch: &Launch,
    device_count: usize,
) -> Result<EligibleDevices> {
    if device_count == 0 {
        return Ok(EligibleDevices::none());
    }
    let listed = inputs.listed.clone()?;
    let UnlistedDevices { tiles, spare_instances } = &inputs.unlisted;
    // A process sees one spare MIG instance at most, so only a rank with one device can take one.
    let by_ordinal = if device_count == 1 { [listed, spare_instances].concat() } else { listed.to_vec() };
    let mut selected = match &launch.run {
        Some(run) => run.devices.clone(),
        None => eligible::select_devices(inputs.context.env, options, allocation, &by_ordinal, tiles)?,
    };
    let functions = if has_device_map(options) { Vec::new() } else { eligible::take_virtual_functions(&mut selected) };
    let fallback_tiles =
        if launch.may_use_tiles(device_count) { [&tiles[..], &functions].concat() } else { Vec::new() };
    Ok(EligibleDevices::new(&selected, &fallback_tiles))
}

/// Returns an error if the options contradict each other, or ask for more devices than the rank has.
fn check_options(
    options: &PickOptions,
    rank: Rank,
    device_count: usize,
    eligible: &EligibleDevices,
    cpu_lists: &[CpuSet],
) -> Result<()> {
    offer::check_rank_limit(rank.min_local_size().max(cpu_lists.len()), device_count)?;
    let message = if rank.local_rank() >= cpu_lists.len() && cpu_lists.len() > 1 {
        format!("CPUs are given for {} ranks, but the local rank is {}", cpu_lists.len(), rank.local_rank())
    } else if options.policy == Some(Policy::Kokkos) && device_count > 1 {
        "Kokkos uses one device for each rank, so the kokkos policy cannot give a rank several".into()
    } else if options.cores_per_rank == Some(0) {
        "a rank needs at least one core".into()
    } else if device_count > eligible.primary_count() {
        let available = count_of(eligible.primary_count(), "device");
        format!("a rank or program cannot have {device_count} devices: it has only {available} to choose from")
    } else {
        return Ok(());
    };
    Err(Error::argument(message))
}

/// Returns the job's GPUs for `Offer::job_gpus`: the job's allocation, or else all the devices that the rank sees.
fn job_gpus(topology: &Topology, listed: &[Device], allocation: Option<&Allocation>) -> GpuSet {
    let devices: Vec<&DeviceInfo> = match allocation {
        Some(allocation) => allocation.devices.iter().collect(),
        None => listed.iter().map(|device| &device.info).collect(),
    };
    let indices = devices.into_iter().flat_map(|device| topology.overlapping_devices(device.pci, device.part));
    indices.map(|index| index as u32).collect()
}

/// The numbers that tell one rank's offer from another's. [`Offer`] describes the first three.
#[derive(Clone, Copy)]
struct OfferNumbers {
    local_rank: usize,
    policy_rank: usize,
    local_size: Option<usize>,
    /// Whether an unknown local size will be filled in later, from the number of exchanged offers.
    is_size_from_offers: bool,
}

/// What all the ranks' offers have in common, if the ranks see the same devices and have the same options.
struct OfferTemplate<'a> {
    eligible: &'a EligibleDevices,
    settings: RankSettings,
    kokkos_slot: Option<usize>,
    cpu_lists: &'a [CpuSet],
    resources: &'a ProcessResources,
    job_gpus: GpuSet,
}

impl OfferTemplate<'_> {
    /// Returns the requesting rank's offer. Unlike an assumed offer, it has the process's real numbers and affinity.
    fn own_offer(
        &self,
        inputs: &RequestInputs,
        options: &PickOptions,
        launch: &Launch,
        binding: Option<PoolKind>,
        allocation: Option<&Allocation>,
    ) -> Result<Offer> {
        let RequestInputs { topology, resources, .. } = inputs;
        let rank = launch.identity.rank;
        let mut offer = self.offer(OfferNumbers {
            local_rank: rank.local_rank(),
            policy_rank: launch.node_position.map_or(rank.local_rank(), |position| position.local_rank),
            local_size: launch.node_position.map(|position| position.local_size).or(rank.ranks_on_node()),
            is_size_from_offers: launch.purpose == Purpose::GroupPick,
        })?;
        offer.job_rank = rank.job_rank;
        offer.comm_rank = options.comm_rank.or(rank.job_rank).unwrap_or(rank.local_rank);
        if let (Policy::Kokkos, Some(allocation)) = (self.settings.policy, allocation) {
            check_within_allocation(&offer, allocation)?;
        }
        if offer.needs_links() {
            let cards: Vec<&Device> = self.eligible.devices.iter().filter(|device| device.part().is_none()).collect();
            offer.links = (inputs.read_links)(&cards);
        }
        if offer.pool_kind.is_explicit() {
            resources.check_cpu_list(&offer.pool, topology)?;
        } else {
            if let Some(pool_kind) = binding {
                add_affinity(&mut offer, resources, pool_kind);
            }
            if let Some(run) = launch.run_that_placed_rank() {
                keep_cpus_of_run(&mut offer, run, &resources.cpuset);
            }
        }
        Ok(offer)
    }

    /// Returns the offer of a rank that is bound to its `--cpus` list, or that is not bound if it has no such list.
    fn offer(&self, numbers: OfferNumbers) -> Result<Offer> {
        let OfferNumbers { local_rank, policy_rank, local_size, is_size_from_offers } = numbers;
        let RankSettings { policy, device_count, .. } = self.settings;
        let device_map = &self.eligible.device_map;

        // An offer lists each device once, so a map with repeats, such as `--devices 0,0,1,1`, must be applied here.
        let has_repeats = device_map.len() > self.eligible.primary_count() && policy.keeps_repeats();
        let lacks_size = local_size.is_none() && (has_repeats || !is_size_from_offers);
        if lacks_size && policy_rank > 0 && policy.needs_local_size() {
            return Err(Error::argument(format!(
                "the {policy} policy needs the local size, which no launcher gave; pass --local-size"
            )));
        }
        let mut candidates = self.eligible.candidates.clone();
        let mut preferred = Vec::new();
        if device_count > 0 && (has_repeats || policy == Policy::Kokkos) {
            let slots = device_map.len() / device_count;
            let slot = self.kokkos_slot.unwrap_or_else(|| policy.preferred_slot(policy_rank, local_size, slots));
            let mapped = &device_map[slot * device_count..][..device_count];
            if let Some(repeat) = (1..device_count).find(|&position| mapped[..position].contains(&mapped[position])) {
                let device = &self.eligible.devices[mapped[repeat].get()].info;
                return Err(Error::argument(format!(
                    "the list of devices gives {device} twice to local rank {policy_rank}"
                )));
            }
            // The solver must not change Kokkos's choice, or sharing that the user has specified. Such a rank
            // therefore offers nothing else.
            if self.settings.may_share() || policy == Policy::Kokkos {
                candidates = self.eligible.subset(mapped);
            } else {
                preferred = mapped.to_vec();
            }
        }

        let cpu_list = cpu_list_for(self.cpu_lists, local_rank);
        let cpus = cpu_list.unwrap_or(&self.resources.cpuset);
        Ok(Offer {
            local_rank,
            policy_rank,
            local_size,
            job_rank: None,
            comm_rank: local_rank as u32,
            settings: self.settings,
            candidates,
            preferred,
            links: Vec::new(),
            affinity: cpus.clone(),
            pool: cpus.clone(),
            pool_kind: if cpu_list.is_some() { PoolKind::UserList } else { PoolKind::Cpuset },
            memory: self.resources.memory.clone(),
            job_gpus: self.job_gpus.clone(),
            topology_fingerprint: 0,
        })
    }
}

fn cpu_list_for(lists: &[CpuSet], local_rank: usize) -> Option<&CpuSet> {
    if lists.len() == 1 { lists.first() } else { lists.get(local_rank) }
}

/// Refuses an offer that has a device outside the job's allocation, as Kokkos's choice may be.
fn check_within_allocation(offer: &Offer, allocation: &Allocation) -> Result<()> {
    if offer.candidates.iter().all(|device| allocation.contains(&device.info())) {
        Ok(())
    } else {
        Err(eligible::outside_allocation_error(allocation))
    }
}

/// Puts the affinity of a bound process into its offer. `kind` says whether the affinity is also the pool.
fn add_affinity(offer: &mut Offer, resources: &ProcessResources, kind: PoolKind) {
    offer.affinity = resources.affinity.clone();
    offer.pool_kind = kind;
    if kind.is_affinity() {
        offer.pool = resources.affinity.intersection(&resources.cpuset);
    }
}

/// Makes the offer of a rank that `run` has placed ask for exactly the CPUs and memory that `run` gave it.
///
/// Does nothing if some of those CPUs lie outside `cpuset`, as when the program has entered a container since.
fn keep_cpus_of_run(offer: &mut Offer, run: &EnclosingRun, cpuset: &CpuSet) {
    let Some(cpus) = run.cpus.as_ref().filter(|cpus| cpus.is_subset(cpuset)) else { return };
    offer.pool = cpus.clone();
    offer.pool_kind = PoolKind::FromRun;
    // High-bandwidth memory may lie outside the nodes that `run` has chosen.
    if let (Some(memory), false) = (&run.memory, offer.settings.hbm) {
        offer.memory = memory.clone();
    }
}

/// Returns the notes that hold whatever the rank is assigned.
fn request_notes(
    inputs: &RequestInputs,
    options: &PickOptions,
    identity: &RankIdentity,
    settings: RankSettings,
    is_placed_by_run: bool,
) -> Vec<Note> {
    let RequestInputs { context, topology, unlisted, resources, .. } = inputs;
    let env = context.env;
    let ranks = identity.rank.min_local_size();
    let takes_devices = settings.device_count > 0;

    let mut notes = if takes_devices { inputs.list_notes.to_vec() } else { Vec::new() };
    // Unused MIG instances are no problem once each rank gets one.
    if !unlisted.spare_instances.is_empty() && ranks > 1 {
        notes.retain(|note| note.code != Code::MIG_ENABLED || !note.is_problem());
    }
    notes.extend_from_slice(&topology.warnings);
    // The devices of a rank that `run` has placed do not depend on its launcher.
    if !is_placed_by_run {
        notes.extend_from_slice(&identity.notes);
    }
    notes.extend_from_slice(&resources.notes);

    // If SYCL or Kokkos filters the runtime's list again, the picked ordinal means another device there. That note has
    // the severity info for a list, but is a warning for a pick.
    notes.retain(|note| note.code != Code::FILTERS_AGAIN);
    notes.extend(sycl::filter_note(context.runtime, env).map(|note| Note { severity: Severity::Warning, ..note }));
    if settings.policy != Policy::Kokkos {
        notes.extend(kokkos::filter_warning(env));
    }

    notes.extend(notes::guessed_cores(topology, options));
    if let (Ok(listed), true) = (&inputs.listed, takes_devices) {
        notes.extend(notes::more_than_allocated(*context, listed));
    }
    let visible = inputs.listed.as_ref().map_or(0, |listed| listed.len());
    let tasks = identity.task.min_local_size();
    if identity.is_slurm_task && !is_placed_by_run && slurm::has_private_gpus(env, tasks, visible) {
        notes.extend(notes::dropped_devices(options, settings.device_count, visible));
    }
    notes
}
