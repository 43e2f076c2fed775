//! Tests the child process in which the probe runs: how the child is found and started, and what happens if it crashes,
//! hangs or runs under a profiler.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{SWAPPED, list_summary, probed_list};
use crate::support::{
    CHECKOUT, Finish, Node, PROGRAM, build_library, build_program, command, fake_probe_child, field_values, has_tool,
    library_folder, skip, standin_cuda, standin_cuda_with, visdev,
};

const GPUS: &str = "STANDIN_GPUS=a1@0000:11:00.0 a0@0000:10:00.0";

fn messages(list: &Value) -> String {
    field_values(&list["notes"], "message")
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
    let (checkout, folder) = (CHECKOUT, library_folder().display().to_string());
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
    let script = fake_probe_child(&node, &format!("exec '{PROGRAM}' \"$@\""));
    for program in [PROGRAM.into(), script] {
        let env = format!("{}|{GPUS}|STANDIN_INIT=slow|VISDEV_HELPER={}", standin_cuda(false), program.display());
        let mut tool = node.visdev("list --json", &env);
        let list = tool.env("LD_PRELOAD", build_library("sampler.c", "sampler.so")).finish().json();
        assert_eq!(
            (&list["certainty"], field_values(&list["devices"], "index")),
            (&"exact".into(), "1 0".into()),
            "{list}"
        );
    }
}

#[test]
fn the_child_starts_without_the_hosts_descriptors() {
    let node = Node::mixed_nvidia();
    let report = "for n in 4 5 6 7 8 9; do [ -e /proc/$$/fd/$n ] && open=\"$open $n\"; done; \
                  printf 'visdev-probe 1\\nabsent\\t[%s]\\n' \"$open\" >&3";
    let mut shell = command("sh", &format!("VISDEV_HELPER={}", fake_probe_child(&node, report).display()));
    shell.args(["-c", "exec \"$0\" list --json --probe always 7</dev/null 9</dev/null", PROGRAM]);
    let list = shell.env("VISDEV_ROOT", node.root()).finish().json();
    assert_contains!(messages(&list), "asked: []", "{list}");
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
    if command("sh", "").args(["-c", "/sbin/ldconfig -p | grep -q libhsa-runtime64"]).finish().status == 0 {
        return skip("ROCm is installed, so the loader would find its libraries first");
    }
    assert_contains!(said("--runtime rocr"), "its library has no hsa_init");
    assert_contains!(said(""), "libamdhip64.so.6 cannot be loaded: libgone.so");
}

#[test]
fn a_runtimes_misbehaviour_becomes_a_note() {
    let node = Node::mixed_nvidia();
    let rows = [
        ("noise", "runtime exact ok", "probed"),
        ("crash", "runtime unknown fails", "runtime-failed"),
        ("803", "runtime unknown fails", "runtime-failed"),
        ("hang", "kernel unknown ok", "probe-failed"),
    ];
    for (how, expected, code) in rows {
        let timeout = if how == "hang" { "0.3" } else { "60" };
        let list = probed_list(&node, &format!("--probe-timeout {timeout}"), &format!("{SWAPPED}|STANDIN_INIT={how}"));
        assert_eq!(list_summary(&list), expected, "{how}");
        assert_contains!(field_values(&list["notes"], "code"), code, "{list}");
    }
}

#[test]
fn a_helpers_misbehaviour_becomes_a_note() {
    let node = Node::mixed_nvidia();
    let rows = [
        ("exit 3", "status 3"),
        ("kill -SEGV $$", "signal 11"),
        ("sleep 100", "no answer in 1 s"),
        ("yes >&3", "too much output"),
        ("echo hello", "no reply"),
        ("printf 'visdev-probe 2\\nlisted\\n' >&3", "no reply"),
        ("printf 'visdev-probe 1\\ndevice\\n' >&3", "no reply"),
    ];
    for (script, words) in rows {
        let helper = fake_probe_child(&node, script);
        let (start, timeout) = (Instant::now(), if script.starts_with("sleep") { 1 } else { 60 });
        let list =
            probed_list(&node, "", &format!("VISDEV_PROBE_TIMEOUT={timeout}|VISDEV_HELPER={}", helper.display()));
        assert_eq!(list_summary(&list), "kernel unknown ok", "{list}");
        assert_contains!(field_values(&list["notes"], "message"), words, "{list}");
        assert!(start.elapsed() < Duration::from_secs(50), "{script:?} took {:?}", start.elapsed());
    }
    assert_contains!(field_values(&probed_list(&node, "", "VISDEV_HELPER=/no/such")["notes"], "code"), "no-helper");
}

#[test]
fn a_c_program_finds_the_helper_or_says_what_to_do() {
    let node = Node::mixed_nvidia();
    let run = |env: &str| {
        command(build_program("c_examples/list.c"), &format!("{}|{SWAPPED}|{env}", standin_cuda(false)))
            .env("VISDEV_ROOT", node.root())
            .finish()
    };
    let folder = std::path::Path::new(PROGRAM).parent().unwrap().display();
    for env in [format!("PATH={folder}"), format!("VISDEV_HELPER={PROGRAM}"), "VISDEV_PROBE=in-process".into()] {
        assert_starts_with!(run(&env).ok(), "0 index=1 0000:11:00.0", "{env}");
    }
    run("PATH=/nowhere").fails(1, "VISDEV_HELPER");
}

#[test]
fn the_child_gets_the_environment_asked_about() {
    // Here the node file's variables are not the process's own, as with Query::env.
    let node = Node::nvidia(2);
    node.write("node.json", node.visdev("capture", "CUDA=1").finish().ok());
    let helper =
        fake_probe_child(&node, "printf 'visdev-probe 1\\nabsent\\t%s\\n' \"$CUDA_VISIBLE_DEVICES $OTHER\" >&3");
    let list = visdev("list --json --probe always --node", "OTHER=kept")
        .arg(node.path("node.json"))
        .env("VISDEV_HELPER", helper)
        .finish()
        .json();
    assert_contains!(field_values(&list["notes"], "message"), "asked: 1 kept", "{list}");
}

#[test]
fn only_a_terminal_is_told_what_is_being_waited_for() {
    let (node, env) = (Node::nvidia(1), format!("{}|STANDIN_INIT=hang", standin_cuda_with(&[0])));
    let arguments = "list --probe always --probe-timeout 1.5";
    assert_not_contains!(node.visdev(arguments, &env).finish().err, "waiting");
    if has_tool("script") {
        let line = format!("'{PROGRAM}' {arguments} --root '{}'", node.root().display());
        let out = command("script", &env).args(["-qec", &line, "/dev/null"]).finish().out;
        assert_contains!(out, "waiting for CUDA to answer (timeout: 2 s)");
    }
}
