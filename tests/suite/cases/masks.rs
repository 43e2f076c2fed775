//! The list that each runtime gave under an environment, and the normal form of that environment.

use serde::Deserialize;
use serde_json::{Value, json};

use super::runner::{Env, Simulated, changed, complaints_in, for_each_case, identities_in, items};
use crate::builder::machine::Device;

#[derive(Deserialize)]
struct Case {
    machine: String,
    runtime: String,
    env: Env,
    /// `None` where the runtime crashed.
    expect: Option<Vec<String>>,
    /// Level Zero's, which depend on the mask.
    #[serde(default)]
    uuids: Vec<String>,
    #[serde(default)]
    tiles: Vec<Vec<u32>>,
    #[serde(default)]
    crash: bool,
    #[serde(default)]
    status: Value,
    startup: Option<String>,
    /// What may be claimed, if not both `exact` and `assumed`.
    certainty: Option<Vec<String>>,
    /// The kernel's files cannot settle it, so `unknown` is a fair answer.
    #[serde(default)]
    needs_runtime: bool,
}

impl Case {
    /// ROCr's 0x1008 reaches HIP's caller as a plain "no device", so HIP's cases carry `startup`.
    fn fails(&self) -> bool {
        let is_refusal = self.status == 0x1008 || self.runtime == "cuda" && !self.status.is_null();
        self.crash || self.status == "crash" || is_refusal || self.startup.as_deref() == Some("fails")
    }

    /// SYCL can, and no normal form does.
    fn shows_a_tile_twice(&self) -> bool {
        let entries = self.expect.as_deref().unwrap_or_default();
        let holders = |tile: &String| {
            entries.iter().filter(|other| *other == tile || tile.starts_with(&format!("{other}."))).count()
        };
        entries.iter().any(|entry| holders(entry) > 1)
    }

    fn ask(&self, on: &Simulated, command: &str, env: &Env) -> Value {
        on.ask(&[command, "--runtime", &self.runtime], env)
    }
}

fn uuid(device: &Device) -> Option<String> {
    if device.vendor == "nvidia" {
        return Some(device.uuid.clone());
    }
    let unique_id: u64 = device.unique_id.parse().unwrap();
    (unique_id != 0).then(|| format!("GPU-{unique_id:016x}"))
}

fn check_list(case: &Case, on: &Simulated, list: &Value) {
    let entries = case.expect.as_deref().unwrap_or_default();
    assert_eq!(identities_in(list), on.identities(entries), "called {}", list["certainty"]);
    for (ordinal, (got, entry)) in items(&list["devices"]).iter().zip(entries).enumerate() {
        let (device, (pci, _, part)) = (on.device(entry), on.identity(entry));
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

fn check_prediction(case: &Case, on: &Simulated) {
    let list = case.ask(on, "list", &case.env);
    let certainty = list["certainty"].as_str().unwrap();
    if case.needs_runtime && certainty == "unknown" {
        return;
    }
    check_list(case, on, &list);
    let may_be_claimed = match &case.certainty {
        Some(allowed) => allowed.iter().any(|word| word == certainty),
        None => certainty != "unknown",
    };
    assert!(may_be_claimed, "the list is right, but this case does not allow the certainty {certainty}");
}

fn check_normal_form(case: &Case, on: &Simulated) {
    let env = changed(&case.env, &case.ask(on, "env", &case.env));
    let list = case.ask(on, "list", &env);
    check_list(case, on, &list);
    assert!(complaints_in(&list).is_empty(), "the normal form {env:?} gives {list}");
    assert_eq!(changed(&env, &case.ask(on, "env", &env)), env, "the normal form is not its own");
}

fn check_file(file: &str) {
    for_each_case(file, |case: &Case, machines| {
        let on = machines.get(&case.machine);
        check_prediction(case, &on);
        if !case.fails() && !case.needs_runtime && !case.shows_a_tile_twice() {
            check_normal_form(case, &on);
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
