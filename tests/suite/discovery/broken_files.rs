//! Damages each kernel file that discovery reads, in every way in turn. The answer must stay right, or else have a
//! lower certainty and a note.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Finish, Node, field_values};

fn break_file(path: &Path, how: &str, original: &[u8]) {
    match how {
        "missing" => {}
        "empty" => fs::write(path, b"").unwrap(),
        "cut" => fs::write(path, &original[..original.len() / 2]).unwrap(),
        "cut before its end" => fs::write(path, &original[..original.len().saturating_sub(2)]).unwrap(),
        "cut at a line" => {
            fs::write(path, original.split_inclusive(|&byte| byte == b'\n').take(2).collect::<Vec<_>>().concat())
                .unwrap()
        }
        "binary" => fs::write(path, b"\xff\x00\x1b[31m\n").unwrap(),
        "garbage" => fs::write(path, b"lorem \x1b[31m: 1-x\n").unwrap(),
        "huge" => fs::File::create(path).unwrap().set_len(1 << 40).unwrap(),
        "a folder" => fs::create_dir(path).unwrap(),
        _ => drop(Command::new("mkfifo").arg(path).finish().ok()),
    }
}

/// Asserts that `answer` has the devices of `right`, where a lost detail may be absent but not wrong. An answer whose
/// certainty is not `exact` must instead have a new note. `what` describes the damage.
fn assert_right_or_doubted(answer: &Value, right: &Value, what: &str) {
    assert_not_contains!(answer.to_string(), "\\u001b", "{what}: {answer}");
    if answer["certainty"] != "exact" {
        return assert!(
            answer["notes"].as_array().unwrap().iter().any(|note| !right["notes"].as_array().unwrap().contains(note)),
            "{what}: {answer}"
        );
    }
    for field in ["key", "uuid", "index"] {
        assert_eq!(field_values(&answer["devices"], field), field_values(&right["devices"], field), "{what}");
    }
    for (ours, theirs) in answer["devices"].as_array().unwrap().iter().zip(right["devices"].as_array().unwrap()) {
        assert!(
            ["numa", "cpus"].iter().all(|field| ours[field].is_null() || ours[field] == theirs[field]),
            "{what}: {answer}"
        );
    }
}

fn break_each_file(node: &Node, env: &str, refused: &str) {
    let answer = |more: &str| node.visdev("topo --json", &format!("{env}|REFUSE={refused}{more}")).finish().json();
    let right = answer("");
    assert_eq!(right["certainty"], "exact");
    let capture = node.visdev("capture", &format!("{env}|REFUSE={refused}")).finish().json();
    let files = capture["files"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, entry)| entry.get("data").or(entry.get("names")).is_some());
    let mut count = 0;
    for (name, entry) in files {
        let (path, aside) = (node.path(name), node.path("aside"));
        let original = fs::read(&path).unwrap_or_default();
        assert_right_or_doubted(&answer(&format!("{name}:13")), &right, &format!("{name} refused"));
        assert_right_or_doubted(&answer(&format!("{name}:5")), &right, &format!("{name} unreadable"));
        let ways = [
            "missing", "a FIFO", "empty", "huge", "cut", "cut before its end", "cut at a line", "binary", "garbage",
            "a folder",
        ];
        fs::rename(&path, &aside).unwrap();
        for how in ways.into_iter().take(if entry.get("data").is_some() { ways.len() } else { 3 }) {
            break_file(&path, how, &original);
            assert_right_or_doubted(&answer(""), &right, &format!("{name} {how}"));
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
        }
        fs::rename(&aside, &path).unwrap();
        count += 1;
    }
    assert!(count >= 8, "only {count} files were read");
}

#[test]
fn nvidia() {
    break_each_file(&Node::nvidia(2).with_nics(1), "ORDER=PCI_BUS_ID|CUDA=1,0", "");
}

#[test]
fn amd() {
    break_each_file(&Node::amd(2), "HIP=1,0", "");
}

#[test]
fn amd_in_a_cgroup() {
    let refused: String = [1, 2, 3, 4, 6, 7, 8].map(|number| format!("nodes/{number}/properties:1,")).concat();
    break_each_file(&Node::partitioned_amd(), "HIP=0", &refused);
}

#[test]
fn intel() {
    let node = Node::intel(1, 2);
    node.add_intel(1, &Node::pci(1), 0x0bd6, "xe", 2);
    break_each_file(&node, "ZE=1,2", "");
}
