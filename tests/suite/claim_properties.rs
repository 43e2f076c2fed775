//! Seeded jobs of real processes: no two live programs have one device, and `run` does what `plan` shows.

use std::collections::BTreeSet;
use std::thread::{scope, sleep};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;

use crate::support::{Finish, Holder, Node, for_some, hydra, start};

const CARDS: usize = 6;

fn masks() -> impl Strategy<Value = String> + Clone {
    let cards: Vec<String> = (0..CARDS).map(|card| card.to_string()).collect();
    subsequence(cards, 1..=CARDS).prop_shuffle().prop_map(|cards| format!("ROCR={}", cards.join(",")))
}

#[derive(Clone, Debug)]
struct Rank {
    mask: String,
    /// In milliseconds. The longest delay misses the meeting.
    delay: u64,
    killed_after: Option<u64>,
}

fn jobs() -> impl Strategy<Value = (&'static str, Vec<Rank>)> {
    let flags = vec![
        "", "", "--meet never", "--policy closest", "--policy block", "--policy spread", "--devices-per-rank 2",
        "--devices 0,0", "--bind first", "--bind none",
    ];
    let rank = (masks(), select(vec![0, 0, 0, 5, 40, 140, 300]), prop::option::weighted(0.15, 0..200u64));
    let rank = rank.prop_map(|(mask, delay, killed_after)| Rank { mask, delay, killed_after });
    (select(flags), prop::collection::vec(rank, 1..5))
}

#[test]
fn no_two_live_programs_have_one_device() {
    let node = Node::amd(CARDS as u32);
    let started = std::cell::Cell::new(0);
    for_some(40, prop::collection::vec(jobs(), 1..4), |jobs| {
        let launch = |job: usize, number: usize| {
            let (flags, ranks) = &jobs[job];
            let Rank { mask, delay, killed_after } = &ranks[number];
            sleep(Duration::from_millis(*delay));
            // The first and the third job come to each other's meeting.
            let env = format!("{}|{mask}|VISDEV_MEETING={}", hydra(number, ranks.len()), job % 2);
            let mut program =
                Holder(start(&mut node.run(&format!("--meet-timeout 0.15 {flags}"), Holder::SCRIPT, &env)));
            if let Some(life) = killed_after {
                sleep(Duration::from_millis(*life));
                return None;
            }
            let indices = program.line();
            if indices.is_none() {
                assert!(matches!(program.0.wait().unwrap().code(), Some(1 | 2)), "a rank has crashed");
            }
            Some((indices?, program))
        };
        let alive: Vec<(String, Holder)> = scope(|scope| {
            let places =
                jobs.iter().enumerate().flat_map(|(job, (_, ranks))| (0..ranks.len()).map(move |at| (job, at)));
            let threads: Vec<_> = places.map(|(job, number)| scope.spawn(move || launch(job, number))).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        let held: Vec<&str> = alive.iter().flat_map(|(indices, _)| indices.split(',')).collect();
        assert_eq!(BTreeSet::from_iter(&held).len(), held.len(), "{held:?}");
        started.set(started.get() + alive.len());
    });
    assert!(started.get() > 80, "only {} programs started", started.get());
}

#[test]
fn ranks_that_meet_get_what_the_plan_shows() {
    let node = Node::amd(CARDS as u32).with_nics(3);
    let policies = select(vec!["", "--policy round-robin", "--policy closest", "--policy block", "--policy spread"]);
    let others =
        subsequence(vec!["--share", "--devices-per-rank 2", "--bind first", "--no-smt", "--cores-per-rank 3"], 0..=3);
    let cpus = prop::option::of(prop::collection::vec(select(vec!["0-3", "4-7", "16-31", "32-35", "0-63"]), 5));
    for_some(60, (masks(), 1..6usize, policies, others, cpus), |(mask, ranks, policy, others, cpus)| {
        let cpus = cpus.map_or(String::new(), |lists| format!("--cpus {}", lists[..ranks].join(";")));
        let flags = format!("{policy} {} {cpus}", others.join(" "));
        let plan = node.visdev(&format!("plan --json --ranks {ranks} {flags}"), &mask).finish();
        let script = "echo $VISDEV_INDEX $VISDEV_CPUS $VISDEV_NUMA $VISDEV_NIC";
        let job = node.job(&format!("--nic {flags}"), script, &vec![&mask; ranks]);
        assert!(job.iter().all(|rank| rank.status == plan.status), "{}", job[0].err);
        if plan.status != 0 {
            return;
        }
        let list = |items: Vec<&Value>| items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        for (planned, rank) in plan.json()["ranks"].as_array().unwrap().iter().zip(job) {
            let items = |field: &str| planned[field].as_array().unwrap().iter();
            let indices = list(items("devices").map(|device| &device["index"]).collect());
            let (memory, nics) = (list(items("memory").collect()), list(items("nics").collect()));
            assert_eq!(rank.ok(), format!("{indices} {} {memory} {nics}\n", planned["cpus"]).replace('"', ""));
        }
    });
}
