//! Property tests of plans on random nodes, masks and CPU bindings. A plan must be optimal, and must not depend on how
//! the ranks learn of each other.

use std::cell::Cell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::Value;
use visdev::{List, NodeFile, PickOptions, Policy, Query};

use crate::builder::machine::{Machine, NumaNode};
use crate::support::{Finish, Node, a100, check_property, pci_function, picks_after_exchange, rocr_masks};

const NUMA_NODES: usize = 4;

/// NUMA node N has the CPUs 8N to 8N + 7.
#[derive(Debug)]
struct Job {
    /// The NUMA node of each card.
    homes: Vec<usize>,
    /// Between two different NUMA nodes, by the sum of their numbers.
    distances: Vec<u32>,
    /// The cards in each rank's mask, and its one CPU.
    ranks: Vec<(Vec<usize>, usize)>,
    policy: Policy,
}

fn jobs() -> impl Strategy<Value = Job> {
    let policies = vec![Policy::Closest, Policy::Closest, Policy::RoundRobin, Policy::Block, Policy::Spread];
    (1..6usize).prop_flat_map(move |cards| {
        let mask = prop::sample::subsequence((0..cards).collect::<Vec<_>>(), 1..=cards).prop_shuffle();
        let (homes, distances) = (prop::collection::vec(0..NUMA_NODES, cards), prop::collection::vec(11..40u32, 6));
        (
            homes,
            distances,
            prop::collection::vec((mask, 0..8 * NUMA_NODES), 1..7),
            prop::sample::select(policies.clone()),
        )
            .prop_map(|(homes, distances, ranks, policy)| Job { homes, distances, ranks, policy })
    })
}

impl Job {
    fn distance(&self, from: usize, to: usize) -> u32 {
        if from == to { 10 } else { self.distances[from + to] }
    }

    fn node(&self) -> NodeFile {
        let numa = |node| NumaNode { node, cpus: format!("{}-{}", 8 * node, 8 * node + 7), ..NumaNode::default() };
        let card = |(&home, card): (&usize, u32)| {
            a100(card, pci_function(&format!("pci0000:00/{}", Node::pci(card)), home as i32))
        };
        let node = Node::from_machine(&Machine {
            devices: self.homes.iter().zip(0..).map(card).collect(),
            numa: (0..NUMA_NODES as i32).map(numa).collect(),
            ..Machine::default()
        });
        for from in 0..NUMA_NODES {
            let row: Vec<String> = (0..NUMA_NODES).map(|to| self.distance(from, to).to_string()).collect();
            node.write(&format!("sys/devices/system/node/node{from}/distance"), row.join(" "));
        }
        node.query("").capture().unwrap()
    }

    fn lists(&self) -> Vec<List> {
        let node = self.node();
        let list = |(mask, _): &(Vec<usize>, usize)| {
            let mask = mask.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            Query::new().node(node.clone()).env([("CUDA_VISIBLE_DEVICES", mask)]).run().unwrap()
        };
        self.ranks.iter().map(list).collect()
    }

    fn options(&self, rank: usize) -> PickOptions {
        PickOptions::new().policy(self.policy).cpus(self.ranks[rank].1.to_string())
    }

    /// Scores an assignment of cards to ranks. Lower is better. The score is the cards' loads, highest first, and then
    /// the total NUMA distance if the policy is `closest`.
    fn score(&self, cards: &[usize]) -> (Vec<usize>, u32) {
        let mut loads: Vec<usize> =
            (0..self.homes.len()).map(|card| cards.iter().filter(|&&taken| taken == card).count()).collect();
        loads.sort_by(|a, b| b.cmp(a));
        let distances = cards.iter().zip(&self.ranks).map(|(&card, (_, cpu))| self.distance(cpu / 8, self.homes[card]));
        (loads, if self.policy == Policy::Closest { distances.sum() } else { 0 })
    }

    fn best_of_all(&self, taken: &[usize]) -> (Vec<usize>, u32) {
        match self.ranks.get(taken.len()) {
            Some((mask, _)) => mask.iter().map(|&card| self.best_of_all(&[taken, &[card]].concat())).min().unwrap(),
            None => self.score(taken),
        }
    }
}

#[test]
fn a_plan_is_as_good_as_the_best_of_all_assignments() {
    check_property(400, jobs(), |job| {
        let (lists, best) = (job.lists(), job.best_of_all(&[]));
        // Each rank works the plan out by itself, so a score this good also shows that all agree.
        let picks: Vec<_> =
            picks_after_exchange(&lists, |rank| job.options(rank).share(true)).into_iter().flatten().collect();
        let cards: Vec<usize> = picks.iter().map(|pick| pick.device().index().unwrap() as usize).collect();
        assert_eq!((cards.len(), job.score(&cards)), (lists.len(), best.clone()));

        for ((pick, list), (_, cpu)) in picks.iter().zip(&lists).zip(&job.ranks) {
            assert_eq!(&list[pick.device().ordinal()], pick.device());
            assert_eq!((pick.cpus(), pick.memory()), (Some(&*cpu.to_string()), &[*cpu as u32 / 8][..]));
        }
        for (rank, pick) in picks_after_exchange(&lists, |rank| job.options(rank)).into_iter().enumerate() {
            let index = pick.ok().map(|pick| pick.device().index().unwrap() as usize);
            assert_eq!(index, (best.0[0] == 1).then_some(cards[rank]), "without sharing");
        }
    });
}

#[test]
fn ranks_with_one_mask_get_the_same_with_and_without_exchanging_offers() {
    check_property(300, (jobs(), 1..3u32), |(mut job, count)| {
        let mask = job.ranks[0].0.clone();
        job.ranks.iter_mut().for_each(|rank| rank.0.clone_from(&mask));
        let (lists, count) = (job.lists(), count.min(mask.len() as u32));
        let all_cpus: Vec<String> = job.ranks.iter().map(|(_, cpu)| cpu.to_string()).collect();
        let options = |rank| job.options(rank).share(true).devices_per_rank(count);
        let plan = lists[0].plan(lists.len() as u32, &options(0).cpus(all_cpus.join(";"))).unwrap();

        let mut loads = vec![0; mask.len()];
        for (rank, (met, planned)) in picks_after_exchange(&lists, options).into_iter().zip(plan.picks()).enumerate() {
            let alone = options(rank).cpus(all_cpus.join(";")).local_rank(rank as u32).local_size(lists.len() as u32);
            let met = met.unwrap();
            assert_eq!((met.devices(), met.cpus()), (planned.devices(), planned.cpus()));
            assert_eq!(lists[rank].pick(&alone).unwrap().devices(), planned.devices());
            let ordinals: BTreeSet<usize> = met.devices().iter().map(|device| device.ordinal()).collect();
            assert_eq!(ordinals.len(), count as usize);
            ordinals.into_iter().for_each(|ordinal| loads[ordinal] += 1);
        }
        assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1, "{loads:?}");
    });
}

const CARDS: usize = 6;

#[test]
fn ranks_that_meet_get_what_the_plan_shows() {
    let checked = Cell::new(0);
    let node = Node::amd(CARDS as u32).with_nics(3);
    let policies = select(vec!["", "--policy round-robin", "--policy closest", "--policy block", "--policy spread"]);
    let others =
        subsequence(vec!["--share", "--devices-per-rank 2", "--bind first", "--no-smt", "--cores-per-rank 3"], 0..=3);
    let cpus = prop::option::of(prop::collection::vec(select(vec!["0-3", "4-7", "16-31", "32-35", "0-63"]), 5));
    check_property(
        60,
        (rocr_masks(CARDS), 1..6usize, policies, others, cpus),
        |(mask, ranks, policy, others, cpus)| {
            let cpus = cpus.map_or(String::new(), |lists| format!("--cpus {}", lists[..ranks].join(";")));
            let flags = format!("{policy} {} {cpus}", others.join(" "));
            let plan = node.visdev(&format!("plan --json --ranks {ranks} {flags}"), &mask).finish();
            let script = "echo $VISDEV_INDEX $VISDEV_CPUS $VISDEV_NUMA $VISDEV_NIC";
            let job = node.job(&format!("--nic {flags}"), script, &vec![&mask; ranks]);
            for rank in &job {
                assert_eq!(rank.status, plan.status, "{}", rank.err);
            }
            if plan.status != 0 {
                return;
            }
            checked.set(checked.get() + 1);
            let list = |items: Vec<&Value>| items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
            for (planned, rank) in plan.json()["ranks"].as_array().unwrap().iter().zip(job) {
                let items = |field: &str| planned[field].as_array().unwrap().iter();
                let indices = list(items("devices").map(|device| &device["index"]).collect());
                let (memory, nics) = (list(items("memory").collect()), list(items("nics").collect()));
                assert_eq!(rank.ok(), format!("{indices} {} {memory} {nics}\n", planned["cpus"]).replace('"', ""));
            }
        },
    );
    assert_ne!(checked.get(), 0, "every random job was refused");
}
