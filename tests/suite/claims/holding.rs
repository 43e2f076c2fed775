//! Tests which GPUs a program claims, how long its claim lasts, and how other programs avoid claimed GPUs.

use crate::support::{
    Finish, Holder, Node, PRINT_INDEX, PROGRAM, joined_output, mpich_rank, outcome_of, start, visdev, wait_until,
};

#[test]
fn programs_and_jobs_take_free_devices() {
    let node = Node::nvidia(4);
    let ((_one, first), (_other, second)) = (node.hold("", ""), node.hold("", "PMIX_RANK=1"));
    assert_eq!([first, second], ["0", "1"]);
    assert_eq!(joined_output(node.job("", PRINT_INDEX, &[""; 2])), "2 3");
    for outcome in node.job("", PRINT_INDEX, &[""; 3]) {
        outcome.fails(1, "holds");
    }
}

#[test]
fn a_refusal_names_the_holder_and_a_claim_ends_with_its_program() {
    let node = Node::nvidia(1);
    let (holder, _) = node.hold("", "");
    node.run("", PRINT_INDEX, "").finish().fails(1, &format!("process {} holds `0000:10:00.0`", holder.0.id()));
    assert_eq!(node.run("--share", PRINT_INDEX, "").finish().ok(), "0\n");
    drop(holder);
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "0\n");
}

#[test]
fn a_process_that_is_left_behind_does_not_prolong_a_claim() {
    let node = Node::nvidia(1);
    let mut parent = start(&mut node.run("", "exec 3<&0; cat <&3 >/dev/null &", ""));
    let _keeps_the_child_alive = parent.stdin.take();
    assert_eq!(parent.wait().unwrap().code(), Some(0));
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "0\n");
}

#[test]
fn a_claim_goes_by_the_device_whatever_the_mask() {
    let node = Node::nvidia(3);
    let _held = node.hold("", "CUDA=2");
    assert_eq!(
        node.run("", PRINT_INDEX, &format!("CUDA={},{}", Node::nvidia_uuid(2), Node::nvidia_uuid(1))).finish().ok(),
        "1\n"
    );

    let node = Node::intel(2, 2);
    let _tile = node.hold("", "ZE=1");
    assert_eq!(node.run("", "echo $ZE_AFFINITY_MASK", "ZE=1,0").finish().ok(), "0\n");
    let _card = node.hold("--devices 1", "HIERARCHY=COMPOSITE");
    node.run("", PRINT_INDEX, "ZE=1,2,3").finish().fails(1, "no device is free");
}

#[test]
fn programs_that_share_do_so_evenly() {
    let node = Node::nvidia(2);
    let held = [(); 5].map(|()| node.hold("--share", ""));
    assert_eq!(held.iter().map(|(_, index)| index.as_str()).collect::<String>(), "01010");
}

#[test]
fn of_many_programs_that_start_at_once_as_many_as_fit_get_a_device() {
    let node = Node::nvidia(8);
    let mut programs = [(); 12].map(|()| Holder(start(&mut node.run("", Holder::SCRIPT, ""))));
    let mut indices: Vec<String> = programs.iter_mut().filter_map(Holder::line).collect();
    indices.sort();
    assert_eq!(indices.concat(), "01234567");
}

#[test]
fn a_program_that_may_choose_by_itself_is_not_moved() {
    let node = Node::nvidia(4);
    let _held = node.hold("", "");
    for flags in ["--bind none", "--policy kokkos"] {
        node.run(flags, PRINT_INDEX, "").finish().fails(1, "cannot move");
    }
    // Ranks that meet agree on a mask of free devices.
    assert_eq!(joined_output(node.job("--bind rank", "echo $CUDA_VISIBLE_DEVICES", &[""; 2])), "2,1 2,1");
    node.run("--bind rank --meet never", PRINT_INDEX, &mpich_rank(0, 2)).finish().fails(1, "cannot move");
}

#[test]
fn programs_inside_a_claim_divide_its_devices() {
    let node = Node::nvidia(4);
    let inner = format!("{PROGRAM} run -- sh -c");
    // The first two stay until the third has been refused.
    let script = format!(
        "mkfifo end; for nth in 1 2; do {inner} '{PRINT_INDEX} >got$0; exec cat end' $nth & done
         until [ -s got1 ] && [ -s got2 ]; do sleep 0.01; done
         {inner} '{PRINT_INDEX}'; echo $?; sort got1 got2; kill $!; : >end; wait"
    );
    assert_eq!(node.run("--devices-per-rank 2", &script, "").current_dir(node.root()).finish().ok(), "1\n0\n1\n");
}

#[test]
fn a_pick_and_a_dry_run_read_claims_but_a_plan_and_other_nodes_do_not() {
    let node = Node::nvidia(2);
    let _held = node.hold("", "");
    assert_eq!(node.visdev("pick --json", "").finish().json()["device"]["index"], 1);
    assert_contains!(node.run("--dry-run", "true", "").finish().ok(), "CUDA_VISIBLE_DEVICES=1;");
    assert_eq!(node.visdev("plan --json --ranks 2", "").finish().json()["ranks"][0]["devices"][0]["index"], 0);
    assert_eq!(Node::nvidia(2).run("", PRINT_INDEX, "").finish().ok(), "0\n");
    let file = node.write("node.json", node.visdev("capture", "").finish().ok()).path("node.json");
    assert_eq!(visdev("pick --json --node", "").arg(file).finish().json()["device"]["index"], 0);
}

#[test]
fn a_refusal_has_two_lines_and_says_what_to_do() {
    let node = Node::nvidia(8);
    let _held = [(); 8].map(|()| node.hold("", ""));
    let lone = ["", "--gpus 2", "--bind none", "--share=1", "--wait-timeout 0"]
        .map(|flags| node.run(flags, PRINT_INDEX, "").finish());
    for refusal in
        lone.into_iter().chain(node.job("", PRINT_INDEX, &[""; 2])).chain(node.job("--wait", PRINT_INDEX, &[""; 2]))
    {
        let lines: Vec<&str> = refusal.err.lines().collect();
        assert_eq!(lines.len(), 2, "{}", refusal.err);
        assert!(lines.iter().all(|line| line.len() <= 120), "{}", refusal.err);
        refusal.fails(1, "--wait");
    }
}

#[test]
fn a_limit_on_sharing_counts_ranks_and_programs() {
    let node = Node::nvidia(2);
    let _held = [(); 3].map(|()| node.hold("--share=3", ""));
    assert_eq!(joined_output(node.job("--share=3", PRINT_INDEX, &[""; 3])), "0 1 1");
    node.job("--share=3", PRINT_INDEX, &[""; 4]).remove(0).fails(1, "raise --share");
    assert_eq!(node.run("--share=2", PRINT_INDEX, "").finish().ok(), "1\n");
    let by_slurm = "SLURM_NTASKS_PER_GPU=2";
    let _fourth = node.hold("", by_slurm);
    node.run("", PRINT_INDEX, by_slurm).finish().fails(1, "no device is free");
    assert_eq!(node.run("--share", PRINT_INDEX, by_slurm).finish().ok(), "0\n");
    node.visdev("plan --ranks 5 --share=2", "").finish().fails(1, "the limit is 2");
    node.run("--share=0", PRINT_INDEX, "").finish().fails(2, "1 or more");
}

#[test]
fn a_claim_outlasts_its_programs_descriptors() {
    let node = Node::nvidia(2);
    let script = format!("exec bash -c 'exec 500>&-; {}'", Holder::SCRIPT);
    let mut holder = Holder(start(&mut node.run("", &script, "")));
    assert_eq!(holder.line().unwrap(), "0");
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "1\n");
}

#[test]
fn a_run_that_becomes_another_run_keeps_its_device() {
    let node = Node::nvidia(2);
    let _first = node.hold("", "");
    let script = format!("exec {PROGRAM} run -- sh -c '{}'", Holder::SCRIPT);
    let mut holder = Holder(start(&mut node.run("", &script, "")));
    assert_eq!(holder.line().unwrap(), "1");
    node.run("", PRINT_INDEX, "").finish().fails(1, "no device is free");
}

#[test]
fn a_zombie_holds_nothing() {
    let node = Node::nvidia(1);
    let uncollected = Holder(start(&mut node.run("", "true", "")));
    let status = format!("/proc/{}/stat", uncollected.0.id());
    wait_until(|| std::fs::read_to_string(&status).unwrap().contains(") Z ").then_some(()));
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "0\n");
}

#[test]
fn a_program_that_outlives_the_claim_around_it_keeps_its_device() {
    let node = Node::nvidia(2);
    let script = format!("exec 3<&0; {PROGRAM} run -- sh -c '{}' <&3 & wait", Holder::SCRIPT);
    let mut outer = Holder(start(&mut node.run("--gpus 2", &script, "")));
    assert_eq!(outer.line().unwrap(), "0");
    let _keeps_the_inner_program_alive = outer.0.stdin.take();
    drop(outer);
    assert_eq!(node.run("", PRINT_INDEX, "").finish().ok(), "1\n");
}

#[test]
fn a_program_inside_a_ranks_claim_is_alone_until_a_launcher_starts_it() {
    let node = Node::nvidia(8);
    let alone = format!("{PROGRAM} run --wait -- sh -c 'echo $VISDEV_INDEX $VISDEV_LOCAL_RANK'");
    assert_eq!(joined_output(node.job("--gpus 2", &alone, &[""; 2])), "0 0 2 1");
    let launched = format!(
        "for rank in 0 1; do LOCAL_RANK=$rank LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=x \
         {PROGRAM} run --meet-timeout 60 --bind rank -- printenv CUDA_VISIBLE_DEVICES 2>/dev/null & done; wait"
    );
    assert_eq!(joined_output(node.job("--gpus 2", &launched, &[""; 2])), "0,1 0,1 2,3 2,3");
}

#[test]
fn two_jobs_that_start_together_do_not_interleave() {
    let node = Node::nvidia(8);
    for _ in 0..10 {
        let rank = |position: usize| {
            let env = format!("{}|VISDEV_MEETING={}", mpich_rank(position / 2, 4), position % 2);
            Holder(start(&mut node.run("--bind rank --meet-timeout 60", Holder::SCRIPT, &env)))
        };
        let mut ranks: Vec<Holder> = (0..8).map(rank).collect();
        let indices: Vec<String> = ranks.iter_mut().map(|rank| rank.line().expect("a rank is refused")).collect();
        let mut jobs = [0, 1].map(|job| indices.iter().skip(job).step_by(2).cloned().collect::<String>());
        jobs.sort();
        assert_eq!(jobs, ["0123", "4567"]);
    }
}

#[test]
fn run_in_front_of_a_launcher_needs_a_number_of_gpus() {
    let node = Node::nvidia(4);
    let run = |flags: &str, command: &str, env: &str| {
        node.visdev(&format!("run --dry-run {flags} -- {command}"), env).finish()
    };
    for launcher in [
        "mpirun -n 4", "/opt/bin/mpiexec.hydra", "env A=1 srun", "torchrun", "flux run",
        "python3 -m torch.distributed.run",
    ] {
        run("", launcher, "").fails(1, "visdev run --gpus N --");
        for (flags, env) in [("--gpus 4", ""), ("--share", ""), ("", "SLURM_GPUS_PER_TASK=4")] {
            run(flags, launcher, env).ok();
        }
    }
    for program in ["mpirunner", "flux version", "python3 -m json.tool", "echo mpirun"] {
        run("", program, "").ok();
    }
}

#[test]
fn picks_that_meet_from_inside_and_outside_a_claim_are_refused_if_they_would_share() {
    let node = Node::nvidia(4);
    let (_outer, claim) = node.hold_and_name_claim("");
    let pick = |(rank, mask)| {
        start(&mut node.visdev("pick --meet-timeout 60", &format!("{claim}|{}|CUDA={mask}", mpich_rank(rank, 3))))
    };
    let ranks = [(0, "0"), (1, "3"), (2, "3")].map(pick);
    assert_eq!(ranks.map(|rank| outcome_of(rank).status), [1, 1, 1]);
}

#[test]
fn ranks_that_meet_from_inside_and_outside_a_claim_keep_to_their_own_side() {
    let node = Node::nvidia(4);
    let (_outer, claim) = node.hold_and_name_claim("");
    for delays in [[0, 300], [300, 0]] {
        // Rank 0 sees no GPU of the claim, so only rank 1 is inside the claim.
        let rank = |(rank, mask): (usize, &str)| {
            std::thread::sleep(std::time::Duration::from_millis(delays[rank]));
            node.hold("--meet-timeout 60", &format!("{claim}|{}|CUDA={mask}", mpich_rank(rank, 2)))
        };
        let ranks = std::thread::scope(|scope| {
            [(0, "3"), (1, "0,2")].map(|each| scope.spawn(move || rank(each))).map(|thread| thread.join().unwrap())
        });
        assert_eq!([&ranks[0].1, &ranks[1].1], ["3", "0"], "{delays:?}");
    }
}
