//! A rank's request: its options, resolved once against the launcher's variables, the visible devices and the node.
//!
//! [`PickOptions`] holds what the user typed, most of it optional. A [`Request`] holds what that means for this
//! process, with every default filled in, and never changes. A request makes the rank's own [`Offer`], and also the
//! offers that the other ranks are assumed to make when none are exchanged. Start at [`Request::resolve`].

mod eligible;
mod process;

use self::eligible::EligibleDevices;
pub(crate) use self::eligible::UnlistedDevices;
pub(crate) use self::process::{ProcessResources, RankIdentity};
use super::bind::EnclosingRun;
use super::index::Position;
use super::launcher::Rank;
use super::offer::{self, Offer, PoolKind, RankSettings};
use super::options::{Bind, PickOptions, Policy};
use super::states::LinkWidth;
use super::{kokkos, notes, slurm};
use crate::advice::allocation::Allocation;
use crate::backend::{Context, sycl};
use crate::model::{Code, CpuSet, Device, DeviceInfo, Env, Error, GpuSet, Note, Result, Severity};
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

/// One rank's resolved request.
pub(crate) struct Request<'a> {
    pub(super) context: Context<'a>,
    pub(super) topology: &'a Topology,
    /// The visible devices, by ordinal.
    pub(super) listed: &'a [Device],
    pub(super) eligible: EligibleDevices,
    pub(super) resources: ProcessResources,
    pub rank: Rank,
    /// The scheduler's name for the job.
    pub(super) job: Option<String>,
    /// The settings as the options give them. In `own_offer`, `prefers_near` also depends on the rank's CPU binding.
    pub(super) settings: RankSettings,
    /// How the pick will be bound. `None` if the program passes the pick's ordinal to the runtime itself.
    pub(super) bind: Option<Bind>,
    /// The option `cpus`: no list, one list for all the ranks, or one for each local rank.
    pub(super) cpu_lists: Vec<CpuSet>,
    /// The position in `eligible.device_map` that Kokkos's variables select, if they do not use the local rank.
    pub(super) kokkos_slot: Option<usize>,
    /// Whether an enclosing `visdev run` has placed this very rank.
    pub(super) is_placed_by_run: bool,
    /// Whether an enclosing `visdev run` has placed this rank's launcher, so that all the node's ranks divide run's
    /// devices.
    pub(super) is_launcher_placed_by_run: bool,
    /// Whether the group that exchanges offers may be only some of the node's ranks.
    pub(super) is_partial_group: bool,
    /// The list's notes and the notes on the request itself, which every pick repeats.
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
        let policy = options.policy.unwrap_or_default();
        let is_group = purpose == Purpose::GroupPick;

        // 1. Which rank is this, and has a `visdev run` around it chosen its devices already?
        let identity = match purpose {
            Purpose::Preview(ranks) => RankIdentity::for_preview(ranks),
            _ => RankIdentity::read(options, env)?,
        };
        let rank = identity.rank;
        let outside_group = match options.local_size {
            Some(group_size) if is_group => identity.position_outside_group(group_size),
            _ => None,
        };
        // `run` is an enclosing run whose devices the rank keeps to. `own_run` is the same, if it placed this very
        // rank.
        let run = EnclosingRun::read(env, listed).filter(|run| keeps_to_run(run, options, &identity));
        let own_run = run.as_ref().filter(|run| is_own_run(run, &identity, purpose));

        // 2. How many devices does the rank take, and which may it choose from?
        let device_count = match (options.devices_per_rank, own_run) {
            (Some(count), _) => count as usize,
            (None, Some(run)) => run.devices.len(),
            (None, None) => identity.default_device_count(options, listed.len().max(1), env),
        };
        let allocation = Allocation::from_env(context)?;
        // Without a local size, the lower ranks will have taken whole cards, so this rank cannot take a tile.
        let may_use_tiles = device_count == 1 && own_run.is_none() && (rank.ranks_on_node().is_some() || is_group);
        let eligible =
            eligible_devices(&inputs, options, allocation.as_ref(), run.as_ref(), device_count, may_use_tiles)?;
        let cpu_lists = options.cpus.clone().transpose()?.unwrap_or_default();
        check_options(options, rank, device_count, &eligible, &cpu_lists)?;

        // 3. With which settings? A rank that `run` has placed has passed run's check for sharing already.
        let share_limit = if own_run.is_some() { None } else { share_limit(options, env, rank, purpose) };
        // Slurm's variables do not cut down CPUs that the user or an enclosing `run` has named.
        let follows_slurm = cpu_lists.is_empty() && own_run.is_none();
        let settings = RankSettings {
            policy,
            device_count,
            cores: options.cores_per_rank.map(|cores| cores as usize),
            slurm_cpus: if follows_slurm && identity.is_slurm_task { slurm::cpus_per_task(env) } else { None },
            has_device_map: has_device_map(options),
            share_limit,
            // Groups that pick separately stay apart only as long as each rank takes its round-robin device.
            prefers_near: outside_group.is_none() && may_leave_round_robin(options, share_limit != Some(1), context),
            is_pinned: options.bind == Some(Bind::None) || policy == Policy::Kokkos,
            keeps_own_mask: own_run.is_none() && identity.may_have_own_mask(options, env),
            binds_cpus: options.binds_cpus,
            no_smt: options.no_smt || (follows_slurm && slurm::wants_no_smt(env)),
            hbm: options.hbm,
        };
        let kokkos_slot = match purpose {
            _ if policy != Policy::Kokkos || device_count == 0 => None,
            Purpose::Preview(_) => kokkos::fixed_slot_in_preview(env, eligible.device_map.len())?,
            _ => kokkos::fixed_slot(env, eligible.device_map.len(), resources.pid)?,
        };

        // 4. What does the rank offer?
        let numbers = OfferNumbers {
            local_rank: rank.local_rank(),
            policy_rank: outside_group.map_or(rank.local_rank(), |position| position.local_rank),
            local_size: outside_group.map(|position| position.local_size).or(rank.ranks_on_node()),
            is_size_told_by_offers: is_group,
        };
        let job_gpus = job_gpus(topology, listed, allocation.as_ref());
        let template =
            OfferTemplate { eligible: &eligible, settings, kokkos_slot, cpu_lists: &cpu_lists, resources, job_gpus };
        let mut own_offer = template.offer(numbers)?;
        own_offer.job_rank = rank.rank;
        own_offer.comm_rank = options.comm_rank.or(rank.rank).unwrap_or(rank.local_rank);
        if let (Policy::Kokkos, Some(allocation)) = (policy, &allocation) {
            check_within_allocation(&own_offer, allocation)?;
        }
        if own_offer.needs_links() {
            let cards: Vec<&Device> = eligible.devices.iter().filter(|device| device.part().is_none()).collect();
            own_offer.links = (inputs.read_links)(&cards);
        }
        if own_offer.pool_kind.is_explicit() {
            resources.check_cpu_list(&own_offer.pool, topology)?;
        } else {
            add_affinity(&mut own_offer, settings, resources, identity.pool_kind(env, topology, &resources.cpus));
            if let Some(run) = own_run {
                keep_cpus_of_run(&mut own_offer, run);
            }
        }

        let is_placed_by_run = own_run.is_some();
        let is_launcher_placed_by_run =
            identity.by_launcher.has_peers() && run.is_some_and(|run| !run.has_placed(identity.by_launcher));
        Ok(Self {
            context,
            topology,
            listed,
            eligible,
            rank,
            job: identity.job(env),
            settings,
            bind: options.bind,
            cpu_lists,
            kokkos_slot,
            is_placed_by_run,
            is_launcher_placed_by_run,
            is_partial_group: outside_group.is_some(),
            notes: request_notes(&inputs, options, &identity, settings, is_placed_by_run),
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
        let numbers = OfferNumbers { local_rank, policy_rank: local_rank, local_size, is_size_told_by_offers: false };
        let mut offer = template.offer(numbers)?;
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

/// Returns whether the rank chooses only among the devices of an enclosing `visdev run`.
fn keeps_to_run(run: &EnclosingRun, options: &PickOptions, identity: &RankIdentity) -> bool {
    // A program that numbers its own workers, and was given one device, cannot mean the workers to divide that one
    // device.
    let is_worker_of_program =
        !identity.by_launcher.has_peers() && run.devices.len() == 1 && !run.has_placed(identity.rank);
    options.devices.is_none() && options.policy.is_none() && !is_worker_of_program
}

/// Returns whether the request is a pick by the very rank that `run` has placed. Such a pick repeats run's result.
fn is_own_run(run: &EnclosingRun, identity: &RankIdentity, purpose: Purpose) -> bool {
    match purpose {
        // A group numbers its own ranks, so only the launcher's numbers can be compared with run's.
        Purpose::GroupPick if identity.by_launcher.has_peers() => run.has_placed(identity.by_launcher),
        Purpose::GroupPick | Purpose::Pick => run.has_placed(identity.rank),
        Purpose::Run | Purpose::Preview(_) => false,
    }
}

fn has_device_map(options: &PickOptions) -> bool {
    options.devices.is_some() || options.policy == Some(Policy::Kokkos)
}

/// Returns the devices that the rank may choose from: those of the enclosing `run`, or else those that the options
/// select.
fn eligible_devices(
    inputs: &RequestInputs,
    options: &PickOptions,
    allocation: Option<&Allocation>,
    run: Option<&EnclosingRun>,
    device_count: usize,
    may_use_tiles: bool,
) -> Result<EligibleDevices> {
    if device_count == 0 {
        return Ok(EligibleDevices::none());
    }
    let listed = inputs.listed.clone()?;
    let UnlistedDevices { tiles, spare_instances } = &inputs.unlisted;
    // A process sees one spare MIG instance at most, so only a rank with one device can take one.
    let by_ordinal = if device_count == 1 { [listed, spare_instances].concat() } else { listed.to_vec() };
    let mut selected = match run {
        Some(run) => run.devices.clone(),
        None => eligible::select_devices(inputs.context.env, options, allocation, &by_ordinal, tiles)?,
    };
    let functions = if has_device_map(options) { Vec::new() } else { eligible::take_virtual_functions(&mut selected) };
    let fallback_tiles = if may_use_tiles { [&tiles[..], &functions].concat() } else { Vec::new() };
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
        "Kokkos uses one device for each rank".into()
    } else if options.cores_per_rank == Some(0) {
        "a rank needs at least one core".into()
    } else if device_count > eligible.primary_count() {
        let available = count_of(eligible.primary_count(), "device");
        format!("a rank cannot have {device_count} devices: it has {available} to choose from")
    } else {
        return Ok(());
    };
    Err(Error::argument(message))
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

/// Returns whether a rank may get a near GPU in place of its round-robin GPU. The user must not have chosen a policy or
/// a device map, and the binding must be able to lead the program to the other GPU.
fn may_leave_round_robin(options: &PickOptions, may_share: bool, context: Context) -> bool {
    let can_bind_any_gpu = match options.bind {
        // With no binding, the program takes the ordinal from its pick.
        None | Some(Bind::Only) => true,
        Some(Bind::First) => context.backend.keeps_order,
        // A mask cannot repeat a device, so ranks that share under `rank` must go round robin.
        Some(Bind::Rank) => context.backend.keeps_order && !may_share,
        Some(Bind::None) => false,
    };
    can_bind_any_gpu && options.policy.is_none() && options.devices.is_none()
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
    is_size_told_by_offers: bool,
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
    /// Returns the offer of a rank that is bound to its `--cpus` list, or that is not bound if it has no such list.
    fn offer(&self, numbers: OfferNumbers) -> Result<Offer> {
        let OfferNumbers { local_rank, policy_rank, local_size, is_size_told_by_offers } = numbers;
        let RankSettings { policy, device_count, .. } = self.settings;
        let device_map = &self.eligible.device_map;

        // An offer lists each device once, so a map with repeats, such as `--devices 0,0,1,1`, must be applied here.
        let has_repeats =
            device_map.len() > self.eligible.primary_count() && matches!(policy, Policy::RoundRobin | Policy::Block);
        let lacks_size = local_size.is_none() && (has_repeats || !is_size_told_by_offers);
        if lacks_size && policy_rank > 0 && matches!(policy, Policy::Block | Policy::Spread) {
            return Err(Error::argument(format!("the {policy} policy needs the local size, which no launcher gave")));
        }
        let mut candidates = self.eligible.candidates.clone();
        let mut preferred = Vec::new();
        if device_count > 0 && (has_repeats || policy == Policy::Kokkos) {
            let slots = device_map.len() / device_count;
            let slot = self.kokkos_slot.unwrap_or_else(|| policy.preferred_slot(policy_rank, local_size, slots));
            let mapped = &device_map[slot * device_count..][..device_count];
            if let Some(repeat) = (1..device_count).find(|&position| mapped[..position].contains(&mapped[position])) {
                let device = &self.eligible.devices[mapped[repeat].get()].info;
                return Err(Error::argument(format!("the map gives local rank {policy_rank} {device} twice")));
            }
            // The solver must not change Kokkos's choice, or sharing that the user has laid out. So such a rank offers
            // nothing else.
            if self.settings.may_share() || policy == Policy::Kokkos {
                candidates = self.eligible.subset(mapped);
            } else {
                preferred = mapped.to_vec();
            }
        }

        let cpu_list = cpu_list_for(self.cpu_lists, local_rank);
        let cpus = cpu_list.unwrap_or(&self.resources.cpus);
        Ok(Offer {
            local_rank,
            policy_rank,
            local_size,
            job_rank: None,
            comm_rank: local_rank as u32,
            // A rank that is not bound is equally near to every GPU.
            settings: RankSettings { prefers_near: self.settings.prefers_near && cpu_list.is_some(), ..self.settings },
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

/// If the process is bound, puts its affinity into its offer. `kind` says whether the affinity is also the pool.
fn add_affinity(offer: &mut Offer, settings: RankSettings, resources: &ProcessResources, kind: PoolKind) {
    let ProcessResources { affinity, is_bound, cpus: cpuset, .. } = resources;
    if !is_bound || !affinity.intersects(cpuset) {
        return;
    }
    offer.affinity = affinity.clone();
    offer.pool_kind = kind;
    if kind.is_affinity() {
        offer.pool = affinity.intersection(cpuset);
    }
    // A launcher's binding says nothing about where the rank will run once `--bind-cpus` has replaced it.
    offer.settings.prefers_near = settings.prefers_near && (kind.is_affinity() || !settings.binds_cpus);
}

/// Makes the offer of a rank that `run` has placed ask for exactly the CPUs and memory that `run` gave it.
fn keep_cpus_of_run(offer: &mut Offer, run: &EnclosingRun) {
    let Some(cpus) = &run.cpus else { return };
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

    // If SYCL or Kokkos filters the runtime's list again, the picked ordinal means another device there. For a list
    // that is only a remark, but for a pick it is a warning.
    notes.retain(|note| note.code != Code::FILTERS_AGAIN);
    notes.extend(sycl::filter_note(context.runtime, env).map(|note| Note { severity: Severity::Warning, ..note }));
    if settings.policy != Policy::Kokkos {
        notes.extend(kokkos::filter_warning(env));
    }

    notes.extend(notes::guessed_cores(topology, options));
    if let (Ok(listed), true) = (&inputs.listed, takes_devices) {
        notes.extend(notes::more_than_allotted(*context, listed));
    }
    let visible = inputs.listed.as_ref().map_or(0, |listed| listed.len());
    if identity.is_slurm_task && !is_placed_by_run && slurm::has_private_gpus(env, ranks, visible) {
        notes.extend(notes::dropped_devices(options, settings.device_count, visible));
    }
    notes
}
