//! Mistakes that people make: a warning names the variable, and its fix gives what was meant.

use serde::{Deserialize, Deserializer};

use super::runner::{Env, changed, complaints_in, for_each_case, identities_in};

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
fn each_is_blamed_and_mended() {
    for_each_case("mistakes", |case: &Case, machines| {
        let on = machines.get(&case.machine);
        let list_under = |env: &Env| on.ask(&["list", "--runtime", &case.runtime], env);
        let list = list_under(&case.env);
        if let Some(expect) = &case.expect {
            assert_eq!(identities_in(&list), on.identities(expect));
        }
        let mut complaints = complaints_in(&list);
        assert_eq!(complaints.is_empty(), case.blame.is_empty(), "{list}");
        complaints.retain(|note| case.blame.iter().any(|name| note["variable"] == **name));
        assert_eq!(complaints.is_empty(), case.blame.is_empty(), "another variable is blamed: {list}");

        if let Some(meant) = case.meant.as_ref().filter(|_| !case.blame.is_empty()) {
            let fix = complaints.iter().map(|note| &note["fix"]).find(|fix| !fix.is_null()).expect("a fix");
            let after = list_under(&changed(&case.env, fix));
            assert_eq!(identities_in(&after), on.identities(meant), "after {fix}");
            assert!(complaints_in(&after).is_empty(), "{fix} gives {after}");
        }
    });
}
