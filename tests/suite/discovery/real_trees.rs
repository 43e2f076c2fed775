//! Tests the oddities of real kernels' file trees, which are less tidy than those of tests/builder. Each test builds a
//! small tree with one such oddity. docs/evidence.md names the projects that published the original trees.

use std::collections::BTreeSet;
use std::fs;

use visdev::{Certainty, Distance, List};

use crate::builder::machine::Device;
use crate::support::{KFD_NODES, Node, indices, intel_gpu, pci_function, problem_codes, rdma_nic};

fn keys(list: &List) -> Vec<&str> {
    list.iter().map(|gpu| gpu.key().unwrap()).collect()
}

/// Leaves the KFD topology and the device nodes, with only `properties` in each node's folder.
fn keep_kfd_alone(node: &Node) -> &Node {
    for folder in node.path(KFD_NODES).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        for file in ["gpu_id", "name"] {
            fs::remove_file(folder.join(file)).unwrap();
        }
    }
    node.remove("sys/bus").remove("dev/dri/by-path")
}

#[test]
fn an_mi210_nodes_kfd_order_is_not_that_of_its_addresses() {
    let node = Node::new();
    for (position, card) in [3, 1, 0, 2].into_iter().enumerate() {
        // Two sockets make nodes 0 and 1 CPUs.
        node.add(Device { kfd_node: 2 + position as u32, ..node.next_amd(card, Node::unique_id(card), 90010) });
    }
    let list = keep_kfd_alone(&node).list("");
    assert_eq!((indices(&list), list.certainty()), ("3 1 0 2".into(), Certainty::Exact));
    assert_eq!((list[0].name(), list[0].numa()), (Some("AMD gfx90a"), None));
}

#[test]
fn the_last_mi300x_can_have_fewer_partitions_than_the_rest() {
    let node = Node::new();
    for (card, parts) in [(0, 8), (1, 7)] {
        for part in 0..parts {
            node.add(Device { partition: Some(part), ..node.next_amd(card, Node::unique_id(card), 90402) });
        }
    }
    let list = keep_kfd_alone(&node).list("");
    // Node 10 follows node 9, though its name sorts before node 2's.
    assert_eq!(indices(&list), "0.0 0.1 0.2 0.3 0.4 0.5 0.6 0.7 1.0 1.1 1.2 1.3 1.4 1.5 1.6");
    assert_eq!(list.iter().map(|gpu| gpu.uuid()).collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn mi308x_cards_differ_by_domain_alone_and_their_render_minors_have_gaps() {
    let node = Node::new();
    for (card, first_minor) in [(0, 128), (128, 136)] {
        for part in 0..4 {
            let gpu = node.next_amd(card, Node::unique_id(card), 90402);
            node.add(Device { partition: Some(part), render_minor: first_minor + part, ..gpu });
        }
    }
    let list = keep_kfd_alone(&node).list("ROCR=3,4,7");
    assert_eq!(keys(&list), ["0000:10:00.0/3", "0001:10:00.0/0", "0001:10:00.0/3"]);
}

#[test]
fn an_old_kernels_vega10_has_no_domain_and_no_architecture() {
    let node = Node::amd(1);
    let properties = format!("{KFD_NODES}/1/properties");
    node.edit(&properties, "domain 0\n", "").edit(&properties, "gfx_target_version 90010\n", "");
    let list = node.list("");
    assert_eq!((keys(&list), problem_codes(&list)), (vec!["0000:10:00.0"], vec!["unknown-product"]));

    node.write(&format!("{KFD_NODES}/2/properties"), fs::read_to_string(node.path(&properties)).unwrap().trim_end());
    assert_contains!(problem_codes(&node.list("")), &"bad-kernel-file", "two nodes with one address");
}

#[test]
fn power9_gpus_with_no_information_file_are_a_guess() {
    let node = Node::nvidia(2);
    for card in 0..2 {
        let folder = format!("proc/driver/nvidia/gpus/{}", Node::pci(card));
        node.remove(&format!("{folder}/information")).write(&format!("{folder}/numa_status"), "Node: 255");
    }
    let list = node.remove("sys/bus/pci/drivers").list("");
    assert_eq!((list.certainty(), indices(&list)), (Certainty::Unknown, "0 1".into()));
    assert_contains!(problem_codes(&list), &"bad-kernel-file");
}

#[test]
fn power9_numa_nodes_have_gaps_and_some_have_no_cpus() {
    let node = Node::nvidia(2);
    node.write(&format!("{}/numa_node", Node::card(0)), 8).write(&format!("{}/numa_node", Node::card(1)), 255);
    let list = node.write(&format!("{}/local_cpulist", Node::card(1)), "").list("ORDER=PCI_BUS_ID");
    assert_eq!((list[0].numa(), list[1].numa(), list[1].cpus()), (Some(8), Some(255), None));
    assert_eq!(list.certainty(), Certainty::Exact);
}

#[test]
fn a_virtual_machines_pci_domain_can_have_five_digits() {
    let node = Node::new();
    node.add(pci_function("pci10000:00/10000:00:02.0/10000:01:00.0", -1));
    let list = node.remove("sys/bus/pci/drivers").list("");
    assert_eq!((list.runtime(), list.certainty()), (None, Certainty::Exact));

    let node = Node::amd(1);
    node.add(Device { pci: "10000:01:00.0".into(), ..node.next_amd(1, Node::unique_id(1), 90010) });
    assert_eq!((keys(&node.list("ROCR=1")), indices(&node.list("ROCR=1"))), (vec!["10000:01:00.0"], "1".into()));
}

#[test]
fn a_virtual_machines_p100_with_no_driver_is_no_proof_of_no_gpu() {
    let node = Node::new();
    let display = |pci: &str, vendor: &str, class: &str| {
        let ids = Device { pci_vendor: Some(vendor.into()), class: Some(class.into()), ..pci_function(pci, -1) };
        node.add(ids);
        node.remove(&format!("sys/devices/{pci}/driver")).remove("sys/bus/pci/drivers");
    };
    display("pci0000:00/0000:00:01.0", "1af4", "030000");
    assert_eq!(node.list("").certainty(), Certainty::Exact, "the console's adapter is no GPU");
    display("pci0000:00/0000:06:00.0", "10de", "030200");
    let list = node.list("");
    assert_eq!((list.runtime().unwrap().as_str(), list.certainty(), list.len()), ("cuda", Certainty::Unknown, 0));
}

#[test]
fn an_a380_is_one_device_under_either_driver_and_uevent_can_stand_for_its_id() {
    for driver in ["i915", "xe"] {
        let node = Node::new();
        node.add_intel(0, &Node::pci(0), 0x56a5, driver, 1);
        let list = node.remove(&format!("{}/device", Node::card(0))).list("");
        assert_eq!((indices(&list), list[0].name()), ("0".into(), Some("Intel(R) Arc(TM) A380 Graphics")), "{driver}");
    }
}

#[test]
fn a_b580s_second_gt_is_no_tile() {
    let node = Node::new();
    node.add(intel_gpu(0, &Node::pci(0), 0xe20b, "xe", 1));
    assert!(node.path(&format!("{}/tile0/gt1", Node::card(0))).exists(), "the builder has not written the second GT");
    let list = node.list("HIERARCHY=FLAT");
    assert_eq!((keys(&list), list.certainty()), (vec!["0000:10:00.0"], Certainty::Exact));
}

#[test]
fn comet_lake_is_left_to_the_runtime() {
    let node = Node::new();
    node.add_intel(0, "0000:00:02.0", 0x9bc4, "i915", 1);
    let list = node.remove("sys/bus/pci/devices/0000:00:02.0/device").list("");
    assert_eq!((list.certainty(), problem_codes(&list)), (Certainty::Unknown, vec!["unknown-product"]));
}

#[test]
fn an_h100_nodes_nics_have_no_device_link_and_a_bond_among_them() {
    let node = Node::nvidia(1);
    for (number, name, rate) in [(0, "mlx5_0", 400), (1, "mlx5_4", 400), (2, "mlx5_bond_0", 100)] {
        let place = format!("pci0000:a0/0000:a{number}:00.0");
        node.add(rdma_nic(name, "ACTIVE", rate, pci_function(&place, 0)));
        let folder = node.remove(&format!("sys/class/infiniband/{name}")).path(&format!("sys/class/infiniband/{name}"));
        fs::rename(node.path(&format!("sys/devices/{place}/infiniband/{name}")), &folder).unwrap();
        fs::remove_file(folder.join("device")).unwrap();
        // The files of that tree have no final newline.
        for file in ["state", "rate", "link_layer"].map(|file| folder.join("ports/1").join(file)) {
            fs::write(&file, fs::read_to_string(&file).unwrap().trim_end()).unwrap();
        }
    }
    let list = node.write("sys/class/infiniband/mlx5_bond_0/ports/1/link_layer", "Ethernet").list("");
    let locality = list.locality().unwrap();
    let nics: Vec<_> =
        locality.nics().iter().map(|nic| (nic.name(), nic.pci(), nic.is_active(), nic.is_fit())).collect();
    assert_eq!(nics, [("mlx5_0", None, true, true), ("mlx5_4", None, true, true), ("mlx5_bond_0", None, true, false)]);
    assert_eq!((locality.nearest(0), locality.distance(0, 0)), (&[0, 1][..], Some(Distance::Sys)));
}
