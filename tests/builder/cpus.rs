//! CPUs and NUMA nodes.

use super::machine::NumaNode;
use super::tree::Tree;

/// The numbers in a list such as `0-7,64-71`.
fn numbers(list: &str) -> impl Iterator<Item = usize> {
    list.split_terminator(',').flat_map(|span| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        first.parse().unwrap()..=last.parse().unwrap()
    })
}

/// The list as the kernel's mask of 32-bit words, the highest first.
pub fn mask(list: &str) -> String {
    let mut words = vec![0u32; 1 + numbers(list).max().unwrap_or(0) / 32];
    for cpu in numbers(list) {
        words[cpu / 32] |= 1 << (cpu % 32);
    }
    words.iter().rev().map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(",")
}

/// Returns the list of all CPUs.
pub fn write_numa_nodes(tree: &Tree, nodes: &[NumaNode]) -> String {
    let every_cpu = format!("0-{}", nodes.iter().flat_map(|node| numbers(&node.cpus)).max().unwrap());
    let online: Vec<String> = nodes.iter().map(|node| node.node.to_string()).collect();
    tree.write_in("sys/devices/system", &[("cpu/online", &every_cpu), ("node/online", &online.join(","))]);
    for NumaNode { node, cpus } in nodes {
        tree.write_in(&format!("sys/devices/system/node/node{node}"), &[("cpulist", cpus), ("cpumap", &mask(cpus))]);
    }
    every_cpu
}
