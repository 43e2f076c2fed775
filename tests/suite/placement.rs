//! Launchers and policies.

use visdev::{ErrorKind, List, PickOptions, Policy, Selector};

use crate::support::{Finish, Node};

fn open_mpi(rank: u32, size: u32) -> String {
    format!("OMPI_COMM_WORLD_LOCAL_RANK={rank}|OMPI_COMM_WORLD_LOCAL_SIZE={size}")
}

/// The index that each of `size` ranks gets.
fn picks(list: &List, size: u32, options: impl Fn(u32) -> PickOptions) -> Vec<u32> {
    (0..size)
        .map(|rank| list.pick(&options(rank).local_rank(rank).local_size(size)).unwrap().device().index().unwrap())
        .collect()
}

#[test]
fn every_launcher_is_known_and_the_innermost_wins() {
    let slurm = "SLURM_LOCALID=0|SLURM_GTIDS=0|SLURM_PROCID=0";
    let rows = [
        ("LOCAL_RANK=2|LOCAL_WORLD_SIZE=4|RANK=6|WORLD_SIZE=8", "torchrun 2 4 6 8"),
        (
            "OMPI_COMM_WORLD_LOCAL_RANK=2|OMPI_COMM_WORLD_LOCAL_SIZE=4|OMPI_COMM_WORLD_RANK=6|OMPI_COMM_WORLD_SIZE=8",
            "open-mpi 2 4 6 8",
        ),
        ("MVP_COMM_WORLD_LOCAL_RANK=2|MVP_COMM_WORLD_LOCAL_SIZE=4", "mvapich 2 4 - -"),
        ("FLUX_TASK_LOCAL_ID=1|FLUX_TASK_RANK=1|FLUX_JOB_SIZE=4|FLUX_JOB_NNODES=1", "flux 1 4 1 4"),
        ("MV2_COMM_WORLD_LOCAL_RANK=2|MV2_COMM_WORLD_LOCAL_SIZE=4", "mvapich2 2 4 - -"),
        (&format!("MPI_LOCALRANKID=2|MPI_LOCALNRANKS=4|PMI_RANK=6|PMI_SIZE=8|{slurm}"), "hydra 2 4 6 8"),
        ("JSM_NAMESPACE_LOCAL_RANK=2|JSM_NAMESPACE_LOCAL_SIZE=4", "jsrun 2 4 - -"),
        ("PALS_LOCAL_RANKID=2|PALS_LOCAL_SIZE=4|PALS_RANKID=6|PMI_LOCAL_RANK=2|PMI_LOCAL_SIZE=4", "pals 2 4 6 -"),
        ("PMI_LOCAL_RANK=2|PMI_LOCAL_SIZE=4", "cray-pmi 2 4 - -"),
        (&format!("FLUX_TASK_LOCAL_ID=2|FLUX_TASK_RANK=6|FLUX_JOB_SIZE=8|{slurm}"), "flux 2 - 6 8"),
        (
            "SLURM_LOCALID=2|SLURM_NODEID=2|SLURM_STEP_TASKS_PER_NODE=4(x2),3|SLURM_PROCID=10|SLURM_STEP_NUM_TASKS=11",
            "slurm 2 3 10 11",
        ),
        (&format!("{}|SLURM_LOCALID=1|SLURM_GTIDS=4,5", open_mpi(0, 1)), "slurm 1 2 - -"),
        (&format!("{}|{slurm}", open_mpi(0, 1)), "open-mpi 0 1 - -"),
        ("LOCAL_RANK=3", "- 0 - - -"),
        ("LOCAL_RANK=2|LOCAL_SIZE=4|RANK=6|WORLD_SIZE=8", "deepspeed 2 4 6 8"),
        // Slurm on a Cray.
        (
            "PALS_LOCAL_RANKID=1|PALS_RANKID=1|PMI_LOCAL_RANK=1|PMI_LOCAL_SIZE=4|PMI_RANK=1|PMI_SIZE=8|SLURM_LOCALID=1|SLURM_GTIDS=0,1,2,3",
            "cray-pmi 1 4 1 8",
        ),
        // The shell of `srun -n 6 --pty`.
        (
            "SLURM_PTY_PORT=1|SLURM_LOCALID=0|SLURM_PROCID=0|SLURM_GTIDS=0,1,2,3,4,5|SLURM_STEP_NUM_TASKS=6",
            "slurm 0 1 0 1",
        ),
        // The first of Flux's ranks, under a broker that Slurm started with others.
        ("FLUX_TASK_LOCAL_ID=0|FLUX_TASK_RANK=0|FLUX_JOB_SIZE=4|SLURM_LOCALID=0|SLURM_GTIDS=0,1", "flux 0 - 0 4"),
    ];
    let node = Node::amd(4);
    for (env, expected) in rows {
        let pick = node.list(env).pick(&PickOptions::new()).unwrap();
        let numbers = [Some(pick.local_rank()), pick.local_size(), pick.rank(), pick.size()]
            .map(|n| n.map_or("-".into(), |n| n.to_string()));
        assert_eq!(
            format!("{} {}", pick.launcher().map_or("-", |launcher| launcher.as_str()), numbers.join(" ")),
            expected
        );
        assert!(pick.notes().iter().all(|note| note.code() == "no-launcher" && pick.launcher().is_none()), "{env}");
    }
    let nested = node
        .list(&format!("{}|SLURM_LOCALID=3|SLURM_GTIDS=0,1,2,3", open_mpi(1, 2)))
        .pick(&PickOptions::new())
        .unwrap();
    assert_eq!((nested.local_rank(), nested.notes()[0].code()), (1, "launchers-disagree"));
}

#[test]
fn a_bad_variable_is_named() {
    let rows = [
        ("SLURM_LOCALID=", "SLURM_LOCALID is empty"),
        ("MPI_LOCALRANKID=one", "MPI_LOCALRANKID is `one`"),
        ("PMI_LOCAL_RANK=-1", "PMI_LOCAL_RANK"),
        ("PMI_LOCAL_RANK=99999999999", "PMI_LOCAL_RANK"),
        (&open_mpi(2, 2), "OMPI_COMM_WORLD_LOCAL_RANK is 2"),
        ("MPI_LOCALRANKID=0|PMI_RANK=4|PMI_SIZE=4", "PMI_RANK is 4"),
        ("SLURM_LOCALID=0|SLURM_NODEID=0|SLURM_STEP_TASKS_PER_NODE=x", "SLURM_STEP_TASKS_PER_NODE"),
    ];
    let node = Node::amd(2);
    for (env, words) in rows {
        node.visdev("run -- echo started", env).finish().fails(2, words);
        assert_eq!(node.list(env).pick(&PickOptions::new().local_rank(1)).unwrap().device().ordinal(), 1);
    }
}

#[test]
fn a_pick_alone_is_refused_where_ranks_must_share_or_it_would_choose_blind() {
    let pick = |node: &Node, env: String| {
        node.list(&env)
            .pick(&PickOptions::new())
            .map(|pick| pick.notes().iter().filter(|note| note.code() == "may-share").count())
            .map_err(|error| error.kind())
    };
    let node = Node::amd(4);
    assert_eq!(pick(&node, open_mpi(0, 4)), Ok(0));
    assert_eq!(pick(&node, open_mpi(0, 5)), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, open_mpi(3, 4) + "|ROCR=2"), Ok(1));
    assert_eq!(pick(&node, open_mpi(2, 4) + "|ROCR=0,1"), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, open_mpi(3, 5) + "|ROCR=2"), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, "FLUX_TASK_LOCAL_ID=4".into()), Err(ErrorKind::Refused));
    assert_eq!(pick(&node, "ROCR=".into()), Err(ErrorKind::Refused));
    assert_eq!(pick(&Node::mixed_nvidia(), String::new()), Err(ErrorKind::UnknownList));
    let tiled = Node::intel(2, 2);
    assert_eq!(pick(&tiled, open_mpi(3, 4) + "|HIERARCHY=COMPOSITE|ZE=1.1"), Ok(1));
    assert_eq!(pick(&tiled, open_mpi(3, 4) + "|HIERARCHY=COMPOSITE"), Err(ErrorKind::Refused));
}

#[test]
fn round_robin_block_and_explicit_maps() {
    let list = Node::amd(6).list("ROCR=2,3,4,5");
    let sharing = |policy| move |_| PickOptions::new().policy(policy).share(true);
    assert_eq!(picks(&list, 6, sharing(Policy::RoundRobin)), [2, 3, 4, 5, 2, 3]);
    assert_eq!(picks(&list, 8, sharing(Policy::Block)), [2, 2, 3, 3, 4, 4, 5, 5]);
    assert_eq!(picks(&list, 2, sharing(Policy::Block)), [2, 3]);
    assert_eq!(
        picks(&list, 4, |_| PickOptions::new().devices(Selector::parse_list("3-1,index:2").unwrap())),
        [5, 4, 3, 2]
    );
    let hidden = PickOptions::new().devices(["index:0".parse().unwrap()]);
    assert_eq!(list.pick(&hidden).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(
        list.pick(&PickOptions::new().policy(Policy::Block).local_rank(1)).unwrap_err().kind(),
        ErrorKind::Argument
    );
}

fn near(cpus: impl Into<String>) -> PickOptions {
    PickOptions::new().policy(Policy::Closest).cpus(cpus).share(true)
}

#[test]
fn closest_splits_shared_cpus_whatever_the_mask() {
    let node = Node::amd(4);
    let cpus = ["24-31", "72", "80-87,16", "0-4,8-10"];
    assert_eq!(picks(&node.list(""), 4, |rank| near(cpus[rank as usize])), [3, 1, 2, 0]);
    assert_eq!(picks(&node.list("ROCR=3,1,0"), 4, |rank| near(cpus[rank as usize])), [3, 1, 3, 0]);
    assert_eq!(picks(&node.list(""), 4, |_| near("4-127")), [0, 1, 2, 3]);
    assert_eq!(node.list("").pick(&near("50").local_rank(0)).unwrap().notes()[0].code(), "no-near-gpu");
    let own = node.visdev("pick --json --policy closest", "").finish().json();
    assert_eq!(
        own["device"]["index"],
        node.list("").pick(&near(visdev::affinity().unwrap())).unwrap().device().index().unwrap()
    );
}

#[test]
fn ranks_that_know_each_others_cpus_do_not_collide() {
    let list = Node::amd(4).list("");
    let sockets = ["0-15", "16-31", "0-15", "16-31"];
    assert_eq!(picks(&list, 4, |rank| near(sockets[rank as usize])), [0, 3, 0, 3]);
    assert_eq!(picks(&list, 4, |_| near(sockets.join(";"))), [0, 2, 1, 3]);
    assert_eq!(picks(&list, 4, |_| near("0;16;17;18")), [0, 2, 3, 1]);
}

#[test]
fn kokkos_chooses_as_kokkos_does() {
    let node = Node::amd(6);
    let pick = |env: &str| {
        node.list(&format!("ROCR=5,4,3,2|{env}")).pick(&PickOptions::new().policy(Policy::Kokkos).share(true))
    };
    let rows = [
        ("", 0),
        ("SLURM_LOCALID=3", 3),
        ("SLURM_LOCALID=3|KOKKOS_VISIBLE_DEVICES=2,1", 1),
        ("KOKKOS_VISIBLE_DEVICES=3 1;0|KOKKOS_DEVICE_ID=1", 1),
        ("KOKKOS_DEVICE_ID=2|KOKKOS_MAP_DEVICE_ID_BY=random", 2),
        ("FLUX_TASK_LOCAL_ID=2", 0),
        ("SLURM_LOCALID=1|PMI_LOCAL_RANK=2", 1),
        ("PALS_LOCAL_RANKID=3|PALS_LOCAL_SIZE=4", 3),
    ];
    for (env, ordinal) in rows {
        assert_eq!(pick(env).unwrap().device().ordinal(), ordinal, "{env}");
    }
    for env in
        ["KOKKOS_VISIBLE_DEVICES=", "KOKKOS_VISIBLE_DEVICES=4", "KOKKOS_DEVICE_ID=4", "KOKKOS_MAP_DEVICE_ID_BY=rank"]
    {
        assert!(pick(env).unwrap_err().to_string().contains(env.split('=').next().unwrap()), "{env}");
    }
}

#[test]
fn a_second_filter_gets_a_warning() {
    for env in ["KOKKOS_VISIBLE_DEVICES=1", "ONEAPI_DEVICE_SELECTOR=level_zero:1"] {
        assert!(Node::intel(2, 1).visdev("pick", env).finish().err.contains("warning[filters-again]"), "{env}");
    }
}

#[test]
fn a_picks_line_is_short_enough_for_slurm_to_leave_whole() {
    let slurm = "CUDA=1|ROCR=1|ZE=1|GPU_DEVICE_ORDINAL=1|NVIDIA_VISIBLE_DEVICES=all|SLURM_LOCALID=1|SLURM_GTIDS=0,1";
    let node = Node::nvidia(2);
    let line = node.visdev("pick --json --meet never", &format!("{slurm}|KOKKOS_VISIBLE_DEVICES=0")).finish().ok();
    assert!(line.len() <= 1000 && line.contains("filters-again") && line.contains("may-share"), "{line}");

    let typos: String =
        ('A'..='I').map(|letter| format!("|CUDA_VISIBLE_DEVICES{letter}=0")).collect::<Vec<_>>().concat();
    let crowded = node.visdev("pick --json --meet never", &format!("{slurm}{typos}")).finish();
    assert_eq!((crowded.out.clone() + &crowded.err).matches("misspelt-variable").count(), 9);
    assert!(crowded.out.len() <= 1000 && crowded.json()["device"]["index"] == 1);
}
