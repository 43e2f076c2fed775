//! Tests NCCL's topology file, which supplies the PCI tree in a virtual machine whose own tree is flat.

use visdev::{Distance, Query};

use super::nics;
use crate::builder::machine::Device;
use crate::support::{Finish, Node, field_values, parse_env, pci_function, rdma_nic};

/// Two GPUs and two NICs, each alone in its domain below one VMBus folder.
fn virtual_machine() -> Node {
    let node = Node::new();
    let alone = |root_bus: String, device: Device| {
        node.add(Device { path: vec![root_bus], sysfs_parent: Some("VMBUS:01".into()), numa: -1, ..device });
    };
    for number in 0..2 {
        alone(format!("pci000{number}:10"), node.next_amd(number, Node::unique_id(number), 90010));
        let nic = rdma_nic(&format!("mlx5_{number}"), "ACTIVE", 200, pci_function(&format!("010{number}:00:00.0"), -1));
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
fn a_flat_pci_tree_gets_a_note_unless_nccls_file_replaces_it() {
    let node = virtual_machine();
    let flat = node.visdev("topo --json", "").finish().json();
    assert_eq!(
        (field_values(&flat["notes"], "code"), &flat["devices"][0]["nearest"][1]),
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
}

#[test]
fn a_topology_file_that_cannot_be_opened_is_a_warning() {
    let node = virtual_machine();
    node.write("secret.xml", CROSSED).make("folder.xml");
    for file in ["absent.xml", "secret.xml", "folder.xml"] {
        let env = format!("REFUSE=secret.xml:13|NCCL_TOPO_FILE={}", node.path(file).display());
        let outcome = node.visdev("run --nic -- echo started", &env).finish();
        assert_starts_with!(outcome.err, "warning[flat-topology]");
        assert_contains!(outcome.err, file);
        assert_eq!(outcome.ok(), "started\n");
    }
}

#[test]
fn the_topology_file_is_named_in_nccls_order() {
    let node = virtual_machine();
    let straight = CROSSED.replace("0101:", "x").replace("0100:", "0101:").replace("\"x", "\"0100:");
    node.write("crossed.xml", CROSSED).write("straight.xml", straight);
    let setting = |file: &str| format!("NCCL_TOPO_FILE={}", node.path(file).display());
    node.write("etc/nccl.conf", "NCCL_TOPO_FILE=/crossed.xml");
    node.write(
        "home/.nccl.conf",
        format!("\u{feff}# mine\r\n{}\r\n{}\r", setting("straight.xml"), setting("crossed.xml")),
    );
    node.write("job.conf", setting("crossed.xml")).write("silent.conf", "NCCL_DEBUG=INFO");
    let home = format!("HOME={}", node.path("home").display());
    let named = |file: &str| format!("{home}|NCCL_CONF_FILE={}", node.path(file).display());
    let (crossed, straight) = ("mlx5_1 mlx5_0", "mlx5_0 mlx5_1");
    for (env, expected) in [
        (String::new(), crossed),
        (home.clone(), straight),
        (named("job.conf"), crossed),
        (named("silent.conf"), crossed),
        (format!("{}|{}", named("job.conf"), setting("straight.xml")), straight),
    ] {
        assert_eq!(nics(&node.list(&env)), expected, "{env}");
        let replay = Query::new().node(node.query(&env).capture().unwrap()).env(parse_env("")).run().unwrap();
        assert_eq!(nics(&replay), expected, "a capture under {env}");
    }
}
