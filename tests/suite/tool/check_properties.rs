//! Property test of `visdev check`. Any good job passes, whatever its log looks like, and fails once a rank is dropped
//! or moved to another rank's GPU.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::support::{Finish, check_property, visdev};

#[derive(Clone, Debug)]
struct Shape {
    /// The number of ranks on each node.
    nodes: Vec<u32>,
    has_world_size: bool,
    has_local_size: bool,
    has_tiles: bool,
    hosts: Hosts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hosts {
    /// Lines of version 1.0, which have no boot id.
    Old,
    OneForEachNode,
    OneForEachRank,
    OneForAll,
}

#[derive(Clone, Copy)]
struct Rank {
    node: usize,
    local: u32,
    device: u32,
}

/// How one rank's line gets into the log.
#[derive(Clone, Debug)]
struct Printing {
    place: u32,
    around: (&'static str, &'static str),
    noise: &'static str,
}

const AROUND: [(&str, &str); 8] = [
    ("", "\n"),
    (" RANK: ", "\r\n"),
    ("[RANK] ", "\n"),
    ("[1,RANK]<stdout>:", "\n"),
    ("+ pick='", "'\n"),
    ("2026-01-01T00:00:00Z \x1b[32m", "\x1b[0m\n"),
    (r#"{"event":"start","pick":"#, "}\n"),
    ("", ""),
];

const NOISE: [&str; 9] = [
    "",
    "\n",
    "srun: job 7 queued {waiting\n",
    "\r 12%|##   | 12/100 [loss={0.5}]",
    "{\"loss\": 0.5, \"local_rank\": 0, \"host\": \"n01\", \"launcher\": \"slurm\"}\n",
    "{\"node_devices\": [\"pci_0000_00_01_0\"]}\n",
    "0: {\"format\":1,\"runtime\":\"cuda\",\"devices\":[{\"ordinal\":0,\"key\":\"0000:10:00.0\"},{\"\n",
    "0: :null,\"tiles\":null}],\"notes\":[]}\n",
    "\u{feff}\0\u{6f22}\n",
];

fn line(shape: &Shape, rank: usize, Rank { node, local, device }: Rank) -> String {
    let known = |is_known: bool, number: u32| if is_known { number.to_string() } else { "null".into() };
    let size = known(shape.has_world_size, shape.nodes.iter().sum());
    let local_size = known(shape.has_local_size || !shape.has_world_size, shape.nodes[node]);
    let host = match shape.hosts {
        Hosts::Old | Hosts::OneForEachNode => format!("n{node}"),
        Hosts::OneForEachRank => format!("box{rank}"),
        Hosts::OneForAll => "localhost".into(),
    };
    let boot = if shape.hosts == Hosts::Old { String::new() } else { format!(r#""boot":"b{node}","affinity":"0-7","#) };
    let key = if shape.has_tiles {
        format!("0000:1{}:00.0/{}", device / 2, device % 2)
    } else {
        format!("0000:1{device}:00.0")
    };
    format!(
        r#"{{"format":1,"host":"{host}","launcher":"pals","rank":{rank},"size":{size},"local_rank":{local},"local_size":{local_size},"node_devices":8,{boot}"device":{{"ordinal":0,"key":"{key}","cpus":"4-15","tiles":null}},"notes":[]}}"#
    )
}

fn passes(shape: &Shape, ranks: &[Option<Rank>], printings: &[Vec<Printing>]) -> bool {
    let mut pieces = Vec::new();
    for (number, (rank, printings)) in ranks.iter().zip(printings).enumerate() {
        let Some(rank) = rank else { continue };
        for Printing { place, around: (before, after), noise } in printings {
            let label = before.replace("RANK", &number.to_string());
            pieces.push((place, format!("{noise}{label}{}{after}", line(shape, number, *rank))));
        }
    }
    pieces.sort();
    let log: String = pieces.into_iter().map(|(_, text)| text).collect();
    let outcome = visdev("check --strict", "").feed(log.as_bytes());
    assert!(outcome.status <= 1, "{}", outcome.err);
    outcome.status == 0
}

#[test]
fn a_good_job_passes_until_a_rank_is_moved_or_dropped() {
    let hosts = select(&[Hosts::Old, Hosts::OneForEachNode, Hosts::OneForEachRank, Hosts::OneForAll]);
    let shape = (prop::collection::vec(2..=8u32, 1..=4), any::<[bool; 3]>(), hosts).prop_map(
        |(nodes, [has_world_size, has_local_size, has_tiles], hosts)| Shape {
            nodes,
            has_world_size,
            has_local_size,
            has_tiles,
            hosts,
        },
    );
    let printing = (any::<u32>(), select(&AROUND), select(&NOISE)).prop_map(|(place, around, noise)| Printing {
        place,
        around,
        noise,
    });
    let printings = prop::collection::vec(prop::collection::vec(printing, 1..=3), 32);
    check_property(500, (shape, printings, any::<[Index; 2]>()), |(shape, printings, [victim, other])| {
        let on_node =
            |(node, &size): (usize, &u32)| (0..size).map(move |local| Some(Rank { node, local, device: 7 - local }));
        let mut ranks: Vec<Option<Rank>> = shape.nodes.iter().enumerate().flat_map(on_node).collect();
        assert!(passes(&shape, &ranks, &printings), "a good job fails");

        let victim = victim.index(ranks.len());
        let rank = ranks[victim].take().unwrap();
        assert!(!passes(&shape, &ranks, &printings), "the job passes without rank {victim}");

        let neighbours: Vec<Rank> = ranks.iter().flatten().copied().filter(|other| other.node == rank.node).collect();
        ranks[victim] = Some(Rank { device: other.get(&neighbours).device, ..rank });
        assert!(!passes(&shape, &ranks, &printings), "the job passes with rank {victim} on another rank's GPU");
    });
}
