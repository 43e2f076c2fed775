//! Tests a program that has already initialised CUDA. visdev then asks that runtime in the same process, because later
//! changes of the mask have no effect on it.

use crate::support::{Finish, Node, build_program, command, standin_cuda};

/// What tests/c/late_mask.c prints. The stand-in shows `gpus`, and no child process can be started.
fn after_cu_init(node: &Node, gpus: &str, env: &str, arguments: &str) -> String {
    let env = format!("{}|STANDIN_GPUS={gpus}|VISDEV_HELPER=/no/such/program|{env}", standin_cuda(false));
    let mut program = command(build_program("tests/c/late_mask.c"), &env);
    program.env("VISDEV_ROOT", node.root()).args(["libcuda.so.1", "cuInit"]).args(arguments.split_whitespace());
    program.finish().ok().trim().into()
}

const THIRD_AND_FIRST: &str = "a2@0000:12:00.0 a0@0000:10:00.0";

#[test]
fn a_mask_that_is_changed_after_the_start_does_not_count() {
    let node = Node::nvidia(4);
    let listed = |arguments| after_cu_init(&node, THIRD_AND_FIRST, "CUDA=2,0", arguments);
    assert_eq!(listed(""), "runtime 0 0000:12:00.0 0000:10:00.0");
    for change in [
        "CUDA_VISIBLE_DEVICES=3", "CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES=0-9", "CUDA_VISIBLE_DEVICES=1,1",
        "CUDA_DEVICE_ORDER=bad",
    ] {
        assert_eq!(listed(change), "runtime 0 runtime-started 0000:12:00.0 0000:10:00.0", "{change}");
    }
}

#[test]
fn a_runtime_that_started_with_no_gpu_has_none() {
    assert_eq!(after_cu_init(&Node::nvidia(2), "", "CUDA=", "CUDA_VISIBLE_DEVICES=0"), "runtime 0 runtime-started");
}

#[test]
fn a_started_runtime_orders_mixed_models_without_a_child_or_a_warning() {
    let listed = after_cu_init(&Node::mixed_nvidia(), "a1@0000:11:00.0 a0@0000:10:00.0", "", "");
    assert_eq!(listed, "runtime 0 0000:11:00.0 0000:10:00.0");
}

#[test]
fn a_started_runtime_tells_the_vendor_where_no_file_does() {
    assert_eq!(after_cu_init(&Node::named("wsl"), "a0@0000:10:00.0", "", ""), "runtime 0 0000:10:00.0");
}

#[test]
fn a_new_mask_names_the_devices_whatever_the_stale_one_says() {
    let arguments = "CUDA_VISIBLE_DEVICES=3 -- printenv CUDA_VISIBLE_DEVICES";
    assert_eq!(after_cu_init(&Node::nvidia(4), THIRD_AND_FIRST, "CUDA=2,0", arguments), Node::nvidia_uuid(0));
}

#[test]
fn a_started_runtime_is_not_asked_when_probing_is_off() {
    let listed = after_cu_init(&Node::nvidia(4), THIRD_AND_FIRST, "VISDEV_PROBE=never", "CUDA_VISIBLE_DEVICES=3");
    assert_eq!(listed, "kernel 0 0000:13:00.0");
}

#[test]
fn on_mixed_models_a_changed_mask_that_seems_to_fit_is_rewritten() {
    let arguments = "CUDA_VISIBLE_DEVICES=1 -- printenv CUDA_VISIBLE_DEVICES";
    assert_eq!(after_cu_init(&Node::mixed_nvidia(), "a1@0000:11:00.0", "CUDA=0", arguments), Node::nvidia_uuid(1));
}
