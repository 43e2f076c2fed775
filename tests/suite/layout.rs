//! The rows of the source that docs/architecture.md describes, and the manual's table of notes.

use regex::Regex;

use crate::support::{CHECKOUT, Finish, command};

const ROWS: [&[&str]; 7] = [
    &["text", "sort", "model", "sys"],
    &["files", "mask", "probe"],
    &["backend"],
    &["advice", "topology"],
    &["place"],
    &["query", "list", "output"],
    &["ffi", "cli"],
];

#[test]
fn each_row_uses_only_itself_and_the_rows_above_it() {
    let row = |name: &str| ROWS.iter().position(|row| row.contains(&name));
    let grep = ["-r", "-o", "-E", r"crate::([a-z]+|\{[a-z, ]+\})", "--include=*.rs", "--exclude=lib.rs", "src"];
    let uses = command("grep", "").current_dir(CHECKOUT).args(grep).finish().ok();
    for line in uses.lines() {
        let (file, used) = line.split_once(":crate::").unwrap();
        let own = row(file.split(['/', '.']).nth(1).unwrap()).expect(file);
        assert!(used.split(['{', '}', ',', ' ']).filter_map(row).all(|other| other <= own), "{line}");
    }
}

#[test]
fn the_manual_lists_every_note_code_with_a_cause_and_a_cure() {
    let declaration = Regex::new(r#"Self\(c"([a-z-]+)"\)"#).unwrap();
    let source = include_str!("../../src/model/code.rs");
    let mut declared: Vec<&str> = declaration.captures_iter(source).map(|found| found.extract::<1>().1[0]).collect();
    let mut documented = Vec::new();
    for row in include_str!("../../docs/notes.md").lines().filter_map(|line| line.strip_prefix("| `")) {
        let cells: Vec<_> = row.split(" | ").collect();
        assert!(cells.len() == 4 && cells.iter().all(|cell| cell.len() > 3), "{row}");
        documented.push(cells[0].trim_end_matches('`'));
    }
    declared.sort_unstable();
    documented.sort_unstable();
    assert_eq!(documented, declared);
}
