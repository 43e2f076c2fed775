//! Reads the node's NUMA nodes, sockets and cores from /sys/devices/system, for `topology`.
//!
//! Any of these files may be missing, as in some containers, so no function here returns an error. The fallback is what
//! the cards' own files say about their NUMA nodes and CPUs.

use std::collections::BTreeMap;

use super::reader::Reader;
use crate::model::{CpuSet, IdSet, Location, NodeSet, NumaNode};
use crate::text::{escaped, parse_decimal};

const CPUS: &str = "/sys/devices/system/cpu";
const NODES: &str = "/sys/devices/system/node";
/// The most NUMA nodes that Linux can be configured for.
const MAX_NUMA_NODES: usize = 1024;

/// Returns the online CPUs, or `None` if the kernel does not list them.
pub(crate) fn read_online_cpus(reader: &mut Reader) -> Option<CpuSet> {
    read_set(reader, &format!("{CPUS}/online"))
}

/// Returns the NUMA nodes that have memory, or `None` if the kernel does not list them.
pub(crate) fn read_nodes_with_memory(reader: &mut Reader) -> Option<NodeSet> {
    read_set(reader, &format!("{NODES}/has_memory"))
}

/// Returns the CPUs that the kernel parameter `isolcpus` isolates.
pub(crate) fn read_isolated_cpus(reader: &mut Reader) -> CpuSet {
    read_set(reader, &format!("{CPUS}/isolated")).unwrap_or_default()
}

/// Returns the NUMA nodes that have memory but no CPUs, such as nodes of high-bandwidth or CXL memory.
///
/// Two kinds of node are left out: a node that represents a device, which ACPI calls a generic initiator, and a node
/// whose CPUs are only offline.
pub(crate) fn read_memory_only_nodes(
    reader: &mut Reader,
    nodes: &[NumaNode],
    with_memory: &NodeSet,
    online: &CpuSet,
) -> NodeSet {
    let without_cpus: NodeSet = nodes.iter().filter(|node| node.cpus.is_empty()).map(|node| node.id).collect();
    let candidates = without_cpus.intersection(with_memory);
    if candidates.is_empty() {
        return candidates;
    }
    let device_initiators = read_set(reader, &format!("{NODES}/has_generic_initiator")).unwrap_or_default();
    let candidates = candidates.difference(&device_initiators);
    if candidates.is_empty() {
        return candidates;
    }
    let are_all_cpus_online = read_set(reader, &format!("{CPUS}/present")).as_ref() == Some(online);
    if are_all_cpus_online {
        return candidates;
    }
    // An offline CPU is removed from its NUMA node's `cpulist`, but keeps its `cpuN` link in the node's directory.
    let has_no_cpu_link =
        |id: &u32| reader.list_numbers(&format!("{NODES}/node{id}"), "cpu").unwrap_or_default().is_empty();
    candidates.iter().filter(has_no_cpu_link).collect()
}

/// Returns the kernel's random boot id. Unlike the host name, the boot id is the same in every container on a node, and
/// differs between nodes.
pub(crate) fn boot_id(reader: &mut Reader) -> Option<String> {
    let parse = |text: &str| (1..=64).contains(&text.len()).then(|| escaped(text));
    reader.read_value("/proc/sys/kernel/random/boot_id", parse).ok()
}

/// Reads a file that lists CPUs or NUMA nodes. Returns `None` on any error, and for an empty list.
fn read_set<Kind>(reader: &mut Reader, path: &str) -> Option<IdSet<Kind>> {
    reader.read_value(path, IdSet::parse).ok().filter(|set| !set.is_empty())
}

/// Returns the online NUMA nodes, in ascending order of id. If the kernel lists none, returns the NUMA nodes that
/// `cards` are on.
pub(crate) fn read_numa_nodes(reader: &mut Reader, cards: &[Location]) -> Vec<NumaNode> {
    let Some(ids): Option<NodeSet> = read_set(reader, &format!("{NODES}/online")) else { return nodes_of_cards(cards) };
    let mut nodes = Vec::new();
    for id in ids.iter().take(MAX_NUMA_NODES) {
        let cpus = read_set(reader, &format!("{NODES}/node{id}/cpulist")).unwrap_or_default();
        // Only distances from CPUs are needed, and GPU memory can add dozens of NUMA nodes that have no CPUs.
        let distances = if cpus.is_empty() {
            Vec::new()
        } else {
            let parse = |text: &str| text.split_ascii_whitespace().map(parse_decimal).collect();
            reader.read_value(&format!("{NODES}/node{id}/distance"), parse).unwrap_or_default()
        };
        nodes.push(NumaNode { id, cpus, distances, socket: None });
    }
    read_sockets(reader, &mut nodes);
    nodes
}

/// Returns the NUMA nodes that `cards` are on, each with the CPUs of its first card.
fn nodes_of_cards(cards: &[Location]) -> Vec<NumaNode> {
    let mut nodes: Vec<NumaNode> = Vec::new();
    for card in cards {
        let Some(id) = card.numa else { continue };
        if let Err(position) = nodes.binary_search_by_key(&id, |node| node.id) {
            nodes.insert(position, NumaNode { id, cpus: card.cpus.clone(), distances: Vec::new(), socket: None });
        }
    }
    nodes
}

/// Sets the socket of each NUMA node that has CPUs, reading one file for each socket. Sockets are numbered in the order
/// in which they are found. If a file is missing, the remaining NUMA nodes get no socket.
fn read_sockets(reader: &mut Reader, nodes: &mut [NumaNode]) {
    let mut sockets: Vec<CpuSet> = Vec::new();
    for node in nodes {
        let Some(first_cpu) = node.cpus.iter().next() else { continue };
        if !sockets.iter().any(|cpus| cpus.contains(first_cpu)) {
            // Before Linux 5.3, the file has only the second name.
            let names = ["package_cpus_list", "core_siblings_list"];
            let found =
                names.iter().find_map(|name| read_set(reader, &format!("{CPUS}/cpu{first_cpu}/topology/{name}")));
            let Some(cpus) = found else { return };
            sockets.push(cpus);
        }
        node.socket = sockets.iter().position(|cpus| cpus.contains(first_cpu)).map(|position| position as u32);
    }
}

/// Returns the hyperthreads of each core, ordered by NUMA node and then by CPU number. Returns `None` if the kernel
/// does not list the thread siblings. `online` is used only if `nodes` is empty.
pub(crate) fn read_cores(reader: &mut Reader, nodes: &[NumaNode], online: &CpuSet) -> Option<Vec<CpuSet>> {
    let mut groups: Vec<&CpuSet> = nodes.iter().map(|node| &node.cpus).collect();
    if groups.is_empty() {
        groups.push(online);
    }
    let mut cache = BTreeMap::new();
    let mut siblings = |cpu: u32| {
        let read = || read_set(reader, &format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"));
        cache.entry(cpu).or_insert_with(read).clone()
    };
    // Try the shortcut that reads two files. If it fails, read one file for each core.
    extrapolate_from_first_core(&groups, &mut siblings).or_else(|| split_into_cores(&groups, siblings))
}

/// Finds the cores by assuming that every core numbers its threads as the first core does, which is nearly always true.
///
/// Suppose that a node has the CPUs `0-127`, and that CPU 0's siblings are `0,64`. The cores are then assumed to be
/// `0,64`, `1,65` and so on, up to `63,127`. Two checks follow, and the result is `None` if either fails:
///
/// - Every core must have as many threads as the first. This fails if a thread is offline.
/// - CPU 63's siblings must really be `63,127`. This fails on a processor with two kinds of core.
fn extrapolate_from_first_core(
    groups: &[&CpuSet],
    mut siblings: impl FnMut(u32) -> Option<CpuSet>,
) -> Option<Vec<CpuSet>> {
    let first_cpu = groups.iter().find_map(|cpus| cpus.iter().next())?;
    let first_core = siblings(first_cpu)?;
    let assumed_siblings = |cpu: u32| first_core.iter().map(|thread| (thread + cpu).checked_sub(first_cpu)).collect();
    let cores = split_into_cores(groups, assumed_siblings)?;
    if cores.iter().any(|core| core.len() != first_core.len()) {
        return None;
    }
    let last_core = cores.last()?;
    let actual_last_core = siblings(last_core.iter().next()?)?;
    (actual_last_core == *last_core).then_some(cores)
}

/// Splits each group of CPUs into cores. `siblings` returns the threads of a CPU's core, including that CPU. The result
/// is `None` if `siblings` fails for any core.
fn split_into_cores(groups: &[&CpuSet], mut siblings: impl FnMut(u32) -> Option<CpuSet>) -> Option<Vec<CpuSet>> {
    let mut cores = Vec::new();
    for &cpus in groups {
        let mut remaining = cpus.clone();
        while !remaining.is_empty() {
            let cpu = remaining.iter().next()?;
            let core = siblings(cpu)?.intersection(&remaining);
            if !core.contains(cpu) {
                return None;
            }
            remaining = remaining.difference(&core);
            cores.push(core);
        }
    }
    Some(cores)
}
