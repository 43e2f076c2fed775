//! Helpers that read and check the notes of a list.

use serde_json::Value;
use visdev::Certainty;

use super::{Finish, Node, problem_codes};

/// Returns the exit status and the notes of `visdev explain`.
pub fn explain_notes(node: &Node, env: &str) -> (i32, Vec<Value>) {
    let outcome = node.visdev("explain --json", env).finish();
    (outcome.status, serde_json::from_str::<Value>(&outcome.out).unwrap()["notes"].as_array().unwrap().clone())
}

/// Asserts that `visdev explain` exits with `status`, and has a note `code` whose message contains all the `words`.
#[track_caller]
pub fn assert_explains(node: &Node, env: &str, status: i32, code: &str, words: &[&str]) {
    let (got, notes) = explain_notes(node, env);
    let message = notes.iter().find(|note| note["code"] == code).and_then(|note| note["message"].as_str());
    assert_eq!(got, status, "{got} {notes:#?}");
    assert!(message.is_some_and(|text| words.iter().all(|word| text.contains(word))), "{got} {notes:#?}");
}

/// Asserts that the list's certainty is `unknown`, and that a warning or an error has the given code.
#[track_caller]
pub fn assert_unknown(node: &Node, env: &str, code: &str) {
    let list = node.list(env);
    assert_eq!(list.certainty(), Certainty::Unknown);
    assert_contains!(problem_codes(&list), &code, "{:?}", list.notes());
}

#[track_caller]
pub fn assert_has_note(list: &visdev::List, code: &str) {
    assert!(super::has_note(list, code), "no note has the code {code}: {:#?}", list.notes());
}
