//! Tests nodes with a failed GPU, a wrong driver or a broken runtime, whose kernel files may look healthy.
//! tests/system/sick-nodes does the same with the real libcuda.

use visdev::Certainty;

use crate::support::{
    Finish, Node, assert_explains, explain_notes, fake_probe_child, field_values, standin_cuda_with, visdev,
};

fn without_uuid(node: Node, card: u32) -> Node {
    let file = format!("proc/driver/nvidia/gpus/{}/information", Node::pci(card));
    node.edit(&file, &Node::nvidia_uuid(card), "GPU-????????-????-????-????-????????????");
    node
}

/// Builds a node of three cards, where card 1 is bound to `driver`, or to none, instead of NVIDIA's driver.
fn with_card_bound_to(driver: Option<&str>) -> Node {
    let (node, pci, link) = (Node::nvidia(3), Node::pci(1), format!("{}/driver", Node::card(1)));
    node.remove(&format!("proc/driver/nvidia/gpus/{pci}"))
        .remove(&format!("sys/bus/pci/drivers/nvidia/{pci}"))
        .remove(&link);
    if let Some(driver) = driver {
        std::os::unix::fs::symlink(format!("../../drivers/{driver}"), node.path(&link)).unwrap();
    }
    node
}

#[test]
fn a_mask_names_by_uuid_what_a_missing_gpu_would_shift() {
    let (node, env) = (Node::nvidia(4), standin_cuda_with(&[1, 2, 3]));
    let change = node.visdev("env --json --probe always --devices 0", &env).finish().json();
    assert_eq!(change["set"]["CUDA_VISIBLE_DEVICES"], Node::nvidia_uuid(1));
    let mut run = node.visdev("run --probe always -- printenv CUDA_VISIBLE_DEVICES", &env);
    assert_eq!(run.finish().ok().trim(), Node::nvidia_uuid(1));
    // A mask of UUIDs hides whether the other GPUs are there.
    let masked = format!("{}|CUDA={}", standin_cuda_with(&[2]), Node::nvidia_uuid(2));
    assert_eq!(
        node.visdev("env --json --probe always", &masked).finish().json()["set"]["CUDA_VISIBLE_DEVICES"],
        Node::nvidia_uuid(2)
    );
}

#[test]
fn one_gpu_with_no_uuid_needs_a_probe() {
    let node = without_uuid(Node::nvidia(3), 1);
    assert_eq!(node.list("").certainty(), Certainty::Unknown);
    assert_eq!(node.list(&format!("CUDA={}", Node::nvidia_uuid(2))).len(), 1);
    let list = node.visdev("list --json", &standin_cuda_with(&[0, 2])).finish().json();
    assert_eq!(
        (field_values(&list["devices"], "index"), field_values(&list["devices"], "nvml_index")),
        ("0 2".into(), "0 1".into())
    );
    assert_explains(&node, &standin_cuda_with(&[0, 2]), 1, "gpu-missing", &["0000:11:00.0", "failed to start"]);
}

#[test]
fn explain_names_each_card_that_its_driver_lacks() {
    assert_explains(&with_card_bound_to(None), "", 1, "no-driver", &["0000:11:00.0"]);
    // Only the link is missing here, and the driver's own files have the card.
    assert_eq!(explain_notes(Node::nvidia(2).remove(&format!("{}/driver", Node::card(1))), ""), (0, Vec::new()));
    assert_explains(&with_card_bound_to(Some("nouveau")), "", 1, "other-driver", &["0000:11:00.0", "nouveau"]);
    assert_explains(&with_card_bound_to(Some("vfio-pci")), "", 0, "other-driver", &["virtual machine"]);
}

#[test]
fn a_gpu_that_reads_as_all_ones_has_fallen_off_unless_it_sleeps() {
    let node = Node::nvidia(2);
    node.knock_off_the_bus(1);
    assert_explains(&node, "", 1, "off-the-bus", &["0000:11:00.0"]);
    node.write("node.json", node.visdev("capture", "").finish().ok());
    let replay = visdev("explain --node", "").arg(node.path("node.json")).finish();
    assert_contains!(replay.out, "off-the-bus");
    node.write(&format!("{}/power/runtime_status", Node::card(1)), "suspended");
    assert_eq!(explain_notes(&node, ""), (0, Vec::new()));
}

#[test]
fn nvml_tells_mig_mode_from_a_failure_even_behind_a_mask() {
    let node = Node::nvidia(3);
    let device = format!("device\\tvendor=nvidia\\tpci={}\\tuuid={}", Node::pci(2), Node::nvidia_uuid(2));
    let card = |card, mig| format!("\\tcard=pci={} mig={mig} nvlinks= switch-links=0", Node::pci(card));
    let cards = format!("listed\\tcards=2{}{}", card(0, 1), card(2, 0));
    let script = format!(
        "exec >&3\necho visdev-probe 1\ncase $* in *nvml*) printf '{cards}\\n';; *) printf '{device}\\nlisted\\n';; esac"
    );
    for mask in ["", "|CUDA=0"] {
        let (status, notes) = explain_notes(
            &node,
            &format!("VISDEV_PROBE=always|VISDEV_HELPER={}{mask}", fake_probe_child(&node, &script).display()),
        );
        let says = |pci, cause| {
            notes
                .iter()
                .filter_map(|note| note["message"].as_str())
                .any(|text| text.contains(pci) && text.contains(cause))
        };
        assert_eq!(status, 1, "{notes:#?}");
        assert!(says("0000:10:00.0", "MIG mode"), "{notes:#?}");
        assert!(says("0000:11:00.0", "failed to start"), "{notes:#?}");
    }
}

#[test]
fn the_runtimes_error_codes_are_explained_with_a_fix() {
    let node = Node::nvidia(2);
    let failing = |status| format!("{}|VISDEV_PROBE=always|STANDIN_INIT={status}", standin_cuda_with(&[0, 1]));
    assert_explains(&node, &failing(802), 1, "runtime-failed", &["nvidia-fabricmanager"]);
    assert_explains(&node, &failing(803), 1, "runtime-failed", &["libcuda", "570.133.20", "reboot"]);
    let absent = fake_probe_child(&node, "printf 'visdev-probe 1\\nabsent\\tno libcuda.so.1\\n' >&3");
    assert_explains(
        &node,
        &format!("VISDEV_PROBE=always|VISDEV_HELPER={}", absent.display()),
        1,
        "no-runtime",
        &["--gpus"],
    );
}

#[test]
fn verify_asks_for_no_report_about_a_sick_node() {
    for env in [standin_cuda_with(&[0]), format!("{}|STANDIN_INIT=802", standin_cuda_with(&[0, 1]))] {
        let outcome = Node::nvidia(2).visdev("verify", &env).finish();
        assert_eq!(outcome.status, 1, "{}", outcome.out);
        assert_contains!(outcome.out, "visdev explain");
        assert_not_contains!(outcome.out, "report");
    }
    assert_contains!(Node::nvidia(2).visdev("verify", &standin_cuda_with(&[1, 0])).finish().out, "Please report");
}

#[test]
fn explain_tells_of_exclusive_process_mode_where_nvml_shows_it() {
    let node = Node::nvidia(2);
    let cards = format!("card=pci={} mig=0 nvlinks= switch-links=0 exclusive=1", Node::pci(1));
    let devices = [0, 1]
        .map(|card| format!("device\\tvendor=nvidia\\tpci={}\\tuuid={}\\n", Node::pci(card), Node::nvidia_uuid(card)));
    let reply = format!("printf 'visdev-probe 1\\n{}listed\\tcards=1\\t{cards}\\n' >&3", devices.concat());
    let env = format!("VISDEV_PROBE=always|VISDEV_HELPER={}", fake_probe_child(&node, &reply).display());
    assert_explains(&node, &env, 0, "exclusive-process", &["index 1", "busy or unavailable"]);
}
