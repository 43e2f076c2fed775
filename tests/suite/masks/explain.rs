//! Tests what `visdev explain` says about masks and related variables. The expected texts are in `snapshots/`.

use crate::support::{
    Finish, Node, PROGRAM, assert_explains, command, explain_notes, field_values, has_tool, standin_cuda,
};

#[test]
fn each_kind_of_mistake_matches_its_snapshot() {
    let mig = Node::nvidia(2);
    mig.make("proc/driver/nvidia/capabilities/gpu15/mig/gi1");
    let unused =
        format!("{}|STANDIN_GPUS=b1@0000:11:00.0/1|STANDIN_VERSION=12040|CUDA=MIG-b1b1,MIG-b2b2", standin_cuda(true));
    let cases = [
        ("sound", Node::amd(4), "ROCR=3,1,2|HIP=2,0", 0),
        ("no_gpu", Node::new(), "", 0),
        ("double_filter", Node::amd(4), "ROCR=2,3|CUDA=2,3", 1),
        ("host_numbers", Node::amd(4), "REFUSE=nodes/1/properties:1,nodes/2/properties:1|ROCR=2,3", 1),
        ("permission", Node::amd(2), "REFUSE=dev/kfd:13", 1),
        ("range", Node::nvidia(4), "ORDER=PCI_BUS_ID|CUDA=1-3", 1),
        ("carriage_return", Node::amd(2), "HIP=0,1\r", 1),
        ("full_width", Node::nvidia(2), "ORDER=PCI_BUS_ID|CUDA=0\u{ff0c}1", 1),
        ("repeat", Node::nvidia(2), "CUDA=0,1,1", 1),
        ("foreign_identifier", Node::amd(2), "ROCR=0xa1a1a1a1a1a1a1a1", 1),
        ("ambiguous_uuid", Node::nvidia(2), "CUDA=GPU-a", 1),
        ("misspelt", Node::amd(2), "ROCM_VISIBLE_DEVICES=1", 1),
        ("shadowed", Node::amd(2), "HIP=0|CUDA=1", 1),
        ("mixed_models", Node::mixed_nvidia(), "CUDA=0", 1),
        ("mig", mig, "ORDER=PCI_BUS_ID", 1),
        ("tile_under_flat", Node::intel(2, 2), "ZE=1.1", 1),
        ("order_ignored", Node::intel(2, 2), "HIERARCHY=COMPOSITE|ZE=1,0", 1),
        ("bad_order", Node::nvidia(2), "ORDER=pci_bus_id", 1),
        ("old_sycl_filter", Node::intel(2, 2), "SELECTOR=level_zero:gpu:2", 1),
        ("sycl", Node::intel(2, 2), "VISDEV_RUNTIME=sycl|ZE=2,3|SELECTOR=opencl:0;level_zero:1,3", 1),
        ("unused_instance", Node::mig(), &unused, 1),
        ("crash", Node::intel(1, 2), "ZE=0,,1", 1),
    ];
    for (name, node, env, status) in cases {
        let outcome = node.visdev("explain", env).finish();
        assert_eq!((outcome.status, outcome.err.as_str()), (status, ""), "{name}");
        let shown_env = env.split('|').filter(|pair| !pair.starts_with("LD_")).collect::<Vec<_>>().join("|");
        insta::assert_snapshot!(name, outcome.out, &shown_env.escape_debug().to_string());
    }
}

#[test]
fn json_tells_what_happens_to_each_mask_entry() {
    let outcome = Node::amd(4).visdev("explain --json", "ROCR=3,1|HIP=1,1,7,0").finish();
    let json: serde_json::Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!(
        (outcome.status, field_values(&json["stages"], "variable")),
        (1, "ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES".into())
    );
    assert_eq!(field_values(&json["stages"][1]["tokens"], "fate"), "keeps skipped ends-list unread");
    assert_eq!(field_values(&json["stages"][1]["tokens"], "start"), "0 2 4 6");
}

#[test]
fn a_long_mask_is_cut_around_the_fault() {
    let out = Node::amd(2).visdev("explain", &format!("HIP={}x,1", "0,".repeat(5000))).finish().out;
    assert!(out.len() < 10_000, "{out}");
    assert_contains!(out, "more entries");
    assert!(out.lines().all(|line| line.len() < 160), "{out}");
}

#[test]
fn colour_is_for_terminals_without_no_color() {
    if has_tool("script") {
        let on_terminal = |env| {
            command("script", env)
                .args(["-qec", &format!("'{PROGRAM}' explain --node example:amd"), "/dev/null"])
                .finish()
                .ok()
        };
        assert_contains!(on_terminal(""), "\x1b[1mnode:");
        assert_not_contains!(on_terminal("NO_COLOR=1"), '\x1b');
    }
}

#[test]
fn explain_remarks_on_masks_that_are_valid_but_may_surprise() {
    assert_explains(&Node::amd(1), "HIP=", 0, "empty-mask", &["HIP_VISIBLE_DEVICES", "ROCm"]);
    assert_explains(&Node::amd(4), "ROCR=1,2|HIP=1,2", 1, "fix-moves", &["index 2", "index 1"]);
    let desktop = Node::amd(1);
    desktop.add_amd(1, 0, 100306);
    assert_explains(&desktop, "HIP=1", 0, "integrated-only", &["index 0"]);
    assert_explains(&desktop, "ROCR=1|HIP=0", 0, "integrated-only", &["ROCR_VISIBLE_DEVICES keeps"]);
    assert!(desktop.list("HIP=1")[0].is_integrated(), "{:?}", desktop.list("HIP=1")[0]);
    assert!(!desktop.list("HIP=0")[0].is_integrated(), "{:?}", desktop.list("HIP=0")[0]);
}

#[test]
fn explain_finds_the_causes_of_errors_that_people_search_for() {
    let node = Node::nvidia(4);
    assert_explains(
        &node,
        "CUDA=2,3|LOCAL_RANK=2|LOCAL_WORLD_SIZE=4",
        1,
        "invalid-device-ordinal",
        &["LOCAL_RANK is 2", "2 GPUs"],
    );
    assert_explains(&node, "CUDA=NoDevFiles", 0, "no-dev-files", &["Slurm", "--gres"]);
    for graphics in ["MUJOCO_GL=egl", "MUJOCO_EGL_DEVICE_ID=2|EGL_DEVICE_ID=2", "GGML_VK_VISIBLE_DEVICES=1"] {
        assert_explains(&node, graphics, 0, "graphics-numbering", &["EGL", "Vulkan"]);
        assert_eq!(explain_notes(&node, graphics).1.len(), 1);
    }
    assert_eq!(explain_notes(&node, "CUDA=2,3|LOCAL_RANK=1|MUJOCO_GL=osmesa").1, [""; 0]);

    let laptop = Node::named("desktop-apu-nvidia");
    for runtime in ["cuda", "hip"] {
        assert_explains(
            &laptop,
            &format!("CUDA=-1|VISDEV_RUNTIME={runtime}"),
            0,
            "shared-mask",
            &["AMD", "HIP_VISIBLE_DEVICES"],
        );
    }
    for (env, is_shared) in [("CUDA=-1|HIP=0", false), ("CUDA=0|HIP=", false), ("CUDA=", true)] {
        let notes = explain_notes(&laptop, env).1;
        assert_eq!(notes.iter().any(|note| note["code"] == "shared-mask"), is_shared, "{env}: {notes:#?}");
    }
}

#[test]
fn explain_finds_mistakes_in_overriding_amds_architecture() {
    let node = Node::new();
    node.add_amd(0, 1, 110000);
    node.add_amd(1, 2, 100301);
    let notes = explain_notes(&node, "HSA_OVERRIDE_GFX_VERSION=").1;
    assert!(notes.iter().any(|note| note["fix"]["unset"][0] == "HSA_OVERRIDE_GFX_VERSION"), "{notes:#?}");
    assert_explains(&node, "HSA_OVERRIDE_GFX_VERSION=10.3.0", 0, "driver-override", &["index 0", "gfx1100", "gfx1030"]);
    assert_eq!(explain_notes(&node, "HSA_OVERRIDE_GFX_VERSION=10.3.0|ROCR=1").1, [""; 0]);
}
