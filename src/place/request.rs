//! A rank's request: its options, resolved once against the launcher's variables, the visible devices and the node.
//!
//! [`PickOptions`] holds what the user typed, most of it optional. A [`Request`] holds what that means for this process,
//! with every default filled in, and never changes. A request makes the rank's own [`Offer`], and also the offers that
//! the other ranks are assumed to make when none are exchanged.

use super::choices::{self, Choices, Unlisted};
use super::enclosing_run::EnclosingRun;
use super::launcher::Rank;
use super::links::LinkWidth;
use super::offer::{self, Candidate, Offer, PoolKind, Terms};
use super::options::{Bind, PickOptions, Policy};
use super::rank::RankIdentity;
use super::{kokkos, notes, slurm};
use crate::advice::allocation::Allocation;
use crate::backend::{Context, sycl};
use crate::model::{Code, CpuSet, Device, DeviceInfo, Env, Error, GpuSet, NodeSet, Note, Result, Severity};
use crate::text::{count_of, quoted};
use crate::topology::Topology;

/// What a request is resolved against, apart from the options.
pub(crate) struct Inputs<'a, 'b> {
    pub context: Context<'a>,
    pub topology: &'a Topology,
    /// The visible devices, or why none can be picked: the list is empty, or is only a guess.
    pub listed: Result<&'a [Device]>,
    pub unlisted: Unlisted,
    /// Reads the links among these cards, as far as the kernel's files tell them.
    pub read_links: &'b dyn Fn(&[&Device]) -> Vec<LinkWidth>,
    pub list_notes: &'a [Note],
    pub resources: Resources,
}

/// What a rank knows about its own process.
#[derive(Default)]
pub(crate) struct Resources {
    pub id: u32,
    pub host: Vec<u8>,
    pub boot: Option<String>,
    /// Empty if it is not known.
    pub affinity: CpuSet,
    /// The affinity leaves out some CPU that the cgroup allows.
    pub is_bound: bool,
    /// The CPUs and the NUMA nodes that the process may be bound to.
    pub cpus: CpuSet,
    pub memory: NodeSet,
    /// Warnings about what could not be read.
    pub notes: Vec<Note>,
}

/// What a request is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A pick for this process. The local rank and size count all the ranks of the node.
    Pick,
    /// A pick for a member of a group whose offers the caller exchanges, such as an MPI communicator. The local rank and
    /// size count the group's ranks on the node, and the size may be left to the number of offers.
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
    pub(super) listed: &'a [Device],
    pub(super) choices: Choices,
    pub(super) resources: Resources,
    pub rank: Rank,
    pub(super) job: Option<String>,
    pub(super) terms: Terms,
    pub(super) bind: Option<Bind>,
    /// The option `cpus`: no list, one for all the ranks, or one for each local rank.
    pub(super) cpu_lists: Vec<CpuSet>,
    /// The position in `choices.map` that Kokkos's variables select whatever the local rank is.
    pub(super) kokkos_choice: Option<usize>,
    /// An enclosing `visdev run` placed this very rank.
    pub(super) is_placed: bool,
    /// An enclosing `visdev run` placed this rank's launcher, so all the node's ranks have the same choices.
    pub(super) is_behind_run: bool,
    /// The group that exchanges offers may be only some of the node's ranks.
    pub(super) is_partial_group: bool,
    /// The list's notes and those on the request itself, which every pick repeats.
    pub(super) notes: Vec<Note>,
    pub own_offer: Offer,
}

impl<'a> Request<'a> {
    pub(crate) fn resolve(inputs: Inputs<'a, '_>, options: &PickOptions, purpose: Purpose) -> Result<Self> {
        let Inputs { context, topology, unlisted, resources, .. } = &inputs;
        let (context, env, policy) = (*context, context.env, options.policy.unwrap_or_default());

        // 1. Which rank is this, and has a `visdev run` around it chosen its devices already?
        let identity = match purpose {
            Purpose::Preview(ranks) => RankIdentity::hypothetical(ranks),
            _ => RankIdentity::read(options, env)?,
        };
        let (rank, is_group) = (identity.rank, purpose == Purpose::GroupPick);
        let beyond_group = options.local_size.filter(|_| is_group).and_then(|size| identity.beyond_group(size));
        let listed = inputs.listed.clone().unwrap_or_default();
        let run = EnclosingRun::read(env, listed).filter(|run| {
            // A program that numbers its own workers, and was given one device, cannot mean them to divide that one.
            let numbers_workers = !identity.by_launcher.has_peers() && run.devices.len() == 1 && !run.has_placed(rank);
            options.devices.is_none() && options.policy.is_none() && !numbers_workers
        });
        // A group numbers its own ranks, so only the launcher's numbers can be compared with run's.
        let as_launched = if is_group && identity.by_launcher.has_peers() { identity.by_launcher } else { rank };
        let is_pick = matches!(purpose, Purpose::Pick | Purpose::GroupPick);
        let own_run = run.as_ref().filter(|run| is_pick && run.has_placed(as_launched));

        // 2. How many devices does the rank take, and from which?
        let count = match (options.devices_per_rank, own_run) {
            (Some(count), _) => count as usize,
            (None, Some(run)) => run.devices.len(),
            (None, None) => identity.default_device_count(options, listed.len().max(1), env),
        };
        let allocation = Allocation::read(context)?;
        let choices = if count == 0 {
            Choices::none()
        } else {
            let listed = inputs.listed.clone()?;
            // A process sees one spare instance at most, so only a rank with one device can take one.
            let seen = if count == 1 { [listed, &unlisted.spare_instances].concat() } else { listed.to_vec() };
            let mut named = match &run {
                Some(run) => run.devices.clone(),
                None => choices::named(env, options, allocation.as_ref(), &seen, &unlisted.tiles)?,
            };
            // Without a local size, the lower ranks will have taken whole cards.
            let may_split_cards = count == 1 && own_run.is_none() && (rank.ranks_on_node().is_some() || is_group);
            let is_map = options.devices.is_some() || policy == Policy::Kokkos;
            let functions = if is_map { Vec::new() } else { choices::take_virtual_functions(&mut named) };
            Choices::new(&named, &if may_split_cards { [&unlisted.tiles[..], &functions].concat() } else { Vec::new() })
        };
        let cpu_lists = options.cpus.clone().transpose()?.unwrap_or_default();
        check_options(options, rank, count, &choices, &cpu_lists)?;

        // 3. On what terms?
        let limit = if own_run.is_some() { None } else { sharing_limit(options, env, rank, purpose) };
        let may_share = limit != Some(1);
        // CPUs that the user or an enclosing `run` has named are not cut down by Slurm's variables.
        let follows_slurm = cpu_lists.is_empty() && own_run.is_none();
        let terms = Terms {
            policy,
            count,
            cores: options.cores_per_rank.map(|cores| cores as usize),
            slurm_cpus: slurm::cpus_per_task(env).filter(|_| follows_slurm && identity.is_slurm_task),
            is_map: options.devices.is_some() || policy == Policy::Kokkos,
            limit,
            // Groups that pick separately stay apart only as long as each rank takes the device of its number.
            prefers_near: beyond_group.is_none() && may_leave_round_robin(options, may_share, context),
            is_pinned: options.bind == Some(Bind::None) || policy == Policy::Kokkos,
            keeps_own_mask: own_run.is_none() && identity.may_have_own_mask(options, env),
            binds_cpus: options.binds_cpus,
            no_smt: options.no_smt || follows_slurm && slurm::wants_no_smt(env),
            hbm: options.hbm,
        };
        let kokkos_choice = match purpose {
            _ if policy != Policy::Kokkos || count == 0 => None,
            Purpose::Preview(_) => kokkos::foreseen_choice(env, choices.map.len())?,
            _ => kokkos::fixed_choice(env, choices.map.len(), resources.id)?,
        };

        // 4. What does the rank offer?
        let (number, size) = beyond_group.map_or((rank.number(), rank.ranks_on_node()), |(at, size)| (at, Some(size)));
        let job_gpus = job_gpus(topology, listed, allocation.as_ref());
        let template =
            OfferTemplate { choices: &choices, terms, kokkos_choice, cpu_lists: &cpu_lists, resources, job_gpus };
        let mut own_offer = template.offer(rank.number(), number, size, is_group)?;
        own_offer.job_rank = rank.rank;
        if let Some(allocation) = allocation.as_ref().filter(|_| policy == Policy::Kokkos) {
            let is_allotted = |device: &Candidate| allocation.contains(&device.info());
            own_offer.devices.iter().all(is_allotted).then_some(()).ok_or_else(|| choices::outside(allocation))?;
        }
        if own_offer.chooses_a_set() {
            let cards: Vec<&Device> = choices.devices.iter().filter(|device| device.part().is_none()).collect();
            own_offer.links = (inputs.read_links)(&cards);
        }
        own_offer.comm_rank = options.comm_rank.or(rank.rank).unwrap_or(rank.local_rank);
        if own_offer.has_cpu_list() {
            check_allowed(&own_offer.pool, resources, topology)?;
        } else {
            add_binding(&mut own_offer, terms, resources, identity.pool_kind(env, topology, &resources.cpus));
            own_run.inspect(|run| keep_cpus_of(run, &mut own_offer));
        }

        let notes = request_notes(&inputs, options, &identity, terms, own_run.is_some());
        let is_placed = own_run.is_some();
        Ok(Self {
            context,
            topology: inputs.topology,
            listed,
            choices,
            rank,
            job: identity.job(env),
            terms,
            bind: options.bind,
            cpu_lists,
            kokkos_choice,
            is_placed,
            is_behind_run: identity.by_launcher.has_peers()
                && run.is_some_and(|run| !run.has_placed(identity.by_launcher)),
            is_partial_group: beyond_group.is_some(),
            notes,
            own_offer,
            resources: inputs.resources,
        })
    }

    /// The rank's offer as the line that is exchanged in a meeting or over MPI.
    pub(crate) fn offer_line(&self) -> String {
        Offer { topology: self.topology.fingerprint(), ..self.own_offer.clone() }.to_string()
    }

    /// The offer of local rank `number`, assuming that it sees the same devices as this rank and has the same options.
    pub(super) fn assumed_offer(&self, number: usize, size: Option<usize>) -> Result<Offer> {
        let Self { choices, terms, kokkos_choice, cpu_lists, resources, .. } = self;
        let (own, job_gpus) = (&self.own_offer, self.own_offer.job_gpus.clone());
        let template =
            OfferTemplate { choices, terms: *terms, kokkos_choice: *kokkos_choice, cpu_lists, resources, job_gpus };
        let offer = Offer { links: own.links.clone(), ..template.offer(number, number, size, false)? };
        Ok(if cpu_lists.is_empty() {
            Offer { pool: own.pool.clone(), pool_kind: own.pool_kind, ..offer }
        } else {
            offer
        })
    }

    /// The offers that the ranks of a [preview](Purpose::Preview) would exchange.
    pub(crate) fn preview_offers(&self) -> Result<Vec<Offer>> {
        let (size, lists) = (self.rank.min_local_size(), self.cpu_lists.len());
        if lists > 1 && lists != size {
            return Err(Error::argument(format!("CPUs are given for {lists} ranks, but the plan has {size}")));
        }
        self.cpu_lists.iter().try_for_each(|list| check_allowed(list, &self.resources, self.topology))?;
        (0..size).map(|number| self.assumed_offer(number, Some(size))).collect()
    }

    pub(super) fn is_listed(&self, device: &Device) -> bool {
        self.listed.get(device.ordinal()) == Some(device)
    }
}

/// What all the ranks' offers have in common, if the ranks see the same devices and have the same options.
struct OfferTemplate<'a> {
    choices: &'a Choices,
    terms: Terms,
    kokkos_choice: Option<usize>,
    cpu_lists: &'a [CpuSet],
    resources: &'a Resources,
    job_gpus: GpuSet,
}

impl OfferTemplate<'_> {
    /// The offer at `position`, for a rank that is bound to its `cpus` list or else not at all. The policy uses `number`
    /// and `size`. With `size_comes_later`, a size that is not known will be the number of the exchanged offers.
    fn offer(&self, position: usize, number: usize, size: Option<usize>, size_comes_later: bool) -> Result<Offer> {
        let (Choices { candidates, map, .. }, Terms { policy, count, .. }) = (self.choices, self.terms);
        let has_repeats = map.len() > self.choices.card_count() && matches!(policy, Policy::RoundRobin | Policy::Block);
        let lacks_size = size.is_none() && (has_repeats || !size_comes_later);
        if lacks_size && number > 0 && matches!(policy, Policy::Block | Policy::Spread) {
            return Err(Error::argument(format!("the {policy} policy needs the local size, which no launcher gave")));
        }
        let (mut devices, mut preferred) = (candidates.clone(), Vec::new());
        if count > 0 && (has_repeats || policy == Policy::Kokkos) {
            let slot = self.kokkos_choice.unwrap_or_else(|| policy.preferred_slot(number, size, map.len() / count));
            let own = &map[slot * count..][..count];
            if let Some(at) = (1..count).find(|&at| own[..at].contains(&own[at])) {
                let device = &self.choices.devices[own[at]].info;
                return Err(Error::argument(format!("the map gives local rank {number} {device} twice")));
            }
            // The solver must not move Kokkos's choice, or sharing that the user has laid out.
            if self.terms.may_share() || policy == Policy::Kokkos {
                devices = self.choices.only(own);
            } else {
                preferred = own.to_vec();
            }
        }
        let list = cpu_list_of(self.cpu_lists, position);
        let cpus = list.unwrap_or(&self.resources.cpus);
        Ok(Offer {
            position,
            rank: number,
            size,
            job_rank: None,
            comm_rank: position as u32,
            terms: Terms { prefers_near: self.terms.prefers_near && list.is_some(), ..self.terms },
            devices,
            preferred,
            links: Vec::new(),
            affinity: cpus.clone(),
            pool: cpus.clone(),
            pool_kind: if list.is_some() { PoolKind::List } else { PoolKind::Cpuset },
            memory: self.resources.memory.clone(),
            job_gpus: self.job_gpus.clone(),
            topology: 0,
        })
    }
}

/// The list that the option `cpus` gives a local rank.
pub(super) fn cpu_list_of(lists: &[CpuSet], local_rank: usize) -> Option<&CpuSet> {
    if lists.len() == 1 { lists.first() } else { lists.get(local_rank) }
}

/// How many of the user's ranks and programs may be on one device. `None` is any number.
fn sharing_limit(options: &PickOptions, env: &Env, rank: Rank, purpose: Purpose) -> Option<usize> {
    // Only `run` knows how many programs are on a device, so only it can keep to Slurm's number.
    let is_run = !matches!(purpose, Purpose::Pick | Purpose::GroupPick | Purpose::Preview(_));
    let limit = match options.share_limit {
        Some(limit) => limit,
        None if options.share => return None,
        None if slurm::was_asked_to_share(env, rank.min_local_size()) => {
            slurm::tasks_per_gpu(env).filter(|_| is_run)?
        }
        None => 1,
    };
    Some(limit as usize)
}

fn check_options(options: &PickOptions, rank: Rank, count: usize, choices: &Choices, lists: &[CpuSet]) -> Result<()> {
    offer::check_limit(rank.min_local_size().max(lists.len()), count)?;
    let mistake = if rank.number() >= lists.len() && lists.len() > 1 {
        format!("CPUs are given for {} ranks, but the local rank is {}", lists.len(), rank.number())
    } else if options.policy == Some(Policy::Kokkos) && count > 1 {
        "Kokkos uses one device for each rank".into()
    } else if options.cores_per_rank == Some(0) {
        "a rank needs at least one core".into()
    } else if count > choices.card_count() {
        let offered = count_of(choices.card_count(), "device");
        format!("a rank cannot have {count} devices: it has {offered} to choose from")
    } else {
        return Ok(());
    };
    Err(Error::argument(mistake))
}

fn check_allowed(list: &CpuSet, resources: &Resources, topology: &Topology) -> Result<()> {
    let (lacking, allowed) = (list.difference(&resources.cpus), &resources.cpus);
    if lacking.is_empty() || allowed.is_empty() {
        return Ok(());
    }
    let owner = if lacking.intersects(&topology.online) { "this process's cgroup" } else { "this node" };
    let (lacking, allowed) = (quoted(lacking.to_string()), quoted(allowed.to_string()));
    Err(Error::argument(format!("the list of CPUs names {lacking}, but {owner} has only {allowed}")))
}

/// Whether a rank may get a near GPU in place of its round-robin one. The user must not have chosen a policy or a map,
/// and the program must be able to follow the result.
fn may_leave_round_robin(options: &PickOptions, may_share: bool, context: Context) -> bool {
    let can_follow = match options.bind {
        // With no binding, the program takes the ordinal from its pick.
        None | Some(Bind::Only) => true,
        Some(Bind::First) => context.backend.keeps_order,
        // A mask cannot repeat a device, so ranks that share under `rank` must go round robin.
        Some(Bind::Rank) => context.backend.keeps_order && !may_share,
        Some(Bind::None) => false,
    };
    can_follow && options.policy.is_none() && options.devices.is_none()
}

/// The job's GPUs, as positions in the topology's devices: its allocation, or else all that the rank sees.
fn job_gpus(topology: &Topology, listed: &[Device], allocation: Option<&Allocation>) -> GpuSet {
    let devices: Vec<&DeviceInfo> = match allocation {
        Some(allocation) => allocation.devices.iter().collect(),
        None => listed.iter().map(|device| &device.info).collect(),
    };
    devices.into_iter().flat_map(|device| topology.devices_at(device.pci, device.part)).map(|at| at as u32).collect()
}

/// Puts the CPUs that the process is bound to into its offer. `kind` says whether those mark the job's CPUs.
fn add_binding(offer: &mut Offer, terms: Terms, resources: &Resources, kind: PoolKind) {
    let Resources { affinity, is_bound, cpus, .. } = resources;
    if *is_bound && affinity.intersects(cpus) {
        offer.affinity = affinity.clone();
        offer.pool_kind = kind;
        if kind.is_affinity() {
            offer.pool = affinity.intersection(cpus);
        }
        // A launcher's binding says nothing about where the rank will run once `--bind-cpus` has replaced it.
        offer.terms.prefers_near = terms.prefers_near && (kind.is_affinity() || !terms.binds_cpus);
    }
}

/// Makes the offer of a rank that `run` has placed ask for exactly the CPUs and memory that `run` gave it.
fn keep_cpus_of(run: &EnclosingRun, offer: &mut Offer) {
    let Some(cpus) = &run.cpus else { return };
    (offer.pool, offer.pool_kind) = (cpus.clone(), PoolKind::Kept);
    if let Some(memory) = run.memory.as_ref().filter(|_| !offer.terms.hbm) {
        offer.memory = memory.clone();
    }
}

fn request_notes(
    inputs: &Inputs,
    options: &PickOptions,
    identity: &RankIdentity,
    terms: Terms,
    is_placed: bool,
) -> Vec<Note> {
    let Inputs { context, topology, unlisted, resources, .. } = inputs;
    let (env, ranks) = (context.env, identity.rank.min_local_size());
    let mut notes = if terms.count > 0 { inputs.list_notes.to_vec() } else { Vec::new() };
    // Unused MIG instances are no problem once each rank gets one.
    if !unlisted.spare_instances.is_empty() && ranks > 1 {
        notes.retain(|note| note.code != Code::MIG_ENABLED || !note.is_problem());
    }
    notes.extend_from_slice(&topology.warnings);
    // The devices of a rank that `run` has placed do not depend on its launcher.
    notes.extend(identity.notes.iter().filter(|_| !is_placed).chain(&resources.notes).cloned());

    // A filter above the runtime's makes the picked ordinal mean another device. A list only remarks on that.
    notes.retain(|note| note.code != Code::FILTERS_AGAIN);
    notes.extend(sycl::filter_note(context.runtime, env).map(|note| Note { severity: Severity::Warning, ..note }));
    notes.extend(kokkos::filter_warning(env).filter(|_| terms.policy != Policy::Kokkos));
    notes.extend(notes::guessed_cores(topology, options));
    notes.extend(
        inputs.listed.iter().filter(|_| terms.count > 0).find_map(|listed| notes::more_than_allotted(*context, listed)),
    );
    let seen = inputs.listed.as_ref().map_or(0, |listed| listed.len());
    if identity.is_slurm_task && !is_placed && slurm::are_its_own(env, ranks, seen) {
        notes.extend(notes::dropped(options, terms.count, seen));
    }
    notes
}
