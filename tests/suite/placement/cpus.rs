//! Tests which CPUs and which NUMA nodes' memory each rank gets: first on models of real nodes, and then on random
//! nodes.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use visdev::{Pick, PickOptions, Query};

use crate::builder::machine::{Machine, NumaNode};
use crate::support::{
    CHECKOUT, Finish, Node, a100, check_property, cpu_set, field_values, joined_output, pci_function, planned_devices,
    planned_ranks, visdev,
};

fn cpus(node: &Node, flags: &str, env: &str) -> String {
    field_values(&planned_ranks(node, flags, env), "cpus")
}

fn memory(node: &Node, flags: &str) -> String {
    field_values(&planned_ranks(node, flags, ""), "memory").replace(['[', ']'], "")
}

#[test]
fn numa_nodes_with_no_gpu_go_to_the_ranks_of_their_socket() {
    let node = Node::named("dgx-a100");
    assert_eq!(memory(&node, "--ranks 8"), "2 3 0 1 6 7 4 5");
    assert_eq!(cpus(&node, "--ranks 1", "CUDA=0"), "32-47,160-175");
    assert_eq!(memory(&node, "--ranks 2 --devices-per-rank 4"), "0,1,2,3 4,5,6,7");
}

#[test]
fn spread_goes_by_sockets_first() {
    let node = Shape { sockets: 2, nodes_each: 2, cores_each: 4, has_smt: false, homes: vec![0, 1, 2, 3] }.node();
    assert_eq!(planned_devices(&node, "--ranks 2 --policy spread", ""), "0 2");
}

#[test]
fn cores_and_threads_can_be_chosen() {
    let node = Node::named("tioga-mi250x");
    assert_eq!(cpus(&node, "--ranks 2 --no-smt", ""), "48-55 56-63");
    assert_eq!(cpus(&node, "--ranks 2 --cores-per-rank 2", ""), "48-49,112-113 56-57,120-121");
    assert_eq!(cpus(&node, "--ranks 2 --cpus 3,70;9-10", ""), "3,70 9-10");
    assert_eq!(cpus(&Node::named("lassen-power9-v100"), "--ranks 1 --no-smt --cores-per-rank 3", ""), "0,4,8");
    let pick = node.list("").pick(&PickOptions::new().cores_per_rank(3).no_smt(true)).unwrap();
    assert_eq!(pick.cpus(), Some("48-50"));
}

#[test]
fn what_the_node_cannot_give_is_an_error_that_starts_nothing() {
    let node = Node::named("tioga-mi250x");
    for (flags, cause) in [
        ("--cores-per-rank 65", "asks for 65 cores, but the job has only 64"),
        ("--cores-per-rank 0", "at least one core"),
        ("--cpus 120-129", "names `128-129`, but this node has only `0-127`"),
        ("--hbm", "every NUMA node here has CPUs"),
    ] {
        node.run(flags, "echo started", "").finish().fails(2, cause);
        node.visdev(&format!("plan --ranks 1 {flags}"), "").finish().fails(2, cause);
    }
    for outcome in node.job("--cores-per-rank 22", "echo started", &[""; 3]) {
        outcome.fails(2, "3 ranks ask for 66 in all, and the job has only 64");
    }
}

#[test]
fn a_gpus_share_does_not_depend_on_the_other_ranks_but_a_request_overrides_it() {
    let node = Node::named("tioga-mi250x");
    for flags in ["--ranks 1", "--ranks 4 --policy spread", "--ranks 8"] {
        assert_starts_with!(cpus(&node, flags, ""), "48-55,112-119", "{flags}");
    }
    assert_starts_with!(cpus(&node, "--ranks 4 --policy spread --cores-per-rank 16", ""), "48-63,112-127 ");
    let (_first, second) = (node.hold("", ""), node.run("", "echo $VISDEV_CPUS", "").finish());
    assert_eq!(second.ok(), "56-63,120-127\n");
}

#[test]
fn a_core_that_is_kept_for_the_system_moves_no_rank_off_its_numa_node() {
    let node = Node::named("dgx-a100");
    node.write("sys/devices/system/cpu/online", "1-127,129-255");
    assert_eq!(memory(&node, "--ranks 1 --devices 7"), "5");
    assert_eq!(node.run("", "echo $VISDEV_NUMA", "CUDA=7").finish().ok(), "5\n");
}

#[test]
fn a_rank_that_must_span_numa_nodes_is_warned_where_cray_mpich_would_abort() {
    let node = Node::named("tioga-mi250x");
    node.write("sys/devices/system/cpu/online", "1-7,9-15,17-23,25-31,33-39,41-47,49-55,57-63");
    let run =
        |flags: &str| node.run(&format!("--dry-run {flags}"), "true", "MPICH_OFI_NIC_POLICY=NUMA|ROCR=0").finish();
    assert_not_contains!(run("--bind-cpus").err, "spans-numa-nodes");
    assert_contains!(run("--bind-cpus").ok(), "--physcpubind=49-55 ");
    assert_contains!(run("--cores-per-rank 15").err, "warning[spans-numa-nodes]");
}

#[test]
fn isolated_cpus_are_given_only_if_they_are_named_or_all_that_is_left() {
    let node = Node::named("dgx1-v100");
    node.write("sys/devices/system/cpu/isolated", "10-19,50-59");
    let given = cpu_set(&cpus(&node, "--ranks 8", "").replace(' ', ","));
    assert!(given.iter().all(|cpu| !(10..20).contains(&(cpu % 40))), "an isolated CPU is in {given:?}");
    assert_eq!(cpus(&node, "--ranks 1 --cpus 10-19", ""), "10-19");
    node.write("sys/devices/system/cpu/online", "10-13");
    assert_eq!(cpus(&node, "--ranks 1", "CUDA=0"), "10-13");
}

#[test]
fn options_that_choose_cpus_or_memory_imply_the_binding() {
    let node = Node::named("aurora-pvc");
    let script = |flags: &str, env: &str| node.run(&format!("--dry-run {flags}"), "true", env).finish().ok();
    assert_contains!(script("--cores-per-rank 1", ""), "--physcpubind");
    assert_contains!(script("--no-smt", ""), "--physcpubind");
    assert_contains!(script("--hbm", ""), "--membind=2");
    assert_contains!(script("--hbm --bind-memory=preferred", ""), "--preferred=2");
    assert_not_contains!(script("", "SLURM_THREADS_PER_CORE=1|SLURM_CPUS_PER_TASK=2"), "numactl");
}

#[test]
fn a_small_job_keeps_all_its_cores() {
    let node = Node::named("dgx1-v100");
    node.write("sys/devices/system/cpu/online", "0-9,40-49");
    assert_eq!(node.run("", "echo $VISDEV_CPUS", "CUDA=0").finish().ok(), "0-9,40-49\n");
}

#[test]
fn ranks_that_share_a_gpu_get_cpus_of_their_own() {
    let node = Node::named("tioga-mi250x");
    let given = joined_output(node.job("--share", "echo $VISDEV_CPUS", &["ROCR=0", "ROCR=0", "ROCR=1", "ROCR=1"]));
    assert_eq!(given, "48-51,112-115 52-55,116-119 56-59,120-123 60-63,124-127");
    let threads = cpus(&node, "--ranks 128 --share", "");
    assert_eq!(threads.split(' ').map(|cpu| cpu.parse::<u32>().unwrap()).collect::<BTreeSet<_>>().len(), 128);
}

#[test]
fn high_bandwidth_memory_is_the_nearest_and_never_a_gpus() {
    let aurora = Node::named("aurora-pvc");
    assert_eq!(memory(&aurora, "--ranks 12 --hbm"), "2 2 2 2 2 2 3 3 3 3 3 3");
    assert_eq!(aurora.list("").pick(&PickOptions::new().hbm(true)).unwrap().memory(), [2]);
    let refused = |node: &Node, cause| node.visdev("plan --ranks 1 --hbm", "").finish().fails(2, cause);
    refused(
        Node::named("aurora-pvc")
            .make("sys/devices/system/node/node2/cpu300")
            .make("sys/devices/system/node/node3/cpu301"),
        "offline CPUs",
    );
    refused(&Node::named("alps-gh200"), "a GPU's own memory");
    refused(aurora.write("sys/devices/system/node/has_generic_initiator", "2-3"), "a GPU's own memory");
    refused(aurora.remove("sys/devices/system/node/node0/distance"), "do not show the NUMA distances");
}

#[test]
fn what_an_old_node_file_lacks_is_not_made_up() {
    for file in ["node-format-1.json", "node-1.1.0.json"] {
        let plan =
            |flags: &str| visdev(&format!("plan --ranks 1 {flags} --node {CHECKOUT}/tests/data/{file}"), "").finish();
        assert_not_contains!(plan("--svg").ok(), "socket");
        assert_contains!(plan("--no-smt").err, "warning[cores-unknown]");
        plan("--hbm").fails(2, "no high-bandwidth memory");
    }
    // With no sockets, a NUMA node that has no GPU is near none.
    let node = Node::named("dgx-a100");
    let mut capture = node.visdev("capture", "").finish().json();
    let replayed = |capture: &serde_json::Value| {
        let file = node.write("node.json", capture).path("node.json");
        field_values(&visdev("plan --json --ranks 4 --node", "").arg(file).finish().json()["ranks"], "memory")
    };
    assert_eq!(replayed(&capture), "[2] [3] [0] [1]");
    capture["files"].as_object_mut().unwrap().retain(|path, _| !path.ends_with("package_cpus_list"));
    assert_eq!(replayed(&capture), "[3] [3] [1] [1]");
}

#[derive(Debug)]
struct Shape {
    sockets: u32,
    nodes_each: u32,
    cores_each: u32,
    has_smt: bool,
    /// The NUMA node of each GPU.
    homes: Vec<u32>,
}

impl Shape {
    fn cores(&self) -> u32 {
        self.sockets * self.nodes_each * self.cores_each
    }

    fn is_whole_node(&self, pool: &BTreeSet<u32>) -> bool {
        4 * self.cores_of(pool).len() >= 3 * self.cores() as usize
    }

    fn cores_of(&self, cpus: &BTreeSet<u32>) -> BTreeSet<u32> {
        cpus.iter().map(|cpu| cpu % self.cores()).collect()
    }

    /// A node whose job has the cores in the mask `allowed`, or all, with the job's CPUs.
    fn node_with_pool(&self, allowed: u64) -> (Node, BTreeSet<u32>) {
        let (node, threads) = (self.node(), 0..self.cores() * (1 + u32::from(self.has_smt)));
        let mut pool: BTreeSet<u32> = threads.clone().filter(|cpu| allowed >> (cpu % self.cores()) & 1 == 1).collect();
        if pool.is_empty() {
            pool = threads.collect();
        }
        node.write("sys/devices/system/cpu/online", pool.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        (node, pool)
    }

    fn node(&self) -> Node {
        let (nodes, socket) = (0..self.sockets * self.nodes_each, |node| node / self.nodes_each);
        let numa = |node: u32| {
            let range =
                |offset| format!("{}-{}", offset + node * self.cores_each, offset + (node + 1) * self.cores_each - 1);
            let distance = |to| {
                if to == node {
                    "10"
                } else if socket(to) == socket(node) {
                    "12"
                } else {
                    "32"
                }
            };
            NumaNode {
                node: node as i32,
                cpus: if self.has_smt { format!("{},{}", range(0), range(self.cores())) } else { range(0) },
                socket: Some(socket(node)),
                distances: Some(nodes.clone().map(distance).collect::<Vec<_>>().join(" ")),
                threads: None,
            }
        };
        let gpu = |(&home, card): (&u32, u32)| {
            a100(card, pci_function(&format!("pci0000:00/{}", Node::pci(card)), home as i32))
        };
        let devices = self.homes.iter().zip(0..).map(gpu).collect();
        Node::from_machine(&Machine { devices, numa: nodes.clone().map(numa).collect(), ..Machine::default() })
    }
}

fn shapes() -> impl Strategy<Value = Shape> {
    (1..3u32, 1..4u32, 2..6u32, any::<bool>()).prop_flat_map(|(sockets, nodes_each, cores_each, has_smt)| {
        let homes = prop::collection::vec(0..sockets * nodes_each, 1..6);
        homes.prop_map(move |homes| Shape { sockets, nodes_each, cores_each, has_smt, homes })
    })
}

/// The CPUs of each rank of a step that has these cards.
fn cpus_of_step(node: &Node, cards: &[usize], ranks: u32) -> Vec<BTreeSet<u32>> {
    let mask = cards.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
    let list = Query::new().root(node.root()).env([("CUDA_VISIBLE_DEVICES", mask)]).run().unwrap();
    let plan = list.plan(ranks, &PickOptions::new().share(true)).unwrap();
    plan.picks().iter().map(|pick: &Pick| cpu_set(pick.cpus().unwrap())).collect()
}

#[test]
fn no_cpu_is_given_twice_while_one_is_left_and_none_lies_outside_the_job() {
    check_property(400, (shapes(), any::<u64>(), any::<u8>(), 1..14u32), |(shape, allowed, seen, ranks)| {
        let (node, threads) = (shape.node(), shape.cores() * (1 + u32::from(shape.has_smt)));
        let mut job: BTreeSet<u32> = (0..threads).filter(|cpu| allowed >> cpu & 1 == 1).collect();
        if job.is_empty() || allowed >> 62 == 0 {
            job = (0..threads).collect();
        }
        // On a root the online CPUs stand for the cgroup's.
        node.write("sys/devices/system/cpu/online", job.iter().map(u32::to_string).collect::<Vec<_>>().join(","));
        let cards: Vec<usize> = (0..shape.homes.len()).filter(|card| *card == 0 || seen >> card & 1 == 1).collect();

        let given = cpus_of_step(&node, &cards, ranks);
        let all: BTreeSet<u32> = given.iter().flatten().copied().collect();
        assert!(all.is_subset(&job), "{given:?}");
        if given.iter().map(BTreeSet::len).sum::<usize>() > all.len() {
            assert!(ranks as usize > all.len(), "{given:?}");
            // On a whole node, the GPUs that the step does not use keep their shares.
            let owns_all = !shape.is_whole_node(&job);
            assert!(!owns_all || ranks as usize > job.len(), "{given:?}");
        }
    });
}

#[test]
fn two_steps_on_different_gpus_get_different_cores() {
    let checked = Cell::new(0);
    check_property(300, (shapes(), any::<u8>(), [1..6u32, 1..6u32]), |(shape, split, ranks)| {
        let (one, other): (Vec<usize>, Vec<usize>) = (0..shape.homes.len()).partition(|card| split >> card & 1 == 1);
        let is_crowded = |home| shape.homes.iter().filter(|other| *other == home).count() > shape.cores_each as usize;
        if one.is_empty() || other.is_empty() || shape.homes.iter().any(is_crowded) {
            return;
        }
        checked.set(checked.get() + 1);
        let node = shape.node();
        let cores = |cards: &[usize], ranks| -> BTreeSet<u32> {
            cpus_of_step(&node, cards, ranks).iter().flatten().map(|cpu| cpu % shape.cores()).collect()
        };
        let (first, second) = (cores(&one, ranks[0]), cores(&other, ranks[1]));
        assert!(first.is_disjoint(&second), "{first:?} {second:?}");
    });
    assert_ne!(checked.get(), 0, "no random node had room for two steps");
}

#[test]
fn programs_on_different_gpus_of_a_whole_node_get_different_cpus_of_the_pool() {
    check_property(300, (shapes(), [any::<u64>(); 3]), |(shape, [one, other, third])| {
        let (node, pool) = shape.node_with_pool(one | other | third);
        let given: Vec<BTreeSet<u32>> =
            (0..shape.homes.len()).map(|card| cpus_of_step(&node, &[card], 1).remove(0)).collect();
        for cpus in &given {
            assert!(!cpus.is_empty(), "a program has no CPU: {given:?}");
            assert!(cpus.is_subset(&pool), "{cpus:?} is not within {pool:?}");
        }
        if shape.is_whole_node(&pool) && pool.len() >= given.len() {
            let all: BTreeSet<u32> = given.iter().flatten().copied().collect();
            assert_eq!(given.iter().map(BTreeSet::len).sum::<usize>(), all.len(), "{given:?}");
        }
    });
}

#[test]
fn a_rank_gets_exactly_the_number_of_cores_that_it_asks_for() {
    check_property(
        400,
        (shapes(), any::<u64>(), 1..7u32, 1..6u32, 0..2u32),
        |(shape, allowed, ranks, cores, devices)| {
            let (node, pool) = shape.node_with_pool(allowed);
            let options = PickOptions::new().share(true).cores_per_rank(cores).devices_per_rank(devices);
            let Ok(plan) = node.list("").plan(ranks, &options) else {
                return assert!(
                    (ranks * cores) as usize > shape.cores_of(&pool).len(),
                    "a request that fits {pool:?} is refused"
                );
            };
            let given: Vec<BTreeSet<u32>> = plan.picks().iter().map(|pick| cpu_set(pick.cpus().unwrap())).collect();
            for cpus in &given {
                assert!(cpus.is_subset(&pool), "{cpus:?} is not within {pool:?}");
                assert_eq!(shape.cores_of(cpus).len(), cores as usize, "{given:?}");
            }
            assert_eq!(shape.cores_of(&given.iter().flatten().copied().collect()).len(), (ranks * cores) as usize);
        },
    );
}

#[test]
fn cpus_are_assigned_in_whole_cores_in_the_order_of_the_devices() {
    let node = Node::amd(2);
    assert_eq!(field_values(&planned_ranks(&node, "--ranks 2", "ROCR=1,0"), "cpus"), "8-15,72-79 0-7,64-71");
    assert_eq!(field_values(&planned_ranks(&node, "--ranks 3 --share", ""), "cpus"), "0-3,64-67 8-15,72-79 4-7,68-71");
    assert_eq!(field_values(&planned_ranks(&node, "--ranks 1", ""), "cpus"), "0-7,64-71");
    for cpu in 0..128 {
        let siblings = format!("{}-{}", cpu & !1, cpu | 1);
        node.write(&format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings);
    }
    assert_eq!(field_values(&planned_ranks(&node, "--ranks 2", ""), "cpus"), "0-15 64-79");

    let crowded = node.visdev("plan --json --ranks 17 --share", "").finish().json();
    assert_contains!(field_values(&crowded["notes"], "code"), "few-cpus");
    assert!(crowded["ranks"].as_array().unwrap().iter().all(|rank| rank["cpus"].is_string()), "{crowded}");
}

#[test]
fn a_rank_that_sees_a_part_of_the_node_takes_its_devices_shares() {
    let cpus = |env: &str, count: u32| {
        let pick = Node::named("dgx1-v100").list(env).pick(&PickOptions::new().devices_per_rank(count)).unwrap();
        (pick.cpus().unwrap().to_owned(), pick.memory().to_vec())
    };
    assert_eq!(cpus("CUDA=5", 1), ("25-29,65-69".into(), vec![1]));
    assert_eq!(cpus("CUDA=3,4", 2), ("15-24,55-64".into(), vec![0, 1]));
}

#[test]
fn a_numa_node_without_memory_borrows_the_nearest() {
    let node = Node::amd(2);
    node.write("sys/devices/system/node/has_memory", "1-3")
        .write("sys/devices/system/node/node0/distance", "10 32 12 32");
    assert_eq!(field_values(&planned_ranks(&node, "--ranks 1", ""), "memory"), "[2]");
}
