//! Tests the values that options accept, which must be the same in a flag, an environment variable and the C API.

use visdev::{ErrorKind, NodeFile, Probe, Query};

use crate::support::{Finish, Node, build_program, command, field_values, parse_env, visdev};

#[test]
fn a_flag_a_variable_and_c_take_the_same_values() {
    let rows: [(&str, &[&str], &[&str]); 6] = [
        ("probe-timeout", &["1", ".5", "5.", "1e-4", "+2", " 3\r", "1e30"], &["0", "-1", "inf", "nan", "1s", "1,5"]),
        ("runtime", &["hip", "HIP", "level_zero", "sycl", "rocr\r"], &["hipp", "h ip"]),
        ("probe", &["never", "Never ", "in_process"], &["no"]),
        ("local-rank", &["0", "+1", " 1\r"], &["-1", "1.0", "2147483648"]),
        ("policy", &["round-robin", "ROUND_ROBIN"], &["rr"]),
        ("devices", &["0,1", "0 1", "1\r"], &["0;1"]),
    ];
    let node = Node::amd(2);
    for (key, good, bad) in rows {
        let variable = format!("VISDEV_{}", key.to_uppercase().replace('-', "_"));
        for value in good.iter().chain(bad) {
            let is_taken = |program: &mut std::process::Command| program.finish().status != 2;
            let mut verdicts = vec![
                is_taken(node.visdev("pick", "").arg(format!("--{key}={value}"))),
                is_taken(command(build_program("tests/c/option.c"), "").args([key, value])),
            ];
            if ["probe-timeout", "runtime", "probe"].contains(&key) {
                verdicts.push(is_taken(node.visdev("pick", "").env(&variable, value)));
            }
            assert!(verdicts.iter().all(|&is_taken| is_taken == good.contains(value)), "{key}={value:?}: {verdicts:?}");
        }
    }
}

#[test]
fn the_variable_can_ask_list_for_every_runtime() {
    let node = Node::amd(1);
    node.add_nvidia(1, "NVIDIA A100", 0x20b0);
    assert_eq!(node.visdev("list --json", "VISDEV_RUNTIME=all").finish().ok().lines().count(), 2);
    assert_eq!(node.visdev("list --json --runtime hip", "VISDEV_RUNTIME=all").finish().json()["runtime"], "hip");
}

#[test]
fn a_default_of_in_process_allows_node_files_and_other_environments() {
    let list = visdev("list --json --node example:amd", "VISDEV_PROBE=in-process").finish().json();
    assert_eq!(field_values(&list["devices"], "index"), "0 1 2 3 4 5 6 7");
    let node = Node::amd(2);
    assert_eq!(node.list("VISDEV_PROBE=in-process|HIP=1").len(), 1);
    let asked_for =
        Query::new().node(NodeFile::open("example:amd").unwrap()).env(parse_env("")).probe(Probe::InProcess);
    assert_eq!(asked_for.run().unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_shell_goes_by_any_of_its_names() {
    let rows = [
        ("sh bash zsh ksh dash /usr/bin/bash -zsh", "export "),
        ("csh tcsh /bin/tcsh", "setenv "),
        ("fish", "set -gx "),
    ];
    for (names, start) in rows {
        for name in names.split(' ') {
            let script = visdev(&format!("env --node example:nvidia --shell={name}"), "").finish().ok();
            assert_starts_with!(script, start, "{name}: {script}");
        }
    }
    visdev("env --node example:amd --shell pwsh", "").finish().fails(2, "fish");
}

#[test]
fn a_vendors_name_is_its_runtime_but_no_layer() {
    let node = Node::amd(1);
    for (name, runtime) in [("NVIDIA", "cuda"), ("amd", "hip"), ("ROCm", "hip"), ("intel", "level-zero")] {
        assert_eq!(node.visdev(&format!("list --json --runtime {name}"), "").finish().json()["runtime"], runtime);
        assert_eq!(node.visdev("list --json", &format!("VISDEV_RUNTIME={name}")).finish().json()["runtime"], runtime);
    }
    node.visdev("env --layer rocm", "").finish().fails(2, "rocr");
}
