//! What a plan is made from: each rank's offer.
//!
//! An offer is what one rank tells the other ranks of its node: the devices and CPUs that it may take, and its options.
//! An offer travels as one line of text. The rank's fields come first, and then each device after a tab:
//!
//! ```text
//! offer3;1;4;5;5;closest;1;;;1;0000000;0-19;4;0-79;0-1;0-1;;;7215;2   0000:06:00.0;0000:06:00.0;0;GPU-8932...;;A100;0   ...
//! ```

use std::fmt;
use std::rc::Rc;

use super::links::LinkWidth;
use super::options::Policy;
use crate::model::{CpuSet, Device, DeviceInfo, Error, GpuSet, Key, NodeSet, PciAddress, Result, Uuid, limits};
use crate::text::{escaped, is_printable, join, parse_decimal};

const VERSION: &str = "offer3";
/// What a rank with no offer sends in its place, followed by the cause.
const FAILED: &str = "failed:";

#[derive(Clone)]
pub(crate) struct Offer {
    /// The rank's position among the gathered offers, counting those that are missing.
    pub(super) position: usize,
    /// The local rank and size that the policy uses. They differ from `position` and the number of offers when only
    /// some of the node's ranks exchange offers, as over a split communicator.
    pub(super) rank: usize,
    pub(super) size: Option<usize>,
    /// The launcher's number for the rank in the whole job.
    pub(super) job_rank: Option<u32>,
    /// The number under which a plan finds the rank.
    pub(super) comm_rank: u32,
    pub(super) terms: Terms,
    /// The devices that the rank may take, in its own order and each once. Ranks with the same devices share the slice.
    pub(super) devices: Rc<[Candidate]>,
    /// Positions in `devices`, if a `--devices` map with repeats has decided which ones the rank prefers.
    pub(super) preferred: Vec<usize>,
    /// The XGMI links among `devices`, if the rank takes several devices and has a choice.
    pub(super) links: Vec<LinkWidth>,
    /// The CPUs that the rank runs on now.
    pub(super) affinity: CpuSet,
    /// The CPUs and the NUMA nodes that the rank's own may be taken from.
    pub(super) pool: CpuSet,
    pub(super) pool_kind: PoolKind,
    pub(super) memory: NodeSet,
    /// The job's GPUs as far as this rank knows them, as positions in the topology's devices.
    pub(super) job_gpus: GpuSet,
    /// The fingerprint of its topology.
    pub(super) topology: u64,
}

/// Where a rank's pool of CPUs comes from. Pools are divided in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PoolKind {
    /// `visdev run` has given the pool to this rank alone, so the pool is not divided again.
    Kept,
    /// The user has given the pool with `--cpus`.
    List,
    /// The pool is the affinity of a process that no launcher has started, as under `taskset`.
    OwnAffinity,
    /// The pool is the rank's affinity, because nothing else marks its job's CPUs.
    JobAffinity,
    /// Slurm's number of CPUs is that of the cpuset's cores. Slurm may count cores, or else the job has half of the node.
    CpusetOrHalf,
    Cpuset,
}

impl PoolKind {
    const ALL: [Self; 6] =
        [Self::Kept, Self::List, Self::OwnAffinity, Self::JobAffinity, Self::CpusetOrHalf, Self::Cpuset];

    pub(super) fn is_affinity(self) -> bool {
        matches!(self, Self::OwnAffinity | Self::JobAffinity)
    }
}

/// The part of a rank's request that the other ranks must know.
#[derive(Clone, Copy, Hash)]
pub(super) struct Terms {
    pub policy: Policy,
    /// How many devices the rank takes.
    pub count: usize,
    pub cores: Option<usize>,
    /// How many CPUs Slurm was asked to give the rank.
    pub slurm_cpus: Option<usize>,
    /// The user gave the devices and their order.
    pub is_map: bool,
    /// How many of the user's ranks and programs may be on each of its devices, counting this rank. `None` is any number.
    pub limit: Option<usize>,
    /// Use the policy `closest` if round robin would leave the rank far from its devices.
    pub prefers_near: bool,
    /// The program may choose its device by itself, so a claim must not move the rank to another device.
    pub is_pinned: bool,
    /// The rank takes all its devices if no other rank sees any of them, as under Flux.
    pub keeps_own_mask: bool,
    /// The rank will be bound to the CPUs that it gets.
    pub binds_cpus: bool,
    pub no_smt: bool,
    pub hbm: bool,
}

impl Terms {
    pub(super) fn may_share(self) -> bool {
        self.limit != Some(1)
    }

    /// Whether the rank accepts a device that has `users` ranks and programs on it in all.
    pub(super) fn allows(self, users: usize) -> bool {
        self.limit.is_none_or(|limit| users <= limit)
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
    /// Printable, and empty if it is not known.
    pub model: String,
    /// A tile of an offered card. Such tiles are used only if the ranks outnumber the cards.
    pub is_fallback_tile: bool,
}

impl Candidate {
    pub(super) fn new(device: &Device, is_fallback_tile: bool) -> Self {
        let DeviceInfo { pci, index, uuid, kfd_node, .. } = device.info;
        let model = escaped(device.name().unwrap_or_default()).replace(';', ",");
        Self { key: Key::from_device(device), pci, index, uuid, kfd_node, model, is_fallback_tile }
    }

    /// What the offer tells about the device.
    pub(super) fn info(&self) -> DeviceInfo {
        let Self { pci, index, uuid, kfd_node, .. } = *self;
        let (part, instance) = (self.key.part(), self.key.instance());
        let name = (!self.model.is_empty()).then(|| self.model.as_str().into());
        DeviceInfo { pci, index, part, instance, uuid, kfd_node, name, ..DeviceInfo::default() }
    }
}

impl Offer {
    /// Whether the user or an enclosing `run` has named the rank's CPUs.
    pub(super) fn has_cpu_list(&self) -> bool {
        self.pool_kind <= PoolKind::List
    }

    /// Whether the rank takes several devices and has a choice, so that links can change which it gets.
    pub(crate) fn chooses_a_set(&self) -> bool {
        (2..card_count(&self.devices)).contains(&self.terms.count)
    }

    pub(super) fn keys<'a>(&'a self, positions: &'a [usize]) -> impl Iterator<Item = &'a Key> {
        positions.iter().map(|&at| &self.devices[at].key)
    }

    /// Whether both ranks choose among the same devices, in the same order.
    pub(super) fn has_devices_of(&self, other: &Self) -> bool {
        // Most ranks share one slice, and comparing the pointers first keeps a plan of thousands of ranks fast.
        Rc::ptr_eq(&self.devices, &other.devices) || self.devices == other.devices
    }
}

/// What the tool reads of an offer.
impl Offer {
    pub(crate) fn local_rank(&self) -> usize {
        self.position
    }

    /// The devices that the rank may take.
    pub(crate) fn offered_keys(&self) -> impl Iterator<Item = &Key> {
        self.devices.iter().map(|device| &device.key)
    }

    /// How many devices the rank takes.
    pub(crate) fn count(&self) -> usize {
        self.terms.count
    }

    pub(crate) fn may_share(&self) -> bool {
        self.terms.may_share()
    }

    /// Whether any number of programs may be on the rank's devices.
    pub(crate) fn has_no_limit(&self) -> bool {
        self.terms.limit.is_none()
    }

    /// Whether the rank gets the same devices whoever is on them.
    pub(crate) fn is_pinned(&self) -> bool {
        self.terms.is_pinned
    }
}

/// How many different devices these are, with each card whole.
pub(super) fn card_count(devices: &[Candidate]) -> usize {
    devices.iter().filter(|device| !device.is_fallback_tile).count()
}

/// Whether every rank of the node is among `offers`.
pub(super) fn are_complete(offers: &[Offer]) -> bool {
    offers.iter().all(|offer| offer.size == Some(offers.len()))
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, size, job_rank, comm_rank, terms, devices, preferred, affinity, pool, memory, .. } = self;
        let Terms { policy, count, cores, slurm_cpus, limit, .. } = terms;
        let flags = [
            terms.is_map, terms.prefers_near, terms.is_pinned, terms.keeps_own_mask, terms.binds_cpus, terms.no_smt,
            terms.hbm,
        ];
        write!(f, "{VERSION};{rank};{};{};{comm_rank}", join(size, ""), join(job_rank, ""))?;
        write!(f, ";{policy};{count};{};{};{}", join(cores, ""), join(slurm_cpus, ""), join(limit, ""))?;
        write!(
            f,
            ";{};{affinity};{};{pool};{memory};{}",
            join(flags.map(u8::from), ""),
            self.pool_kind as u8,
            self.job_gpus
        )?;
        write!(f, ";{};{};{};{}", join(preferred, ","), join(&self.links, ","), self.topology, devices.len())?;
        for Candidate { key, pci, index, uuid, kfd_node, model, is_fallback_tile } in devices.iter() {
            let key = key.as_str();
            write!(f, "\t{key};{};{};{};{}", join(pci, ""), join(index, ""), join(uuid, ""), join(kfd_node, ""))?;
            write!(f, ";{model};{}", u8::from(*is_fallback_tile))?;
        }
        Ok(())
    }
}

/// The first rank that sent no offer, with the cause if the rank gave one.
pub(crate) fn first_failure(lines: &[String]) -> Option<(usize, Option<&str>)> {
    let rank = lines.iter().position(|line| line.is_empty() || line.starts_with(FAILED))?;
    Some((rank, lines[rank].strip_prefix(FAILED).map(str::trim)))
}

/// Reads the lines of ranks in turn. An empty one is that of a rank with no offer.
pub(crate) fn read(lines: &[String]) -> Result<Vec<Offer>> {
    let (mut offers, mut known) = (Vec::<Offer>::new(), Vec::<(&str, Rc<[Candidate]>)>::new());
    for (position, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        let garbled =
            || Error::input(format!("the offer of local rank {position} is garbled, or from another version"));
        let (terms, text) = line.split_once('\t').unwrap_or((line, ""));
        let devices = if let Some((_, devices)) = known.iter().find(|(other, _)| *other == text) {
            devices.clone()
        } else {
            let devices = text.split_terminator('\t').map(candidate).collect::<Option<Rc<_>>>().ok_or_else(garbled)?;
            known.push((text, devices.clone()));
            devices
        };
        let offer = parse(position, terms, devices).ok_or_else(garbled)?;
        offers.push(Offer { size: offer.size.or(Some(lines.len().max(offer.rank + 1))), ..offer });
    }
    check_limit(offers.iter().map(|offer| offer.terms.count.max(1)).sum(), 1)?;
    Ok(offers)
}

fn parse(position: usize, text: &str, devices: Rc<[Candidate]>) -> Option<Offer> {
    let [version, rank, size, job_rank, comm_rank, policy, count, cores, slurm_cpus, limit, rest @ ..] =
        fields::<20>(text)?;
    let [flags, affinity, pool_kind, pool, memory, job_gpus, preferred, links, topology, length] = rest;
    let flags: Vec<bool> = flags.matches(|_| true).map(flag).collect::<Option<_>>()?;
    let [is_map, prefers_near, is_pinned, keeps_own_mask, binds_cpus, no_smt, hbm] = flags.try_into().ok()?;
    let number = |text: &str| parse_decimal(text).filter(|&number| number <= limits::RANKS);
    let position_in_devices = |at: &str| parse_decimal(at).filter(|&at| at < devices.len());
    let offer = Offer {
        position,
        rank: number(rank)?,
        size: optional(size, number)?,
        job_rank: optional(job_rank, parse_decimal)?,
        comm_rank: parse_decimal(comm_rank)?,
        terms: Terms {
            policy: policy.parse().ok()?,
            count: number(count)?,
            cores: optional(cores, parse_decimal)?,
            slurm_cpus: optional(slurm_cpus, parse_decimal)?,
            is_map,
            limit: optional(limit, parse_decimal)?,
            prefers_near,
            is_pinned,
            keeps_own_mask,
            binds_cpus,
            no_smt,
            hbm,
        },
        preferred: preferred.split_terminator(',').map(position_in_devices).collect::<Option<_>>()?,
        links: links.split_terminator(',').map(LinkWidth::parse).collect::<Option<_>>()?,
        affinity: CpuSet::parse(affinity)?,
        pool: CpuSet::parse(pool)?,
        pool_kind: *PoolKind::ALL.get(parse_decimal::<usize>(pool_kind)?)?,
        memory: NodeSet::parse(memory)?,
        job_gpus: GpuSet::parse(job_gpus)?,
        topology: parse_decimal(topology)?,
        devices,
    };
    let is_whole = version == VERSION && parse_decimal(length) == Some(offer.devices.len());
    let has_enough = offer.terms.count <= card_count(&offer.devices);
    (is_whole && has_enough && offer.size.is_none_or(|size| offer.rank < size)).then_some(offer)
}

fn candidate(text: &str) -> Option<Candidate> {
    let [key, pci, index, uuid, kfd_node, model, is_fallback_tile] = fields(text)?;
    Some(Candidate {
        key: Key::parse(key)?,
        pci: optional(pci, PciAddress::parse)?,
        index: optional(index, parse_decimal)?,
        uuid: optional(uuid, Uuid::parse)?,
        kfd_node: optional(kfd_node, parse_decimal)?,
        model: is_printable(model).then(|| model.to_owned())?,
        is_fallback_tile: flag(is_fallback_tile)?,
    })
}

/// Reads a field that may be empty. The outer `None` means that the field is garbled.
fn optional<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
    if text.is_empty() { Some(None) } else { parse(text).map(Some) }
}

fn fields<const N: usize>(text: &str) -> Option<[&str; N]> {
    text.splitn(N + 1, ';').collect::<Vec<_>>().try_into().ok()
}

fn flag(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then(|| text == "1")
}

pub(super) fn check_limit(ranks: usize, devices_each: usize) -> Result<()> {
    if ranks.saturating_mul(devices_each.max(1)) <= limits::RANKS {
        return Ok(());
    }
    let each = if devices_each > 1 { format!(" of {devices_each} devices each") } else { String::new() };
    Err(Error::argument(format!("{ranks} ranks{each} are over the limit of {} for one node", limits::RANKS)))
}
