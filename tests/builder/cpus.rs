//! Writes the sysfs files of CPUs and NUMA nodes.

use super::machine::NumaNode;
use super::tree::Tree;

/// Parses a CPU list such as `0-7,64-71`.
fn numbers(list: &str) -> impl Iterator<Item = usize> {
    list.split_terminator(',').flat_map(|span| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        first.parse().unwrap()..=last.parse().unwrap()
    })
}

/// Converts a CPU list to the kernel's mask format: 32-bit words in hexadecimal, the highest word first.
pub fn mask(list: &str) -> String {
    let mut words = vec![0u32; 1 + numbers(list).max().unwrap_or(0) / 32];
    for cpu in numbers(list) {
        words[cpu / 32] |= 1 << (cpu % 32);
    }
    words.iter().rev().map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(",")
}

/// Writes the NUMA nodes and their CPUs, and returns the list of all CPUs, such as `0-127`.
pub fn write_numa_nodes(tree: &Tree, nodes: &[NumaNode]) -> String {
    let every_cpu = format!("0-{}", nodes.iter().flat_map(|node| numbers(&node.cpus)).max().unwrap());
    let online: Vec<String> = nodes.iter().map(|node| node.node.to_string()).collect();
    tree.write_in("sys/devices/system", &[("cpu/online", &every_cpu), ("node/online", &online.join(","))]);
    for numa @ NumaNode { node, cpus, .. } in nodes {
        let folder = format!("sys/devices/system/node/node{node}");
        tree.write_in(&folder, &[("cpulist", cpus), ("cpumap", &mask(cpus))]);
        if let Some(distances) = &numa.distances {
            tree.write(&format!("{folder}/distance"), distances);
        }
        let Some(socket) = numa.socket else { continue };
        let on_socket = nodes.iter().filter(|other| other.socket == numa.socket).flat_map(|other| numbers(&other.cpus));
        let package = list(on_socket.collect());
        for core in cores(numa) {
            let siblings = list(core.clone());
            for cpu in core {
                tree.write_in(
                    &format!("sys/devices/system/cpu/cpu{cpu}/topology"),
                    &[
                        ("physical_package_id", &socket),
                        ("package_cpus_list", &package),
                        ("thread_siblings_list", &siblings),
                    ],
                );
            }
        }
    }
    every_cpu
}

/// Returns the hyperthreads of each of the NUMA node's cores.
fn cores(node: &NumaNode) -> Vec<Vec<usize>> {
    match node.cpus.split_once(',') {
        Some((first, second)) => numbers(first).zip(numbers(second)).map(|(one, other)| vec![one, other]).collect(),
        None => numbers(&node.cpus).collect::<Vec<_>>().chunks(node.threads.unwrap_or(1)).map(<[_]>::to_vec).collect(),
    }
}

/// Formats CPUs as the kernel does, such as `0-7,64-71`.
fn list(mut cpus: Vec<usize>) -> String {
    cpus.sort_unstable();
    let span = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    cpus.chunk_by(|a, b| a + 1 == *b).map(span).collect::<Vec<_>>().join(",")
}
