//! docs/sites.md has a table of `visdev run` commands that replace HPC sites' wrapper scripts. This test runs each
//! command on a simulated node of that site, and compares the result with the wrapper's.

use std::process::{Child, Stdio};

use crate::support::{CHECKOUT, Node, build_library, cpu_set, outcome_of};

struct Site {
    /// The first cell of its row in the manual.
    wrapper: &'static str,
    machine: &'static str,
    env: &'static str,
    /// The CPU that the launcher binds each rank to.
    bound: &'static [u32],
    /// What the program prints.
    words: &'static str,
    /// What each rank's program must print.
    seen: &'static str,
    /// The CPUs and the NUMA nodes that each rank must be bound to, if any.
    cpus: &'static str,
    memory: &'static str,
}

const PLAIN: Site = Site {
    wrapper: "",
    machine: "",
    env: "",
    bound: &[0; 4],
    words: "$CUDA_VISIBLE_DEVICES",
    seen: "",
    cpus: "",
    memory: "",
};

const AURORA: Site = Site { machine: "aurora-pvc", bound: &[0; 12], words: "$ZE_AFFINITY_MASK", ..PLAIN };

const COMPOSITE: Site = Site { env: "HIERARCHY=COMPOSITE", ..AURORA };

const FRONTIER: Site = Site { machine: "tioga-mi250x", bound: &[0; 8], ..PLAIN };

const SITES: [Site; 21] = [
    Site {
        wrapper: "Aurora, `gpu_tile_compact.sh`",
        env: "HIERARCHY=COMPOSITE",
        seen: "0.0 0.1 1.0 1.1 2.0 2.1 3.0 3.1 4.0 4.1 5.0 5.1",
        ..AURORA
    },
    Site { wrapper: "Grid on Aurora", seen: "0.0 1.0 2.0 3.0 4.0 5.0 0.1 1.1 2.1 3.1 4.1 5.1", ..COMPOSITE },
    Site { wrapper: "the same, under FLAT", env: "HIERARCHY=FLAT", seen: "0 2 4 6 8 10 1 3 5 7 9 11", ..AURORA },
    Site {
        wrapper: "Grid's `compact4`",
        bound: &[0; 8],
        seen: "0.0 1.0 3.0 4.0 0.1 1.1 3.1 4.1",
        memory: "2 2 3 3 2 2 3 3",
        ..COMPOSITE
    },
    Site { wrapper: "Grid on a PVC workstation", bound: &[0; 2], seen: "0.0 0.1", ..COMPOSITE },
    Site { wrapper: "ALCF's script with an offset", bound: &[0; 6], seen: "3.0 3.1 4.0 4.1 5.0 5.1", ..COMPOSITE },
    Site {
        wrapper: "ALCF's script for 4 CCS",
        bound: &[0; 48],
        seen: "0.0 0.0 0.0 0.0 0.1 0.1 0.1 0.1 1.0 1.0 1.0 1.0 1.1 1.1 1.1 1.1 2.0 2.0 2.0 2.0 2.1 2.1 2.1 2.1 \
               3.0 3.0 3.0 3.0 3.1 3.1 3.1 3.1 4.0 4.0 4.0 4.0 4.1 4.1 4.1 4.1 5.0 5.0 5.0 5.0 5.1 5.1 5.1 5.1",
        ..COMPOSITE
    },
    Site {
        wrapper: "ALCF's recipe for HBM",
        seen: "0.0 0.1 1.0 1.1 2.0 2.1 3.0 3.1 4.0 4.1 5.0 5.1",
        memory: "2 2 2 2 2 2 3 3 3 3 3 3",
        ..COMPOSITE
    },
    Site { wrapper: "Polaris and Perlmutter", machine: "polaris-a100", seen: "3 2 1 0", ..PLAIN },
    Site {
        wrapper: "the same, on any node",
        machine: "polaris-a100",
        bound: &[0, 8, 16, 24],
        seen: "3 2 1 0",
        ..PLAIN
    },
    Site {
        wrapper: "LUMI, `select_gpu`",
        words: "$ROCR_VISIBLE_DEVICES",
        seen: "0 1 2 3 4 5 6 7",
        cpus: "48-55,112-119 56-63,120-127 16-23,80-87 24-31,88-95 0-7,64-71 8-15,72-79 32-39,96-103 40-47,104-111",
        ..FRONTIER
    },
    Site {
        wrapper: "LUMI's hybrid `mask_cpu`",
        words: "$ROCR_VISIBLE_DEVICES",
        seen: "0 1 2 3 4 5 6 7",
        cpus: "49-54 57-62 17-22 25-30 1-6 9-14 33-38 41-46",
        ..FRONTIER
    },
    Site {
        wrapper: "MILC on Frontier",
        words: "$ROCR_VISIBLE_DEVICES",
        seen: "0 1 2 3 4 5 6 7",
        cpus: "48-55 56-63 16-23 24-31 0-7 8-15 32-39 40-47",
        memory: "3 3 1 1 0 0 2 2",
        ..FRONTIER
    },
    Site {
        wrapper: "Grid on Frontier",
        words: "$HIP_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES",
        seen: "0 1 2 3 7 6 5 4",
        cpus: "48-55,112-119 56-63,120-127 16-23,80-87 24-31,88-95 40-47,104-111 32-39,96-103 8-15,72-79 0-7,64-71",
        memory: "3 3 1 1 2 2 0 0",
        ..FRONTIER
    },
    Site {
        wrapper: "CSCS on Alps",
        machine: "alps-gh200",
        seen: "0 1 2 3",
        cpus: "0-71 72-143 144-215 216-287",
        memory: "0 1 2 3",
        ..PLAIN
    },
    Site {
        wrapper: "Grid on Tursa and Vega",
        machine: "tursa-a100",
        words: "$CUDA_VISIBLE_DEVICES/$UCX_NET_DEVICES",
        seen: "0/mlx5_0:1 1/mlx5_1:1 2/mlx5_2:1 3/mlx5_3:1",
        memory: "0-1 2-3 4-5 6-7",
        ..PLAIN
    },
    Site {
        wrapper: "NVIDIA's `hpl.sh` on a DGX A100",
        machine: "dgx-a100",
        bound: &[0; 8],
        seen: "0 1 2 3 4 5 6 7",
        cpus: "32-47 48-63 0-15 16-31 96-111 112-127 64-79 80-95",
        memory: "2 3 0 1 6 7 4 5",
        ..PLAIN
    },
    Site {
        wrapper: "QUDA on a DGX-1",
        machine: "dgx1-v100",
        bound: &[0; 8],
        words: "$CUDA_VISIBLE_DEVICES/$UCX_NET_DEVICES",
        seen: "0,1,2,3,4,5,6,7/mlx5_0:1 0,1,2,3,4,5,6,7/mlx5_0:1 0,1,2,3,4,5,6,7/mlx5_1:1 0,1,2,3,4,5,6,7/mlx5_1:1 \
               0,1,2,3,4,5,6,7/mlx5_2:1 0,1,2,3,4,5,6,7/mlx5_2:1 0,1,2,3,4,5,6,7/mlx5_3:1 0,1,2,3,4,5,6,7/mlx5_3:1",
        cpus: "1-4 5-8 10-13 15-18 21-24 25-28 30-33 35-38",
        ..PLAIN
    },
    Site {
        wrapper: "UCX on a DGX-1",
        machine: "dgx1-v100",
        bound: &[0; 8],
        words: "$UCX_NET_DEVICES$CUDA_VISIBLE_DEVICES",
        seen: "mlx5_0:1 mlx5_0:1 mlx5_1:1 mlx5_1:1 mlx5_2:1 mlx5_2:1 mlx5_3:1 mlx5_3:1",
        ..PLAIN
    },
    Site {
        wrapper: "QUDA, Grid, Kokkos or a torchrun script",
        machine: "polaris-a100",
        bound: &[0, 8, 16, 24],
        seen: "3,2,1,0 3,2,1,0 3,2,1,0 3,2,1,0",
        ..PLAIN
    },
    Site { wrapper: "any that logs", machine: "polaris-a100", seen: "0 1 2 3", ..PLAIN },
];

fn mpi_manual() -> String {
    std::fs::read_to_string(format!("{CHECKOUT}/docs/sites.md")).unwrap()
}

/// The first cell of each row, and the words between `visdev` and the program.
fn lines() -> Vec<(String, String)> {
    let row = |line: &str| {
        let (wrapper, rest) = line.strip_prefix("| ")?.split_once(" | ")?;
        Some((wrapper.into(), rest.split_once("`visdev ")?.1.strip_suffix(" ./app` |")?.replace('\'', "")))
    };
    mpi_manual().lines().filter_map(row).collect()
}

/// The numbers that each rank was bound to, as tests/c/many_cpus.c prints them.
fn expected_binding(what: &str, lists: &str, rank: usize) -> String {
    let Some(list) = lists.split_whitespace().nth(rank) else { return String::new() };
    cpu_set(list).iter().fold(what.to_owned(), |line, number| format!("{line} {number}")) + "\n"
}

#[test]
fn each_line_does_what_its_wrapper_did() {
    let lines = lines();
    assert_eq!(Vec::from_iter(lines.iter().map(|(wrapper, _)| wrapper)), SITES.map(|site| site.wrapper));
    for (site, (_, line)) in SITES.iter().zip(lines) {
        let node = Node::named(site.machine);
        let start = |(rank, cpu)| {
            let env = format!("PALS_LOCAL_RANKID={rank}|PALS_LOCAL_SIZE={}|BOUND={cpu}|{}", site.bound.len(), site.env);
            let mut run = node.visdev(&line.replace("run ", "run --meet-timeout 60 "), &env);
            run.env("LD_PRELOAD", build_library("many_cpus.c", "many_cpus.so")).env("VISDEV_MEETING", node.root());
            run.args(["sh", "-c", &format!("echo {}", site.words)]);
            run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        let ranks: Vec<Child> = site.bound.iter().enumerate().map(start).collect();
        for (rank, outcome) in ranks.into_iter().map(outcome_of).enumerate() {
            assert_eq!(outcome.err.lines().count(), usize::from(line.contains("--verbose")), "{line}: {}", outcome.err);
            let seen = site.seen.split(' ').nth(rank).unwrap();
            let (cpus, memory) =
                (expected_binding("cpus", site.cpus, rank), expected_binding("memory", site.memory, rank));
            assert_eq!(outcome.ok(), format!("{cpus}{memory}{seen}\n"), "rank {rank} of {line}");
        }
    }
}
