//! A whole node as plain data, with hidden devices too, for the tool to draw. Every text is printable ASCII.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::files::{Reader, pci};
use crate::list::{List, Plan};
use crate::model::{Access, Card, Certainty, CpuSet, Device, Link, Location, NumaNode, Result, keys_collide};
use crate::place::Pick;
use crate::text::{escaped, join, with_part};
use crate::topology::Topology;
use crate::{backend, sys};

pub struct Outline {
    /// Known only for the node that this process runs on.
    pub host: Option<String>,
    pub domains: Vec<Domain>,
}

/// A NUMA node, or the place of all whose NUMA node is not known.
#[derive(Default)]
pub struct Domain {
    pub numa: Option<u32>,
    pub socket: Option<u32>,
    pub cpus: String,
    /// Under a plan, the cores of which no rank gets a thread.
    pub idle_cores: Vec<CpuSet>,
    /// The ranks that get its memory.
    pub memory_of: Vec<usize>,
    /// It has no CPU and no memory that a rank gets, under a plan.
    pub is_idle: bool,
    /// Those that have most of their CPUs here.
    pub ranks: Vec<PlacedRank>,
    pub members: Vec<Member>,
}

pub struct PlacedRank {
    pub number: usize,
    pub cpus: String,
    pub memory: Vec<u32>,
    /// Each as `index[.part]`.
    pub devices: Vec<String>,
    pub is_far: bool,
}

/// A GPU or a NIC.
pub struct Member {
    /// The root bus, and then each bridge above it.
    pub hops: Vec<String>,
    pub pci: Option<String>,
    pub name: Option<String>,
    pub kind: Kind,
}

pub enum Kind {
    /// It has at least one slot.
    Gpu {
        index: Option<u32>,
        slots: Vec<Slot>,
    },
    Nic {
        why_unfit: Option<&'static str>,
        ranks: Vec<usize>,
    },
}

/// What is, or could be, one device of a list.
pub struct Slot {
    /// `index.part`, or the tiles that make up the device. A whole card has none.
    pub label: Option<String>,
    /// Its ordinal, or in a word or two why it has none.
    pub ordinal: std::result::Result<usize, &'static str>,
    pub ranks: Vec<usize>,
    /// Those of `ranks` that have no CPU near any of their devices.
    pub far_ranks: Vec<usize>,
    /// Each kind of link to other GPUs, as in `NV2`, with their indices.
    pub links: Vec<(String, Vec<usize>)>,
}

/// Reads what the list has left unread of its node.
///
/// # Errors
/// Those of [`List::locality`].
pub fn outline(list: &List, plan: Option<&Plan>) -> Result<Outline> {
    let (node, topology) = (&list.node, list.topology_with_nics()?);
    let (numa_nodes, mut reader) = (&topology.numa_nodes, Reader::new(&list.files));
    let picks = plan.map_or(&[][..], Plan::picks);
    let devices = shown_devices(list, picks);
    let mut domains: Vec<Domain> = numa_nodes.iter().map(|node| Domain::of(node, topology, picks)).collect();
    // The kernel gives no device a NUMA node where there is only one.
    let only_node = numa_nodes.first().filter(|_| numa_nodes.len() == 1).map(|node| node.id);
    let mut add = |location: &Location, pci: Option<&str>, name: Option<&str>, kind| {
        let member = Member {
            hops: location.hops_by_file.as_ref().unwrap_or(&location.hops).iter().map(escaped).collect(),
            pci: pci.map(escaped),
            name: name.map(escaped),
            kind,
        };
        domain_mut(&mut domains, location.numa.or(only_node)).members.push(member);
    };
    for (at, location) in topology.cards.iter().enumerate() {
        let card = &node.cards[at];
        let own: Vec<&Device> = devices.iter().copied().filter(|device| device.info.card(node) == Some(at)).collect();
        let by_driver = node.gpus.iter().find(|gpu| gpu.pci == Some(card.pci)).and_then(|gpu| gpu.name.as_deref());
        let name_file = backend::for_vendor(card.vendor).name_file.filter(|_| own.is_empty());
        let by_card = name_file.and_then(|file| pci::product_name(&mut reader, card.pci, file, &mut Vec::new()));
        let name = own.first().and_then(|device| device.name()).or(by_card.as_deref()).or(by_driver);
        let kind = Kind::Gpu { index: node.index(card.vendor, card.pci), slots: slots(list, card, &own, picks) };
        add(location, Some(&card.pci.to_string()), name.or(Some(card.vendor.title())), kind);
    }
    for device in devices.iter().filter(|device| device.info.card(node).is_none()) {
        let kind = Kind::Gpu { index: None, slots: vec![visible_slot(list, device, picks)] };
        add(Location::UNKNOWN, device.pci(), device.name(), kind);
    }
    for nic in &topology.nics {
        let uses_it = |&rank: &usize| plan.is_some_and(|plan| plan.nics(rank).any(|name| name == nic.name()));
        let kind = Kind::Nic { why_unfit: nic.why_unfit(), ranks: (0..picks.len()).filter(uses_it).collect() };
        add(&nic.location, nic.pci(), Some(nic.name()), kind);
    }
    for (number, pick) in picks.iter().enumerate() {
        let (numa, rank) = rank(number, pick, numa_nodes);
        domain_mut(&mut domains, numa).ranks.push(rank);
    }
    Ok(Outline { host: list.files.is_own_node().then(|| escaped(sys::host_name())), domains })
}

impl Domain {
    fn of(node: &NumaNode, topology: &Topology, picks: &[Pick]) -> Self {
        let (has_plan, given) = (!picks.is_empty(), CpuSet::union(picks.iter().map(|pick| &pick.cpus)));
        let memory_of: Vec<usize> = (0..picks.len()).filter(|&rank| picks[rank].memory().contains(&node.id)).collect();
        let mut idle_cores = topology.cores_of(&node.cpus);
        idle_cores.retain(|core| has_plan && !core.intersects(&given));
        Self {
            numa: Some(node.id),
            socket: node.socket,
            cpus: node.cpus.to_string(),
            is_idle: has_plan && memory_of.is_empty() && !node.cpus.intersects(&given),
            idle_cores,
            memory_of,
            ..Self::default()
        }
    }
}

/// It is added if it is new.
fn domain_mut(domains: &mut Vec<Domain>, numa: Option<u32>) -> &mut Domain {
    let at = domains.iter().position(|domain| domain.numa == numa).unwrap_or_else(|| {
        domains.push(Domain { numa, ..Domain::default() });
        domains.len() - 1
    });
    &mut domains[at]
}

fn is_same(one: &Device, other: &Device) -> bool {
    one.key().zip(other.key()).map_or(one == other, |(one, other)| keys_collide(one, other))
}

/// Each once. A plan can deal out the tiles of a card that the list has whole, and those then stand for it.
fn shown_devices<'a>(list: &'a List, picks: &'a [Pick]) -> Vec<&'a Device> {
    let mut devices: Vec<&Device> = Vec::new();
    for device in picks.iter().flat_map(Pick::devices).chain(list) {
        if !devices.iter().any(|known| is_same(known, device)) {
            devices.push(device);
        }
    }
    devices
}

/// The card's `devices`, and the parts that none of them covers, in the order of the parts.
fn slots(list: &List, card: &Card, devices: &[&Device], picks: &[Pick]) -> Vec<Slot> {
    let first_part = |device: &Device| device.part().or(device.tiles().first().copied());
    let mut slots: Vec<_> =
        devices.iter().map(|device| (first_part(device), visible_slot(list, device, picks))).collect();
    let index = list.node.index(card.vendor, card.pci).unwrap_or_default();
    let parts = if card.parts.is_empty() { vec![None] } else { card.parts.iter().copied().map(Some).collect() };
    for part in parts {
        let covers = |device: &&Device| {
            part.is_none_or(|part| {
                first_part(device).is_none_or(|first| first == part) || device.tiles().contains(&part)
            })
        };
        if !devices.iter().any(covers) {
            let (label, ordinal) = (part.map(|_| with_part(index, part)), Err(why_unseen(list, card, part)));
            slots.push((part, Slot { label, ordinal, ranks: Vec::new(), far_ranks: Vec::new(), links: Vec::new() }));
        }
    }
    slots.sort_by_key(|&(part, _)| part);
    slots.into_iter().map(|(_, slot)| slot).collect()
}

fn visible_slot(list: &List, device: &Device, picks: &[Pick]) -> Slot {
    let label = match device.tiles() {
        [] => device.part().and(device.info.label()),
        tiles => device.part().and(device.info.label()).or(Some(format!("tiles {}", join(tiles, ",")))),
    };
    let has_it = |&rank: &usize| picks[rank].devices().iter().any(|its| is_same(its, device));
    let ranks: Vec<usize> = (0..picks.len()).filter(has_it).collect();
    let far_ranks = ranks.iter().copied().filter(|&rank| picks[rank].is_far).collect();
    // A plan's picture is about its ranks.
    let links = if picks.is_empty() { links(list, device) } else { Vec::new() };
    Slot { label, ordinal: Ok(device.ordinal()), ranks, far_ranks, links }
}

/// The widest first. The parts of one card are drawn together already, and each is named by its card.
fn links(list: &List, device: &Device) -> Vec<(String, Vec<usize>)> {
    let mut links = list.links(device.ordinal()).unwrap_or_default().to_vec();
    links.retain(|link| list[link.peer()].pci() != device.pci());
    links.sort_by_key(|link| Reverse(link.count()));
    let group = |alike: &[Link]| {
        let cards: BTreeSet<usize> =
            alike.iter().filter_map(|link| Some(list[link.peer()].index()? as usize)).collect();
        (alike[0].to_string(), cards.into_iter().collect())
    };
    links.chunk_by(|one, other| one.count() == other.count()).map(group).collect()
}

fn why_unseen(list: &List, card: &Card, part: Option<u32>) -> &'static str {
    if list.vendor().is_some_and(|vendor| vendor != card.vendor) {
        return "other vendor";
    }
    if list.certainty() == Certainty::Unknown {
        return "not known";
    }
    if list.node.blocker.is_some() {
        return "denied";
    }
    // Where a plan deals out the tiles of a visible card, some may be left over.
    let tiles = list.iter().filter(|device| device.info.pci == Some(card.pci)).flat_map(Device::tiles);
    if tiles.copied().any(|tile| Some(tile) == part) {
        return "idle";
    }
    let gpus = &list.node.gpus;
    let own = gpus.iter().find(|gpu| gpu.pci == Some(card.pci) && gpu.part.is_none_or(|its| Some(its) == part));
    // A cgroup can hide a GPU's address too.
    match own.or(gpus.iter().find(|gpu| gpu.pci.is_none() && !gpu.is_granted())).map(|gpu| gpu.access) {
        None | Some(Access::Granted) => "hidden",
        Some(Access::Excluded) => "excluded",
        Some(Access::Denied | Access::Forbidden | Access::Absent) => "denied",
    }
}

fn rank(number: usize, pick: &Pick, numa_nodes: &[NumaNode]) -> (Option<u32>, PlacedRank) {
    let cpus = &pick.cpus;
    let with_some = numa_nodes.iter().rev().filter(|node| node.cpus.intersection_len(cpus) > 0);
    let numa = with_some
        .max_by_key(|node| node.cpus.intersection_len(cpus))
        .map(|node| node.id)
        .or(pick.devices().first().and_then(Device::numa));
    let label = |device: &Device| device.info.label().unwrap_or_else(|| format!("at ordinal {}", device.ordinal()));
    (
        numa,
        PlacedRank {
            number,
            cpus: cpus.to_string(),
            memory: pick.memory().to_vec(),
            devices: pick.devices().iter().map(label).collect(),
            is_far: pick.is_far,
        },
    )
}
