//! Tests ranks that pick as visdev_mpi.h makes them: with their communicator's numbers in place of the launcher's.

use visdev::{List, Pick, PickOptions, Policy};

use crate::support::{Node, cpu_set, mpich_rank, picks_after_exchange};

/// The picks of a communicator that has one rank for each of `envs`. `options` gets the rank in the communicator.
fn picks(node: &Node, envs: &[String], options: impl Fn(usize) -> PickOptions) -> Vec<Pick> {
    let lists: Vec<List> = envs.iter().map(|env| node.list(env)).collect();
    let options = |rank: usize| options(rank).local_size(envs.len() as u32).comm_rank(rank as u32);
    picks_after_exchange(&lists, options).into_iter().map(Result::unwrap).collect()
}

/// Each rank's devices under the default options, as in `0,1 2,3`.
fn default_indices(node: &Node, envs: &[String]) -> String {
    let indices = |pick: &Pick| {
        pick.devices().iter().map(|device| device.index().unwrap().to_string()).collect::<Vec<_>>().join(",")
    };
    picks(node, envs, |_| PickOptions::new()).iter().map(indices).collect::<Vec<_>>().join(" ")
}

/// The variables of a task of `srun --gpus-per-task=2 --cpus-per-task=3`, on a node with the given `SLURM_GTIDS`.
fn slurm_task(task: usize, task_ids: &str) -> String {
    format!(
        "SLURM_JOB_ID=11|SLURM_STEP_ID=0|SLURM_GTIDS={task_ids}|SLURM_LOCALID={task}|SLURM_TRES_PER_TASK=gres/gpu=2|\
         SLURM_CPUS_PER_TASK=3|CUDA={},{}",
        2 * task,
        2 * task + 1
    )
}

#[test]
fn sruns_tasks_get_what_slurm_was_asked_to_give_them() {
    let node = Node::named("dgx1-v100");
    let tasks = [0, 1, 2, 3].map(|task| slurm_task(task, "0,1,2,3"));
    assert_eq!(default_indices(&node, &tasks), "0,1 2,3 4,5 6,7");
    assert_eq!(default_indices(&node, &tasks[2..]), "4,5 6,7");
    assert_eq!(default_indices(&node, &[slurm_task(0, "0")]), "0,1");
    for pick in picks(&node, &tasks, |_| PickOptions::new()) {
        assert_eq!((cpu_set(pick.cpus().unwrap()).len(), pick.job()), (3, Some("11.0")));
    }
}

#[test]
fn the_workers_of_one_task_divide_its_gpus() {
    let node = Node::named("dgx1-v100");
    assert_eq!(default_indices(&node, &[slurm_task(0, "0"), slurm_task(0, "0")]), "0 1");
    let list = node.list(&slurm_task(1, "0,1"));
    let workers = picks_after_exchange(&[list.clone(), list], |_| PickOptions::new().local_size(2));
    assert_eq!(workers.into_iter().map(|pick| pick.unwrap().devices().len()).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_batch_scripts_gpus_per_task_must_fit_all_the_launchers_ranks() {
    let node = Node::nvidia(4);
    let ranks = |size: usize| [0, 1].map(|rank| format!("{}|SLURM_GPUS_PER_TASK=2", mpich_rank(rank, size)));
    assert_eq!(default_indices(&node, &ranks(2)), "0,1 2,3");
    assert_eq!(default_indices(&node, &ranks(4)), "0 1");
}

#[test]
fn a_task_of_flux_keeps_its_mask_only_if_no_other_task_can_have_it() {
    let node = Node::nvidia(4);
    let task = |task: usize, nodes: usize, mask: &str| {
        format!(
            "FLUX_JOB_ID=f1|FLUX_JOB_SIZE={}|FLUX_JOB_NNODES={nodes}|FLUX_TASK_LOCAL_ID={task}|CUDA={mask}",
            2 * nodes
        )
    };
    assert_eq!(default_indices(&node, &[task(0, 1, "0,1"), task(1, 1, "2,3")]), "0,1 2,3");
    assert_eq!(default_indices(&node, &[task(0, 1, "0,1"), task(1, 1, "0,1")]), "0 1");
    // The node's other task is in another communicator, and has the same mask.
    for nodes in [1, 2] {
        assert_eq!(default_indices(&node, &[task(0, nodes, "0,1")]), "0");
    }
}

fn warns_of_sharing(pick: &Pick) -> bool {
    pick.notes().iter().any(|note| note.code() == "may-share" && note.severity() == visdev::Severity::Warning)
}

#[test]
fn a_part_of_the_nodes_ranks_is_warned_under_closest() {
    let node = Node::named("polaris-a100");
    let ranks = [0, 1].map(|rank| mpich_rank(rank, 2));
    let closest = |_| PickOptions::new().policy(Policy::Closest).cpus("0-7");
    let apart = [&ranks[..1], &ranks[1..]].map(|group| picks(&node, group, closest).remove(0));
    assert_eq!(apart.each_ref().map(|pick| (pick.ordinal(), warns_of_sharing(pick))), [(Some(3), true); 2]);
    assert!(!picks(&node, &ranks, closest).iter().any(warns_of_sharing));
}

#[test]
fn without_a_local_size_only_a_group_that_lacks_a_lower_rank_is_warned() {
    let node = Node::named("dgx1-v100");
    let tasks = [0, 1, 2, 3].map(|task| format!("FLUX_JOB_SIZE=8|FLUX_JOB_NNODES=2|FLUX_TASK_LOCAL_ID={task}"));
    for (policy, is_risky) in [(Policy::Closest, true), (Policy::Spread, true), (Policy::RoundRobin, false)] {
        let is_warned = |group| picks(&node, group, |_| PickOptions::new().policy(policy)).iter().any(warns_of_sharing);
        assert_eq!([is_warned(&tasks), is_warned(&tasks[2..])], [false, is_risky], "{policy}");
    }
}

#[test]
fn a_group_with_no_choice_is_warned_if_the_node_has_too_few_gpus() {
    let is_warned = |gpus: u32, env: &str, options: PickOptions| {
        let env = format!("{}|{env}", mpich_rank(1, 4));
        warns_of_sharing(&picks(&Node::nvidia(gpus), &[env], |_| options.clone())[0])
    };
    assert!(is_warned(1, "", PickOptions::new()));
    assert!(is_warned(2, "", PickOptions::new().policy(Policy::Kokkos)));
    assert!(!is_warned(4, "CUDA=1", PickOptions::new()));
}
