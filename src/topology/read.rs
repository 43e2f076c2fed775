//! Reads a topology from the kernel's files, and from NCCL's topology file where a virtual machine hides its switches.

use topology_file::TopologyFile;

use super::Topology;
use super::nics::{mark_fit, mark_fit_by_kind};
use crate::backend::Context;
use crate::files::{Reader, cpus, nccl, nic, pci, topology_file};
use crate::model::{Code, CpuSet, Distance, ErrorKind, Location, Nic, Node, Note};

pub(crate) fn read(reader: &mut Reader, context: Context, filter: Option<&str>) -> Topology {
    let mut topology =
        Topology { devices: devices(context), cards: cards(reader, context.node), ..Topology::default() };
    read_cpus(reader, &mut topology);

    topology.nics = nic::read(reader, &mut topology.nic_notes);
    topology.nic_error = mark_fit(&mut topology.nics, filter).err();
    if filter.is_none() && (context.backend.may_have_management_nics)(context.node) {
        leave_out_nvlink_managers(reader, &mut topology.nics);
    }

    if !topology.devices.is_empty() && !has_switches(&topology) {
        match topology_file::read(reader, context.env) {
            Ok(Some(file)) => apply(&mut topology, &file),
            Ok(None) => topology.nic_notes.extend(flat_note(&topology)),
            Err(error) => {
                let message = format!("{error}, so distances come from the kernel");
                topology.warnings.push(Note::warning(Code::FLAT_TOPOLOGY, message));
                // NCCL goes on without a file that it cannot open, but stops at a broken one.
                if error.kind() != ErrorKind::NotFound {
                    topology.nic_error.get_or_insert(error);
                }
            }
        }
    }
    topology.nic_pools = topology.find_nic_pools();
    let io_error = reader.io_error_note();
    topology.had_io_error = io_error.is_some();
    topology.warnings.extend(io_error);
    topology
}

/// Reading a NIC's mark takes milliseconds, so it is read only for the NICs that would otherwise be used.
fn leave_out_nvlink_managers(reader: &mut Reader, nics: &mut [Nic]) {
    let mut is_checked = vec![false; nics.len()];
    while let Some(at) = (0..nics.len()).find(|&at| nics[at].is_fit && !is_checked[at]) {
        is_checked[at] = true;
        nics[at].manages_nvlink = nic::manages_nvlink(reader, &nics[at]);
        mark_fit_by_kind(nics);
    }
}

/// Where the kernel has each card, hidden ones too.
fn cards(reader: &mut Reader, node: &Node) -> Vec<Location> {
    let mut cards: Vec<Location> = Vec::new();
    for card in &node.cards {
        let read = || pci::locate(reader, card.pci, node.locations().chain(&cards), &mut Vec::new());
        let location = card.location.clone().unwrap_or_else(read);
        cards.push(Location { hops: nic::hops_to(reader, card.pci), ..location });
    }
    cards
}

/// An integrated GPU does not count beside a discrete one.
fn devices(Context { backend, node, .. }: Context) -> Vec<(usize, Option<u32>)> {
    let own = |&at: &usize| backend.vendor.is_none_or(|vendor| node.cards[at].vendor == vendor);
    let mut cards: Vec<usize> = (0..node.cards.len()).filter(own).filter(|&at| !node.cards[at].excluded).collect();
    let is_discrete = |&at: &usize| !node.is_integrated(&node.cards[at]);
    if cards.iter().any(is_discrete) {
        cards.retain(is_discrete);
    }
    let mut devices = Vec::new();
    for card in cards {
        match &node.cards[card].parts[..] {
            [] => devices.push((card, None)),
            parts => devices.extend(parts.iter().map(|&part| (card, Some(part)))),
        }
    }
    devices
}

fn read_cpus(reader: &mut Reader, topology: &mut Topology) {
    let nodes = cpus::numa_nodes(reader, &topology.cards);
    let known = CpuSet::union(nodes.iter().map(|node| &node.cpus).chain(topology.cards.iter().map(|card| &card.cpus)));
    topology.online = cpus::online(reader).unwrap_or(known);
    topology.memory = cpus::with_memory(reader).unwrap_or_else(|| nodes.iter().map(|node| node.id).collect());
    topology.memory_only = cpus::memory_only(reader, &nodes, &topology.memory, &topology.online);
    topology.isolated = cpus::isolated(reader);
    let cores = cpus::cores(reader, &nodes, &topology.online);
    topology.are_cores_guessed = cores.is_none();
    topology.cores = cores.unwrap_or_else(|| nodes.iter().flat_map(|node| node.cpus.guess_cores()).collect());
    topology.numa_nodes = nodes;
}

fn gpus(topology: &Topology) -> impl Iterator<Item = &Location> {
    topology.devices.iter().map(|&(card, _)| &topology.cards[card])
}

/// Whether some GPU shares a switch with some NIC. If none does, a virtual machine may be hiding them.
fn has_switches(topology: &Topology) -> bool {
    gpus(topology).any(|gpu| topology.nics.iter().any(|nic| gpu.distance(&nic.location) < Distance::Phb))
}

/// Moves each card and NIC that the file lists to where the file has it, and says so.
fn apply(topology: &mut Topology, file: &TopologyFile) {
    for location in topology.cards.iter_mut().chain(topology.nics.iter_mut().map(|nic| &mut nic.location)) {
        let Some(listed) = file.devices.iter().find(|listed| listed.pci == location.pci) else { continue };
        location.hops_by_file = Some(listed.hops.clone());
        let Some(numa) = listed.numa else { continue };
        // Some files repeat one mask for all their NUMA nodes, which says nothing.
        let is_its_own = |cpus: &CpuSet| file.cpus.iter().all(|(other, its)| *other == numa || its != cpus);
        let by_file = file.cpus.iter().find(|(id, cpus)| *id == numa && is_its_own(cpus)).map(|(_, cpus)| cpus);
        let by_kernel = topology.numa_nodes.iter().find(|node| node.id == numa).map(|node| &node.cpus);
        location.numa = Some(numa);
        if let Some(cpus) = by_file.into_iter().chain(by_kernel).find(|cpus| !cpus.is_empty()) {
            location.cpus = cpus.clone();
        }
    }
    let path = &file.path;
    let note = if gpus(topology).any(|gpu| gpu.hops_by_file.is_some()) {
        Note::info(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, so distances come from {path}"))
    } else {
        Note::warning(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, and {path} lists none of these GPUs"))
    };
    topology.nic_notes.push(note);
}

/// A tree with no bridges says nothing, unless its root buses tell the NICs apart, as on AWS's p4d. Real nodes also
/// give each device a root port of its own, so such a tree is flat only if it leaves a choice of NICs wide open.
fn flat_note(topology: &Topology) -> Option<Note> {
    let says_nothing = |gpu: &Location| {
        let distances: Vec<Distance> = topology.nics.iter().map(|nic| gpu.distance(&nic.location)).collect();
        let all_tie = distances.windows(2).all(|pair| pair[0] == pair[1]);
        match gpu.hops.len() {
            0 | 1 => all_tie || !distances.contains(&Distance::Phb),
            2 => all_tie && distances.len() > 1,
            _ => false,
        }
    };
    if topology.nics.is_empty() || !gpus(topology).all(says_nothing) {
        return None;
    }
    let variable = nccl::TOPOLOGY_FILE;
    let message = format!("the PCI tree is flat, as in a virtual machine; {variable} can supply the real one");
    Some(Note::info(Code::FLAT_TOPOLOGY, message))
}
