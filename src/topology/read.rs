//! Reads a [`Topology`] from the kernel's files. `List::topology` calls [`read`] on first use.
//!
//! A virtual machine often hides the host's PCIe switches, and shows every device directly on a root bus. Such a PCI
//! tree is called *flat*, and does not tell which NIC is near which GPU. Cloud providers describe the real tree in an
//! XML file for NCCL, and this module then takes the locations from that file.

use super::nics::{mark_fit_by_kind, mark_fit_by_name};
use super::{CardPart, Topology};
use crate::backend::Context;
use crate::files::nccl::TopologyFile;
use crate::files::{Reader, cpus, nccl, nic, pci};
use crate::model::{Code, CpuSet, Distance, Env, ErrorKind, Location, Nic, Node, Note};

/// Reads the node's topology. `nic_filter` is the user's regular expression for the names of the NICs to use.
///
/// This function does not fail. It records any problem in the topology's `warnings`, `nic_notes` or `nic_error`.
pub(crate) fn read(reader: &mut Reader, context: Context, nic_filter: Option<&str>) -> Topology {
    let mut topology = Topology {
        devices: list_devices(context),
        cards: read_card_locations(reader, context.node),
        ..Topology::default()
    };
    read_cpus(reader, &mut topology);

    topology.nics = nic::read_nics(reader, &mut topology.nic_notes);
    if let Some(filter) = nic_filter {
        topology.nic_error = mark_fit_by_name(&mut topology.nics, filter).err();
    } else {
        mark_fit_by_kind(&mut topology.nics);
        if (context.backend.may_have_management_nics)(context.node) {
            exclude_nvlink_management_nics(reader, &mut topology.nics);
        }
    }

    if !topology.devices.is_empty() && !does_any_gpu_share_switch_with_nic(&topology) {
        read_topology_file(reader, context.env, &mut topology);
    }
    topology.nic_pools = topology.find_nic_pools();

    let io_error = reader.take_io_error_note();
    topology.had_io_error = io_error.is_some();
    topology.warnings.extend(io_error);
    topology
}

/// Returns the value of `Topology::devices`: each part of each of the vendor's cards, or the card if it has no parts.
///
/// Cards that the driver excludes are left out. Integrated GPUs are left out too, if there is a discrete GPU.
fn list_devices(Context { backend, node, .. }: Context) -> Vec<CardPart> {
    let mut cards: Vec<usize> = Vec::new();
    for (position, card) in node.cards.iter().enumerate() {
        if backend.vendor.is_none_or(|vendor| card.vendor == vendor) && !card.is_excluded {
            cards.push(position);
        }
    }
    let is_discrete = |&card: &usize| !node.is_integrated(&node.cards[card]);
    if cards.iter().any(is_discrete) {
        cards.retain(is_discrete);
    }
    let mut devices = Vec::new();
    for card in cards {
        match &node.cards[card].parts[..] {
            [] => devices.push(CardPart { card, part: None }),
            parts => devices.extend(parts.iter().map(|&part| CardPart { card, part: Some(part) })),
        }
    }
    devices
}

/// Returns the location of every card, including its path through the PCI bridges.
///
/// The query has already read the NUMA nodes and the CPUs of the visible cards, so only the hidden cards need those.
fn read_card_locations(reader: &mut Reader, node: &Node) -> Vec<Location> {
    let mut locations: Vec<Location> = Vec::new();
    for card in &node.cards {
        let location = match &card.location {
            Some(location) => location.clone(),
            None => pci::read_location(reader, card.pci, node.locations().chain(&locations), &mut Vec::new()),
        };
        locations.push(Location { pci_path: nic::read_pci_path(reader, card.pci), ..location });
    }
    locations
}

/// Fills in the topology's CPUs, cores and NUMA nodes. Where a file is missing, the value is inferred from the others.
fn read_cpus(reader: &mut Reader, topology: &mut Topology) {
    let nodes = cpus::read_numa_nodes(reader, &topology.cards);
    let card_cpus = topology.cards.iter().map(|card| &card.cpus);
    let known_cpus = CpuSet::union(nodes.iter().map(|node| &node.cpus).chain(card_cpus));
    topology.online = cpus::read_online_cpus(reader).unwrap_or(known_cpus);
    topology.memory =
        cpus::read_nodes_with_memory(reader).unwrap_or_else(|| nodes.iter().map(|node| node.id).collect());
    topology.memory_only = cpus::read_memory_only_nodes(reader, &nodes, &topology.memory, &topology.online);
    topology.isolated = cpus::read_isolated_cpus(reader);
    let cores = cpus::read_cores(reader, &nodes, &topology.online);
    topology.are_cores_guessed = cores.is_none();
    topology.cores = cores.unwrap_or_else(|| nodes.iter().flat_map(|node| node.cpus.guess_cores()).collect());
    topology.numa_nodes = nodes;
}

/// Marks as unfit the NICs that only manage the NVLink switches, as some do on B200 boards.
///
/// Reading the file that identifies such a NIC takes milliseconds, so only fit NICs are checked. Excluding a NIC can
/// make another kind of NIC the fabric, so the loop goes on until every NIC that is fit has been checked.
fn exclude_nvlink_management_nics(reader: &mut Reader, nics: &mut [Nic]) {
    let mut is_checked = vec![false; nics.len()];
    while let Some(position) = (0..nics.len()).find(|&position| nics[position].is_eligible && !is_checked[position]) {
        is_checked[position] = true;
        nics[position].manages_nvlink = nic::manages_nvlink(reader, &nics[position]);
        mark_fit_by_kind(nics);
    }
}

/// Returns the location of each entry of `Topology::devices`.
fn gpu_locations(topology: &Topology) -> impl Iterator<Item = &Location> {
    topology.devices.iter().map(|device| &topology.cards[device.card])
}

/// Returns whether some GPU and some NIC are under the same PCIe switch. If not, the switches may be hidden.
fn does_any_gpu_share_switch_with_nic(topology: &Topology) -> bool {
    gpu_locations(topology).any(|gpu| topology.nics.iter().any(|nic| gpu.distance(&nic.location) < Distance::Phb))
}

/// Corrects the locations from NCCL's topology file. If there is no file, adds a note if the PCI tree looks flat.
fn read_topology_file(reader: &mut Reader, env: &Env, topology: &mut Topology) {
    match nccl::read_topology_file(reader, env) {
        Ok(Some(file)) => apply_topology_file(topology, &file),
        Ok(None) => {
            if is_tree_flat(topology) {
                let variable = nccl::TOPOLOGY_FILE_VARIABLE;
                let message = format!(
                    "the PCI tree is flat, as in a virtual machine; set {variable} to a file that describes the \
                         real tree"
                );
                topology.nic_notes.push(Note::info(Code::FLAT_TOPOLOGY, message));
            }
        }
        Err(error) => {
            let message = format!("{error}, so distances come from the kernel");
            topology.warnings.push(Note::warning(Code::FLAT_TOPOLOGY, message));
            // Do as NCCL does, which goes on without a file that it cannot open, but stops at a malformed one.
            if error.kind() != ErrorKind::NotFound {
                topology.nic_error.get_or_insert(error);
            }
        }
    }
}

/// Gives each card and NIC that the file lists the file's PCI path, NUMA node and CPUs, and adds a note about that.
fn apply_topology_file(topology: &mut Topology, file: &TopologyFile) {
    let nic_locations = topology.nics.iter_mut().map(|nic| &mut nic.location);
    for location in topology.cards.iter_mut().chain(nic_locations) {
        let Some(listed) = file.devices.iter().find(|listed| listed.pci == location.pci) else { continue };
        location.pci_path_from_file = Some(listed.pci_path.clone());
        let Some(numa) = listed.numa else { continue };
        location.numa = Some(numa);

        // Take the NUMA node's CPUs from the file, or else from the kernel.
        let kernel_cpus = topology.numa_nodes.iter().find(|node| node.id == numa).map(|node| &node.cpus);
        let mut candidates = cpus_in_file(file, numa).into_iter().chain(kernel_cpus);
        if let Some(cpus) = candidates.find(|cpus| !cpus.is_empty()) {
            location.cpus = cpus.clone();
        }
    }
    let path = &file.path;
    let note = if gpu_locations(topology).any(|gpu| gpu.pci_path_from_file.is_some()) {
        Note::info(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, so distances come from {path}"))
    } else {
        Note::warning(Code::FLAT_TOPOLOGY, format!("the PCI tree is flat, and {path} lists none of these GPUs"))
    };
    topology.nic_notes.push(note);
}

/// Returns the CPUs that the file gives for a NUMA node. Some files repeat one CPU mask for all their NUMA nodes, so a
/// mask that another NUMA node also has is ignored.
fn cpus_in_file(file: &TopologyFile, numa: u32) -> Option<&CpuSet> {
    let is_repeated = |cpus: &CpuSet| file.cpus.iter().any(|(other, other_cpus)| *other != numa && other_cpus == cpus);
    file.cpus.iter().find(|(id, cpus)| *id == numa && !is_repeated(cpus)).map(|(_, cpus)| cpus)
}

/// Returns whether the node has NICs, and its PCI tree does not help any GPU to choose among them.
fn is_tree_flat(topology: &Topology) -> bool {
    let is_flat_for = |gpu: &Location| {
        let distances: Vec<Distance> = topology.nics.iter().map(|nic| gpu.distance(&nic.location)).collect();
        let are_all_equal = distances.windows(2).all(|pair| pair[0] == pair[1]);
        match gpu.pci_path.len() {
            // The GPU's path is unknown, or the GPU is directly on a root bus. The tree still helps if only some of
            // the NICs are on that same root bus, as on AWS's p4d.
            0 | 1 => are_all_equal || !distances.contains(&Distance::Phb),
            // The GPU has a root port of its own. Real nodes are built like that too, so the tree counts as flat only
            // if there are several NICs and nothing tells them apart.
            2 => are_all_equal && distances.len() > 1,
            // The GPU is behind a switch.
            _ => false,
        }
    };
    !topology.nics.is_empty() && gpu_locations(topology).all(is_flat_for)
}
