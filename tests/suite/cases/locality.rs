//! Compares `visdev topo` with the `reference` of each machine that is modelled on a real node.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::runner::{Env, Simulated, items};
use crate::builder::machine::{Kind, MACHINES, Machine};
use crate::support::{field_values, parse_env};

#[derive(Deserialize)]
struct Description {
    reference: Option<Reference>,
}

/// The expected distances and nearest NICs. GPUs are identified by their PCI addresses, and NICs by their names.
#[derive(Deserialize)]
struct Reference {
    distance: BTreeMap<String, BTreeMap<String, String>>,
    nearest: BTreeMap<String, BTreeSet<String>>,
    #[serde(default)]
    not_for_traffic: BTreeSet<String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn check(description: &Path, reference: &Reference) {
    let simulated = Simulated::new(Machine::load(description.to_str().unwrap()).unwrap());
    let mut env = Env::from_iter(parse_env("ORDER=PCI_BUS_ID"));
    let topology_file = description.with_extension("xml");
    if topology_file.exists() {
        env.insert("NCCL_TOPO_FILE".into(), topology_file.display().to_string());
    }
    let topo = simulated.ask(&["topo"], &env);
    let devices = items(&topo["devices"]);

    let gpus = simulated.machine.devices.iter().filter(|device| device.kind == Kind::Gpu);
    let cpus: BTreeMap<&str, &str> = devices.iter().map(|gpu| (text(&gpu["pci"]), text(&gpu["cpus"]))).collect();
    assert_eq!(cpus, gpus.map(|gpu| (gpu.pci.as_str(), gpu.cpus.as_deref().unwrap())).collect());
    assert_eq!(Vec::from_iter(cpus.keys().copied()), Vec::from_iter(reference.nearest.keys()));

    let is_rdma = |name: &str| simulated.machine.devices.iter().any(|nic| nic.name == name && nic.subsystem != "net");
    let mut users_of_each_tie: BTreeMap<Vec<&str>, Vec<&str>> = BTreeMap::new();
    for device in devices {
        let (pci, nic) = (text(&device["pci"]), text(&device["nic"]));
        for (name, distance) in reference.distance.get(pci).into_iter().flatten().filter(|(name, _)| is_rdma(name)) {
            assert_eq!(device["distance"][name], **distance, "{pci} to {name}");
        }
        let tie: Vec<&str> =
            reference.nearest[pci].difference(&reference.not_for_traffic).map(|name| &**name).collect();
        let mut nearest: Vec<&str> = items(&device["nearest"]).iter().map(text).collect();
        nearest.sort();
        assert_eq!(nearest, tie, "nearest to {pci}");
        assert_contains!(tie, &nic, "{pci} gets {nic}");
        users_of_each_tie.entry(tie).or_default().push(nic);
    }
    for (tie, used) in users_of_each_tie {
        let load = || tie.iter().map(|nic| used.iter().filter(|&name| name == nic).count());
        assert!(load().max().unwrap() - load().min().unwrap() <= 1, "{tie:?} is used unevenly: {used:?}");
    }

    env.extend(parse_env("CUDA=1|HIP=1|ZE=1"));
    assert_eq!(
        field_values(&simulated.ask(&["topo"], &env)["devices"], "nic"),
        devices[1]["nic"],
        "with GPU 1 alone visible"
    );
}

#[test]
fn distances_and_nics_match_each_machines_reference() {
    let mut checked = 0;
    for entry in Path::new(MACHINES).read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension().unwrap() != "json" {
            continue;
        }
        let description: Description = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        if let Some(reference) = description.reference {
            println!("{}", path.display());
            check(&path, &reference);
            checked += 1;
        }
    }
    assert!(checked > 0, "no machine in {MACHINES} has a reference");
}
