//! Tests visdev's topology string and QUDA's, which describe a process grid and an order of GPUs.

use visdev::ErrorKind;

use crate::support::{Finish, Node};

const GRID: [u32; 4] = [1, 1, 2, 2];

#[test]
fn visdevs_string_depends_only_on_the_list() {
    let node = Node::amd(4);
    for env in ["ROCR=3,1", "HIP=3,1", "ROCR=GPU-a1,GPU-a3|CUDA=1,0"] {
        assert_eq!(node.list(env).topology_string(&GRID).unwrap(), ",topo=1x1x2x2,order=3:1");
    }
    assert_eq!(node.list("HIP=").topology_string(&[12, 1]).unwrap(), ",topo=12x1");
    assert_eq!(
        Node::intel(2, 2).visdev("string --grid 1,1,2,2", "ZE=1,2").finish().ok(),
        ",topo=1x1x2x2,order=0.1:1.0\n"
    );
}

#[test]
fn a_long_order_is_hashed() {
    let string = |cards| Node::amd(cards).list("").topology_string(&GRID).unwrap();
    assert_eq!(string(29).len(), 96);
    // FNV-1a of "0:1:...:29", worked out apart from the library.
    assert_eq!(string(30), ",topo=1x1x2x2,order=h38ca7fc2d346afc0");
}

#[test]
fn qudas_string_matches_what_quda_writes() {
    let node = Node::nvidia(2);
    let long = "1,".repeat(200);
    let rows = [
        ("1,0,2", "102"),
        ("0, 1", "01"),
        ("0 1\r", "01"),
        ("11,0", "110"),
        ("01,+2", "12"),
        ("0;1", "0"),
        ("0,,1", "0"),
        ("0,GPU-89,1", "0"),
        ("1,2147483648,2", "1"),
        (&long, &"1".repeat(127)),
    ];
    for (mask, order) in rows {
        assert_eq!(
            node.list(&format!("CUDA={mask}")).quda_topology_string(&GRID).unwrap(),
            format!(",topo=1122,order={order}")
        );
    }
    for env in ["", "CUDA=", "CUDA=GPU-a0", "CUDA=NoDevFiles"] {
        assert_eq!(node.list(env).quda_topology_string(&GRID).unwrap(), ",topo=1122");
    }
    for mask in ["-1", "0,-1", "0-3"] {
        assert_eq!(
            node.list(&format!("CUDA={mask}")).quda_topology_string(&GRID).unwrap_err().kind(),
            ErrorKind::Input
        );
    }
    let quda = |node: Node, env| node.list(env).quda_topology_string(&GRID).unwrap();
    assert_eq!(
        [quda(Node::amd(2), "ROCR=|HIP=1"), quda(Node::amd(2), "CUDA=1"), quda(Node::intel(2, 1), "ZE=1")],
        [",topo=1122"; 3]
    );
    assert_eq!(quda(Node::amd(2), "HIP=1"), ",topo=1122,order=1");
}

#[test]
fn bad_grids_and_unknown_lists_are_refused() {
    let list = Node::amd(1).list("");
    for outcome in [
        list.topology_string(&[]),
        list.topology_string(&[1, 0]),
        list.topology_string(&[1000; 30]),
        list.quda_topology_string(&[1]),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Argument);
    }
    Node::mixed_nvidia().visdev("string --grid 1", "").finish().fails(1, "not known");
}

#[test]
fn a_grid_has_any_one_separator() {
    let node = Node::amd(1);
    let string = |grid: &[&str]| node.visdev("string --grid", "").args(grid).finish();
    for grid in [
        &["1,1,2,12"][..],
        &["1.1.2.12"],
        &["1x1x2x12"],
        &["1X1X2X12"],
        &["1, 1, 2, 12\r"],
        &["1 1 2 12"],
        &["1", "1", "2", "12"],
    ] {
        assert_eq!(string(grid).ok(), ",topo=1x1x2x12,order=0\n", "{grid:?}");
    }
    for grid in ["1.5,2", "1x", "0x2", "2,,2", "two", "99999999999", ""] {
        string(&[grid]).fails(2, "grid");
    }
}
