//! The shape of the source that docs/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;
use syn::visit::Visit;

use crate::support::CHECKOUT;

/// Each row uses only itself and the rows before it.
const ROWS: [&[&str]; 7] = [
    &["text", "model", "sys"],
    &["files", "grammar", "probe"],
    &["backend"],
    &["vendor"],
    &["advice", "topology", "place"],
    &["query", "list", "report"],
    &["ffi", "cli", "lib", "main"],
];

/// The files under `src`, by their paths from there.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(CHECKOUT).join("src");
    let (mut found, mut folders) = (BTreeMap::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&root).unwrap().display().to_string();
                found.insert(name, std::fs::read_to_string(path).unwrap());
            }
        }
    }
    found
}

fn top(file: &str) -> &str {
    file.split(['/', '.']).next().unwrap()
}

fn files_matching(pattern: &str) -> Vec<String> {
    let pattern = regex::bytes::RegexBuilder::new(pattern).unicode(false).build().unwrap();
    sources().into_iter().filter(|(_, text)| pattern.is_match(text.as_bytes())).map(|(file, _)| file).collect()
}

/// Every path that a file names outside its tests, in imports and in code.
#[derive(Default)]
struct Paths {
    found: Vec<Vec<String>>,
    import: Vec<String>,
}

impl Visit<'_> for Paths {
    fn visit_use_tree(&mut self, tree: &syn::UseTree) {
        use syn::UseTree::{Glob, Group, Name, Path, Rename};
        match tree {
            Path(path) => {
                self.import.push(path.ident.to_string());
                self.visit_use_tree(&path.tree);
                self.import.pop();
            }
            Group(group) => group.items.iter().for_each(|item| self.visit_use_tree(item)),
            Name(syn::UseName { ident }) | Rename(syn::UseRename { ident, .. }) => {
                self.found.push([&self.import[..], &[ident.to_string()]].concat());
            }
            Glob(_) => self.found.push(self.import.clone()),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.found.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    /// `pub(in crate::place)` uses nothing.
    fn visit_vis_restricted(&mut self, _: &syn::VisRestricted) {}

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }
}

/// The file that holds what `path` names in `file`, if that is in the same crate.
fn resolve(file: &str, path: &[String], files: &BTreeMap<String, String>) -> Option<String> {
    let (root, root_file) = ("", "lib.rs");
    let file_of = |module: &Path| {
        let names = [module.with_extension("rs"), module.join("mod.rs")].map(|name| name.display().to_string());
        if module == Path::new(root) {
            Some(root_file.into())
        } else {
            names.into_iter().find(|name| files.contains_key(name))
        }
    };
    let own = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let mut module = PathBuf::from(if file == root_file { root } else { own });
    for segment in path {
        match segment.as_str() {
            "crate" => module = root.into(),
            "super" => drop(module.pop()),
            child if file_of(&module.join(child)).is_some() => module.push(child),
            _ => break,
        }
    }
    file_of(&module).filter(|found| found != file)
}

/// For each file, the other files that it uses.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let files = sources();
    let used_by = |(file, text): (&String, &String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        (file.clone(), paths.found.iter().filter_map(|path| resolve(file, path, &files)).collect())
    };
    files.iter().map(used_by).collect()
}

/// What is left once all that uses nothing has been taken away, again and again, holds the circles.
fn circles(mut uses: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    while let Some(leaf) = uses.iter().find(|(_, used)| used.iter().all(|other| !uses.contains_key(other))) {
        let leaf = leaf.0.clone();
        uses.remove(&leaf);
    }
    uses.into_keys().collect()
}

#[test]
fn each_row_uses_only_the_rows_above_it() {
    let row = |file: &str| ROWS.iter().position(|row| row.contains(&top(file))).expect(file);
    let imports = imports();
    assert!(imports["list.rs"].contains("advice/normal.rs"), "imports are not being found");
    for (file, used) in &imports {
        for other in used {
            assert!(row(other) <= row(file), "{file} uses {other}");
        }
    }
}

#[test]
fn no_files_and_no_folders_use_each_other_in_a_circle() {
    assert_eq!(circles(imports()), [""; 0]);
    let mut folders: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (file, used) in imports() {
        let others = used.iter().map(|other| top(other)).filter(|&other| other != top(&file));
        folders.entry(top(&file).into()).or_default().extend(others.map(str::to_owned));
    }
    assert_eq!(circles(folders), [""; 0]);
}

#[test]
fn a_vendors_folder_is_reached_only_through_the_list_of_back_ends() {
    let folder = |file: &str| Some(file.strip_prefix("vendor/")?.split_once('/')?.0.to_owned());
    for (file, used) in imports() {
        for other in used.iter().filter(|other| folder(other).is_some() && folder(other) != folder(&file)) {
            assert!(
                top(&file) == "vendor" && folder(&file).is_none() && other.ends_with("/mod.rs"),
                "{file} uses {other}"
            );
        }
    }
}

#[test]
fn advice_nics_and_placement_are_pure() {
    let is_pure = |file: &str| {
        ["text", "model", "grammar", "advice", "topology", "place"].contains(&top(file)) && file != "topology/read.rs"
    };
    for (file, used) in imports().into_iter().filter(|(file, _)| is_pure(file)) {
        assert!(!used.iter().any(|other| ["sys", "files", "probe"].contains(&top(other))), "{file} uses {used:?}");
    }
    let impure = files_matching(r"std::(fs|env|process|io|time|thread)|libc::");
    assert!(!impure.iter().any(|file| is_pure(file)), "{impure:?}");
}

#[test]
fn the_library_reads_the_environment_in_one_place() {
    let mut readers = files_matching(r"env::var|getenv\(|sys::environ\(");
    readers.retain(|file| top(file) != "cli");
    assert_eq!(readers, ["query/setup.rs", "sys/mod.rs"]);
}

#[test]
fn unsafe_code_stays_where_it_is_expected() {
    let places = Regex::new(r"^(main.rs|(cli/)?sys/|ffi/|probe/|vendor/[a-z/]*(probe|nvml|opencl))").unwrap();
    for file in files_matching(r"allow\(unsafe_code") {
        assert!(places.is_match(&file), "{file}");
    }
}

#[test]
fn the_manual_lists_every_note_code_with_a_cause_and_a_cure() {
    let declaration = Regex::new(r#"(?:Self|Code)\(c"([a-z-]+)"\)"#).unwrap();
    let source: String = sources().into_values().collect();
    let mut declared: Vec<&str> = declaration.captures_iter(&source).map(|found| found.extract::<1>().1[0]).collect();
    let mut documented = Vec::new();
    for row in include_str!("../../docs/notes.md").lines().filter_map(|line| line.strip_prefix("| `")) {
        let cells: Vec<_> = row.split(" | ").collect();
        assert!(cells.len() == 4 && cells.iter().all(|cell| cell.len() > 3), "{row}");
        documented.push(cells[0].trim_end_matches('`'));
    }
    // A code that has been released stays in the manual, though nothing raises it any more.
    declared.push("grammar-assumed");
    declared.sort_unstable();
    documented.sort_unstable();
    assert_eq!(documented, declared);
}
