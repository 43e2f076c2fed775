//! Tests what decides CUDA's list besides the syntax of the mask: device nodes, containers, MPS, the driver's version,
//! and the length of the mask.

use std::os::unix::net::UnixListener;

use serde_json::{Value, json};
use visdev::{Certainty, ErrorKind, NodeFile, Query, Runtime};

use crate::builder::machine::{Device, Kind, Machine};
use crate::support::{
    Finish, Node, apply_change, assert_explains, assert_has_note, assert_unknown, field_values, indices, parse_env,
    problem_codes, standin_cuda, standin_cuda_with,
};

const ROOT: &str = "AS_USER=0|REFUSE=";

const USER: &str = "AS_USER=1000|REFUSE=";

/// Returns the list's indices, certainty and startup, and the severity and code of its most severe note.
fn summary(node: &Node, env: &str) -> String {
    let list: Value = node.visdev("list --json", env).finish().json();
    let note = &list["notes"][0];
    let words = [&list["certainty"], &list["startup"], &note["severity"], &note["code"]];
    let words: Vec<&str> = words.into_iter().filter_map(Value::as_str).collect();
    format!("[{}] {}", field_values(&list["devices"], "index"), words.join(" "))
}

fn node_without(path: &str) -> Node {
    let node = Node::nvidia(2);
    node.remove(path);
    node
}

#[test]
fn a_device_node_that_cannot_be_created_counts_as_denied() {
    assert_eq!(summary(&node_without("dev/nvidia-uvm"), USER), "[] exact fails error missing-device-node");
    assert_eq!(summary(&node_without("dev/nvidiactl"), USER), "[] exact ok error missing-device-node");
    assert_eq!(summary(&node_without("dev/nvidia15"), USER), "[1] exact ok info limited-access");
    let container = node_without("dev/nvidia-uvm");
    container.write("proc/driver/nvidia/params", "ModifyDeviceFiles: 0").write("usr/bin/nvidia-modprobe", "");
    assert_eq!(summary(&container, ROOT), "[] exact fails error missing-device-node");
}

#[test]
fn root_and_nvidia_modprobe_can_create_a_device_node() {
    let rows = [
        ("dev/nvidia-uvm", "[0 1] assumed ok info missing-device-node"),
        ("dev/nvidiactl", "[0 1] unknown ok warning missing-device-node"),
        ("dev/nvidia15", "[1] unknown ok warning missing-device-node"),
    ];
    for (path, expected) in rows {
        assert_eq!(summary(&node_without(path), ROOT), expected);
        assert_eq!(summary(node_without(path).write("usr/bin/nvidia-modprobe", ""), USER), expected);
    }
}

#[test]
fn a_denied_control_node_comes_before_every_other_failure() {
    let node = Node::nvidia(2);
    assert_eq!(summary(&node, "REFUSE=nvidia-uvm:1"), "[] exact fails error permission-denied");
    assert_eq!(summary(&node, "REFUSE=nvidiactl:13,nvidia-uvm:13|CUDA=0,0"), "[] exact ok error permission-denied");
    assert_eq!(summary(&node, "REFUSE=nvidia15:1,nvidia14:1|ORDER=x"), "[] exact ok warning bad-value");
}

#[test]
fn a_capture_records_whether_root_made_it() {
    let node = node_without("dev/nvidia-uvm");
    for (user, startup) in [(USER, "fails"), (ROOT, "ok")] {
        let file = NodeFile::from_json(node.visdev("capture", user).finish().ok().as_bytes()).unwrap();
        assert_eq!(Query::new().node(file).env(parse_env("")).run().unwrap().startup().as_str(), startup);
    }
}

#[test]
fn identical_gpus_are_exact_only_on_a_driver_whose_order_is_known() {
    const VERSION: &str = "sys/module/nvidia/version";
    let node = Node::nvidia(2);
    assert_eq!(summary(node.write(VERSION, "470.256.02"), "CUDA=1"), "[1] exact ok");
    assert_eq!(summary(node.write(VERSION, "460.106.00"), "CUDA=1"), "[1] assumed ok info order-assumed");
    assert_eq!(summary(node.remove(VERSION), "CUDA=1"), "[1] assumed ok info order-assumed");
    assert_eq!(summary(&node, "CUDA=1|ORDER=PCI_BUS_ID"), "[1] exact ok");
    assert_eq!(summary(Node::nvidia(2).remove("sys/bus"), ""), "[0 1] assumed ok info order-assumed");
}

#[test]
fn mig_cannot_be_ruled_out_where_a_hook_hides_its_folder() {
    let node = node_without("proc/driver/nvidia/capabilities");
    assert_eq!(summary(&node, "ORDER=PCI_BUS_ID"), "[0 1] assumed ok info mig-enabled");
    assert_eq!(node.list("CUDA=2").certainty(), Certainty::Assumed);
    assert_eq!(summary(&node, "CUDA=-1"), "[] exact ok");
    assert_eq!(node.list("CUDA=MIG-ffff").certainty(), Certainty::Unknown);
}

#[test]
fn a_bad_order_is_an_error_with_a_fix() {
    for value in ["pci_bus_id", "PCI_BUS_ID\r", "'PCI_BUS_ID'"] {
        let list = Node::nvidia(2).visdev("list --json", &format!("ORDER={value}")).finish().json();
        let note = &list["notes"][0];
        assert_eq!(json!([list["startup"], note["severity"]]), json!(["fails", "error"]));
        assert_eq!(note["fix"]["set"], json!({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}));
    }
    assert_eq!(summary(&Node::nvidia(1), &format!("ORDER={}", "x".repeat(1024))), "[0] exact ok warning bad-value");
}

/// Builds a node with `count` GPUs. `uuid` gives the first group of digits of each GPU's UUID.
fn large_node(count: u32, uuid: fn(u32) -> u32) -> Node {
    let gpu = |card: u32| Device {
        kind: Kind::Gpu,
        vendor: "nvidia".into(),
        model: "NVIDIA A100".into(),
        pci: Node::pci(card),
        pci_device: "20b0".into(),
        uuid: format!("GPU-{:08x}-0000-0000-0000-{card:012x}", uuid(card)),
        minor: card,
        ..Device::default()
    };
    Node::from_machine(&Machine { devices: (0..count).map(gpu).collect(), ..Machine::default() })
}

#[test]
fn the_normal_form_is_never_so_long_that_a_driver_ignores_it() {
    let rows = [
        (large_node(24, |card| card + 1), "GPU-"),
        (large_node(64, |card| card + 1), "GPU-"),
        (large_node(25, |_| 7), "24,"),
    ];
    for (node, start) in rows {
        let list = node.list("");
        let change = list.narrow_by_uuid(&(0..list.len()).rev().collect::<Vec<_>>()).unwrap();
        let (_, mask) = change.set().find(|(name, _)| *name == "CUDA_VISIBLE_DEVICES").unwrap();
        assert!(mask.len() < 1024, "{mask}");
        assert_starts_with!(mask, start);
        assert_eq!(change.notes().is_empty(), start == "GPU-");
        let after = Query::new().root(node.root()).env(apply_change(&[], &change)).run().unwrap();
        assert_eq!(
            Vec::from_iter(after.iter().map(|gpu| gpu.key())),
            Vec::from_iter(list.iter().rev().map(|gpu| gpu.key()))
        );
        assert_eq!(after.certainty(), Certainty::Exact);
    }
    let all = large_node(300, |card| card + 1).list("");
    assert_eq!(Vec::from_iter(all.normal_form().unwrap().unset()), ["CUDA_VISIBLE_DEVICES"]);
    assert_eq!(all.narrow(&(1..300).collect::<Vec<_>>()).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn the_fix_for_an_overlong_mask_is_one_that_every_driver_reads() {
    let node = large_node(70, |card| card + 1);
    let uuids: Vec<String> = node.list("").iter().skip(1).map(|gpu| gpu.uuid().unwrap().into()).collect();
    let env = format!("CUDA={}", uuids.join(","));
    let list = node.list(&env);
    assert_eq!((list.len(), problem_codes(&list)), (70, vec!["mask-ignored"]));
    assert_has_note(&list, "version-dependent");
    let fixed = apply_change(&parse_env(&env), list.notes()[0].fix().unwrap());
    let after = Query::new().root(node.root()).env(fixed).run().unwrap();
    assert_eq!((after.len(), after.certainty(), &indices(&after)[..3]), (69, Certainty::Exact, "1 2"));
}

const INFORMATION: &str = "proc/driver/nvidia/gpus/0000:10:00.0/information";

#[test]
fn a_card_whose_module_loads_on_first_use_is_unknown() {
    let node = Node::new();
    node.write("sys/bus/pci/devices/0000:10:00.0/vendor", "0x10de")
        .write("sys/bus/pci/devices/0000:10:00.0/class", "0x030200");
    assert_unknown(node.write("usr/bin/nvidia-modprobe", ""), "", "no-kernel-files");
    node.add_intel(1, "0000:00:02.0", 0x46a6, "i915", 1);
    assert_unknown(&node, "", "no-kernel-files");
    node.add_amd(2, 1, 90010);
    assert_unknown(&node, "VISDEV_RUNTIME=cuda", "no-kernel-files");
    assert_eq!(node.list("VISDEV_RUNTIME=hip").certainty(), Certainty::Exact);
}

#[test]
fn a_module_with_no_card_is_no_gpu() {
    let node = Node::new();
    node.make("sys/bus/pci/drivers/nvidia").make("proc/driver/nvidia/gpus").write("dev/nvidiactl", "");
    for env in ["", "VISDEV_RUNTIME=cuda"] {
        assert_eq!(node.list(env).certainty(), Certainty::Exact, "{env}");
        assert_has_note(&node.list(env), "no-gpu");
    }
    node.add_amd(0, 1, 90010);
    assert_eq!((node.list("").runtime(), node.list("").certainty()), (Some(Runtime::Hip), Certainty::Exact));
}

#[test]
fn an_mps_daemon_renumbers_but_uuids_hold() {
    let node = Node::nvidia(2);
    node.write("run/mps/control", "");
    assert_eq!(node.list("ORDER=PCI_BUS_ID").certainty(), Certainty::Exact);
    assert_unknown(&node, "ORDER=PCI_BUS_ID|CUDA=1|CUDA_MPS_PIPE_DIRECTORY=/run/mps", "mps-daemon");
    assert_eq!(node.write("tmp/nvidia-mps/control", "").list("CUDA=GPU-a1").certainty(), Certainty::Assumed);
}

#[test]
fn containers_keep_the_hosts_indices() {
    let node = Node::nvidia(3);
    node.write("proc/driver/nvidia/params", "ModifyDeviceFiles: 0").remove("dev/nvidia15").remove("dev/nvidia14");
    let expect =
        || assert_eq!((indices(&node.list("CUDA=0")), node.list("CUDA=0").certainty()), ("2".into(), Certainty::Exact));
    expect();
    node.remove("proc/driver/nvidia/gpus/0000:10:00.0").remove("proc/driver/nvidia/gpus/0000:11:00.0");
    expect();
    assert_unknown(node.write("dev/nvidia15", ""), "", "bad-kernel-file");
}

#[test]
fn an_excluded_gpu_is_dropped_and_an_unread_uuid_is_absent() {
    assert_eq!(indices(&Node::nvidia(2).edit(INFORMATION, "Excluded:\t No", "Excluded:\t Yes").list("CUDA=0")), "1");
    let node = Node::nvidia(1);
    assert_eq!(node.edit(INFORMATION, "a0", "??").list("")[0].uuid(), None);
    assert_unknown(&node, "CUDA=GPU-a0", "uuid-unread");
}

#[test]
fn coherent_gpus_beside_pcie_cards_need_a_probe() {
    let node = Node::nvidia(1);
    node.add_nvidia(1, "NVIDIA GB300", 0x31c2);
    let list = node.list("ORDER=PCI_BUS_ID|CUDA_DEVICE_MODALITY=NONATS");
    assert_eq!(list.certainty(), Certainty::Unknown);
    assert_has_note(&list, "mixed-coherency");
    assert_explains(
        &node,
        &format!("{}|ORDER=PCI_BUS_ID", standin_cuda_with(&[1])),
        0,
        "gpu-missing",
        &["CUDA_DEVICE_MODALITY"],
    );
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
fn an_unreadable_pci_id_is_not_reported_as_a_different_model() {
    let node = Node::nvidia(2);
    node.write(&format!("{}/revision", Node::card(1)), "junk");
    let list = node.visdev("list --json --probe never", "").finish().json();
    let messages = field_values(&list["notes"], "message");
    assert_contains!(messages, "cannot tell whether the GPUs are the same model");
    assert_not_contains!(messages, "not all the same model");
}

#[test]
fn an_entry_with_no_digits_does_not_name_the_instance_that_an_old_driver_shows() {
    let env = format!("{}|STANDIN_GPUS=b1@0000:11:00.0/1|STANDIN_VERSION=12020|CUDA=MIG-xyz", standin_cuda(true));
    let list = Node::mig().visdev("list --json", &env).finish().json();
    assert_contains!(field_values(&list["notes"], "code"), "mask-ignored");
}

#[test]
fn the_error_for_a_mask_that_cannot_be_written_names_the_gpu_with_no_uuid() {
    let node = Node::nvidia(2);
    node.edit("proc/driver/nvidia/gpus/0000:11:00.0/information", "a1", "??");
    assert_contains!(node.list("ORDER=PCI_BUS_ID").narrow(&[0, 1]).unwrap_err().to_string(), "0000:11:00.0");
}
