//! Tests when visdev asks the runtime, and how visdev combines the runtime's answer with the kernel's files.

use super::{SWAPPED, list_summary, probed_list};
use crate::support::{Finish, Node, build_library, build_program, command, field_values, standin_cuda, visdev};

#[test]
fn the_runtime_gives_the_order_that_the_files_cannot() {
    for mode in ["auto", "always", "in-process"] {
        let list = probed_list(&Node::mixed_nvidia(), &format!("--probe {mode}"), SWAPPED);
        assert_eq!(list_summary(&list), "runtime exact ok");
        assert_eq!(
            (field_values(&list["devices"], "index"), field_values(&list["devices"], "cpus")),
            ("1 0".into(), "0-15,64-79 0-15,64-79".into())
        );
        assert_eq!(
            (field_values(&list["notes"], "severity"), &list["devices"][0]["name"]),
            ("info info".into(), &"Stand-in \\u{1b}0".into())
        );
    }
}

#[test]
fn the_runtime_is_asked_only_when_needed() {
    assert_eq!(list_summary(&probed_list(&Node::nvidia(2), "", SWAPPED)), "kernel exact ok");
    assert_eq!(list_summary(&probed_list(&Node::mixed_nvidia(), "--probe never", SWAPPED)), "kernel unknown ok");
}

#[test]
fn an_empty_answer_leaves_the_list_unknown_where_gpus_were_predicted() {
    for node in [Node::nvidia(2), Node::mixed_nvidia()] {
        let list = probed_list(&node, "--probe always", "STANDIN_INIT=100");
        assert_eq!(list_summary(&list), "runtime unknown ok");
        assert_contains!(field_values(&list["notes"], "code"), "runtime-failed");
        assert_eq!(list_summary(&probed_list(&node, "--probe always", "STANDIN_INIT=100|CUDA=-1")), "runtime exact ok");
    }
}

#[test]
fn under_wsl_the_first_runtime_with_a_gpu_is_the_one() {
    let list = probed_list(Node::new().write("dev/dxg", ""), "", "STANDIN_GPUS=a0@0000:01:00.0 a1@0000:00:00.0");
    assert_eq!((&list["runtime"], field_values(&list["devices"], "index")), (&"cuda".into(), "0 null".into()));
    assert_eq!(list["devices"][1]["key"], Node::nvidia_uuid(1));
}

#[test]
fn under_wsl_a_mask_that_hides_every_gpu_is_explained() {
    let list = |env: &str| probed_list(Node::new().write("dev/dxg", ""), "", &format!("STANDIN_INIT=100|{env}"));
    for (mask, code) in [("all", "mask-syntax"), ("7", "out-of-range")] {
        let list = list(&format!("CUDA={mask}"));
        assert_eq!(list["runtime"], "cuda");
        assert_contains!(field_values(&list["notes"], "code"), code);
    }
    assert_eq!(list("")["certainty"], "unknown");
}

#[test]
fn mig_instances_get_their_place_from_nvml() {
    let gpus = "STANDIN_GPUS=a0@0000:10:00.0 b1@0000:11:00.0/2 b2@0000:11:00.0/1";
    let env = format!("{}|{gpus}", standin_cuda(true));
    let list = Node::mig().visdev("list --json", &env).finish().json();
    assert_eq!(field_values(&list["devices"], "key"), "0000:10:00.0 0000:11:00.0/2/0 0000:11:00.0/1/0");
    let script = Node::mig().visdev("env --devices index:1.2", &env).finish().ok();
    assert_contains!(script, "CUDA_VISIBLE_DEVICES=MIG-b1b1b1b1-b1b1-b1b1-b1b1-b1b1b1b1b1b1;");
    // Without NVML the instances are still told apart.
    assert_eq!(probed_list(&Node::mig(), "", gpus)["devices"][2]["key"], "MIG-b2b2b2b2-b2b2-b2b2-b2b2-b2b2b2b2b2b2");
}

#[test]
fn a_mask_that_crashes_the_runtime_is_never_tried_in_process() {
    let node = Node::new();
    node.write("dev/dxg", "");
    for (runtime, env) in
        [("hip", "ROCR=0,,1"), ("level-zero", "ZE=all"), ("level-zero", "ZEX_NUMBER_OF_CCS=x:1"), ("opencl", "ZE=0.x")]
    {
        let list = probed_list(&node, &format!("--runtime {runtime} --probe in-process"), env);
        assert_eq!(list["certainty"], "unknown", "{list}");
        assert_contains!(field_values(&list["notes"], "code"), "probe-unsafe", "{list}");
    }
}

#[test]
fn verify_compares_the_prediction_with_the_runtime() {
    let verify = |gpus: &str| Node::nvidia(2).visdev("verify", &format!("{}|{gpus}", standin_cuda(false))).finish();
    assert_contains!(verify("STANDIN_GPUS=a0@0000:10:00.0 a1@0000:11:00.0").ok(), "agrees");
    for gpus in
        [SWAPPED, "STANDIN_GPUS=a0@0000:10:00.0", "STANDIN_GPUS=a0@0000:10:00.0 ff@0000:11:00.0", "STANDIN_INIT=803"]
    {
        let outcome = verify(gpus);
        assert_eq!(outcome.status, 1, "{}", outcome.out);
        assert_contains!(outcome.out, "!=");
    }
    Node::nvidia(2).visdev("verify", "VISDEV_HELPER=/no/such").finish().fails(2, "no runtime to ask");
}

#[test]
fn opencl_invents_no_identity() {
    let loader = build_library("standin_opencl.c", "libOpenCL.so.1");
    let env = format!("LD_LIBRARY_PATH={}", loader.parent().unwrap().display());
    let list = Node::nvidia(2).visdev("list --json --runtime opencl --probe auto", &env).finish().json();
    assert_eq!(field_values(&list["devices"], "key"), "0000:11:00.0 0000:10:00.0 0000:83:02.0 null");
    assert_eq!(field_values(&list["devices"], "uuid"), Node::nvidia_uuid(1) + " null null null");
    assert_eq!(
        (field_values(&list["devices"], "index"), field_values(&list["devices"], "vendor")),
        ("1 0 0 null".into(), "nvidia nvidia amd null".into())
    );
    assert_contains!(field_values(&list["notes"], "code"), "other-devices");
    assert_eq!(Node::nvidia(2).visdev("list --json --runtime opencl", &env).finish().json()["certainty"], "unknown");
}

#[test]
fn a_capture_keeps_the_runtimes_reply() {
    let node = Node::mixed_nvidia();
    node.write("node.json", node.visdev("capture", &format!("{}|{SWAPPED}", standin_cuda(false))).finish().ok());
    let replay = |env| visdev("list --json --node", env).arg(node.path("node.json")).finish().json();
    assert_eq!(
        (list_summary(&replay("")), field_values(&replay("")["devices"], "index")),
        ("file exact ok".into(), "1 0".into())
    );
    assert_eq!(list_summary(&replay("CUDA=0")), "file unknown ok");
}

#[test]
fn the_locality_domains_of_one_gpu_are_its_parts() {
    let (node, pci) = (Node::nvidia(1), Node::pci(0));
    let env = format!("{}|STANDIN_GPUS=b2@{pci} b1@{pci}|VISDEV_PROBE=always", standin_cuda(false));
    assert_eq!(
        field_values(&node.visdev("list --json", &env).finish().json()["devices"], "key"),
        format!("{pci}/1 {pci}/0")
    );
    let plan = node.visdev("plan --json --ranks 2", &env).finish().json();
    assert_ne!(plan["ranks"][0]["devices"][0]["uuid"], plan["ranks"][1]["devices"][0]["uuid"]);
}

/// Compiles the C code `source` into the shared library `name`, in the root directory of `node`.
fn compile_library(node: &Node, name: &str, source: &str) {
    node.write("library.c", source);
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o"]).arg(node.path(name)).arg(node.path("library.c")).finish().ok();
}

#[test]
fn a_failure_to_count_hips_devices_names_that_function() {
    let node = Node::amd(2);
    let source = "int hipInit(unsigned flags) { return 0; } int hipGetDeviceCount(int *count) { return 999; }";
    compile_library(&node, "libamdhip64.so.7", source);
    let env = format!("LD_LIBRARY_PATH={}", node.root().display());
    let list = node.visdev("list --json --runtime hip --probe always", &env).finish().json();
    assert_contains!(field_values(&list["notes"], "message"), "hipGetDeviceCount returned 999");
}

#[test]
fn nvml_is_shut_down_after_a_failure_to_count_its_devices() {
    let node = Node::mig();
    let source = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int nvmlInit_v2(void) { return 0; }
        int nvmlDeviceGetCount_v2(unsigned *count) { return 999; }
        int nvmlShutdown(void) { return fclose(fopen(getenv("SHUTDOWN_FILE"), "w")); }
    "#;
    compile_library(&node, "libnvidia-ml.so.1", source);
    let shutdown_file = node.path("shutdown");
    // The result of `standin_cuda` ends with the value of LD_LIBRARY_PATH.
    let libraries = format!("{}:{}", standin_cuda(false), node.root().display());
    let env = format!("{libraries}|STANDIN_GPUS=a0@0000:10:00.0|SHUTDOWN_FILE={}", shutdown_file.display());
    node.visdev("list --json", &env).finish().json();
    assert!(shutdown_file.exists());
}

#[test]
fn a_capture_does_not_record_a_runtime_that_had_already_started() {
    let node = Node::mixed_nvidia();
    let source = r#"
        #include <dlfcn.h>
        __attribute__((constructor)) static void start_cuda(void) {
            ((int (*)(unsigned))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0);
        }
    "#;
    compile_library(&node, "start_cuda.so", source);
    let replayed_summary = |preload: &str| {
        let env = format!("{}|{SWAPPED}|LD_PRELOAD={preload}", standin_cuda(false));
        node.write("node.json", node.visdev("capture --probe in-process", &env).finish().ok());
        list_summary(&visdev("list --json --node", "").arg(node.path("node.json")).finish().json())
    };
    assert_eq!(replayed_summary(""), "file exact ok");
    assert_eq!(replayed_summary(node.path("start_cuda.so").to_str().unwrap()), "file unknown ok");
}

#[test]
fn a_failure_is_not_blamed_on_a_mask_that_is_known_to_be_harmless() {
    let node = Node::amd(2);
    compile_library(&node, "libamdhip64.so.7", "int hipInit(unsigned flags) { return 999; }");
    // ROCr stops reading once it has both GPUs, so the empty entry does no harm.
    let env = format!("LD_LIBRARY_PATH={}|ROCR=0,1,,", node.root().display());
    let list = node.visdev("list --json --runtime hip --probe always", &env).finish().json();
    assert_eq!(list_summary(&list), "runtime unknown fails");
}

#[test]
fn an_old_hip_cannot_confirm_a_partition_after_its_mask_has_changed() {
    let node = Node::partitioned_amd();
    let (uuid, pci) = (format!("{:016x}", Node::unique_id(0)), Node::pci(0));
    let source = format!(
        r#"
        #include <string.h>
        int hsa_system_get_info(int attribute, void *value) {{ return 0; }}
        int hipInit(unsigned flags) {{ return 0; }}
        int hipRuntimeGetVersion(int *version) {{ *version = 60100000; return 0; }}
        int hipGetDeviceCount(int *count) {{ *count = 1; return 0; }}
        int hipDeviceGetUuid(char *uuid, int device) {{ memcpy(uuid, "{uuid}", 16); return 0; }}
        int hipDeviceGetPCIBusId(char *text, int size, int device) {{ strcpy(text, "{pci}"); return 0; }}
        int hipDeviceGetName(char *text, int size, int device) {{ strcpy(text, "MI300X"); return 0; }}
        "#
    );
    compile_library(&node, "libamdhip64.so.6", &source);
    compile_library(&node, "libhsa-runtime64.so.1", &source);
    let mut program = command(build_program("tests/c/late_mask.c"), "HIP=0");
    program
        .env("VISDEV_PROBE", "auto")
        .env("VISDEV_ROOT", node.root())
        .env("LD_PRELOAD", node.path("libhsa-runtime64.so.1"));
    program.arg(node.path("libamdhip64.so.6")).args(["hipInit", "HIP_VISIBLE_DEVICES=1"]);
    // The certainty 1 is `assumed`.
    assert_starts_with!(program.finish().ok(), "runtime 1 ");
}
