//! Tests what `visdev explain` says about each entry of a mask once CUDA has answered, above all for MIG instances.
//! tests/system/libcuda asks the real drivers the same questions.

use serde_json::Value;

use crate::support::{Finish, Node, field_values, standin_cuda};

const FIRST: &str = "MIG-b1b1b1b1-b1b1-b1b1-b1b1-b1b1b1b1b1b1";

const SECOND: &str = "MIG-b2b2b2b2-b2b2-b2b2-b2b2-b2b2b2b2b2b2";

const ONE: &str = "STANDIN_GPUS=b1@0000:11:00.0/1";

const R550: &str = "STANDIN_VERSION=12040";

fn explain(node: &Node, env: &str) -> Value {
    let outcome = node.visdev("explain --json", &format!("{}|{env}", standin_cuda(true))).finish();
    serde_json::from_str(&outcome.out).unwrap()
}

/// Returns the `fate` of each mask entry, and after a colon the codes of the warnings and errors.
fn fates_and_problems(node: &Node, env: &str) -> String {
    let answer = explain(node, env);
    assert_eq!(answer["certainty"], "exact", "{answer}");
    // The stand-in shows the same with no mask, so the other GPUs seem to be missing.
    let is_problem = |note: &&Value| note["severity"] != "info" && note["code"] != "gpu-missing";
    let problems = answer["notes"].as_array().unwrap().iter().filter(is_problem);
    format!(
        "{}: {}",
        field_values(&answer["stages"][0]["tokens"], "fate"),
        field_values(&problems.cloned().collect(), "code")
    )
}

#[test]
fn an_instance_that_is_shown_is_kept_in_any_spelling() {
    let node = Node::mig();
    for mask in [FIRST, "MIG-b1", "GPU-b1b1", "MIG-GPU-a1a1a1a1/1/0", "GPU-a1", "1"] {
        assert_eq!(fates_and_problems(&node, &format!("{ONE}|CUDA={mask}")), "keeps: ", "{mask}");
    }
    let both = format!("STANDIN_GPUS=b2@0000:11:00.0/2 b1@0000:11:00.0/1|CUDA={SECOND},{FIRST}");
    assert_eq!(fates_and_problems(&node, &both), "keeps keeps: ");
    assert_starts_with!(field_values(&explain(&node, &both)["stages"][0]["tokens"], "message"), "keeps index 1.2");
}

#[test]
fn before_r570_the_other_entries_are_unused() {
    let node = Node::mig();
    assert_eq!(fates_and_problems(&node, &format!("{ONE}|{R550}|CUDA={FIRST},{SECOND}")), "keeps skipped: mig-enabled");
    assert_eq!(fates_and_problems(&node, &format!("{ONE}|{R550}|CUDA=GPU-a0,{FIRST}")), "skipped keeps: mig-enabled");
    assert_eq!(fates_and_problems(&node, &format!("{ONE}|{R550}|CUDA=0,1")), "skipped keeps: mig-enabled");
    assert_eq!(
        fates_and_problems(&node, &format!("{ONE}|{R550}|CUDA={FIRST},-1,{SECOND}")),
        "keeps ends-list unread: entries-dropped"
    );
    let notes = explain(&node, &format!("{ONE}|{R550}|CUDA={FIRST},{SECOND}"))["notes"].take();
    assert_contains!(notes[0]["message"].as_str().unwrap(), "R570");
    assert_eq!(notes[0]["variable"], "CUDA_VISIBLE_DEVICES");
}

#[test]
fn from_r570_an_entry_that_gives_nothing_ends_the_list() {
    let node = Node::mig();
    assert_eq!(
        fates_and_problems(&node, &format!("{ONE}|CUDA={FIRST},MIG-ffff,{SECOND}")),
        "keeps ends-list unread: unknown-device"
    );
    assert_eq!(fates_and_problems(&node, "CUDA=MIG-ffff"), "ends-list: unknown-device");
    assert_eq!(fates_and_problems(&node, &format!("{ONE}|CUDA=1,7")), "keeps ends-list: out-of-range");
}

#[test]
fn a_repeat_that_only_the_driver_can_see_is_reported_with_a_fix() {
    let answer = explain(&Node::mig(), &format!("STANDIN_INIT=101|CUDA={FIRST},{SECOND},MIG-b1"));
    assert_eq!((&answer["certainty"], &answer["startup"]), (&"exact".into(), &"fails".into()));
    assert_eq!(field_values(&answer["stages"][0]["tokens"], "fate"), "keeps keeps crashes");
    assert_eq!(answer["notes"][0]["fix"]["set"]["CUDA_VISIBLE_DEVICES"], format!("{FIRST},{SECOND}"));
}

#[test]
fn other_probed_nodes_are_explained_too() {
    let fastest = explain(&Node::mixed_nvidia(), "STANDIN_GPUS=a1@0000:11:00.0|CUDA=0");
    assert_eq!(fastest["stages"][0]["tokens"][0]["message"], "keeps index 1 (0000:11:00.0)");
    assert_eq!(fates_and_problems(Node::new().write("dev/dxg", ""), "STANDIN_GPUS=a0@0000:01:00.0|CUDA=0"), "keeps: ");
    let unread = Node::nvidia(1);
    unread.edit("proc/driver/nvidia/gpus/0000:10:00.0/information", "a0", "??");
    assert_eq!(fates_and_problems(&unread, "STANDIN_GPUS=a0@0000:10:00.0|CUDA=GPU-a0"), "keeps: ");
}
