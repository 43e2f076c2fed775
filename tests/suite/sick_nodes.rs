//! Nodes that look sound in their files and are not. tests/system/sick-nodes meets the real libcuda.

use std::os::unix::net::UnixListener;

use serde_json::Value;
use visdev::Certainty;

use crate::support::{Finish, Node, PROGRAM, command, each, has_note, has_tool, helper, standin_cuda};

/// The exit status of `explain`, and its notes.
fn explained(node: &Node, env: &str) -> (i32, Vec<Value>) {
    let outcome = node.visdev("explain --json", env).finish();
    (outcome.status, serde_json::from_str::<Value>(&outcome.out).unwrap()["notes"].as_array().unwrap().clone())
}

#[track_caller]
fn assert_says(node: &Node, env: &str, status: i32, code: &str, words: &[&str]) {
    let (got, notes) = explained(node, env);
    let message = notes.iter().find(|note| note["code"] == code).and_then(|note| note["message"].as_str());
    assert!(
        got == status && message.is_some_and(|text| words.iter().all(|word| text.contains(word))),
        "{got} {notes:#?}"
    );
}

/// The variables for a CUDA that has only these cards.
fn showing(cards: &[u32]) -> String {
    let gpus: Vec<String> = cards.iter().map(|card| format!("a{card}@{}", Node::pci(*card))).collect();
    format!("{}|STANDIN_GPUS={}", standin_cuda(false), gpus.join(" "))
}

fn without_uuid(node: Node, card: u32) -> Node {
    let file = format!("proc/driver/nvidia/gpus/{}/information", Node::pci(card));
    node.edit(&file, &Node::nvidia_uuid(card), "GPU-????????-????-????-????-????????????");
    node
}

/// Card 1 of three is on the bus, and NVIDIA's driver does not have it.
fn with_driver(driver: Option<&str>) -> Node {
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
    let (node, env) = (Node::nvidia(4), showing(&[1, 2, 3]));
    let change = node.visdev("env --json --probe always --devices 0", &env).finish().json();
    assert_eq!(change["set"]["CUDA_VISIBLE_DEVICES"], Node::nvidia_uuid(1));
    let mut run = node.visdev("run --probe always -- printenv CUDA_VISIBLE_DEVICES", &env);
    assert_eq!(run.finish().ok().trim(), Node::nvidia_uuid(1));
    // A mask of UUIDs hides whether the other GPUs are there.
    let masked = format!("{}|CUDA={}", showing(&[2]), Node::nvidia_uuid(2));
    assert_eq!(
        node.visdev("env --json --probe always", &masked).finish().json()["set"]["CUDA_VISIBLE_DEVICES"],
        Node::nvidia_uuid(2)
    );
}

#[test]
fn one_gpu_with_no_uuid_is_a_reason_to_ask() {
    let node = without_uuid(Node::nvidia(3), 1);
    assert_eq!(node.list("").certainty(), Certainty::Unknown);
    assert_eq!(node.list(&format!("CUDA={}", Node::nvidia_uuid(2))).len(), 1);
    let list = node.visdev("list --json", &showing(&[0, 2])).finish().json();
    assert_eq!((each(&list["devices"], "index"), each(&list["devices"], "nvml_index")), ("0 2".into(), "0 1".into()));
    assert_says(&node, &showing(&[0, 2]), 1, "gpu-missing", &["0000:11:00.0", "failed to start"]);
}

#[test]
fn coherent_gpus_beside_pcie_cards_are_a_reason_to_ask() {
    let node = Node::nvidia(1);
    node.add_nvidia(1, "NVIDIA GB300", 0x31c2);
    let list = node.list("ORDER=PCI_BUS_ID|CUDA_DEVICE_MODALITY=NONATS");
    assert!(list.certainty() == Certainty::Unknown && has_note(&list, "mixed-coherency"));
    assert_says(&node, &format!("{}|ORDER=PCI_BUS_ID", showing(&[1])), 0, "gpu-missing", &["CUDA_DEVICE_MODALITY"]);
}

#[test]
fn the_folder_of_a_dead_mps_daemon_is_no_daemon() {
    let node = Node::nvidia(4);
    node.write("tmp/nvidia-mps/control_lock", "");
    drop(UnixListener::bind(node.path("tmp/nvidia-mps/control")).unwrap());
    let pick = node.visdev("pick --json --local-rank 1 --local-size 2", "CUDA=3,1").finish().json();
    assert_eq!(pick["device"]["index"], 1);
}

#[test]
fn explain_names_each_card_that_its_driver_lacks() {
    assert_says(&with_driver(None), "", 1, "no-driver", &["0000:11:00.0"]);
    // Only the link is missing here, and the driver's own files have the card.
    assert_eq!(explained(Node::nvidia(2).remove(&format!("{}/driver", Node::card(1))), ""), (0, Vec::new()));
    assert_says(&with_driver(Some("nouveau")), "", 1, "other-driver", &["0000:11:00.0", "nouveau"]);
    assert_says(&with_driver(Some("vfio-pci")), "", 0, "other-driver", &["virtual machine"]);
}

#[test]
fn a_gpu_that_reads_as_all_ones_has_fallen_off_unless_it_sleeps() {
    let node = Node::nvidia(2);
    node.knock_off_the_bus(1);
    assert_says(&node, "", 1, "off-the-bus", &["0000:11:00.0"]);
    node.write("node.json", node.visdev("capture", "").finish().ok());
    let replay = crate::support::visdev("explain --node", "").arg(node.path("node.json")).finish();
    assert!(replay.out.contains("off-the-bus"), "{}", replay.out);
    node.write(&format!("{}/power/runtime_status", Node::card(1)), "suspended");
    assert_eq!(explained(&node, ""), (0, Vec::new()));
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
        let (status, notes) =
            explained(&node, &format!("VISDEV_PROBE=always|VISDEV_HELPER={}{mask}", helper(&node, &script).display()));
        let says = |pci, cause| {
            notes
                .iter()
                .filter_map(|note| note["message"].as_str())
                .any(|text| text.contains(pci) && text.contains(cause))
        };
        assert!(
            status == 1 && says("0000:10:00.0", "MIG mode") && says("0000:11:00.0", "failed to start"),
            "{notes:#?}"
        );
    }
}

#[test]
fn the_runtimes_errors_come_in_words_with_their_cure() {
    let node = Node::nvidia(2);
    let failing = |status| format!("{}|VISDEV_PROBE=always|STANDIN_INIT={status}", showing(&[0, 1]));
    assert_says(&node, &failing(802), 1, "runtime-failed", &["nvidia-fabricmanager"]);
    assert_says(&node, &failing(803), 1, "runtime-failed", &["libcuda", "570.133.20", "reboot"]);
    let absent = helper(&node, "printf 'visdev-probe 1\\nabsent\\tno libcuda.so.1\\n' >&3");
    assert_says(
        &node,
        &format!("VISDEV_PROBE=always|VISDEV_HELPER={}", absent.display()),
        1,
        "no-runtime",
        &["--gpus"],
    );
}

#[test]
fn verify_asks_for_no_report_about_a_sick_node() {
    for env in [showing(&[0]), format!("{}|STANDIN_INIT=802", showing(&[0, 1]))] {
        let outcome = Node::nvidia(2).visdev("verify", &env).finish();
        assert!(
            outcome.status == 1 && outcome.out.contains("visdev explain") && !outcome.out.contains("report"),
            "{}",
            outcome.out
        );
    }
    assert!(Node::nvidia(2).visdev("verify", &showing(&[1, 0])).finish().out.contains("Please report"));
}

#[test]
fn explain_remarks_on_masks_that_are_sound_but_may_surprise() {
    assert_says(&Node::amd(1), "HIP=", 0, "empty-mask", &["HIP_VISIBLE_DEVICES", "ROCm"]);
    assert_says(&Node::amd(4), "ROCR=1,2|HIP=1,2", 1, "fix-moves", &["index 2", "index 1"]);
    let desktop = Node::amd(1);
    desktop.add_amd(1, 0, 100306);
    assert_says(&desktop, "HIP=1", 0, "integrated-only", &["index 0"]);
    assert!(desktop.list("HIP=1")[0].is_integrated() && !desktop.list("HIP=0")[0].is_integrated());
}

#[test]
fn a_container_that_can_open_every_gpu_keeps_to_its_own() {
    let (node, env) = (Node::nvidia(4), format!("NVIDIA_VISIBLE_DEVICES={}", Node::nvidia_uuid(2)));
    assert_eq!(node.visdev("pick --json", &env).finish().json()["device"]["index"], 2);
    assert_says(&node, &env, 1, "not-allotted", &["1 GPU", "3 GPUs"]);
    assert_eq!(explained(&node, "NVIDIA_VISIBLE_DEVICES=all").0, 0);
}

#[test]
fn only_a_terminal_is_told_what_is_being_waited_for() {
    let (node, env) = (Node::nvidia(1), format!("{}|STANDIN_INIT=hang", showing(&[0])));
    let arguments = "list --probe always --probe-timeout 1.5";
    assert!(!node.visdev(arguments, &env).finish().err.contains("waiting"));
    if has_tool("script") {
        let line = format!("'{PROGRAM}' {arguments} --root '{}'", node.root().display());
        let out = command("script", &env).args(["-qec", &line, "/dev/null"]).finish().out;
        assert!(out.contains("waiting for CUDA to answer, for 2 s at most"), "{out}");
    }
}

#[test]
fn explain_finds_the_causes_of_errors_that_people_search_for() {
    let node = Node::nvidia(4);
    assert_says(
        &node,
        "CUDA=2,3|LOCAL_RANK=2|LOCAL_WORLD_SIZE=4",
        1,
        "invalid-device-ordinal",
        &["LOCAL_RANK is 2", "2 GPUs"],
    );
    assert_says(&node, "CUDA=NoDevFiles", 0, "no-dev-files", &["Slurm", "--gres"]);
    for graphics in ["MUJOCO_GL=egl", "MUJOCO_EGL_DEVICE_ID=2|EGL_DEVICE_ID=2", "GGML_VK_VISIBLE_DEVICES=1"] {
        assert_says(&node, graphics, 0, "graphics-numbering", &["EGL", "Vulkan"]);
        assert_eq!(explained(&node, graphics).1.len(), 1);
    }
    assert!(explained(&node, "CUDA=2,3|LOCAL_RANK=1|MUJOCO_GL=osmesa").1.is_empty());

    let laptop = Node::named("desktop-apu-nvidia");
    for runtime in ["cuda", "hip"] {
        assert_says(
            &laptop,
            &format!("CUDA=-1|VISDEV_RUNTIME={runtime}"),
            0,
            "shared-mask",
            &["AMD", "HIP_VISIBLE_DEVICES"],
        );
    }
    assert!(explained(&laptop, "CUDA=-1|HIP=0").1.iter().all(|note| note["code"] != "shared-mask"));
}

#[test]
fn explain_finds_mistakes_in_overriding_amds_architecture() {
    let node = Node::new();
    node.add_amd(0, 1, 110000);
    node.add_amd(1, 2, 100301);
    let notes = explained(&node, "HSA_OVERRIDE_GFX_VERSION=").1;
    assert!(notes.iter().any(|note| note["fix"]["unset"][0] == "HSA_OVERRIDE_GFX_VERSION"), "{notes:#?}");
    assert_says(&node, "HSA_OVERRIDE_GFX_VERSION=10.3.0", 0, "driver-override", &["index 0", "gfx1100", "gfx1030"]);
    assert!(explained(&node, "HSA_OVERRIDE_GFX_VERSION=10.3.0|ROCR=1").1.is_empty());
}

#[test]
fn an_integrated_gpu_is_marked_and_a_refusal_accounts_for_it() {
    let desktop = Node::amd(2);
    desktop.add_amd(2, 0, 100306);
    assert_says(&desktop, "", 0, "integrated-skipped", &["ordinal 2"]);
    for command in ["list", "status"] {
        assert_eq!(desktop.visdev(command, "").finish().ok().matches("(integrated)").count(), 1);
    }
    desktop.visdev("plan --ranks 3", "").finish().fails(1, "ordinal 2 is an integrated GPU");
}

#[test]
fn explain_tells_of_exclusive_process_mode_where_nvml_shows_it() {
    let node = Node::nvidia(2);
    let cards = format!("card=pci={} mig=0 nvlinks= switch-links=0 exclusive=1", Node::pci(1));
    let devices = [0, 1]
        .map(|card| format!("device\\tvendor=nvidia\\tpci={}\\tuuid={}\\n", Node::pci(card), Node::nvidia_uuid(card)));
    let reply = format!("printf 'visdev-probe 1\\n{}listed\\tcards=1\\t{cards}\\n' >&3", devices.concat());
    let env = format!("VISDEV_PROBE=always|VISDEV_HELPER={}", helper(&node, &reply).display());
    assert_says(&node, &env, 0, "exclusive-process", &["index 1", "busy or unavailable"]);
}

#[test]
fn the_locality_domains_of_one_gpu_are_its_parts() {
    let (node, pci) = (Node::nvidia(1), Node::pci(0));
    let env = format!("{}|STANDIN_GPUS=b2@{pci} b1@{pci}|VISDEV_PROBE=always", standin_cuda(false));
    assert_eq!(each(&node.visdev("list --json", &env).finish().json()["devices"], "key"), format!("{pci}/1 {pci}/0"));
    let plan = node.visdev("plan --json --ranks 2", &env).finish().json();
    assert_ne!(plan["ranks"][0]["devices"][0]["uuid"], plan["ranks"][1]["devices"][0]["uuid"]);
}
