//! Distances, and the choice of a NIC.

use visdev::{Distance, ErrorKind, List};

use crate::builder::machine::{Device, Kind};
use crate::support::{Finish, Node, each, function, rdma};

fn nics(list: &List) -> String {
    list.iter()
        .map(|gpu| list.locality().unwrap().nic(gpu.ordinal()).map_or("-", |nic| nic.name()))
        .collect::<Vec<_>>()
        .join(" ")
}

fn codes(list: &List) -> Vec<&'static str> {
    list.locality().unwrap().notes().iter().map(|note| note.code()).collect()
}

fn add_at(node: &Node, name: &str, place: &str, driver: &str, numa: i32) {
    node.add(Device { driver: Some(driver.into()), ..rdma(name, "ACTIVE", 200, function(place, numa)) });
}

#[test]
fn the_five_classes() {
    let node = Node::amd(1).with_nics(1);
    let switch = "pci0000:f0/0000:f0:01.0/0000:f1:00.0";
    add_at(&node, "mlx5_1", &format!("{switch}/0000:f2:08.0/0000:f3:00.0/0000:f4:00.0/0000:b1:00.0"), "mlx5_core", 0);
    add_at(&node, "mlx5_2", "pci0000:f0/0000:f0:0e.0/pci10000:00/10000:00:02.0/10000:01:00.0", "mlx5_core", 0);
    add_at(&node, "mlx5_3", "pci0000:b0/0000:b3:00.0", "mlx5_core", 0);
    add_at(&node, "mlx5_10", "pci0000:c0/0000:c4:00.0", "mlx5_core", 8);
    let list = node.list("");
    let locality = list.locality().unwrap();
    assert!((0..5).map(|nic| locality.distance(0, nic).unwrap()).eq([
        Distance::Pix,
        Distance::Pxb,
        Distance::Phb,
        Distance::Node,
        Distance::Sys
    ]));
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
fn virtual_functions_yield_to_their_parent() {
    let node = Node::amd(2).with_nics(1);
    node.add_nic("mlx5_1", 1, 0, "ACTIVE", 200);
    std::os::unix::fs::symlink("../0000:a0:00.0", node.path("sys/class/infiniband/mlx5_1/device/physfn")).unwrap();
    assert_eq!(nics(&node.list("")), "mlx5_0 mlx5_0");
}

#[test]
fn each_transport_gets_its_own_syntax() {
    let exported = |node: &Node| {
        node.visdev("run --nic --bind none --dry-run -- app", "")
            .finish()
            .ok()
            .lines()
            .skip_while(|line| !line.contains("VISDEV_CPUS"))
            .skip(1)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let verbs = "export UCX_NET_DEVICES=mlx5_0:1; export NCCL_IB_HCA='=mlx5_0:1'; export FI_VERBS_DEVICE_NAME=mlx5_0; export VISDEV_NIC=mlx5_0; exec app";
    assert_eq!(exported(&Node::amd(1).with_nics(1)), verbs);
    let efa = Node::amd(1);
    add_at(&efa, "rdmap16s27", "pci0000:f0/0000:f0:1b.0", "efa", 0);
    assert_eq!(exported(&efa), "export FI_EFA_IFACE=rdmap16s27; export VISDEV_NIC=rdmap16s27; exec app");

    let slingshot = Node::amd(1);
    for (number, state, carrier) in [(0, "down", 0), (1, "unknown", 0), (2, "unknown", 1)] {
        let (place, netdev) = (format!("pci0000:f0/0000:f0:1{number}.0"), format!("hsn{}", 2 - number));
        let net = format!("sys/devices/{place}/net/{netdev}");
        let (name, subsystem) = (format!("cxi{number}"), "cxi".into());
        slingshot.add(Device { kind: Kind::Nic, name, subsystem, netdev: Some(netdev), ..function(&place, 0) });
        slingshot.write(&format!("{net}/operstate"), state).write(&format!("{net}/carrier"), carrier);
    }
    assert_eq!(exported(&slingshot), "export FI_CXI_DEVICE_NAME=cxi2; export VISDEV_NIC=cxi2; exec app");
}

/// Two GPUs and two NICs, each alone in its domain below one VMBus folder.
fn virtual_machine() -> Node {
    let node = Node::new();
    let alone = |root_bus: String, device: Device| {
        node.add(Device { path: vec![root_bus], sysfs_parent: Some("VMBUS:01".into()), numa: -1, ..device });
    };
    for number in 0..2 {
        alone(format!("pci000{number}:10"), node.next_amd(number, Node::unique_id(number), 90010));
        let nic = rdma(&format!("mlx5_{number}"), "ACTIVE", 200, function(&format!("010{number}:00:00.0"), -1));
        alone(format!("pci010{number}:00"), nic);
    }
    node
}

const CROSSED: &str = r#"<?xml version="1.0"?><system version="1"><!-- invented -->
  <cpu numaid="0">
    <pci busid="ffff:ff:01.0"><pci busid="0000:10:00.0"/><pci busid="0101:00:00.0"><nic/></pci></pci>
    <pci busid="ffff:ff:02.0"><pci busid='0000:11:00.0'/><pci busid="0100:00:00.0"/></pci>
  </cpu>
</system>"#;

#[test]
fn a_flat_tree_is_said_to_be_or_mended_by_nccls_file() {
    let node = virtual_machine();
    let flat = node.visdev("topo --json", "").finish().json();
    assert_eq!(
        (each(&flat["notes"], "code"), &flat["devices"][0]["nearest"][1]),
        ("flat-topology".into(), &"mlx5_1".into())
    );

    let file = node.write("topo.xml", format!("\u{feff}{CROSSED}")).path("topo.xml");
    let list = node.list(&format!("NCCL_TOPO_FILE={}", file.display()));
    assert_eq!(nics(&list), "mlx5_1 mlx5_0");
    assert_eq!([0, 1].map(|nic| list.locality().unwrap().distance(0, nic).unwrap()), [Distance::Node, Distance::Pix]);
    assert_eq!(nics(&node.write("etc/nccl.conf", "# site\nNCCL_TOPO_FILE=/topo.xml").list("")), "mlx5_1 mlx5_0");
}

#[test]
fn a_broken_topology_file_is_named_and_nothing_starts() {
    let node = virtual_machine();
    let run = |file: &str| {
        node.visdev("run --nic -- echo started", &format!("NCCL_TOPO_FILE={}", node.path(file).display())).finish()
    };
    for text in [
        &CROSSED[..150],
        &CROSSED.replace("</cpu>", ""),
        &CROSSED.replace("</system>", ""),
        &CROSSED.replace("0101:", "x"),
        "",
        "<html/>",
    ] {
        node.write("topo.xml", text);
        run("topo.xml").fails(2, "topo.xml");
    }
    run("absent.xml").fails(2, "absent.xml is missing");
}
