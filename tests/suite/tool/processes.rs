//! Tests `visdev ps` and `--pid` on simulated processes in a node's /proc. tests/system/processes uses real processes.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Finish, Node, PROGRAM, field_values, parse_env, standin_cuda_with, visdev};

const SLURM: &str = "0::/system.slice/slurmstepd.scope/job_4242/step_1/user/task_0";

/// A process whose parent is 1, with the `open` files of /dev as its descriptors from 3 on.
fn add_process(node: &Node, id: u32, command: &str, env: &str, open: &[&str]) {
    let path = |file: &str| node.make(&format!("proc/{id}/fd")).path(&format!("proc/{id}/{file}"));
    let environ: String = parse_env(env).iter().map(|(name, value)| format!("{name}={value}\0")).collect();
    fs::write(path("environ"), format!("HOME=/home/a\0{environ}")).unwrap();
    fs::write(path("cmdline"), command.replace(' ', "\0") + "\0").unwrap();
    fs::write(path("status"), "State:\tS (sleeping)\nPPid:\t1\n").unwrap();
    for (descriptor, name) in (3..).zip(open) {
        symlink(format!("/dev/{name}"), path(&format!("fd/{descriptor}"))).unwrap();
    }
}

/// The indices that the process sees, and how surely.
fn seen_by(node: &Node, id: u32) -> String {
    let list = node.visdev(&format!("list --json --pid {id}"), "CUDA=-1|ROCR=-1").finish().json();
    format!("{} {}", field_values(&list["devices"], "index"), list["certainty"].as_str().unwrap())
}

fn ps(node: &Node) -> Value {
    node.visdev("ps --json", "").finish().json()["processes"].clone()
}

#[test]
fn a_process_has_its_own_masks_and_not_the_callers() {
    let node = Node::nvidia(4);
    add_process(&node, 7, "train", "CUDA=3,1|VISDEV_RUNTIME=hip|VISDEV_ROOT=/nowhere", &[]);
    assert_eq!(seen_by(&node, 7), "3 1 exact");
    assert_contains!(node.visdev("explain --pid 7", "").finish().ok(), "CUDA_VISIBLE_DEVICES=3,1");
    assert_eq!(field_values(&node.visdev("topo --json --pid 7", "").finish().json()["devices"], "index"), "3 1");
    assert_eq!(
        field_values(&node.visdev("list --json --runtime all --pid 7", "").finish().json()["devices"], "index"),
        "3 1"
    );
}

#[test]
fn a_container_is_seen_through_its_own_root() {
    let (node, container) = (Node::nvidia(4), Node::nvidia(4));
    container.remove("dev/nvidia15").remove("dev/nvidia14");
    add_process(&node, 7, "train", "CUDA=1", &[]);
    symlink(container.root(), node.path("proc/7/root")).unwrap();
    assert_starts_with!(seen_by(&node, 7), "3 ");
}

#[test]
fn open_descriptors_show_what_a_jobs_cgroup_allows() {
    let node = Node::nvidia(4);
    let cases: [(&str, &[&str], &str); 5] = [
        ("CUDA=0", &["nvidia13"], "2 assumed"),
        ("CUDA=1,0", &["nvidia13", "nvidia12"], "3 2 assumed"),
        ("CUDA=1", &["nvidia14"], "1 exact"),
        ("CUDA=1", &["nvidia12"], "1 unknown"),
        ("CUDA=0", &[], "0 unknown"),
    ];
    for (id, (env, open, wanted)) in (10..).zip(cases) {
        add_process(&node, id, "train", env, open);
        node.write(&format!("proc/{id}/cgroup"), SLURM);
        assert_eq!(seen_by(&node, id), wanted, "{env} {open:?}");
    }
    node.write("proc/14/cgroup", "5:devices:/slurm/job_1")
        .write("sys/fs/cgroup/devices/slurm/job_1/devices.list", "c 195:255 rwm\nc 195:12 rwm");
    assert_eq!(seen_by(&node, 14), "3 exact");
}

#[test]
fn a_changed_mask_and_a_wiped_environment_are_unknown() {
    let node = Node::nvidia(4);
    add_process(&node, 7, "train", "CUDA=0", &["nvidia13"]);
    add_process(&node, 8, "train", "", &["nvidia13", "nvidia-uvm"]);
    add_process(&node, 9, "worker", "", &["nvidia13"]);
    fs::write(node.path("proc/9/environ"), [0; 200]).unwrap();
    for id in [7, 8, 9] {
        assert_ends_with!(seen_by(&node, id), "unknown", "process {id}");
    }
    assert_eq!(field_values(&ps(&node), "sees"), "null null null");
    assert_contains!(node.visdev("list --pid 7", "").finish().err, "it has index 2 (0000:12:00.0) open");
}

#[test]
fn an_unreadable_process_gives_an_error_with_the_reason() {
    let node = Node::nvidia(1);
    node.visdev("list --pid 7", "").finish().fails(2, "there is no process 7");
    add_process(&node, 7, "train", "", &[]);
    node.visdev("list --pid 7", "REFUSE=proc/7/environ:13").finish().fails(2, "another user's");
    node.write("proc/7/status", "State:\tZ (zombie)");
    node.visdev("explain --pid 7", "").finish().fails(2, "process 7 has ended");
    visdev("list --pid 7 --node example:amd", "").finish().fails(2, "--pid");
}

#[test]
fn ps_keeps_sees_apart_from_open_and_uses() {
    let node = Node::amd(3);
    add_process(
        &node,
        7,
        "./app --big",
        "ROCR=2,1",
        &["kfd", "dri/renderD128", "dri/renderD129", "dri/renderD130", "null"],
    );
    add_process(&node, 8, "bash", "ROCR=0", &["null"]);
    node.write("proc/7/cgroup", SLURM).write("proc/self/cgroup", SLURM);
    assert_eq!(ps(&node)[0]["uses"], Value::Null);
    let kfd = "sys/class/kfd/kfd/proc";
    node.write(&format!("{kfd}/7/queues/0/gpuid"), 1111).write(&format!("{kfd}/7/vram_1074"), 0);
    let keys = |cards: &[u32]| cards.iter().copied().map(Node::pci).collect::<Vec<_>>();
    let wanted = json!({"pid": 7, "user": null, "command": "./app --big", "job": "4242.1", "sees": keys(&[2, 1]), "open": keys(&[0, 1, 2]), "uses": keys(&[2]), "claims": []});
    assert_eq!(ps(&node), json!([wanted]));
    let table = node.visdev("ps", "").finish().ok();
    assert_eq!(
        table.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
        "7 ? 4242.1 2,1 0,1,2 2 - ./app --big"
    );

    // KFD has the host's ids.
    symlink("pid:[4026532001]", node.make("proc/self/ns").path("proc/self/ns/pid")).unwrap();
    assert_eq!(ps(&node)[0]["uses"], Value::Null);
}

#[test]
fn another_users_process_is_counted_and_kfd_still_shows_it() {
    let node = Node::amd(2);
    add_process(&node, 7, "app", "ROCR=1", &["dri/renderD129"]);
    node.write("sys/class/kfd/kfd/proc/7/vram_1074", 4096);
    let survey = node.visdev("ps --json", "REFUSE=proc/7/fd:13").finish().json();
    let row = &survey["processes"][0];
    assert_eq!((&survey["unreadable"], &row["sees"], &row["uses"]), (&json!(1), &Value::Null, &json!([Node::pci(1)])));
}

#[test]
fn intels_counters_show_use() {
    let node = Node::intel(2, 1);
    add_process(&node, 7, "app", "", &["dri/renderD128", "dri/renderD129"]);
    assert_eq!(ps(&node)[0]["uses"], Value::Null);
    let counters = |time| {
        format!("drm-client-id:\t4\ndrm-engine-capacity-ccs:\t4\ndrm-total-cycles-ccs:\t99\ndrm-cycles-ccs:\t{time}")
    };
    node.write("proc/7/fdinfo/3", counters(0)).write("proc/7/fdinfo/4", counters(25));
    assert_eq!(ps(&node)[0]["uses"], json!([Node::pci(1)]));
}

#[test]
fn forks_are_folded_and_ranks_are_not() {
    let node = Node::nvidia(2);
    for (id, parent, env, open) in [
        (7, 1, "CUDA=0", "nvidia15"),
        (8, 7, "CUDA=0", "nvidia15"),
        (5, 8, "CUDA=0", "nvidia15"),
        (9, 7, "CUDA=1", "nvidia14"),
    ] {
        add_process(&node, id, "python train.py", env, &[open]);
        node.write(&format!("proc/{id}/status"), format!("PPid:\t{parent}"));
    }
    assert_eq!((field_values(&ps(&node), "pid"), field_values(&ps(&node), "uses")), ("7 9".into(), "null null".into()));
    assert_contains!(node.visdev("ps", "").finish().ok(), "python train.py (and 2 forks)");
}

#[test]
fn a_job_goes_by_its_scheduler_its_pod_or_its_container() {
    let (node, id) = (Node::nvidia(1), "0123456789abcdef".repeat(4));
    let pod = format!(
        "0::/kubepods.slice/kubepods-burstable-pod11111111_2222_3333_4444_555555555555.slice/cri-containerd-{id}.scope"
    );
    let cases = [
        ("PBS_JOBID=77.head", "0::/".into()),
        ("", pod),
        ("", format!("0::/system.slice/docker-{id}.scope")),
        ("", "0::/".into()),
    ];
    for (id, (env, cgroup)) in (1..).zip(cases) {
        add_process(&node, 10 + id, "app", env, &["nvidia15"]);
        node.write(&format!("proc/{}/cgroup", 10 + id), cgroup);
    }
    assert_eq!(
        field_values(&ps(&node), "job"),
        "77.head pod 11111111-2222-3333-4444-555555555555 container 0123456789ab null"
    );
}

#[test]
fn control_characters_in_a_command_line_are_escaped() {
    let node = Node::nvidia(1);
    add_process(&node, 7, "\u{1b}]0;x\u{7}\u{9b}2J\nrésumé", "", &["nvidia15"]);
    for arguments in ["ps", "ps --json", "list --pid 7", "explain --pid 7"] {
        let outcome = node.visdev(arguments, "").finish();
        let text = outcome.out + &outcome.err;
        assert_contains!(text, "sum");
        assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
    }
}

#[test]
fn a_claim_shows_before_any_gpu_is_opened() {
    let node = Node::nvidia(2);
    // The shell holds the claim, and is the parent of `ps`.
    let script = format!("'{}' ps --json; :", PROGRAM);
    let survey = node.visdev("run --devices 1 -- sh -c", "").arg(script).finish().json();
    let row = &survey["processes"][0];
    assert_eq!((&row["claims"], &row["open"]), (&json!([Node::pci(1)]), &json!([])), "{survey}");
    assert_starts_with!(node.visdev("ps", "").finish().ok(), "No process");
}

#[test]
fn a_caller_whose_own_cgroup_denies_gpus_does_not_answer_for_another_cgroup() {
    let node = Node::nvidia(2);
    add_process(&node, 7, "train", "", &["nvidia15", "nvidia14"]);
    node.write("proc/7/cgroup", "0::/other").write("proc/self/cgroup", "0::/mine");
    let confined = "REFUSE=/dev/nvidia15:1";
    assert_eq!(node.visdev("list --json --pid 7", confined).finish().json()["certainty"], "unknown");
    assert_eq!(node.visdev("ps --json", confined).finish().json()["processes"][0]["sees"], Value::Null);
    node.write("proc/7/cgroup", "0::/mine");
    assert_eq!(node.visdev("list --json --pid 7", confined).finish().json()["certainty"], "exact");
}

#[test]
fn ps_names_the_user_and_a_job_of_slurm_26_05() {
    let node = Node::nvidia(1);
    for (id, env) in [(7, "SLURM_JOB_ID=4242"), (8, "")] {
        add_process(&node, id, "train", env, &["nvidia15"]);
        node.write(&format!("proc/{id}/cgroup"), "0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_1/user/task_0");
    }
    node.write("proc/7/status", "PPid:\t1\nUid:\t0\t0").write("proc/8/status", "PPid:\t1\nUid:\t3999999999\t0");
    assert_eq!(
        (field_values(&ps(&node), "user"), field_values(&ps(&node), "job")),
        ("root 3999999999".into(), "4242 sEKNKTV3WPV500.1".into())
    );
}

#[test]
fn processes_that_hidepid_hides_are_not_shown_as_absent() {
    let node = Node::amd(1);
    node.write("proc/self/mountinfo", "22 1 0:21 / /proc rw - proc proc rw,hidepid=invisible");
    assert_contains!(node.visdev("ps", "").finish().ok(), "hidden");
    // The test's own process exists, but the node's /proc does not show it.
    node.put_process_on_amd_card(std::process::id(), 0);
    let survey = node.visdev("ps --json", "").finish().json();
    assert_eq!((&survey["hidden"], &survey["processes"][0]["uses"]), (&json!(true), &json!([Node::pci(0)])));
    node.visdev(&format!("list --pid {}", std::process::id()), "").finish().fails(2, "hidepid");
    // Root sees every process.
    node.write("proc/1/status", "Uid:\t0");
    assert_eq!(node.visdev("ps --json", "").finish().json()["hidden"], false);
}

#[test]
fn ps_reads_the_drivers_files_once() {
    let node = Node::nvidia(2);
    (10..30).for_each(|id| add_process(&node, id, "train", &format!("CUDA={}", id % 2), &["nvidia15", "nvidia14"]));
    let traced = node.visdev("ps --json", "TRACE=1").finish();
    let survey: Value = serde_json::from_str(&traced.out).unwrap();
    assert_eq!(survey["processes"][1]["sees"], json!([Node::pci(1)]));
    assert_eq!(traced.err.matches("/information").count(), 2);
}

#[test]
fn the_callers_runtime_does_not_answer_for_a_process_with_other_access() {
    let node = Node::nvidia(4);
    add_process(&node, 7, "train", "CUDA=0", &[]);
    node.write("proc/7/cgroup", "5:devices:/slurm/job_1")
        .write("sys/fs/cgroup/devices/slurm/job_1/devices.list", "c 195:255 rwm\nc 195:12 rwm");
    let env = format!("{}|VISDEV_PROBE=always", standin_cuda_with(&[0]));
    let list = node.visdev("list --json --pid 7", &env).finish().json();
    assert_eq!((field_values(&list["devices"], "index"), &list["source"]), ("3".into(), &json!("kernel")));

    node.write("proc/self/cgroup", "5:devices:/slurm/job_1");
    assert_eq!(node.visdev("list --json --pid 7", &env).finish().json()["source"], "runtime");
}
