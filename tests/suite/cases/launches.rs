//! Tests `visdev pick` and `visdev check` under the environments that real launchers gave their ranks, and under
//! invented edge cases.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use super::runner::{Env, Simulated, for_each_case, identity_of};
use crate::builder::machine::Machine;
use crate::support::{Finish, visdev};

/// The machine on which the recorded launches are replayed.
const MACHINE: &str = "a100x8";

#[derive(Deserialize)]
struct Launch {
    ranks: Vec<Env>,
    /// For each rank, the devices that its cgroup allowed.
    accessible: Option<Vec<Option<Vec<usize>>>>,
    /// For each rank, its place, or `None` if it has no GPU.
    expect: Vec<Option<Place>>,
}

#[derive(Deserialize)]
struct Place {
    local_rank: u32,
    device: usize,
}

#[derive(Deserialize)]
struct Placement {
    machine: String,
    #[serde(default)]
    args: Vec<String>,
    ranks: Vec<Rank>,
    /// The exit status of `check` on the picks.
    check: Option<i32>,
}

#[derive(Deserialize)]
struct Rank {
    env: Env,
    /// The expected device, or `None` if the pick must be refused.
    device: Option<String>,
    host: Option<String>,
    #[serde(default)]
    fields: BTreeMap<String, Value>,
}

fn confined_to(accessible: &[usize]) -> Rc<Simulated> {
    let mut machine = Machine::load(MACHINE).unwrap();
    for (position, device) in machine.devices.iter_mut().enumerate() {
        device.accessible = Some(accessible.contains(&position));
    }
    Rc::new(Simulated::new(machine))
}

fn status_of_check(picks: &[Value]) -> i32 {
    let lines: String = picks.iter().map(|pick| format!("{pick}\n")).collect();
    visdev("check", "").feed(lines.as_bytes()).status
}

#[test]
fn real_launchers() {
    for_each_case("launches", |launch: &Launch, machines| {
        assert_eq!(launch.ranks.len(), launch.expect.len());
        let mut picks = Vec::new();
        for (rank, (env, expected)) in launch.ranks.iter().zip(&launch.expect).enumerate() {
            let accessible = launch.accessible.as_ref().and_then(|ranks| ranks[rank].as_deref());
            let simulated = accessible.map_or_else(|| machines.get(MACHINE), confined_to);
            let outcome = simulated.visdev(&["pick", "--share", "--json", "--meet=never"], env).finish();
            let Some(Place { local_rank, device }) = *expected else {
                assert_eq!(outcome.status, 1, "rank {rank} has no GPU");
                continue;
            };
            let pick = outcome.json();
            assert_eq!(pick["local_rank"], local_rank, "rank {rank}");
            assert_eq!(pick["device"]["pci"], simulated.machine.devices[device].pci, "rank {rank}");
            picks.push(pick);
        }
        if !picks.is_empty() {
            let keys: BTreeSet<_> = picks.iter().map(|pick| pick["device"]["key"].as_str()).collect();
            assert_eq!(status_of_check(&picks), i32::from(keys.len() < picks.len()));
        }
    });
}

#[test]
fn edge_cases_of_the_launchers_rules() {
    for_each_case("placement", |case: &Placement, machines| {
        let simulated = machines.get(&case.machine);
        let mut picks = Vec::new();
        for rank in &case.ranks {
            let outcome = simulated.visdev(&["pick", "--json", "--meet=never"], &rank.env).args(&case.args).finish();
            let Some(device) = &rank.device else {
                assert_eq!(outcome.status, 1, "{}", outcome.out);
                continue;
            };
            let mut pick = outcome.json();
            assert_eq!(identity_of(&pick["device"]), simulated.identity(device));
            for (field, value) in &rank.fields {
                assert_eq!(&pick[field], value, "{field}");
            }
            // Another host has another kernel, and other cards.
            let host = rank.host.as_deref().unwrap_or("n01");
            if let Some(uuid) = pick["device"]["uuid"].as_str() {
                pick["device"]["uuid"] = [&uuid[..uuid.len() - 2], &host[host.len() - 2..]].concat().into();
            }
            (pick["host"], pick["boot"]) = (host.into(), host.into());
            picks.push(pick);
        }
        if let Some(status) = case.check {
            assert_eq!(status_of_check(&picks), status);
        }
    });
}
