//! The [`Offer`], which is what one rank tells the other ranks of its node: the devices and CPUs that it may take, and
//! its settings. A `Request` makes the offer, and `place` computes every rank's assignment from all the offers.
//!
//! An offer travels as one line of text. The line has 20 fields about the rank, and then a tab and 7 fields for each
//! candidate device. Fields are separated by `;`, and an empty field means `None`. This example is broken
//! before each tab:
//!
//! ```text
//! offer3;1;4;5;5;closest;1;;;1;0000000;0-19;5;0-79;0-1;0-1;;;7215;2
//! <TAB>0000:06:00.0;0000:06:00.0;0;GPU-8932...;;A100;0
//! <TAB>0000:07:00.0;0000:07:00.0;1;GPU-41c7...;;A100;0
//! ```
//!
//! This rank has the `policy_rank` 1 of 4, which is normally its local rank, and is rank 5 of the job. It takes one of
//! two devices by the policy `closest`, and is bound to CPUs 0-19. Its pool is of kind 5, [`PoolKind::Cpuset`], and has
//! CPUs 0-79. `parse_offer` and `parse_candidate` name all the fields in order. To add a field, change those functions
//! and `Display` together, and raise `VERSION`.

use std::fmt;
use std::ops::Index;
use std::rc::Rc;

use super::index::{CandidateIndex, OfferIndex, Position};
use super::options::Policy;
use super::states::LinkWidth;
use crate::model::{
    CpuSet, Device, DeviceInfo, Error, GpuSet, Key, Location, NodeSet, PciAddress, Result, Uuid, limits,
};
use crate::text::{count_of, escaped, is_printable, join, parse_decimal};
use crate::topology::Topology;

/// The first field of every offer. An offer with another version is rejected.
const VERSION: &str = "offer3";
/// A rank that cannot make an offer sends this prefix instead, followed by the cause.
const FAILED: &str = "failed:";

/// What one rank may take, and what it asks for.
#[derive(Clone)]
pub(crate) struct Offer {
    /// The rank's number among the ranks that exchange offers, counting those that are missing. This field is not in
    /// the line of text: the receiver takes it from the order of the lines.
    pub(super) local_rank: usize,
    /// The local rank that the policy uses. It differs from `local_rank` when only some of the node's ranks exchange
    /// offers, as over a split communicator, and is then the launcher's local rank.
    pub(super) policy_rank: usize,
    /// How many ranks the node has, counted as for `policy_rank`. `None` if that is not known.
    pub(super) local_size: Option<usize>,
    /// The launcher's number for the rank in the whole job.
    pub(super) job_rank: Option<u32>,
    /// The number under which `Plan::find` finds the rank.
    pub(super) comm_rank: u32,
    pub(super) settings: RankSettings,
    /// The devices that the rank may take, each once and in the rank's own order. Ranks with the same devices share the
    /// slice.
    pub(super) candidates: Rc<[Candidate]>,
    /// The devices that the policy has chosen for this rank from a `--devices` map with repeats, since `candidates`
    /// cannot show repeats. Empty without such a map, and if the rank may share: it then offers only those devices.
    pub(super) preferred: Vec<CandidateIndex>,
    /// The XGMI links among the candidates. Empty unless the rank takes several devices and has a choice.
    pub(super) links: Vec<LinkWidth>,
    /// The CPUs from which the distance to a device is measured: the rank's `--cpus` list, or else its CPU affinity, or
    /// the whole cpuset if the rank is not bound.
    pub(super) affinity: CpuSet,
    /// The CPUs that this rank contributes to its pool. If these are an affinity, `find_pools` joins them with the
    /// other ranks' affinities, so the rank may get CPUs that are not listed here.
    pub(super) pool: CpuSet,
    pub(super) pool_kind: PoolKind,
    /// The NUMA nodes whose memory the rank may use.
    pub(super) memory: NodeSet,
    /// The job's GPUs as far as this rank knows them. Each number is a `TopologyIndex`.
    pub(super) job_gpus: GpuSet,
    /// A hash of the topology that the rank sees, which shows whether two ranks agree on what is near. Is 0 until the
    /// offer is sent.
    pub(super) topology_fingerprint: u64,
}

/// Where a rank's pool of CPUs comes from. Pools are divided in this order, and the offer's line has the variant's
/// number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PoolKind {
    /// An enclosing `visdev run` has given the pool to this rank alone, so the pool is not divided again.
    FromRun,
    /// The user has given the pool with `--cpus`.
    UserList,
    /// The rank contributes its affinity, because no launcher has started it, as under `taskset`.
    OwnAffinity,
    /// The rank contributes its affinity, because nothing else shows which CPUs its job has.
    JobAffinity,
    /// `SLURM_CPUS_ON_NODE` equals the number of cores in the cpuset. Either Slurm counts cores and the job has the
    /// whole cpuset, or Slurm counts threads and the job has half of it. Only all the offers together tell which.
    CpusetOrHalf,
    /// The pool is all the CPUs that the rank's cgroup allows.
    Cpuset,
}

impl PoolKind {
    const ALL: [Self; 6] =
        [Self::FromRun, Self::UserList, Self::OwnAffinity, Self::JobAffinity, Self::CpusetOrHalf, Self::Cpuset];

    pub(super) fn is_affinity(self) -> bool {
        matches!(self, Self::OwnAffinity | Self::JobAffinity)
    }

    /// Returns whether the user or an enclosing `visdev run` has named the pool's CPUs.
    pub(super) fn is_explicit(self) -> bool {
        matches!(self, Self::FromRun | Self::UserList)
    }
}

/// The rank's options with all defaults filled in, as far as the other ranks must know them.
///
/// A hash of this struct is stored in the ledger (see `late.rs`), so the order and the types of the fields matter.
#[derive(Clone, Copy, Hash)]
pub(super) struct RankSettings {
    pub policy: Policy,
    /// How many devices the rank takes. May be 0.
    pub device_count: usize,
    /// The value of `--cores-per-rank`.
    pub cores: Option<usize>,
    /// How many CPUs Slurm was asked to give the rank.
    pub slurm_cpus: Option<usize>,
    /// Whether the user gave the devices and their order.
    pub has_device_map: bool,
    /// How many of the user's ranks and programs may be on each of the rank's devices, counting the rank itself. `None`
    /// allows any number.
    pub share_limit: Option<usize>,
    /// Whether to switch to the policy `closest` if round robin would leave the rank far from its devices.
    ///
    /// `Launch::prefers_near` decides this, and `gpus::assign_gpus` acts on it. The flag is cleared wherever a rank has
    /// to guess its peers' CPUs, as when no offers are exchanged.
    pub prefers_near: bool,
    /// Whether the program may choose its device by itself, so that a claim must not move the rank to another device.
    /// If any offer has this flag, all the ranks are placed as on an idle node.
    pub is_pinned: bool,
    /// Whether the rank takes all its candidates if no other rank sees any of them, as under Flux.
    pub keeps_own_mask: bool,
    /// Whether the rank will be bound to the CPUs that it gets.
    pub binds_cpus: bool,
    /// Whether the rank gets only one hardware thread of each core.
    pub no_smt: bool,
    /// Whether the rank asks for high-bandwidth memory.
    pub hbm: bool,
}

impl RankSettings {
    pub(super) fn may_share(self) -> bool {
        self.share_limit != Some(1)
    }

    /// Returns whether the rank accepts a device that has `users` ranks and programs on it, counting the rank itself.
    pub(super) fn allows(self, users: usize) -> bool {
        self.share_limit.is_none_or(|limit| users <= limit)
    }
}

/// A device in an offer. It has all that another rank needs to identify the device, even if that rank cannot see it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Candidate {
    pub key: Key,
    pub pci: Option<PciAddress>,
    pub index: Option<u32>,
    pub uuid: Option<Uuid>,
    pub kfd_node: Option<u32>,
    /// The product name, in printable characters and without `;`. Empty if the name is not known.
    pub model: String,
    /// Whether this is a tile of a card that is offered too. Such a tile is used only if ranks would share cards
    /// otherwise.
    pub is_fallback_tile: bool,
}

impl Candidate {
    /// Returns the candidate for a device that is not a fallback tile.
    pub(super) fn new(device: &Device) -> Self {
        let DeviceInfo { pci, index, uuid, kfd_node, .. } = device.info;
        let model = escaped(device.name().unwrap_or_default()).replace(';', ",");
        Self { key: Key::from_device(device), pci, index, uuid, kfd_node, model, is_fallback_tile: false }
    }

    /// Returns what the offer tells about the device. The other fields have their defaults.
    pub(super) fn info(&self) -> DeviceInfo {
        let Self { pci, index, uuid, kfd_node, .. } = *self;
        let (part, instance) = (self.key.part(), self.key.instance());
        let name = (!self.model.is_empty()).then(|| self.model.as_str().into());
        DeviceInfo { pci, index, part, instance, uuid, kfd_node, name, ..DeviceInfo::default() }
    }

    /// Returns the NUMA node and the CPUs of the device's card.
    pub(super) fn location<'a>(&self, topology: &'a Topology) -> &'a Location {
        topology.location(topology.find_card(self.pci))
    }
}

impl Index<CandidateIndex> for [Candidate] {
    type Output = Candidate;

    fn index(&self, index: CandidateIndex) -> &Candidate {
        &self[index.get()]
    }
}

impl Index<OfferIndex> for [Offer] {
    type Output = Offer;

    fn index(&self, index: OfferIndex) -> &Offer {
        &self[index.get()]
    }
}

impl Offer {
    /// Returns the keys of the given candidates.
    pub(super) fn keys<'a>(&'a self, indices: &'a [CandidateIndex]) -> impl Iterator<Item = &'a Key> {
        indices.iter().map(|&index| &self.candidates[index].key)
    }

    /// Returns the keys of all candidates except the fallback tiles.
    pub(super) fn primary_keys(&self) -> impl Iterator<Item = &Key> {
        self.candidates.iter().filter(|device| !device.is_fallback_tile).map(|device| &device.key)
    }

    /// Returns whether both ranks choose among the same devices, in the same order.
    pub(super) fn has_same_candidates(&self, other: &Self) -> bool {
        // Most ranks share one slice, and comparing the pointers first keeps a plan of thousands of ranks fast.
        Rc::ptr_eq(&self.candidates, &other.candidates) || self.candidates == other.candidates
    }

    /// Returns the local size if it is known, and otherwise the fewest ranks that the node can have.
    pub(super) fn min_local_size(&self) -> usize {
        self.local_size.unwrap_or(self.policy_rank + 1)
    }
}

/// What the tool reads of an offer.
impl Offer {
    pub(crate) fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// Returns the keys of all the devices that the rank may take.
    pub(crate) fn offered_keys(&self) -> impl Iterator<Item = &Key> {
        self.candidates.iter().map(|device| &device.key)
    }

    /// Returns how many devices the rank takes.
    pub(crate) fn device_count(&self) -> usize {
        self.settings.device_count
    }

    /// Returns whether the rank takes several devices and has a choice, so that links can change which devices it gets.
    pub(crate) fn needs_links(&self) -> bool {
        (2..primary_count(&self.candidates)).contains(&self.settings.device_count)
    }

    pub(crate) fn may_share(&self) -> bool {
        self.settings.may_share()
    }

    /// Returns whether any number of programs may be on the rank's devices.
    pub(crate) fn may_share_without_limit(&self) -> bool {
        self.settings.share_limit.is_none()
    }

    /// Returns whether the rank gets the same devices no matter who is using them.
    pub(crate) fn is_pinned(&self) -> bool {
        self.settings.is_pinned
    }
}

/// Returns how many of the candidates are primary, which means that they are not fallback tiles.
pub(super) fn primary_count(candidates: &[Candidate]) -> usize {
    candidates.iter().filter(|device| !device.is_fallback_tile).count()
}

/// Returns whether every rank of the node is among `offers`.
pub(super) fn are_complete(offers: &[Offer]) -> bool {
    offers.iter().all(|offer| offer.local_size == Some(offers.len()))
}

/// Returns an error if a node would have more ranks than visdev places. A rank counts once for each of its devices.
pub(super) fn check_rank_limit(ranks: usize, devices_each: usize) -> Result<()> {
    if ranks.saturating_mul(devices_each.max(1)) <= limits::RANKS_PER_NODE {
        return Ok(());
    }
    let each = match (ranks, devices_each) {
        (_, 0 | 1) => String::new(),
        (1, _) => format!(" with {devices_each} devices"),
        _ => format!(" with {devices_each} devices each"),
    };
    let ranks = count_of(ranks, "rank");
    Err(Error::argument(format!("{ranks}{each} would be over the limit of {} for one node", limits::RANKS_PER_NODE)))
}

/// Writes the offer's line. Here `join` also turns an `Option` into its value or an empty field.
impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { policy_rank, local_size, job_rank, comm_rank, settings, candidates, .. } = self;
        write!(f, "{VERSION};{policy_rank};{};{};{comm_rank}", join(local_size, ""), join(job_rank, ""))?;

        let RankSettings { policy, device_count, cores, slurm_cpus, share_limit, .. } = settings;
        write!(f, ";{policy};{device_count};{};{};{}", join(cores, ""), join(slurm_cpus, ""), join(share_limit, ""))?;

        let flags = [
            settings.has_device_map, settings.prefers_near, settings.is_pinned, settings.keeps_own_mask,
            settings.binds_cpus, settings.no_smt, settings.hbm,
        ];
        let Self { affinity, pool_kind, pool, memory, job_gpus, .. } = self;
        write!(f, ";{};{affinity};{};{pool};{memory};{job_gpus}", join(flags.map(u8::from), ""), *pool_kind as u8)?;

        let preferred = join(self.preferred.iter().map(|index| index.get()), ",");
        write!(f, ";{preferred};{};{};{}", join(&self.links, ","), self.topology_fingerprint, candidates.len())?;

        for Candidate { key, pci, index, uuid, kfd_node, model, is_fallback_tile } in candidates.iter() {
            let key = key.as_str();
            write!(f, "\t{key};{};{};{};{}", join(pci, ""), join(index, ""), join(uuid, ""), join(kfd_node, ""))?;
            write!(f, ";{model};{}", u8::from(*is_fallback_tile))?;
        }
        Ok(())
    }
}

/// Returns the first local rank that sent no offer, with the cause if that rank gave one.
pub(crate) fn first_failure(lines: &[String]) -> Option<(usize, Option<&str>)> {
    let local_rank = lines.iter().position(|line| line.is_empty() || line.starts_with(FAILED))?;
    Some((local_rank, lines[local_rank].strip_prefix(FAILED).map(str::trim)))
}

/// Parses one line for each local rank. An empty line means that the rank has no offer, and is skipped.
///
/// Returns an error if a line is not a valid offer of this version, or if there are too many ranks.
pub(crate) fn parse_lines(lines: &[String]) -> Result<Vec<Offer>> {
    let mut offers: Vec<Offer> = Vec::new();
    // Most ranks offer the same devices, so each different list is parsed only once.
    let mut parsed_lists: Vec<(&str, Rc<[Candidate]>)> = Vec::new();
    for (local_rank, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        let garbled = || {
            Error::input(format!("the offer of local rank {local_rank} is garbled, or from another version of visdev"))
        };
        let (rank_text, list_text) = line.split_once('\t').unwrap_or((line, ""));
        let candidates = match parsed_lists.iter().find(|(text, _)| *text == list_text) {
            Some((_, candidates)) => candidates.clone(),
            None => {
                let parsed: Option<Rc<_>> = list_text.split_terminator('\t').map(parse_candidate).collect();
                let candidates = parsed.ok_or_else(garbled)?;
                parsed_lists.push((list_text, candidates.clone()));
                candidates
            }
        };
        let mut offer = parse_offer(local_rank, rank_text, candidates).ok_or_else(garbled)?;
        // If the sender did not know the local size, the number of lines tells it.
        offer.local_size.get_or_insert(lines.len().max(offer.policy_rank + 1));
        offers.push(offer);
    }
    check_rank_limit(offers.iter().map(|offer| offer.settings.device_count.max(1)).sum(), 1)?;
    Ok(offers)
}

/// Parses the part of a line before the first tab. Returns `None` if a field is invalid or contradicts another.
fn parse_offer(local_rank: usize, text: &str, candidates: Rc<[Candidate]>) -> Option<Offer> {
    let [version, policy_rank, local_size, job_rank, comm_rank, rest @ ..] = split_fields::<20>(text)?;
    let [policy, device_count, cores, slurm_cpus, share_limit, flags, rest @ ..] = rest;
    let [affinity, pool_kind, pool, memory, job_gpus, preferred, links, topology_fingerprint, candidate_count] = rest;

    // `matches` yields each character as a string of its own.
    let flags: Vec<bool> = flags.matches(|_| true).map(parse_flag).collect::<Option<_>>()?;
    let [has_device_map, prefers_near, is_pinned, keeps_own_mask, binds_cpus, no_smt, hbm] = flags.try_into().ok()?;
    let parse_bounded = |text: &str| parse_decimal(text).filter(|&number| number <= limits::RANKS_PER_NODE);
    let parse_index =
        |text: &str| parse_decimal::<usize>(text).filter(|&index| index < candidates.len()).map(CandidateIndex::new);
    let offer = Offer {
        local_rank,
        policy_rank: parse_bounded(policy_rank)?,
        local_size: parse_optional(local_size, parse_bounded)?,
        job_rank: parse_optional(job_rank, parse_decimal)?,
        comm_rank: parse_decimal(comm_rank)?,
        settings: RankSettings {
            policy: policy.parse().ok()?,
            device_count: parse_bounded(device_count)?,
            cores: parse_optional(cores, parse_decimal)?,
            slurm_cpus: parse_optional(slurm_cpus, parse_decimal)?,
            has_device_map,
            share_limit: parse_optional(share_limit, parse_decimal)?,
            prefers_near,
            is_pinned,
            keeps_own_mask,
            binds_cpus,
            no_smt,
            hbm,
        },
        preferred: preferred.split_terminator(',').map(parse_index).collect::<Option<_>>()?,
        links: links.split_terminator(',').map(LinkWidth::parse).collect::<Option<_>>()?,
        affinity: CpuSet::parse(affinity)?,
        pool: CpuSet::parse(pool)?,
        pool_kind: *PoolKind::ALL.get(parse_decimal::<usize>(pool_kind)?)?,
        memory: NodeSet::parse(memory)?,
        job_gpus: GpuSet::parse(job_gpus)?,
        topology_fingerprint: parse_decimal(topology_fingerprint)?,
        candidates,
    };
    let is_valid = version == VERSION
        && parse_decimal(candidate_count) == Some(offer.candidates.len())
        && offer.settings.device_count <= primary_count(&offer.candidates)
        && offer.local_size.is_none_or(|size| offer.policy_rank < size);
    is_valid.then_some(offer)
}

fn parse_candidate(text: &str) -> Option<Candidate> {
    let [key, pci, index, uuid, kfd_node, model, is_fallback_tile] = split_fields(text)?;
    Some(Candidate {
        key: Key::parse(key)?,
        pci: parse_optional(pci, PciAddress::parse)?,
        index: parse_optional(index, parse_decimal)?,
        uuid: parse_optional(uuid, Uuid::parse)?,
        kfd_node: parse_optional(kfd_node, parse_decimal)?,
        model: is_printable(model).then(|| model.to_owned())?,
        is_fallback_tile: parse_flag(is_fallback_tile)?,
    })
}

/// Parses a field that may be empty. Returns `Some(None)` for an empty field, and `None` for an invalid one.
fn parse_optional<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    if text.is_empty() { Some(None) } else { parse(text).map(Some) }
}

/// Splits `text` at each `;`. Returns `None` unless there are exactly `N` fields.
fn split_fields<const N: usize>(text: &str) -> Option<[&str; N]> {
    text.splitn(N + 1, ';').collect::<Vec<_>>().try_into().ok()
}

fn parse_flag(text: &str) -> Option<bool> {
    match text {
        "0" => Some(false),
        "1" => Some(true),
        _ => None,
    }
}
