//! Tests the PCI distances between GPUs and NICs, and the choice of a NIC for each GPU.

use visdev::{Distance, ErrorKind, List};

use super::nics;
use crate::builder::machine::Device;
use crate::support::{Finish, Node, pci_function, rdma_nic, visdev};

fn codes(list: &List) -> Vec<&'static str> {
    list.locality().unwrap().notes().iter().map(|note| note.code()).collect()
}

fn add_at(node: &Node, name: &str, place: &str, driver: &str, numa: i32) {
    node.add(Device { driver: Some(driver.into()), ..rdma_nic(name, "ACTIVE", 200, pci_function(place, numa)) });
}

#[test]
fn distances_range_from_pix_to_sys() {
    let node = Node::amd(1).with_nics(1);
    let switch = "pci0000:f0/0000:f0:01.0/0000:f1:00.0";
    add_at(&node, "mlx5_1", &format!("{switch}/0000:f2:08.0/0000:f3:00.0/0000:f4:00.0/0000:b1:00.0"), "mlx5_core", 0);
    add_at(&node, "mlx5_2", "pci0000:f0/0000:f0:0e.0/pci10000:00/10000:00:02.0/10000:01:00.0", "mlx5_core", 0);
    add_at(&node, "mlx5_3", "pci0000:b0/0000:b3:00.0", "mlx5_core", 0);
    add_at(&node, "mlx5_10", "pci0000:c0/0000:c4:00.0", "mlx5_core", 8);
    let list = node.list("");
    let locality = list.locality().unwrap();
    assert_eq!(
        [0, 1, 2, 3, 4].map(|nic| locality.distance(0, nic).unwrap()),
        [Distance::Pix, Distance::Pxb, Distance::Phb, Distance::Node, Distance::Sys]
    );
    assert_eq!(
        (locality.nics()[2].pci(), locality.distance(0, 5), locality.distance(1, 0)),
        (Some("10000:01:00.0"), None, None)
    );
    insta::assert_snapshot!("matrix", node.visdev("topo", "").finish().ok());
}

#[test]
fn a_tie_is_spread_over_the_node_whatever_the_mask() {
    let node = Node::intel(2, 2).with_nics(1);
    node.add_nic("mlx5_1", 1, 0, "ACTIVE", 200);
    assert_eq!(nics(&node.list("")), "mlx5_0 mlx5_1 mlx5_0 mlx5_1");
    assert_eq!(nics(&node.list("ZE=3")), "mlx5_1");
    assert_eq!(nics(&node.list("HIERARCHY=COMPOSITE")), "mlx5_0 mlx5_1");
}

#[test]
fn storage_nics_and_dead_ports_are_passed_over() {
    let node = Node::amd(6).with_nics(2);
    node.add_nic("mlx5_2", 2, 2, "DOWN", 10);
    node.add_nic("storage", 3, 2, "ACTIVE", 25);
    let list = node.list("");
    assert_eq!((nics(&list), codes(&list)), ("mlx5_0 mlx5_0 mlx5_1 mlx5_1 mlx5_0 mlx5_1".into(), vec!["nic-down"; 2]));
    assert_eq!(nics(&node.query("ROCR=0,5").nic_filter("^stor").run().unwrap()), "storage storage");
    assert_eq!(node.query("").nic_filter("_2").run().unwrap().locality().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!((nics(&Node::amd(1).list("")), codes(&Node::amd(1).list(""))), ("-".into(), vec!["no-nic"]));
}

#[test]
fn the_fabric_is_the_kind_with_the_most_bandwidth() {
    let chosen = |rates: &[u32]| {
        let node = Node::amd(1);
        (0..)
            .zip(rates)
            .for_each(|(position, &rate)| node.add_nic(&format!("mlx5_{position}"), position, 0, "ACTIVE", rate));
        nics(&node.list(""))
    };
    assert_eq!(chosen(&[25, 25, 200]), "mlx5_2");
    assert_eq!(chosen(&[200, 100, 100, 100]), "mlx5_1");
    assert_eq!(chosen(&[100, 100, 200]), "mlx5_2");
}

#[test]
fn virtual_functions_yield_to_their_parent() {
    let node = Node::amd(2).with_nics(1);
    node.add_nic("mlx5_1", 1, 0, "ACTIVE", 200);
    std::os::unix::fs::symlink("../0000:a0:00.0", node.path("sys/class/infiniband/mlx5_1/device/physfn")).unwrap();
    assert_eq!(nics(&node.list("")), "mlx5_0 mlx5_0");
    assert_eq!(nics(&node.remove("dev/infiniband/uverbs0").list("")), "mlx5_1 mlx5_1");
}

#[test]
fn a_root_port_for_each_device_is_flat_too() {
    let with_root_buses = |buses: [&str; 2]| {
        let node = Node::new();
        for (number, bus) in (0..).zip(buses) {
            let path = vec![format!("pci0000:{bus}"), format!("0000:{bus}:02.{number}")];
            node.add(Device { path, numa: 0, ..node.next_amd(number, Node::unique_id(number), 90010) });
            let place = format!("pci0000:{bus}/0000:{bus}:03.{number}/0000:a{number}:00.0");
            add_at(&node, &format!("mlx5_{number}"), &place, "mlx5_core", 0);
        }
        codes(&node.list(""))
    };
    assert_eq!((with_root_buses(["00", "00"]), with_root_buses(["00", "80"])), (vec!["flat-topology"], vec![]));
}

#[test]
fn functions_that_only_manage_nvlink_are_left_out_where_their_mark_can_be_read() {
    let node = Node::named("aws-p6-b200");
    for nic in node.list("").locality().unwrap().nics() {
        match nic.name().starts_with("ibp") {
            true => node.write(&format!("sys/bus/pci/devices/{}/vpd", nic.pci().unwrap()), "PN1234 SMDL=SW_MNG SN5678"),
            false => node.remove(&format!("sys/class/infiniband/{}", nic.name())),
        };
    }
    assert_eq!(node.run("--nic", "echo ${UCX_NET_DEVICES-none}", "").finish().ok(), "none\n");
    let capture = node.visdev("capture", "").finish().ok();
    assert_not_contains!(capture, "SN5678");
    let file = node.write("node.json", capture).path("node.json");
    let replayed = visdev("topo --json --node", "").arg(file).finish().json();
    assert!(replayed["nics"].as_array().unwrap().iter().all(|nic| nic["fit"] == false), "{replayed}");
}
