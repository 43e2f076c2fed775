//! Tests what `visdev run` binds and sets: masks, CPUs, memory, and the `VISDEV_*` variables for scripts.

use super::LONE_RANK;
use crate::support::{Finish, Node, PROGRAM, field_values, mpich_rank, skip_outside_ci};

/// The indices that each rank's program sees, with the ranks separated by `|`.
fn seen(node: &Node, flags: &str, size: usize, env: &str) -> String {
    let of_rank = |rank| {
        let mut run =
            node.visdev(&format!("run --meet never {flags} --"), &format!("{}|{env}", mpich_rank(rank, size)));
        field_values(&run.args([PROGRAM, "list", "--json"]).finish().json()["devices"], "index")
    };
    (0..size).map(of_rank).collect::<Vec<_>>().join("|")
}

/// What a shell makes of `words` after `run`.
fn echo(node: &Node, flags: &str, env: &str, words: &str) -> String {
    node.run(&format!("--meet never {flags}"), &format!("echo {words}"), env).finish().ok().trim().into()
}

#[test]
fn bind_first_and_bind_rank_keep_the_other_ranks_gpus_visible() {
    for (node, mask) in [(Node::nvidia(4), "CUDA=3,1,0"), (Node::amd(4), "HIP=3,1,0")] {
        assert_eq!(seen(&node, "--bind first", 3, mask), "3 1 0|1 3 0|0 3 1");
        assert_eq!(seen(&node, "--bind first --devices-per-rank 2", 2, ""), "0 1 2 3|2 3 0 1");
        assert_eq!(seen(&node, "--bind rank --devices 3-0", 2, ""), "3 2|3 2");
        assert_eq!(seen(&node, "--bind rank --policy closest --cpus 16;0;17", 3, ""), "2 0 3|2 0 3|2 0 3");
        assert_eq!(seen(&node, "--bind rank --share", 4, mask), ["3 1 0"; 4].join("|"));
        assert_eq!(echo(&node, "--bind rank --devices 3-0", &mpich_rank(1, 2), "$VISDEV_ORDINAL"), "1");
    }
}

#[test]
fn an_order_that_no_mask_can_give_is_refused() {
    let run =
        |node: &Node, flags: &str, env: &str| node.run(&format!("--meet never {flags}"), "echo started", env).finish();
    let (intel, amd) = (Node::intel(2, 1), Node::amd(2));
    assert_eq!(seen(&intel, "--bind rank", 2, ""), "0 1|0 1");
    run(&intel, "--bind first", &mpich_rank(0, 2)).ok();
    run(&intel, "--bind first", &mpich_rank(1, 2)).fails(1, "no way to set an order");
    run(&intel, "--bind rank --devices 1,0", &mpich_rank(0, 2)).fails(1, "no way to set an order");
    run(&amd, "--bind rank --share --policy block", &mpich_rank(0, 4)).fails(1, "round-robin");
    run(&amd, "--bind rank", &(mpich_rank(1, 2) + "|ROCR=1")).fails(1, "give all ranks the same mask");
}

#[test]
fn the_hip_layer_leaves_rocr_alone() {
    let (node, masks) = (Node::amd(8), "$HIP_VISIBLE_DEVICES/${ROCR_VISIBLE_DEVICES-unset}");
    assert_eq!(echo(&node, "--layer hip --local-rank 1", "HIP=2,3", masks), "3/unset");
    assert_eq!(echo(&node, "--layer hip --local-rank 1", "ROCR=4,5,6|CUDA=2,0", masks), "0/4,5,6");
    assert_eq!(seen(&node, "--layer hip --bind first", 2, "ROCR=4,5,6|CUDA=2,0"), "6 4|4 6");
    assert_eq!(
        node.visdev("env --json --layer hip --devices 7", "").finish().json()["set"]["HIP_VISIBLE_DEVICES"],
        "7"
    );
}

#[test]
fn hips_mask_stays_the_one_in_use_where_the_user_set_it() {
    let (node, masks) = (Node::amd(4), "${HIP_VISIBLE_DEVICES-unset}/${ROCR_VISIBLE_DEVICES-unset}");
    assert_eq!(echo(&node, "--local-rank 1", "HIP=2,3", masks), "3/unset");
    assert_eq!(echo(&node, "--local-rank 1 --bind first", "ROCR=1,2,3|HIP=0,2", masks), "2,0/1,2,3");
    assert_eq!(echo(&node, "--local-rank 1 --runtime rocr", "HIP=2,3", masks), "0/1");
    assert_eq!(echo(&node, "--local-rank 1 --layer rocr", "HIP=2,3", masks), "unset/3");
    assert_eq!(echo(&node, "--local-rank 1", "ROCR=2,3", masks), "unset/3");
}

#[test]
fn openmp_settings_that_name_cpus_yield_to_a_binding() {
    let node = Node::amd(1);
    let is_kept = |flags: &str, setting: &str| {
        node.run(flags, "env", &format!("BOUND=0|{setting}")).finish().ok().contains(setting)
    };
    for setting in [
        "GOMP_CPU_AFFINITY=0-3", "KMP_AFFINITY=explicit,PROCLIST=[0]", "KMP_AFFINITY=norespect,compact",
        "OMP_PLACES= {0}:4", "OMP_PLACES=0,1",
    ] {
        assert!(!is_kept("--bind-cpus", setting), "{setting} is kept under --bind-cpus");
        assert!(is_kept("", setting), "{setting} is removed without --bind-cpus");
    }
    for setting in ["OMP_PLACES=cores", "OMP_PROC_BIND=spread", "KMP_AFFINITY=granularity=fine,compact"] {
        assert!(is_kept("--bind-cpus", setting), "{setting} is removed under --bind-cpus");
    }
    let said = node.run("--bind-cpus --verbose", "true", "BOUND=0|GOMP_CPU_AFFINITY=0").finish().err;
    assert_ends_with!(said, "; GOMP_CPU_AFFINITY unset\n");
}

#[test]
fn each_rank_gets_a_tile_under_composite() {
    let node = Node::named("aurora-pvc");
    let mask = |rank| {
        let env = format!("HIERARCHY=COMPOSITE|PALS_LOCAL_RANKID={rank}|PALS_LOCAL_SIZE=12");
        echo(&node, "", &env, "$ZE_AFFINITY_MASK")
    };
    assert_eq!((0..12).map(mask).collect::<Vec<_>>().join(" "), "0.0 0.1 1.0 1.1 2.0 2.1 3.0 3.1 4.0 4.1 5.0 5.1");
    // The scheduler may have given each of these ranks a card.
    assert_eq!(echo(&node, "", &(mpich_rank(3, 6) + "|HIERARCHY=COMPOSITE|ZE=3"), "$ZE_AFFINITY_MASK"), "3");
}

#[test]
fn the_binding_is_in_variables_and_in_the_verbose_line() {
    let node = Node::amd(4).with_nics(2);
    let variables = "$VISDEV_LOCAL_RANK $VISDEV_INDEX $VISDEV_PCI $VISDEV_NUMA $VISDEV_CPUS $VISDEV_NIC $VISDEV_UUID";
    assert_eq!(
        echo(&node, "--nic", &mpich_rank(3, 4), variables),
        "3 3 0000:13:00.0 1 24-31,88-95 mlx5_1 GPU-a3a3a3a3a3a3a3a3"
    );
    assert_eq!(
        echo(&node, "--nic --devices-per-rank 4", "", "$VISDEV_INDEX $VISDEV_NUMA $VISDEV_NIC"),
        "0,1,2,3 0,1 mlx5_0,mlx5_1"
    );
    let said = node.visdev("run --meet never --nic --verbose -- true", &mpich_rank(3, 4)).finish().err;
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_contains!(said, "local rank 3 of 4");
    assert_ends_with!(said, " (inherited); NICs mlx5_1\n");
    let logged = |flags: &str| {
        node.run(&format!("--devices 3 --verbose {flags}"), "true", "MPI_LOCALRANKID=0|BOUND=5").finish().err
    };
    assert_contains!(logged(""), "; CPUs 5 (inherited); memory ");
    assert_ends_with!(logged("--bind-cpus --bind-memory"), "; CPUs 24-31,88-95; memory 1; NICs -\n");
    let shown = node
        .visdev("run --meet never --bind-cpus --bind-memory=interleave --dry-run -- app", &mpich_rank(3, 4))
        .finish()
        .ok();
    assert_ends_with!(shown, "exec numactl --all --physcpubind=24-31,88-95 --interleave=1 -- app\n");
}

/// A node with one GPU, near these CPUs of this NUMA node.
fn node_near(cpus: &str, numa: u32) -> Node {
    let node = Node::amd(1);
    node.write(&format!("{}/local_cpulist", Node::card(0)), cpus).write(&format!("{}/numa_node", Node::card(0)), numa);
    node.write("sys/devices/system/cpu/online", cpus).write("sys/devices/system/node/online", numa);
    node.write(&format!("sys/devices/system/node/node{numa}/cpulist"), cpus);
    node
}

#[test]
fn cpus_and_memory_are_bound_by_the_kernel() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let last_of = |name: &str| {
        let list = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        list.trim().rsplit([',', '-']).next().unwrap()
    };
    let (cpu, numa) = (last_of("Cpus_allowed_list:"), last_of("Mems_allowed_list:"));
    let node = node_near(cpu, numa.parse().unwrap());
    let allowed = node.visdev("run --bind-cpus -- grep Cpus_allowed_list /proc/self/status", "").finish().ok();
    assert_eq!(allowed, format!("Cpus_allowed_list:\t{cpu}\n"));

    for (flag, policy) in [("", "bind"), ("=preferred", "prefer"), ("=interleave", "interleave")] {
        let outcome = node.visdev(&format!("run --bind-memory{flag} -- head -1 /proc/self/numa_maps"), "").finish();
        if outcome.status == 2 {
            return skip_outside_ci(&format!("memory policies cannot be set: {}", outcome.err.trim_end()));
        }
        assert_eq!(outcome.ok().split(' ').nth(1).unwrap().trim(), format!("{policy}:{numa}"));
    }
}

#[test]
fn a_binding_that_the_kernel_refuses_starts_nothing() {
    let node = node_near("60000-60001", 1000);
    node.visdev("run --bind-cpus -- echo started", "").finish().fails(2, "refuses to bind to CPUs 60000-60001");
    node.visdev("run --bind-memory -- echo started", "").finish().fails(2, "memory of NUMA node 1000");
    node.visdev("run --bind-memory=local -- echo started", "").finish().fails(2, "local");
}

#[test]
fn a_worker_of_torchrun_is_told_of_the_binding_that_its_script_needs() {
    let node = Node::nvidia(2);
    let warns = |flags: &str, env: &str| {
        let worker = node
            .run(&format!("--meet never {flags}"), "true", &format!("LOCAL_RANK=1|LOCAL_WORLD_SIZE=2|{env}"))
            .finish();
        assert_eq!(worker.status, 0, "{}", worker.err);
        worker.err.contains("warning[torchrun-binding]") && worker.err.contains("--bind rank")
    };
    let real = "TORCHELASTIC_RUN_ID=none";
    for (flags, env, expected) in
        [("", real, true), ("--bind rank", real, false), ("--bind only", real, false), ("", "", false)]
    {
        assert_eq!(warns(flags, env), expected, "with {flags:?} under {env:?}");
    }
}

#[test]
fn the_program_sees_exactly_its_device() {
    let slurm = format!("{LONE_RANK}|CUDA=0,1,2|ROCR=0,1,2|ZE=0,1,2|GPU_DEVICE_ORDINAL=0,1,2");
    for node in [Node::nvidia(4), Node::amd(4), Node::intel(4, 1)] {
        let seen = |bind: &str| {
            node.visdev(&format!("run --bind {bind} --"), &slurm).args([PROGRAM, "list", "--json"]).finish().json()
        };
        assert_eq!(
            (field_values(&seen("only")["devices"], "index"), field_values(&seen("none")["devices"], "index")),
            ("1".into(), "0 1 2".into())
        );
        let ordinal =
            |bind: &str| node.visdev(&format!("run --bind {bind} -- printenv VISDEV_ORDINAL"), &slurm).finish().ok();
        assert_eq!([ordinal("only"), ordinal("none")], ["0\n", "1\n"]);
    }
}

#[test]
fn the_masks_get_into_a_container_that_starts_with_a_clean_environment() {
    let node = Node::amd(4);
    let script =
        |env: &str, command: &str| node.visdev(&format!("run --dry-run --devices 1 -- {command}"), env).finish().ok();
    let passed = script("ROCR=2,3|HIP=0,1", "/usr/bin/apptainer exec --cleanenv app.sif app");
    for setting in
        ["APPTAINERENV_ROCR_VISIBLE_DEVICES=2,3", "APPTAINERENV_HIP_VISIBLE_DEVICES=1", "APPTAINERENV_VISDEV_INDEX=3"]
    {
        assert_contains!(passed, setting);
    }
    assert_contains!(script("", "env A=1 singularity run app.sif"), "SINGULARITYENV_ROCR_VISIBLE_DEVICES=1");
    assert_not_contains!(script("", "./app"), "ENV_");
    // A site's own setting would override the new mask, even behind a script.
    assert_contains!(
        script("APPTAINERENV_ROCR_VISIBLE_DEVICES=0,1,2,3", "./app"),
        "APPTAINERENV_ROCR_VISIBLE_DEVICES=1;"
    );
}

#[test]
fn a_schedulers_numbered_variables_are_no_typos_and_stay_set() {
    let env = "CUDA=0,1|CUDA_VISIBLE_DEVICES1=0|CUDA_VISIBLE_DEVICES2=1";
    let outcome = Node::nvidia(2).visdev("run -- printenv CUDA_VISIBLE_DEVICES2", env).finish();
    assert_eq!((outcome.out.as_str(), outcome.err.as_str()), ("1\n", ""));
}
