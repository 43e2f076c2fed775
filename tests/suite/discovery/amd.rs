//! Tests the discovery of AMD GPUs from the topology files of KFD, AMD's compute driver.

use visdev::{Certainty, Startup};

use crate::support::{Finish, Node, indices};

#[test]
fn amd_architectures_are_as_sure_as_the_rocm_versions_agree() {
    use Certainty::{Assumed, Exact, Unknown};
    let rows = [
        (90402, "", Exact),
        (90400, "", Assumed),
        (90500, "", Assumed),
        (90009, "", Unknown),
        (90009, "ROCR=0", Exact),
        (80003, "ROCR=0", Unknown),
        (80003, "ROCR=0|HSA_OVERRIDE_GFX_VERSION=9.0.10", Unknown),
        (90010, "HSA_OVERRIDE_GFX_VERSION=9.4.0", Assumed),
        (90010, "HSA_OVERRIDE_GFX_VERSION=9.0.9", Unknown),
    ];
    for (architecture, env, certainty) in rows {
        let node = Node::amd(1);
        node.add_amd(1, 1, architecture);
        assert_eq!(node.list(env).certainty(), certainty, "{architecture} {env}");
        if architecture < 90000 {
            assert_eq!(node.remove("dev/dri/renderD129").list(env).certainty(), Exact, "{architecture} {env}");
        }
    }
}

#[test]
fn one_forbidden_node_stops_rocr_for_all() {
    for (node, path) in [(Node::amd(2), "renderD129"), (Node::amd(2), "dev/kfd")] {
        let list = node.visdev("list --json", &format!("REFUSE={path}:13|ROCR=0|CUDA=0")).finish().json();
        assert_eq!((&list["startup"], &list["notes"][0]["code"]), (&"fails".into(), &"permission-denied".into()));
        assert_contains!(list["notes"][0]["message"].as_str().unwrap(), path);
    }
    assert_eq!(Node::amd(1).remove("dev/kfd").list("").startup(), Startup::Fails);
}

#[test]
fn amd_goes_by_kfd_order_and_index_by_address() {
    let node = Node::new();
    for card in [2, 0, 1] {
        node.add_amd(card, Node::unique_id(card), 90010);
    }
    assert_eq!(indices(&node.list("")), "2 0 1");
    assert_eq!(indices(&node.remove("dev/dri/renderD128").list("")), "0 1");
    assert_eq!(indices(&node.remove("sys/bus").list("")), "0 1");
}

#[test]
fn a_lone_first_partition_is_known_as_one() {
    let refused: Vec<String> = [1, 2, 3, 4, 6, 7, 8].map(|number| format!("nodes/{number}/properties:1")).into();
    let pick = Node::partitioned_amd().visdev("pick --json", &format!("REFUSE={}", refused.join(","))).finish().json();
    assert_eq!((&pick["device"]["key"], &pick["node_devices"]), (&"0000:11:00.0/0".into(), &8.into()));
}
