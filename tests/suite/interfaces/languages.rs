//! Tests the C++ header, the Fortran module and the packages' version numbers. tests/system/python tests the Python
//! package, which must be built first.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;

use crate::support::{CHECKOUT, Finish, Node, Outcome, build_program_with, command, has_tool};

const HEADER: &str = include_str!("../../../include/visdev.h");

const MODULE: &str = include_str!("../../../include/visdev.f90");

fn run(program: &Path, node: &Node, env: &str, arguments: &[&Path]) -> Outcome {
    command(program, env).env("VISDEV_ROOT", node.root()).args(arguments).finish()
}

#[test]
fn cxx_works_with_exceptions_and_without() {
    if has_tool("c++") {
        for flag in ["-fexceptions", "-fno-exceptions"] {
            let program =
                build_program_with(&format!("api{flag}"), "c++", &["-std=c++17", "-Wshadow", flag, "tests/c/api.cpp"]);
            assert_eq!(
                run(&program, &Node::amd(4).with_nics(2).with_a_link(), "", &[Node::intel(2, 2).root()]).ok(),
                "ok\n"
            );
        }
    }
}

#[test]
fn fortran_works() {
    if has_tool("gfortran") {
        let (node, modules) = (Node::amd(4), tempfile::tempdir().unwrap());
        let flags = ["-std=f2008", "-fcheck=all", "-J", modules.path().to_str().unwrap()];
        let program =
            build_program_with("api-f", "gfortran", &[&flags[..], &["include/visdev.f90", "tests/c/api.f90"]].concat());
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
}

#[test]
fn python_and_the_recipes_have_the_version_of_the_crate() {
    const SPACK: &str = "packaging/spack/spack_repo/visdev/packages/visdev/package.py";
    let version = env!("CARGO_PKG_VERSION");
    for (file, words) in [
        ("pyproject.toml", format!("\nversion = \"{version}\"")),
        (SPACK, format!("version(\"{version}\")")),
        (SPACK, format!("visdev-{version}-source.tar.gz")),
        (&format!("packaging/easybuild/visdev-{version}-GCCcore-14.2.0.eb"), format!("version = '{version}'")),
    ] {
        assert_contains!(std::fs::read_to_string(format!("{CHECKOUT}/{file}")).unwrap(), &words, "{file}");
    }
}
