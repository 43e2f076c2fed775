//! Tests that the manual lists every note code in the source, and that its links lead somewhere.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::CHECKOUT;

#[test]
fn the_manual_lists_every_note_code_with_a_cause_and_a_fix() {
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

/// Returns the anchors that GitHub gives the headings of a Markdown page.
fn anchors(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_kept = |letter: &char| letter.is_alphanumeric() || "-_ ".contains(*letter);
    headings
        .map(|heading| String::from_iter(heading.chars().filter(is_kept)).to_lowercase().replace(' ', "-"))
        .collect()
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let checkout = Path::new(CHECKOUT);
    let files =
        [checkout.into(), checkout.join("docs")].into_iter().flat_map(|folder: PathBuf| folder.read_dir().unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    let relative_link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let mut count = 0;
    for page in pages {
        for link in relative_link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let (text, [file, anchor]) = link.extract();
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let is_found = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|own| own == anchor));
            assert!(is_found, "{} has the broken link {text}", page.display());
            count += 1;
        }
    }
    assert!(count > 100, "only {count} links were found");
}
