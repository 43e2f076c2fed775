//! Tests discovery across vendors: a device's attributes, the choice of a runtime, device cgroups, and platforms whose
//! GPUs the kernel's files do not show.

use serde_json::Value;
use visdev::{Certainty, Runtime, Vendor};

use crate::support::{Finish, Node, assert_explains, assert_has_note, assert_unknown, field_values, problem_codes};

#[test]
fn a_device_has_all_its_facts() {
    let list = Node::nvidia(4).list("CUDA=3");
    let gpu = &list[0];
    assert_eq!((gpu.ordinal(), gpu.index(), gpu.part(), gpu.numa()), (0, Some(3), None, Some(1)));
    assert_eq!(
        (gpu.vendor(), gpu.name(), gpu.cpus()),
        (Some(Vendor::Nvidia), Some("NVIDIA A100"), Some("16-31,80-95"))
    );
    assert_eq!((gpu.key(), gpu.pci()), (Some("0000:13:00.0"), Some("0000:13:00.0")));
    assert_eq!((gpu.uuid(), gpu.uuid_bytes()), (Some(&*Node::nvidia_uuid(3)), Some(&[0xa3; 16])));
}

#[test]
fn no_gpu_is_exact_but_no_sys_is_unknown() {
    let node = Node::new();
    let list = node.list("");
    assert_eq!(
        (list.runtime(), list.certainty(), list.len(), problem_codes(&list)),
        (None, Certainty::Exact, 0, vec![])
    );
    assert_unknown(node.remove("sys"), "", "no-kernel-files");
}

#[test]
fn platforms_that_hide_their_gpus_are_unknown() {
    assert_unknown(Node::new().write("dev/dxg", ""), "", "no-kernel-files");
    assert_unknown(Node::new().write("etc/nv_tegra_release", "# R36"), "", "no-kernel-files");
    assert_unknown(Node::new().write("sys/devices/soc0/family", "Tegra"), "", "no-kernel-files");
    assert_unknown(Node::nvidia(1).remove("proc/driver/nvidia/gpus").remove("sys/bus"), "", "no-kernel-files");
    assert_unknown(Node::nvidia(1).make("proc/driver/nvidia/capabilities/gpu15/mig/gi1"), "", "mig-enabled");
    assert_unknown(
        Node::nvidia(1).remove("dev/nvidia15").write("usr/bin/nvidia-modprobe", ""),
        "",
        "missing-device-node",
    );
    assert_unknown(Node::intel(1, 1).write("usr/lib64/libze_intel_gpu_legacy1.so.1", ""), "", "driver-override");
}

#[test]
fn a_cgroup_renumbers_before_the_mask() {
    let nvidia = Node::nvidia(3).visdev("list --json", "REFUSE=nvidia15:1|CUDA=1,0").finish().json();
    assert_eq!(field_values(&nvidia["devices"], "index"), "2 1");
    let amd = Node::amd(3).visdev("list --json", "REFUSE=nodes/2/properties:1|ROCR=1").finish().json();
    assert_eq!((field_values(&amd["devices"], "index"), &amd["certainty"]), ("2".into(), &"exact".into()));
    let intel = Node::intel(3, 2).visdev("list --json", "REFUSE=11:00.0-render:13|ZE=2").finish().json();
    assert_eq!(field_values(&intel["devices"], "key"), "0000:12:00.0/0");
}

#[test]
fn auto_prefers_a_discrete_gpu_whatever_the_variables() {
    let node = Node::new();
    node.add_amd(0, 0, 100306);
    assert_eq!(node.list("ZE=0").runtime(), Some(Runtime::Hip));
    node.add_intel(1, &Node::pci(1), 0x56a0, "i915", 1);
    assert_eq!(node.list("ROCR=0").runtime(), Some(Runtime::LevelZero));
    node.add_amd(2, 1, 90402);
    assert_eq!(node.list("").runtime(), Some(Runtime::Hip));
    node.add_nvidia(3, "NVIDIA A100", 0x20b0);
    assert_eq!(node.list("").runtime(), Some(Runtime::Cuda));
    assert_has_note(&node.list(""), "other-vendor");
    let all = node.query("").run_all().unwrap();
    let counts: Vec<_> = all.iter().map(|list| (list.runtime().unwrap().as_str(), list.len())).collect();
    assert_eq!(counts, [("cuda", 1), ("hip", 2), ("level-zero", 1)]);
}

#[test]
fn a_device_has_its_node_and_nvidia_smis_number() {
    let numbers = |list: &Value| ["device_node", "nvml_index"].map(|field| field_values(&list["devices"], field));
    let node = Node::nvidia(3);
    // nvidia-smi does not count a GPU that the process may not use.
    let list = node.remove("dev/nvidia15").visdev("list --json", "CUDA=1,0").finish().json();
    assert_eq!(numbers(&list), ["/dev/nvidia13 /dev/nvidia14", "1 0"]);
    let partition = Node::partitioned_amd().visdev("list --json", "ROCR=5").finish().json();
    assert_eq!(numbers(&partition), ["/dev/dri/renderD133", "null"]);
    assert_eq!(
        numbers(&Node::intel(2, 1).visdev("list --json", "ZE=1").finish().json()),
        ["/dev/dri/renderD129", "null"]
    );
    assert_contains!(node.visdev("explain", "").finish().out, "/dev/nvidia13");
}

#[test]
fn an_integrated_gpu_is_marked_and_a_refusal_accounts_for_it() {
    let desktop = Node::amd(2);
    desktop.add_amd(2, 0, 100306);
    assert_explains(&desktop, "", 0, "integrated-skipped", &["ordinal 2"]);
    for command in ["list", "status"] {
        assert_eq!(desktop.visdev(command, "").finish().ok().matches("(integrated)").count(), 1);
    }
    desktop.visdev("plan --ranks 3", "").finish().fails(1, "ordinal 2 is an integrated GPU");
}
