//! The plan of a whole node's ranks.

use serde_json::Value;
use visdev::{Bind, ErrorKind, List, Pick, PickOptions, Policy, Result};

use crate::support::{CHECKOUT, Finish, Node, each, hydra};

pub fn ranks(node: &Node, flags: &str, env: &str) -> Value {
    node.visdev(&format!("plan --json {flags}"), env).finish().json()["ranks"].take()
}

/// Each rank's devices as `index[.part]`, separated by commas, and the ranks by blanks.
pub fn devices(node: &Node, flags: &str, env: &str) -> String {
    let name = |device: &Value| format!("{}.{}", device["index"], device["part"]).replace(".null", "");
    let of_rank = |rank: &Value| rank["devices"].as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(",");
    ranks(node, flags, env).as_array().unwrap().iter().map(of_rank).collect::<Vec<_>>().join(" ")
}

/// The picks of ranks that have exchanged their offers.
pub fn together(lists: &[List], options: impl Fn(usize) -> PickOptions) -> Vec<Result<Pick>> {
    let options = |rank: usize| options(rank).local_rank(rank as u32);
    let offers: Vec<String> =
        lists.iter().enumerate().map(|(rank, list)| list.offer(&options(rank)).unwrap_or_default()).collect();
    lists.iter().enumerate().map(|(rank, list)| list.pick(&options(rank).offers(&offers))).collect()
}

fn keys_under(node: &Node, envs: &[&str], options: &PickOptions) -> Vec<String> {
    let lists: Vec<List> = envs.iter().map(|env| node.list(env)).collect();
    let key = |pick: Result<Pick>| pick.map_or("refused".into(), |pick| pick.device().key().unwrap()[5..].to_owned());
    together(&lists, |_| options.clone()).into_iter().map(key).collect()
}

#[test]
fn the_table_of_a_real_node_comes_from_its_file_too() {
    let node = Node::named("tioga-mi250x");
    let table = node.visdev("plan --ranks 8", "").finish().ok();
    insta::assert_snapshot!("table", table);
    let file = node.write("node.json", node.visdev("capture", "").finish().ok()).path("node.json");
    let replayed = crate::support::visdev("plan --ranks 8 --node", "").arg(file).finish().ok();
    assert_eq!(replayed.split_once('\n').unwrap().1, table.split_once('\n').unwrap().1);
}

#[test]
fn closest_goes_by_numa_distances_where_no_gpu_is_local() {
    let node = Node::amd(8);
    let distances = ["10 32 32 12", "32 10 12 32", "32 12 10 32", "12 32 32 10"];
    for (numa, row) in distances.iter().enumerate() {
        node.write(&format!("sys/devices/system/node/node{numa}/distance"), row);
    }
    assert_eq!(devices(&node, "--ranks 2 --policy closest --cpus 0;16", "ROCR=4,6"), "6 4");
    let alone = node.visdev("pick --json --policy closest --cpus 0", "ROCR=4,6").finish().json();
    assert_eq!(alone["device"]["index"], 6);
}

#[test]
fn closest_goes_by_the_topology_file_in_a_virtual_machine() {
    let node = Node::named("azure-ndv4-a100");
    let env = format!("NCCL_TOPO_FILE={CHECKOUT}/tests/machines/azure-ndv4-a100.xml");
    let pick = node.visdev("pick --json --policy closest --local-rank 0 --local-size 8 --cpus 0-11", &env).finish();
    assert_eq!(pick.json()["device"]["pci"], "0003:00:00.0");
    assert_eq!(devices(&node, "--ranks 4 --policy closest --cpus 0;1;24;25", &env), "2 3 0 1");
}

#[test]
fn closest_takes_cores_that_are_packed_at_the_start_of_each_socket() {
    let cpus = "4-7;8-11;12-15;16-19;20-23;24-27;56-59;60-63;64-67;68-71;72-75;76-79";
    assert_eq!(
        devices(&Node::named("aurora-pvc"), &format!("--ranks 12 --policy closest --cpus {cpus}"), ""),
        "0.0 0.1 1.1 1.0 2.0 2.1 3.0 3.1 4.1 4.0 5.0 5.1"
    );
}

#[test]
fn spread_is_even_over_numa_nodes_and_then_cards() {
    assert_eq!(devices(&Node::named("dgx1-v100"), "--ranks 4 --policy spread", ""), "0 2 4 6");
    assert_eq!(devices(&Node::intel(4, 2), "--ranks 4 --policy spread", ""), "0.0 1.0 2.0 3.0");
    assert_eq!(devices(&Node::amd(8), "--ranks 2 --policy spread", "ROCR=0,1,7"), "0 7");
}

#[test]
fn a_ranks_devices_are_neighbours_whatever_the_masks_order() {
    assert_eq!(devices(&Node::amd(4), "--ranks 2 --devices-per-rank 2", "ROCR=0,2,1,3"), "0,1 2,3");
    assert_eq!(devices(&Node::intel(2, 2), "--ranks 1 --devices-per-rank 2", "ZE=1,2,3"), "1.0,1.1");
    assert_eq!(devices(&Node::amd(4), "--ranks 2 --devices-per-rank 2 --devices 3,0,2,1", ""), "3,0 2,1");
}

#[test]
fn composite_cards_are_split_where_ranks_outnumber_them() {
    let (node, env) = (Node::intel(2, 2), "HIERARCHY=COMPOSITE");
    assert_eq!(devices(&node, "--ranks 2", env), "0 1");
    assert_eq!(devices(&node, "--ranks 4", env), "0.0 0.1 1.0 1.1");
    assert_eq!(devices(&node, "--ranks 6 --share", env), "0.0 0.1 1.0 1.1 0.0 0.1");
    node.visdev("plan --ranks 5", env).finish().fails(1, "share");

    let (first, second) = ("HIERARCHY=COMPOSITE|ZE=0", "HIERARCHY=COMPOSITE|ZE=1");
    let options = PickOptions::new().bind(Bind::Only);
    assert_eq!(keys_under(&node, &[first, second, first], &options), ["10:00.0/0", "11:00.0", "10:00.0/1"]);
    // With no new mask to come, a tile could not be selected.
    assert_eq!(keys_under(&node, &[first, first], &PickOptions::new()), ["refused"; 2]);
}

#[test]
fn overlapping_masks_share_nothing() {
    let keys = |node: &Node, envs: &[&str]| keys_under(node, envs, &PickOptions::new());
    assert_eq!(keys(&Node::amd(3), &["ROCR=0,1", "HIP=1,2", "ROCR=0"]), ["11:00.0", "12:00.0", "10:00.0"]);
    assert_eq!(keys(&Node::intel(2, 2), &["HIERARCHY=COMPOSITE", "ZE=1"]), ["11:00.0", "10:00.0/1"]);
    assert_eq!(keys(&Node::amd(3), &["ROCR=0,1", "ROCR=1,0", "ROCR=0"]), ["refused"; 3]);
    assert_eq!(keys(&Node::amd(3), &["ROCR=0", "ROCR="]), ["refused"; 2]);
}

#[test]
fn groups_that_pick_apart_go_by_the_launchers_numbers() {
    let node = Node::amd(4);
    let half = |ranks: [usize; 2]| {
        let lists = ranks.map(|rank| node.list(&hydra(rank, 4)));
        let picks = together(&lists, |_| PickOptions::new().local_size(2));
        picks.into_iter().map(|pick| pick.unwrap().device().ordinal()).collect::<Vec<_>>()
    };
    assert_eq!([half([0, 1]), half([2, 3])], [[0, 1], [2, 3]]);
}

#[test]
fn an_offer_that_is_garbled_or_another_ranks_is_an_error() {
    let node = Node::amd(2);
    let (list, options) = (node.list(""), PickOptions::new().local_rank(0));
    let (own, other) = (list.offer(&options).unwrap(), node.list("ROCR=1").offer(&options).unwrap());
    let kind = |offers: [&str; 2]| list.pick(&options.clone().offers(offers)).err().map(|error| error.kind());
    assert_eq!([kind([&own, &other]), kind([&other, &own])], [None, Some(ErrorKind::Argument)]);
    for cut in 1..other.len() {
        assert_eq!(kind([&own, &other[..cut]]), Some(ErrorKind::Input), "{}", &other[..cut]);
    }
}

#[test]
fn cpus_are_dealt_in_whole_cores_by_the_order_of_the_devices() {
    let node = Node::amd(2);
    assert_eq!(each(&ranks(&node, "--ranks 2", "ROCR=1,0"), "cpus"), "8-15,72-79 0-7,64-71");
    assert_eq!(each(&ranks(&node, "--ranks 3 --share", ""), "cpus"), "0-3,64-67 8-15,72-79 4-7,68-71");
    assert_eq!(each(&ranks(&node, "--ranks 1", ""), "cpus"), "0-7,64-71");
    for cpu in 0..128 {
        let siblings = format!("{}-{}", cpu & !1, cpu | 1);
        node.write(&format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings);
    }
    assert_eq!(each(&ranks(&node, "--ranks 2", ""), "cpus"), "0-15 64-79");

    let crowded = node.visdev("plan --json --ranks 17 --share", "").finish().json();
    assert!(each(&crowded["notes"], "code").contains("few-cpus"));
    assert!(crowded["ranks"].as_array().unwrap().iter().all(|rank| rank["cpus"].is_string()));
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
    assert_eq!(each(&ranks(&node, "--ranks 1", ""), "memory"), "[2]");
}

#[test]
fn bad_input_is_named() {
    let rows = [
        ("--ranks 0", 2, "at least one rank"),
        ("--ranks 4097 --share", 2, "limit of 4096"),
        ("--ranks 3", 1, "3 ranks on 2 devices"),
        ("--ranks 1 --devices-per-rank 3", 2, "cannot have 3 devices"),
        ("--ranks 1 --cpus 120-130", 2, "names `128-130`, but this node has only `0-127`"),
        ("--ranks 2 --policy closest --cpus 0-3;7-4", 2, "`7-4` is no list of CPUs"),
        ("--ranks 2 --policy closest --cpus 0;1;2", 2, "for 3 ranks"),
    ];
    let node = Node::amd(2);
    for (flags, status, words) in rows {
        node.visdev(&format!("plan {flags}"), "").finish().fails(status, words);
    }
    let most = node.list("").plan(4096, &PickOptions::new().policy(Policy::Closest).share(true)).unwrap();
    assert_eq!(most.picks().iter().filter(|pick| pick.device().ordinal() == 0).count(), 2048);
}
