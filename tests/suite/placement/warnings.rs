//! Tests the warnings about a placement that may not be what the user meant.

use crate::support::{Finish, Node, PROGRAM, command, field_values, has_tool, mpich_rank, planned_devices};

/// The codes of the warnings that `run` prints, and all that it says. The program must start.
fn warnings(node: &Node, flags: &str, env: &str) -> (String, String) {
    let outcome = node.visdev(&format!("run --meet never {flags} -- true"), env).finish();
    assert_eq!(outcome.status, 0, "{}", outcome.err);
    let codes = outcome.err.lines().filter_map(|line| Some(line.strip_prefix("warning[")?.split_once(']')?.0));
    (codes.collect::<Vec<_>>().join(" "), outcome.err)
}

#[test]
fn possible_sharing_and_dropped_gpus_get_a_warning_and_the_program_starts() {
    let (four, eight) = ("SLURM_LOCALID=1|SLURM_GTIDS=0,1,2,3", "SLURM_LOCALID=5|SLURM_GTIDS=0,1,2,3,4,5,6,7");
    let rows = [
        ("", format!("{eight}|CUDA=0,1,2,3|SLURM_GPUS_ON_NODE=4"), "may-share", "takes only unclaimed devices"),
        ("--share", format!("{eight}|CUDA=0,1,2,3|SLURM_GPUS_ON_NODE=4"), "", ""),
        ("", format!("{eight}|CUDA=5|SLURM_GPUS_ON_NODE=8"), "", ""),
        ("--devices 0,1,2,0", four.into(), "may-share", "local ranks 0 and 3"),
        ("--devices 0,1,2,3,0", four.into(), "", ""),
        ("", format!("{four}|CUDA=2,3|SLURM_GPUS_PER_TASK=2"), "", ""),
        ("", format!("{four}|CUDA=2,3|SLURM_GPUS_ON_NODE=8"), "devices-dropped", "--devices-per-rank 2"),
        ("--devices-per-rank 2", format!("{four}|CUDA=2,3|SLURM_GPUS_PER_TASK=2"), "", ""),
        ("--bind none", format!("{four}|CUDA=2,3|SLURM_GPUS_PER_TASK=2"), "", ""),
        ("", format!("{four}|CUDA=0,1,2,3|SLURM_GPUS_ON_NODE=4"), "", ""),
    ];
    let node = Node::nvidia(8);
    for (flags, env, codes, words) in rows {
        let (found, said) = warnings(&node, flags, &env);
        assert_eq!(found, codes, "{flags} {env}: {said}");
        assert_contains!(said, words, "{flags} {env}: {said}");
    }
}

#[test]
fn an_unknown_launcher_gets_a_warning_from_pick_but_not_from_run() {
    let rows = [
        ("", "PMIX_RANK=3", Some("PMIX_RANK is 3")),
        ("", "LOCAL_RANK=2", Some("LOCAL_RANK is 2")),
        ("", "PMI_RANK=3|SLURM_LOCALID=0|SLURM_GTIDS=0|SLURM_PROCID=0", Some("PMI_RANK is 3")),
        ("", "PMIX_RANK=3|SLURM_LOCALID=0|SLURM_GTIDS=3|SLURM_PROCID=3", None),
        ("", "PMIX_RANK=0", None),
        ("--local-rank 3", "PMIX_RANK=3", None),
    ];
    let node = Node::nvidia(8);
    for (flags, env, words) in rows {
        let said = node.visdev(&format!("pick {flags}"), env).finish().err;
        assert_eq!(said.contains("warning[no-launcher]"), words.is_some(), "{env}: {said}");
        assert_contains!(said, words.unwrap_or_default(), "{env}: {said}");
        assert_eq!(warnings(&node, flags, env).1, "");
    }
}

#[test]
fn an_unreadable_cpu_affinity_gets_a_warning() {
    if has_tool("strace") {
        let node = Node::nvidia(2);
        let mut traced = command("strace", "");
        traced.args(["-o", "/dev/null", "-e", "inject=sched_getaffinity:error=EPERM", PROGRAM]);
        let outcome = traced.args(["run", "--policy", "closest", "true"]).env("VISDEV_ROOT", node.root()).finish();
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        assert_contains!(outcome.err, "warning[no-affinity]");
    }
}

#[test]
fn the_binding_that_a_note_advises_is_one_that_run_accepts() {
    for (node, mask) in [(Node::nvidia(4), "CUDA=1"), (Node::amd(4), "ROCR=1"), (Node::intel(4, 1), "ZE=1")] {
        let said = node.visdev("explain", &format!("{}|{mask}", mpich_rank(1, 4))).finish().out;
        let advice: String =
            said.split_once("--bind ").unwrap().1.chars().take_while(char::is_ascii_lowercase).collect();
        assert_eq!(warnings(&node, &format!("--bind {advice}"), &mpich_rank(1, 4)).1, "");
    }
}

#[test]
fn hidden_gpus_of_other_ranks_get_a_note_for_any_vendor_and_cause() {
    let confined = Node::amd(2);
    confined.remove("dev/dri/renderD128");
    let rows = [
        (Node::nvidia(2), "CUDA=1", "a mask"),
        (Node::amd(2), "HIP=1", "a mask"),
        (Node::intel(1, 2), "ZE=1", "a mask"),
        (confined, "", "a cgroup"),
    ];
    for (node, mask, cause) in rows {
        for command in ["explain --json", "pick --json --meet never"] {
            let messages = |size: u32| {
                let env = format!("MPI_LOCALRANKID=0|MPI_LOCALNRANKS={size}|{mask}");
                field_values(&node.visdev(command, &env).finish().json()["notes"], "message")
            };
            assert_contains!(messages(2), &format!("{cause} "), "{mask}");
            assert_contains!(messages(2), "--bind ", "{mask}");
            assert_not_contains!(messages(1), "other ranks' GPUs", "{mask}");
        }
    }
    let sharing_one_mask = Node::nvidia(4).visdev("explain", "MPI_LOCALRANKID=0|MPI_LOCALNRANKS=2|CUDA=0,1").finish();
    assert_not_contains!(sharing_one_mask.ok(), "peers-hidden");
}

#[test]
fn a_second_filter_gets_a_warning() {
    for env in ["KOKKOS_VISIBLE_DEVICES=1", "ONEAPI_DEVICE_SELECTOR=level_zero:1"] {
        assert_contains!(Node::intel(2, 1).visdev("pick", env).finish().err, "warning[filters-again]", "{env}");
    }
}

#[test]
fn ranks_on_different_models_get_a_warning_unless_a_name_selects_one() {
    let (node, env) = (Node::nvidia(0), "ORDER=PCI_BUS_ID");
    node.add_nvidia(0, "Quadro P400", 0x1cb3);
    (1..3).for_each(|card| node.add_nvidia(card, "NVIDIA A100", 0x20b0));
    let codes =
        |flags: &str| field_values(&node.visdev(&format!("plan --json {flags}"), env).finish().json()["notes"], "code");
    assert_contains!(codes("--ranks 2"), "unlike-models");
    assert_not_contains!(codes("--ranks 2 --devices name:A100"), "unlike-models");
    assert_eq!(planned_devices(&node, "--ranks 2 --devices name:A100", env), "1 2");
}

#[test]
fn more_ranks_on_a_gpu_than_mps_serves_are_warned_of() {
    for (model, limit) in
        [("Tesla P100-SXM2-16GB", 16), ("GeForce GTX 1080", 16), ("GeForce GTX 1650", 48), ("Tesla V100", 48)]
    {
        let node = Node::nvidia(0);
        (0..2).for_each(|card| node.add_nvidia(card, model, 0x20b0));
        let warns =
            |ranks: u32| node.visdev(&format!("plan --share --ranks {ranks}"), "").finish().err.contains("[mps-limit]");
        assert!(!warns(2 * limit), "a warning for {limit} ranks on each {model}");
        assert!(warns(2 * limit + 1), "no warning for more than {limit} ranks on one {model}");
    }
    assert_not_contains!(Node::amd(1).visdev("plan --share --ranks 64", "").finish().err, "MPS");
}
