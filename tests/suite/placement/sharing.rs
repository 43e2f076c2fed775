//! Tests that a job whose ranks would share a GPU is refused, unless the job asked to share.

use visdev::{ErrorKind, PickOptions};

use crate::support::{Finish, Node, PROGRAM, joined_output, mpich_rank, open_mpi_rank, outcome_of, start};

const PRINT_INDEX_OR_NONE: &str = "echo ${VISDEV_INDEX-none}";

#[test]
fn ranks_that_cannot_avoid_sharing_are_all_refused_unless_they_ask_to() {
    let node = Node::nvidia(4);
    for masks in [&["CUDA=0,1"; 4][..], &["CUDA=0"; 2], &[""; 5], &["", "CUDA=2", "CUDA=2"]] {
        for outcome in node.job("", PRINT_INDEX_OR_NONE, masks) {
            outcome.fails(1, "start fewer ranks, or allow sharing");
        }
    }
    assert_eq!(joined_output(node.job("--share", PRINT_INDEX_OR_NONE, &["CUDA=0,1"; 4])), "0 1 0 1");
}

#[test]
fn a_rank_alone_is_refused_where_ranks_outnumber_the_nodes_devices_under_any_launcher() {
    let node = Node::nvidia(8);
    for env in ["LOCAL_RANK=9|LOCAL_WORLD_SIZE=12", "LOCAL_RANK=9|LOCAL_SIZE=12", &mpich_rank(0, 12)] {
        node.run("--meet never", PRINT_INDEX_OR_NONE, env)
            .finish()
            .fails(1, "12 ranks would share this node's 8 devices");
    }
}

#[test]
fn with_unknown_masks_of_other_ranks_pick_refuses_and_run_uses_claims() {
    let (node, env) = (Node::nvidia(4), mpich_rank(2, 4));
    assert_eq!(node.visdev("pick --json --meet never", &format!("{env}|CUDA=3")).finish().json()["device"]["index"], 3);
    let blind = format!("{env}|CUDA=0,1");
    node.visdev("pick --meet never", &blind).finish().fails(1, "cannot know which are its own");
    let ((_one, first), (_other, second)) = (node.hold("--meet never", &blind), node.hold("--meet never", &blind));
    assert_eq!([first, second], ["0", "1"]);
    node.run("--meet never", PRINT_INDEX_OR_NONE, &blind).finish().fails(1, "no device is free");
}

#[test]
fn a_rank_that_needs_no_gpu_sees_none_and_costs_none() {
    let node = Node::nvidia(4);
    let rank = |rank: usize| {
        let flags = format!("--meet-timeout 60 --devices-per-rank {}", u8::from(rank != 2));
        start(&mut node.run(
            &flags,
            &format!("{PRINT_INDEX_OR_NONE}/$({PROGRAM} list --json | grep -c ordinal)"),
            &mpich_rank(rank, 5),
        ))
    };
    let seen = joined_output([0, 1, 2, 3, 4].map(rank).map(outcome_of).into());
    let mut seen: Vec<&str> = seen.split(' ').collect();
    assert_eq!(seen.remove(2), "none/0");
    seen.sort_unstable();
    assert_eq!(seen, ["0/1", "1/1", "2/1", "3/1"]);
}

#[test]
fn a_rank_that_does_not_run_visdev_counts_for_nothing() {
    let node = Node::nvidia(4);
    let ranks = [0, 1, 3, 4].map(|rank| start(&mut node.run("", PRINT_INDEX_OR_NONE, &mpich_rank(rank, 5))));
    let mut indices = ranks.map(|rank| outcome_of(rank).ok());
    indices.sort();
    assert_eq!(indices.concat(), "0\n1\n2\n3\n");
}

#[test]
fn sharing_that_slurm_was_asked_for_starts() {
    let node = Node::nvidia(2);
    let task = "CUDA=1|SLURM_JOB_ID=1|SLURM_STEP_ID=0|SLURM_GPUS_ON_NODE=2|SLURM_LOCALID=2|SLURM_GTIDS=0,1,2,3";
    let run = |request: &str| node.run("--meet never", PRINT_INDEX_OR_NONE, &format!("{task}|{request}")).finish();
    let requests = [
        "SLURMD_TRES_BIND=gpu:single:2", "SLURMD_TRES_BIND=gres/gpu:single:2", "SLURM_NTASKS_PER_GPU=2",
        "SLURMD_TRES_BIND=gpu:map_gpu:0*2,1*2", "SLURMD_TRES_BIND=gpu:verbose,map_gpu:0,1,1,0",
        "SLURM_SHARDS_ON_NODE=4", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50",
    ];
    let _other_task = node.hold("--devices 1", "");
    for request in requests {
        assert_eq!(joined_output(vec![run(request)]), "1", "{request}");
    }
    for request in ["", "SLURMD_TRES_BIND=gpu:single:1", "SLURMD_TRES_BIND=gpu:closest"] {
        run(request).fails(1, "share");
    }
}

#[test]
fn a_pick_without_a_meeting_is_refused_where_ranks_must_or_might_share() {
    let pick = |node: &Node, env: String| {
        node.list(&env)
            .pick(&PickOptions::new())
            .map(|pick| pick.notes().iter().filter(|note| note.code() == "may-share").count())
            .map_err(|error| error.kind())
    };
    let node = Node::amd(4);
    assert_eq!(pick(&node, open_mpi_rank(0, 4)), Ok(0));
    assert_eq!(pick(&node, open_mpi_rank(0, 5)), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, open_mpi_rank(3, 4) + "|ROCR=2"), Ok(1));
    assert_eq!(pick(&node, open_mpi_rank(2, 4) + "|ROCR=0,1"), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, open_mpi_rank(3, 5) + "|ROCR=2"), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, "FLUX_TASK_LOCAL_ID=4".into()), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, "ROCR=".into()), Err(ErrorKind::Refused));
    assert_eq!(pick(&Node::mixed_nvidia(), String::new()), Err(ErrorKind::UnknownList));
    let tiled = Node::intel(2, 2);
    assert_eq!(pick(&tiled, open_mpi_rank(3, 4) + "|HIERARCHY=COMPOSITE|ZE=1.1"), Ok(1));
    assert_eq!(pick(&tiled, open_mpi_rank(3, 4) + "|HIERARCHY=COMPOSITE"), Err(ErrorKind::Refused));
}

#[test]
fn repeats_in_a_device_map_count_as_sharing_only_under_a_policy_that_keeps_them() {
    let node = Node::nvidia(4);
    let pick = |policy: &str, local_rank: usize, local_size: usize| {
        let command = format!("pick --json --meet never --devices 0,0,1,1 --policy {policy}");
        node.visdev(&command, &mpich_rank(local_rank, local_size)).finish()
    };
    for local_rank in 0..2 {
        assert_eq!(pick("spread", local_rank, 2).json()["device"]["index"], local_rank);
        pick("round-robin", local_rank, 2).fails(1, "local ranks 0 and 1 share");
        pick("spread", local_rank, 4).fails(1, "only 2 distinct devices for 4 ranks");
    }
}

#[test]
fn the_librarys_refusal_names_a_mistake_in_the_mask() {
    let node = Node::nvidia(4);
    let refusal = |mask| {
        let list = node.list(mask);
        let options = |rank| visdev::PickOptions::new().local_rank(rank).local_size(2);
        let offers = [0, 1].map(|rank| list.offer(&options(rank)).unwrap());
        let errors =
            [list.pick(&options(0).offers(offers.clone())).err(), list.plan(2, &options(0).offers(offers)).err()];
        errors.map(|error| error.unwrap().to_string().contains("CUDA has no ranges"))
    };
    assert_eq!(refusal("CUDA=1-3"), [true, true]);
    assert_eq!(refusal("CUDA=1"), [false, false]);
}

#[test]
fn a_rank_that_neither_meets_nor_claims_does_not_move_onto_the_gpu_of_a_peer() {
    for (gpus, claimed, expected) in [(4, "1", "0 - 2 3"), (4, "3", "0 1 2 -"), (5, "1", "0 4 2 3")] {
        let node = Node::nvidia(gpus);
        let _held = node.hold("", &format!("CUDA={claimed}"));
        let index = |rank: usize| {
            let outcome = node.visdev("pick --json --meet never", &mpich_rank(rank, 4)).finish();
            if outcome.status == 0 { outcome.json()["device"]["index"].to_string() } else { "-".into() }
        };
        assert_eq!([0, 1, 2, 3].map(index).join(" "), expected, "GPU {claimed} of {gpus} is claimed");
    }
}

#[test]
fn slurms_count_does_not_make_a_short_list_of_devices_private() {
    let node = Node::nvidia(8);
    let task = "SLURM_JOB_ID=1|SLURM_STEP_ID=0|SLURM_GTIDS=0,1,2,3|SLURM_LOCALID=2|SLURM_GPUS_ON_NODE=8";
    node.visdev("pick --meet never --devices 0,1", task).finish().fails(1, "cannot know which are its own");
    assert_eq!(
        node.visdev("pick --json --meet never", &format!("{task}|CUDA=4,5")).finish().json()["device"]["index"],
        4
    );
}
