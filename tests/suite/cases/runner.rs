//! Runs every case of a file in tests/cases, and reports all the cases that fail.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::builder::machine::{Device, Kind, Machine};
use crate::support::{CHECKOUT, Finish, Node, PROGRAM, refusal_library};

pub type Env = BTreeMap<String, String>;
/// A device's PCI address, index and part.
pub type Identity = (String, u64, Option<u64>);

/// A machine description with the simulated node that was built from it.
pub struct Simulated {
    pub machine: Machine,
    pub node: Node,
}

impl Simulated {
    pub fn new(machine: Machine) -> Self {
        Self { node: Node::from_machine(&machine), machine }
    }

    /// Prepares a command for the tool on this machine, with no variables except `env`.
    pub fn visdev(&self, arguments: &[&str], env: &Env) -> Command {
        let mut command = Command::new(PROGRAM);
        command.args(arguments).arg("--root").arg(self.node.root()).current_dir(self.node.root());
        command.env_clear().envs(env).env("LD_PRELOAD", refusal_library());
        command
    }

    pub fn ask(&self, arguments: &[&str], env: &Env) -> Value {
        self.visdev(arguments, env).arg("--json").finish().json()
    }

    /// A case names a device by its position in the machine, and a tile of it after a dot.
    pub fn device(&self, entry: &str) -> &Device {
        &self.machine.devices[entry.split('.').next().unwrap().parse::<usize>().unwrap()]
    }

    pub fn identities(&self, entries: &[String]) -> Vec<Identity> {
        entries.iter().map(|entry| self.identity(entry)).collect()
    }

    pub fn identity(&self, entry: &str) -> Identity {
        let device = self.device(entry);
        let gpus = self.machine.devices_of(&device.vendor).into_iter().filter(|other| other.kind == Kind::Gpu);
        let mut cards: Vec<&String> = gpus.map(|gpu| &gpu.pci).collect();
        cards.sort();
        cards.dedup();
        let tile = entry.split_once('.').map(|(_, tile)| tile.parse().unwrap());
        let index = cards.binary_search(&&device.pci).unwrap() as u64;
        (device.pci.clone(), index, tile.or(device.partition.map(u64::from)))
    }
}

/// The machines that have been built so far.
#[derive(Default)]
pub struct Machines(BTreeMap<String, Rc<Simulated>>);

impl Machines {
    pub fn get(&mut self, name: &str) -> Rc<Simulated> {
        self.0.entry(name.into()).or_insert_with(|| Rc::new(Simulated::new(Machine::load(name).unwrap()))).clone()
    }
}

/// Gives `check` each case of `tests/cases/<file>.jsonl`.
pub fn for_each_case<Case: DeserializeOwned>(file: &str, check: impl Fn(&Case, &mut Machines)) {
    let text = std::fs::read_to_string(format!("{CHECKOUT}/tests/cases/{file}.jsonl")).unwrap();
    assert!(!text.is_empty(), "{file} has no case");
    let mut machines = Machines::default();
    let mut failed = Vec::new();
    for line in text.lines() {
        let case = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        if catch_unwind(AssertUnwindSafe(|| check(&case, &mut machines))).is_err() {
            println!("in the case {line}");
            failed.push(serde_json::from_str::<Value>(line).unwrap()["id"].to_string());
        }
    }
    assert!(failed.is_empty(), "these cases of {file} fail: {}", failed.join(", "));
}

pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

pub fn identity_of(device: &Value) -> Identity {
    (device["pci"].as_str().unwrap().into(), device["index"].as_u64().unwrap(), device["part"].as_u64())
}

pub fn identities_in(list: &Value) -> Vec<Identity> {
    items(&list["devices"]).iter().map(identity_of).collect()
}

/// Returns the list's warnings and errors.
pub fn problems_in(list: &Value) -> Vec<&Value> {
    items(&list["notes"]).iter().filter(|note| note["severity"] != "info").collect()
}

/// Returns `env` after a change, which is given as the JSON of `visdev env` or of a note's fix.
pub fn apply_json_change(env: &Env, change: &Value) -> Env {
    let mut env = env.clone();
    env.retain(|name, _| !items(&change["unset"]).iter().any(|gone| gone == name));
    env.extend(serde_json::from_value::<Env>(change["set"].clone()).unwrap());
    env
}
