//! Tests that a pick inside a program that `visdev run` has started agrees with what `run` chose.

use visdev::{List, Pick, PickOptions, Policy};

use crate::support::{Finish, Node, Outcome, PROGRAM, joined_output, mpich_rank, picks_after_exchange};

/// The environment that `run` gave its program, in the form that `Node::list` takes.
fn environment(outcome: Outcome) -> String {
    outcome.ok().lines().filter(|line| !line.starts_with("LD_PRELOAD=")).collect::<Vec<_>>().join("|")
}

fn after_job(node: &Node, flags: &str, envs: &[&str]) -> Vec<String> {
    node.job(flags, "env", envs).into_iter().map(environment).collect()
}

fn variable<'a>(env: &'a str, name: &str) -> &'a str {
    env.split('|').find_map(|entry| entry.strip_prefix(name)?.strip_prefix('=')).unwrap()
}

fn indices(pick: &Pick) -> String {
    pick.devices().iter().map(|device| device.index().unwrap().to_string()).collect::<Vec<_>>().join(",")
}

#[test]
fn a_rank_that_run_placed_keeps_its_devices_and_cpus() {
    let node = Node::named("dgx1-v100");
    let rows = [
        ("--bind first", 4),
        ("--bind none --devices 3-0", 4),
        ("--bind rank --policy spread", 4),
        ("--devices-per-rank 2 --no-smt", 4),
        ("--bind first --share --devices 5,6", 5),
        ("--share --devices 2 --cores-per-rank 1", 3),
    ];
    for (flags, ranks) in rows {
        let envs = after_job(&node, flags, &vec![""; ranks]);
        let lists: Vec<List> = envs.iter().map(|env| node.list(env)).collect();
        let exchanged = picks_after_exchange(&lists, |_| PickOptions::new().local_size(ranks as u32));
        for ((env, list), exchanged) in envs.iter().zip(&lists).zip(exchanged) {
            for pick in [list.pick(&PickOptions::new()).unwrap(), exchanged.unwrap()] {
                let memory: Vec<String> = pick.memory().iter().map(u32::to_string).collect();
                let got = [indices(&pick), pick.cpus().unwrap().into(), memory.join(",")];
                assert_eq!(
                    got,
                    ["VISDEV_INDEX", "VISDEV_CPUS", "VISDEV_NUMA"].map(|name| variable(env, name)),
                    "{flags}"
                );
            }
        }
    }
}

#[test]
fn the_tools_pick_agrees_too() {
    let script = format!("'{PROGRAM}' pick | grep -o 'index [0-9]*'");
    assert_eq!(joined_output(Node::nvidia(4).job("--bind first", &script, &[""; 3])), "index 0 index 1 index 2");
}

#[test]
fn a_group_of_some_ranks_keeps_runs_devices() {
    let node = Node::nvidia(4);
    let envs = after_job(&node, "--bind none --devices 3-0", &[""; 4]);
    let picks = picks_after_exchange(&[node.list(&envs[2]), node.list(&envs[3])], |_| PickOptions::new().local_size(2));
    assert_eq!(picks.iter().map(|pick| indices(pick.as_ref().unwrap())).collect::<Vec<_>>(), ["1", "0"]);
}

#[test]
fn a_rank_that_run_gave_no_device_gets_none() {
    let node = Node::nvidia(1);
    let list = node.list(&environment(node.run("--devices-per-rank 0", "env", "").finish()));
    assert_eq!(list.pick(&PickOptions::new()).unwrap().ordinal(), None);
}

#[test]
fn the_callers_own_devices_or_policy_come_first() {
    let node = Node::nvidia(4);
    let list = node.list(&after_job(&node, "--bind none --devices 3-0", &[""; 2])[0]);
    let options = [
        PickOptions::new(),
        PickOptions::new().policy(Policy::RoundRobin),
        PickOptions::new().devices([1.into(), 2.into()]),
    ];
    assert_eq!(options.map(|options| indices(&list.pick(&options).unwrap())), ["3", "0", "1"]);
}

#[test]
fn ranks_divide_the_devices_of_a_run_in_front_of_their_launcher() {
    let node = Node::nvidia(8);
    for bind in ["only", "none"] {
        let outer =
            environment(node.run(&format!("--bind {bind} --devices 6,4 --devices-per-rank 2"), "env", "").finish());
        let pick = |rank, size| node.list(&format!("{outer}|{}", mpich_rank(rank, size))).pick(&PickOptions::new());
        assert_eq!([0, 1].map(|rank| indices(&pick(rank, 2).unwrap())), ["6", "4"], "{bind}");
        let refusal = pick(0, 3).unwrap_err().to_string();
        assert_contains!(refusal, "3 ranks would share the 2 devices that `visdev run` gave");
    }
}

#[test]
fn an_inner_launcher_with_the_outer_numbers_divides_the_ranks_devices() {
    let node = Node::nvidia(4);
    let outer = &after_job(&node, "--devices-per-rank 2", &[""; 2])[1];
    let by_torchrun =
        |rank: u32| node.list(&format!("{outer}|LOCAL_RANK={rank}|LOCAL_WORLD_SIZE=2")).pick(&PickOptions::new());
    assert_eq!([0, 1].map(|rank| indices(&by_torchrun(rank).unwrap())), ["2", "3"]);
    let by_pool = |rank: u32| node.list(outer).pick(&PickOptions::new().local_rank(rank).local_size(2));
    assert_eq!([0, 1].map(|rank| indices(&by_pool(rank).unwrap())), ["2", "3"]);
}

#[test]
fn keys_that_are_not_visible_are_ignored() {
    let node = Node::nvidia(4);
    let pick = |keys: &str| {
        let env = format!("{}|VISDEV_LOCAL_RANK=1|VISDEV_LOCAL_SIZE=2|VISDEV_KEY={keys}", mpich_rank(1, 2));
        indices(&node.list(&env).pick(&PickOptions::new()).unwrap())
    };
    assert_eq!(
        ["0000:99:00.0", "nonsense,,", "0000:99:00.0,0000:13:00.0", "0000:13:00.0,0000:13:00.0"].map(pick),
        ["1", "1", "3", "3"]
    );
}

#[test]
fn a_plan_without_offers_ignores_runs_choice() {
    let node = Node::nvidia(2);
    let list = node.list(&environment(node.run("--bind none --devices 1", "env", "").finish()));
    assert_eq!(list.plan(2, &PickOptions::new()).unwrap().topology_string(&[2]).unwrap(), ",topo=2,order=0:1");
}

#[test]
fn ranks_that_outnumber_runs_devices_are_refused_however_they_are_numbered() {
    let node = Node::nvidia(4);
    let outer = environment(node.run("--bind first", "env", "").finish());
    let list = node.list(&format!("{outer}|{}", mpich_rank(1, 4)));
    let by_itself = PickOptions::new().local_rank(0).local_size(1);
    let over_comm_self = by_itself.clone().offers([list.offer(&by_itself).unwrap()]);
    for options in [PickOptions::new().local_rank(1).local_size(4), over_comm_self] {
        assert_contains!(list.pick(&options).unwrap_err().to_string(), "that `visdev run` gave their launcher");
    }
}

#[test]
fn a_program_that_numbers_its_own_workers_does_not_put_them_all_on_its_one_device() {
    let node = Node::nvidia(4);
    let list = node.list(&environment(node.run("--bind none", "env", "").finish()));
    let picks = [0, 1, 2, 3].map(|worker| indices(&list.pick(&PickOptions::new().local_rank(worker)).unwrap()));
    assert_eq!(picks, ["0", "1", "2", "3"]);
}

#[test]
fn an_inner_launcher_divides_the_devices_of_a_rank_that_options_have_numbered() {
    let node = Node::nvidia(4);
    let outer = environment(node.run("--local-rank 1 --local-size 2 --gpus 2", "env", "").finish());
    let by_torchrun =
        |rank: u32| node.list(&format!("{outer}|LOCAL_RANK={rank}|LOCAL_WORLD_SIZE=2")).pick(&PickOptions::new());
    assert_eq!([0, 1].map(|rank| indices(&by_torchrun(rank).unwrap())), ["2", "3"]);
}

#[test]
fn a_rank_keeps_runs_devices_if_options_have_repeated_its_launchers_numbers() {
    let node = Node::nvidia(4);
    let rank = "MPI_LOCALRANKID=1|MPI_LOCALNRANKS=2";
    let inside = environment(node.run("--local-rank 1 --local-size 2 --meet never --gpus 2", "env", rank).finish());
    assert_eq!(indices(&node.list(&inside).pick(&PickOptions::new()).unwrap()), "2,3");
}

#[test]
fn runs_cpus_are_ignored_if_the_program_may_not_use_them() {
    let node = Node::nvidia(2);
    let cpus = |env: &str| {
        let list = node.list(&format!("VISDEV_KEY={}|{env}", Node::pci(0)));
        list.pick(&PickOptions::new()).unwrap().cpus().unwrap().to_owned()
    };
    assert_eq!(cpus("VISDEV_CPUS=2-3"), "2-3");
    assert_eq!(cpus("VISDEV_CPUS=900-903"), cpus(""));
}
