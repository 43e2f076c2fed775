//! The manual's table of note codes, compared with the codes in the source.

use regex::Regex;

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
