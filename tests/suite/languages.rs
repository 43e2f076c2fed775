//! The C++ header and the Fortran module. tests/system/python tests the Python package, which must be built first.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use crate::support::{CHECKOUT, Finish, Node, Outcome, command, has_tool, linked_as};

const HEADER: &str = include_str!("../../include/visdev.h");
const MODULE: &str = include_str!("../../include/visdev.f90");

fn run(program: &Path, node: &Node, env: &str, arguments: &[&Path]) -> Outcome {
    command(program, env).env("VISDEV_ROOT", node.root()).args(arguments).finish()
}

/// The pairs that the two groups of `pattern` find.
fn pairs(pattern: &str, text: &str) -> BTreeMap<String, String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| (found[1].into(), found[2].into())).collect()
}

#[test]
fn cxx_works_with_exceptions_and_without() {
    if has_tool("c++") {
        for flag in ["-fexceptions", "-fno-exceptions"] {
            let program = linked_as(&format!("api{flag}"), "c++", &["-std=c++17", "-Wshadow", flag, "tests/c/api.cpp"]);
            assert_eq!(run(&program, &Node::amd(4).with_nics(2), "", &[Node::intel(2, 2).root()]).ok(), "ok\n");
        }
    }
}

#[test]
fn fortran_works() {
    if has_tool("gfortran") {
        let (node, modules) = (Node::amd(4), tempfile::tempdir().unwrap());
        let flags = ["-std=f2008", "-fcheck=all", "-J", modules.path().to_str().unwrap()];
        let program =
            linked_as("api-f", "gfortran", &[&flags[..], &["include/visdev.f90", "tests/c/api.f90"]].concat());
        assert_eq!(run(&program, &node, "", &[]).ok(), "ok\n");
        run(&program, &node, "", &[Path::new("stop")]).fails(1, "visdev: there is no ordinal 7");
    }
}

/// Each function's result and parameters, as `void`, `int`, `size` or `pointer`.
fn prototypes(c: &str) -> BTreeMap<String, String> {
    let class = |declaration: &str| match declaration.split_whitespace().next() {
        _ if declaration.contains('*') => "pointer",
        Some("size_t" | "long") => "size",
        Some("int") => "int",
        None | Some("void") => "void",
        Some(other) => panic!("an unknown type, {other}"),
    };
    let prototype = Regex::new(r"(?m)^([a-z][a-z_ ]* [*]?)(visdev_[a-z_]+) ?\(([^)]*)\);").unwrap();
    let described = prototype.captures_iter(c).map(|found| {
        let classes: Vec<&str> = [&found[1]].into_iter().chain(found[3].split(',')).map(class).collect();
        (found[2].to_owned(), classes.join(" "))
    });
    described.collect()
}

#[test]
fn fortran_declares_what_the_header_does() {
    if has_tool("gfortran") {
        let modules = tempfile::tempdir().unwrap();
        let mut compiler = command("gfortran", "");
        compiler.current_dir(modules.path()).args([
            "-fc-prototypes",
            "-fsyntax-only",
            &format!("{CHECKOUT}/include/visdev.f90"),
        ]);
        let (fortran, c) = (prototypes(&compiler.finish().ok()), prototypes(HEADER));
        assert_eq!(fortran.len(), MODULE.matches("name=\"visdev_").count());
        for (name, classes) in fortran {
            assert_eq!(Some(&classes), c.get(&name), "{name}");
        }
    }
    let (fortran, c) =
        (pairs("public :: (VISDEV_[A-Z_]+) = (.*)", MODULE), pairs("#define (VISDEV_[A-Z_]+) (.*)", HEADER));
    let is_wanted = |name: &str| !name.contains("_VERSION_") && !name.contains("_STARTUP_");
    assert_eq!(fortran, c.into_iter().filter(|(name, _)| is_wanted(name)).collect());
}

/// The compiler holds the C++ header to the signatures. What it cannot see is a constant under the wrong name.
#[test]
fn cxx_has_each_constant_under_its_name() {
    let enumerators = pairs("([a-z]+) = (VISDEV_[A-Z_]+)[, ]", include_str!("../../include/visdev.hpp"));
    assert!(enumerators.iter().all(|(name, constant)| constant.ends_with(&name.to_uppercase())), "{enumerators:?}");
    let is_status = |name: &str| name.starts_with("VISDEV_ERROR_") || ["VISDEV_OK", "VISDEV_NONE"].contains(&name);
    for constant in pairs("#define (VISDEV_[A-Z_]+) (.*)", HEADER).into_keys() {
        let is_there = enumerators.values().any(|known| *known == constant);
        assert!(is_there || is_status(&constant) || constant.contains("_VERSION_"), "{constant}");
    }
}

#[test]
fn python_has_the_statuses_and_the_version_of_the_header() {
    let statuses = pairs(r#"(-[0-9]+): "([a-z-]+)","#, include_str!("../../python/visdev/_library.py"));
    let spelt = |(number, kind): (String, String)| (kind.to_uppercase().replace('-', "_"), number);
    assert_eq!(
        statuses.into_iter().map(spelt).collect::<BTreeMap<_, _>>(),
        pairs("#define VISDEV_ERROR_([A-Z_]+) (.*)", HEADER)
    );
    assert!(include_str!("../../pyproject.toml").contains(&format!("\nversion = \"{}\"", env!("CARGO_PKG_VERSION"))));
}
