//! Tests the NVLink and XGMI links between GPUs. tests/system/links uses the real NVML and nvidia-smi.

use serde_json::json;
use visdev::{LinkKind, List, NodeFile, Query};

use crate::builder::machine::Machine;
use crate::support::{Finish, KFD_NODES, Node, fake_probe_child, field_values, parse_env};

fn matrix(list: &List) -> Vec<Vec<u32>> {
    let count = |from: usize, to: usize| list.links(from).unwrap().iter().find(|link| link.peer() == to)?.count();
    (0..list.len()).map(|from| (0..list.len()).map(|to| count(from, to).unwrap_or(0)).collect()).collect()
}

/// The variables that make NVML give these cards, each as `pci=... nvlinks=... switch-links=...`.
pub(super) fn nvml(node: &Node, cards: &[String]) -> String {
    let fields: String = cards.iter().map(|card| format!("\\tcard=mig=0 {card}")).collect();
    let reply = format!("visdev-probe 1\\nlisted\\tcards={}{fields}\\n", cards.len());
    let script = format!("echo >>{}\nprintf '{reply}' >&3", node.path("asked").display());
    format!("VISDEV_PROBE=auto|VISDEV_HELPER={}", fake_probe_child(node, &script).display())
}

/// Cards 0 and 2 have two links, and card 1 has none.
fn a_pair_and_one(node: &Node) -> String {
    let card = |own, far: &str| format!("pci={} nvlinks={far} switch-links=0", Node::pci(own));
    let twice = |card| format!("{0},{0}", Node::pci(card));
    nvml(node, &[card(0, &twice(2)), card(1, ""), card(2, &twice(0))])
}

#[test]
fn xgmi_links_are_the_published_ones_under_any_mask() {
    let (machine, node) = (Machine::load("tioga-mi250x").unwrap(), Node::named("tioga-mi250x"));
    assert_eq!(matrix(&node.list("")), machine.links.matrix);
    assert_eq!(matrix(&node.list("ROCR=6,0,1,5|HIP=1,0,3")), [[0, 2, 0], [2, 0, 0], [0, 0, 0]]);
    let text = node.visdev("topo", "").finish().ok();
    let row: Vec<&str> = text.lines().find(|line| line.starts_with("GPU0")).unwrap().split_whitespace().collect();
    assert_eq!(row[..9], ["GPU0", "X", "XGMI4", "XGMI1", "SYS", "SYS", "SYS", "XGMI2", "SYS"]);
}

#[test]
fn a_link_with_no_bandwidth_has_no_count_and_a_garbled_one_is_unknown() {
    let node = Node::amd(4).with_a_link();
    let file = format!("{KFD_NODES}/2/io_links/1/properties");
    node.edit(&file, "min_bandwidth 50000", "min_bandwidth 0");
    let link = node.list("").links(1).unwrap()[0];
    assert_eq!((link.kind(), link.count(), link.to_string()), (LinkKind::Xgmi, None, "XGMI".into()));
    let list = node.write(&file, "rubbish").list("");
    assert_eq!([1, 3, 4].map(|ordinal| list.links(ordinal).is_some()), [false, true, false]);
}

#[test]
fn nvlinks_are_asked_for_once_on_first_use_and_matched_by_address() {
    let node = Node::nvidia(3);
    let list = node.list(&format!("{}|CUDA=2,1,0", a_pair_and_one(&node)));
    assert!(!node.path("asked").exists(), "NVML was asked before the links were needed");
    assert_eq!(matrix(&list), [[0, 0, 2], [0, 0, 0], [2, 0, 0]]);
    assert_eq!(std::fs::read(node.path("asked")).unwrap().len(), 1);
}

#[test]
fn gpus_on_switches_reach_each_other_by_all_their_links() {
    let node = Node::nvidia(2);
    let env = nvml(&node, &[0, 1].map(|card| format!("pci={} nvlinks= switch-links=12", Node::pci(card))));
    let links = &node.visdev("topo --json", &env).finish().json()["devices"][0]["links"];
    assert_eq!(*links, json!([{"key": Node::pci(1), "kind": "nvlink", "count": 12, "switched": true}]));
    assert_contains!(node.visdev("topo --svg", &env).finish().ok(), "12 NVLinks");
}

#[test]
fn links_that_are_not_known_are_null_and_say_why() {
    let topo = |node: &Node, env: &str| node.visdev("topo --json", env).finish().json();
    assert_eq!(field_values(&topo(&Node::intel(2, 1), "")["devices"], "links"), "null null");
    let node = Node::nvidia(2);
    let hangs = format!(
        "VISDEV_PROBE=auto|VISDEV_PROBE_TIMEOUT=0.2|VISDEV_HELPER={}",
        fake_probe_child(&node, "exec sleep 9").display()
    );
    for env in ["", &hangs] {
        let topo = topo(&node, env);
        assert_eq!(field_values(&topo["devices"], "links"), "null null");
        assert_contains!(field_values(&topo["notes"], "code"), "links-unknown", "{topo}");
        assert_eq!(topo["certainty"], "exact", "{topo}");
    }
}

#[test]
fn a_capture_holds_the_links_of_hidden_gpus_too() {
    let replayed = |query: Query, env: &str| {
        let file = NodeFile::from_json(query.capture().unwrap().to_json().as_bytes()).unwrap();
        matrix(&Query::new().node(file).env(parse_env(env)).run().unwrap())
    };
    let node = Node::nvidia(3);
    assert_eq!(replayed(node.query(&format!("{}|CUDA=1", a_pair_and_one(&node))), "CUDA=0,2"), [[0, 2], [2, 0]]);
    assert_eq!(replayed(Node::amd(4).with_a_link().query("ROCR=0"), "ROCR=1,3"), [[0, 2], [2, 0]]);
}
