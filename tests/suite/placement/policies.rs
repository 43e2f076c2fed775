//! Tests the policies `round-robin`, `block`, `closest`, `spread` and `kokkos`, and which policy is the default.

use visdev::{ErrorKind, List, PickOptions, Policy, Selector};

use crate::support::{CHECKOUT, Finish, Node, PRINT_INDEX, joined_output, planned_devices, skip};

/// The index that each of `size` ranks gets.
fn picks(list: &List, size: u32, options: impl Fn(u32) -> PickOptions) -> Vec<u32> {
    (0..size)
        .map(|rank| list.pick(&options(rank).local_rank(rank).local_size(size)).unwrap().device().index().unwrap())
        .collect()
}

#[test]
fn round_robin_block_and_explicit_maps() {
    let list = Node::amd(6).list("ROCR=2,3,4,5");
    let sharing = |policy| move |_| PickOptions::new().policy(policy).share(true);
    assert_eq!(picks(&list, 6, sharing(Policy::RoundRobin)), [2, 3, 4, 5, 2, 3]);
    assert_eq!(picks(&list, 8, sharing(Policy::Block)), [2, 2, 3, 3, 4, 4, 5, 5]);
    assert_eq!(picks(&list, 2, sharing(Policy::Block)), [2, 3]);
    assert_eq!(
        picks(&list, 4, |_| PickOptions::new().devices(Selector::parse_list("3-1,index:2").unwrap())),
        [5, 4, 3, 2]
    );
    let hidden = PickOptions::new().devices(["index:0".parse().unwrap()]);
    assert_eq!(list.pick(&hidden).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(
        list.pick(&PickOptions::new().policy(Policy::Block).local_rank(1)).unwrap_err().kind(),
        ErrorKind::Argument
    );
}

fn closest_to(cpus: impl Into<String>) -> PickOptions {
    PickOptions::new().policy(Policy::Closest).cpus(cpus).share(true)
}

#[test]
fn closest_splits_shared_cpus_whatever_the_mask() {
    let node = Node::amd(4);
    let cpus = ["24-31", "72", "80-87,16", "0-4,8-10"];
    assert_eq!(picks(&node.list(""), 4, |rank| closest_to(cpus[rank as usize])), [3, 1, 2, 0]);
    assert_eq!(picks(&node.list("ROCR=3,1,0"), 4, |rank| closest_to(cpus[rank as usize])), [3, 1, 3, 0]);
    assert_eq!(picks(&node.list(""), 4, |_| closest_to("4-127")), [0, 1, 2, 3]);
    assert_eq!(node.list("").pick(&closest_to("50").local_rank(0)).unwrap().notes()[0].code(), "no-near-gpu");
    let own = node.visdev("pick --json --policy closest", "").finish().json();
    assert_eq!(
        own["device"]["index"],
        node.list("").pick(&closest_to(visdev::affinity().unwrap())).unwrap().device().index().unwrap()
    );
}

#[test]
fn ranks_that_know_each_others_cpus_do_not_collide() {
    let list = Node::amd(4).list("");
    let sockets = ["0-15", "16-31", "0-15", "16-31"];
    assert_eq!(picks(&list, 4, |rank| closest_to(sockets[rank as usize])), [0, 3, 0, 3]);
    assert_eq!(picks(&list, 4, |_| closest_to(sockets.join(";"))), [0, 2, 1, 3]);
    assert_eq!(picks(&list, 4, |_| closest_to("0;16;17;18")), [0, 2, 3, 1]);
}

#[test]
fn kokkos_chooses_as_kokkos_does() {
    let node = Node::amd(6);
    let pick = |env: &str| {
        node.list(&format!("ROCR=5,4,3,2|{env}")).pick(&PickOptions::new().policy(Policy::Kokkos).share(true))
    };
    let rows = [
        ("", 0),
        ("SLURM_LOCALID=3", 3),
        ("SLURM_LOCALID=3|KOKKOS_VISIBLE_DEVICES=2,1", 1),
        ("KOKKOS_VISIBLE_DEVICES=3 1;0|KOKKOS_DEVICE_ID=1", 1),
        ("KOKKOS_DEVICE_ID=2|KOKKOS_MAP_DEVICE_ID_BY=random", 2),
        ("FLUX_TASK_LOCAL_ID=2", 0),
        ("SLURM_LOCALID=1|PMI_LOCAL_RANK=2", 1),
        ("PALS_LOCAL_RANKID=3|PALS_LOCAL_SIZE=4", 3),
    ];
    for (env, ordinal) in rows {
        assert_eq!(pick(env).unwrap().device().ordinal(), ordinal, "{env}");
    }
    for env in
        ["KOKKOS_VISIBLE_DEVICES=", "KOKKOS_VISIBLE_DEVICES=4", "KOKKOS_DEVICE_ID=4", "KOKKOS_MAP_DEVICE_ID_BY=rank"]
    {
        assert_contains!(pick(env).unwrap_err().to_string(), env.split('=').next().unwrap(), "{env}");
    }
}

#[test]
fn bound_ranks_get_near_gpus_unless_the_user_has_chosen() {
    let (node, bound) = (Node::named("polaris-a100"), ["BOUND=0", "BOUND=8", "BOUND=16", "BOUND=24"]);
    if std::thread::available_parallelism().unwrap().get() > 1 {
        assert_eq!(joined_output(node.job("", PRINT_INDEX, &bound)), "3 2 1 0");
    } else {
        skip("with only one CPU, no process counts as bound");
    }
    for flags in ["--policy round-robin", "--devices 0-3", "--bind none", "--meet never"] {
        assert_eq!(joined_output(node.job(flags, PRINT_INDEX, &bound)), "0 1 2 3", "{flags}");
    }
    assert_eq!(joined_output(node.job("", PRINT_INDEX, &[""; 4])), "0 1 2 3");
    assert_eq!(planned_devices(&node, "--ranks 4 --cpus 0;8;16;24", ""), "3 2 1 0");
    assert_eq!(planned_devices(&node, "--ranks 4 --cpus 0;8;16;24 --policy round-robin", ""), "0 1 2 3");
}

#[test]
fn among_equally_close_gpus_a_rank_takes_the_one_whose_share_holds_it() {
    let cpus: Vec<String> = (0..16).map(|rank| (4 * rank).to_string()).collect();
    let flags = format!("--share --ranks 16 --policy closest --cpus {}", cpus.join(";"));
    assert_eq!(planned_devices(&Node::named("tioga-mi250x"), &flags, ""), "4 4 5 5 2 2 3 3 6 6 7 7 0 0 1 1");
}

#[test]
fn closest_goes_by_numa_distances_where_no_gpu_is_local() {
    let node = Node::amd(8);
    let distances = ["10 32 32 12", "32 10 12 32", "32 12 10 32", "12 32 32 10"];
    for (numa, row) in distances.iter().enumerate() {
        node.write(&format!("sys/devices/system/node/node{numa}/distance"), row);
    }
    assert_eq!(planned_devices(&node, "--ranks 2 --policy closest --cpus 0;16", "ROCR=4,6"), "6 4");
    let alone = node.visdev("pick --json --policy closest --cpus 0", "ROCR=4,6").finish().json();
    assert_eq!(alone["device"]["index"], 6);
}

#[test]
fn closest_goes_by_the_topology_file_in_a_virtual_machine() {
    let node = Node::named("azure-ndv4-a100");
    let env = format!("NCCL_TOPO_FILE={CHECKOUT}/tests/machines/azure-ndv4-a100.xml");
    let pick = node.visdev("pick --json --policy closest --local-rank 0 --local-size 8 --cpus 0-11", &env).finish();
    assert_eq!(pick.json()["device"]["pci"], "0003:00:00.0");
    assert_eq!(planned_devices(&node, "--ranks 4 --policy closest --cpus 0;1;24;25", &env), "2 3 0 1");
}

#[test]
fn closest_takes_cores_that_are_packed_at_the_start_of_each_socket() {
    let cpus = "4-7;8-11;12-15;16-19;20-23;24-27;56-59;60-63;64-67;68-71;72-75;76-79";
    assert_eq!(
        planned_devices(&Node::named("aurora-pvc"), &format!("--ranks 12 --policy closest --cpus {cpus}"), ""),
        "0.0 0.1 1.1 1.0 2.0 2.1 3.0 3.1 4.1 4.0 5.0 5.1"
    );
}

#[test]
fn spread_is_even_over_numa_nodes_and_then_cards() {
    assert_eq!(planned_devices(&Node::named("dgx1-v100"), "--ranks 4 --policy spread", ""), "0 2 4 6");
    assert_eq!(planned_devices(&Node::intel(4, 2), "--ranks 4 --policy spread", ""), "0.0 1.0 2.0 3.0");
    assert_eq!(planned_devices(&Node::amd(8), "--ranks 2 --policy spread", "ROCR=0,1,7"), "0 7");
}
