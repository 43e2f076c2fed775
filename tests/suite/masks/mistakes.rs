//! Tests that each kind of mistake in a mask gets a note, and a fix that selects the GPUs that the user meant. What the
//! user meant is model-labelled: a language model judged it.

use visdev::Query;

use crate::support::{Finish, Node, apply_change, has_note, indices, parse_env, problem_codes};

/// Checks each row: an environment, the code of its most severe note, and the devices after that note's fix, or "-" if
/// there is no fix.
#[track_caller]
fn assert_mistakes(node: &Node, rows: &[(&str, &str, &str)]) {
    for &(env, code, meant) in rows {
        let list = node.list(env);
        assert_eq!(problem_codes(&list).first(), Some(&code), "{env:?}: {:?}", list.notes());
        let after = list.notes()[0]
            .fix()
            .map(|fix| Query::new().root(node.root()).env(apply_change(&parse_env(env), fix)).run().unwrap());
        assert_eq!(after.as_ref().map_or("-".into(), indices), meant, "{env:?}");
        assert_eq!(after.map_or(Vec::new(), |after| problem_codes(&after)), [""; 0], "after the fix for {env:?}");
    }
}

#[test]
fn masks_as_people_type_them() {
    let rows = [
        ("1-3", "mask-range", "1 2 3"),
        ("{1..2}", "mask-range", "1 2"),
        ("2\u{2013}3", "mask-range", "2 3"),
        ("1;2", "mask-syntax", "1 2"),
        ("1 2", "mask-syntax", "1 2"),
        ("'1,2'", "mask-syntax", "1 2"),
        ("\u{201c}2\u{201d}", "mask-syntax", "2"),
        ("[0, 1]", "mask-syntax", "0 1"),
        ("\u{ff11}\u{ff0c}\u{ff12}", "mask-syntax", "1 2"),
        ("cuda:1", "mask-syntax", "1"),
        ("all", "mask-syntax", "0 1 2 3"),
        ("1 2 # ours", "mask-syntax", "1 2"),
        ("1,1,2", "repeated-device", "1 2"),
        ("2,3,4", "out-of-range", "2 3"),
        ("4", "out-of-range", "-"),
        ("$GPU", "mask-syntax", "-"),
        ("1,-1,2", "entries-dropped", "1"),
        ("12:00.0", "foreign-identifier", "2"),
        ("GPU-a", "ambiguous-uuid", "-"),
        ("GPU-ffff", "unknown-device", "-"),
    ];
    for (node, variable) in [(Node::nvidia(4), "CUDA"), (Node::amd(4), "ROCR"), (Node::amd(4), "HIP")] {
        for (mask, code, meant) in rows {
            assert_mistakes(&node, &[(&format!("{variable}={mask}"), code, meant)]);
        }
    }
}

#[test]
fn nvidia_mistakes() {
    assert_mistakes(
        &Node::nvidia(4),
        &[
            ("CUDA=GPU-a1\r", "mask-syntax", "1"),
            ("CUDA=0,+0,1", "repeated-device", "0 1"),
            ("CUDA=GPU-a1,GPU-a2,MIG-a1", "repeated-device", "1 2"),
            ("CUDA=1,GPU-a2", "mixed-kinds", "1 2"),
            ("CUDA=a3a3a3a3-a3a3-a3a3-a3a3-a3a3a3a3a3a3", "foreign-identifier", "3"),
            ("CUDA=gpu-a3a3", "foreign-identifier", "3"),
            ("CUDA_VISIBLE_DEVICE=2", "misspelt-variable", "2"),
            ("cuda_visible_devices=1-2", "misspelt-variable", "1 2"),
            ("HIP=1", "ignored-variable", "1"),
            ("HIP=1|CUDA=2", "ignored-variable", "2"),
            ("ORDER=pci_bus_id", "bad-value", "0 1 2 3"),
        ],
    );
    assert_mistakes(&Node::mixed_nvidia(), &[("CUDA=1", "order-unknown", "1")]);
}

#[test]
fn amd_mistakes() {
    assert_mistakes(
        &Node::amd(10),
        &[
            ("ROCR=2,3|CUDA=2,3|ZE=2,3|GPU_DEVICE_ORDINAL=2,3", "double-filter", "2 3"),
            ("ROCR=1,0|HIP=1,0", "double-filter", "1 0"),
            ("ROCR=6,7|HIP=6,7|CUDA=6,7", "double-filter", "6 7"),
            ("ROCR=4,5,6|HIP=6,4", "double-filter", "6 4"),
            ("ROCR=4-5|HIP=4-5", "mask-range", "4 5"),
            ("ROCR=2,3|HIP=5", "out-of-range", "-"),
            ("ROCR=2,3|HIP=all", "mask-syntax", "2 3"),
            ("ROCR=2|HIP=GPU-a5a5", "unknown-device", "-"),
            ("ROCR=1,,2", "runtime-crash", "1 2"),
            ("ROCR=09", "mask-syntax", "9"),
            ("HIP=1\r", "mask-syntax", "1"),
            ("HIP=2, 0", "mask-syntax", "2 0"),
            ("HIP=\"\"", "mask-ignored", ""),
            ("ROCR=0xa4a4a4a4a4a4a4a4", "foreign-identifier", "4"),
            ("ROCR=a4ff7408-0000-1000-80a4-a4a4a4a4a4a4", "foreign-identifier", "4"),
            ("ROCR=61346134-6134-6134-6134-613461346134", "foreign-identifier", "4"),
            ("ROCM_VISIBLE_DEVICES=3", "misspelt-variable", "3"),
            ("GPU_DEVICE_ORDINAL=2", "ignored-variable", "2"),
            ("HIP=1|CUDA=2", "shadowed-variable", "1"),
        ],
    );
}

#[test]
fn intel_mistakes() {
    assert_mistakes(
        &Node::intel(3, 2),
        &[
            ("ZE=1.1", "tile-under-flat", "1.1"),
            ("ZE=2.1|HIERARCHY=composite", "tile-under-flat", "2.1"),
            ("ZE=1|HIERARCHY=Composite", "bad-value", "1"),
            ("ZE=0-2", "mask-range", "0.0 0.1 1.0"),
            ("ZE=0,,1", "runtime-crash", "0.0 0.1"),
            ("ZE=NoDevFiles", "runtime-crash", ""),
            ("ZE=", "mask-ignored", ""),
            ("ZE=3,1", "order-ignored", "-"),
            ("ZE=0|NEO_ZE_AFFINITY_MASK=2", "shadowed-variable", "1.0"),
            ("ZE=0000:11:00.0", "foreign-identifier", "1.0 1.1"),
            ("ZE=0.2,1|HIERARCHY=COMPOSITE", "out-of-range", "1"),
            ("ZE=5|ZE_ENABLE_PCI_ID_DEVICE_ORDER=true", "bad-value", "2.1"),
            ("CUDA=4", "ignored-variable", "2.0"),
        ],
    );
}

#[test]
fn a_fix_stays_within_what_the_process_may_use() {
    let node = Node::amd(6);
    node.remove("dev/dri/renderD128").remove("dev/dri/renderD129").remove("dev/dri/renderD131");
    assert_mistakes(
        &node,
        &[
            ("ROCR=4,5", "host-numbers", "4 5"),
            ("ROCR=5,2|CUDA=5,2", "host-numbers", "5 2"),
            ("HIP=all", "mask-syntax", "2 4 5"),
            ("ROCR=3", "out-of-range", "-"),
            ("ROCR=GPU-a0a0", "unknown-device", "-"),
        ],
    );
    assert_contains!(node.list("ROCR=GPU-a0a0").notes()[0].message(), "may not use");
}

#[test]
fn a_fix_for_hip_leaves_nvidias_mask_alone() {
    let node = Node::amd(4);
    node.add_nvidia(4, "NVIDIA A100", 0x20b0);
    let list = node.query("ROCR=2,3|CUDA=2,3").runtime(visdev::Runtime::Hip).run().unwrap();
    assert_eq!(list.notes()[0].fix().unwrap().to_string(), "export HIP_VISIBLE_DEVICES=0,1");
}

#[test]
fn spelling_is_judged_even_where_the_gpus_are_unknown() {
    let node = Node::nvidia(2);
    node.make("proc/driver/nvidia/capabilities/gpu15/mig/gi1");
    let fix = |mask: &str| {
        node.list(&format!("CUDA={mask}")).notes().iter().find_map(|note| note.fix().map(ToString::to_string))
    };
    assert_eq!(fix("0-2").as_deref(), Some("export CUDA_VISIBLE_DEVICES=0,1,2"));
    assert_eq!(fix("'MIG-12345678'").as_deref(), Some("export CUDA_VISIBLE_DEVICES=MIG-12345678"));
    assert_eq!(fix("all").as_deref(), Some("unset CUDA_VISIBLE_DEVICES"));
    assert_eq!((fix("MIG-12345678"), fix("5")), (None, None));
}

#[test]
fn garbage_gets_a_note_even_where_the_gpus_are_unknown() {
    for node in [Node::mig(), Node::named("wsl")] {
        for (mask, expected) in [
            ("foo", "mask-syntax"),
            ("$GPU", "mask-syntax"),
            ("0,foo", "mask-syntax"),
            ("0,,1", "mask-syntax"),
            ("1,0x2", "mask-syntax"),
            ("0,-1,2", "entries-dropped"),
            ("MIG-12345678,0-2", "mask-range"),
            ("0000:99:00.0", "foreign-identifier"),
            ("01", ""),
            ("0, 7,", ""),
            ("0,-1", ""),
            ("MIG-12345678,MIG-87654321", ""),
            ("MIG-GPU-a1a1a1a1/1/0", ""),
        ] {
            let list = node.query(&format!("CUDA={mask}")).runtime(visdev::Runtime::Cuda).run().unwrap();
            let mut problems = list.notes().iter().filter(|note| note.severity() != visdev::Severity::Info);
            let note = problems.find(|note| note.variable() == Some("CUDA_VISIBLE_DEVICES"));
            assert_eq!(note.map_or("", |note| note.code()), expected, "{mask}: {:?}", list.notes());
        }
    }
}

#[test]
fn an_odd_entry_that_does_no_harm_is_not_blamed() {
    let (nvidia, intel) = (Node::nvidia(4), Node::intel(2, 2));
    for (node, env, expected) in [
        (&nvidia, "CUDA=0, 9", "` 9` is beyond the last GPU"),
        (&nvidia, "CUDA=01,9", "`9` is beyond the last GPU"),
        (&nvidia, "CUDA=0, foo", "` foo` is not a GPU number"),
        (&nvidia, "CUDA=0, -1, 2", "drops every entry after ` -1`"),
        (&intel, "ZE=-1,9", "`9` is beyond the last GPU"),
    ] {
        assert_contains!(node.list(env).notes()[0].message(), expected, "{env}");
    }
}

#[test]
fn a_correct_environment_gets_no_warning() {
    let slurm = "CUDA=0,1|ROCR=0,1|ZE=0,1|GPU_DEVICE_ORDINAL=0,1";
    let rows = [
        (
            Node::nvidia(4),
            vec![
                slurm, "", "CUDA=", "CUDA=-1", "CUDA=NoDevFiles", "CUDA=3, 1", "CUDA=1,", "CUDA=GPU-a1",
                "NVIDIA_VISIBLE_DEVICES=all",
            ],
        ),
        (
            Node::amd(4),
            vec![
                slurm, "HIP=", "ROCR=-1", "ROCR=2,3|HIP=1", "ROCR=0x2", "HIP=\"1,2\"", "HIP=GPU-a1",
                "ROCR=2,3|CUDA=2,3|HIP=0,1",
            ],
        ),
        (
            Node::intel(2, 2),
            vec![
                slurm, "ZE=-1", "ZE=default", "HIERARCHY=COMPOSITE|ZE=0.1,0.0,1", "ONEAPI_DEVICE_SELECTOR=level_zero:0",
            ],
        ),
        (Node::new(), vec!["", "CUDA="]),
    ];
    for (node, environments) in rows {
        for env in environments {
            assert_eq!(problem_codes(&node.list(env)), [""; 0], "{env:?}");
            assert_eq!(node.visdev("explain", env).finish().status, 0, "{env:?}");
        }
    }
}

#[test]
fn the_sycl_selector_is_mentioned_only_if_it_filters() {
    let node = Node::intel(1, 2);
    for (value, filters) in
        [("level_zero:gpu", false), ("opencl:cpu;*:*", false), ("level_zero:1", true), ("*:*;!level_zero:0", true)]
    {
        assert_eq!(
            has_note(&node.list(&format!("ONEAPI_DEVICE_SELECTOR={value}")), "filters-again"),
            filters,
            "{value}"
        );
    }
}

#[test]
fn no_fix_is_offered_that_would_leave_an_override_in_doubt() {
    assert_mistakes(&Node::amd(2), &[("ROCR=1-1|HSA_OVERRIDE_GFX_VERSION=x", "mask-range", "-")]);
}

#[test]
fn a_name_with_control_characters_never_reaches_json() {
    let list = Node::amd(2).visdev("list --json", "ROCR_VI\x7fIBLE_DEVICES=1").finish().ok();
    assert_not_contains!(list, '\x7f');
}

#[test]
fn a_renamed_mask_loses_what_could_not_be_pasted() {
    let fix = |env| Node::amd(2).list(env).notes()[0].fix().map(ToString::to_string);
    assert_eq!(fix("ROCM_VISIBLE_DEVICES=1\r").unwrap(), "export ROCR_VISIBLE_DEVICES=1; unset ROCM_VISIBLE_DEVICES");
    assert_eq!(fix("ROCM_VISIBLE_DEVICES=-1,\x7f"), None);
}

#[test]
fn a_gpu_that_a_container_was_given_twice_counts_once() {
    let list = Node::nvidia(4).list("NVIDIA_VISIBLE_DEVICES=0,1,0");
    assert_contains!(list.notes()[0].message(), "gives this job 2 GPUs");
    assert_mistakes(&Node::nvidia(4), &[("NVIDIA_VISIBLE_DEVICES=0,1,0", "not-allotted", "0 1")]);
}

#[test]
fn a_fix_names_no_gpu_twice_where_the_gpus_are_unknown() {
    let list = Node::named("wsl").query("CUDA=0-1,1").runtime(visdev::Runtime::Cuda).run().unwrap();
    let fix = list.notes().iter().find_map(|note| note.fix()).unwrap();
    assert_eq!(fix.to_string(), "export CUDA_VISIBLE_DEVICES=0,1");
}
