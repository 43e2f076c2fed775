//! The public names of the C++, Fortran and Python layers, as lines for tests/data/interface.txt.

use std::collections::BTreeSet;

use regex::Regex;

/// The first group of `pattern`, for each match.
fn found(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

/// The name and the body that the two groups of `pattern` find, for each match.
fn blocks(pattern: &str, text: &str) -> Vec<(String, String)> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| (found[1].into(), found[2].into())).collect()
}

fn add(lines: &mut BTreeSet<String>, owner: &str, members: Vec<String>) {
    lines.extend(members.into_iter().map(|member| format!("{owner}{member}")));
}

pub fn cxx(lines: &mut BTreeSet<String>) {
    let whole = [include_str!("../../include/visdev.hpp"), include_str!("../../include/visdev_mpi.hpp")].concat();
    let text: String = whole.split("namespace detail").step_by(2).collect();
    add(lines, "c++ visdev::", found("\ninline [A-Za-z]+ ([a-z_]+)[(]", &text));
    for (name, body) in blocks("enum class ([A-Za-z]+) [{]([^}]*)", &text) {
        add(lines, &format!("c++ visdev::{name}::"), found("([a-z]+) =", &body));
    }
    for (name, body) in blocks("\n(?:class|struct) ([A-Za-z]+) [^{;]*[{]((?:\n(?:public:|    [ -~]*)?)*)", &text) {
        add(
            lines,
            &format!("c++ visdev::{name}::"),
            found("\n    [a-zA-Z][^(\n]*?[ *]([a-z_]+|operator[^(]+)[(;]", &body),
        );
    }
}

pub fn fortran(lines: &mut BTreeSet<String>) {
    let text = include_str!("../../include/visdev.f90");
    add(lines, "fortran ", found("public :: (VISDEV_[A-Z_]+)", text));
    for (name, body) in blocks("type, public :: ([a-z_]+)([ -~\n]*?)end type", text) {
        let public = found("\n +(?:[a-z_(:)]+)(?:, allocatable)? :: ([ -~]*)", &body).join(", ");
        add(lines, &format!("fortran {name}%"), found("(?:^|, )([a-z_]+)", &public));
    }
}

pub fn python(lines: &mut BTreeSet<String>) {
    let library = include_str!("../../python/visdev/_library.py");
    let error = &library[..library.find("class Handle").unwrap()];
    let text =
        [error, include_str!("../../python/visdev/_results.py"), include_str!("../../python/visdev/_list.py")].concat();
    for (name, body) in blocks("(?m)^class ([A-Z][a-z]+)[ -~]*((?:\n(?:    [ -~]*)?)*)", &text) {
        add(lines, &format!("python {name}."), found("\n(?:    def |    |        self[.])([a-z][a-z_]*)[(:]", &body));
    }
    for (name, keywords) in blocks("def ([a-z_]+)[(][^)*]*\n +[*],([^)]*)", &text) {
        add(lines, &format!("python {name} "), found("\n +([a-z_]+):", &keywords));
    }
}
