//! Tests the plan of ranks that have exchanged their offers, as the ranks of an MPI program do. An offer is a string
//! that tells the other ranks which GPUs a rank sees.

use proptest::prelude::*;
use visdev::{Bind, ErrorKind, List, PickOptions, Plan, Policy, Result};

use crate::support::{KFD_NODES, Node, check_property, mpich_rank, outcome_of, picks_after_exchange};

/// Each rank's plan. The ranks have the numbers 10, 11 and so on in their communicator.
fn plans(lists: &[List], options: &PickOptions) -> Vec<Result<Plan>> {
    let size = lists.len() as u32;
    let options = |rank: usize| options.clone().local_rank(rank as u32).local_size(size).comm_rank(10 + rank as u32);
    let offer =
        |(rank, list): (usize, &List)| list.offer(&options(rank)).unwrap_or_else(|reason| format!("failed: {reason}"));
    let offers: Vec<String> = lists.iter().enumerate().map(offer).collect();
    lists.iter().enumerate().map(|(rank, list)| list.plan(size, &options(rank).offers(&offers))).collect()
}

fn plans_under(node: &Node, envs: &[&str], options: &PickOptions) -> Vec<Plan> {
    let lists: Vec<List> = envs.iter().map(|env| node.list(env)).collect();
    plans(&lists, options).into_iter().map(Result::unwrap).collect()
}

fn links(plan: &Plan, from: usize) -> String {
    let link = |to| plan.link(from, to).map_or("-", |link| link.as_str());
    (0..plan.picks().len()).map(link).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_neighbour_has_its_ordinal_in_the_callers_list_or_none() {
    let node = Node::named("mi250x-8");
    let first_device = PickOptions::new().devices([0.into()]);
    let all = node.list("");
    for (rank, plan) in
        plans_under(&node, &["ROCR=0,1", "ROCR=1,2", "ROCR=2,3", "ROCR=3,0"], &first_device).iter().enumerate()
    {
        let of = |offset: usize| plan.find(10 + ((rank + offset) % 4) as u32).unwrap();
        assert_eq!([0, 1, 2, 3].map(|offset| of(offset).ordinal()), [Some(0), Some(1), None, None]);
        let (hidden, real) = (of(3).device(), &all[(rank + 3) % 4]);
        assert!(hidden.is_hidden(), "{hidden:?}");
        assert_eq!(
            (hidden.index(), hidden.key(), hidden.pci(), hidden.uuid(), hidden.numa()),
            (real.index(), real.key(), real.pci(), real.uuid(), real.numa())
        );
        assert_eq!(serde_json::to_value(hidden).unwrap()["ordinal"], serde_json::Value::Null);
        assert_eq!(all.bind(of(3), Bind::Only).unwrap_err().kind(), ErrorKind::Argument);
        assert_eq!([9, 14].map(|elsewhere| plan.find(elsewhere).is_none()), [true; 2]);
    }
}

#[test]
fn a_hidden_part_keeps_its_identity() {
    for (node, envs) in [(Node::intel(1, 2), ["ZE=0", "ZE=1"]), (Node::partitioned_amd(), ["ROCR=0", "ROCR=1"])] {
        let plans = plans_under(&node, &envs, &PickOptions::new());
        let (seen_by_other, own) = (plans[0].picks()[1].device(), plans[1].picks()[1].device());
        assert_eq!((seen_by_other.part(), seen_by_other.key(), seen_by_other.uuid()), (Some(1), own.key(), own.uuid()));
        assert_eq!(plans[0].topology_string(&[2]).unwrap(), ",topo=2,order=0.0:0.1");
    }
}

#[test]
fn two_placements_have_two_strings() {
    let node = Node::named("dgx1-v100");
    let string = |envs: [&str; 4]| plans_under(&node, &envs, &PickOptions::new())[2].topology_string(&[1, 1, 1, 4]);
    assert_eq!(string(["CUDA=0", "CUDA=1", "CUDA=2", "CUDA=3"]).unwrap(), ",topo=1x1x1x4,order=0:1:2:3");
    assert_eq!(string([""; 4]).unwrap(), ",topo=1x1x1x4,order=0:1:2:3");
    assert_eq!(string(["CUDA=0", "CUDA=5", "CUDA=3", "CUDA=6"]).unwrap(), ",topo=1x1x1x4,order=0:5:3:6");
    let crowded = node.list("").plan(64, &PickOptions::new().share(true)).unwrap().topology_string(&[64]).unwrap();
    assert_starts_with!(crowded, ",topo=64,order=h", "a long order is hashed: {crowded}");
}

#[test]
fn sharers_count_the_ranks_on_a_device() {
    let sharers = |plan: &Plan| plan.picks().iter().map(|pick| pick.sharers()).collect::<Vec<_>>();
    let (node, share) = (Node::amd(2), PickOptions::new().share(true));
    assert_eq!(sharers(&plans_under(&node, &[""; 3], &share)[0]), [Some(2), Some(1), Some(2)]);
    let card_and_tiles = plans_under(&Node::intel(1, 2), &["HIERARCHY=COMPOSITE", "ZE=0", "ZE=1"], &share);
    assert_eq!(sharers(&card_and_tiles[1]), [Some(3), Some(2), Some(2)]);
    assert_eq!(links(&card_and_tiles[1], 1), "same same PIX");

    // A rank that picks alone knows its sharers only if it can assume what the others see.
    assert_eq!(node.list(&mpich_rank(0, 3)).pick(&share).unwrap().sharers(), Some(2));
    assert_eq!(node.list(&format!("{}|ROCR=1", mpich_rank(0, 2))).pick(&share).unwrap().sharers(), None);
}

#[test]
fn a_link_is_known_even_if_a_mask_hides_its_ends() {
    let node = Node::amd(4).with_a_link();
    let plan = &plans_under(&node, &["ROCR=0", "ROCR=1", "ROCR=3", "ROCR=2"], &PickOptions::new())[0];
    assert_eq!([links(plan, 0), links(plan, 1)], ["same PIX SYS SYS", "PIX same xgmi SYS"]);
    assert_eq!((plan.link(0, 4), plan.link(4, 0)), (None, None));
}

#[test]
fn a_link_to_a_gpu_that_a_cgroup_denies_is_known_from_the_callers_end() {
    // As under Slurm's ConstrainDevices, each rank can read only its own GPU's files.
    let confined_to = |own: u32| {
        let node = Node::amd(4).with_a_link();
        for kfd_node in (1..=4).filter(|&kfd_node| kfd_node != own + 1) {
            node.remove(&format!("dev/dri/renderD{}", 127 + kfd_node));
            node.remove(&format!("{}/{kfd_node}/io_links", KFD_NODES));
        }
        node
    };
    let nodes = [1, 3, 0].map(confined_to);
    let plans = plans(&nodes.each_ref().map(|node| node.list("")), &PickOptions::new());
    let plan = plans[0].as_ref().unwrap();
    assert_eq!([links(plan, 0), links(plan, 1)], ["same xgmi PIX", "xgmi same SYS"]);
}

#[test]
fn a_rank_with_no_device_has_no_link_and_no_part_in_the_string() {
    let node = Node::amd(2);
    let options = |rank: u32| PickOptions::new().local_rank(rank).devices_per_rank(rank.min(1));
    let list = node.list("");
    let offers = [0, 1, 2].map(|rank| list.offer(&options(rank)).unwrap());
    let plan = list.plan(3, &options(0).offers(offers)).unwrap();
    let own = plan.find(0).unwrap();
    assert_eq!((own.ordinal(), own.sharers(), links(&plan, 0)), (None, None, "- - -".into()));
    assert_eq!(plan.topology_string(&[3]).unwrap(), ",topo=3,order=1:0");
}

#[test]
fn every_rank_hears_which_rank_failed_and_why() {
    let node = Node::amd(2);
    let outcomes = plans(&["", "ROCR=77", ""].map(|env| node.list(env)), &PickOptions::new());
    let messages: Vec<String> = outcomes.into_iter().map(|outcome| outcome.unwrap_err().to_string()).collect();
    assert_starts_with!(messages[0], "local rank 1 got no device on ");
    assert_contains!(messages[0], "77");
    assert_eq!(messages[1..], [messages[0].clone(), messages[0].clone()]);
}

#[test]
fn bound_ranks_get_near_gpus_unless_their_group_is_only_a_part_of_the_node() {
    let node = Node::named("polaris-a100");
    let indices = |launched: &[usize]| {
        let lists: Vec<List> = launched.iter().map(|&rank| node.list(&mpich_rank(rank, 4))).collect();
        let options = |position: usize| {
            PickOptions::new().local_size(lists.len() as u32).cpus((8 * launched[position]).to_string())
        };
        let picks = picks_after_exchange(&lists, options);
        picks.into_iter().map(|pick| pick.unwrap().device().index().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(indices(&[0, 1, 2, 3]), [3, 2, 1, 0]);
    // Near GPUs would be 3 and 2, which the other group might take by its numbers.
    assert_eq!(indices(&[0, 1]), [0, 1]);
}

/// One set of options, in the tool's form and in the library's.
#[derive(Clone, Debug)]
struct Options {
    policy: Option<Policy>,
    bind: Bind,
    share: bool,
    devices_per_rank: Option<u32>,
    no_smt: bool,
}

impl Options {
    fn flags(&self) -> String {
        let flags = [
            self.policy.map(|policy| format!("--policy {policy}")),
            Some(format!("--bind {}", self.bind)),
            self.share.then(|| "--share".into()),
            self.devices_per_rank.map(|count| format!("--devices-per-rank {count}")),
            self.no_smt.then(|| "--no-smt".into()),
        ];
        flags.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    fn for_library(&self) -> PickOptions {
        let options = PickOptions::new().bind(self.bind).share(self.share).no_smt(self.no_smt);
        let options = self.policy.into_iter().fold(options, PickOptions::policy);
        self.devices_per_rank.into_iter().fold(options, PickOptions::devices_per_rank)
    }
}

#[test]
fn the_tool_and_the_library_make_the_same_plan() {
    let machines = [
        ("dgx1-v100", "CUDA", 8),
        ("polaris-a100", "CUDA", 4),
        ("tioga-mi250x", "ROCR", 8),
        ("aurora-pvc", "HIERARCHY=COMPOSITE|ZE", 6),
    ];
    for (machine, variable, gpus) in machines {
        let node = Node::named(machine);
        let mask = prop::sample::subsequence((0..gpus).collect::<Vec<u32>>(), 2..=gpus as usize).prop_shuffle();
        let ranks = prop::collection::vec((mask, 0..32u32), 2..7);
        let options = (
            prop::option::of(prop::sample::select(vec![
                Policy::RoundRobin,
                Policy::Block,
                Policy::Closest,
                Policy::Spread,
            ])),
            prop::sample::select(vec![Bind::Only, Bind::None]),
            any::<bool>(),
            prop::option::weighted(0.3, 1..3u32),
            any::<bool>(),
        );
        let options = options.prop_map(|(policy, bind, share, devices_per_rank, no_smt)| Options {
            policy,
            bind,
            share,
            devices_per_rank,
            no_smt,
        });
        check_property(15, (ranks, options, any::<bool>()), |(ranks, options, has_gpus_per_task)| {
            let env = |rank: usize| {
                let mask: Vec<String> = ranks[rank].0.iter().map(u32::to_string).collect();
                let by_slurm = if has_gpus_per_task { "|SLURM_GPUS_PER_TASK=2" } else { "" };
                format!("{}|{variable}={}{by_slurm}", mpich_rank(rank, ranks.len()), mask.join(","))
            };
            let start = |rank: usize| {
                let flags = format!("--meet-timeout 60 --cpus {} {}", ranks[rank].1, options.flags());
                crate::support::start(&mut node.run(&flags, "echo $VISDEV_KEY $VISDEV_CPUS $VISDEV_NUMA", &env(rank)))
            };
            let started: Vec<_> = (0..ranks.len()).map(start).collect();
            let by_tool: Vec<String> = started.into_iter().map(|rank| outcome_of(rank).out).collect();

            let lists: Vec<List> = (0..ranks.len()).map(|rank| node.list(&env(rank))).collect();
            let options = |rank: usize| options.for_library().cpus(ranks[rank].1.to_string());
            let offers: Vec<String> = (0..ranks.len()).map(|rank| lists[rank].offer(&options(rank)).unwrap()).collect();
            let by_library: Vec<String> = match lists[0].plan(ranks.len() as u32, &options(0).offers(offers)) {
                Ok(plan) => plan.picks().iter().map(as_printed).collect(),
                Err(_) => vec![String::new(); ranks.len()],
            };
            assert_eq!(by_tool, by_library, "on {machine}");
        });
    }
}

fn as_printed(pick: &visdev::Pick) -> String {
    let keys: Vec<&str> = pick.devices().iter().map(|device| device.key().unwrap()).collect();
    let memory: Vec<String> = pick.memory().iter().map(u32::to_string).collect();
    format!("{} {} {}\n", keys.join(","), pick.cpus().unwrap(), memory.join(","))
}

#[test]
fn groups_that_pick_apart_go_by_the_launchers_numbers() {
    let node = Node::amd(4);
    let half = |ranks: [usize; 2]| {
        let lists = ranks.map(|rank| node.list(&mpich_rank(rank, 4)));
        let picks = picks_after_exchange(&lists, |_| PickOptions::new().local_size(2));
        picks.into_iter().map(|pick| pick.unwrap().device().ordinal()).collect::<Vec<_>>()
    };
    assert_eq!([half([0, 1]), half([2, 3])], [[0, 1], [2, 3]]);
}

#[test]
fn an_offer_that_is_garbled_or_another_ranks_is_an_error() {
    let node = Node::amd(2);
    let (list, options) = (node.list(""), PickOptions::new().local_rank(0));
    let (own, other) = (list.offer(&options).unwrap(), node.list("ROCR=1").offer(&options).unwrap());
    let kind = |offers: [&str; 2]| list.pick(&options.clone().offers(offers)).err().map(|error| error.kind());
    assert_eq!([kind([&own, &other]), kind([&other, &own])], [None, Some(ErrorKind::Argument)]);
    for cut in 1..other.len() {
        assert_eq!(kind([&own, &other[..cut]]), Some(ErrorKind::Input), "{}", &other[..cut]);
    }
}
