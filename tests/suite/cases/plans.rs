//! Tests `visdev plan` on each machine that is modelled on a real node.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use super::runner::{Env, Simulated, items};
use crate::builder::machine::{Kind, MACHINES, Machine};
use crate::support::cpu_set;

fn cpus(of: &Value) -> &str {
    of["cpus"].as_str().unwrap()
}

fn count_by<'a>(values: impl IntoIterator<Item = &'a Value>, field: &str) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value[field].as_str().unwrap()).or_default() += 1;
    }
    counts
}

/// The device's own CPUs, and those of the NUMA nodes on its socket that have no GPU.
fn near(simulated: &Simulated, device: &Value) -> BTreeSet<u32> {
    let Machine { numa, devices, .. } = &simulated.machine;
    let socket = numa.iter().find(|node| device["numa"] == node.node).and_then(|node| node.socket);
    let has_gpu = |node| devices.iter().any(|other| other.kind == Kind::Gpu && other.numa == node);
    let spare = numa.iter().filter(|node| socket.is_some() && node.socket == socket && !has_gpu(node.node));
    spare.flat_map(|node| cpu_set(&node.cpus)).chain(cpu_set(cpus(device))).collect()
}

/// Returns the ranks of a plan, after checking what must hold under any flags: devices are shared evenly if at all, and
/// each rank has CPUs of its own near its devices.
fn plan(simulated: &Simulated, ranks: usize, flags: &[&str]) -> Vec<Value> {
    let plan = simulated.ask(&[&["plan", "--ranks", &ranks.to_string()], flags].concat(), &Env::new());
    let found = items(&plan["ranks"]);
    let local_ranks: Vec<u64> = found.iter().map(|rank| rank["local_rank"].as_u64().unwrap()).collect();
    assert_eq!(local_ranks, Vec::from_iter(0..ranks as u64));
    let users = if flags.contains(&"--share") { 2 } else { 1 };
    let loads = count_by(found.iter().flat_map(|rank| items(&rank["devices"])), "key");
    assert!(loads.values().all(|&load| load == users), "{flags:?}: {loads:?}");
    let mut given = BTreeSet::new();
    for rank in found {
        let near: BTreeSet<u32> = items(&rank["devices"]).iter().flat_map(|device| near(simulated, device)).collect();
        let own = cpu_set(cpus(rank));
        assert!(!own.is_empty(), "{flags:?}: a rank has no CPU: {rank}");
        assert!(own.is_subset(&near), "{flags:?}: a rank has CPUs outside {near:?}: {rank}");
        assert!(own.is_disjoint(&given), "{flags:?}: a rank has CPUs of an earlier rank: {rank}");
        given.extend(own);
    }
    found.to_vec()
}

fn first_devices(ranks: &[Value]) -> impl Iterator<Item = &Value> {
    ranks.iter().map(|rank| &rank["devices"][0])
}

fn check(simulated: &Simulated, published_cpus: &Value) {
    let list = simulated.ask(&["list"], &Env::new());
    let devices = items(&list["devices"]);
    let (count, homes) = (devices.len(), count_by(devices, "cpus"));
    for rank in plan(simulated, count, &[]).iter().filter(|_| !published_cpus.is_null()) {
        assert_eq!(rank["cpus"], published_cpus[rank["devices"][0]["pci"].as_str().unwrap()]);
    }
    plan(simulated, 2 * count, &["--share"]);
    for rank in plan(simulated, count / 2, &["--devices-per-rank", "2"]) {
        assert_eq!(items(&rank["devices"]).len(), 2, "{rank}");
    }

    let spread = plan(simulated, count / 2, &["--policy", "spread"]);
    assert_eq!(count_by(first_devices(&spread), "pci").len(), count_by(devices, "pci").len().min(count / 2));
    if homes.values().min() == homes.values().max() {
        let loads = count_by(first_devices(&spread), "cpus");
        let loads = || homes.keys().map(|home| loads.get(home).copied().unwrap_or(0));
        assert!(loads().max().unwrap() - loads().min().unwrap() <= 1, "uneven loads: {:?}", Vec::from_iter(loads()));
    }

    let mut block: Vec<(&str, usize)> =
        homes.iter().flat_map(|(&home, &sharers)| (0..sharers).map(move |position| (home, position))).collect();
    block.sort_by_key(|&(home, _)| cpu_set(home));
    let (mut reversed, mut alternating) = (block.clone(), block.clone());
    reversed.reverse();
    alternating.sort_by_key(|&(_, position)| position);
    for order in [block, reversed, alternating] {
        let wide: Vec<String> = order.iter().map(|&(home, _)| home.to_owned()).collect();
        let narrow = order
            .iter()
            .map(|&(home, position)| cpu_set(home).into_iter().nth(position).unwrap().to_string())
            .collect();
        for bindings in [wide.clone(), narrow] {
            let found = plan(simulated, count, &["--policy", "closest", "--cpus", &bindings.join(";")]);
            assert_eq!(first_devices(&found).map(cpus).collect::<Vec<_>>(), wide, "under {bindings:?}");
        }
    }
}

#[test]
fn every_real_node() {
    let mut checked = 0;
    for path in Path::new(MACHINES).read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let description: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap_or_default();
        if let Some(reference) = description.get("reference") {
            println!("{}", path.display());
            check(&Simulated::new(Machine::load(path.to_str().unwrap()).unwrap()), &reference["published_cpus"]);
            checked += 1;
        }
    }
    assert!(checked > 0, "no machine in {MACHINES} has a reference");
}
