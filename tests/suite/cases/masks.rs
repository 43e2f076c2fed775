//! Compares visdev's list with the list that the real runtime gave under each recorded environment. The normal form of
//! that environment must give the same list.

use serde::Deserialize;
use serde_json::{Value, json};

use super::runner::{Env, Simulated, apply_json_change, for_each_case, identities_in, items, problems_in};
use crate::builder::machine::Device;

#[derive(Deserialize)]
struct Case {
    machine: String,
    runtime: String,
    env: Env,
    /// `None` where the runtime crashed.
    expect: Option<Vec<String>>,
    /// The UUIDs that Level Zero reported. They are recorded because they depend on the mask.
    #[serde(default)]
    uuids: Vec<String>,
    #[serde(default)]
    tiles: Vec<Vec<u32>>,
    #[serde(default)]
    crash: bool,
    #[serde(default)]
    status: Value,
    startup: Option<String>,
    /// The certainties that visdev may claim. `None` allows `exact` and `assumed`.
    certainty: Option<Vec<String>>,
    /// Whether the kernel's files are not enough for this case, so that `unknown` is a correct answer.
    #[serde(default)]
    needs_runtime: bool,
}

impl Case {
    /// ROCr's 0x1008 reaches HIP's caller as a plain "no device", so HIP's cases carry `startup`.
    fn fails(&self) -> bool {
        let is_refusal = self.status == 0x1008 || self.runtime == "cuda" && !self.status.is_null();
        self.crash || self.status == "crash" || is_refusal || self.startup.as_deref() == Some("fails")
    }

    /// Returns whether the list has a tile twice, or both a tile and its card. SYCL can give such a list, but no normal
    /// form can.
    fn shows_a_tile_twice(&self) -> bool {
        let entries = self.expect.as_deref().unwrap_or_default();
        let holders = |tile: &String| {
            entries.iter().filter(|other| *other == tile || tile.starts_with(&format!("{other}."))).count()
        };
        entries.iter().any(|entry| holders(entry) > 1)
    }

    fn ask(&self, simulated: &Simulated, command: &str, env: &Env) -> Value {
        simulated.ask(&[command, "--runtime", &self.runtime], env)
    }
}

fn uuid(device: &Device) -> Option<String> {
    if device.vendor == "nvidia" {
        return Some(device.uuid.clone());
    }
    let unique_id: u64 = device.unique_id.parse().unwrap();
    (unique_id != 0).then(|| format!("GPU-{unique_id:016x}"))
}

fn check_list(case: &Case, simulated: &Simulated, list: &Value) {
    let entries = case.expect.as_deref().unwrap_or_default();
    assert_eq!(identities_in(list), simulated.identities(entries), "called {}", list["certainty"]);
    for (ordinal, (got, entry)) in items(&list["devices"]).iter().zip(entries).enumerate() {
        let (device, (pci, _, part)) = (simulated.device(entry), simulated.identity(entry));
        let key = part.map_or(pci.clone(), |part| format!("{pci}/{part}"));
        let uuid = match case.runtime.as_str() {
            "level-zero" => Some(case.uuids[ordinal].clone()),
            // These cases record no UUID, and the live comparison checks it.
            "sycl" => got["uuid"].as_str().map(str::to_owned),
            _ => uuid(device),
        };
        let numa = (device.numa >= 0).then_some(device.numa);
        assert_eq!(
            json!([got["ordinal"], got["key"], got["uuid"], got["vendor"], got["numa"]]),
            json!([ordinal, key, uuid, device.vendor, numa])
        );
        if let Some(tiles) = case.tiles.get(ordinal).filter(|tiles| part.is_none() && tiles.len() > 1) {
            assert_eq!(got["tiles"], json!(tiles));
        }
    }
    let notes = items(&list["notes"]);
    assert_eq!(list["startup"], if case.fails() { "fails" } else { "ok" });
    assert!(!case.fails() || notes.iter().any(|note| note["severity"] == "error"), "no error note in {list}");
    for note in notes {
        assert!(["code", "message"].iter().all(|field| note[field].as_str().unwrap().len() > 3), "{note}");
    }
}

fn check_prediction(case: &Case, simulated: &Simulated) {
    let list = case.ask(simulated, "list", &case.env);
    let certainty = list["certainty"].as_str().unwrap();
    if case.needs_runtime && certainty == "unknown" {
        return;
    }
    check_list(case, simulated, &list);
    let may_be_claimed = match &case.certainty {
        Some(allowed) => allowed.iter().any(|word| word == certainty),
        None => certainty != "unknown",
    };
    assert!(may_be_claimed, "the list is right, but this case does not allow the certainty {certainty}");
}

fn check_normal_form(case: &Case, simulated: &Simulated) {
    let env = apply_json_change(&case.env, &case.ask(simulated, "env", &case.env));
    let list = case.ask(simulated, "list", &env);
    check_list(case, simulated, &list);
    assert!(problems_in(&list).is_empty(), "the normal form {env:?} gives {list}");
    assert_eq!(apply_json_change(&env, &case.ask(simulated, "env", &env)), env, "the normal form is not its own");
}

fn check_file(file: &str) {
    for_each_case(file, |case: &Case, machines| {
        let simulated = machines.get(&case.machine);
        check_prediction(case, &simulated);
        if !case.fails() && !case.needs_runtime && !case.shows_a_tile_twice() {
            check_normal_form(case, &simulated);
        }
    });
}

#[test]
fn cuda() {
    check_file("cuda");
}

#[test]
fn cuda_random() {
    check_file("cuda-random");
}

#[test]
fn sycl() {
    check_file("sycl");
}

#[test]
fn amd() {
    check_file("amd");
}

#[test]
fn amd_random() {
    check_file("amd-random");
}

#[test]
fn level_zero() {
    check_file("level-zero");
}

#[test]
fn level_zero_random() {
    check_file("level-zero-random");
}

#[test]
fn platforms() {
    check_file("platforms");
}
