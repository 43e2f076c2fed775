//! Property tests on random jobs of real processes. No device has more programs than allowed, a job that fits starts,
//! and waiting programs start in order.

use std::collections::BTreeMap;
use std::thread::{scope, sleep};
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::support::{Holder, Node, check_property, mpich_rank, rocr_masks, signal, start, wait_until};

const CARDS: usize = 6;

#[derive(Clone, Debug)]
struct Rank {
    mask: String,
    /// In milliseconds. The longest delay misses the meeting.
    delay: u64,
    killed_after: Option<u64>,
    /// When it is stopped for a tenth of a second.
    stopped_after: Option<u64>,
}

fn jobs() -> impl Strategy<Value = (&'static str, Vec<Rank>)> {
    let flags = vec![
        "", "", "--meet never", "--policy closest", "--policy block", "--policy spread", "--devices-per-rank 2",
        "--devices 0,0", "--bind first", "--bind none",
    ];
    let sometimes = |most: u64| prop::option::weighted(0.15, 0..most);
    let rank = (rocr_masks(CARDS), select(vec![0, 0, 0, 5, 40, 140, 300]), sometimes(200), sometimes(10));
    let rank =
        rank.prop_map(|(mask, delay, killed_after, stopped_after)| Rank { mask, delay, killed_after, stopped_after });
    (select(flags), prop::collection::vec(rank, 1..5))
}

#[test]
fn no_device_has_more_programs_than_allowed() {
    let node = Node::amd(CARDS as u32);
    let started = std::cell::Cell::new(0);
    let limits = select(vec![(1, ""), (1, ""), (2, "--share=2")]);
    check_property(40, (prop::collection::vec(jobs(), 1..5), limits), |(jobs, (limit, share))| {
        let launch = |job: usize, number: usize| {
            let (flags, ranks) = &jobs[job];
            let Rank { mask, delay, killed_after, stopped_after } = &ranks[number];
            sleep(Duration::from_millis(*delay));
            // The first and the third job come to each other's meeting.
            let env = format!("{}|{mask}|VISDEV_MEETING={}", mpich_rank(number, ranks.len()), job % 2);
            let mut program =
                Holder(start(&mut node.run(&format!("--meet-timeout 0.15 {flags} {share}"), Holder::SCRIPT, &env)));
            if let Some(time) = stopped_after {
                sleep(Duration::from_millis(*time));
                signal(&program.0, "STOP");
                sleep(Duration::from_millis(100));
                signal(&program.0, "CONT");
            }
            if let Some(life) = killed_after {
                sleep(Duration::from_millis(*life));
                return None;
            }
            let indices = program.line();
            if indices.is_none() {
                let status = program.0.wait().unwrap();
                assert!(matches!(status.code(), Some(1 | 2)), "a rank has crashed: {status}");
            }
            Some((indices?, program))
        };
        let alive: Vec<(String, Holder)> = scope(|scope| {
            let places = jobs
                .iter()
                .enumerate()
                .flat_map(|(job, (_, ranks))| (0..ranks.len()).map(move |position| (job, position)));
            let threads: Vec<_> = places.map(|(job, number)| scope.spawn(move || launch(job, number))).collect();
            threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
        });
        let held: Vec<&str> = alive.iter().flat_map(|(indices, _)| indices.split(',')).collect();
        assert!(held.iter().all(|index| held.iter().filter(|other| *other == index).count() <= limit), "{held:?}");
        started.set(started.get() + alive.len());
    });
    assert!(started.get() > 80, "only {} programs started", started.get());
}

#[test]
fn a_step_that_fits_an_idle_node_starts_however_late_its_ranks_are() {
    let node = Node::intel(3, 2);
    let flags = select(vec!["", "--policy spread", "--policy closest", "--policy block"]);
    let delays = prop::collection::vec(select(vec![0, 0, 20, 150, 300]), 2..=6);
    check_property(12, (flags, delays), |(flags, delays)| {
        let launch = |rank: usize| {
            sleep(Duration::from_millis(delays[rank]));
            let env = format!("{}|HIERARCHY=COMPOSITE", mpich_rank(rank, delays.len()));
            let mut program = Holder(start(&mut node.run(
                &format!("--meet-timeout 0.05 {flags}"),
                "echo $VISDEV_KEY; exec cat",
                &env,
            )));
            (program.line().expect("a rank is refused"), program)
        };
        let ranks: Vec<(String, Holder)> = scope(|scope| {
            let threads: Vec<_> = (0..delays.len()).map(|rank| scope.spawn(move || launch(rank))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        for (position, (key, _)) in ranks.iter().enumerate() {
            assert!(ranks[..position].iter().all(|(other, _)| !visdev::keys_collide(key, other)), "{key} is shared");
        }
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Waits,
    Killed,
    Stopped,
}

/// A program in the queue, with the indices of the cards in its mask.
struct Queued {
    program: Holder,
    cards: Vec<usize>,
    count: usize,
    is_stopped: bool,
}

#[test]
fn waiters_start_in_order_and_all_start_in_the_end() {
    let node = Node::amd(CARDS as u32);
    let fates = select(vec![Fate::Waits, Fate::Waits, Fate::Waits, Fate::Waits, Fate::Killed, Fate::Stopped]);
    let waiter = (subsequence(Vec::from_iter(0..CARDS), 3..=CARDS), 1..=3usize, fates);
    check_property(
        8,
        (prop::collection::vec(waiter, 4..10), any::<prop::sample::Index>()),
        |(waiters, next_to_end)| {
            let (whole_node, _) = node.hold(&format!("--gpus {CARDS}"), "");
            let mut queued = Vec::new();
            for (cards, count, fate) in waiters {
                let mask = cards.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
                let program = node.enqueue(&format!("--gpus {count}"), &format!("ROCR={mask}"));
                if fate == Fate::Stopped {
                    stop(&program);
                }
                queued.extend((fate != Fate::Killed).then_some(Queued {
                    program,
                    cards,
                    count,
                    is_stopped: fate == Fate::Stopped,
                }));
            }
            drop(whole_node);
            while queued.iter().any(|waiter| !waiter.is_stopped) {
                let running = wait_until(|| running_once_settled(&node, &queued));
                queued.remove(running[next_to_end.index(running.len())]);
            }
            for mut waiter in queued {
                signal(&waiter.program.0, "CONT");
                assert_eq!(waiter.program.line().unwrap().split(',').count(), waiter.count);
            }
        },
    );
}

fn stop(program: &Holder) {
    signal(&program.0, "STOP");
    let status = format!("/proc/{}/stat", program.0.id());
    wait_until(|| std::fs::read_to_string(&status).unwrap().contains(") T ").then_some(()));
}

/// Checks one `visdev status`, and returns the positions of the running programs. `None` while the first waiter could
/// still start.
fn running_once_settled(node: &Node, queued: &[Queued]) -> Option<Vec<usize>> {
    let mut holders = BTreeMap::new();
    for (card, device) in node.status("")["devices"].as_array().unwrap().iter().enumerate() {
        for process in device["processes"].as_array().unwrap() {
            let position = queued.iter().position(|waiter| process["pid"] == waiter.program.0.id()).unwrap();
            assert_eq!(holders.insert(card, position), None, "card {card} is shared");
        }
    }
    let is_running = |position: &usize| holders.values().any(|holder| holder == position);
    let waiting: Vec<usize> =
        (0..queued.len()).filter(|position| !is_running(position) && !queued[*position].is_stopped).collect();
    for (card, &holder) in &holders {
        let passed = waiting.iter().find(|&&earlier| earlier < holder && queued[earlier].cards.contains(card));
        assert_eq!(passed, None, "waiter {holder} has taken card {card} from an earlier one");
    }
    let could_start =
        |waiter: &Queued| waiter.cards.iter().filter(|card| !holders.contains_key(card)).count() >= waiter.count;
    (!waiting.first().is_some_and(|&first| could_start(&queued[first])))
        .then(|| (0..queued.len()).filter(is_running).collect())
}
