//! Tests which devices a node's ranks get: tiles, integrated GPUs, several GPUs for one rank, and the output of `visdev
//! plan`.

use visdev::{Bind, List, Pick, PickOptions, Policy, Result};

use crate::builder::machine::Device;
use crate::support::{Finish, Node, PRINT_INDEX, joined_output, picks_after_exchange, planned_devices, visdev};

fn keys_under(node: &Node, envs: &[&str], options: &PickOptions) -> Vec<String> {
    let lists: Vec<List> = envs.iter().map(|env| node.list(env)).collect();
    let key = |pick: Result<Pick>| pick.map_or("refused".into(), |pick| pick.device().key().unwrap()[5..].to_owned());
    picks_after_exchange(&lists, |_| options.clone()).into_iter().map(key).collect()
}

#[test]
fn the_table_of_a_real_node_comes_from_its_file_too() {
    let node = Node::named("tioga-mi250x");
    let table = node.visdev("plan --ranks 8", "").finish().ok();
    insta::assert_snapshot!("table", table);
    let file = node.write("node.json", node.visdev("capture", "").finish().ok()).path("node.json");
    let replayed = visdev("plan --ranks 8 --node", "").arg(file).finish().ok();
    assert_eq!(replayed.split_once('\n').unwrap().1, table.split_once('\n').unwrap().1);
}

#[test]
fn a_ranks_devices_are_neighbours_whatever_the_masks_order() {
    assert_eq!(planned_devices(&Node::amd(4), "--ranks 2 --devices-per-rank 2", "ROCR=0,2,1,3"), "0,1 2,3");
    assert_eq!(planned_devices(&Node::intel(2, 2), "--ranks 1 --devices-per-rank 2", "ZE=1,2,3"), "1.0,1.1");
    assert_eq!(planned_devices(&Node::amd(4), "--ranks 2 --devices-per-rank 2 --devices 3,0,2,1", ""), "3,0 2,1");
}

#[test]
fn composite_cards_are_split_where_ranks_outnumber_them() {
    let (node, env) = (Node::intel(2, 2), "HIERARCHY=COMPOSITE");
    assert_eq!(planned_devices(&node, "--ranks 2", env), "0 1");
    assert_eq!(planned_devices(&node, "--ranks 4", env), "0.0 0.1 1.0 1.1");
    assert_eq!(planned_devices(&node, "--ranks 6 --share", env), "0.0 0.1 1.0 1.1 0.0 0.1");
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
fn bad_input_is_named() {
    let rows = [
        ("--ranks 0", 2, "at least one rank"),
        ("--ranks 4097 --share", 2, "limit of 4096"),
        ("--ranks 3", 1, "3 ranks on 2 devices"),
        ("--ranks 1 --devices-per-rank 3", 2, "cannot have 3 devices"),
        ("--ranks 1 --cpus 120-130", 2, "names `128-130`, but this node has only `0-127`"),
        ("--ranks 2 --policy closest --cpus 0-3;7-4", 2, "`7-4` is not a list of CPUs"),
        ("--ranks 2 --policy closest --cpus 0;1;2", 2, "for 3 ranks"),
    ];
    let node = Node::amd(2);
    for (flags, status, words) in rows {
        node.visdev(&format!("plan {flags}"), "").finish().fails(status, words);
    }
    let most = node.list("").plan(4096, &PickOptions::new().policy(Policy::Closest).share(true)).unwrap();
    assert_eq!(most.picks().iter().filter(|pick| pick.device().ordinal() == 0).count(), 2048);
}

#[test]
fn the_tiles_of_selected_cards_are_assigned_and_can_be_named() {
    let (node, env) = (Node::named("aurora-pvc"), "HIERARCHY=COMPOSITE");
    let mask = "echo $ZE_AFFINITY_MASK";
    assert_eq!(joined_output(node.job("--devices 3-5", mask, &[env; 6])), "3.0 3.1 4.0 4.1 5.0 5.1");
    assert_eq!(node.run("--devices index:0.1", mask, env).finish().ok(), "0.1\n");
    let tiles = planned_devices(&node, "--ranks 12", env);
    assert_eq!(planned_devices(&node, "--ranks 24 --share", env), format!("{tiles} {tiles}"));
}

#[test]
fn an_integrated_gpu_gets_a_rank_only_if_named_or_alone() {
    let node = Node::amd(1);
    node.add(Device { pci_device: "164e".into(), ..node.next_amd(1, 0, 100306) });
    node.visdev("plan --ranks 2", "").finish().fails(1, "2 ranks on 1 device");
    assert_eq!(planned_devices(&node, "--ranks 2 --share", "ROCR=1,0"), "0 0");
    assert_eq!(planned_devices(&node, "--ranks 2 --devices 0,1", ""), "0 1");
    assert_eq!(planned_devices(&node, "--ranks 1", "ROCR=1"), "1");
}

#[test]
fn a_rank_with_several_gpus_gets_a_linked_set() {
    let node = Node::amd(4).with_a_link();
    for policy in ["round-robin", "closest", "spread"] {
        assert_eq!(
            node.run(&format!("--gpus 2 --policy {policy}"), PRINT_INDEX, "").finish().ok(),
            "1,3\n",
            "{policy}"
        );
    }
    // One of two ranks has no link either way, so both keep their neighbours.
    assert_eq!(joined_output(node.job("--gpus 2", PRINT_INDEX, &[""; 2])), "0,1 2,3");
    let by_library = node.list("").pick(&visdev::PickOptions::new().devices_per_rank(2)).unwrap();
    assert_eq!(by_library.devices().iter().map(visdev::Device::ordinal).collect::<Vec<_>>(), [1, 3]);
    // A map says which GPUs go together.
    assert_eq!(node.run("--gpus 2 --devices 0-3", PRINT_INDEX, "").finish().ok(), "0,1\n");
}

#[test]
fn a_taken_gpu_does_not_split_a_pair() {
    let node = Node::named("tioga-mi250x");
    let _held = [node.hold("--devices 0", ""), node.hold("--devices 2", "")];
    assert_eq!(node.run("--gpus 2", PRINT_INDEX, "").finish().ok(), "4,5\n");
}
