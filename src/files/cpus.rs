//! The NUMA nodes, sockets and cores. Any of these files may be missing, and a plan then goes by what the cards tell.

use std::collections::BTreeMap;

use super::reader::Reader;
use crate::model::{CpuSet, IdSet, Location, NodeSet, NumaNode};
use crate::text::{escaped, parse_decimal};

const CPUS: &str = "/sys/devices/system/cpu";
const NODES: &str = "/sys/devices/system/node";
/// The most that a kernel can be built for.
const MOST_NODES: usize = 1024;

pub(crate) fn online(reader: &mut Reader) -> Option<CpuSet> {
    list(reader, &format!("{CPUS}/online"))
}

/// The NUMA nodes that have memory.
pub(crate) fn with_memory(reader: &mut Reader) -> Option<NodeSet> {
    list(reader, &format!("{NODES}/has_memory"))
}

/// The CPUs that `isolcpus` names.
pub(crate) fn isolated(reader: &mut Reader) -> CpuSet {
    list(reader, &format!("{CPUS}/isolated")).unwrap_or_default()
}

/// The NUMA nodes that have memory but no CPUs. A node that stands for a device, which ACPI calls a generic
/// initiator, does not count, and nor does one whose CPUs are merely not `online`.
pub(crate) fn memory_only(reader: &mut Reader, nodes: &[NumaNode], with_memory: &NodeSet, online: &CpuSet) -> NodeSet {
    let found = nodes
        .iter()
        .filter(|node| node.cpus.is_empty())
        .map(|node| node.id)
        .collect::<NodeSet>()
        .intersection(with_memory);
    if found.is_empty() {
        return found;
    }
    let found = found.difference(&list(reader, &format!("{NODES}/has_generic_initiator")).unwrap_or_default());
    if found.is_empty() || list(reader, &format!("{CPUS}/present")).as_ref() == Some(online) {
        return found;
    }
    // An offline CPU leaves its node's `cpulist`, but keeps its link in the node's folder.
    found
        .iter()
        .filter(|id| reader.numbered(&format!("{NODES}/node{id}"), "cpu").unwrap_or_default().is_empty())
        .collect()
}

/// What tells this run of the kernel from every other, whatever a container calls its host.
pub(crate) fn boot_id(reader: &mut Reader) -> Option<String> {
    let parse = |text: &str| (1..=64).contains(&text.len()).then(|| escaped(text));
    reader.value("/proc/sys/kernel/random/boot_id", parse).ok()
}

fn list<Kind>(reader: &mut Reader, path: &str) -> Option<IdSet<Kind>> {
    reader.value(path, IdSet::parse).ok().filter(|set| !set.is_empty())
}

/// Where the kernel lists none, they are those that the `cards` are on.
pub(crate) fn numa_nodes(reader: &mut Reader, cards: &[Location]) -> Vec<NumaNode> {
    let Some(ids): Option<NodeSet> = list(reader, &format!("{NODES}/online")) else { return nodes_of_cards(cards) };
    let mut nodes = Vec::new();
    for id in ids.iter().take(MOST_NODES) {
        let cpus = list(reader, &format!("{NODES}/node{id}/cpulist")).unwrap_or_default();
        let row = |text: &str| text.split_ascii_whitespace().map(parse_decimal).collect();
        // Distances are measured from CPUs, and a GPU's own memory can make dozens of nodes that have none.
        let distances =
            if cpus.is_empty() { None } else { reader.value(&format!("{NODES}/node{id}/distance"), row).ok() };
        nodes.push(NumaNode { id, cpus, distances: distances.unwrap_or_default(), socket: None });
    }
    read_sockets(reader, &mut nodes);
    nodes
}

fn nodes_of_cards(cards: &[Location]) -> Vec<NumaNode> {
    let mut nodes: Vec<NumaNode> = Vec::new();
    for card in cards {
        let Some(id) = card.numa else { continue };
        if let Err(at) = nodes.binary_search_by_key(&id, |node| node.id) {
            nodes.insert(at, NumaNode { id, cpus: card.cpus.clone(), distances: Vec::new(), socket: None });
        }
    }
    nodes
}

/// One file for each socket. They are numbered as they are found.
fn read_sockets(reader: &mut Reader, nodes: &mut [NumaNode]) {
    let mut sockets: Vec<CpuSet> = Vec::new();
    for node in nodes {
        let Some(first) = node.cpus.iter().next() else { continue };
        if !sockets.iter().any(|cpus| cpus.contains(first)) {
            // The second is its name before Linux 5.3.
            let names = ["package_cpus_list", "core_siblings_list"];
            let found = names.iter().find_map(|name| list(reader, &format!("{CPUS}/cpu{first}/topology/{name}")));
            let Some(cpus) = found else { return };
            sockets.push(cpus);
        }
        node.socket = sockets.iter().position(|cpus| cpus.contains(first)).map(|at| at as u32);
    }
}

/// The threads of each core, node by node.
pub(crate) fn cores(reader: &mut Reader, nodes: &[NumaNode], online: &CpuSet) -> Option<Vec<CpuSet>> {
    let mut groups: Vec<&CpuSet> = nodes.iter().map(|node| &node.cpus).collect();
    if groups.is_empty() {
        groups.push(online);
    }
    let mut known = BTreeMap::new();
    let mut siblings = |cpu: u32| {
        let read = || list(reader, &format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"));
        known.entry(cpu).or_insert_with(read).clone()
    };
    like_the_first(&groups, &mut siblings).or_else(|| cut(&groups, siblings))
}

/// Nearly every node numbers all its cores' threads alike, so the first core's file does for hundreds. The last one's
/// tells of a processor with two kinds of core, and an offline thread keeps the pattern from coming out even.
fn like_the_first(groups: &[&CpuSet], mut siblings: impl FnMut(u32) -> Option<CpuSet>) -> Option<Vec<CpuSet>> {
    let first = groups.iter().find_map(|cpus| cpus.iter().next())?;
    let pattern = siblings(first)?;
    let cores = cut(groups, |cpu| pattern.iter().map(|thread| (thread + cpu).checked_sub(first)).collect())?;
    let last = cores.last()?;
    let are_whole = cores.iter().all(|core| core.len() == pattern.len());
    (are_whole && siblings(last.iter().next()?)? == *last).then_some(cores)
}

/// Cuts each group into cores. `None` unless `siblings` knows them all.
fn cut(groups: &[&CpuSet], mut siblings: impl FnMut(u32) -> Option<CpuSet>) -> Option<Vec<CpuSet>> {
    let mut cores = Vec::new();
    for &cpus in groups {
        let mut rest = cpus.clone();
        while let Some(cpu) = { rest.iter().next() } {
            let core = Some(siblings(cpu)?.intersection(&rest)).filter(|core| core.contains(cpu))?;
            rest = rest.difference(&core);
            cores.push(core);
        }
    }
    Some(cores)
}
