//! Tests that a job uses only the GPUs and CPUs that its scheduler or container gave it. cpus.rs tests how those CPUs
//! are divided.

use visdev::Runtime;

use crate::support::{
    Finish, Node, PRINT_INDEX, apply_change, assert_explains, cpu_set, explain_notes, field_values, indices,
    joined_output, outcome_of, parse_env, start,
};

/// What the tasks of a Slurm step print. `env` gives each task's own variables.
fn srun(node: &Node, flags: &str, script: &str, tasks: usize, env: impl Fn(usize) -> String) -> String {
    let ids: Vec<String> = (0..tasks).map(|task| task.to_string()).collect();
    let step = format!("SLURM_JOB_ID=1|SLURM_STEP_ID=0|SLURM_GTIDS={}", ids.join(","));
    let flags = format!("--meet-timeout 60 {flags}");
    let task = |task| start(&mut node.run(&flags, script, &format!("{step}|SLURM_LOCALID={task}|{}", env(task))));
    joined_output((0..tasks).map(task).collect::<Vec<_>>().into_iter().map(outcome_of).collect())
}

/// The fix of the warning `not-allotted`, if the list has that warning.
fn allotment_fix(node: &Node, env: &str) -> Option<String> {
    let list = node.list(env);
    let note = list.notes().iter().find(|note| note.code() == "not-allotted")?;
    assert_eq!(note.severity(), visdev::Severity::Warning);
    Some(note.fix().unwrap().to_string())
}

#[test]
fn a_job_that_has_lost_its_mask_keeps_to_slurms_gpus() {
    for (node, mask) in [
        (Node::nvidia(4), "CUDA_VISIBLE_DEVICES"),
        (Node::amd(4), "ROCR_VISIBLE_DEVICES"),
        (Node::intel(4, 1), "ZE_AFFINITY_MASK"),
    ] {
        for env in
            ["SLURM_STEP_GPUS=2,3|SLURM_JOB_GPUS=1,2,3", "SLURM_JOB_GPUS= 2, 3", "SLURM_STEP_GPUS=|SLURM_JOB_GPUS=2,3"]
        {
            assert_eq!(node.list(env).len(), 4);
            assert_contains!(allotment_fix(&node, env).unwrap(), &format!("{mask}=2,3"), "{env}");
            assert_eq!(node.run("--gpus 2", PRINT_INDEX, env).finish().ok(), "2,3\n");
            assert_eq!(node.list(env).pick(&visdev::PickOptions::new()).unwrap().ordinal(), Some(2));
        }
    }
}

#[test]
fn a_rank_that_could_only_take_other_jobs_gpus_is_refused() {
    let node = Node::nvidia(4);
    for (flags, mask) in [("", "|CUDA=0,1"), ("--share", "|CUDA=0,1"), ("--devices 0", ""), ("--policy kokkos", "")] {
        node.run(flags, PRINT_INDEX, &format!("SLURM_STEP_GPUS=2,3{mask}"))
            .finish()
            .fails(1, "SLURM_STEP_GPUS allocates 2 GPUs");
    }
    assert_eq!(node.run("", PRINT_INDEX, "SLURM_STEP_GPUS=2,3|CUDA=0,3").finish().ok(), "3\n");
}

#[test]
fn slurms_lists_are_ignored_where_they_cannot_be_this_jobs() {
    let node = Node::nvidia(4);
    for env in [
        "SLURM_STEP_GPUS=0,1,2,3",
        "SLURM_STEP_GPUS=4,5,6,7",
        "SLURM_STEP_GPUS=2|SLURM_JOB_GPUS=0,1,2|CUDA=0,1,2",
        "SLURM_STEP_GPUS=2,3|SLURM_GPUS_ON_NODE=2|SLURMD_NODENAME=another-node",
    ] {
        assert_eq!(
            (allotment_fix(&node, env), joined_output(vec![node.run("", PRINT_INDEX, env).finish()])),
            (None, "0".into()),
            "{env}"
        );
    }
    let host = node.visdev("pick --json", "").finish().json()["host"].as_str().unwrap().to_uppercase();
    assert!(
        allotment_fix(&node, &format!("SLURM_STEP_GPUS=2,3|SLURMD_NODENAME={host}")).is_some(),
        "no warning on the host {host}"
    );
    // A device cgroup renumbers the GPUs, and Slurm's lists then mean nothing.
    let in_cgroup =
        format!("SLURM_STEP_GPUS=1|SLURM_GPUS_ON_NODE=1|REFUSE={}:1", node.list("")[0].device_node().unwrap());
    assert_eq!(joined_output(vec![node.run("", PRINT_INDEX, &in_cgroup).finish()]), "1");
}

#[test]
fn a_list_of_the_first_tasks_gpus_does_not_refuse_the_other_tasks() {
    let (node, step) = (Node::nvidia(4), "SLURM_STEP_GPUS=2|SLURM_GPUS_ON_NODE=2");
    assert_eq!(node.run("", PRINT_INDEX, &format!("{step}|CUDA=3")).finish().ok(), "3\n");
    // Without a mask, the listed GPU is the only one that is known to be the job's.
    assert_eq!(node.run("", PRINT_INDEX, step).finish().ok(), "2\n");
}

#[test]
fn a_list_that_does_not_parse_starts_nothing_and_a_count_alone_is_a_warning() {
    let node = Node::nvidia(4);
    for garbled in ["2-3", "two", "2,,3", "99999999999"] {
        node.run("", PRINT_INDEX, &format!("SLURM_STEP_GPUS={garbled}")).finish().fails(2, "must be a list of GPUs");
    }
    let warned = node.run("", PRINT_INDEX, "SLURM_GPUS_ON_NODE=2").finish();
    assert_eq!(warned.status, 0, "{}", warned.err);
    assert_contains!(warned.err, "warning[not-allotted]");
    assert_eq!(joined_output(vec![node.run("", PRINT_INDEX, "SLURM_GPUS_ON_NODE=2|CUDA=2,3").finish()]), "2");
}

#[test]
fn a_container_keeps_to_the_gpus_that_it_was_granted_by_number() {
    let node = Node::nvidia(2);
    assert_eq!(node.run("", PRINT_INDEX, "NVIDIA_VISIBLE_DEVICES=1").finish().ok(), "1\n");
    node.run("", PRINT_INDEX, "NVIDIA_VISIBLE_DEVICES=1|CUDA=0")
        .finish()
        .fails(1, "NVIDIA_VISIBLE_DEVICES allocates 1 GPU");
    for others in ["all", "void", "4,5", "0:1", "nvidia.com/gpu=1"] {
        assert_eq!(node.run("", PRINT_INDEX, &format!("NVIDIA_VISIBLE_DEVICES={others}")).finish().ok(), "0\n");
    }
    // An ordinary container has only its own GPUs, and may number them afresh.
    assert_eq!(node.run("--gpus 2", PRINT_INDEX, "NVIDIA_VISIBLE_DEVICES=1,3").finish().ok(), "0,1\n");
}

#[test]
fn a_task_of_flux_keeps_the_gpus_that_are_its_alone() {
    let node = Node::nvidia(4);
    let flux = |masks: &[&str], nodes: usize| {
        let task = |(task, mask)| {
            let job = format!(
                "FLUX_JOB_ID=f1|FLUX_URI=local:///none|FLUX_JOB_SIZE={}|FLUX_JOB_NNODES={nodes}",
                masks.len() * nodes
            );
            start(&mut node.run(
                "--meet-timeout 60",
                PRINT_INDEX,
                &format!("{job}|FLUX_TASK_LOCAL_ID={task}|CUDA={mask}"),
            ))
        };
        joined_output(masks.iter().enumerate().map(task).collect::<Vec<_>>().into_iter().map(outcome_of).collect())
    };
    assert_eq!(flux(&["0,1", "2,3"], 1), "0,1 2,3");
    assert_eq!(flux(&["0,1", "0,1"], 1), "0 1");
    assert_eq!(flux(&["0,1,2"], 4), "0,1,2");
}

#[test]
fn an_inherited_gpu_binding_does_not_count_if_the_step_has_too_few_gpus() {
    let env = |_| "CUDA=4,5,6,7|SLURMD_TRES_BIND=gpu:per_task:2|SLURM_GPUS_ON_NODE=4".into();
    assert_eq!(srun(&Node::nvidia(8), "", PRINT_INDEX, 4, env), "4 5 6 7");
}

#[test]
fn sruns_tasks_get_the_cpus_that_they_asked_for() {
    let (node, cpus) = (Node::named("dgx1-v100"), "echo $VISDEV_CPUS");
    // On a root the online CPUs stand for the cpuset. Three of the GPUs are on the first socket.
    node.write("sys/devices/system/cpu/online", "0-7,20-27,40-47,60-67");
    let asking = |more: &'static str| move |_| format!("CUDA=1,2,3,4|SLURM_CPUS_ON_NODE=32|{more}");
    let sizes = |given: String| given.split(' ').map(|cpus| cpu_set(cpus).len()).collect::<Vec<_>>();
    let given = srun(&node, "", cpus, 4, asking("SLURM_CPUS_PER_TASK=8"));
    assert_eq!((cpu_set(&given.replace(' ', ",")).len(), sizes(given)), (32, vec![8; 4]));
    assert_eq!(sizes(srun(&node, "", cpus, 4, asking("SLURM_CPUS_PER_TASK=3"))), [3; 4]);
    assert_eq!(srun(&node, "", cpus, 4, asking("SLURM_CPUS_PER_TASK=2|SLURM_THREADS_PER_CORE=1")), "0-1 3-4 6-7 20-21");
    // The job does not have 9 CPUs for each task, so the variable must come from another step and is ignored.
    assert_eq!(sizes(srun(&node, "", cpus, 4, asking("SLURM_CPUS_PER_TASK=9"))), [6, 6, 4, 16]);
}

#[test]
fn the_ranks_of_a_batch_script_keep_their_shares() {
    let node = Node::named("polaris-a100");
    let planned = field_values(&node.visdev("plan --json --ranks 4", "").finish().json()["ranks"], "cpus");
    let batch = "SLURM_JOB_ID=1|SLURM_CPUS_PER_TASK=1|SLURM_LOCALID=0|SLURM_PROCID=0|SLURM_GTIDS=0";
    assert_eq!(joined_output(node.job("", "echo $VISDEV_CPUS", &[batch; 4])), planned);
}

#[test]
fn with_no_cpuset_the_tasks_affinities_together_are_the_jobs_cpus() {
    let node = Node::named("dgx1-v100");
    let bound =
        |cpus_on_node: u32| move |task| format!("CUDA=0,4|SLURM_CPUS_ON_NODE={cpus_on_node}|BOUND={}", [30, 5][task]);
    assert_eq!(srun(&node, "--policy round-robin", "echo $VISDEV_CPUS", 2, bound(2)), "5 30");
    // Slurm counts all the node's threads here, or all its cores.
    for whole_node in [80, 40] {
        assert_eq!(
            srun(&node, "--policy round-robin", "echo $VISDEV_CPUS", 2, bound(whole_node)),
            "0-4,40-44 20-24,60-64"
        );
    }
}

#[test]
fn a_task_keeps_all_that_slurm_was_asked_to_give_it() {
    let node = Node::nvidia(8);
    let seen = |flags: &str, env: &str| {
        joined_output(vec![node.run(&format!("--meet never {flags}"), "echo $CUDA_VISIBLE_DEVICES", env).finish()])
    };
    let task = "CUDA=2,3|SLURM_GPUS_ON_NODE=8|SLURM_LOCALID=1|SLURM_GTIDS=0,1,2,3|SLURM_JOB_ID=1|SLURM_STEP_ID=0";
    for request in ["SLURM_GPUS_PER_TASK=2", "SLURMD_TRES_BIND=gpu:per_task:2", "SLURM_TRES_PER_TASK=gres/gpu=2"] {
        assert_eq!(seen("", &format!("{task}|{request}")), "2,3");
        assert_eq!(seen("--devices-per-rank 1", &format!("{task}|{request}")).len(), 1);
    }
    let batch_script = "CUDA=0,1,2,3|SLURM_GPUS_PER_TASK=2|SLURM_LOCALID=0|SLURM_GTIDS=0|SLURM_JOB_ID=1";
    assert_eq!(seen("", batch_script), "0");
}

#[test]
fn a_container_that_can_open_every_gpu_keeps_to_its_own() {
    let (node, env) = (Node::nvidia(4), format!("NVIDIA_VISIBLE_DEVICES={}", Node::nvidia_uuid(2)));
    assert_eq!(node.visdev("pick --json", &env).finish().json()["device"]["index"], 2);
    assert_explains(&node, &env, 1, "not-allotted", &["1 GPU", "3 more GPUs"]);
    assert_eq!(explain_notes(&node, "NVIDIA_VISIBLE_DEVICES=all").0, 0);
}

#[test]
fn the_fix_for_slurms_gpus_keeps_the_mask_of_another_vendor() {
    let node = Node::amd(4);
    for card in 4..6 {
        node.add_nvidia(card, "NVIDIA A100-SXM4-40GB", 0x20b0);
    }
    let env = parse_env("SLURM_STEP_GPUS=2,3|CUDA=0");
    let list = |runtime, env| node.query("").runtime(runtime).env(env).run().unwrap();
    let before = list(Runtime::Hip, env.clone());
    let note = before.notes().iter().find(|note| note.code() == "not-allotted").unwrap();
    let fixed = apply_change(&env, note.fix().unwrap());
    assert_eq!(indices(&list(Runtime::Hip, fixed.clone())), "2 3");
    assert_eq!(indices(&list(Runtime::Cuda, fixed)), "0");
}
