//! The NUMA nodes and the cores. Any of these files may be missing, and a plan then goes by what the cards tell.

use super::cgroup;
use super::reader::Reader;
use crate::model::{Allowance, CpuSet, Home, NumaNode, Processors};
use crate::text::{decimal, visible};

const CPUS: &str = "/sys/devices/system/cpu";
const NODES: &str = "/sys/devices/system/node";
/// The most that a kernel can be built for.
const MOST_NODES: usize = 1024;

/// `homes` are those of the cards.
pub(crate) fn read(reader: &mut Reader, homes: &[Home]) -> (Processors, Allowance) {
    let nodes = numa_nodes(reader).unwrap_or_else(|| nodes_of_cards(homes));
    let known = CpuSet::union(nodes.iter().map(|node| &node.cpus).chain(homes.iter().map(|home| &home.cpus)));
    // A node file is for jobs other than the one that made it, so it holds no cgroup.
    let is_bound = reader.is_own_node() && reader.recording.is_none();
    let (cpus, memory) = if is_bound { (cgroup::cpus(reader), cgroup::memory(reader)) } else { (None, None) };
    let allowance = Allowance {
        cpus: cpus.or_else(|| list(reader, &format!("{CPUS}/online"))).unwrap_or(known),
        memory: memory
            .or_else(|| list(reader, &format!("{NODES}/has_memory")))
            .unwrap_or_else(|| nodes.iter().map(|node| node.id).collect()),
    };
    let mut cores = Vec::new();
    for node in &nodes {
        cores.extend(cores_of(reader, &node.cpus).unwrap_or_else(|| node.cpus.guess_cores()));
    }
    if nodes.is_empty() {
        cores = cores_of(reader, &allowance.cpus).unwrap_or_default();
    }
    (Processors { nodes, cores }, allowance)
}

/// What tells this run of the kernel from every other, whatever a container calls its host.
pub(crate) fn boot_id(reader: &mut Reader) -> Option<String> {
    let parse = |text: &str| (1..=64).contains(&text.len()).then(|| visible(text));
    reader.value("/proc/sys/kernel/random/boot_id", parse).ok()
}

fn list(reader: &mut Reader, path: &str) -> Option<CpuSet> {
    reader.value(path, CpuSet::parse).ok().filter(|set| !set.is_empty())
}

fn numa_nodes(reader: &mut Reader) -> Option<Vec<NumaNode>> {
    let mut nodes = Vec::new();
    for id in list(reader, &format!("{NODES}/online"))?.iter().take(MOST_NODES) {
        let cpus = list(reader, &format!("{NODES}/node{id}/cpulist")).unwrap_or_default();
        let row = |text: &str| text.split_ascii_whitespace().map(decimal).collect();
        // Distances are measured from CPUs, and a GPU's own memory can make dozens of nodes that have none.
        let distances =
            if cpus.is_empty() { None } else { reader.value(&format!("{NODES}/node{id}/distance"), row).ok() };
        nodes.push(NumaNode { id, cpus, distances: distances.unwrap_or_default() });
    }
    Some(nodes)
}

fn nodes_of_cards(homes: &[Home]) -> Vec<NumaNode> {
    let mut nodes: Vec<NumaNode> = Vec::new();
    for home in homes {
        let Some(id) = home.numa else { continue };
        if let Err(at) = nodes.binary_search_by_key(&id, |node| node.id) {
            nodes.insert(at, NumaNode { id, cpus: home.cpus.clone(), distances: Vec::new() });
        }
    }
    nodes
}

/// `None` unless the kernel names the siblings of them all.
fn cores_of(reader: &mut Reader, cpus: &CpuSet) -> Option<Vec<CpuSet>> {
    let (mut cores, mut seen) = (Vec::new(), CpuSet::default());
    for cpu in cpus.iter() {
        if !seen.contains(cpu) {
            let siblings = list(reader, &format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"))?;
            let core: CpuSet = siblings.iter().filter(|&other| cpus.contains(other) && !seen.contains(other)).collect();
            seen = CpuSet::union([&seen, &core]);
            cores.push(core);
        }
    }
    Some(cores)
}
