//! Tests `visdev env`, which prints the normal form of an environment: the simplest masks that give the same GPUs.

use serde_json::json;

use crate::support::{Finish, Node, PROGRAM, command, field_values, has_tool};

#[test]
fn one_job_script_serves_all_three_vendors() {
    let scripts = [
        ("sh", "eval \"$(\"$V\" env --devices 1-2)\"; \"$V\" list --json"),
        ("sh", "eval $(\"$V\" env --devices 1-2); \"$V\" list --json"),
        ("tcsh", "eval `\"$V\" env --shell csh --devices 1-2`; \"$V\" list --json"),
        ("fish", "$V env --shell fish --devices 1-2 | source; and $V list --json"),
    ];
    for (shell, script) in scripts.into_iter().filter(|(shell, _)| has_tool(shell)) {
        for node in [Node::nvidia(4), Node::amd(4), Node::intel(4, 1)] {
            let flags = if shell == "fish" { "-Nc" } else { "-fc" };
            let mut shell = command(shell, "CUDA=0,1,2|ROCR=0,1,2|ZE=0,1,2|GPU_DEVICE_ORDINAL=0,1,2");
            let list = shell.env("V", PROGRAM).env("VISDEV_ROOT", node.root()).args([flags, script]).finish().json();
            assert_eq!((field_values(&list["devices"], "index"), &list["notes"]), ("1 2".into(), &json!([])));
        }
    }
}

#[test]
fn one_layer_is_written_and_the_rest_is_pinned() {
    let set = |node: Node, arguments: &str, env| {
        node.visdev(&format!("env --json {arguments}"), env).finish().json()["set"].take()
    };
    assert_eq!(
        set(Node::nvidia(4), "", "CUDA=GPU-a3,GPU-a1"),
        json!({"CUDA_VISIBLE_DEVICES": "3,1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    );
    assert_eq!(set(Node::amd(4), "", "ROCR=3,2|HIP=1"), json!({"ROCR_VISIBLE_DEVICES": "2"}));
    assert_eq!(set(Node::amd(4), "", "HIP="), json!({"ROCR_VISIBLE_DEVICES": "-1"}));
    assert_eq!(
        set(Node::amd(4), "--uuid --devices index:3", ""),
        json!({"ROCR_VISIBLE_DEVICES": "GPU-a3a3a3a3a3a3a3a3"})
    );
    assert_eq!(set(Node::nvidia(2), "--uuid --devices 1", "")["CUDA_VISIBLE_DEVICES"], Node::nvidia_uuid(1));
    assert_eq!(
        set(Node::intel(2, 4), "", "HIERARCHY=COMPOSITE|ZE=1,0.3,0.1"),
        json!({"ZE_AFFINITY_MASK": "0.1,0.3,1", "ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE", "ZE_ENABLE_PCI_ID_DEVICE_ORDER": "1"})
    );
}

#[test]
fn another_vendors_variables_are_left_alone() {
    let node = Node::amd(2);
    node.add_nvidia(2, "NVIDIA A100", 0x20b0);
    let hip = node.visdev("env --runtime hip", "CUDA=1").finish().ok();
    assert_eq!(hip, "export HIP_VISIBLE_DEVICES=0;\nexport ROCR_VISIBLE_DEVICES=1;\nunset GPU_DEVICE_ORDINAL;\n");
    assert_eq!(node.visdev("env --json", "ROCR=1|ZE=1").finish().json()["unset"], json!(["ZE_AFFINITY_MASK"]));
}

#[test]
fn env_warns_of_what_a_runtimes_mask_cannot_express() {
    let warning = |node: Node, arguments| node.visdev(arguments, "").finish().err;
    assert_contains!(warning(Node::intel(2, 1), "env --devices 1,0"), "no way to set an order");
    assert_contains!(warning(Node::intel(2, 1), "env --uuid"), "does not accept UUIDs");
    assert_contains!(warning(Node::partitioned_amd(), "env --uuid"), "no UUID of its own");
}

#[test]
fn env_fails_on_an_unknown_list_or_a_bad_selector() {
    Node::mixed_nvidia().visdev("env", "").finish().fails(1, "not known");
    Node::amd(2).visdev("env", "ROCR=,").finish().fails(1, "empty entry");
    Node::amd(4).visdev("env --devices 2", "ROCR=0,1").finish().fails(2, "`2` matches no visible GPU");
    Node::amd(4).visdev("env --devices 1,index:1", "").finish().fails(2, "twice");
}

#[test]
fn a_hostile_name_never_reaches_the_shell() {
    let script = Node::nvidia(1).visdev("env", "CUDA_VISIBLE_DEVICES;x=1").finish().ok();
    assert_eq!(script, "export CUDA_DEVICE_ORDER=PCI_BUS_ID;\nexport CUDA_VISIBLE_DEVICES=0;\n");
}

#[test]
fn env_takes_every_match_of_a_name_and_makes_eval_fail_when_it_fails() {
    let node = Node::nvidia(3);
    assert_contains!(node.visdev("env --devices name:A100", "CUDA=2,0").finish().ok(), "CUDA_VISIBLE_DEVICES=2,0;");
    let shells = [
        ("sh", "eval \"$(@)\""),
        ("bash", "eval \"$(@)\""),
        ("tcsh", "eval `@ --shell tcsh`"),
        ("fish", "eval (@ --shell fish)"),
    ];
    for (shell, line) in shells.into_iter().filter(|(shell, _)| has_tool(shell)) {
        for (arguments, status) in [("--devices 1", 0), ("--devices 8", 1), ("--no-such-flag", 1)] {
            let line = line.replace('@', &format!("{PROGRAM} env {arguments}"));
            let outcome = command(shell, "")
                .env("VISDEV_ROOT", node.root())
                .env("HOME", node.root())
                .args(["-c", &line])
                .finish();
            assert_eq!(outcome.status, status, "{line}: {}", outcome.err);
        }
    }
}
