//! Tests the recorded mistakes in masks. A warning must name the wrong variable, and its fix must give the GPUs that
//! the user meant.

use serde::{Deserialize, Deserializer};

use super::runner::{Env, apply_json_change, for_each_case, identities_in, problems_in};

#[derive(Deserialize)]
struct Case {
    machine: String,
    runtime: String,
    env: Env,
    /// What the runtime shows. It is null where it crashed, and absent where that was not recorded.
    #[serde(default, deserialize_with = "null_as_empty")]
    expect: Option<Vec<String>>,
    /// The variables of which one must be warned about; none if the environment is sound.
    blame: Vec<String>,
    meant: Option<Vec<String>>,
}

fn null_as_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(Option::deserialize(from)?.unwrap_or_default()))
}

#[test]
fn each_mistake_gets_a_warning_and_a_working_fix() {
    for_each_case("mistakes", |case: &Case, machines| {
        let simulated = machines.get(&case.machine);
        let list_under = |env: &Env| simulated.ask(&["list", "--runtime", &case.runtime], env);
        let list = list_under(&case.env);
        if let Some(expect) = &case.expect {
            assert_eq!(identities_in(&list), simulated.identities(expect));
        }
        let mut problems = problems_in(&list);
        assert_eq!(problems.is_empty(), case.blame.is_empty(), "{list}");
        problems.retain(|note| case.blame.iter().any(|name| note["variable"] == **name));
        assert_eq!(problems.is_empty(), case.blame.is_empty(), "another variable is blamed: {list}");

        if let Some(meant) = case.meant.as_ref().filter(|_| !case.blame.is_empty()) {
            let fix = problems.iter().map(|note| &note["fix"]).find(|fix| !fix.is_null()).expect("a fix");
            let after = list_under(&apply_json_change(&case.env, fix));
            assert_eq!(identities_in(&after), simulated.identities(meant), "after {fix}");
            assert!(problems_in(&after).is_empty(), "{fix} gives {after}");
        }
    });
}
