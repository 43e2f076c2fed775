//! Tests how a rank learns its local rank and size from the variables of Open MPI, Slurm and the other launchers.

use visdev::PickOptions;

use crate::support::{Finish, Node, open_mpi_rank};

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
        (&format!("{}|SLURM_LOCALID=1|SLURM_GTIDS=4,5", open_mpi_rank(0, 1)), "slurm 1 2 - -"),
        (&format!("{}|{slurm}", open_mpi_rank(0, 1)), "open-mpi 0 1 - -"),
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
        for note in pick.notes() {
            assert_eq!(note.code(), "no-launcher", "{env}");
            assert_eq!(pick.launcher(), None, "{env}");
        }
    }
    let nested = node
        .list(&format!("{}|SLURM_LOCALID=3|SLURM_GTIDS=0,1,2,3", open_mpi_rank(1, 2)))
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
        (&open_mpi_rank(2, 2), "OMPI_COMM_WORLD_LOCAL_RANK is 2"),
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
fn a_picks_line_is_short_enough_for_slurm_to_leave_whole() {
    let slurm = "CUDA=1|ROCR=1|ZE=1|GPU_DEVICE_ORDINAL=1|NVIDIA_VISIBLE_DEVICES=all|SLURM_LOCALID=1|SLURM_GTIDS=0,1";
    let node = Node::nvidia(2);
    let line = node.visdev("pick --json --meet never", &format!("{slurm}|KOKKOS_VISIBLE_DEVICES=0")).finish().ok();
    assert!(line.len() <= 1000, "{line}");
    assert_contains!(line, "filters-again");
    assert_contains!(line, "may-share");

    let typos: String =
        ('A'..='I').map(|letter| format!("|CUDA_VISIBLE_DEVICES{letter}=0")).collect::<Vec<_>>().concat();
    let crowded = node.visdev("pick --json --meet never", &format!("{slurm}{typos}")).finish();
    assert_eq!((crowded.out.clone() + &crowded.err).matches("misspelt-variable").count(), 9);
    assert!(crowded.out.len() <= 1000, "{}", crowded.out);
    assert_eq!(crowded.json()["device"]["index"], 1);
}
