//! The probe's child, under the tools and in the surroundings that real jobs have.

use serde_json::Value;

use crate::support::{Finish, Node, PROGRAM, command, each, helper, library, library_folder, standin_cuda};

const GPUS: &str = "STANDIN_GPUS=a1@0000:11:00.0 a0@0000:10:00.0";

fn messages(list: &Value) -> String {
    each(&list["notes"], "message")
}

/// Builds a shared library in the node's folder.
fn build(node: &Node, name: &str, arguments: &[&str]) {
    let mut compiler = command("cc", "");
    compiler.current_dir(node.root()).args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o", name]);
    compiler.args(arguments).finish().ok();
}

#[test]
fn a_preloaded_tool_that_opens_a_list_starts_one_child_and_no_more() {
    let node = Node::mixed_nvidia();
    let (checkout, folder) = (crate::support::CHECKOUT, library_folder().display().to_string());
    let (source, include) = (format!("{checkout}/tests/c/preloaded.c"), format!("-I{checkout}/include"));
    build(&node, "tool.so", &[&source, &include, "-L", &folder, &format!("-Wl,-rpath,{folder}"), "-lvisdev"]);
    let mut host = command("true", &format!("{}|{GPUS}|VISDEV_HELPER={PROGRAM}", standin_cuda(false)));
    host.current_dir(node.root()).env("VISDEV_ROOT", node.root()).env("LD_PRELOAD", node.path("tool.so")).finish().ok();
    // The child's list is unknown, and the host's exact.
    assert_eq!(std::fs::read_to_string(node.path("log")).unwrap(), "start\nstart\ncertainty 2\ncertainty 0\n");
}

#[test]
fn a_profilers_timer_does_not_kill_the_child() {
    let node = Node::mixed_nvidia();
    let script = helper(&node, &format!("exec '{PROGRAM}' \"$@\""));
    for program in [PROGRAM.into(), script] {
        let env = format!("{}|{GPUS}|STANDIN_INIT=slow|VISDEV_HELPER={}", standin_cuda(false), program.display());
        let mut tool = node.visdev("list --json", &env);
        let list = tool.env("LD_PRELOAD", library("sampler.c", "sampler.so")).finish().json();
        assert_eq!((&list["certainty"], each(&list["devices"], "index")), (&"exact".into(), "1 0".into()), "{list}");
    }
}

#[test]
fn the_child_starts_without_the_hosts_descriptors() {
    let node = Node::mixed_nvidia();
    let report = "for n in 4 5 6 7 8 9; do [ -e /proc/$$/fd/$n ] && open=\"$open $n\"; done; \
                  printf 'visdev-probe 1\\nabsent\\t[%s]\\n' \"$open\" >&3";
    let mut shell = command("sh", &format!("VISDEV_HELPER={}", helper(&node, report).display()));
    shell.args(["-c", "exec \"$0\" list --json --probe always 7</dev/null 9</dev/null", PROGRAM]);
    let list = shell.env("VISDEV_ROOT", node.root()).finish().json();
    assert!(messages(&list).contains("asked: []"), "{list}");
}

#[test]
fn a_library_is_found_by_rocm_path_and_the_loaders_reason_is_given() {
    let node = Node::amd(1);
    node.write("empty.c", "int nothing;").make("rocm/lib");
    build(&node, "libgone.so", &["empty.c"]);
    build(&node, "rocm/lib/libamdhip64.so.6", &["empty.c", "-L.", "-Wl,--no-as-needed", "-lgone"]);
    build(&node, "rocm/lib/libhsa-runtime64.so.1", &["empty.c"]);
    let said = |arguments: &str| {
        let env = format!("ROCM_PATH={}", node.path("rocm").display());
        messages(&node.visdev(&format!("list --json --probe always {arguments}"), &env).finish().json())
    };
    // A machine that has ROCm installed finds its own first.
    if command("sh", "").args(["-c", "/sbin/ldconfig -p | grep -q libhsa-runtime64"]).finish().status == 0 {
        return crate::support::announce("skipped: a check that needs a machine without ROCm\n");
    }
    assert!(said("--runtime rocr").contains("its library has no hsa_init"));
    assert!(said("").contains("libamdhip64.so.6 does not load: libgone.so"), "{}", said(""));
}
