//! What a plan is made from: each rank's offer, and the claims of running programs.
//!
//! An offer travels as one line. Its terms come first, and then each device after a tab:
//!
//! ```text
//! offer2;1;4;closest;1;0;00000000;0-19;0-79;0-1;;7215;2   0000:06:00.0;0000:06:00.0;A100;0   0000:07:00.0;...
//! ```

use std::fmt;
use std::rc::Rc;

use super::options::Policy;
use crate::model::{CpuSet, Error, Key, PciAddress, Result, limits};
use crate::text::{decimal, is_printable, join};

const VERSION: &str = "offer2";

#[derive(Clone)]
pub(crate) struct Offer {
    /// Where it stands among the offers that were gathered, counting those that are missing.
    pub(super) position: usize,
    /// The local rank and size that its wish goes by.
    pub(super) rank: usize,
    pub(super) size: Option<usize>,
    pub(super) terms: Terms,
    /// What it may take, in its own order and each once. Ranks with the same devices hold the same slice.
    pub(super) devices: Rc<[Candidate]>,
    /// Positions in `devices`, where a map that repeats some has decided what it wishes for.
    pub(super) wish: Vec<usize>,
    /// The CPUs that it runs on.
    pub(super) affinity: CpuSet,
    /// The CPUs and the NUMA nodes that its own may come from.
    pub(super) pool: CpuSet,
    pub(super) memory: CpuSet,
    /// The fingerprint of its topology.
    pub(super) topology: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub policy: Policy,
    /// How many devices it takes.
    pub count: usize,
    pub cores: Option<usize>,
    /// The user gave the devices and their order.
    pub is_map: bool,
    pub may_share: bool,
    /// It goes by `closest` if round robin would leave it far from its devices.
    pub prefers_near: bool,
    /// The program may choose by itself, so a claim must not move it.
    pub is_pinned: bool,
    /// Its pool is a list that the user gave.
    pub has_cpu_list: bool,
    /// It will be bound to the CPUs that it gets.
    pub binds_cpus: bool,
    pub no_smt: bool,
    pub hbm: bool,
}

/// A device, as every rank can know it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Candidate {
    pub key: Key,
    pub pci: Option<PciAddress>,
    /// Printable, and empty if it is not known.
    pub model: String,
    /// A tile of an offered card, which is dealt out only if ranks outnumber the cards.
    pub is_reserve: bool,
}

/// A running program's hold on a device.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Claim {
    pub key: Key,
    /// There is none for a process of another PID namespace.
    pub holder: Option<u32>,
}

impl Offer {
    pub(super) fn keys<'a>(&'a self, positions: &'a [usize]) -> impl Iterator<Item = &'a Key> {
        positions.iter().map(|&at| &self.devices[at].key)
    }
}

/// The claims that are in the way of some of `keys`.
pub(crate) fn claims_on<'a, 'b>(
    keys: impl IntoIterator<Item = &'b Key>,
    claims: &'a [Claim],
) -> impl Iterator<Item = &'a Claim> {
    let keys: Vec<&Key> = keys.into_iter().collect();
    claims.iter().filter(move |claim| keys.iter().any(|key| key.collides(&claim.key)))
}

/// How many different devices these are, with each card whole.
pub(super) fn whole(devices: &[Candidate]) -> usize {
    devices.iter().filter(|device| !device.is_reserve).count()
}

/// Whether every rank of the node is among `offers`.
pub(super) fn are_complete(offers: &[Offer]) -> bool {
    offers.iter().all(|offer| offer.size == Some(offers.len()))
}

impl fmt::Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, size, terms, devices, wish, affinity, pool, memory, topology, .. } = self;
        let Terms { policy, count, cores, .. } = *terms;
        let Terms { is_map, may_share, prefers_near, is_pinned, has_cpu_list, binds_cpus, no_smt, hbm, .. } = *terms;
        let flags = [is_map, may_share, prefers_near, is_pinned, has_cpu_list, binds_cpus, no_smt, hbm];
        let flags = join(flags.map(u8::from), "");
        write!(f, "{VERSION};{rank};{};{policy};{count};{};{flags}", size.unwrap_or(0), cores.unwrap_or(0))?;
        write!(f, ";{affinity};{pool};{memory};{};{topology};{}", join(wish, ","), devices.len())?;
        for Candidate { key, pci, model, is_reserve } in devices.iter() {
            write!(f, "\t{key};{};{model};{}", join(pci, ""), u8::from(*is_reserve))?;
        }
        Ok(())
    }
}

/// Reads the lines of ranks in turn. An empty one is that of a rank with no offer.
pub(crate) fn read(lines: &[String]) -> Result<Vec<Offer>> {
    let (mut offers, mut known) = (Vec::<Offer>::new(), Vec::<(&str, Rc<[Candidate]>)>::new());
    for (position, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        let garbled =
            || Error::input(format!("the offer of local rank {position} is garbled, or from another version"));
        let (terms, text) = line.split_once('\t').unwrap_or((line, ""));
        let devices = if let Some(number) = text.strip_prefix('=') {
            decimal(number).and_then(|number: usize| known.get(number)).ok_or_else(garbled)?.1.clone()
        } else if let Some((_, devices)) = known.iter().find(|(other, _)| *other == text) {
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

/// Puts `=N` in the place of devices that are the Nth different ones again, as those of most ranks are.
#[cfg(feature = "cli")]
pub(crate) fn abridge(lines: &[String]) -> Vec<String> {
    let (mut short, mut known) = (Vec::new(), Vec::new());
    for line in lines {
        let (terms, devices) = line.split_once('\t').unwrap_or((line, ""));
        match known.iter().position(|&other| other == devices) {
            _ if line.is_empty() => short.push(String::new()),
            Some(number) => short.push(format!("{terms}\t={number}")),
            None => {
                known.push(devices);
                short.push(line.clone());
            }
        }
    }
    short
}

fn parse(position: usize, text: &str, devices: Rc<[Candidate]>) -> Option<Offer> {
    let [version, rank, size, policy, count, cores, flags, affinity, pool, memory, wish, topology, length] =
        fields(text)?;
    let flags: Vec<bool> = flags.matches(|_| true).map(flag).collect::<Option<_>>()?;
    let [is_map, may_share, prefers_near, is_pinned, has_cpu_list, binds_cpus, no_smt, hbm] = flags.try_into().ok()?;
    let number = |text| decimal(text).filter(|&number| number <= limits::RANKS);
    let unless_zero = |number: usize| (number > 0).then_some(number);
    let (policy, count, cores) = (policy.parse().ok()?, number(count)?, unless_zero(decimal(cores)?));
    let offer = Offer {
        position,
        rank: number(rank)?,
        size: unless_zero(number(size)?),
        terms: Terms {
            policy,
            count,
            cores,
            is_map,
            may_share,
            prefers_near,
            is_pinned,
            has_cpu_list,
            binds_cpus,
            no_smt,
            hbm,
        },
        wish: wish
            .split_terminator(',')
            .map(|at| decimal(at).filter(|&at| at < devices.len()))
            .collect::<Option<_>>()?,
        affinity: CpuSet::parse(affinity)?,
        pool: CpuSet::parse(pool)?,
        memory: CpuSet::parse(memory)?,
        topology: decimal(topology)?,
        devices,
    };
    let is_whole = version == VERSION && decimal(length) == Some(offer.devices.len());
    let has_enough = count <= whole(&offer.devices);
    (is_whole && has_enough && offer.size.is_none_or(|size| offer.rank < size)).then_some(offer)
}

fn candidate(text: &str) -> Option<Candidate> {
    let [key, pci, model, is_reserve] = fields(text)?;
    let pci = if pci.is_empty() { None } else { Some(PciAddress::parse(pci)?) };
    let model = is_printable(model).then(|| model.to_owned())?;
    Some(Candidate { key: Key::parse(key)?, pci, model, is_reserve: flag(is_reserve)? })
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
