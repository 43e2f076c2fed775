//! Tests the discovery of Intel GPUs, which must find the cards and UUIDs that the Level Zero driver finds.

use visdev::{Certainty, NodeFile, Query};

use crate::builder::machine::Device;
use crate::support::{Finish, Node, assert_unknown, indices, intel_gpu, parse_env};

/// Only root can make a device node, so /dev/null stands for one: it is card 1's, whose minor is therefore 3.
#[test]
fn level_zero_goes_by_a_render_nodes_number_and_not_its_name() {
    let node = Node::intel(2, 1);
    let drm = node.path(&format!("{}/drm", Node::card(1)));
    std::fs::rename(drm.join("renderD129"), drm.join("renderD3")).unwrap();
    node.remove("dev/dri/renderD128").remove("dev/dri/renderD129");
    std::os::unix::fs::symlink("/dev/null", node.path("dev/dri/renderD128")).unwrap();
    assert_unknown(&node, "", "bad-kernel-file");

    let list = node.remove("dev/dri/by-path").list("");
    assert_eq!((indices(&list), list.certainty()), ("1".into(), Certainty::Exact));
    let file = NodeFile::from_json(node.query("").capture().unwrap().to_json().as_bytes()).unwrap();
    assert_eq!(indices(&Query::new().node(file).env(parse_env("")).run().unwrap()), "1");
}

#[test]
fn level_zero_skips_a_card_behind_vmd() {
    let node = Node::intel(1, 1);
    node.add_intel(1, "10000:01:00.0", 0x0bd6, "i915", 1);
    let list = node.list("");
    assert_eq!((indices(&list), list.certainty()), ("0".into(), Certainty::Exact));
    assert!(list.notes().iter().any(|note| note.message().contains("VMD")), "{:#?}", list.notes());
    assert_eq!(indices(&node.list("ZE=1")), "");
    assert_unknown(node.remove("dev/dri/by-path"), "", "unknown-product");
}

#[test]
fn level_zero_tries_only_the_links_if_there_are_any() {
    let node = Node::intel(2, 1);
    assert_eq!(indices(&node.remove("dev/dri/by-path/pci-0000:10:00.0-render").list("")), "1");
    assert_eq!(indices(&node.remove("dev/dri/by-path/pci-0000:11:00.0-render").list("")), "0 1");
}

#[test]
fn intel_products_that_a_driver_may_lack_are_unknown() {
    for (pci, product) in [("0000:00:02.0", 0x9bc4), ("0000:03:00.0", 0x1234)] {
        let node = Node::new();
        node.add_intel(0, pci, product, "i915", 1);
        assert_unknown(&node, "", "unknown-product");
    }
    let node = Node::new();
    node.add_intel(0, &Node::pci(0), 0xe20b, "xe", 1);
    let small_bar = "0x0 0x0 0x0\n0x0 0x0 0x0\n0x40000000 0x4fffffff 0x14220c";
    assert_unknown(node.write(&format!("{}/resource", Node::card(0)), small_bar), "", "unknown-product");
}

#[test]
fn a_config_file_in_the_working_directory_replaces_the_mask() {
    let node = Node::intel(1, 2);
    let list = node.write("neo.config", "").visdev("list --json", "ZE=0").current_dir(node.root()).finish().json();
    assert_eq!((&list["certainty"], &list["notes"][0]["code"]), (&"unknown".into(), &"driver-override".into()));
}

#[test]
fn serial_numbers_replace_the_address_in_intel_uuids() {
    let max = Node::new();
    let serial = Some("4142434445464748".into());
    max.add(Device { pmt_serial: serial, pmt_nodes: Some(2), ..intel_gpu(0, &Node::pci(0), 0x0bd6, "i915", 2) });
    // Two telemetry nodes outnumber the sub-devices of one kept tile, but not those of two.
    assert_eq!(max.list("ZE=1")[0].uuid(), Some("41424344-4546-4748-0000-000000000002"));
    assert_eq!(max.list("")[1].uuid(), Some("8680d60b-2f00-0000-1000-000000000002"));

    let arc = Node::new();
    arc.add(Device {
        csc_unique_id: Some("0x0102030405060708".into()),
        ..intel_gpu(0, &Node::pci(0), 0x56a0, "i915", 1)
    });
    assert_eq!(arc.list("")[0].uuid(), Some("08070605-0403-0201-0000-000000000000"));
}
