//! Tests visdev_dlopen.h, with which a program loads the library at run time and can do without it.

use std::path::PathBuf;

use crate::support::{CHECKOUT, Finish, Node, build_library, command, has_tool, library_folder};

const BEFORE: &str = "before: -8, the visdev library is not loaded; call visdev_load() first\n";

fn build(node: &Node, compiler: &str, flags: &[&str]) -> PathBuf {
    let compile = |arguments: &[&str]| {
        let mut compile = command(compiler, "");
        compile
            .current_dir(node.root())
            .args(["-Wall", "-Wextra", "-Werror", "-pedantic", "-O2", "-fvisibility=hidden"]);
        compile.arg(format!("-I{CHECKOUT}/include")).args(arguments).finish().ok();
    };
    let source = format!("{CHECKOUT}/tests/c/loaded.c");
    // The second unit is a shared library, which must see the table that the program has filled.
    node.write("export.h", "__attribute__((visibility(\"default\"))) int count_gpus(void);");
    compile(
        &[flags, &["-DSECOND_UNIT", "-include", "export.h", "-shared", "-fPIC", &source, "-o", "libsecond.so"]]
            .concat(),
    );
    compile(&[flags, &[&source, "-L.", "-lsecond", "-Wl,-rpath,$ORIGIN", "-ldl", "-o", "loaded"]].concat());
    node.path("loaded")
}

#[test]
fn one_call_loads_the_library_for_the_whole_program() {
    let node = Node::amd(3);
    let mut languages = vec![("cc", ["-std=c99", "-xc"])];
    languages.extend(has_tool("c++").then_some(("c++", ["-std=c++11", "-xc++"])));
    for (compiler, flags) in languages {
        let mut program = command(build(&node, compiler, &flags), "");
        program.env("VISDEV_ROOT", node.root()).arg(library_folder().join("libvisdev.so"));
        assert_eq!(program.finish().ok(), format!("{BEFORE}after: 3\n"), "{compiler}");
    }
}

#[test]
fn a_missing_or_foreign_library_is_an_error_and_nothing_crashes() {
    let node = Node::new();
    let program = build(&node, "cc", &["-std=c99"]);
    let rows = [
        (node.path("none.so"), "-3: visdev cannot be loaded: ", "none.so"),
        (node.path("export.h"), "-3: visdev cannot be loaded: ", "export.h"),
        (build_library("standin_cuda.c", "libcuda.so.1"), "-8: ", "has no function visdev_"),
    ];
    for (path, start, words) in rows {
        let out = command(&program, "").arg(path).finish().ok();
        let message = out.strip_prefix(BEFORE).unwrap().strip_suffix("after: -8\n").unwrap();
        assert_starts_with!(message, start);
        assert_contains!(message, words);
    }
}

#[test]
fn the_header_has_every_exported_function() {
    let header = include_str!("../../../include/visdev_dlopen.h");
    let exports =
        include_str!("../../../packaging/exports.map").split([' ', ';']).filter(|word| word.starts_with("visdev_"));
    assert_eq!(exports.filter(|name| !header.contains(&format!("{name}, ("))).collect::<Vec<_>>(), [""; 0]);
}
